"""`mol review --query`: questions about findings and pieces, without a browser. It is simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import notes
from molcore import MolError
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._reviewing import parts
from molcore_flows._reviewing.data import ReviewData
from molcore_flows._reviewing.new_cases import NewCases
from molcore_flows._reviewing.requests import AnswerRequest, GraderRequest, QuestionRequest
from molcore_flows._reviewing.service import ReviewService
from molcore_schemas import load_dataset, load_spec
from support import eventually

SPEC = """\
name: walls
data: walls.csv
case: wall
label: grade
scale: [sound, unsafe]
views: {visit: {data: visits.csv, features: [note]}}
columns: {note: {type: text, pieces: sentences}}
model: {base: sparse-linear}
accept: ["label-leak:note"]
"""
THINGS = ["paint", "door", "roof", "beam", "floor", "stair"]
ANN = GraderRequest(grader="ann")


def walls(n, n_graded=0, more=""):
    """Each wall has two visits of five sentences. It is unsafe if something is cracked."""
    rng = np.random.default_rng(0)

    def sentence():
        state = rng.choice(["fine", "dusty", "new", "cracked"], p=[0.31, 0.31, 0.31, 0.07])
        return f"The {rng.choice(THINGS)} of room {rng.integers(999)} is {state}."

    texts = [" ".join(sentence() for _ in range(5)) for _ in range(2 * n)]
    visits = pd.DataFrame({"wall": [f"w{i // 2:02d}" for i in range(2 * n)], "note": texts})
    visits.to_csv("visits.csv", index=False)
    grades = visits.groupby("wall")["note"].sum().map(grade_of).rename("grade")
    grades.where(np.arange(n) < n_graded).to_csv("walls.csv")
    Path("spec.yaml").write_text(SPEC + more)


def grade_of(text):
    return "unsafe" if "cracked" in text else "sound"


def open_review(query):
    spec = load_spec("spec.yaml")
    review = ReviewService(ReviewData(spec), Recipe.of_spec(spec), 1000, 0, query)
    eventually(lambda: not review.new.planning.running)
    assert not review.new.planning.error
    return review


@pytest.fixture
def no_model(monkeypatch):
    monkeypatch.setattr(NewCases, "_plan_if_due", lambda *_: None)


def words_of(card):
    """What the grader is asked to read."""
    if card["excerpt"]:
        return card["excerpt"][1]
    asked = card["question"]["key"]
    findings = [each for each in card["findings"] if asked in (each["key"], card["key"])]
    return " ".join(finding["fields"][0]["text"] for finding in findings)


def answer(review, n, **said):
    """Answers up to `n` questions, truly by default, and returns their cards."""
    cards, state = [], review.next(ANN)
    while (card := state["card"]) and len(cards) < n:
        reply = {"verdict": "grade", "grade": grade_of(words_of(card))} | said | card["question"]
        state = review.answer(AnswerRequest(grader="ann", as_of=state["as_of"], **reply))
        cards.append(card)
    return cards


def n_left(review):
    return review.progress(ANN)["queues"]["new"]["left"]


@pytest.mark.parametrize("query", ["piece", "finding", "mixed"])
def test_the_models_picks_are_asked_in_order_with_a_guess_and_reach_the_data(query):
    walls(60, n_graded=40, more="holdout: 0.001")
    review = open_review(query)
    picks = list(review.new.planning.result.reasons)[:6]
    assert query == "mixed" or {question.kind for question in picks} == {query}
    first = review.next(ANN)["card"]
    guess = review.guess(QuestionRequest(grader="ann", **first["question"]))
    assert (guess["grade"] in ("sound", "unsafe"), bool(guess["reason"])) == (True, True)

    cards = answer(review, 6)
    assert [review.data.question_of(stored) for stored in review.data.log.every()] == picks
    cases = load_dataset(load_spec("spec.yaml")).cases
    texts = cases.findings("visit")["note"]
    pieces = {texts[row.finding][row.start : row.end] for row in cases.piece_grades().itertuples()}
    assert pieces == {words_of(card) for card in cards if card["excerpt"]}


@pytest.mark.usefixtures("no_model")
def test_holdout_cases_are_asked_whole_and_take_their_share_of_the_reading():
    walls(200, n_graded=150)
    review = open_review("piece")
    cards = answer(review, 40)
    is_whole = np.array([not card["part"] for card in cards])
    positions = [review.data.matcher.position(card["key"]) for card in cards]
    assert (review.new.sides.test[positions] == is_whole).all()
    reading = np.array([100 + len(words_of(card)) for card in cards])
    assert 0.12 < reading[is_whole].sum() / reading.sum() <= 0.2
    assert is_whole.mean() < 0.1


@pytest.mark.usefixtures("no_model")
@pytest.mark.parametrize(("query", "n_questions"), [("piece", 19), ("finding", 4)])
def test_each_part_with_no_grade_is_asked_once_and_a_skipped_one_last(query, n_questions):
    walls(2, more="holdout: 0.001\nworksheets: [known.csv]")
    end = pd.read_csv("visits.csv")["note"][0].index(".") + 1
    Path("known.csv").write_text(f"wall,line,start,end,grade\nw00,2,0,{end},sound\n")
    review = open_review(query)
    assert n_left(review) == n_questions
    (skipped,) = answer(review, 1, verdict="skip", grade="")
    (unclear,) = answer(review, 1, verdict="cannot tell", grade="")
    assert n_left(review) == n_questions - 1
    others = [words_of(card) for card in answer(review, 100)]
    assert len({words_of(unclear), *others}) == len(others) + 1 == n_questions
    assert (others[-1], n_left(review)) == (words_of(skipped), 0)


def test_a_sentence_that_the_findings_of_a_case_share_is_asked_once():
    notes.save(notes.NOTES[:2], "shared", extra="holdout: 0.001")
    review = open_review("piece")
    assert len(review.new.planning.result.reasons) == n_left(review) == 7
    asked = [words_of(card) for card in answer(review, 100)]
    assert len(asked) == len(set(asked)) == 7


@pytest.mark.usefixtures("no_model")
def test_a_grader_cannot_grade_a_case_below_their_own_piece_of_it():
    walls(1, more="holdout: 0.001")
    answer(open_review("piece"), 1, grade="unsafe")
    review = open_review("case")
    assert review.next(ANN)["card"]["said"][0]["quote"].startswith("The ")
    with pytest.raises(MolError, match="one of its pieces unsafe, so the case is at least that"):
        answer(review, 1, grade="sound")


@pytest.mark.parametrize(("query", "fault"), [("piece", "pieces: sentences"), ("word", "one of")])
def test_a_query_that_cannot_be_asked_is_refused_at_the_start(query, fault):
    walls(2)
    Path("spec.yaml").write_text(SPEC.replace(", pieces: sentences", ""))
    with pytest.raises(MolError, match=fault):
        open_review(query)


def test_a_large_pool_is_cut_as_it_is_asked_about(no_model, monkeypatch):
    walls(12)
    visits = pd.read_csv("visits.csv")
    visits.loc[4:9, "note"] = "The roof is fine."
    visits.to_csv("visits.csv", index=False)
    data = ReviewData(load_spec("spec.yaml"))
    cases = np.arange(12)[::-1]
    at_once = parts.Parts(data, "piece", cases, answered=[])

    monkeypatch.setattr(parts, "CUT_AT_START", 2)
    later = parts.Parts(data, "piece", cases, answered=[3])
    assert later.counts.tolist() == [10, 10, 10, 1, *[10] * 8]
    asked = list(later.in_turn(cases))
    assert [question.case for question in asked] == [q.case for q in at_once.in_turn(cases)]
    assert set(asked) == set(at_once.in_turn(cases))
    assert later.counts.tolist() == at_once.counts.tolist()
