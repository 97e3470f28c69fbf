"""Names of files, on a disk or at an address: globs, and short names that tell files apart."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PurePath
from typing import Any, cast
from urllib.parse import parse_qsl, quote, urlencode

from molcore import MolError
from molcore.errors import store_failure, without_secrets
from molcore_schemas._problems import DataError, failure

_SECRET_PARAMETER = re.compile(r"(?i)(sig|token|key|credential|secret|pass|auth)[^=&]*=")
_LONGEST_PLAIN_VALUE = 12
"""A longer value in a query could be a secret, whatever it is called."""


class StoreDown(ConnectionError):
    """A store did not answer. It may later, so the flows try again."""


def is_address(entry: str) -> bool:
    """Whether it is an address for fsspec, such as s3://bucket/cases.parquet."""
    return bool(re.match(r"[a-z][a-z0-9+]+://", entry))


def is_on_the_web(entry: str | Path) -> bool:
    """Whether it is read by HTTP, where a server may refuse to say what a folder holds."""
    return str(entry).startswith(("http://", "https://"))


def is_folder(path: Path) -> bool:
    """Whether it is a folder. What may not be listed, or takes a query, is tried as a file."""
    if is_on_the_web(path) and (
        "params" in getattr(path, "storage_options", {}) or not path.exists()
    ):
        return False
    try:
        return path.is_dir()
    except PermissionError:
        return False
    except Exception as error:  # each store's client fails in its own way
        raise cannot_open(path, error) from None


def holds(folder: Path, pattern: str) -> bool:
    """Whether the folder is seen to hold a match. One that may not be listed is not."""
    try:
        return any(folder.glob(pattern))
    except PermissionError:
        return False


def cannot_open(path: Path | str, error: Exception) -> DataError:
    """The refusal of a file that could not be opened.

    If its store did not answer, the input is not at fault, so this raises `StoreDown` instead.
    """
    fault = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
    remedy = "Correct the path. It is relative to the spec, or to --data-dir."
    match store_failure(error):
        case "down":
            message = f"The store of {path} did not answer. Check the address, or try again later."
            raise StoreDown(without_secrets(message)) from None
        case "denied":
            fault = "access is denied"
            remedy = "Check your rights or credentials. Some stores say this of a missing file too."
        case "missing":
            fault = "no such file"
    return failure("unreadable-file", str(path), f"cannot read it: {fault}", remedy)


def _without_query(entry: str) -> tuple[str, str]:
    """A web address up to its `?`, and its query. In any other entry, `?` belongs to a glob."""
    if not is_on_the_web(entry):
        return entry, ""
    address, _, query = entry.partition("?")
    return address, query


def _with_query(address: str, query: str) -> str:
    return f"{address}?{query}" if query else address


def shown_cell(text: str) -> str:
    """A cell as a message may quote it. An address, such as a picture's, loses its secrets."""
    return without_secrets(text.partition("?")[0]) if is_address(text.lower()) else text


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


def entry_of(path: Path) -> str:
    """The text whose `location` the path is, with the query of a web address."""
    parameters = getattr(path, "storage_options", {}).get("params", [])
    return _with_query(str(path), urlencode(parameters, quote_via=quote))


def within(folder: Path | str, entry: str) -> str:
    """The entry's path if it is relative to `folder`, which may be an address with a signature."""
    if is_address(entry):
        return entry
    if not is_address(str(folder)) or Path(entry).is_absolute():
        return str(Path(folder, entry))
    address, query = _without_query(str(folder))
    protocol, _, start = address.partition("://")
    return _with_query(f"{protocol}://{posixpath.normpath(f'{start}/{entry}')}", query)


def is_glob(entry: str) -> bool:
    return any(mark in _without_query(entry)[0] for mark in "*?[")


def expand(entry: str) -> list[str]:
    """The files that a glob matches, with 2.csv before 10.csv. Any other entry is itself.

    The folders that exist are taken as they are spelt, so one may be called `data [old]`.
    Hidden files, and the lock files of open workbooks, are passed over. Raises `DataError` if
    the folder may not be listed.
    """
    if not is_glob(entry):
        return [entry]
    root, pattern = _split(entry)
    if not is_glob(pattern):
        return [entry]
    try:
        found = [str(path) for path in root.glob(pattern) if not path.name.startswith((".", "~$"))]
        if not found:  # a glob passes over some failures to list
            next(root.iterdir(), None)
    except ValueError:  # such as a**b
        return []
    except Exception as error:  # each store's client fails in its own way
        if store_failure(error) == "missing" and not is_on_the_web(entry):
            return []
        raise _cannot_list(entry, error) from None
    _, query = _without_query(entry)
    return [_with_query(path, query) for path in sorted(found, key=_natural_order)]


def _cannot_list(entry: str, error: Exception) -> DataError:
    match store_failure(error):
        case "denied":
            fault = "cannot list its folder: access is denied"
            remedy = "Check your rights or credentials, or name each file: that needs no listing."
        case "missing":
            fault = "the server does not list its folder"
            remedy = "Name each file in place of the glob."
        case _:
            return cannot_open(entry, error)
    return failure("unreadable-file", entry, fault, remedy)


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
        address, query = _without_query(entry)
        start = re.split(r"/[^/]*[*?[]", address)[0]
        return location(_with_query(start, query)), address[len(start) + 1 :]
    path = Path(entry)
    try:
        root = next((start for start in (path, *path.parents) if start.exists()), Path())
    except OSError:
        return path, ""
    return root, path.relative_to(root).as_posix()


def _natural_order(path: str) -> list[str]:
    """A key by which the numbers in a path sort by their value."""
    return [piece.zfill(30) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", path)]
