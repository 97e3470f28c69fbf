"""Writes the sheets that an expert fills in, and the export of the page's answers."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from molcore.columns import type_named
from molcore.errors import without_secrets
from molcore.internal import cut_cell
from molcore_schemas._dataset import JOINT, Dataset, as_grades, case_headings
from molcore_schemas._worksheets.anchors import Pixels, Words
from molcore_schemas._worksheets.answers import Answered
from molcore_schemas._worksheets.log import AnswerKind
from molcore_schemas._worksheets.matching import (
    RESERVED,
    Matcher,
    case_key,
    finding_keys,
    finding_texts,
    seal,
)
from molcore_schemas._worksheets.pieces import Piece, PieceMatcher

Place = tuple[int, ...]

LONGEST_CELL = 30_000
"""Excel's cells hold 32,767 characters."""
PIECE_CONTENT = ["picture", "before", "text", "after"]
ANSWER_COLUMNS = [
    "view", "findings", "verdict", "said", "recorded", "note", "grader", "time", "queue",
    "saw_guess", "status", "at_least", "grade", "piece", "mark", "answer", "key",
]  # fmt: skip


def worksheet(
    dataset: Dataset, picks: pd.DataFrame, guesses: ArrayLike | None = None
) -> pd.DataFrame:
    """A row for each of `picks`, which `active.suggest` made, with an empty grade."""
    matcher = Matcher(dataset)
    pieces = matcher.pieces

    @lru_cache(maxsize=16)
    def places_in(view: str, column: str, text: str) -> list[Place]:
        return [piece.place for piece in cut_cell(pieces.cutters[view, column], text)]

    def about(pick: dict[str, Any]) -> dict[str, object]:
        one = matcher.one(pick["position"])
        if pd.isna(pick["view"]):
            return _about_case(one)
        if pd.isna(pick.get("column")):
            return _about_finding(one, pick["view"], pick["finding"])
        return _about_piece(one, pieces, pieces.picked(pick["position"], pick), places_in)

    # Case by case, so that each is taken out of the data, and cut, only once.
    records = picks.to_dict("records")
    by_case = {row: about(records[row]) for row in np.argsort(picks["position"].to_numpy())}
    rows = [by_case[row] for row in range(len(records))]
    places = dict.fromkeys(name for cutter in pieces.cutters.values() for name in cutter.place)
    details = pd.DataFrame(rows, dtype=object)
    order = ["view", "file", "line", "findings", "column", *places, *PIECE_CONTENT]
    shown = [name for name in order if name in details] if rows else ["findings"]
    sheet = dataset[picks["position"].to_numpy()].id_table([*RESERVED, *shown])
    sheet[shown] = details.reindex(columns=shown)
    sheet["reason"] = picks["reason"].to_numpy()
    if guesses is not None:
        sheet["guess"] = pd.Categorical(guesses, dataset.spec.scale, ordered=True)
    return sheet.assign(grade=None, key=[row["key"] for row in rows])


def _about_case(one: Dataset) -> dict[str, object]:
    texts = [text for view in one.cases.views for text in finding_texts(one.cases, view)]
    key = case_key(one.keys[0]) + seal(one)
    return {"findings": _in_one_cell(texts), "key": key}


def _about_finding(one: Dataset, view: str, label: int) -> dict[str, object]:
    at = one.cases.features(view).labels.get_loc(label)
    return {
        "view": view,
        **one.origins[view].loc[label],
        "findings": _in_one_cell([finding_texts(one.cases, view)[at]]),
        "key": finding_keys(one, view)[at],
    }


def _about_piece(
    one: Dataset,
    pieces: PieceMatcher,
    piece: Piece,
    places_in: Callable[[str, str, str], list[Place]],
) -> dict[str, object]:
    """`findings` has the values of the piece's finding in the columns that are not cut."""
    row = {
        "view": piece.view,
        **one.origins[piece.view].loc[pieces.label(piece)],
        "column": piece.column,
        **pieces.bounds(piece),
        "key": pieces.key(piece),
    }
    uncut = set(one.cases.features(piece.view).names) - set(one.cases.pieces)
    if uncut:
        row["findings"] = _in_one_cell([finding_texts(one.cases, piece.view, uncut)[piece.at]])
    content = pieces.content_at(piece)
    if isinstance(content, Words):
        places = places_in(piece.view, piece.column, content.cell)
        return row | _with_neighbours(content.cell, places, piece.place)
    shown = type_named(one.kinds[piece.column]).show(content.cell)
    if isinstance(content, Pixels):
        is_named = not isinstance(content.cell, bytes)
        return row | {"picture": without_secrets(str(content.cell)) if is_named else shown}
    return row | {"text": shown[:LONGEST_CELL]}


