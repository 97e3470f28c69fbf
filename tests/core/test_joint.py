import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import levy_stable
from statsmodels.discrete.discrete_model import Logit

from molcore import Cases, JointMOL, MolError, MolWarning
from molcore._data.knowledge import gather_knowledge
from molcore._kernels import Linear
from molcore._methods import base
from molcore.datasets import make_synthetic
from molcore.internal import Segments
from molcore.joint import JointProblem, _kernel
from molcore.joint._assumptions import Assumptions
from molcore.joint._laplace import LinearSystem, ViewState, fit_posterior, symmetric, widened
from molcore.joint._pooling import Pooled
from molcore.joint._problem import Problem
from molcore.joint._tree_model import compact_text
from molcore.metrics import Loss

TRAIN, TEST = (make_synthetic("C2,5H3,5", n, random_state=n) for n in (500, 5000))


def random_cases(rng, n, most):
    tables = {}
    for view in "uv":
        owner = np.repeat(np.arange(n), rng.integers(view == "u", most + 1, n))
        tables[view] = pd.DataFrame(rng.normal(size=(len(owner), 2))).assign(case=owner)
    return Cases.from_findings(tables, "case", np.arange(n))


def system_of(cases, a, y=None, weight=None, at_least=None):
    units = gather_knowledge(cases, np.arange(4), y, weight, at_least, None).split
    features = {view: cases.findings(view).to_numpy()[rows] for view, rows in units.rows.items()}
    return LinearSystem(Problem(features, units, Assumptions(a)), features)


@pytest.mark.parametrize("a", [1, 2.5, 10])
def test_gradients_match_finite_differences(a):
    rng = np.random.default_rng(0)
    ranks, exact = rng.integers(4, size=30), rng.random(30) < 0.7
    bounds = np.where(exact, ranks, np.nan), rng.random(30), np.where(exact, np.nan, ranks)
    system = system_of(random_cases(rng, 30, 3), a, *bounds)
    x = rng.normal(size=system.size)
    numeric = [
        (system.evaluate(x + step).loss - system.evaluate(x - step).loss) / 2e-6
        for step in 1e-6 * np.eye(system.size)
    ]
    assert np.allclose(system.gradient(system.evaluate(x)), numeric, atol=1e-5)


@pytest.mark.parametrize("most", [1, 3])
def test_fisher_information_is_the_expected_square_of_the_score(most):
    rng = np.random.default_rng(1)
    system = system_of(random_cases(rng, 25, most), 2.5, rng.integers(4, size=25))
    x = rng.normal(size=system.size)

    def above(point):
        return system.problem.pool(system.logits(point)).above.ravel()

    slopes = np.array([(above(x + h) - above(x - h)) / 2e-6 for h in 1e-6 * np.eye(system.size)])
    expected = slopes / (above(x) * (1 - above(x))) @ slopes.T
    assert np.allclose(symmetric(system.fisher(system.evaluate(x))), expected, atol=1e-5)


@pytest.mark.parametrize("a", [1, 2, 5])
def test_probabilities_match_simulation_from_the_gumbel_copula(a):
    rng, n = np.random.default_rng(0), 200_000
    z = np.array([[1.0, -1, -3], [0.5, 0, -2], [-2, -2.5, -4]])
    # Marshall and Olkin's construction, from a positive stable frailty.
    scale = np.cos(np.pi / (2 * a)) ** a
    frailty = 1 if a == 1 else levy_stable.rvs(1 / a, 1, scale=scale, size=(n, 1), random_state=rng)
    uniform = np.exp(-((rng.exponential(size=(n, 3)) / frailty) ** (1 / a)))
    simulated = (uniform[:, :, None] > expit(-z)).any(axis=1).mean(axis=0)
    pooled = Pooled({"v": z}, {"v": Segments(np.zeros(3, dtype=int))}, (1, 3), a)
    assert np.allclose(pooled.above[0], simulated, atol=0.005)


def logistic_evidence(design, y, precisions):
    """Laplace's approximation for a logistic regression, with these prior precisions."""

    def cost(x):
        return np.logaddexp(0, np.where(y, -1, 1) * (design @ x)).sum() + precisions @ x**2 / 2

    best = minimize(cost, np.zeros(len(precisions)))
    p = expit(design @ best.x)
    curvature = design.T * (p * (1 - p)) @ design + np.diag(precisions)
    return (np.log(precisions).sum() - np.linalg.slogdet(curvature)[1]) / 2 - best.fun


