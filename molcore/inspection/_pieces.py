"""Where in a text or a picture a finding's grade is set, in forms that can be shown."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from PIL.Image import Image

from molcore._assessment import Assessment, as_grades
from molcore._data.cases import Cases
from molcore._data.findings import Segments
from molcore.columns import type_named
from molcore.pieces import heat_map

CONTEXT = 200


def top_pieces(
    result: Assessment, *, with_chance: bool = False
) -> dict[tuple[str, int], dict[str, Any]]:
    """By a finding's view and row, its most responsible piece: the `column`, and the place.

    Whatever tints the piece needs its `chance` of a flaw too.
    """
    left_out = ["rank", "share"] if with_chance else ["rank", "share", "chance"]
    found = {}
    for view, pieces in result.by_piece.items():
        by_finding = Segments(pieces["row"].to_numpy())
        leaders = pieces.iloc[by_finding.leaders(pieces["share"].to_numpy())]
        for piece in leaders.drop(columns=left_out).to_dict("records"):
            row = piece.pop("row")
            found[view, row] = {k: v for k, v in piece.items() if not pd.isna(v)}
    return found


def in_context(text: str, start: int, end: int) -> list[str]:
    """Some of the text before a piece, the piece, and some of the text after it."""
    before = text[:start]
    after = text[end:]
    if len(before) > CONTEXT:
        before = "... " + before[-CONTEXT:].split(" ", 1)[-1]
    if len(after) > CONTEXT:
        after = after[:CONTEXT].rsplit(" ", 1)[0] + " ..."
    return [before, text[start:end], after]


def heat_maps(result: Assessment, view: str, row: int) -> dict[Hashable, Image]:
    """For each of a finding's pictures that was cut, an image with its patches' chances."""
    if view not in result.by_piece:
        return {}
    cases = result.subject
    pieces = result.by_piece[view]
    pieces = pieces[pieces["row"] == row]
    # A frame is drawn by the grade of the finding, which is that of its deciding patch.
    grades = as_grades(np.full(len(pieces), result.by_view[view].ranks[row]), result.scale)
    maps = {}
    for column, patches in pieces.assign(grade=grades).groupby("column"):
        if holds_pictures(cases, column):
            picture = cases.findings(view)[column].iloc[row]
            maps[column] = heat_map(picture, patches.assign(responsibility=patches["share"]))
    return maps


def holds_pictures(cases: Cases, column: Hashable) -> bool:
    return column in cases.types and type_named(cases.types[column]).display == "picture"
