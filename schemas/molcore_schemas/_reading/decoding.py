"""From a text file's bytes, which may be compressed, to its text."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from molcore_schemas._problems import DataError, Problem
from molcore_schemas._reading.table import Block
from molcore_schemas._reading.typed import not_readable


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