@pytest.mark.parametrize(("noise", "falls_short"), [(0, True), (3, False)])
def test_the_prior_is_widened_to_the_best_evidence(noise, falls_short):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 12))
    y = X.sum(axis=1) + noise * rng.normal(size=80) > 0
    cases = Cases.from_wide(pd.DataFrame(X), {"v": list(range(12))})
    units = gather_knowledge(cases, np.arange(2), y.astype(int), None, None, None).split
    problem = Problem({"v": X}, units, Assumptions(1))
    adapted = fit_posterior(problem, {"v": ViewState.start(Linear(), X, np.zeros(1))})

    state = adapted.states["v"]
    design = np.c_[state.phi(X), -np.ones(80)]
    best = max(
        logistic_evidence(design, y, np.append(np.full(12, alpha), state.theta_alpha))
        for alpha in np.geomspace(1e-4, 10, 20)
    )
    assert (adapted.evidence < best - 1) == falls_short
    assert widened(problem, adapted).evidence == pytest.approx(best, abs=0.3)


def test_one_view_and_two_grades_is_logistic_regression():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    y = rng.random(3000) < expit(X @ [1.5, -1] + 0.3)
    cases, design = Cases.from_wide(pd.DataFrame(X), {"v": [0, 1]}), np.c_[X, np.ones(3000)]
    proba = JointMOL("kernel", random_state=0).fit(cases, y).predict_proba(cases)[:, 1]
    assert np.abs(proba - Logit(y, design).fit(disp=0).predict(design)).mean() < 0.01


@pytest.mark.parametrize("a", [1, 10, 100])
def test_extreme_logits_stay_finite(a):
    rng = np.random.default_rng(0)
    system = system_of(random_cases(rng, 30, 3), a, rng.integers(4, size=30))
    at = system.evaluate(rng.normal(size=system.size) * 1e4)
    assert np.isfinite([at.loss, *system.gradient(at), *system.fisher(at).ravel()]).all()
    assert np.abs(system.gradient(at)).max() > 1


@pytest.mark.parametrize(
    ("base", "most"),
    [("auto", 0.11), ({"x": "trees", "z": "kernel"}, 0.25)],
    ids=str,
)
@pytest.mark.slow
def test_each_scorer_learns(base, most):
    model = JointMOL(base, dependence=1, random_state=0).fit(TRAIN.cases, TRAIN.y)
    assert -model.score(TEST.cases, TEST.y) < most
    for view, name in base.items() if isinstance(base, dict) else ():
        assert model.scorers_[view].startswith(name)


def test_it_recovers_the_hidden_grades_of_findings():
    table = JointMOL(random_state=0).fit(TRAIN.cases, TRAIN.y).assess(TEST.cases).findings
    for view, hidden in TEST.finding_grades.items():
        assert np.abs(table["grade"][table["view"] == view].astype(int) - hidden).mean() < 0.25


@pytest.mark.slow
def test_auto_turns_to_trees_where_the_truth_is_a_staircase():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((900, 5)))
    y = (table[0] * 8).astype(int) % 2 + (table[1] > 0.5)
    cases = Cases.from_wide(table, {"v": list(table)})
    model = JointMOL(random_state=0).fit(cases[:600], y[:600])
    assert "trees" in model.scorers_["v"]
    assert model.score(cases[600:], y[600:]) > -0.1


@pytest.mark.parametrize("graded", [False, True])
def test_dependence_is_found_where_findings_are_repeated(graded):
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    y = np.searchsorted([-1, 1], 1.5 * x + rng.logistic(size=500))
    table = pd.DataFrame({"case": np.arange(500), "x": x, "grade": y if graded else np.nan})
    table = table.loc[table.index.repeat(rng.integers(1, 9, 500))]
    cases = Cases.from_findings({"v": table}, "case", grades={"v": "grade"})
    assert JointMOL("kernel", random_state=0).fit(cases, y).dependence_ >= 2.5


def test_grades_of_findings_and_partly_known_grades_are_learned_from():
    only_findings = JointMOL(random_state=0).fit(
        TRAIN.cases.with_finding_grades(TRAIN.finding_grades)
    )
    high = TRAIN.y >= np.random.default_rng(0).integers(2, 6, 500)
    bounds = {
        "at_least": np.where(high, TRAIN.y, np.nan),
        "at_most": np.where(high, np.nan, TRAIN.y),
    }
    only_bounds = JointMOL(scale=TRAIN.scale, random_state=0).fit(TRAIN.cases, **bounds)
    assert only_findings.score(TEST.cases, TEST.y) > -0.11
    assert only_bounds.score(TEST.cases, TEST.y) > -0.3


