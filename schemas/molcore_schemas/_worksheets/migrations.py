"""Brings the answers that earlier versions stored to today's place and format.

Each step is taken only when something old is found, and leaves nothing old behind.
"""

from __future__ import annotations

import os
import sqlite3
from contextlib import suppress
from pathlib import Path

import yaml

from molcore import MolError
from molcore.errors import listed
from molcore_schemas._dataset import Dataset
from molcore_schemas._spec.model import Spec
from molcore_schemas._worksheets.fingerprints import fingerprints
from molcore_schemas._worksheets.log import ENDING, AnswerLog
from molcore_schemas._worksheets.matching import Matcher


def upgrade_tables(db: sqlite3.Connection) -> None:
    """Add the column `piece`, which format 1 lacks. A new file has no table to add it to."""
    columns = {row["name"] for row in db.execute("PRAGMA table_info(answers)")}
    if columns and "piece" not in columns:
        db.execute("ALTER TABLE answers ADD piece TEXT DEFAULT ''")


def files_in_homes(spec: Spec) -> list[Path]:
    """Find the answers that version 0.1 kept in the home folder, under the spec's name."""
    if spec.path is None:
        return []
    homes = [Path(os.environ.get("MOL_HOME") or ".mol"), Path(spec.path).parent / ".mol"]
    files = [Path(home, "answers", f"{spec.name}.sqlite").expanduser() for home in homes]
    return list(dict.fromkeys(file.resolve() for file in files if file.is_file()))


def move_from_home(old: AnswerLog, new: AnswerLog, dataset: Dataset, matcher: Matcher) -> AnswerLog:
    """Move answers out of a home folder, if they are this spec's. Returns the log to read."""
    answers = old.every()
    positions = {answer.case_key: matcher.position(answer.case_key) for answer in answers}
    cases = {key: case for key, case in positions.items() if case is not None}
    if not cases or (new.path.exists() and new.path.samefile(old.path)):
        return new
    if not dataset.spec.answers:
        _refuse_namesakes(dataset.spec, old.path)
    if not new.path.exists() and not os.access(new.path.parent, os.W_OK):
        return old
    new.create()
    new.merge(answers)
    as_they_are = dict(zip(cases, fingerprints(dataset, list(cases.values())), strict=True))
    new.remember(as_they_are | new.fingerprints())
    with suppress(FileNotFoundError):  # another process has moved them meanwhile
        old.path.replace(old.path.with_suffix(".moved"))
    return new


def _refuse_namesakes(spec: Spec, answers: Path) -> None:
    """Raise if other specs in this one's folder have its name, and so may own the answers."""
    spec_file = Path(spec.path or "")
    namesakes = []
    for file in sorted(spec_file.parent.glob("*.y*ml")):
        with suppress(OSError, ValueError, KeyError, TypeError, yaml.YAMLError):
            name = yaml.load(file.read_text(encoding="utf-8-sig"), yaml.BaseLoader)["name"]
            if name == spec.name and not file.samefile(spec_file):
                namesakes.append(file.name)
    if namesakes:
        raise MolError(
            f"The answers in {answers} may belong to this spec or to {listed(namesakes)}, which "
            f"has the same name. In the spec that they belong to, set answers: NAME{ENDING}, and "
            "run `mol validate` on it. They then move to that file.",
            code="unread-answers",
            shareable="Two specs have this name, and it is not clear whose the answers are.",
        )
