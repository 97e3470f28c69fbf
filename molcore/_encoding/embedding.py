"""The default encoder of text."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.utils.extmath import randomized_svd

from molcore._encoding.hub import is_pretrained, located
from molcore._encoding.pretrained import PretrainedPictures, PretrainedSentences
from molcore._errors import MolError, did_you_mean
from molcore._sampling import spread_over
from molcore._spelling import words
from molcore._storage import stored
from molcore.columns._base import ColumnError
from molcore.columns._encoded import Encoded, EncodedColumn

VOCABULARY_SAMPLE, MOST_TERMS = 40_000, 80_000
STEM, ENDING = 5, "…"
"""A word's stem is its first letters. That is crude, but it needs no rules of any language."""
IN_PIECES = 1.0, 1.7, 1.4
"""The weights of words, pairs and stems."""


@stored("word-weights")
class WordPairs(TransformerMixin, BaseEstimator):
    """TF-IDF of the words, pairs of words and stems that occur in two texts or more.

    It gives what three of scikit-learn's `TfidfVectorizer(sublinear_tf=True)` do side by side,
    whose widths are `blocks_`. It holds only its terms and their weights, which can be stored as
    values, and copes with having no terms.
    """

    @staticmethod
    def _terms(text: str) -> list[str]:
        own = words(text)
        return [*own, *map(" ".join, pairwise(own)), *[word[:STEM] + ENDING for word in own]]

    def fit(self, texts: Any, y: Any = None) -> Self:
        texts = spread_over(np.asarray(texts, dtype=object), VOCABULARY_SAMPLE)
        counter = CountVectorizer(
            analyzer=self._terms, min_df=2, max_features=MOST_TERMS, binary=True
        )
        try:
            counts = np.asarray(counter.fit_transform(texts).sum(axis=0)).ravel()
            terms = counter.get_feature_names_out()
        except ValueError:  # no term occurs twice
            counts = terms = np.empty(0)
        block = np.array([(" " in term) + 2 * term.endswith(ENDING) for term in terms], dtype=int)
        order = np.argsort(block, kind="stable")
        self.terms_, counts = terms[order].tolist(), counts[order]
        self.blocks_ = tuple(np.bincount(block, minlength=3).tolist())
        self.idf_ = (1 + np.log((1 + len(texts)) / (1 + counts))).astype(np.float32)
        self.__dict__.pop("_counter", None)
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(self.terms_, dtype=object)

    def transform(self, texts: Any) -> sparse.csr_array:
        if not self.terms_:
            return sparse.csr_array((len(texts), 0))
        weights = sparse.csr_array(self._counter.transform(texts))
        weights.data = (1 + np.log(weights.data)) * self.idf_[weights.indices]
        part = np.repeat(len(self.blocks_) * np.arange(len(texts)), np.diff(weights.indptr))
        part += np.searchsorted(np.cumsum(self.blocks_), weights.indices, side="right")
        weights.data /= np.sqrt(np.bincount(part, weights.data**2)).astype(np.float32)[part]
        return weights

    @property
    def families(self) -> tuple[int, ...]:
        """The widths of the runs of terms that share a penalty."""
        return self.blocks_

    @cached_property
    def _counter(self) -> CountVectorizer:
        return CountVectorizer(analyzer=self._terms, vocabulary=self.terms_, dtype=np.float32)


@stored("phrase-weights")
class Phrases(WordPairs):
    """As `word-weights`, for the pieces of a text: pairs count most, and all share a penalty.

    Single words tell the topic, which the harmless sentences nearby have too. It takes a phrase to
    tell which of them sets the grade.
    """

    def transform(self, texts: Any) -> sparse.csr_array:
        weights = super().transform(texts)
        weights.data *= np.repeat(np.array(IN_PIECES, np.float32), self.blocks_)[weights.indices]
        return weights

    @property
    def families(self) -> tuple[int, ...]:
        return ()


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
