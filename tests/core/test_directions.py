"""A number's effect keeps a direction: exactly if it is declared, and else unless it clearly turns.

The data is simulated.
"""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from sklearn.neighbors import KNeighborsClassifier

from molcore import BlendedMOL, Cases, JointMOL, MolError
from molcore._encoding.terms import Terms
from molcore.columns import Encoded
from molcore.errors import collected_warnings
from molcore.internal import dump_estimator, load_estimator
from molcore.joint import KernelScorer, Scorer
from molcore.joint._curves import Curve
from molcore.metrics import rps

NOTES = ["All is well.", "A deep crack. All is well.", "Some rust."]


def findings(n_cases, rng):
    case = np.repeat(np.arange(n_cases), rng.integers(1, 4, n_cases))
    columns = {name: rng.normal(size=len(case)) for name in "xw"}
    return pd.DataFrame({"case": case, **columns, "note": rng.choice(NOTES, len(case))})


def graded(table, score, rng, noise=0.4):
    worst = (score + rng.normal(0, noise, len(table))).groupby(table["case"]).max()
    return np.searchsorted(worst.quantile([0.4, 0.8]), worst)


def above(model, table):
    """P(grade > k) of each finding alone."""
    cases = Cases.from_findings({"v": table.assign(case=range(len(table)))}, "case")
    with collected_warnings():
        return 1 - model.assess(cases).proba.cumsum(axis=1)[:, :-1]


def steps_along(model, table, column, values):
    """How P(grade > k) changes from each value to the next, for some of these findings."""
    moved = table.head(8).merge(pd.DataFrame({"value": values}), how="cross")
    chances = above(model, moved.assign(**{column: moved.pop("value")}))
    return np.diff(chances.reshape(8, len(values), -1), axis=1)


class Foreign(Scorer):
    """A plugin's scorer, which knows nothing of directions."""

    def fit_views(self, problem, rng):
        return KernelScorer(20).fit_views(problem, rng)


@pytest.mark.parametrize(
    ("model", "types"),
    [
        *((JointMOL(base), None) for base in ("auto", "sparse-linear", "trees", "kernel")),
        (JointMOL(Foreign()), None),
        (JointMOL(KNeighborsClassifier(15)), None),
        (JointMOL("sparse-linear"), {"note": {"type": "text", "pieces": "sentences"}}),
        (JointMOL("sparse-linear", context=True), None),
        (BlendedMOL("sparse-linear"), None),
    ],
    ids=str,
)
def test_a_declared_direction_holds_exactly_though_the_data_turns(model, types):
    table = findings(140, rng := np.random.default_rng(0))
    y = graded(table, np.sin(2 * table["x"]) + table["x"] - table["w"].abs(), rng)
    model.set_params(directions={"x": "up", "w": "down"}, dependence=1.5, random_state=0)
    with collected_warnings():
        model.fit(Cases.from_findings({"v": table}, "case", types=types), y)
    model = load_estimator(dump_estimator(model))

    values = np.sort(np.r_[np.linspace(-30, 30, 21), table["x"][:60], table["x"][:60] + 1e-6])
    rises = steps_along(model, table, "x", values)
    assert rises.min() > -1e-12
    assert rises.sum(axis=1).max() > 0.5
    assert steps_along(model, table, "w", values).max() < 1e-12
    assert model.directions_ == {"v": {"x": "up", "w": "down"}}


def test_other_columns_take_over_from_one_that_is_held_against_the_data():
    rng = np.random.default_rng(0)
    table = findings(1_500, rng).drop(columns="note")
    table["w"] = table["x"] + 0.3 * table["w"]
    y = graded(table, 3 * table["x"] - 2 * table["w"], rng)

    def error(columns, directions):
        cases = Cases.from_findings({"v": table[["case", *columns]]}, "case")
        model = JointMOL("sparse-linear", dependence=2, directions=directions, random_state=0)
        return -model.fit(cases, y).score(cases, y)

    assert error("xw", {"x": "up", "w": "up"}) < 1.05 * error("x", None)


@cache
def with_a_thin_tail(n_cases):
    """More is worse, but the three findings with the very most happen to be mild."""
    table = findings(n_cases, rng := np.random.default_rng(1)).drop(columns="note")
    y = graded(table, 2 * np.tanh(table["x"]), rng)
    odd = pd.DataFrame({"case": n_cases + np.arange(3), "x": [5.0, 6.0, 7.0], "w": 0.0})
    table = pd.concat([table, odd])
    return table, Cases.from_findings({"v": table}, "case"), np.r_[y, 0, 0, 1]


