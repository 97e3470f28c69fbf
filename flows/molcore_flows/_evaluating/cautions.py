"""The warnings that an evaluation gives rise to."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from molcore.internal import listed
from molcore_flows._evaluating.sitting import Sitting

RARELY = 0.02
FEWEST_TO_JUDGE = 20
FEWEST_OF_A_GRADE = 10
ALMOST_NEVER = 0.15
"""A grade is almost never given if that happens this many times as often as it is recorded."""
MANY_UNUSUAL = 0.05


def of_evaluation(sitting: Sitting, details: dict[str, Any]) -> list[str]:
    """The gravest first."""
    return [
        *_broken_promises(details["promises"]),
        *_hidden_grades(sitting, np.array(details["confusion"])),
        *_uneven(sitting, details),
        *_idle_views(details["views"]),
    ]


def _broken_promises(promises: list[dict[str, Any]]) -> Iterator[str]:
    for p in promises:
        if p["verdict"] == "broken" and p["decision"] != "unusual":
            yield (
                f"The promise of decide.{p['decision']} did not hold: the share of {p['words']} "
                f"is {p['failures'] / p['among']:.1%}, not at most {100 * p['allowed']:g}%. These "
                "cases differ from those of training"
                + (", as a few groups may by chance." if p["interval"][0] < p["allowed"] else ".")
            )


def _hidden_grades(sitting: Sitting, confusion: np.ndarray) -> Iterator[str]:
    recorded, given = confusion.sum(axis=1), confusion.sum(axis=0)
    hidden = np.flatnonzero((recorded >= FEWEST_OF_A_GRADE) & (given < ALMOST_NEVER * recorded))
    if not len(hidden):
        return
    grades, decisions = sitting.result.scale, getattr(sitting.model, "decisions_", {})
    grave = hidden[hidden > given.argmax()]
    remedy = "`model: {loss: amae}` makes every grade count alike."
    if len(grave) and "flag" in decisions and decisions["flag"].rank_ <= grave[0]:
        remedy = "Go by the column `flag`, or raise `under` in `decide.costs`."
    elif len(grave):
        remedy = (
            f"To catch such cases, add `decide: {{flag: {{at_least: {grades[grave[0]]}, "
            "miss_rate: 0.1}}`, or make under-grading dearer with `decide.costs`."
        )
    yield (
        f"The model almost never gives the grade{'s' * (len(hidden) > 1)} "
        f"{listed(grades[hidden].tolist())}: to {given[hidden].sum():,} test cases, where the "
        f"records have {recorded[hidden].sum():,}. {remedy}"
    )


def _uneven(sitting: Sitting, details: dict[str, Any]) -> Iterator[str]:
    if group := details["worst_group"]:
        yield (
            f"The group {group['name']!r} holds {group['error_share']:.0%} of the error, with "
            f"{group['case_share']:.0%} of the test cases."
        )
    decision, unusual = getattr(sitting.model, "decisions_", {}).get("unusual"), details["unusual"]
    many = max(MANY_UNUSUAL, 2 * decision.share if decision else 0) * details["cases"]
    if unusual and unusual["cases"] >= max(many, FEWEST_OF_A_GRADE):
        remedy = "" if decision else " `decide: {unusual: {share: 0.01}}` marks such cases."
        yield (
            f"{unusual['cases']:,} of the {details['cases']:,} test cases are unlike those of "
            f"training, most often in {unusual['features'][0][0]!r}. They hold "
            f"{unusual['error_share']:.0%} of the error.{remedy}"
        )


def _idle_views(views: list[dict[str, Any]]) -> Iterator[str]:
    for v in views:
        if v["present"] >= FEWEST_TO_JUDGE and v["decides"] < RARELY * v["present"]:
            yield (
                f"View {v['name']!r} decides only {v['decides']} of the {v['present']:,} test "
                "cases that have it. Little can be learned about such a view, so distrust its "
                "grades."
            )
