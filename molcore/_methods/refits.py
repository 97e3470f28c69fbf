"""Cheap refits of a joint model, which say how far the name of a deciding finding can be trusted.

A refit keeps what the model has learned of interactions and fine shapes. It learns anew, from half
of the groups, how much each number, category and word adds to a finding's logits. So it works for
any scorer, and is stored as a small linear shift of the model's own logits.
docs/mathematics.md has the formulas.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

from molcore._assessment import ViewGrades
from molcore._data.findings import Segments
from molcore._data.splits import group_folds
from molcore._encoding.terms import VECTOR_SCALE, Design
from molcore._methods.per_finding import FindingScores
from molcore._storage import stored
from molcore._threads import one_blas_thread
from molcore.columns._encoded import Encoded
from molcore.joint._pooling import Logits
from molcore.joint._problem import Problem
from molcore.joint._ridge import OFFSET_PENALTY, Effort, Ridge, per_threshold

FEWEST_LOGITS = 25_000
MOST_LOGITS = 200_000
SAMPLED_SHARE = 0.2
"""Refits learn from this share of the logits of training, within those limits."""
MOST_CUT_CASES = 1_000
"""With pieces they learn from no more cases than this, as all of those are cut once more."""

KNOTS = (0.01, 0.25, 0.5, 0.75, 0.9, 0.99)
"""The quantiles that a number's ramps join."""
MANY_NUMBERS = 60
"""In a view with more numbers than this, each has one ramp, from the first of those to the last."""
RAMP_SCALE = 0.5
MOST_INDICATORS = 2_000
LARGEST_LOGIT = 50.0
"""Logits are clipped here, or a few wild ones would set the size of all weights."""
VARIANTS = ((1.0, 1.0), (0.4, 0.0), (4.0, 0.0))
"""For each pair of refits, the factors of the model's dependence and of its even credit. That
credit settles by rule what the cases leave open, and so would hide it."""
TERM_FAVOUR, VIEW_FAVOUR = 1.4, 1.0
"""How far a refit's preference for a term, or a view, moves the logarithm of its penalties. The
first is for findings of one term. It falls with the fourth root of the number of terms."""
TERM_START, VIEW_START = 0.3, 1.5
"""How far it moves the start: in deviations of a term's prior, and in logits of a view. From
further away, a fit would need more steps to recover where the cases are clear."""
EFFORT = Effort(tolerance=3e-3, most_steps=6, damps=False)
"""In so few damped steps, a refit would not get away from its start."""

SURE = 0.85
CLOSE = 0.95
"""A refit backs a finding if it gives it a chance of SURE, or CLOSE to the highest in its case."""


@stored("coarse-terms")
@dataclass(frozen=True, eq=False)
class CoarseTerms:
    """Turns one view's encoded findings into the few columns whose weights a refit learns.

    Attributes
    ----------
    low, width, centre : ndarray of shape (n_numbers, n_ramps)
        A ramp rises from 0 at `low` to 1 at `low + width`, less `centre`.
    indicators : the commonest indicators; None if all are used.
    """

    low: np.ndarray
    width: np.ndarray
    centre: np.ndarray
    indicators: np.ndarray | None

    @classmethod
    def learn(cls, X: Encoded) -> CoarseTerms:
        """Place the ramps between each number's quantiles, and choose the indicators."""
        is_filled = ~np.isnan(X.numbers)
        n_numbers = X.numbers.shape[1]
        quantiles = KNOTS if n_numbers <= MANY_NUMBERS else (KNOTS[0], KNOTS[-1])
        knots = np.zeros((n_numbers, len(quantiles)), np.float32)
        for column in np.flatnonzero(is_filled.any(axis=0)):
            knots[column] = np.quantile(X.numbers[is_filled[:, column], column], quantiles)
        low = knots[:, :-1]
        width = np.where(np.diff(knots) > 0, np.diff(knots), np.inf)
        n_filled = np.maximum(is_filled.sum(axis=0), 1)[:, None]
        centre = np.nansum(_ramps(X.numbers, low, width), axis=0) / n_filled

        commonest = None
        if X.indicators is not None and X.indicators.shape[1] > MOST_INDICATORS:
            counts = np.bincount(X.indicators.indices, minlength=X.indicators.shape[1])
            commonest = np.sort(np.argsort(-counts, kind="stable")[:MOST_INDICATORS])
        return cls(low, width, centre.astype(np.float32), commonest)

    def __call__(self, X: Encoded) -> Design:
        ramps = _ramps(X.numbers, self.low, self.width) - self.centre
        ramps[np.isnan(ramps)] = 0.0
        ramps = ramps.reshape(len(X), self.low.size)
        dense = np.concatenate([RAMP_SCALE * ramps, VECTOR_SCALE * X.vectors], axis=1)
        indicators = X.indicators if self.indicators is None else X.indicators[:, self.indicators]
        return Design(dense, indicators)


