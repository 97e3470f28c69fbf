"""CSV and TSV. The header is the first row that holds the columns, under any usual separator."""

from __future__ import annotations

import bz2
import csv
import gzip
import io
import itertools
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
from molcore_schemas._reading.table import HEADER_WITHIN, Block, Table, Wanted, columns_of
from molcore_schemas._reading.typed import not_readable

SEPARATORS = (",", ";", "\t", "|")
_HEAD = 2_000_000
_BATCH = 50_000
_LONGEST_CELL = 20_000  # lines


class _Header(NamedTuple):
    first_line: int
    last_line: int
    fields: list[str]
    separator: str


def read_delimited(file: str, text: str, wanted: Wanted, options: ReadOptions) -> Table:
    if not text or text.isspace():
        raise failure("no-rows", file, "the file is empty", "Export the table again.")
    header = _header(text, wanted, options)
    hint = " If the file's form is unusual, set read.separator, read.quote or read.encoding."
    wanted.check(file, header.fields, header.first_line, hint)
    start, first, form = 0, header.last_line + 1, (header.separator, options.quote)
    for _ in range(header.last_line):
        start = text.find("\n", start) + 1 or len(text)
    damaged: dict[int, list[str]] = {}
    if (arrays := _regular(text, start, len(header.fields), *form)) is not None:
        lines = np.arange(first, first + len(arrays[0]))
    else:
        arrays, lines, damaged = _irregular(text[start:], header.fields, first, *form)
    found = {"header_line": header.first_line, "separator": header.separator, "damaged": damaged}
    return Table(file, header.fields, arrays, lines, wanted, **found)  # type: ignore[arg-type]


def text_blocks(path: Path, wanted: Wanted, options: ReadOptions, size: int) -> list[Block]:
    """Each ends with a row. There are none if the bytes do not show where lines end."""
    line_end, quote = "\n".encode(options.encoding), options.quote.encode(options.encoding)
    if b"\0" in line_end or path.stat().st_size <= size:
        return []
    blocks, shift = [], 0
    with path.open("rb") as file:
        lines = (file.read(_HEAD) + file.readline(_HEAD)).splitlines(keepends=True)
        text = (line.rstrip(b"\r\n").decode(options.encoding, "replace") for line in lines)
        header = _header("\n".join(text).removeprefix("\ufeff"), wanted, options)
        start = head = file.seek(sum(map(len, lines[: header.last_line])))
        while data := file.read(size) + file.readline():
            data += _rest_of_row(file, quote[-1:]) if data.count(quote[-1:]) % 2 else b""
            blocks.append(Block(range(start, start := file.seek(start + len(data))), shift, head))
            shift += data.count(b"\n")
            shift += data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0
    return blocks


def _rest_of_row(file: IO[bytes], quote: bytes) -> bytes:
    """The lines until an open quote closes. If it does not, it was a stray one."""
    lines = []
    for line in itertools.islice(iter(file.readline, b""), _LONGEST_CELL):
        lines.append(line)
        if line.count(quote) % 2:
            return b"".join(lines)
    return b""


def _header(text: str, wanted: Wanted, options: ReadOptions) -> _Header:
    """Each separator offers its likeliest row, and the best of those wins."""
    lines = list(itertools.islice(io.StringIO(text[:_HEAD]), 2 * HEADER_WITHIN))
    offers, perfect = [], wanted.fit(wanted.all)
    for separator in [options.separator] if options.separator else SEPARATORS:
        rows = _leading_rows(lines, separator, options.quote)
        if not wanted.all:
            offers.append(_by_shape(list(rows)))
            continue
        for row in rows:
            offers.append(((wanted.fit(row.fields), -row.first_line), row))
            if offers[-1][0] == (perfect, -1):
                return row
            if offers[-1][0][0] == perfect:
                break
    return max(offers, key=lambda offer: offer[0])[1]


def _leading_rows(lines: list[str], separator: str, quote: str) -> Iterator[_Header]:
    for start in range(min(len(lines), HEADER_WITHIN)):
        fields, span = _record(lines, start, separator, quote) if separator != quote else ([""], 1)
        yield _Header(start + 1, start + span, fields, separator)


def _by_shape(rows: list[_Header]) -> tuple[tuple[float, ...], _Header]:
    """With no columns to look for, the right separator cuts most lines into as many fields."""
    rows = [row for row in rows if "".join(row.fields).strip()] or rows
    ((width, count),) = Counter(len(row.fields) for row in rows).most_common(1)
    full = [row for row in rows if len(row.fields) == width]
    header = next((r for r in full if sum(map(bool, r.fields)) > max(1, width / 2)), full[0])
    return (width > 1, has_names(header.fields), count, width), header


def has_names(header: list[str]) -> bool:
    """Whether most of the fields are no numbers."""
    return sum(bool(re.fullmatch(r"[-+\d.,; ]+", name)) for name in header) < len(header) / 2


