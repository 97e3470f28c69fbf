"""CSV and TSV. The header is the first row that holds the columns, under any usual separator."""

from __future__ import annotations

import bz2
import codecs
import csv
import gzip
import io
import itertools
import json
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from molcore_schemas._problems import DataError, Problem, failure
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.stray_quotes import swallowed_a_row
from molcore_schemas._reading.table import HEADER_WITHIN, Block, Table, columns_of, not_readable
from molcore_schemas._reading.wanted import Wanted

SEPARATORS = (",", ";", "\t", "|")
_HEAD = 2_000_000
"""The header is looked for in this many first characters."""
_LINE_BREAK = re.compile(rb"\r\n?|\n")
_BATCH = 500
"""Rows become columns this many at a time, before the garbage collector has gone over them."""
_BLOCK = 4 << 20
"""Arrow parses so many bytes on each thread. More are slower, and fewer make many chunks."""
_COUNTED_AT_ONCE = 1 << 17
"""Bytes. In pieces that fit in the cache, NumPy counts far sooner than `bytes.count` does."""
_ROWS_TO_SHOW_WIDTH = 200
MOST_LINES_IN_A_CELL = 20_000
"""A quote that stays open for longer is a stray one."""

csv.field_size_limit(2**31 - 1)  # by default, a cell ends after 131,072 characters


def _only_member(stream: IO[bytes]) -> IO[bytes]:
    archive = ZipFile(stream)
    files = [
        name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name
    ]
    if len(files) != 1:
        raise BadZipFile(f"it holds {len(files)} files, and must hold one table")
    return archive.open(files[0])


_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda stream: pa.input_stream(stream, compression="zstd"),
    ".zip": _only_member,
}
COMPRESSED = tuple(_UNPACKERS)


def decode(path: Path, encoding: str | None, block: Block | None = None) -> str:
    """The text of a file, or of its header and one block.

    With no `encoding`, it is the form of Unicode that the first bytes show, as in JSON and YAML.
    """
    data = _content(path, block)
    return _decoded(path.name, data, encoding or json.detect_encoding(data), block)


def in_utf8(path: Path, encoding: str, block: Block | None = None) -> bytes:
    """The same text as Arrow reads it. A file that is in UTF-8 already is only checked."""
    data = _content(path, block)
    if encoding != "utf-8":
        return _decoded(path.name, data, encoding, block).encode()
    if not data.isascii():
        _decoded(path.name, data, encoding, block)
    return data.removeprefix(codecs.BOM_UTF8)


def _content(path: Path, block: Block | None) -> bytes:
    """The bytes of a file, or of its header and one block. Its ending says if it is compressed."""
    ending = path.suffix.lower()
    try:
        with path.open("rb") as stream, _UNPACKERS.get(ending, nullcontext)(stream) as unpacked:
            source = _block_with_header(stream, block) if block else unpacked
            return source.read()
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, BadZipFile) as error:
        if isinstance(error, FileNotFoundError | PermissionError) or getattr(error, "errno", None):
            raise  # the file itself could not be read. fsspec's errors have no number
        raise not_readable(path.name, ending, error) from None


def _decoded(file: str, data: bytes, encoding: str, block: Block | None) -> str:
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise _wrong_encoding(file, encoding, error, block.shift if block else 0) from None


def _block_with_header(stream: IO[bytes], block: Block) -> IO[bytes]:
    head = stream.read(block.head)
    stream.seek(block.span.start)
    return io.BytesIO(head + stream.read(len(block.span)))


def _wrong_encoding(file: str, encoding: str, error: UnicodeError, shift: int) -> DataError:
    data, at = (error.object, error.start) if isinstance(error, UnicodeDecodeError) else (b"", 0)
    line_start = data.rfind(b"\n", 0, at) + 1
    around = data[max(line_start, at - 20) : at + 20]
    problem = Problem(
        file,
        fault=f"it is not {encoding} text at character {at - line_start + 1}",
        remedy="Set read.encoding to the file's encoding (Excel on Windows writes cp1252, or "
        'utf-16 for "Unicode text"), or save it as UTF-8.',
        lines=[data.count(b"\n", 0, at) + 1 + shift],
        values=[around.decode("ascii", "backslashreplace")],
        code="encoding",
    )
    return DataError([problem])


class _Dialect(NamedTuple):
    separator: str
    quote: str

    def record(self, lines: list[str], start: int) -> tuple[list[str], int]:
        """The fields of the row that begins at `lines[start]`, and how many lines it takes."""
        if self.quote not in lines[start]:
            return lines[start].rstrip("\r\n").split(self.separator), 1
        reader = csv.reader(
            (lines[at] for at in range(start, min(len(lines), start + MOST_LINES_IN_A_CELL))),
            delimiter=self.separator,
            quotechar=self.quote,
            skipinitialspace=self.quote != " ",
        )
        fields = next(reader)
        if reader.line_num == MOST_LINES_IN_A_CELL:
            return [lines[start]], 1
        return fields, reader.line_num


