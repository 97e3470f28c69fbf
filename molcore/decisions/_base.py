"""What a decision declares and learns from, and what others may ask of a model's decisions."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from molcore._assessment import Assessment
from molcore._data.cases import Cases
from molcore._data.scale import UNKNOWN
from molcore._data.splits import group_codes
from molcore._out_of_fold import FittedFolds, assessed, cross_fitted
from molcore._registry import Offers
from molcore._storage import stored
from molcore.errors import MolError, did_you_mean

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

ENOUGH_CASES = 50_000
"""No further fold is fitted once this many cases have been predicted."""

Row = Mapping[str, Any]
"""One case's cells in the table of predictions, with None for an empty one."""


class Column(NamedTuple):
    """A column that a decision adds to the predictions. Any of its cells may be empty."""

    name: str
    holds: Literal["grade", "probability", "boolean", "number", "text"]
    description: str


class Score(NamedTuple):
    """How a report shows one of a decision's scores. A share is shown as a percentage."""

    label: str
    is_share: bool = False


class Selection(NamedTuple):
    """The cases that a decision picks for inspection, as they may have the `rank` or a worse one.

    `picked` and `first` are boolean masks. The cases in `first` are picked whatever their risk.
    """

    rank: int
    picked: np.ndarray
    first: np.ndarray


@dataclass(frozen=True)
class Promise:
    """That at most the share `allowed` of the cases in `among` are `failures`.

    Attributes
    ----------
    words : what a failure is, such as "cases outside their range".
    among, failures : boolean arrays of shape (n_cases,)
    price : what keeping the promise costs on each case; None if models are not judged by it.
    price_words : what the mean of `price` is, such as "share of cases flagged".
    binding : whether too many failures are a fault of the model.
    if_broken : what a report says if there are too many failures.
    parts : kinds of case, by name, for each of which the promise is also made, as boolean masks.
    """

    words: str
    allowed: float
    among: np.ndarray
    failures: np.ndarray
    price: np.ndarray | None = None
    price_words: str = ""
    binding: bool = True
    if_broken: str = "Did not hold"
    parts: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass
class Decision:
    """The base of a decision. A subclass is a dataclass whose fields are its keys in the spec.

    What it learns goes into attributes named with a final underscore, as only those are stored.
    It needs `key` and `apply`, and `register` makes it known.

    Attributes
    ----------
    key : its name under `decide` in the spec.
    columns : the columns that `apply` adds.
    score_labels : how reports show the figures that `scores` returns, by their names.
    sets_grades : whether `apply` changes the grades. Such a decision is applied first.
    by_chances : whether `apply` reads only the grades and probabilities of the cases. The sheet of
        a points table then prints its columns for each total.
    shorthand : the setting that a spec may give alone, without its key.
    """

    key: ClassVar[str]
    columns: ClassVar[tuple[Column, ...]] = ()
    score_labels: ClassVar[Mapping[str, Score]] = {}
    sets_grades: ClassVar[bool] = False
    by_chances: ClassVar[bool] = False
    shorthand: ClassVar[str | None] = None

    def needs(self) -> list[str]:
        """The columns that it reads. Those that are no features come in `Cases.extras`."""
        return []

    def check(self, scale: np.ndarray) -> None:
        """Raise a MolError if the settings do not suit this scale."""

    def calibrate(self, evidence: Evidence) -> None:
        """Learn whatever `apply` needs from the training cases."""

    def apply(self, result: Assessment) -> Assessment:
        """The assessment with this decision's columns added to its `decisions`."""
        raise NotImplementedError

    def describe(self, row: Row) -> str | None:
        """What was decided of one case, in a few words. `row` has None for an empty cell."""
        names = (column.name for column in self.columns)
        filled = [f"{name} {row[name]}" for name in names if row[name] is not None]
        return ", ".join(filled) or None

    def scores(self, result: Assessment, truth: np.ndarray) -> dict[str, float]:
        """Figures on graded cases, for MLflow and the report. `truth` has their ranks."""
        return {}

    def promise(self, result: Assessment, truth: np.ndarray) -> Promise | None:
        """How its promise fared on graded cases, if it makes one."""
        return None

    def selection(self, result: Assessment) -> Selection | None:
        """The cases that it picks for inspection, if that is what it does."""
        return None

    def unlike_training(self, result: Assessment) -> np.ndarray | None:
        """For each case None, or the feature that is unlike training, if it looks for those."""
        return None


