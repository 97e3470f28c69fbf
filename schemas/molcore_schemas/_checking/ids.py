"""Numbers the ids and groups of all tables together, and brings each to one spelling."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore.errors import listed
from molcore.internal import UNKNOWN
from molcore_schemas._checking.parsed import ParsedTable
from molcore_schemas._reading.cells import Cells, byte_range, encoded, mask_of, matching, may_hold

GROUP = "\0group"
ROW = "\0row"
"""In a partition, `ids[ROW]` has each row's number among those of all partitions."""
_ADDED_ZEROS = r"(?:[.,]0+|[ T]00:00(?::00)?)$"
_EXACT_DIGITS = 15  # of a number in a spreadsheet


def number_ids(tables: list[ParsedTable]) -> dict[str, Any]:
    """Fills in the tables' `ids`, `id` and `key`. Returns the texts that each column's numbers
    stand for. Without id columns, a case is named by its row."""
    case, texts = tables[0].layout.case, {}
    if tables[0].spec.ids == "per-file" and tables[0].places is None:
        scopes = [Cells(pa.repeat(table.scope, len(table))) for table in tables]
        scope = "source file" if "file" in case else "file"
        texts[scope] = _assign(tables, scope, *Cells.joined(scopes).encoded())
    for column in case:
        codes, names = _respelt(tables, column, listing=tables[0].layout.view is None)
        texts[column] = _assign(tables, column, codes, names)
        if (empty := np.asarray(pc.binary_length(names)) == 0).any():
            for table in tables:
                rows = empty[table.ids[column]]
                table.report(rows, column, "the case id is empty", "Fill it in.", "empty-id")
                table.explain(rows, case[0])
    if not case:
        rows = row_numbers(tables)
        texts["row"] = _assign(tables, "row", np.arange(len(rows)), pa.array(rows).cast("string"))
    ids = _combined(tables, list(case) or ["row"])
    keys = ids if len(texts) <= max(1, len(case)) else _combined(tables, list(texts))
    for table, own, key in zip(tables, ids, keys, strict=True):
        table.id, table.key = own, key
    return texts


def number_groups(tables: list[ParsedTable], column: str) -> np.ndarray:
    """Fills in `ids[GROUP]`, with UNKNOWN for an empty cell. Returns the groups' names."""
    if not (tables := [own for own in tables if own.table.has(column)]):
        return np.empty(0, dtype=object)
    codes, names = _respelt(tables, column, listing=False)
    _assign(tables, GROUP, np.where(codes == pc.index(names, "").as_py(), UNKNOWN, codes), names)
    return np.asarray(names.to_numpy(zero_copy_only=False))


def number_things(tables: list[ParsedTable], column: str) -> tuple[list[np.ndarray], list[str]]:
    """For each table, the number of each row's value or UNKNOWN; and the values."""
    codes, names = _respelt(tables, column, listing=False)
    blank = Cells(names).among(["", *tables[0].settings.markers(column)])
    return _split(tables, np.where(blank[codes], UNKNOWN, codes)), names.to_pylist()


def in_one_spelling(
    known: pd.Categorical, given: pd.Categorical, exact: bool
) -> tuple[pd.Categorical, pd.Categorical]:
    """Both with the same categories. Unless `exact`, 7 in `given` is the 007 of `known`."""
    known, given = known.remove_unused_categories(), given.remove_unused_categories()
    names = known.categories.append(given.categories).unique()
    usual = np.arange(len(names))
    for family in [] if exact else _families(pa.array(names.tolist(), pa.string())):
        usual[family] = family[0]
    codes = usual[names.get_indexer(given.categories)][given.codes]
    return known.set_categories(names), pd.Categorical.from_codes(codes, names)


def _split(tables: list[ParsedTable], values: np.ndarray) -> list[np.ndarray]:
    start, pieces = 0, []
    for table in tables:
        pieces.append(values[start : (start := start + len(table))])
    return pieces


def _assign(tables: list[ParsedTable], name: str, codes: np.ndarray, texts: Any) -> Any:
    for table, own in zip(tables, _split(tables, codes), strict=True):
        table.ids[name] = own
    return texts


def _combined(tables: list[ParsedTable], columns: list[str]) -> list[np.ndarray]:
    codes, *others = (np.concatenate([table.ids[c] for table in tables]) for c in columns)
    for other in others:
        codes = pd.factorize(codes.astype(np.int64) * (other.max(initial=0) + 1) + other)[0]
    return _split(tables, codes)


def row_numbers(tables: list[ParsedTable]) -> np.ndarray:
    """From 1, through all files. Damaged rows count, so that mending one moves no other."""
    numbers, first = [], 1
    for own in tables:
        damaged = np.array(list(own.table.damaged), dtype=np.int64)
        counted = first + np.arange(len(own)) + np.searchsorted(damaged, own.table.lines)
        numbers.append(own.ids.get(ROW, counted))
        first += len(own) + len(damaged)
        if blank := own.table.n_blank_inside:
            fault = f"{blank:,} blank rows are not counted, so `row` is not the row of the file"
            own.note("row-numbers", fault, "Name an id column under `case`.")
    return np.concatenate(numbers)


