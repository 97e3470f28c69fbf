"""CSV and TSV. The header is the first row that holds the columns, under any usual separator."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from molcore_schemas._problems import DataError, Problem
from molcore_schemas._reading.headers import HEADER_WITHIN, Wanted
from molcore_schemas._reading.table import TextTable, columns_of
from molcore_schemas._spec.files import ReadOptions

SEPARATORS = (",", ";", "\t", "|")
_HEAD = 2_000_000
_BATCH = 50_000


def leading_rows(text: str, separator: str, quote: str) -> Iterator[tuple[int, int, list[str]]]:
    """(first line, last line, fields) of a row starting at each of the first lines."""
    lines = list(itertools.islice(io.StringIO(text[:_HEAD]), 2 * HEADER_WITHIN))
    for start in range(min(len(lines), HEADER_WITHIN)):
        fields, span = _record(lines, start, separator, quote)
        yield start + 1, start + span, fields


def read_delimited(file: str, text: str, wanted: Wanted, options: ReadOptions) -> TextTable:
    best: tuple[float, int, int, list[str], str] = (0, 0, 0, [], ",")
    perfect = wanted.fit(wanted.all)
    for separator in [options.separator] if options.separator else SEPARATORS:
        if separator == options.quote or best[:2] == (perfect, 1):
            continue
        for first, last, fields in leading_rows(text, separator, options.quote):
            found = wanted.fit(fields)
            if (found, -first) > (best[0], -best[1]) or not best[3]:
                best = found, first, last, fields, separator
            if found == perfect:
                break
    _, first, last, header, separator = best
    if not text or text.isspace():
        raise DataError([Problem(file, "the file is empty", "Export the table again.")])
    hint = " If the file's form is unusual, set read.separator, read.quote or read.encoding."
    wanted.check(file, header, first, hint)
    table = read_below(file, text, header, (first, last), separator, options.quote)
    return replace(table, wanted=wanted)


def read_below(
    file: str, text: str, header: list[str], span: tuple[int, int], separator: str, quote: str
) -> TextTable:
    """The rows under a header that takes the lines `span`."""
    start = 0
    for _ in range(span[1]):
        start = text.find("\n", start) + 1 or len(text)
    first = span[1] + 1
    damaged: dict[int, list[str]] = {}
    if (cells := _regular(text, start, len(header), separator, quote)) is not None:
        lines = np.arange(first, first + len(cells[0]))
    else:
        cells, lines, damaged = _irregular(text[start:], header, first, separator, quote)
    return TextTable(
        file, header, cells, lines, header_line=span[0], separator=separator, damaged=damaged
    )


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
        if span > 1 and (not sound or _swallowed_a_row(fields, separator, width, spaced)):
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
    """Whether a stray quote has turned following rows into the text of one cell."""
    later = [line for text in fields for line in text.split("\n")[1:]]
    # A sentence has commas too, but with a space after each.
    mark = re.compile(re.escape(separator) + ("" if spaced else r"(?! )"))
    return any(len(mark.findall(line)) >= max(1, width - 1) for line in later)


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
    frame = pa.table(table.cells, names=table.header).to_pandas()
    frame.attrs["separator"] = table.separator  # it bears on what a point in a number means
    return frame
