"""Gives keys to the marks of format 2, which are bare places, and sketches to its fingerprints.

Format 2 kept only hashes of what its graders saw. So both are taken from today's data, and only
where a hash proves that it still holds that.
"""

from __future__ import annotations

import json
import re
from itertools import product

from molcore import MolError
from molcore.internal import Rewritten, cut_cell
from molcore_schemas._dataset import Dataset
from molcore_schemas._worksheets.anchors import Words
from molcore_schemas._worksheets.fingerprints import (
    MOST_COMPARED,
    SKETCH,
    contents,
    fingerprints,
    hash_of_texts,
    sketched_columns,
    value_hashes,
)
from molcore_schemas._worksheets.log import Answer, AnswerLog
from molcore_schemas._worksheets.matching import Matcher
from molcore_schemas._worksheets.pieces import Piece

_BREAK = re.compile(r"[\n.:!?。]")
_BREAKS_TRIED = 8

Seen = dict[str, str | None]
"""The columns of a case that hold what they held at its last answer.

Each has None if it is unchanged, and otherwise its former text, around which more was written.
"""


def upgrade_answers(log: AnswerLog, dataset: Dataset, matcher: Matcher) -> None:
    """A mark that cannot be given a key stays bare, and is tried again the next time."""
    answers = log.every()
    stored = log.fingerprints()
    bare = [answer for answer in answers if answer.piece and "key" not in json.loads(answer.piece)]
    unsketched = {
        key: columns
        for key in list(stored)[-MOST_COMPARED:]
        if (columns := _without_sketch(dataset, stored[key]))
    }
    keys = [*unsketched, *(answer.case_key for answer in bare)]
    cases = {key: case for key in keys if (case := matcher.position(key)) is not None}
    seen = _still_seen(dataset, cases, stored)

    last_ids = {answer.case_key: answer.id for answer in answers}
    marks = {}
    for answer in bare:
        if answer.case_key in cases:
            is_last = last_ids[answer.case_key] == answer.id
            piece = _marked_piece(answer, dataset, matcher, seen[answer.case_key], is_last=is_last)
            if piece:
                marks[answer.id] = matcher.pieces.described(piece)

    sketched = {}
    for key in unsketched.keys() & cases.keys():
        if columns := unsketched[key] & seen[key].keys():
            (today,) = fingerprints(dataset, [cases[key]])
            sketched[key] = stored[key] | {name + SKETCH: today[name + SKETCH] for name in columns}
    if marks or sketched:
        log.amend(marks, sketched)


def _without_sketch(dataset: Dataset, fingerprint: dict[str, str]) -> set[str]:
    columns = fingerprint.keys() & sketched_columns(dataset)
    return {column for column in columns if column + SKETCH not in fingerprint}


def _still_seen(
    dataset: Dataset, cases: dict[str, int], stored: dict[str, dict[str, str]]
) -> dict[str, Seen]:
    if not cases:
        return {}
    positions = list(cases.values())
    seen: dict[str, Seen] = {}
    for key, hashes in zip(cases, value_hashes(dataset, positions), strict=True):
        then = stored.get(key, {})
        seen[key] = {column: None for column in hashes if then.get(column) == hashes[column]}
    for column in sketched_columns(dataset):
        for key, cells in zip(cases, contents(dataset, positions, column), strict=True):
            if column not in seen[key] and len(cells) == 1 and isinstance(cells[0], Words):
                former = _part_with_hash(cells[0].cell, stored.get(key, {}).get(column))
                if former:
                    seen[key][column] = former
    return seen


def _part_with_hash(cell: str, wanted: str | None) -> str | None:
    """The text without some of its first and last sentences or lines, if it then has this hash."""
    text = Rewritten(cell).composed().text
    breaks = [match.end() for match in _BREAK.finditer(text)]
    ends = product([0, *breaks[:_BREAKS_TRIED]], [len(text), *breaks[-_BREAKS_TRIED:]])
    parts = (text[start:end].strip() for start, end in ends)
    return next((part for part in parts if hash_of_texts({part.casefold()}) == wanted), None)


def _marked_piece(
    answer: Answer, dataset: Dataset, matcher: Matcher, seen: Seen, *, is_last: bool
) -> Piece | None:
    """The piece of a bare mark, if it is sure. `is_last` says that no later answer has its case."""
    mark = json.loads(answer.piece)
    column = mark["column"]
    case = matcher.position(answer.case_key) or 0
    findings = matcher.findings(case)
    finding = findings.get(mark["finding"])
    is_keyed = finding is not None and _is_in_keys(dataset, finding[0], column)
    if finding is None and seen.get(column):  # its key has changed with its text
        holders = [
            each for each in findings.values() if (each[0], column) in matcher.pieces.cutters
        ]
        finding = holders[0] if len(holders) == 1 else None
    if finding is None or (finding[0], column) not in matcher.pieces.cutters:
        return None
    if not is_keyed and column not in seen:
        return None

    content = matcher.pieces.content(case, *finding, column)
    # The hashes are those of the last answer, and the cell may have changed before that.
    is_sure = is_keyed or is_last
    if isinstance(content, Words) and {"start", "end"} <= set(mark):
        former = None if is_keyed else seen[column]
        marked = Words(former or Rewritten(content.cell).composed().text, "text", None)
        place = (mark["start"], mark["end"])
        # The page marked only whole pieces, which a shifted place hardly ever is.
        cut = cut_cell(matcher.pieces.cutters[finding[0], column], marked.cell)
        if not marked.holds(place) or not (is_sure or place in (piece.place for piece in cut)):
            return None
        matches = content.find(place, marked.anchor(place, []))
        return Piece(case, *finding, column, matches[0].place) if len(matches) == 1 else None
    try:
        return matcher.pieces.at(case, finding, column, mark) if is_sure else None
    except MolError:
        return None


def _is_in_keys(dataset: Dataset, view: str, column: str) -> bool:
    """Whether the keys of the view's findings change with this column."""
    declared = dataset.spec.views[view]
    return not dataset.spec.case or (declared.has_table and column in declared.features)
