"""Numbers. Nothing is coerced: a cell that is not plainly a number is reported."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, model_validator

from molcore.errors import listed
from molcore_schemas._columns.base import (
    CellReader,
    Change,
    Convention,
    Fault,
    Proposal,
    Rule,
    Sample,
    Unreadable,
)
from molcore_schemas._columns.units import SECONDS, split_unit, unit_of
from molcore_schemas._fields import Section
from molcore_schemas._reading.cells import Cells, byte_range, mask_of, matching
from molcore_schemas._text import NUMBER, value_key

GROUPED = r"[-+]?[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{2,3}})*{mark}[0-9]{{3}}"
MARKED = "[-+]?[0-9.,' \xa0\u202f]*[0-9]"
CODE_WORDS = {"type", "kind", "code", "class", "category", "method", "meth", "postcode", "zip"}
_LOOKS_NUMERIC = (
    r"(?i)^[<>=~\x{2264}\x{2265}$\x{20ac}\x{a3}( ]*[-+\x{2212}]?[$\x{20ac}\x{a3}]?"
    r"(?:[.,]?[0-9][0-9.,'\x{2019} \x{a0}\x{202f}]*(?:e[-+]?[0-9]+)?|inf|infinity)"
    r"(?:[%)$\x{20ac}\x{a3}-]|[ \x{a0}][\pL/\x{b0}\x{b2}\x{b3}]{1,6}|[mck]?[mgl])?$"
)
_QUARTERS = np.array([1, 2, 3])


class Number(CellReader):
    """Its convention has the "unit" that the cells name, if any, and their rough "range"."""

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
        low, high, change = self.options.min, self.options.max, "Correct it, or change `{}`."
        rules = []
        if low is None or high is None:
            said = "the value is infinite", change.format("missing")
            limits = (-np.inf, np.inf, False, False)
            rules += [Rule("in_range", limits, *said, lambda x: not np.count_nonzero(np.isinf(x)))]
        if low is not None:
            said = f"the value is below {low:g}", change.format(f"columns.{self.column}.min")
            rules += [Rule("greater_than_or_equal_to", (low,), *said, lambda x: ~(x < low).any())]
        if high is not None:
            said = f"the value is above {high:g}", change.format(f"columns.{self.column}.max")
            rules += [Rule("less_than_or_equal_to", (high,), *said, lambda x: ~(x > high).any())]
        return rules

    @cached_property
    def _sentinels(self) -> list[float]:
        """Markers that are numbers match by value: -999 is also -999.000."""
        return [key for key in map(value_key, self.markers) if isinstance(key, float)]

    def read(self, cells: Cells) -> tuple[np.ndarray, list[Fault]]:
        array = cells.array
        faults: list[Fault] = []
        if array.null_count == len(array):
            values = np.full(len(array), np.nan)
        elif not is_quantity(kind := array.type):
            values, faults = self._of_texts(self._filled(cells.text))
        elif pa.types.is_duration(kind):
            values = np.asarray(array) / np.timedelta64(1, "s")
        else:
            values = _floats(array)
        for sentinel in self._sentinels:
            values[values == sentinel] = np.nan
        return _scaled(values, self.options.factor) if self.options.factor else values, faults

    def _filled(self, texts: Any) -> Any:
        """The texts, with null for those that mean no value."""
        blanks = pa.array(sorted(self.blanks))
        if byte_range(texts)[1] < ord("A"):  # then only the shortest need a look-up
            longest = max(len(blank) for blank in self.blanks if max(blank, default="") < "A")
            empty = np.asarray(pc.binary_length(texts)) <= longest
            empty[empty] = mask_of(pc.is_in(texts.filter(empty), blanks))
        else:
            empty = mask_of(pc.is_in(pc.utf8_lower(texts), blanks))
        return pc.if_else(empty, None, texts) if empty.any() else texts

    def _of_texts(self, texts: Any) -> tuple[np.ndarray, list[Fault]]:
        """Plain numbers are read all at once, and the rest one by one."""
        values, others = numbers(texts, self.format.decimal, self.format.thousands)
        if not others.any():
            return values, []
        rest, rows = Cells(texts.filter(others)), np.flatnonzero(others)
        # Among plain numbers, 5% may mean 5, and nothing says what a duration is to be counted in.
        relative = unit_of(rest.distinct[1]) in ("%", SECONDS)
        if relative and np.isfinite(values).any():
            return values, [Fault(others, *self._not_a_number().args)]
        values[rows], faults = super().read(rest)
        places = np.arange(len(values))
        return values, [f._replace(rows=np.isin(places, rows[f.rows])) for f in faults]

    def value(self, text: str) -> float:
        """A cell that is no plain number: a percentage, an amount of money or a duration."""
        amount, unit = split_unit(text)
        usual = self.learned("unit") if self.convention is not None else unit
        if unit in ("%", SECONDS):
            if usual not in (None, unit):
                raise self._not_a_number()
        elif unit not in (None, usual) and not (self.options.factor or self.accepts("unit-change")):
            fault = f"it is in {unit}, and the column's other amounts are in {usual or 'no unit'}"
            remedy = "Convert the amounts, or give their file a `factor` under `files`."
            raise Unreadable(fault, remedy, "unit-change")
        if isinstance(amount, float):
            return amount
        (value,), _ = numbers(pa.array([amount]), self.format.decimal, self.format.thousands)
        if unit and not np.isnan(value):
            return float(f"{value * 0.01:.12g}" if unit == "%" else value)
        if re.fullmatch(MARKED, amount):
            fault = "the number has a thousands separator, or a decimal mark other than "
            remedy = "Set read.thousands and read.decimal to the marks that the file uses."
            raise Unreadable(fault + repr(self.format.decimal), remedy, "number-format")
        raise self._not_a_number()

    def _not_a_number(self) -> Unreadable:
        return Unreadable(
            "the value is not a number",
            "Correct it; or list it under `missing` if it means no value; or set "
            f"columns: {{{self.column}: category}} if the column holds categories.",
        )

    def summary(self, values: pd.Series) -> str:
        low, high = (extreme.reduce(values.to_numpy()) for extreme in (np.fmin, np.fmax))
        return f"{low:.6g} to {high:.6g}"

    @classmethod
    def learn(cls, files: list[tuple[Self, Cells]]) -> Convention:
        texts, some = [], list[float]()
        for reader, cells in files:
            if cells.is_text and not reader.options.factor:
                texts += cells.sample(reader.blanks, 100).to_pylist()
            values = reader.read(cells.spread(1_000))[0]
            some += values[np.isfinite(values)].tolist()
        return {"unit": unit_of(texts, least=0), "range": [min(some), max(some)] if some else None}

    def was_value(self, text: str) -> bool:
        number, (low, high) = value_key(text), self.learned("range") or (1, 0)
        return isinstance(number, float) and low <= number * (self.options.factor or 1) <= high

    def change(self, before: Any, after: Any) -> Change | None:
        then, now = (own[:: 1 + len(own) // 2_000] for own in (before, after))
        if new := [v for v in sentinels(now) if not before.min() <= v <= before.max()]:
            evidence = f"it has {listed(new)}, which may stand for no value"
            return Change("missing-marker", evidence, {"missing": new})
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
            return Change("unit-change", evidence, {"factor": "..."})
        return None

    @classmethod
    def recognise(cls, sample: Sample) -> Proposal | None:
        cells = pa.array(sample.texts, pa.string())
        if not is_numeric(cells):
            return None
        if unit := unit_of(sample.texts):
            return Proposal(note="durations, read as seconds" if unit == SECONDS else None)
        values, faulty = numbers(cells, sample.format.decimal, sample.format.thousands)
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


def is_quantity(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_duration(kind)
    )


def _floats(array: Any) -> np.ndarray:
    """An array of our own, in which -0.0 has become 0."""
    values = array.to_numpy(zero_copy_only=False)
    if array.null_count and values.flags.writeable:  # Arrow has made a copy already
        return np.asarray(np.add(values, 0.0, out=values))
    return np.asarray(values + 0.0)


def is_numeric(sample: Any) -> bool:
    """Whether half of the cells, or half of the distinct values, look like numbers.

    A stray word or a unit is then reported, and does not turn the column into categories.
    """
    if matching(sample, NUMBER).all() or unit_of(sample[:200].to_pylist(), clocks=False):
        return True
    looks = (pc.match_substring_regex(own, _LOOKS_NUMERIC) for own in (sample, pc.unique(sample)))
    return any(mask_of(own).mean() >= 0.5 for own in looks)


def decimal_marks(sample: Any, mark: str) -> tuple[int, int]:
    """How many cells can only be decimals with this mark, and how many could be thousands."""
    marked = sample.filter(pc.match_substring(sample, mark))
    if not matching(marked, MARKED).all():
        marked = pa.array([str(split_unit(text)[0]) for text in marked[:500].to_pylist()])
    escaped = re.escape(mark)
    decimals = matching(marked, rf"[-+]?[0-9]*{escaped}[0-9]+(?:[eE][-+]?[0-9]+)?")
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
    parsed = _floats(values)
    faulty = np.isnan(parsed)
    all_null = np.count_nonzero(faulty) == cells.null_count
    return parsed, faulty & (not all_null and mask_of(cells.is_valid()))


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
