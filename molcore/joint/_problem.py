"""The distribution of a case's worst grade. Names are those of docs/mathematics.md.

    u_ik = softplus(z_ik),   T_k = (sum_i u_ik^a)^(1/a),   P(case is not above k) = exp(-T_k)

Everything is carried in logs, as u underflows for findings that are far below a threshold. The
precision is that of the logits: single is several times quicker, and enough for fitting.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logit

from molcore._data.knowledge import Units
from molcore._data.scale import in_order
from molcore._data.segments import Segments
from molcore._data.splits import group_folds, sample

TINY = -30.0
"""Below this, log softplus(z) is z to double precision."""
LOWEST = -1e30
"""log T of a case with no finding."""


def log_softplus(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """log u, and u."""
    u = np.log1p(np.exp(-np.abs(z)))
    u += np.maximum(z, 0.0)
    return _log(u, z), u


def logit_of(log_u: np.ndarray) -> np.ndarray:
    """The inverse of `log_softplus`."""
    u = np.exp(log_u)
    return u + _log(-np.expm1(-u), log_u)


def _log(value: np.ndarray, if_tiny: np.ndarray) -> np.ndarray:
    log = np.log(np.maximum(value, np.finfo(value.dtype).tiny))
    np.copyto(log, if_tiny, where=if_tiny < TINY)
    return log


class Pooled:
    """The findings' logits, pooled case by case.

    Parameters
    ----------
    logits : per view, ndarray of shape (n_findings, K-1)
    shape : (n_cases, K-1)
    held : log T of any other findings, of that shape; -inf where a case has none.
    """

    def __init__(
        self,
        logits: dict[str, np.ndarray],
        segments: dict[str, Segments],
        shape: tuple[int, ...],
        a: float,
        held: np.ndarray | None = None,
    ) -> None:
        self.logits, self.segments, self.a = logits, segments, a
        self.log_u, self._u = {}, {}
        top = np.full(
            shape, LOWEST, np.result_type(np.float32, *{z.dtype for z in logits.values()})
        )
        if held is not None:
            held = held.astype(top.dtype)
            np.maximum(top, held, out=top)
        for view, z in logits.items():
            self.log_u[view], self._u[view] = log_softplus(z)
            segments[view].merge_into(top, np.maximum, self.log_u[view])
        total = np.zeros_like(top) if held is None else np.exp(a * (held - top))
        for view, log_u in self.log_u.items():
            share = np.exp(a * (log_u - segments[view].spread(top)))
            segments[view].merge_into(total, np.add, share)
        self.log_T = top + np.log(np.maximum(total, 1.0)) / a
        self.T = np.exp(self.log_T)

    def following(self, log_T: np.ndarray) -> dict[str, np.ndarray]:
        """The findings' logits once their cases have moved to another log T.

        Each log u_ik takes its share of the move, and never exceeds the new log T_k. To move all
        findings in full would wreck those of large cases, whose T_k is vast.
        """
        logits = {}
        for view, log_u in self.log_u.items():
            old, new = map(self.segments[view].spread, (self.log_T, log_T))
            moved = log_u + np.exp(self.a * (log_u - old)) * (new - old)
            logits[view] = in_order(logit_of(np.minimum(moved, new)))
        return logits

    @cached_property
    def above(self) -> np.ndarray:
        """P(case is above k)."""
        return -np.expm1(-self.T)

    @cached_property
    def log_above(self) -> np.ndarray:
        return _log(self.above, self.log_T)

    @cached_property
    def share(self) -> dict[str, np.ndarray]:
        """J_ik / T_k, the derivative of log T_k in z_ik. It never exceeds 1."""
        shares = {}
        for view, z in self.logits.items():
            log_u, log_T = self.log_u[view], self.segments[view].spread(self.log_T)
            log_sigmoid = z - self._u[view]
            shares[view] = np.exp(self.a * (log_u - log_T) + log_sigmoid - log_u)
        return shares

    @cached_property
    def T_over_expm1(self) -> np.ndarray:
        return np.exp(self.log_T - self.T - self.log_above)


Logits = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class JointProblem:
    """Graded cases, as a scorer sees them. `JointMOL` builds it.

    Attributes
    ----------
    features : per view to be fitted, ndarray of shape (n_findings, n_features)
        Standardised numbers and indicators of categories; nothing is missing.
    dependence : float
    """

    features: dict[str, Any]
    _units: Units
    dependence: float = 1.0
    _held: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self._units)

    @property
    def n_thresholds(self) -> int:
        """One fewer than the number of grades."""
        return self._units.n_grades - 1

    def evaluate(self, logits: Logits) -> JointLoss:
        """The loss and its derivatives at logits of shape (n_findings, n_thresholds) per view."""
        pooled = self._pool(logits)
        return JointLoss(
            pooled, *(self._single_sides if pooled.T.dtype == np.float32 else self._sides)
        )

    def initial_logits(self) -> np.ndarray:
        """One logit per threshold that, given to every finding, roughly fits the grades."""
        above, below = (side.sum(axis=0) + 0.5 for side in self._sides)
        T = np.log1p(above / below)
        return logit(-np.expm1(-T / np.mean(self._units.sizes ** (1 / self.dependence))))

    def folds(
        self, n_folds: int, rng: np.random.Generator
    ) -> Iterator[tuple[JointProblem, JointProblem]]:
        """Up to `n_folds` (train, test) pairs that keep groups together; none for one group."""
        for train, test in group_folds(self._units.group, n_folds, rng, self._units.in_time):
            yield self._take(train), self._take(test)

    def _pool(self, logits: Logits) -> Pooled:
        shape = len(self), self.n_thresholds
        return Pooled(logits, self._units.segments, shape, self.dependence, self._held)

    def _squared_error(self, logits: Logits) -> float:
        """The ranked probability score, summed over the cases."""
        (is_above, is_not), above = self._sides, self._pool(logits).above
        return float((is_above * (1 - above) ** 2 + is_not * above**2).sum())

    @cached_property
    def _sides(self) -> tuple[np.ndarray, np.ndarray]:
        """The weight of "above k" and of "not above k". Both are 0 where neither is known."""
        k, units = np.arange(self.n_thresholds), self._units
        weight = units.weight[:, None]
        return weight * (k < units.low[:, None]), weight * (k >= units.high[:, None])

    @cached_property
    def _single_sides(self) -> list[np.ndarray]:
        return [side.astype(np.float32) for side in self._sides]

    def _map(self, change: Callable[[str, Any], Any]) -> JointProblem:
        """The problem with each view's features in another form."""
        return replace(self, features={view: change(view, X) for view, X in self.features.items()})

    def _take(self, chosen: np.ndarray) -> JointProblem:
        own_rows = {view: np.arange(len(owner)) for view, owner in self._units.owner.items()}
        units = replace(self._units, rows=own_rows).take(chosen)
        features = {view: X[units.rows[view]] for view, X in self.features.items()}
        held = None if self._held is None else self._held[chosen]
        return JointProblem(features, units, self.dependence, held)

    def _sample(self, most: int, rng: np.random.Generator) -> JointProblem:
        return self if len(self) <= most else self._take(self._sampled(most, rng))

    def _sampled(self, most: int, rng: np.random.Generator) -> np.ndarray:
        """The positions of about `most` cases. A view that is rare keeps more than its share."""
        parts = [sample(len(self), most, rng)]
        for view in self.features:
            owners = self._units.segments[view].owners
            if len(owners) / len(self) < 0.1:
                parts.append(owners[sample(len(owners), most // 10, rng)])
        return np.unique(np.concatenate(parts))

    @property
    def _n_logits(self) -> int:
        return sum(map(len, self.features.values())) * self.n_thresholds

    def _within(self, n_logits: int, rng: np.random.Generator, fewest: int = 1) -> JointProblem:
        """A sample of the cases with about `n_logits` logits, but of `fewest` cases at least."""
        return self._sample(max(fewest, len(self) * n_logits // max(self._n_logits, 1)), rng)

    def _holding(self, logits: Logits) -> JointProblem:
        """The problem of the other views, on the cases that have them, with `logits` fixed."""
        free = {view: X for view, X in self.features.items() if view not in logits}
        problem = replace(self, features=free, _held=self._pool(logits).log_T)
        concerned = np.unique(np.concatenate([self._units.owner[view] for view in free]))
        return problem._take(concerned)

    def _at(self, dependence: float) -> JointProblem:
        return replace(self, dependence=dependence)


class JointLoss:
    """The summed log loss of "is the case above k?", and its derivatives in each logit.

    Attributes
    ----------
    loss : float
    gradient, curvature : per view, ndarray of shape (n_findings, n_thresholds)
        The curvature is the diagonal of the Fisher information.
    """

    def __init__(self, pooled: Pooled, above: np.ndarray, below: np.ndarray) -> None:
        self._pooled, self._above, self._below = pooled, above, below
        self.loss = float((below * pooled.T - above * pooled.log_above).sum(dtype=float))

    @cached_property
    def gradient(self) -> Logits:
        pooled = self._pooled
        return self._spread(self._below * pooled.T - self._above * pooled.T_over_expm1)

    @cached_property
    def curvature(self) -> Logits:
        return {view: root**2 for view, root in self._fisher_root.items()}

    def fisher_draw(self, rng: np.random.Generator) -> Logits:
        """Random values for all logits, whose covariance is the Fisher information."""
        return self._from_cases(rng.choice(np.array([-1, 1], np.float32), self._pooled.T.shape))

    def fisher_times(self, change: Logits) -> Logits:
        """The Fisher information of all logits, times a change in them."""
        per_case = np.zeros_like(self._pooled.T)
        for view, root in self._fisher_root.items():
            self._pooled.segments[view].merge_into(per_case, np.add, root * change[view])
        return self._from_cases(per_case)

    def _from_cases(self, per_case: np.ndarray) -> Logits:
        segments = self._pooled.segments
        return {v: root * segments[v].spread(per_case) for v, root in self._fisher_root.items()}

    @cached_property
    def _fisher_root(self) -> Logits:
        """J_ik / sqrt(expm1(T_k)): two findings of a case share the product of theirs."""
        pooled = self._pooled
        return self._spread(np.sqrt((self._above + self._below) * pooled.T * pooled.T_over_expm1))

    def _spread(self, per_case: np.ndarray) -> Logits:
        segments = self._pooled.segments
        return {v: share * segments[v].spread(per_case) for v, share in self._pooled.share.items()}
