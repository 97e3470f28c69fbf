"""What every estimator on Cases promises."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.svm import SVC, SVR

import molcore
from molcore import Cases, MolError, MolWarning
from molcore.ordinal import FrankHall
from support import SCALE, wide_table

VIEWS = {"a": ["a1", "a2"], "b": ["b1", "kind"]}
TABLE = wide_table(140).set_index("id")
CASES, RANKS = Cases.from_wide(TABLE, VIEWS), TABLE["grade"].map(SCALE.index).to_numpy()
NAMES = [
    "JointMOL",
    "LocalApproximationMOL",
    "CoordinateDescentMOL",
    "StandardModel",
    "TriTraining",
    "BlendedMOL",
    "SingleBinaryMOL",
]


@cache
def fitted_model(name):
    return getattr(molcore, name)(scale=SCALE, random_state=0).fit(CASES, TABLE["grade"])


@pytest.fixture(params=[*NAMES, "FlatModel"])
def fitted(request):
    return fitted_model(request.param)


@pytest.fixture
def model(fitted):
    return clone(fitted).set_params(scale=None)


@pytest.fixture
def settled(fitted):
    """For the same ranks under other names, where a search would only repeat that of `fitted`."""
    return fitted.with_same_choices().set_params(scale=None)


def test_it_learns_and_follows_the_declared_order(fitted):
    new = wide_table(300, seed=1)
    proba = fitted.assess(Cases.from_wide(new, VIEWS)).proba
    assert fitted.classes_.tolist() == SCALE
    assert fitted.score(Cases.from_wide(new, VIEWS), new["grade"]) > -0.42
    assert proba.min() >= 0
    assert np.allclose(proba.sum(axis=1), 1)


def test_text_grades_are_never_ranked_alphabetically(model, settled):
    with pytest.raises(MolError, match="no order"):
        model.fit(CASES, TABLE["grade"])
    ordered = pd.Categorical(TABLE["grade"], SCALE, True)
    assert settled.fit(CASES, ordered).classes_.tolist() == SCALE


def test_grades_3_5_7_come_back_as_they_are(settled):
    predicted = settled.fit(CASES, 3 + 2 * RANKS).predict(CASES)
    assert set(predicted) == {3, 5, 7}
    assert predicted.dtype.kind == "i"


def test_two_grades_work(model):
    assert np.mean(model.fit(CASES, RANKS > 0).predict(CASES) == (RANKS > 0)) > 0.8


def test_a_grade_missing_from_training_keeps_its_column(model):
    proba = (
        model.set_params(scale=range(5)).fit(CASES, np.array([0, 1, 3])[RANKS]).predict_proba(CASES)
    )
    assert proba.shape == (140, 5)
    assert proba[:, [2, 4]].mean() < 0.06


def test_the_same_seed_gives_the_same_model(fitted):
    again = clone(fitted).fit(CASES, TABLE["grade"])
    assert np.array_equal(again.assess(CASES).proba, fitted.assess(CASES).proba)


def test_ungraded_and_weightless_cases_are_ignored(model):
    used = np.arange(140) < 100
    expected = clone(model).fit(CASES[used], RANKS[used]).predict_proba(CASES)
    ungraded = clone(model).fit(CASES, np.where(used, RANKS, np.nan))
    weightless = clone(model).fit(CASES, np.where(used, RANKS, 0), sample_weight=used)
    assert np.allclose(ungraded.predict_proba(CASES), expected)
    assert np.allclose(weightless.predict_proba(CASES), expected)


def test_order_of_columns_views_and_rows_does_not_matter(fitted):
    turned = Cases.from_wide(TABLE.iloc[::-1], {"b": ["kind", "b1"], "a": ["a2", "a1"]})
    assert np.allclose(fitted.assess(turned).proba[::-1], fitted.assess(CASES).proba, atol=1e-9)


@pytest.mark.parametrize(
    ("views", "message"),
    [
        ({"a": ["a1"], "b": VIEWS["b"]}, "lacks the columns 'a2'"),
        ({"a": ["a1", "a_2"], "b": VIEWS["b"]}, "Did you mean 'a_2'"),
        ({"a": VIEWS["a"]}, "lack the view 'b'"),
        ({**VIEWS, "c": ["a1"]}, "without the views 'c'"),
    ],
)
def test_a_missing_column_is_an_error_and_not_an_absent_view(fitted, views, message):
    with pytest.raises(MolError, match=message):
        fitted.predict(Cases.from_wide(TABLE.assign(a_2=TABLE["a2"]), views))


def test_an_unseen_category_predicts_with_a_warning(fitted):
    with pytest.warns(MolWarning, match="unseen in training.*'oval'"):
        predicted = fitted.predict(Cases.from_wide(TABLE.replace("flat", "oval"), VIEWS))
    assert set(predicted) <= set(SCALE)


@pytest.mark.parametrize(("value", "message"), [("big", "needs numbers"), (np.inf, "infinity")])
def test_a_value_that_is_no_number_is_refused(fitted, value, message):
    with pytest.raises(MolError, match=message):
        fitted.predict(Cases.from_wide(TABLE.dropna().assign(a1=value), VIEWS))


def test_a_case_with_no_finding_gets_no_grade(fitted):
    cases = Cases.from_wide(TABLE.iloc[:2].reindex(["0000", "none"]), VIEWS)
    with pytest.warns(MolWarning, match="no finding"):
        grades, proba = fitted.predict(cases), fitted.assess(cases).proba
    assert grades[0] in SCALE
    assert grades[1] is None
    assert np.isnan(proba[1]).all()


def test_no_cases_give_no_rows(fitted):
    assert fitted.assess(CASES[:0]).proba.shape == (0, 3)


def test_grades_indexed_in_another_order_are_refused(model):
    with pytest.raises(MolError, match="another order"):
        model.fit(CASES, pd.Series(RANKS, TABLE.index).iloc[::-1])
    with pytest.raises(MolError, match="another order"):
        model.fit(Cases.from_wide(TABLE.reset_index()[::-1], VIEWS), pd.Series(RANKS))


def test_a_series_for_other_cases_is_refused_in_slices_too():
    y, model = pd.Series(RANKS, TABLE.index), molcore.JointMOL()
    shuffled = TABLE.reset_index().assign(y=RANKS).sample(frac=1, random_state=0)
    rows = np.arange(20, 100)
    for cases, grades, weights in (
        (CASES[:80], y[::-1][:80], None),
        (CASES[20:][:60], y[:60], None),
        (CASES, y, y[::-1] + 1),
        (Cases.from_wide(shuffled, VIEWS)[rows], shuffled["y"][rows], None),
    ):
        with pytest.raises(MolError, match="another order"):
            model.fit(cases, grades, weights)


def test_row_numbers_are_not_taken_for_ids():
    cases, y = Cases.from_wide(TABLE.set_axis(range(1, 141)), VIEWS), pd.Series(RANKS)
    model = molcore.JointMOL(random_state=0).fit(cases[20:], y[20:])
    assert model.score(cases[20:], y[20:].reset_index(drop=True)) > -0.2


def test_only_the_ratios_of_weights_count(fitted):
    small = clone(fitted).fit(CASES, TABLE["grade"], np.full(140, 2.0**-10))
    assert np.array_equal(small.assess(CASES).proba, fitted.assess(CASES).proba)


def test_a_failed_fit_leaves_the_earlier_model_whole():
    model = molcore.JointMOL(random_state=0).fit(CASES, RANKS)
    before = model.predict_proba(CASES)
    with pytest.raises(MolError, match="dependence"):
        model.set_params(dependence=0).fit(CASES[:50], RANKS[:50])
    assert np.array_equal(model.predict_proba(CASES), before)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"base": SVR()}, "must be a scikit-learn classifier"), ({"scale": {0, 1, 2}}, "be a list")],
)
def test_a_regressor_or_an_unordered_scale_is_refused(settings, message):
    with pytest.raises(MolError, match=message):
        molcore.LocalApproximationMOL(**settings).fit(CASES, RANKS)


@pytest.mark.parametrize("value", [1.0, np.nan])
def test_a_column_that_never_varied_is_warned_of_once_it_does(model, value):
    model.fit(Cases.from_wide(TABLE.assign(b1=TABLE["b1"] * 0 + value), VIEWS), RANKS)
    with pytest.warns(MolWarning, match="'b1' of view 'b' never varied"):
        model.predict(Cases.from_wide(TABLE.dropna().assign(b1=2.0), VIEWS))


@pytest.mark.parametrize("name", NAMES)
def test_an_assessment_shares_each_case_among_its_findings(name):
    result = fitted_model(name).assess(CASES)
    table = result.findings
    assert list(table)[:5] == ["id", "view", "finding", "grade", "responsibility"]
    assert (table["finding"] == table["id"]).all()
    assert len(table) == CASES.counts().sum()
    assert np.allclose(table.groupby("id")["responsibility"].sum(), 1)
    assert (table["grade"].cat.codes.groupby(table["id"]).max() <= result.ranks).all()


@pytest.mark.parametrize("name", NAMES)
def test_a_view_that_training_never_saw_is_warned_of(name):
    without = TABLE["b1"].isna().to_numpy()
    model = getattr(molcore, name)(random_state=0).fit(CASES[without], RANKS[without])
    with pytest.warns(MolWarning) as caught:
        assert len(model.predict(CASES)) == 140
    assert any("no usable finding in the view 'b'" in str(w.message) for w in caught)


def test_scikit_learns_model_selection_takes_cases():
    scores = cross_val_score(molcore.JointMOL(random_state=0), CASES, RANKS, cv=3)
    assert scores.min() > -0.35
    descent = molcore.CoordinateDescentMOL(FrankHall(SVC()), random_state=0)
    search = GridSearchCV(descent, {"base__estimator__C": [1e-4, 10]}, scoring="accuracy", cv=3)
    assert search.fit(CASES, RANKS).best_params_ == {"base__estimator__C": 10}
