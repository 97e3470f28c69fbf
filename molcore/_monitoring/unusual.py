"""Whether a single case is unlike training: in a number, a category, a text or a picture."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from molcore._data.cases import Cases
from molcore._data.findings import FeatureTable, Segments
from molcore._data.splits import group_codes, group_folds
from molcore._monitoring.measures import TREND, UNFAMILIAR, Fitted
from molcore._storage import stored

if TYPE_CHECKING:
    from molcore._encoding.view import ViewEncoder

DEFAULT_SHARE = 0.01
FOLDS = 5
MOST_KNOTS = 1_000
NEIGHBOURS = 3
NEW = 1e300
"""The strangeness of a kind of value that training never had, which outranks any distance."""


class Learned(NamedTuple):
    """What is `usual`, the `cut` above which a case is not, and the training cases so `marked`."""

    usual: list[Usual]
    cut: float
    marked: np.ndarray


def learn_usual(
    encoders: Mapping[str, ViewEncoder], cases: Cases, share: float, rng: np.random.Generator
) -> Learned:
    """Learn what is usual, such that about `share` of cases like these are not.

    Each fold is measured against the others, as new cases will be against all.
    """
    folds = group_folds(group_codes(cases.groups, len(cases)), FOLDS, rng)
    folds = folds or group_folds(np.arange(len(cases)), FOLDS, rng)
    strangeness = np.zeros(len(cases))
    usual = []
    with_new_values = []  # for each of `usual`, the cases with a value that no other fold has
    for view, encoder in encoders.items():
        case = cases.case_index(view)
        parts = [np.isin(case, test) for _, test in folds]
        table = _held_out_measures(encoder, cases.findings(view), parts)
        for place, (key, values) in enumerate(table.items()):
            distance = np.zeros(len(case))
            new = np.zeros(len(case), dtype=bool)
            for part in parts:
                of_others = Usual.of(view, place, key, values, rows=~part)
                distance[part], new[part] = of_others.compare(values[part])
            Segments(case).merge_into(strangeness, np.maximum, distance)
            usual.append(Usual.of(view, place, key, values, rows=slice(None)))
            with_new_values.append(np.unique(case[new]))

    # A column in which new values are everyday, such as a street, would mark too many cases.
    # So new values may use up half of the marks, and the columns with fewest come first.
    n_allowed = max(int(share * (len(cases) + 1)) - 1, 0)
    marked = np.zeros(len(cases), dtype=bool)
    for i in np.argsort(list(map(len, with_new_values)), kind="stable"):
        usual[i].watched = bool(marked.sum() + len(with_new_values[i]) <= (n_allowed + 1) // 2)
        if usual[i].watched:
            marked[with_new_values[i]] = True
    cut = float(np.sort(np.where(marked, NEW, strangeness))[-1 - n_allowed])
    return Learned(usual, cut, marked | (strangeness > cut))


def unusual_features(
    encoders: Mapping[str, ViewEncoder], usual: Sequence[Usual], cut: float, cases: Cases
) -> np.ndarray:
    """For each case None, or the feature in which it is most unlike training."""
    tables = {
        view: _measures(encoder, cases.features(view))
        for view, encoder in encoders.items()
        if len(cases.case_index(view))
    }
    worst = np.full(len(cases), cut)
    names = np.full(len(cases), None)
    for measure in usual:
        if measure.view not in tables:
            continue
        distance, new = measure.compare(tables[measure.view].iloc[:, measure.place])
        strangeness = np.where(new & measure.watched, NEW, distance)
        case = cases.case_index(measure.view)
        beyond = strangeness > worst[case]
        np.maximum.at(worst, case[beyond], strangeness[beyond])
        names[case[beyond]] = measure.column
    return names


def unusual_among(
    cases: Cases, model: Fitted, training: Cases, rng: np.random.Generator
) -> np.ndarray:
    """The column that `Unusual()` would add for `cases`, had the model been given that decision."""
    learned = learn_usual(model.encoders_, training, DEFAULT_SHARE, rng)
    return unusual_features(model.encoders_, learned.usual, learned.cut, cases)


def _measures(encoder: ViewEncoder, table: FeatureTable | pd.DataFrame) -> pd.DataFrame:
    """A row per finding, and a column per (feature, aspect), less the trend of dates."""
    found = encoder.measures(table)
    lasting = [place for place, (_, aspect) in enumerate(found.columns) if aspect != TREND]
    return found.iloc[:, lasting]


def _held_out_measures(
    encoder: ViewEncoder, table: pd.DataFrame, parts: Sequence[np.ndarray]
) -> pd.DataFrame:
    """The measures of training findings, as they would be if each part had not been trained on.

    Text always looks familiar to the vocabulary that was made from it. `parts` are masks.
    """
    found = _measures(encoder, table).copy()
    for place, (column, aspect) in enumerate(found.columns):
        for part in parts:
            if aspect == UNFAMILIAR and part.any() and not part.all():
                cells = table[column]
                found.iloc[part, place] = encoder.unfamiliarity(cells[~part], cells[part])
    return found


@stored("usual-values")
@dataclass
class Usual:
    """What one measure of one view's findings was like in training.

    Attributes
    ----------
    place : its position among the view's measures.
    names : the categories that occurred; None for a number.
    knots : evenly spaced quantiles of a number.
    unit : the width of the bulk of a number's values, over the number of knots.
    floor : values below this are as usual as it is.
    empty : whether it was ever empty.
    watched : whether a value of a kind that never occurred marks a case.
    """

    view: str
    place: int
    column: str
    names: list[str] | None
    knots: np.ndarray
    unit: float
    floor: float | None
    empty: bool
    watched: bool = True

    @classmethod
    def of(
        cls,
        view: str,
        place: int,
        key: tuple[Hashable, str],
        values: pd.Series,
        rows: np.ndarray | slice,
    ) -> Usual:
        """Of some `rows` of the training values, in the unit that all of them would have."""
        column, aspect = key
        known = values[rows].dropna()
        names, knots, unit, floor = None, np.empty(0), 0.0, None
        if known.empty or values.dtype.kind not in "iufb":
            names = [str(name) for name in known.unique()]
        else:
            knots = _knots(known.to_numpy(float))
            unit = _width_of_bulk(knots) / min(int(values.count()), MOST_KNOTS)
            if aspect == UNFAMILIAR:  # more familiar than most is not strange
                floor = float(np.median(knots))
        empty = len(known) < len(values[rows])
        return cls(view, place, str(column), names, knots, unit, floor, empty)

    def compare(self, values: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """How thinly training covers each value, and whether it never had one of that kind.

        The first is the inverse of a density: the distance to the third nearest knot, in units.
        """
        empty = values.isna().to_numpy()
        newly_empty = empty & (not self.empty)
        if self.names is not None:
            unseen = ~empty & ~values.astype(str).isin(self.names).to_numpy()
            return np.zeros(len(values)), newly_empty | unseen
        x = np.where(empty, self.knots[0], values.to_numpy(float, na_value=np.nan))
        if self.floor is not None:
            x = np.maximum(x, self.floor)
        if not self.unit:  # it was constant
            return np.zeros(len(values)), newly_empty | (x != self.knots[0])
        k = min(NEIGHBOURS, len(self.knots))
        padded = np.pad(self.knots, k, constant_values=np.inf)
        near = padded[np.searchsorted(self.knots, x)[:, None] + np.arange(2 * k)]
        with np.errstate(over="ignore"):
            distance = np.sort(np.abs(near - x[:, None]), axis=1)[:, k - 1] / self.unit
        return np.where(empty, 0.0, np.minimum(distance, NEW / 2)), newly_empty


def _knots(numbers: np.ndarray) -> np.ndarray:
    places = np.linspace(0, len(numbers) - 1, min(len(numbers), MOST_KNOTS))
    return np.sort(numbers)[places.round().astype(int)]


def _width_of_bulk(knots: np.ndarray) -> float:
    """The width of the middle half, or of a wider part where nearly all values are the same."""
    widths = np.diff(np.quantile(knots, [[0.25, 0.75], [0.05, 0.95], [0, 1]])).ravel()
    return float(next(iter(widths[widths > 0]), 0.0))
