"""The warnings that an evaluation gives rise to. They say where a sound model is weak."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from molcore._errors import Notice, listed
from molcore._evaluation.predictions import ScoredCases

RARELY = 0.02
FEWEST_TO_JUDGE = 20
FEWEST_OF_A_GRADE = 10
ALMOST_NEVER = 0.15
"""A grade is almost never given if that happens this many times as often as it is recorded."""
MANY_UNUSUAL = 0.05


def notices(test: ScoredCases, details: dict[str, Any], worst_group: str) -> list[Notice]:
    """Warnings that say where a sound model is weak, the gravest first."""
    return [
        *_broken_promises(details["promises"]),
        *_hidden_grades(test, np.array(details["confusion"])),
        *_uneven(details, worst_group),
        *_idle_views(details["views"]),
    ]


def _broken_promises(promises: list[dict[str, Any]]) -> Iterator[Notice]:
    for promise in promises:
        if promise["verdict"] != "broken" or not promise["binding"] or promise["part"]:
            continue
        allowed = promise["allowed"]
        by_chance = ", as a few groups may by chance" if promise["interval"][0] < allowed else ""
        yield Notice(
            f"The promise of decide.{promise['decision']} did not hold: the share of "
            f"{promise['words']} is {promise['failures'] / promise['among']:.1%}, not at most "
            f"{100 * allowed:g}%. These cases differ from those of training{by_chance}.",
            "promise-broken",
        )


def _hidden_grades(test: ScoredCases, confusion: np.ndarray) -> Iterator[Notice]:
    recorded = confusion.sum(axis=1)
    given = confusion.sum(axis=0)
    hidden = np.flatnonzero((recorded >= FEWEST_OF_A_GRADE) & (given < ALMOST_NEVER * recorded))
    if not len(hidden):
        return
    grades = test.result.scale
    grave = hidden[hidden > given.argmax()]
    remedy = "`model: {loss: amae}` makes every grade count alike."
    if len(grave) and test.flagging and test.severe_rank <= grave[0]:
        remedy = "Go by the column `flag`, or raise `under` in `decide.costs`."
    elif len(grave):
        grade = grades.tolist()[grave[0]]  # quoted below, as YAML would misread "4: Fatal"
        remedy = (
            f"To catch such cases, add `decide: {{flag: {{at_least: {grade!r}, "
            "miss_rate: 0.1}}`, or make under-grading dearer with `decide.costs`."
        )
    yield Notice(
        f"The model almost never gives the {'grades' if len(hidden) > 1 else 'grade'} "
        f"{listed(grades[hidden].tolist())}: to {given[hidden].sum():,} test cases, where the "
        f"records have {recorded[hidden].sum():,}. {remedy}",
        "grade-rarely-given",
    )


def _uneven(details: dict[str, Any], name: str) -> Iterator[Notice]:
    if group := details["worst_group"]:
        shares = (
            f"holds {group['error_share']:.0%} of the error, with {group['case_share']:.0%} of the "
            "test cases."
        )
        yield Notice(f"The group {name!r} {shares}", "uneven-groups", f"One group {shares}")
    unusual = details["unusual"]
    many = max(MANY_UNUSUAL * details["cases"], FEWEST_OF_A_GRADE)
    if unusual and unusual["cases"] >= many:
        yield Notice(
            f"{unusual['cases']:,} of the {details['cases']:,} test cases are unlike those of "
            f"training, most often in {unusual['features'][0][0]!r}. They hold "
            f"{unusual['error_share']:.0%} of the error. `decide.unusual` marks such cases.",
            "many-unusual",
        )


def _idle_views(views: list[dict[str, Any]]) -> Iterator[Notice]:
    for view in views:
        if view["present"] >= FEWEST_TO_JUDGE and view["decides"] < RARELY * view["present"]:
            yield Notice(
                f"View {view['name']!r} decides only {view['decides']} of the {view['present']:,} "
                "test cases that have it. Little can be learned about such a view, so distrust "
                "its grades.",
                "idle-view",
            )
