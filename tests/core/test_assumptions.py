"""What the joint learner finds out about its cases: wrong and rare grades, credit and dependence.

The data is simulated.
"""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from molcore import Cases, JointMOL
from molcore._data.knowledge import gather_knowledge
from molcore.joint._assumptions import Assumptions, mean_dependence, plausibilities
from molcore.joint._problem import Problem


def kinds(n_cases, rng, n_kinds=30):
    """Each kind of finding has one grade, and a case has that of its worst."""
    case = np.repeat(np.arange(n_cases), rng.integers(1, 4, n_cases))
    kind = rng.integers(n_kinds, size=len(case))
    table = pd.DataFrame({"case": case, "kind": [f"k{k}" for k in kind]})
    y = pd.Series(np.digitize(kind, [18, 26])).groupby(case).max().to_numpy()
    return Cases.from_findings({"v": table}, "case"), y


def small_problem(assumptions):
    rng = np.random.default_rng(0)
    cases, y = kinds(12, rng)
    units = gather_knowledge(cases, np.arange(3), y, rng.random(12), None, None).split
    z = rng.normal(size=(len(units.owner["v"]), 2))
    return Problem({"v": z}, units, assumptions), z


def plain_loss(problem, z):
    """The formulas of the manual, case by case."""
    a, s = problem.dependence, problem.assumptions.wrong_share
    total = 0.0
    for case, (grade, weight) in enumerate(
        zip(problem.units.low, problem.units.weight, strict=True)
    ):
        u = np.log1p(np.exp(z[problem.units.owner["v"] == case]))

        def loss(u, grade=grade):
            above = 1 - np.exp(-((u**a).sum(axis=0) ** (1 / a)))
            recorded = (1 - s) * above + s * np.array([2 / 3, 1 / 3])
            return -np.log(np.where(grade > np.arange(2), recorded, 1 - recorded)).sum()

        of_copies = np.mean([loss(np.tile(one, (len(u), 1))) for one in u])
        total += weight * (loss(u) + problem.assumptions.even_credit * of_copies)
    return total


@pytest.mark.parametrize("assumptions", [(1, 0.2, 0), (2.5, 0, 0.5), (2.5, 0.1, 1)], ids=str)
def test_the_objective_and_its_gradient_are_those_of_the_formulas(assumptions):
    problem, z = small_problem(Assumptions(*assumptions))
    at = problem.objective({"v": z})
    steps = 1e-6 * np.eye(z.size).reshape(-1, *z.shape)
    slopes = [(plain_loss(problem, z + h) - plain_loss(problem, z - h)) / 2e-6 for h in steps]
    assert at.loss == pytest.approx(plain_loss(problem, z), rel=1e-5)
    np.testing.assert_allclose(at.gradient["v"].ravel(), slopes, atol=1e-5)


def test_the_curvature_under_wrong_grades_is_the_fisher_information_of_the_record():
    problem, z = small_problem(Assumptions(2.5, wrong_share=0.2))

    def recorded(z):
        return 0.8 * problem.pool({"v": z}).above + 0.2 * np.array([2 / 3, 1 / 3])

    information = problem.units.weight[:, None] / (recorded(z) * (1 - recorded(z)))
    steps = 1e-6 * np.eye(z.size).reshape(-1, *z.shape)
    expected = [
        (((recorded(z + h) - recorded(z - h)) / 2e-6) ** 2 * information).sum() for h in steps
    ]
    np.testing.assert_allclose(
        problem.evaluate({"v": z}).curvature["v"].ravel(), expected, atol=1e-6
    )


@pytest.mark.parametrize("base", ["sparse-linear", "kernel"])
def test_the_share_of_wrong_grades_is_learned_and_kept_out_of_the_probabilities(base):
    cases, truth = kinds(900, rng := np.random.default_rng(0))
    y = np.where(rng.random(900) < 0.15, rng.integers(3, size=900), truth)
    model = JointMOL(base, dependence=2, random_state=0).fit(cases, y)
    assert model.wrong_share_ == pytest.approx(0.15, abs=0.05)
    assert model.predict_proba(cases)[np.arange(900), truth].mean() > 0.92
    assert model.with_same_choices().fit(cases, y).wrong_share_ == model.wrong_share_


