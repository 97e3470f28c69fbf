"""Any classifier as a scorer, fitted by expectation and maximisation.

A round gives each finding its chance of being above each threshold, given its case's grade. It
fits the classifier to those chances on each fold, and calibrates the held-out margins by the joint
loss. The next round starts from these, as a flexible classifier would confirm its own guesses.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.svm import SVC

from molcore._data.splits import Folds, group_folds
from molcore.errors import MolError
from molcore.joint._classifier_model import (
    Calibration,
    ClassifierInputs,
    ClassifierModel,
    ThresholdClassifiers,
    calibrations,
)
from molcore.joint._problem import Logits, Problem
from molcore.joint._scorer import (
    FoldModels,
    Scorer,
    ScorerFit,
    SearchingScorer,
    ViewModels,
    fit_scorer,
    held_out_logits,
    logits_of,
)
from molcore.joint._sparse import SparseLinearScorer
from molcore.ordinal import FrankHall
from molcore.ordinal._base import OrdinalClassifier
from molcore.ordinal._classifiers import (
    Matrix,
    binary_margin,
    can_classify,
    fit_weighted,
    last_step,
    seeded,
    takes_weights,
)

logger = logging.getLogger(__name__)

N_FOLDS = 3
MOST_ROUNDS = 8
LEAST_FALL = 0.005
"""The rounds end when one lowers the held-out loss by less than this share."""
SMOOTHING = 0.5
"""In the first round, the chances move this far toward those of the sparse linear scorer."""

ROUND_LOGITS = 200_000
FEWEST_SAMPLED_CASES = 1_000
MOST_LOGITS = 3_000_000
"""The rounds use a sample of about so many logits, and the last fit at most so many."""

LEAST_WEIGHT = 1e-3
"""An example with less weight is left out."""
FEW_FINDINGS = 100
"""A classifier may refuse a threshold that has fewer findings than this on one side."""


class ClassifierScorer(SearchingScorer):
    """Makes any scikit-learn classifier a scorer. `JointMOL(classifier)` is short for it.

    The model of a view is a copy of the classifier for each threshold, whose margins are calibrated
    on held-out cases. The sparse linear scorer chooses the dependence and gives the first guess at
    each finding's grade, and is no part of the fitted model.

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
        return _fit(self.classifier, problem, guide, rng, n_rounds=None)


class _Repeated(SearchingScorer):
    """Fits a classifier in as many rounds, and with the same guide, as an earlier search chose."""

    def __init__(self, classifier: BaseEstimator, guide: Scorer, n_rounds: int) -> None:
        self.classifier = classifier
        self.guide = guide
        self.n_rounds = n_rounds

    def search(
        self, problem: Problem, rng: np.random.Generator, *, choose_dependence: bool
    ) -> ScorerFit:
        guide = fit_scorer(self.guide, problem, rng)
        return _fit(self.classifier, problem, guide, rng, self.n_rounds)


def _fit(
    classifier: BaseEstimator,
    problem: Problem,
    guide: ScorerFit,
    rng: np.random.Generator,
    n_rounds: int | None,
) -> ScorerFit:
    """Run the rounds, and fit all cases as the best one did. `n_rounds` is None to search."""
    learner = _Learner(classifier, problem, rng)
    problem = problem.assuming(guide.assumptions.with_only_declared()).sample_logits(
        MOST_LOGITS, rng
    )
    has_groups = len(np.unique(problem.units.group)) > 1
    if not has_groups:
        problem = _with_each_case_apart(problem)

    some = problem.sample_logits(ROUND_LOGITS, rng, fewest_cases=FEWEST_SAMPLED_CASES)
    rounds = _while_better(_Rounds(learner, some, guide, rng), n_rounds or MOST_ROUNDS)
    best = rounds[-1]

    guided = logits_of(guide.models, problem.features, problem.n_thresholds)
    logits = _filled(held_out_logits(best.fold_models, problem), guided)
    models: ViewModels = {}
    for view, examples in posterior_examples(problem, logits).items():
        rows = learner.inputs[view](problem.features[view])
        margins = learner.fit(rows, examples.toward(guided[view], best.smoothing))
        models[view] = learner.model(view, margins, best.calibrations[view])
    learner.require_success(models)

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


def _filled(logits: Logits, others: Logits) -> Logits:
    """The logits, with `others` in place of NaN."""
    return {view: np.where(np.isnan(z), others[view], z) for view, z in logits.items()}


