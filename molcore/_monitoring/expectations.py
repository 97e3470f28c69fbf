"""What a model expects of new cases, and evidence that a batch was recorded in another way.

Drift says that cases differ. These checks look only for changes of recording, which make grades
wrong: a column gone empty, another unit, a renamed category, times of day gone. A new site or a
slow trend shows none of those patterns. docs/checks.md gives the thresholds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy  # its modules load when first used, and validating data uses none

from molcore._data.cases import Cases
from molcore._data.splits import group_codes
from molcore._monitoring import FilledCells, Fitted, filled_cells
from molcore.errors import listed

FEWEST_CASES = 5
FALSE_ALARMS = 1e-3
"""A bound on the chance of any surprise in a sound batch, shared among the columns."""
RUN = 30
"""So many neighbouring training cases show how much one day's or one place's batch may differ."""
LEAST_FACTOR = 1.5
"""Numbers that differ by a smaller factor are never taken to be in another unit."""
COMMON = 0.02
"""A category with this share of the cells is missed when it is gone."""
MOST_COMMON = 20
QUANTILES = (np.arange(50) + 0.5) / 50

Expected = dict[str, Any]
"""What is expected of one column, as JSON values. Those that are lists of six are a `_Usual`."""


class Surprise(NamedTuple):
    """A sign that a column was recorded otherwise than in training.

    `evidence` may quote values of the column. `cases` is a mask of those that it concerns.
    """

    code: str
    column: str
    evidence: str
    cases: np.ndarray


def expectations(
    model: Fitted, cases: Cases, periods: np.ndarray | None = None
) -> dict[str, Expected]:
    """What `surprises` needs to know of the cases that a model learned from, as JSON values."""
    columns = filled_cells(model, cases)
    groups = group_codes(cases.groups, len(cases))
    orders = [np.arange(len(cases))]
    for cells in columns.values():
        if cells.days is not None:  # the first column of dates
            orders.append(np.argsort(cells.mean(cells.days), kind="stable"))
            break
    if periods is not None:
        orders.append(np.argsort(periods, kind="stable"))
    usual = partial(_Usual.of, groups=groups, orders=orders)
    return {name: _expected_of(cells, groups, usual) for name, cells in columns.items()}


def _expected_of(
    cells: FilledCells, groups: np.ndarray, usual: Callable[[np.ndarray], _Usual]
) -> Expected:
    expected: Expected = {"filled": usual(cells.has())}
    if not len(cells.case):
        return expected
    if cells.days is not None:
        expected["timed"] = usual(cells.timed())
    elif cells.numbers is not None and len(np.unique(cells.numbers)) > 5:
        expected["quantiles"] = np.quantile(cells.numbers, QUANTILES).tolist()
        expected["logs"] = _log_quantiles(cells.numbers).tolist()
        for key, values in cells.sizes(expected["logs"]).items():
            expected[key] = usual(values)
    elif cells.categories is not None:
        codes, names = pd.factorize(cells.categories)
        shares = np.bincount(codes) / len(codes)
        common = [code for code in np.argsort(-shares)[:MOST_COMMON] if shares[code] >= COMMON]
        expected["common"] = {str(names[code]): usual(cells.has(codes == code)) for code in common}
        # A value that only one group has would have been unseen without that group.
        n_groups = pd.Series(groups[cells.case]).groupby(codes).nunique().to_numpy()
        expected["unseen"] = usual(cells.has(n_groups[codes] == 1))
    return expected


def surprises(expected: Mapping[str, Expected], model: Fitted, cases: Cases) -> Iterator[Surprise]:
    """The signs that `cases` were recorded otherwise than those that `expected` was made from."""
    if len(cases) < FEWEST_CASES or not expected:
        return
    groups = None if cases.groups is None else group_codes(cases.groups, len(cases))
    batch = _Batch(groups, enough=np.log(len(expected) / FALSE_ALARMS))
    checks = {
        "column-empty": batch.gone_empty,
        "times-gone": batch.times_gone,
        "unit-change": batch.other_unit,
        "category-replaced": batch.replaced,
    }
    for name, cells in filled_cells(model, cases).items():
        if name not in expected:
            continue
        for code, check in checks.items():
            if sign := check(cells, expected[name]):
                yield Surprise(code, name, sign.evidence, sign.cases)
                break


class _Usual(NamedTuple):
    """A value's mean and variance over training cases, and how much neighbours have in common.

    `in_groups` and `in_runs` are its correlations within a group, and within a run of cases.
    """

    mean: float
    variance: float
    n: int
    group_size: float
    in_groups: float
    in_runs: float

    @classmethod
    def of(cls, values: np.ndarray, groups: np.ndarray, orders: Sequence[np.ndarray]) -> _Usual:
        """`values` has NaN for a case with none. Each of the `orders` sorts the cases."""
        is_known = ~np.isnan(values)
        known = values[is_known]
        runs = np.arange(len(known)) // RUN
        sizes = np.bincount(groups[is_known])
        return cls(
            mean=float(known.mean()),
            variance=float(known.var()),
            n=len(known),
            group_size=float((sizes**2).sum() / len(known)),
            in_groups=_correlation(known, groups[is_known]),
            in_runs=max(_correlation(values[order][is_known[order]], runs) for order in orders),
        )

    def evidence(self, values: np.ndarray, groups: np.ndarray | None, is_share: bool) -> float:
        """Minus the log of Chernoff's bound on the chance of so far-off a mean in a sound batch."""
        is_known = ~np.isnan(values)
        n = is_known.sum()
        if not n:
            return 0.0
        if groups is None:
            size = min(n, self.group_size)
        else:
            size = (np.bincount(groups[is_known]) ** 2).sum() / n
        # A sensor fails at one site, but a season moves the numbers of all sites together.
        together = size / n if is_share and self.group_size >= RUN else 1
        noise_of_batch = (1 + (size - 1) * self.in_groups) / n + self.in_runs * together
        noise_of_training = (1 + (self.group_size - 1) * self.in_groups) / self.n
        n_independent = 1 / (noise_of_batch + noise_of_training)
        mean = values[is_known].mean()
        if not is_share:
            return float(n_independent * (mean - self.mean) ** 2 / 2 / max(self.variance, 1e-12))
        usual = (self.mean * self.n + 0.5) / (self.n + 1)
        divergence = scipy.special.rel_entr([mean, 1 - mean], [usual, 1 - usual]).sum()
        return float(n_independent * divergence)


