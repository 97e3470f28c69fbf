"""A model together with its decisions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted

from molcore._assessment import Assessment
from molcore._data.cases import Cases
from molcore._data.knowledge import case_ranks, gather_knowledge
from molcore._data.scale import UNKNOWN, Scale, to_grades
from molcore._methods.adapted import adapt
from molcore._methods.base import keeping_folds, scorable
from molcore._statistics import Seed, seeded_generator
from molcore._storage import stored
from molcore.decisions._base import Decision, Evidence, decided, decision_types, decisions_of
from molcore.errors import MolError


@stored("deciding", without=("estimator", "decisions", "scale"))
class DecidingModel(ClassifierMixin, BaseEstimator):
    """Fits an estimator, and adds decisions to what it says of each case.

    A decision with a promise is calibrated by cross-fitting: copies of the estimator are fitted
    on all but one fold of the training cases, and predict that fold. Groups stay in one fold.
    Where `JointMOL` has fitted such folds to choose its scorers, those serve.
    Attributes and methods that are not listed here are those of the fitted estimator.

    Parameters
    ----------
    estimator : any estimator on `Cases` that gives probabilities
    decisions : list of `Decision`
        At most one of each kind, such as `Costs`, `Range`, `Flag` and `Unusual`.
    scale : sequence, optional
        The grades from least to most severe, if the estimator does not have them.
    random_state : int, optional
        Chooses the folds.

    Attributes
    ----------
    estimator_ : the estimator, fitted on all cases
    decisions_ : dict
        The calibrated decisions, by their keys in the spec.

    Examples
    --------
    >>> from molcore import JointMOL
    >>> from molcore.datasets import make_synthetic
    >>> from molcore.decisions import Flag, Range
    >>> data = make_synthetic("H2,5H2,5", random_state=0)
    >>> decisions = [Range(coverage=0.9), Flag(at_least=4, miss_rate=0.1)]
    >>> model = DecidingModel(JointMOL("kernel"), decisions).fit(data.cases[:120], data.y[:120])
    >>> list(model.assess(data.cases[120:]).cases)[1:7]
    ['grade', 'driver', 'low', 'high', 'risk', 'flag']
    """

    estimator_: BaseEstimator
    decisions_: dict[str, Decision]
    costs_: np.ndarray

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        decisions: Sequence[Decision] = (),
        *,
        scale: Scale | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.decisions = decisions
        self.scale = scale
        self.random_state = random_state

    def fit(
        self,
        cases: Cases,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        at_least: ArrayLike | None = None,
        at_most: ArrayLike | None = None,
    ) -> Self:
        """As `JointMOL.fit`. Weights shape the model; promises count every case alike."""
        decisions = _in_order(self.decisions)
        settings = {} if self.scale is None else {"scale": self.scale}
        model = adapt(clone(self.estimator), **settings)
        with keeping_folds(model) as kept:
            model.fit(cases, y, sample_weight, at_least=at_least, at_most=at_most)

        scale = model.classes_
        given = {"y": y, "at_least": at_least, "at_most": at_most}
        ranks = {name: case_ranks(cases, grades, scale, name) for name, grades in given.items()}

        def refit(rows: np.ndarray) -> BaseEstimator:
            grades = {name: to_grades(of_all[rows], scale) for name, of_all in ranks.items()}
            weight = None if sample_weight is None else np.asarray(sample_weight)[rows]
            again = adapt(model.with_same_choices(), scale=scale)
            return again.fit(cases[rows], sample_weight=weight, **grades)

        units = gather_knowledge(cases, scale, y, sample_weight, at_least, at_most).whole
        truth = np.full(len(cases), UNKNOWN)
        truth[units.positions(cases)] = np.where(units.exact, units.low, UNKNOWN)
        rng = seeded_generator(self.random_state)
        evidence = Evidence(model, cases, truth, refit, rng, folds=next(iter(kept), None))
        _calibrate(self, decisions, evidence)
        return self

    def with_same_choices(self) -> Self:
        """An unfitted copy with the estimator's choices. Its decisions are calibrated anew."""
        check_is_fitted(self)
        decisions = [replace(decision) for decision in decisions_of(self)]
        estimator = self.estimator_.with_same_choices()
        return type(self)(estimator, decisions, scale=self.classes_, random_state=self.random_state)

    def assess(self, cases: Cases) -> Assessment:
        """The estimator's assessment, with the decisions' columns in its table of cases."""
        check_is_fitted(self)
        return decided(self, self.estimator_.assess(cases))

    def predict(self, cases: Cases) -> np.ndarray:
        """A value of the scale for each case, chosen by `Costs` if that is among the decisions."""
        return to_grades(self.assess(cases).ranks, self.classes_)

    def predict_proba(self, cases: Cases) -> np.ndarray:
        """The estimator's own probabilities, which no decision changes."""
        check_is_fitted(self)
        return np.asarray(self.estimator_.predict_proba(cases))

    def score(self, cases: Cases, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Minus the mean cost under `Costs`, or else the estimator's own score."""
        if not any(decision.sets_grades for decision in decisions_of(self)):
            return float(self.estimator_.score(cases, y, sample_weight))
        truth, predicted, weight = scorable(self.assess(cases), y, sample_weight)
        return -float(np.average(self.costs_[truth, predicted], weights=weight))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "estimator_" not in self.__dict__:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.estimator_, name)


def with_decisions(
    model: BaseEstimator,
    decisions: Sequence[Decision],
    seed: int,
    cases: Cases,
    truth: np.ndarray,
    refit: Callable[[np.ndarray], BaseEstimator],
) -> DecidingModel:
    """Add decisions to a model that is fitted already. The last three are as in `Evidence`."""
    deciding = DecidingModel(model, decisions, random_state=seed)
    evidence = Evidence(model, cases, truth, refit, seeded_generator(seed))
    _calibrate(deciding, _in_order(decisions), evidence)
    return deciding


def _calibrate(deciding: DecidingModel, decisions: list[Decision], evidence: Evidence) -> None:
    """Calibrate the decisions, and make them and the evidence's model the fitted parts."""
    for decision in decisions:
        decision.check(evidence.model.classes_)
    for decision in decisions:
        decision.calibrate(evidence)
    deciding.estimator_ = evidence.model
    deciding.decisions_ = {decision.key: decision for decision in decisions}
    deciding.costs_ = evidence.model.costs_ if evidence.costs is None else evidence.costs


def _in_order(decisions: Sequence[Decision]) -> list[Decision]:
    """Fresh copies, in the order in which they build on each other."""
    given = {type(decision): decision for decision in decisions}
    kinds = sorted(decision_types.known.values(), key=lambda kind: not kind.sets_grades)
    if not set(given) <= set(kinds) or len(given) < len(decisions):
        names = ", ".join(kind.__name__ for kind in kinds)
        raise MolError(f"decisions must list at most one of each of {names}.")
    return [replace(given[kind]) for kind in kinds if kind in given]
