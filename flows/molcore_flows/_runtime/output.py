"""The files that a user names as outputs. They replace nothing but our own, unchanged output."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from molcore import MolError
from molcore_flows._runtime.compression import DAMAGED
from molcore_flows._runtime.files import atomically, write_text
from molcore_flows._runtime.settings import path_from_home, state_path
from molcore_flows._runtime.tables import Batches, header_of, save_table
from molcore_schemas import Spec
from molcore_schemas.internal import Query, expand, restore, sqlite_file, would_match

# These come and go with the model, as the columns p_<grade> do.
_OPTIONAL = {
    "chance_wrong",
    "doubt",
    "driver_in_doubt",
    "flag",
    "high",
    "low",
    "points",
    "risk",
    "unusual",
}


class Output(NamedTuple):
    """What is to be written. `purpose` says what it is, such as "grades" or "worksheet"."""

    purpose: str
    content: pd.DataFrame | Batches | str | bytes
    for_spreadsheet: bool = False


def input_files(spec: Spec) -> list[Path]:
    """The spec's file and all that it reads. Globs count, as a new file that matches is read."""
    databases = [sqlite_file(query) for query in queries_of(spec)]
    worksheets = [path for entry in spec.worksheets for path in expand(entry)]
    files = [*spec.paths(), *spec.listed_files, *databases, *worksheets, spec.path]
    return [Path(path) for path in files if path]


def queries_of(spec: Spec) -> list[Query]:
    return [source for source in spec.entries if isinstance(source, Query)]


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Refuse, before any work, what could not be written or would destroy an input."""
    taken = dict.fromkeys(inputs, "is one of the inputs")
    for path in filter(None, outputs):
        if path.is_dir() or not path.absolute().parent.is_dir():
            raise MolError(f"Cannot write {path}: it must be a file in a folder that exists.")
        for other, why in taken.items():
            if _same_file(path, other):
                raise _in_the_way(path, why)
        for glob in taken:
            if would_match(str(glob), path):
                raise MolError(
                    f"{path} matches {glob}, so it would be read as data. Put it elsewhere."
                )
        taken[path] = "is named for two outputs"


def _same_file(path: Path, other: Path) -> bool:
    if path.exists() and other.exists():
        return path.samefile(other)
    return path.resolve() == other.resolve()


def publish(outputs: Mapping[Path, Output]) -> None:
    """Write all of the outputs, or none."""
    with ExitStack() as drafts:
        for path, output in outputs.items():
            before = _checksum_if_replaceable(path, output)
            draft = drafts.enter_context(atomically(path))
            if isinstance(output.content, str):
                draft.write_bytes(output.content.encode())
            elif isinstance(output.content, bytes):
                draft.write_bytes(output.content)
            else:
                save_table(path, draft, output.content, output.for_spreadsheet)
            if draft.is_file():  # both count as ours, since a kill may leave either in place
                note = {"purpose": output.purpose, "checksums": [before, _checksum(draft)]}
                write_text(_note_of(path), json.dumps(note))


def _checksum_if_replaceable(path: Path, output: Output) -> str | None:
    """Refuse to replace a file that we did not write for this purpose, or that has changed since.

    The home folder notes what we wrote. A file of which it knows nothing goes by its header.
    """
    if not path.is_file() or not path.stat().st_size:
        return None
    checksum = _checksum(path)
    if not _note_of(path).exists():
        if not _looks_like(path, output.content):
            raise _in_the_way(path, f"is not a file of {output.purpose} that mol wrote")
        return checksum
    note = json.loads(_note_of(path).read_text())
    if checksum not in note["checksums"]:
        raise _in_the_way(path, "has been changed since mol wrote it")
    if note["purpose"] != output.purpose:
        raise _in_the_way(path, f"holds {note['purpose']}, not {output.purpose}")
    return checksum


def _looks_like(path: Path, content: pd.DataFrame | Batches | str | bytes) -> bool:
    def lasting_columns(header: Iterable[str]) -> list[str]:
        return [name for name in header if name not in _OPTIONAL and not name.startswith("p_")]

    with suppress(*DAMAGED):
        if isinstance(content, pd.DataFrame | Batches):
            header = (restore(str(name)) for name in header_of(path))
            return lasting_columns(header) == lasting_columns(map(str, content.columns))
        if isinstance(content, str):
            return path.read_text("utf-8")[:100] == content[:100]
    return False


def _note_of(path: Path) -> Path:
    """Where the note on a file is kept."""
    way = path_from_home(path)
    return state_path("outputs", f"{hashlib.sha256(os.fsencode(way)).hexdigest()[:32]}.json")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _in_the_way(path: Path, why: str) -> MolError:
    return MolError(
        f"{path} {why}, so it is not overwritten. Choose another name, or move the file away.",
        code="output-exists",
    )