def _regular(text: str, start: int, width: int, separator: str, quote: str) -> list[Any] | None:
    """The columns, quickly, if every line from `start` on is one whole row."""
    names = [str(i) for i in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(text.encode()).slice(len(text[:start].encode())),
            arrow_csv.ReadOptions(column_names=names, block_size=8 << 20),
            arrow_csv.ParseOptions(delimiter=separator, quote_char=quote, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    whole = table.num_rows == text.count("\n", start) + (not text.endswith("\n"))
    spaced_quote = " " in text and f"{separator} {quote}" in text
    return table.columns if whole and not spaced_quote else None


def _irregular(
    body: str, header: list[str], first: int, separator: str, quote: str
) -> tuple[list[Any], np.ndarray, dict[int, list[str]]]:
    """Row by row, for cells that span lines and for damage."""
    source, width = body.removesuffix("\n").split("\n"), len(header)
    source = [line + "\n" for line in source]
    counts = Counter(
        len(_record(source, i, separator, quote)[0]) for i in range(min(len(source), 200))
    )
    named = max((i + 1 for i, name in enumerate(header) if name.strip()), default=1)
    # Some programs end the header, or else every row, with a separator.
    usual = width if counts[width] else max(named, counts.most_common(1)[0][0])
    spaced = any(name.startswith(" ") for name in header[1:])
    batches, rows, lines, damaged, i = [], [], [], {}, 0
    while i < len(source):
        fields, span = _record(source, i, separator, quote)
        sound = len(fields) == usual and not "".join(fields[width:]).strip()
        if span > 1 and (not sound or _swallowed_a_row(fields, separator, usual, spaced)):
            sound, span, fields = False, 1, _record(source[i : i + 1], 0, separator, quote)[0]
        if sound:
            rows.append(fields if usual == width else (fields + [""] * width)[:width])
            lines.append(first + i)
        elif "".join(fields).strip():
            damaged[first + i] = fields
        if len(rows) == _BATCH:
            batches.append(columns_of(rows, width))
            rows = []
        i += span
    batches.append(columns_of(rows, width))
    cells = [pa.chunked_array(parts) for parts in zip(*batches, strict=True)]
    return cells, np.array(lines, dtype=np.int64), damaged


def _record(lines: list[str], start: int, separator: str, quote: str) -> tuple[list[str], int]:
    """The fields of the row that starts at `start`, and how many lines it takes."""
    if quote not in lines[start]:
        return lines[start].removesuffix("\n").split(separator), 1
    rest = (lines[i] for i in range(start, len(lines)))
    reader = csv.reader(rest, delimiter=separator, quotechar=quote, skipinitialspace=quote != " ")
    try:
        return next(reader), reader.line_num
    except csv.Error:  # a quote that never closes has outgrown the limit on a field
        return [lines[start]], 1


def _swallowed_a_row(fields: list[str], separator: str, width: int, spaced: bool) -> bool:
    """Whether a stray quote has turned following rows into the text of one cell.

    That cell would hold the end of one row, any whole rows, and the start of another.
    """
    for place, text in enumerate(fields):
        first, *later = text.split("\n")
        counts = [(row, width - 1) for row in later[:-1] if row.strip()]
        counts += [(last, place) for last in later[-1:] if last or not counts]
        # A sentence has commas too, but with a space after each.
        if later and all(
            line.count(separator) == n and (spaced or f"{separator} " not in line)
            for line, n in [(first, width - 1 - place), *counts]
        ):
            return width > 1
    return False


def csv_frame(
    text: str,
    columns: Sequence[str],
    options: ReadOptions,
    aliases: Mapping[str, Sequence[str]] | None = None,
) -> pd.DataFrame:
    """The body of a request, as a frame of text. An empty row is a case, so replies line up."""
    text = io.StringIO(text, newline=None).read().rstrip("\n")
    table = read_delimited("the request", text, Wanted(columns, aliases=aliases), options)
    if table.damaged:
        raise DataError(table.damage())
    frame = pa.table(table.arrays, names=table.header).to_pandas()
    frame.attrs["separator"] = table.separator  # it bears on what a point in a number means
    return frame


def _only_member(stream: IO[bytes]) -> IO[bytes]:
    archive = ZipFile(stream)
    files = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
    if len(files) != 1:
        raise BadZipFile(f"it holds {len(files)} files, and must hold one table")
    return archive.open(files[0])


_UNPACKERS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda stream: pa.input_stream(stream, compression="zstd"),
    ".zip": _only_member,
}
COMPRESSED = tuple(_UNPACKERS)


def decode(path: Path, encoding: str, block: Block | None = None) -> str:
    """The text of a file, which is unpacked first if its ending says that it is compressed."""
    ending = path.suffix.lower()
    try:
        with path.open("rb") as stream, _UNPACKERS.get(ending, nullcontext)(stream) as unpacked:
            source = _with_header(stream, block) if block else unpacked
            return io.TextIOWrapper(source, encoding).read().removeprefix("\ufeff")
    except UnicodeError as error:
        data, start = getattr(error, "object", b""), getattr(error, "start", 0)
        line_start = data.rfind(b"\n", 0, start) + 1
        problem = Problem(
            path.name,
            f"it is not {encoding} text at character {start - line_start + 1}",
            "Set read.encoding to the file's encoding (Excel on Windows writes cp1252, or utf-16 "
            'for "Unicode text"), or save it as UTF-8.',
            lines=[data.count(b"\n", 0, start) + 1 + (block.shift if block else 0)],
            values=[
                data[max(line_start, start - 20) : start + 20].decode("ascii", "backslashreplace")
            ],
            code="encoding",
        )
        raise DataError([problem]) from None
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, BadZipFile) as error:
        if getattr(error, "errno", None):  # the file itself could not be read
            raise
        raise not_readable(path.name, ending, error) from None


def _with_header(stream: IO[bytes], block: Block) -> IO[bytes]:
    head = stream.read(block.head)
    stream.seek(block.span.start)
    return io.BytesIO(head + stream.read(len(block.span)))
