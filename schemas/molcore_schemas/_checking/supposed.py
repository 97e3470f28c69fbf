"""Cases that are not on record: the same with other values, or a thing's next one on some day."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore import MolError
from molcore.columns import Cells
from molcore.errors import did_you_mean
from molcore.internal import (
    Array,
    FeatureTable,
    Findings,
    array_of,
    concat_arrays,
    name_key,
    with_findings,
)
from molcore_schemas._checking.schemas import broken_rules
from molcore_schemas._dataset import JOINT, Dataset, Moment, Timeline, moment_text
from molcore_schemas._hashing import key_hashes
from molcore_schemas._spec.model import Spec

NEW_LABEL = -1
"""The label of a finding that `--set` adds."""
OFTEN = 0.1
"""A feature changes if this share of the cases differ in it from their thing's case before."""
LAST_CASE = "last_case"
_AS_LAST_TIME = "as it was last time"


def with_values(
    dataset: Dataset, settings: Sequence[str], deciding: tuple[str, int] | None = None
) -> tuple[Dataset, list[str]]:
    """Apply each `--set COLUMN=VALUE`. Returns the changed cases, and each change in words.

    A value is read as a file's cell would be, and a column changes in every finding that has it.
    In a wide table, a value makes a finding where there was none, and a finding that is left with
    no value goes. A single case with no such finding always gains one. A column of its `deciding`
    finding (a view and a row) changes there alone.
    """
    spec = dataset.spec
    views = {
        view: Findings(findings.features, findings.case)
        for view, findings in dataset.cases.by_view.items()
    }
    changes = []
    for setting in settings:
        column, text = _column_and_text(setting, spec)
        value = _parsed(dataset, column, text)
        if column not in spec.features_known_before:
            raise MolError(f"--set: {column!r} is read only from earlier cases.")
        where = _set_column(dataset, views, column, value, deciding)
        changes.append(f"{column} = {text.strip() or '(empty)'}{where}")
    for view, findings in views.items():
        if _goes_by_values(spec, view):
            rows = np.flatnonzero(findings.table[spec.views[view].features].notna().any(axis=1))
            views[view] = findings.take(rows, findings.case[rows])
    new_row = pd.DataFrame({"file": ["--set"], "line": [0]}, index=[NEW_LABEL])
    origins = {view: pd.concat([rows, new_row]) for view, rows in dataset.origins.items()}
    return replace(dataset, cases=with_findings(dataset.cases, views), origins=origins), changes


def _set_column(
    dataset: Dataset,
    views: dict[str, Findings],
    column: str,
    value: Array,
    deciding: tuple[str, int] | None,
) -> str:
    """Change one column in `views`. Returns the words that say where, if any are needed."""
    spec = dataset.spec
    is_shared = column in spec.shared
    holders = [
        view
        for view, findings in views.items()
        if column in findings.features.names and (is_shared or view not in spec.earlier_views)
    ]
    n_findings = sum(len(views[view].case) for view in holders)
    in_several = n_findings > 1 and not is_shared
    if in_several and deciding and deciding[0] in holders:
        view, row = deciding
        is_deciding = np.arange(len(views[view].case)) == row
        views[view] = _with_value(views[view], column, value, is_deciding)
        return ", in the deciding finding"

    where = f", in {n_findings:,} findings" if in_several else ""
    if len(dataset) == 1 and not n_findings:
        views[holders[0]] = _with_a_finding_each(views, holders[0], n_cases=1)
        where = f", in a new finding of {holders[0]}"
    for view in holders:
        if _goes_by_values(spec, view) and column in spec.views[view].features:
            views[view] = _with_a_finding_each(views, view, n_cases=len(dataset))
        views[view] = _with_value(views[view], column, value, np.ones(len(views[view].case), bool))
    return where


def _with_value(findings: Findings, column: str, value: Array, chosen: np.ndarray) -> Findings:
    """Put the one entry of `value` into the `chosen` rows of a column."""
    table = findings.table
    old_and_new = concat_arrays([array_of(table[column]), value])
    cells = old_and_new[np.where(chosen, len(table), np.arange(len(table)))]
    changed = table.assign(**{column: pd.Series(cells, index=table.index)})
    return Findings(FeatureTable.of(changed), findings.case)


def _goes_by_values(spec: Spec, name: str) -> bool:
    """Whether a case has a finding of the view just where it has one of its values."""
    view = spec.views.get(name)
    if view is None or not view.features:
        return False
    return not (view.data or view.present or view.where or view.earlier)


def _with_a_finding_each(views: dict[str, Findings], view: str, n_cases: int) -> Findings:
    """Add a finding to each case that has none in this view.

    It has the values of the case's other findings, in the columns that they have too.
    """
    table = views[view].table
    lacking = np.setdiff1d(np.arange(n_cases), views[view].case)
    added = table.iloc[:0].reindex(lacking)
    for other in views.values():
        known = other.table.set_axis(other.case)[table.columns.intersection(other.table.columns)]
        added = added.fillna(known[~known.index.duplicated()].reindex(lacking))
    both = pd.concat([table, added.set_axis(np.full(len(added), NEW_LABEL))])
    case = np.concatenate([views[view].case, lacking])
    return Findings.sorted_by_case(FeatureTable.of(both), case)


def _column_and_text(setting: str, spec: Spec) -> tuple[str, str]:
    """Split COLUMN=VALUE. A column's own name may hold an equals sign, so each is tried in turn."""
    if "=" not in setting:
        raise MolError(f"--set takes COLUMN=VALUE, not {setting!r}.")
    features = {name_key(name): name for name in spec.feature_names}
    for at, character in enumerate(setting):
        if character == "=" and name_key(setting[:at]) in features:
            return features[name_key(setting[:at])], setting[at + 1 :]
    name = setting.partition("=")[0]
    raise MolError(f"--set: {name!r} is not a feature.{did_you_mean(name, spec.feature_names)}")


