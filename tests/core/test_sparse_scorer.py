import tracemalloc

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse
from sklearn.linear_model import LogisticRegression

from molcore import Cases, JointMOL
from molcore._data.knowledge import gather_knowledge
from molcore._encoding.terms import Design, Terms
from molcore.columns import Encoded
from molcore.joint import TreeScorer
from molcore.joint._assumptions import Assumptions
from molcore.joint._passes import Point, Totals, descend
from molcore.joint._problem import Problem
from molcore.joint._ridge import OWN, Effort, Ridge, determined_weights, per_threshold
from molcore.joint._scorer import best_shares
from molcore.joint._tree_model import replicated


def problem_of(n_grades, most, a=1.0):
    rng = np.random.default_rng(0)
    owner = np.repeat(np.arange(200), rng.integers(1, most + 1, 200))
    X = np.c_[rng.normal(size=(len(owner), 2)), rng.random((len(owner), 4)) < 0.3].astype("f4")
    scores = pd.Series(X @ [1, 0, 2, 0, -1, 0] + rng.logistic(size=len(X))).groupby(owner).max()
    y = np.searchsorted(np.quantile(scores, np.arange(1, n_grades) / n_grades), scores)
    cases = Cases.from_findings({"v": pd.DataFrame({"case": owner, "x": 0})}, "case")
    units = gather_knowledge(cases, np.arange(n_grades), y, None, None, None).split
    return Problem({"v": Design(X[:, :2], sparse.csr_array(X[:, 2:]))}, units, Assumptions(a)), X, y


def test_one_finding_and_two_grades_is_ridge_logistic_regression():
    problem, X, y = problem_of(2, 1)
    ridge = Ridge(problem, np.r_[np.full((6, 2), 3.0), [[1e-6, 1e-6]]])
    weights = per_threshold(ridge.fit(ridge.starting_point(), Effort(1e-8)))[:, 0]
    oracle = LogisticRegression(C=(1 + OWN**2) / 3, tol=1e-9).fit(X, y)
    assert np.allclose(weights, [*oracle.coef_[0], *oracle.intercept_], atol=5e-3)


