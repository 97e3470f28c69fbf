"""Training by partition: all choices are made on the sample, and weights learned from all cases."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from molcore import Cases, internal
from molcore.errors import Notice, collected_warnings, listed, warn
from molcore.evaluation import Evaluation, score_sums, scores_of
from molcore_flows._fitting import Estimator, fitting
from molcore_flows._fitting.holdout import Split, score_holdout
from molcore_flows._fitting.recipe import Choices, Recipe
from molcore_flows._partitions.sampling import Holdout, Sample
from molcore_schemas import Dataset
from molcore_schemas.internal import grade_hashes, holdout_id, partitions

if TYPE_CHECKING:
    from distributed import Future

CHECKED_SHARE = 0.25
"""Beside the sample, this many times its cases are drawn to check the model of all cases on."""
CHECKED_CASES = 2_500
"""So many are drawn beside a small sample."""
FEWEST_TO_CHECK = 1_000
TRAIN, TEST = 0, 1
"""The columns of `Dataset.placed`."""


@dataclass(frozen=True, eq=False)
class Trainer:
    """The methods of `Data` that train and score, for partitioned data."""

    sample: Sample
    holdout: Holdout

    def split(self, records: Dataset, recipe: Recipe) -> Split:
        split = Split.of(records, recipe)
        counts = sum(self.sample.whole.each("Counting", _counts, self.holdout.placings))
        n_used, n_test, n_informative = np.asarray(counts).tolist()
        return replace(
            split,
            n_used=n_used,
            n_train=split.n_train if self._sample_is_enough(recipe) else n_used,
            n_test=n_test,
            n_informative=n_informative,
            start=self.holdout.start,
            notes=self.holdout.notes,
        )

    def fit(self, split: Split, recipe: Recipe, choices: Choices) -> Estimator:
        if self._sample_is_enough(recipe):
            return fitting.fit_with_decisions(recipe, choices, split.train)
        return self._fit_by_passes(recipe.build(choices), recipe, with_holdout=False)

    def refit(self, split: Split, recipe: Recipe, scored: Estimator) -> tuple[Estimator, int]:
        if self._sample_is_enough(recipe):
            return fitting.refit_on_all(scored, recipe, split.dataset)
        without_decisions = getattr(scored, "estimator_", scored)
        model = without_decisions.with_same_choices()
        return self._fit_by_passes(model, recipe, with_holdout=True), split.n_informative

    def evaluate(
        self, split: Split, recipe: Recipe, choices: Choices, model: Estimator
    ) -> Evaluation:
        evaluation = score_holdout(model, recipe, choices, split)
        if self.sample.share == 1 or not len(split.test):
            return evaluation
        data = self.sample.whole
        shared = data.cluster.shared(model)
        scored = data.each("Scoring the holdout", _scored, self.holdout.placings, model=shared)
        sums, hashes = zip(*scored, strict=True)
        scores = scores_of(np.asarray(sum(sums)), recipe.scale, recipe.loss)
        words = (
            f"The main scores are of all {split.n_test:,} holdout cases. Rivals, AUCs, promises, "
            f"the report's tables and a comparison with the champion use {len(split.test):,}."
        )
        return replace(
            evaluation,
            metrics=evaluation.metrics | scores,
            details=evaluation.details | {"holdout_id": holdout_id(np.array(hashes))},
            warnings=[Notice(words, "sampled"), *evaluation.warnings],
        )

    def _sample_is_enough(self, recipe: Recipe) -> bool:
        """Whether the sample has every case, or as many as the spec wants to train on."""
        return self.sample.share == 1 or recipe.settings.sample is not None

    def _fit_by_passes(self, model: Estimator, recipe: Recipe, with_holdout: bool) -> Estimator:
        """Fit on the sample, and then carry the weights to all cases, a pass at a time."""
        placings: Sequence[Future | None] = self.holdout.placings
        placed = self.sample.dataset.placed
        if with_holdout:
            placings = [None] * len(placings)
            placed = None
        start, further = self._start_and_more(_to_learn_from(self.sample.dataset, placed), placings)
        # Where the sample has nearly every group, other cases of its groups must choose the shares.
        apart = _if_enough(further[~pd.Index(further.split_keys).isin(start.split_keys)])
        check = apart or _if_enough(further)
        model = fitting.fitted(model, start)
        carried = internal.carried_to_all(
            model,
            _with_bounds(start),
            self._passes_over_all(model, placings),
            _with_bounds(check) if check else None,
        )
        if carried.on_sample:
            words = f"learned from a sample of {len(start):,} cases: {listed(carried.on_sample)}."
            warn("sampled", f"These scorers in the model cannot be partitioned, and {words}")
        decisions = start.spec.decide.build()
        if not decisions:
            return carried.model

        # Decisions are calibrated on the cases of other groups, or else by folds of the sample.
        def fold_model(rows: np.ndarray) -> Estimator:
            return carried.unseen if apart else fitting.refit(model, start[rows])

        held = apart or start
        return internal.with_decisions(
            carried.model, decisions, recipe.seed, held.cases, held.ranks, fold_model
        )

    def _passes_over_all(
        self, model: Estimator, placings: Sequence[Future | None]
    ) -> Callable[[internal.LinearModels, np.ndarray], internal.Totals]:
        """Encode every partition once. Returns a function that makes one pass over them."""
        data = self.sample.whole
        cluster = data.cluster
        chunks = cluster.map(_encoded, data.parts, placings, model=cluster.shared(model))
        numbers = itertools.count(1)

        def one_pass(linear: internal.LinearModels, parameters: np.ndarray) -> internal.Totals:
            sums = cluster.map(_totals, chunks, at=cluster.shared((linear, parameters)))
            return internal.Totals.of(cluster.results(f"Pass {next(numbers)}", sums))

        return one_pass

    def _start_and_more(
        self, drawn: Dataset, placings: Sequence[Future | None]
    ) -> tuple[Dataset, Dataset]:
        """The cases to start from, and further cases to check the result on.

        The former are those `drawn`, with an example of each category that they lack.
        """
        data = self.sample.whole
        known = set(partitions.examples(drawn))
        wanted = []
        for found in data.each("Counting categories", _examples, placings):
            new = [case for mark, case in found.items() if mark not in known]
            wanted.append(np.array(new, int))
            known.update(found.index)
        low = self.sample.share
        high = low * (1 + max(CHECKED_SHARE, CHECKED_CASES / len(drawn)))
        further = data.each("Sampling", _further, placings, wanted, low=low, high=high)
        examples, check = (partitions.joined(parts) for parts in zip(*further, strict=True))
        start = partitions.joined([drawn.with_facts(placed=None), examples])
        return start, check[~check.keys.isin(start.keys)]


def _if_enough(check: Dataset) -> Dataset | None:
    return check if len(check) >= FEWEST_TO_CHECK else None


def _to_learn_from(dataset: Dataset, placed: np.ndarray | None) -> Dataset:
    """The cases that have something to teach: of the training side, or without `placed` of both."""
    if placed is None:
        return dataset[dataset.informative]
    return dataset[dataset.informative & placed[:, TRAIN]]


def _with_bounds(dataset: Dataset) -> tuple[Cases, tuple[np.ndarray, np.ndarray]]:
    return dataset.training_cases, dataset.bounds


# Workers run the functions below, each on one partition.


def _counts(dataset: Dataset, placed: np.ndarray) -> np.ndarray:
    used = dataset.informative & placed[:, TRAIN]
    tested = dataset.scorable & placed[:, TEST]
    return np.sum([used, tested, dataset.informative], axis=1)


def _examples(dataset: Dataset, placed: np.ndarray | None) -> pd.Series:
    found = partitions.examples(_to_learn_from(dataset, placed))
    # Dask would send a dict entry by entry.
    return pd.Series(list(found.values()), pd.Index(list(found), tupleize_cols=False))


def _further(
    dataset: Dataset, placed: np.ndarray | None, wanted: np.ndarray, low: float, high: float
) -> list[Dataset]:
    """The `wanted` cases, and those whose lots lie from `low` to `high`."""
    dataset = _to_learn_from(dataset, placed)
    lots = partitions.lots(dataset)
    to_check = np.flatnonzero((lots >= low) & (lots < high))
    return [partitions.joined([dataset[rows]]) for rows in (np.unique(wanted), to_check)]


def _encoded(
    dataset: Dataset, placed: np.ndarray | None, model: Estimator
) -> list[internal.Problem]:
    return internal.problem_chunks(model, _with_bounds(_to_learn_from(dataset, placed)))


def _totals(
    chunks: list[internal.Problem], at: tuple[internal.LinearModels, np.ndarray]
) -> internal.Totals:
    linear, parameters = at
    return linear.totals(chunks, parameters)


def _scored(dataset: Dataset, placed: np.ndarray, model: Estimator) -> tuple[Any, np.uint64]:
    """The sums of the scores of its holdout cases, and of their `grade_hashes`."""
    test = dataset[dataset.scorable & placed[:, TEST]]
    with collected_warnings():
        sums = score_sums(model.assess(test.cases), test.ranks) if len(test) else 0
    return sums, grade_hashes(test).sum()
