"""The formats in which tables are written, by the file's ending. Users' text stays text.

`mol --help` lists the endings, so pandas and Arrow are imported only when a table is written.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

import orjson

from molcore import MolError
from molcore_flows._runtime.compression import opened, uncompressed
from molcore_flows._runtime.files import atomically

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

ROWS_AT_ONCE = 20_000
_MIXED = ("mixed", "mixed-integer")
"""What pandas calls a column that holds both numbers and texts."""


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

    is_text = True
    """Whether a further ending, such as .gz, may compress it."""

    @abstractmethod
    def save(self, file: IO[bytes], table: pd.DataFrame, for_spreadsheet: bool) -> None:
        """Write the table. `for_spreadsheet` says that a person will open it in one."""

    @abstractmethod
    def header(self, file: IO[bytes]) -> list[str]:
        """The columns of a file that is about to be replaced. Raises ValueError if it has none."""

    def save_batches(self, file: IO[bytes], table: Batches) -> None:
        """Write the table of `--dask`. A format that can be appended to need not hold it whole."""
        import pyarrow as pa

        self.save(file, pa.concat_tables(table.completed()).to_pandas(), for_spreadsheet=False)


@dataclass
class Delimited(OutputFormat):
    separator: str

    def save(self, file: IO[bytes], table: pd.DataFrame, for_spreadsheet: bool) -> None:
        if for_spreadsheet:  # Excel misreads UTF-8 that has no byte-order mark
            file.write("\ufeff".encode())
        self._write(file, table, header=True)

    def header(self, file: IO[bytes]) -> list[str]:
        import pandas as pd

        return list(pd.read_csv(file, sep=self.separator, nrows=0))

    def save_batches(self, file: IO[bytes], table: Batches) -> None:
        self._write(file, table.schema.empty_table().to_pandas(), header=True)
        for batch in table.completed():
            self._write(file, batch.to_pandas(), header=False)

    def _write(self, file: IO[bytes], table: pd.DataFrame, header: bool) -> None:
        safe = _without_formulas(table)
        safe.to_csv(file, sep=self.separator, index=False, header=header, mode="wb")


class JsonLines(OutputFormat):
    """An object on each line, with null for an empty cell."""

    def save(self, file: IO[bytes], table: pd.DataFrame, for_spreadsheet: bool) -> None:
        self._write(file, _objects(table))

    def header(self, file: IO[bytes]) -> list[str]:
        import pandas as pd

        return list(pd.read_json(file, lines=True, nrows=1))

    def save_batches(self, file: IO[bytes], table: Batches) -> None:
        self._write(file, (row for part in table.completed() for row in _objects(part.to_pandas())))

    def _write(self, file: IO[bytes], objects: Iterable[bytes]) -> None:
        file.writelines(row + b"\n" for row in objects)


class Json(JsonLines):
    """A list of those objects."""

    def header(self, file: IO[bytes]) -> list[str]:
        import pandas as pd

        return list(pd.read_json(file))

    def _write(self, file: IO[bytes], objects: Iterable[bytes]) -> None:
        file.write(b"[")
        file.writelines((b",\n" if n else b"\n") + row for n, row in enumerate(objects))
        file.write(b"\n]\n")


class Parquet(OutputFormat):
    is_text = False

    def save(self, file: IO[bytes], table: pd.DataFrame, for_spreadsheet: bool) -> None:
        if for_spreadsheet:
            texts = [name for name, column in table.items() if self._is_saved_as_text(column)]
            table = table.astype(dict.fromkeys(texts, "str"))
        table.to_parquet(file, index=False)

    @staticmethod
    def _is_saved_as_text(column: pd.Series) -> bool:
        """A list for people may mix numbers and texts in a column, which Parquet cannot.

        The categories of a column that it carries would give away cases that are not listed.
        """
        from pandas.api.types import infer_dtype

        kind = infer_dtype(column)
        return not column.cat.ordered if kind == "categorical" else kind in _MIXED

    def header(self, file: IO[bytes]) -> list[str]:
        import pyarrow.parquet

        return list(pyarrow.parquet.read_schema(file).names)

    def save_batches(self, file: IO[bytes], table: Batches) -> None:
        import pyarrow.parquet

        with pyarrow.parquet.ParquetWriter(file, table.schema) as writer:
            for batch in table.completed():
                writer.write_table(batch)


class Workbook(OutputFormat):
    is_text = False

    def save(self, file: IO[bytes], table: pd.DataFrame, for_spreadsheet: bool) -> None:
        from molcore_flows._runtime.workbooks import write_workbook

        write_workbook(file, table)

    def header(self, file: IO[bytes]) -> list[str]:
        import pandas as pd

        return list(pd.read_excel(file, nrows=0))


FORMATS: dict[str, OutputFormat] = {
    ".csv": Delimited(","),
    ".tsv": Delimited("\t"),
    ".json": Json(),
    ".jsonl": JsonLines(),
    ".xlsx": Workbook(),
    ".parquet": Parquet(),
}
_OTHER_ENDINGS = {"": ".csv", ".txt": ".csv", ".ndjson": ".jsonl", ".pq": ".parquet"}


def format_of(path: Path) -> OutputFormat:
    """The format that a file's name asks for. Raises `MolError` if there is no such format."""
    content = uncompressed(path)
    ending = content.suffix.lower()
    found = FORMATS.get(_OTHER_ENDINGS.get(ending, ending))
    if found is None:
        raise unknown_format(path, f"Give it the ending {endings()}.")
    if content != path and not found.is_text:
        raise unknown_format(path, f"That format is compressed already. Name it {content.name}.")
    return found


def check_formats(*paths: Path | None) -> None:
    """Refuse, before any work, a name that says no format in which a table can be written."""
    for path in filter(None, paths):
        format_of(Path(path))


def check_ending(path: Path | None, what: str, *allowed: str) -> None:
    """Refuse a name that promises another format than `what` has. No ending promises none."""
    if path and Path(path).suffix.lower() not in ("", *allowed):
        raise unknown_format(path, f"It would be {what}, so give it the ending {allowed[0]}.")


def unknown_format(path: Path, remedy: str) -> MolError:
    return MolError(f"Cannot write {path}. {remedy}", code="output-format")


def endings(stem: str = "") -> str:
    """The known endings in words, as in "NAME.csv, NAME.xlsx or NAME.parquet"."""
    *others, last = (stem + ending for ending in FORMATS)
    return f"{', '.join(others)} or {last}"


def write_table(path: Path, table: pd.DataFrame, *, for_spreadsheet: bool = False) -> None:
    """Replace the file in one step."""
    with atomically(path) as draft:
        save_table(path, draft, table, for_spreadsheet)


def save_table(
    path: Path, draft: Path, table: pd.DataFrame | Batches, for_spreadsheet: bool
) -> None:
    """Write the table to `draft`, in the format that the name of `path` says."""
    output_format = format_of(path)
    with opened(path, "w", draft) as file:
        if isinstance(table, Batches):
            output_format.save_batches(file, table)
        else:
            output_format.save(file, table, for_spreadsheet)


def header_of(path: Path) -> list[str]:
    """The columns of a file that is about to be replaced."""
    with opened(path, "r") as file:
        return format_of(path).header(file)


def _objects(table: pd.DataFrame) -> Iterator[bytes]:
    """Each row as a JSON object."""
    for start in range(0, len(table), ROWS_AT_ONCE):
        yield from map(orjson.dumps, table.iloc[start : start + ROWS_AT_ONCE].to_dict("records"))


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