class _Header(NamedTuple):
    """A row that may be the header. Its lines are counted from 1."""

    first_line: int
    last_line: int
    fields: list[str]
    dialect: _Dialect


class _Body(NamedTuple):
    """The rows below the header, as `Table` has them."""

    arrays: list[pa.Array]
    lines: np.ndarray
    damaged: dict[int, list[str]]


def read_delimited(
    file: str, data: bytes, wanted: Wanted, options: ReadOptions, n_fields: int | None = None
) -> Table:
    """Read the table in the text of a CSV or TSV file, which is in UTF-8.

    For one block of a file, `n_fields` is the number of fields in a sound row of that file.
    """
    head = _head(data)
    if not head.strip() and not data.decode().strip():
        raise failure("no-rows", file, "the file is empty", "Export the table again.")
    header = _find_header(head, wanted, options)
    hint = " If the file's form is unusual, set read.separator, read.quote or read.encoding."
    wanted.check(file, header.fields, header.first_line, hint)
    start = 0
    for _ in range(header.last_line):
        line_break = _LINE_BREAK.search(data, start)
        start = line_break.end() if line_break else len(data)
    body = _regular_body(data, start, header) if n_fields in (None, len(header.fields)) else None
    body = body or _irregular_body(data[start:], header, n_fields)
    lines_above = data[:start].splitlines()[: header.first_line - 1]
    above = [header.dialect.record([line.decode()], 0)[0] for line in lines_above]
    return Table(
        file,
        header.fields,
        body.arrays,
        body.lines,
        wanted,
        header_line=header.first_line,
        separator=header.dialect.separator,
        damaged=body.damaged,
        title=next(filter(any, above[::-1]), []),
    )


def _head(data: bytes) -> str:
    """The first characters, with one form of line breaks."""
    return io.TextIOWrapper(io.BytesIO(data), "utf-8").read(_HEAD)


def csv_frame(
    text: str,
    columns: Sequence[str],
    options: ReadOptions,
    aliases: Mapping[str, Sequence[str]] | None = None,
) -> pd.DataFrame:
    """Read the body of a request as a frame of text. An empty row is a case, so replies line up."""
    wanted = Wanted(columns, aliases=aliases)
    table = read_delimited("the request", text.rstrip("\r\n").encode(), wanted, options)
    if table.damaged:
        raise DataError(table.damage())
    frame = pa.table(table.arrays, names=table.header).to_pandas()
    frame.attrs["separator"] = table.separator  # it bears on what a point in a number means
    return frame


class Head(NamedTuple):
    """What the start of a file shows: the bytes to the end of its header, and how its rows look."""

    n_bytes: int
    separator: str
    n_fields: int


def read_head(file: IO[bytes], wanted: Wanted, options: ReadOptions) -> Head:
    """Find the header of a file whose bytes show where its lines end."""
    lines = (file.read(_HEAD) + file.readline(_HEAD)).splitlines(keepends=True)
    texts = [line.rstrip(b"\r\n").decode(options.encoding, "replace") + "\n" for line in lines]
    header = _find_header("".join(texts).removeprefix("\ufeff"), wanted, options)
    n_fields = _usual_number_of_fields(texts[header.last_line :] or ["\n"], header)
    return Head(sum(map(len, lines[: header.last_line])), header.dialect.separator, n_fields)


def _find_header(text: str, wanted: Wanted, options: ReadOptions) -> _Header:
    """Find the first row that holds the most wanted columns, under any usual separator."""
    lines = list(itertools.islice(io.StringIO(text[:_HEAD]), 2 * HEADER_WITHIN))
    separators = [options.separator] if options.separator else SEPARATORS
    by_separator = [_leading_rows(lines, _Dialect(mark, options.quote)) for mark in separators]
    if not wanted.all:
        offers = [_offer_by_shape(list(_whole_rows(rows))) for rows in by_separator]
        return max(offers, key=lambda offer: offer[0])[1]
    perfect = wanted.fit(wanted.all)
    scored = []
    for rows in by_separator:
        for row in rows:
            fit = wanted.fit(row.fields)
            if fit == perfect and row.first_line == 1:
                return row
            scored.append(((fit, -row.first_line), row))
            if fit == perfect:
                break
    return max(scored, key=lambda offer: offer[0])[1]


def _leading_rows(lines: list[str], dialect: _Dialect) -> Iterator[_Header]:
    for start in range(min(len(lines), HEADER_WITHIN)):
        if dialect.separator == dialect.quote:
            fields, n_lines = [""], 1
        else:
            fields, n_lines = dialect.record(lines, start)
        yield _Header(start + 1, start + n_lines, fields, dialect)


