"""The cases that a model got most wrong, with their findings."""

import base64
import io
from typing import Any

import numpy as np
from PIL.Image import Image

from molcore._assessment import Assessment
from molcore._data.derived import describe
from molcore._evaluation.scores import ScoredCases
from molcore._pictures import open_picture
from molcore.inspection._pieces import heat_maps, holds_pictures, in_context, top_pieces

SHOWN = 8
FINDINGS_SHOWN = 4
THUMBNAIL = (192, 192)


def worst_misses(test: ScoredCases) -> list[dict[str, Any]]:
    """The worst few: missed severe cases first, then the largest errors, the surest first."""
    result = test.result
    truth = test.truth
    scale = result.scale.tolist()
    signed = result.ranks - truth
    confidence = result.proba[np.arange(len(truth)), truth]
    order = np.lexsort((confidence, signed, -np.abs(signed), ~test.missed))
    misses = []
    for row in order[: min(SHOWN, np.count_nonzero(test.missed | (signed != 0)))]:
        findings = findings_of(result, row)
        misses.append(
            {
                "case": ", ".join(map(str, result.subject.ids[[row]].to_frame().iloc[0])),
                "truth": scale[truth[row]],
                "predicted": scale[result.ranks[row]],
                "missed": bool(test.missed[row]),
                "findings": [_with_pictures(f, result) for f in findings[:FINDINGS_SHOWN]],
                "more": max(0, len(findings) - FINDINGS_SHOWN),
            }
        )
    return misses


def findings_of(result: Assessment, position: int) -> list[dict[str, Any]]:
    """One case's findings, the most responsible first. `row` is its place in its view's table.

    They have a `grade` and a `responsibility` only if the method grades findings, `votes` only if
    the model has refits, and a `piece` only if it cuts them. Under `history`, `names` says what
    people call the columns that a history adds.
    """
    case = result.subject[[position]]
    pieces = top_pieces(result, with_chance=True)
    findings = []
    for view in case.views:
        rows = np.flatnonzero(result.subject.case_index(view) == position)
        for row, cells in zip(rows.tolist(), describe(case, view), strict=True):
            values = {str(column): text for column, text in cells.items()}
            finding: dict[str, Any] = {"view": view, "row": row, "values": values}
            if case.plain_names:
                finding["names"] = dict(case.plain_names)
            if grades := result.by_view.get(view):
                finding["grade"] = result.scale.tolist()[grades.ranks[row]]
                finding["responsibility"] = float(grades.responsibility[row])
                if grades.votes is not None:
                    finding["votes"] = float(grades.votes[row])
            if piece := pieces.get((view, row)):
                cell = result.subject.findings(view)[piece["column"]].iloc[row]
                is_text = isinstance(cell, str) and "start" in piece
                context = in_context(cell, piece["start"], piece["end"]) if is_text else None
                finding["piece"] = piece | {"context": context}
            findings.append(finding)
    return sorted(findings, key=lambda finding: -finding.get("responsibility", 0))


def _with_pictures(finding: dict[str, Any], result: Assessment) -> dict[str, Any]:
    """The finding with a thumbnail of each of its pictures, as a heat map if it was cut."""
    cases = result.subject
    maps = heat_maps(result, finding["view"], finding["row"])
    thumbnails = []
    for column, cells in cases.findings(finding["view"]).items():
        if str(column) in finding["values"] and holds_pictures(cases, column):
            picture = maps.get(column) or open_picture(cells.iloc[finding["row"]])
            thumbnails.append(_thumbnail(picture))
    return finding | {"pictures": thumbnails}


def _thumbnail(picture: Image) -> str:
    """A small copy as a data URL, since the report must need no other file."""
    saved = io.BytesIO()
    picture.thumbnail(THUMBNAIL)
    picture.save(saved, "JPEG")
    return f"data:image/jpeg;base64,{base64.b64encode(saved.getvalue()).decode()}"
