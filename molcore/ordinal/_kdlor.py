"""Kernel discriminant learning for ordinal regression (Sun et al., 2010)."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from molcore._data.scale import Scale
from molcore._kernels import Expansion, GramFactor, Kernel, distinct_rows
from molcore._storage import stored
from molcore.errors import MolError
from molcore.ordinal._base import CERTAIN, Margins, OrdinalClassifier, PaddedMargins


@stored("kdlor")
class KDLOR(OrdinalClassifier):
    """A discriminant projection that keeps the means of the grades in order.

    The thresholds are the midpoints of adjacent projected means.

    Parameters
    ----------
    kernel, gamma, degree, coef0
        As in scikit-learn's SVC; the kernel is "rbf", "linear" or "poly".
    u : float
        The ridge added to the within-class scatter.
    C : float
        The paper's trade-off. It scales the projection, so it changes no prediction.
    scale : sequence, optional
        The grades from least to most severe. Text grades need it.
    """

    def __init__(
        self,
        *,
        kernel: str = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 1.0,
        u: float = 1e-3,
        C: float = 1.0,
        scale: Scale | None = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.u = u
        self.C = C
        self.scale = scale

    def _fit_margins(self, X: np.ndarray, ranks: np.ndarray, weight: np.ndarray) -> Margins:
        if not (self.u > 0 and self.C > 0):
            raise MolError("u and C must be positive.")
        seen, label = np.unique(ranks, return_inverse=True)
        k = np.arange(len(self.classes_) - 1)
        constants = np.where(k < seen[0], CERTAIN, -CERTAIN)
        thresholds = k[seen[0] : seen[-1]]
        if len(seen) == 1:
            return PaddedMargins(constants, thresholds, None)

        rows, inverse = distinct_rows(X)
        kernel = Kernel.for_rows(rows, self.kernel, self.gamma, self.degree, self.coef0)
        # The ridge silences directions in which the Gram matrix is far below its root.
        factor = GramFactor(kernel, rows, 1e-3 * np.sqrt(self.u))
        cells = label * len(rows) + inverse
        mass = np.bincount(cells, weight, minlength=len(seen) * len(rows)).reshape(len(seen), -1)
        w, means, variance = self._project(factor.features, mass)

        # Between two grades that training saw, each threshold is their midpoint.
        gap = np.searchsorted(seen, thresholds, side="right") - 1
        midpoints = (means[gap] + means[gap + 1]) / 2
        slope = max(np.diff(means).mean(), 1e-12) / variance
        return PaddedMargins(constants, thresholds, _Cuts(factor.expansion(w), midpoints, slope))

    def _project(self, L: np.ndarray, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """The projection of the features L, the projected means, and the variance around them.

        `mass` has the weight of each grade (a row) at each distinct training row (a column).
        """
        row_mass = mass.sum(axis=0)
        class_mass = mass.sum(axis=1)
        square = (L.T * row_mass) @ L
        means = mass @ L / class_mass[:, None]
        scatter = square - (means.T * class_mass) @ means
        size = square.trace()

        # With L'L = B B', the rows of L B are the Gram columns in an orthonormal basis.
        B = cholesky(square + 1e-15 * size * np.eye(len(square)), lower=True)
        H = B.T @ scatter @ B
        ridge = max(self.u, 1e-14 * size**2)  # anything smaller is lost to rounding
        root = cholesky(H + ridge * np.eye(len(H)), lower=True)
        R = solve_triangular(root, (np.diff(means, axis=0) @ B).T, lower=True)

        # The least a' R'R a on the simplex is a multiple of this least-squares solution.
        system = np.vstack([R / (np.abs(R).max() or 1.0), np.ones(R.shape[1])])
        a, _ = nnls(system, np.append(np.zeros(len(R)), 1.0))
        w = B @ solve_triangular(root, R @ (self.C * a / a.sum()), lower=True, trans="T")
        spread = max(w @ scatter @ w, 1e-6 * (w @ square @ w), 1e-200)
        return w, means @ w, spread / row_mass.sum()


@stored("cuts")
@dataclass(frozen=True)
class _Cuts:
    """Margins from one projection, which is cut at the `midpoints`."""

    projection: Expansion
    midpoints: np.ndarray
    slope: float

    def __call__(self, X: np.ndarray) -> np.ndarray:
        margins = self.slope * (self.projection(X)[:, None] - self.midpoints)
        return np.clip(margins, -CERTAIN, CERTAIN)
