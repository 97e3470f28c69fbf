"""Learning curves: an expert is simulated by revealing grades that are already known."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from molcore import MolError, active
from molcore.errors import collected_warnings
from molcore.evaluation import Estimate, ranked_probability_scores
from molcore.internal import fitting_a_fold
from molcore_flows._experiments.experiment import ChildRun, Experiment, Outcome, Result
from molcore_flows._experiments.expert import Reply, SimulatedExpert
from molcore_flows._experiments.reading import Grading, Questions, without_grades_of_parts
from molcore_flows._experiments.sources import SpecSource
from molcore_flows._fitting import Estimator
from molcore_flows._fitting.fitting import fit
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._runtime.sharing import fit_to_share
from molcore_plugins import Loss, load_registry
from molcore_schemas import Dataset

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TEST_SHARE = 0.3
COMBINED = {"default": "dominance", "weighted-sum": "weighted-sum", "random": "random"}

Picker = Callable[[Estimator, Dataset, Dataset, int, int], np.ndarray]
"""(model, pool, graded, how many, seed) -> positions in the pool. It must not read their grades."""


def strategy_options(name: str) -> dict[str, Any]:
    """The options of `active.suggest` for one of COMBINED, or for a criterion used alone."""
    criteria = None if name in COMBINED else [load_registry().get("criterion", name)]
    return {"criteria": criteria, "strategy": COMBINED.get(name, "dominance")}


def picker(name: str) -> Picker:
    """The strategy of this name, for whole cases."""
    options = strategy_options(name)

    def pick(model: Estimator, pool: Dataset, graded: Dataset, n: int, seed: int) -> np.ndarray:
        picks = active.suggest(
            model, pool.cases, n, graded=graded.cases, random_state=seed, **options
        )
        return picks["position"].to_numpy()

    return pick


@dataclass(frozen=True)
class StrategyArm:
    """One way of picking, whose result is a learning curve over `sizes`.

    They count graded cases or, unless the `questions` are about cases, as much cost.
    """

    source: SpecSource
    strategy: str
    sizes: tuple[int, ...]
    questions: Questions
    identity: str

    @classmethod
    def of(
        cls, source: SpecSource, strategy: str, sizes: tuple[int, ...], questions: Questions
    ) -> StrategyArm:
        spec = source.spec
        facts = [
            source.identity(),
            spec.model_dump(mode="json", include={"model", "decide"}),
            {name: view.base for name, view in spec.views.items()},
            Recipe.of_spec(spec).versions,
            strategy,
            sizes,
            asdict(questions),
        ]
        return cls(source, strategy, sizes, questions, json.dumps(facts))

    def run(self, repeat: int) -> Result:
        pool, test = self.source.split(repeat)
        spec = self.source.spec
        recipe = Recipe.of_spec(spec)

        def fit_on(graded: Dataset) -> Estimator:
            with fitting_a_fold():
                return fit(recipe, {}, graded, spec.decide.build())

        pool = pool[pool.scorable]
        # Cases that are drawn at random cost 1 on average, so their number is their cost.
        if self.questions.query == "case" or self.strategy == "random":
            pick = picker(self.strategy)
            return learning_curve(fit_on, pool, test, pick, self.sizes, repeat, recipe.loss)
        options = strategy_options(self.strategy) | asdict(self.questions)
        return cost_curve(fit_on, pool, test, options, self.sizes, repeat, recipe.loss)


def curve_sizes(
    source: SpecSource, repeats: int, *, start: int, batch: int, labels: int
) -> tuple[int, ...]:
    """The numbers of graded cases at which a model is fitted, as far as every split has cases."""
    available = [int(source.split(repeat)[0].scorable.sum()) for repeat in range(repeats)]
    most = min(labels, *available)
    if most <= start:
        raise MolError(f"Only {most} graded cases are there to pick from. Lower --start.")
    return (*range(start, most, batch), most)


def compare_strategies(
    experiment: Experiment,
    source: SpecSource,
    names: list[str],
    sizes: tuple[int, ...],
    repeats: int,
    questions: Questions,
) -> dict[str, Any]:
    """What is reported of each strategy's curves. One of the `names` is "random"."""
    arms = [StrategyArm.of(source, name, sizes, questions) for name in names]
    outcomes = list(map(Outcome, names, experiment.repeat(arms, repeats)))
    failed = {outcome.label: outcome.error for outcome in outcomes if outcome.error}
    if "random" in failed:
        raise MolError(failed["random"], shareable=fit_to_share(failed["random"]))
    worked = {outcome.label: outcome.results for outcome in outcomes if not outcome.error}

    def summary_of(score: str) -> dict[str, Any]:
        curves = {name: np.array([each[score] for each in found]) for name, found in worked.items()}
        return summarise(curves, sizes)

    def answers_of(name: str) -> dict[str, int]:
        """Over all repeats, without the cases that they began with."""
        return {key: sum(each[key] for each in worked[name]) for key in ("answers", "simulated")}

    by_loss = summary_of("loss")
    by_rps = summary_of("rps")
    return {
        "loss": source.spec.model.loss,
        "sizes": sizes,
        "query": questions.query,
        "strategies": {
            name: by_loss[name] | {"rps": by_rps[name]} | answers_of(name) for name in worked
        },
        "failed": failed,
    }