@pytest.mark.parametrize("n_cases", [120, 500])
def test_by_default_a_few_odd_cases_in_a_tail_do_not_turn_an_effect(n_cases):
    table, cases, y = with_a_thin_tail(n_cases)
    model = JointMOL(random_state=0).fit(cases, y)
    for each in (model, model.with_same_choices().fit(cases, y)):
        assert each.directions_["v"]["x"] == "up"
        assert steps_along(each, table, "x", np.linspace(-4, 12, 50)).min() > -1e-9


def test_none_leaves_an_effect_free():
    table, cases, y = with_a_thin_tail(120)
    model = JointMOL("kernel", directions={"x": "none"}, random_state=0).fit(cases, y)
    linear = JointMOL("sparse-linear", directions={"x": "none"}, random_state=0).fit(cases, y)
    assert "x" not in linear.directions_["v"]
    assert steps_along(model, table, "x", np.linspace(0, 7, 20)).min() < -0.01


@pytest.mark.parametrize("n_groups", [3, 400])
def test_a_clear_turn_is_learned_beside_a_number_that_keeps_its_direction(n_groups):
    table = findings(400, rng := np.random.default_rng(0)).drop(columns="note")
    y = graded(table, 2 * table["x"].abs() - table["w"], rng)
    cases = Cases.from_findings({"v": table}, "case", groups=np.arange(400) % n_groups)
    model = JointMOL("sparse-linear", random_state=0).fit(cases, y)
    assert model.directions_ == {"v": {"w": "down"}}
    low, middle, high = above(model, table.head(3).assign(x=[-2, 0, 2], w=0))[:, 0]
    assert min(low, high) > middle + 0.5


def test_a_turn_that_shows_only_beside_another_column_is_learned():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=600), "kind": rng.choice([*"aab"], 600)})
    y = (table["x"] > 0) == (table["kind"] == "a")
    cases = Cases.from_wide(table, {"v": list(table)})
    model = JointMOL(random_state=0).fit(cases[:400], y[:400])
    assert model.directions_ == {"v": {}}
    assert model.score(cases[400:], y[400:]) > -0.05


def test_directions_that_noise_chose_do_not_flatter_the_held_out_loss():
    rng = np.random.default_rng(3)
    table = pd.DataFrame(rng.random((2600, 100))).add_prefix("x").assign(case=np.arange(2600) // 2)
    y = graded(table, 2 * table["x0"] + table["x1"] * (1 + table["x2"]), rng, noise=0.15)
    cases = Cases.from_findings({"v": table}, "case")

    def error(base):
        model = JointMOL(base, random_state=0).fit(cases[:300], y[:300])
        return rps(y[300:], model.predict_proba(cases[300:]), model.classes_)

    # A flattered linear score would crowd out the trees, which do better here.
    assert error("auto") < 0.97 * error("sparse-linear")


def test_beyond_the_training_range_an_effect_follows_its_trend_for_a_while():
    table = findings(400, rng := np.random.default_rng(0)).drop(columns="note")
    table["x"] = rng.random(len(table))
    y = graded(table, table["x"], rng, noise=0.6)
    model = JointMOL("sparse-linear", random_state=0)
    model.fit(Cases.from_findings({"v": table}, "case"), y)
    edge, beyond, far, wild = above(model, table.head(4).assign(x=[1, 1.5, 50, 1e9], w=0))[:, 1]
    assert beyond > edge + 0.02
    assert far == wild


def test_a_curve_moves_to_the_nearest_that_keeps_the_direction():
    rng = np.random.default_rng(0)
    ramps = Terms.learn(Encoded.of(rng.normal(size=(200, 1)))).by_number[0]
    values, information = rng.random((2, len(ramps.knots), 1))
    curve = Curve(ramps, ramps.span, ramps.span.stop, values, information)
    falling = optimize.LinearConstraint(np.diff(np.eye(len(values)), axis=0), ub=0)
    oracle = optimize.minimize(
        lambda x: curve.distance(x[:, None]), values[:, 0], constraints=falling, tol=1e-12
    )
    np.testing.assert_allclose(curve.directed(-1)[:, 0], oracle.x, atol=2e-3)


@pytest.mark.parametrize(
    ("directions", "message"),
    [
        ({"X": "up"}, "'X', which is no feature. Did you mean 'x'"),
        ({"x": "rising"}, "must be one of 'up', 'down', 'none'"),
        ({"note": "up"}, "Only a number can have a direction"),
        (["x"], "must be a dict"),
    ],
)
def test_a_direction_that_cannot_be_kept_is_refused(directions, message):
    table = findings(20, np.random.default_rng(0))
    with pytest.raises(MolError, match=message):
        JointMOL(directions=directions).fit(Cases.from_findings({"v": table}, "case"), [0, 1] * 10)
