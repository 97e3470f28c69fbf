"""One cell of a comparison: one method on one split of one source of data."""

from __future__ import annotations

import hashlib
import json
import time
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from molcore import Cases, MolError
from molcore.datasets import make_synthetic
from molcore.errors import collected_warnings
from molcore.evaluation import all_scores
from molcore.internal import group_split
from molcore_flows._fitting.fitting import fit, training_sample, tune
from molcore_flows._fitting.recipe import Recipe
from molcore_plugins import load_registry
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import ModelSpec, load_records


class TrialData(Protocol):
    """Small enough to send to a worker, which reads or simulates the data itself."""

    def identity(self) -> Any: ...

    def split(self, repeat: int) -> tuple[Dataset, Dataset]:
        """The same training and test cases for every method."""


@dataclass(frozen=True)
class SpecSource:
    spec_json: str
    digest: str
    test_share: float

    def identity(self) -> Any:
        spec = Spec.model_validate_json(self.spec_json)
        # The digest ignores the order of rows, and the splits do not.
        order = hashlib.sha256("\n".join(self._dataset().keys).encode()).hexdigest()
        return [self.digest, order, spec.use_finding_grades, spec.seed, self.test_share]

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
    dataset = load_records(spec)
    if dataset.digest != digest:
        raise MolError("The data changed while the flow was running. Run it again.")
    return dataset


@dataclass(frozen=True)
class SyntheticSource:
    """Each repeat is a fresh draw of the paper's size, cut in half."""

    name: str
    single_view: float
    circle: str = "centred"

    def identity(self) -> Any:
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
        draws = map(self._draw, range(repeats))
        return float(np.mean([np.abs(d.bayes_grades - d.y)[len(d.y) // 2 :] for d in draws]))


@dataclass(frozen=True)
class Trial:
    source: TrialData
    settings: ModelSpec
    repeat: int
    n_folds: int
    context: str
    """The source's identity, the versions and the search space, computed once for all repeats."""

    def identity(self) -> Any:
        return ["all scores", self.context, self.settings.model_dump(), self.repeat, self.n_folds]

    def compute(self) -> dict[str, Any]:
        train, test = self.source.split(self.repeat)
        if not len(test):
            raise MolError("A test split has no graded case.")
        views = dict.fromkeys(train.cases.views)
        recipe = Recipe.resolve(self.settings, views, train.scale, self.repeat, load_registry())
        start = time.perf_counter()
        with collected_warnings():
            train = training_sample(recipe, train)
            choices = tune(recipe, train, self.n_folds)
            model = fit(recipe, choices, train)
            seconds = time.perf_counter() - start
            result = model.assess(test.cases)
        return {
            "losses": all_scores(result, test.ranks, recipe.loss),
            "seconds": seconds,
            "choices": str(choices),
        }


def trials(source: TrialData, settings: ModelSpec, repeats: range, n_folds: int) -> list[Trial]:
    train, _ = source.split(0)
    recipe = Recipe.resolve(
        settings, dict.fromkeys(train.cases.views), train.scale, 0, load_registry()
    )
    context = json.dumps([source.identity(), recipe.versions, recipe.search()], default=repr)
    return [Trial(source, settings, repeat, n_folds, context) for repeat in repeats]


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
