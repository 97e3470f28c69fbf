"""Models of whole cases, which know nothing of the max rule: `flat`, and half of `blend`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag
from scipy.special import expit

from molcore._assessment import Capabilities
from molcore._data.cases import Cases
from molcore._data.findings import Segments
from molcore._data.knowledge import Knowledge, Units
from molcore._data.scale import Scale, grade_probabilities, in_order
from molcore._methods.base import CaseEstimator, Choices, Predictions
from molcore._statistics import Seed
from molcore._storage import stored
from molcore.columns._encoded import Compaction, Encoded
from molcore.joint._auto import ScorerSelection
from molcore.joint._problem import Problem, with_relative_weights
from molcore.joint._scorer import (
    Candidate,
    Scorer,
    ScorerFit,
    SearchingScorer,
    ViewModels,
    fit_scorer,
)
from molcore.joint._sparse import TunedRidge
from molcore.joint._trees import TreeScorer, boosters
from molcore.metrics import Loss

CASE = "case"
"""The name of the one view that the scorer sees, in which a finding is a whole case."""
FEWEST_FOR_TREES = 50

EncodedFindings = dict[str, tuple[Encoded, Segments]]
"""Per view, the encoded findings and the case that each belongs to."""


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
        self, *, scale: Scale | None = None, loss: str | Loss = "mae", random_state: Seed = None
    ) -> None:
        self.scale = scale
        self.loss = loss
        self.random_state = random_state

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(weights=True)

    def summary(self) -> dict[str, object]:
        return {"case-level model": str(self.model_)}

    def _fit(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None:
        units = knowledge.exact_cases("FlatModel")
        features = self._encode_units(cases, units, knowledge)
        scorer = self.repeated.case_level if self.repeated else None
        self.model_, fit = CaseLevelModel.fit(features, units, rng, scorer)
        self.choices = Choices(case_level=fit.again)

    def _assess_chunk(self, cases: Cases, with_findings: bool) -> Predictions:
        features = self._encode_all(cases)
        findings = {view: (X, Segments(cases.case_index(view))) for view, X in features.items()}
        proba = grade_probabilities(self.model_.above(findings, len(cases)))
        return Predictions(self._least_expected_loss(proba), proba)


class LinearAndTrees(SearchingScorer):
    """Cross-validates the sparse linear scorer and trees, and mixes them."""

    def search(
        self, problem: Problem, rng: np.random.Generator, *, choose_dependence: bool
    ) -> ScorerFit:
        trees = TreeScorer()
        candidates: list[Candidate] = [TunedRidge(problem, rng)]
        if len(problem) >= FEWEST_FOR_TREES:
            candidates += boosters(trees, problem, rng)
        return ScorerSelection(problem, trees.n_folds, rng).run(candidates)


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
        """The model, and the scorer's fit. `with_models` takes the fold models of that fit."""
        several = [view for view, segments in units.segments.items() if not segments.single]
        findings = {view: (X, units.segments[view]) for view, X in features.items()}
        one_each = {CASE: np.arange(len(units))}
        problem = Problem(
            {CASE: case_rows(findings, several, len(units))},
            with_relative_weights(replace(units, rows=one_each, owner=one_each)),
        )
        fit = fit_scorer(scorer or LinearAndTrees(), problem, rng)
        return cls(several, fit.models[CASE]), fit

    def with_models(self, models: ViewModels) -> CaseLevelModel:
        return replace(self, model=models[CASE])

    def above(self, findings: EncodedFindings, n_cases: int) -> np.ndarray:
        """P(grade > k), shape (n_cases, K-1)."""
        logits = self.model.logits(case_rows(findings, self.several, n_cases))
        return np.asarray(expit(in_order(logits)))

    def __str__(self) -> str:
        return str(self.model)


def case_rows(findings: EncodedFindings, several: list[str], n_cases: int) -> Encoded:
    """A row per case, with a summary of its findings in each view, side by side."""
    parts = []
    directions = []
    for view, (X, segments) in findings.items():
        parts.append(_view_summary(X, segments, n_cases, has_several=view in several))
        if X.compaction and X.vectors.shape[1]:
            directions.append(X.compaction.vectors)
    rows = Encoded.side_by_side(parts, n_cases, np.float32)
    if not directions:
        return rows
    return replace(rows, compaction=Compaction(None, block_diag(*directions)))


def _view_summary(X: Encoded, segments: Segments, n_cases: int, *, has_several: bool) -> Encoded:
    """One view's part of each case's row.

    It has the count of findings; the mean, least and largest of each number; a value midway
    between the mean and the largest of each indicator; and the mean embedding. Unless the view
    `has_several` findings in some case, the count is only 0 or 1, and there are no extremes.
    """
    counts = np.bincount(segments.owner, minlength=n_cases).astype(np.float32)
    extremes = [np.fmin, np.fmax] if has_several else []
    numbers = np.full((n_cases, X.numbers.shape[1] * (1 + len(extremes))), np.nan, np.float32)
    vectors = np.zeros((n_cases, X.vectors.shape[1]), np.float32)
    if len(X):
        summaries = [segments.reduce(extreme, X.numbers) for extreme in extremes]
        numbers[segments.owners] = np.hstack([_mean(X.numbers, segments), *summaries])
        vectors[segments.owners] = _mean(X.vectors, segments)

    indicators = None
    if X.indicators is not None:
        indicators = _midway_indicators(X.indicators, segments.owner, counts)
    count_column = counts if has_several else counts > 0
    return Encoded(np.hstack([count_column[:, None], numbers]), indicators, vectors, X.blocks)


def _mean(values: np.ndarray, segments: Segments) -> np.ndarray:
    """Over each case's filled cells; NaN if it has none."""
    if segments.single or not values.shape[1]:
        return values[segments.starts]
    n_filled = segments.reduce(np.add, (~np.isnan(values)).astype(np.float32))
    return segments.reduce(np.add, np.nan_to_num(values)) / np.where(n_filled > 0, n_filled, np.nan)


def _midway_indicators(
    indicators: sparse.csr_array, owner: np.ndarray, counts: np.ndarray
) -> sparse.csr_array:
    """For each case and indicator, midway between its mean and its largest over the findings."""
    n_cases = len(counts)
    width = indicators.shape[1]
    # Each entry's cell in the result, numbered row by row.
    cells = np.repeat(owner, np.diff(indicators.indptr)) * width + indicators.indices
    order = np.argsort(cells, kind="stable")
    by_cell = Segments(cells[order])
    rows, columns = np.divmod(by_cell.owners, width)

    largest = by_cell.reduce(np.maximum, indicators.data[order])
    mean = by_cell.reduce(np.add, indicators.data[order]) / counts[rows]
    row_starts = np.searchsorted(rows, np.arange(n_cases + 1))
    return sparse.csr_array(
        ((largest + mean) / 2, columns.astype(np.int32), row_starts.astype(np.int32)),
        shape=(n_cases, width),
    )
