"""Cuts a large file of text into blocks, at the ends of rows as the reader finds them."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from molcore_schemas._reading.delimited import MOST_LINES_IN_A_CELL, read_head
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.table import Block
from molcore_schemas._reading.wanted import Wanted


def text_blocks(path: Path, wanted: Wanted, options: ReadOptions, size: int) -> list[Block]:
    """Divide a file into blocks of whole rows, if its bytes show where its lines end."""
    if not _can_be_cut(path, options, size):
        return []
    blocks = []
    with path.open("rb") as file:
        head = read_head(file, wanted, options)
        quoting = _Quoting(_encoded(options.quote, options), _encoded(head.separator, options))
        start = file.seek(head.n_bytes)
        n_lines_before = 0
        for data in iter(lambda: file.read(size) + file.readline(), b""):
            data += _to_end_of_row(file, data, quoting)
            end = start + len(data)
            blocks.append(Block(range(start, end), n_lines_before, head.n_bytes, head.n_fields))
            start = end
            n_lines_before += data.count(b"\n")
            if b"\r" in data:
                n_lines_before += data.count(b"\r") - data.count(b"\r\n")
    if len(blocks) > 1 and len(blocks[-1].span) < size / 2:  # a footer must lie in one block
        short = blocks.pop()
        blocks[-1] = blocks[-1]._replace(span=range(blocks[-1].span.start, short.span.stop))
    return blocks


def line_blocks(path: Path, options: ReadOptions, size: int) -> list[Block]:
    """Divide a file that has a record on each line, and no header."""
    if not _can_be_cut(path, options, size):
        return []
    blocks = []
    start = n_lines_before = 0
    with path.open("rb") as file:
        for data in iter(lambda: file.read(size) + file.readline(), b""):
            blocks.append(Block(range(start, start + len(data)), n_lines_before))
            start += len(data)
            n_lines_before += data.count(b"\n")
    return blocks


def _can_be_cut(path: Path, options: ReadOptions, size: int) -> bool:
    return b"\0" not in "\n".encode(options.encoding) and path.stat().st_size > size


def _encoded(character: str, options: ReadOptions) -> bytes:
    """The character's bytes, without the mark that some encodings put first."""
    return character.encode(options.encoding).removeprefix("".encode(options.encoding))


class _Quoting(NamedTuple):
    """Tells where a quoted cell may be open, without reading all rows.

    A doubled quote changes nothing. A single one closes an open cell, and opens one only where a
    cell can start. After any other, such as that in 5" pipe, no cell is open, whatever came before.
    """

    quote: bytes
    separator: bytes

    def may_end_inside(self, lines: bytes, may_start_inside: bool = False) -> bool:
        """Whether a cell may be open at the end of these lines. If not, it surely is not."""
        return next(self._could_open(lines), may_start_inside)

    def ends_inside(self, lines: bytes, starts_inside: bool = False) -> bool:
        """Whether a cell is open at the end of these lines, if no quote in them is a stray one."""
        is_reversed = False
        for could_open in self._could_open(lines):
            if not could_open:
                return is_reversed
            is_reversed = not is_reversed
        return starts_inside != is_reversed

    def _could_open(self, lines: bytes) -> Iterator[bool]:
        """For each single quote, from the last to the first, whether a cell could start there."""
        place = len(lines)
        while (place := lines.rfind(self.quote, 0, place)) >= 0:
            is_single = True
            while lines.endswith(self.quote, 0, place):
                place -= len(self.quote)
                is_single = not is_single
            if is_single:
                yield self._can_start_a_cell(lines, place)

    def _can_start_a_cell(self, lines: bytes, place: int) -> bool:
        while place and not lines.endswith((self.separator, b"\n", b"\r"), 0, place):
            if not lines.endswith(b" ", 0, place):
                return False
            place -= 1
        return True


def _to_end_of_row(file: IO[bytes], before: bytes, quoting: _Quoting) -> bytes:
    """Read on after the lines `before`, until no cell can be open.

    If every cell ends with a line break, that never comes, and the quotes are counted instead.
    """
    lines: list[bytes] = []
    may_be_inside = quoting.may_end_inside(before)
    is_inside = may_be_inside and quoting.ends_inside(before)
    while may_be_inside and len(lines) < (2 if is_inside else 1) * MOST_LINES_IN_A_CELL:
        line = file.readline()
        if not line:
            break
        lines.append(line)
        may_be_inside = quoting.may_end_inside(line, may_start_inside=True)
        is_inside = quoting.ends_inside(line, is_inside)
    return b"".join(lines)
