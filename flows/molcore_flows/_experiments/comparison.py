"""Compares methods and specs: each is fitted and scored on the same splits."""

from __future__ import annotations

import itertools
import json
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from molcore import MolError
from molcore.errors import collected_warnings
from molcore.evaluation import Estimate, all_scores
from molcore.inspection import wrapped
from molcore.internal import fitting_a_fold
from molcore_flows._description import holdout_input
from molcore_flows._experiments.entries import Entry
from molcore_flows._experiments.experiment import (
    LEVEL,
    Experiment,
    Outcome,
    Result,
    failure,
)
from molcore_flows._experiments.sources import Source, SpecSource
from molcore_flows._fitting.fitting import fit, training_sample, tune
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._runtime.tracking import Input
from molcore_schemas import Dataset
from molcore_schemas.internal import ModelSpec, grade_hashes, holdout_id

if TYPE_CHECKING:
    from matplotlib.figure import Figure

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


def tested_cases(source: SpecSource, repeats: int) -> Input:
    """All splits' test cases. Data that cannot be split is refused here, and not by each method."""
    hashes = []
    for repeat in range(repeats):
        train, test = source.split(repeat)
        if not len(train) or not len(test):
            raise MolError(
                "A split has no graded case to train on, or none to test on. There are too few "
                "graded cases or groups for this --test-share."
            )
        hashes.append(grade_hashes(test) * np.uint64(2 * repeat + 3))  # which split it is counts
    return holdout_input(holdout_id(np.concatenate(hashes)), sum(map(len, hashes)))


def compare_methods(experiment: Experiment, entries: list[Entry], repeats: int) -> list[Outcome]:
    outcomes = []
    arms = {}
    for entry in entries:
        for label, settings in entry.contenders.items():
            try:
                arms[entry.name, label] = MethodArm.of(entry.source, settings, TUNING_FOLDS)
            except Exception as error:  # such as cd with a base that it cannot use
                outcomes.append(Outcome(label, [failure(error)], settings.loss, entry.name))
    results = experiment.repeat(list(arms.values()), repeats)
    for ((name, label), arm), found in zip(arms.items(), results, strict=True):
        outcomes.append(Outcome(label, found, arm.settings.loss, name))
    return outcomes


def summarise(outcomes: list[Outcome], overlap: float) -> dict[str, Any]:
    """The methods from best to worst, and paired tests for each two of them.

    `overlap` is that of the splits.
    """
    sound = (each for each in outcomes if not each.error)
    ranked = sorted(sound, key=lambda each: (each.mean, each.means["rps"]))
    methods = [
        {
            "name": outcome.name,
            "spec": outcome.spec,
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
            "better": better.name,
            "worse": worse.name,
            "p": worse.minus(better).p_value,
            "p_corrected": worse.minus(better, overlap).p_value,
            "p_rps": worse.minus(better, overlap, "rps").p_value,
        }
        for better, worse in itertools.combinations(ranked, 2)
    ]
    failed = {outcome.name: outcome.error for outcome in outcomes if outcome.error}
    return {"methods": methods, "tests": tests, "level": LEVEL, "failed": failed}


def plot_methods(methods: list[dict[str, Any]], loss: str) -> Figure:
    from matplotlib.figure import Figure  # every worker imports this module, and none plots

    figure = Figure(figsize=(7, 1.4 + 0.45 * len(methods)), layout="constrained")
    axes = figure.subplots()
    for place, row in enumerate(methods):
        axes.plot(row["scores"], [place] * len(row["scores"]), "|", color="0.6")
        axes.plot(row["interval"], [place, place], color="C0")
        axes.plot(row["mean"], place, "o", color="C0")
    axes.set_yticks(range(len(methods)), [wrapped(row["name"], 32) for row in methods])
    axes.set_ylim(len(methods) - 0.4, -0.6)
    axes.set_xlabel(f"{loss}: each split, the mean and its 95% interval (lower is better)")
    return figure
