"""The decision `flag`."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from molcore._assessment import Assessment
from molcore._errors import MolError, did_you_mean, warn
from molcore._stored import stored
from molcore.decisions._base import Decision, Evidence, Promise, require_share
from molcore.decisions._conformal import conformal_cut, shortage

DECIMALS = 10


@stored("flag")
@dataclass(kw_only=True)
class Flag(Decision):
    """Adds the columns `risk`, the chance that a case is severe, and `flag`: whether to inspect it.

    Cases that `Unusual` marks are flagged too.

    Parameters
    ----------
    at_least : a grade
        The least severe grade that counts as severe.
    miss_rate : float, optional
        On average, at most this share of severe cases like those of training go unflagged.
    share : float, optional
        In its place: flag the riskiest cases, on average at most this share of all.

    Attributes
    ----------
    rank_ : int
        The place of `at_least` on the scale, from 0.
    threshold_ : float
        A case is flagged if its risk is at least this.
    """

    key = "flag"

    at_least: Any
    miss_rate: float | None = None
    share: float | None = None
    rank_: int = field(init=False, repr=False, compare=False)
    threshold_: float = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if (self.miss_rate is None) == (self.share is None):
            raise MolError("give either `miss_rate` or `share`")
        name = "share" if self.miss_rate is None else "miss_rate"
        require_share(getattr(self, name), name)

    def _check(self, scale: np.ndarray) -> None:
        if _rank_of(self.at_least, scale) == 0:
            raise MolError(f"every case is at least {self.at_least!r}; name a more severe grade")

    def _calibrate(self, evidence: Evidence) -> None:
        held, scale = evidence.held_out, evidence.model.classes_
        self.rank_ = _rank_of(self.at_least, scale)
        risk = np.where(held.doubtful, 1.0, self._risk(held.proba))
        if self.miss_rate is not None:
            severe = held.truth >= self.rank_
            cut = conformal_cut(-risk[severe], held.groups[severe], self.miss_rate)
            self.threshold_ = max(-cut.value, 0.0)
            if cut.value == np.inf:
                what = f"cases graded {scale[self.rank_]} or worse"
                lack = shortage(cut, int(severe.sum()), self.miss_rate, what)
                warn(
                    "too-few-to-promise",
                    f"A miss rate of {self.miss_rate:g} {lack}. So every case is flagged.",
                )
        elif self.share is not None:
            cut = conformal_cut(risk, held.groups, self.share)
            self.threshold_ = min(cut.value, 1.0) + 10.0**-DECIMALS / 2
            if cut.value == np.inf:
                lack = shortage(cut, len(risk), self.share, "graded cases")
                warn(
                    "too-few-to-promise",
                    f"Flagging a share of {self.share:g} {lack}. So no risk is flagged.",
                )
            elif (flagged := (risk >= self.threshold_).mean()) < self.share / 2:
                warn(
                    "tied-risks",
                    f"Only about {flagged:.1%} of cases are flagged, where {self.share:.1%} may "
                    "be: the next riskiest are too many to add, and their risks are alike.",
                )

    def _risk(self, proba: np.ndarray) -> np.ndarray:
        return np.minimum(proba[:, self.rank_ :].sum(axis=1), 1.0).round(DECIMALS)

    def _apply(self, result: Assessment) -> Assessment:
        risk = self._risk(result.proba)
        flag = risk >= self.threshold_
        if "unusual" in result.decisions:
            flag |= pd.notna(result.decisions["unusual"])
        return replace(result, decisions=result.decisions | {"risk": risk, "flag": flag})

    def _scores(self, result: Assessment, truth: np.ndarray) -> dict[str, float]:
        flag, severe = result.decisions["flag"], truth >= self.rank_
        missed = {"miss_rate": float((~flag[severe]).mean())} if severe.any() else {}
        return {"flagged_share": float(flag.mean()), **missed}

    def _promise(self, result: Assessment, truth: np.ndarray) -> Promise:
        flag, severe = result.decisions["flag"], truth >= self.rank_
        missed = f"cases graded {result.scale[self.rank_]} or worse that are not flagged"
        if self.miss_rate is not None:
            return Promise(missed, self.miss_rate, severe, ~flag, flag, "share of cases flagged")
        everyone, price = np.ones(len(truth), bool), (severe & ~flag) / (severe.mean() or 1)
        return Promise(
            "cases flagged", self.share or 0, everyone, flag, price, f"share of {missed}"
        )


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
