"""What a model expects of new cases, and evidence that a batch was recorded in another way.

Drift says that cases differ. These checks look only for changes of recording, which make grades
wrong: a column gone empty, another unit, a renamed category, times of day gone. A new site or a
slow trend shows none of those patterns. docs/checks.md gives the thresholds.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy  # its modules load when first used, and validating data uses none

from molcore._data.cases import IN_REACH, Cases
from molcore._data.splits import group_codes
from molcore._errors import listed
from molcore._monitoring.measures import TREND

FEWEST_CASES = 5
FALSE_ALARMS = 1e-3
"""A bound on the chance of any surprise in a sound batch, shared among the columns."""
RUN = 30
"""So many neighbouring training cases show how much one day's or one place's batch may differ."""
LEAST_FACTOR = 1.5
COMMON, MOST_COMMON = 0.02, 20
QUANTILES = (np.arange(50) + 0.5) / 50


class Surprise(NamedTuple):
    """`evidence` may quote values of the column. `cases` is a mask of those that it concerns."""

    code: str
    column: str
    evidence: str
    cases: np.ndarray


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
        known = ~np.isnan(values)
        own, runs = values[known], np.arange(known.sum()) // RUN
        in_runs = max(_correlation(values[order][known[order]], runs) for order in orders)
        sizes = np.bincount(groups[known])
        figures = (sizes**2).sum() / len(own), _correlation(own, groups[known]), in_runs
        return cls(float(own.mean()), float(own.var()), len(own), *map(float, figures))

    def evidence(self, values: np.ndarray, groups: np.ndarray | None, share: bool) -> float:
        """Minus the log of Chernoff's bound on the chance of so far-off a mean in a sound batch."""
        known = ~np.isnan(values)
        if not (n := known.sum()):
            return 0.0
        size = min(n, self.group_size)
        size = size if groups is None else (np.bincount(groups[known]) ** 2).sum() / n
        # A sensor fails at one site, but a season moves the numbers of all sites together.
        together = size / n if share and self.group_size >= RUN else 1
        batch = (1 + (size - 1) * self.in_groups) / n + self.in_runs * together
        independent = 1 / (batch + (1 + (self.group_size - 1) * self.in_groups) / self.n)
        mean = values[known].mean()
        if not share:
            return float(independent * (mean - self.mean) ** 2 / 2 / max(self.variance, 1e-12))
        usual = (self.mean * self.n + 0.5) / (self.n + 1)
        return float(
            independent * scipy.special.rel_entr([mean, 1 - mean], [usual, 1 - usual]).sum()
        )


def _correlation(values: np.ndarray, blocks: np.ndarray) -> float:
    """Within blocks, by an analysis of variance; less what chance alone could give."""
    sizes, n = np.bincount(blocks), len(values)
    totals, sizes = np.bincount(blocks, values - values.mean())[sizes > 0], sizes[sizes > 0]
    if len(sizes) in (1, n) or not (variance := values.var()):
        return 0.0
    excess = (totals**2 / sizes).sum() / (len(sizes) - 1) / variance - 1
    return float(np.clip((excess - 2 * (2 / len(sizes)) ** 0.5) / (n / len(sizes) - 1), 0, 1))


@dataclass(frozen=True)
class _Cells:
    """One column's filled cells in all views. `case` has the position of each cell's case."""

    n_cases: int
    case: np.ndarray
    measures: dict[str, np.ndarray]
    unseen: np.ndarray
    possible: np.ndarray  # marks the cases that could have a cell, as a thing's first cannot

    def has(self, chosen: Any = slice(None)) -> np.ndarray:
        """1 for each case that has one of the chosen cells, and 0 for the others that could."""
        found = np.bincount(self.case[chosen], minlength=self.n_cases) > 0
        return np.where(self.possible, found, np.nan)

    def mean(self, values: np.ndarray, chosen: Any = slice(None)) -> np.ndarray:
        """Each case's mean of `values`, which belong to the chosen cells; NaN if it has none."""
        counts = np.bincount(self.case[chosen], minlength=self.n_cases)
        return np.bincount(self.case[chosen], values, self.n_cases) / np.where(
            counts, counts, np.nan
        )

    @property
    def numbers(self) -> np.ndarray | None:
        values = self.measures.get("")
        return values if values is not None and values.dtype.kind == "f" else None

    @property
    def categories(self) -> np.ndarray | None:
        return self.measures.get("") if self.numbers is None else None

    @property
    def timed(self) -> np.ndarray:
        return self.mean(self.measures[TREND] % 1 > 0)

    def sizes(self, usual_logs: Sequence[float]) -> dict[str, np.ndarray]:
        """Each case's order of magnitude, and its place among those of training."""
        nonzero = self.measures[""] != 0
        logs = np.log(np.abs(self.measures[""][nonzero]))
        places = np.searchsorted(usual_logs, logs) + np.searchsorted(usual_logs, logs, "right")
        return {"log": self.mean(logs, nonzero), "place": self.mean(places, nonzero)}


