"""The objective that a scorer minimises: the log loss of each case's worst grade.

The names are those of docs/mathematics.md, with `a` for the dependence:

    u_ik = softplus(z_ik),   T_k = (sum_i u_ik^a)^(1/a),   P(case is not above k) = exp(-T_k)

Everything is carried in logs, as u underflows for findings that are far below a threshold. The
precision is that of the logits: single is several times quicker, and enough for fitting.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from molcore._data.findings import Segments
from molcore._data.knowledge import Units
from molcore._data.scale import in_order
from molcore._data.splits import group_folds, sample
from molcore.joint._assumptions import Assumptions

Logits = dict[str, np.ndarray]
"""For each view, an array of shape (n_findings, n_thresholds)."""

TINY = -30.0
"""Below this, log softplus(z) is z to double precision."""
LOWEST = -1e30
"""log T of a case with no finding."""
RARE_VIEW_SHARE = 0.1
"""A view that a smaller share of the cases has gets extra cases in a sample."""
JUDGING_WRONG_SHARE = 0.02


class JointProblem(ABC):
    """Graded cases, as a scorer sees them. `JointMOL` builds it, and `len` counts the cases.

    Attributes
    ----------
    features : per view to be fitted, ndarray of shape (n_findings, n_features)
        Standardised numbers and indicators of categories; nothing is missing.
    """

    features: dict[str, Any]

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def dependence(self) -> float:
        """How the findings of a case combine, as in `JointMOL`."""

    @property
    @abstractmethod
    def n_thresholds(self) -> int:
        """One fewer than the number of grades."""

    @abstractmethod
    def evaluate(self, logits: Logits) -> JointLoss:
        """The loss and its derivatives at logits of shape (n_findings, n_thresholds) per view."""

    @abstractmethod
    def initial_logits(self) -> np.ndarray:
        """One logit per threshold that, given to every finding, roughly fits the grades."""

    @abstractmethod
    def folds(
        self, n_folds: int, rng: np.random.Generator
    ) -> Iterator[tuple[JointProblem, JointProblem]]:
        """Up to `n_folds` (train, test) pairs that keep groups together; none for one group."""


class Sides(NamedTuple):
    """Each case's weight as "above k" and as "not above k". Both are 0 where neither is known."""

    above: np.ndarray
    below: np.ndarray

    def times(self, factor: float | np.ndarray) -> Sides:
        return Sides(self.above * factor, self.below * factor)


