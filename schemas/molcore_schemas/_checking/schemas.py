"""The pandera schema of each table of a spec. Users get the very ones that loading enforces."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from molcore.internal import UNKNOWN
from molcore_schemas._checking.cells import OFF_SCALE
from molcore_schemas._checking.layout import Source, sources
from molcore_schemas._checking.part import Part, by_source, column_type, stacked
from molcore_schemas._columns.base import Rule
from molcore_schemas._dataset import Dataset
from molcore_schemas._spec.model import Spec
from molcore_schemas._text import value_key

if TYPE_CHECKING:
    from pandera.pandas import DataFrameSchema

    from molcore_schemas._dataset import Dataset

_NAMED = Rule("not_equal_to", ("",), "the case id is empty", "Fill it in.")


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
    tables = sources(found, graded=graded)
    top = "table of cases" if any(source.view == "cases" for source in tables) else "cases"
    return {s.view or top: _schema(s.view or top, _columns(found, s, kinds)) for s in tables}


def _columns(spec: Spec, source: Source, kinds: Mapping[str, str]) -> dict[str, _Column]:
    columns = {column: _Column("str", [_NAMED], True, nullable=False) for column in spec.case}
    for column in source.features:
        if name := kinds.get(column) or spec.column_spec(column).declared_type:
            kind = column_type(spec, column, name)
            columns[column] = _Column(kind.dtype, kind.rules, kind.coerce)
        else:
            columns[column] = _Column(None, [])
    for column in [*source.labels.values(), *source.grades.values()]:
        absent = [
            v for view in spec.views.values() if view.present == column for v in view.absent or ()
        ]
        others = [*spec.ungraded, *absent]
        others += [key for key in map(value_key, others) if isinstance(key, float)]  # type: ignore[misc]
        fault = f"the grade is not on the scale {spec.scale}"
        remedy = "Correct it, add it to `scale`, or list it under `ungraded`."
        columns[column] = _Column(
            "category", [Rule("isin", ([*spec.scale, *others],), fault, remedy)], True
        )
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


def check_tables(parts: list[Part], kinds: Mapping[str, str]) -> None:
    """Validate the parsed tables against their schemas, and report each failure by its line."""
    for own in by_source(parts):
        # A validation has a fixed cost, so files that have the same limits are checked as one.
        for _, alike in itertools.groupby(own, key=lambda part: part.spec.columns):
            _enforce(list(alike), kinds)
    for part in parts:
        _check_rows(part)


def _enforce(parts: list[Part], kinds: Mapping[str, str]) -> None:
    from pandera.config import ValidationDepth, config_context
    from pandera.errors import SchemaErrors

    columns = _columns(parts[0].spec, parts[0].source, kinds)
    schema = _schema(parts[0].source.view or "cases", columns)
    try:
        # Whatever the environment says: its switches may be meant for another program.
        with config_context(
            validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA
        ):
            schema.validate(_by_name(parts), lazy=True, inplace=True)
    except SchemaErrors as errors:
        for error in errors.schema_errors:
            column, passed = error.schema.name, error.check_output
            rule = next(rule for rule in columns[column].rules if rule.check == error.check.name)
            failed = passed.index[~passed.to_numpy(bool)].to_numpy()
            for part in parts:
                rows = failed[failed < len(part.frame)]
                failed = failed[len(rows) :] - len(part.frame)
                remedy = rule.remedy + _recoding(part, column, rule, rows)
                part.report(rows, column, rule.fault, remedy)


def _check_rows(part: Part) -> None:
    """What a schema cannot say of one column alone."""
    for column in set(part.spec.case) & set(part.source.features):  # the schema has the feature
        part.report((part.frame[f"case:{column}"] == "").to_numpy(), column, *_NAMED[2:])
    for view, column in part.source.grades.items():
        lost = ~part.frame[f"present:{view}"] & (part.frame[f"grade:{view}"] > UNKNOWN)
        remedy = "Fill in the finding's features, or clear its grade."
        part.report(lost.to_numpy(), column, f"view {view!r} has a grade but no finding", remedy)


def _by_name(parts: list[Part]) -> pd.DataFrame:
    """The parsed columns under their names in the spec, with grades in place of ranks."""
    spec, source = parts[0].spec, parts[0].source
    columns = {column: stacked(parts, f"case:{column}") for column in spec.case}
    columns |= {column: stacked(parts, f"feature:{column}") for column in source.features}
    roles = source.labels | {f"grade:{view}": column for view, column in source.grades.items()}
    grades = pd.Index([*spec.scale, "\0 any other text"], dtype=object)
    for column in dict.fromkeys(roles.values()):
        ranks = np.array([stacked(parts, role) for role in roles if roles[role] == column])
        codes = np.where(ranks.min(axis=0) == OFF_SCALE, len(grades) - 1, ranks.max(axis=0))
        columns[column] = pd.Series(pd.Categorical.from_codes(codes, grades, validate=False))
    return pd.DataFrame(columns, copy=False)


def _recoding(part: Part, column: str, rule: Rule, rows: np.ndarray) -> str:
    """Where a few unknown values fill many rows, they are probably codes."""
    if rule.check != "isin" or len(rows) < 5 or part.folder is None:
        return ""
    values = sorted(part.table.column(column).take(rows).unique().to_pylist())
    setting = part.setting(column, {"map": dict.fromkeys(values, "...")})
    return f" If these are the file's own codes, set {setting}." if len(values) <= 12 else ""