@pytest.mark.parametrize(("a", "below_zero"), [(1, 1), (3, 1), (1, 10)])
def test_it_finds_the_minimum_that_a_general_optimiser_does(a, below_zero):
    ridge = Ridge(problem_of(3, 3, a)[0], np.full((7, 3), 0.5), below_zero)

    def objective(x):
        x = x.reshape(7, 3)
        of_indicators = x[2:6].clip(max=0)
        squares = (x**2).sum() + (below_zero - 1) * (of_indicators**2).sum()
        return ridge.at(x).loss + 0.5 * squares / 2

    oracle = optimize.minimize(objective, ridge.starting_point().ravel().astype(float))
    ours = ridge.fit(ridge.starting_point(), Effort(1e-8)).ravel().astype(float)
    assert objective(ours) == pytest.approx(oracle.fun, rel=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_passes_reach_the_optimum_from_a_sample_that_is_sure_and_wrong(seed):
    problem = problem_of(3, 3)[0]
    penalties = np.full((7, 3), 0.01)
    whole = Ridge(problem, penalties)
    sample = Ridge(problem.sample(20, np.random.default_rng(seed)), penalties)
    tried = []

    def at(x):
        return Point(x, Totals.of([whole.at(x)]))

    def one_pass(x):
        tried.append(at(x))
        return tried[-1].totals

    found = descend(one_pass, sample, at(sample.fit(sample.starting_point())))
    optimum = at(whole.fit(whole.starting_point(), Effort(1e-8)))
    assert found.objective(penalties) == min(point.objective(penalties) for point in tried)
    assert found.objective(penalties) == pytest.approx(optimum.objective(penalties), rel=0.01)


def test_the_count_of_determined_weights_is_the_trace_that_it_stands_for():
    problem, X, _ = problem_of(2, 1)
    ridge = Ridge(problem, np.full((7, 2), 20.0))
    x, rng = ridge.fit(ridge.starting_point()), np.random.default_rng(0)
    p, rows = (
        problem.pool(ridge.logits(x)).above,
        np.kron(np.c_[X, np.ones(200)], [1, OWN]),
    )
    fisher = rows.T @ (p * (1 - p) * rows)
    exact = np.trace(np.linalg.solve(fisher + 20 * np.eye(14), fisher))
    draws = [determined_weights(ridge.at(x), ridge.penalties, rng).sum() for _ in range(300)]
    assert np.mean(draws) == pytest.approx(exact, rel=0.1)


def test_a_mixture_keeps_the_parts_that_err_differently_and_drops_noise():
    problem, X, _ = problem_of(3, 1)
    rng = np.random.default_rng(1)
    truth = (X @ [1, 0, 2, 0, -1, 0])[:, None] + [0.5, -1.2]
    error = 1.5 * rng.normal(size=(200, 1))
    parts = [[{"v": z}] for z in (truth + error, truth - error, 5 * rng.normal(size=(200, 2)))]
    assert best_shares([problem], parts, 0.0) == pytest.approx([0.5, 0.5, 0], abs=0.12)


def test_a_cheap_part_with_a_large_share_stays_though_its_gain_is_unproven():
    problem, X, _ = problem_of(3, 1)
    truth = (X @ [1, 0, 2, 0, -1, 0])[:, None] + [0.5, -1.2]
    parts = [[{"v": truth}], [{"v": truth}]]
    assert sorted(best_shares([problem], parts, 0.0)) == [0, 1]
    assert best_shares([problem], parts, 0.0, keep_large=True) == pytest.approx([0.5, 0.5])


def test_a_lone_number_is_fitted_to_a_cut_between_the_usual_ramps():
    x = np.random.default_rng(0).random(4_000)
    cases, y = Cases.from_wide(pd.DataFrame({"x": x}), {"v": ["x"]}), (x > 0.52) & (x < 0.57)
    assert JointMOL("sparse-linear", random_state=0).fit(cases, y).score(cases, y) > -0.02


def test_the_joined_booster_is_the_mean_of_the_folds():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(300), "kind": rng.choice(list("abc"), 300)})
    cases, y = (
        Cases.from_wide(table, {"v": list(table)}),
        (table["x"] > 0.5) + (table["kind"] == "a") * 1,
    )
    model = JointMOL(TreeScorer(max_rounds=25), random_state=0).fit(cases, y)
    trees, X = model.models_["v"], model.encoders_["v"].encode(table)
    each = [
        lgb.Booster(model_str=text).predict(replicated(X, trees.indicators, 2))
        for text in trees.texts
    ]
    assert np.allclose(
        trees.logits(X), np.mean(each, axis=0).reshape(-1, 2) + trees.starts.mean(axis=0)
    )


@pytest.mark.slow
def test_words_stay_sparse_from_the_encoder_to_the_gradient():
    rng = np.random.default_rng(0)
    words = rng.integers(9000, size=(6000, 8))
    table = pd.DataFrame({"note": [" ".join(f"w{w}" for w in row) for row in words]})
    cases = Cases.from_wide(table, {"v": ["note"]}, types={"note": "text"})
    tracemalloc.start()
    model = JointMOL("sparse-linear", random_state=0).fit(cases, words.min(axis=1) < 800)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * len(table) * len(model.models_["v"].weights) / 4


def test_a_design_is_the_ramps_written_out_but_holds_two_entries_for_a_number():
    rng = np.random.default_rng(0)
    numbers = np.column_stack([rng.normal(size=300), np.ones(300), rng.integers(2, size=300)])
    numbers[::7, 0] = np.nan
    indicators = sparse.random_array((300, 4), density=0.3, rng=rng, format="csr")
    X = Encoded.of(numbers, indicators, rng.normal(size=(300, 2)))
    terms = Terms.learn(X[:100])  # so that other rows lie beyond the ends
    ramps = ((numbers[:, terms.column] - terms.low) / (terms.high - terms.low)).clip(0, 1)
    ramps = np.nan_to_num(ramps - terms.centre) @ terms.turn.toarray()
    full = np.hstack([ramps, 4 * X.vectors, indicators.toarray(), np.ones((300, 1))])
    design, weights, values = terms(X), rng.normal(size=(len(full.T), 3)), rng.random((300, 3))
    assert sum(part.rows.nnz for part in design.ramps) == 2 * 2 * 300
    np.testing.assert_allclose(design.written_out().toarray(), full, atol=1e-5)
    for compact, matrix in ((design, full), (design.squared, full**2), (design[5:9], full[5:9])):
        np.testing.assert_allclose(compact.times(weights), matrix @ weights, atol=1e-4)
        product = compact.transposed_times(values[: len(compact)])
        np.testing.assert_allclose(product, matrix.T @ values[: len(compact)], rtol=1e-4, atol=1e-4)
