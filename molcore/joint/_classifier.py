"""Any classifier as a scorer, fitted by expectation and maximisation.

A round gives each finding its chance of being above each threshold, given its case's grade. It
fits the classifier to those chances on each fold, and calibrates the held-out margins by the joint
loss. A fold takes its chances from its own earlier models: those of another fold would pass on
the grades of its held-out cases, which then flatter every further round.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from sklearn.base import BaseEstimator

from molcore._data.splits import Folds, group_folds
from molcore.joint._classifier_copies import Copier, ThresholdClassifiers
from molcore.joint._classifier_model import ClassifierInputs, ClassifierModel, calibrations
from molcore.joint._examples import training_examples
from molcore.joint._problem import Problem
from molcore.joint._scorer import (
    FoldModels,
    Scorer,
    ScorerFit,
    SearchingScorer,
    ViewModels,
    fit_scorer,
    logits_of,
)
from molcore.joint._sparse import SparseLinearScorer

N_FOLDS = 3
MOST_ROUNDS = 8
LEAST_FALL = 0.01
"""A round must lower the held-out score by this share."""
SMOOTHING = 2 / 3
"""In the first round, the chances move this far toward those of the guide."""

ROUND_LOGITS = 300_000
FEWEST_SAMPLED_CASES = 1_000
MOST_LOGITS = 3_000_000
"""With more logits than the first, the rounds use a sample. No fit has more than the last."""

_Inputs = dict[str, ClassifierInputs]
_Members = dict[str, ThresholdClassifiers]
"""For each view."""


class ClassifierScorer(SearchingScorer):
    """Makes any scikit-learn classifier a scorer. `JointMOL(classifier)` is short for it.

    The model of a view holds copies of the classifier for each threshold, whose margins are
    calibrated on held-out cases. The sparse linear scorer is the guide: it chooses the dependence
    and makes the first guess at each finding's grade. It is no part of the fitted model.

    Parameters
    ----------
    classifier : classifier or Pipeline
        It only ever sees two classes. It needs neither `predict_proba` nor `sample_weight`, and
        does best with both. `FrankHall(classifier)` gives the same model.
    """

    def __init__(self, classifier: BaseEstimator) -> None:
        self.classifier = classifier

    def search(
        self, problem: Problem, rng: np.random.Generator, *, choose_dependence: bool
    ) -> ScorerFit:
        guide = fit_scorer(SparseLinearScorer(), problem, rng, choose_dependence=choose_dependence)
        return _fit(self.classifier, problem, guide, rng, MOST_ROUNDS)


class _Repeated(SearchingScorer):
    """Fits a classifier with the guide that a search has chosen, and in no more rounds."""

    def __init__(self, classifier: BaseEstimator, guide: Scorer, most_rounds: int) -> None:
        self.classifier = classifier
        self.guide = guide
        self.most_rounds = most_rounds

    def search(
        self, problem: Problem, rng: np.random.Generator, *, choose_dependence: bool
    ) -> ScorerFit:
        guide = fit_scorer(self.guide, problem, rng)
        return _fit(self.classifier, problem, guide, rng, self.most_rounds)


@dataclass(frozen=True)
class _Round:
    """The calibrated models of one round's folds, and how they do on a held-out case.

    Attributes
    ----------
    smoothing : how far its chances were moved toward those that the models before it gave.
    loss, score : the log loss and the ranked probability score.
    """

    fold_models: list[FoldModels]
    smoothing: float
    loss: float
    score: float

    @property
    def models(self) -> ViewModels:
        """The mean of the folds."""
        by_fold = [fold.models for fold in self.fold_models]
        return {view: ClassifierModel.mean([each[view] for each in by_fold]) for view in by_fold[0]}


def _fit(
    classifier: BaseEstimator,
    problem: Problem,
    guide: ScorerFit,
    rng: np.random.Generator,
    most_rounds: int,
) -> ScorerFit:
    """The mean of the best round's folds, if those have learned from all cases between them."""
    copier = Copier(classifier, rng)
    problem = problem.assuming(guide.assumptions.with_only_declared())
    has_groups = len(np.unique(problem.units.group)) > 1
    if not has_groups:
        problem = _with_each_case_apart(problem)

    some = problem.sample_logits(ROUND_LOGITS, rng, fewest_cases=FEWEST_SAMPLED_CASES)
    rounds = _while_better(_rounds(copier, some, guide.again, rng), most_rounds)
    best = rounds[-1]
    models = best.models
    if len(some) < len(problem) or problem.units.in_time:
        # The chances must come about as the best round's did, or its calibration would not suit.
        before = rounds[-2].models if len(rounds) > 1 else guide.models
        inputs = {view: model.inputs for view, model in models.items()}
        most = problem.sample_logits(MOST_LOGITS, rng)
        members = _fitted_members(copier, inputs, most, before, best.smoothing)
        models = {view: replace(models[view], members=[members[view]]) for view in models}

    return ScorerFit(
        models,
        problem.assumptions,
        again=_Repeated(classifier, guide.again, len(rounds)),
        losses=[each.loss for each in rounds],
        converged=len(rounds) < MOST_ROUNDS,
        fold_models=best.fold_models if has_groups else None,
    )


