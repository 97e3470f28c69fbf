"""Which weeks, months, quarters or years a column names, also by bare numbers such as 10.2023.

A kind of period goes by the name that pandas has for it, such as "M" or "Q-DEC".
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from molcore._dates import date_parts, parse_date
from molcore._spelling import words_of
from molcore.errors import MolError

WEEK, MONTH, QUARTER, YEAR = "W-SUN", "M", "Q-DEC", "Y-DEC"
PERIODS = {"weeks": WEEK, "months": MONTH, "quarters": QUARTER, "years": YEAR}
"""By the values of the key `periods`."""
NEARLY_ALL = 0.9
_MONTH_NAME = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*"
SHORT_MONTH = rf"(?P<m>0?[1-9]|1[0-2]|{_MONTH_NAME})[-/. ](?P<y>[0-9]{{2}})"
"""A month with a year of two digits, as in Nov-23. It might be a day with no year."""

_IN_A_YEAR = {QUARTER: 4, MONTH: 12, WEEK: 53}
_LETTERS = {QUARTER: "-Q", MONTH: "M", WEEK: "-W"}
_NAMES = {
    WEEK: r".*(?:week|woche|semaine|semana|yyww).*|kw|cw|wk|ww|yw|yrwk",
    MONTH: r".*(?:month|monat|maand|yymm|mmyy).*|mois|mes|mese|mon|mth|mm|ym|yrmo|yearmon",
    QUARTER: r".*(?:quarter|quartal|trimest|qtr).*|q|yq|yyyyq",
}
_YEAR = r"(?P<year>(?:18|19|20|21)[0-9]{2})"
_PART = r"(?P<part>[0-9]{1,2})"
_YEAR_FIRST = [
    re.compile(rf"{_YEAR}(?P<mark>[-/.,_ ]){_PART}"),
    re.compile(rf"{_YEAR}(?P<part>[0-9]{{2}}|[1-4])(?:\.0)?"),
]
_YEAR_LAST = [
    re.compile(rf"{_PART}(?P<mark>[-/.,_ ]) ?{_YEAR}"),
    re.compile(rf"(?P<part>0?[1-9]|1[0-2]){_YEAR}(?:\.0)?"),
    re.compile(rf"{_PART}(?P<mark>[.,])(?P<year>19[0-9]|20[0-9]|2)"),  # 10.2020 as a float
]
_DASHES = ("-", "/")
"""With these, two numbers are a month unless their column shows otherwise."""


class Numbered(NamedTuple):
    """A cell with a year, the number of a `part` of it, and the `mark` between them, if any."""

    year: int
    part: str
    mark: str
    year_first: bool

    @classmethod
    def of(cls, text: str) -> Numbered | None:
        for form in (*_YEAR_FIRST, *_YEAR_LAST):
            if found := form.fullmatch(text):
                mark = found.groupdict().get("mark", "").replace(",", ".")
                year = int(found["year"].ljust(4, "0"))
                return cls(year, found["part"], mark, year_first=form in _YEAR_FIRST)
        return None

    @property
    def is_like_a_year(self) -> bool:
        """Whether it also reads as a year with decimals, as 2023.11 does."""
        return self.year_first and self.mark == "."

    def may_lack_a_zero(self, period: str) -> bool:
        """Whether it may be a float that has lost its last zero, as 2023.1 may be October."""
        is_short = self.is_like_a_year and len(self.part) == 1
        return is_short and 10 * int(self.part) <= _IN_A_YEAR[period]


@dataclass(frozen=True)
class Numbering:
    """The cells of a column whose numbers may name periods, and the kind that its name suggests."""

    cells: list[Numbered]
    named: str | None

    @classmethod
    def of(cls, texts: Sequence[str], name: str) -> Numbering | None:
        """It is None for dates, counters and true decimals."""
        by_text = {text: Numbered.of(text) for text in set(texts)}
        cells = [cell for text in texts if (cell := by_text[text]) and int(cell.part) <= 53]
        if not cells or len(cells) < NEARLY_ALL * len(texts):
            return None
        numbering = cls(cells, period_named(name))
        return None if numbering._is_something_else(texts) else numbering

    @property
    def is_out_of_order(self) -> bool:
        """Whether the cells sort wrongly as numbers."""
        return not self._usual.year_first and self._spans_years

    def period(self, is_meant: bool) -> str | None:
        """The kind of period, if that is clear. `is_meant` says that they are no plain counter."""
        usual = self._usual
        fitting = [period for period in _IN_A_YEAR if self._fits(period)]
        if self.named in fitting:
            return self.named
        if MONTH not in fitting:
            return WEEK if WEEK in fitting and self._shows_weeks(is_meant) else None
        if usual.year_first and not usual.mark:
            if len(usual.part) == 1:
                return QUARTER if self._spans_years or is_meant else None
            # The first weeks of a year look like its months.
            return MONTH if self._spans_years and QUARTER not in fitting else None
        if any(len(cell.part) == 2 for cell in self.cells):
            return MONTH
        is_like_quarters = self._parts == {1, 2, 3, 4} and self._spans_years
        return None if is_like_quarters or usual.is_like_a_year else MONTH

    @property
    def _usual(self) -> Numbered:
        return Counter(self.cells).most_common(1)[0][0]

    @property
    def _parts(self) -> set[int]:
        return {int(cell.part) for cell in self.cells}

    @property
    def _spans_years(self) -> bool:
        return len({cell.year for cell in self.cells}) > 1

    def _fits(self, period: str) -> bool:
        if period == WEEK and not all(map(_is_iso_week, set(self.cells))):
            return False
        n_fitting = sum(1 <= int(cell.part) <= _IN_A_YEAR[period] for cell in self.cells)
        return n_fitting >= NEARLY_ALL * len(self.cells)

    def _shows_weeks(self, is_meant: bool) -> bool:
        may_be_a_slip = sum(part > 12 for part in self._parts) < 2 and max(self._parts) < 52
        if self._usual.is_like_a_year or may_be_a_slip:
            return False
        if self._usual.mark:
            return True
        # Days written as 200131 look like the first 31 weeks of 2001.
        return max(self._parts) > 31 if self._spans_years else is_meant

    def _is_something_else(self, texts: Sequence[str]) -> bool:
        usual = self._usual
        if usual.mark in _DASHES:  # such as the season 2023/24
            is_season = all(int(cell.part) == (cell.year + 1) % 100 for cell in self.cells)
            return is_season and self._spans_years
        if not usual.year_first:
            has_a_year = any(re.search("[0-9]{3}", text) for text in texts)
            return not has_a_year or len(self._parts) < 2
        if usual.is_like_a_year and not self.named:
            is_padded = any(re.fullmatch("0[1-9]", cell.part) for cell in self.cells)
            has_late_months = self._fits(MONTH) and max(self._parts) >= 10
            return not (is_padded or has_late_months or self._fits(QUARTER))
        return False


def period_named(name: str) -> str | None:
    """The one kind of period of which a column's name speaks, if there is one."""
    words = words_of(name)
    found = [
        period
        for period, pattern in _NAMES.items()
        if any(re.fullmatch(pattern, word) for word in words)
    ]
    return found[0] if len(found) == 1 else None


