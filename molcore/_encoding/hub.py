"""The networks of pretrained encoders, which come from Hugging Face or from a folder.

Nothing here imports scikit-learn or torch until it is used, so commands can name an encoder at no
cost.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from molcore.errors import MolError

CONTENT = "sha256:"
"""Starts the revision of a model in a folder. That of a model on the hub is its commit."""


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
def tokenizer(model: str, revision: str | None) -> Any:
    return load("AutoTokenizer", model, revision)


def load(part: str, model: str, revision: str | None, **options: str) -> Any:
    """Load a `part` of a model with the class of that name in transformers."""
    with _fetching(model):
        import transformers

        transformers.logging.disable_progress_bar()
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


def require_extra(model: str) -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise MolError(
            f"The encoder {model} needs torch and transformers. Install maxordinal with its extra "
            '`pretrained`, as in: pip install ".[pretrained]"',
            code="missing-extra",
        )


@contextmanager
def _fetching(model: str) -> Iterator[None]:
    """Explain any failure to get a model's files."""
    require_extra(model)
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
