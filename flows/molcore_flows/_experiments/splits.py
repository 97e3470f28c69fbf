"""Which cases each repeat of an experiment tests on, and which it may then train on."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from molcore import MolError
from molcore.errors import Notice
from molcore.internal import group_split
from molcore_flows._training.readings import MOST_REGRADED
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import identity_hashes


@dataclass(frozen=True)
class Splits(ABC):
    """A way of splitting cases again and again. No group is on both sides of a split."""

    test_share: float

    @property
    @abstractmethod
    def overlap(self) -> float:
        """A split's test cases for each of its training cases."""

    @abstractmethod
    def held_out(self, cases: Dataset, repeat: int, rng: np.random.Generator) -> np.ndarray:
        """The positions of the cases that this repeat tests on."""

    def sides(self, examples: Dataset, held_out: Dataset) -> tuple[Dataset, Dataset]:
        """One spec's training and test cases. It may have more of the former than other specs."""
        test = examples[np.sort(examples.keys.get_indexer(held_out.keys))]
        return examples[self._may_teach(examples, test)], test[test.scorable]

    def _may_teach(self, examples: Dataset, test: Dataset) -> np.ndarray:
        tested_groups = pd.Index(test.split_keys).unique()
        return np.asarray(tested_groups.get_indexer(examples.split_keys) < 0)


@dataclass(frozen=True)
class RandomSplits(Splits):
    """Each repeat tests on `test_share` of the groups, drawn anew."""

    @property
    def overlap(self) -> float:
        return self.test_share / (1 - self.test_share)

    def held_out(self, cases: Dataset, repeat: int, rng: np.random.Generator) -> np.ndarray:
        if len(cases) < 2 or cases.group_codes.max() < 1:
            raise MolError("Splitting needs graded cases in at least two groups.")
        return group_split(cases.group_codes, self.test_share, rng)[1]


@dataclass(frozen=True)
class ForwardSplits(Splits):
    """The latest `test_share` of the cases is cut into `n_periods` of equal size, in order of time.

    Each repeat tests on one of them, after training on the cases from before it began.
    """

    n_periods: int

    @property
    def overlap(self) -> float:
        return self.test_share / self.n_periods / (1 - self.test_share)

    def held_out(self, cases: Dataset, repeat: int, rng: np.random.Generator) -> np.ndarray:
        times = _times(cases)
        graded = np.flatnonzero(cases.scorable)
        # Where one moment fills several periods, a hash of the groups deals its cases out.
        in_order = graded[np.lexsort([identity_hashes(cases)[graded, 0], times[graded]])]
        latest = in_order[round((1 - self.test_share) * len(in_order)) :]
        latest = latest[~np.isin(times[latest], times[in_order[:1]])]  # the first moment must teach
        if len(latest) < self.n_periods:
            raise MolError(
                f"Only {len(latest):,} graded cases are late enough to test on, which is too few "
                f"for {self.n_periods} periods. Lower --repeats, or raise --test-share."
            )
        period = np.array_split(latest, self.n_periods)[repeat]

        # A tested group is not trained on. If that would take most training cases, some are tested.
        is_early = times < times[period[0]]
        if self._may_teach(cases, cases[period]).sum() >= is_early.sum() / 2:
            return period
        some = group_split(cases.group_codes[period], self.test_share, rng)[1]
        return period[some] if len(some) else period

    def _may_teach(self, examples: Dataset, test: Dataset) -> np.ndarray:
        is_earlier = _times(examples) < _times(test).min()
        return np.asarray(is_earlier & super()._may_teach(examples, test))


def _times(dataset: Dataset) -> np.ndarray:
    assert dataset.periods is not None
    return dataset.periods


def splits_for(spec: Spec, test_share: float, repeats: int) -> Splits:
    """Splits that test a model as the spec's own holdout does: on other cases, or on later ones."""
    return ForwardSplits(test_share, repeats) if spec.time_split else RandomSplits(test_share)


def shared_cases(datasets: Sequence[Dataset]) -> Dataset:
    """The cases of the first that have something to teach in all, and the same grade."""
    first = datasets[0]
    is_shared = first.informative
    for other in datasets[1:]:
        rows, is_in_both = _matched(first, other)
        is_shared &= is_in_both & (first.ranks == other.ranks[rows])
    return first[is_shared]


def _matched(first: Dataset, other: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The other's row for each of the first's cases, and a mask of those that teach in both."""
    rows = other.keys.get_indexer(first.keys)
    return rows, first.informative & (rows >= 0) & other.informative[rows]


def _contradict(first: Dataset, other: Dataset, rows: np.ndarray) -> np.ndarray:
    """Marks the first's cases of which no grade would agree with what both know of it."""
    (low, high), (other_low, other_high) = first.bounds, other.bounds
    return np.asarray((high < other_low[rows]) | (low > other_high[rows]))


def require_same_question(specs: Mapping[str, Spec]) -> None:
    """Refuse specs, given by name, that could not be scored on the same splits in the same way."""
    (first, expected), *others = ((name, _question(spec)) for name, spec in specs.items())
    for name, question in others:
        for key, value in question.items():
            if value != expected[key]:
                raise MolError(
                    f"Specs can be compared only if they agree on {key}. It is "
                    f"{expected[key] or 'not set'} in {first}, and {value or 'not set'} in {name}.",
                    code="incomparable",
                )


def _question(spec: Spec) -> dict[str, object]:
    return {
        "`scale`": spec.scale,
        "`case`": spec.case,
        "`group`": spec.group,
        "the column of `split` or `history`": spec.time_split and spec.time_split.column,
        "`model.loss`": spec.model.loss,
    }


def require_same_cases(datasets: Mapping[str, Dataset]) -> list[Notice]:
    """Refuse specs that have other cases or grades. Returns a warning of any that are not tested.

    A case that they grade differently is left out, and many such would bias the comparison.
    """
    (first, expected), *others = datasets.items()
    for name, dataset in others:
        rows, is_in_both = _matched(expected, dataset)
        is_regraded = is_in_both & _contradict(expected, dataset, rows)
        if not is_in_both.any():
            fault = f"{first} and {name} have no graded case in common."
            raise MolError(fault, code="incomparable")
        by_rows = not expected.spec.case and expected.spec.sources != dataset.spec.sources
        if by_rows and is_regraded.any():
            raise MolError(
                f"{first} and {name} read other files, and {is_regraded.sum():,} of their rows "
                "have other grades, so they are not the same cases in the same order. Name the id "
                "columns under `case`.",
                code="incomparable",
            )
        if is_regraded.sum() > MOST_REGRADED * is_in_both.sum():
            raise MolError(
                f"{first} and {name} give other grades to {is_regraded.sum():,} of the "
                f"{is_in_both.sum():,} cases that both have, so their scores would be of different "
                "things. Check `label`, and the `grade` of each view.",
                code="incomparable",
            )
    n_shared = int(shared_cases(list(datasets.values())).scorable.sum())
    counts = {name: int(dataset.scorable.sum()) for name, dataset in datasets.items()}
    larger = [f"{name} has {count:,}" for name, count in counts.items() if count > n_shared]
    if not larger:
        return []
    words = (
        f"Only the {n_shared:,} cases that have a finding and the same grade in every spec are "
        f"tested. Each spec also trains on its other cases: {', '.join(larger)} in all."
    )
    return [Notice(words, "unshared-cases")]
