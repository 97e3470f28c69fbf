"""Findings that are graded in the light of their case's others. All of the data is simulated."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from companions import as_cases, games, strips
from molcore import BlendedMOL, Cases, JointMOL, MolError
from molcore._encoding.context import fit_context
from molcore._encoding.others import Others
from molcore._methods import base
from molcore.internal import dump_estimator, load_estimator, single_findings

TRAIN, TEST = strips(300), strips(100, seed=1)


def fitted(cases, y, method=JointMOL, base="sparse-linear", context=True):
    return method(base, dependence=2.5, context=context, random_state=0).fit(cases, y)


def told_of(model, view):
    """The measures and source columns of a view's context."""
    columns = model.context_.by_view[view].columns(model.encoders_)
    return {(each.measure.name, each.view, each.source and each.source.column) for each in columns}


@pytest.fixture(scope="module")
def model():
    return fitted(*as_cases(TRAIN))


@settings(max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from([0, 1, 2.5, 7, np.nan])), min_size=1))
def test_the_others_of_a_finding_are_all_of_its_case_but_itself(rows):
    owner, values = map(np.array, zip(*sorted(rows, key=lambda row: row[0]), strict=True))
    column = values.astype(float)[:, None]
    indicators = sparse.csr_array(column == 1)
    rest = [
        pd.Series(np.delete(values, row)[np.delete(owner, row) == case], dtype=float)
        for row, case in enumerate(owner)
    ]
    others = Others(owner)
    assert others.count.tolist() == [len(each) for each in rest]
    np.testing.assert_allclose(others.mean(column)[:, 0], [each.mean() for each in rest])
    medians = [each.dropna().median() for each in rest]
    np.testing.assert_allclose(others.median(column)[:, 0], medians)
    beside = [(each == 1).any() for each in rest]
    assert others.have(indicators).toarray()[:, 0].tolist() == beside
    assert others.n_beside(indicators).tolist() == [sum(beside)]


def test_a_beat_is_early_only_beside_its_neighbours(model):
    cases, y = as_cases(TEST)
    result = model.assess(cases)
    assert (result.ranks == y).mean() > 0.95
    assert (result.by_view["beat"].ranks == TEST["truth"]).mean() > 0.95
    assert fitted(*as_cases(TRAIN), context=False).score(cases, y) < -0.25


@pytest.mark.parametrize("scorer", ["sparse-linear", "kernel", "trees"])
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
    np.testing.assert_allclose(stored.predict_proba(shuffled), expected, atol=1e-12)
    np.testing.assert_allclose(stored.predict_proba(cases[[7]]), expected[[7]], atol=1e-12)
    monkeypatch.setattr(base, "CHUNK", 100)
    np.testing.assert_allclose(stored.predict_proba(cases), expected, atol=1e-12)


def test_a_finding_that_has_its_own_grade_still_sees_its_whole_case():
    some_graded = TRAIN.assign(truth=TRAIN["truth"].where(np.arange(len(TRAIN)) % 3 > 0))
    cases, _ = as_cases(some_graded, graded=True)
    model = fitted(cases, y=None)
    assert model.score(*as_cases(TEST)) > -0.05


def test_a_finding_that_is_asked_about_alone_keeps_its_context(model):
    cases, _ = as_cases(TEST)
    singles, _ = single_findings(cases)
    in_case = model.assess(cases).by_view["beat"].proba
    np.testing.assert_allclose(model.predict_proba(singles[::-3]), in_case[::-3], atol=1e-9)


def test_a_blend_inherits_context():
    blend = fitted(*as_cases(TRAIN[TRAIN["strip"] < 120]), method=BlendedMOL)
    assert blend.score(*as_cases(TEST)) > -0.1
    assert not blend.capabilities.monotone


def test_shared_columns_are_not_doubled_and_others_can_be_left_out(model):
    assert {column for _, _, column in told_of(model, "beat")} == {None, "gap", "height"}
    cases, _ = as_cases(TRAIN)
    encoder = model.encoders_["beat"]
    alone = {"beat": encoder.encode(cases.features("beat"))}
    rows = {"beat": np.arange(len(TRAIN))}
    context, _ = fit_context(cases, model.encoders_, rows, alone, without=["gap"])
    sources = [each.source for each in context.by_view["beat"].columns(model.encoders_)]
    assert {source.column for source in sources if source} == {"height"}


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
    table = games(300)
    sentences = "It has " + table["content"] + "."
    texts = sentences.groupby(table["game"]).agg(" ".join).rename("note").reset_index()
    types = {"note": {"type": "text", "pieces": "sentences"}}
    cases = Cases.from_findings({"review": texts}, "game", types=types)
    model = load_estimator(dump_estimator(fitted(cases, table.groupby("game")["truth"].max())))

    notes = ["It has blood. It has humour.", "It has blood. It has humour. It has fantasy."]
    new = pd.DataFrame({"game": [0, 1], "note": notes})
    new_cases = Cases.from_findings({"review": new}, "game", types=types)
    (scored,) = model.pieces_.score(new_cases).values()
    assert scored.logits[0, 0] > 0 > scored.logits[2, 0]
    result = model.assess(new_cases)
    assert result.ranks.tolist() == [1, 0]
    assert result.pieces["responsibility"][:2].idxmax() == 0
