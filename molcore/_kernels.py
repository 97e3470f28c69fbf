"""Kernels, and functions that are weighted sums of them."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from molcore._errors import MolError
from molcore._storage import stored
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
            gamma = 1 / X.shape[1] / ((X.var() if gamma == "scale" else 1.0) or 1.0)
        if isinstance(gamma, str) or gamma <= 0:
            raise MolError(f"gamma must be positive, 'scale' or 'auto', not {gamma!r}.")
        return cls(kind, float(gamma), degree, coef0)

    def __call__(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        values = A @ B.T
        if self.kind == "poly":
            return (self.gamma * values + self.coef0) ** self.degree
        if self.kind == "rbf":
            values *= 2 * self.gamma
            values -= self.gamma * np.einsum("ij,ij->i", A, A)[:, None]
            values -= self.gamma * np.einsum("ij,ij->i", B, B)
            np.exp(np.clip(values, -60.0, 0.0, out=values), out=values)
        return values

    def gram(self, X: np.ndarray) -> np.ndarray:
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
        values, vectors = np.linalg.eigh(kernel(landmarks, landmarks))
        kept = values > 1e-6 * values[-1]
        return cls(name, kernel, landmarks, vectors[:, kept] / np.sqrt(values[kept]))

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.kernel(X, self.landmarks) @ self.whitening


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
        self.features[pivots - 1] = pivoted
        rank = pivoted.shape[1]
        self._kernel, self._rows, self._triangle = kernel, X[pivots[:rank] - 1], pivoted[:rank]

    def expansion(self, w: np.ndarray, intercept: np.ndarray | float = 0.0) -> Expansion:
        """The function whose values on the training rows are `features @ w + intercept`."""
        coef = solve_triangular(self._triangle, w, lower=True, trans="T", check_finite=False)
        return Expansion(self._kernel, self._rows, coef, intercept)


def distinct_rows(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows in a canonical order, and where each row of X is among them."""
    rows = np.ascontiguousarray(X + 0.0)  # adding zero turns -0.0 into 0.0
    keys = rows.view(np.dtype((np.void, rows.strides[0] if len(rows) > 1 else rows.nbytes)))
    _, first, inverse = np.unique(keys.ravel(), return_index=True, return_inverse=True)
    return rows[first], inverse


MOST_TERMS = 220
"""A polynomial with more terms than this is approximated through its kernel."""
WIDTHS = (0.25, 1.0, 4.0)
"""RBF gammas, in units of 1 / (mean squared distance between findings)."""
DEGREES = (2, 3, 4)
HEAVY_TAIL = 8.0
"""A column whose kurtosis exceeds this is compressed by asinh."""


@stored("kernel-inputs")
@dataclass(frozen=True)
class Inputs:
    """Rescales a view's columns: heavy tails are compressed, and values far outside the training
    range are pulled back to just outside it, so that polynomials do not explode."""

    heavy: np.ndarray
    median: np.ndarray
    spread: np.ndarray
    centre: np.ndarray
    radius: np.ndarray

    @classmethod
    def learn(cls, X: np.ndarray) -> Inputs:
        X = X.astype(np.float64)
        deviation = X - X.mean(axis=0)
        kurtosis = (deviation**4).mean(axis=0) / np.maximum(X.var(axis=0), 1e-30) ** 2
        low, median, high = np.quantile(X, [0.1, 0.5, 0.9], axis=0)
        heavy = np.flatnonzero((kurtosis > HEAVY_TAIL) & (high > low) & ~_two_valued(X))
        zeros = np.zeros(X.shape[1])
        inputs = cls(heavy, median[heavy], (high - low)[heavy] / 2.5, zeros, zeros + np.inf)
        X = inputs(X)
        least, most = X.min(axis=0), X.max(axis=0)
        return replace(inputs, centre=(least + most) / 2, radius=(most - least) / 2)

    def __call__(self, X: Any) -> np.ndarray:
        X = np.array(X, dtype=np.float64)
        X[:, self.heavy] = np.arcsinh((X[:, self.heavy] - self.median) / self.spread)
        X -= self.centre
        return np.clip(X, -1.2 * self.radius, 1.2 * self.radius, out=X)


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

    def __call__(self, X: np.ndarray) -> np.ndarray:
        order = np.arange(self.degrees.max(initial=0) + 1)
        table = np.moveaxis(legvander((X / self.radius).T, order[-1]), 2, 0)
        table *= np.sqrt(2 * order + 1)[:, None, None]
        terms = table[self.degrees[:, 0], self.columns[:, 0]]
        for f in range(1, self.columns.shape[1]):
            terms *= table[self.degrees[:, f], self.columns[:, f]]
        return terms.T

    def only(self, terms: np.ndarray) -> Polynomial:
        return replace(self, columns=self.columns[terms], degrees=self.degrees[terms])


@stored("linear-basis")
@dataclass(frozen=True)
class Linear:
    """The features as they are."""

    name: str = "linear"

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return X


Basis = Polynomial | Nystroem | Linear


def candidate_bases(
    X: np.ndarray, owner: np.ndarray, radius: np.ndarray, n_landmarks: int, rng: np.random.Generator
) -> list[Basis]:
    """Feature maps for tamed inputs X, the simplest first. `owner` is each row's case."""
    varying = np.flatnonzero(X.min(axis=0) < X.max(axis=0))
    if not len(varying):
        return [Linear()]
    rows, inverse = distinct_rows(X)
    # Each case has an equal say, so that a few large ones do not take all the landmarks.
    say = np.bincount(inverse, 1 / np.bincount(owner)[owner])
    landmarks = rows[rng.choice(len(rows), min(len(rows), n_landmarks), False, say / say.sum())]
    variance = X.var(axis=0).sum()
    bases: list[Basis] = [
        Linear()
        if X.shape[1] <= max(MOST_TERMS, n_landmarks)
        else Nystroem.on("linear", Kernel("linear", 1), landmarks)
    ]
    two_valued = _two_valued(X)
    for degree in DEGREES:
        name = f"polynomial {degree}"
        if math.comb(len(varying) + degree, degree) - 1 <= MOST_TERMS:
            bases.append(_polynomial(name, degree, varying, two_valued, radius))
        elif degree == DEGREES[0] or len(varying) <= 20:
            kernel = Kernel("poly", 1 / (X**2).mean(axis=0).sum(), degree)
            bases.append(Nystroem.on(name, kernel, landmarks))
    for width in WIDTHS:
        bases.append(
            Nystroem.on(f"rbf {width:g}", Kernel("rbf", width / (2 * variance)), landmarks)
        )
    return bases


def _polynomial(
    name: str, degree: int, varying: np.ndarray, two_valued: np.ndarray, radius: np.ndarray
) -> Polynomial:
    columns, degrees = [], []
    for total in range(1, degree + 1):
        for factors in itertools.combinations_with_replacement(varying.tolist(), total):
            powers = {column: factors.count(column) for column in factors}
            if not any(power > 1 and two_valued[column] for column, power in powers.items()):
                padding = [0] * (degree - len(powers))
                columns.append([*powers, *padding])
                degrees.append([*powers.values(), *padding])
    return Polynomial(name, np.where(radius > 0, radius, 1.0), np.array(columns), np.array(degrees))


def _two_valued(X: np.ndarray) -> np.ndarray:
    return ((X.min(axis=0) == X) | (X.max(axis=0) == X)).all(axis=0)