def _correlation(values: np.ndarray, blocks: np.ndarray) -> float:
    """The correlation within blocks, by an analysis of variance; less what chance could give."""
    sizes = np.bincount(blocks)
    totals = np.bincount(blocks, values - values.mean())[sizes > 0]
    sizes = sizes[sizes > 0]
    n_blocks = len(sizes)
    variance = values.var()
    if n_blocks in (1, len(values)) or not variance:
        return 0.0
    excess = (totals**2 / sizes).sum() / (n_blocks - 1) / variance - 1
    by_chance = 2 * (2 / n_blocks) ** 0.5
    return float(np.clip((excess - by_chance) / (len(values) / n_blocks - 1), 0, 1))


class _Sign(NamedTuple):
    evidence: str
    cases: np.ndarray


@dataclass(frozen=True)
class _Batch:
    """The checks of a batch whose cases are in these `groups`. So much evidence is `enough`."""

    groups: np.ndarray | None
    enough: float

    def gone_empty(self, cells: FilledCells, expected: Expected) -> _Sign | None:
        """Far fewer cases have a value."""
        usual = _Usual(*expected["filled"])
        filled = cells.has()
        if not self._has_halved(usual, filled):
            return None
        now = f"{np.nanmean(filled):.0%} of the cases have a value"
        return _Sign(f"{now}, against {usual.mean:.0%} in training", filled == 0)

    def times_gone(self, cells: FilledCells, expected: Expected) -> _Sign | None:
        """Far fewer dates have a time of day."""
        if "timed" not in expected:
            return None
        usual = _Usual(*expected["timed"])
        timed = cells.timed()
        if not self._has_halved(usual, timed):
            return None
        now = f"{np.nanmean(timed):.0%} of the dates have a time of day"
        return _Sign(f"{now}, against {usual.mean:.0%} in training", timed < 1)

    def other_unit(self, cells: FilledCells, expected: Expected) -> _Sign | None:
        """The numbers are far from those of training, and one factor would bring them back."""
        numbers = cells.numbers
        if "logs" not in expected or numbers is None or not numbers.any():
            return None
        evidence = max(
            _Usual(*expected[key]).evidence(values, self.groups, is_share=False)
            for key, values in cells.sizes(expected["logs"]).items()
        )
        if evidence <= self.enough:
            return None
        # The smallest fifth is left out, as rounding moves those logarithms most.
        factor = float(np.exp((_log_quantiles(numbers) - expected["logs"])[10:].mean()))
        as_given = _distance(numbers, expected["quantiles"])
        converted = _distance(numbers / factor, expected["quantiles"])
        slight = 1 / LEAST_FACTOR < factor < LEAST_FACTOR
        if slight or converted > as_given / 2.5 + len(numbers) ** -0.5:
            return None
        size = f"{factor:.3g} times" if factor > 1 else f"1/{1 / factor:.3g} of"
        return _Sign(f"the numbers are about {size} those of training", cells.has() == 1)

    def replaced(self, cells: FilledCells, expected: Expected) -> _Sign | None:
        """Common categories are gone, and about as many cases have unseen ones."""
        if "common" not in expected or cells.categories is None or not cells.unseen.any():
            return None
        present = set(cells.categories)
        common = expected["common"]
        gone = {name: _Usual(*common[name]) for name in common if name not in present}
        from_one_new_place = len(present) == 1 and len(gone) > 1
        if not gone or from_one_new_place:
            return None
        usually_unseen = _Usual(*expected["unseen"])
        unseen = cells.has(cells.unseen)
        share = np.nanmean(unseen)
        lost = sum(usual.mean for usual in gone.values())
        if share - usually_unseen.mean < min(lost, 1) / 2:
            return None
        no_case = np.where(cells.possible, 0.0, np.nan)
        vanished = max(self._evidence_of_share(usual, no_case) for usual in gone.values())
        appeared = self._evidence_of_share(usually_unseen, unseen)
        if vanished < 3 or vanished + appeared <= self.enough:
            return None
        new = pd.unique(cells.categories[cells.unseen])
        words = f"no case has {listed(gone)} any more, and {share:.0%} have {listed(new)}"
        return _Sign(f"{words}, which training did not", unseen == 1)

    def _evidence_of_share(self, usual: _Usual, values: np.ndarray) -> float:
        return usual.evidence(values, self.groups, is_share=True)

    def _has_halved(self, usual: _Usual, values: np.ndarray) -> bool:
        clear = self._evidence_of_share(usual, values) > self.enough
        return bool(clear and np.nanmean(values) < usual.mean / 2)


def _log_quantiles(numbers: np.ndarray) -> np.ndarray:
    return np.quantile(np.log(np.abs(numbers[numbers != 0])), QUANTILES)


def _distance(numbers: np.ndarray, quantiles: Sequence[float]) -> float:
    """Kolmogorov's distance. Numbers within a tenth of a quantile count as equal to it."""
    ordered = np.sort(numbers)
    slack = np.abs(quantiles) / 10
    below = np.searchsorted(ordered, quantiles - slack, "left") / len(ordered)
    upto = np.searchsorted(ordered, quantiles + slack, "right") / len(ordered)
    return float(np.maximum(below - QUANTILES, QUANTILES - upto).max())
