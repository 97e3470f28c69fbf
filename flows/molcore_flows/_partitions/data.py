"""`Data` on a Dask cluster, with a sample that stands for it where one process must hold cases.

`mol validate` must not wait for scikit-learn, so what only fitting needs is imported when it runs.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from molcore import MolError
from molcore.errors import Notice, listed
from molcore_flows._loading import noting_skips
from molcore_flows._partitions.cluster import Cluster
from molcore_flows._partitions.reading import read_partitions
from molcore_flows._partitions.sampling import Holdout, Sample, draw_sample, place_holdout
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import Trained

if TYPE_CHECKING:
    from molcore.evaluation import Evaluation
    from molcore_flows._fitting import Estimator
    from molcore_flows._fitting.holdout import Split
    from molcore_flows._fitting.recipe import Choices, Recipe
    from molcore_flows._grading.job import GradingJob, JobResult
    from molcore_flows._models.bundle import Bundle
    from molcore_flows._partitions.training import Trainer


class Partitioned:
    """Makes all choices on a sample, and learns, scores and grades with every partition."""

    def __init__(self, spec: Spec, cluster: Cluster) -> None:
        self._spec = spec
        self._cluster = cluster

    @cached_property
    def _for_training(self) -> tuple[Sample, Holdout]:
        _require_partitionable(self._spec)
        partitions = read_partitions(self._cluster, self._spec)
        holdout = place_holdout(partitions)
        return draw_sample(partitions, holdout), holdout

    @property
    def _sample(self) -> Sample:
        return self._for_training[0]

    @cached_property
    def _trainer(self) -> Trainer:
        from molcore_flows._partitions.training import Trainer

        return Trainer(*self._for_training)

    @cached_property
    def records(self) -> Dataset:
        return noting_skips(self._sample.dataset, "skipped")

    @property
    def share(self) -> float:
        return self._sample.share

    @property
    def digest(self) -> str:
        return self._sample.digest

    def survey(self) -> tuple[Dataset, Counter[Any], str]:
        sample = draw_sample(read_partitions(self._cluster, self._spec))
        dataset = sample.dataset
        counts = sample.whole.census.counts
        if len(dataset) < counts["cases"]:
            words = f"All rows are checked. The table of columns describes {len(dataset):,} cases."
            dataset = replace(dataset, warnings=[*dataset.warnings, Notice(words, "sampled")])
        return noting_skips(dataset, "skipped"), counts, sample.digest

    def split(self, recipe: Recipe) -> Split:
        return self._trainer.split(self.records, recipe)

    def fit(self, split: Split, recipe: Recipe, choices: Choices) -> Estimator:
        return self._trainer.fit(split, recipe, choices)

    def refit(self, split: Split, recipe: Recipe, scored: Estimator) -> tuple[Estimator, int]:
        return self._trainer.refit(split, recipe, scored)

    def evaluate(
        self, split: Split, recipe: Recipe, choices: Choices, model: Estimator
    ) -> Evaluation:
        return self._trainer.evaluate(split, recipe, choices, model)

    def grade(self, job: GradingJob) -> JobResult:
        from molcore_flows._partitions.grading import grade_partitions

        return grade_partitions(self._cluster, self._spec, job)

    def read_for(self, spec: Spec, trained: Trained) -> Dataset:
        from molcore_flows._partitions.grading import fetch

        return fetch(read_partitions(self._cluster, spec, trained), self.records.keys)

    def cases_for(self, bundle: Bundle, only_ungraded: bool) -> Dataset:
        from molcore_flows._partitions.grading import fetch_cases

        return fetch_cases(self._cluster, self._spec, bundle, only_ungraded)


def _require_partitionable(spec: Spec) -> None:
    """Refuse a model that cannot learn by partition. Any can learn from `model.sample` cases."""
    if spec.model.sample is not None:
        return
    cut_columns = [name for name, column in spec.columns.items() if column.pieces]
    if spec.model.method != "joint":
        what = f"The method {spec.model.method!r}"
    elif cut_columns:
        what = f"A model with `pieces` ({listed(cut_columns)})"
    else:
        return
    raise MolError(
        f"{what} cannot be trained by partition. With --dask, use the method 'joint' on whole "
        "cells, or set model.sample to train on that many cases.",
        code="not-partitioned",
    )
