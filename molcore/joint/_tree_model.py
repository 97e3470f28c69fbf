"""A view's boosters, and the rows that they read."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import lightgbm as lgb
import numpy as np
from scipy import sparse

from molcore._encoding.encoded import as_encoded
from molcore._stored import stored
from molcore._threads import boosting_threads

MOST_MARKS, FEWEST_ROWS = 600, 5
DENSE_MARKS, DENSE_CELLS = 30, 200_000


@stored("tree-model")
@dataclass(frozen=True, eq=False)
class TreeModel:
    """The mean of several folds' boosters. Each attribute has an entry per fold.

    Attributes
    ----------
    starts : the logits before any tree.
    texts : LightGBM's text of the booster; empty if it has no trees.
    marks : the marks that it reads. Where this is None, all read the view's one dense matrix.
    """

    starts: np.ndarray
    texts: list[str]
    marks: list[np.ndarray] | None = None

    @classmethod
    def mean(cls, models: list[TreeModel]) -> TreeModel:
        texts = [text for model in models for text in model.texts]
        marks = [own for model in models for own in model.marks or []]
        return cls(np.vstack([model.starts for model in models]), texts, marks)

    def logits(self, X: Any) -> np.ndarray:
        return self._each(X).mean(axis=0)

    def variance(self, X: Any) -> np.ndarray:
        """The jackknife's estimate, from how much the folds disagree."""
        return (len(self.texts) - 1) * self._each(X).var(axis=0)

    def _each(self, X: Any) -> np.ndarray:
        logits, rows = np.repeat(self.starts[:, None, :], len(X), axis=1), None
        for fold, booster in enumerate(self._boosters):
            marks = None if self.marks is None else self.marks[fold]
            if rows is None or (marks is not None and len(marks)):
                rows = replicated(X, marks, self.starts.shape[1])
            if booster is not None:
                scores = booster.predict(
                    rows, raw_score=True, num_threads=boosting_threads(10 * rows.shape[0])
                )
                logits[fold] += np.reshape(scores, logits[fold].shape)
        return logits

    @cached_property
    def _boosters(self) -> list[lgb.Booster | None]:
        return [lgb.Booster(model_str=text) if text else None for text in self.texts]

    def __str__(self) -> str:
        return "trees"


def common_marks(X: Any) -> np.ndarray:
    """The marks that enough findings have for a tree to use."""
    if (marks := as_encoded(X).marks) is None:
        return np.empty(0, dtype=np.int64)
    counts = np.bincount(marks.indices, minlength=marks.shape[1])
    enough = np.count_nonzero(counts >= min(FEWEST_ROWS, marks.shape[0] // 20 + 1))
    return np.sort(np.argsort(-counts, kind="stable")[: min(MOST_MARKS, enough)])


def replicated(X: Any, marks: np.ndarray | None, n_thresholds: int) -> Any:
    """A row for each finding and threshold: numbers, compact embeddings, `marks`, the threshold."""
    X = as_encoded(X)
    if marks is None:
        parts = [np.asarray(X, np.float32)]
    else:
        parts = [
            X.numbers,
            *([X.vectors @ X.compaction.vectors] if X.vectors.shape[1] and X.compaction else []),
        ]
        if len(marks) > DENSE_MARKS and len(X) * X.marks.shape[1] > DENSE_CELLS:
            joined = sparse.hstack([*map(sparse.csr_array, parts), X.marks[:, marks]], format="csr")
            k = sparse.csr_array(np.tile(np.arange(n_thresholds), len(X))[:, None])
            rows = sparse.hstack([joined[np.repeat(np.arange(len(X)), n_thresholds)], k])
            return sparse.csr_matrix(rows, dtype=np.float32)
        if len(marks):
            few = X.marks.shape[1] * len(X) <= DENSE_CELLS
            parts.append(X.marks.toarray()[:, marks] if few else X.marks[:, marks].toarray())
    dense = np.hstack(parts)
    rows = np.empty((len(X), n_thresholds, dense.shape[1] + 1), dtype=np.float32)
    rows[:, :, :-1], rows[:, :, -1] = dense[:, None, :], np.arange(n_thresholds)
    return rows.reshape(-1, dense.shape[1] + 1)
