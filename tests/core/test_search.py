"""What makes the search for scorers quick must not change what it computes."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.linalg import block_diag

from molcore import Cases, JointMOL
from molcore._data.knowledge import gather_knowledge
from molcore._encoding.terms import Terms, sparse_times
from molcore._encoding.view import ViewEncoder
from molcore._methods.base import keeping_folds
from molcore.datasets import make_synthetic
from molcore.decisions import DecidingModel, Flag
from molcore.joint import _auto, _ridge
from molcore.joint._folds import Folds
from molcore.joint._pooling import log_softplus
from molcore.joint._problem import Problem
from molcore.joint._ridge import Effort, Ridge


def bags(n_cases, size, seed=0, noise=0.3):
    """Simulated: a finding's grade rises with x0, and cases come in groups of five."""
    rng = np.random.default_rng(seed)
    case = np.arange(n_cases * size) // size
    table = pd.DataFrame(rng.normal(size=(len(case), 4))).add_prefix("x").assign(case=case)
    worst = (table["x0"] + rng.normal(0, noise, len(case))).groupby(case).max()
    y = np.searchsorted(worst.quantile([0.5, 0.8]), worst)
    groups = np.arange(n_cases) // 5
    return Cases.from_findings({"v": table}, "case", np.arange(n_cases), groups=groups), y


def problem_of(cases, y, **assumptions):
    units = gather_knowledge(cases, np.unique(y), y, None, None, None).split
    features = {v: ViewEncoder.fit(cases, v).encode(cases.features(v)) for v in cases.views}
    problem = Problem(features, units)
    return problem.assuming(replace(problem.assumptions, **assumptions))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_softplus_is_exact_over_the_whole_range(dtype):
    z = np.linspace(-80, 80, 4001).astype(dtype)
    _, u = log_softplus(z)
    assert np.allclose(u, np.logaddexp(0, z.astype(float)), rtol=8 * np.finfo(dtype).eps, atol=0)


@pytest.mark.parametrize("n_columns", [1, 3, 6])
def test_a_product_by_columns_is_the_plain_one(n_columns):
    rng = np.random.default_rng(0)
    matrix = sparse.random_array((2_000, 50), density=0.3, format="csr", rng=rng)
    weights = rng.normal(size=(50, n_columns))
    assert np.allclose(sparse_times(matrix, weights), matrix.toarray() @ weights)


def test_a_design_for_fitting_is_the_same_matrix():
    X = problem_of(*bags(50, 2)).features["v"]
    design = Terms.learn(X)(X)
    assert not design.for_fitting.ramps
    written = design.for_fitting.written_out().toarray()
    assert np.allclose(written, design.written_out().toarray(), atol=1e-5)


def test_the_information_of_some_findings_is_that_part_of_the_whole_matrix():
    problem = problem_of(*bags(6, 3), dependence=2.0, even_credit=0.5)
    rng = np.random.default_rng(0)
    information = problem.objective({"v": rng.normal(size=(18, 2))}).information
    rows = np.array([0, 2, 7, 15, 16])
    change = rng.normal(size=(5, 2))
    product = information.take({"v": rows}).times({"v": change})["v"]
    for k in range(2):
        by_case = information.root["v"][:, k].reshape(6, 3)
        whole = block_diag(*(np.outer(root, root) for root in by_case))
        whole += np.diag(information.diagonal["v"][:, k])
        assert np.allclose(product[:, k], whole[np.ix_(rows, rows)] @ change[:, k])


def test_leaving_findings_out_of_the_steps_does_not_move_the_optimum(monkeypatch):
    problem = problem_of(*bags(800, 12, noise=0.1), dependence=2.0)
    designed = problem.map_features(lambda _, X: Terms.learn(X)(X))
    ridge = Ridge(designed, np.ones((designed.features["v"].width + 1, 3)))
    thorough = Effort(tolerance=1e-6, most_steps=60)
    quick = ridge.fit(ridge.starting_point(), thorough)
    information = designed.objective(ridge.logits(quick)).information
    assert len(information.telling_rows("v")) < 800 * 12 / 5

    monkeypatch.setattr(_ridge, "MANY_ENTRIES", np.inf)
    exact = ridge.fit(ridge.starting_point(), thorough)
    chances = [designed.pool(ridge.logits(x)).above for x in (quick, exact)]
    assert np.abs(chances[0] - chances[1]).max() < 0.01


def test_a_sample_is_split_as_its_problem_is():
    problem = problem_of(*bags(300, 2))
    rng = np.random.default_rng(0)
    folds = Folds(problem, rng)
    for whole, sampled in zip(folds.of(problem), folds.of(problem.sample(100, rng)), strict=True):
        for side, part in zip(whole, sampled, strict=True):
            assert set(part.units.group) <= set(side.units.group)
    assert len(folds.of(problem, most_groups=30)) == 2


@pytest.mark.parametrize("repeats_choices", [False, True])
def test_kept_folds_have_not_seen_their_cases(repeats_choices):
    """Each group has a code of its own and a random grade, so only a leak could predict it."""
    rng = np.random.default_rng(0)
    groups = np.arange(600) // 4
    table = pd.DataFrame({"case": range(600), "code": [f"g{group}" for group in groups]})
    cases = Cases.from_findings({"v": table}, "case", groups=groups)
    y = rng.integers(2, size=150)[groups]
    model = JointMOL(random_state=0)
    if repeats_choices:
        model = model.fit(cases, y).with_same_choices()
    with keeping_folds(model) as kept:
        model.fit(cases, y)
    risk = np.full(600, np.nan)
    for rows, of_fold in kept[0]:
        risk[rows] = of_fold.predict_proba(cases[rows])[:, 1]
    assert abs(np.corrcoef(risk, y)[0, 1]) < 0.25
    assert np.corrcoef(model.predict_proba(cases)[:, 1], y)[0, 1] > 0.9


def test_a_flag_is_calibrated_without_further_models_and_keeps_its_promise(monkeypatch):
    monkeypatch.setattr(JointMOL, "with_same_choices", None)
    cases, y = bags(6_000, 2, noise=1.0)
    flag = Flag(at_least=2, miss_rate=0.2)
    model = DecidingModel(JointMOL(random_state=0), [flag]).fit(cases[:1_500], y[:1_500])
    flagged = pickle.loads(pickle.dumps(model)).assess(cases[1_500:]).cases["flag"].to_numpy()
    assert 0.12 < 1 - flagged[y[1_500:] == 2].mean() < 0.25


def test_folds_that_a_context_has_seen_are_not_kept():
    model = JointMOL("sparse-linear", context=True, random_state=0)
    with keeping_folds(model) as kept:
        model.fit(*bags(400, 2))
    assert kept == []


@pytest.mark.parametrize("is_smooth", [True, False])
def test_kernels_are_searched_for_only_if_a_sample_shows_promise(is_smooth, monkeypatch):
    monkeypatch.setattr(_auto, "PROBE_FINDINGS", 700)
    if is_smooth:
        data = make_synthetic("C2,5H3,5", 1_500, random_state=0)
        cases, y = data.cases, data.y
    else:
        cases, _ = bags(1_500, 1)
        y = (cases.findings("v")["x0"] % 0.8 > 0.4).to_numpy(int)
    rng = np.random.default_rng(0)
    problem = problem_of(cases, y)
    folds = Folds(problem, rng)
    ridge = _auto.SurveyedRidge(problem, folds, rng, choose_dependence=False)
    assert _auto._kernel_is_promising(ridge, problem, folds, rng) == is_smooth
