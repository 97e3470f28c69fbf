"""Fits a linear score to the worst grades of cases.

It fits z_ik = x_i . (w + OWN v_k) + b_k under a ridge penalty, without forming any dense square.
Each step of Fisher scoring is solved by conjugate gradients, which need only products with the
design. The parameters are one matrix. View after view, it has a row per term and then one for b.
Its first column is w, which all thresholds share, and the others are the v_k.

`solve` knows the cases only through `Fisher`, so they may lie in partitions.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple, Protocol

import numpy as np

from molcore._encoding.terms import Design, Terms
from molcore.columns._encoded import Encoded
from molcore.joint._information import Information
from molcore.joint._pooling import Logits
from molcore.joint._problem import Problem

KINSHIP = 3.0
"""A family's penalty is drawn towards the common one, as if by this many well-known weights."""
OFFSET_PENALTY = 0.01

OWN = 0.7
"""How freely a threshold's weights may differ from those that all thresholds share."""
PINNED = 1e12
"""A penalty that lets a parameter not move at all."""
LEAST_DOUBT = 1e-6
INNER_STEPS = 15
"""The most steps of conjugate gradients."""
INNER_GAIN = 0.1
"""They also end at a step that gains less than this part of what the fit's tolerance allows."""
MANY_ENTRIES = 50_000
"""In a smaller design, leaving findings out costs more than it saves."""

Designs = dict[str, Design]


class Effort(NamedTuple):
    """A fit ends after `most_steps`, or when a step gains under `tolerance` of the objective.

    If it `damps`, it does so to all steps after one that has overshot.
    """

    tolerance: float
    most_steps: int = 12
    damps: bool = True


FINAL_EFFORT = Effort(tolerance=3e-4)
ROUGHLY = Effort(tolerance=1e-3, most_steps=6)
"""For a fit that only serves to choose."""


def per_threshold(parameters: np.ndarray) -> np.ndarray:
    """Each threshold's weights and offset, shape (n_rows, K-1)."""
    return parameters @ _mixing(parameters.shape[1] - 1, parameters.dtype)


@cache
def _mixing(n_thresholds: int, dtype: np.dtype) -> np.ndarray:
    """Takes w and the v_k to w + OWN v_k. On narrow matrices, slices are ten times as slow."""
    return np.vstack([np.ones(n_thresholds), OWN * np.eye(n_thresholds)]).astype(dtype)


class Fisher(Protocol):
    """The Fisher information of the parameters, which is never written out."""

    @property
    def curvature(self) -> np.ndarray:
        """The Fisher information of each weight in `per_threshold`, finding by finding."""

    def fisher_times(self, change: np.ndarray) -> np.ndarray:
        """The Fisher information of the parameters, times a change in them."""

    def fisher_draw(self, rng: np.random.Generator) -> np.ndarray:
        """Random values for the parameters, whose covariance is that information."""


class Sums(Fisher, Protocol):
    """The loss at some parameters, and its derivatives in them. Each is a sum over the cases."""

    @property
    def loss(self) -> float: ...

    @property
    def gradient(self) -> np.ndarray: ...


