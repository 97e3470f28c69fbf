"""Notices a thing that is graded again and again, whose next grade could be forecast."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from molcore_schemas._drafting.guesses import Guesses
from molcore_schemas._drafting.identity import GROUP_WORDS, is_named
from molcore_schemas._drafting.survey import SurveyedColumn, describes_cases

FEWEST_THINGS, MANY_THINGS = 3, 30
"""A column whose name does not say that it is an id needs many values to pass for one."""
RETURNING = 0.2
"""The share of cases that must have an earlier one."""
CROWDED = 0.1
"""If more of a value's cases than this share a moment, it names a kind and not a thing."""


class Returning(NamedTuple):
    """The values for the keys of the same names."""

    of: str
    at: str
    earlier: str = "3 cases"


def returning_thing(guesses: Guesses, when: SurveyedColumn) -> Returning | None:
    """Of several that could be the thing, it is one that is named like an id, with most values."""
    survey = guesses.top or guesses.surveys[0]
    cases = survey.cases(guesses.case)
    firsts = np.unique(cases, return_index=True)[1]
    moments, found = when.text.iloc[firsts].factorize()[0], []
    for column in survey.columns.values():
        named = is_named(column) or bool(GROUP_WORDS & set(column.words))
        named = named or column.name in guesses.case
        usable = column.kind in ("category", "text") or (named and column.kind == "number")
        if not usable or column is when or column.n_filled < len(survey):
            continue
        if len(firsts) < len(survey) and not describes_cases(column, cases):
            continue
        things = column.text.iloc[firsts].factorize()[0]
        n_things = things.max() + 1
        n_visits = len(np.unique(things * (moments.max() + 2) + moments))
        if (
            n_things >= (FEWEST_THINGS if named else MANY_THINGS)
            and n_visits - n_things >= RETURNING * len(firsts)
            and n_visits >= (1 - CROWDED) * len(firsts)
            and (named or n_things >= len(firsts) / MANY_THINGS)
        ):
            found.append((named, n_things, column.name))
    return Returning(max(found)[2], when.name) if found else None
