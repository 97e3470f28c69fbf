"""One table of a request: a data frame, or a list of objects as a JSON file has them."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore import MolError
from molcore.errors import did_you_mean
from molcore.internal import name_key
from molcore_schemas._checking.parsed import Source
from molcore_schemas._reading.frames import read_frame
from molcore_schemas._reading.objects import ABSENT, Objects, are_objects
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.table import Table
from molcore_schemas._reading.wanted import Wanted


class Given:
    """The table in the request's field `name`. `known` has all columns that the spec uses.

    Attributes
    ----------
    rows : a data frame, or objects.
    fields : the keys of its columns.
    added : the columns that the request only implies.
    owners : for findings that were listed in their cases, the row of each one's case.
    listed_in : the field that listed them, and otherwise `name`.
    """

    def __init__(self, name: str, rows: Any, known: Wanted) -> None:
        self.name = name
        self.rows = _rows_of(name, rows)
        self.added: dict[str, pa.Array] = {}
        self.owners: np.ndarray | None = None
        self.listed_in = name
        self._known = known
        self._in_every_row: Collection[str] = ()
        if isinstance(self.rows, pd.DataFrame):
            names = {*self.rows.columns, *self.rows.index.names}
        else:
            names = set().union(*self.rows.rows)
            if set(map(len, self.rows.rows)) == {len(names)}:
                self._in_every_row = names
        self.fields = {known.key(str(name)) for name in names}
        for column in known.dotted:
            if not self.has(column):
                self._find_inside(column)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def source(self) -> Source:
        return Source.FRAME if isinstance(self.rows, pd.DataFrame) else Source.REQUEST

    def has(self, column: str) -> bool:
        return self._known.key(column) in self.fields

    def cells(self, column: str) -> list[Any]:
        return self._objects_with(column).values(column, self._known)

    def listed(self, field: str, name: str, wanted: Wanted | None = None) -> Given:
        """The table `name` of the objects that the rows list in a field.

        What is `wanted` of them allows the other forms of a list, but none may be left out.
        """
        objects = self._objects_with(field)
        values = objects.values(field, self._known)
        if wanted:
            self._refuse_absent(field, values)
        inner, owners = objects.listed(field, values, wanted)
        listed = Given(name, inner, self._known)
        listed.owners = owners
        listed.listed_in = field
        return listed

    def table(self, wanted: Wanted, options: ReadOptions, list_columns: Collection[str]) -> Table:
        """Its wanted columns. Only the `list_columns` may hold several values in a cell.

        A field that some objects have must be in all, as one that was left out would pass for
        no finding.
        """
        if isinstance(self.rows, pd.DataFrame):
            added = {column: np.asarray(cells) for column, cells in self.added.items()}
            frame = self.rows.assign(**added) if added else self.rows
            return read_frame(self.name, frame, wanted, options)
        arrays = dict(self.added)
        decimal = options.decimal_mark or "."
        for column in wanted.all:
            is_given = self.has(column) or (not len(self) and column in wanted.required)
            if is_given and column not in arrays:
                values = self.cells(column)
                self._refuse_absent(column, values)
                arrays[column] = self.rows.column(column, values, decimal, column in list_columns)
        lines = np.arange(len(self))
        return Table(self.name, list(arrays), list(arrays.values()), lines, wanted, unit="row")

    def lacks(self, column: str, row: int = 0, remedy: str = "") -> MolError:
        """The error for a field that an object lacks."""
        objects = self._objects_with(column)
        unused = [name for name in objects.rows[row] if not self._known.reaches(str(name))]
        message = f"{objects.place(row)} lacks the field {column!r}. Give null if it is empty."
        return MolError(message + remedy + did_you_mean(column, unused), code="missing-column")

    def _refuse_absent(self, column: str, values: list[Any]) -> None:
        # Gathering their types is quicker than comparing each.
        if column not in self._in_every_row and object in set(map(type, values)):
            raise self.lacks(column, [value is ABSENT for value in values].index(True))

    def _objects_with(self, column: str) -> Objects:
        """The rows as objects. Of a frame, these have only what may hold the column."""
        if not isinstance(self.rows, pd.DataFrame):
            return self.rows
        keys = self._known.names_of(column)
        holders = {
            name: [None if _is_missing(cell) else cell for cell in cells]
            for name, cells in self.rows.items()
            if any(f"{key}.".startswith(f"{name_key(str(name))}.") for key in keys)
        }
        return Objects.of_columns(holders, _place_in(self.name))

    def _find_inside(self, column: str) -> None:
        """Add a column such as a.b, if it names a field inside another."""
        values = self.cells(column)
        if all(value is ABSENT for value in values):
            return
        self.fields.add(self._known.key(column))
        if isinstance(self.rows, pd.DataFrame):
            cells = [None if value is ABSENT else value for value in values]
            self.rows = self.rows.assign(**{column: pd.Series(cells, self.rows.index, object)})


def _rows_of(name: str, rows: Any) -> pd.DataFrame | Objects:
    if isinstance(rows, np.ndarray):
        rows = rows.tolist()
    if isinstance(rows, list) and are_objects(rows):
        return Objects(rows, _place_in(name))
    if isinstance(rows, Objects):
        return rows
    if isinstance(rows, pd.DataFrame):
        return Objects([]) if rows.shape == (0, 0) else rows
    if hasattr(rows, "__arrow_c_stream__") and hasattr(rows, "columns"):  # Polars or Arrow
        return _rows_of(name, pa.table(rows).to_pandas(types_mapper=pd.ArrowDtype))
    raise MolError(f"The field {name!r} must be a list of objects.")


def _is_missing(cell: object) -> bool:
    return bool(pd.api.types.is_scalar(cell) and pd.isna(cell))


def _place_in(name: str) -> Callable[[int], str]:
    return lambda row: f"{name}[{row}]"
