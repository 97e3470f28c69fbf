"""Refits mark the deciding findings that the cases cannot settle, and no others.

All data here is simulated.
"""

import numpy as np
import pandas as pd
import pytest

from molcore import BlendedMOL, Cases, JointMOL
from molcore._evaluation.drivers import driver_agreement
from molcore._methods import base
from molcore._out_of_fold import OutOfFold
from molcore.decisions import Costs, DecidingModel
from molcore.errors import collected_warnings
from molcore.internal import dump_estimator, load_estimator
from molcore.joint import TreeScorer

N_CASES = 400
KINDS = {"dent": 0, "stain": 0, "scuff": 0, "rust": 1, "crack": 2, "hole": 2}


def two_views(*, are_twins):
    """Every case has both views. If they are twins, nothing shows which of them decides."""
    a, b = np.random.default_rng(0).normal(size=(2, N_CASES))
    table = pd.DataFrame({"depth": a, "width": a if are_twins else b})
    y = np.digitize(table.max(axis=1), [0.2, 1.0])
    return Cases.from_wide(table, {"crack": ["depth"], "pit": ["width"]}), y


def of_kinds(*findings_of_cases):
    rows = [(case, kind) for case, kinds in enumerate(findings_of_cases) for kind in kinds]
    return Cases.from_findings({"flaw": pd.DataFrame(rows, columns=["case", "kind"])}, "case")


def fitted_by_kind(seed):
    """A leak, which is of the worst grade, never comes without a puddle, which is harmless."""
    rng = np.random.default_rng(0)
    chances = [0.27, 0.27, 0.26, 0.1, 0.05, 0.05]
    findings = [list(rng.choice(list(KINDS), rng.integers(1, 4), p=chances)) for _ in range(600)]
    for kinds in findings[::5]:
        kinds += ["leak", "puddle"]
    grades = KINDS | {"leak": 2, "puddle": 0}
    y = [max(grades[kind] for kind in kinds) for kinds in findings]
    return JointMOL("sparse-linear", random_state=seed).fit(of_kinds(*findings), y)


@pytest.fixture(scope="module")
def by_kind():
    return fitted_by_kind(seed=0)


@pytest.mark.parametrize(
    "model",
    [
        JointMOL("kernel"),
        JointMOL("sparse-linear"),
        BlendedMOL(TreeScorer(max_rounds=40, n_folds=2), dependence=2),
    ],
    ids=["kernel", "sparse linear", "blend of trees"],
)
def test_views_that_cannot_be_told_apart_are_in_doubt_and_others_are_not(model):
    for are_twins in (False, True):
        cases, y = two_views(are_twins=are_twins)
        result = model.set_params(random_state=0).fit(cases[:300], y[:300]).assess(cases[300:])
        assert driver_agreement(result, None)["doubtful"] == are_twins


def test_findings_that_always_come_together_are_mostly_in_doubt():
    """The refits lean at random, and now and then too little to disagree."""
    cases = of_kinds(["dent", "leak", "puddle"], ["dent", "crack"])
    results = [fitted_by_kind(seed).assess(cases) for seed in range(12)]
    assert np.mean([result.driver_in_doubt[0] for result in results]) >= 2 / 3
    for result in results:
        votes = result.by_view["flaw"].votes
        assert not result.driver_in_doubt[1]
        assert votes[0] == 0
        assert votes[1:3].sum() == pytest.approx(1)
        assert votes[3:].tolist() == [0, 1]


def test_copies_equals_lone_findings_and_harmless_cases_are_not_in_doubt(by_kind):
    cases = of_kinds(["rust", "rust", "dent"], ["crack", "hole"], ["leak"], ["dent", "stain"])
    result = by_kind.assess(cases)
    assert result.ranks[[0, 1, 3]].tolist() == [1, 2, 0]
    assert not result.driver_in_doubt.any()


def test_a_mark_depends_on_nothing_but_its_case_and_the_stored_model(monkeypatch):
    cases, y = two_views(are_twins=True)
    model = JointMOL("kernel", random_state=0).fit(cases, y)
    expected = model.assess(cases).agreement
    assert len(set(expected)) > 2
    alone = [model.assess(cases[[case]]).agreement[0] for case in range(30)]
    assert alone == expected[:30].tolist()
    monkeypatch.setattr(base, "CHUNK", 90)
    loaded = load_estimator(dump_estimator(model))
    assert np.array_equal(loaded.assess(cases).agreement, expected)


def test_a_refit_with_decisions_has_marks_but_the_model_of_a_fold_has_none():
    cases, y = two_views(are_twins=True)
    first = DecidingModel(JointMOL("kernel", random_state=0), [Costs(under=5)]).fit(cases, y)
    result = first.with_same_choices().fit(cases, y).assess(cases)
    assert result.driver_in_doubt[result.ranks > 0].mean() > 0.5
    assert not result.driver_in_doubt[result.ranks == 0].any()

    def fit(rows):
        return first.with_same_choices().fit(cases[rows], y[rows])

    (fold,) = OutOfFold([(np.arange(100), None)], fit)
    assert "driver_in_doubt" not in fold.model.assess(cases).cases


def test_grades_of_findings_settle_most_of_the_doubt():
    cases, y = two_views(are_twins=True)
    is_graded = np.arange(N_CASES) < 100
    grades = {"crack": np.where(is_graded, y, np.nan), "pit": np.where(is_graded, 0, np.nan)}
    shares_in_doubt = []
    for seed in range(4):
        model = JointMOL("kernel", random_state=seed).fit(cases.with_finding_grades(grades), y)
        result = model.assess(cases)
        assert set(result.drivers[0][result.ranks > 0]) == {"crack"}
        shares_in_doubt.append(result.driver_in_doubt[result.ranks > 0].mean())
    assert np.mean(shares_in_doubt) < 0.1  # without those grades, it is over a half


def test_a_case_with_no_finding_and_a_view_that_training_lacked_are_graded():
    table = pd.DataFrame({"depth": np.linspace(0, 1, 40), "width": np.nan})
    views = {"crack": ["depth"], "pit": ["width"]}
    cases = Cases.from_wide(table, views)
    model = JointMOL("sparse-linear", random_state=0).fit(cases, table["depth"] > 0.5)
    new = Cases.from_wide(pd.DataFrame({"depth": [1.0, np.nan], "width": [1.0, np.nan]}), views)
    with collected_warnings():
        result = model.assess(new)
    assert result.cases["driver_in_doubt"].tolist() == [False, False]
    assert np.isnan(result.agreement[1])