class Ridge:
    """A problem whose features are a `Design` per view, and a penalty for each parameter.

    The penalty of an indicator's parameter is `below_zero` times as strong while that is negative.
    """

    def __init__(self, problem: Problem, penalties: np.ndarray, below_zero: float = 1.0) -> None:
        self.problem = problem
        self.penalties = penalties.astype(np.float32)
        self._below_zero = below_zero

    def penalties_at(self, parameters: np.ndarray) -> np.ndarray:
        if self._below_zero == 1:
            return self.penalties
        penalties = self.penalties.copy()
        for view, design in self.problem.features.items():
            if design.indicators is not None:
                offset_row = self.rows[view].stop - 1
                rows = slice(offset_row - design.indicators.shape[1], offset_row)
                penalties[rows] *= np.where(parameters[rows] < 0, self._below_zero, 1)
        return penalties

    @cached_property
    def designs(self) -> Designs:
        return {view: design.for_fitting for view, design in self.problem.features.items()}

    @cached_property
    def rows(self) -> dict[str, slice]:
        """Each view's rows of the parameters."""
        rows = {}
        start = 0
        for view, design in self.problem.features.items():
            rows[view] = slice(start, start + design.width + 1)
            start = rows[view].stop
        return rows

    def starting_point(self) -> np.ndarray:
        """Weights of zero, and offsets that roughly fit the grades."""
        return self._shifted(np.zeros_like(self.penalties), self.problem.initial_logits())

    def carried_over(self, parameters: np.ndarray, dependence: float) -> np.ndarray:
        """A fit under another dependence, with offsets that keep its cases about as severe."""
        if dependence == self.problem.dependence:
            return parameters
        logits = self.logits(parameters)
        before = self.problem.with_dependence(dependence).pool(logits)
        change = before.log_T - self.problem.pool(logits).log_T
        unsure = before.above * (1 - before.above) + LEAST_DOUBT
        return self._shifted(parameters, np.average(change, axis=0, weights=unsure))

    def _shifted(self, parameters: np.ndarray, by: np.ndarray) -> np.ndarray:
        """The parameters whose logits are higher, at each threshold, by so much."""
        shifted = parameters.copy()
        shifted[[rows.stop - 1 for rows in self.rows.values()], 1:] += by / OWN
        return shifted

    def logits(self, parameters: np.ndarray, designs: Designs | None = None) -> Logits:
        """Those of the problem's findings, or of the ones in `designs`."""
        weights = per_threshold(parameters)
        return {
            view: design.times(weights[self.rows[view]])
            for view, design in (designs or self.designs).items()
        }

    def at(self, parameters: np.ndarray) -> SumsInMemory:
        return SumsInMemory(self, parameters)

    def fit(
        self, start: np.ndarray, effort: Effort = FINAL_EFFORT, held: np.ndarray | None = None
    ) -> np.ndarray:
        """The parameters of least penalised loss, by Fisher scoring. The rows `held` stay put."""
        x, at = start, self.at(start)
        value = self._objective(x, at)
        has_overshot = False
        for _ in range(effort.most_steps):
            penalties = self.penalties_at(x)
            slope = at.gradient + penalties * x
            least_gain = INNER_GAIN * effort.tolerance * value
            steering = at.steering(damped=effort.damps and has_overshot)
            direction = solve(steering, penalties, -slope, 0.15, held, least_gain)
            for halvings in range(10):
                length = 0.5**halvings
                point = x + length * direction
                at_point = self.at(point)
                gain = value - self._objective(point, at_point)
                if gain > -0.1 * length * np.vdot(slope, direction):  # Armijo's rule
                    break
                has_overshot = True
            if not gain > 0:  # written so that NaN ends it too
                break
            x, at = point, at_point
            value -= gain
            if gain < effort.tolerance * value:
                break
        return x

    def _objective(self, parameters: np.ndarray, at: Sums) -> float:
        return at.loss + float(np.vdot(self.penalties_at(parameters) * parameters, parameters)) / 2


class _InformationOfWeights:
    """The `Fisher` information of a ridge's parameters, from that of some findings' logits."""

    def __init__(self, ridge: Ridge, designs: Designs, of_logits: Information) -> None:
        self._ridge = ridge
        self._designs = designs
        self._of_logits = of_logits

    @cached_property
    def curvature(self) -> np.ndarray:
        by_view = [
            design.squared.transposed_times(self._of_logits.curvature(view))
            for view, design in self._designs.items()
        ]
        return np.vstack(by_view)

    def fisher_times(self, change: np.ndarray) -> np.ndarray:
        in_logits = self._of_logits.times(self._ridge.logits(change, self._designs))
        return _in_parameters(self._designs, in_logits)

    def fisher_draw(self, rng: np.random.Generator) -> np.ndarray:
        return _in_parameters(self._designs, self._of_logits.draw(rng))


class SumsInMemory:
    """The `Sums` over the cases of one `Ridge`."""

    def __init__(self, ridge: Ridge, parameters: np.ndarray) -> None:
        self._ridge = ridge
        self._at = ridge.problem.objective(ridge.logits(parameters))
        self.loss = self._at.loss

    @cached_property
    def gradient(self) -> np.ndarray:
        return _in_parameters(self._ridge.designs, self._at.gradient)

    @property
    def curvature(self) -> np.ndarray:
        return self._exact.curvature

    def fisher_times(self, change: np.ndarray) -> np.ndarray:
        return self._exact.fisher_times(change)

    def fisher_draw(self, rng: np.random.Generator) -> np.ndarray:
        return self._exact.fisher_draw(rng)

    def steering(self, *, damped: bool = False) -> Fisher:
        """The information, less the findings that are far from deciding anything.

        Those are most findings, where cases have many or the grades are clear. The information only
        steers a fit, so leaving them out does not move the optimum.
        """
        designs = self._ridge.designs
        information = self._at.information
        if damped:
            information = information.damped(self._at.gradient)
        rows = {}
        for view, design in designs.items():
            if design.n_entries > MANY_ENTRIES:
                telling = information.telling_rows(view)
                if len(telling) < len(design) / 2:
                    rows[view] = telling
        fewer = {view: designs[view][telling] for view, telling in rows.items()}
        return _InformationOfWeights(self._ridge, designs | fewer, information.take(rows))

    @cached_property
    def _exact(self) -> Fisher:
        return _InformationOfWeights(self._ridge, self._ridge.designs, self._at.information)


def _in_parameters(designs: Designs, in_logits: Logits) -> np.ndarray:
    """From derivatives in the logits to those in the parameters."""
    in_weights = np.vstack(
        [design.transposed_times(in_logits[view]) for view, design in designs.items()]
    )
    return in_weights @ _mixing(in_weights.shape[1], in_weights.dtype).T


