"""Fits the bases that a user has named, one for all views or one for each."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator

from molcore._out_of_fold import OutOfFold
from molcore._threads import one_blas_thread
from molcore.errors import MolError, did_you_mean
from molcore.joint._candidates import ALL_LOGITS
from molcore.joint._directed import DirectedScorer
from molcore.joint._pooling import Logits
from molcore.joint._problem import Problem
from molcore.joint._rare_grades import cases_too_few, choose_ties
from molcore.joint._scorer import (
    HELD_OUT_CASES,
    FoldModels,
    Scorer,
    ScorerFit,
    SearchingScorer,
    fit_scorer,
    held_out_part,
    logits_of,
)
from molcore.joint._wrong_grades import FEWEST_CASES, wrong_share_of

logger = logging.getLogger(__name__)

FEWEST_FOR_FULL_FOLDS = 300

Base: TypeAlias = str | BaseEstimator
"""The name of a scorer, a `Scorer`, or a classifier."""
Bases: TypeAlias = Mapping[str, Base]
"""For each view."""


def search_bases(
    bases: Bases, problem: Problem, rng: np.random.Generator, *, choose_dependence: bool
) -> ScorerFit:
    """As `fit_bases`, and then with what its held-out cases show of wrong and of rare grades."""
    fit = fit_bases(bases, problem, rng, choose_dependence=choose_dependence)
    if len(problem) < FEWEST_CASES:
        return fit
    fit, tested, held_out = _tested(fit, problem, rng)
    if wrong_share := wrong_share_of(tested, held_out):
        logger.info("  some recorded grades seem to be wrong, so fitting again to allow for that")
        problem = problem.assuming(replace(problem.assumptions, wrong_share=wrong_share))
        fit = fit_bases(bases, problem, rng, choose_dependence=choose_dependence)
        fit, tested, held_out = _tested(fit, problem, rng)
    return replace(fit, ties=choose_ties(cases_too_few(problem), tested, held_out))


def _tested(
    fit: ScorerFit, problem: Problem, rng: np.random.Generator
) -> tuple[ScorerFit, Problem, Logits]:
    """The fit with all its folds fitted, some cases that they have not seen, and their logits."""
    with one_blas_thread():
        fold_models = list(fit.fold_models or ())
        some = problem.assuming(fit.assumptions).sample(HELD_OUT_CASES, rng)
        return replace(fit, fold_models=fold_models), *held_out_part(fold_models, some)


def fit_bases(
    bases: Bases, problem: Problem, rng: np.random.Generator, *, choose_dependence: bool = False
) -> ScorerFit:
    """The fit of all views. It always has `fold_models`, which are fitted only if they are read."""
    fit = _fit_in_turn(bases, problem, rng, choose_dependence=choose_dependence)
    if fit.fold_models is not None:
        return fit
    again = dict.fromkeys(bases, fit.again) if has_one_scorer(bases) else bases
    return replace(fit, fold_models=_fold_models(again, problem.assuming(fit.assumptions), rng))


def has_full_folds(problem: Problem) -> bool:
    """Whether a fit's `fold_models` are near enough to its own models to be calibrated on.

    They are not if they learn from a sample, or if a third fewer cases are too few.
    """
    is_whole = len(problem) <= HELD_OUT_CASES and problem.n_logits <= ALL_LOGITS
    return is_whole and len(problem) >= FEWEST_FOR_FULL_FOLDS


def has_one_scorer(bases: Bases) -> bool:
    return len(_distinct(bases)) == 1


def _distinct(bases: Bases) -> list[Base]:
    """Two scorers are the same if their settings are."""
    return list({repr(base): base for base in bases.values()}.values())


def _fit_in_turn(
    bases: Bases, problem: Problem, rng: np.random.Generator, *, choose_dependence: bool = False
) -> ScorerFit:
    """The first scorer fits all views. If there are others, each refits its own, the rest held."""
    first, *others = _distinct(bases)
    fit = fit_scorer(_scorer_for(first, problem), problem, rng, choose_dependence=choose_dependence)
    if not others:
        return fit

    problem = problem.assuming(fit.assumptions.with_only_declared())
    models = dict(fit.models)
    for base in [*others, first]:
        fixed = {view: X for view, X in problem.features.items() if repr(bases[view]) != repr(base)}
        rest = problem.holding(logits_of(models, fixed, problem.n_thresholds))
        models |= fit_scorer(_scorer_for(base, rest), rest, rng).models
    return replace(fit, models=models, assumptions=problem.assumptions, fold_models=None)


def _fold_models(bases: Bases, problem: Problem, rng: np.random.Generator) -> Iterator[FoldModels]:
    """For a scorer whose search has left no folds behind."""
    folds = problem.sample(HELD_OUT_CASES, rng).folds(3, rng)
    for fold in OutOfFold(folds, fit=lambda train: _fit_in_turn(bases, train, rng)):
        yield FoldModels.fitted_to(fold.train, fold.model.models)


def _scorer_for(base: object, problem: Problem) -> Scorer:
    """The scorer that a base stands for, made to keep the directions that the problem declares."""
    scorer = _resolve(base)
    keeps_directions = isinstance(scorer, SearchingScorer) and scorer.keeps_directions
    if keeps_directions or not any(problem.assumptions.declared.values()):
        return scorer
    return DirectedScorer(scorer)


def _resolve(base: object) -> Scorer:
    # Grading with a stored model does not wait for the libraries that these import.
    from molcore.joint._auto import SCORERS
    from molcore.joint._classifier import ClassifierScorer
    from molcore.ordinal._classifiers import can_classify

    if isinstance(base, Scorer):
        return base
    if can_classify(base):
        return ClassifierScorer(base)
    if not isinstance(base, str) or base not in SCORERS:
        raise MolError(
            f"JointMOL has no scorer {base!r}.{did_you_mean(base, SCORERS)} "
            f"Use one of {', '.join(SCORERS)}, a scikit-learn classifier, or a "
            "molcore.joint.Scorer."
        )
    return SCORERS[base]()