def test_the_rest_of_a_case_keeps_what_is_still_known():
    table = pd.DataFrame({"case": [0, 0, 1, 1], "x": 0.0, "grade": [2, None, 1, None]})
    cases = Cases.from_findings({"v": table}, "case", grades={"v": "grade"})
    units = gather_knowledge(cases, np.arange(4), [2, 2], None, None, None).split
    assert list(zip(units.low, units.high, strict=True)) == [(0, 2), (2, 2), (2, 2), (1, 1)]
    with pytest.raises(MolError, match="graded above the case"):
        JointMOL(scale=range(4)).fit(cases, [1, 2])


def test_weights_and_losses_move_the_prediction():
    cases, y = (
        Cases.from_wide(pd.DataFrame({"x": np.zeros(100)}), {"v": ["x"]}),
        np.arange(100) < 30,
    )
    cautious = Loss("cautious", lambda y, k: np.where(k < y, 5, k - y))
    assert not JointMOL().fit(cases, y).predict(cases).any()
    assert JointMOL().fit(cases, y, sample_weight=1 + 4 * y).predict(cases).all()
    assert JointMOL(loss=cautious).fit(cases, y).predict(cases).all()


@pytest.mark.parametrize("scorer", ["kernel", "trees"])
def test_adding_a_finding_never_lowers_a_grade(scorer):
    rng = np.random.default_rng(0)
    cases = random_cases(rng, 200, 3)
    tables = {v: cases.findings(v).assign(case=cases.case_index(v)) for v in cases.views}
    y = np.searchsorted(
        [0, 0.7, 1.5], pd.concat(tables).groupby("case")[0].max() + rng.normal(size=200) / 2
    )
    model = JointMOL(scorer, random_state=0).fit(cases, y)
    for view in cases.views:
        extra = pd.DataFrame(rng.normal(size=(200, 2)) * 3).assign(case=np.arange(200))
        more = Cases.from_findings(
            tables | {view: pd.concat([tables[view], extra])}, "case", cases.ids
        )
        assert (model.predict(more) >= model.predict(cases)).all()
        assert (
            model.predict_proba(more).cumsum(1) <= model.predict_proba(cases).cumsum(1) + 1e-12
        ).all()


@pytest.mark.parametrize("scorer", ["auto", "trees"])
def test_separable_data_twenty_cases_and_a_huge_bag_are_sensible(scorer):
    x = np.linspace(0, 1, 20)
    owner = np.r_[np.arange(20), np.zeros(10_000, dtype=int)]
    table = pd.DataFrame({"case": owner, "x": np.r_[x, np.linspace(0, 0.2, 10_000)]})
    cases = Cases.from_findings({"v": table}, "case")
    model = JointMOL(scorer, random_state=0).fit(cases, (x > 0.5) * 1)
    assert np.isfinite(model.predict_proba(cases)).all()
    assert np.mean(model.predict(cases) == (x > 0.5)) >= 0.85
    far = Cases.from_wide(pd.DataFrame({"x": [-1e300, 1e300]}), {"v": ["x"]})
    with pytest.warns(MolWarning, match="outside the range of training in 2 findings.*0 to 0.89"):
        assert model.predict(far).tolist() == [0, 1]


def test_chunks_change_neither_fit_nor_prediction(monkeypatch):
    whole = JointMOL("kernel", random_state=0).fit(TEST.cases, TEST.y)
    expected = whole.assess(TRAIN.cases).findings, whole.assess(TRAIN.cases).drivers[1]
    monkeypatch.setattr(base, "CHUNK", 97)
    monkeypatch.setattr(_kernel, "CHUNK_FINDINGS", 2500)
    pd.testing.assert_frame_equal(whole.assess(TRAIN.cases).findings, expected[0])
    assert np.array_equal(whole.assess(TRAIN.cases).drivers[1], expected[1])
    chunked = JointMOL("kernel", random_state=0).fit(TEST.cases, TEST.y)
    assert np.mean(chunked.predict(TRAIN.cases) == whole.predict(TRAIN.cases)) > 0.97


def test_the_compact_text_of_trees_splits_as_lightgbms_own_does():
    rng = np.random.default_rng(0)
    X, y = rng.integers(-60, 60, (4_000, 3)).astype(np.float32) / 7, rng.normal(size=4_000)
    X[::9, 0] = np.nan
    booster = lgb.train({"verbose": -1}, lgb.Dataset(X[:150], y[:150]), 30)
    text = compact_text(booster, 30)
    assert np.allclose(lgb.Booster(model_str=text).predict(X), booster.predict(X), atol=1e-4)
    assert len(text) < 0.4 * len(booster.model_to_string())


def test_a_plugins_scorer_is_shown_only_what_the_manual_describes():
    public = {name for name in dir(JointProblem) if not name.startswith("_")}
    assert public == {"dependence", "evaluate", "folds", "initial_logits", "n_thresholds"}
