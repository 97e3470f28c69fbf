"""A model of whole cases, which knows nothing of the max rule: `flat`, and half of `blend`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.special import expit

from molcore._assessment import Capabilities
from molcore._data.cases import Cases
from molcore._data.knowledge import Knowledge, Units
from molcore._data.scale import grade_probabilities, in_order
from molcore._data.segments import Segments
from molcore._methods.base import CaseEstimator, Predictions
from molcore._storage import stored
from molcore.columns._encoded import Compaction, Encoded
from molcore.joint._auto import ScorerSelection
from molcore.joint._problem import JointProblem
from molcore.joint._scorer import FoldModels, Scorer, ScorerFit, SearchingScorer
from molcore.joint._sparse import TunedRidge
from molcore.joint._trees import TreeScorer, boosters
from molcore.metrics import Loss

CASE = "case"
FEWEST_FOR_TREES = 50

Findings = dict[str, tuple[Encoded, Segments]]
"""Per view, the encoded findings and the case that each belongs to."""


class LinearAndTrees(SearchingScorer):
    def _search(self, problem: JointProblem, rng: np.random.Generator, choose: bool) -> ScorerFit:
        trees, linear = TreeScorer(), TunedRidge(problem, rng)
        grown = boosters(trees, problem, rng) if len(problem) >= FEWEST_FOR_TREES else []
        return ScorerSelection(problem, trees.n_folds, rng).run([linear, *grown])


@stored("case-level-model")
@dataclass(frozen=True, eq=False)
class CaseLevelModel:
    """A scorer's model of one row per case.

    Attributes
    ----------
    several : the views in which some training case had more than one finding.
    """

    several: list[str]
    model: Any

    @classmethod
    def fit(
        cls,
        features: dict[str, Encoded],
        units: Units,
        rng: np.random.Generator,
        scorer: Scorer | None = None,
    ) -> tuple[CaseLevelModel, ScorerFit]:
        """Also returns the scorer's fit, whose fold models are of this class too."""
        several = [view for view, segments in units.segments.items() if not segments.single]
        X = pooled({v: (X, units.segments[v]) for v, X in features.items()}, several, len(units))
        own = {CASE: np.arange(len(units))}
        problem = JointProblem(
            {CASE: X},
            replace(units, rows=own, owner=own, weight=units.weight / units.weight.mean()),
        )
        fit = (scorer or LinearAndTrees())._fit(problem, rng, choose=False)
        fold_models = (
            FoldModels(fold.seen, cls(several, fold.models[CASE])) for fold in fit.fold_models or ()
        )
        return cls(several, fit.models[CASE]), replace(fit, fold_models=fold_models)

    def above(self, findings: Findings, n_cases: int) -> np.ndarray:
        """P(grade > k), shape (n_cases, K-1)."""
        return np.asarray(
            expit(in_order(self.model.logits(pooled(findings, self.several, n_cases))))
        )

    def __str__(self) -> str:
        return str(self.model)


def pooled(findings: Findings, several: list[str], n_cases: int) -> Encoded:
    """A row per case. For each view: the count of findings, the least, mean and largest of each
    number, a value midway between the mean and the largest of each indicator, and the mean
    embedding."""
    parts, turns = [], []
    for view, (X, segments) in findings.items():
        counts = np.bincount(segments.owner, minlength=n_cases).astype(np.float32)[:, None]
        numbers = np.full(
            (n_cases, X.numbers.shape[1] * (3 if view in several else 1)), np.nan, np.float32
        )
        vectors = np.zeros((n_cases, X.vectors.shape[1]), np.float32)
        if len(X):
            extremes = [np.fmin, np.fmax] if view in several else []
            summaries = [segments.reduce(extreme, X.numbers) for extreme in extremes]
            numbers[segments.owners] = np.hstack([_mean(X.numbers, segments), *summaries])
            vectors[segments.owners] = _mean(X.vectors, segments)
        indicators = (
            None if X.indicators is None else _indicators(X.indicators, segments.owner, counts)
        )
        parts.append(
            Encoded(
                np.hstack([counts if view in several else counts > 0, numbers]),
                indicators,
                vectors,
                X.blocks,
            )
        )
        turns += [X.compaction.vectors] if X.compaction and X.vectors.shape[1] else []
    joined = Encoded.side_by_side(parts, n_cases, np.float32)
    return replace(joined, compaction=Compaction(None, block_diag(*turns))) if turns else joined


def _mean(values: np.ndarray, segments: Segments) -> np.ndarray:
    if segments.single or not values.shape[1]:
        return values[segments.starts]
    filled = segments.reduce(np.add, (~np.isnan(values)).astype(np.float32))
    return segments.reduce(np.add, np.nan_to_num(values)) / np.where(filled > 0, filled, np.nan)


def _indicators(
    indicators: sparse.csr_array, owner: np.ndarray, counts: np.ndarray
) -> sparse.csr_array:
    n_cases, width = len(counts), indicators.shape[1]
    cells = np.repeat(owner, np.diff(indicators.indptr)) * width + indicators.indices
    order = np.argsort(cells, kind="stable")
    runs = Segments(cells[order])
    starts = np.searchsorted(runs.owners, np.arange(n_cases + 1) * width).astype(np.int32)
    largest, total = (
        runs.reduce(operation, indicators.data[order]) for operation in (np.maximum, np.add)
    )
    midway = (largest + total / counts[runs.owners // width, 0]) / 2
    structure = midway, (runs.owners % width).astype(np.int32), starts
    return sparse.csr_array(structure, shape=(n_cases, width))


@stored("flat")
class FlatModel(CaseEstimator):
    """One row per case, with all views side by side. It cannot grade findings.

    Several findings of a view become their count, the least, mean and largest of each number,
    which categories and words any of them has, and their mean embedding. Boosted trees and a
    sparse linear model learn from that row, and are mixed as held-out groups prefer. The
    prediction is the grade of least expected loss.

    `scale`, `loss` and `random_state` are as in `JointMOL`.
    """

    def __init__(
        self, *, scale: Any = None, loss: str | Loss = "mae", random_state: Any = None
    ) -> None:
        self.scale = scale
        self.loss = loss
        self.random_state = random_state

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(weights=True)

    def summary(self) -> dict[str, Any]:
        return {"case-level model": str(self.model_)}

    def _fit(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None:
        units = knowledge.exact_cases("FlatModel")
        features = self._encode(cases, units, knowledge)
        self.model_, fit = CaseLevelModel.fit(features, units, rng, self._given.get("case-level"))
        self._choices["case-level"] = fit.again

    def _assess_chunk(self, cases: Cases, with_findings: bool) -> Predictions:
        features = self._features(cases)
        findings = {view: (X, Segments(cases.case_index(view))) for view, X in features.items()}
        proba = grade_probabilities(self.model_.above(findings, len(cases)))
        return Predictions(self._least_expected_loss(proba), proba)