def _columns(model: Any, cases: Cases) -> dict[str, _Cells]:
    found: dict[str, list[tuple[np.ndarray, dict[str, np.ndarray], np.ndarray]]] = {}
    possible: dict[str, np.ndarray] = {}
    for view, encoder in model.encoders_.items():
        table, owners = cases.findings(view), cases.case_index(view)
        in_reach = cases.extras.get(IN_REACH.format(view))
        for column, kind in encoder.types.items():
            could = possible.setdefault(str(column), np.zeros(len(cases), bool))
            could[slice(None) if in_reach is None else in_reach.index] = True
            values, unseen = kind.values(table[column]), np.zeros(len(table), bool)
            filled, plain = ~kind.is_empty(values), kind.display == "value"
            for doubt in kind.doubts(values) if plain else ():
                unseen |= doubt.code == "new-category" and doubt.rows
            measures = kind.measures(values) if plain else {}
            own = {k: np.asarray(measures[k])[filled] for k in ("", TREND) if k in measures}
            found.setdefault(str(column), []).append((owners[filled], own, unseen[filled]))
    columns = {}
    for name, parts in found.items():
        owners, measures, unseen = zip(*parts, strict=True)
        shared = [aspect for aspect in measures[0] if all(aspect in own for own in measures)]
        joined = {aspect: np.concatenate([own[aspect] for own in measures]) for aspect in shared}
        case, unseen = np.concatenate(owners), np.concatenate(unseen)
        if possible[name].any():
            columns[name] = _Cells(len(cases), case, joined, unseen, possible[name])
    return columns


def expectations(model: Any, cases: Cases, periods: np.ndarray | None = None) -> dict[str, Any]:
    """What `surprises` needs to know of the cases that a model learned from, as JSON values."""
    columns, groups = _columns(model, cases), group_codes(cases.groups, len(cases))
    times = [c.mean(c.measures[TREND]) for c in columns.values() if TREND in c.measures][:1]
    times += [] if periods is None else [periods]
    orders = [np.arange(len(cases)), *(np.argsort(each, kind="stable") for each in times)]

    def usual(values: np.ndarray) -> _Usual:
        return _Usual.of(values, groups, orders)

    expected: dict[str, Any] = {}
    for name, cells in columns.items():
        own: dict[str, Any] = {"filled": usual(cells.has())}
        expected[name] = own
        if not len(cells.case):
            continue
        if TREND in cells.measures:
            own["timed"] = usual(cells.timed)
        elif (numbers := cells.numbers) is not None and len(np.unique(numbers)) > 5:
            own["quantiles"] = np.quantile(numbers, QUANTILES).tolist()
            own["logs"] = np.quantile(np.log(np.abs(numbers[numbers != 0])), QUANTILES).tolist()
            own |= {key: usual(values) for key, values in cells.sizes(own["logs"]).items()}
        elif cells.categories is not None:
            codes, names = pd.factorize(cells.categories)
            shares = np.bincount(codes) / len(codes)
            common = [c for c in np.argsort(-shares)[:MOST_COMMON] if shares[c] >= COMMON]
            own["common"] = {str(names[c]): usual(cells.has(codes == c)) for c in common}
            # A value that only one group has would have been unseen without that group.
            holders = pd.Series(groups[cells.case]).groupby(codes).nunique().to_numpy()
            own["unseen"] = usual(cells.has(holders[codes] == 1))
    return expected


