"""Numbers the ids and groups of all tables together, and brings each to one spelling."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore.columns import Cells
from molcore.errors import listed
from molcore.internal import UNKNOWN, byte_range, encoded, mask_of, matching, may_hold
from molcore_schemas._checking.parsed import ParsedTable
from molcore_schemas._hashing import row_hashes

_ADDED_ZEROS = r"(?:[.,]0+|[ T]00:00(?::00)?)$"
_EXACT_DIGITS = 15
"""Of a number in a spreadsheet."""
_FEWEST_LONG_IDS = 5
"""Fewer long ids may all end in 0 by chance."""
_MANY_IDS = 20_000


def number_ids(tables: list[ParsedTable]) -> dict[str, pa.Array]:
    """Fill in the tables' `ids`, `id` and `key`. Without id columns, a case is named by its row.

    Returns, for each id column, the texts that its numbers stand for.
    """
    listed = [table for table in tables if table.is_listed]
    tables = [table for table in tables if not table.is_listed]
    first = tables[0]
    id_columns = list(first.layout.case)
    texts = {}
    is_scoped = first.spec.ids == "per-file" and first.in_file
    if is_scoped:
        scope = "source file" if "file" in id_columns else "file"
        scopes = [Cells(pa.repeat(table.scope, len(table))) for table in tables]
        codes, texts[scope] = Cells.joined(scopes).encoded()
        _assign(tables, scope, codes)
    for column in id_columns:
        codes, texts[column] = _respelt(tables, column, has_listing=first.layout.view is None)
        _assign(tables, column, codes)
        _report_empty_ids(tables, column, texts[column])
    if not id_columns:
        rows = number_rows(tables)
        texts["row"] = pa.array(rows).cast("string")
        _assign(tables, "row", np.arange(len(rows)))
    ids = _combined(tables, id_columns or ["row"])
    keys = _combined(tables, list(texts)) if is_scoped else ids
    for table, id_of_row, key_of_row in zip(tables, ids, keys, strict=True):
        table.id = id_of_row
        table.key = key_of_row
    for table in listed:
        _take_ids_of_owner(table)
    return texts


def _take_ids_of_owner(table: ParsedTable) -> None:
    assert table.owner is not None
    table.ids = {column: codes[table.owners] for column, codes in table.owner.ids.items()}
    table.id = table.owner.id[table.owners]
    table.key = table.owner.key[table.owners]


def number_groups(tables: list[ParsedTable], column: str) -> np.ndarray:
    """Fill in the tables' `groups`, with UNKNOWN for an empty cell. Returns the groups' names."""
    tables = [table for table in tables if table.table.has(column) and not table.is_listed]
    if not tables:
        return np.empty(0, dtype=object)
    codes, names = _respelt(tables, column, has_listing=False)
    codes = np.where(codes == pc.index(names, "").as_py(), UNKNOWN, codes)
    for table, groups in zip(tables, _by_table(tables, codes), strict=True):
        table.groups = groups
    return np.asarray(names.to_numpy(zero_copy_only=False))


def number_things(tables: list[ParsedTable], column: str) -> tuple[list[np.ndarray], list[str]]:
    """For each table, the number of each row's value or UNKNOWN; and the values."""
    codes, names = _respelt(tables, column, has_listing=False)
    is_blank = Cells(names).among(["", *tables[0].settings.markers(column)])
    return _by_table(tables, np.where(is_blank[codes], UNKNOWN, codes)), names.to_pylist()


def number_rows(tables: list[ParsedTable]) -> np.ndarray:
    """Count from 1, through all files. Damaged rows count, so that mending one moves no other."""
    numbers = []
    first = 1
    for table in tables:
        damaged = np.array(list(table.table.damaged), dtype=np.int64)
        if table.row_numbers is None:
            n_damaged_before = np.searchsorted(damaged, table.table.lines)
            numbers.append(first + np.arange(len(table)) + n_damaged_before)
        else:
            numbers.append(table.row_numbers)
        first += len(table) + len(damaged)
        n_blank = table.table.n_blank_inside
        if n_blank:
            fault = f"{n_blank:,} blank rows are not counted, so `row` is not the row of the file"
            table.note("row-numbers", fault, "Name an id column under `case`.")
    return np.concatenate(numbers)


