"""A scikit-learn transformer as the encoder of one column."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.extmath import randomized_svd

from molcore._encoding.hub import is_pretrained, located
from molcore._encoding.sentences import PretrainedSentences
from molcore._encoding.vision import PretrainedPictures
from molcore._encoding.words import WordPairs
from molcore._errors import MolError, did_you_mean
from molcore._sampling import spread_over
from molcore._storage import stored
from molcore.columns._base import ColumnError
from molcore.columns._encoded import Encoded, EncodedColumn

ENCODERS = {"word-pairs": WordPairs}
WIDEST = 768
PRETRAINED = {"text": PretrainedSentences, "image": PretrainedPictures}


@stored("embedding")
@dataclass(frozen=True, eq=False)
class Embedding:
    """A fitted transformer, whose results have `width` columns.

    Dense results are standardised by `centre` and `spread`. If they are wider than WIDEST, they are
    then turned to that many principal `directions`.
    """

    transformer: Any
    width: int
    centre: np.ndarray | None = None
    spread: np.ndarray | None = None
    directions: np.ndarray | None = None

    @classmethod
    def fit(cls, encoder: Any, type_name: str, values: np.ndarray) -> tuple[Embedding, Encoded]:
        """`encoder` is a name or an unfitted transformer. Also returns the encoded `values`."""
        if not len(values):
            return cls(None, 0), Encoded.of(numbers=np.empty((0, 0)))
        transformer = _named(encoder, type_name) if isinstance(encoder, str) else clone(encoder)
        matrix = _checked(transformer.fit_transform(values), len(values), transformer)
        embedding = cls(transformer, matrix.shape[1])
        if not sparse.issparse(matrix):
            filled = spread_over(matrix[~np.isnan(matrix).any(axis=1)], 20_000)
            filled = filled if len(filled) else np.zeros((1, matrix.shape[1]), np.float32)
            spread = np.where(np.ptp(filled, axis=0) > 0, filled.std(axis=0), np.inf)
            embedding = replace(embedding, centre=filled.mean(axis=0), spread=spread)
            if matrix.shape[1] > WIDEST:
                some = embedding._as_encoded(spread_over(filled, 5_000)).vectors
                *_, directions = randomized_svd(
                    some, min(WIDEST, len(some)), n_iter=1, random_state=0
                )
                embedding = replace(embedding, directions=directions.T.astype(np.float16))
        return embedding, embedding._as_encoded(matrix)

    @property
    def name(self) -> str | None:
        """Of the encoder, if it is one of ENCODERS."""
        return next(
            (name for name, cls in ENCODERS.items() if isinstance(self.transformer, cls)), None
        )

    def encode(self, values: np.ndarray) -> Encoded:
        if len(values) and self.transformer is not None:
            return self._as_encoded(
                _checked(self.transformer.transform(values), len(values), self.transformer)
            )
        shape = len(values), self.width
        return self._as_encoded(sparse.csr_array(shape) if self.centre is None else np.zeros(shape))

    def encoded_columns(self) -> list[EncodedColumn]:
        if self.centre is None and hasattr(self.transformer, "get_feature_names_out"):
            return [EncodedColumn(str(t), "word") for t in self.transformer.get_feature_names_out()]
        width = self.width if self.directions is None else self.directions.shape[1]
        return [EncodedColumn(str(place), "embedding") for place in range(width)]

    def novelty(self, encoded: Encoded) -> np.ndarray:
        """The distance from the training mean, about 1 for the usual; NaN for an empty cell."""
        distance = np.linalg.norm(encoded.vectors, axis=1).astype(float)
        return np.where(distance > 0, distance, np.nan)

    def _as_encoded(self, matrix: Any) -> Encoded:
        if self.centre is None:
            return Encoded.of(indicators=matrix, blocks=getattr(self.transformer, "families", ()))
        standard = np.nan_to_num((matrix - self.centre) / self.spread)
        standard = (standard / np.sqrt(self.width)).astype(np.float32)
        return Encoded.of(vectors=standard if self.directions is None else standard @ self._turn)

    @cached_property
    def _turn(self) -> np.ndarray:
        return np.asarray(self.directions, dtype=np.float32)


def _named(name: str, type_name: str) -> Any:
    if is_pretrained(name):
        if type_name not in PRETRAINED:
            raise ColumnError(
                f"is of the type {type_name!r}, and {name} encodes only text or pictures."
            )
        return PRETRAINED[type_name](located(name))
    if name not in ENCODERS:
        raise MolError(
            f"There is no encoder {name!r}.{did_you_mean(name, ENCODERS)} Name a pretrained model "
            "as owner/model. In Python, give a plugin's encoder as the transformer itself: "
            f"load_registry().get('encoder', {name!r}).build()."
        )
    return ENCODERS[name]()


def _checked(matrix: Any, n_rows: int, transformer: Any) -> Any:
    is_sparse = sparse.issparse(matrix)
    matrix = (sparse.csr_array if is_sparse else np.asarray)(matrix, dtype=np.float32)
    broken = ~np.isfinite(matrix.data) if is_sparse else np.isinf(matrix)
    if matrix.ndim != 2 or matrix.shape[0] != n_rows or broken.any():
        raise ColumnError(
            f"has the encoder {type(transformer).__name__}, which must give a row of finite "
            "numbers for each value."
        )
    return matrix
