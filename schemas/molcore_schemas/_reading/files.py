"""Picks a file's reader by its ending."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from molcore_schemas._problems import failure
from molcore_schemas._reading.decoding import COMPRESSED, decode
from molcore_schemas._reading.delimited import read_delimited, text_blocks
from molcore_schemas._reading.headers import Wanted
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.table import Block, Table
from molcore_schemas._reading.typed import parquet_blocks, read_parquet
from molcore_schemas._reading.workbooks import read_workbook

_READERS = {
    **dict.fromkeys([".parquet", ".pq"], read_parquet),
    **dict.fromkeys([".xlsx", ".xlsm"], read_workbook),
}
_UNSUPPORTED = (".xls", ".xlsb", ".ods", ".json", ".db", ".sqlite", ".sqlite3")


def is_text(path: Path) -> bool:
    """Whether the file is read as CSV or TSV, be it compressed or not."""
    return path.suffix.lower() not in (*_READERS, *_UNSUPPORTED) and not path.is_dir()


def is_parquet(path: Path) -> bool:
    return _READERS.get(path.suffix.lower()) is read_parquet or path.is_dir()


def blocks_of(path: Path, wanted: Wanted, options: ReadOptions, size: int) -> list[Block | None]:
    """Blocks of about `size` bytes. A file that can only be read whole has the one block None."""
    blocks: list[Block] = []
    with suppress(OSError, UnicodeError):  # reading it whole reports these
        if is_parquet(path):
            blocks = parquet_blocks(path, wanted, size)
        elif is_text(path) and path.suffix.lower() not in COMPRESSED:
            blocks = text_blocks(path, wanted, options, size)
    return [*blocks[:-1], blocks[-1]._replace(is_last=True)] if blocks else [None]


def read_table(
    path: Path, columns: Wanted | Sequence[str], options: ReadOptions, block: Block | None = None
) -> Table:
    """The table in `path` that holds `columns`, without its blank and skipped rows.

    If no column is named, it is the table that the file's shape suggests.
    """
    ending = path.suffix.lower()
    wanted = columns if isinstance(columns, Wanted) else Wanted(columns)
    if ending in _UNSUPPORTED:
        remedy = "Save it as CSV, TSV, Parquet or xlsx. A database needs {query: ..., url: ...}."
        raise failure("unreadable-file", path.name, f"{ending} files cannot be read", remedy)
    try:
        if is_text(path):
            text = decode(path, options.encoding, block)
            table = read_delimited(path.name, text, wanted, options)
        elif block:
            table = read_parquet(path, wanted, options, block)
        else:
            table = (read_parquet if path.is_dir() else _READERS[ending])(path, wanted, options)
    except OSError as error:
        fault = f"cannot read it: {error.strerror or 'no such file'}"
        remedy = "Correct the path. It is relative to the spec, or to --data-dir."
        raise failure("unreadable-file", str(path), fault, remedy) from None
    skipped = [n for n in options._lines_to_skip(path) if n > 0 or not block or block.is_last]
    return table.shifted(block.shift if block else 0).without_blank_rows().without_lines(skipped)
