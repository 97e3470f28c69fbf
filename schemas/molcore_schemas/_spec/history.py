"""The keys `history` and `earlier`, which turn grading into forecasting."""

from __future__ import annotations

import math
import re
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field

from molcore_schemas._fields import Name, Names, Section

TRACK_RECORD = "track record"
"""The view that `history` adds. Each case has one finding in it, which sums up its history."""
DAYS = {"minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": 30.5, "year": 365.25}


class HistorySpec(Section):
    """Cases with the same values in `of` are of one thing, and `at` says when each was."""

    of: Annotated[Names, Field(min_length=1)]
    at: Name

    @property
    def columns(self) -> list[str]:
        return [*self.of, self.at]


class Reach(NamedTuple):
    """How far back a view reads. The unit is one of DAYS, "case", or "" for that of `at`."""

    amount: float
    unit: str

    @classmethod
    def of(cls, text: str) -> Reach:
        if (text := text.strip().lower()) == "all":
            return cls(float("inf"), "case")
        found = re.fullmatch(rf"(\d+(?:\.\d+)?) *(?:({'|'.join(DAYS)}|case)s?)?", text)
        if not found or float(found[1]) < (1 if found[2] == "case" else 1e-9):
            raise ValueError("must be `all`, or a length such as 730 days, 6 hours or 3 cases")
        return cls(float(found[1]), found[2] or "")

    @property
    def days(self) -> float:
        """Months and years are rounded up, so that a year reaches the same day of the last."""
        days = self.amount * DAYS[self.unit]
        return math.ceil(days) if self.unit in ("month", "year") else days


def _checked(text: str) -> str:
    Reach.of(text)
    return text


Earlier = Annotated[str, BeforeValidator(str), AfterValidator(_checked)]
