"""Training by partition: all choices are made on the sample, and weights learned from all cases."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from molcore import MolError, internal
from molcore.errors import Notice, collected_warnings, listed, warn
from molcore.evaluation import Evaluation, score_sums, scores_of
from molcore_flows._fitting import fitting
from molcore_flows._fitting.recipe import Choices, Recipe
from molcore_flows._fitting.splitting import Split
from molcore_flows._partitions.sampling import DatasetSample
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import partitions

CHECKED_SHARE = 0.25
"""Beside the sample, this many times its cases are drawn to check the model of all cases on."""
FEWEST_TO_CHECK = 1_000


def require_partitionable(spec: Spec) -> None:
    """With `model.sample`, any method can be trained on that sample."""
    pieces = [column for column, own in spec.columns.items() if own.pieces]
    if spec.model.sample is None and (spec.model.method != "joint" or pieces):
        what = f"The method {spec.model.method!r}"
        what = f"A model with `pieces` ({listed(pieces)})" if spec.model.method == "joint" else what
        raise MolError(
            f"{what} cannot be trained by partition. With --dask, use the method 'joint' on whole "
            "cells, or set model.sample to train on that many cases.",
            code="not-partitioned",
        )


class PartitionedSplit(Split):
    """Its datasets are samples, and its counts are of all cases."""

    def __init__(self, sample: DatasetSample, recipe: Recipe) -> None:
        super().__init__(sample, recipe)
        self.sample, self.data, self.share = sample, sample.whole, sample.share
        self.start, self.notes = sample.side.start, sample.side.notes
        counts = sum(self.data.each("Counting", _counts, sample.placings))
        self.n_used, self.n_test, self.n_informative = np.asarray(counts).tolist()
        self._on_all = sample.share < 1 and recipe.settings.sample is None
        self.n_train = self.n_used if self._on_all else len(self.train)

    def fit(self, recipe: Recipe, choices: Choices) -> Any:
        if not self._on_all:
            return super().fit(recipe, choices)
        return self._fitted(recipe.build(choices), recipe, self.sample.placings)

    def refit(self, scored: Any, recipe: Recipe) -> tuple[Any, int]:
        if not self._on_all:
            return super().refit(scored, recipe)
        again = getattr(scored, "estimator_", scored).with_same_choices()
        return self._fitted(again, recipe, [None] * len(self.data.parts)), self.n_informative

    def on_whole_holdout(self, evaluation: Evaluation, model: Any, recipe: Recipe) -> Evaluation:
        if self.share == 1 or not len(self.test):
            return evaluation
        shared = self.data.cluster.shared(model)
        sums = sum(
            self.data.each("Scoring the holdout", _scored, self.sample.placings, model=shared)
        )
        words = (
            f"The main scores are of all {self.n_test:,} holdout cases. Rivals, AUCs, promises, "
            f"the report's tables and a comparison with the champion use {len(self.test):,}."
        )
        return replace(
            evaluation,
            metrics=evaluation.metrics | scores_of(np.asarray(sums), recipe.scale, recipe.loss),
            warnings=[Notice(words, "sampled"), *evaluation.warnings],
        )

    def _fitted(self, model: Any, recipe: Recipe, placings: Sequence[Any]) -> Any:
        """On the training side of `placings`; or where they are None, on all cases."""
        cluster, (start, check) = self.data.cluster, self._samples(placings)
        model = fitting.fitted(model, start)
        chunks = cluster.map(_encoded, self.data.parts, placings, model=cluster.shared(model))
        passes = itertools.count(1)

        def one_pass(linear: Any, parameters: np.ndarray) -> Any:
            sums = cluster.map(_totals, chunks, at=cluster.shared((linear, parameters)))
            return internal.Totals.of(cluster.results(f"Pass {next(passes)}", sums))

        carried = internal.carried_to_all(model, _graded(start), one_pass, check and _graded(check))
        if carried.on_sample:
            words = f"learned from a sample of {len(start):,} cases: {listed(carried.on_sample)}."
            warn("sampled", f"These scorers in the model cannot be partitioned, and {words}")
        if not (decisions := start.spec.decide.build()):
            return carried.model

        def fold_model(rows: np.ndarray) -> Any:
            """A model that has seen no case of `held` but these."""
            return carried.unseen if check else fitting.refit(model, start[rows])

        held = check or start
        return internal.with_decisions(
            carried.model, decisions, recipe.seed, held.cases, held.ranks, fold_model
        )

    def _samples(self, placings: Sequence[Any]) -> tuple[Dataset, Dataset | None]:
        """The cases to start from, with an example of all that the sample lacks. And cases of
        other groups to check on, unless the sample has nearly every group."""
        drawn = _learning(self.sample.plain(), None if placings[0] is None else self.sample.placed)
        known, wanted = set(partitions.examples(drawn)), []
        for found in self.data.each("Counting categories", _examples, placings):
            wanted.append(
                np.array([case for mark, case in found.items() if mark not in known], int)
            )
            known.update(found.index)
        lots = self.share, self.share * (1 + CHECKED_SHARE)
        more = self.data.each("Sampling", _further, placings, wanted, low=lots[0], high=lots[1])
        examples, check = (partitions.joined(own) for own in zip(*more, strict=True))
        start = partitions.joined([replace(drawn, placed=None), examples])
        check = check[~pd.Index(check.split_keys).isin(start.split_keys)]
        return start, check if len(check) >= FEWEST_TO_CHECK else None


def _learning(dataset: Dataset, placed: np.ndarray | None) -> Dataset:
    return dataset[dataset.informative & (True if placed is None else placed[:, 0])]


def _graded(dataset: Dataset) -> Any:
    return dataset.training_cases, dataset.bounds


def _counts(dataset: Dataset, placed: np.ndarray) -> np.ndarray:
    useful = dataset.informative
    return np.sum([useful & placed[:, 0], dataset.scorable & placed[:, 1], useful], axis=1)


def _examples(dataset: Dataset, placed: np.ndarray | None) -> pd.Series:
    """Dask would send a dict entry by entry."""
    found = partitions.examples(_learning(dataset, placed))
    return pd.Series(list(found.values()), pd.Index(list(found), tupleize_cols=False))


def _further(
    dataset: Dataset, placed: np.ndarray | None, wanted: np.ndarray, low: float, high: float
) -> list[Dataset]:
    lots = partitions.lots(dataset := _learning(dataset, placed))
    rows = np.unique(wanted), np.flatnonzero((lots >= low) & (lots < high))
    return [partitions.joined([dataset[own]]) for own in rows]


def _encoded(dataset: Dataset, placed: np.ndarray | None, model: Any) -> Any:
    return internal.problem_chunks(model, _graded(_learning(dataset, placed)))


def _totals(chunks: Any, at: tuple[Any, np.ndarray]) -> Any:
    linear, parameters = at
    return linear.totals(chunks, parameters)


def _scored(dataset: Dataset, placed: np.ndarray, model: Any) -> Any:
    if not len(test := dataset[dataset.scorable & placed[:, 1]]):
        return 0
    with collected_warnings():
        return score_sums(model.assess(test.cases), test.ranks)