def _whole_rows(rows: Iterator[_Header]) -> Iterator[_Header]:
    """Leave out those that begin inside a quoted cell of the row before."""
    last_line = 0
    for row in rows:
        if row.first_line > last_line:
            last_line = row.last_line
            yield row


def _offer_by_shape(rows: list[_Header]) -> tuple[tuple[int, ...], _Header]:
    """One separator's likeliest header, with no columns to look for, and how likely it is.

    The right separator cuts most lines into as many fields.
    """
    rows = [row for row in rows if "".join(row.fields).strip()] or rows
    width, n_rows = Counter(len(row.fields) for row in rows).most_common(1)[0]
    full = [row for row in rows if len(row.fields) == width]
    mostly_filled = (row for row in full if sum(map(bool, row.fields)) > max(1, width / 2))
    header = next(mostly_filled, full[0])
    return (width > 1, has_names(header.fields), n_rows, width), header


def has_names(header: list[str]) -> bool:
    """Whether most of the fields are no numbers."""
    return sum(bool(re.fullmatch(r"[-+\d.,; ]+", name)) for name in header) < len(header) / 2


def _regular_body(data: bytes, start: int, header: _Header) -> _Body | None:
    """Read the text from `start` on quickly, if every line of it is one whole row."""
    separator, quote = header.dialect
    names = [str(at) for at in range(len(header.fields))]
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(data).slice(start),
            arrow_csv.ReadOptions(column_names=names, block_size=_BLOCK),
            arrow_csv.ParseOptions(delimiter=separator, quote_char=quote, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    n_lines = table.num_rows
    if quote.encode() in data:
        # A search for one byte is many times quicker, so that comes first.
        has_spaced_quote = b" " in data and f"{separator} {quote}".encode() in data
        if has_spaced_quote or n_lines != _count_lines(data, start):
            return None
    first_line = header.last_line + 1
    return _Body(table.columns, np.arange(first_line, first_line + n_lines), damaged={})


def _count_lines(data: bytes, start: int) -> int:
    """Count the lines from `start` on, by the breaks before the last byte."""
    codes = np.frombuffer(data, np.uint8, offset=start)
    has_returns = b"\r" in data
    n_lines = 1
    for at in range(0, len(codes), _COUNTED_AT_ONCE):
        piece = codes[at : at + _COUNTED_AT_ONCE + 1]
        is_feed = piece == ord("\n")
        n_lines += int(np.count_nonzero(is_feed[:-1]))
        if has_returns:
            n_lines += int(np.count_nonzero((piece[:-1] == ord("\r")) & ~is_feed[1:]))
    return n_lines


def _irregular_body(body: bytes, header: _Header, n_fields: int | None) -> _Body:
    """Read the body row by row, for damage and for cells that span lines. Those stay as written."""
    source = [line.decode() for line in body.splitlines(keepends=True)] or ["\n"]
    dialect = header.dialect
    width = len(header.fields)
    n_fields = n_fields or _usual_number_of_fields(source, header)
    is_spaced = any(name.startswith(" ") for name in header.fields[1:])
    batches = []
    rows = []
    lines = []
    damaged = {}
    at = 0
    while at < len(source):
        fields, n_lines = dialect.record(source, at)
        is_sound = len(fields) == n_fields and not "".join(fields[width:]).strip()
        if n_lines > 1 and (not is_sound or swallowed_a_row(fields, dialect.separator, is_spaced)):
            is_sound = False  # a stray quote has opened a cell, so only its own line is damaged
            fields, n_lines = dialect.record(source[at : at + 1], 0)
        line = header.last_line + 1 + at
        if is_sound:
            rows.append(fields if n_fields == width else (fields + [""] * width)[:width])
            lines.append(line)
        elif "".join(fields).strip():
            damaged[line] = fields
        if len(rows) == _BATCH:
            batches.append(columns_of(rows, width))
            rows = []
        at += n_lines
    batches.append(columns_of(rows, width))
    columns = [pa.chunked_array(parts) for parts in zip(*batches, strict=True)]
    arrays = pa.table(columns, names=header.fields).combine_chunks().columns
    return _Body(arrays, np.array(lines, dtype=np.int64), damaged)


def _usual_number_of_fields(source: list[str], header: _Header) -> int:
    """That of a sound row. Some programs end the header, or else every row, with a separator."""
    starts = range(min(len(source), _ROWS_TO_SHOW_WIDTH))
    counts = Counter(len(header.dialect.record(source, start)[0]) for start in starts)
    if counts[len(header.fields)]:
        return len(header.fields)
    last_named = max((at for at, name in enumerate(header.fields, 1) if name.strip()), default=1)
    commonest, _ = counts.most_common(1)[0]
    return max(last_named, commonest)
