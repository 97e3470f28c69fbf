"""The formats in which tables are written, by the file's ending. Users' text stays text.

`mol --help` lists the endings, so pandas and Arrow are imported only when a table is written.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from molcore import MolError
from molcore_flows._runtime.files import atomically

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

MOST_WORKBOOK_ROWS = 1_048_575


class Batches(NamedTuple):
    """A table that is too large for memory, as Arrow tables with some or all of its columns."""

    schema: pa.Schema
    batches: Iterable[pa.Table]

    @property
    def columns(self) -> list[str]:
        return list(self.schema.names)

    def completed(self) -> Iterator[pa.Table]:
        """Each batch with all the columns."""
        import pyarrow as pa

        for batch in self.batches:
            yield pa.concat_tables([self.schema.empty_table(), batch], promote_options="permissive")


class OutputFormat(ABC):
    """A way to save a table. A new one is a subclass, and an entry in `FORMATS`."""

    @abstractmethod
    def save(self, path: Path, table: pd.DataFrame, for_spreadsheet: bool) -> None:
        """Write the table. `for_spreadsheet` says that a person will open it in one."""

    @abstractmethod
    def header(self, path: Path) -> list[str]:
        """The columns of a file that is about to be replaced. Raises ValueError if it has none."""

    def save_batches(self, path: Path, table: Batches) -> None:
        """Write the table of `--dask`. A format that can be appended to need not hold it whole."""
        import pyarrow as pa

        self.save(path, pa.concat_tables(table.completed()).to_pandas(), for_spreadsheet=False)


class Csv(OutputFormat):
    """It is compressed if its name ends in .gz, .zip or the like."""

    def save(self, path: Path, table: pd.DataFrame, for_spreadsheet: bool) -> None:
        # Excel misreads UTF-8 that has no byte-order mark.
        encoding = "utf-8-sig" if for_spreadsheet else "utf-8"
        # A zip archive would otherwise hold a member that is named after the draft.
        zipped = {"method": "zip", "archive_name": "table.csv"}
        compression = zipped if path.suffix == ".zip" else "infer"
        _without_formulas(table).to_csv(
            path, index=False, encoding=encoding, compression=compression
        )

    def header(self, path: Path) -> list[str]:
        import pandas as pd

        return list(pd.read_csv(path, nrows=0))

    def save_batches(self, path: Path, table: Batches) -> None:
        if path.suffix.lower() == ".zip":  # nothing can be appended to it
            super().save_batches(path, table)
            return
        self.save(path, table.schema.empty_table().to_pandas(), for_spreadsheet=False)
        for batch in table.completed():
            _without_formulas(batch.to_pandas()).to_csv(path, index=False, header=False, mode="a")


class Parquet(OutputFormat):
    def save(self, path: Path, table: pd.DataFrame, for_spreadsheet: bool) -> None:
        table.to_parquet(path, index=False)

    def header(self, path: Path) -> list[str]:
        import pyarrow.parquet

        return list(pyarrow.parquet.read_schema(path).names)

    def save_batches(self, path: Path, table: Batches) -> None:
        import pyarrow.parquet

        with pyarrow.parquet.ParquetWriter(path, table.schema) as writer:
            for batch in table.completed():
                writer.write_table(batch)


class Workbook(OutputFormat):
    def save(self, path: Path, table: pd.DataFrame, for_spreadsheet: bool) -> None:
        import pandas as pd

        if len(table) > MOST_WORKBOOK_ROWS:
            raise MolError(f"A workbook cannot hold {len(table):,} rows. Write CSV or Parquet.")
        options = {"strings_to_formulas": False, "strings_to_urls": False}
        with pd.ExcelWriter(path, "xlsxwriter", engine_kwargs={"options": options}) as workbook:
            sheet = workbook.book.add_worksheet("Sheet1")
            sheet.add_write_handler(str, self._write_as_text)
            table.to_excel(workbook, index=False, freeze_panes=(1, 0))
            sheet.autofit()

    def header(self, path: Path) -> list[str]:
        import pandas as pd

        return list(pd.read_excel(path, nrows=0))

    @staticmethod
    def _write_as_text(sheet: Any, row: int, column: int, text: str, *style: object) -> int:
        """Whatever the options say, a text such as {=A1} would become an array formula."""
        return int(sheet.write_string(row, column, text, *style)) if text else 0


FORMATS: dict[str, OutputFormat] = {".csv": Csv(), ".xlsx": Workbook(), ".parquet": Parquet()}


def format_of(path: Path) -> OutputFormat:
    """The format that a file's ending asks for. Any other ending gets CSV."""
    return FORMATS.get(path.suffix.lower(), FORMATS[".csv"])


def endings(stem: str = "") -> str:
    """The known endings in words, as in "NAME.csv, NAME.xlsx or NAME.parquet"."""
    *others, last = (stem + ending for ending in FORMATS)
    return f"{', '.join(others)} or {last}"


def write_table(path: Path, table: pd.DataFrame, *, for_spreadsheet: bool = False) -> None:
    """Replace the file in one step."""
    with atomically(path) as draft:
        save_table(draft, table, for_spreadsheet)


def save_table(path: Path, table: pd.DataFrame | Batches, for_spreadsheet: bool = False) -> None:
    if isinstance(table, Batches):
        format_of(path).save_batches(path, table)
    else:
        format_of(path).save(path, table, for_spreadsheet)


def _without_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """The table with a quote before each text that a spreadsheet would run as a formula."""
    from molcore_schemas.internal import defuse

    safe = table.copy()
    for name, column in table.items():
        if column.dtype.kind in "iufb":
            continue
        texts = [value for value in column.dropna().unique().tolist() if isinstance(value, str)]
        risky = {text: defuse(text) for text in texts if defuse(text) != text}
        if risky:
            safe[name] = column.astype(object).map(lambda cell, risky=risky: risky.get(cell, cell))
    return safe.rename(columns=defuse)
