"""Where in a text or a picture a finding's grade is set, in forms that can be shown."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from molcore._assessment import Assessment
from molcore._data.findings import Segments
from molcore.columns import type_named
from molcore.pieces import heat_map

CONTEXT = 200


def top_pieces(result: Assessment) -> dict[tuple[str, int], dict[str, Any]]:
    """By a finding's view and row, its most responsible piece: the `column`, and the place."""
    found = {}
    for view, own in result.by_piece.items():
        leaders = own.iloc[Segments(own["row"].to_numpy()).leaders(own["share"].to_numpy())]
        for piece in leaders.drop(columns=["rank", "share"]).to_dict("records"):
            row = piece.pop("row")
            found[view, row] = {k: v for k, v in piece.items() if not pd.isna(v)}
    return found


def in_context(text: str, start: int, end: int) -> list[str]:
    """Some of the text before a piece, the piece, and some of the text after it."""
    before, after = text[:start], text[end:]
    if len(before) > CONTEXT:
        before = "... " + before[-CONTEXT:].split(" ", 1)[-1]
    if len(after) > CONTEXT:
        after = after[:CONTEXT].rsplit(" ", 1)[0] + " ..."
    return [before, text[start:end], after]


def heat_maps(result: Assessment, view: str, row: int) -> dict[Hashable, Any]:
    """For each of a finding's pictures that was cut, a Pillow image with its patches' shares."""
    cases, pieces = result.subject, result.by_piece.get(view)
    columns = () if pieces is None else pieces[pieces["row"] == row].groupby("column")
    return {
        column: heat_map(
            cases.findings(view)[column].iloc[row], own.assign(responsibility=own.share)
        )
        for column, own in columns
        if column in cases.types and type_named(cases.types[column]).display == "picture"
    }