def child_runs(summary: dict[str, Any]) -> list[ChildRun]:
    """A run for each strategy in the result of `compare_strategies`."""
    runs = []
    for name, found in summary["strategies"].items():
        curves = {
            summary["loss"]: dict(zip(summary["sizes"], found["mean"], strict=True)),
            "rps": dict(zip(summary["sizes"], found["rps"]["mean"], strict=True)),
        }
        metrics = {"labels_saved": found["rps"]["labels_saved"]}
        runs.append(ChildRun(name, {"strategy": name, "query": summary["query"]}, metrics, curves))
    return runs


def learning_curve(
    fit_on: Callable[[Dataset], Estimator],
    pool: Dataset,
    test: Dataset,
    pick: Picker,
    sizes: Sequence[int],
    seed: int,
    loss: Loss,
) -> Result:
    """The test `loss` and `rps` at each of `sizes` graded cases. The first follow `seed` alone."""
    pool = Dataset.from_cases(without_grades_of_parts(pool.cases), *pool.bounds, pool.scale)
    known = np.zeros(len(pool), dtype=bool)
    known[_first_cases(pool, sizes[0], seed)] = True
    points = []
    with collected_warnings():
        for size, next_size in zip(sizes, [*sizes[1:], None], strict=True):
            graded = pool[known]
            model = fit_on(graded)
            points.append(_scores(model, test, loss))
            if next_size is not None:
                rest = np.flatnonzero(~known)
                picked = pick(model, pool[rest], graded, next_size - size, seed + size)
                known[rest[picked]] = True
    return _curve(points, n_answers=sizes[-1] - sizes[0], n_simulated=0)


def cost_curve(
    fit_on: Callable[[Dataset], Estimator],
    pool: Dataset,
    test: Dataset,
    options: dict[str, Any],
    sizes: Sequence[int],
    seed: int,
    loss: Loss,
) -> Result:
    """As `learning_curve`, but `sizes` are costs, which `active.suggest` spends with `options`."""

    @cache
    def expert() -> SimulatedExpert:
        return SimulatedExpert(pool, fit_on(pool).assess(pool.cases), seed)

    def reply(pick: Mapping[str, Any]) -> Reply:
        if pd.isna(pick["view"]):
            return Reply(int(pool.ranks[pick["position"]]), is_simulated=False)
        return expert().reply(pick)

    grading = Grading(pool, _first_cases(pool, sizes[0], seed), reply)
    points = []
    with collected_warnings():
        for size, next_size in zip(sizes, [*sizes[1:], None], strict=True):
            known = grading.dataset()
            model = fit_on(known[known.informative])
            points.append(_scores(model, test, loss))
            if next_size is not None:
                grading.ask_until(next_size - sizes[0], model, seed + size, **options)
    return _curve(points, grading.n_answers, grading.n_simulated)


def _first_cases(pool: Dataset, n: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).choice(len(pool), n, replace=False)


def _scores(model: Estimator, test: Dataset, loss: Loss) -> tuple[float, float]:
    """The loss and the RPS."""
    result = model.assess(test.cases)
    rps = float(ranked_probability_scores(result.proba, test.ranks).mean())
    return loss(test.ranks, result.ranks, range(len(test.scale))), rps


def _curve(points: list[tuple[float, float]], n_answers: int, n_simulated: int) -> Result:
    losses, rps = map(list, zip(*points, strict=True))
    return {"loss": losses, "rps": rps, "answers": n_answers, "simulated": n_simulated}


def labels_to_reach(sizes: Sequence[int], curve: Sequence[float], target: float) -> float | None:
    """Where the curve first falls to `target`, interpolated; None if it never does."""
    at = next((i for i, loss in enumerate(curve) if loss <= target), None)
    if at is None:
        return None
    if at == 0:
        return float(sizes[0])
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
    random = curves["random"]
    summary = {}
    for name, scores in curves.items():
        points = [Estimate.of_repeats(column) for column in scores.T]
        gap = Estimate.of_repeats((scores - random)[:, 1:].mean(axis=1))
        savings = [labels_saved(sizes, *pair) for pair in zip(scores, random, strict=True)]
        saved = Estimate.of_repeats(np.array(savings))
        mean = [point.mean for point in points]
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


def plot_curves(summary: dict[str, Any]) -> Figure:
    """The result of `compare_strategies`, by RPS and by the spec's loss."""
    from matplotlib.figure import Figure  # every worker imports this module, and none plots

    figure = Figure(figsize=(11, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    by_rps = {name: found["rps"] for name, found in summary["strategies"].items()}
    draw(left, by_rps, summary["sizes"], "RPS")
    draw(right, summary["strategies"], summary["sizes"], summary["loss"])
    if summary["query"] == "case":
        left.legend()
        return figure
    names = [
        "whole cases at random" if name == "random" else f"{name}, --query {summary['query']}"
        for name in by_rps
    ]
    left.legend(left.get_lines(), names)
    for axes in (left, right):
        axes.set_xlabel("cost of the grading, in average cases")
    return figure


def draw(axes: Axes, summary: dict[str, Any], sizes: Sequence[int], loss: str) -> Axes:
    """Plot each strategy's curve of `summarise`, with its interval as a band."""
    for name, found in summary.items():
        (line,) = axes.plot(
            sizes, found["mean"], label=name, color="k" if name == "random" else None
        )
        low, high = np.transpose(found["interval"])
        axes.fill_between(sizes, low, high, color=line.get_color(), alpha=0.12, lw=0)
    axes.set(xlabel="graded cases", ylabel=f"test {loss}, with 95% interval")
    return axes