def in_one_spelling(
    known: pd.Categorical, given: pd.Categorical, exact: bool
) -> tuple[pd.Categorical, pd.Categorical]:
    """Give both the same categories. Unless `exact`, 7 in `given` is the 007 of `known`."""
    known = known.remove_unused_categories()
    given = given.remove_unused_categories()
    names = known.categories.append(given.categories).unique()
    usual = np.arange(len(names))
    if not exact:
        for family in _families(pa.array(names.tolist(), pa.string())):
            usual[family] = family[0]
    codes = usual[names.get_indexer(given.categories)][given.codes]
    return known.set_categories(names), pd.Categorical.from_codes(codes, names)


def usual_groups(names: pa.Array) -> dict[str, str]:
    """For the groups of several partitions, which spelling each of the others stands for."""
    usual: dict[str, str] = {}
    mostly_capitals = pc.mean(pc.utf8_is_upper(names)).as_py() > 0.5
    for family in _families(names):
        spellings = names.take(family).to_pylist()
        if not letter_case_counts(spellings):
            plainest = max(spellings, key=lambda text: _plainness(text, mostly_capitals))
            usual |= dict.fromkeys(spellings, plainest)
    return usual


def composed(names: pa.Array) -> pa.Array:
    """Compose the accents, which one file may store apart from their letters and another not."""
    _, highest_byte = byte_range(names)
    if highest_byte < 128:
        return names
    return pa.array([unicodedata.normalize("NFC", name) for name in names.to_pylist()])


def without_zeros(names: pa.Array) -> pa.Array:
    """Remove the zeros that programs add or drop. A costly step is taken only if an id needs it."""
    if any(may_hold(names, mark) for mark in ".,:"):
        names = pc.replace_substring_regex(names, _ADDED_ZEROS, "")
    if pc.any(pc.starts_with(names, "0")).as_py():
        names = pc.replace_substring_regex(names, r"^0+(\d)", r"\1")
    return names


def _by_table(tables: list[ParsedTable], values: np.ndarray) -> list[np.ndarray]:
    """Cut an array with an entry for each row of all tables into one for each table."""
    edges = accumulate(map(len, tables), initial=0)
    return [values[start:end] for start, end in pairwise(edges)]


def _assign(tables: list[ParsedTable], column: str, codes: np.ndarray) -> None:
    for table, of_table in zip(tables, _by_table(tables, codes), strict=True):
        table.ids[column] = of_table


def _combined(tables: list[ParsedTable], columns: list[str]) -> list[np.ndarray]:
    """For each table, one number for each row's values in all these id columns."""
    codes, *others = (np.concatenate([table.ids[name] for table in tables]) for name in columns)
    for other in others:
        codes, _ = pd.factorize(codes.astype(np.int64) * (other.max(initial=0) + 1) + other)
    return _by_table(tables, codes)


def _report_empty_ids(tables: list[ParsedTable], column: str, names: pa.Array) -> None:
    is_empty = np.asarray(pc.binary_length(names)) == 0
    if not is_empty.any():
        return
    for table in tables:
        rows = is_empty[table.ids[column]]
        table.report(rows, column, "the case id is empty", "Fill it in.", code="empty-id")
        table.explain(rows, table.layout.case[0])


def _respelt(
    tables: list[ParsedTable], column: str, has_listing: bool
) -> tuple[np.ndarray, pa.Array]:
    """Number a column's texts. Spellings such as 7, 07 and 7.0, or q1 and Q1, get one number.

    With `has_listing`, the table of cases says which ids there are and how they are spelt.
    """
    cells = Cells.joined([table.cells(column) for table in tables])
    is_key = all(not table.layout.view and list(table.layout.case) == [column] for table in tables)
    codes, names = _numbered_as_keys(cells) if is_key else cells.encoded()
    normal = composed(names)
    if normal is not names:
        normal_codes, names = encoded(normal)
        codes = normal_codes[codes]

    def report(marked: list[int], fault: str, remedy: str, code: str) -> None:
        for table, rows in zip(tables, _by_table(tables, np.isin(codes, marked)), strict=True):
            table.report(rows, column, fault, remedy, code)

    rounded = _rounded(names)
    if rounded:
        fault = "a spreadsheet seems to have rounded the id"
        remedy = "Export the column as text, as different ids may have become one."
        report(rounded, fault, remedy, code="rounded-ids")

    n_listing_rows = sum(len(table) for table in tables if table.layout.view is None)
    # Ids are numbered as they first appear, so those of the table of cases come first.
    n_listed = int(codes[:n_listing_rows].max(initial=-1)) + 1 if has_listing else None
    if len(names) in (1, n_listed) or tables[0].spec.accepts("id-spelling", column):
        return codes, names
    families = _families(names)
    if not families:
        return codes, names

    texts = names.to_pylist()
    usual, distinct, ambiguous = _settle_spellings(families, texts, n_listed)
    examples = listed([texts[code] for code in distinct], 2)
    fault = f"ids such as {examples} differ from others only in letter case, which seems to count"
    report(distinct, fault, "If they are the same, spell them alike.", code="id-spelling")
    fault = "it is another spelling of several cases' ids"
    report(ambiguous, fault, "Spell it as the table of cases does.", code="ambiguous-id")
    return usual[codes], names


