"""Brings the answers that earlier versions stored to today's place and format.

Each step is taken only when something old is found, and leaves nothing old behind.
"""

from __future__ import annotations

import json
import os
import sqlite3
from contextlib import suppress
from pathlib import Path

import yaml

from molcore import MolError
from molcore.errors import listed
from molcore.internal import Rewritten, cut_cell
from molcore_schemas._dataset import Dataset
from molcore_schemas._spec.model import Spec
from molcore_schemas._worksheets.fingerprints import (
    MOST_COMPARED,
    fingerprints,
    lacks_sketches,
    value_hashes,
)
from molcore_schemas._worksheets.log import ENDING, Answer, AnswerLog
from molcore_schemas._worksheets.matching import Matcher
from molcore_schemas._worksheets.pieces import Piece


def upgrade_tables(db: sqlite3.Connection) -> None:
    """Add the column `piece`, which format 1 lacks. A new file has no table to add it to."""
    columns = {row["name"] for row in db.execute("PRAGMA table_info(answers)")}
    if columns and "piece" not in columns:
        db.execute("ALTER TABLE answers ADD piece TEXT DEFAULT ''")


def anchor_old_answers(
    log: AnswerLog, answers: list[Answer], dataset: Dataset, matcher: Matcher
) -> None:
    """Give keys to the marks of format 2, and sketches to its fingerprints.

    Both are taken from today's data, and so only for cases that are as they were when answered.
    Another mark stays without a key, and is set aside until its cell is as it was.
    """
    stored = log.fingerprints()
    bare = [answer for answer in answers if answer.piece and "key" not in json.loads(answer.piece)]
    latest = list(stored)[-MOST_COMPARED:]
    unsketched = [key for key in latest if lacks_sketches(dataset, stored[key])]
    positions = {key: matcher.position(key) for key in [*unsketched, *(a.case_key for a in bare)]}
    cases = {key: case for key, case in positions.items() if case is not None}
    if not cases:
        return
    now = dict(zip(cases, value_hashes(dataset, list(cases.values())), strict=True))
    unchanged = {
        key: {column for column in hashes if stored.get(key, {}).get(column) == hashes[column]}
        for key, hashes in now.items()
    }
    last_ids = {answer.case_key: answer.id for answer in answers}
    marks = {}
    for answer in bare:
        key = answer.case_key
        if key in cases:
            is_last = last_ids[key] == answer.id
            piece = _old_mark(answer, dataset, matcher, unchanged[key], is_last=is_last)
            if piece:
                marks[answer.id] = matcher.pieces.described(piece)
    same = [
        key
        for key in unsketched
        if key in cases and unchanged[key] >= set(stored[key]) & set(now[key])
    ]
    if marks or same:
        sketched = fingerprints(dataset, [cases[key] for key in same])
        log.amend(marks, {key: stored[key] | new for key, new in zip(same, sketched, strict=True)})


def _old_mark(
    answer: Answer, dataset: Dataset, matcher: Matcher, unchanged: set[str], *, is_last: bool
) -> Piece | None:
    """The piece of a mark that is stored as a bare place, if its cell is sure to be the same.

    `unchanged` are the columns that are as they were at the case's last answer.
    """
    mark = json.loads(answer.piece)
    case = matcher.position(answer.case_key) or 0
    column = mark["column"]
    finding = matcher.findings(case).get(mark["finding"])
    if finding is None or (finding[0], column) not in matcher.pieces.cutters:
        return None
    view, at = finding
    content = matcher.pieces.content(case, view, at, column)
    is_text = dataset.kinds[column] == "text" and {"start", "end"} <= set(mark)
    if content and is_text:  # it counts in the composed text
        span = Rewritten(content.cell).composed().in_source((mark["start"], mark["end"]))
        mark["start"], mark["end"] = span
    try:
        piece = matcher.pieces.at(case, finding, column, mark)
    except MolError:
        return None
    declared = dataset.spec.views[view]
    if declared.has_table and column in declared.features:  # then its finding's key covers it
        return piece
    if column not in unchanged:
        return None
    # The cell may have changed before a later answer. The page only ever marked whole pieces.
    cut = cut_cell(matcher.pieces.cutters[view, column], matcher.pieces.content_at(piece).cell)
    return piece if is_last or (is_text and piece.place in (each.place for each in cut)) else None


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
