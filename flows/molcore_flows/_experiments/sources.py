"""Where an experiment's splits come from: a spec's data, simulated data, or CBIS-DDSM."""

from __future__ import annotations

import hashlib
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from molcore import Cases, MolError
from molcore.datasets import make_synthetic
from molcore.internal import group_split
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


@dataclass(frozen=True)
class SpecSource:
    """Each repeat is a random split of a spec's cases, by group."""

    spec_json: str
    digest: str
    test_share: float

    def identity(self) -> object:
        spec = self.spec
        # The digest ignores the order of rows, and the splits do not.
        order = hashlib.sha256("\n".join(self._dataset().keys).encode()).hexdigest()
        return [self.digest, order, spec.use_finding_grades, spec.seed, self.test_share]

    @property
    def spec(self) -> Spec:
        return Spec.model_validate_json(self.spec_json)

    def _dataset(self) -> Dataset:
        return _dataset(self.spec_json, self.digest)

    def examples(self) -> Dataset:
        return self._dataset()

    def split(self, repeat: int) -> tuple[Dataset, Dataset]:
        examples = self.examples()
        examples = examples[examples.informative]
        if len(examples) < 2 or examples.group_codes.max() < 1:
            raise MolError("Splitting needs graded cases in at least two groups.")
        rng = np.random.default_rng([self._dataset().spec.seed, repeat])
        train, test = group_split(examples.group_codes, self.test_share, rng)
        return examples[train], examples[test][examples[test].scorable]


@lru_cache(maxsize=2)
def _dataset(spec_json: str, digest: str) -> Dataset:
    spec = Spec.model_validate_json(spec_json)
    dataset = load_dataset(spec)
    if dataset.digest != digest:
        raise MolError("The data changed while the flow was running. Run it again.")
    return dataset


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
    arguments = spec.model_dump_json(), load_dataset(spec).digest, STAND_IN_TEST_SHARE
    return {"projection": _PerProjection(*arguments), "breast": _PerBreast(*arguments)}


@dataclass(frozen=True)
class _PerProjection(SpecSource):
    def examples(self) -> Dataset:
        examples = super().examples()
        return examples[examples.scorable]


@dataclass(frozen=True)
class _PerBreast(SpecSource):
    """Four views: masses and calcifications, each in the CC and in the MLO projection."""

    def identity(self) -> object:
        return [super().identity(), "per breast"]

    def examples(self) -> Dataset:
        projections = super().examples()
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
