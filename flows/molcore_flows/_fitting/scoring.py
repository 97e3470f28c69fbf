"""Setting a model beside its rivals, the same way at training and in `mol evaluate`."""

from typing import Any

import numpy as np

from molcore import Assessment
from molcore.internal import collected_warnings, sample, unusual_among
from molcore_flows._evaluating.evaluation import Evaluation, evaluate
from molcore_flows._evaluating.sitting import Sitting
from molcore_flows._fitting.fitting import fit
from molcore_flows._fitting.recipe import Recipe, with_model
from molcore_plugins import load_registry
from molcore_schemas import Dataset, Spec

RIVAL_CASES = 20_000
USUAL_CASES = 20_000


def score(
    model: Any,
    spec: Spec,
    train: Dataset | None,
    test: Dataset,
    slices: dict[str, np.ndarray],
) -> Evaluation:
    """The evaluation on `test`. `spec` and `train` are the model's own; rivals need the latter."""
    with collected_warnings() as warnings:
        result = model.assess(test.cases)
    rivals, unusual = {}, result.decisions.get("unusual")
    if train is not None:
        with collected_warnings():
            rivals = _rivals(spec, train[train.scorable], result)
            if unusual is None:
                rng = np.random.default_rng(spec.seed)
                usual = train.cases[sample(len(train), USUAL_CASES, rng)]
                unusual = unusual_among(test.cases, model, usual, rng)
    sitting = Sitting(model, result, test.ranks, test.group_codes, rivals, unusual, slices)
    evaluation = evaluate(sitting, load_registry().get("loss", spec.model.loss), spec.seed)
    among = [f"Among the test cases: {warning}" for warning in warnings]
    n_graded = 0 if train is None else int(train.scorable.sum())
    details = evaluation.details | {"rival_cases": [min(n_graded, RIVAL_CASES), n_graded]}
    return Evaluation(evaluation.metrics, details, [*evaluation.warnings, *among])


def _rivals(spec: Spec, graded: Dataset, result: Assessment) -> dict[str, Assessment]:
    """`median` knows only how common each grade is. `flat` has the model's loss and costs."""
    if not len(graded):
        return {}
    n, shares = (
        len(result.ranks),
        np.bincount(graded.ranks, minlength=len(spec.scale)) / len(graded),
    )
    median = np.full(n, np.sort(graded.ranks)[(len(graded) - 1) // 2])
    rivals = {
        "median": Assessment(result.subject, result.scale, median, np.tile(shares, (n, 1)), {})
    }
    if spec.model.method != "flat":
        recipe = Recipe.of_spec(with_model(spec, "flat", None, None), load_registry())
        some = graded[sample(len(graded), RIVAL_CASES, np.random.default_rng(spec.seed))]
        costs = [decision for decision in spec.decide.build() if decision.key == "costs"]
        rivals["flat"] = fit(recipe, {}, some, costs).assess(result.subject)
    return rivals
