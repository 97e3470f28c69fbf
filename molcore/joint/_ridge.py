"""Fits z_ik = x_i . (w + OWN v_k) + b_k under a ridge penalty, without forming any dense square.

Each step of Fisher scoring is solved by conjugate gradients, which need only products with the
design. A view's parameters are one matrix: a row per term and a last for b, and a column for w
followed by one for each v_k.
"""

from __future__ import annotations

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from molcore.joint._problem import Evaluation, JointProblem, Logits

OWN = 0.7
"""How freely a threshold's weights may differ from those that all thresholds share."""
MAX_STEPS, INNER_STEPS = 25, 25

Parameters = dict[str, np.ndarray]


def starting_point(problem: JointProblem) -> Parameters:
    start = {
        v: np.zeros((X.width + 1, problem.n_thresholds + 1), np.float32)
        for v, X in problem.features.items()
    }
    for matrix in start.values():
        matrix[-1, 1:] = problem.initial_logits() / OWN
    return start


def per_threshold(matrix: np.ndarray, own: float = OWN) -> np.ndarray:
    """Shape (n_terms + 1, K-1): each threshold's weights, and in the last row its offset."""
    return matrix[:, :1] + own * matrix[:, 1:]


def logits_at(problem: JointProblem, parameters: Parameters) -> Logits:
    weights = {view: per_threshold(matrix) for view, matrix in parameters.items()}
    return {v: X.times(weights[v][:-1]) + weights[v][-1] for v, X in problem.features.items()}


def fit_ridge(
    problem: JointProblem, penalties: Parameters, start: Parameters, tolerance: float = 3e-4
) -> Parameters:
    """Stops once a step gains less than `tolerance` of the objective."""
    system = _System(problem, penalties)
    x = system.vector(start)
    at = problem.evaluate(logits_at(problem, start))
    value = system.objective(x, at)
    for _ in range(MAX_STEPS):
        slope = system.pull_back(at.gradient) + system.prior * x
        direction = system.solve(at, -slope)
        for length in 0.5 ** np.arange(10, dtype=np.float32):
            point = x + length * direction
            trial = problem.evaluate(logits_at(problem, system.matrices(point)))
            if (gain := value - system.objective(point, trial)) > -0.1 * length * (
                slope @ direction
            ):
                break
        if not gain > 0:
            break
        x, at, value = point, trial, value - gain
        if gain < tolerance * value:
            break
    return system.matrices(x)


def determined(
    problem: JointProblem, penalties: Parameters, parameters: Parameters, rng: np.random.Generator
) -> Parameters:
    """Random numbers whose sum over many parameters is close to how many of them the data fix.

    With F the Fisher information and H = F + penalties, that is a trace of H^-1 F. For b drawn
    with covariance F, it is the mean of b * H^-1 b.
    """
    system, at = _System(problem, penalties), problem.evaluate(logits_at(problem, parameters))
    b = system.pull_back(at.fisher_draw(rng))
    return system.matrices(b * system.solve(at, b, 0.02))


def fisher_diagonal(problem: JointProblem, at: Evaluation) -> Parameters:
    """In the shape of the parameters, without what the findings of one case share."""
    diagonal = {}
    for view, X in problem.features.items():
        own = np.vstack(
            [X.squared.transposed_times(at.curvature[view]), at.curvature[view].sum(axis=0)]
        )
        diagonal[view] = np.hstack([own.sum(axis=1, keepdims=True), OWN**2 * own])
    return diagonal


class _System:
    def __init__(self, problem: JointProblem, penalties: Parameters) -> None:
        self.problem, self._shapes = (
            problem,
            {view: matrix.shape for view, matrix in penalties.items()},
        )
        self.prior = self.vector(penalties)

    def vector(self, matrices: Parameters) -> np.ndarray:
        return np.concatenate([matrices[view].ravel() for view in self._shapes], dtype=np.float32)

    def matrices(self, x: np.ndarray) -> Parameters:
        matrices, start = {}, 0
        for view, (rows, columns) in self._shapes.items():
            matrices[view] = x[start : (start := start + rows * columns)].reshape(rows, columns)
        return matrices

    def objective(self, x: np.ndarray, at: Evaluation) -> float:
        return at.loss + float((self.prior * x) @ x) / 2

    def pull_back(self, per_logit: Logits) -> np.ndarray:
        """From derivatives in the logits to those in the parameters."""
        parts, mixing = (
            {},
            np.float32(OWN)
            * np.eye(
                self.problem.n_thresholds, k=1, M=self.problem.n_thresholds + 1, dtype=np.float32
            ),
        )
        mixing[:, 0] = 1
        for view, X in self.problem.features.items():
            totals = np.ones(len(X), np.float32) @ per_logit[view]
            parts[view] = np.vstack([X.transposed_times(per_logit[view]), totals]) @ mixing
        return self.vector(parts)

    def solve(self, at: Evaluation, target: np.ndarray, tolerance: float = 0.1) -> np.ndarray:
        def times(x: np.ndarray) -> np.ndarray:
            change = logits_at(self.problem, self.matrices(x))
            return self.pull_back(at.fisher_times(change)) + self.prior * x

        shape, diagonal = (
            (len(target),) * 2,
            self.vector(fisher_diagonal(self.problem, at)) + self.prior,
        )
        fisher = LinearOperator(shape, times, dtype=np.float32)
        scaling = LinearOperator(shape, lambda r: r / diagonal, dtype=np.float32)
        return np.asarray(cg(fisher, target, rtol=tolerance, maxiter=INNER_STEPS, M=scaling)[0])