def _with_neighbours(text: str, places: list[Place], place: Place) -> dict[str, str]:
    """A piece of a text, and those before and after it among the `places` of all."""
    start, end = place
    first = max((low for low, high in places if high <= start), default=start)
    last = min((high for low, high in places if low >= end), default=end)
    return {
        "before": text[first:start].strip()[-LONGEST_CELL:],
        "text": text[start:end][:LONGEST_CELL],
        "after": text[end:last].strip()[:LONGEST_CELL],
    }


def audit_sheet(dataset: Dataset, suspects: pd.DataFrame) -> pd.DataFrame:
    """A row for each of `suspects`, with the grade on record and an empty one to replace it.

    `suspects` has the columns position, predicted (a rank), probability (of the grade on record),
    chance_wrong, holdout, and the deciding finding's view (driver) and place among the case's
    (driver_place).
    """
    positions = suspects["position"].to_numpy()
    deciding: list[dict[str, object]] = []
    for case, view, at in suspects[["position", "driver", "driver_place"]].itertuples(index=False):
        if pd.isna(view):
            deciding.append({})
            continue
        one = dataset.cases[[case]]
        place = dataset.origins[view].loc[one.features(view).labels[at]]
        deciding.append({"finding": _in_one_cell([finding_texts(one, view)[at]]), **place})
    asked = worksheet(dataset, suspects[["position"]].assign(view=None, finding=None, reason=""))
    columns = {
        "recorded": as_grades(dataset.ranks[positions], dataset.spec),
        "predicted": as_grades(suspects["predicted"].to_numpy(), dataset.spec),
        "driver": suspects["driver"].to_numpy(),
        "probability": suspects["probability"].to_numpy().round(6),
        "chance_wrong": suspects["chance_wrong"].to_numpy().round(3),
        "holdout": suspects["holdout"].to_numpy(),
        **pd.DataFrame(deciding, columns=["finding", "file", "line"], dtype=object),
        **asked[["findings", "grade", "key"]],
    }
    return dataset[positions].id_table([*RESERVED, *columns]).assign(**columns)


def answer_sheet(answered: Answered, matcher: Matcher) -> pd.DataFrame:
    """A row for each answer from the page, with its status, and its piece at today's place.

    Only those in use fill the columns grade and at_least, so the sheet also works as a worksheet.
    """
    outcomes = answered.outcomes
    rows = []
    for answer, status in outcomes:
        used = answer.grade if status == "used" else ""
        is_exact = answer.verdict == AnswerKind.GRADE
        # The other columns are the answer's fields of the same name.
        renamed = {"said": answer.grade, "answer": answer.id, "saw_guess": bool(answer.saw_guess)}
        in_use = {"at_least": "" if is_exact else used, "grade": used if is_exact else ""}
        row = asdict(answer) | renamed | in_use
        if piece := matcher.pieces.of(answer):
            row["piece"] = matcher.pieces.described(piece, json.loads(answer.piece)["key"])
        rows.append(row | {"status": status, "mark": answered.marks.get(answer.id, "")})
    headings = case_headings(
        answered.dataset.cases.ids.names, reserved=[*RESERVED, *ANSWER_COLUMNS]
    )
    ids = [dict(zip(headings, answer.case_id.split(JOINT), strict=False)) for answer, _ in outcomes]
    # A workbook looks for numbers and dates in categorical columns.
    kinds = dict.fromkeys(["said", "recorded", "time", "at_least", "grade"], "category")
    said = pd.DataFrame(rows, columns=ANSWER_COLUMNS).astype({"answer": "Int64", **kinds})
    return pd.DataFrame(ids, columns=headings).join(said)


def _in_one_cell(texts: list[str]) -> str:
    """Join all findings, as the worst may be any. If they do not fit, the cell says so."""
    text = " | ".join(texts)
    end = f"... (cut short: `mol review` shows all of the {len(texts):,} findings)"
    return text if len(text) <= LONGEST_CELL else text[: LONGEST_CELL - len(end)] + end