@dataclass
class Evidence:
    """The training cases, from which decisions are calibrated.

    Attributes
    ----------
    model : the estimator, fitted on all of them.
    cases : Cases
    truth : each case's rank; -1 where it is not known exactly.
    refit : fits the same estimator on the cases at some positions.
    rng : a seeded generator.
    unusual : which cases are unlike those of the other folds, if a decision has looked.
    costs : the matrix by which grades are chosen, if a decision has replaced the model's own.
    grade : turns probabilities into ranks, if a decision has replaced the model's own rule.
    folds : models that the estimator's own fit made, if they can stand in for refits.
    """

    model: BaseEstimator
    cases: Cases
    truth: np.ndarray
    refit: Callable[[np.ndarray], BaseEstimator]
    rng: np.random.Generator
    unusual: np.ndarray | None = None
    costs: np.ndarray | None = None
    grade: Callable[[np.ndarray], np.ndarray] | None = None
    folds: FittedFolds | None = None

    @cached_property
    def held_out(self) -> HeldOut:
        """Predictions by models that did not train on the case. Only this may cost further fits.

        It has `rows` (positions in `cases`), `ranks`, `proba`, `truth` and `groups`, each with an
        entry for every exactly graded case that was predicted.
        """
        ranks = np.full(len(self.cases), UNKNOWN)
        proba = np.zeros((len(self.cases), len(self.model.classes_)))
        has_truth = (self.truth != UNKNOWN).any()  # there is none if only pieces are graded
        for rows, result in self._assessed_folds() if has_truth else ():
            ranks[rows] = result.ranks
            proba[rows] = result.proba
            if (ranks != UNKNOWN).sum() >= ENOUGH_CASES:
                break
        rows = np.flatnonzero((ranks != UNKNOWN) & (self.truth != UNKNOWN))
        return HeldOut(
            rows=rows,
            ranks=ranks[rows] if self.grade is None else self.grade(proba[rows]),
            proba=proba[rows],
            truth=self.truth[rows],
            groups=group_codes(self.cases.groups, len(self.cases))[rows],
        )

    def _assessed_folds(self) -> Iterator[tuple[np.ndarray, Assessment]]:
        if self.folds is None:
            return cross_fitted(self.refit, self.cases, self.rng)
        return assessed(self.folds, self.cases)


@dataclass(frozen=True)
class HeldOut:
    """See `Evidence.held_out`."""

    rows: np.ndarray
    ranks: np.ndarray
    proba: np.ndarray
    truth: np.ndarray
    groups: np.ndarray


Kind = TypeVar("Kind", bound=type[Decision])
decision_types = Offers[type[Decision]]("decision")


def register(kind: Kind, stored_as: str | None = None) -> Kind:
    """Make a subclass of `Decision` a key of the spec's `decide`, and let models store it.

    It works as a decorator. Decisions are applied in the order in which they were registered.
    """
    taken = decision_types.known.get(kind.key)
    if taken is not None and taken.__module__ != kind.__module__:
        raise MolError(f"The decision {kind.key!r} is already defined in {taken.__module__}.")
    decision_types.add(kind.key, kind)
    return stored(stored_as or f"decision-{kind.key}")(kind)


def decision_type(key: str) -> type[Decision]:
    """The class of the decision with this key, be it built in or from an installed plugin."""
    kind = decision_types.find(key)
    if kind is None:
        keys = decision_types.known
        hint = did_you_mean(key, keys) or f" The decisions are {', '.join(keys)}"
        raise decision_types.missing(f"there is no decision {key!r}.{hint}")
    return kind


def require_share(value: object, name: str) -> None:
    """Refuse a setting that is not a number between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise MolError(f"{name} must lie between 0 and 1, as 0.1 does for 10%, and is {value!r}")


def marked(result: Assessment, column: str) -> np.ndarray:
    """The cases that have something in a column of `result.decisions`, which may be absent."""
    if column not in result.decisions:
        return np.zeros(len(result.ranks), bool)
    return np.asarray(pd.notna(result.decisions[column]))


def doubtful(result: Assessment) -> np.ndarray:
    """The cases on which the model cannot be trusted. No decision may make them look safe."""
    return marked(result, "doubt")


def decisions_of(model: object) -> list[Decision]:
    """A fitted model's calibrated decisions, in the order in which they are applied."""
    return list(getattr(model, "decisions_", {}).values())


def decided(model: object, result: Assessment) -> Assessment:
    """The assessment after a model's decisions; the same one if it has none."""
    for decision in decisions_of(model):
        result = decision.apply(result)
    return result


def decision_scores(model: object, result: Assessment, truth: np.ndarray) -> dict[str, float]:
    """The figures of a model's decisions on graded cases; none if it has no decisions."""
    scores: dict[str, float] = {}
    for decision in decisions_of(model):
        scores |= decision.scores(result, truth)
    return scores


def promises(model: object, result: Assessment, truth: np.ndarray) -> dict[str, Promise]:
    """How each promise of a model fared on graded cases, by its decision's key."""
    made = {decision.key: decision.promise(result, truth) for decision in decisions_of(model)}
    return {key: promise for key, promise in made.items() if promise is not None}


def selection(model: object, result: Assessment) -> Selection | None:
    """The cases that the model picks for inspection, if one of its decisions does that."""
    for decision in decisions_of(model):
        picked = decision.selection(result)
        if picked is not None:
            return picked
    return None


def unlike_training(model: object, result: Assessment) -> np.ndarray | None:
    """Each case's feature that is unlike training, if one of the decisions looks for those."""
    for decision in decisions_of(model):
        features = decision.unlike_training(result)
        if features is not None:
            return features
    return None
