"""When the cases of a table were, and whether the same things come back."""

from __future__ import annotations

import numpy as np

from molcore_schemas._drafting import roles
from molcore_schemas._drafting.survey import Survey, SurveyedColumn

FEWEST_TO_SPLIT = 200
_OTHER_DATES = {"birth", "born", "dob", "built", "due", "expiry", "next", "last"}
"""In a date's name, they say that it is not when the case was."""
FEWEST_THINGS = 3
MANY_THINGS = 30
"""A column whose name does not say that it is an id needs so many values to pass for one."""
RETURNING = 0.2
"""The share of cases that must have an earlier one, for their thing to have a history."""
CROWDED = 0.1
"""If more of a value's cases than this share a moment, it names a kind and not a thing."""


def time_column(survey: Survey, case: list[str], lists_cases: bool) -> SurveyedColumn | None:
    """The date of each case, or else its year, if the cases are spread over enough of them."""
    cases = survey.cases(case)
    if cases.max() < FEWEST_TO_SPLIT:
        return None
    filled = [each for each in survey.columns.values() if each.n_filled > 0.9 * len(survey)]
    for column in filled:
        many_dates = column.kind == "date" and column.n_values >= (3 if column.name in case else 10)
        if many_dates and not column.is_named_with(_OTHER_DATES):
            return column
    for column in filled:
        years = column.words == ["year"] and column.kind == "number" and column.n_values >= 3
        if years and (lists_cases or column.describes(cases)):
            return column
    return None


def returning_thing(
    survey: Survey, case: list[str], keys: list[str], when: SurveyedColumn
) -> str | None:
    """The column of a thing that is graded again and again, whose next grade could be forecast.

    Of several, it is one that is named like an id or is among `keys`, and has the most values.
    """
    cases = survey.cases(case)
    _, first_rows = np.unique(cases, return_index=True)
    n_cases = len(first_rows)
    moments, _ = when.text.iloc[first_rows].factorize()
    found = []
    for column in survey.columns.values():
        named = (
            roles.is_named_like_id(column)
            or column.is_named_with(roles.GROUP_WORDS)
            or column.name in [*case, *keys]
        )
        usable = column.kind in ("category", "text") or (named and column.kind == "number")
        if not usable or column is when or column.n_filled < len(survey):
            continue
        if n_cases < len(survey) and not column.describes(cases):
            continue
        things, _ = column.text.iloc[first_rows].factorize()
        n_things = things.max() + 1
        n_visits = len(np.unique(things * (moments.max() + 2) + moments))
        fewest = FEWEST_THINGS if named else max(MANY_THINGS, n_cases / MANY_THINGS)
        returns = n_visits - n_things >= RETURNING * n_cases
        if n_things >= fewest and returns and n_visits >= (1 - CROWDED) * n_cases:
            found.append((named, n_things, column.name))
    return max(found)[-1] if found else None
