"""Drafts a spec from tables, and tries it on them before handing it over.

`files` surveys the tables, `links` sees how they belong together, `roles` judges single columns,
`guesses` fits those judgements together, `writing` makes the text, and `trial` tries it.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from molcore import MolError
from molcore.errors import Notice
from molcore.internal import column_types
from molcore_schemas._drafting.files import survey_files
from molcore_schemas._drafting.guesses import GIVE_THE_SCALE, Guesses
from molcore_schemas._drafting.text import Mark, Setting
from molcore_schemas._drafting.trial import Trial
from molcore_schemas._drafting.writing import SpecWriter

_NO_GRADES = Notice(
    "No case is graded yet. `mol review` asks for the first grades, and trains a model on them.",
    "too-few-grades",
)
_NO_IDS = Notice(
    "No column names the cases, so answers will be tied to the places of rows, and lost if rows "
    "are sorted or inserted. Before anybody grades, add a column of ids, and name it under `case`.",
    "no-ids",
)


def draft_spec(
    paths: Sequence[Path | str],
    folder: Path,
    label: str | None = None,
    case: list[str] | None = None,
    scale: list[str] | None = None,
    encodings: list[str] | None = None,
    no_label: bool = False,
) -> tuple[str, list[str]]:
    """The text of a spec that is to be saved in `folder`, and warnings for its author.

    Each of `encodings` is a name, for all files, or FILE=NAME. With `no_label`, no column is taken
    for grades. If no case is graded, one of the warnings has the code "too-few-grades".
    """
    if scale is not None and len(scale) < 2:
        raise MolError(f"A scale has two grades or more, with commas between. So {GIVE_THE_SCALE}")
    if no_label and (label or not scale):
        raise MolError(f"With --no-label, leave --label out, and {GIVE_THE_SCALE}")
    column_types.all()  # so that plugins' types are asked too
    surveys, unread = survey_files(list(map(str, paths)), encodings or [])
    guesses = Guesses(surveys, label, case, scale, no_label)
    told = {key for key, value in (("label", label), ("case", case)) if value}
    settings: dict[str, Setting] = {}
    while True:
        draft = SpecWriter(guesses, folder, told, settings, unread).draft
        trial = Trial.of(draft.filled_in, folder)
        if "empty-finding" in trial.codes and guesses.unshare():
            continue
        answers = [answer for answer in trial.answers(guesses) if answer.key not in settings]
        if not answers:
            break
        settings |= {answer.key: answer for answer in answers}

    guessed = [
        f"`{key}`: {note}." for key, _, note, mark in settings.values() if mark is not Mark.FILL_IN
    ]
    problems = [f"The draft does not validate until this is settled. {p}" for p in trial.faults]
    lines = [line for problem in problems for line in f"FILL IN: {problem}".splitlines()]
    text = draft.text + "".join(f"# {line}\n" for line in lines)
    warnings = trial.dataset.warnings if trial.dataset is not None else []
    if not guesses.counts.any():
        warnings = [*warnings, *([] if guesses.case else [_NO_IDS]), _NO_GRADES]
    return text, [*problems, *draft.warnings, *guessed, *warnings]