def is_short_month(text: str, name: str) -> bool:
    """Whether the text is a SHORT_MONTH, in a column whose name says that it holds no days."""
    if not re.fullmatch(SHORT_MONTH, text):
        return False
    return "period" in name.lower() or period_named(name) == MONTH


def period_convention(texts: Sequence[str], name: str, declared: str | None) -> dict[str, Any]:
    """What a column of dates shows of its periods. It is empty if they are days or times.

    It has the "period", which is None if that is unclear. For bare numbers it has their "marks",
    and whether they are "padded".
    """
    if numbering := Numbering.of(texts, name):
        period = declared or numbering.period(is_meant=True)
        marks = sorted({cell.mark for cell in numbering.cells})
        return {"period": period, "marks": marks, "padded": padding(padding_proofs(texts, period))}
    if declared:
        return {"period": declared}
    by_text = {text: _period_of(text, name) for text in set(texts)}
    for period, count in Counter(map(by_text.get, texts)).most_common(1):
        if period and count >= NEARLY_ALL * len(texts):
            return {"period": period}
    return {}


def padding_proofs(texts: Iterable[str], period: str | None) -> Counter[str]:
    """How many cells such as 2023.01, 2023.2 and 2023.10 there are, and how many "in need"."""
    proofs: Counter[str] = Counter()
    if period not in _IN_A_YEAR:
        return proofs
    for cell in map(Numbered.of, texts):
        if cell is None or not cell.is_like_a_year:
            continue
        if len(cell.part) == 1:
            proofs["in need" if cell.may_lack_a_zero(period) else "short"] += 1
        elif cell.part.startswith("0"):
            proofs["padded"] += 1
        elif cell.part.endswith("0"):
            proofs["keeps zeros"] += 1
    return proofs


