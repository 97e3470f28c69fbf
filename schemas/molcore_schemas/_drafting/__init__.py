"""Drafts a spec from tables, and tries it on them before handing it over.

`survey` reads the files, `roles` judges single columns, `guesses` fits those judgements together,
and `writing` makes the text.
"""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from molcore import MolError
from molcore.internal import column_types
from molcore_schemas._checking.reader import load_records
from molcore_schemas._drafting.guesses import Guesses
from molcore_schemas._drafting.survey import Survey, series_of, sniff, tables_of
from molcore_schemas._drafting.writing import Setting, SpecWriter
from molcore_schemas._paths import expand, names
from molcore_schemas._problems import DataError, Problem
from molcore_schemas._spec.loading import parse_spec

_MOST_PROBLEMS = 10
_LOWEST_WITHOUT_FINDINGS = "lowest-without-findings"
# The code of what trying a draft may show, and the setting that answers it.
_ANSWERS = {
    "repeated-rows": Setting("repeats", "drop", "some rows come twice; read them once"),
    "restarted-ids": Setting(
        "ids",
        "per-file",
        "ids start again; or across-files, if a case's findings lie in several files",
    ),
    "case-above-findings": Setting(
        "use_finding_grades", "false", "some cases are graded above all of their findings"
    ),
    "finding-above-case": Setting(
        "grade", "", "some findings are graded above their case; correct those first"
    ),
    _LOWEST_WITHOUT_FINDINGS: Setting(
        "no_findings", "lowest", "the cases with no finding all have the lowest grade"
    ),
}


class _Trial(NamedTuple):
    """What reading the tables by a draft has shown."""

    problems: list[str]
    warnings: list[str]
    codes: set[str]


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
    column_types.all()  # so that plugins' types are asked too
    surveys, unread = _survey(paths, encodings or [])
    guesses = Guesses(surveys, label, case, scale)
    told = {key for key, value in (("label", label), ("case", case)) if value}
    settings: dict[str, Setting] = {}
    while True:
        draft = SpecWriter(guesses, folder, told, settings, unread)
        trial = _try(draft.filled_in, folder)
        if "empty-finding" in trial.codes and guesses.unshare():
            continue
        answers = [answer for code, answer in _ANSWERS.items() if code in trial.codes]
        if all(answer.key in settings for answer in answers):
            break
        settings |= {answer.key: answer for answer in answers}

    guessed = [f"`{setting.key}`: {setting.note}." for setting in settings.values()]
    problems = [f"The draft does not validate until this is settled. {p}" for p in trial.problems]
    lines = [line for problem in problems for line in f"FILL IN: {problem}".splitlines()]
    text = draft.text + "".join(f"# {line}\n" for line in lines)
    return text, [*problems, *draft.warnings, *guessed, *trial.warnings]


def _survey(
    entries: list[Path], encodings: list[str]
) -> tuple[list[Survey], dict[Survey, list[Path]]]:
    """The tables; and the files that belong to each by their names, but cannot be decoded."""
    paths = [Path(path) for entry in map(str, entries) for path in expand(entry) or [entry]]
    files = []
    undecoded = {}
    for path in dict.fromkeys(paths):
        try:
            files.append(sniff(path, _encoding_of(path, encodings)))
        except DataError as error:
            if error.code != "encoding":
                raise
            undecoded[path] = error
    surveys = tables_of(files)
    unread: dict[Survey, list[Path]] = {}
    for path, failure in undecoded.items():
        tables = [survey for survey in surveys if _has_series(survey, series_of(path))]
        if len(tables) != 1:
            example = f"{path.name}=cp1252" if files else "cp1252"
            raise MolError(f"{failure}\n  For `mol init`, give it as in --encoding {example}.")
        unread.setdefault(tables[0], []).append(path)
    return surveys, unread


def _has_series(survey: Survey, series: str) -> bool:
    return any(series_of(file.path) == series for file in survey.files)


def _encoding_of(path: Path, encodings: list[str]) -> str:
    """The encoding that is given for this file, or else for all."""
    found = "utf-8"
    for file, _, encoding in sorted(entry.rpartition("=") for entry in encodings):
        if not file or names(file, path):
            found = encoding
    return found


def _try(text: str, folder: Path) -> _Trial:
    try:
        spec = parse_spec(text, "The draft").with_paths(lambda name: str(folder / name))
        dataset = load_records(spec)
    except DataError as error:
        codes = {problem.code for problem in error.problems}
        return _Trial(_in_short(error.problems), warnings=[], codes=codes)
    except MolError as error:
        return _Trial([str(error)], warnings=[], codes=set())
    without_findings = dataset.ranks[(dataset.ranks >= 0) & ~dataset.scorable]
    all_lowest = len(without_findings) > 0 and not without_findings.any()
    return _Trial([], list(dataset.warnings), {_LOWEST_WITHOUT_FINDINGS} if all_lowest else set())


def _in_short(problems: list[Problem]) -> list[str]:
    """The first problem of each cause. The causes are in the order of their last problems."""
    by_cause = {(problem.column, problem.fault): problem for problem in reversed(problems)}
    return [problem.brief() for problem in list(reversed(by_cause.values()))[:_MOST_PROBLEMS]]
