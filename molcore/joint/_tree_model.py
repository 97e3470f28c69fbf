"""Fitted trees as they are stored and read, and the rows that they take."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from scipy import sparse

from molcore._storage import stored
from molcore.columns._encoded import Encoded, as_encoded, projected
from molcore.joint._forest import Forest, listed_indicators
from molcore.joint._scorer import Features

if TYPE_CHECKING:
    import lightgbm as lgb

Rows: TypeAlias = np.ndarray | sparse.csr_matrix
"""What LightGBM reads: a row for each finding and threshold."""

MOST_INDICATORS = 600
FEWEST_ROWS = 5
"""Trees read only the commonest indicators, and only those that so many findings have."""
DENSE_INDICATORS = 30
DENSE_CELLS = 200_000
"""The rows are sparse if they have more indicators, and the findings more cells, than these."""

_END = "end of trees"
_ONLY_FOR_FITTING = re.compile(
    r"(?m)^(tree_sizes|split_gain|leaf_weight|leaf_count|internal_\w+|is_linear|shrinkage)=.*\n"
)


@stored("tree-model")
@dataclass(frozen=True, eq=False)
class TreeModel:
    """The mean of several folds' boosters.

    Attributes
    ----------
    starts : for each fold, the logits before any tree.
    texts : for each fold, LightGBM's text of its booster; empty if it has no trees.
    indicators : those of the view's indicators that the trees read.
    """

    starts: np.ndarray
    texts: list[str]
    indicators: np.ndarray

    @classmethod
    def mean(cls, models: list[TreeModel]) -> TreeModel:
        starts = np.vstack([model.starts for model in models])
        texts = [text for model in models for text in model.texts]
        return cls(starts, texts, models[0].indicators)

    def logits(self, X: Features) -> np.ndarray:
        scores = self._all_trees.scores(self._numbers(X), self._listed_indicators(X))
        return (self.starts.sum(axis=0) + scores) / len(self.texts)

    def variance(self, X: Features) -> np.ndarray:
        """The jackknife's estimate, from how much the folds disagree."""
        numbers, indicators = self._numbers(X), self._listed_indicators(X)
        by_fold = [
            start + self._forest([text]).scores(numbers, indicators)
            for start, text in zip(self.starts, self.texts, strict=True)
        ]
        return (len(self.texts) - 1) * np.var(by_fold, axis=0)

    def _numbers(self, X: Features) -> np.ndarray:
        return np.hstack(_dense_parts(as_encoded(X)))

    def _listed_indicators(self, X: Features) -> np.ndarray:
        if not self._n_indicators:
            return np.full((1, len(X)), -1)
        matrix = as_encoded(X).indicators
        places = np.full(matrix.shape[1], -1)
        places[self.indicators] = np.arange(self._n_indicators)
        return listed_indicators(matrix, places)

    @property
    def _n_indicators(self) -> int:
        return 0 if self.indicators is None else len(self.indicators)

    def _forest(self, texts: list[str]) -> Forest:
        return Forest(texts, self._n_indicators, n_thresholds=self.starts.shape[1])

    @cached_property
    def _all_trees(self) -> Forest:
        return self._forest(self.texts)

    def __str__(self) -> str:
        return "trees"


def compact_text(booster: lgb.Booster, n_trees: int) -> str:
    """LightGBM's text of the first trees, less what only fitting needs and needless digits."""
    text = booster.model_to_string(n_trees).partition(_END)[0]
    text = _ONLY_FOR_FITTING.sub("", text)
    text = re.sub(r"(?m)(?<=^leaf_value=).*", _short_values, text)
    text = re.sub(r"(?m)(?<=^threshold=).*", _short_thresholds, text)
    return f"{text}{_END}\n"


def _short_values(line: re.Match[str]) -> str:
    return " ".join(f"{float(value):.5g}" for value in line[0].split())


def _short_thresholds(line: re.Match[str]) -> str:
    """The trees read single precision, so any number between the same two of those splits alike."""
    exact = np.array(line[0].split(), dtype=float).clip(-1e38, 1e38)
    nearest = exact.astype(np.float32)
    beyond_exact = np.where(nearest > exact, -np.inf, np.inf).astype(np.float32)
    middles = (nearest.astype(float) + np.nextafter(nearest, beyond_exact)) / 2
    return " ".join(f"{middle:.9g}" for middle in middles)


def common_indicators(X: Features) -> np.ndarray:
    """The indicators that enough findings have for a tree to use."""
    indicators = as_encoded(X).indicators
    if indicators is None:
        return np.empty(0, dtype=np.int64)
    n_findings, n_indicators = indicators.shape
    counts = np.bincount(indicators.indices, minlength=n_indicators)
    n_common = np.count_nonzero(counts >= min(FEWEST_ROWS, n_findings // 20 + 1))
    commonest_first = np.argsort(-counts, kind="stable")
    return np.sort(commonest_first[: min(MOST_INDICATORS, n_common)])


def replicated(features: Features, indicators: np.ndarray, n_thresholds: int) -> Rows:
    """A row for each finding and threshold.

    It holds the finding's numbers, its compact embeddings, whether it has each of `indicators`,
    and the threshold.
    """
    X = as_encoded(features)
    parts = _dense_parts(X)
    if not len(indicators):
        return replicated_dense(parts, n_thresholds)

    if len(X) * X.indicators.shape[1] <= DENSE_CELLS:
        present = X.indicators.toarray()[:, indicators] != 0  # quicker than sparse indexing
    elif len(indicators) <= DENSE_INDICATORS:
        present = X.indicators[:, indicators].toarray() != 0
    else:
        return _replicated_sparse([*parts, X.indicators[:, indicators] != 0], n_thresholds)
    return replicated_dense([*parts, present], n_thresholds)


def _dense_parts(X: Encoded) -> list[np.ndarray]:
    """The numbers, and any embeddings in their compact form."""
    if X.vectors.shape[1] and X.compaction:
        return [X.numbers, projected(X.vectors, X.compaction.vectors)]
    return [X.numbers]


def replicated_dense(parts: list[np.ndarray], n_thresholds: int) -> np.ndarray:
    """The parts side by side, with each row once for every threshold, which is the last column."""
    dense = np.hstack(parts) if len(parts) > 1 else parts[0]
    n_findings, width = dense.shape
    rows = np.empty((n_findings, n_thresholds, width + 1), dtype=np.float32)
    rows[:, :, :-1] = dense[:, None, :]
    rows[:, :, -1] = np.arange(n_thresholds)
    return rows.reshape(-1, width + 1)


def _replicated_sparse(parts: list[Rows], n_thresholds: int) -> sparse.csr_matrix:
    joined = sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    n_findings = joined.shape[0]
    repeated = joined[np.repeat(np.arange(n_findings), n_thresholds)]
    thresholds = sparse.csr_array(np.tile(np.arange(n_thresholds), n_findings)[:, None])
    return sparse.csr_matrix(sparse.hstack([repeated, thresholds]), dtype=np.float32)
