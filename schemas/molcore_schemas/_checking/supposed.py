"""Cases that are not on record: the same ones with other values, as `--set` asks."""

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
from molcore_schemas._dataset import Dataset
from molcore_schemas._spec.model import Spec

NEW_LABEL = -1
"""The label of a finding that `--set` adds."""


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
    return not (view.has_table or view.present or view.where or view.earlier)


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