def _parsed(dataset: Dataset, column: str, text: str) -> Array:
    """Read the text as a cell of this column. Returns an array of the one value."""
    settings = dataset.spec.for_file(None)
    reader = settings.reader(
        column,
        dataset.kinds[column],
        format=settings.table_format(Path.cwd()),
        convention=dataset.conventions.get(column),
    )
    value, faults = reader.read(reader.translated(Cells(pa.array([text]))))
    reasons = [found.fault for found in faults]
    reasons += [broken.rule.fault for broken in broken_rules(reader, value)]
    if reasons:
        raise MolError(f"--set {column}={text}: {reasons[0]}.", code="bad-value")
    return value


def upcoming(
    records: Dataset, on: Moment, since: Moment | None = None
) -> tuple[Dataset, dict[str, str]]:
    """Make an ungraded case for each thing, and say what is assumed of the features that change.

    A thing is taken to be as its records before `on` last describe it. With `since`, things that
    have had no case from then on are left out.
    """
    spec = records.spec
    known = _known_before(records, on)
    latest = _latest_of_each_thing(known, on, since)
    last = known[latest]
    shared, assumed = _assumed_shared_features(known, latest)
    for column in _changing_features(known):
        assumed.setdefault(column, _AS_LAST_TIME)

    views = {}
    for view in spec.views:
        case = last.cases.case_index(view)
        of_cases = {column: shared[column].array[case] for column in shared}
        table = last.cases.findings(view).assign(**of_cases)
        views[view] = Findings(_dated(table, spec.timing.at, on), case)
    names = last.when.things.astype(str).assign(**{spec.timing.at: moment_text(on)})
    ids = pd.MultiIndex.from_frame(names)
    cases = last.cases.like(views, ids, groups=None).with_extras(last.extras)

    last_cases = [moment_text(end) if end < on else "" for end in last.when.end]
    carried = pd.DataFrame(index=range(len(last)))
    if known.carried is not None:
        carried = _filled_forward(known.carried, known).iloc[latest].reset_index(drop=True)
    moments = np.full(len(last), on)
    dataset = replace(last, cases=cases).with_facts(
        keys=pd.Index([JOINT.join(parts) for parts in ids], dtype="str"),
        own_low=np.zeros(len(last), np.int64),
        own_high=np.full(len(last), len(spec.scale) - 1),
        timeline=Timeline(last.when.things, moments, moments, _dated(shared, spec.timing.at, on)),
        carried=carried.assign(**{LAST_CASE: last_cases}),
    )
    return dataset, assumed


def _known_before(records: Dataset, on: Moment) -> Dataset:
    """The cases before `on`, by thing and moment. A thing with none has its first planned one."""
    when = records.when
    order = np.lexsort((key_hashes(records.keys), when.end, when.thing))
    is_first = np.diff(when.thing[order], prepend=-1) > 0
    low, high = records.bounds
    is_planned = (low < high)[order]
    return records[order[(when.end[order] < on) | (is_first & is_planned)]]


def _latest_of_each_thing(known: Dataset, on: Moment, since: Moment | None) -> np.ndarray:
    """Their positions, sorted by the things' names, so that the order of rows plays no part."""
    latest = np.flatnonzero(np.diff(known.when.thing, append=-1))
    if since is not None:
        latest = latest[known.when.end[latest] >= since]
    if not len(latest):
        period = "" if since is None else f" and from {moment_text(since)}"
        raise MolError(f"There is no case before {moment_text(on)}{period}, so no thing is known.")
    return latest[np.argsort(known.when[latest].names)]


def _assumed_shared_features(
    known: Dataset, latest: np.ndarray
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The shared features of each thing's next case, and in words what is assumed of them."""
    every = known.when.shared.frame
    shared = _filled_forward(every, known).iloc[latest]
    assumed = {}
    for column, values in every.items():
        if column == known.spec.timing.at or not _changes(values, known.when.thing):
            continue
        if values.dtype == "category":  # such as the kind of visit, which is not the thing's
            commonest = values.mode().iloc[0]
            shared.loc[:, column] = commonest
            assumed[column] = f"{commonest}, its commonest value"
        else:
            assumed[column] = _AS_LAST_TIME
    return shared, assumed


def _changing_features(known: Dataset) -> list[str]:
    """The features of a case's own findings that often change from one case to the next."""
    found = []
    for name, view in known.spec.views.items():
        if not view.earlier:
            table = known.cases.findings(name)
            thing = known.when.thing[known.cases.case_index(name)]
            found += [column for column in view.features if _changes(table[column], thing)]
    return found


def _filled_forward(table: pd.DataFrame, known: Dataset) -> pd.DataFrame:
    """Give each empty cell the last value that its thing had."""
    return table.groupby(known.when.thing).ffill() if table.shape[1] else table


def _changes(values: pd.Series, thing: np.ndarray) -> bool:
    is_filled = values.notna().to_numpy()
    codes, _ = pd.factorize(values[is_filled])
    is_same_thing = np.diff(thing[is_filled]) == 0
    n_changes = np.count_nonzero(np.diff(codes)[is_same_thing])
    return bool(n_changes > OFTEN * is_same_thing.sum())


def _dated(table: pd.DataFrame, at: str, on: Moment) -> FeatureTable:
    if at in table:
        table = table.assign(**{at: np.full(len(table), on)})
    return FeatureTable.of(table)
