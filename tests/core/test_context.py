"""Findings that are graded in the light of their case's others. All of the data is simulated."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from companions import as_cases, as_reviews, games, reviews, strips
from molcore import BlendedMOL, Cases, JointMOL, MolError
from molcore._encoding.others import Members, Others
from molcore._methods import base
from molcore.internal import dump_estimator, load_estimator, single_findings
from molcore.joint import TreeScorer

TRAIN, TEST = strips(300), strips(100, seed=1)
FEW_TREES = TreeScorer(learning_rate=0.4, max_rounds=25, n_folds=2)


def fitted(cases, y, method=JointMOL, base="sparse-linear", context=True):
    return method(base, dependence=2.5, context=context, random_state=0).fit(cases, y)


def told_of(model, view):
    """The measures and source columns of a view's context."""
    columns = model.context_.by_view[view].columns(model.encoders_)
    return {(each.measure.name, each.view, each.source and each.source.column) for each in columns}


@pytest.fixture(scope="module")
def model():
    return fitted(*as_cases(TRAIN))


FINDING = st.tuples(st.integers(0, 3), st.integers(0, 2), st.sampled_from([0, 1, 2.5, 7, np.nan]))


@settings(max_examples=30, deadline=None)
@given(st.lists(FINDING, min_size=1), st.none() | st.lists(FINDING))
def test_the_others_of_a_finding_are_all_of_its_case_but_itself(rows, other_rows):
    def table_of(rows):
        table = pd.DataFrame(rows, columns=["case", "severity", "value"], dtype=float)
        return table.astype({"case": int}).sort_values("case", ignore_index=True)

    def members(table):
        return Members(table["case"].to_numpy(), table["severity"].to_numpy())

    told = table_of(rows)
    source = told if other_rows is None else table_of(other_rows)
    others = Others(members(told), None if source is told else members(source))
    rest, milder = [], []
    for row, case, severity, _ in told.itertuples():
        of_case = source[source["case"] == case].drop(index=[row] if source is told else [])
        rest.append(of_case["value"])
        milder.append(of_case["value"][of_case["severity"] <= severity])

    column = source[["value"]].to_numpy()
    indicators = sparse.csr_array(column == 1)
    assert others.count.tolist() == [len(each) for each in rest]
    assert_allclose(others.mean(column)[:, 0], [each.mean() for each in rest])
    assert_allclose(others.mean_of_milder(column)[:, 0], [each.mean() for each in milder])
    assert others.n_beside(indicators).tolist() == [sum(1 in set(each) for each in rest)]
    seen = others.milder_have(indicators).toarray()[:, 0]
    assert seen.tolist() == [1 in set(each) for each in milder]
    if source is told:
        assert_allclose(others.median(column)[:, 0], [each.dropna().median() for each in rest])


def test_a_beat_is_early_only_beside_its_neighbours(model):
    cases, y = as_cases(TEST)
    result = model.assess(cases)
    assert (result.ranks == y).mean() > 0.95
    assert (result.by_view["beat"].ranks == TEST["truth"]).mean() > 0.95
    assert fitted(*as_cases(TRAIN), context=False).score(cases, y) < -0.25


@pytest.mark.parametrize("scorer", ["sparse-linear", "kernel", FEW_TREES])
def test_a_further_finding_can_lower_a_grade_under_every_scorer(scorer):
    model = fitted(*as_cases(games(200), "descriptor"), base=scorer)
    content = ["blood", "humour", "blood", "humour", "fantasy"]
    table = pd.DataFrame({"game": [0, 0, 1, 1, 1], "content": content})
    assert model.predict(Cases.from_findings({"descriptor": table}, "game")).tolist() == [1, 0]
    assert model.capabilities.context
    assert not model.capabilities.monotone


def test_context_is_off_unless_it_is_asked_for():
    assert JointMOL().capabilities.monotone
    assert not JointMOL().capabilities.context
    assert not JointMOL(context=True).capabilities.monotone
    with pytest.raises(MolError, match="context must be True or False, not 'no'"):
        fitted(*as_cases(TEST), context="no")


