"""What pretrained encoders keep outside a model: their networks, and a cache of embeddings.

A network comes from Hugging Face or from a folder. Nothing here imports scikit-learn or torch until
it is used, so commands can name an encoder or prune the cache at no cost.
"""

from __future__ import annotations

import hashlib
import json
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import diskcache
import numpy as np

from molcore.errors import MolError

CONTENT = "sha256:"
"""Starts the revision of a model in a folder. That of a model on the hub is its commit."""

BATCH = 16
MOST_BYTES = 20 * 2**30
"""Beyond this the oldest embeddings are dropped."""
SECONDS_BETWEEN_REPORTS = 10
SECONDS_PER_DAY = 86_400
LIFETIME = 3_650 * SECONDS_PER_DAY
"""An embedding expires this long after its last use, so its expiry also says when that was."""

Embeddings = Sequence[np.ndarray] | np.ndarray
Embed = Callable[[list[Any]], Embeddings]
"""Gives an embedding for each item of a batch."""

spreading: ContextVar[Callable[[Embed, list[Any]], Iterable[Embeddings]] | None] = ContextVar(
    "spreading", default=None
)
"""A function like `map` that computes embeddings elsewhere, such as on the workers of a cluster."""

logger = logging.getLogger(__name__)


def is_pretrained(name: str) -> bool:
    """Whether it names a model on Hugging Face, as owner/model, or a folder that holds one."""
    return "/" in name or Path(name).is_absolute()


def located(model: str) -> str:
    """A folder's absolute path, so that it is found from anywhere; any other name as it is."""
    return str(Path(model).resolve()) if Path(model).is_dir() else model


def current_revision(model: str) -> str:
    """The commit of a model on the hub, or the checksum of a folder's files."""
    folder = Path(model)
    if not folder.is_dir():
        return _commit(model)
    files = [path for path in sorted(folder.rglob("*")) if _is_part_of_model(path, folder)]
    stamps = tuple((path, path.stat().st_size, path.stat().st_ctime_ns) for path in files)
    return _digest(folder, stamps)


def require_revision(model: str, revision: str | None) -> None:
    """Refuse a folder whose files have changed. The hub serves any commit that is asked for."""
    if not (revision and revision.startswith(CONTENT)):
        return
    if Path(model).is_dir() and current_revision(model) == revision:
        return
    raise MolError(
        f"The folder {model} no longer holds the encoder that the model was trained with. "
        "Put that encoder back, or train again with `mol train`.",
        code="encoder-changed",
        shareable="The folder of a pretrained encoder has changed since training.",
    )


@cache
def load(part: str, model: str, revision: str | None) -> Any:
    """Load a `part` of a model, which is "AutoModel" or "AutoTokenizer"."""
    with _fetching(model):
        import transformers

        transformers.logging.disable_progress_bar()
        options = {"dtype": "float32"} if part == "AutoModel" else {}
        loader = getattr(transformers, part).from_pretrained
        return loader(model, revision=revision, trust_remote_code=False, **options)


@cache
def settings(model: str, revision: str | None, name: str) -> Any:
    """The content of one of the model's JSON files; empty if it has no such file."""
    with _fetching(model):
        from transformers.utils import cached_file

        optional = {"_raise_exceptions_for_missing_entries": False}
        path = cached_file(model, name, revision=revision, **optional)
        return json.loads(Path(path).read_bytes()) if path else {}


@contextmanager
def running(model: str, what: str) -> Iterator[None]:
    """Run a network without gradients, and explain its failure to embed `what`."""
    import torch

    try:
        with torch.inference_mode():
            yield
    except MolError:
        raise
    except (TypeError, ValueError, AttributeError, IndexError, RuntimeError) as error:
        message = f"The pretrained model {model} cannot embed {what}: {error}"
        raise MolError(message, code="unusable-encoder") from None


@contextmanager
def _fetching(model: str) -> Iterator[None]:
    """Explain any failure to get a model's files."""
    if not (find_spec("torch") and find_spec("transformers")):
        raise MolError(
            f"The encoder {model} needs torch and transformers. Install maxordinal with its extra "
            '`pretrained`, as in: pip install ".[pretrained]"',
            code="missing-extra",
        )
    try:
        yield
    except Exception as error:  # the hub's client and transformers raise errors of many types
        raise MolError(
            f"Cannot load the pretrained model {model}. Check its name, and that Hugging Face can "
            "be reached or the model is in its cache. A model that brings code of its own is not "
            f"run. {type(error).__name__}: {str(error).strip().splitlines()[0][:200]}",
            code="unusable-encoder",
        ) from None


@cache
def _commit(model: str) -> str:
    """The model's latest commit. The hub's cache keeps its files in a folder of that name."""
    with _fetching(model):
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(model, "config.json")).parent.name


