"""Drafts a spec from tables, and tries it on them before handing it over."""

from __future__ import annotations

import re
from pathlib import Path

from molcore import MolError
from molcore_schemas._checking.reader import load_records
from molcore_schemas._drafting.guesses import Guesses
from molcore_schemas._drafting.merging import series_of, tables_of
from molcore_schemas._drafting.survey import Survey, sniff
from molcore_schemas._drafting.writing import SpecWriter
from molcore_schemas._paths import expand, names
from molcore_schemas._problems import DataError, Problem
from molcore_schemas._spec.loading import parse_spec

# The code of what trying a draft may show, and the key, value and comment that answer it.
_ANSWERS = {
    "repeated-rows": ("repeats", "drop", "GUESS: some rows come twice; read them once"),
    "restarted-ids": (
        "ids",
        "per-file",
        "GUESS: ids start again; or across-files, if a case's findings lie in several files",
    ),
    "case-above-findings": (
        "use_finding_grades",
        "false",
        "GUESS: some cases are graded above all of their findings",
    ),
    "finding-above-case": (
        "grade",
        "",
        "OPTIONAL: some findings are graded above their case; correct those first",
    ),
    "lowest-without-findings": (
        "no_findings",
        "lowest",
        "GUESS: the cases with no finding all have the lowest grade",
    ),
}


def draft_spec(
    paths: list[Path],
    folder: Path,
    label: str | None = None,
    case: list[str] | None = None,
    scale: list[str] | None = None,
    encodings: list[str] | None = None,
) -> tuple[str, list[str]]:
    """The text of a spec that is to be saved in `folder`, and warnings for its author.

    Each of `encodings` is a name, for all files, or FILE=NAME.
    """
    surveys, unread = _survey(paths, encodings or [])
    guesses = Guesses(surveys, label, case, scale)
    told = {key for key, value in (("label", label), ("case", case)) if value}
    settings: dict[str, tuple[str, str]] = {}
    while True:
        draft = SpecWriter(guesses, folder, told, settings, unread)
        problems, warnings, codes = _try(draft.text, folder)
        answers = {
            a[0]: a[1:] for code, a in _ANSWERS.items() if code in codes and a[0] not in settings
        }
        if "empty-finding" in codes and guesses.unshare():
            continue
        if not answers:
            break
        settings |= answers
    guessed = [f"`{key}`: {note.partition(': ')[2]}." for key, (_, note) in settings.items()]
    problems = [f"The draft does not validate until this is settled. {p}" for p in problems]
    notes = "".join(f"# {line}\n" for p in problems for line in f"FILL IN: {p}".splitlines())
    return draft.text + notes, [*problems, *draft.warnings, *guessed, *warnings]


def _survey(
    paths: list[Path], encodings: list[str]
) -> tuple[list[Survey], dict[Survey, list[Path]]]:
    """The tables; and the files of each, by their names, that are in an unknown encoding."""
    files, failures = [], {}
    for path in dict.fromkeys(
        Path(p) for entry in paths for p in expand(str(entry)) or [str(entry)]
    ):
        given = [entry.rpartition("=") for entry in encodings]
        fitting = [name for file, _, name in sorted(given) if not file or names(file, path)]
        try:
            files.append(sniff(path, fitting[-1] if fitting else "utf-8"))
        except DataError as error:
            if error.code != "encoding":
                raise
            failures[path] = error
    surveys, unread = tables_of(files), dict[Survey, list[Path]]()
    for path, failure in failures.items():
        kin = [s for s in surveys if any(series_of(f.path) == series_of(path) for f in s.files)]
        if len(kin) != 1:
            example = f"{path.name}=cp1252" if files else "cp1252"
            raise MolError(f"{failure}\n  For `mol init`, give it as in --encoding {example}.")
        unread.setdefault(kin[0], []).append(path)
    return surveys, unread


def _try(text: str, folder: Path) -> tuple[list[str], list[str], set[str]]:
    """The problems, warnings and codes that the draft has once its open lines are filled in."""
    filled = re.sub(r"(?m)^( *)# (.*  # FILL IN: .*)$", r"\1\2", text)
    try:
        spec = parse_spec(filled, "The draft").with_paths(lambda name: str(folder / name))
        dataset = load_records(spec)
    except DataError as error:
        return _in_short(error.problems), [], {problem.code for problem in error.problems}
    except MolError as error:
        return [str(error)], [], set()
    bare = dataset.ranks[(dataset.ranks >= 0) & ~dataset.scorable]
    return (
        [],
        dataset.warnings,
        {"lowest-without-findings"} if len(bare) and not bare.any() else set(),
    )


def _in_short(problems: list[Problem]) -> list[str]:
    by_cause = {(problem.column, problem.fault): problem for problem in problems[::-1]}
    return [problem.brief() for problem in list(by_cause.values())[::-1][:10]]
