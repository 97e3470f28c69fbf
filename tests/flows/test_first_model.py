"""From no grades to a champion, through the page of `mol review`. All data is simulated."""

import re
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect

from graders import PHONE, Grader
from molcore import MolError
from molcore_flows._data import InMemory
from molcore_flows._fitting.fitting import fit
from molcore_flows._fitting.holdout import Split, score_holdout
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._grading.batches import judge, marks, refuse_for_learning
from molcore_flows._models.bundle import Bundle
from molcore_flows._report.verdict import Verdict
from molcore_flows._reviewing.data import ReviewData
from molcore_flows._reviewing.learning import CurveFitter, sizes_up_to
from molcore_flows._reviewing.model_service import TrainRequest
from molcore_flows._reviewing.new_cases import NewCases
from molcore_flows._reviewing.payoff import Curve
from molcore_flows._reviewing.requests import AnswerRequest, GraderRequest, UndoRequest
from molcore_flows._reviewing.service import ReviewService
from molcore_flows._reviewing.training import Training
from molcore_flows._runtime.addresses import free_port
from molcore_schemas import DataError, load_dataset, load_spec
from molcore_schemas.internal import Answer, sides
from support import (
    QUICK,
    SCALE,
    all_ended,
    command,
    eventually,
    mol,
    project,
    read_until,
    running,
    store_model,
    wide_table,
)

TABLE = wide_table(300)
TRUTH = TABLE.set_index("id")["grade"]
UNGRADED = TABLE.assign(grade=None)
ANN = GraderRequest(grader="ann")


def open_review(table=UNGRADED, extra=QUICK, query="case"):
    spec = load_spec(project(table, extra))
    return ReviewService(ReviewData(spec), Recipe.of_spec(spec), 25, 0, query)


@pytest.fixture
def at_random(monkeypatch):
    """No model chooses the cases."""
    monkeypatch.setattr(NewCases, "_plan_if_due", lambda *_: None)


def say(review, grade=None, verdict="grade"):
    """Answers Ann's case, truly by default. Returns whether it was of the holdout."""
    state = review.next(ANN)
    key = state["card"]["key"]
    case = review.data.matcher.position(key)
    grade = grade or (TRUTH.iloc[case] if verdict == "grade" else "")
    said = {"key": key, "verdict": verdict, "grade": grade, "as_of": state["as_of"]}
    review.answer(AnswerRequest(grader="ann", **said))
    return bool(review.new.sides.test[case])


@pytest.mark.parametrize(
    ("grades", "words"),
    [([], "is graded yet"), (["low"] * 30, "two different grades")],
)
def test_commands_with_too_few_grades_point_to_the_page(grades, words):
    path = project(TABLE.assign(grade=grades + [None] * (300 - len(grades))))
    assert re.search(f"{words}.*`mol review`", mol("validate", path)["warnings"][0])
    spec = load_spec(path)
    with pytest.raises(MolError, match=f"{words}.*`mol review`") as refusal:
        InMemory(spec).split(Recipe.of_spec(spec))
    assert refusal.value.code == "too-few-grades"


def test_a_first_model_is_ready_after_as_many_answers_as_the_page_said(at_random):
    review = open_review()
    held_out = []
    for n_left in range(60, 0, -1):
        if n_left in (60, 59, 58, 30, 1):
            readiness = review.models.readiness()
            assert not readiness["ready"]
            assert f"about {n_left} more answer" in readiness["words"]
        held_out.append(say(review))
    assert held_out == [False, False, True] * 20
    assert review.models.readiness()["ready"]


def test_a_holdout_case_with_no_exact_grade_is_replaced_and_counted(at_random):
    review = open_review(TABLE.assign(grade=TABLE["grade"].where(~holdout_of(TABLE))))
    assert all([say(review, verdict="skip"), say(review, verdict="cannot tell")])
    assert all([say(review, "medium", "at least"), *(say(review) for _ in range(19))])
    readiness = review.models.readiness()
    assert "needs 1 more random case" in readiness["words"]
    assert "3 so far" in readiness["cautions"][0]


def holdout_of(table):
    return sides(load_dataset(load_spec(project(table)))).test


@pytest.mark.parametrize(
    ("table", "extra", "caution"),
    [
        (UNGRADED[:20], "", "this data has only"),
        (UNGRADED[:20], "holdout: 0.001\n", "No holdout case can be graded"),
    ],
)
def test_a_holdout_that_is_too_small_is_said_to_be_and_is_not_waited_for(
    at_random, table, extra, caution
):
    review = open_review(table, extra)
    assert caution in review.models.readiness()["cautions"][0]
    for _ in range(len(table)):
        say(review)
    assert review.models.readiness()["ready"]


