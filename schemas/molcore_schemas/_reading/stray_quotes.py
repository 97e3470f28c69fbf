"""Tells a quoted note of several lines from rows that two stray quotes have made one cell of.

A row is judged by itself alone, so that a file gives the same rows whole and in blocks.
"""

from __future__ import annotations

import re

from molcore.internal import USUAL_MISSING

_LINE_BREAK = re.compile(r"\r\n|\r|\n")
_SHAPES = [re.compile(r"[-+]?[\d.,]+"), re.compile(r"\S*\d\S*")]
"""A number, and a code. The cells of a column keep to such a shape, where words do not."""


def swallowed_a_row(fields: list[str], separator: str, is_spaced: bool) -> bool:
    """Whether a stray quote has turned following rows into the text of one of these cells.

    That cell would hold the end of one row, any whole rows, and the start of another, each with
    just as many separators as such a part of a row has, and with cells like those of this row.
    `is_spaced` says that the file has a space after each separator.
    """
    n_separators = len(fields) - 1

    def is_part_of_a_row(line: str, n_expected: int) -> bool:
        # A sentence has commas too, but with a space after each.
        return line.count(separator) == n_expected and (is_spaced or f"{separator} " not in line)

    for place, cell in enumerate(fields):
        first, *others = _LINE_BREAK.split(cell)
        if not others or not is_part_of_a_row(first, n_separators - place):
            continue
        *between, last = others
        whole_rows = [line for line in between if line.strip()]
        if whole_rows:
            is_rows = all(is_part_of_a_row(line, n_separators) for line in whole_rows)
            is_rows &= not last or is_part_of_a_row(last, place)
        else:
            beside = [*last.split(separator)[:-1], "", *first.split(separator)[1:]]
            is_rows = is_part_of_a_row(last, place) and all(
                map(_may_share_a_column, fields, beside)
            )
        if is_rows:
            return n_separators > 0
    return False


def _may_share_a_column(cell: str, other: str) -> bool:
    if other.strip() in ("", *USUAL_MISSING):
        return True
    return _shape(cell) in (None, _shape(other))


def _shape(cell: str) -> re.Pattern[str] | None:
    return next((shape for shape in _SHAPES if shape.fullmatch(cell.strip())), None)
