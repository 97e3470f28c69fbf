"""From the files that `mol init` is given to surveys of their tables."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from molcore import MolError
from molcore_schemas._drafting.merging import series_of, tables_of
from molcore_schemas._drafting.sampling import hold_a_record_each, sniff
from molcore_schemas._drafting.survey import SampledFile, Survey
from molcore_schemas._paths import entry_of, expand, location, names
from molcore_schemas._problems import DataError
from molcore_schemas._reading.delimited import decode
from molcore_schemas._reading.sources import is_text


class Unread(NamedTuple):
    """Files that cannot be decoded, though their names show which table each belongs to.

    Attributes
    ----------
    encoding : the one that they probably have.
    serves_all : whether the other files would read the same in it.
    """

    by_table: dict[Survey, list[Path]]
    encoding: str = ""
    serves_all: bool = False

    def options(self, paths: Sequence[Path]) -> str:
        """What to give `mol init` for these files."""
        if self.serves_all:
            return f"--encoding {self.encoding}"
        return " ".join(f"--encoding {path.name}={self.encoding}" for path in paths)


def survey_files(entries: Sequence[str], encodings: list[str]) -> tuple[list[Survey], Unread]:
    """The tables in these files, globs and addresses. Each of `encodings` is NAME or FILE=NAME."""
    paths = dict.fromkeys(path for entry in entries for path in expand(entry) or [entry])
    files = []
    undecoded = {}
    for path, members in _sources(list(map(location, paths)), encodings).items():
        try:
            files.append(sniff(path, _encoding_of(path, encodings), members))
        except DataError as error:
            if error.code != "encoding":
                raise
            undecoded[path] = error
    surveys = tables_of(files)
    if not undecoded:
        return surveys, Unread({})
    encoding = _likely_encoding(next(iter(undecoded)))
    unread = Unread({}, encoding, all(_reads_alike(file, encoding) for file in files))
    for path, failure in undecoded.items():
        tables = [survey for survey in surveys if _has_series(survey, series_of(path))]
        if len(tables) != 1:
            options = unread.options(list(undecoded))
            raise MolError(f"{failure}\n  For `mol init`, give it as in {options}.")
        unread.by_table.setdefault(tables[0], []).append(path)
    return surveys, unread


def _sources(paths: list[Path], encodings: list[str]) -> dict[Path, list[Path]]:
    """Each file with no members; but files with a record each as the members of a glob."""
    by_ending: dict[str, list[Path]] = {}
    for path in paths:
        by_ending.setdefault(path.suffix, []).append(path)
    sources: dict[Path, list[Path]] = {path: [] for path in paths}
    for members in by_ending.values():
        if hold_a_record_each(members, _encoding_of(members[0], encodings)):
            for path in members:
                del sources[path]
            sources[_glob_of(members)] = members
    return sources


def _glob_of(paths: list[Path]) -> Path:
    """A glob that matches these files and no others, so that the next ones are read too."""
    steps = [entry_of(path).replace(os.sep, "/").split("/") for path in paths]
    ending = paths[0].suffix
    start = re.sub(r"\d.*", "", paths[0].name)
    by_depth = zip(*(each[:-1] for each in steps), strict=False)
    folders = [each[0] if len(set(each)) == 1 else "*" for each in by_depth]
    if len(set(map(len, steps))) > 1:
        folders = [*takewhile(lambda step: step != "*", folders), "**"]
    for name in (f"*{ending}", f"{start}*{ending}"):
        glob = "/".join([*folders, name])
        if set(map(location, expand(glob))) == set(paths):
            return location(glob)
    raise MolError(
        f"{paths[0]} and {len(paths) - 1:,} more files hold a record each, but no one glob matches "
        "just these. Put them in a folder of their own."
    )


def _has_series(survey: Survey, series: str) -> bool:
    return any(series_of(file.path) == series for file in survey.files)


def _encoding_of(path: Path, encodings: list[str]) -> str:
    """The encoding that is given for this file, or else for all."""
    found = "utf-8"
    for file, _, encoding in sorted(entry.rpartition("=") for entry in encodings):
        if not file or names(file, path):
            found = encoding
    return found


def _likely_encoding(path: Path) -> str:
    """Windows writes cp1252, or UTF-16 with a mark in front. It is only ever suggested."""
    with suppress(OSError), path.open("rb") as file:
        if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            return "utf-16"
    return "cp1252"


def _reads_alike(file: SampledFile, encoding: str) -> bool:
    """Whether the file's text would be the same in this encoding."""
    now = file.read.get("encoding", "utf-8")
    texts = filter(is_text, file.members or [file.path])
    try:
        return all(decode(path, encoding) == decode(path, now) for path in texts)
    except DataError:
        return False
