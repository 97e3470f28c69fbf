"""Numbers. Nothing is coerced: a cell that is not plainly a number is reported."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from molcore.internal import listed
from molcore_schemas._columns.base import (
    ColumnType,
    Doubt,
    Fault,
    Origin,
    Proposal,
    Rule,
    Sample,
    Unreadable,
)
from molcore_schemas._reading.arrays import mask_of, matching, spread_sample
from molcore_schemas._spec.fields import Section
from molcore_schemas._text import NUMBER, value_key

GROUPED = r"[-+]?[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{2,3}})*{mark}[0-9]{{3}}"
MARKED = "[-+]?[0-9.,' \xa0\u202f]*[0-9]"
CODE_WORDS = {"type", "kind", "code", "class", "category", "method", "meth", "postcode", "zip"}
_LOOKS_NUMERIC = (
    r"(?i)^[<>=~\x{2264}\x{2265}$\x{20ac}\x{a3}( ]*[-+\x{2212}]?[$\x{20ac}\x{a3}]?"
    r"(?:[.,]?[0-9][0-9.,'\x{2019} \x{a0}\x{202f}]*(?:e[-+]?[0-9]+)?|inf|infinity)"
    r"(?:[%)$\x{20ac}\x{a3}-]|[ \x{a0}][\pL/\x{b0}\x{b2}\x{b3}]{1,6}|[mck]?[mgl])?$"
)
_PERCENT = r"[ \x{a0}\x{202f}]?%$"
_QUARTERS = np.array([1, 2, 3])


class Number(ColumnType):
    name, dtype, coerce = "number", "float64", True

    class Options(Section):
        min: float | None = None
        max: float | None = None
        factor: Annotated[float, Field(gt=0)] | None = None

        @model_validator(mode="after")
        def _ordered(self) -> Self:
            if self.min is not None and self.max is not None and self.min > self.max:
                raise ValueError("min is above max")
            return self

    @cached_property
    def rules(self) -> list[Rule]:
        key, low, high = f"columns.{self.column}", self.options.min, self.options.max
        rules = []
        if low is None or high is None:
            remedy = "Correct it, or change `missing` in the spec."
            rules += [
                Rule("in_range", (-np.inf, np.inf, False, False), "the value is infinite", remedy)
            ]
        if low is not None:
            remedy = f"Correct it, or change `{key}.min` in the spec."
            rules += [
                Rule("greater_than_or_equal_to", (low,), f"the value is below {low:g}", remedy)
            ]
        if high is not None:
            remedy = f"Correct it, or change `{key}.max` in the spec."
            rules += [
                Rule("less_than_or_equal_to", (high,), f"the value is above {high:g}", remedy)
            ]
        return rules

    @cached_property
    def _sentinels(self) -> list[float]:
        """Markers that are numbers match by value: -999 is also -999.000."""
        return [key for key in map(value_key, self.markers) if isinstance(key, float)]

    def value(self, text: str, origin: Origin) -> float | None:
        """Only the plainest numbers: what the others mean depends on the rest of the table."""
        plain = re.fullmatch(NUMBER.replace(r"\.", re.escape(origin.decimal)), text)
        if not plain or self.options.factor or origin.decimal not in ".,":
            raise self._not_a_number()
        number = float(text.replace(",", ".")) + 0.0
        return None if number in self._sentinels else number

    def array(self, values: list[Any]) -> np.ndarray:
        return np.array(values, dtype=np.float64)

    def read(self, cells: Any, origin: Origin) -> tuple[np.ndarray, list[Fault]]:
        values, faulty = numbers(cells, origin.decimal, origin.thousands)
        faults = []
        if faulty.any() and not np.isfinite(values).any():  # among plain numbers, 5% may mean 5
            bare = pc.replace_substring_regex(cells, _PERCENT, "")
            values, faulty = numbers(bare, origin.decimal, origin.thousands)
            values = _scaled(values, 0.01)
        if faulty.any():
            marked = faulty & matching(cells, MARKED)
            fault = "the number has a thousands separator, or a decimal mark other than "
            remedy = "Set read.thousands and read.decimal to the marks that the file uses."
            faults = [
                Fault(marked, fault + repr(origin.decimal), remedy, skippable=False),
                Fault(faulty & ~marked, *self._not_a_number().args),
            ]
        for sentinel in self._sentinels:
            values[values == sentinel] = np.nan
        return _scaled(values, self.options.factor) if self.options.factor else values, faults

    def _not_a_number(self) -> Unreadable:
        return Unreadable(
            "the value is not a number",
            "Correct it; or list it under `missing` if it means no value; or set "
            f"columns: {{{self.column}: category}} if the column holds categories.",
        )

    def summary(self, values: pd.Series) -> str:
        return f"{values.to_numpy().min():.6g} to {values.to_numpy().max():.6g}"

    def doubts(self, cells: Any) -> Iterator[Doubt]:
        if self.options.declared_type or not matching(spread_sample(cells), r"0[0-9]+").any():
            return
        texts = {text for text in pc.unique(cells).drop_null().to_pylist() if text.isdecimal()}
        short = {text: text.lstrip("0") or "0" for text in sorted(texts)}
        if padded := [text for text in short if text != short[text] and short[text] in texts]:
            pairs = ", ".join(f"{text} and {short[text]}" for text in padded[:4])
            remedy = (
                f"If they are different codes, set columns: {{{self.column}: category}}; "
                f"if they are the same, {{{self.column}: number}}."
            )
            yield Doubt(padded, f"codes such as {pairs} are read as one number", remedy)

    def change(self, before: pd.Series, after: pd.Series) -> tuple[str, dict[str, Any]] | None:
        then, now = (own.to_numpy()[:: 1 + len(own) // 2_000] for own in (before, after))
        if new := [v for v in sentinels(now) if not before.min() <= v <= before.max()]:
            return f"it has {listed(new)}, which may stand for no value", {"missing": new}
        old_quartiles, new_quartiles = (np.sort(x)[len(x) * _QUARTERS // 4] for x in (then, now))
        (low, _, high), (new_low, _, new_high) = old_quartiles, new_quartiles
        if low == high or new_low == new_high:  # such as the year itself
            return None
        with np.errstate(all="ignore"):
            ratios = (new_quartiles / old_quartiles)[(old_quartiles != 0) | (new_quartiles != 0)]
            stretch = (new_high - new_low) / (high - low)
            alike = (np.abs(np.log(ratios / stretch)) < 0.2).all()
        jump = max(stretch, 1 / stretch)
        apart = new_low > high or new_high < low
        if (alike and jump > 2.1) or (apart and jump > 1.5) or jump > 30:
            evidence = (
                f"its unit seems to change: the middle half runs from {new_low:.4g} to "
                f"{new_high:.4g}, against {low:.4g} to {high:.4g}"
            )
            return evidence, {"factor": "..."}
        return None

    @classmethod
    def recognise(cls, sample: Sample) -> Proposal | None:
        cells = pa.array(sample.texts, pa.string())
        if not is_numeric(cells):
            return None
        values, faulty = numbers(cells, sample.origin.decimal, sample.origin.thousands)
        distinct, whole = len(set(sample.texts)), not (values[np.isfinite(values)] % 1).any()
        padded = sample.share(lambda text: re.fullmatch(r"0\d+", text))
        if whole and (CODE_WORDS & sample.words or (padded and distinct <= 100)):
            return None  # digits that name kinds, and measure nothing
        faulty &= ~matching(cells, MARKED)
        words = sorted({sample.texts[i] for i in np.flatnonzero(faulty)})
        if sample.share(lambda text: text.endswith("%")) == 1:
            return Proposal(note="percentages, read as shares of 1")
        if words and (distinct <= 20 + len(words) and faulty.mean() > 0.2):
            return None
        # A cell such as <5 holds a value, however that is to be read.
        words = [word for word in words if len(words) <= 5 and not re.search(r"\d", word)]
        markers = [*sentinels(values), *words]
        note = f"GUESS: no value is written as {listed(markers)}"
        return Proposal({"missing": markers}, note) if markers else Proposal()


def is_numeric(sample: Any) -> bool:
    """Whether half of the cells, or half of the distinct values, look like numbers.

    A stray word or a unit is then reported, and does not turn the column into categories.
    """
    return bool(matching(sample, NUMBER).all()) or any(
        mask_of(pc.match_substring_regex(cells, _LOOKS_NUMERIC)).mean() >= 0.5
        for cells in (sample, pc.unique(sample))
    )


def decimal_marks(sample: Any, mark: str) -> tuple[int, int]:
    """How many cells can only be decimals with this mark, and how many could be thousands."""
    marked = sample.filter(pc.match_substring(sample, mark))
    escaped = re.escape(mark)
    decimals = matching(marked, rf"[-+]?[0-9]*{escaped}[0-9]+(?:[eE][-+]?[0-9]+| ?%)?")
    grouped = matching(marked, GROUPED.format(mark=escaped))
    return int((decimals & ~grouped).sum()), int(grouped.sum())


def numbers(cells: Any, decimal: str, thousands: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The values, NaN where empty or faulty, and where a cell is not a number."""
    if thousands:
        mark = r"[ \x{a0}\x{202f}]" if thousands == " " else re.escape(thousands)
        grouped = matching(cells, GROUPED.format(mark=mark) + rf"(?:{re.escape(decimal)}[0-9]*)?")
        cells = pc.if_else(grouped, pc.replace_substring_regex(cells, mark, ""), cells)
    if decimal == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "#"), ",", ".")
    try:
        values = pc.cast(cells, pa.float64())
    except pa.ArrowInvalid:
        cells = pc.replace_substring(cells, "\u2212", "-")
        valid = matching(cells, rf"{NUMBER}|(?i:[-+]?inf(?:inity)?)")
        values = pc.cast(pc.if_else(valid, cells, None), pa.float64())
    parsed = np.asarray(values, dtype=np.float64) + 0.0
    return parsed, np.isnan(parsed) & mask_of(pc.is_valid(cells))


def sentinels(values: np.ndarray) -> list[Any]:
    """Values such as -1, 999 and -9999 that lie well apart from all the others."""
    distinct, found = np.unique(values[np.isfinite(values)]).tolist(), []
    while len(distinct) > 3:
        low, high, spread = distinct[0], distinct[-1], distinct[-2] - distinct[1]
        if _is_nines(high) and high > 9 and high - distinct[-2] > spread / 2:
            found.append(distinct.pop())
        elif (low in (-1, -9) and distinct[1] >= 0) or (
            low < -9 and _is_nines(low) and distinct[1] - low > spread / 2
        ):
            found.append(distinct.pop(0))
        else:
            break
    return [int(value) if value == int(value) else value for value in found]


def _is_nines(value: float) -> bool:
    return bool(re.fullmatch(r"9+[789](\.9+)?", f"{abs(value):.12g}"))


def _scaled(values: np.ndarray, factor: float) -> np.ndarray:
    """Rounded to 12 digits, so that 12.3% is exactly the 0.123 that another file holds."""
    distinct, codes = np.unique(values, return_inverse=True)
    return np.array([float(f"{value * factor:.12g}") for value in distinct.tolist()])[codes]
