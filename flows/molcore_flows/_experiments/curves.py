"""Learning curves: an expert is simulated by revealing grades that are already known."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from molcore import active
from molcore.errors import collected_warnings
from molcore.evaluation import Estimate, ranked_probability_scores
from molcore_plugins import Loss, Registry
from molcore_schemas import Dataset

Picker = Callable[[Any, Dataset, Dataset, int, int], np.ndarray]
"""(model, pool, graded, how many, seed) -> positions in the pool. It must not read their grades."""

COMBINED = {"default": "dominance", "weighted-sum": "weighted-sum", "random": "random"}


def picker(name: str, registry: Registry) -> Picker:
    """`name` is one of COMBINED, or a criterion to be used alone."""
    criteria = None if name in COMBINED else [registry.get("criterion", name)]

    def pick(model: Any, pool: Dataset, graded: Dataset, n: int, seed: int) -> np.ndarray:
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
    fit: Callable[[Dataset], Any],
    pool: Dataset,
    test: Dataset,
    pick: Picker,
    sizes: Sequence[int],
    seed: int,
    loss: Loss,
) -> dict[str, list[float]]:
    """The test `loss` and `rps` at each of `sizes` graded cases. The first follow `seed` alone."""
    pool = Dataset.from_cases(pool.cases.with_finding_grades(None), *pool.bounds, pool.scale)
    known = np.zeros(len(pool), dtype=bool)
    known[np.random.default_rng(seed).choice(len(pool), sizes[0], replace=False)] = True
    curve: dict[str, list[float]] = {"loss": [], "rps": []}
    with collected_warnings():
        for size, next_size in zip(sizes, [*sizes[1:], None], strict=True):
            graded, rest = pool[known], np.flatnonzero(~known)
            result = (model := fit(graded)).assess(test.cases)
            curve["loss"].append(loss(test.ranks, result.ranks, range(len(pool.scale))))
            curve["rps"].append(float(ranked_probability_scores(result.proba, test.ranks).mean()))
            if next_size is not None:
                known[rest[pick(model, pool[rest], graded, next_size - size, seed + size)]] = True
    return curve


def labels_to_reach(sizes: Sequence[int], curve: Sequence[float], target: float) -> float | None:
    """Where the curve first falls to `target`, interpolated; None if it never does."""
    at = next((i for i, loss in enumerate(curve) if loss <= target), None)
    if not at:
        return None if at is None else float(sizes[0])
    return float(np.interp(target, [curve[at], curve[at - 1]], [sizes[at], sizes[at - 1]]))


def labels_saved(sizes: Sequence[int], curve: Sequence[float], random: Sequence[float]) -> float:
    """How many labels sooner than `random` the curve reaches the worse of their last scores.

    Both get there, so neither is favoured, and a strategy that loses saves a negative number.
    """
    target = max(curve[-1], random[-1])
    ours, theirs = (labels_to_reach(sizes, each, target) or 0.0 for each in (curve, random))
    return theirs - ours


def summarise(curves: dict[str, np.ndarray], sizes: Sequence[int]) -> dict[str, Any]:
    """Means and 95% intervals over repeats, for each strategy.

    `curves` has shape (repeats, sizes) per strategy, and one of them is "random".
    `against_random` is the paired difference in score, averaged over all sizes after the first.
    """
    summary, random = {}, curves["random"]
    for name, scores in curves.items():
        points = [Estimate.of_repeats(column) for column in scores.T]
        gap = Estimate.of_repeats((scores - random)[:, 1:].mean(axis=1))
        savings = [labels_saved(sizes, *pair) for pair in zip(scores, random, strict=True)]
        saved, mean = Estimate.of_repeats(np.array(savings)), [point.mean for point in points]
        most = sizes[-1] - sizes[0]
        summary[name] = {
            "mean": mean,
            "interval": [point.loss_interval for point in points],
            "against_random": gap.mean,
            "p": gap.p_value,
            "labels_to_match_random": labels_to_reach(sizes, mean, float(np.mean(random[:, -1]))),
            "labels_saved": saved.mean,
            "labels_saved_interval": np.clip(saved.interval, -most, most).tolist(),
        }
    return summary


def draw(axes: Any, summary: dict[str, Any], sizes: Sequence[int], loss: str) -> Any:
    """Plot each strategy's curve of `summary`, with its interval as a band."""
    for name, found in summary.items():
        line = axes.plot(
            sizes, found["mean"], label=name, **({"color": "k"} if name == "random" else {})
        )[0]
        axes.fill_between(
            sizes, *np.transpose(found["interval"]), color=line.get_color(), alpha=0.12, lw=0
        )
    axes.set(xlabel="graded cases", ylabel=f"test {loss}, with 95% interval")
    return axes