def test_a_stored_model_gives_one_answer_in_any_order_company_and_chunks(model, monkeypatch):
    cases, _ = as_cases(TEST)
    expected = model.predict_proba(cases)
    stored = load_estimator(dump_estimator(model))
    shuffled, _ = as_cases(TEST.sample(frac=1, random_state=0))
    assert_allclose(stored.predict_proba(shuffled), expected, atol=1e-12)
    assert_allclose(stored.predict_proba(cases[[7]]), expected[[7]], atol=1e-12)
    monkeypatch.setattr(base, "CHUNK", 100)
    assert_allclose(stored.predict_proba(cases), expected, atol=1e-12)


def test_a_finding_that_has_its_own_grade_still_sees_its_whole_case():
    some_graded = TRAIN.assign(truth=TRAIN["truth"].where(np.arange(len(TRAIN)) % 3 > 0))
    cases, _ = as_cases(some_graded, graded=True)
    model = fitted(cases, y=None)
    assert model.score(*as_cases(TEST)) > -0.05


def test_a_finding_that_is_asked_about_alone_keeps_its_context(model):
    cases, _ = as_cases(TEST)
    singles, _ = single_findings(cases)
    in_case = model.assess(cases).by_view["beat"].proba
    assert_allclose(model.predict_proba(singles[::-3]), in_case[::-3], atol=1e-9)


def test_a_blend_inherits_context():
    blend = fitted(*as_cases(TRAIN[TRAIN["strip"] < 120]), method=BlendedMOL)
    assert blend.score(*as_cases(TEST)) > -0.1
    assert not blend.capabilities.monotone


def test_shared_columns_are_not_doubled(model):
    assert {column for _, _, column in told_of(model, "beat")} == {None, "gap", "height"}


def test_a_declared_direction_holds_exactly_as_its_column_moves_no_other_finding():
    table = TRAIN[TRAIN["strip"] < 150]
    table = table.assign(truth=(table["truth"] == 1) | (table["height"] > 1.5))
    model = JointMOL("sparse-linear", context=True, directions={"height": "up"}, random_state=0)
    model.fit(*as_cases(table))
    is_raised = ~TEST["strip"].duplicated().to_numpy()
    raised = TEST.assign(height=TEST["height"] + is_raised)
    before, after = (model.assess(as_cases(each)[0]).by_view["beat"] for each in (TEST, raised))
    np.testing.assert_array_equal(before.proba[~is_raised], after.proba[~is_raised])
    assert (after.proba[:, 1] >= before.proba[:, 1]).all()


@pytest.mark.parametrize("scorer", ["sparse-linear", FEW_TREES])
def test_a_harmless_finding_does_not_take_the_blame_for_its_neighbour(scorer):
    table = games(300)
    cases, y = as_cases(table, "descriptor")
    _, rows = fitted(cases, y, base=scorer).assess(cases).drivers
    assert (table["content"].to_numpy()[rows[y == 1]] == "blood").all()


def test_a_finding_is_told_of_other_views_even_in_a_column_of_the_same_name():
    rng = np.random.default_rng(0)
    site = rng.normal(size=400)
    left, right = rng.normal(size=(2, 400))
    tables = {
        view: pd.DataFrame({"case": range(400), "size": size, "site": site})
        for view, size in {"left": left, "right": right}.items()
    }
    tables["right"] = tables["right"][20:]
    cases = Cases.from_findings(tables, "case")
    y = (left > right) & (np.arange(400) >= 20)
    model = fitted(cases[:300], y[:300])
    assert told_of(model, "left") == {("COUNT", "right", None), ("LEVEL", "right", "size")}
    assert model.score(cases[300:], y[300:]) > -0.15
    assert model.predict_proba(cases[:20])[:, 1].mean() < 0.2


def test_where_no_case_has_two_findings_context_changes_nothing():
    cases, y = as_cases(TRAIN.drop_duplicates("strip"))
    with_context, without = (fitted(cases, y, context=context) for context in (True, False))
    new, _ = as_cases(TEST)
    np.testing.assert_array_equal(with_context.predict_proba(new), without.predict_proba(new))


def test_a_sentence_is_graded_in_the_light_of_the_others_of_its_text():
    model = load_estimator(dump_estimator(fitted(*reviews(300))))
    notes = ["It has blood. It has humour.", "It has blood. It has humour. It has fantasy."]
    new_cases = as_reviews(notes)
    (scored,) = model.pieces_.score(new_cases).values()
    assert scored.logits[0, 0] > 0 > scored.logits[2, 0]
    result = model.assess(new_cases)
    assert result.ranks.tolist() == [1, 0]
    assert result.pieces["responsibility"][:2].idxmax() == 0