def surprises(expected: Mapping[str, Any], model: Any, cases: Cases) -> Iterator[Surprise]:
    """The signs that `cases` were recorded otherwise than those that `expected` was made from."""
    if len(cases) < FEWEST_CASES or not expected:
        return
    groups = None if cases.groups is None else group_codes(cases.groups, len(cases))
    batch = _Batch(groups, np.log(len(expected) / FALSE_ALARMS))
    for name, cells in _columns(model, cases).items():
        for code, check in _CHECKS.items() if name in expected else ():
            if found := check(batch, cells, expected[name]):
                yield Surprise(code, name, *found)
                break


_Found = tuple[str, np.ndarray] | None


@dataclass(frozen=True)
class _Batch:
    groups: np.ndarray | None
    enough: float

    def evidence(self, usual: Sequence[Any], values: np.ndarray, share: bool = True) -> float:
        return _Usual(*usual).evidence(values, self.groups, share)

    def _has_halved(self, usual: Sequence[Any], values: np.ndarray) -> bool:
        return self.evidence(usual, values) > self.enough and np.nanmean(values) < usual[0] / 2

    def gone_empty(self, cells: _Cells, expected: Mapping[str, Any]) -> _Found:
        if not self._has_halved(usual := expected["filled"], filled := cells.has()):
            return None
        shares = f"{np.nanmean(filled):.0%} of the cases have a value, against {usual[0]:.0%}"
        return f"{shares} in training", filled == 0

    def times_gone(self, cells: _Cells, expected: Mapping[str, Any]) -> _Found:
        if not (usual := expected.get("timed")) or not self._has_halved(usual, cells.timed):
            return None
        shares = f"{np.nanmean(cells.timed):.0%} of the dates have a time of day"
        return f"{shares}, against {usual[0]:.0%} in training", cells.timed < 1

    def other_unit(self, cells: _Cells, expected: Mapping[str, Any]) -> _Found:
        """The numbers are far from those of training, and one factor would bring them back."""
        if "logs" not in expected or (numbers := cells.numbers) is None or not numbers.any():
            return None
        sizes = cells.sizes(expected["logs"])
        if max(self.evidence(expected[k], sizes[k], share=False) for k in sizes) <= self.enough:
            return None
        logs = np.quantile(np.log(np.abs(numbers[numbers != 0])), QUANTILES)
        factor = float(np.exp((logs - expected["logs"])[10:].mean()))
        before, after = (_distance(x, expected["quantiles"]) for x in (numbers, numbers / factor))
        if 1 / LEAST_FACTOR < factor < LEAST_FACTOR or after > before / 2.5 + len(numbers) ** -0.5:
            return None
        size = f"{factor:.3g} times" if factor > 1 else f"1/{1 / factor:.3g} of"
        return f"the numbers are about {size} those of training", cells.has() == 1

    def replaced(self, cells: _Cells, expected: Mapping[str, Any]) -> _Found:
        """Common categories are gone, and about as many cases have unseen ones."""
        if "common" not in expected or cells.categories is None or not cells.unseen.any():
            return None
        present, new = set(cells.categories), pd.unique(cells.categories[cells.unseen])
        gone = {name: usual for name, usual in expected["common"].items() if name not in present}
        unseen, none = cells.has(cells.unseen), 0 * cells.has()
        share = np.nanmean(unseen)
        excess, lost = share - expected["unseen"][0], sum(u[0] for u in gone.values())
        if not gone or excess < min(lost, 1) / 2 or (len(present) == 1 and len(gone) > 1):
            return None  # the last is a batch from one new place
        vanished = max(self.evidence(usual, none) for usual in gone.values())
        if vanished < 3 or vanished + self.evidence(expected["unseen"], unseen) <= self.enough:
            return None
        words = f"no case has {listed(gone)} any more, and {share:.0%} have {listed(new)}"
        return f"{words}, which training did not", unseen == 1


def _distance(numbers: np.ndarray, quantiles: Sequence[float]) -> float:
    """Kolmogorov's distance. Numbers within a tenth of a quantile count as equal to it."""
    ordered, slack = np.sort(numbers), np.abs(quantiles) / 10
    below = np.searchsorted(ordered, quantiles - slack, "left") / len(ordered)
    upto = np.searchsorted(ordered, quantiles + slack, "right") / len(ordered)
    return float(np.maximum(below - QUANTILES, QUANTILES - upto).max())


_CHECKS = {
    "column-empty": _Batch.gone_empty,
    "times-gone": _Batch.times_gone,
    "unit-change": _Batch.other_unit,
    "category-replaced": _Batch.replaced,
}
