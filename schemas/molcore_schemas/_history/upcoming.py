"""The case that each thing would have if it were looked at on some day."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from molcore import Cases, MolError
from molcore.internal import Findings
from molcore_schemas._dataset import JOINT, Dataset
from molcore_schemas._hashing import row_hashes
from molcore_schemas._timeline import Timeline, moment_text

OFTEN = 0.1
"""A feature changes if this share of the cases differ in it from their thing's case before."""
LAST_CASE = "last_case"


def upcoming(records: Dataset, on: Any, since: Any = None) -> tuple[Dataset, dict[str, str]]:
    """An ungraded case for each thing, and what is assumed of the features that change.

    A thing is taken to be as its records before `on` last describe it. With `since`, things that
    have had no case from then on are left out.
    """
    known = _known(records, on)
    thing = known.when.thing
    latest = np.flatnonzero(np.diff(thing, append=-1))
    if since is not None:
        latest = latest[known.when.end[latest] >= since]
    if not len(latest):
        period = "" if since is None else f" and from {moment_text(since)}"
        raise MolError(f"There is no case before {moment_text(on)}{period}, so no thing is known.")
    latest = latest[np.argsort(known.when[latest].names)]  # so the order of rows plays no part
    last, spec, assumed = known[latest], records.spec, {}
    shared = _last_known(known.when.shared, thing).iloc[latest]
    for column, values in known.when.shared.items():
        if column != spec.timing.at and _changes(values, thing):
            assumed[column] = "as it was last time"
            if values.dtype == "category":  # such as the kind of visit, which is not the thing's
                shared.loc[:, column] = usual = values.mode().iloc[0]
                assumed[column] = f"{usual}, its commonest value"
    views = {}
    for view, own in spec.views.items():
        table, case = last.cases.findings(view), last.cases.case_index(view)
        table = table.assign(**{column: shared[column].array[case] for column in shared})
        views[view] = Findings(_dated(table, spec.timing.at, on), case)
        for column in [] if own.earlier else own.features:
            if _changes(known.cases.findings(view)[column], thing[known.cases.case_index(view)]):
                assumed.setdefault(column, "as it was last time")
    names = last.when.things.astype(str).assign(**{spec.timing.at: moment_text(on)})
    ids, moments = pd.MultiIndex.from_frame(names), np.full(len(last), on)
    cases = Cases(views, ids, None, last.cases.types, last.cases.encoders, last.cases.pieces)
    carried = pd.DataFrame(
        {LAST_CASE: [moment_text(end) if end < on else "" for end in last.when.end]}
    )
    if known.carried is not None:
        carried = (
            _last_known(known.carried, thing).iloc[latest].reset_index(drop=True).assign(**carried)
        )
    return replace(
        last,
        cases=cases.with_extras(last.extras),
        own_low=np.zeros(len(last), np.int64),
        own_high=np.full(len(last), len(spec.scale) - 1),
        keys=pd.Index(list(map(JOINT.join, ids)), dtype="str"),
        timeline=Timeline(last.when.things, moments, moments, _dated(shared, spec.timing.at, on)),
        carried=carried,
    ), assumed


def _known(records: Dataset, on: Any) -> Dataset:
    """The cases before `on`, by thing and moment. A thing with none has its first planned one."""
    when, ids = records.when, row_hashes([pd.array(records.keys, "str")], len(records))
    order = np.lexsort((ids, when.end, when.thing))
    is_first = np.diff(when.thing[order], prepend=-1) > 0
    planned = (records.bounds[0] < records.bounds[1])[order]
    return records[order[(when.end[order] < on) | (is_first & planned)]]


def _last_known(table: pd.DataFrame, thing: np.ndarray) -> pd.DataFrame:
    return table.groupby(thing).ffill() if table.shape[1] else table


def _changes(values: pd.Series, thing: np.ndarray) -> bool:
    filled = values.notna().to_numpy()
    codes, again = pd.factorize(values[filled])[0], np.diff(thing[filled]) == 0
    return bool((np.diff(codes)[again] != 0).sum() > OFTEN * again.sum())


def _dated(table: pd.DataFrame, at: str, on: Any) -> pd.DataFrame:
    return table.assign(**{at: np.full(len(table), on)}) if at in table else table
