"""A scikit-learn transformer as the encoder of one column, and the default one for text."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise, repeat
from typing import Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.extmath import randomized_svd

from molcore._encoding.hub import is_pretrained, located
from molcore._encoding.pretrained import Pretrained
from molcore._encoding.pretrained_pictures import PretrainedPictures
from molcore._encoding.pretrained_text import PretrainedSentences
from molcore._fetching import RemoteFile
from molcore._pictures import picture_bytes
from molcore._spelling import words
from molcore._statistics import spread_over
from molcore._storage import stored
from molcore.columns._base import ColumnError
from molcore.columns._encoded import Encoded, EncodedColumn, projected
from molcore.errors import MolError, did_you_mean

Matrix: TypeAlias = "np.ndarray | sparse.csr_array"
Texts = Sequence[str] | np.ndarray

VOCABULARY_SAMPLE = 40_000
MOST_TERMS = 80_000
STEM_LETTERS, STEM_ENDING = 5, "…"
"""A word's stem is its first letters. That is crude, but it needs no rules of any language."""
WEIGHTS_IN_PIECES = 1.0, 1.7, 1.4
"""Of words, pairs and stems."""

WIDEST = 768
"""A wider embedding is reduced to this many principal directions."""
SCALING_SAMPLE = 20_000
DIRECTIONS_SAMPLE = 5_000
PRETRAINED = {"text": PretrainedSentences, "image": PretrainedPictures}


@stored("word-weights")
class WordPairs(TransformerMixin, BaseEstimator):
    """TF-IDF of the words, pairs of words and stems that occur in two texts or more.

    It gives what three of scikit-learn's `TfidfVectorizer(sublinear_tf=True)` do side by side,
    whose widths are `blocks_`. It holds only its terms and their weights, which can be stored as
    values, and copes with having no terms.
    """

    @staticmethod
    def _terms(text: str) -> list[str]:
        singles = words(text)
        pairs = map(" ".join, pairwise(singles))
        stems = [word[:STEM_LETTERS] + STEM_ENDING for word in singles]
        return [*singles, *pairs, *stems]

    def fit(self, texts: Texts, y: object = None) -> Self:
        texts = spread_over(np.asarray(texts, dtype=object), VOCABULARY_SAMPLE)
        n_texts: Counter[str] = Counter()
        for text, n_copies in Counter(texts).items():
            n_texts.update([*set(self._terms(text))] * n_copies)
        repeated = sorted(term for term, count in n_texts.items() if count > 1)
        commonest = sorted(repeated, key=n_texts.__getitem__, reverse=True)[:MOST_TERMS]
        self.terms_ = sorted(sorted(commonest), key=_block_of)
        widths = Counter(map(_block_of, self.terms_))
        self.blocks_ = tuple(widths[block] for block in range(3))
        counts = np.array([n_texts[term] for term in self.terms_])
        self.idf_ = (1 + np.log((1 + len(texts)) / (1 + counts))).astype(np.float32)
        self.__dict__.pop("_counter", None)  # of an earlier fit
        return self

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        return np.array(self.terms_, dtype=object)

    def transform(self, texts: Texts) -> sparse.csr_array:
        if not self.terms_:
            return sparse.csr_array((len(texts), 0))
        weights = self._counter.transform(texts)
        weights.data = (1 + np.log(weights.data)) * self.idf_[weights.indices]
        # Each block of each text is scaled to a length of 1.
        text = np.repeat(np.arange(len(texts)), np.diff(weights.indptr))
        block = np.searchsorted(np.cumsum(self.blocks_), weights.indices, side="right")
        part = text * len(self.blocks_) + block
        lengths = np.sqrt(np.bincount(part, weights=weights.data**2)).astype(np.float32)
        weights.data /= lengths[part]
        return weights

    @property
    def families(self) -> tuple[int, ...]:
        """The widths of the runs of terms that share a penalty."""
        return self.blocks_

    @cached_property
    def _counter(self) -> _TermCounter:
        return _TermCounter(self._terms, self.terms_)


class _TermCounter:
    """As a `CountVectorizer` with a fixed vocabulary, whose loop in Python takes twice as long."""

    def __init__(self, terms_of: Callable[[str], list[str]], vocabulary: list[str]) -> None:
        self._terms_of = terms_of
        self._places = {term: place for place, term in enumerate(vocabulary)}

    def transform(self, texts: Texts) -> sparse.csr_array:
        places_in = cache(self._places_in)  # records often repeat a text
        places, ends = array("i"), [0]
        for text in texts:
            places.extend(places_in(text))
            ends.append(len(places))
        is_known = np.asarray(places) >= 0
        starts = np.append(0, is_known.cumsum())[ends].astype(np.int32)
        cells = np.ones(starts[-1], np.float32), np.asarray(places)[is_known], starts
        counts = sparse.csr_array(cells, shape=(len(texts), len(self._places)))
        counts.sum_duplicates()
        return counts

    def _places_in(self, text: str) -> array[int]:
        """The place of each of the text's terms in the vocabulary, or -1."""
        return array("i", map(self._places.get, self._terms_of(text), repeat(-1)))


def _block_of(term: str) -> int:
    """0 for a word, 1 for a pair of words, and 2 for a stem."""
    block = 1 if " " in term else 0
    return block + 2 if term.endswith(STEM_ENDING) else block


