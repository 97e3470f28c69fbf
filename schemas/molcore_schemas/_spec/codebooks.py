"""Reads what a column's codes mean from a code book, which may hold those of many columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import median

from molcore.columns import Cells
from molcore.errors import listed
from molcore.internal import name_key, value_key, words_of
from molcore_schemas._paths import location
from molcore_schemas._problems import DataError, failure
from molcore_schemas._reading.sources import read_table
from molcore_schemas._reading.table import Table
from molcore_schemas._spec.columns import Codebook

_WORDS_OF_HEADINGS = {"table", "variable", "field", "code", "codes", "id", "label", "description"}


@dataclass
class _Section:
    """Codes with their meanings, under some `headings`. It may stand `apart` from those above."""

    headings: list[str]
    apart: bool = True
    entries: list[tuple[str, str]] = field(default_factory=list)


def read_codebook(book: Codebook, entry: str, names: Sequence[str]) -> dict[str, str]:
    """What each code means. `names` are the column's, by which its sheet or section is found."""
    keys = set(map(name_key, [book.section] if book.section else names))
    wanted = [column for column in (book.code, book.meaning, *book.where) if column]
    read = partial(read_table, location(entry), wanted)
    table = read(book.read)
    sheet = next((name for name in table.sheets if name_key(name) in keys), None)
    if sheet and not book.read.sheet:
        table = read(book.read.replace(sheet=sheet))

    sections = _sections(book, table, keys)
    entries = _under(sections, keys)
    pick = "Pick the rows of one column with the code book's `where`."
    if len(sections) > 1 or book.section:
        headings = [text for each in sections for text in each.headings if _name_in(text)]
        pick = f"Set the code book's `section` to one of {listed(dict.fromkeys(headings), 20)}."
    if book.section and not entries and not sheet:
        raise failure("no-rows", table.file, f"it has no section {book.section!r}", pick)

    meanings: dict[str, str] = {}
    for code, meaning in entries or [each for section in sections for each in section.entries]:
        if meanings.setdefault(code, meaning) != meaning:
            raise failure("bad-value", table.file, f"the code {code!r} has two meanings", pick)
    if not meanings:
        remedy = "Check the code book's `code`, `meaning` and `where`."
        raise failure("no-rows", table.file, "no code is left", remedy)
    return meanings


def _under(sections: list[_Section], keys: set[str]) -> list[tuple[str, str]]:
    """The entries under one of these headings. They go on after what was only a remark."""
    entries: list[tuple[str, str]] = []
    is_inside = False
    for section in sections:
        goes_on = not section.apart and dict(entries).keys().isdisjoint(dict(section.entries))
        names = [*map(_name_in, section.headings), *map(name_key, section.headings)]
        is_named = not keys.isdisjoint(names)
        is_inside = is_named or (is_inside and goes_on)
        if is_inside:
            entries += section.entries
    return entries


def _name_in(heading: str) -> str:
    """The key of the column that a heading such as "Table 2: Weather codes" seems to name."""
    return "".join(word for word in words_of(heading) if word not in _WORDS_OF_HEADINGS)


def _sections(book: Codebook, table: Table, keys: set[str]) -> list[_Section]:
    """The codes in the rows that `where` picks. Its columns may be filled once for many rows."""
    rows = _rows(table)
    picking = {table.position(name) or 0: values for name, values in book.where.items()}
    margin, of_code, of_meaning = _places(book, table, list(rows.values()), keys)
    header = table.header[of_code].strip(), table.header[of_meaning].strip()
    lengths = [len(row[of_code]) for row in rows.values() if row[of_meaning]]
    usual_length = median(lengths or [0])

    sections = [_Section([*filter(None, table.title), *header])]
    above = dict.fromkeys(picking, "")
    for line, row in rows.items():
        above |= {place: row[place] for place in picking if row[place]}
        code, meaning = row[of_code], row[of_meaning]
        is_header = meaning == header[1] != "" and not _is_a_number(code)
        apart = is_header or (line - 1 not in rows and line - 1 != table.header_line)
        # A code with no meaning stands for no value. Unlike a heading, it is short and near others.
        is_long = len(code) > 2 * usual_length
        is_heading = is_header or not code or name_key(code) in keys
        is_heading |= sum([is_long, apart, not meaning]) > 1 and not _is_a_number(code)

        section = sections[-1]
        headings = [row[place] for place in margin] + ([code, meaning] if is_heading else [])
        headings = list(filter(None, headings))
        if not is_heading and set(headings) <= set(section.headings):  # a name on each of its rows
            headings = []
        if headings and section.entries:
            sections.append(_Section(headings, apart or bool(margin)))
        elif headings:
            section.headings += headings
            section.apart |= is_header
        if not is_heading and all(_is_among(above[at], picking[at]) for at in picking):
            sections[-1].entries.append((code, meaning))
    return [section for section in sections if section.entries]


def _places(
    book: Codebook, table: Table, rows: list[list[str]], keys: set[str]
) -> tuple[list[int], int, int]:
    """The places of the columns that hold only headings, of the codes, and of their meanings."""
    of_code = table.position(book.code) if book.code else None
    of_meaning = table.position(book.meaning) if book.meaning else None
    taken = [of_code, of_meaning, *map(table.position, book.where)]
    free = [place for place in range(len(table.header)) if place not in taken]
    margin = []
    while of_code is None and len(free) > 2 and _holds_headings(rows, free[0], keys):
        margin.append(free.pop(0))
    if len(free) < [of_code, of_meaning].count(None):
        raise failure("missing-column", table.file, "a code book needs two columns", "")
    of_code = free.pop(0) if of_code is None else of_code
    return margin, of_code, free[0] if of_meaning is None else of_meaning


def _holds_headings(rows: list[list[str]], place: int, keys: set[str]) -> bool:
    """Whether a column is mostly empty, or has the name that is sought on several rows."""
    cells = [row[place] for row in rows if row[place]]
    return len(cells) <= len(rows) / 2 or sum(name_key(cell) in keys for cell in cells) > 1


def _rows(table: Table) -> dict[int, list[str]]:
    """The texts of each row that is not blank, by its line.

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
    if table.header_line and next(filter(None, header), "").isdecimal():
        rows[table.header_line] = header
    return {line: rows[line] for line in sorted(rows) if any(rows[line])}


def _is_a_number(text: str) -> bool:
    return isinstance(value_key(text), float)


def _is_among(text: str, values: list[str]) -> bool:
    return value_key(text) in map(value_key, values)
