"""Files that we write: atomic, never over an input, and safe to open in a spreadsheet."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from molcore import MolError
from molcore_schemas.internal import Query, defuse, expand, sqlite_file, would_match

if TYPE_CHECKING:
    from molcore_schemas import Spec


def input_files(spec: Spec, *others: str | Path) -> list[Path]:
    """Every file that the spec reads, and its globs too, as a new file that matches is an input."""
    data = [*spec.data, *(entry for view in spec.views.values() for entry in view.data)]
    databases = [sqlite_file(entry) for entry in data if isinstance(entry, Query)]
    worksheets = [path for entry in spec.worksheets for path in expand(entry)]
    files = [*spec.paths(), *spec.listed_files, *filter(None, databases), *worksheets, *others]
    return [Path(path) for path in files]


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Refuse early what could not be written, or would destroy something."""
    taken = dict.fromkeys(inputs, "is one of the inputs")
    for path in filter(None, outputs):
        if path.is_dir() or not path.absolute().parent.is_dir():
            raise MolError(f"Cannot write {path}: it must be a file in a folder that exists.")
        if path.suffix.lower() in (".xlsx", ".xls", ".parquet"):
            raise MolError(
                f"Cannot write {path}: the output is text. Give it an ending such as .csv."
            )
        for other, why in taken.items():
            both_exist = path.exists() and other.exists()
            if path.samefile(other) if both_exist else path.resolve() == other.resolve():
                raise MolError(f"{path} {why}, so it is not overwritten. Choose another name.")
        for glob in (other for other in taken if would_match(str(other), path)):
            raise MolError(f"{path} matches {glob}, so it would be read as data. Put it elsewhere.")
        taken[path] = "is named for two outputs"


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A temporary path that takes the place of `path` once it is wholly written."""
    path = path.resolve()
    if path.exists() and not path.is_file():  # a device or pipe must not be replaced
        yield path
        return
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_csv(path: Path, table: pd.DataFrame, *, for_spreadsheet: bool = False) -> None:
    """`for_spreadsheet` adds the byte-order mark without which Excel misreads UTF-8."""
    safe = table.copy()
    for name, column in table.items():
        if column.dtype.kind not in "iufb":
            risky = {v: defuse(v) for v in column.dropna().unique().tolist() if isinstance(v, str)}
            if any(text != changed for text, changed in risky.items()):
                safe[name] = column.astype(object).map(lambda v, risky=risky: risky.get(v, v))
    with atomically(path) as temporary:
        safe.rename(columns=defuse).to_csv(
            temporary, index=False, encoding="utf-8-sig" if for_spreadsheet else "utf-8"
        )
