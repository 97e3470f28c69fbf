"""The pandera schema of each table of a spec. Users get the very ones that loading enforces."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from molcore.columns import ColumnReader, Rule
from molcore.internal import UNKNOWN, Array, value_key
from molcore_schemas._checking.layouts import Layout, layouts
from molcore_schemas._checking.parsed import ParsedTable, Source
from molcore_schemas._dataset import Dataset
from molcore_schemas._spec.model import Spec

if TYPE_CHECKING:
    from pandera.pandas import Check, DataFrameSchema

_NAMED = Rule("not_equal_to", ("",), "the case id is empty", "Fill it in.")
# pandera's predicates for these use only operators, so they need no Series.
_COMPARISONS = frozenset({"in_range", "greater_than_or_equal_to", "less_than_or_equal_to"})

_of_frames: WeakKeyDictionary[Layout, DataFrameSchema] = WeakKeyDictionary()
"""A loaded model keeps its layouts, and so the schemas for the frames that it is given."""


class Failure(NamedTuple):
    """The rows, as a mask, in which a column breaks a rule."""

    column: str
    rule: Rule
    rows: np.ndarray


class _Column(NamedTuple):
    """One column of a schema, as plain data."""

    dtype: str | None
    rules: Sequence[Rule] = ()
    coerce: bool = False
    nullable: bool = True


def table_schemas(spec: Spec | Dataset, *, graded: bool = True) -> dict[str, DataFrameSchema]:
    """A pandera schema for each table: the ones that `load_dataset` enforces on parsed cells.

    They differ only in that these also convert a frame's columns, where that needs no guess.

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
    kinds: Mapping[str, str] = {}
    if isinstance(spec, Dataset):
        kinds = spec.kinds
        spec = spec.spec
    settings = spec.for_file(None)
    readers = {}
    for column in spec.feature_names:
        if kind := kinds.get(column) or spec.column_spec(column).declared_type:
            readers[column] = settings.reader(column, kind)
    tables = layouts(spec, graded=graded)
    of_cases = "table of cases" if any(layout.view == "cases" for layout in tables) else "cases"
    schemas = {}
    for layout in tables:
        name = layout.view or of_cases
        schemas[name] = _schema(name, _columns(spec, layout, readers))
    return schemas


def failures(
    table: ParsedTable, readers: Mapping[str, ColumnReader], grades: Mapping[str, np.ndarray]
) -> list[Failure]:
    """Where a table's parsed values break its schema. `grades` has the ranks in each such column.

    pandera validates every file, query and frame. That takes milliseconds however few the rows, so
    a JSON request is put to the schema's checks directly.
    """
    validated: dict[str, list[Failure]] = {}
    if table.source is not Source.REQUEST:
        validated = _validate(table, readers, grades)
    # A schema shows a feature that is also a grade as a grade, without its rules as a feature.
    unchecked = [column for column in readers if column not in validated or column in grades]
    suspects = _may_break_rules(unchecked, readers, table.values)
    found = []
    for column, reader in readers.items():
        if column in suspects:
            found += broken_rules(reader, table.values[column])
        found += validated.pop(column, [])
    # Empty ids are on record already, as they were needed before anything was parsed.
    for of_column in validated.values():
        found += [Failure(column, rule, rows & ~table.faulty) for column, rule, rows in of_column]
    return found


def _may_break_rules(
    columns: Sequence[str], readers: Mapping[str, ColumnReader], values: Mapping[str, Array]
) -> set[str]:
    """Those of the columns that are not cleared together with other numbers of the same rules."""
    alike: list[tuple[list[Rule], list[str]]] = []
    for column in columns:
        rules = readers[column].rules
        if rules and readers[column].kind.parsed_dtype == "float64":
            if not alike or rules != alike[-1][0]:
                alike.append((rules, []))
            alike[-1][1].append(column)
    suspects = set(columns)
    for rules, names in alike:
        numbers = np.concatenate([values[name] for name in names])
        if all(rule.check in _COMPARISONS and not _breaking(rule, numbers).any() for rule in rules):
            suspects.difference_update(names)
    return suspects


def broken_rules(reader: ColumnReader, values: Array) -> list[Failure]:
    """Where one column's values break its rules, by pandera's own predicates and no schema."""
    found = []
    for rule in reader.rules:
        rows = _breaking(rule, values)
        if np.count_nonzero(rows):
            found.append(Failure(reader.column, rule, rows))
    return found


def _breaking(rule: Rule, values: Array) -> np.ndarray:
    """A mask of the filled values that fail pandera's check. The usual rules need no Series."""
    if rule.check in _COMPARISONS and values.dtype == np.float64:
        return ~(_predicate(rule.check)(values, *rule.arguments) | np.isnan(values))
    if rule.check == "isin" and isinstance(values, pd.Categorical):
        (allowed,) = rule.arguments
        return _not_among(tuple(values.categories), tuple(allowed))[values.codes]
    check = _check(rule)
    passed = _predicate(check.name)(pd.Series(values), **check.statistics)
    return ~(np.asarray(passed, dtype=bool) | pd.isna(values))


