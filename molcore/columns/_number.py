"""Numbers. Nothing is coerced: a cell that is not plainly a number is reported."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from molcore._spelling import value_key
from molcore._statistics import spread_over
from molcore.columns._base import ColumnError, ColumnType, Doubt, bulk_range, inferred, objects
from molcore.columns._cells import Arrow, Cells, byte_range, mask_of, matching
from molcore.columns._encoded import Encoded, EncodedColumn
from molcore.columns._numerals import (
    MARKED,
    SECONDS,
    floats_of,
    is_numeric,
    is_quantity,
    parse_numbers,
    recurring_outliers,
    split_unit,
    unit_of,
    written_sentinels,
)
from molcore.columns._reading import (
    Array,
    Change,
    ColumnReader,
    Convention,
    Fault,
    Proposal,
    Rule,
    Sample,
    Unreadable,
)
from molcore.columns._standardised import Numbers, tamed
from molcore.errors import listed

STRANGE = 2.0
"""A value this many widths beyond the training range is doubtful. It must also be a
twentieth beyond, which the years to come are not."""
SKEWED = 0.1
"""A column is skewed if its median lies within this share of one end of its usual range."""
CODE_WORDS = {"type", "kind", "code", "class", "category", "method", "meth", "postcode", "zip"}
"""In a column's name, they say that its whole numbers name kinds and measure nothing."""


@dataclass(frozen=True)
class NumberOptions:
    """`min` and `max` bound the values, after they are multiplied by `factor`."""

    min: float | None = None
    max: float | None = None
    factor: float | None = field(default=None, metadata={"gt": 0})

    def __post_init__(self) -> None:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")