def _ramps(numbers: np.ndarray, low: np.ndarray, width: np.ndarray) -> np.ndarray:
    """Shape (n_findings, n_numbers, n_ramps); NaN where a number is empty."""
    risen = numbers.astype(np.float32)[:, :, None] - low
    risen /= width
    return np.asarray(risen.clip(0, 1, out=risen))


@stored("refits")
@dataclass(frozen=True, eq=False)
class Refits:
    """How each refit's logits differ from the model's.

    Attributes
    ----------
    terms : for each view that the model has learned.
    shifts : per view, ndarray of shape (n_terms + 1, n_thresholds, n_refits)
        The weights of those differences. The last row is the intercept.
    """

    terms: dict[str, CoarseTerms]
    shifts: dict[str, np.ndarray]

    @classmethod
    def fit(cls, problem: Problem, logits: Logits, rng: np.random.Generator) -> Refits:
        """Refit a model that gives these `logits` to the findings of `problem`."""
        terms = {view: CoarseTerms.learn(X) for view, X in problem.features.items()}
        designs = {view: terms[view](X) for view, X in problem.features.items()}
        logits = {
            view: logits[view].clip(-LARGEST_LOGIT, LARGEST_LOGIT).astype(np.float32)
            for view in terms
        }
        penalties = _penalties(designs, logits)
        additive = {
            view: _regressed(logits[view], designs[view], penalties[view]) for view in terms
        }
        rest = {view: logits[view] - designs[view].times(additive[view]) for view in terms}

        beside_rest = replace(problem, features=designs, offsets=rest)
        with one_blas_thread():
            refitted = list(_refitted(beside_rest, penalties, rng))
        shifts = {}
        for view in terms:
            by_refit = [weights[view] - additive[view] for weights in refitted]
            shifts[view] = np.stack(by_refit, axis=2).astype(np.float16)
        return cls(terms, shifts)

    def with_votes(
        self, by_view: dict[str, ViewGrades], graded: FindingScores, case_ranks: np.ndarray
    ) -> dict[str, ViewGrades]:
        """The findings' grades with the share of the refits that name each as the deciding one.

        Each refit judges at the threshold just under the case's grade. It names the most
        responsible finding if it backs that one, and else the one that it puts highest. So copies
        of a finding, and findings that all surely have the grade, take no votes from each other.
        """
        owners = {view: graded.segments[view].owner for view in by_view}
        owner = np.concatenate(list(owners.values()))
        votes = np.ones(len(owner))
        if np.bincount(owner).max(initial=0) > 1:
            threshold = np.maximum(case_ranks - 1, 0)
            logits = [
                self._logits(view, graded.features[view], graded.logits[view], threshold[of_view])
                for view, of_view in owners.items()
                if len(of_view)
            ]
            responsibility = np.concatenate([grades.responsibility for grades in by_view.values()])
            votes = _counted(expit(np.concatenate(logits)), owner, responsibility)
        edges = pairwise(accumulate(map(len, owners.values()), initial=0))
        return {
            view: grades._replace(votes=votes[start:end])
            for (view, grades), (start, end) in zip(by_view.items(), edges, strict=True)
        }

    def _logits(self, view: str, X: Encoded, z: np.ndarray, threshold: np.ndarray) -> np.ndarray:
        """Shape (n_findings, n_refits): each finding's logits at its own threshold."""
        each = np.arange(len(z))
        of_model = z[each, threshold, None].clip(-LARGEST_LOGIT, LARGEST_LOGIT)
        if view not in self.terms:
            return np.repeat(of_model, self._n_refits, axis=1)
        shifts = self.terms[view](X).times(self._weights[view]).reshape(*z.shape, self._n_refits)
        return np.asarray(of_model + shifts[each, threshold])

    @cached_property
    def _n_refits(self) -> int:
        return int(next(iter(self.shifts.values())).shape[2])

    @cached_property
    def _weights(self) -> dict[str, np.ndarray]:
        """In single precision a finding's logits would depend, slightly, on its company."""
        return {view: w.reshape(len(w), -1).astype(float) for view, w in self.shifts.items()}


def _counted(chances: np.ndarray, owner: np.ndarray, responsibility: np.ndarray) -> np.ndarray:
    """The votes of findings, from their `chances` of shape (n_findings, n_refits)."""
    order = np.lexsort((-responsibility, owner))
    cases = Segments(owner[order])
    chances = chances[order]
    of_named = chances[cases.starts]
    highest = cases.reduce(np.maximum, chances)
    is_backed = of_named >= np.minimum(SURE, CLOSE * highest)

    named = np.repeat(cases.starts[:, None], chances.shape[1], axis=1)
    if not is_backed.all():
        n_findings = np.diff(cases.starts, append=len(order))
        is_highest = chances == np.repeat(highest, n_findings, axis=0)
        places = np.where(is_highest, np.arange(len(order))[:, None], len(order))
        named = np.where(is_backed, named, cases.reduce(np.minimum, places))
    return np.bincount(order[named].ravel(), minlength=len(order)) / chances.shape[1]


