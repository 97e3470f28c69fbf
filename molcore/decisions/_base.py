"""What every decision shares: how it is calibrated, applied, and held to its promise."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from molcore._assessment import Assessment
from molcore._data.cases import Cases
from molcore._data.scale import UNKNOWN
from molcore._data.splits import group_codes
from molcore._errors import MolError
from molcore.decisions._cross_fitting import cross_fitted, fold_count

ENOUGH_CASES = 50_000
"""No further fold is fitted once this many cases have been predicted."""


@dataclass
class Decision:
    """A dataclass whose fields are its settings, and so its keys in the spec.

    What it learns goes into fields that `__init__` does not take, named with a final underscore.
    """

    key: ClassVar[str]

    def _check(self, scale: np.ndarray) -> None:
        """Raise a MolError if the settings do not suit this scale."""

    def _calibrate(self, evidence: Evidence) -> None:
        """Learn whatever `_apply` needs."""

    def _apply(self, result: Assessment) -> Assessment:
        """The assessment with this decision's columns added to its `decisions`."""
        raise NotImplementedError

    def _scores(self, result: Assessment, truth: np.ndarray) -> dict[str, float]:
        """Figures on graded cases, for MLflow and `mol evaluate`."""
        return {}

    def _promise(self, result: Assessment, truth: np.ndarray) -> Promise | None:
        """How its promise fared on graded cases, if it makes one."""
        return None


@dataclass(frozen=True)
class Promise:
    """That at most the share `allowed` of the cases in `among` are `failures`.

    Attributes
    ----------
    words : what a failure is, such as "cases outside their range".
    among, failures : boolean arrays of shape (n_cases,)
    price : what keeping the promise costs on each case; None if models are not judged by it.
    price_words : what the mean of `price` is, such as "share of cases flagged".
    """

    words: str
    allowed: float
    among: np.ndarray
    failures: np.ndarray
    price: np.ndarray | None = None
    price_words: str = ""


@dataclass
class Evidence:
    """The training cases, from which decisions are calibrated.

    Attributes
    ----------
    model : the estimator, fitted on all of them.
    truth : each case's rank; -1 where it is not known exactly.
    refit : fits the same estimator on the cases at some positions.
    costs : the matrix by which grades are chosen, if a decision has replaced the model's own.
    doubtful : which cases are marked as unusual by a model that has not seen them.
    """

    model: Any
    cases: Cases
    truth: np.ndarray
    refit: Callable[[np.ndarray], Any]
    rng: np.random.Generator
    doubtful: np.ndarray
    costs: np.ndarray | None = None

    @cached_property
    def held_out(self) -> HeldOut:
        """Predictions by models that did not train on the case. Only this costs further fits."""
        ranks = np.full(len(self.cases), UNKNOWN)
        proba = np.zeros((len(self.cases), len(self.model.classes_)))
        for rows, result in cross_fitted(self.refit, self.cases, self.rng, fold_count(len(ranks))):
            ranks[rows], proba[rows] = result.ranks, result.proba
            if (ranks != UNKNOWN).sum() >= ENOUGH_CASES:
                break
        rows = np.flatnonzero((ranks != UNKNOWN) & (self.truth != UNKNOWN))
        ranks, proba = ranks[rows], proba[rows]
        return HeldOut(
            ranks if self.costs is None else (proba @ self.costs).argmin(axis=1),
            proba,
            self.truth[rows],
            group_codes(self.cases.groups, len(self.cases))[rows],
            self.doubtful[rows],
        )


@dataclass(frozen=True)
class HeldOut:
    """Predicted ranks and probabilities beside the true ranks, a row per graded case."""

    ranks: np.ndarray
    proba: np.ndarray
    truth: np.ndarray
    groups: np.ndarray
    doubtful: np.ndarray


def require_share(value: Any, name: str) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise MolError(f"{name} must lie between 0 and 1, as 0.1 does for 10%, and is {value!r}")


def check_decision(decision: Decision, scale: np.ndarray) -> None:
    """Raise a MolError if a decision's settings do not suit the scale."""
    decision._check(scale)


def decided(model: Any, result: Assessment) -> Assessment:
    """The assessment after a model's decisions; the same one if it has none."""
    for decision in getattr(model, "decisions_", {}).values():
        result = decision._apply(result)
    return result


def decision_scores(model: Any, result: Assessment, truth: np.ndarray) -> dict[str, float]:
    """The figures of a model's decisions on graded cases; none if it has no decisions."""
    decisions = getattr(model, "decisions_", {}).values()
    return {name: v for each in decisions for name, v in each._scores(result, truth).items()}


def promises(model: Any, result: Assessment, truth: np.ndarray) -> dict[str, Promise]:
    """How each promise of a model fared on graded cases, by its decision's key."""
    decisions = getattr(model, "decisions_", {})
    made = {key: decision._promise(result, truth) for key, decision in decisions.items()}
    return {key: promise for key, promise in made.items() if promise is not None}
