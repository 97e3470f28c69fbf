"""Compares methods: each is fitted and scored on the same splits."""

from __future__ import annotations

import itertools
import json
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from molcore import MolError
from molcore.errors import collected_warnings
from molcore.evaluation import Estimate, all_scores
from molcore.internal import fitting_a_fold
from molcore_flows._experiments.experiment import LEVEL, Experiment, Outcome, Result, failure
from molcore_flows._experiments.sources import Source
from molcore_flows._fitting.fitting import fit, training_sample, tune
from molcore_flows._fitting.recipe import Recipe, has_parameter, kinds_of_bases
from molcore_plugins import load_registry
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import ModelSpec

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_METHODS = ("joint", "blend", "la", "cd", "single-binary", "standard", "flat")
TUNING_FOLDS = 3


@dataclass(frozen=True)
class MethodArm:
    """One method with its settings, which is tuned by `n_folds` folds of each training side."""

    source: Source
    settings: ModelSpec
    n_folds: int
    identity: str

    @classmethod
    def of(cls, source: Source, settings: ModelSpec, n_folds: int) -> MethodArm:
        """Raises `MolError` if the method cannot be used with these settings."""
        recipe = _recipe(settings, source.split(0)[0], seed=0)
        facts = [
            source.identity(),
            recipe.versions,
            recipe.search(),
            settings.model_dump(),
            recipe.directions,
            n_folds,
        ]
        return cls(source, settings, n_folds, json.dumps(facts, default=repr, sort_keys=True))

    def run(self, repeat: int) -> Result:
        train, test = self.source.split(repeat)
        if not len(test):
            raise MolError("A test split has no graded case.")
        recipe = _recipe(self.settings, train, seed=repeat)
        start = time.perf_counter()
        with collected_warnings(), fitting_a_fold():
            train = training_sample(recipe, train)
            choices = tune(recipe, train, self.n_folds)
            model = fit(recipe, choices, train)
            seconds = time.perf_counter() - start
            result = model.assess(test.cases)
        losses = all_scores(result, test.ranks, recipe.loss)
        return {"losses": losses, "seconds": seconds, "choices": str(choices)}


def _recipe(settings: ModelSpec, train: Dataset, seed: int) -> Recipe:
    """A method that cannot keep the spec's directions is compared without them."""
    recipe = Recipe.resolve(settings, dict.fromkeys(train.cases.views), train.scale, seed)
    return recipe.directed(train.spec.directions)


def contenders_of(spec: Spec, methods: list[str], bases: list[str]) -> dict[str, ModelSpec]:
    """The settings to compare, by their labels.

    A method written as "la:kdlor" has that base. A bare one has each of `bases` that it takes.
    """
    registry = load_registry()
    kinds = {each.name: each.kind for each in registry.entries if each.kind in ("base", "scorer")}
    # A name that does not exist is refused before any work.
    for name in [*bases, *(item.partition(":")[2] for item in methods if ":" in item)]:
        if name not in kinds:
            raise registry.missing("base", name, among=["scorer", "base"])
        registry.get(kinds[name], name)
    registry.get("loss", spec.model.loss)

    contenders = {}
    for item in methods:
        method, _, named = item.partition(":")
        common = spec.model.model_dump(include={"loss", "tune", "sample"})
        common["context"] = spec.model.context and has_parameter(method, "context", registry)
        taken = kinds_of_bases(method, registry)
        suited = [named] if named else [name for name in bases if kinds[name] in taken]
        if suited:
            for base in suited:
                contenders[f"{method}:{base}"] = ModelSpec(method=method, base=base, **common)
        elif method == spec.model.method:
            contenders[method] = spec.model.replace(base=_bases_by_view(spec) or None)
        else:
            contenders[method] = ModelSpec(method=method, **common)
    return contenders


def _bases_by_view(spec: Spec) -> dict[str, str]:
    shared = spec.model.base or {}
    if isinstance(shared, str):
        shared = dict.fromkeys(spec.model_views, shared)
    return shared | {name: view.base for name, view in spec.views.items() if view.base}


def compare_methods(
    experiment: Experiment, source: Source, contenders: dict[str, ModelSpec], repeats: int
) -> list[Outcome]:
    outcomes = []
    arms = {}
    for label, settings in contenders.items():
        try:
            arms[label] = MethodArm.of(source, settings, TUNING_FOLDS)
        except Exception as error:  # such as cd with a base that it cannot use
            outcomes.append(Outcome(label, [failure(error)]))
    results = experiment.repeat(list(arms.values()), repeats)
    for (label, arm), found in zip(arms.items(), results, strict=True):
        outcomes.append(Outcome(label, found, arm.settings.loss))
    return outcomes


def summarise(outcomes: list[Outcome], test_share: float) -> dict[str, Any]:
    """The methods from best to worst, and a paired test for each two of them."""
    overlap = test_share / (1 - test_share)
    ranked = sorted((each for each in outcomes if not each.error), key=lambda each: each.mean)
    methods = [
        {
            "method": outcome.label,
            "mean": outcome.mean,
            "interval": Estimate.of_repeats(outcome.values(), overlap).loss_interval,
            "fit_seconds": outcome.seconds,
            "metrics": outcome.means,
            "scores": outcome.values().tolist(),
        }
        for outcome in ranked
    ]
    tests = [
        {
            "better": better.label,
            "worse": worse.label,
            "p": worse.minus(better).p_value,
            "p_corrected": worse.minus(better, overlap).p_value,
        }
        for better, worse in itertools.combinations(ranked, 2)
    ]
    failed = {outcome.label: outcome.error for outcome in outcomes if outcome.error}
    return {"methods": methods, "tests": tests, "level": LEVEL, "failed": failed}


def plot_methods(methods: list[dict[str, Any]], loss: str) -> Figure:
    from matplotlib.figure import Figure  # every worker imports this module, and none plots

    figure = Figure(figsize=(7, 1.4 + 0.45 * len(methods)), layout="constrained")
    axes = figure.subplots()
    for place, row in enumerate(methods):
        axes.plot(row["scores"], [place] * len(row["scores"]), "|", color="0.6")
        axes.plot(row["interval"], [place, place], color="C0")
        axes.plot(row["mean"], place, "o", color="C0")
    axes.set_yticks(range(len(methods)), [row["method"] for row in methods])
    axes.set_ylim(len(methods) - 0.4, -0.6)
    axes.set_xlabel(f"{loss}: each split, the mean and its 95% interval (lower is better)")
    return figure
