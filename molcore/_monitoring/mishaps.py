"""The ways in which an export goes wrong, and how well each would explain some rows.

A mishap changes an unknown share of the rows. For each row it has a ratio: how much likelier the
row is if it was changed so than if it is sound. The gain of a mishap is the logarithm of that
likelihood ratio over all rows, at the best share. docs/checks.md has the method.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from molcore._monitoring import magnitudes
from molcore._monitoring.measures import CHARACTERS, PRESENT, TIMED, Measure
from molcore._monitoring.usual import Usual
from molcore._statistics import gain_of_any_mix
from molcore.errors import listed

SHARES = np.array([0.01, 0.03, 0.07, 0.15, 0.25, 0.4, 0.55, 0.7, 0.85, 0.95, 0.999])
"""The shares of changed rows that are tried."""
RAREST = 1e-3
"""No single row is taken to be less likely than this, so none decides alone."""
MORE_OFTEN = 2.0
"""The odds of an empty cell, or of a value outside those of training, may ordinarily grow so."""
ABSENT_MORE_OFTEN = 12.0
"""The same for a view without a finding, which is more often a fact than a fault."""
LOOSER = 0.15
"""Ordinarily, this share of the rows may have nothing to do with their other columns."""
NEARLY_ALL = 0.9
ALL_BUT_A_FEW = 0.99
ONLY_VALUE = "only-value"
COMMON = 0.02
"""A category with this share of the rows is missed when it is gone."""
LEAST_MISSED = 6.0
"""A category is gone if it is a tenth as common as expected, and at least so many were."""


@dataclass(frozen=True, eq=False)
class Rows:
    """One measure in some new rows, beside what is `usual` for it.

    Attributes
    ----------
    slots : where the values lie.
    chances : for each row, the chance of each slot that the rest of the row gives.
    """

    usual: Usual
    measure: Measure
    slots: np.ndarray
    chances: np.ndarray

    def __len__(self) -> int:
        return len(self.slots)

    def take(self, rows: np.ndarray) -> Rows:
        return Rows(self.usual, self.measure.take(rows), self.slots[rows], self.chances[rows])

    @property
    def numbers(self) -> np.ndarray:
        return np.asarray(self.measure.values)

    @cached_property
    def weight(self) -> float:
        """What a row is worth as evidence, as the findings of one case are alike."""
        return float(len(self) / (np.bincount(self.measure.case) ** 2).sum())

    @cached_property
    def factors(self) -> magnitudes.Factors:
        return self.usual.sized.factors(self.numbers, SHARES[::2])

    @cached_property
    def is_gap(self) -> np.ndarray:
        return np.asarray(self.slots == self.usual.gap)

    @cached_property
    def is_outside(self) -> np.ndarray:
        return self.usual.outside(self.measure)

    @cached_property
    def fit(self) -> np.ndarray:
        """How much likelier the rest of its row makes each value, given that there is one."""
        shares, gap = self.usual.shares, self.usual.gap
        given_row = self.chances[np.arange(len(self)), self.slots] / (1 - self.chances[:, gap])
        return np.asarray(given_row / shares[self.slots] * (1 - shares[gap]))

    @cached_property
    def gain_of_selection(self) -> float:
        """The gain of the sound explanation: the rows were picked by this column, or it drifted."""
        counts = np.bincount(self.slots[~self.is_gap], minlength=len(self.usual.counts))
        shares = self.usual.shares / (1 - self.usual.shares[self.usual.gap])
        was_seen = np.array(self.usual.counts) > 0
        return gain_of_any_mix(counts[was_seen], shares[was_seen], counts.sum())


class Mishap(ABC):
    """One way in which a column may have been recorded wrongly.

    Attributes
    ----------
    can_be_proven : whether a batch may ever be refused for it.
    is_vague : whether it names no cause, so that one which does is told in its place.
    shows_in_each_row : whether a row that does not show it was surely spared.
    rests_on_partners : whether a poor prediction from the other columns could look like it.
    """

    code: ClassVar[str]
    can_be_proven: ClassVar[bool] = True
    is_vague: ClassVar[bool] = False
    shows_in_each_row: ClassVar[bool] = False
    rests_on_partners: ClassVar[bool] = False

    @property
    def kind(self) -> str:
        """What its allowances are stored under."""
        return self.code

    @property
    def size(self) -> float:
        """How large a change it is, where a kind has several sizes."""
        return 0.0

    @abstractmethod
    def ratios(self, rows: Rows) -> np.ndarray:
        """For each row its likelihood ratio; NaN for one that says nothing."""

    def gain_if_sound(self, rows: Rows) -> float:
        """What an ordinary explanation of the same rows gains, which this one has to beat."""
        return 0.0

    @abstractmethod
    def evidence(self, rows: Rows, share: float) -> str:
        """What is seen, in words that may quote cells. `share` is that of the changed rows."""


@dataclass(frozen=True)
class Emptied(Mishap):
    """Cells have lost their values, or cases their findings."""

    code = "column-empty"
    shows_in_each_row = True
    _lack: ClassVar[str] = "the cells are empty"

    def ratios(self, rows: Rows) -> np.ndarray:
        leeway = ABSENT_MORE_OFTEN if rows.usual.name.aspect == PRESENT else MORE_OFTEN
        return rows.is_gap / _with_leeway(rows.chances[:, rows.usual.gap], leeway)

    def evidence(self, rows: Rows, share: float) -> str:
        usually = rows.usual.counts[rows.usual.gap] / rows.usual.n_rows
        what = "the cases have no finding" if rows.usual.name.aspect == PRESENT else self._lack
        return f"{rows.is_gap.mean():.0%} of {what}, against {usually:.0%} before"


@dataclass(frozen=True)
class TimesGone(Emptied):
    """Dates have lost their times of day."""

    code = "times-gone"
    _lack = "the dates have no time of day"


@dataclass(frozen=True)
class OutOfRange(Mishap):
    """Numbers lie where training had none."""

    code = "out-of-range"
    is_vague = True

    def ratios(self, rows: Rows) -> np.ndarray:
        chance = _with_leeway(rows.usual.n_outside / rows.usual.n_rows, MORE_OFTEN)
        return np.where(rows.is_gap, np.nan, rows.is_outside / chance)

    def evidence(self, rows: Rows, share: float) -> str:
        low, high = rows.usual.limits
        outside = rows.numbers[rows.is_outside]
        which = f"{len(outside) / np.count_nonzero(~rows.is_gap):.0%} of the numbers"
        such_as = f"{np.sort(outside)[len(outside) // 2]:g}"
        return f"{which}, such as {such_as}, lie far outside the usual {low:.4g} to {high:.4g}"


@dataclass(frozen=True)
class NewCategories(OutOfRange):
    """Many rows have categories that training did not."""

    code = "new-category"
    shows_in_each_row = True
    is_vague = False

    def evidence(self, rows: Rows, share: float) -> str:
        return f"{share:.0%} of the cells have {listed(self.names(rows))}, which are new"

    @staticmethod
    def names(rows: Rows) -> list[str]:
        """The new categories, from the commonest down."""
        counts = np.bincount(rows.measure.codes[rows.is_outside])
        by_count = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        return [rows.measure.names[code] for code in by_count]


@dataclass(frozen=True)
class Replaced(NewCategories):
    """New categories stand in the place of common ones, which are `gone`."""

    code = "category-replaced"

    new: tuple[str, ...] = ()
    gone: tuple[str, ...] = ()

    @property
    def kind(self) -> str:
        return NewCategories.code

    def evidence(self, rows: Rows, share: float) -> str:
        return f"it has {listed(self.new)}, and none of {listed(self.gone)} any more"


@dataclass(frozen=True)
class Stuck(Mishap):
    """One value stands in the place of others."""

    code = "stuck-value"
    shows_in_each_row = True

    value: float | str

    def ratios(self, rows: Rows) -> np.ndarray:
        usual = rows.usual
        if isinstance(self.value, str):
            slot = usual.binned.slot_of_name(self.value)
            has_it, share = rows.slots == slot, usual.shares[slot]
        else:
            has_it, share = rows.numbers == self.value, usual.share_of_number(self.value)
        chance = share / (1 - usual.shares[usual.gap]) * rows.fit
        return np.where(rows.is_gap, np.nan, has_it / chance.clip(RAREST, 1))

    def gain_if_sound(self, rows: Rows) -> float:
        return rows.gain_of_selection

    def evidence(self, rows: Rows, share: float) -> str:
        value = repr(self.value) if isinstance(self.value, str) else f"{self.value:g}"
        ratios = self.ratios(rows)
        have_it = np.mean(ratios[~np.isnan(ratios)] > 0)
        if rows.usual.name.aspect == CHARACTERS:
            return f"{have_it:.0%} of the texts have just {value} characters, as if cut or replaced"
        return f"{have_it:.0%} of the values are {value}, far more than usual for such rows"


@dataclass(frozen=True)
class OnlyValue(Stuck):
    """Nearly all rows have one value, and their other columns do not say whether they should.

    They may have been picked by it, so that is never proof of a mishap.
    """

    can_be_proven = False

    @property
    def kind(self) -> str:
        return ONLY_VALUE

    def gain_if_sound(self, rows: Rows) -> float:
        return 0.0


@dataclass(frozen=True)
class OtherUnit(Mishap):
    """Numbers have been multiplied by a factor, which is a `shift` of their magnitudes."""

    code = "unit-change"
    rests_on_partners = True

    shift: int

    @property
    def size(self) -> float:
        return abs(self.shift)

    def ratios(self, rows: Rows) -> np.ndarray:
        sized = magnitudes.has_magnitude(rows.numbers)
        steps = magnitudes.steps_of(rows.numbers[sized])
        chances = rows.chances[sized] / (1 - rows.chances[sized, rows.usual.gap, None])

        def likelihood(steps: np.ndarray) -> np.ndarray:
            within_slots = rows.usual.sized.within_slots(steps)
            return np.asarray(np.einsum("ij,ij->i", chances, within_slots) + magnitudes.FLOOR)

        ratios = np.full(len(rows), np.nan)
        ratios[sized] = likelihood(steps - self.shift) / likelihood(steps)
        return ratios

    def gain_if_sound(self, rows: Rows) -> float:
        return rows.factors.gain_if_sound

    def evidence(self, rows: Rows, share: float) -> str:
        factor = magnitudes.factor_of(abs(self.shift))
        rounded = f"{float(f'{factor:.2g}'):,.10g}"
        size = f"{rounded} times" if self.shift > 0 else f"1/{rounded} of"
        which = "the numbers" if share > NEARLY_ALL else f"about {share:.0%} of the numbers"
        return f"{which} are about {size} the usual ones, as in another unit"


@dataclass(frozen=True)
class Misfit(Mishap):
    """Values have nothing to do with their rows, as when they are shifted, shuffled or recoded."""

    code = "misfit-values"
    rests_on_partners = True

    def ratios(self, rows: Rows) -> np.ndarray:
        return np.where(rows.is_gap, np.nan, 1 / (rows.fit * (1 - LOOSER) + LOOSER))

    def evidence(self, rows: Rows, share: float) -> str:
        which = "the values" if share > NEARLY_ALL else f"about {share:.0%} of the values"
        return f"{which} no longer go with the other columns of their rows"


GAP_CODES = (Emptied.code, TimesGone.code)
REPEATS = [Stuck.code, ONLY_VALUE]
KINDS = [*GAP_CODES, *REPEATS, OutOfRange.code, NewCategories.code, OtherUnit.code, Misfit.code]


class Fit(NamedTuple):
    """A mishap in this `share` of the rows has this `gain`, and is `ahead` of soundness by less."""

    mishap: Mishap
    share: float
    gain: float
    ahead: float

    @property
    def merit(self) -> tuple[float, bool]:
        """What chooses between the fits of the same rows."""
        return self.gain / (2 if self.mishap.is_vague else 1), self.mishap.can_be_proven


def fits(rows: Rows) -> list[Fit]:
    """The best of each kind of mishap that explains the rows better than any ordinary cause."""
    best: dict[str, Fit] = {}
    for mishap in _candidates(rows):
        if mishap.kind not in rows.usual.allowances:
            continue
        ratios = mishap.ratios(rows)
        ratios = ratios[~np.isnan(ratios)]
        if ratios.sum() <= len(ratios):  # then no share has a gain
            continue
        gains = np.log1p(np.multiply.outer(SHARES, ratios - 1)).sum(axis=1)
        gain = float(gains.max())
        fit = Fit(mishap, float(SHARES[gains.argmax()]), gain, gain - mishap.gain_if_sound(rows))
        if fit.ahead > 0 and gain >= best.get(mishap.kind, fit).gain:
            best[mishap.kind] = fit
    return list(best.values())


def _candidates(rows: Rows) -> Iterator[Mishap]:
    usual = rows.usual
    if rows.is_gap.any():
        yield TimesGone() if usual.name.aspect == TIMED else Emptied()
    if not usual.varies or rows.is_gap.all():
        return
    if usual.steady and len(set(rows.measure.values[~rows.is_gap].tolist())) <= 2:
        return  # such as a new year
    if usual.partners:
        yield Misfit()
    if rows.measure.is_numeric:
        yield from _of_numbers(rows)
    else:
        yield from _of_categories(rows)


def _of_numbers(rows: Rows) -> Iterator[Mishap]:
    if rows.is_outside.any():
        yield OutOfRange()
    numbers, counts = np.unique(rows.numbers[~rows.is_gap], return_counts=True)
    commonest = [i for i in np.argsort(-counts, kind="stable")[:8] if counts[i] > 2]
    expected = [rows.usual.share_of_number(numbers[i]) * len(rows) for i in commonest]
    if commonest:
        excess = counts[commonest] * np.log(counts[commonest] / expected)
        place = commonest[excess.argmax()]
        yield from _stuck(rows, float(numbers[place]), counts[place])
    if rows.usual.magnitudes and magnitudes.has_magnitude(rows.numbers).any():
        yield from map(OtherUnit, rows.factors.likeliest)


def _of_categories(rows: Rows) -> Iterator[Mishap]:
    names = rows.usual.bins
    counts = np.bincount(rows.slots, minlength=len(names))[: len(names)]
    expected = rows.chances[~rows.is_gap, : len(names)].sum(axis=0)
    if rows.is_outside.any():
        is_common = expected >= max(LEAST_MISSED, COMMON * len(rows))
        is_gone = is_common & (counts <= expected / 10)
        if is_gone.any() and rows.is_outside.sum() >= expected[is_gone].sum() / 3:
            gone = tuple(names[place] for place in np.flatnonzero(is_gone))
            yield Replaced(tuple(NewCategories.names(rows)), gone)
        else:
            yield NewCategories()
    if names:
        place = (counts - expected).argmax()
        yield from _stuck(rows, names[place], counts[place])


def _stuck(rows: Rows, value: float | str, count: int) -> Iterator[Mishap]:
    filled = ~rows.is_gap
    yield Stuck(value)
    if count >= ALL_BUT_A_FEW * filled.sum() and np.log(rows.fit[filled]).sum() <= 1e-6:
        yield OnlyValue(value)


def _with_leeway(chance: np.ndarray | float, leeway: float) -> np.ndarray:
    """The chance whose odds are so many times as large."""
    return np.maximum(leeway * chance / (1 + (leeway - 1) * chance), RAREST)
