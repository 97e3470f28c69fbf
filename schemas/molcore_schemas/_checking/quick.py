"""A shortcut past `load_for_prediction` for small requests that are plainly sound.

Arrow, pandera and the checks across tables cost a tenth of a second however small the table is.
This reads each field by its column type's own rules, and never refuses anything: at the first
thing that is faulty or unusual it gives up, and the general way then decides.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any
from unicodedata import is_normalized

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

from molcore import Cases
from molcore.internal import MAX_CATEGORIES, Findings, sorted_findings
from molcore_schemas._checking.cells import NO, YES
from molcore_schemas._checking.fields import column_readers
from molcore_schemas._checking.layout import Source, own_features, sources
from molcore_schemas._reading.values import cell_text, column_text
from molcore_schemas._spec.model import Spec
from molcore_schemas._text import name_key, value_key

Fields = Mapping[str, Sequence[Any]]
"""A table, as the values of each of its columns."""

_FLOATS = {float, type(None)}


class _Unusual(Exception):
    """Only the general way can say what this means."""


def _require(plain: Any) -> None:
    if not plain:
        raise _Unusual


class QuickReader:
    """Built once for a model, from its spec and the types of its features."""

    def __init__(self, spec: Spec, kinds: dict[str, str]) -> None:
        self._kinds, self._readers = kinds, column_readers(spec, kinds)
        self._decimal = spec.read._decimal or "."
        self._bare = {c for c, kind in kinds.items() if kind == "number" and _is_bare(spec, c)}
        views = spec.views.values()
        roles = [*spec.case, *spec.where, *(c for v in views for c in (v.present, *v.where) if c)]
        self._fit = not any(spec.column_spec(column).map for column in roles)
        self._fit &= not any(view.read for view in views)

    def read(
        self,
        spec: Spec,
        tables: Mapping[str | None, Fields | pd.DataFrame],
        labels: Mapping[str, np.ndarray],
    ) -> Cases | None:
        """The cases that `load_for_prediction` would give for these tables, or else None.

        `labels` has, for each view, an index label for every row of the table that it is in.
        """
        try:
            _require(self._fit)
            found = sources(spec, graded=False)
            fields = {s.view: self._fields(spec, s, tables[s.view]) for s in found}
            ids, owners = _linked(spec, fields)
            values = {
                s.view: {c: self._column(c, fields[s.view]) for c in s.features} for s in found
            }
            views = {}
            for source in found:
                own, owner = values[source.view], owners[source.view]
                for name in source.views:
                    rows = np.flatnonzero(self._exist(spec, name, source, fields, own))
                    views[name] = _findings(spec, name, own, values.get(None), rows, owner, labels)
        except _Unusual:
            return None
        return Cases({name: views[name] for name in spec.views}, ids, None, self._kinds)

    def _fields(self, spec: Spec, source: Source, table: Fields | pd.DataFrame) -> Fields:
        _require(len(next(iter(table.items()), ("", ()))[1]) <= MAX_CATEGORIES)
        if not isinstance(table, pd.DataFrame):
            return table
        # The headers must need no matching, and a decimal comma must not be in question.
        header = {name_key(str(name)): name for name in table.columns}
        _require(len(header) == table.shape[1] and table.index.names == [None] and not spec.aliases)
        _require(table.attrs.get("separator") in (None, ","))
        filters = [*spec.where, *(c for name in source.views for c in spec.views[name].where)]
        wanted = [*source.required, *(c for c in filters if name_key(c) in header)]
        _require(all(name_key(column) in header for column in wanted))
        return {
            column: column_text(table[header[name_key(column)]], self._decimal).to_pylist()
            for column in wanted
        }

    def _column(self, name: str, fields: Fields) -> Any:
        if name in self._bare and set(map(type, fields[name])) <= _FLOATS:
            column = np.array(fields[name], dtype=float) + 0.0  # as text, -0.0 becomes 0
            _require(not np.isinf(column).any())
            return column
        column = self._readers[name].quickly(fields[name])
        _require(column is not None)
        return column

    def _exist(
        self,
        spec: Spec,
        name: str,
        source: Source,
        tables: Mapping[str | None, Fields],
        values: Mapping[str, Any],
    ) -> np.ndarray:
        """Which rows are findings of the view."""
        view, fields, own = spec.views[name], tables[source.view], own_features(spec, name)
        exist = np.full(len(fields[spec.case[0]]), not own)
        for column in own:
            exist |= pd.notna(values[column])
        if view.present:
            exist = self._said_to_exist(spec, name, fields[view.present], exist & bool(own))
        filters = [*view.where.items(), *(spec.where.items() if source.view else ())]
        for column, allowed in filters:
            if column in fields:
                _require(None in tables)  # or else a case would leave with its last finding
                exist &= self._among(fields[column], allowed)
        return exist

    def _said_to_exist(
        self, spec: Spec, name: str, cells: Sequence[Any], filled: np.ndarray
    ) -> np.ndarray:
        view = spec.views[name]
        empty = self._among(cells, ["", *spec._markers(view.present or "")])
        absent = self._among(cells, view.absent or [])
        if view.present == view.grade:
            _require(not (empty & self._among(cells, [*spec.scale, *spec.ungraded])).any())
        _require(not (empty & ~absent & filled).any())
        if view.present == view.grade or view.absent is not None:
            return ~absent & ~empty
        present = self._among(cells, YES)
        _require((present | empty | self._among(cells, NO)).all())
        return present

    def _among(self, cells: Sequence[Any], values: Sequence[Any]) -> np.ndarray:
        texts, keys = (
            [cell_text(cell, self._decimal) for cell in cells],
            set(map(value_key, values)),
        )
        _require(not any("#" in text for text in texts))  # a spreadsheet's error, perhaps
        return np.array([value_key(text) in keys for text in texts], dtype=bool)


def _is_bare(spec: Spec, column: str) -> bool:
    """Whether nothing in the spec limits a column's numbers, or gives one another meaning."""
    options = spec.column_spec(column).model_dump(exclude_defaults=True)
    sentinels = any(isinstance(value_key(marker), float) for marker in spec._markers(column))
    return set(options) <= {"type", "aliases", "missing", "encoder"} and not sentinels


