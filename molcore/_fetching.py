"""Files that a table's cells name at an address, such as its pictures."""

from __future__ import annotations

import hashlib
import posixpath
import re
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from cachetools import LRUCache

from molcore.errors import store_failure

WEB = ("http", "https")
PROTOCOLS = (*WEB, "s3", "s3a", "gs", "gcs", "az", "abfs", "abfss", "file")
"""Those that a cell may name. fsspec knows more, but some of those start programs."""
AT_ONCE = 8
KEPT_BYTES = 256 * 2**20
"""So much of what was fetched last stays in memory, as a picture is opened several times."""
_ADDRESS = re.compile(r"(?P<protocol>[a-z][a-z0-9+]+)://(?P<rest>.*)", re.IGNORECASE | re.DOTALL)
_USER = re.compile(r"(?<=://)[^/]*@")
_FAULTS = {
    "denied": (
        "access to the file is denied",
        "Check your credentials or the signature. Some stores say this of a missing file too.",
    ),
    "missing": ("there is no such file", "Correct the address, or put the file there."),
    "down": ("the file's store did not answer", "Check the address, or try again later."),
    None: ("the file cannot be fetched", "Check the address."),
}

_kept: LRUCache[str, bytes] = LRUCache(KEPT_BYTES, getsizeof=len)
_keeping = threading.Lock()
_ahead: ContextVar[dict[str, Future[RemoteFile]] | None] = ContextVar("ahead", default=None)


class Unfetchable(Exception):
    """Says why a file cannot be fetched, in words that hold no secret."""

    def __init__(self, fault: str, remedy: str) -> None:
        super().__init__(fault, remedy)
        self.fault = fault
        self.remedy = remedy


@dataclass(frozen=True, order=True)
class RemoteFile:
    """A file that has been fetched, and can be again.

    Attributes
    ----------
    shown : its address without the user or the query. Nothing else of it may be printed.
    digest : the checksum of its content.
    store, path : fsspec's file system, and the file's path in it. They may hold secrets.
    """

    shown: str
    digest: str
    store: Any = field(compare=False, repr=False)
    path: str = field(compare=False, repr=False)

    @classmethod
    def fetched(cls, address: str, store: Any, path: str) -> RemoteFile:
        _, digest = _download(store, path)
        return cls(_without_secrets(address), digest, store, path)

    def __str__(self) -> str:
        return self.shown

    def read_bytes(self) -> bytes:
        """The content that it had when it was first fetched. Raises `Unfetchable`."""
        with _keeping:
            content = _kept.get(self.digest)
        if content is None:
            content, digest = _download(self.store, self.path)
            if digest != self.digest:
                raise Unfetchable("it has changed since it was read", "Run the command again.")
        return content


def is_remote(cell: str, folder: Path) -> bool:
    """Whether the cell holds an address, or a relative path in a table at an address."""
    if _ADDRESS.match(cell):
        return True
    return hasattr(folder, "fs") and not (cell.startswith("data:") or Path(cell).is_absolute())


def fetch(cell: str, folder: Path) -> RemoteFile:
    """The file of a cell that `is_remote`, in a table that lies in `folder`."""
    if future := (_ahead.get() or {}).get(cell):
        return future.result()
    if address := _ADDRESS.match(cell):
        protocol = address["protocol"].lower()
        path = f"{protocol}://{address['rest']}"
        return RemoteFile.fetched(path, _store_of(protocol), path)
    try:
        return RemoteFile.fetched(f"{folder}/{cell}", *_beside(folder, cell))
    except Unfetchable as error:
        start = f"Paths start from {_without_secrets(str(folder))}."
        raise Unfetchable(error.fault, f"{error.remedy} {start}") from None


@contextmanager
def fetching_ahead(cells: Iterable[str], folder: Path) -> Iterator[None]:
    """Fetch several files at a time, for `fetch` to find. Most of each one's time is waiting."""
    pool = ThreadPoolExecutor(AT_ONCE)
    before = _ahead.set({cell: pool.submit(fetch, cell, folder) for cell in cells})
    try:
        yield
    finally:
        _ahead.reset(before)
        pool.shutdown(cancel_futures=True)


def _store_of(protocol: str) -> Any:
    """The store of a whole address. It is never sent the signature of the table's own."""
    import fsspec

    if protocol not in PROTOCOLS:
        remedy = f"Give a path, or an address that starts with one of {', '.join(PROTOCOLS)}."
        raise Unfetchable(f"nothing is fetched by {protocol}://", remedy)
    try:
        return fsspec.filesystem(protocol, use_listings_cache=False)
    except ImportError as error:
        raise Unfetchable(f"nothing that is installed reads {protocol}://", f"{error}.") from None


def _beside(folder: Any, name: str) -> tuple[Any, str]:
    """The folder's store, and a file's path in it. No name leads to another host."""
    name = name.replace("\\", "/")  # as Windows writes them
    if folder.protocol not in WEB:
        return folder.fs, posixpath.normpath(posixpath.join(folder.path, name))
    host, _, start = str(folder).partition("://")[2].partition("/")
    path = posixpath.normpath(posixpath.join("/", start, quote(name, safe="/%")))
    return folder.fs, f"{folder.protocol}://{host}{path}"


def _download(store: Any, path: str) -> tuple[bytes, str]:
    """The content and its digest. A store's own error is dropped, as it quotes the address."""
    try:
        content = bytes(store.cat_file(path))
    except Exception as error:  # each store's client fails in its own way
        fault, remedy = _FAULTS[store_failure(error)]
    else:
        digest = hashlib.sha256(content).hexdigest()
        if len(content) <= KEPT_BYTES:
            with _keeping:
                _kept[digest] = content
        return content, digest
    raise Unfetchable(fault, remedy)


def _without_secrets(address: str) -> str:
    return _USER.sub("", address.partition("?")[0])