def test_a_holdout_of_few_groups_is_said_to_be(at_random):
    review = open_review(UNGRADED.assign(site=np.arange(300) // 30), "group: site\n")
    assert "group" in review.models.readiness()["cautions"][0]


def test_a_model_chooses_as_soon_as_two_grades_differ():
    review = open_review()

    def plan():
        eventually(lambda: not review.new.planning.running)
        review.progress(ANN)
        eventually(lambda: not review.new.planning.running)
        return review.new.planning.result

    first = plan()
    for _ in range(6):
        say(review, "low")
    assert plan() is first
    with pytest.raises(MolError, match="The 4 that it could learn from do not differ"):
        review.models.train(TrainRequest())
    say(review, "high")
    assert plan().model is not None
    assert review.models.readiness()["can_train"]


def test_severe_cases_on_record_let_a_model_learn_when_all_answers_are_mild(at_random):
    review = open_review()
    for _ in range(6):
        say(review, "low")
    assert not review.models.readiness()["can_train"]
    answered = [answer.case_id for answer in review.data.log.every()]
    is_known = (TABLE["grade"] == "high") & ~TABLE["id"].isin(answered) & (TABLE.index < 20)
    review = open_review(TABLE.assign(grade=TABLE["grade"].where(is_known)))
    assert review.models.readiness()["can_train"]


def test_the_curve_follows_the_order_of_answers_and_is_not_fitted_twice(at_random, monkeypatch):
    review = open_review()
    learned = []
    predictions = CurveFitter._predictions

    def noted(self, train, test):
        learned.append(set(train.keys))
        return predictions(self, train, test)

    def curve():  # as after a restart
        data = ReviewData(load_spec("spec.yaml"))
        return CurveFitter(data, Recipe.of_spec(data.spec)).curve()

    monkeypatch.setattr(CurveFitter, "_predictions", noted)
    assert curve() is None
    held_out = [say(review) for _ in range(23)]
    answers = review.data.log.every()
    taught = [answer.case_id for answer, held in zip(answers, held_out, strict=True) if not held]
    before = curve()
    assert list(before.scores) == [5, 10, 16]
    assert learned == [set(taught[:size]) for size in before.scores]

    assert say(review)
    after = curve()
    assert len(learned) == 3
    assert all(np.array_equal(after.scores[n][:7], before.scores[n]) for n in after.scores)
    assert {len(scores) for scores in after.scores.values()} == {8}

    review.undo(UndoRequest(grader="ann", answer=answers[-1].id))
    assert list(curve().scores) == [5, 10, 15]
    assert learned[3:] == [set(taught[:15])]


def test_a_long_curve_has_few_points_and_one_at_about_half():
    for n_answers in range(11, 3000):
        sizes = sizes_up_to(n_answers)
        assert len(sizes) <= 8
        assert any(n_answers / 4 <= size <= n_answers / 2 for size in sizes)


def simulated_curve(then, now, n_cases=400, noise=0.02, seed=0, rare=0.5, **more):
    """Errors that differ much between cases, and little between the two models of a case."""
    rng = np.random.default_rng(seed)
    hardness = rng.exponential(size=n_cases)
    scores = {
        size: error * hardness * rng.normal(1, noise, n_cases)
        for size, error in ((50, then), (100, now))
    }
    truth = (np.arange(n_cases) < rare * n_cases).astype(int)
    return Curve(scores, truth, np.arange(n_cases), np.repeat([0, 1], [1, 9]), 2, **more)


@pytest.mark.parametrize(
    ("curve", "verdict"),
    [
        (simulated_curve(0.11, 0.1), "pays"),
        (simulated_curve(0.1, 0.1), "level"),
        (simulated_curve(0.25, 0.25), "not-learning"),
        (simulated_curve(0.1, 0.12), "worse"),
        (simulated_curve(0.1, 0.1, n_cases=25, noise=0.4), "unclear"),
        (simulated_curve(0.1, 0.1, n_recorded=1000), "unclear"),
        (simulated_curve(0.2, 0.1, n_cases=19), "unknown"),
        (simulated_curve(0.2, 0.1, rare=0.01), "unknown"),
    ],
)
def test_the_sentence_claims_what_the_paired_interval_shows(curve, verdict):
    assert curve.payoff().verdict == verdict


def test_the_shares_of_picked_cases_are_no_rival_where_they_are_easy_to_beat():
    curve = simulated_curve(0.3, 0.3)  # nine in ten training cases are severe, and half of these
    assert curve.base_scores.mean() == pytest.approx(0.25, abs=0.01)
    assert curve.against_base_rates().verdict != "better"


def test_a_gain_that_is_not_there_is_seldom_claimed():
    curves = (simulated_curve(0.1, 0.1, 30, 0.3, seed) for seed in range(400))
    assert np.mean([curve.payoff().verdict == "pays" for curve in curves]) < 0.06


def test_short_questions_come_more_often_between_holdout_cases(at_random):
    review = open_review(query="finding")
    assert review.models.readiness()["answers_missing"] is None
    n_findings = 0
    while (card := review.next(ANN)["card"])["part"]:
        review.answer(AnswerRequest(grader="ann", verdict="grade", grade="low", **card["question"]))
        n_findings += 1
    assert n_findings == 4  # each is half a case
    assert review.models.readiness()["answers_missing"] == 20 + 76


def test_with_few_whole_grades_the_base_rates_are_those_of_the_holdout():
    dataset = load_dataset(load_spec(project(TABLE)))
    is_partial = ~holdout_of(TABLE) & (np.arange(300) > 20) & (dataset.ranks < 2)
    dataset = dataset.with_facts(own_high=np.where(is_partial, 1, dataset.ranks))
    dataset = dataset.with_facts(own_low=np.where(is_partial, 0, dataset.own_low))
    recipe = Recipe.of_spec(dataset.spec)
    parts = Split.of(dataset, recipe)
    scores = score_holdout(fit(recipe, {}, parts.train), recipe, {}, parts).metrics
    above = parts.test.ranks[:, None] > [0, 1]
    left_out = (parts.n_test / (parts.n_test - 1)) ** 2
    assert scores["median_rps"] == pytest.approx(above.var(axis=0).sum() * left_out)


def with_answers(table, picked):
    """The dataset of the table with no grades, once the `picked` rows have been answered truly."""
    data = open_review(table.assign(grade=None)).data
    for case, grade in picked["grade"].items():
        key = data.matcher.key(case)
        data.save(case, Answer("ann", "new", table["id"][case], key, key, "grade", grade=grade))
    return load_dataset(data.spec)


def headline(table, picked):
    dataset = load_dataset(load_spec(project(table)))
    dataset = dataset.with_facts(asked=dataset.informative & picked)
    recipe = Recipe.of_spec(dataset.spec)
    parts = Split.of(dataset, recipe)
    evaluation = score_holdout(fit(recipe, {}, parts.train), recipe, {}, parts)
    return Verdict(evaluation.details).headline


def test_a_model_gets_no_praise_for_beating_the_shares_of_picked_cases():
    table = TABLE.assign(grade=np.random.default_rng(1).choice(SCALE, 300, p=[0.8, 0.2, 0]))
    is_odd = ~holdout_of(table) & (np.arange(300) < 180)  # a rare kind, of which many were picked
    table.loc[is_odd, ["a1", "a2", "b1", "kind", "grade"]] = 6, 6, 6, "odd", "high"
    assert "is clearly better" in headline(table, picked=False)
    assert "is clearly better" not in headline(table, picked=True)


def test_a_holdout_of_one_grade_cannot_show_whether_a_model_beats_guessing():
    table = TABLE[~holdout_of(TABLE) | (TABLE["grade"] == "low")]
    assert "cannot show whether the model is better" in headline(table, picked=True)


def test_picked_cases_are_judged_with_the_rows_that_they_were_picked_from(at_random):
    table = wide_table(1200).assign(a1=lambda rows: np.exp(rows["a1"]).round(3))
    old, new = table[:800], table[800:]
    spoiled = pd.concat([old, new.assign(a1=new["a1"] * 1000)])
    dataset = with_answers(spoiled, old.nlargest(40, "a1"))
    store_model(dataset.spec, Path("model"))
    champion = Bundle.load(Path("model"))
    doubts = marks(champion, dataset, judge(champion, dataset, by_id=True), by_id=True)
    is_doubted = np.any(list(doubts.values()), axis=0)
    assert is_doubted[:800].mean() < 0.02 < 0.7 < is_doubted[800:].mean()

    # One answer would otherwise make all rows before it usual.
    with pytest.raises(DataError, match="Convert them"):
        refuse_for_learning(champion, with_answers(spoiled, new[new["a1"].isna()][-1:]))
    refuse_for_learning(champion, with_answers(table, old.nsmallest(20, "a1")))
    refuse_for_learning(champion, with_answers(table, new.nsmallest(30, "a1")))


def test_a_sound_model_that_did_better_but_is_unproven_stays_on_offer():
    def training():  # as after a restart
        return Training("wide", Path("spec.yaml"))

    def offer(rps=0.2, loss=0.3, passed=False, codes=()):
        tests = [
            {"measure": measure, "challenger": score, "rival": 0.3, "passed": passed}
            for measure, score in (("rps", rps), ("loss", loss))
        ]
        result = {"decision": "kept", "champion": 1, "version": 2, "reason": ""}
        training().conclude(result | {"tests": tests, "warning_codes": codes})
        return training().offer

    assert offer() == {"version": 2, "champion": 1}
    training().conclude({"decision": "unchanged", "champion": 1, "reason": ""})
    training().conclude({"error": "The disk is full."})
    assert training().described()["offer"] == {"version": 2, "champion": 1}
    with pytest.raises(MolError, match="no longer on offer"):
        training().promote(2, champion=3)
    assert not any([offer(rps=0.3), offer(loss=0.4), offer(passed=True)])
    assert not offer(codes=["poor-model"])


def test_a_failure_of_training_is_told_in_words(at_random, prefect_server):
    review = open_review(TABLE)
    Path("spec.yaml").write_text("name: [")
    training = review.models.training
    training.start()
    outcome = eventually(lambda: training.described().get("outcome"))
    assert (outcome["decision"], "spec.yaml" in outcome["reason"]) == ("failed", True)
    assert review.models.champion() == {"version": None}


def test_a_table_with_no_grades_becomes_a_scored_champion(at_random, browser, prefect_server):
    TABLE.drop(columns="grade").to_csv("pipes.csv", index=False)
    command("init", "pipes.csv", "--scale", ",".join(SCALE), "-o", "spec.yaml")
    Path("spec.yaml").write_text(Path("spec.yaml").read_text() + QUICK)
    data = ReviewData(load_spec("spec.yaml"))
    review = ReviewService(data, Recipe.of_spec(data.spec), 25, 0, "case")
    for _ in range(58):  # a browser would take far longer over these
        say(review)
    review.leave(ANN)
    with running("review", "spec.yaml", "--port", port := free_port()) as server:
        read_until(server.stdout, "Grade at")
        ann = Grader(browser, port, "Ann", **PHONE)
        page = ann.page

        def grade(n_cases):
            for _ in range(n_cases):
                ann.tap(TRUTH[ann.case])
            ann.wait()

        ann.reads("Model in 2", "#model-link")
        grade(1)
        ann.reads("needs 1 more random case, which comes up in about 1 more", "#first-model")
        grade(1)
        page.get_by_role("link", name="Train", exact=True).tap()
        page.get_by_role("button", name="Train a model").tap()
        ann.reads("Training:", "#run")
        expect(page.locator("#train")).to_be_disabled()
        expect(page.locator("#run")).to_contain_text("1 is now the champion", timeout=180_000)
        ann.reads("clearly better than guessing", "#headline")
        ann.reads("Of 20 cases that it did not learn from", "#scores")
        ann.reads("since learned from these cases too", "#scores")
        ann.reads("mol predict spec.yaml -o grades.csv", "#command")
        expect(page.get_by_role("img", name="Learning curve")).to_be_visible(timeout=60_000)
        assert page.evaluate("document.documentElement.scrollWidth") <= 320
        (version,) = mol("models", "spec.yaml")["versions"]
        last_point = page.locator("#points tr").nth(-2).locator("td")
        assert last_point.all_text_contents()[:2] == ["40", f"{version['metrics']['rps']:.3f}"]
        with page.expect_popup() as opened:
            page.get_by_role("link", name="Open its report").tap()
        expect(opened.value.locator(".verdict")).not_to_have_css("border-left-style", "none")

        # Grading goes on beside a training, and Ctrl-C ends both.
        page.get_by_role("button", name="Train again").tap()
        page.get_by_role("link", name="Go on grading").tap()
        ann.reads("Training…", "#model-link")
        children = psutil.Process(server.pid).children(recursive=True)
        grade(1)
        server.send_signal(signal.SIGINT)
        assert server.wait(60) == 0
        assert "Traceback" not in server.stdout.read()
        assert children
        all_ended(children)
    assert not ann.faults
    assert mol("predict", "spec.yaml", "-o", "grades.csv")["cases"] == 300
