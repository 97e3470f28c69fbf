"""The same cases with other values, as `--set COLUMN=VALUE` gives them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore import Cases, MolError
from molcore.errors import did_you_mean
from molcore.internal import Findings, with_findings
from molcore_schemas._checking.parsed import stacked
from molcore_schemas._columns import reader_of
from molcore_schemas._columns.base import TableFormat
from molcore_schemas._dataset import JOINT, Dataset, Timeline, moment_text
from molcore_schemas._hashing import row_hashes
from molcore_schemas._reading.cells import Cells
from molcore_schemas._spec.model import Spec, ViewSpec
from molcore_schemas._text import name_key


def with_values(
    dataset: Dataset, settings: Sequence[str], deciding: tuple[str, int] | None = None
) -> tuple[Dataset, list[str]]:
    """The changed cases, and each change in words. A value is read as a file's cell would be.

    A column changes in every finding that has it. In a wide table, a value makes a finding
    where there was none, and a finding that is left with no value goes. A single case with no
    such finding always gains one. A column of its `deciding` finding (a view and a row) changes
    there alone.
    """
    spec, cases, changes = dataset.spec, dataset.cases, []
    views = {v: Findings(cases.findings(v), cases.case_index(v)) for v in cases.views}
    for setting in settings:
        column, text = _column_and_text(setting, spec)
        value, own = _parsed(dataset, column, text), [v for v in views if column in views[v].table]
        if column not in spec.features_known_before:
            raise MolError(f"--set: {column!r} is read only from earlier cases.")
        own = [view for view in own if column in spec.shared or view not in spec.earlier_views]
        n_findings, where = sum(len(views[view].case) for view in own), ""
        alone = deciding and deciding[0] in own and column not in spec.shared and n_findings > 1
        if len(cases) == 1 and not n_findings:
            views[own[0]], where = _for_all(views, own[0], 1), f", in a new finding of {own[0]}"
        elif n_findings > 1 and column not in spec.shared:
            where = ", in the deciding finding" if alone else f", in {n_findings:,} findings"
        for view in own:
            if _goes_by_values(spec, view) and column in spec.views[view].features and not alone:
                views[view] = _for_all(views, view, len(cases))
            table, rows = views[view].table, np.arange(len(views[view].case))
            chosen = [(view, row) == deciding for row in rows] if alone else True
            old = (
                table[column].array
                if table[column].dtype in ("category", "str")
                else table[column].to_numpy()
            )
            new = pd.Series(stacked([old, value])[np.where(chosen, -1, rows)], table.index)
            views[view] = Findings(table.assign(**{column: new}), views[view].case)
        changes.append(f"{column} = {text.strip() or '(empty)'}{where}")
    for view in filter(lambda view: _goes_by_values(spec, view), cases.views):
        rows = np.flatnonzero(views[view].table[spec.views[view].features].notna().any(axis=1))
        views[view] = views[view].take(rows, views[view].case[rows])
    changed = with_findings(cases, views)
    new_row = pd.DataFrame({"file": ["--set"], "line": [0]}, index=[-1])
    origins = {view: pd.concat([rows, new_row]) for view, rows in dataset.origins.items()}
    return replace(dataset, cases=changed, origins=origins), changes


def _goes_by_values(spec: Spec, view: str) -> bool:
    """Whether a case has a finding of the view just where it has one of its values."""
    own = spec.views.get(view, ViewSpec())
    return bool(own and own.features) and not (own.data or own.present or own.where or own.earlier)


def _for_all(views: dict[str, Findings], view: str, n_cases: int) -> Findings:
    """With a finding, indexed -1, for each case that has none. It has the values of the case's
    other findings in the columns that they have too."""
    table, case = views[view].table, views[view].case
    lacking = np.setdiff1d(np.arange(n_cases), case)
    added = table.iloc[:0].reindex(lacking)
    for other in views.values():
        known = other.table.set_axis(other.case)[table.columns.intersection(other.table.columns)]
        added = added.fillna(known[~known.index.duplicated()].reindex(lacking))
    order = np.argsort(both := np.concatenate([case, lacking]), kind="stable")
    return Findings(pd.concat([table, added.set_axis([-1] * len(added))]), both).take(
        order, both[order]
    )


def _column_and_text(setting: str, spec: Spec) -> tuple[str, str]:
    """A column's own name may hold an equals sign, so each is tried in turn."""
    features = {name_key(name): name for name in spec.feature_names}
    for at in (i for i, character in enumerate(setting) if character == "="):
        if column := features.get(name_key(setting[:at])):
            return column, setting[at + 1 :]
    if "=" not in setting:
        raise MolError(f"--set takes COLUMN=VALUE, not {setting!r}.")
    name = setting.partition("=")[0]
    raise MolError(f"--set: {name!r} is not a feature.{did_you_mean(name, spec.feature_names)}")


def _parsed(dataset: Dataset, column: str, text: str) -> Any:
    """An array of the one value."""
    settings = dataset.spec.for_file(None)
    reader = reader_of(dataset.kinds[column])(
        *(column, settings.column(column), settings.markers(column)),
        *(TableFormat.of(settings.read, Path.cwd()), dataset.conventions.get(column)),
    )
    value, faults = reader.read(reader.translated(Cells(pa.array([text]))))
    broken = [rule for rule in reader.rules if not rule.holds(value)]
    if reason := next((found.fault for found in (*faults, *broken)), None):  # type: ignore[attr-defined]
        raise MolError(f"--set {column}={text}: {reason}.", code="bad-value")
    return value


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
