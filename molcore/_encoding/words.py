"""The default encoder of text."""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import CountVectorizer

from molcore._sampling import spread_over
from molcore._spelling import words
from molcore._storage import stored

SAMPLE, MOST_TERMS = 40_000, 80_000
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
        texts = spread_over(np.asarray(texts, dtype=object), SAMPLE)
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
