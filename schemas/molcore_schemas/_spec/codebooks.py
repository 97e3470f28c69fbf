"""Reads what a column's codes mean from a code book, which may hold those of many columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from molcore.columns import Cells
from molcore.errors import listed
from molcore.internal import name_key, value_key
from molcore_schemas._paths import location
from molcore_schemas._problems import DataError, failure
from molcore_schemas._reading.sources import read_table
from molcore_schemas._reading.table import Table
from molcore_schemas._reading.wanted import named
from molcore_schemas._spec.columns import Codebook


class _Entry(NamedTuple):
    """A code, and the heading of the section that it stands in."""

    heading: str
    code: str
    meaning: str


def read_codebook(book: Codebook, entry: str, names: Sequence[str]) -> dict[str, str]:
    """What each code means. `names` are the column's, by which its section is found."""
    wanted = [column for column in (book.code, book.meaning, *book.where) if column]
    table = read_table(location(entry), wanted, book.read)
    entries = _entries(book, table)
    headings = list(dict.fromkeys(each.heading for each in entries if each.heading))
    keys = set(map(name_key, [book.section] if book.section else names))
    section = [each for each in entries if name_key(each.heading) in keys]
    pick = "Pick the rows of one column with the code book's `where`."
    if len(headings) > 1 or book.section:
        pick = f"Set the code book's `section` to one of {listed(headings, 20)}."
    if book.section and not section:
        raise failure("no-rows", table.file, f"it has no section {book.section!r}", pick)

    meanings: dict[str, str] = {}
    for _, code, meaning in section or entries:
        if meanings.setdefault(code, meaning) != meaning:
            raise failure("bad-value", table.file, f"the code {code!r} has two meanings", pick)
    if not meanings:
        raise failure("no-rows", table.file, "no code is left", "Check the code book's `where`.")
    return meanings


def _entries(book: Codebook, table: Table) -> list[_Entry]:
    """The codes in the rows that `where` picks. Its columns may be filled once for many rows."""
    taken = [table.position(name) for name in (book.code, book.meaning, *book.where) if name]
    others = (name for place, name in enumerate(named(table.header)) if place not in taken)
    columns = [book.code or next(others, None), book.meaning or next(others, None)]
    if None in columns:
        raise failure("missing-column", table.file, "a code book needs two columns", "")
    of_code, of_meaning = (table.position(str(name)) or 0 for name in columns)
    picking = {table.position(name) or 0: values for name, values in book.where.items()}

    rows = _rows(table)
    longest_code = max((len(row[of_code]) for row in rows.values() if row[of_meaning]), default=0)
    heading = next(filter(None, table.title), "")
    above = dict.fromkeys(picking, "")
    entries = []
    for line, row in rows.items():
        above |= {place: row[place] for place in picking if row[place]}
        code, meaning = row[of_code], row[of_meaning]
        first, *rest = filter(None, row)
        # A code with no meaning stands for no value. It is short, and follows another.
        stands_apart = not code or len(code) > longest_code or line - 1 not in rows
        if not rest and stands_apart and not isinstance(value_key(first), float):
            heading = first
        elif code and all(_is_among(above[place], picking[place]) for place in picking):
            entries.append(_Entry(heading, code, meaning))
    return [each._replace(heading=each.heading.strip(" #:*[]")) for each in entries]


def _rows(table: Table) -> dict[int, list[str]]:
    """The texts of each row that is not blank or a header, by its line.

    A heading has too few cells to be a row of a CSV file. A first row of codes is no header.
    """
    width = len(table.header)
    damaged = {line: row for line, row in table.damaged.items() if any(row[1:])}
    if damaged:
        raise DataError(replace(table, damaged=damaged).damage())
    texts = zip(*(Cells(array).text.to_pylist() for array in table.arrays), strict=True)
    rows = dict(zip(table.lines.tolist(), map(list, texts), strict=True))
    rows |= {line: [row[0].strip()] + [""] * (width - 1) for line, row in table.damaged.items()}
    header = [name.strip() for name in table.header]
    if table.header_line and header[0].isdecimal():
        rows[table.header_line] = header
    else:
        rows = {line: row for line, row in rows.items() if row != header}
    return {line: rows[line] for line in sorted(rows) if any(rows[line])}


def _is_among(text: str, values: list[str]) -> bool:
    return value_key(text) in map(value_key, values)