def padding(proofs: Counter[str], learned: bool | None = None) -> bool | None:
    """Whether January is written 2023.01, so that 2023.1 is October. None if nothing shows it."""
    if proofs["padded"]:
        return None if proofs["short"] else True
    if proofs["keeps zeros"] and (proofs["short"] or proofs["in need"]):
        return False
    return None if learned and proofs["short"] else learned


def spelt_out(text: str, convention: Mapping[str, Any]) -> str:
    """Write a bare number of a column with this `period_convention` as `parse_date` takes it.

    >>> spelt_out("10.202", {"period": MONTH}), spelt_out("202305", {"period": WEEK})
    ('2020M10', '2023-W5')
    """
    period = convention.get("period")
    if period == YEAR and re.fullmatch(_YEAR, text):
        return f"{text}-01-01"
    if period == MONTH and (short := re.fullmatch(SHORT_MONTH, text)) and not Numbered.of(text):
        return f"1 {_month_name(short['m'])} {short['y']}"
    cell = Numbered.of(text)
    if cell is None:
        return text
    is_as_learned = cell.mark in convention.get("marks", ())
    if period is None and is_as_learned:
        raise MolError("the numbers could be weeks, months or quarters", code="unclear-period")
    if period not in _IN_A_YEAR or (cell.mark in _DASHES and not is_as_learned):
        return text
    part = int(cell.part)
    if cell.may_lack_a_zero(period):
        if convention.get("padded") is None:
            fault = f"as a decimal, it could be number {part} or number {part}0 of its year"
            raise MolError(fault, code="unclear-period")
        part *= 10 if convention["padded"] else 1
    return f"{cell.year}{_LETTERS[period]}{part}"


def period_text(period: pd.Period) -> str:
    """Write one of pandas' periods so that it is read as the same, whatever its frequency.

    >>> period_text(pd.Period("2024-01-31", "W")), period_text(pd.Period("2024Q1", "Q-MAR"))
    ('2024-W05', '2023-04-01/2023-06-30')
    """
    start = period.start_time
    forms = {WEEK: "%G-W%V", MONTH: "%Y-%m", QUARTER: f"%Y-Q{period.quarter}", YEAR: "%Y"}
    if period.freqstr in forms:
        return str(start.strftime(forms[period.freqstr]))
    if period.end_time - start > timedelta(days=6):
        return f"{start.date()}/{period.end_time.date()}"
    return str(start).removesuffix(" 00:00:00")


def period_starts(moments: np.ndarray, period: str) -> np.ndarray:
    """When the period begins in which each moment lies."""
    return np.asarray(pd.DatetimeIndex(moments).to_period(period).start_time, dtype="M8[s]")


def _period_of(text: str, name: str) -> str | None:
    """The kind of period that a text spells out, as Nov 2023 and 2023-Q4 do."""
    parts = date_parts(text)
    if not parts:
        if is_short_month(text, name):
            return MONTH
        return YEAR if re.fullmatch(_YEAR, text) else None
    if "last" in parts:
        return _period_between(text, parts["last"])
    if "d" in parts or "a" in parts or parts.get("weekday") or parts["hour"]:
        return None
    return WEEK if "w" in parts else QUARTER if "q" in parts else MONTH


def _period_between(first: str, last: str) -> str | None:
    """The kind of period that has these first and last days, be it of a fiscal year."""
    try:
        start, end = parse_date(first), parse_date(last)
    except MolError:
        return None
    weekday = pd.Timestamp(end).day_name()[:3].upper()
    month = _month_name(str(end.month)).upper()
    last_quarter = _month_name(str(10 + (end.month - 1) % 3)).upper()
    for kind in (f"W-{weekday}", MONTH, f"Q-{last_quarter}", f"Y-{month}"):
        period = pd.Period(start, kind)
        if (period.start_time, period.end_time.normalize()) == (start, end):
            return kind
    return None


def _month_name(month: str) -> str:
    return str(pd.Timestamp(2001, int(month), 1).month_name()[:3]) if month.isdecimal() else month


def _is_iso_week(cell: Numbered) -> bool:
    return 1 <= int(cell.part) <= date(cell.year, 12, 28).isocalendar().week
