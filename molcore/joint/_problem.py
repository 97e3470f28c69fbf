"""Graded cases as a scorer sees them, with the objective that it is to lower."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logit

from molcore._data.knowledge import Units
from molcore._data.splits import group_folds, sample
from molcore.joint._assumptions import Assumptions
from molcore.joint._loss import JointLoss, Sides, SummedLoss, above_by_chance
from molcore.joint._pooling import (
    Copies,
    Logits,
    Pooled,
)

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
        of_findings = {}
        for view in logits:
            sizes, sides = self._of_findings[view]
            of_findings[view] = JointLoss(Copies(pooled, view, sizes), sides, wrong_share)
        return SummedLoss(JointLoss(pooled, self._float32_sides, wrong_share), of_findings)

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
