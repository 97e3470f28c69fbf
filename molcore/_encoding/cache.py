"""Embeddings kept on disk by the content that they came from, so that each is computed once."""

from __future__ import annotations

import hashlib
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

import diskcache
import numpy as np

logger = logging.getLogger(__name__)

BATCH = 16
MOST_BYTES = 20 * 2**30
"""Beyond this the oldest embeddings are dropped."""
SECONDS_BETWEEN_REPORTS = 10

spreading: ContextVar[Callable[[Any, list[Any]], Iterable[Any]] | None] = ContextVar(
    "spreading", default=None
)
"""A function like `map` that computes embeddings elsewhere, such as on the workers of a cluster."""


def cache_folder() -> Path:
    """MOL_CACHE, or else a folder in the user's cache, where the pretrained models are too."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "maxordinal"
    return Path(os.environ.get("MOL_CACHE") or usual).expanduser() / "embeddings"


class EmbeddingCache:
    """The embeddings by one model, which `identity` names with all else that they depend on.

    They have half precision, whether they are new or kept, so that the two give equal grades.
    """

    def __init__(self, identity: str, content: Callable[[Any], bytes]) -> None:
        self._identity, self._content = identity.encode(), content
        self._store = _open(cache_folder())

    def embeddings(
        self, items: Sequence[Any], embed: Callable[[list[Any]], Any]
    ) -> Iterator[np.ndarray]:
        """A flat array for each item, in order. Those that are not kept come from `embed`."""
        if len(items) > BATCH and (spread := spreading.get()):
            new = [item for item in items if self._key(item) not in self._store]
            batches = [new[start : start + BATCH] for start in range(0, len(new), BATCH)]
            for sent, embedded in zip(batches, spread(embed, batches), strict=True):
                self.keep(sent, embedded)
        reported = time.monotonic()
        for start in range(0, len(items), BATCH):
            batch = items[start : start + BATCH]
            keys = list(map(self._key, batch))
            found = {key: self._store.get(key, retry=True) for key in keys}
            if missing := {k: item for k, item in zip(keys, batch, strict=True) if not found[k]}:
                found |= self._keep(list(missing), embed(list(missing.values())))
            yield from (np.frombuffer(found[key], "<f2") for key in keys)
            if time.monotonic() - reported > SECONDS_BETWEEN_REPORTS:
                reported = time.monotonic()
                logger.info("  embedding: %s of %s", f"{start + len(batch):,}", f"{len(items):,}")

    def keep(self, items: Sequence[Any], embeddings: Any) -> None:
        self._keep(list(map(self._key, items)), embeddings)

    def _keep(self, keys: list[bytes], embeddings: Any) -> dict[bytes, bytes]:
        new = {k: np.asarray(e, "<f2").tobytes() for k, e in zip(keys, embeddings, strict=True)}
        with suppress(OSError, sqlite3.OperationalError):  # a full disk only loses the saving
            for key, embedding in new.items():
                self._store.set(key, embedding, retry=True)
        return new

    def _key(self, item: Any) -> bytes:
        return hashlib.sha256(self._identity + self._content(item)).digest()


@cache
def _open(folder: Path) -> diskcache.Cache:
    """Where the folder cannot be written, as on some servers, a temporary one stands in."""
    try:
        return diskcache.Cache(folder, size_limit=MOST_BYTES)
    except (OSError, sqlite3.DatabaseError):
        return diskcache.Cache()
