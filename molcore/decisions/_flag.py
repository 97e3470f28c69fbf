"""The decision `flag`: which cases to inspect."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from molcore._assessment import Assessment
from molcore._data.cases import Cases
from molcore._data.scale import UNKNOWN
from molcore._data.splits import group_codes
from molcore._privacy import common_values
from molcore._spelling import category_key
from molcore._statistics import ConformalCut, conformal_cut, has_few_groups
from molcore.decisions._base import (
    Column,
    Decision,
    Evidence,
    Promise,
    Row,
    Score,
    Selection,
    doubtful,
    marked,
    require_share,
)
from molcore.decisions._unusual import Unusual
from molcore.errors import MolError, did_you_mean, listed, warn

DECIMALS = 10
"""Risks are rounded, so that equal ones tie whatever batch they are predicted in."""
EMPTY = "empty"
"""The name of the value of a case that has none in the column `within`."""


@dataclass(kw_only=True)
class Flag(Decision):
    """Adds the columns `risk`, the chance that a case is severe, and `flag`: whether to inspect it.

    Cases that `Unusual` marks, and those on which the model cannot be trusted, are flagged too.
    Under `miss_rate`, so is every case with a severe grade. A case with no grade has an empty flag.

    Parameters
    ----------
    at_least : a grade
        The least severe grade that counts as severe.
    miss_rate : float, optional
        On average, at most this share of severe cases like those of training go unflagged.
    share : float, optional
        In its place: flag the riskiest cases, on average at most this share of all.
    within : str, optional
        A column. `miss_rate` then also holds for each of its values. A case has every value that
        one of its findings has. Values with too few severe cases are pooled.

    Attributes
    ----------
    rank_ : int
        The place of `at_least` on the scale, from 0.
    threshold_ : float
        A case is flagged if its risk is at least this. Under `within`, it is for the pooled values.
    thresholds_ : dict, or None
        Under `within`, the same for each of the other values. A case takes the lowest of its own.
    names_ : dict, or None
        The names of those of these values that may be shown, by their keys in `thresholds_`.
    by_grade_ : bool
        Whether a case with a severe grade is flagged whatever its risk.
    guard_ : Unusual, or None
        If the severe cases of training came from few groups, this flags cases unlike training.
    """

    key = "flag"
    columns = (
        Column("risk", "probability", "The chance that the case is severe."),
        Column("flag", "boolean", "Whether to inspect the case. Empty if it has no grade."),
    )
    score_labels: ClassVar = {
        "flagged_share": Score("Flagged", is_share=True),
        "miss_rate": Score("Severe missed", is_share=True),
    }

    at_least: Any
    miss_rate: float | None = None
    share: float | None = None
    within: str | None = None
    rank_: int = field(init=False, repr=False, compare=False)
    threshold_: float = field(init=False, repr=False, compare=False)
    by_grade_: bool = field(init=False, repr=False, compare=False)
    thresholds_: dict[str, float] | None = field(
        default=None, init=False, repr=False, compare=False
    )
    guard_: Unusual | None = field(default=None, init=False, repr=False, compare=False)
    names_: dict[str, str] | None = field(default=None, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if (self.miss_rate is None) == (self.share is None):
            raise MolError("give either `miss_rate` or `share`")
        name = "share" if self.miss_rate is None else "miss_rate"
        require_share(getattr(self, name), name)
        if self.within is not None and self.miss_rate is None:
            raise MolError("`within` goes with `miss_rate`, and not with `share`")

    def needs(self) -> list[str]:
        return [] if self.within is None else [self.within]

    def check(self, scale: np.ndarray) -> None:
        if _rank_of(self.at_least, scale) == 0:
            raise MolError(f"every case is at least {self.at_least!r}; name a more severe grade")

    def calibrate(self, evidence: Evidence) -> None:
        held = evidence.held_out
        scale = evidence.model.classes_
        self.rank_ = _rank_of(self.at_least, scale)
        self.by_grade_ = self.miss_rate is not None
        severe = held.truth >= self.rank_
        if self.by_grade_ and evidence.unusual is None and has_few_groups(held.groups[severe]):
            # A few groups say little of the next one, which may lie where none of them did.
            self.guard_ = Unusual()
            self.guard_.calibrate(evidence)

        risk = self._risk(held.proba)
        if evidence.unusual is not None:
            risk[evidence.unusual[held.rows]] = 1.0  # they are flagged anyway
        if self.share is not None:
            self._limit_share(risk, held.groups, self.share)
        elif self.miss_rate is not None:
            self._limit_misses(
                evidence.cases[held.rows[severe]],
                risk=risk[severe],
                groups=held.groups[severe],
                rate=self.miss_rate,
                described=f"cases graded {scale[self.rank_]} or worse",
            )
        if self.within is not None:
            names = _common_names(evidence.cases, self.within)
            self.names_ = {key: names[key] for key in self.thresholds_ or () if key in names}

    def apply(self, result: Assessment) -> Assessment:
        risk = self._risk(result.proba)
        flag = (risk >= self._thresholds(result.subject)) | _distrusted(result)
        if self.by_grade_:
            flag |= result.ranks >= self.rank_
        if self.guard_ is not None:
            flag |= pd.notna(self.guard_.features(result.subject))
        flags = pd.arrays.BooleanArray(flag, mask=~flag & (result.ranks == UNKNOWN))
        return replace(result, decisions=result.decisions | {"risk": risk, "flag": flags})

    @property
    def named_thresholds(self) -> dict[str, float]:
        """Those of `thresholds_` whose values may be shown, by name. An empty cell has ""."""
        thresholds = self.thresholds_ or {}
        return {key and name: thresholds[key] for key, name in (self.names_ or {}).items()}

    @property
    def threshold_of_unnamed(self) -> float:
        """The lowest threshold of any other value, which misses no case that the model flags."""
        thresholds = self.thresholds_ or {}
        unnamed = thresholds.keys() - (self.names_ or {}).keys()
        return min([self.threshold_, *(thresholds[key] for key in unnamed)])

    def at_threshold(self, threshold: float) -> Flag:
        """A flag that has this threshold for all cases, and reads only grades and probabilities."""
        flag = replace(self, within=None)
        flag.rank_, flag.by_grade_, flag.threshold_ = self.rank_, self.by_grade_, threshold
        return flag

    def describe(self, row: Row) -> str | None:
        if row["risk"] is None:
            return None
        return f"{'yes' if row['flag'] else 'no'}, at a risk of {row['risk']:.1%}"

    def selection(self, result: Assessment) -> Selection:
        return Selection(self.rank_, picked=_flagged(result), first=_distrusted(result))

    def scores(self, result: Assessment, truth: np.ndarray) -> dict[str, float]:
        flagged = _flagged(result)
        severe = truth >= self.rank_
        scores = {"flagged_share": float(flagged.mean())}
        if severe.any():
            scores["miss_rate"] = float((~flagged[severe]).mean())
        return scores

    def promise(self, result: Assessment, truth: np.ndarray) -> Promise:
        flagged = _flagged(result)
        severe = truth >= self.rank_
        missed = f"cases graded {result.scale[self.rank_]} or worse that are not flagged"
        if self.miss_rate is not None:
            return Promise(
                missed,
                allowed=self.miss_rate,
                among=severe,
                failures=~flagged,
                price=flagged,
                price_words="share of cases flagged",
                parts=self._parts(result.subject),
            )
        return Promise(
            "cases flagged",
            allowed=self.share or 0,
            among=np.ones(len(truth), bool),
            failures=flagged,
            price=(severe & ~flagged) / (severe.mean() or 1),
            price_words=f"share of {missed}",
        )

    def _risk(self, proba: np.ndarray) -> np.ndarray:
        return np.minimum(proba[:, self.rank_ :].sum(axis=1), 1.0).round(DECIMALS)

    def _limit_share(self, risk: np.ndarray, groups: np.ndarray, share: float) -> None:
        """Set the threshold just above the cut that at most `share` of the risks exceed."""
        cut = conformal_cut(risk, groups, share)
        self.threshold_ = min(cut.value, 1.0) + 10.0**-DECIMALS / 2
        if not cut.exists:
            warn(
                "too-few-to-promise",
                f"Flagging a share of {share:g} {cut.shortage('graded cases')}. "
                "So no risk is flagged.",
            )
            return
        flagged_share = (risk >= self.threshold_).mean()
        if flagged_share < share / 2:
            warn(
                "tied-risks",
                f"Only about {flagged_share:.1%} of cases are flagged, where {share:.1%} may be: "
                "the next riskiest are too many to add, and their risks are alike.",
            )

    def _limit_misses(
        self, severe: Cases, *, risk: np.ndarray, groups: np.ndarray, rate: float, described: str
    ) -> None:
        """Set the thresholds that miss at most `rate` of these severe cases, `described` so."""
        pooled = np.ones(len(risk), bool)
        everyone = "every case"
        if self.within is not None:
            pooled = self._cut_each_value(memberships(severe, self.within), risk, groups, rate)
            described += f" among the rare values of {self.within!r}"
            everyone = "every case with a rare or new value"

        cut = conformal_cut(-risk[pooled], groups[pooled], rate)
        self.threshold_ = _as_threshold(cut)
        if not cut.exists and (pooled.any() or not self.thresholds_):
            warn(
                "too-few-to-promise",
                f"A miss rate of {rate:g} {cut.shortage(described)}. So {everyone} is flagged.",
            )
        if self.thresholds_:
            # Where cases have several values, the promise for each does not imply that for all.
            excess = max(conformal_cut(self._thresholds(severe) - risk, groups, rate).value, 0)
            self.threshold_ = max(self.threshold_ - excess, 0)
            self.thresholds_ = {
                key: max(threshold - excess, 0) for key, threshold in self.thresholds_.items()
            }

    def _cut_each_value(
        self, members: pd.DataFrame, risk: np.ndarray, groups: np.ndarray, rate: float
    ) -> np.ndarray:
        """Set `thresholds_`. Returns a mask of the cases with a value that is too rare for one."""
        self.thresholds_ = {}
        pooled = np.zeros(len(risk), bool)
        rare_values = []
        for key, with_value in members.groupby("key"):
            rows = with_value["case"].to_numpy()
            cut = conformal_cut(-risk[rows], groups[rows], rate)
            if cut.exists:
                self.thresholds_[str(key)] = _as_threshold(cut)
            else:
                pooled[rows] = True
                rare_values.append(with_value["name"].iloc[0])
        if rare_values:
            warn(
                "pooled-values",
                f"{len(rare_values):,} of the values of {self.within!r} have too few severe cases "
                "for a promise of their own, so the miss rate holds for them together.",
                private=f"They are {listed(rare_values)}.",
            )
        return pooled

    def _thresholds(self, cases: Cases) -> float | np.ndarray:
        """One for all cases or, under `within`, one for each."""
        if self.within is None:
            return self.threshold_
        members = memberships(cases, self.within)
        of_value = members["key"].map(self.thresholds_).astype(float).fillna(self.threshold_)
        return np.asarray(of_value.groupby(members["case"]).min())

    def _parts(self, cases: Cases) -> dict[str, np.ndarray]:
        """The kinds of case for which the promise is also made. No rare value is named."""
        if self.within is None:
            return {}
        members = memberships(cases, self.within)
        common_key = members["key"].where(members["key"].isin(list(self.thresholds_ or ())))
        shown = _common_names(cases, self.within)
        parts: dict[str, np.ndarray] = {}
        for key, with_value in members.groupby(common_key, dropna=False):
            if pd.isna(key):
                value = "a rare or new value"
            elif key in shown:
                value = shown[str(key)]
            else:
                value = f"a value that few of these cases have ({len(parts) + 1})"
            parts[f"{self.within} is {value}"] = np.isin(np.arange(len(cases)), with_value["case"])
        return parts


def _common_names(cases: Cases, column: str) -> dict[str, str]:
    """The names of the column's values that may be shown, by their keys."""
    members = memberships(cases, column)
    shown = common_values(members.set_index("case")["key"], group_codes(cases.groups, len(cases)))
    first_names = members.drop_duplicates("key").set_index("key")["name"]
    return {key: first_names[key] for key in shown.index}


