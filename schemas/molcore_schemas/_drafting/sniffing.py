"""Reads a file with no spec to name its columns."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from molcore import MolError
from molcore_schemas._columns.number import GROUPED
from molcore_schemas._reading.decoding import decode
from molcore_schemas._reading.delimited import SEPARATORS, leading_rows, read_below
from molcore_schemas._reading.files import is_text, read_table, unreadable
from molcore_schemas._reading.table import TextTable
from molcore_schemas._spec.files import ReadOptions
from molcore_schemas._spec.model import USUAL_MISSING
from molcore_schemas._text import name_key

MOST_ROWS = 50_000
# Numbers that can only be read with this thousands separator. 1,234 alone proves nothing.
_THOUSANDS = {
    ",": r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+|,\d{3})",
    ".": r"-?[1-9]\d{0,2}(\.\d{3})+,\d+",
    " ": "-?[1-9]\\d{0,2}([ \xa0\u202f]\\d{3})+[.,]\\d+",
    "'": r"-?[1-9]\d{0,2}('\d{3})+([.,]\d+)?",
}


@dataclass(eq=False)
class File:
    """The first rows of one file, as text. `read` has the options that it needs."""

    path: Path
    cells: pd.DataFrame
    read: dict[str, str] = field(default_factory=dict)
    n_damaged: int = 0
    epoch: Any = None


def sniff(path: Path, encoding: str) -> File:
    """Raises `DataError` if the file cannot be read, and `MolError` if it is no table."""
    table, quote = _read(path, encoding)
    keys = Counter(map(name_key, table.header))
    names = [name for name in table.header if name_key(name) and keys[name_key(name)] == 1]
    if not len(table) or not names:
        raise MolError(f"{path} has no rows under a header.")
    cells = pd.DataFrame({n.strip(): table.column(n)[:MOST_ROWS].to_pandas() for n in names})
    read = {"encoding": encoding} if encoding != "utf-8" and is_text(path) else {}
    read |= {"quote": quote} if quote != '"' else {}
    if _starts_with_units(cells):
        read["skip_lines"], cells = str(table.lines[0]), cells[1:].reset_index(drop=True)
    for mark, proof in _THOUSANDS.items():
        if any(own.head(2_000).str.fullmatch(proof).any() for _, own in cells.items()):
            read["thousands"] = mark
            cells = cells.apply(_without_thousands, mark=mark)
            break
    return File(path, cells, read, len(table.damaged), table.epoch)


def _starts_with_units(cells: pd.DataFrame) -> bool:
    """Whether the first row has no digit, and words in columns that otherwise hold numbers."""
    head = cells.head(50)
    if len(head) < 5 or head.iloc[0].str.contains(r"\d(?:\W|$)").sum() > len(head.columns) / 10:
        return False
    numeric = (
        c for _, c in head.items() if c[1:][c[1:] != ""].str.fullmatch(r"[-+\d.,]+").mean() > 0.9
    )
    first = [column.iloc[0] for column in numeric if column.iloc[0] not in ("", *USUAL_MISSING)]
    return bool(first) and not any(re.fullmatch(r"[-+\d.,]+", text) for text in first)


def _without_thousands(cells: pd.Series, mark: str) -> pd.Series:
    pattern = "[ \xa0\u202f]" if mark == " " else re.escape(mark)
    grouped = cells.str.fullmatch(GROUPED.format(mark=pattern) + r"(?:[.,]\d+)?")
    return cells.mask(grouped, cells.str.replace(pattern, "", regex=True))


def _read(path: Path, encoding: str) -> tuple[TextTable, str]:
    if not is_text(path):
        return read_table(path, [], ReadOptions()), '"'
    try:
        text = decode(path, encoding)
    except OSError as error:
        raise unreadable(path, error) from None
    except LookupError:
        raise MolError(f"{encoding!r} is not an encoding. Try cp1252, latin-1 or utf-16.") from None
    # The separator is the one that cuts most of the first lines into equally many fields.
    shapes = []
    for separator in SEPARATORS:
        head = text[:200_000]
        quote = "'" if head.count(f"{separator}'") > max(10, head.count(f'{separator}"')) else '"'
        rows = [row for row in leading_rows(text, separator, quote) if "".join(row[2]).strip()]
        for width, count in Counter(len(fields) for _, _, fields in rows).most_common(1):
            full = [row for row in rows if len(row[2]) == width]
            header = next((r for r in full if sum(map(bool, r[2])) > max(1, width / 2)), full[0])
            numeric = sum(bool(re.fullmatch(r"[-+\d.,; ]+", name)) for name in header[2])
            shapes.append(
                ((width > 1, numeric < width / 2, count, width), separator, quote, header)
            )
    if not shapes:
        raise MolError(f"{path} is empty.")
    (_, named, _, _), separator, quote, (first, last, header_fields) = max(
        shapes, key=lambda s: s[0]
    )
    if not named:
        raise MolError(f"{path} seems to have no header. Add a first line that names the columns.")
    table = read_below(path.name, text, header_fields, (first, last), separator, quote)
    return table.without_blank_rows(), quote
