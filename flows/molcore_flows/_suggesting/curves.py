"""Learning curves: an expert is simulated by revealing grades that are already known."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from molcore import active
from molcore.internal import Estimate, collected_warnings
from molcore_flows._learning.fitting import Examples
from molcore_plugins import Registry

Picker = Callable[[Any, Examples, Examples, int, int], np.ndarray]
"""(model, pool, graded, how many, seed) -> positions in the pool. It must not read their grades."""

COMBINED = {"default": "dominance", "weighted-sum": "weighted-sum", "random": "random"}


def picker(name: str, registry: Registry) -> Picker:
    """`name` is one of COMBINED, or a criterion to be used alone."""
    criteria = None if name in COMBINED else [registry.get("criterion", name)]

    def pick(model: Any, pool: Examples, graded: Examples, n: int, seed: int) -> np.ndarray:
        options: dict[str, Any] = {
            "criteria": criteria,
            "strategy": COMBINED.get(name, "dominance"),
        }
        picks = active.suggest(
            model, pool.cases, n, graded=graded.cases, random_state=seed, **options
        )
        return picks["position"].to_numpy()

    return pick


def learning_curve(
    estimator: Any, pool: Examples, test: Examples, pick: Picker, sizes: Sequence[int], seed: int
) -> list[float]:
    """The test loss at each of `sizes` graded cases. The first follow `seed` alone."""
    pool = Examples(pool.cases.with_finding_grades(None), pool.low, pool.high, pool.scale)
    known = np.zeros(len(pool), dtype=bool)
    known[np.random.default_rng(seed).choice(len(pool), sizes[0], replace=False)] = True
    truth, losses = np.array(pool.scale, dtype=object)[test.ranks], []
    with collected_warnings():
        for size, next_size in zip(sizes, [*sizes[1:], None], strict=True):
            graded, rest = pool.only(known), np.flatnonzero(~known)
            model = graded.fit(clone(estimator))
            losses.append(-model.score(test.cases, truth))
            if next_size is not None:
                known[rest[pick(model, pool[rest], graded, next_size - size, seed + size)]] = True
    return losses


def labels_to_reach(sizes: Sequence[int], curve: Sequence[float], target: float) -> float | None:
    """Where the curve first falls to `target`, interpolated; None if it never does."""
    at = next((i for i, loss in enumerate(curve) if loss <= target), None)
    if not at:
        return None if at is None else float(sizes[0])
    return float(np.interp(target, [curve[at], curve[at - 1]], [sizes[at], sizes[at - 1]]))


def summarise(curves: dict[str, np.ndarray], sizes: Sequence[int]) -> dict[str, Any]:
    """`curves` has shape (repeats, sizes) per strategy, and one of them is "random".

    `against_random` is the paired difference in loss, averaged over all sizes after the first.
    """
    summary, random = {}, curves["random"]
    for name, losses in curves.items():
        points = [Estimate.of_repeats(column) for column in losses.T]
        gap = Estimate.of_repeats((losses - random)[:, 1:].mean(axis=1))
        mean = [point.mean for point in points]
        summary[name] = {
            "mean": mean,
            "interval": [point.loss_interval for point in points],
            "against_random": gap.mean,
            "p": gap.p_value,
            "labels_to_match_random": labels_to_reach(sizes, mean, float(np.mean(random[:, -1]))),
        }
    return summary


def draw(axes: Any, summary: dict[str, Any], sizes: Sequence[int], loss: str) -> Any:
    for name, found in summary.items():
        line = axes.plot(
            sizes, found["mean"], label=name, **({"color": "k"} if name == "random" else {})
        )[0]
        axes.fill_between(
            sizes, *np.transpose(found["interval"]), color=line.get_color(), alpha=0.12, lw=0
        )
    axes.set(xlabel="graded cases", ylabel=f"test {loss}, with 95% interval")
    return axes
