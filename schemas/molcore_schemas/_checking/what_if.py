"""The same cases with other values, as `--set COLUMN=VALUE` gives them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore import MolError
from molcore.errors import did_you_mean
from molcore.internal import Findings, with_findings
from molcore_schemas._checking.parsed import stacked
from molcore_schemas._columns import reader_of
from molcore_schemas._columns.base import TableFormat
from molcore_schemas._dataset import Dataset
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
