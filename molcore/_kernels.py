"""Kernels, weighted sums of them, and the feature maps that stand in for them."""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from molcore._storage import stored
from molcore.errors import MolError
from molcore.limits import check_gram_fits

KINDS = ("rbf", "linear", "poly")
BLOCK = 2_000_000
"""Kernel values computed at a time."""


@stored("kernel")
@dataclass(frozen=True)
class Kernel:
    """An RBF, linear or polynomial kernel, with the parameters of scikit-learn's SVC."""

    kind: str
    gamma: float
    degree: int = 3
    coef0: float = 1.0

    @classmethod
    def for_rows(
        cls, X: np.ndarray, kind: str, gamma: float | str, degree: int = 3, coef0: float = 1.0
    ) -> Kernel:
        """With `gamma` as in scikit-learn's SVC: a number, "scale" or "auto"."""
        if kind not in KINDS:
            raise MolError(f"kernel must be one of {', '.join(KINDS)}, not {kind!r}.")
        if gamma in ("scale", "auto"):
            variance = X.var() if gamma == "scale" else 1.0
            gamma = 1 / X.shape[1] / (variance or 1.0)
        if isinstance(gamma, str) or gamma <= 0:
            raise MolError(f"gamma must be positive, 'scale' or 'auto', not {gamma!r}.")
        return cls(kind, float(gamma), degree, coef0)

    def __call__(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        values = A @ B.T
        if self.kind == "poly":
            return (self.gamma * values + self.coef0) ** self.degree
        if self.kind == "rbf":  # -gamma |a - b|^2, in place
            values *= 2 * self.gamma
            values -= self.gamma * np.einsum("ij,ij->i", A, A)[:, None]
            values -= self.gamma * np.einsum("ij,ij->i", B, B)
            np.exp(np.clip(values, -60.0, 0.0, out=values), out=values)
        return values

    def gram(self, X: np.ndarray) -> np.ndarray:
        """The kernel between all rows of X. It refuses a matrix that would not fit in memory."""
        check_gram_fits(len(X))
        return self(X, X)


@stored("expansion")
@dataclass(frozen=True)
class Expansion:
    """f(x) = k(x, rows) @ coef + intercept."""

    kernel: Kernel
    rows: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray | float = 0.0

    def __call__(self, X: np.ndarray) -> np.ndarray:
        step = max(1, BLOCK // max(1, len(self.rows)))
        starts = range(0, max(len(X), 1), step)
        parts = [self.kernel(X[i : i + step], self.rows) @ self.coef for i in starts]
        return np.concatenate(parts) + self.intercept


@stored("nystroem")
@dataclass(frozen=True)
class Nystroem:
    """Features whose inner products come close to a kernel, from its values at a few landmarks."""

    name: str
    kernel: Kernel
    landmarks: np.ndarray
    whitening: np.ndarray

    @classmethod
    def on(cls, name: str, kernel: Kernel, landmarks: np.ndarray) -> Nystroem:
        """The features of these landmarks, less the directions that are lost to rounding."""
        values, vectors = np.linalg.eigh(kernel(landmarks, landmarks))
        kept = values > 1e-6 * values[-1]
        return cls(name, kernel, landmarks, vectors[:, kept] / np.sqrt(values[kept]))

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.kernel(X, self.landmarks) @ self.whitening

    def expansion(self, w: np.ndarray) -> Expansion:
        """The function whose values are `self(X) @ w`."""
        return Expansion(self.kernel, self.landmarks, self.whitening @ w)


@stored("polynomial-basis")
@dataclass(frozen=True)
class Polynomial:
    """Products of Legendre polynomials, which are nearly uncorrelated over the training range.

    Term j is the product over f of P_{degrees[j, f]}(x[columns[j, f]] / radius).
    """

    name: str
    radius: np.ndarray
    columns: np.ndarray
    degrees: np.ndarray

    @classmethod
    def of_degree(
        cls, name: str, degree: int, used: np.ndarray, two_valued: np.ndarray, radius: np.ndarray
    ) -> Polynomial:
        """All terms up to `degree` in the `used` columns, but for powers of a two-valued column."""
        columns, degrees = [], []
        for total in range(1, degree + 1):
            for factors in itertools.combinations_with_replacement(used.tolist(), total):
                powers = Counter(factors)
                if any(power > 1 and two_valued[column] for column, power in powers.items()):
                    continue
                padding = [0] * (degree - len(powers))
                columns.append([*powers, *padding])
                degrees.append([*powers.values(), *padding])
        return cls(name, np.where(radius > 0, radius, 1.0), np.array(columns), np.array(degrees))

    def __call__(self, X: np.ndarray) -> np.ndarray:
        orders = np.arange(self.degrees.max(initial=0) + 1)
        # Its axes are the order, the column and the finding.
        table = np.moveaxis(legvander((X / self.radius).T, orders[-1]), 2, 0)
        table *= np.sqrt(2 * orders + 1)[:, None, None]
        terms = table[self.degrees[:, 0], self.columns[:, 0]]
        for factor in range(1, self.columns.shape[1]):
            terms *= table[self.degrees[:, factor], self.columns[:, factor]]
        return terms.T

    def only(self, terms: np.ndarray) -> Polynomial:
        """The polynomial with only these terms."""
        return replace(self, columns=self.columns[terms], degrees=self.degrees[terms])


@stored("linear-basis")
@dataclass(frozen=True)
class Linear:
    """The features as they are."""

    name: str = "linear"

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return X


Basis = Polynomial | Nystroem | Linear


class GramFactor:
    """Features L with L L' equal to the Gram matrix within `tolerance`, by pivoted Cholesky.

    Smooth kernels have low numerical rank, so solvers that work on L are much faster.
    """

    def __init__(self, kernel: Kernel, X: np.ndarray, tolerance: float) -> None:
        gram = kernel.gram(X)
        size = gram.diagonal().mean()
        tolerance = float(np.clip(tolerance, 1e-10 * size, 1e-3 * size))
        factor, pivots, rank, _ = dpstrf(gram.T, tol=tolerance, lower=1, overwrite_a=1)
        pivoted = np.tril(factor[:, :rank]) if rank else np.ones((len(X), 1))
        self.features = np.empty(pivoted.shape)
        self.features[pivots - 1] = pivoted  # LAPACK counts from 1
        rank = pivoted.shape[1]
        self._kernel = kernel
        self._rows = X[pivots[:rank] - 1]
        self._triangle = pivoted[:rank]

    def expansion(self, w: np.ndarray, intercept: np.ndarray | float = 0.0) -> Expansion:
        """The function whose values on the training rows are `features @ w + intercept`."""
        coef = solve_triangular(self._triangle, w, lower=True, trans="T", check_finite=False)
        return Expansion(self._kernel, self._rows, coef, intercept)


def distinct_rows(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows in a canonical order, and where each row of X is among them."""
    rows = np.ascontiguousarray(X + 0.0)  # adding zero turns -0.0 into 0.0
    bytes_per_row = rows.strides[0] if len(rows) > 1 else rows.nbytes
    keys = rows.view(np.dtype((np.void, bytes_per_row)))
    _, first, inverse = np.unique(keys.ravel(), return_index=True, return_inverse=True)
    return rows[first], inverse