def solve(
    at: Fisher,
    penalties: np.ndarray,
    target: np.ndarray,
    tolerance: float,
    held: np.ndarray | None = None,
    least_gain: float = 0.0,
) -> np.ndarray:
    """H^-1 target, where H is the Fisher information plus the penalties; 0 in the rows `held`.

    Conjugate gradients end once the residual is `tolerance` of the target, or a step lowers the
    quadratic by under `least_gain`. SciPy's lack the second rule, which spares half of the steps.
    """
    if held is not None:
        penalties = np.where(held[:, None], PINNED, penalties)
        target = np.where(held[:, None], 0, target)
    precondition = _preconditioner(at.curvature, penalties)
    small_residual = tolerance**2 * np.vdot(target, target)

    solution = np.zeros_like(target)
    residual = target
    direction = precondition(residual)
    agreement = np.vdot(residual, direction)
    for _ in range(INNER_STEPS):
        change = at.fisher_times(direction) + penalties * direction
        bend = np.vdot(direction, change)
        if not bend > 0:
            break
        length = agreement / bend
        solution = solution + length * direction
        residual = residual - length * change
        if length * agreement / 2 < least_gain or np.vdot(residual, residual) < small_residual:
            break
        steepest = precondition(residual)
        before, agreement = agreement, np.vdot(residual, steepest)
        direction = steepest + agreement / before * direction
    return solution


def _preconditioner(
    curvature: np.ndarray, penalties: np.ndarray
) -> Callable[[np.ndarray], np.ndarray]:
    """Solves each term's small block of H exactly, by eliminating its v_k."""
    v_diagonal = OWN**2 * curvature + penalties[:, 1:]
    coupling = OWN * curvature / v_diagonal
    w_diagonal = penalties[:, 0] + _row_sums(curvature * penalties[:, 1:] / v_diagonal)
    # A block's inverse is a diagonal matrix, plus the outer product of `outer` over w's diagonal.
    diagonal = np.column_stack([np.zeros_like(w_diagonal), 1 / v_diagonal])
    outer = np.column_stack([np.ones_like(w_diagonal), -coupling])
    scaled = outer / w_diagonal[:, None]
    ones = np.ones((penalties.shape[1], penalties.shape[1]), scaled.dtype)
    return lambda residual: diagonal * residual + outer * ((scaled * residual) @ ones)


def determined_weights(at: Fisher, penalties: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random numbers whose sum over many parameters is close to how many of them the data fix.

    With F the Fisher information and H = F + penalties, that is a trace of H^-1 F. For b drawn with
    covariance F, it is the mean of b * H^-1 b.
    """
    b = at.fisher_draw(rng)
    return b * solve(at, penalties, b, tolerance=0.05)


def _row_sums(matrix: np.ndarray) -> np.ndarray:
    """Several times quicker than `sum(axis=1)` on a narrow matrix."""
    return matrix @ np.ones(matrix.shape[1], matrix.dtype)


class Families:
    """The terms that come from one column are a family, and they share their penalties."""

    def __init__(
        self, terms: dict[str, Terms], encoded: dict[str, Encoded], n_thresholds: int
    ) -> None:
        offset = -1
        rows = []
        self._n_families = 0
        for view, X in encoded.items():
            in_view = terms[view].families(X)
            rows += [self._n_families + in_view, np.array([offset])]
            self._n_families += int(in_view.max(initial=-1)) + 1
        family = np.concatenate(rows)
        self._of_row = np.where(family == offset, self._n_families, family)  # offsets come last
        self._n_thresholds = n_thresholds

    def __len__(self) -> int:
        return self._n_families

    def for_each_parameter(self, penalties: np.ndarray) -> np.ndarray:
        """The families' penalties, in the shape of the parameters."""
        with_offsets = np.vstack([penalties, [OFFSET_PENALTY, OFFSET_PENALTY]])
        columns = np.append(0, np.ones(self._n_thresholds, dtype=int))
        return with_offsets[:, columns][self._of_row]

    def tuned(
        self, at: Fisher, penalties: np.ndarray, x: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The families' penalties after one update, from the fit `x` under `penalties`.

        MacKay's rule is the number of weights that the data fix, over the sum of their squares.
        """
        determined = self._sums(determined_weights(at, penalties, rng)).clip(0)
        squares = self._sums(x**2)
        common = (1 + determined.sum()) / (1 + squares.sum())
        return (determined + KINSHIP) / (squares + KINSHIP / common)

    def _sums(self, per_parameter: np.ndarray) -> np.ndarray:
        """Shape (n_families, 2): over the shared weights, and over the thresholds' weights."""
        of_shared = np.bincount(self._of_row, per_parameter[:, 0])
        of_thresholds = np.bincount(self._of_row, per_parameter[:, 1:].sum(axis=1))
        return np.column_stack([of_shared[:-1], of_thresholds[:-1]])
