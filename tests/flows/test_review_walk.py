"""Two graders take a random walk through all that the page can do. The data is simulated."""

import random
from pathlib import Path

import pandas as pd
import pytest

from molcore import MolError
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._reviewing.data import ReviewData
from molcore_flows._reviewing.new_cases import NewCases
from molcore_flows._reviewing.overview import overview
from molcore_flows._reviewing.requests import AnswerRequest, GraderRequest, UndoRequest
from molcore_flows._reviewing.service import ReviewService
from molcore_schemas import load_spec
from support import SCALE

SPEC = """\
name: walls
data: walls.csv
case: wall
scale: [low, medium, high]
views: {flaw: {data: flaws.csv, features: [note]}}
columns: {note: {type: text, pieces: sentences}}
holdout: 0.25
"""
N_WALLS = 4
MOVES = ["grade"] * 3 + ["mark"] * 2 + ["finding"] * 3
MOVES += ["skip", "cannot tell", "undo", "earlier", "reload", "leave"]


def open_review(overlap, query, heading=""):
    rows = [
        {"wall": f"w{wall}", "note": f"{heading}Wall {wall} has flaw {n}. It is {n}{wall} mm wide."}
        for wall in range(N_WALLS)
        for n in range(2)
    ]
    pd.DataFrame(rows).to_csv("flaws.csv", index=False)
    pd.DataFrame(rows)["wall"].drop_duplicates().to_csv("walls.csv", index=False)
    Path("spec.yaml").write_text(SPEC)
    data = ReviewData(spec := load_spec("spec.yaml"))
    return ReviewService(data, Recipe.of_spec(spec), 1000, overlap, query)


def sentences(card, key):
    """The pieces of a card that an answer with this key could mark, with their words."""
    return [
        (
            {"finding": field["markable"][0], "column": "note", "version": field["version"]}
            | {"place": part["place"]},
            part["text"],
        )
        for finding in card["findings"]
        if key in (card["key"], finding["key"])
        for field in finding["fields"]
        for part in field["stretches"]
        if "place" in part
    ]


def an_answer(rng, move, who, page):
    """A request as the page would send it, and the words that it grades or marks."""
    card = page["card"]
    said = card["question"] | {"verdict": "grade", "grade": rng.choice(SCALE)}
    words = card["excerpt"][1] if card["excerpt"] else ""
    if move in ("skip", "cannot tell"):
        said |= {"verdict": move, "grade": ""}
    elif move == "finding" and not card["part"]:
        said |= {"key": rng.choice(card["findings"])["key"], "wanted": card["question"]}
    if said["grade"] and not said["piece"] and (move == "mark" or rng.random() < 0.3):
        said["mark"], words = rng.choice(sentences(card, said["key"]))
    return AnswerRequest(grader=who, as_of=page["as_of"], **said), words


def check_pages(review, pages, believed, overlap):
    stored = [answer for answer in review.data.log.every() if not answer.undone]
    team = {row["grader"]: row for row in overview(review.data)["graders"]}
    for grader, page in pages.items():
        assert [(a.id, a.grade) for a in stored if a.grader == grader] == [
            (number, grade) for number, (grade, _) in believed[grader].items()
        ]
        for listed in page["history"]:
            assert (listed["grade"], listed["quote"]) == believed[grader][listed["id"]]
        yours = review.progress(GraderRequest(grader=grader))["yours"]
        assert yours.items() <= team.get(grader, dict.fromkeys(yours, 0)).items()
        assert yours["pieces"] == sum(bool(a["piece"] and a["grade"]) for a in page["history"])
        if card := page["card"]:
            about = (card["question"]["key"], card["question"]["piece"])
            for listed in page["history"]:
                key = listed["piece"]["finding"] if listed["piece"] else listed["key"]
                assert (key, listed["piece"]) != about or listed["verdict"] == "skip"
            assert not all(finding["answer"] for finding in card["findings"])
    on_screens = [page["card"]["key"] for page in pages.values() if page["card"]]
    assert overlap or len(set(on_screens)) == len(on_screens), "a case is with two graders"


def check_training(review, believed):
    """Every piece and mark that training gets lies on words that a grader meant."""
    cases = review.data.answered().dataset.cases
    notes = cases.findings("flaw")["note"]
    meant = {said for of_grader in believed.values() for said in of_grader.values()}
    for piece in cases.piece_grades().itertuples():
        assert (piece.grade, notes[piece.finding][piece.start : piece.end]) in meant
    marks = cases.deciding_pieces("flaw")
    for note, mark in zip(notes, [] if marks is None else marks, strict=False):
        assert not mark or note[int(mark["start"]) : int(mark["end"])] in {w for _, w in meant}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "overlap", "query"),
    [
        (0, 0, "case"),
        (1, 1, "case"),
        (3, 0, "piece"),
        (4, 0.5, "piece"),
        (5, 0, "finding"),
    ],
)
def test_two_graders_who_mark_undo_skip_reload_and_lose_replies(seed, overlap, query, monkeypatch):
    """After each step, the file must hold what the graders believe that it does."""
    monkeypatch.setattr(NewCases, "_plan_if_due", lambda *_: None)
    rng, review = random.Random(seed), open_review(overlap, query)
    pages = {who: review.next(GraderRequest(grader=who)) for who in ("ann", "bob")}
    believed = {who: {} for who in pages}
    for step in range(50):
        who, page = rng.choice(list(pages.items()))
        wanted = page["card"] and page["card"]["question"]
        move = rng.choice(MOVES)
        if step == 25:
            review = open_review(overlap, query)
        if move in ("undo", "earlier") and page["history"]:
            answer = page["history"][0] if move == "undo" else rng.choice(page["history"])
            send, request = review.undo, UndoRequest(grader=who, answer=answer["id"], wanted=wanted)
            del believed[who][answer["id"]]
        elif move in ("undo", "earlier", "reload", "leave") or not wanted:
            if move == "leave":
                review.leave(GraderRequest(grader=who))
            send, request = review.next, GraderRequest(grader=who, wanted=wanted)
        else:
            send, (request, words) = review.answer, an_answer(rng, move, who, page)
        n_stored = len(review.data.log.every())
        try:
            for _ in range(rng.choice([1, 1, 2])):  # the first of two replies is lost
                pages[who] = send(request)
        except MolError as refusal:
            if "is at least that" not in str(refusal):
                raise
        else:
            if send == review.answer:
                believed[who][n_stored + 1] = (request.grade, words)

        check_pages(review, pages, believed, overlap)
        progress = review.progress(GraderRequest(grader=who))
        assert pages[who]["card"] or not progress["waiting"], "a free question is not handed out"
        assert progress["queues"]["new"]["left"] or not progress["waiting"]
        if send == review.next and wanted and not overlap:
            assert pages[who]["card"]["question"] == wanted
        check_training(review, believed)

    check_training(open_review(overlap, query, heading="A new heading.\n\n"), believed)