def _linked(
    spec: Spec, tables: Mapping[str | None, Fields]
) -> tuple[pd.Index, dict[str | None, np.ndarray]]:
    """The cases' ids, and the case of each row of each table."""
    keys = {
        view: list(zip(*(map(_id, fields[column]) for column in spec.case), strict=True))
        for view, fields in tables.items()
    }
    if None in keys:
        cases = keys[None]
    else:  # with no table of cases, two ids might be two spellings of one
        cases = list({key for own in keys.values() for key in own})
        _require(len(cases) == 1)
    positions = {key: position for position, key in enumerate(cases)}
    _require(cases and len(positions) == len(cases))
    _require(all(key in positions for own in keys.values() for key in own))
    owners = {view: np.array([positions[key] for key in own], int) for view, own in keys.items()}
    if len(spec.case) > 1:
        return pd.MultiIndex.from_tuples(cases, names=spec.case), owners
    return pd.Index([key for (key,) in cases], dtype=object, name=spec.case[0]), owners


def _id(value: Any) -> str:
    text = str(value)
    _require(type(value) in (str, int) and text and text.isprintable() and text == text.strip())
    _require(text[0] != "#" and is_normalized("NFC", text))
    return text


def _findings(
    spec: Spec,
    name: str,
    own: Mapping[str, Any],
    of_cases: Any,
    rows: np.ndarray,
    owner: np.ndarray,
    labels: Mapping[str, np.ndarray],
) -> Findings:
    columns = {
        column: own[column][rows] if column in own else of_cases[column][owner[rows]]
        for column in (*spec.views[name].features, *spec.shared)
    }
    return sorted_findings(_frame(columns, labels[name][rows]), owner[rows], None)


def _frame(columns: dict[str, Any], labels: np.ndarray) -> pd.DataFrame:
    """As `pd.DataFrame(columns, labels)`, but without the inference that takes most of its time."""
    arrays = list(columns.values())
    floats = [place for place, values in enumerate(arrays) if values.dtype == np.float64]
    blocks = [(np.array([arrays[place] for place in floats]), np.array(floats))] if floats else []
    blocks += [
        (values[None] if isinstance(values, np.ndarray) else values, np.array([place]))
        for place, values in enumerate(arrays)
        if values.dtype != np.float64
    ]
    return create_dataframe_from_blocks(blocks, pd.Index(labels), _header(*columns))


@lru_cache(maxsize=1024)
def _header(*names: str) -> pd.Index:
    return pd.Index(names, dtype=object)
