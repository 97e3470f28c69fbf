"""Under `ids: per-file`, sees from their names which files count their ids together."""

from __future__ import annotations

import re
from pathlib import PurePath

from molcore_schemas._checking.parsed import ParsedTable, by_layout
from molcore_schemas._problems import Problem
from molcore_schemas._reading.delimited import COMPRESSED


def name_scopes(files: list[ParsedTable]) -> list[Problem]:
    """Name what each file's ids are counted within.

    That is the file's name without the words that name its table, so crashes_2017.csv and
    units_2017.csv are both "2017". It stays the same as further files arrive.
    """
    if not files:
        return []
    words = {file: _words(file.table.file) for file in files}
    tables = by_layout(files)
    in_every_table = set.intersection(
        *({word for file in of_table for word in words[file]} for of_table in tables)
    )
    for of_table in tables:
        in_every_file = set.intersection(*(set(words[file]) for file in of_table))
        naming_the_table = in_every_file - in_every_table
        for file in of_table:
            file.scope = "-".join(word for word in words[file] if word not in naming_the_table)

    problems = []
    fault = "under `ids: per-file`, its name does not show whose ids it shares"
    remedy = "Name files that belong together alike: cases_2017.csv, cracks_2017.csv."
    for of_table in tables:
        scopes = [file.scope for file in of_table]
        other_scopes = {file.scope for file in files if file not in of_table}
        matches_no_other = other_scopes and other_scopes.isdisjoint(scopes)
        for file in of_table:
            if scopes.count(file.scope) > 1 or matches_no_other:
                problems.append(Problem(file.table.file, fault, remedy, code="file-names"))
    return problems


def _words(file: str) -> list[str]:
    """The words and numbers in a file's name, without its endings."""
    path = PurePath(file.lower())
    if path.suffix in COMPRESSED:
        path = path.with_suffix("")
    return re.findall(r"\d+|[^\W\d_]+", str(path.with_suffix("")))
