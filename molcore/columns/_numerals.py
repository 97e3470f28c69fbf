"""How files write numbers: decimal marks, thousands, units, and values that stand for none."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from molcore._spelling import NUMBER
from molcore.columns._cells import Arrow, mask_of, matching

SECONDS = "seconds"
"""The unit of every duration."""
GROUPED = r"[-+]?[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{2,3}})*{mark}[0-9]{{3}}"
"""The pattern of a whole number with the thousands separator `mark`."""
MARKED = "[-+]?[0-9.,' \xa0\u202f]*[0-9]"
"""The pattern of a number with any marks."""

_LOOKS_NUMERIC = (
    r"(?i)^[<>=~\x{2264}\x{2265}$\x{20ac}\x{a3}( ]*[-+\x{2212}]?[$\x{20ac}\x{a3}]?"
    r"(?:[.,]?[0-9][0-9.,'\x{2019} \x{a0}\x{202f}]*(?:e[-+]?[0-9]+)?|inf|infinity)"
    r"(?:[%)$\x{20ac}\x{a3}-]|[ \x{a0}][\pL/\x{b0}\x{b2}\x{b3}]{1,6}|[mck]?[mgl])?$"
)

# ISO 4217, without the codes that are also everyday words.
_CODES = """
AED AFN AMD AOA ARS AUD AZN BAM BBD BDT BGN BHD BIF BND BOB BRL BSD BWP BYN BZD CAD CDF CHF CLP CNY
COP CRC CVE CZK DJF DKK DOP DZD EGP ETB EUR FJD GBP GEL GHS GMD GNF GTQ GYD HKD HNL HRK HTG HUF IDR
ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KRW KWD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK
MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RMB
RON RSD RUB RWF SAR SCR SDG SEK SGD SLE SRD SSP SYP SZL THB TJS TMT TND TRY TTD TWD TZS UAH UGX USD
UYU UZS VES VND XAF XCD XOF XPF YER ZAR ZMW
"""
_WORDS = r"Rs\.?|Rp\.?|RM|[Kk]r\.?|Fr\.|S/\.?|z\u0142|K\u010d|Ft|lei|TL"
_WORDS += r"|\u0440\u0443\u0431\.?|[\u5143\u5186\uc6d0]"  # roubles, yuan, yen and won
_CURRENCY = rf"[A-Z]{{0,3}}\p{{Sc}}|{'|'.join(_CODES.split())}|{_WORDS}"
_AMOUNT = r"[.,]?[0-9](?:[0-9.,' ]*[0-9])?"
_MONEY = regex.compile(
    rf"(?P<sign>[-+]?)(?:(?P<unit>{_CURRENCY}|R(?= )) ?(?P<n>-?{_AMOUNT})"
    rf"|(?P<n>{_AMOUNT}) ?(?P<unit>{_CURRENCY}|%))"
)
_SAME_CURRENCY = {"USD": "$", "US$": "$", "EUR": "\u20ac", "GBP": "\xa3", "JPY": "\xa5"}
_SAME_CURRENCY |= dict.fromkeys(["INR", "Rs", "Rs."], "\u20b9")
_N = r"\d+(?:\.\d+)?"
_CLOCK = r"(?P<h>\d+):(?P<m>[0-5]\d):(?P<s>[0-5]\d(?:\.\d+)?)"
# As pandas, Python and PostgreSQL write them; as ISO 8601 does; and as people do.
_DURATIONS = [
    re.compile(rf"(?P<d>-?\d+) days?(?:,? \+?{_CLOCK})?"),
    re.compile(rf"(?P<sign>-)?{_CLOCK}"),
    re.compile(
        rf"(?P<sign>-)?P(?=.*\d)(?:(?P<d>{_N})D)?(?:T(?:(?P<h>{_N})H)?(?:(?P<m>{_N})M)?(?:(?P<s>{_N})S)?)?"
    ),
    re.compile(
        rf"(?=.*(?:[a-z] ?\d|min|sec|hr|hour|h$))(?:(?P<d>{_N}) ?d(?:ays?)? ?)?"
        rf"(?:(?P<h>{_N}) ?h(?:ou)?r?s? ?)?"
        rf"(?:(?P<m>{_N}) ?m(?:in(?:ute)?s?)? ?)?(?:(?P<s>{_N}) ?s(?:ec(?:ond)?s?)?)?"
    ),
]
_SECONDS_IN = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_TIME_OF_DAY = re.compile(r"([01]?\d|2[0-3]):|24:00:00")
SENTINEL_CELLS = 3
MOST_SENTINELS = 4


def is_quantity(kind: pa.DataType) -> bool:
    """Whether an Arrow type is one of numbers or durations."""
    return bool(
        pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_duration(kind)
    )


def is_numeric(sample: Arrow) -> bool:
    """Whether half of the cells, or half of the distinct values, look like numbers.

    A stray word or a unit is then reported, and does not turn the column into categories.
    """
    if matching(sample, NUMBER).all() or unit_of(sample[:200].to_pylist(), clocks=False):
        return True
    for texts in (sample, pc.unique(sample)):
        if mask_of(pc.match_substring_regex(texts, _LOOKS_NUMERIC)).mean() >= 0.5:
            return True
    return False


def floats_of(array: Arrow) -> np.ndarray:
    """A numeric array as floats that we may write to, in which -0.0 has become 0."""
    values = array.to_numpy(zero_copy_only=False)
    if values.dtype == np.float64 and values.flags.writeable:  # Arrow has made a copy already
        return np.asarray(np.add(values, 0.0, out=values))
    return np.asarray(values + 0.0)


def parse_numbers(
    texts: Arrow, decimal: str, thousands: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """The plain numbers, with NaN for all else; and a mask of the filled cells that are none."""
    if thousands:
        mark = r"[ \x{a0}\x{202f}]" if thousands == " " else re.escape(thousands)
        grouped = matching(texts, GROUPED.format(mark=mark) + rf"(?:{re.escape(decimal)}[0-9]*)?")
        texts = pc.if_else(grouped, pc.replace_substring_regex(texts, mark, ""), texts)
    if decimal == ",":  # a point must then not pass for a decimal mark
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "#"), ",", ".")
    try:
        parsed = pc.cast(texts, pa.float64())
    except pa.ArrowInvalid:
        texts = pc.replace_substring(texts, "\u2212", "-")
        valid = matching(texts, rf"{NUMBER}|(?i:[-+]?inf(?:inity)?)")
        parsed = pc.cast(pc.if_else(valid, texts, None), pa.float64())
    values = floats_of(parsed)
    unparsed = np.isnan(values)
    if np.count_nonzero(unparsed) == texts.null_count:
        return values, np.zeros(len(values), dtype=bool)
    return values, unparsed & mask_of(texts.is_valid())


class DecimalEvidence(NamedTuple):
    """What some columns' cells show of their decimal mark.

    Attributes
    ----------
    points, commas : the numbers of cells in which that mark can only be a decimal one.
    grouped_points : the number in which a point could also be a thousands separator, as in 1.234.
    """

    points: int
    commas: int
    grouped_points: int

    @classmethod
    def of(cls, samples: Iterable[Arrow]) -> DecimalEvidence:
        points = commas = grouped_points = 0
        for sample in samples:
            proofs, ambiguous = _uses_of_mark(sample, ".")
            points += proofs
            grouped_points += ambiguous
            commas += _uses_of_mark(sample, ",")[0]
        return cls(points, commas, grouped_points)

    @property
    def mark(self) -> str:
        """The decimal mark that most cells prove. It is a point if none proves any."""
        return "," if self.commas > self.points else "."


def _uses_of_mark(sample: Arrow, mark: str) -> tuple[int, int]:
    """How many cells can only be decimals with this mark, and how many could be thousands."""
    marked = sample.filter(pc.match_substring(sample, mark))
    if not matching(marked, MARKED).all():
        marked = pa.array([str(split_unit(text)[0]) for text in marked[:500].to_pylist()])
    escaped = re.escape(mark)
    decimals = matching(marked, rf"[-+]?[0-9]*{escaped}[0-9]+(?:[eE][-+]?[0-9]+)?")
    grouped = matching(marked, GROUPED.format(mark=escaped))
    return int((decimals & ~grouped).sum()), int(grouped.sum())


def split_unit(text: str) -> tuple[str | float, str | None]:
    """The text of an amount with its currency or "%", or a duration in `SECONDS`.

    Any other text is returned as it is, with None.
    """
    if text.lstrip("-").replace(".", "").isdecimal():
        return text, None
    plain = unicodedata.normalize("NFKC", text[:100]).replace("\u2212", "-")
    if money := _MONEY.fullmatch(plain):
        return money["sign"] + money["n"], _SAME_CURRENCY.get(money["unit"], money["unit"])
    for form in _DURATIONS:
        if match := form.fullmatch(plain):
            parts = match.groupdict()
            seconds = sum(float(parts.get(key) or 0) * n for key, n in _SECONDS_IN.items())
            return -seconds if parts.get("sign") else seconds, SECONDS
    return text, None


def unit_of(texts: list[str], least: float = 0.5, clocks: bool = True) -> str | None:
    """The commonest unit, if more than the share `least` of the texts have one.

    Unless `clocks`, durations count only if some of them cannot be times of day.
    """
    units = [split_unit(text)[1] for text in texts]
    counts = Counter(filter(None, units))
    if counts.total() <= least * len(texts):
        return None
    commonest, _ = counts.most_common(1)[0]
    if commonest == SECONDS and not clocks:
        with_unit = (text for text, unit in zip(texts, units, strict=True) if unit)
        if all(_TIME_OF_DAY.match(text) for text in with_unit):
            return None
    return commonest


# Three kinds of sentinel: values that stand for "no value" among numbers.


def written_sentinels(values: np.ndarray) -> list[float]:
    """Values that people write for no value, such as -1 and 999, well apart from all the others.

    They go by their digits, so that one cell is enough to question a file.
    """
    distinct = np.unique(values[np.isfinite(values)]).tolist()
    found = []
    while len(distinct) > 3:
        low, next_low = distinct[:2]
        next_high, high = distinct[-2:]
        far = (next_high - next_low) / 2
        high_nines = high > 9 and _is_nines(high) and high - next_high > far
        low_nines = low < -9 and _is_nines(low) and next_low - low > far
        only_negative = low in (-1, -9) and next_low >= 0
        if high_nines:
            found.append(distinct.pop())
        elif only_negative or low_nines:
            found.append(distinct.pop(0))
        else:
            break
    return [int(value) if value == int(value) else value for value in found]


def _is_nines(value: float) -> bool:
    return bool(re.fullmatch(r"9+[789](\.9+)?", f"{abs(value):.12g}"))


def without_sentinel_grades(grades: list[float]) -> list[float]:
    """Rising grades without a 9 or 99 that follows a gap, or a -1 below grades from 0 or 1.

    A scale has few values, so a narrower gap shows a sentinel here than among measurements.
    """
    if len(grades) > 2 and grades[-1] in (9, 99, 999) and grades[-1] - grades[-2] > 2:
        grades = grades[:-1]
    if len(grades) > 3 and grades[0] in (-1, -9, -99, -999) and grades[1] >= 0:
        grades = grades[1:]
    return grades


def recurring_outliers(
    distinct: np.ndarray, counts: np.ndarray, fence: tuple[float, float]
) -> np.ndarray:
    """A mask of the values beyond the fence that recur, whatever their digits.

    A model gives each an indicator. In a long tail there are many, and then none is a sentinel.
    """
    low, high = fence
    found = np.zeros(len(distinct), dtype=bool)
    for beyond in (distinct < low, distinct > high):
        if beyond.sum() <= MOST_SENTINELS:
            found |= beyond & (counts >= SENTINEL_CELLS)
    return found
