"""CBIS-DDSM in the two forms that the paper gave INbreast, which is not available."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from molcore import Cases
from molcore_flows._comparing.trials import SpecSource
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import load_records

TEST_SHARE = 0.25
_FEATURES = {"mass": ["mass shape", "mass margins"], "calc": ["calc type", "calc distribution"]}


def stand_ins(folder: Path) -> dict[str, SpecSource]:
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
        for view, features in _FEATURES.items()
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
    arguments = spec.model_dump_json(), load_records(spec).digest, TEST_SHARE
    return {"projection": _PerProjection(*arguments), "breast": _PerBreast(*arguments)}


@dataclass(frozen=True)
class _PerProjection(SpecSource):
    def examples(self) -> Dataset:
        examples = super().examples()
        return examples[examples.scorable]


@dataclass(frozen=True)
class _PerBreast(SpecSource):
    """Four views: masses and calcifications, each in the CC and in the MLO projection."""

    def identity(self) -> Any:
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
