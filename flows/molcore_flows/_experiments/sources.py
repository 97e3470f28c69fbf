"""Where an experiment's splits come from: a spec's data, simulated data, or CBIS-DDSM."""

from __future__ import annotations

import hashlib
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from molcore import Cases, MolError
from molcore.datasets import make_synthetic
from molcore_flows._experiments.splits import RandomSplits, Splits, shared_cases
from molcore_schemas import Dataset, Spec, load_dataset

STAND_IN_TEST_SHARE = 0.25
_STAND_IN_FEATURES = {
    "mass": ["mass shape", "mass margins"],
    "calc": ["calc type", "calc distribution"],
}


class Source(Protocol):
    """It is small enough to send to a worker, which reads or simulates the data itself."""

    def identity(self) -> object:
        """All that the splits depend on, as JSON values."""

    def split(self, repeat: int) -> tuple[Dataset, Dataset]:
        """Training and test cases, which are the same for every arm."""


class Pinned(NamedTuple):
    """A spec for a worker to read, and the digest that its data must still have."""

    spec_json: str
    digest: str

    @classmethod
    def of(cls, spec: Spec, dataset: Dataset) -> Pinned:
        return cls(spec.json_with_secrets(), dataset.digest)


@dataclass(frozen=True)
class SpecSource:
    """The cases of the spec at the place `own`. It is tested on cases that all `specs` have.

    The first spec's seed draws the splits, so every one of them gets the same.
    """

    specs: tuple[Pinned, ...]
    splits: Splits
    own: int = 0

    def identity(self) -> object:
        examples = self._all_examples()
        # A digest ignores the order of rows, and the splits do not.
        keys = "\n".join([*shared_cases(examples).keys, *examples[self.own].keys])
        return [
            self.specs[self.own].digest,
            hashlib.sha256(keys.encode()).hexdigest(),
            self.spec.model_dump(mode="json", include={"use_finding_grades", "columns"}),
            self._seed,
            repr(self.splits),
        ]

    @property
    def spec(self) -> Spec:
        return _datasets(self.specs)[self.own].spec

    def split(self, repeat: int) -> tuple[Dataset, Dataset]:
        examples = self._all_examples()
        shared = shared_cases(examples)
        held_out = self.splits.held_out(shared, repeat, np.random.default_rng([self._seed, repeat]))
        own = examples[self.own]
        return self.splits.sides(own[own.informative], shared[held_out])

    @property
    def _seed(self) -> int:
        return _datasets(self.specs)[0].spec.seed

    def _all_examples(self) -> list[Dataset]:
        return [self._examples(dataset) for dataset in _datasets(self.specs)]

    def _examples(self, dataset: Dataset) -> Dataset:
        return dataset


@lru_cache(maxsize=2)
def _datasets(specs: tuple[Pinned, ...]) -> list[Dataset]:
    datasets = [load_dataset(Spec.model_validate_json(each.spec_json)) for each in specs]
    if [dataset.digest for dataset in datasets] != [each.digest for each in specs]:
        raise MolError("The data changed while the flow was running. Run it again.")
    return datasets


@dataclass(frozen=True)
class SyntheticSource:
    """Each repeat is a fresh draw of the paper's size, cut in half."""

    name: str
    single_view: float
    circle: str = "centred"

    def identity(self) -> object:
        return asdict(self)

    def _draw(self, repeat: int) -> Any:
        return make_synthetic(
            self.name, single_view=self.single_view, circle=self.circle, random_state=repeat
        )

    def split(self, repeat: int) -> tuple[Dataset, Dataset]:
        data = self._draw(repeat)
        examples = Dataset.from_cases(data.cases, data.y - 1, data.y - 1, data.scale)
        train, test = np.array_split(np.arange(len(examples)), 2)
        return examples[train], examples[test]

    def floor(self, repeats: int) -> float:
        """The MAE of the Bayes rule on the test halves of the first repeats."""
        errors = []
        for data in map(self._draw, range(repeats)):
            errors.append(np.abs(data.bayes_grades - data.y)[len(data.y) // 2 :])
        return float(np.mean(errors))


def stand_ins(folder: Path) -> dict[str, SpecSource]:
    """CBIS-DDSM in the two forms that the paper gave INbreast, which is not available."""
    folder = folder / "cbis_ddsm" if (folder / "cbis_ddsm").is_dir() else folder
    views = {
        view: {
            "data": [
                folder.absolute() / f"{view}_case_description_{part}_set.csv"
                for part in ("train", "test")
            ],
            "features": [*features, "subtlety", "breast density"],
            "grade": "assessment",
        }
        for view, features in _STAND_IN_FEATURES.items()
    }
    spec = Spec.model_validate(
        {
            "name": "cbis-ddsm",
            "case": ["patient_id", "left or right breast", "image view"],
            "group": "patient_id",
            "scale": [1, 2, 3, 4, 5],
            "ungraded": [0],
            "use_finding_grades": False,
            "views": views,
        }
    )
    arguments = (Pinned.of(spec, load_dataset(spec)),), RandomSplits(STAND_IN_TEST_SHARE)
    return {"projection": _PerProjection(*arguments), "breast": _PerBreast(*arguments)}


@dataclass(frozen=True)
class _PerProjection(SpecSource):
    def _examples(self, dataset: Dataset) -> Dataset:
        return dataset[dataset.scorable]


@dataclass(frozen=True)
class _PerBreast(SpecSource):
    """Four views: masses and calcifications, each in the CC and in the MLO projection."""

    def identity(self) -> object:
        return [super().identity(), "per breast"]

    def _examples(self, projections: Dataset) -> Dataset:
        cases = projections.cases
        breast, _ = cases.ids.droplevel(-1).factorize()
        angle = cases.ids.get_level_values(-1)
        tables: dict[str, pd.DataFrame] = {}
        for view in cases.views:
            owner = cases.case_index(view)
            table = cases.findings(view).assign(breast=breast[owner])
            tables |= {f"{view} {name}": table[angle[owner] == name] for name in sorted(set(angle))}
        frame = pd.DataFrame(
            {"low": projections.bounds[0], "high": projections.bounds[1], "group": cases.groups}
        )
        worst = frame.groupby(breast).max()
        breasts = Cases.from_findings(
            tables, "breast", np.arange(len(worst)), groups=worst["group"]
        )
        examples = Dataset.from_cases(
            breasts, worst["low"].to_numpy(), worst["high"].to_numpy(), projections.scale
        )
        return examples[examples.scorable]
