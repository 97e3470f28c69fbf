"""A spec's data, in this process or on a Dask cluster. Operations do not know which.

`mol validate` must not wait for scikit-learn, so what only fitting needs is imported when it runs.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

from molcore.internal import UNKNOWN
from molcore_flows._loading import load_graded, load_to_grade
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import Trained, grade_counts, load_for_prediction

if TYPE_CHECKING:
    from molcore.evaluation import Evaluation
    from molcore_flows._fitting import Estimator
    from molcore_flows._fitting.holdout import Split
    from molcore_flows._fitting.recipe import Choices, Recipe
    from molcore_flows._grading.job import GradingJob, JobResult
    from molcore_flows._models.bundle import Bundle


class Data(Protocol):
    """The cases that a spec names, and all that is done to every one of them."""

    @property
    def records(self) -> Dataset:
        """The validated cases with their grades, to train on: all, or a sample of them."""

    @property
    def share(self) -> float:
        """How much of the data `records` holds."""

    @property
    def digest(self) -> str:
        """The digest of all cases."""

    def survey(self) -> tuple[Dataset, Counter[Any], str]:
        """Check every row. Returns all cases or a sample, `grade_counts` of all, and the digest."""

    def split(self, recipe: Recipe) -> Split:
        """Set the holdout aside."""

    def fit(self, split: Split, recipe: Recipe, choices: Choices) -> Estimator:
        """The model of the training side, with its decisions calibrated."""

    def refit(self, split: Split, recipe: Recipe, scored: Estimator) -> tuple[Estimator, int]:
        """The model of both sides, and the number of cases that it learned from."""

    def evaluate(
        self, split: Split, recipe: Recipe, choices: Choices, model: Estimator
    ) -> Evaluation:
        """Score the model of the training side on the holdout."""

    def grade(self, job: GradingJob) -> JobResult:
        """Grade all cases."""

    def read_for(self, spec: Spec, trained: Trained) -> Dataset:
        """The cases of `records`, and perhaps more, as another spec reads them for its model."""

    def cases_for(self, bundle: Bundle, only_ungraded: bool) -> Dataset:
        """The cases as this model reads them, in this process; perhaps only those with no grade."""


@contextmanager
def open_data(spec: Spec, dask: str | None) -> Iterator[Data]:
    """The spec's data; by partition if `dask` is "local" or a scheduler's address."""
    if not dask:
        yield InMemory(spec)
        return
    from molcore_flows._partitions.cluster import connected
    from molcore_flows._partitions.data import Partitioned

    with connected(dask) as cluster:
        yield Partitioned(spec, cluster)


class InMemory:
    """`Data` that this process holds whole."""

    share = 1.0

    def __init__(self, spec: Spec) -> None:
        self._spec = spec

    @cached_property
    def records(self) -> Dataset:
        return load_graded(self._spec)

    @property
    def digest(self) -> str:
        return self.records.digest

    def survey(self) -> tuple[Dataset, Counter[Any], str]:
        return self.records, grade_counts(self.records), self.digest

    def split(self, recipe: Recipe) -> Split:
        from molcore_flows._fitting.holdout import Split

        return Split.of(self.records, recipe)

    def fit(self, split: Split, recipe: Recipe, choices: Choices) -> Estimator:
        from molcore_flows._fitting.fitting import fit_with_decisions

        return fit_with_decisions(recipe, choices, split.train)

    def refit(self, split: Split, recipe: Recipe, scored: Estimator) -> tuple[Estimator, int]:
        from molcore_flows._fitting.fitting import refit_on_all

        return refit_on_all(scored, recipe, split.dataset)

    def evaluate(
        self, split: Split, recipe: Recipe, choices: Choices, model: Estimator
    ) -> Evaluation:
        from molcore_flows._fitting.holdout import score_holdout

        return score_holdout(model, recipe, choices, split)

    def grade(self, job: GradingJob) -> JobResult:
        return job.run(load_to_grade(self._spec, job.bundle.trained, job.carry))

    def read_for(self, spec: Spec, trained: Trained) -> Dataset:
        return load_for_prediction(spec, trained)

    def cases_for(self, bundle: Bundle, only_ungraded: bool) -> Dataset:
        dataset = load_to_grade(self._spec, bundle.trained)
        if not only_ungraded:
            return dataset
        graded = self.records.keys[self.records.ranks != UNKNOWN]
        return dataset[~dataset.keys.isin(graded)]
