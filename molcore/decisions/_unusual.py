"""The decision `unusual`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from molcore._assessment import Assessment
from molcore._data.cases import Cases
from molcore._data.findings import Segments
from molcore._data.splits import group_codes, group_folds
from molcore._monitoring.measures import UNFAMILIAR, held_out_measures, measures
from molcore._storage.kinds import stored
from molcore.decisions._base import Column, Decision, Evidence, Promise, marked, require_share

FOLDS = 5
MOST_KNOTS = 1_000
NEIGHBOURS = 3
NEW = 1e300
"""The strangeness of a kind of value that training never had, which outranks any distance."""


@dataclass(kw_only=True)
class Unusual(Decision):
    """Adds the column `unusual`: the feature in which a case is unlike training, or None.

    A finding is unlike training if it has a number where training had few, a category or an empty
    cell that training never had, or unfamiliar text or an unfamiliar picture.

    Parameters
    ----------
    share : float
        About this share of cases like those of training are marked, and on average no more.
    """

    key = "unusual"
    columns = (Column("unusual", "text", "The feature in which the case is unlike training."),)

    share: float = 0.01
    encoders_: dict[str, Any] = field(init=False, repr=False, compare=False)
    usual_: list[Usual] = field(init=False, repr=False, compare=False)
    cut_: float = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        require_share(self.share, "share")

    def calibrate(self, evidence: Evidence) -> None:
        evidence.unusual = self._learn(evidence.model, evidence.cases, evidence.rng)

    def _learn(self, model: Any, cases: Cases, rng: np.random.Generator) -> np.ndarray:
        """Measures each fold against the others, as new cases will be. Returns those it marks."""
        self.encoders_ = model.encoders_
        folds = group_folds(group_codes(cases.groups, len(cases)), FOLDS, rng)
        folds = folds or group_folds(np.arange(len(cases)), FOLDS, rng)
        worst, novel, self.usual_ = np.zeros(len(cases)), [], []
        for view, encoder in self.encoders_.items():
            owner = cases.case_index(view)
            parts = [np.isin(owner, test) for _, test in folds]
            table = held_out_measures(encoder, cases, view, parts)
            for place, (key, values) in enumerate(table.items()):
                distance, new = np.zeros(len(owner)), np.zeros(len(owner), bool)
                for part in parts:
                    usual = Usual.of(view, place, key, values, ~part)
                    distance[part], new[part] = usual.compare(values[part])
                Segments(owner).merge_into(worst, np.maximum, distance)
                novel.append(np.unique(owner[new]))
                self.usual_.append(Usual.of(view, place, key, values, slice(None)))
        # A column in which new values are everyday, such as a street, would mark too many cases.
        allowed = max(int(self.share * (len(cases) + 1)) - 1, 0)
        chosen = np.zeros(len(cases), bool)
        for i in np.argsort(list(map(len, novel)), kind="stable"):
            self.usual_[i].watched = bool(chosen.sum() + len(novel[i]) <= (allowed + 1) // 2)
            chosen[novel[i]] |= self.usual_[i].watched
        self.cut_ = float(np.sort(np.where(chosen, NEW, worst))[-1 - allowed])
        return chosen | (worst > self.cut_)

    def features(self, cases: Cases) -> np.ndarray:
        """For each case None, or the feature in which it is most unlike training."""
        tables = {
            view: measures(encoder, cases.findings(view))
            for view, encoder in self.encoders_.items()
            if len(cases.case_index(view))
        }
        worst, names = np.full(len(cases), self.cut_), np.full(len(cases), None)
        for usual in self.usual_:
            if usual.view in tables:
                distance, new = usual.compare(tables[usual.view].iloc[:, usual.place])
                strangeness = np.where(new & usual.watched, NEW, distance)
                owner = cases.case_index(usual.view)
                beyond = strangeness > worst[owner]
                np.maximum.at(worst, owner[beyond], strangeness[beyond])
                names[owner[beyond]] = usual.column
        return names

    def apply(self, result: Assessment) -> Assessment:
        features = self.features(result.subject)
        return replace(result, decisions=result.decisions | {"unusual": features})

    def describe(self, row: Mapping[str, Any]) -> str | None:
        return row["unusual"] and f"{row['unusual']} is unlike training, so distrust the grade"

    def promise(self, result: Assessment, truth: np.ndarray) -> Promise:
        return Promise(
            "cases marked as unusual",
            self.share,
            among=np.ones(len(truth), bool),
            failures=marked(result, "unusual"),
            binding=False,
            if_broken="More: they are unlike training",
        )

    def unlike_training(self, result: Assessment) -> np.ndarray:
        return np.asarray(result.decisions["unusual"])


def unusual_among(
    cases: Cases, model: Any, training: Cases, rng: np.random.Generator
) -> np.ndarray:
    """The column that `Unusual()` would add for `cases`, had the model been given that decision."""
    decision = Unusual()
    decision._learn(model, training, rng)
    return decision.features(cases)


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
    def of(cls, view: str, place: int, key: Any, values: pd.Series, rows: Any) -> Usual:
        """Of some `rows` of the training values, in the unit that all of them would have."""
        known, where = values[rows].dropna(), (view, place, str(key[0]))
        empty = len(known) < len(values[rows])
        if known.empty or values.dtype.kind not in "iufb":
            names = [str(name) for name in known.unique()]
            return cls(*where, names, np.empty(0), 0.0, None, empty)
        numbers = np.sort(known.to_numpy(float))
        places = np.linspace(0, len(numbers) - 1, min(len(numbers), MOST_KNOTS))
        knots = numbers[places.round().astype(int)]
        # The middle half, or a wider part where nearly all values are the same.
        widths = np.diff(np.quantile(knots, [[0.25, 0.75], [0.05, 0.95], [0, 1]])).ravel()
        unit = float(next(iter(widths[widths > 0]), 0.0)) / min(int(values.count()), MOST_KNOTS)
        floor = float(np.median(knots)) if key[1] == UNFAMILIAR else None
        return cls(*where, None, knots, unit, floor, empty)

    def compare(self, values: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """How thinly training covers each value, and whether it never had one of that kind.

        The first is the inverse of a density: the distance to the third nearest knot, in units.
        """
        empty, none = values.isna().to_numpy(), np.zeros(len(values))
        lacking = empty & (not self.empty)
        if self.names is not None:
            return none, lacking | (~empty & ~values.astype(str).isin(self.names).to_numpy())
        x = np.where(empty, self.knots[0], values.to_numpy(float, na_value=np.nan))
        x = x if self.floor is None else np.maximum(x, self.floor)
        if not self.unit:
            return none, lacking | (x != self.knots[0])
        k = min(NEIGHBOURS, len(self.knots))
        padded = np.pad(self.knots, k, constant_values=np.inf)
        near = padded[np.searchsorted(self.knots, x)[:, None] + np.arange(2 * k)]
        with np.errstate(over="ignore"):
            reach = np.sort(np.abs(near - x[:, None]), axis=1)[:, k - 1] / self.unit
            return np.where(empty, 0.0, np.minimum(reach, NEW / 2)), lacking