@pytest.mark.parametrize("seed", range(3))
def test_grades_that_are_only_hard_to_tell_are_not_called_wrong(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=1_000)
    y = np.digitize((1 + 2 * seed) * x + rng.logistic(size=1_000), [-1, 1])
    cases = Cases.from_wide(pd.DataFrame({"x": x}), {"v": ["x"]})
    assert JointMOL("sparse-linear", random_state=0).fit(cases, y).wrong_share_ == 0


def test_a_dependence_is_a_mean_of_those_that_the_cases_cannot_tell_apart():
    rng = np.random.default_rng(0)

    def chosen(gaps):
        losses = {a: gap + rng.permutation(np.tile([-1.0, 1.0], 200)) for a, gap in gaps.items()}
        return mean_dependence(losses.get, lambda found: plausibilities(found, np.arange(400)))

    assert chosen({1: 0, 1.5: 1}) == 1
    assert chosen({1: 2, 1.5: 1, 2.5: 0, 5: 1}) == 2.5
    assert chosen({1: 0, 1.5: 1e-3, 2.5: 1e-3, 5: 1e-3, 10: 1e-3}) == pytest.approx(1.6, abs=0.1)
    assert chosen({1: 1e-3, 1.5: 1e-3, 2.5: 1e-3, 5: 1e-3, 10: 0}) == pytest.approx(1.6, abs=0.1)


def test_even_credit_lifts_a_finding_that_is_always_beside_a_likelier_one():
    rng = np.random.default_rng(0)
    is_severe = rng.random(200) < 0.5
    rows = [(case, "crack" if severe else "stain") for case, severe in enumerate(is_severe)]
    rows += [(case, "rust") for case in range(200)]
    rows += [(case, "crack") for case in np.flatnonzero(is_severe)]
    rows += [(case, "leak") for case in np.flatnonzero(is_severe)[:30]]
    table = pd.DataFrame(rows, columns=["case", "kind"])
    cases = Cases.from_findings({"v": table}, "case")
    model = JointMOL("sparse-linear", dependence=5, random_state=0).fit(cases, is_severe)

    def chance_of_leak(even_credit):
        again = model.with_same_choices()
        again.repeated = replace(model.choices, assumptions=Assumptions(5, even_credit=even_credit))
        return again.fit(cases, is_severe).predict_proba(leak)[0, 1]

    leak = Cases.from_findings({"v": pd.DataFrame({"case": [0], "kind": "leak"})}, "case")
    assert chance_of_leak(0) < 0.3 < 0.5 < chance_of_leak(1)


def rare_grade(is_told):
    """Twelve cases have the top grade, and a mark may tell which."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=600), "mark": rng.choice([*"abcdefgh"], 600)})
    score = table["x"].to_numpy() + rng.logistic(size=600)
    rare = np.argsort(score)[-12:]
    y = (score > 0).astype(int)
    y[rare] = 2
    if is_told:
        table.loc[rare, "mark"] = "blast"
    cases = Cases.from_wide(table, {"v": list(table)})
    return JointMOL("sparse-linear", random_state=0).fit(cases, y), cases, rare


def test_a_rare_grade_that_nothing_tells_follows_its_neighbour():
    model, cases, _ = rare_grade(is_told=False)
    proba = pickle.loads(pickle.dumps(model)).predict_proba(cases)
    assert (np.argsort(proba[:, 2], stable=True) == np.argsort(1 - proba[:, 0], stable=True)).all()
    assert proba[:, 2].sum() == pytest.approx(12, abs=4)


def test_a_rare_grade_that_a_mark_tells_is_still_learned():
    model, cases, rare = rare_grade(is_told=True)
    assert set(np.flatnonzero(model.predict(cases) == 2)) == set(rare)