def _as_threshold(cut: ConformalCut) -> float:
    """From a cut on minus the risks."""
    return max(-cut.value, 0.0)


def _distrusted(result: Assessment) -> np.ndarray:
    return doubtful(result) | marked(result, "unusual")


def _flagged(result: Assessment) -> np.ndarray:
    return np.asarray(result.decisions["flag"].to_numpy(bool, na_value=False))


def _rank_of(grade: object, scale: np.ndarray) -> int:
    """A spec gives every grade as text, so "2" stands for 2, and letter case does not count."""
    grades = scale.tolist()
    if grade in grades:
        return int(grades.index(grade))
    keys = [_grade_key(each) for each in grades]
    if _grade_key(grade) in keys:
        return keys.index(_grade_key(grade))
    raise MolError(f"{grade!r} is not on the scale {grades}.{did_you_mean(grade, grades)}")


def _grade_key(grade: Any) -> float | str:
    try:
        return float(grade)
    except (TypeError, ValueError):
        return " ".join(str(grade).casefold().split())


def memberships(cases: Cases, column: str) -> pd.DataFrame:
    """A row for each value of each case: its position (`case`), the value's `key` and `name`.

    A case has every value that one of its findings has. One with none has the key "".
    """
    values = _cells_by_case(cases, column).explode().dropna()  # each of a finding's tags is one
    codes, distinct = pd.factorize(values)
    names = [f"{value:.15g}" if isinstance(value, float) else str(value) for value in distinct]
    keys = [category_key(name) for name in names]

    without_value = np.setdiff1d(np.arange(len(cases)), values.index)
    codes = np.concatenate([codes, np.full(len(without_value), len(distinct))])
    members = {
        "case": np.concatenate([values.index.to_numpy(int), without_value]),
        "key": np.array([*keys, ""], dtype=object)[codes],
        "name": np.array([*names, EMPTY], dtype=object)[codes],
    }
    return pd.DataFrame(members).drop_duplicates(["case", "key"])


def _cells_by_case(cases: Cases, column: str) -> pd.Series:
    """The column's cells in all views, or else among the extras, indexed by their case."""
    found = [
        cases.findings(view)[column].set_axis(cases.case_index(view)).astype(object)
        for view in cases.views
        if column in cases.features(view).names
    ]
    if found:
        return pd.concat(found)
    if column in cases.extras:
        return cases.extras[column].astype(object)
    features = [name for view in cases.views for name in cases.features(view).names]
    hint = did_you_mean(column, features)
    raise MolError(f"`within` names {column!r}, which these cases do not have.{hint}")
