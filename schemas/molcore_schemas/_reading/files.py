"""Picks a file's reader by its ending."""

from collections.abc import Sequence
from pathlib import Path

from molcore_schemas._problems import DataError, Problem
from molcore_schemas._reading.decoding import decode
from molcore_schemas._reading.delimited import read_delimited
from molcore_schemas._reading.headers import Wanted
from molcore_schemas._reading.table import TextTable
from molcore_schemas._reading.typed import read_parquet, read_parquet_folder
from molcore_schemas._reading.workbooks import read_workbook
from molcore_schemas._spec.files import ReadOptions

_READERS = {
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    **dict.fromkeys([".xlsx", ".xlsm"], read_workbook),
}
_UNSUPPORTED = (".xls", ".xlsb", ".ods", ".json", ".db", ".sqlite", ".sqlite3")


def is_text(path: Path) -> bool:
    """Whether the file is read as CSV or TSV, be it compressed or not."""
    return path.suffix.lower() not in (*_READERS, *_UNSUPPORTED) and not path.is_dir()


def read_table(path: Path, columns: Wanted | Sequence[str], options: ReadOptions) -> TextTable:
    """The table in `path` that holds `columns`, without its blank and skipped rows."""
    ending, wanted = (
        path.suffix.lower(),
        columns if isinstance(columns, Wanted) else Wanted(columns),
    )
    if ending in _UNSUPPORTED:
        remedy = "Save it as CSV, TSV, Parquet or xlsx. A database needs {query: ..., url: ...}."
        raise DataError([Problem(path.name, f"{ending} files cannot be read", remedy)])
    try:
        if is_text(path):
            table = read_delimited(path.name, decode(path, options.encoding), wanted, options)
        else:
            reader = read_parquet_folder if path.is_dir() else _READERS[ending]
            table = reader(path, wanted, options)
    except OSError as error:
        raise unreadable(path, error) from None
    return table.without_blank_rows().without_lines(options._lines_to_skip(path))


def unreadable(path: Path, error: OSError) -> DataError:
    fault = f"cannot read it: {error.strerror or 'no such file'}"
    remedy = "Correct the path. It is relative to the spec, or to --data-dir."
    return DataError([Problem(str(path), fault, remedy)])
