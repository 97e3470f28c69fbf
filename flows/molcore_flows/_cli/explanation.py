"""Prints what `mol explain` says of a case."""

import textwrap
from types import SimpleNamespace as Options
from typing import Any

from molcore_flows._runtime.console import short, show, show_table
from molcore_flows.operations import Result

FINDINGS_SHOWN = 12
CASES_SHOWN = 8
ATTRIBUTIONS_SHOWN = 8
SMALLEST_CHANCE = 0.005


def show_explanation(result: Result, options: Options) -> None:
    scale = result.details["scale"]
    _show_verdict(f"{result['case']}:", result, scale)
    if result["findings"] and not result.details["grades_findings"]:
        show("", "This model's method cannot grade findings, or name the one that decides.")
    if "history" in result:
        _show_history(result["history"])
    _show_findings(result["findings"])
    if "heat_map" in result:
        show("", f"The picture with its heat map: {short(result['heat_map'])}")
    for finding in result["findings"]:
        if "attributions" in finding:
            _show_attributions(finding)
        if "context" in finding:
            _show_context(finding["context"])
    if "what_if" in result:
        show("", *(f"With {change}" for change in result["what_if"]["set"]))
        _show_verdict("It would be", result["what_if"], scale)


def _show_verdict(heading: str, row: dict[str, Any], scale: list[object]) -> None:
    chances = {grade: row[f"p_{grade}"] for grade in scale}
    if None in chances.values():
        show(f"{heading} no finding, so no grade.")
        return
    given = "no grade, as it could be too low" if row["grade"] is None else row["grade"]
    set_by = f", set by {row['driver']}" if row["driver"] else ""
    in_doubt = ", though which finding sets it is in doubt" if "rival" in row else ""
    show(f"{heading} {given}{set_by}{in_doubt}")
    likely = [f"{grade} {p:.0%}" for grade, p in chances.items() if p >= SMALLEST_CHANCE]
    show(f"  chances  {', '.join(likely)}")
    for key, words in row["decided"].items():
        show(f"  {key:8} {words}")
    if rival := row.get("rival"):
        others = 1 - row["findings"][0]["votes"]
        show(
            f"  rival    {others:.0%} of the model's refits name another finding, most often",
            f"           {_place(rival)}: {_values(rival, 120)}",
        )


def _place(finding: dict[str, Any]) -> str:
    """A finding's view, with its file and line unless it is only supposed."""
    if "file" not in finding:
        return str(finding["view"])
    return f"{finding['view']} ({finding['file']}, line {finding['line']})"


def _values(finding: dict[str, Any], width: int) -> str:
    cells = (_cell(finding, column, text) for column, text in finding["values"].items())
    return _brief("; ".join(cells), width)


def _cell(finding: dict[str, Any], column: str, text: str) -> str:
    return f"{finding.get('names', {}).get(column, column)} = {_brief(text)}"


def _show_history(earlier: list[dict[str, Any]]) -> None:
    if not earlier:
        show("", "It has no earlier case, so this rests on what else is known of it.")
        return
    latest = f" The latest {CASES_SHOWN}:" if len(earlier) > CASES_SHOWN else ""
    show("", f"Earlier cases that counted: {len(earlier):,}.{latest}")
    rows = [
        [case["at"], case["case"], case["grade"] or "", case["findings"]]
        for case in earlier[:CASES_SHOWN]
    ]
    show_table(["when", "case", "grade", "findings read"], rows)


def _show_findings(findings: list[dict[str, Any]]) -> None:
    for finding in findings[:FINDINGS_SHOWN]:
        heading = _place(finding)
        if "grade" in finding:
            heading += f": {finding['grade']}, {finding['responsibility']:.0%} of the weight"
        show("", heading, f"  {_values(finding, 900)}")
        if "piece" in finding:
            _show_piece(**finding["piece"])
    if len(findings) > FINDINGS_SHOWN:
        show("", f"There are {len(findings) - FINDINGS_SHOWN:,} more findings; --json lists them.")


def _show_piece(column: str, chance: float, context: list[str] | None, **place: int) -> None:
    """`context` has the text before the piece, the piece, and the text after it."""
    where = ", ".join(f"{name} {number}" for name, number in place.items())
    piece = f"Its worst piece, with a chance of {chance:.0%} of being a flaw,"
    show("", f"  {piece} is in {column} ({where}){':' if context else '.'}")
    for margin, text in zip(("     ", "   > ", "     "), context or (), strict=False):
        for line in textwrap.wrap(" ".join(text.split()), 90):
            show(margin + line)


def _show_attributions(finding: dict[str, Any]) -> None:
    subject = "its" if "grade" in finding else "the case's"
    show(
        "",
        f"What moves {finding['view']} (line {finding['line']}), in steps of {subject} expected "
        "grade, against other findings' values:",
    )
    by_strength = sorted(finding["attributions"], key=lambda each: -abs(each["steps"]))
    for each in finding["attributions"]:
        if each in by_strength[:ATTRIBUTIONS_SHOWN]:
            cell = _cell(finding, each["column"], each["value"] or "(empty)")
            show(f"  {each['steps']:+.2f}  {cell}")
            if each["words"]:
                show(f"         raised most by: {', '.join(each['words'])}")


def _show_context(facts: list[dict[str, Any]]) -> None:
    if not facts:
        show("", "The case's other findings hardly move it.")
        return
    show("", "What its context does, in the same steps, against a usual one:")
    for fact in facts[:ATTRIBUTIONS_SHOWN]:
        show(f"  {fact['steps']:+.2f}  {_brief(fact['words'], 160)}")


def _brief(text: str, width: int = 80) -> str:
    flat = " ".join(text.split())
    return flat if len(flat) <= width else flat[: width - 3] + "..."
