"""The holdout of partitioned data, and the sample of it that one process can hold."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from molcore_flows._partitions.reading import Partitions
from molcore_schemas import Dataset
from molcore_schemas.internal import Sides, partitions, side_facts, sides_of

if TYPE_CHECKING:
    from distributed import Future

SAMPLE_CASES = 250_000
FINDINGS_PER_CASE = 4
"""Where cases have more findings than this, the sample has fewer cases."""


@dataclass(frozen=True, eq=False)
class Holdout:
    """Which side each case is on.

    Attributes
    ----------
    placings : for each partition, a future of its `Dataset.placed`.
    start, notes : as in `Sides`.
    """

    placings: list[Future]
    start: str | None
    notes: list[str]


@dataclass(frozen=True, eq=False)
class Sample:
    """The cases of `whole` whose lots are below `share`."""

    dataset: Dataset
    share: float
    whole: Partitions

    @property
    def digest(self) -> str:
        """That of the whole."""
        return self.dataset.digest_of(self.whole.census.sums)


def place_holdout(data: Partitions) -> Holdout:
    if data.spec.split is None:
        return Holdout(data.cluster.map(_placed, data.parts), start=None, notes=[])
    # Under `split`, a case's side depends on the rest of its group, wherever that lies.
    facts = list(data.each("Splitting by time", side_facts))
    side = sides_of(data.spec, *map(np.concatenate, zip(*facts, strict=True)))
    ends = np.cumsum([len(hashes) for hashes, *_ in facts])[:-1]
    placings = [data.cluster.shared(masks) for masks in np.split(_masks(side), ends)]
    return Holdout(placings, side.start, side.notes)


def _placed(dataset: Dataset) -> np.ndarray:
    return _masks(sides_of(dataset.spec, *side_facts(dataset)))


def _masks(side: Sides) -> np.ndarray:
    return np.column_stack([side.train, side.test])


def draw_sample(data: Partitions, holdout: Holdout | None = None) -> Sample:
    """Draw a sample. Cases with nothing to teach are thinned out further, if they are many."""
    counts = data.census.counts
    wanted = int(os.environ.get("MOL_SAMPLE_CASES") or SAMPLE_CASES)
    wanted = max(wanted, 2 * (data.spec.model.sample or 0))
    n_findings = sum(counts[None, view, "findings"] for view in data.spec.views)
    most = wanted / max(1, n_findings / counts["cases"] / FINDINGS_PER_CASE)
    share = min(1.0, most / max(counts["informative"], 1))
    share_of_others = min(share, most / max(counts["cases"] - counts["informative"], 1))

    placings = holdout.placings if holdout else [None] * len(data.parts)
    parts = data.each("Sampling", _drawn, placings, share=share, share_of_others=share_of_others)
    dataset = replace(
        partitions.joined(list(parts)),
        conventions=data.conventions,
        problems=data.problems,
        warnings=data.warnings,
        n_skipped_cases=counts["skipped"],
    )
    return Sample(dataset, share, data)


def _drawn(
    dataset: Dataset, placed: np.ndarray | None, share: float, share_of_others: float
) -> Dataset:
    chosen = partitions.lots(dataset) < np.where(dataset.informative, share, share_of_others)
    return partitions.joined([dataset.with_facts(placed=placed)[chosen]])
