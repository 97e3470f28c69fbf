"""A worklist: the riskiest cases first, each with the reason in words."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from molcore import Assessment, MolError
from molcore.errors import collected_warnings
from molcore.internal import UNKNOWN
from molcore_flows._models.bundle import Bundle
from molcore_flows._models.predicting import DECIMALS, case_table
from molcore_flows._predicting.reasons import Reasons
from molcore_schemas import Dataset
from molcore_schemas.internal import name_key


def check_top(top: int | None) -> None:
    if top is not None and top < 1:
        raise MolError(f"--top must be 1 or more, not {top}.")


def severe_rank(bundle: Bundle) -> int:
    """What the model's report calls severe. An older model has it as the worst grade."""
    return int(bundle.calibration.get("severe_rank", len(bundle.spec.scale) - 1))


def worklist(bundle: Bundle, result: Assessment, dataset: Dataset, top: int | None) -> pd.DataFrame:
    """A case whose grade is withheld comes first, as it could be the worst of all."""
    risk = result.decisions.get("risk", result.proba[:, severe_rank(bundle) :].sum(axis=1))
    withheld = (result.ranks == UNKNOWN) & ~np.isnan(risk)
    expected = result.proba @ np.arange(len(result.scale))
    rows = np.lexsort((-expected, -risk.round(DECIMALS), ~withheld))[:top]
    with collected_warnings():  # they have been given of all cases
        some = bundle.estimator.assess(dataset.cases[rows])
    some = replace(some, decisions={name: own[rows] for name, own in result.decisions.items()})
    reasons = Reasons(bundle.estimator, some, dataset[rows], dataset.cases).in_words()
    decisions = {"risk": risk, "reason": np.empty(len(risk), object)} | result.decisions
    table = case_table(replace(result, decisions=decisions), dataset).iloc[rows]
    table = table.assign(reason=reasons)
    table.insert(len(table.columns) - 1, "driver", table.pop("driver"))
    return _with_carried(table, dataset, rows)


def _with_carried(table: pd.DataFrame, dataset: Dataset, rows: np.ndarray) -> pd.DataFrame:
    """They follow the ids. One that is named like a column of ours gets "case_" in front."""
    ids, taken = set(map(name_key, dataset.cases.ids.names)), set(map(name_key, table))
    for name, cells in () if dataset.carried is None else dataset.carried.items():
        if name_key(name) not in ids:
            heading = f"case_{name}" if name_key(name) in taken else name
            table.insert(list(table).index("grade"), heading, cells.array[rows])
    return table.reset_index(drop=True)
