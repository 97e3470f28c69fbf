"""What a spec's columns refer to in other files: code books, and the folders of encoders."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from molcore_schemas._problems import DataError, failure
from molcore_schemas._reading.cells import Cells
from molcore_schemas._reading.sources import read_table
from molcore_schemas._reading.table import named
from molcore_schemas._spec.columns import Codebook, ColumnSpec
from molcore_schemas._spec.model import Spec


def with_references(spec: Spec, home: Path, data_dir: Path) -> Spec:
    """Each code book is read into its column's `map`, so that a stored model needs no file.

    `home` is the spec's folder. A code book may also lie with the data.
    """

    def resolved(own: ColumnSpec) -> ColumnSpec:
        if book := own.codebook:
            path = (home if (home / book.file).exists() else data_dir) / book.file
            own = own.replace(map=_meanings(book, path) | own.map)
        if own.encoder and (home / own.encoder).is_dir() and not _is_a_name(own.encoder):
            own = own.replace(encoder=str((home / own.encoder).resolve()))
        return own

    def each(columns: dict[str, ColumnSpec]) -> dict[str, ColumnSpec]:
        return {name: resolved(own) for name, own in columns.items()}

    files = {name: own.replace(columns=each(own.columns)) for name, own in spec.files.items()}
    return spec.replace(columns=each(spec.columns), files=files)


def _is_a_name(encoder: str) -> bool:
    """A plugin's encoder stays what it is, though a folder may have its name."""
    from molcore.internal import is_pretrained  # needs scikit-learn

    return not is_pretrained(encoder)


def _meanings(book: Codebook, path: Path) -> dict[str, str]:
    table = read_table(path, list(filter(None, [book.code, book.meaning, *book.where])), book.read)
    if table.damaged:
        raise DataError(table.damage())
    taken = {table.position(column) for column in (book.code, book.meaning, *book.where) if column}
    others = [name for place, name in enumerate(named(table.header)) if place not in taken]
    if len(others) < (not book.code) + (not book.meaning):
        raise failure("missing-column", path.name, "a code book needs two columns", "")
    columns = [book.code or others.pop(0), book.meaning or others.pop(0)]
    rows = np.ones(len(table), dtype=bool)
    for column, values in book.where.items():
        rows &= Cells(table.column(column)).among(values)
    meanings: dict[str, str] = {}
    for code, meaning in zip(
        *(table.column(c).filter(rows).to_pylist() for c in columns), strict=True
    ):
        if code and meanings.setdefault(code, meaning) != meaning:
            remedy = "Pick the rows of one column with the code book's `where`."
            raise failure("bad-value", path.name, f"the code {code!r} has two meanings", remedy)
    if not meanings:
        raise failure("no-rows", path.name, "no code is left", "Check the code book's `where`.")
    return meanings
