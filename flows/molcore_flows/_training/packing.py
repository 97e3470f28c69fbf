"""What is stored with a trained model, and how a training is recognised again."""

import hashlib
import json
from typing import Any

import numpy as np
import pandas as pd

from molcore.errors import collected_warnings
from molcore.evaluation import profile
from molcore.internal import dump_estimator, sample
from molcore_flows._data import Data
from molcore_flows._fitting import Estimator
from molcore_flows._fitting.holdout import Split
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._models.bundle import Bundle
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

    pool = _pool_of_picks(dataset)

    def learned(records: Dataset) -> Dataset:
        rows = np.flatnonzero((records.ranks >= 0) | records.informative)
        return records[np.sort(rows[sample(len(rows), PROFILED_CASES, rng)])]

    some = learned(dataset)
    if pool.any():
        others = np.flatnonzero(pool & ~dataset.informative)
        n_others = min(max(FEWEST_OF_A_POOL, 4 * len(some)), PROFILED_CASES)
        is_profiled = dataset.keys.isin(some.keys)
        is_profiled[others[sample(len(others), n_others, rng)]] = True
        some = dataset[is_profiled]
    visits = None if dataset.recorded is None else learned(as_visits(dataset))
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


def _pool_of_picks(dataset: Dataset) -> np.ndarray:
    """If most graded cases were picked for experts, a mask of the cases that they were picked from.

    Picked cases are no sample, so only their pool shows what is usual. It ends with the last of
    them in each file, as later rows may have been added since, and recorded in another way.
    """
    asked = dataset.facts.asked
    if asked is None or dataset.spec.history or asked.sum() <= dataset.informative.sum() / 2:
        return np.zeros(len(dataset), bool)
    files = np.zeros(len(dataset)) if dataset.listed_in is None else dataset.listed_in.codes
    up_to_last = pd.Series(asked[::-1]).groupby(files[::-1]).cummax().to_numpy(bool)[::-1]
    return np.asarray(up_to_last & dataset.cases.counts().any(axis=1))


def fingerprint(data: Data, recipe: Recipe) -> str:
    """A hash that changes when the data, the meaning of the spec, or a version does."""
    spec = data.records.spec
    idle: dict[str, Any] = dict.fromkeys(IDLE_KEYS, True)
    idle["views"] = {view: {"data", "read"} for view in spec.views}
    meaning = spec.model_dump(mode="json", exclude=idle)
    text = json.dumps([data.digest, meaning, recipe.versions], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]