def _numbered_as_keys(cells: Cells) -> tuple[np.ndarray, pa.Array]:
    """`cells.encoded()`, for ids that should all differ. Sorted hashes show that far sooner."""
    if len(cells) >= _MANY_IDS:
        texts = pa.chunked_array(cells.text).combine_chunks()
        if np.diff(np.sort(row_hashes([pd.array(texts, "str")], len(texts)))).all():
            return np.arange(len(texts), dtype=np.int32), texts
    return cells.encoded()


class _Spellings(NamedTuple):
    """What became of the ids, by their numbers.

    Attributes
    ----------
    usual : for each id, the one that it stands for.
    distinct : those that differ from another only in letter case, which seems to count.
    ambiguous : those that could stand for several of the table of cases.
    """

    usual: np.ndarray
    distinct: list[int]
    ambiguous: list[int]


def _settle_spellings(
    families: list[list[int]], texts: list[str], n_listed: int | None
) -> _Spellings:
    """Choose one spelling for each family. The first `n_listed` ids stay as they are, if given."""
    found = _Spellings(usual=np.arange(len(texts)), distinct=[], ambiguous=[])
    mostly_capitals = sum(map(str.isupper, texts)) > len(texts) / 2
    for family in families:
        if n_listed is None:
            candidates = unlisted = family
        else:
            candidates = [code for code in family if code < n_listed]
            unlisted = [code for code in family if code >= n_listed]
        if unlisted and letter_case_counts([texts[code] for code in family]):
            found.distinct.extend(unlisted)
        elif n_listed is not None and len(candidates) > 1:
            found.ambiguous.extend(unlisted)
        elif candidates:
            plainest = max(candidates, key=lambda code: _plainness(texts[code], mostly_capitals))
            found.usual[unlisted] = plainest
    return found


def _families(names: pa.Array) -> list[list[int]]:
    """Group the numbers of the ids that differ only in letter case, or in zeros."""
    loose = without_zeros(names)
    if not (pc.utf8_upper(loose).equals(loose) or pc.utf8_lower(loose).equals(loose)):
        loose = pc.utf8_lower(loose)
    if loose.equals(names):
        return []
    family_of, _ = encoded(loose)
    has_relatives = np.bincount(family_of)[family_of] > 1
    families = defaultdict(list)
    for code in np.flatnonzero(has_relatives).tolist():
        families[family_of[code]].append(code)
    return list(families.values())


def letter_case_counts(spellings: list[str]) -> bool:
    """Whether they look like the ids of a system that tells aB3x from Ab3X."""
    is_a_name = " " in spellings[0] and not any(map(str.isdigit, spellings[0]))
    if is_a_name:  # people capitalise the words of a name in many ways
        return False
    mixed = [text for text in spellings if text not in (text.lower(), text.upper())]
    return len(mixed) > 1 and any(text not in (text.title(), text.capitalize()) for text in mixed)


def _plainness(text: str, mostly_capitals: bool) -> tuple[bool, int, bool, str]:
    """A key that is highest for the spelling of a clean file: 007, and not 7 or 7.0."""
    has_added_zeros = text.endswith((".0", ",0", ".00", ":00"))
    return not has_added_zeros, len(text), text.isupper() == mostly_capitals, text


def _rounded(names: pa.Array) -> list[int]:
    """The numbers of ids such as 2.02401E+12, and of long ones whose last digits are all 0."""
    is_rounded = np.zeros(len(names), dtype=bool)
    if may_hold(names, "+"):
        is_rounded |= matching(names, r"\d(?:[.,]\d+)?[eE]\+\d\d")
    if len(names) >= _FEWEST_LONG_IDS:
        is_long = np.asarray(pc.binary_length(names)) > _EXACT_DIGITS
        if (
            is_long.sum() >= _FEWEST_LONG_IDS
            and mask_of(pc.ends_with(names, "0"))[is_long].all()  # far quicker than the next test
            and matching(names, rf"\d{{{_EXACT_DIGITS}}}0+")[is_long].all()
        ):
            is_rounded |= is_long
    return np.flatnonzero(is_rounded).tolist()
