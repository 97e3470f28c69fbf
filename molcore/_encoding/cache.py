"""Embeddings kept on disk by the content that they came from, so each is computed once."""

from __future__ import annotations

import hashlib
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

logger = logging.getLogger(__name__)

BATCH = 32
SECONDS_BETWEEN_REPORTS = 10


def cache_folder() -> Path:
    """MOL_CACHE, or else a folder in the user's cache, where the pretrained models are too."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "maxordinal"
    return Path(os.environ.get("MOL_CACHE") or usual).expanduser() / "embeddings"


def cached_embeddings(
    identity: str,
    items: Sequence[Any],
    content: Callable[[Any], bytes],
    embed: Callable[[list[Any]], np.ndarray],
) -> np.ndarray:
    """A row for each item. `identity` names the model and all else that the rows depend on.

    Rows have half precision, whether they are new or kept, so that the two give equal grades.
    """
    keys = [hashlib.sha256(content(item)).digest() for item in items]
    with closing(_connect(identity)) as store:
        query = "SELECT embedding FROM embeddings WHERE content = ?"
        rows = {key: row[0] for key in set(keys) if (row := store.execute(query, [key]).fetchone())}
        missing = [
            *{key: item for key, item in zip(keys, items, strict=True) if key not in rows}.items()
        ]
        reported = time.monotonic()
        for start in range(0, len(missing), BATCH):
            new_keys, batch = zip(*missing[start : start + BATCH], strict=True)
            new = dict(
                zip(new_keys, map(bytes, embed(list(batch)).astype("<f2", "C")), strict=True)
            )
            with suppress(sqlite3.OperationalError), store:  # a full disk only loses the saving
                store.executemany("INSERT OR IGNORE INTO embeddings VALUES (?, ?)", new.items())
            rows |= new
            if time.monotonic() - reported > SECONDS_BETWEEN_REPORTS:
                reported = time.monotonic()
                logger.info("  embedding: %s of %s", f"{start + len(new):,}", f"{len(missing):,}")
    return np.frombuffer(b"".join(rows[key] for key in keys), "<f2").reshape(len(keys), -1)


def _connect(identity: str) -> sqlite3.Connection:
    """Where the folder cannot be written, as on some servers, nothing is kept."""
    create = "CREATE TABLE IF NOT EXISTS embeddings (content BLOB PRIMARY KEY, embedding BLOB)"
    path = cache_folder() / f"{hashlib.sha256(identity.encode()).hexdigest()[:24]}.sqlite"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        store = sqlite3.connect(path, timeout=60)
        store.execute(create)
    except (OSError, sqlite3.DatabaseError):
        store = sqlite3.connect(":memory:")
        store.execute(create)
    return store