def _with_each_case_apart(problem: Problem) -> Problem:
    """The problem with a group for each case, as a calibration cannot do without held-out ones."""
    units = replace(problem.units, group=np.arange(len(problem)), in_time=False)
    return replace(problem, units=units)


def _while_better(rounds: Iterator[_Round], most: int) -> list[_Round]:
    """The rounds for as long as they lower the held-out score. The last is the best."""
    kept: list[_Round] = []
    for latest in islice(rounds, most):
        if kept and latest.score >= (1 - LEAST_FALL) * kept[-1].score:
            break
        kept.append(latest)
    return kept


def _rounds(
    copier: Copier, problem: Problem, guide: Scorer, rng: np.random.Generator
) -> Iterator[_Round]:
    """One round after another, all on the same folds.

    The first starts from the guide. Its chances are smoothed, which keeps a flexible classifier
    from learning noise. The others are not, so that it can learn what the guide cannot.
    """
    inputs = {
        view: ClassifierInputs.learn(X, copier.reads_sparse) for view, X in problem.features.items()
    }
    folds = _folds(problem, rng)
    trains = [problem.take(train) for train, _ in folds]
    tests = [problem.take(test) for _, test in folds]
    held_out = problem.take(np.concatenate([test for _, test in folds]))

    by_fold = [fit_scorer(guide, train, rng).models for train in trains]
    smoothing = SMOOTHING if copier.learns_chances else 0.0
    while True:
        members = [
            _fitted_members(copier, inputs, train, before, smoothing)
            for train, before in zip(trains, by_fold, strict=True)
        ]
        margins = _held_out_margins(members, inputs, tests)
        found = calibrations(held_out, margins)
        by_fold = [
            {
                view: ClassifierModel(copier.name, inputs[view], [of_fold[view]], found[view])
                for view in found
            }
            for of_fold in members
        ]
        logits = {view: found[view](margins[view]) for view in found}
        yield _Round(
            list(map(FoldModels.fitted_to, trains, by_fold)),
            smoothing,
            loss=held_out.evaluate(logits).loss / len(held_out),
            score=float(held_out.squared_errors(logits).mean()),
        )
        smoothing = 0.0


def _folds(problem: Problem, rng: np.random.Generator) -> Folds:
    """Folds by groups or in time. A lone case has to test itself."""
    folds = group_folds(problem.units.group, N_FOLDS, rng, problem.units.in_time)
    everything = np.arange(len(problem))
    return folds or [(everything, everything)]


def _fitted_members(
    copier: Copier, inputs: _Inputs, train: Problem, before: ViewModels, smoothing: float
) -> _Members:
    """One step of expectation, under the models `before`, and one of maximisation."""
    logits = logits_of(before, train.features, train.n_thresholds)
    return {
        view: copier.fit(inputs[view](train.features[view]), examples)
        for view, examples in training_examples(train, logits, smoothing).items()
    }


def _held_out_margins(
    by_fold: list[_Members], inputs: _Inputs, tests: list[Problem]
) -> dict[str, np.ndarray]:
    """For each view, the margins of all folds' held-out findings, end to end."""
    margins: dict[str, list[np.ndarray]] = {view: [] for view in inputs}
    for members, test in zip(by_fold, tests, strict=True):
        for view, X in test.features.items():
            margins[view].append(members[view](inputs[view](X)))
    return {view: np.concatenate(parts) for view, parts in margins.items()}
