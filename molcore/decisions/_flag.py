"""The decision `flag`."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from molcore._assessment import Assessment
from molcore._data.cases import Cases
from molcore._data.scale import UNKNOWN
from molcore._errors import MolError, did_you_mean, listed, warn
from molcore._spelling import category_key
from molcore._statistics import ConformalCut, conformal_cut, has_few_groups, shortage
from molcore.decisions._base import (
    Column,
    Decision,
    Evidence,
    Promise,
    Score,
    Selection,
    doubtful,
    marked,
    require_share,
)
from molcore.decisions._unusual import Unusual

DECIMALS = 10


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
    # Models of format 2 lack the fields below, and flag by the one threshold alone.
    by_grade_: bool = field(default=False, init=False, repr=False, compare=False)
    thresholds_: dict[str, float] | None = field(
        default=None, init=False, repr=False, compare=False
    )
    guard_: Unusual | None = field(default=None, init=False, repr=False, compare=False)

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
        held, scale = evidence.held_out, evidence.model.classes_
        self.rank_ = _rank_of(self.at_least, scale)
        self.by_grade_, severe = self.miss_rate is not None, held.truth >= self.rank_
        if self.by_grade_ and evidence.unusual is None and has_few_groups(held.groups[severe]):
            # A few groups say little of the next one, which may lie where none of them did.
            self.guard_ = Unusual()
            self.guard_.calibrate(evidence)
        risk = self._risk(held.proba)
        if evidence.unusual is not None:
            risk[evidence.unusual[held.rows]] = 1.0
        if self.share is not None:
            self._limit_share(risk, held.groups, self.share)
        elif self.miss_rate is not None:
            what = f"cases graded {scale[self.rank_]} or worse"
            cases = evidence.cases[held.rows[severe]]
            self._limit_misses(cases, risk[severe], held.groups[severe], self.miss_rate, what)

    def _limit_misses(
        self, severe: Cases, risk: np.ndarray, groups: np.ndarray, rate: float, what: str
    ) -> None:
        """`what` says in words which cases are severe."""
        pooled, who = np.ones(len(risk), bool), "every case is"
        if self.within is not None:
            pooled = self._cut_each_value(severe, risk, groups, rate)
            what += f" among the rare values of {self.within!r}"
            who = "every case with a rare or new value is"
        cut = conformal_cut(-risk[pooled], groups[pooled], rate)
        self.threshold_ = _threshold(cut)
        if cut.value == np.inf and (pooled.any() or not self.thresholds_):
            lack = shortage(cut, int(pooled.sum()), rate, what)
            warn("too-few-to-promise", f"A miss rate of {rate:g} {lack}. So {who} flagged.")
        if self.thresholds_:
            # Where cases have several values, the promise for each does not imply that for all.
            excess = max(conformal_cut(self._thresholds(severe) - risk, groups, rate).value, 0)
            self.threshold_ = max(self.threshold_ - excess, 0)
            self.thresholds_ = {key: max(own - excess, 0) for key, own in self.thresholds_.items()}

    def _cut_each_value(
        self, severe: Cases, risk: np.ndarray, groups: np.ndarray, rate: float
    ) -> np.ndarray:
        """Returns which of the cases have a value that is too rare for a threshold of its own."""
        self.thresholds_, pooled, rare = {}, np.zeros(len(risk), bool), []
        for key, own in memberships(severe, self.within or "").groupby("key"):
            rows = own["case"].to_numpy()
            if (cut := conformal_cut(-risk[rows], groups[rows], rate)).value < np.inf:
                self.thresholds_[str(key)] = _threshold(cut)
            else:
                pooled[rows] = True
                rare.append(own["name"].iloc[0])
        if rare:
            warn(
                "pooled-values",
                f"{len(rare):,} of the values of {self.within!r} have too few severe cases for a "
                "promise of their own, so the miss rate holds for them together.",
                f"They are {listed(rare)}.",
            )
        return pooled

    def _limit_share(self, risk: np.ndarray, groups: np.ndarray, share: float) -> None:
        cut = conformal_cut(risk, groups, share)
        self.threshold_ = min(cut.value, 1.0) + 10.0**-DECIMALS / 2
        if cut.value == np.inf:
            lack = shortage(cut, len(risk), share, "graded cases")
            warn(
                "too-few-to-promise",
                f"Flagging a share of {share:g} {lack}. So no risk is flagged.",
            )
        elif (flagged := (risk >= self.threshold_).mean()) < share / 2:
            warn(
                "tied-risks",
                f"Only about {flagged:.1%} of cases are flagged, where {share:.1%} may be: the "
                "next riskiest are too many to add, and their risks are alike.",
            )

    def _thresholds(self, cases: Cases) -> Any:
        """One for all, or one for each case."""
        if self.within is None:
            return self.threshold_
        rows = memberships(cases, self.within)
        own = rows["key"].map(self.thresholds_).astype(float).fillna(self.threshold_)
        return own.groupby(rows["case"]).min().to_numpy()

    def _parts(self, cases: Cases) -> dict[str, np.ndarray]:
        """The kinds of case for which the promise is also made. No rare value is named."""
        if self.within is None:
            return {}
        rows, parts = memberships(cases, self.within), {}
        common = rows["key"].isin(list(self.thresholds_ or ()))
        for key, own in rows.groupby(rows["key"].where(common), dropna=False):
            value = "a rare or new value" if pd.isna(key) else own["name"].iloc[0]
            parts[f"{self.within} is {value}"] = np.isin(np.arange(len(cases)), own["case"])
        return parts

    def _risk(self, proba: np.ndarray) -> np.ndarray:
        return np.minimum(proba[:, self.rank_ :].sum(axis=1), 1.0).round(DECIMALS)

    def apply(self, result: Assessment) -> Assessment:
        risk = self._risk(result.proba)
        flag = (risk >= self._thresholds(result.subject)) | _distrusted(result)
        if self.by_grade_:
            flag |= result.ranks >= self.rank_
        if self.guard_ is not None:
            flag |= pd.notna(self.guard_.features(result.subject))
        flags = pd.arrays.BooleanArray(flag, mask=~flag & (result.ranks == UNKNOWN))
        return replace(result, decisions=result.decisions | {"risk": risk, "flag": flags})

    def describe(self, row: Mapping[str, Any]) -> str | None:
        if row["risk"] is None:
            return None
        return f"{'yes' if row['flag'] else 'no'}, at a risk of {row['risk']:.1%}"

    def selection(self, result: Assessment) -> Selection:
        return Selection(self.rank_, _flagged(result), _distrusted(result))

    def scores(self, result: Assessment, truth: np.ndarray) -> dict[str, float]:
        flag, severe = _flagged(result), truth >= self.rank_
        missed = {"miss_rate": float((~flag[severe]).mean())} if severe.any() else {}
        return {"flagged_share": float(flag.mean()), **missed}

    def promise(self, result: Assessment, truth: np.ndarray) -> Promise:
        flag, severe = _flagged(result), truth >= self.rank_
        missed = f"cases graded {result.scale[self.rank_]} or worse that are not flagged"
        if self.miss_rate is not None:
            made = Promise(missed, self.miss_rate, severe, ~flag, flag, "share of cases flagged")
            return replace(made, parts=self._parts(result.subject))
        everyone, price = np.ones(len(truth), bool), (severe & ~flag) / (severe.mean() or 1)
        return Promise(
            "cases flagged", self.share or 0, everyone, flag, price, f"share of {missed}"
        )


def _threshold(cut: ConformalCut) -> float:
    """Of a cut on minus the risks."""
    return max(-cut.value, 0.0)


def _distrusted(result: Assessment) -> np.ndarray:
    return doubtful(result) | marked(result, "unusual")


def _flagged(result: Assessment) -> np.ndarray:
    return np.asarray(result.decisions["flag"].to_numpy(bool, na_value=False))


def _rank_of(grade: Any, scale: np.ndarray) -> int:
    """A spec gives every grade as text, so "2" stands for 2, and letter case does not count."""
    grades = scale.tolist()
    if grade in grades:
        return int(grades.index(grade))
    if (key := _key(grade)) in (keys := list(map(_key, grades))):
        return keys.index(key)
    raise MolError(f"{grade!r} is not on the scale {grades}.{did_you_mean(grade, grades)}")


def _key(grade: Any) -> float | str:
    with suppress(TypeError, ValueError):
        return float(grade)
    return " ".join(str(grade).casefold().split())


EMPTY = "empty"


def memberships(cases: Cases, column: str) -> pd.DataFrame:
    """A row for each value of each case: its position (`case`), the value's `key` and `name`.

    A case has every value that one of its findings has. One with none has the key "".
    """
    found = [
        cases.findings(view)[column].set_axis(cases.case_index(view))
        for view in cases.views
        if column in cases.findings(view)
    ]
    if not found and column not in cases.extras:
        features = [name for view in cases.views for name in cases.findings(view)]
        hint = did_you_mean(column, features)
        raise MolError(f"`within` names {column!r}, which these cases do not have.{hint}")
    values = pd.concat([own.astype(object) for own in found or [cases.extras[column]]])
    values = values.explode().dropna()  # each of a finding's tags is a value
    codes, distinct = pd.factorize(values)
    names = np.array([*map(_name, distinct), EMPTY], dtype=object)
    keys = np.array([*map(category_key, names[:-1]), ""], dtype=object)
    without = np.setdiff1d(np.arange(len(cases)), values.index)
    codes = np.concatenate([codes, np.full(len(without), -1)])
    owners = np.concatenate([values.index.to_numpy(int), without])
    rows = pd.DataFrame({"case": owners, "key": keys[codes], "name": names[codes]})
    return rows.drop_duplicates(["case", "key"])


def _name(value: Any) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)