def sampled_positions(problem: Problem, rng: np.random.Generator, *, is_cut: bool) -> np.ndarray:
    """The positions of the cases that refits learn from."""
    n_logits = np.clip(SAMPLED_SHARE * problem.n_logits, FEWEST_LOGITS, MOST_LOGITS)
    n_cases = max(2, int(len(problem) * n_logits / problem.n_logits))
    return problem.sample_positions(min(n_cases, MOST_CUT_CASES) if is_cut else n_cases, rng)


def _penalties(designs: Mapping[str, Design], logits: Logits) -> dict[str, np.ndarray]:
    """A column per view: the ridge penalties whose prior gives logits the spread of the model's."""
    all_logits = np.concatenate(list(logits.values()))
    variance = max(float(all_logits.var(axis=0).mean()), 1.0)
    penalties = {}
    for view, design in designs.items():
        sums_of_squares = design.squared.transposed_times(np.ones((len(design), 1)))[:-1]
        penalty = max(sums_of_squares.sum() / max(len(design), 1) / variance, OFFSET_PENALTY)
        column = np.append(np.full(design.width, penalty), OFFSET_PENALTY)
        penalties[view] = column[:, None].astype(np.float32)
    return penalties


def _regressed(z: np.ndarray, design: Design, penalties: np.ndarray) -> np.ndarray:
    """The weights of a ridge regression of each threshold's logits on the design."""
    target = design.transposed_times(z)
    diagonal = design.squared.transposed_times(np.ones_like(z)) + penalties

    def times(flat: np.ndarray) -> np.ndarray:
        weights = flat.reshape(target.shape)
        return (design.transposed_times(design.times(weights)) + penalties * weights).ravel()

    shape = (target.size, target.size)
    gram = LinearOperator(shape, times, dtype=np.float32)
    scaling = LinearOperator(shape, lambda flat: flat / diagonal.ravel(), dtype=np.float32)
    solution, _ = cg(gram, target.ravel(), rtol=0.01, maxiter=40, M=scaling)
    return np.reshape(solution, target.shape)


def _refitted(
    problem: Problem, penalties: Mapping[str, np.ndarray], rng: np.random.Generator
) -> Iterator[dict[str, np.ndarray]]:
    """Each refit's weights, by view. All of them keep the problem's `offsets`.

    The two refits of a pair learn from opposite halves, and lean opposite ways. Where the cases can
    tell two findings apart that changes little. Where they cannot it decides, and so they disagree.
    """
    for of_dependence, of_credit in VARIANTS:
        assumptions = replace(
            problem.assumptions,
            dependence=max(1.0, of_dependence * problem.dependence),
            even_credit=of_credit * problem.assumptions.even_credit,
        )
        lean = _Lean.draw(problem, penalties, rng)
        for half, sign in zip(_halves(problem, rng), (1, -1), strict=True):
            leaning = lean.usual * np.exp(-sign * lean.log_favour)
            ridge = Ridge(problem.take(half).assuming(assumptions), leaning)
            weights = per_threshold(ridge.fit(ridge.starting_point() + sign * lean.start, EFFORT))
            yield {view: weights[rows] for view, rows in ridge.rows.items()}


class _Lean(NamedTuple):
    """A random preference for some terms and some views, with a row for each of a `Ridge`.

    Attributes
    ----------
    usual : the penalties of a fit that has no preference.
    log_favour : by how much the logarithm of each is lowered.
    start : what is added to the parameters that the fit starts from.
    """

    usual: np.ndarray
    log_favour: np.ndarray
    start: np.ndarray

    @classmethod
    def draw(
        cls, problem: Problem, penalties: Mapping[str, np.ndarray], rng: np.random.Generator
    ) -> _Lean:
        usual = np.vstack(list(penalties.values())).repeat(problem.n_thresholds + 1, axis=1)
        n_rows = [len(of_view) for of_view in penalties.values()]
        intercepts = np.cumsum(n_rows) - 1
        of_terms = rng.standard_normal(usual.shape)
        evenly = np.linspace(-1, 1, len(n_rows))
        of_views = rng.permutation(evenly - evenly.mean())

        n_terms = np.repeat(list(map(_terms_per_finding, problem.features.values())), n_rows)
        log_favour = TERM_FAVOUR * of_terms[:, 0] / n_terms**0.25
        log_favour += VIEW_FAVOUR * np.repeat(of_views, n_rows)
        log_favour[intercepts] = 0
        start = TERM_START * of_terms / np.sqrt(usual)
        start[intercepts] = 0
        start[intercepts, 0] = VIEW_START * of_views
        return cls(usual, log_favour[:, None], start.astype(np.float32))


def _terms_per_finding(design: Design) -> float:
    n_indicators = 0 if design.indicators is None else design.indicators.nnz
    return float(max(design.dense.shape[1] + n_indicators / max(len(design), 1), 1))


def _halves(problem: Problem, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Two random halves of the groups, or of the cases if there is only one group."""
    each = np.arange(len(problem))
    folds = group_folds(problem.units.group, 2, rng) or group_folds(each, 2, rng)
    return folds[0] if folds else (each, each)
