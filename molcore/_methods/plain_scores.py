"""Fits the rough score by which a context tells the milder findings of a case from the worse."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from molcore._encoding.context import PlainScore
from molcore._threads import one_blas_thread
from molcore.columns._encoded import Encoded
from molcore.joint._assumptions import Assumptions
from molcore.joint._problem import Problem
from molcore.joint._sparse import TunedRidge

LOGITS = 100_000
FEWEST_CASES = 1_000
"""It learns from a sample of so many findings times thresholds, but of at least so many cases."""
LEAST_UNIT = 0.01
USUAL = Assumptions(dependence=2.5, even_credit=0.15)


def fit_plain_scores(problem: Problem, rng: np.random.Generator) -> dict[str, PlainScore]:
    """A sparse linear score for each view of a problem whose findings have no context.

    It ignores the numbers that have a declared direction, or they could change a context.
    """
    directed = {column for column, sign in problem.assumptions.declared.items() if sign}

    def without_directed(view: str, X: Encoded) -> Encoded:
        numbers = X.numbers.copy()
        numbers[:, [place for place, column in X.measured.items() if column in directed]] = np.nan
        return replace(X, numbers=numbers)

    some = problem.sample_logits(LOGITS, rng, fewest_cases=FEWEST_CASES)
    some = some.map_features(without_directed).assuming(USUAL)
    with one_blas_thread():
        models = TunedRidge(some, rng).finish(some, attempts=[])
    scores = {view: PlainScore(model.terms, model.weights) for view, model in models.items()}
    grades = [scores[view].severity(X) for view, X in some.features.items() if len(X)]
    unit = max(float(np.concatenate(grades).std()), LEAST_UNIT)
    return {view: replace(score, unit=unit) for view, score in scores.items()}