@lru_cache(maxsize=256)
def _not_among(categories: tuple[object, ...], allowed: tuple[object, ...]) -> np.ndarray:
    """Which categories fail "isin", and False for an empty cell. Requests keep asking the same."""
    passed = _predicate("isin")(pd.Index(categories, dtype=object), allowed)
    return np.append(~passed, False)


def _columns(spec: Spec, layout: Layout, readers: Mapping[str, ColumnReader]) -> dict[str, _Column]:
    """A table's ids, features and grades. A feature with no reader is of an unknown type."""
    columns = dict.fromkeys(layout.case, _Column("str", [_NAMED], coerce=True, nullable=False))
    for name in layout.features:
        if reader := readers.get(name):
            kind = reader.kind
            columns[name] = _Column(kind.parsed_dtype, reader.rules, coerce=kind.coerce_frames)
        else:
            columns[name] = _Column(dtype=None)
    for name in [*layout.labels.values(), *layout.grades.values()]:
        columns[name] = _Column("category", [_on_scale(spec, name)], coerce=True)
    return columns


def _on_scale(spec: Spec, column: str) -> Rule:
    no_grade = list(spec.ungraded)
    for view in spec.views.values():
        if view.present == column:
            no_grade += view.absent or []
    as_numbers = [key for key in map(value_key, no_grade) if isinstance(key, float)]
    return Rule("isin", ([*spec.scale, *no_grade, *as_numbers],))


def _validate(
    table: ParsedTable, readers: Mapping[str, ColumnReader], grades: Mapping[str, np.ndarray]
) -> dict[str, list[Failure]]:
    """Have pandera validate the table. Returns the failures of each column of its schema."""
    pandera = _pandera()
    from pandera.config import ValidationDepth, config_context

    columns = _columns(table.spec, table.layout, readers)
    found: dict[str, list[Failure]] = {name: [] for name in columns}
    arrays = _parsed(table, grades)
    schema = _enforced_schema(table, columns)
    # Whatever the environment says: its switches may be meant for another program.
    depth = ValidationDepth.SCHEMA_AND_DATA
    try:
        with config_context(validation_enabled=True, validation_depth=depth):
            schema.validate(_frame(arrays), lazy=True, inplace=True)
    except pandera.errors.SchemaErrors as errors:
        for error in errors.schema_errors:
            name = error.schema.name
            if error.check_index is None:
                raise TypeError(f"The column {name!r} was not read as its type says.") from errors
            rule = columns[name].rules[error.check_index]
            found[name].append(Failure(name, rule, _breaking(rule, arrays[name])))
    return found


def _enforced_schema(table: ParsedTable, columns: Mapping[str, _Column]) -> DataFrameSchema:
    """The table's schema without coercion, as parsing must have given each column its dtype."""
    schema = _of_frames.get(table.layout)
    if schema is None:
        schema = _schema(table.table.file, columns, coerce=False)
        if not table.in_file:  # files share a layout, and each may have rules of its own
            _of_frames[table.layout] = schema
    return schema


def _parsed(table: ParsedTable, grades: Mapping[str, np.ndarray]) -> dict[str, Array]:
    """The table as it was parsed. A cell that could not be is empty, and is reported elsewhere."""
    arrays = {name: pd.array(table.cells(name).text, "str") for name in table.layout.case}
    arrays |= table.values
    for name, ranks in grades.items():
        arrays[name] = pd.Categorical.from_codes(np.maximum(ranks, UNKNOWN), table.spec.scale)
    return arrays


def _frame(arrays: Mapping[str, Array]) -> pd.DataFrame:
    """A frame of the arrays as they are, with no copy and no dtype inferred."""
    columns = dict(arrays)
    for name, cells in arrays.items():
        if cells.dtype == object:  # pandas would take paths of pictures for its dtype "str"
            columns[name] = pd.Series(cells, dtype=object, copy=False)
    return pd.DataFrame(columns, copy=False)


def _schema(name: str, columns: Mapping[str, _Column], *, coerce: bool = True) -> DataFrameSchema:
    pandera = _pandera()
    components = {}
    for column_name, column in columns.items():
        components[column_name] = pandera.Column(
            column.dtype,
            checks=[_check(rule) for rule in column.rules],
            nullable=column.nullable,
            coerce=coerce and column.coerce,
        )
    return pandera.DataFrameSchema(components, name=name)


def _check(rule: Rule) -> Check:
    return getattr(_pandera().Check, rule.check)(*rule.arguments)


@cache
def _predicate(check: str) -> Callable[..., np.ndarray]:
    """The function behind one of pandera's built-in checks."""
    _pandera()
    from pandera.backends.pandas import builtin_checks

    return getattr(builtin_checks, check)


@cache
def _pandera() -> ModuleType:
    """Import pandera, and take back the variables that it sets for Spark's sake.

    One of them would make Arrow drop the zones of dates, in the user's own program too.
    """
    unset = {"PYARROW_IGNORE_TIMEZONE", "SPARK_LOCAL_IP"} - os.environ.keys()
    import pandera.pandas

    for variable in unset:
        os.environ.pop(variable, None)
    return pandera.pandas
