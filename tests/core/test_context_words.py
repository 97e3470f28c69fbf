"""Context in words, and the test of the rule. All of the data is simulated."""

import numpy as np
import pandas as pd
import pytest

from companions import as_cases, as_reviews, games, reviews, strips
from molcore import Cases, JointMOL
from molcore._nouns import plural
from molcore.datasets import make_synthetic
from molcore.decisions import Costs, DecidingModel
from molcore.inspection import context_attributions, context_effects, context_gain
from molcore.inspection._context_words import case_noun

STRIPS = strips(250)


def with_context(cases, y):
    return JointMOL("sparse-linear", dependence=2.5, context=True, random_state=0).fit(cases, y)


def test_an_early_beat_is_said_to_be_lower_than_the_others():
    cases, y = as_cases(STRIPS)
    estimator = JointMOL("sparse-linear", dependence=2.5, context=True, random_state=0)
    model = DecidingModel(estimator, [Costs(under=2)]).fit(cases, y)
    gaps = [1.2, 1.2, 1.0, 1.2, 1.2]
    beats = pd.DataFrame({"strip_id": 0, "gap": gaps, "height": 0.0, "ward": "east"})
    case = Cases.from_findings({"beat": beats}, "strip_id")
    strongest, *_ = context_attributions(model, case, "beat", row=2)
    assert strongest.words == "gap is lower than in the other beats of this strip"
    assert strongest.steps > 0.3

    effects = context_effects(model, cases)
    assert effects["words"][0] == "gap is lower than in the other beats of its strip"
    assert effects["steps"][0] > 0.3


def test_a_category_beside_a_finding_is_named_only_if_many_cases_have_it():
    table = games(300).replace({"fantasy": "mild_fantasy", "humour": "mild_humour"})
    model = with_context(*as_cases(table, "content"))
    words = "'mild_fantasy' is among the other contents of its game"
    effects = context_effects(model, as_cases(table, "content")[0]).set_index("words")
    assert effects["steps"].idxmin() == words
    assert not effects.index.str.contains("'mild'").any()

    with_fantasy = table.loc[table["content"] == "mild_fantasy", "game"]
    few, _ = as_cases(table[~table["game"].isin(with_fantasy[9:])], "content")
    assert words not in context_effects(model, few)["words"].tolist()


def test_the_deciding_sentence_is_told_of_the_other_sentences():
    model = with_context(*reviews(200))
    case = as_reviews(["It has blood. It has fantasy."])
    strongest, *_ = context_attributions(model, case, "review", row=0)
    assert "fantas" in strongest.words
    assert strongest.words.endswith("is among the other sentences of this note")
    assert strongest.steps < 0


def test_a_model_without_context_has_nothing_to_say_of_it():
    cases, y = as_cases(strips(60))
    model = JointMOL("sparse-linear", dependence=1).fit(cases, y)
    assert context_attributions(model, cases[0], "beat", row=0) == []
    assert context_effects(model, cases).empty


def test_nouns_come_from_names_only_where_those_are_words():
    ids = ["strip", "REPORT_ID", "inspectionid", "id", None, "site and day"]
    assert list(map(case_noun, ids)) == ["strip", "report", "case", "case", "case", "case"]
    views = ["beat", "mass", "casualty", "flaws", "PM25"]
    assert list(map(plural, views)) == ["beats", "masses", "casualties", "flaws", "PM25 findings"]


def test_context_is_advised_where_the_rule_is_broken_unless_its_column_is_left_out():
    cases, y = as_cases(STRIPS)
    found = context_gain(cases, y)
    assert found.is_clear
    assert found.gain > 0.5
    assert found.example == (
        "a finding is graded higher when gap is lower than in the other beats of its strip"
    )
    assert not context_gain(cases, y, without=["gap"]).is_clear


def test_context_is_not_advised_where_it_only_makes_up_for_a_linear_score():
    """Through its context, one view's score can stand for a second corner of the other view."""
    data = make_synthetic("H2,5H2,5", 500, random_state=0)
    assert not context_gain(data.cases, data.y).is_clear


def test_the_grades_of_findings_alone_can_show_that_the_rule_is_broken():
    table = games(300)
    some_graded = table.assign(truth=table["truth"].where(np.arange(len(table)) % 2 == 0))
    cases, _ = as_cases(some_graded, "content", graded=True)
    assert context_gain(cases).is_clear


@pytest.mark.parametrize("table", [STRIPS.drop_duplicates("strip"), strips(30)])
def test_the_rule_is_not_tested_on_lone_findings_or_on_few_cases(table):
    assert context_gain(*as_cases(table)) is None