@dataclass(frozen=True)
class Number(ColumnType[np.ndarray]):
    """A standardised number. Skewed and outlying values are first drawn in, keeping their order.

    Attributes
    ----------
    range : the least and the largest value of training, sentinels aside.
    bulk : the same without a few odd values far from the rest, if there were any.
    flagged : whether training had empty cells, which then get an indicator.
    bend : for a skewed column, (origin, step): values become asinh((x - origin) / step).
    fence : values beyond it are drawn in, to within a third of its width.
    sentinels : values beyond the fence that recur, such as -999. Each counts as an empty cell
        with an indicator of its own.
    unit, mean, spread : the tamed value x becomes (x / unit - mean) / spread.
    """

    name = "number"
    json_schema: ClassVar = {"type": ["number", "null"]}
    example = 1.5
    takes_floats = True
    Options = NumberOptions
    parsed_dtype = "float64"
    coerce_frames = True
    holds_numbers = True

    range: tuple[float, float]
    flagged: bool
    unit: float = 1.0
    mean: float = 0.0
    spread: float = 0.0
    bend: tuple[float, float] | None = None
    fence: tuple[float, float] | None = None
    sentinels: list[float] = field(default_factory=list)
    bulk: tuple[float, float] | None = None

    # Recognising.

    @classmethod
    def recognises(cls, column: pd.Series) -> bool:
        kinds = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
        return column.dtype.kind in "iufbm" or inferred(column) in kinds

    @classmethod
    def guess_from(cls, sample: Sample) -> Proposal | None:
        texts = pa.array(sample.texts, pa.string())
        if not is_numeric(texts):
            return None
        if unit := unit_of(sample.texts):
            return Proposal(note="durations, read as seconds" if unit == SECONDS else None)
        values, faulty = parse_numbers(texts, sample.format.decimal, sample.format.thousands)
        n_distinct = len(set(sample.texts))
        whole = not (values[np.isfinite(values)] % 1).any()
        padded = sample.share(lambda text: re.fullmatch(r"0\d+", text)) > 0
        if whole and (CODE_WORDS & sample.words or (padded and n_distinct <= 100)):
            return None
        if sample.share(lambda text: text.endswith("%")) == 1:
            return Proposal(note="percentages, read as shares of 1")
        faulty &= ~matching(texts, MARKED)
        words = sorted({sample.texts[row] for row in np.flatnonzero(faulty)})
        if words and n_distinct <= 20 + len(words) and faulty.mean() > 0.2:
            return None  # a few categories, of which some are digits
        markers: list[float | str] = [*written_sentinels(values)]
        if len(words) <= 5:  # a cell such as <5 holds a value, however that is to be read
            markers += [word for word in words if not re.search(r"\d", word)]
        if not markers:
            return Proposal()
        return Proposal({"missing": markers}, f"GUESS: no value is written as {listed(markers)}")

    # Reading. The convention has the "unit" that the cells name, if any, and their rough "range".

    @classmethod
    def read_cells(cls, cells: Cells, reader: ColumnReader) -> tuple[np.ndarray, list[Fault]]:
        array = cells.array
        faults: list[Fault] = []
        if array.null_count == len(array):
            values = np.full(len(array), np.nan)
        elif not is_quantity(array.type):
            values, faults = cls._read_texts(_without_blanks(cells.text, reader.blanks), reader)
        elif pa.types.is_duration(array.type):
            values = np.asarray(array) / np.timedelta64(1, "s")
        else:
            values = floats_of(array)
        for marker in reader.blank_numbers:
            values[values == marker] = np.nan
        if reader.options.factor:
            values = _scaled(values, reader.options.factor)
        return values, faults

    @classmethod
    def _read_texts(cls, texts: Arrow, reader: ColumnReader) -> tuple[np.ndarray, list[Fault]]:
        """Plain numbers are read all at once, and the rest one by one."""
        values, not_plain = parse_numbers(texts, reader.format.decimal, reader.format.thousands)
        here = Counter(plain=int(np.isfinite(values).sum()), other=int(not_plain.sum()))
        shown = reader.in_whole_file(here)
        if not here["other"]:
            return values, []
        rest = Cells(texts.filter(not_plain))
        # Among plain numbers, 5% may mean 5, and nothing says what a duration is to be counted in.
        relative = unit_of(rest.distinct[1]) in ("%", SECONDS)
        if relative and shown["plain"]:
            return values, [Fault(not_plain, *_not_a_number(reader).args)]
        values[not_plain], faults_of_rest = super().read_cells(rest, reader)
        faults = []
        for fault in faults_of_rest:
            rows = np.zeros(len(values), dtype=bool)
            rows[not_plain] = fault.rows
            faults.append(Fault(rows, fault.fault, fault.remedy, fault.code))
        return values, faults

    @classmethod
    def read_cell(cls, text: str, reader: ColumnReader) -> float:
        """A cell that is no plain number: a percentage, an amount of money or a duration."""
        amount, unit = split_unit(text)
        _check_unit(unit, reader)
        if isinstance(amount, float):
            return amount
        decimal = reader.format.decimal
        (value,), _ = parse_numbers(pa.array([amount]), decimal, reader.format.thousands)
        if unit and not np.isnan(value):
            return _rounded(value * 0.01) if unit == "%" else float(value)
        if re.fullmatch(MARKED, amount):
            fault = "the number has a thousands separator, or a decimal mark other than "
            remedy = "Set read.thousands and read.decimal to the marks that the file uses."
            raise Unreadable(fault + repr(decimal), remedy, "number-format")
        raise _not_a_number(reader)

    @classmethod
    def value_rules(cls, reader: ColumnReader) -> list[Rule]:
        low, high = reader.options.min, reader.options.max
        rules = []
        if low is None or high is None:
            open_interval = (-np.inf, np.inf, False, False)
            remedy = "Correct it, or change `missing`."
            rules.append(Rule("in_range", open_interval, "the value is infinite", remedy))
        if low is not None:
            fault = f"the value is below {low:g}"
            remedy = f"Correct it, or change `columns.{reader.column}.min`."
            rules.append(Rule("greater_than_or_equal_to", (low,), fault, remedy))
        if high is not None:
            fault = f"the value is above {high:g}"
            remedy = f"Correct it, or change `columns.{reader.column}.max`."
            rules.append(Rule("less_than_or_equal_to", (high,), fault, remedy))
        return rules

    @classmethod
    def learn_convention(cls, files: Sequence[tuple[ColumnReader, Cells]]) -> Convention:
        texts: list[str] = []
        numbers: list[float] = []
        for reader, cells in files:
            if cells.is_text and not reader.options.factor:
                texts += cells.sample(reader.blanks, size=100).to_pylist()
            values, _ = cls.read_cells(cells.spread(1_000), reader)
            numbers += values[np.isfinite(values)].tolist()
        rough_range = [min(numbers), max(numbers)] if numbers else None
        return {"unit": unit_of(texts, least=0), "range": rough_range}

    @classmethod
    def was_value(cls, text: str, reader: ColumnReader) -> bool:
        number = value_key(text)
        if not isinstance(number, float) or not reader.convention.get("range"):
            return False
        low, high = reader.convention["range"]
        return bool(low <= number * (reader.options.factor or 1) <= high)

    @classmethod
    def changed_options(cls, trained: ColumnReader, options: NumberOptions) -> list[str]:
        return [] if (trained.options.factor or 1) == (options.factor or 1) else ["factor"]

    # Fitting and encoding.

    @classmethod
    def fit(cls, column: pd.Series) -> Number:
        values = _numbers(column)
        known = values[~np.isnan(values)]
        flagged = len(known) < len(values)
        if not len(known) or known.min() == known.max():
            return cls(_range(known), flagged)
        distinct, counts = np.unique(spread_over(known, 50_000), return_counts=True)
        is_sentinel = recurring_outliers(distinct, counts, _fence(distinct) or (-np.inf, np.inf))
        sentinels = distinct[is_sentinel].tolist()
        distinct = distinct[~is_sentinel]
        known = known[~np.isin(known, sentinels)]
        bend = _bend(distinct)
        fence = _fence(tamed(distinct, bend, fence=None))
        drawn_in = tamed(known, bend, fence)
        unit = float(np.abs(drawn_in).max())
        number = cls(_range(known), flagged, unit, bend=bend, fence=fence, sentinels=sentinels)
        scaled = drawn_in / unit
        low, high = bulk_range(known)
        if low < high and (low, high) != number.range:
            number = replace(number, bulk=(low, high))
        return replace(number, mean=float(np.mean(scaled)), spread=float(np.std(scaled)))

    def values(self, column: pd.Series) -> np.ndarray:
        return _numbers(column)

    def encode(self, values: np.ndarray) -> Encoded:
        return self._alone.encode([values])

    @cached_property
    def _alone(self) -> Numbers:
        return Numbers([self])

    def encoded_columns(self) -> list[EncodedColumn]:
        itself = EncodedColumn("", "own", lambda values: self.encode(values).numbers[:, 0])
        states = ["empty"] if self.flagged else []
        states += [f"{sentinel:g}" for sentinel in self.sentinels]
        return [itself, *(EncodedColumn(state, "state") for state in states)]

    # Summing up, comparing and showing.

    def is_empty(self, values: np.ndarray) -> np.ndarray:
        return np.isnan(values)

    def doubts(self, values: np.ndarray) -> Iterator[Doubt]:
        low, high = self.bulk or self.range
        if not np.count_nonzero((values < low) | (values > high)):
            return
        reach = max(STRANGE * (high - low), abs(high) / 20) if self.spread else 0.0
        far = ((values < low - reach) | (values > high + reach)) & ~np.isin(values, self.sentinels)
        if far.any() and not self.spread:
            yield Doubt("constant-column", "never varied in training, so it is ignored.")
        elif far.any():
            message = f"is far outside the range of training in {far.sum():,} findings."
            aside = ", a few odd values aside" if self.bulk else ""
            yield Doubt("out-of-range", message, far, f"That range is {low:g} to {high:g}{aside}.")

    def measures(self, values: np.ndarray) -> dict[str, Array]:
        return {"": values}

    @classmethod
    def summarise(cls, column: pd.Series) -> str:
        values = column.to_numpy()
        return f"{np.fmin.reduce(values):.6g} to {np.fmax.reduce(values):.6g}"

    @classmethod
    def compare_files(cls, before: np.ndarray, after: np.ndarray) -> Change | None:
        now = after[:: 1 + len(after) // 2_000]
        low, high = _range(before)
        markers = [n for n in written_sentinels(now) if not low <= n <= high]
        if markers:
            evidence = f"it has {listed(markers)}, which may stand for no value"
            return Change("missing-marker", evidence, {"missing": markers})
        return None

    @staticmethod
    def show(value: object) -> str:
        return f"{value:.6g}" if isinstance(value, float) else str(value)


def _without_blanks(texts: Arrow, blanks: set[str]) -> Arrow:
    """The texts, with null for those that mean no value."""
    markers = pa.array(sorted(blanks))
    _, highest_byte = byte_range(texts)
    if highest_byte < ord("A"):  # with no letter anywhere, only the shortest need a look-up
        longest = max(len(blank) for blank in blanks if max(blank, default="") < "A")
        empty = np.asarray(pc.binary_length(texts)) <= longest
        empty[empty] = mask_of(pc.is_in(texts.filter(empty), markers))
    else:
        empty = mask_of(pc.is_in(pc.utf8_lower(texts), markers))
    return pc.if_else(empty, None, texts) if empty.any() else texts


def _check_unit(unit: str | None, reader: ColumnReader) -> None:
    """Refuse a cell in another unit than training's. Before one is learned, any will do."""
    usual = reader.convention.get("unit", unit)
    if unit in (None, usual):
        return
    if unit in ("%", SECONDS):
        if usual is not None:
            raise _not_a_number(reader)
    elif not reader.options.factor and not reader.accepts("unit-change"):
        fault = f"it is in {unit}, and the column's other amounts are in {usual or 'no unit'}"
        remedy = "Convert the amounts, or give their file a `factor` under `files`."
        raise Unreadable(fault, remedy, "unit-change")


def _not_a_number(reader: ColumnReader) -> Unreadable:
    return Unreadable(
        "the value is not a number",
        "Correct it; or list it under `missing` if it means no value; or set "
        f"columns: {{{reader.column}: category}} if the column holds categories.",
    )


def _rounded(value: float) -> float:
    """To 12 digits, so that 12.3% is exactly the 0.123 that another file holds."""
    return float(f"{value:.12g}")


def _scaled(values: np.ndarray, factor: float) -> np.ndarray:
    distinct, codes = np.unique(values, return_inverse=True)
    return np.array([_rounded(value * factor) for value in distinct.tolist()])[codes]


def _numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    elif column.dtype.kind not in "iufb":
        cells = pd.Series(objects(column), dtype=object)
        column = pd.to_numeric(cells, errors="coerce")
        stray = cells[column.isna() & cells.notna()]
        if len(stray):
            message = f"needs numbers, not {listed(stray.astype(str).unique())}."
            raise ColumnError(message, shareable="needs numbers.")
    values = column.to_numpy(dtype=float, na_value=np.nan)
    if np.isinf(values).any():
        raise ColumnError("holds an infinity. Use a number or NaN.")
    return values


def _range(known: np.ndarray) -> tuple[float, float]:
    return float(known.min(initial=np.inf)), float(known.max(initial=-np.inf))


def _usual_range(distinct: np.ndarray) -> tuple[float, float]:
    """The range of the middle nine tenths of the distinct values: a sentinel counts only once."""
    cut = int(np.ceil(0.05 * (len(distinct) - 1)))
    return float(distinct[cut]), float(distinct[-1 - cut])


def _fence(distinct: np.ndarray) -> tuple[float, float] | None:
    low, high = _usual_range(distinct)
    width = high - low
    return (low - width, high + width) if 0 < width < 1e300 and len(distinct) > 4 else None


def _bend(distinct: np.ndarray) -> tuple[float, float] | None:
    low, high = _usual_range(distinct)
    n = len(distinct)
    if n < 20 or not high - low < 1e300:
        return None
    place_of_median = (distinct[n // 2] - low) / (high - low)
    if place_of_median < SKEWED:
        return low, float(distinct[n // 4] - low)
    if place_of_median > 1 - SKEWED:
        return high, float(high - distinct[-1 - n // 4])
    return None