@dataclass(frozen=True, eq=False)
class Problem(JointProblem):
    """A `JointProblem` with what our own scorers need beyond it: samples, parts and its grades.

    Attributes
    ----------
    features : per view, the findings in the form that the scorer at hand reads: `Encoded`, a dense
        matrix, or a `Design`.
    units : what is known of the grades, and which findings belong to which case.
    held : each case's log T over the findings of views that are held fixed, if any are.
    offsets : for some views, fixed logits that are added to those of the scorer.
    """

    features: dict[str, Any]
    units: Units
    assumptions: Assumptions = field(default_factory=Assumptions)
    held: np.ndarray | None = None
    offsets: Logits = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.units)

    @property
    def dependence(self) -> float:
        return self.assumptions.dependence

    @property
    def n_thresholds(self) -> int:
        return self.units.n_grades - 1

    @property
    def n_logits(self) -> int:
        """The number of findings times that of thresholds, which is what fitting costs."""
        return sum(len(X) for X in self.features.values()) * self.n_thresholds

    def evaluate(self, logits: Logits) -> JointLoss:
        pooled = self.pool(logits)
        is_single_precision = pooled.T.dtype == np.float32
        sides = self._float32_sides if is_single_precision else self.sides
        return JointLoss(pooled, sides, self.assumptions.wrong_share)

    def objective(self, logits: Logits) -> JointLoss | SummedLoss:
        """What training lowers: the loss, and that of the even credit if there is any.

        Under the loss alone, a finding that always has a likelier one beside it is never credited
        with a high grade, and yet is blamed for every low one. For the even credit, each
        finding stands for a whole case of findings like itself.
        """
        if not self.assumptions.even_credit:
            return self.evaluate(logits)
        wrong_share = self.assumptions.wrong_share
        pooled = self.pool(logits)
        parts = [JointLoss(pooled, self._float32_sides, wrong_share)]
        for view in logits:
            sizes, sides = self._of_findings[view]
            parts.append(JointLoss(Copies(pooled, view, sizes), sides, wrong_share))
        return SummedLoss(parts)

    @cached_property
    def _of_findings(self) -> dict[str, tuple[np.ndarray, Sides]]:
        """For each finding, the size of its case, and its part of the even credit."""
        found = {}
        for view in self.features:
            owner = self.units.owner[view]
            sizes = self.units.sizes[owner, None].astype(np.float32)
            sides = Sides(*(side[owner] for side in self._float32_sides))
            found[view] = sizes, sides.times(self.assumptions.even_credit / sizes)
        return found

    def initial_logits(self) -> np.ndarray:
        above = self.sides.above.sum(axis=0) + 0.5
        below = self.sides.below.sum(axis=0) + 0.5
        T = np.log1p(above / below)
        u = T / np.mean(self.units.sizes ** (1 / self.dependence))
        return logit(-np.expm1(-u))

    def folds(self, n_folds: int, rng: np.random.Generator) -> Iterator[tuple[Problem, Problem]]:
        for train, test in group_folds(self.units.group, n_folds, rng, self.units.in_time):
            yield self.take(train), self.take(test)

    def pool(self, logits: Logits) -> Pooled:
        """The cases' distributions under these logits of their findings."""
        shape = (len(self), self.n_thresholds)
        if self.offsets:
            logits = {view: z + self.offsets[view].astype(z.dtype) for view, z in logits.items()}
        return Pooled(logits, self.units.segments, shape, self.dependence, self.held)

    def squared_errors(self, logits: Logits) -> np.ndarray:
        """The ranked probability score of each case, against its recorded grade."""
        above = self.pool(logits).above
        above = above + self.assumptions.wrong_share * (above_by_chance(self.n_thresholds) - above)
        errors = self.sides.above * (1 - above) ** 2 + self.sides.below * above**2
        return np.asarray(errors.sum(axis=1))

    @cached_property
    def sides(self) -> Sides:
        k = np.arange(self.n_thresholds)
        weight = self.units.weight[:, None]
        return Sides(
            above=np.where(k < self.units.low[:, None], weight, 0),
            below=np.where(k >= self.units.high[:, None], weight, 0),
        )

    @cached_property
    def _float32_sides(self) -> Sides:
        return Sides(self.sides.above.astype(np.float32), self.sides.below.astype(np.float32))

    def assuming(self, assumptions: Assumptions) -> Problem:
        return replace(self, assumptions=assumptions)

    def for_judging(self) -> Problem:
        """The problem as a test of models, in which no one case can decide between them."""
        wrong_share = max(self.assumptions.wrong_share, JUDGING_WRONG_SHARE)
        return self.assuming(replace(self.assumptions, wrong_share=wrong_share))

    def with_dependence(self, dependence: float) -> Problem:
        return self.assuming(replace(self.assumptions, dependence=dependence))

    def map_features(self, change: Callable[[str, Any], object]) -> Problem:
        """The problem with each view's features in another form."""
        return replace(self, features={view: change(view, X) for view, X in self.features.items()})

    def take(self, positions: np.ndarray) -> Problem:
        """The problem of the cases at these positions."""
        feature_rows = {view: np.arange(len(owner)) for view, owner in self.units.owner.items()}
        units = replace(self.units, rows=feature_rows).take(positions)
        features = {view: X[units.rows[view]] for view, X in self.features.items()}
        held = None if self.held is None else self.held[positions]
        offsets = {view: z[units.rows[view]] for view, z in self.offsets.items()}
        return Problem(features, units, self.assumptions, held, offsets)

    def sample(self, n_cases: int, rng: np.random.Generator) -> Problem:
        """The problem of about `n_cases` cases, or of all if there are no more."""
        if len(self) <= n_cases:
            return self
        return self.take(self.sample_positions(n_cases, rng))

    def sample_positions(self, n_cases: int, rng: np.random.Generator) -> np.ndarray:
        """The positions of about `n_cases` cases. A view that is rare keeps more than its share."""
        drawn = [sample(len(self), n_cases, rng)]
        for view in self.features:
            with_view = self.units.segments[view].owners
            if len(with_view) / len(self) < RARE_VIEW_SHARE:
                drawn.append(with_view[sample(len(with_view), n_cases // 10, rng)])
        return np.unique(np.concatenate(drawn))

    def sample_logits(
        self, n_logits: int, rng: np.random.Generator, *, fewest_cases: int = 1
    ) -> Problem:
        """A sample of the cases that has about `n_logits` logits."""
        n_cases = len(self) * n_logits // max(self.n_logits, 1)
        return self.sample(max(fewest_cases, n_cases), rng)

    def holding(self, logits: Logits) -> Problem:
        """The problem of the other views, on the cases that have them, with `logits` fixed."""
        free = {view: X for view, X in self.features.items() if view not in logits}
        problem = replace(self, features=free, held=self.pool(logits).log_T)
        concerned = np.unique(np.concatenate([self.units.owner[view] for view in free]))
        return problem.take(concerned)


def with_relative_weights(units: Units) -> Units:
    """The units with weights of mean 1. Their sum would otherwise pass for the amount of data."""
    return replace(units, weight=units.weight / units.weight.mean())


class JointLoss:
    """The summed log loss of "is the case above k?", and its derivatives in each logit.

    Attributes
    ----------
    loss : float
    gradient, curvature : per view, ndarray of shape (n_findings, n_thresholds)
        The curvature is the diagonal of the Fisher information.
    """

    def __init__(self, pooled: Pooled, sides: Sides, wrong_share: float = 0.0) -> None:
        self._pooled = pooled
        self._sides = sides
        self._weight = sides.above + sides.below
        log_above, log_below = pooled.log_above, -pooled.T
        if wrong_share:
            # A record counts as far as it is likely to be right, and so one case costs little.
            by_chance = above_by_chance(log_above.shape[1])
            right_above = (1 - wrong_share) * pooled.above
            right_below = (1 - wrong_share) * np.exp(log_below)
            above = right_above + wrong_share * by_chance
            below = right_below + wrong_share * (1 - by_chance)
            trust = Sides(right_above / above, right_below / below)
            self._sides = Sides(sides.above * trust.above, sides.below * trust.below)
            self._weight = self._weight * trust.above * trust.below
            log_above, log_below = np.log(above), np.log(below)
        self._losses = -(sides.above * log_above + sides.below * log_below)
        self.loss = float(self._losses.sum(dtype=float))

    @property
    def by_case(self) -> np.ndarray:
        """Each case's part of the loss."""
        return np.asarray(self._losses.sum(axis=1, dtype=float))

    @cached_property
    def gradient(self) -> Logits:
        pooled, sides = self._pooled, self._sides
        return self._shared_out(sides.below * pooled.T - sides.above * pooled.T_over_expm1)

    @cached_property
    def curvature(self) -> Logits:
        return {view: root**2 for view, root in self.fisher_root.items()}

    @cached_property
    def fisher_root(self) -> Logits:
        """J_ik / sqrt(expm1(T_k)). The information of two findings of a case is their product."""
        return self._shared_out(np.sqrt(self._weight * self._pooled.T * self._pooled.T_over_expm1))

    def fisher_draw(self, rng: np.random.Generator) -> Logits:
        """Random values for all logits, whose covariance is the Fisher information."""
        signs = rng.choice(np.array([-1, 1], np.float32), self._pooled.T.shape)
        return self._times_root(signs)

    def fisher_times(self, change: Logits) -> Logits:
        """The Fisher information of all logits, times a change in them."""
        per_case = np.zeros_like(self._pooled.T)
        for view, root in self.fisher_root.items():
            self._pooled.segments[view].merge_into(per_case, np.add, root * change[view])
        return self._times_root(per_case)

    def _times_root(self, per_case: np.ndarray) -> Logits:
        return self._times(self.fisher_root, per_case)

    def _shared_out(self, per_case: np.ndarray) -> Logits:
        """From derivatives in each case's log T to those in its findings' logits."""
        return self._times(self._pooled.share, per_case)

    def _times(self, per_finding: Logits, per_case: np.ndarray) -> Logits:
        segments = self._pooled.segments
        return {view: x * segments[view].spread(per_case) for view, x in per_finding.items()}


class SummedLoss:
    """The sum of several `JointLoss`. The first has all views."""

    def __init__(self, parts: list[JointLoss]) -> None:
        self._parts = parts
        self.loss = sum(part.loss for part in parts)

    @cached_property
    def gradient(self) -> Logits:
        return _summed(part.gradient for part in self._parts)

    @cached_property
    def curvature(self) -> Logits:
        return _summed(part.curvature for part in self._parts)

    def fisher_draw(self, rng: np.random.Generator) -> Logits:
        return _summed(part.fisher_draw(rng) for part in self._parts)

    def fisher_times(self, change: Logits) -> Logits:
        return _summed(part.fisher_times(change) for part in self._parts)


def _summed(parts: Iterator[Logits]) -> Logits:
    total = dict(next(parts))
    for part in parts:
        total |= {view: total[view] + values for view, values in part.items()}
    return total


class Pooled:
    """The distribution of each case's worst grade, from the logits of its findings.

    Parameters
    ----------
    logits : per view, ndarray of shape (n_findings, K-1)
    segments : per view, the case of each finding.
    shape : (n_cases, K-1)
    a : the dependence.
    held : log T of any other findings, of that shape; -inf where a case has none.
    """

    def __init__(
        self,
        logits: Logits,
        segments: dict[str, Segments],
        shape: tuple[int, ...],
        a: float,
        held: np.ndarray | None = None,
    ) -> None:
        self.logits = logits
        self.segments = segments
        self.a = a
        self.log_u: Logits = {}
        self._u: Logits = {}

        # The sum is taken relative to each case's largest term, so that it cannot underflow.
        dtype = np.result_type(np.float32, *{z.dtype for z in logits.values()})
        largest = np.full(shape, LOWEST, dtype)
        if held is not None:
            held = held.astype(dtype)
            np.maximum(largest, held, out=largest)
        for view, z in logits.items():
            self.log_u[view], self._u[view] = log_softplus(z)
            segments[view].merge_into(largest, np.maximum, self.log_u[view])

        total = np.zeros_like(largest) if held is None else np.exp(a * (held - largest))
        for view, log_u in self.log_u.items():
            terms = np.exp(a * (log_u - segments[view].spread(largest)))
            segments[view].merge_into(total, np.add, terms)
        self.log_T = largest + np.log(np.maximum(total, 1.0)) / a
        self.T = np.exp(self.log_T)

    def following(self, log_T: np.ndarray) -> Logits:
        """The findings' logits once their cases have moved to another log T.

        Each log u_ik takes its share of the move, and never exceeds the new log T_k. To move all
        findings in full would wreck those of large cases, whose T_k is vast.
        """
        logits = {}
        for view, log_u in self.log_u.items():
            old = self.segments[view].spread(self.log_T)
            new = self.segments[view].spread(log_T)
            moved = log_u + np.exp(self.a * (log_u - old)) * (new - old)
            logits[view] = in_order(logit_of(np.minimum(moved, new)))
        return logits

    @cached_property
    def above(self) -> np.ndarray:
        """P(case is above k)."""
        return -np.expm1(-self.T)

    @cached_property
    def log_above(self) -> np.ndarray:
        return _log(self.above, if_tiny=self.log_T)

    @cached_property
    def share(self) -> Logits:
        """J_ik / T_k, the derivative of log T_k in z_ik. It never exceeds 1."""
        shares = {}
        for view, z in self.logits.items():
            log_u = self.log_u[view]
            log_T = self.segments[view].spread(self.log_T)
            log_sigmoid = z - self._u[view]
            shares[view] = np.exp(self.a * (log_u - log_T) + log_sigmoid - log_u)
        return shares

    @cached_property
    def T_over_expm1(self) -> np.ndarray:
        return np.exp(self.log_T - self.T - self.log_above)


class Copies(Pooled):
    """For each finding of one view, a case that consists of so many copies of it."""

    def __init__(self, pooled: Pooled, view: str, n_copies: np.ndarray) -> None:
        self._log_u = pooled.log_u[view]
        self._view = view
        self.logits = {view: pooled.logits[view]}
        self.segments = {view: Segments(np.arange(len(n_copies)))}
        self.log_T = self._log_u + np.log(n_copies) / pooled.a
        self.T = np.exp(self.log_T)

    @cached_property
    def share(self) -> Logits:
        log_sigmoid = self.logits[self._view] - np.exp(self._log_u)
        return {self._view: np.exp(log_sigmoid - self._log_u)}


def above_by_chance(n_thresholds: int) -> np.ndarray:
    """For each threshold, the chance that a grade which is drawn at random lies above it."""
    return np.arange(n_thresholds, 0, -1, dtype=np.float32) / (n_thresholds + 1)


def log_softplus(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """log u, and u."""
    u = np.log1p(np.exp(-np.abs(z)))
    u += np.maximum(z, 0.0)
    return _log(u, if_tiny=z), u


def logit_of(log_u: np.ndarray) -> np.ndarray:
    """The inverse of `log_softplus`."""
    u = np.exp(log_u)
    return u + _log(-np.expm1(-u), if_tiny=log_u)


def _log(value: np.ndarray, if_tiny: np.ndarray) -> np.ndarray:
    """The log of `value`, or `if_tiny` where that is so low that `value` may have underflowed."""
    log = np.log(np.maximum(value, np.finfo(value.dtype).tiny))
    np.copyto(log, if_tiny, where=if_tiny < TINY)
    return log
