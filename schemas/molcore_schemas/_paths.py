"""Names of files: globs, and names that are short but tell files apart."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any, cast
from urllib.parse import parse_qsl

from molcore import MolError
from molcore.errors import without_secrets

_SECRET_PARAMETER = re.compile(r"(?i)(sig|token|key|credential|secret|pass|auth)[^=&]*=")
_LONGEST_PLAIN_VALUE = 12
"""A longer value in a query could be a secret, whatever it is called."""


def is_address(entry: str) -> bool:
    """Whether it is an address for fsspec, such as s3://bucket/cases.parquet."""
    return bool(re.match(r"[a-z][a-z0-9+]+://", entry))


def is_on_the_web(entry: str | Path) -> bool:
    """Whether it is read by HTTP, where a server may refuse to say what a folder holds."""
    return str(entry).startswith(("http://", "https://"))


def is_folder(path: Path) -> bool:
    """Whether it is a folder. What a web server refuses, or takes a query for, is none."""
    if is_on_the_web(path) and (
        "params" in getattr(path, "storage_options", {}) or not path.exists()
    ):
        return False
    return path.is_dir()


def _without_query(entry: str) -> tuple[str, str]:
    """A web address up to its `?`, and its query. In any other entry, `?` belongs to a glob."""
    if not is_on_the_web(entry):
        return entry, ""
    address, _, query = entry.partition("?")
    return address, query


def unsigned(entry: str) -> str:
    """The entry without a query that signs it. That changes from day to day, and the file stays."""
    address, _, query = entry.partition("?")
    return address if _SECRET_PARAMETER.search(query) else entry


def location(entry: str) -> Path:
    """A file or folder, on a disk or at an address.

    A web address's query is sent with each request, but is no part of the path's name or text.
    """
    if not is_address(entry):
        return Path(entry)
    from upath import UPath  # few specs need it, and every command would wait for it

    address, query = _without_query(entry)
    options: dict[str, Any] = {"params": parse_qsl(query, keep_blank_values=True)} if query else {}
    try:
        # A worker or a server outlives a run, and so would its listings.
        path = UPath(address, use_listings_cache=False, **options)
        _ = path.fs  # imports the package of its protocol
    except (ImportError, ValueError) as error:
        raise MolError(f"Cannot read {entry}: {error}", code="missing-extra") from None
    return cast(Path, path)


def within(folder: Path, entry: str) -> str:
    """The entry's path if it is relative to `folder`. An address stays as it is."""
    return entry if is_address(entry) else str(folder / entry)


def is_glob(entry: str) -> bool:
    return any(mark in _without_query(entry)[0] for mark in "*?[")


def expand(entry: str) -> list[str]:
    """The files that a glob matches, with 2.csv before 10.csv. Any other entry is itself.

    The folders that exist are taken as they are spelt, so one may be called `data [old]`.
    Hidden files, and the lock files of open workbooks, are passed over.
    """
    if not is_glob(entry):
        return [entry]
    root, pattern = _split(entry)
    if not is_glob(pattern):
        return [entry]
    try:
        found = [str(path) for path in root.glob(pattern) if not path.name.startswith((".", "~$"))]
    except ValueError:  # such as a**b
        return []
    return sorted(found, key=_natural_order)


def would_match(entry: str, path: Path) -> bool:
    """Whether the glob would take in a file that is yet to be written."""
    if not is_glob(entry):
        return False
    root, pattern = _split(entry)
    root = root.resolve()
    path = path.resolve()
    if not is_glob(pattern) or not path.is_relative_to(root):
        return False
    rest = path.relative_to(root)
    is_as_deep = "**" in pattern or len(rest.parts) == len(Path(pattern).parts)
    return is_as_deep and names(pattern, rest)


def names(name: str, path: PurePath | str) -> bool:
    """Whether `name` is the end of `path`, or a glob that matches its end, less any query."""
    address, query = _without_query(str(path))
    if query and names(name, address):
        return True
    path = PurePath(str(path))
    parts = PurePath(name).parts
    if path.parts[-len(parts) :] == parts:
        return True
    last_pattern = name.rpartition("**/")[2]
    return is_glob(name) and path.match(last_pattern or "*")


def short_names(paths: Iterable[str]) -> dict[str, str]:
    """Each file's name, with as many folders as tell it from the others, and with no secret.

    Addresses that differ only in their secrets, such as a query, get a note in brackets.
    """
    alike: dict[str, list[str]] = {}
    for path in sorted(paths):
        alike.setdefault(without_secrets(path), []).append(path)
    endings_of = {}
    for path in alike:
        parts = PurePath(path).parts
        endings_of[path] = [PurePath(*parts[-n:]).as_posix() for n in range(1, len(parts) + 1)]
    n_paths_with = Counter(ending for endings in endings_of.values() for ending in endings)
    short = {}
    for path, endings in endings_of.items():
        name = next((ending for ending in endings if n_paths_with[ending] == 1), path)
        notes = _notes_that_tell_apart(alike[path])
        for given, note in zip(alike[path], notes, strict=True):
            short[given] = f"{name} ({note})" if len(notes) > 1 else name
    return short


def _notes_that_tell_apart(addresses: list[str]) -> list[str]:
    """The plain parameters of each address's query if those differ, and otherwise numbers."""
    notes = [
        " ".join(
            f"{key}={value}"
            for key, value in parse_qsl(address.partition("?")[2])
            if len(value) <= _LONGEST_PLAIN_VALUE and not _SECRET_PARAMETER.search(f"{key}=")
        )
        for address in addresses
    ]
    if len(set(notes)) == len(notes):
        return notes
    return [str(number) for number in range(1, len(notes) + 1)]


def _split(entry: str) -> tuple[Path, str]:
    """The longest start of the entry that exists, and the rest."""
    if is_address(entry):  # stores have no empty folders, and each look at one is a request
        start = re.split(r"/[^/]*[*?[]", entry)[0]
        return location(start), entry[len(start) + 1 :]
    path = Path(entry)
    try:
        root = next((start for start in (path, *path.parents) if start.exists()), Path())
    except OSError:
        return path, ""
    return root, path.relative_to(root).as_posix()


def _natural_order(path: str) -> list[str]:
    """A key by which the numbers in a path sort by their value."""
    return [piece.zfill(30) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", path)]
