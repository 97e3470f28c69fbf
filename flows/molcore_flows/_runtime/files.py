"""Writing files so that a reader or a kill never meets half of one."""

from __future__ import annotations

import os
import re
import shutil
import socket
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_DRAFT = re.compile(r"\.mol-(?P<host>[0-9a-f]{8})-(?P<process>\d+)-[0-9a-f]{8}(\.\w+)?")
_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
ABANDONED_SECONDS = 86_400
"""The age at which another machine's draft is taken to be left over."""


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A draft that takes the place of `path`, with its permissions, once it is wholly written."""
    if path.exists() and not path.is_file():  # a device or pipe must not be replaced
        yield path
        return
    path = path.resolve()
    _remove_abandoned_drafts(path.parent)
    draft = path.with_name(f".mol-{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        draft.touch(0o600 if path.exists() else 0o666)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if path.exists():
            # Only root may give a file away, and Windows has no such call.
            with suppress(OSError, AttributeError):
                os.chown(draft, -1, path.stat().st_gid)
                os.chown(draft, path.stat().st_uid, -1)
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as draft:
        draft.write_text(text, encoding="utf-8")


def _remove_abandoned_drafts(folder: Path) -> None:
    for path in folder.glob(".mol-*"):
        if name := _DRAFT.fullmatch(path.name):
            with suppress(OSError):
                died = name["host"] == _HOST and not psutil.pid_exists(int(name["process"]))
                if died or time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                    path.unlink()
