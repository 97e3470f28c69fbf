"""The sample that stands for partitioned data wherever one process must hold the cases."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from molcore.errors import Notice
from molcore_flows._loading import noting_skips
from molcore_flows._partitions.cluster import cluster_for
from molcore_flows._partitions.reading import Partitioned, read_partitions
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import Sides, partitions, side_facts, sides_of

FINDINGS_PER_CASE = 4
"""Where cases have more findings than this, the sample has fewer cases."""


def sample_cases() -> int:
    return int(os.environ.get("MOL_SAMPLE_CASES") or 250_000)


@dataclass(frozen=True, eq=False)
class DatasetSample(Dataset):
    """The cases of `whole` whose lots are below `share`. Its digest is that of the whole.

    Attributes
    ----------
    placings : for each partition, a future of its `Dataset.placed`.
    side : the notes and the start of the whole's holdout.
    """

    whole: Any = None
    share: float = 1.0
    placings: list[Any] = field(default_factory=list)
    side: Any = None

    @cached_property
    def digest(self) -> str:
        return self.digest_of(self.whole.census.sums)

    def plain(self) -> Dataset:
        return Dataset(**{own.name: getattr(self, own.name) for own in fields(Dataset)})


def validated_on(dask: str, spec: Spec) -> tuple[Dataset, Counter[Any]]:
    """For `mol validate`: the sample, and the `grade_counts` of all cases."""
    with cluster_for(dask) as cluster:
        assert cluster
        sample = sample_of(data := read_partitions(cluster, spec), spec, placed=False)
    if len(sample) < data.census.counts["cases"]:
        words = f"All rows are checked. The table of columns describes {len(sample):,} cases."
        sample.warnings.append(Notice(words, "sampled"))
    return noting_skips(sample, "skipped"), data.census.counts


def sample_of(data: Partitioned, spec: Spec, placed: bool = True) -> DatasetSample:
    """Cases with nothing to teach are thinned out further, if there are many."""
    counts, most = data.census.counts, max(sample_cases(), 2 * (spec.model.sample or 0))
    size = sum(counts[None, view, "findings"] for view in spec.views) / counts["cases"]
    cases, useful = most / max(1, size / FINDINGS_PER_CASE), counts["informative"]
    share, of_others = (min(1.0, cases / max(n, 1)) for n in (useful, counts["cases"] - useful))
    placings, side = _placings(data, spec) if placed else ([None] * len(data.parts), None)
    parts = data.each("Sampling", _drawn, placings, share=share, of_others=min(share, of_others))
    sample = replace(
        partitions.joined(list(parts)),
        conventions=data.conventions,
        problems=data.problems,
        warnings=data.warnings,
        n_skipped_cases=counts["skipped"],
    )
    own = {each.name: getattr(sample, each.name) for each in fields(Dataset)}
    return DatasetSample(**own, whole=data, share=share, placings=placings, side=side)


def _placings(data: Partitioned, spec: Spec) -> tuple[list[Any], Sides]:
    """Under `split`, a case's side depends on the rest of its group, wherever that lies."""
    if spec.split is None:
        return data.cluster.map(_placed, data.parts), Sides(np.empty(0), np.empty(0))
    facts = list(data.each("Splitting by time", side_facts))
    side = sides_of(spec, *map(np.concatenate, zip(*facts, strict=True)))
    ends = np.cumsum([len(own[0]) for own in facts])[:-1]
    masks = np.split(np.column_stack([side.train, side.test]), ends)
    return list(map(data.cluster.shared, masks)), side


def _placed(dataset: Dataset) -> np.ndarray:
    side = sides_of(dataset.spec, *side_facts(dataset))
    return np.column_stack([side.train, side.test])


def _drawn(dataset: Dataset, placed: np.ndarray | None, share: float, of_others: float) -> Dataset:
    chosen = partitions.lots(dataset) < np.where(dataset.informative, share, of_others)
    return partitions.joined([replace(dataset, placed=placed)[chosen]])
