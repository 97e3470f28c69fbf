"""The default encoder of text."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import CountVectorizer

from molcore._sampling import spread_over
from molcore._spelling import words
from molcore._storage import stored

SAMPLE, MOST_TERMS = 40_000, 60_000


@stored("word-weights")
class WordPairs(TransformerMixin, BaseEstimator):
    """TF-IDF of the words and pairs of words that occur in two texts or more.

    It gives what two of scikit-learn's `TfidfVectorizer(sublinear_tf=True)` do side by side, one
    for words and one for pairs, whose widths are `blocks_`. It holds only its terms and their
    weights, which can be stored as values, and copes with having no terms.
    """

    _words = staticmethod(words)

    def fit(self, texts: Any, y: Any = None) -> Self:
        texts = spread_over(np.asarray(texts, dtype=object), SAMPLE)
        counter = self._vectorizer(min_df=2, max_features=MOST_TERMS, binary=True)
        try:
            counts = np.asarray(counter.fit_transform(texts).sum(axis=0)).ravel()
            terms = counter.get_feature_names_out()
        except ValueError:  # no term occurs twice
            counts = terms = np.empty(0)
        is_pair = np.array([" " in term for term in terms], dtype=bool)
        order = np.argsort(is_pair, kind="stable")
        self.terms_, counts = terms[order].tolist(), counts[order]
        self.blocks_ = int((~is_pair).sum()), int(is_pair.sum())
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
        part = np.repeat(2 * np.arange(len(texts)), np.diff(weights.indptr))
        part += weights.indices >= self.blocks_[0]
        weights.data /= np.sqrt(np.bincount(part, weights.data**2)).astype(np.float32)[part]
        return weights

    @cached_property
    def _counter(self) -> CountVectorizer:
        return self._vectorizer(vocabulary=self.terms_)

    def _vectorizer(self, **settings: Any) -> CountVectorizer:
        own = {"tokenizer": self._words, "token_pattern": None, "lowercase": False}
        return CountVectorizer(ngram_range=(1, 2), dtype=np.float32, **own, **settings)
