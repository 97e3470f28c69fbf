"""A table as CSV, Parquet or a workbook, by the file's ending. Users' text stays text."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from molcore import MolError
from molcore_flows._runtime.files import atomically
from molcore_schemas.internal import defuse, restore

MOST_WORKBOOK_ROWS = 1_048_575


class Batches(NamedTuple):
    """A table that is too large for memory, as Arrow tables with some or all of its columns."""

    schema: pa.Schema
    batches: Iterable[pa.Table]

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)


def write_table(path: Path, table: pd.DataFrame, *, for_spreadsheet: bool = False) -> None:
    """`for_spreadsheet` gives a CSV file the byte-order mark without which Excel misreads it."""
    with atomically(path) as draft:
        save_table(draft, table, for_spreadsheet)


def save_table(path: Path, table: pd.DataFrame | Batches, for_spreadsheet: bool = False) -> None:
    if isinstance(table, Batches):
        _save_batches(path, table)
    elif path.suffix.lower() == ".parquet":
        table.to_parquet(path, index=False)
    elif path.suffix.lower() == ".xlsx":
        _save_workbook(path, table)
    else:
        encoding = "utf-8-sig" if for_spreadsheet else "utf-8"
        _defused(table).to_csv(path, index=False, encoding=encoding, compression=_packing(path))


def _save_batches(path: Path, table: Batches) -> None:
    import pyarrow.parquet

    empty, ending = table.schema.empty_table(), path.suffix.lower()
    batches = (
        pa.concat_tables([empty, batch], promote_options="permissive") for batch in table.batches
    )
    if ending == ".parquet":
        with pyarrow.parquet.ParquetWriter(path, table.schema) as writer:
            for batch in batches:
                writer.write_table(batch)
    elif ending in (".xlsx", ".zip"):  # nothing can be appended to them
        save_table(path, pa.concat_tables(batches).to_pandas())
    else:
        save_table(path, empty.to_pandas())
        for batch in batches:
            _defused(batch.to_pandas()).to_csv(path, index=False, header=False, mode="a")


def header_of(path: Path) -> list[str]:
    """The columns of a table that `save_table` may have written. Raises if it is none."""
    if path.suffix.lower() == ".parquet":
        import pyarrow.parquet

        return list(pyarrow.parquet.read_schema(path).names)
    read = pd.read_excel if path.suffix.lower() == ".xlsx" else pd.read_csv
    return [restore(str(name)) for name in read(path, nrows=0)]


def _packing(path: Path) -> str | dict[str, str]:
    """A zip archive would otherwise hold a member that is named after the draft."""
    return {"method": "zip", "archive_name": "table.csv"} if path.suffix == ".zip" else "infer"


def _defused(table: pd.DataFrame) -> pd.DataFrame:
    safe = table.copy()
    for name, column in table.items():
        if column.dtype.kind not in "iufb":
            risky = {v: defuse(v) for v in column.dropna().unique().tolist() if isinstance(v, str)}
            if any(text != changed for text, changed in risky.items()):
                safe[name] = column.astype(object).map(lambda v, risky=risky: risky.get(v, v))
    return safe.rename(columns=defuse)


def _save_workbook(path: Path, table: pd.DataFrame) -> None:
    if len(table) > MOST_WORKBOOK_ROWS:
        raise MolError(f"A workbook cannot hold {len(table):,} rows. Write CSV or Parquet.")
    options = {"strings_to_formulas": False, "strings_to_urls": False}
    with pd.ExcelWriter(path, "xlsxwriter", engine_kwargs={"options": options}) as workbook:
        sheet = workbook.book.add_worksheet("Sheet1")
        # Whatever the options say, a text such as {=A1} would become an array formula.
        sheet.add_write_handler(str, lambda own, *cell: own.write_string(*cell) if cell[2] else 0)
        table.to_excel(workbook, index=False, freeze_panes=(1, 0))
        sheet.autofit()
