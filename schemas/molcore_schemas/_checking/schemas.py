"""The pandera schema of each table of a spec. Users get the very ones that loading enforces."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from molcore_schemas._checking.layout import Layout, layouts
from molcore_schemas._checking.parsed import ParsedTable
from molcore_schemas._columns import reader_of
from molcore_schemas._columns.base import CellReader, Rule
from molcore_schemas._dataset import Dataset
from molcore_schemas._spec.model import Spec
from molcore_schemas._text import value_key

if TYPE_CHECKING:
    from pandera.pandas import DataFrameSchema

_NAMED = Rule("not_equal_to", ("",), "", "")


class _Column(NamedTuple):
    dtype: Any
    rules: list[Rule]
    coerce: bool = False
    nullable: bool = True


def table_schemas(spec: Spec | Dataset, *, graded: bool = True) -> dict[str, DataFrameSchema]:
    """A pandera schema for each table: the ones that `load_dataset` enforces on parsed cells.

    A schema has the table's ids, features and grades under their names in the spec, each with a
    dtype and pandera's built-in checks, so it can be exported with `to_yaml` or `to_json`.
    What needs several rows or tables, such as a finding having a case, is not in it.

    Parameters
    ----------
    spec : Spec or Dataset
        A feature whose type a spec does not declare gets no dtype. A dataset knows all types.
    graded : bool
        False leaves out the columns of grades, as for new cases.

    Returns
    -------
    dict
        Keyed by view for its own table of findings, and by "cases" for the table of cases.
    """
    kinds, found = (spec.kinds, spec.spec) if isinstance(spec, Dataset) else ({}, spec)
    assert isinstance(found, Spec)
    tables = layouts(found, graded=graded)
    top = "table of cases" if any(layout.view == "cases" for layout in tables) else "cases"
    return {s.view or top: _schema(s.view or top, _columns(found, s, kinds)) for s in tables}


def _columns(spec: Spec, layout: Layout, kinds: Mapping[str, str]) -> dict[str, _Column]:
    columns = {column: _Column("str", [_NAMED], True, nullable=False) for column in spec.case}
    for column in layout.features:
        if name := kinds.get(column) or spec.column_spec(column).declared_type:
            kind = reader_of(name)(column, spec.column_spec(column))
            columns[column] = _Column(kind.dtype, kind.rules, kind.coerce)
        else:
            columns[column] = _Column(None, [])
    for column in [*layout.labels.values(), *layout.grades.values()]:
        absent = [
            v for view in spec.views.values() if view.present == column for v in view.absent or ()
        ]
        others = [*spec.ungraded, *absent]
        others += [key for key in map(value_key, others) if isinstance(key, float)]  # type: ignore[misc]
        on_scale = Rule("isin", ([*spec.scale, *others],), "", "")
        columns[column] = _Column("category", [on_scale], True)
    return columns


def _schema(name: str, columns: dict[str, _Column]) -> DataFrameSchema:
    import pandera.pandas as pa

    return pa.DataFrameSchema(
        {
            column: pa.Column(
                own.dtype,
                [getattr(pa.Check, rule.check)(*rule.arguments) for rule in own.rules],
                nullable=own.nullable,
                coerce=own.coerce,
            )
            for column, own in columns.items()
        },
        name=name,
    )


def enforce(own: ParsedTable, readers: list[CellReader]) -> None:
    """Validate the table's values against its schema, and report each failure by its line."""
    doubted = [r for r in readers if not all(rule.holds(own.values[r.column]) for rule in r.rules)]
    if not doubted:
        return
    from pandera.config import ValidationDepth, config_context
    from pandera.errors import SchemaErrors

    columns = {reader.column: _Column(reader.dtype, reader.rules) for reader in doubted}
    frame = pd.DataFrame({column: own.values[column] for column in columns}, copy=False)
    try:
        # Whatever the environment says: its switches may be meant for another program.
        depth = ValidationDepth.SCHEMA_AND_DATA
        with config_context(validation_enabled=True, validation_depth=depth):
            _schema(own.table.file, columns).validate(frame, lazy=True, inplace=True)
    except SchemaErrors as errors:
        for error in errors.schema_errors:
            column, passed = error.schema.name, error.check_output
            rule = next(rule for rule in columns[column].rules if rule.check == error.check.name)
            rows = np.isin(frame.index, passed.index[~passed.to_numpy(bool)])
            remedy = rule.remedy + (recoding(own, column, rows) if rule.check == "isin" else "")
            own.report(rows, column, rule.fault, remedy, "not-allowed")


def recoding(own: ParsedTable, column: str, rows: np.ndarray) -> str:
    """Where a few unknown values fill many rows, they are probably codes."""
    if rows.sum() < 5 or own.places is not None:
        return ""
    values = sorted(own.raw(column).text.filter(rows).unique().to_pylist())
    setting = own.setting(column, {"map": dict.fromkeys(values, "...")})
    return f" If these are the file's own codes, set {setting}." if len(values) <= 12 else ""