class Examples(NamedTuple):
    """Each finding's weight as an example of "above k", and as a counterexample."""

    above: np.ndarray
    below: np.ndarray

    def of_rows(self, rows: np.ndarray) -> Examples:
        return Examples(self.above[rows], self.below[rows])

    def toward(self, logits: np.ndarray, share: float) -> Examples:
        """The examples with this share of each finding's weight divided as the logits say."""
        weight = self.above + self.below
        above = (1 - share) * self.above + share * weight * expit(logits)
        return Examples(above, weight - above)


def posterior_examples(problem: Problem, logits: Logits) -> dict[str, Examples]:
    """Examples whose log loss has the gradient of the joint loss at these logits.

    A finding weighs (u_ik / T_k)^(a-1) times its case, so under a high dependence only the worst
    ones count. Its chance of being above k is then 0 if its case is not, and sigmoid(z_ik) over the
    case's chance if it is.
    """
    gradients = problem.evaluate(logits).gradient
    pooled = problem.pool(logits)
    known = problem.sides.above + problem.sides.below
    examples = {}
    for view, z in pooled.logits.items():
        segments = problem.units.segments[view]
        log_share = pooled.log_u[view] - segments.spread(pooled.log_T)
        weight = segments.spread(known) * np.exp((problem.dependence - 1) * log_share)
        above = weight * expit(z) - gradients[view]
        examples[view] = Examples(above.clip(0), (weight - above).clip(0))
    return examples


class _Learner:
    """Fits copies of one classifier to the examples of a view, one for each threshold."""

    def __init__(
        self, classifier: BaseEstimator, problem: Problem, rng: np.random.Generator
    ) -> None:
        if not can_classify(classifier):
            raise MolError(f"A base must be a scikit-learn classifier, not {classifier!r}.")
        base = seeded(classifier, rng)
        if type(base) is FrankHall:
            base = SVC() if base.estimator is None else base.estimator
        if isinstance(last_step(base), OrdinalClassifier):  # it learns 0 and 1, whatever its scale
            last_step(base).set_params(scale=None)

        self.name = type(last_step(base)).__name__
        self.learns_chances = takes_weights(base) and hasattr(base, "predict_proba")
        # FrankHall merges the equal rows of an SVM, and a finding can be in two.
        self._binary = FrankHall(base) if type(base) is SVC else base
        self.inputs = {
            view: ClassifierInputs.learn(X, self._binary) for view, X in problem.features.items()
        }
        self._rng = rng
        self._refusal: ValueError | None = None
        logger.info("  fitting %s", self.name)

    def fit(self, rows: Matrix, examples: Examples) -> ThresholdClassifiers:
        sides = zip(examples.above.T, examples.below.T, strict=True)
        classifiers = [self._fit_threshold(rows, above, below) for above, below in sides]
        odds = (examples.above.sum(axis=0) + 0.5) / (examples.below.sum(axis=0) + 0.5)
        return ThresholdClassifiers(classifiers, constants=np.log(odds))

    def model(
        self, view: str, margins: ThresholdClassifiers, calibration: Calibration
    ) -> ClassifierModel:
        return ClassifierModel(self.name, self.inputs[view], margins, calibration)

    def require_success(self, models: ViewModels) -> None:
        """Refuse a classifier that has refused all that it was given."""
        if self._refusal and not any(model.margins.n_learned for model in models.values()):
            cause = f"{self.name} cannot be fitted to these findings"
            raise MolError(f"{cause}: {self._refusal}", shareable=f"{cause}.")

    def _fit_threshold(
        self, rows: Matrix, above: np.ndarray, below: np.ndarray
    ) -> BaseEstimator | None:
        """None if there are too few findings on one side to learn from."""
        findings = np.repeat(np.arange(len(above)), 2)
        labels = np.tile([0, 1], len(above))
        weights = np.column_stack([below, above]).ravel()
        if takes_weights(self._binary):
            chosen = np.flatnonzero(weights >= LEAST_WEIGHT)
        else:
            chosen = _drawn(weights, self._rng)
            weights = np.ones(len(weights))
        if len(np.unique(labels[chosen])) < 2:
            return None

        X = rows[findings[chosen]]
        try:
            fitted = fit_weighted(self._binary, X, labels[chosen], weights[chosen])
            binary_margin(fitted, X[:1])  # too few neighbours are refused only here
        except ValueError as error:
            if min(above.sum(), below.sum()) >= FEW_FINDINGS or isinstance(error, MolError):
                raise
            self._refusal = error
            return None
        return fitted


