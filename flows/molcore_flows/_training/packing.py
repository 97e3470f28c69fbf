"""What is stored with a trained model, and how a training is recognised again."""

import hashlib
import json
from typing import Any

import numpy as np

from molcore.errors import collected_warnings
from molcore.evaluation import profile
from molcore.internal import dump_estimator, sample
from molcore_flows._data import Data
from molcore_flows._fitting import Estimator
from molcore_flows._fitting.holdout import Split
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._models.bundle import Bundle
from molcore_flows._picked import pool_of_picks
from molcore_schemas import Dataset
from molcore_schemas.internal import as_visits, grade_hashes, identity_hashes, pool_hashes

PROFILED_CASES = 50_000
FEWEST_OF_A_POOL = 2_000
"""So many of a pool show what is usual. All of it could take long, as pictures are embedded."""
IDLE_KEYS = ("data", "read", "worksheets", "answers", "notify", "accept", "report")
"""Keys of the spec that do not shape the model, except through the data that they lead to."""


def pack(
    scored: Estimator,
    served: Estimator,
    recipe: Recipe,
    parts: Split,
    calibration: dict[str, Any],
    share: float = 1.0,
) -> Bundle:
    """The model with all that is stored beside it.

    `scored` is the model of the training side, and `served` the one that grades new cases. `share`
    says how much of the data `parts` holds.
    """
    dataset = parts.dataset
    rng = np.random.default_rng(recipe.seed)
    pool = pool_of_picks(dataset)
    some = _profiled(dataset, pool, rng)
    visits = None if dataset.recorded is None else _profiled(as_visits(dataset), False, rng)
    test = parts.test.cases[sample(len(parts.test), PROFILED_CASES, rng)]
    with collected_warnings():
        usual = profile(
            scored,
            some.cases,
            some.ranks,
            unseen=scored.assess(test) if test else None,
            periods=some.periods,
            as_recorded=None if visits is None else (visits.cases, visits.ranks),
        )
    return Bundle(
        served,
        dataset.spec,
        trained_on=np.unique(identity_hashes(dataset)[parts.used]),
        grades_known=np.union1d(grade_hashes(dataset), pool_hashes(dataset[pool])),
        kinds=dataset.kinds,
        conventions=dataset.conventions,
        needs=recipe.needs,
        profile=usual,
        calibration=calibration,
        sampling={"share": share} if share < 1 else {},
        scored_files={} if served is scored else dump_estimator(scored),
    )


def _profiled(records: Dataset, pool: np.ndarray | bool, rng: np.random.Generator) -> Dataset:
    """The cases that show what is usual: the graded ones, and many more of the `pool`."""

    def some_of(cases: np.ndarray, most: int) -> np.ndarray:
        rows = np.flatnonzero(cases)
        return np.asarray(rows[sample(len(rows), min(most, PROFILED_CASES), rng)])

    is_graded = (records.ranks >= 0) | records.informative
    graded = some_of(is_graded, PROFILED_CASES)
    others = some_of(pool & ~is_graded, max(FEWEST_OF_A_POOL, 4 * len(graded)))
    return records[np.union1d(graded, others)]


def fingerprint(data: Data, recipe: Recipe) -> str:
    """A hash that changes when the data, the meaning of the spec, or a version does."""
    spec = data.records.spec
    idle: dict[str, Any] = dict.fromkeys(IDLE_KEYS, True)
    idle["views"] = {view: {"data", "read"} for view in spec.views}
    meaning = spec.model_dump(mode="json", exclude=idle)
    text = json.dumps([data.digest, meaning, recipe.versions], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]
