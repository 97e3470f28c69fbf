"""The feature maps phi of the kernel scorer, and the candidates for one view."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander

from molcore._kernels import Kernel, Nystroem, distinct_rows
from molcore._storage import stored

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