def _drawn(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Positions that each occur as often as their weight says, on average.

    The draw is systematic, so a finding of weight 1 is an example or a counterexample, never both.
    """
    passed = np.floor(np.cumsum(weights.clip(0)) + rng.random()).astype(np.int64)
    return np.repeat(np.arange(len(weights)), np.diff(passed, prepend=0))


@dataclass(frozen=True)
class _Round:
    """The models of one round's folds, with their calibrations and their held-out loss per case."""

    smoothing: float
    fold_models: list[FoldModels]
    calibrations: dict[str, Calibration]
    loss: float


def _while_better(rounds: _Rounds, most: int) -> list[_Round]:
    """The rounds for as long as they lower the held-out loss. The last is the best."""
    kept: list[_Round] = []
    for latest in rounds:
        fall = 1 - latest.loss / kept[-1].loss if kept else 1.0
        if fall > 0:
            kept.append(latest)
        if fall < LEAST_FALL or len(kept) == most:
            break
    return kept


class _Rounds:
    """The endless rounds of one problem, all on the same folds.

    The first round's chances are smoothed, which keeps a flexible classifier from learning noise.
    Each fold has a guide of its own for that, so that its held-out grades stay unseen.
    """

    def __init__(
        self, learner: _Learner, problem: Problem, guide: ScorerFit, rng: np.random.Generator
    ) -> None:
        self._learner = learner
        self._problem = problem
        self._guide = guide
        self._rows = {view: learner.inputs[view](X) for view, X in problem.features.items()}
        self._folds = _folds(problem, rng)
        self._guides = [
            self._fold_models(train, fit_scorer(guide.again, problem.take(train), rng).models)
            for train, _ in self._folds
        ]
        tested = np.sort(np.concatenate([test for _, test in self._folds]))
        self._held_out = problem.take(tested)
        self._is_held_out = self._findings_of(tested)

    def __iter__(self) -> Iterator[_Round]:
        problem = self._problem
        # Folds in time never test the earliest cases, which keep the guide's logits.
        guided = logits_of(self._guide.models, problem.features, problem.n_thresholds)
        logits = _filled(held_out_logits(self._guides, problem), guided)
        smoothing = SMOOTHING if self._learner.learns_chances else 0.0
        while True:
            by_fold, margins = self._cross_fitted(posterior_examples(problem, logits), smoothing)
            found = calibrations(self._held_out, margins)
            held_out = {view: found[view](margins[view]) for view in found}
            loss = self._held_out.evaluate(held_out).loss / len(self._held_out)
            yield _Round(smoothing, self._calibrated(by_fold, found), found, loss)

            for view, z in held_out.items():
                logits[view][self._is_held_out[view]] = z
            smoothing = 0.0

    def _cross_fitted(
        self, examples: dict[str, Examples], smoothing: float
    ) -> tuple[list[dict[str, ThresholdClassifiers]], dict[str, np.ndarray]]:
        """Each fold's classifiers, and the margins that they give to the held-out findings."""
        by_fold = []
        margins = {view: np.zeros(of_view.above.shape) for view, of_view in examples.items()}
        for (train, test), guide in zip(self._folds, self._guides, strict=True):
            in_train, in_test = self._findings_of(train), self._findings_of(test)
            fitted = {}
            for view, rows in self._rows.items():
                of_fold = examples[view].of_rows(in_train[view])
                if smoothing and in_train[view].any():
                    X = self._problem.features[view][np.flatnonzero(in_train[view])]
                    of_fold = of_fold.toward(guide.models[view].logits(X), smoothing)
                fitted[view] = self._learner.fit(rows[in_train[view]], of_fold)
                margins[view][in_test[view]] = fitted[view](rows[in_test[view]])
            by_fold.append(fitted)
        return by_fold, {view: margins[view][mask] for view, mask in self._is_held_out.items()}

    def _calibrated(
        self, by_fold: list[dict[str, ThresholdClassifiers]], found: dict[str, Calibration]
    ) -> list[FoldModels]:
        fold_models = []
        for (train, _), fitted in zip(self._folds, by_fold, strict=True):
            models = {view: self._learner.model(view, fitted[view], found[view]) for view in found}
            fold_models.append(self._fold_models(train, models))
        return fold_models

    def _fold_models(self, train: np.ndarray, models: ViewModels) -> FoldModels:
        return FoldModels(np.unique(self._problem.units.group[train]), models)

    def _findings_of(self, cases: np.ndarray) -> dict[str, np.ndarray]:
        """For each view, a mask of the findings of the cases at these positions."""
        return {view: np.isin(self._problem.units.owner[view], cases) for view in self._rows}


def _folds(problem: Problem, rng: np.random.Generator) -> Folds:
    """Folds by groups or in time. A lone case has to test itself."""
    folds = group_folds(problem.units.group, N_FOLDS, rng, problem.units.in_time)
    everything = np.arange(len(problem))
    return folds or [(everything, everything)]
