"""A view's boosters, and the rows that they read."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import lightgbm as lgb
import numpy as np
from scipy import sparse

from molcore._storage import stored
from molcore._threads import boosting_threads
from molcore.columns._encoded import as_encoded

MOST_INDICATORS, FEWEST_ROWS = 600, 5
DENSE_INDICATORS, DENSE_CELLS = 30, 200_000
MANY_ROWS, CACHED_TREES = 300, 40
"""Many rows meet a few trees at a time. Those stay in the processor's cache, which saves more than
reading the rows again costs, unless the rows are wide."""
_NEEDLESS = re.compile(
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
    indicators : those that the trees read. If it is None, they read the view's one dense matrix.
    """

    starts: np.ndarray
    texts: list[str]
    indicators: np.ndarray | None = None

    @classmethod
    def mean(cls, models: list[TreeModel]) -> TreeModel:
        texts = [text for model in models for text in model.texts]
        return cls(np.vstack([model.starts for model in models]), texts, models[0].indicators)

    def logits(self, X: Any) -> np.ndarray:
        return (self.starts.sum(axis=0) + self._scores(self._all_trees, X)) / len(self.texts)

    def variance(self, X: Any) -> np.ndarray:
        """The jackknife's estimate, from how much the folds disagree."""
        pairs = zip(self.starts, self.texts, strict=True)
        each = [start + self._scores(_joined([text]), X) for start, text in pairs]
        return (len(self.texts) - 1) * np.var(each, axis=0)

    def _scores(self, booster: lgb.Booster | None, X: Any) -> np.ndarray:
        shape = len(X), self.starts.shape[1]
        if booster is None or not len(X):
            return np.zeros(shape)
        rows = replicated(X, self.indicators, shape[1])
        n_rows, n_trees = rows.shape[0], booster.num_trees()
        step = n_trees if n_rows < MANY_ROWS else max(CACHED_TREES, rows.size // n_rows)
        scores = np.zeros(n_rows)
        for first in range(0, n_trees, step):
            scores += booster.predict(rows, first, step, num_threads=boosting_threads(20 * n_rows))
        return scores.reshape(shape)

    @cached_property
    def _all_trees(self) -> lgb.Booster | None:
        return _joined(self.texts)

    def __str__(self) -> str:
        return "trees"


def compact_text(booster: lgb.Booster, n_trees: int) -> str:
    """LightGBM's text of the first trees, less what only fitting needs and needless digits."""
    text = booster.model_to_string(n_trees).partition("end of trees")[0]
    text = re.sub(r"(?m)(?<=^leaf_value=).*", _short_values, _NEEDLESS.sub("", text))
    return re.sub(r"(?m)(?<=^threshold=).*", _short_thresholds, text) + "end of trees\n"


def _short_values(line: re.Match[str]) -> str:
    return " ".join(f"{float(value):.5g}" for value in line[0].split())


def _short_thresholds(line: re.Match[str]) -> str:
    """The trees read single precision, so any number between the same two of those splits alike."""
    exact = np.array(line[0].split(), dtype=float).clip(-1e38, 1e38)
    near = exact.astype(np.float32)
    other = np.nextafter(near, np.where(near > exact, -np.inf, np.inf).astype(np.float32))
    return " ".join(f"{middle:.9g}" for middle in (near.astype(float) + other) / 2)


def _joined(texts: list[str]) -> lgb.Booster | None:
    """One booster that has all the trees: for one case, a call costs more than its trees do."""
    if not (texts := [text for text in texts if text]):
        return None
    header = re.split("tree_sizes=|Tree=0", texts[0], maxsplit=1)[0]
    trees = (text[text.index("Tree=0") : text.index("end of trees")] for text in texts)
    return lgb.Booster(model_str=f"{header}\n{''.join(trees)}end of trees\n")


def common_indicators(X: Any) -> np.ndarray:
    """The indicators that enough findings have for a tree to use."""
    if (indicators := as_encoded(X).indicators) is None:
        return np.empty(0, dtype=np.int64)
    counts = np.bincount(indicators.indices, minlength=indicators.shape[1])
    enough = np.count_nonzero(counts >= min(FEWEST_ROWS, indicators.shape[0] // 20 + 1))
    return np.sort(np.argsort(-counts, kind="stable")[: min(MOST_INDICATORS, enough)])


def replicated(X: Any, indicators: np.ndarray | None, n_thresholds: int) -> Any:
    """A row for each finding and threshold: its numbers, its compact embeddings, whether it has
    each of `indicators`, and the threshold."""
    X = as_encoded(X)
    if indicators is None:
        parts = [np.asarray(X, np.float32)]
    else:
        parts = [
            X.numbers,
            *([X.vectors @ X.compaction.vectors] if X.vectors.shape[1] and X.compaction else []),
        ]
        if len(indicators) > DENSE_INDICATORS and len(X) * X.indicators.shape[1] > DENSE_CELLS:
            joined = sparse.hstack(
                [*map(sparse.csr_array, parts), X.indicators[:, indicators] != 0], format="csr"
            )
            k = sparse.csr_array(np.tile(np.arange(n_thresholds), len(X))[:, None])
            rows = sparse.hstack([joined[np.repeat(np.arange(len(X)), n_thresholds)], k])
            return sparse.csr_matrix(rows, dtype=np.float32)
        if len(indicators):
            few = X.indicators.shape[1] * len(X) <= DENSE_CELLS
            parts.append(
                (
                    X.indicators.toarray()[:, indicators]
                    if few
                    else X.indicators[:, indicators].toarray()
                )
                != 0
            )
    dense = np.hstack(parts) if len(parts) > 1 else parts[0]
    rows = np.empty((len(X), n_thresholds, dense.shape[1] + 1), dtype=np.float32)
    rows[:, :, :-1], rows[:, :, -1] = dense[:, None, :], np.arange(n_thresholds)
    return rows.reshape(-1, dense.shape[1] + 1)
