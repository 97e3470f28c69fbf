"""The trial that every model must pass before it is champion, whether or not there is one."""

from __future__ import annotations

from typing import cast

import numpy as np

from molcore import Cases
from molcore.errors import Notice, collected_warnings
from molcore.evaluation import Evaluation, Trial, base_rates
from molcore.internal import sample
from molcore_flows._fitting import Estimator
from molcore_flows._fitting.holdout import Split, hides_base_rates
from molcore_flows._training.new_grades import GradeCheck
from molcore_schemas import Dataset
from molcore_schemas.internal import sides

TRIED_CASES = 3_000
"""From each side of the split."""


def fault_of_model(
    scored: Estimator, served: Estimator, parts: Split, evaluation: Evaluation
) -> Notice | None:
    """Why the model must not be champion, if there is a reason that the spec does not accept.

    `scored` is the model of the training side, and `served` the one that would grade new cases.
    """
    spec = parts.dataset.spec
    usual = parts.test if hides_base_rates(parts.train, parts.test) else parts.train
    rates = base_rates(*usual.bounds, len(spec.scale))
    is_refitted_on_later_cases = served is not scored and spec.time_split is not None
    tries_grades = is_refitted_on_later_cases and not spec.accepts("grade-change")
    with collected_warnings():
        if tries_grades and (fault := _of_latest_grades(scored, parts.dataset)):
            return Notice(fault, "grade-change")
        if spec.accepts("poor-model"):
            return None
        fault = _on_unseen_cases(evaluation, rates) or _on_its_cases(scored, served, parts, rates)
    return Notice(fault, "poor-model") if fault else None


def _of_latest_grades(scored: Estimator, dataset: Dataset) -> str | None:
    """Try the grades of a holdout in time, as only the refit learns from them.

    They are new to the scored model, even where there is no champion or they came a few at a time.
    """
    side = sides(dataset)
    nothing = np.zeros(len(dataset), bool)
    check = GradeCheck(dataset, scored, known=side.train & dataset.scorable, tested=nothing)
    return check.first_fault(side.test & dataset.scorable, regraded=nothing)


def _on_unseen_cases(evaluation: Evaluation, rates: np.ndarray) -> str | None:
    """Try the way of fitting, by the model that was scored."""
    tested = evaluation.tested
    model = cast(Estimator, tested.model)
    origins = {}
    if model.started_from is not None:
        origins["the model of the sample"] = model.started_from.assess(tested.result.subject)
    fault = Trial(tested.truth, tested.groups, rates, model.costs_).fault(tested.result, origins)
    n_cases = len(tested.truth)
    return fault and f"On {n_cases:,} cases that it has not seen, the model is poor: {fault}."


def _on_its_cases(
    scored: Estimator, served: Estimator, parts: Split, rates: np.ndarray
) -> str | None:
    """Try the very model that would be served, on cases that it has learned from.

    A refit has seen all cases. These flatter it, so one that loses on them has surely gone wrong.
    Nothing is inferred about other groups, so each case counts as one.
    """
    rng = np.random.default_rng(0)
    learned = [parts.train[parts.train.scorable]] + ([] if served is scored else [parts.test])
    learned = [side[sample(len(side), TRIED_CASES, rng)] for side in learned if len(side)]
    if not learned:
        return None
    cases = Cases.concat([side.cases for side in learned])
    truth = np.concatenate([side.ranks for side in learned])
    origins = {} if served is scored else {"the model before the refit": scored.assess(cases)}
    trial = Trial(truth, np.arange(len(truth)), rates, served.costs_)
    fault = trial.fault(served.assess(cases), origins)
    return fault and f"On {len(truth):,} cases that it learned from, the model is poor: {fault}."
