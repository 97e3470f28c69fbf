"""From the keys of a spec to a model: context, directions, and classifiers as bases."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import kitchens
from molcore import MolError
from molcore_flows._experiments.entries import contenders_of
from molcore_flows._fitting.fitting import tune
from molcore_flows._fitting.recipe import Recipe, with_model
from molcore_flows._training.packing import fingerprint
from molcore_flows.operations.training import train
from molcore_schemas import load_dataset, load_spec
from support import SCALE, mol, project, wide_table

UP = "columns: {a1: {direction: up}}\n"
CONTEXT = "model: {context: true}\n"


def spec_with(keys, n_cases=5):
    return load_spec(project(wide_table(n_cases), keys))


@pytest.mark.parametrize(
    ("method", "base", "has_context"),
    [(None, None, True), (None, "trees", True), ("blend", None, True), ("points", None, False)],
)
def test_context_and_directions_reach_each_method_that_has_them(method, base, has_context):
    model = Recipe.of_spec(with_model(spec_with(UP + CONTEXT), method, base)).build()
    assert model.directions == {"a1": "up"}
    assert model.get_params().get("context", False) is has_context


def test_a_method_that_cannot_keep_a_direction_refuses_it_unless_it_is_a_rival():
    spec = spec_with(UP + CONTEXT)
    with pytest.raises(MolError, match=r"'flat' cannot keep the direction of 'a1'. Use 'joint'"):
        Recipe.of_spec(with_model(spec, "flat"))
    assert not Recipe.of_rival(spec, "flat").directions
    assert Recipe.of_rival(spec, "joint").directions == {"a1": "up"}
    free = spec_with("columns: {a1: {direction: none}}\nmodel: {method: la}")
    assert Recipe.of_spec(free).label == "la:frank-hall"


def test_each_key_changes_the_fingerprint_and_its_default_does_not():
    def of(keys):
        spec = spec_with(keys)
        data = SimpleNamespace(records=SimpleNamespace(spec=spec), digest="")
        return fingerprint(data, Recipe.of_spec(spec))

    assert of("") == of("model: {context: false}")
    assert len({of(""), of(CONTEXT), of(UP), of(UP.replace("up", "down"))}) == 4


def test_a_comparison_gives_each_method_the_bases_and_the_context_that_it_takes():
    contenders = contenders_of(spec_with(CONTEXT), ["joint", "la", "flat"], ["trees", "kdlor"])
    assert {label: settings.context for label, settings in contenders.items()} == {
        "joint:trees": True,
        "joint:kdlor": True,
        "la:kdlor": False,
        "flat": False,
    }


def test_a_direction_holds_for_what_history_makes_of_a_number():
    visits, faults = kitchens.simulated(n_kitchens=10, n_visits=40)
    keys = kitchens.SPEC + "columns: {size: {direction: down}}"
    spec = load_spec(kitchens.project(visits, faults, keys))
    cases = load_dataset(spec).cases
    features = [name for view in cases.views for name in cases.features(view).names]
    assert spec.directions == {name: "down" for name in features if "size" in name}
    assert len(spec.directions) == 3


def test_a_classifier_under_joint_gets_its_params_and_is_tuned_in_the_others():
    keys = "model: {base: {a: frank-hall-logistic, b: kernel}, params: {estimator__tol: 0.01}}"
    recipe = Recipe.of_spec(spec_with(keys))
    base = recipe.build({"frank-hall-logistic": {"estimator__C": 100}}).base["a"]
    assert (base.classifier.estimator.tol, base.classifier.estimator.C) == (0.01, 100)

    spec = spec_with("model: {base: frank-hall-logistic}", n_cases=40)
    choices = tune(Recipe.of_spec(spec), load_dataset(spec), n_folds=2)
    assert list(choices["frank-hall-logistic"]) == ["estimator__C"]


@pytest.mark.usefixtures("mlflow_store")
def test_an_installed_plugins_base_serves_the_default_method(example_plugin, monkeypatch):
    monkeypatch.syspath_prepend(example_plugin)
    table = wide_table(150)
    model = "model: {base: forest, tune: false, params: {estimator__n_estimators: 5}}\n"
    spec = project(table, model + "refit: false")
    metrics = train(spec)["metrics"]
    assert metrics["mae"] < 0.7 * metrics["median_mae"]
    mol("predict", spec, "-o", "out.csv", "--findings", "findings.csv")
    assert np.mean(pd.read_csv("out.csv")["grade"] == table["grade"]) > 0.75
    assert set(pd.read_csv("findings.csv")["grade"]) == set(SCALE)