def _respelt(tables: list[ParsedTable], column: str, listing: bool) -> tuple[np.ndarray, Any]:
    """The column's numbers and texts. Spellings such as 7, 07 and 7.0, or q1 and Q1, are one id.

    With a `listing`, the table of cases says which ids there are and how they are spelt.
    """
    codes, names = Cells.joined([table.cells(column) for table in tables]).encoded()
    if (normal := composed(names)) is not names:
        same, names = encoded(normal)
        codes = same[codes]

    def report(marked: Any, fault: str, remedy: str, code: str) -> None:
        for table, rows in zip(tables, _split(tables, np.isin(codes, marked)), strict=True):
            table.report(rows, column, fault, remedy, code)

    if len(rounded := _rounded(names)):
        remedy = "Export the column as text, as different ids may have become one."
        report(rounded, "a spreadsheet seems to have rounded the id", remedy, "rounded-ids")
    n_rows = sum(len(table) for table in tables if listing and table.layout.view is None)
    n_listed = codes[:n_rows].max(initial=-1) + 1  # they are numbered as they first appear
    if len(names) in (1, n_listed) or tables[0].spec.accepts("id-spelling", column):
        return codes, names
    if not (families := _families(names)):
        return codes, names
    usual, texts, unclear, distinct = np.arange(len(names)), names.to_pylist(), [], []
    capitals = sum(map(str.isupper, texts)) > len(texts) / 2
    for family in families:
        known = [code for code in family if code < n_listed] if listing else family
        strangers = [code for code in family if code >= n_listed]
        if strangers and _case_counts([texts[code] for code in family]):
            distinct += strangers
        elif listing and len(known) > 1:
            unclear += strangers
        elif known:
            usual[strangers] = max(known, key=lambda code: _plainness(texts[code], capitals))
    pair = listed([texts[code] for code in distinct], 2)
    fault = f"ids such as {pair} differ from others only in letter case, which seems to count"
    report(distinct, fault, "If they are the same, spell them alike.", "id-spelling")
    remedy = "Spell it as the table of cases does."
    report(unclear, "it is another spelling of several cases' ids", remedy, "ambiguous-id")
    return usual[codes], names


def composed(names: Any) -> Any:
    """Accents may be stored composed in one file, and apart in another."""
    if byte_range(names)[1] < 128:
        return names
    return pa.array([unicodedata.normalize("NFC", name) for name in names.to_pylist()])


def without_zeros(names: Any) -> Any:
    """Without those that programs add or drop. A costly step is taken only if some id needs it."""
    if any(may_hold(names, mark) for mark in ".,:"):
        names = pc.replace_substring_regex(names, _ADDED_ZEROS, "")
    if pc.any(pc.starts_with(names, "0")).as_py():
        names = pc.replace_substring_regex(names, r"^0+(\d)", r"\1")
    return names


def usual_groups(names: Any) -> dict[str, str]:
    """For the groups of several partitions, which spelling each of the others stands for."""
    usual: dict[Any, Any] = {}
    capitals = pc.mean(pc.utf8_is_upper(names)).as_py() > 0.5
    for family in _families(names):
        if not _case_counts(texts := names.take(family).to_pylist()):
            usual |= dict.fromkeys(texts, max(texts, key=lambda text: _plainness(text, capitals)))
    return usual


def _families(names: Any) -> list[list[int]]:
    """The numbers of the ids that differ only in letter case, or in zeros."""
    loose = without_zeros(names)
    if not any(change(loose).equals(loose) for change in (pc.utf8_upper, pc.utf8_lower)):
        loose = pc.utf8_lower(loose)
    if loose.equals(names):
        return []
    family, found = encoded(loose)[0], defaultdict(list)
    for code in np.flatnonzero(np.bincount(family)[family] > 1).tolist():
        found[family[code]].append(code)
    return list(found.values())


def _case_counts(spellings: list[str]) -> bool:
    """Whether they look like the ids of a system that tells aB3x from Ab3X."""
    mixed = [text for text in spellings if text not in (text.lower(), text.upper())]
    return len(mixed) > 1 and any(text not in (text.title(), text.capitalize()) for text in mixed)


def _plainness(text: str, capitals: bool) -> tuple[Any, ...]:
    """Highest for the spelling that a clean file would have: 007, and not 7 or 7.0."""
    return (
        not text.endswith((".0", ",0", ".00", ":00")),
        len(text),
        text.isupper() == capitals,
        text,
    )


def _rounded(names: Any) -> np.ndarray:
    """The numbers of ids such as 2.02401E+12, and of long ones whose last digits are all 0."""
    rounded = np.zeros(len(names), dtype=bool)
    if may_hold(names, "+"):
        rounded |= matching(names, r"\d(?:[.,]\d+)?[eE]\+\d\d")
    if len(names) >= 5 and (long := np.asarray(pc.binary_length(names)) > _EXACT_DIGITS).sum() >= 5:
        cut = mask_of(pc.ends_with(names, "0"))[long].all()
        rounded |= long & (cut and matching(names, rf"\d{{{_EXACT_DIGITS}}}0+")[long].all())
    return np.flatnonzero(rounded)
