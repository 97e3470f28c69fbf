"""A weighted mean of several scorers' logits, and the weights that held-out cases prefer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize

from molcore._storage import stored
from molcore.joint._problem import JointProblem, Logits

WORTH = 2.0
"""A part must lower the held-out loss by this many nats to be kept."""
LARGE_SHARE = 0.15


@stored("mixture")
@dataclass(frozen=True)
class Mixture:
    """Logits are averaged finding by finding, so the max rule still holds exactly."""

    parts: list[Any]
    shares: list[float]

    def logits(self, X: Any) -> np.ndarray:
        return np.sum([share * part.logits(X) for part, share in self._pairs], axis=0)

    def variance(self, X: Any) -> np.ndarray:
        return np.asarray(self.parts[0].variance(X))

    @property
    def _pairs(self) -> list[tuple[Any, float]]:
        return list(zip(self.parts, self.shares, strict=True))

    def __str__(self) -> str:
        return ", ".join(f"{share:.0%} {part}" for part, share in self._pairs)


def mixed(parts: list[dict[str, Any]], shares: list[float]) -> dict[str, Any]:
    """For each view, the mixture of the parts' models."""
    if len(parts) == 1:
        return parts[0]
    return {view: Mixture([part[view] for part in parts], shares) for view in parts[0]}


def best_shares(
    tests: list[JointProblem], held_out: list[list[Logits]], least_gain: float, cheap: bool = False
) -> np.ndarray:
    """Each part's share, where `held_out[part][fold]` are its logits on `tests[fold]`.

    A part gets none unless it lowers the loss by the share `least_gain`. If parts are `cheap`, one
    with a LARGE_SHARE stays regardless: few cases cannot show the gain of a mean, but it is there.
    """
    used = list(range(len(held_out)))
    loss, shares = _optimum(tests, held_out)
    while (
        len(used) > 1 and (optional := np.compress(~(cheap & (shares >= LARGE_SHARE)), used)).size
    ):
        fewer = [[part for part in used if part != gone] for gone in optional]
        found = [_optimum(tests, [held_out[part] for part in parts]) for parts in fewer]
        best = int(np.argmin([each for each, _ in found]))
        if found[best][0] > loss + max(WORTH, least_gain * loss):
            break
        used, (loss, shares) = fewer[best], found[best]
    return np.bincount(used, shares, len(held_out))


def _optimum(tests: list[JointProblem], held_out: list[list[Logits]]) -> tuple[float, np.ndarray]:
    unit = sum(map(len, tests)) / 50  # the optimiser's first step suits slopes of about 1

    def objective(shares: np.ndarray) -> tuple[float, np.ndarray]:
        loss, slope = 0.0, np.zeros(len(shares))
        for test, parts in zip(tests, zip(*held_out, strict=False), strict=False):
            pairs = list(zip(shares.tolist(), parts, strict=True))
            mixed = {v: np.asarray(sum(s * z[v] for s, z in pairs)) for v in test.features}
            at = test.evaluate(mixed)
            loss += at.loss
            slope += [sum(np.vdot(at.gradient[v], z[v]) for v in z) for z in parts]
        return loss / unit, slope / unit

    even = np.full(len(held_out), 1 / len(held_out))
    if len(held_out) == 1:
        return objective(even)[0] * unit, even
    whole = {"type": "eq", "fun": lambda s: s.sum() - 1, "jac": np.ones_like}
    found = minimize(
        objective, even, jac=True, bounds=[(0, 1)] * len(even), constraints=whole, tol=1e-3
    )
    return float(found.fun) * unit, found.x.clip(0) / found.x.clip(0).sum()
