"""Opens a file, by the reader that its ending names."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from molcore_schemas._paths import cannot_open, is_address, is_folder, location, short_names
from molcore_schemas._problems import DataError, Problem, failure
from molcore_schemas._reading.blocks import line_blocks, text_blocks
from molcore_schemas._reading.delimited import COMPRESSED, decode, in_utf8, read_delimited
from molcore_schemas._reading.documents import (
    DOCUMENTS,
    JSON_LINES,
    Document,
    read_document,
    table_of,
)
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.parquet import parquet_blocks, partition_of, read_parquet
from molcore_schemas._reading.table import Block, Table
from molcore_schemas._reading.wanted import Wanted
from molcore_schemas._reading.workbooks import read_workbook

_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm")
_UNSUPPORTED = (".xls", ".xlsb", ".ods", ".xml", ".db", ".sqlite", ".sqlite3")
_LARGEST_RECORD = 4 << 20
"""A file of more bytes is not parsed only to see whether it is one record."""
_DOWNLOADS_AT_ONCE = 16


def ending_of(path: Path) -> str:
    """The ending that says what a file holds, which may stand before that of its compression."""
    name = path.stem if path.suffix.lower() in COMPRESSED else path.name
    return Path(name).suffix.lower()


def is_text(path: Path) -> bool:
    """Whether the file is text, be it compressed or not: CSV, TSV, JSON or YAML."""
    is_binary = path.suffix.lower() in (*_PARQUET, *_WORKBOOKS, *_UNSUPPORTED)
    return not is_binary and not is_folder(path)


def is_document(path: Path) -> bool:
    """Whether it is read as JSON, JSON Lines or YAML."""
    return ending_of(path) in DOCUMENTS and not is_folder(path)


def is_parquet(path: Path) -> bool:
    """Whether it is read as Parquet, as every folder is."""
    return path.suffix.lower() in _PARQUET or is_folder(path)


def is_one_record(path: Path, wanted: Wanted | None, options: ReadOptions) -> bool:
    """Whether the file is a record, and no table. A faulty one is taken for a record."""
    if ending_of(path) in JSON_LINES or not is_document(path):
        return False
    try:
        is_small = path.stat().st_size <= _LARGEST_RECORD
        return is_small and _document(path, path.name, wanted, options).is_one_record
    except (OSError, DataError):
        return True


def blocks_of(path: Path, wanted: Wanted, options: ReadOptions, size: int) -> list[Block | None]:
    """Blocks of about `size` bytes. A file that can only be read whole has the one block None."""
    blocks: list[Block] = []
    counts_from_end = any(line < 0 for line in options.lines_to_skip(path))
    with suppress(OSError, UnicodeError):  # reading it whole reports these
        if is_parquet(path):
            in_files = wanted.without(partition_of(path))
            blocks = [] if counts_from_end else parquet_blocks(path, in_files, size)
        elif path.suffix.lower() in JSON_LINES:
            blocks = [] if counts_from_end else line_blocks(path, options, size)
        elif is_text(path) and path.suffix.lower() not in (*COMPRESSED, *DOCUMENTS):
            blocks = text_blocks(path, wanted, options, size)
    if not blocks:
        return [None]
    return [*blocks[:-1], blocks[-1]._replace(is_last=True)]


def read_table(
    path: Path, columns: Wanted | Sequence[str], options: ReadOptions, block: Block | None = None
) -> Table:
    """Read the table in `path` that holds `columns`, without its blank and skipped rows.

    If no column is named, it is the table that the file's shape suggests. Of JSON and YAML, a
    `Wanted` reads only its own columns, and a list of names reads all.
    """
    wanted = columns if isinstance(columns, Wanted) else Wanted(columns, takes_all=True)
    partition = partition_of(path)
    try:
        table = _read_by_ending(path, wanted.without(partition), options, block)
    except OSError as error:
        raise cannot_open(path, error) from None
    skipped = options.lines_to_skip(path)
    if block and not block.is_last:  # negative numbers count from the end of the file
        skipped = [line for line in skipped if line > 0]
    table = table.without_blank_rows().without_lines(skipped)
    lacking = [column for column in partition if not table.has(column)]
    return table.with_columns({name: pa.repeat(partition[name], len(table)) for name in lacking})


def _read_by_ending(path: Path, wanted: Wanted, options: ReadOptions, block: Block | None) -> Table:
    ending = path.suffix.lower()
    if ending in _UNSUPPORTED:
        remedy = "Save it as CSV, JSON, Parquet or xlsx. A database needs {query: ..., url: ...}."
        raise failure("unreadable-file", path.name, f"{ending} files cannot be read", remedy)
    shift = block.shift if block else 0
    if is_parquet(path):
        return read_parquet(path, wanted, options, block).shifted(shift)
    if ending in _WORKBOOKS:
        return read_workbook(path, wanted, options)
    if ending_of(path) not in DOCUMENTS:
        data = in_utf8(path, options.encoding, block)
        n_fields = block.n_fields if block else None
        return read_delimited(path.name, data, wanted, options, n_fields).shifted(shift)
    document = _document(path, path.name, wanted, options, block)
    table = table_of(path.name, [document], wanted, options)
    if not block:  # one block may well lack a field that others have
        wanted.check(path.name, table.header, line=None)
    return table


def read_records(name: str, paths: Sequence[str], wanted: Wanted, options: ReadOptions) -> Table:
    """Read JSON or YAML files with a record each, as one table."""
    names = short_names(paths)

    def read(path: str) -> Document | DataError:
        try:
            return _document(location(path), names[path], None, options)
        except OSError as error:
            return cannot_open(location(path), error)
        except DataError as error:
            return error

    with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
        results = list(pool.map(read, paths) if is_address(paths[0]) else map(read, paths))
    problems: list[Problem] = []
    documents = []
    for result in results:
        if isinstance(result, DataError):
            problems += result.problems
        else:
            documents.append(result)
    if problems:
        raise DataError(problems)
    table = table_of(name, documents, wanted, options)
    wanted.check(name, table.header, line=None)
    return table.without_blank_rows()


def _document(
    path: Path, name: str, wanted: Wanted | None, options: ReadOptions, block: Block | None = None
) -> Document:
    is_any_unicode = options.encoding == "utf-8" and not block
    text = decode(path, None if is_any_unicode else options.encoding, block)
    return read_document(name, text, ending_of(path), wanted, options, block.shift if block else 0)
