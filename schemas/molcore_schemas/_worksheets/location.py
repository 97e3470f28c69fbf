"""Finds the file of a spec's answers from the grading page, and checks that it is this spec's."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import yaml

from molcore import MolError
from molcore.errors import Notice, listed
from molcore_schemas._dataset import Dataset
from molcore_schemas._problems import Problem, refuse
from molcore_schemas._spec.model import Spec
from molcore_schemas._text import yaml_text
from molcore_schemas._worksheets.fingerprints import changed_columns, fingerprints
from molcore_schemas._worksheets.log import AnswerLog
from molcore_schemas._worksheets.matching import Matcher

ENDING = ".answers.sqlite"


def answers_file(spec: Spec) -> Path:
    """The file that `answers` names, or else the one that is named after the spec's own file."""
    own = Path(spec.path or spec.name).absolute()
    return own.parent / spec.answers if spec.answers else own.resolve().with_suffix(ENDING)


def open_answers(dataset: Dataset, matcher: Matcher) -> tuple[AnswerLog, list[Notice]]:
    """The spec's answers, and warnings. Answers about other records are refused."""
    spec = dataset.spec
    log = AnswerLog(path := answers_file(spec))
    for old in _in_homes(spec):
        log = _moved(AnswerLog(old), log, dataset, matcher)
    if changed := changed_columns(dataset, log, matcher):
        fault = (
            "these answers were given about other records: the cases with their ids had other "
            f"values in {listed(changed)}"
        )
        remedy = "If the spec now reads other cases, name a new file under `answers`."
        refuse(spec, [Problem(str(path), fault, remedy, code="other-records")])
    return log, [] if log.every() else list(_left_behind(dataset, path, matcher))


def _left_behind(dataset: Dataset, path: Path, matcher: Matcher) -> Iterator[Notice]:
    """Looks for the answers of a spec that has none, as after its file was renamed or copied."""
    spec = dataset.spec
    if spec.answers and not path.exists():
        yield Notice(f"{path.name}, which `answers` names, does not exist yet.", "no-answers")
    if spec.path is None:
        return
    own = Path(spec.path).resolve()
    others = {file.stem for file in own.parent.glob("*.y*ml") if file != own}
    for file in sorted(own.parent.glob(f"*{ENDING}")):
        if file != path and changed_columns(dataset, AnswerLog(file), matcher) == []:
            problem = Problem(
                str(file),
                "it has experts' answers about these records, which this spec does not read",
                f"To use them, set answers: {yaml_text(file.name)}.",
                code="unread-answers",
            )
            if file.name.removesuffix(ENDING) not in others:
                refuse(spec, [problem])
            elif not spec.accepts(problem.code):  # they are another spec's, and are not lost
                yield problem.notice


def _in_homes(spec: Spec) -> list[Path]:
    """Version 0.1 kept answers in the home folder, under the spec's name."""
    if spec.path is None:
        return []
    homes = [Path(os.environ.get("MOL_HOME") or ".mol"), Path(spec.path).parent / ".mol"]
    files = (Path(home, "answers", f"{spec.name}.sqlite").expanduser().resolve() for home in homes)
    return [file for file in dict.fromkeys(files) if file.is_file()]


def _moved(old: AnswerLog, new: AnswerLog, dataset: Dataset, matcher: Matcher) -> AnswerLog:
    """Moves answers out of a home folder if they are this spec's. Returns the log to read."""
    answers = old.every()
    found = {a.case_key: matcher.position(a.case_key) for a in answers}
    cases = {key: case for key, case in found.items() if case is not None}
    if not cases or (new.path.exists() and new.path.samefile(old.path)):
        return new
    if not dataset.spec.answers and (namesakes := _namesakes(dataset.spec)):
        raise MolError(
            f"The answers in {old.path} may belong to this spec or to {listed(namesakes)}, which "
            f"has the same name. In the spec that they belong to, set answers: NAME{ENDING}, and "
            "run `mol validate` on it. They then move to that file.",
            code="unread-answers",
            shareable="Two specs have this name, and it is not clear whose the answers are.",
        )
    if not new.path.exists() and not os.access(new.path.parent, os.W_OK):
        return old
    new.create()
    new.merge(answers)
    seen = dict(zip(cases, fingerprints(dataset, list(cases.values())), strict=True))
    new.remember(seen | new.fingerprints())
    with suppress(FileNotFoundError):  # another process has moved them meanwhile
        old.path.replace(old.path.with_suffix(".moved"))
    return new


def _namesakes(spec: Spec) -> list[str]:
    """The other specs in this one's folder that have its name."""
    own, found = Path(spec.path or ""), []
    for file in sorted(own.parent.glob("*.y*ml")):
        with suppress(OSError, ValueError, KeyError, TypeError, yaml.YAMLError):
            name = yaml.load(file.read_text(encoding="utf-8-sig"), yaml.BaseLoader)["name"]
            found += [file.name] * (name == spec.name and not file.samefile(own))
    return found
