"""Picks a file's reader by its ending."""

from collections.abc import Sequence
from pathlib import Path

from molcore_schemas._problems import DataError, Problem
from molcore_schemas._reading.delimited import decode, read_delimited
from molcore_schemas._reading.table import TextTable
from molcore_schemas._reading.typed import read_parquet, read_workbook
from molcore_schemas._spec.model import ReadOptions

PARQUET = (".parquet", ".pq")
WORKBOOK = (".xlsx", ".xlsm")
UNSUPPORTED = (".xls", ".ods", ".gz", ".zip", ".json")


def read_table(path: Path, columns: Sequence[str], options: ReadOptions) -> TextTable:
    """The table in `path` that holds `columns`, without its blank and skipped rows."""
    ending = path.suffix.lower()
    if ending in UNSUPPORTED:
        remedy = "Save it as CSV, TSV, Parquet or xlsx."
        raise DataError([Problem(path.name, f"{ending} files cannot be read", remedy)])
    try:
        if ending in PARQUET:
            table = read_parquet(path, columns, options)
        elif ending in WORKBOOK:
            table = read_workbook(path, columns, options)
        else:
            table = read_delimited(path.name, decode(path, options.encoding), columns, options)
    except OSError as error:
        raise unreadable(path, error) from None
    return table.without_blank_rows().without_lines(options._lines_to_skip(path))


def unreadable(path: Path, error: OSError) -> DataError:
    fault = f"cannot read it: {error.strerror or 'no such file'}"
    remedy = "Correct the path. It is relative to the spec, or to --data-dir."
    return DataError([Problem(str(path), fault, remedy)])
