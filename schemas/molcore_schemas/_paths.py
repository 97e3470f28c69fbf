"""Names of files: globs, and names that are short but tell files apart."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import cast

from molcore import MolError


def is_address(entry: str) -> bool:
    """Whether it is an address for fsspec, such as s3://bucket/cases.parquet."""
    return bool(re.match(r"[a-z][a-z0-9+]+://", entry))


def location(entry: str) -> Path:
    """A file or folder, on a disk or at an address."""
    if not is_address(entry):
        return Path(entry)
    from upath import UPath  # few specs need it, and every command would wait for it

    try:
        # A worker or a server outlives a run, and so would its listings.
        path = UPath(entry, use_listings_cache=False)
        _ = path.fs  # imports the package of its protocol
    except (ImportError, ValueError) as error:
        raise MolError(f"Cannot read {entry}: {error}", code="missing-extra") from None
    return cast(Path, path)


def within(folder: Path, entry: str) -> str:
    """The entry's path if it is relative to `folder`. An address stays as it is."""
    return entry if is_address(entry) else str(folder / entry)


def is_glob(entry: str) -> bool:
    return any(mark in entry for mark in "*?[")


def expand(entry: str) -> list[str]:
    """The files that a glob matches, with 2.csv before 10.csv. Any other entry is itself.

    The folders that exist are taken as they are spelt, so one may be called `data [old]`.
    Hidden files, and the lock files of open workbooks, are passed over.
    """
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
    root, pattern = _split(entry)
    root = root.resolve()
    path = path.resolve()
    if not is_glob(pattern) or not path.is_relative_to(root):
        return False
    rest = path.relative_to(root)
    is_as_deep = "**" in pattern or len(rest.parts) == len(Path(pattern).parts)
    return is_as_deep and names(pattern, rest)


def names(name: str, path: PurePath | str) -> bool:
    """Whether `name` is the end of `path`, or a glob that matches its end."""
    path = PurePath(str(path))
    parts = PurePath(name).parts
    if path.parts[-len(parts) :] == parts:
        return True
    last_pattern = name.rpartition("**/")[2]
    return is_glob(name) and path.match(last_pattern or "*")


def short_names(paths: Iterable[str]) -> dict[str, str]:
    """Each file's name, with as many folders as tell it from the others."""
    endings_of = {}
    for path in paths:
        parts = PurePath(path).parts
        endings_of[path] = [PurePath(*parts[-n:]).as_posix() for n in range(1, len(parts) + 1)]
    n_paths_with = Counter(ending for endings in endings_of.values() for ending in endings)
    return {
        path: next((ending for ending in endings if n_paths_with[ending] == 1), path)
        for path, endings in endings_of.items()
    }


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
