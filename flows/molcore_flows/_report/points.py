"""Renders a points table for people."""

from itertools import groupby
from typing import Any

import pandas as pd

from molcore import Assessment, MolError
from molcore.decisions import decisions_of
from molcore_flows._report.rendering import render
from molcore_schemas import Spec


def render_points(tables: dict[str, Any], spec: Spec, version: int | None) -> str:
    """A page to print, with nothing but the points table."""
    return render("points_page", points=points_section(tables), spec=spec, version=version)


def points_section(tables: dict[str, Any]) -> dict[str, Any]:
    """What the template `points` shows."""
    return {**tables, "stretches": stretches(tables["totals"])}


def points_tables(model: Any) -> dict[str, list[Any]]:
    """`lines` and `totals` as JSON values. The grades are those that the decisions leave."""
    if not model.capabilities.points:
        raise MolError(
            "This model is not a points table. Train one with `model: {method: points}` in the "
            "spec, and name its version with --model or promote it.",
            code="no-points",
        )
    totals = model.totals()
    scale = model.classes_
    ranks = pd.Index(scale).get_indexer(totals["grade"])
    result = Assessment(None, scale, ranks, totals.iloc[:, 2:].to_numpy(), {})  # type: ignore[arg-type]
    for decision in decisions_of(model):
        if decision.sets_grades:
            result = decision.apply(result)
    totals = totals.assign(grade=scale[result.ranks])
    return {"lines": model.table().to_dict("records"), "totals": totals.to_dict("records")}


def stretches(totals: list[dict[Any, Any]]) -> list[list[Any]]:
    """Totals with the same chances share a row: the totals in words, the grade, and the chances."""
    runs = groupby(totals, lambda row: list(row.values())[1:])
    spans = [(rest, [row["points"] for row in rows]) for rest, rows in runs]

    def words(place: int, points: list[int]) -> str:
        if len(points) == 1:
            return str(points[0])
        if len(spans) > 1 and place == 0:
            return f"{points[-1]} or fewer"
        if len(spans) > 1 and place == len(spans) - 1:
            return f"{points[0]} or more"
        return f"{points[0]} to {points[-1]}"

    return [
        [words(place, points), grade, *(f"{chance:.1%}" for chance in chances)]
        for place, ((grade, *chances), points) in enumerate(spans)
    ]


def as_one_table(tables: dict[str, list[dict[str, Any]]]) -> pd.DataFrame:
    """For a spreadsheet. The column `table` says which of the two a row belongs to."""
    lines = pd.DataFrame(
        tables["lines"], columns=["view", "column", "test", "value", "points", "words"]
    )
    lines["value"] = lines["value"].map(lambda v: "; ".join(v) if isinstance(v, list) else v)
    parts = {"lines": lines, "totals": pd.DataFrame(tables["totals"], dtype=object)}
    return pd.concat(parts, names=["table"]).reset_index("table")
