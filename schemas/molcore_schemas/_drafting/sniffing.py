"""Reads a file with no spec to name its columns."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from molcore import MolError
from molcore.internal import GROUPED, USUAL_MISSING
from molcore_schemas._reading.cells import Cells
from molcore_schemas._reading.delimited import has_names
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.sources import is_text, read_table
from molcore_schemas._reading.table import Table, named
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
class SampledFile:
    """The first rows of one file, as text. `read` has the options that it needs."""

    path: Path
    cells: pd.DataFrame
    read: dict[str, str] = field(default_factory=dict)
    n_damaged: int = 0
    epoch: Any = None


def sniff(path: Path, encoding: str) -> SampledFile:
    """Raises `DataError` if the file cannot be read, and `MolError` if it is no table."""
    table, quote = _read(path, encoding)
    keys = Counter(map(name_key, named(table.header)))
    columns = {
        name.strip(): Cells(array[:MOST_ROWS]).text.to_pandas()
        for name, array in zip(named(table.header), table.arrays, strict=True)
        if keys[name_key(name)] == 1
    }
    headed = set(map(str.strip, table.header))
    names = [name for name, own in columns.items() if name in headed or (own != "").any()]
    if not len(table) or not names:
        raise MolError(f"{path} has no rows under a header.")
    cells = pd.DataFrame({name: columns[name] for name in names})
    read = {"encoding": encoding} if encoding != "utf-8" and is_text(path) else {}
    read |= {"quote": quote} if quote != '"' else {}
    if _starts_with_units(cells):
        read["skip_lines"], cells = str(table.lines[0]), cells[1:].reset_index(drop=True)
    for mark, proof in _THOUSANDS.items():
        if any(
            own.head(2_000).str.fullmatch(rf"[^\d.,]{{0,4}}{proof}[^\d.,]{{0,4}}").any()
            for _, own in cells.items()
        ):
            read["thousands"] = mark
            cells = cells.apply(_without_thousands, mark=mark)
            break
    return SampledFile(path, cells, read, len(table.damaged), table.epoch)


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
    grouped = cells.str.fullmatch(
        r"\D{0,4}" + GROUPED.format(mark=pattern) + r"(?:[.,]\d+)?\D{0,4}"
    )
    return cells.mask(grouped, cells.str.replace(pattern, "", regex=True))


def _read(path: Path, encoding: str) -> tuple[Table, str]:
    """The table, and the character that its cells are quoted with."""
    options = ReadOptions().replace(encoding=encoding)
    table = read_table(path, [], options)
    if not is_text(path):
        return table, options.quote
    if not has_names(table.header):
        raise MolError(f"{path} seems to have no header. Add a first line that names the columns.")
    cells = [text for array in table.arrays for text in array[:200].to_pylist()]
    cells += [text for row in list(table.damaged.values())[:200] for text in row]
    if sum(len(text) > 1 and text[0] == "'" == text[-1] for text in cells) <= 10:
        return table, options.quote
    return read_table(path, [], options.replace(quote="'")), "'"
