"""Keeps embeddings on disk, so that each text or picture is embedded once.

The cache is one SQLite file that holds numbers and nothing that could be run. Each use opens it
anew, so it may be deleted at any time. Whatever goes wrong with it only costs the saving.
"""

from __future__ import annotations

import hashlib
import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from molcore._dates import SECONDS_A_DAY
from molcore._encoding.progress import Progress

BATCH = 64
"""So many are looked up and stored together. An encoder divides them to suit its device."""
MOST_BYTES = 20 * 2**30
"""Beyond this, the embeddings that have been unused for longest are dropped."""
DROPPED_AT_ONCE = 1_000
WAITING_SECONDS = 10
"""For another process that is writing."""

_SETUP = """
PRAGMA auto_vacuum = INCREMENTAL;
CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, used REAL, checksum INT, numbers BLOB);
CREATE INDEX IF NOT EXISTS by_use ON embeddings (used);
"""
_DROP_OLDEST = """
DELETE FROM embeddings WHERE rowid IN (SELECT rowid FROM embeddings ORDER BY used LIMIT ?)
"""
_BYTES_IN_USE = """
SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""

Embeddings = Sequence[np.ndarray] | np.ndarray
Embed = Callable[[list[Any]], Embeddings]
"""Gives an embedding for each item of a batch."""

spreading: ContextVar[Callable[[Embed, list[Any]], Iterable[Embeddings]] | None] = ContextVar(
    "spreading", default=None
)
"""A function like `map` that computes embeddings elsewhere, such as on the workers of a cluster."""


def cache_file() -> Path:
    """In MOL_CACHE, or else in the user's cache, where the pretrained models are too."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "maxordinal"
    return Path(os.environ.get("MOL_CACHE") or usual).expanduser() / "embeddings.sqlite"


class EmbeddingCache:
    """The embeddings by one model, which `identity` names with all else that they depend on.

    They have half precision, whether they are new or kept, so that the two give equal grades.
    """

    def __init__(self, identity: str, content: Callable[[Any], bytes]) -> None:
        self._identity = identity.encode()
        self._content = content

    def embeddings(self, items: Sequence[object], embed: Embed) -> Iterator[np.ndarray]:
        """Yield a flat array for each item, in order. Those that are not kept come from `embed`."""
        if len(items) > BATCH:
            self._embed_elsewhere(items, embed)
        progress = Progress("embedding", len(items))
        for start in range(0, len(items), BATCH):
            batch = items[start : start + BATCH]
            yield from self._of_batch(batch, embed)
            progress.advance(len(batch))

    def keep(self, items: Sequence[object], embeddings: Embeddings) -> None:
        """Store embeddings that were computed anyway."""
        _store([self._key(item) for item in items], embeddings)

    def _embed_elsewhere(self, items: Sequence[object], embed: Embed) -> None:
        """Fill the cache through `spreading`, if that is set."""
        spread = spreading.get()
        if spread is None:
            return
        new = [item for item in items if not _look_up([self._key(item)])]
        batches = [new[start : start + BATCH] for start in range(0, len(new), BATCH)]
        for batch, embeddings in zip(batches, spread(embed, batches), strict=True):
            self.keep(batch, embeddings)

    def _of_batch(self, batch: Sequence[object], embed: Embed) -> list[np.ndarray]:
        keys = [self._key(item) for item in batch]
        found = _look_up(keys)
        missing = {key: item for key, item in zip(keys, batch, strict=True) if key not in found}
        if missing:
            found |= _store(list(missing), embed(list(missing.values())))
        return [np.frombuffer(found[key], "<f2") for key in keys]

    def _key(self, item: object) -> bytes:
        return hashlib.sha256(self._identity + self._content(item)).digest()


def prune_embeddings(unused_since: float, dry_run: bool) -> list[int]:
    """Remove the embeddings that have not been used since this time. Returns the size of each."""
    if not cache_file().exists():
        return []
    sizes = []
    with suppress(OSError, sqlite3.Error), _database() as database:
        unused = "FROM embeddings WHERE used <= ?"
        rows = database.execute(f"SELECT length(numbers) {unused}", [unused_since])
        sizes = [size for (size,) in rows]
        if sizes and not dry_run:
            database.execute(f"DELETE {unused}", [unused_since])
            database.executescript("PRAGMA incremental_vacuum")
    return sizes


def _look_up(keys: list[bytes]) -> dict[bytes, bytes]:
    """The embeddings that are kept. The use of each is noted, at most once a day."""
    found = {}
    now = time.time()
    with suppress(OSError, sqlite3.Error), _database() as database:
        query = f"SELECT * FROM embeddings WHERE key IN ({', '.join('?' * len(keys))})"
        for key, used, checksum, numbers in database.execute(query, keys).fetchall():
            if isinstance(numbers, bytes) and checksum == zlib.crc32(key + numbers):
                found[key] = numbers
                if used < now - SECONDS_A_DAY:
                    database.execute("UPDATE embeddings SET used = ? WHERE key = ?", [now, key])
    return found


def _store(keys: list[bytes], embeddings: Embeddings) -> dict[bytes, bytes]:
    """Keep the embeddings, and return them as they are kept."""
    new = {
        key: np.asarray(embedding, "<f2").tobytes()
        for key, embedding in zip(keys, embeddings, strict=True)
    }
    rows = [(key, time.time(), zlib.crc32(key + numbers), numbers) for key, numbers in new.items()]
    with suppress(OSError, sqlite3.Error), _database() as database:
        database.executescript(_SETUP)
        if database.execute(_BYTES_IN_USE).fetchone()[0] > MOST_BYTES:
            database.execute(_DROP_OLDEST, [DROPPED_AT_ONCE])
        database.executemany("REPLACE INTO embeddings VALUES (?, ?, ?, ?)", rows)
    return new


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    """A connection in one transaction. A damaged file is removed, for the next use to make anew."""
    path = _writable(cache_file())
    try:
        with closing(sqlite3.connect(path, timeout=WAITING_SECONDS)) as database, database:
            # A write need not wait for the disk: what a power cut garbles fails its checksum.
            database.execute("PRAGMA synchronous = OFF")
            yield database
    except sqlite3.DatabaseError as error:
        if type(error) is sqlite3.DatabaseError:  # its subclasses are for a lock or a full disk
            path.unlink()
        raise


def _writable(path: Path) -> Path:
    """The path, or a temporary one if its folder cannot be written, as on some servers."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    return path if os.access(path.parent, os.W_OK) else Path(_temporary().name, path.name)


@cache
def _temporary() -> TemporaryDirectory[str]:
    """A folder that goes when the process ends."""
    return TemporaryDirectory(prefix="maxordinal-", ignore_cleanup_errors=True)
