"""Opens the files that commands write, compressed as their endings say."""

from __future__ import annotations

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Literal
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

Mode = Literal["r", "w"]
DAMAGED = (ValueError, OSError, EOFError, BadZipFile, lzma.LZMAError, zlib.error)
"""What reading raises for a file that is not what its name says."""


def _zstd(file: IO[bytes], mode: Mode, name: str) -> Any:
    import pyarrow as pa

    stream = pa.output_stream if mode == "w" else pa.input_stream
    return stream(file, compression="zstd")


@contextmanager
def _zip(file: IO[bytes], mode: Mode, name: str) -> Iterator[IO[bytes]]:
    with ZipFile(file, mode, ZIP_DEFLATED) as archive:
        (member,) = archive.namelist() or [name]
        with archive.open(member, mode, force_zip64=True) as content:
            yield content


COMPRESSIONS: dict[str, Callable[[IO[bytes], Mode, str], Any]] = {
    ".gz": lambda file, mode, name: gzip.GzipFile(name, f"{mode}b", fileobj=file),
    ".bz2": lambda file, mode, name: bz2.open(file, mode),  # noqa: SIM115
    ".xz": lambda file, mode, name: lzma.open(file, mode),  # noqa: SIM115
    ".zst": _zstd,
    ".zip": _zip,
}
"""Each is given the open file, and the name that its content has once it is unpacked."""


def uncompressed(path: Path) -> Path:
    """The path less the ending of a compression, if it has one."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path


@contextmanager
def opened(path: Path, mode: Mode, draft: Path | None = None) -> Iterator[IO[bytes]]:
    """The content of the file `path`, or of the `draft` that is going to take its place."""
    with (draft or path).open(f"{mode}b") as file:
        if compression := COMPRESSIONS.get(path.suffix.lower()):
            content = uncompressed(path)
            name = content.name if content.suffix else f"{content.name}.csv"
            with compression(file, mode, name) as stream:
                yield stream
        else:
            yield file