def _is_part_of_model(path: Path, folder: Path) -> bool:
    """Hidden files, such as those of git, and notes are no part of a model."""
    hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
    return path.is_file() and not hidden and path.suffix != ".md"


@cache
def _digest(folder: Path, files: tuple[tuple[Path, int, int], ...]) -> str:
    """Hash the files. Each comes with its size and time, so that a change misses the cache."""
    digest = hashlib.sha256()
    for path, _, _ in files:
        with path.open("rb") as file:
            digest.update(path.relative_to(folder).as_posix().encode())
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return CONTENT + digest.hexdigest()


def cache_folder() -> Path:
    """MOL_CACHE, or else a folder in the user's cache, where the pretrained models are too."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "maxordinal"
    return Path(os.environ.get("MOL_CACHE") or usual).expanduser() / "embeddings"


class EmbeddingCache:
    """The embeddings by one model, which `identity` names with all else that they depend on.

    They have half precision, whether they are new or kept, so that the two give equal grades.
    """

    def __init__(self, identity: str, content: Callable[[Any], bytes]) -> None:
        self._identity = identity.encode()
        self._content = content
        self._store = _open(cache_folder())

    def embeddings(self, items: Sequence[object], embed: Embed) -> Iterator[np.ndarray]:
        """Yield a flat array for each item, in order. Those that are not kept come from `embed`."""
        if len(items) > BATCH:
            self._embed_elsewhere(items, embed)
        reported = time.monotonic()
        for start in range(0, len(items), BATCH):
            batch = items[start : start + BATCH]
            yield from self._of_batch(batch, embed)
            if time.monotonic() - reported > SECONDS_BETWEEN_REPORTS:
                reported = time.monotonic()
                logger.info("  embedding: %s of %s", f"{start + len(batch):,}", f"{len(items):,}")

    def keep(self, items: Sequence[object], embeddings: Embeddings) -> None:
        """Store embeddings that were computed anyway."""
        self._keep([self._key(item) for item in items], embeddings)

    def _embed_elsewhere(self, items: Sequence[object], embed: Embed) -> None:
        """Fill the cache through `spreading`, if that is set."""
        spread = spreading.get()
        if spread is None:
            return
        new = [item for item in items if self._key(item) not in self._store]
        batches = [new[start : start + BATCH] for start in range(0, len(new), BATCH)]
        for batch, embeddings in zip(batches, spread(embed, batches), strict=True):
            self.keep(batch, embeddings)

    def _of_batch(self, batch: Sequence[object], embed: Embed) -> list[np.ndarray]:
        keys = [self._key(item) for item in batch]
        found = {key: self._use(key) for key in keys}
        missing = {key: item for key, item in zip(keys, batch, strict=True) if not found[key]}
        if missing:
            found |= self._keep(list(missing), embed(list(missing.values())))
        return [np.frombuffer(found[key], "<f2") for key in keys]

    def _use(self, key: bytes) -> bytes:
        """The embedding that is kept, or no bytes. Its use is noted, at most once a day."""
        embedding, expiry = self._store.get(key, b"", expire_time=True, retry=True)
        if embedding and _last_used(expiry) < time.time() - SECONDS_PER_DAY:
            with suppress(OSError, sqlite3.OperationalError):
                self._store.touch(key, LIFETIME, retry=True)
        return bytes(embedding)

    def _keep(self, keys: list[bytes], embeddings: Embeddings) -> dict[bytes, bytes]:
        new = {
            key: np.asarray(embedding, "<f2").tobytes()
            for key, embedding in zip(keys, embeddings, strict=True)
        }
        with suppress(OSError, sqlite3.OperationalError):  # a full disk only loses the saving
            for key, embedding in new.items():
                self._store.set(key, embedding, LIFETIME, retry=True)
        return new

    def _key(self, item: object) -> bytes:
        return hashlib.sha256(self._identity + self._content(item)).digest()


def prune_embeddings(unused_since: float, dry_run: bool) -> list[int]:
    """Remove the embeddings that have not been used since this time. Returns the size of each."""
    if not cache_folder().is_dir():
        return []
    sizes = []
    with diskcache.Cache(cache_folder(), size_limit=MOST_BYTES) as store:
        for key in list(store):
            embedding, expiry = store.get(key, b"", expire_time=True, retry=True)
            if _last_used(expiry) <= unused_since:
                sizes.append(len(embedding))
                if not dry_run:
                    store.delete(key, retry=True)
    return sizes


def _last_used(expiry: float | None) -> float:
    """An embedding that has no expiry counts as long unused."""
    return expiry - LIFETIME if expiry else 0.0


@cache
def _open(folder: Path) -> diskcache.Cache:
    """Open the cache. If the folder cannot be written, as on some servers, use a temporary one."""
    try:
        return diskcache.Cache(folder, size_limit=MOST_BYTES)
    except (OSError, sqlite3.DatabaseError):
        return diskcache.Cache()
