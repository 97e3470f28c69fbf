"""Setting a model beside its rivals, the same way at training and in `mol evaluate`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from molcore import Assessment, Cases
from molcore.errors import Notice, collected_warnings
from molcore.evaluation import Evaluation, evaluate
from molcore.inspection import values_by_case
from molcore.internal import sample
from molcore_flows._estimators import Estimator
from molcore_flows._fitting.fitting import fit, fit_with_decisions
from molcore_flows._fitting.recipe import Choices, Recipe, with_model
from molcore_flows._fitting.splitting import Split, inner_split
from molcore_plugins import load_registry
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import history_words

RIVAL_CASES = 20_000
SECOND_MODEL = Notice(
    "No holdout case is graded, so the scores are of a second model, on a quarter of the training "
    "cases. `mol suggest --holdout` picks holdout cases to grade.",
    "no-holdout",
)


def score_holdout(model: Estimator, recipe: Recipe, choices: Choices, split: Split) -> Evaluation:
    """The evaluation of a model that was fitted on `split.train`."""
    spec = split.dataset.spec
    if len(split.test):
        return score(model, spec, split.train, split.test)
    train, test = inner_split(split.train, spec.seed)
    with collected_warnings():
        second = fit_with_decisions(recipe, choices, train)
    evaluation = score(second, spec, train, test)
    return replace(evaluation, warnings=[SECOND_MODEL, *evaluation.warnings])


def score(
    model: Estimator,
    spec: Spec,
    train: Dataset | None,
    test: Dataset,
    by: Mapping[str, Sequence[str]] | None = None,
) -> Evaluation:
    """Evaluate a model on `test`, beside rivals that learn from the same cases.

    `spec` and `train` are the model's own. `by` names the columns of each table of scores by value.
    """
    graded = None if train is None else train[train.scorable]
    tables = {}
    if test.periods is not None:
        tables["period"] = [pd.Series(test.periods)]
    for name, columns in (by or {}).items():
        tables[name] = [_values(test, column) for column in columns]
    evaluation = evaluate(
        model,
        (test.cases, test.ranks),
        (graded.cases, graded.ranks) if graded else None,
        rivals=_rivals(spec, graded, test.cases) if graded else {},
        by=tables,
        loss=load_registry().get("loss", spec.model.loss),
        seed=spec.seed,
        habits=history_words.habits(test) if spec.history else None,
    )
    n_graded = len(graded or ())
    details = evaluation.details | {"rival_cases": [min(n_graded, RIVAL_CASES), n_graded]}
    return replace(evaluation, details=details)


def _values(dataset: Dataset, column: str) -> pd.Series:
    if column in dataset.extras:
        return dataset.extras[column]
    return values_by_case(dataset.cases, column)


def _rivals(spec: Spec, graded: Dataset, cases: Cases) -> dict[str, Assessment]:
    """A flat model, and beside a points table also the default method, with the same costs."""
    methods = {"flat": "flat"}
    if spec.model.method == "points":
        methods["default"] = "joint"
    train = graded[sample(len(graded), RIVAL_CASES, np.random.default_rng(spec.seed))]
    costs = [decision for decision in spec.decide.build() if decision.sets_grades]
    rivals = {}
    for name, method in methods.items():
        if method != spec.model.method:
            recipe = Recipe.of_spec(with_model(spec, method))
            with collected_warnings():
                rivals[name] = fit(recipe, {}, train, costs).assess(cases)
    return rivals