@stored("phrase-weights")
class Phrases(WordPairs):
    """As `word-weights`, for the pieces of a text: pairs count most, and all share a penalty.

    Single words tell the topic, which the harmless sentences nearby have too. It takes a phrase to
    tell which of them sets the grade.
    """

    def transform(self, texts: Texts) -> sparse.csr_array:
        weights = super().transform(texts)
        factors = np.repeat(np.array(WEIGHTS_IN_PIECES, np.float32), self.blocks_)
        weights.data *= factors[weights.indices]
        return weights

    @property
    def families(self) -> tuple[int, ...]:
        return ()


ENCODERS = {"word-pairs": WordPairs}


@stored("embedding")
@dataclass(frozen=True, eq=False)
class Embedding:
    """A fitted transformer, whose results have `width` columns.

    Dense results are standardised by `centre` and `spread`. If they are wider than WIDEST, they are
    then turned to that many principal `directions`.
    """

    transformer: BaseEstimator
    width: int
    centre: np.ndarray | None = None
    spread: np.ndarray | None = None
    directions: np.ndarray | None = None

    @classmethod
    def fit(
        cls, encoder: str | BaseEstimator, type_name: str, values: np.ndarray
    ) -> tuple[Embedding, Encoded]:
        """Fit the encoder of this name, or a clone of it. Also returns the encoded `values`."""
        if not len(values):
            return cls(transformer=None, width=0), Encoded.of(numbers=np.empty((0, 0)))
        transformer = _named(encoder, type_name) if isinstance(encoder, str) else clone(encoder)
        cells = _cells_for(transformer, values)
        matrix = _checked(transformer.fit_transform(cells), len(values), transformer)
        if sparse.issparse(matrix):
            embedding = cls(transformer, width=matrix.shape[1])
        else:
            embedding = cls._of_dense(transformer, matrix)
        return embedding, embedding.standardised(matrix)

    @classmethod
    def _of_dense(cls, transformer: BaseEstimator, matrix: np.ndarray) -> Embedding:
        width = matrix.shape[1]
        filled = spread_over(matrix[~np.isnan(matrix).any(axis=1)], SCALING_SAMPLE)
        if not len(filled):
            filled = np.zeros((1, width), np.float32)
        spread = np.where(np.ptp(filled, axis=0) > 0, filled.std(axis=0), np.inf)
        embedding = cls(transformer, width, centre=filled.mean(axis=0), spread=spread)
        if width <= WIDEST:
            return embedding
        some = embedding.standardised(spread_over(filled, DIRECTIONS_SAMPLE)).vectors
        _, _, directions = randomized_svd(some, min(WIDEST, len(some)), n_iter=1, random_state=0)
        return replace(embedding, directions=directions.T.astype(np.float16))

    @property
    def name(self) -> str | None:
        """The encoder's name, if it is one of ENCODERS."""
        for name, kind in ENCODERS.items():
            if isinstance(self.transformer, kind):
                return name
        return None

    def encode(self, values: np.ndarray) -> Encoded:
        shape = (len(values), self.width)
        if len(values) and self.transformer is not None:
            cells = _cells_for(self.transformer, values)
            matrix = _checked(self.transformer.transform(cells), len(values), self.transformer)
        elif self.centre is None:
            matrix = sparse.csr_array(shape)
        else:
            matrix = np.zeros(shape)
        return self.standardised(matrix)

    def encoded_columns(self) -> list[EncodedColumn]:
        if self.centre is None and hasattr(self.transformer, "get_feature_names_out"):
            terms = self.transformer.get_feature_names_out()
            return [EncodedColumn(str(term), "word") for term in terms]
        width = self.width if self.directions is None else self.directions.shape[1]
        return [EncodedColumn(str(place), "embedding") for place in range(width)]

    def novelty(self, encoded: Encoded) -> np.ndarray:
        """The distance from the training mean, about 1 for the usual; NaN for an empty cell."""
        distance = np.linalg.norm(encoded.vectors, axis=1).astype(float)
        return np.where(distance > 0, distance, np.nan)

    def standardised(self, matrix: Matrix) -> Encoded:
        """Turn the transformer's results into indicators, if they are sparse, or else vectors."""
        if self.centre is None:
            return Encoded.of(indicators=matrix, blocks=getattr(self.transformer, "families", ()))
        standard = np.nan_to_num((matrix - self.centre) / self.spread)
        standard = (standard / np.sqrt(self.width)).astype(np.float32)
        if self.directions is not None:
            standard = projected(standard, self._turn)
        return Encoded.of(vectors=standard)

    @cached_property
    def _turn(self) -> np.ndarray:
        return np.asarray(self.directions, dtype=np.float64)


def _named(name: str, type_name: str) -> BaseEstimator:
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


def _cells_for(transformer: BaseEstimator, values: np.ndarray) -> np.ndarray:
    """Other encoders than ours know paths and bytes, so they get the bytes of a remote picture."""
    if isinstance(transformer, Pretrained) or RemoteFile not in set(map(type, values)):
        return values
    cells = (picture_bytes(cell) if isinstance(cell, RemoteFile) else cell for cell in values)
    return np.fromiter(cells, object, len(values))


def _checked(result: Matrix, n_rows: int, transformer: BaseEstimator) -> Matrix:
    """A transformer's result in single precision. Only a dense one may have NaN, for no value."""
    if sparse.issparse(result):
        matrix = sparse.csr_array(result, dtype=np.float32)
        broken = ~np.isfinite(matrix.data)
    else:
        matrix = np.asarray(result, dtype=np.float32)
        broken = np.isinf(matrix)
    if matrix.ndim != 2 or matrix.shape[0] != n_rows or broken.any():
        raise ColumnError(
            f"has the encoder {type(transformer).__name__}, which must give a row of finite "
            "numbers for each value."
        )
    return matrix
