"""The review's logic, its requests and the audit, without a browser. All data is simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from starlette.testclient import TestClient

from molcore import MolError
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._reviewing.answering import NeedsConfirmation
from molcore_flows._reviewing.data import Question, ReviewData
from molcore_flows._reviewing.overview import overview
from molcore_flows._reviewing.requests import (
    AnswerRequest,
    GraderRequest,
    QuestionRequest,
    UndoRequest,
)
from molcore_flows._reviewing.server import application
from molcore_flows._reviewing.service import ReviewService
from molcore_schemas import load_dataset, load_spec
from molcore_schemas.internal import in_holdout
from support import SCALE, command, eventually, mol, project, wide_table

TABLE = wide_table(300)
TRUTH = TABLE.set_index("id")["grade"]
ANSWERS = Path("spec.answers.sqlite")
UNGRADED = TABLE.assign(grade=None)[:60]


def open_review(table=None, batch=1000, overlap=0.0):
    spec = load_spec("spec.yaml" if table is None else project(table))
    review = ReviewService(ReviewData(spec), Recipe.of_spec(spec), batch, overlap)
    eventually(lambda: not review.new.planning.running)
    assert not review.new.planning.error
    return review


def card(review, grader="ann", queue="new"):
    return review.next(GraderRequest(grader=grader, queue=queue))["card"]


def name(shown):
    return shown["ids"][0][1]


def say(review, grade=None, grader="ann", queue="new", verdict="grade", **more):
    """Answers the grader's case, truly by default, and returns its id."""
    state = review.next(GraderRequest(grader=grader, queue=queue))
    shown = state["card"]
    grade = grade or (TRUTH[name(shown)] if verdict == "grade" else "")
    said = {"key": shown["key"], "recorded": shown["recorded"], "as_of": state["as_of"]} | more
    review.answer(AnswerRequest(grader=grader, queue=queue, verdict=verdict, grade=grade, **said))
    return name(shown)


def undo(review, grader="ann", back=0):
    answer = review.next(GraderRequest(grader=grader))["history"][back]["id"]
    return review.undo(UndoRequest(grader=grader, answer=answer))


def grades():
    dataset = load_dataset(load_spec("spec.yaml"))
    return pd.Series(dataset.y, dataset.cases.ids).dropna().to_dict()


@pytest.mark.slow
def test_the_holdout_gets_its_share_in_an_order_that_no_model_changes():
    orders = []
    for graded in (slice(0, 150), slice(100, 250)):
        ANSWERS.unlink(missing_ok=True)
        table = TABLE.assign(grade=None)
        dataset = load_dataset(load_spec(project(table)))
        held_out = set(TABLE["id"][in_holdout(dataset)])
        is_held_out = TABLE["id"].isin(held_out)
        table["grade"] = TABLE["grade"][graded].mask(is_held_out)
        table.loc[is_held_out & (table.index < 150), "grade"] = "low"  # enough for a first score
        review = open_review(table)
        planned = [TABLE["id"][asked.case] for asked in review.new.planning.result.reasons]
        asked = [say(review) for _ in range(20)]
        assert [case for case in asked if case not in held_out] == planned[:16]
        assert not held_out & set(planned)
        orders.append([case for case in asked if case in held_out])
    assert orders[0] == orders[1]


@pytest.mark.slow
def test_grading_goes_on_while_the_model_is_refitted(monkeypatch):
    review = open_review(UNGRADED, batch=15)
    with pytest.raises(MolError, match="no model yet"):
        review.guess(QuestionRequest(grader="ann", key=card(review)["key"]))
    with review.data._joining:  # the refit cannot get at the data
        asked = [say(review) for _ in range(19)]
        assert review.new.planning.running
    assert len(set(asked)) == 19
    assert eventually(lambda: card(review) and review.new.planning.result.model) is not None
    guess = review.guess(QuestionRequest(grader="ann", key=(shown := card(review))["key"]))
    assert guess["grade"] in SCALE
    assert guess["driver"] in [finding["key"] for finding in shown["findings"]]
    with pytest.raises(MolError, match="will score the model"):
        review.new.guess(Question(int(review.new.sides.test.argmax())))

    monkeypatch.setattr("molcore_flows._reviewing.new_cases.pick", lambda *_, **__: 1 / 0)
    asked += [say(review) for _ in range(41)]
    assert "division by zero" in eventually(lambda: review.new.planning.error)
    assert card(review) is None
    assert grades() == TRUTH[:60].to_dict()


def test_two_servers_never_hand_out_one_case_twice_until_its_holder_has_left(monkeypatch):
    reviews = {"ann": open_review(UNGRADED[:9]), "bob": open_review()}
    held = name(card(reviews["ann"]))
    asked = [say(reviews["bob"], grader="bob") for _ in range(8)]
    assert len({held, *asked}) == 9
    assert card(reviews["bob"], "bob") is None
    with monkeypatch.context() as long_ago:
        long_ago.setattr("molcore_schemas._worksheets.log.HELD_SECONDS", -1)
        assert name(card(reviews["ann"], " ANN ")) == held
    assert name(card(reviews["bob"], "bob")) == held
    assert card(reviews["ann"]) is None


@pytest.mark.slow
def test_a_share_is_graded_twice_blindly_and_disagreements_wait_to_be_settled():
    review = open_review(UNGRADED, overlap=0.3)
    first, second = [say(review, note="by ann") for _ in range(60)], []
    assert "ann" not in str(card(review, "bob"))
    other = next(grade for grade in SCALE if grade != TRUTH[name(card(review, "bob"))])
    disputed = say(review, other, "bob")
    while card(review, "bob"):
        second.append(say(review, grader="bob"))
    assert 10 < len(second) < 26
    assert card(review, "cy") is None
    progress = review.progress(GraderRequest(grader="bob"))
    agreement = progress["agreement"]
    assert (agreement["cases"], agreement["same"]) == (len(second) + 1, len(second))
    assert 0.7 < agreement["kappa"] < 1
    assert progress["queues"]["disputes"]["left"] == 1
    assert set(grades()) == set(first) - {disputed}
    assert disputed in load_dataset(load_spec("spec.yaml")).warnings[0]

    assert say(review, grader="bob", queue="disputes", verdict="cannot tell") == disputed
    assert card(review, "bob", "disputes") is None
    assert name(card(review, "ann", "disputes")) == disputed
    assert [said["grader"] for said in card(review, "cy", "disputes")["said"][:2]] == ["ann", "bob"]
    with pytest.raises(NeedsConfirmation, match=r"(Replace low with|Settle it as) \w+\?"):
        say(review, other, "cy", "disputes")
    say(review, other, "cy", "disputes", replace=True)
    assert (grades()[disputed], card(review, "cy", "disputes")) == (other, None)
    assert not load_dataset(load_spec("spec.yaml")).warnings


def test_each_kind_of_answer_reaches_the_data_and_the_export_is_a_worksheet():
    review = open_review(UNGRADED.dropna(subset=["a1", "b1"])[:6])
    skipped, floor = say(review, verdict="skip"), say(review, "medium", verdict="at least")
    unknown = say(review, verdict="cannot tell", note="=1+1")
    keys = [finding["key"] for finding in card(review)["findings"]]
    by_findings = say(review, "medium", key=keys[0])
    with pytest.raises(MolError, match="at least that"):
        say(review, "low")
    assert say(review, "low", key=keys[1]) == by_findings
    undone = say(review, "low", key=(key := card(review)["key"]))
    review.answer(
        AnswerRequest(grader="ann", key=key, verdict="grade", grade="low")
    )  # as if sent again
    assert name(undo(review)["card"]) == undone
    assert say(review, "high") == undone
    last = say(review)
    assert (name(card(review)), card(review)["skipped"]) == (skipped, True)
    assert grades() == {by_findings: "medium", undone: "high", last: TRUTH[last]}
    dataset = load_dataset(load_spec("spec.yaml"))
    assert dataset.at_least[dataset.cases.ids.get_loc(floor)] == "medium"

    command("review", "spec.yaml", "--export", "answers.csv")
    export = pd.read_csv("answers.csv", dtype=str)
    assert export["status"].tolist() == [
        *("no grade", "used", "no grade", "used", "used", "undone", "used", "used")
    ]
    assert export.loc[2, ["id", "grader", "note"]].tolist() == [unknown, "ann", "'=1+1"]
    assert (pd.Timestamp.now("UTC") - pd.to_datetime(export["time"])).max().seconds < 600
    assert_the_export_is_a_worksheet(review)


def assert_the_export_is_a_worksheet(review):
    """Beside the answers, and in their place."""
    spec, export = load_spec("spec.yaml"), review.data.exported()
    export.to_csv("export.csv", index=False)
    for path in (spec.path, None):
        with_export = load_dataset(spec.replace(worksheets=["export.csv"], path=path))
        assert with_export.digest == load_dataset(spec).digest
    return export


BOTH_VIEWS = UNGRADED.dropna(subset=["a1", "b1"])


def say_of_findings(review, grader, *given):
    keys = [finding["key"] for finding in card(review, grader)["findings"]]
    for key, grade in zip(keys, given, strict=True):
        case = say(review, grade, grader, key=key)
    return case


def test_agreement_counts_findings_and_a_lesser_finding_does_not_cost_the_case():
    review = open_review(BOTH_VIEWS[:3], overlap=1)
    same, lesser, other = (say_of_findings(review, "ann", "medium", "low") for _ in range(3))
    second = {same: ("medium", "low"), lesser: ("medium", "medium"), other: ("low", "low")}
    while shown := card(review, "bob"):
        say_of_findings(review, "bob", *second[name(shown)])
    agreement = review.progress(GraderRequest(grader="cy"))["agreement"]
    assert (agreement["same"], agreement["cases"]) == (2, 3)
    assert grades() == {same: "medium", lesser: "medium"}
    known = load_dataset(load_spec("spec.yaml")).cases.finding_grades
    assert (known("a").count(), known("b").count()) == (2, 1)
    assert_the_export_is_a_worksheet(review)

    card(review, "cy", "disputes")
    found = mol("review", "spec.yaml", "--status")
    assert [(g["grader"], g["graded"]) for g in found["graders"]] == [("ann", 3), ("bob", 3)]
    assert found["pairs"] == [{"graders": ["ann", "bob"], **agreement}]
    assert [(row["case"], row["status"][:6]) for row in found["disagreements"]] == [
        *((other, "waitin"), (lesser, "agreed"))
    ]
    assert found["disagreements"][0]["answers"][0] == "ann, a: medium"
    assert [(hold["grader"], hold["case"]) for hold in found["holds"]] == [("cy", other)]


def test_after_a_correction_a_second_opinion_and_a_settlement_one_answer_is_used():
    review = open_review(UNGRADED[:1], overlap=1)
    key, case = card(review)["key"], say(review, "low")
    correction = {"key": key, "verdict": "grade", "grade": "high", "recorded": "low"}
    review.answer(AnswerRequest(grader="cy", queue="audit", replace=True, **correction))
    assert grades() == {case: "high"}
    say(review, "medium", "bob")
    assert (grades(), set(review.data.exported()["status"])) == ({}, {"disputed"})
    say(review, "medium", "cy", "disputes", replace=True)
    assert grades() == {case: "medium"}
    export = assert_the_export_is_a_worksheet(review)
    assert export["status"].tolist() == ["superseded"] * 3 + ["used"]
    assert overview(review.data)["disagreements"][0]["status"] == "settled as medium by cy"


def test_the_grader_is_asked_before_an_answer_is_replaced_or_left_unused():
    table = UNGRADED[:2].assign(floor="medium")
    project(table, "at_least: floor")
    review = open_review()
    with pytest.raises(NeedsConfirmation, match="low contradicts what is on record"):
        say(review, "low")
    assert not review.data.log.every()
    first = {"grader": "ann", "key": card(review)["key"], "verdict": "grade"}
    case = say(review, "high")
    with pytest.raises(NeedsConfirmation, match=r"already answered this case \(high\)"):
        review.answer(AnswerRequest(**first, grade="medium"))
    assert not review.answer(AnswerRequest(**first, grade="medium", replace=True))["unused"]
    assert grades() == {case: "medium"}
    assert review.answer(AnswerRequest(**first, grade="low", replace=True))["unused"]


def test_an_audit_that_lacked_grades_runs_once_there_are_some():
    review = open_review(UNGRADED)
    assert card(review, queue="audit") is None
    assert "two grades or more" in eventually(lambda: review.audit.auditing.error)
    for _ in range(30):
        say(review)
    card(review, queue="audit")
    eventually(lambda: not review.audit.auditing.running)
    assert review.audit.auditing.result is not None


def test_undoing_a_regrade_leaves_its_case_finished():
    review = open_review(BOTH_VIEWS[:1])
    first, second = (finding["key"] for finding in card(review)["findings"])
    for key, grade in [(first, "low"), (first, "high"), (second, "medium")]:
        case = say(review, grade, key=key)
    state = undo(review, back=1)
    assert (state["card"], state["is_back"], grades()) == (None, False, {case: "medium"})
    assert overview(review.data)["graders"][0]["graded"] == 1
    assert name(undo(review)["card"]) == case


def test_an_answer_never_overrides_a_later_record_nor_outlives_its_case_in_silence():
    review = open_review(UNGRADED)
    recorded, gone = say(review, "low"), say(review)
    table = UNGRADED.assign(grade=np.where(UNGRADED["id"] == recorded, "high", None))
    project(table[table["id"] != gone])
    disputed, stray = load_dataset(load_spec("spec.yaml")).warnings
    assert (recorded in disputed, gone in stray, grades()) == (True, True, {recorded: "high"})
    assert card(open_review(), queue="disputes")["recorded"] == "high"


def test_a_damaged_file_of_answers_stops_training():
    say(open_review(UNGRADED))
    ANSWERS.write_bytes(b"not a database, " * 20)
    with pytest.raises(MolError, match="Cannot use the experts' answers"):
        grades()


def with_wrong_grades():
    clear = TABLE.index[(TABLE["grade"] == "high") & (TABLE["a1"] > 1.5)][:6]
    return TABLE.assign(grade=TABLE["grade"].mask(TABLE.index.isin(clear), "low")), TABLE["id"][
        clear
    ]


@pytest.mark.slow
def test_the_audit_lists_wrong_grades_and_only_a_filled_in_row_corrects_one():
    table, wrong = with_wrong_grades()
    original = Path(project(table)).with_name("cases.csv").read_bytes()
    result = mol("audit", "spec.yaml", "-n", 8, "-o", "audit.csv")
    assert result["listed"] == 8
    assert 3 < result["expected_wrong"] < 8
    sheet = pd.read_csv("audit.csv", dtype={"id": str, "grade": object})
    assert list(sheet)[:4] == ["id", "recorded", "predicted", "driver"]
    assert sheet["probability"].is_monotonic_increasing
    found = sheet[sheet["id"].isin(wrong)]
    assert (len(found), *set(found["recorded"]), found["predicted"].iloc[0]) == (6, "low", "high")
    assert found["chance_wrong"].median() > 0.5
    assert (found["line"] == found["id"].astype(int) + 2).all()
    assert all(text.startswith(f"{view}: ") for view, text in found[["driver", "finding"]].values)

    sheet.loc[found.index[:2], "grade"] = ["high", "low"]
    sheet.to_csv("audit.csv", index=False)
    with pytest.raises(MolError, match="has grades in it"):
        mol("audit", "spec.yaml", "-o", "audit.csv")
    Path("spec.yaml").write_text(Path("spec.yaml").read_text() + "worksheets: audit.csv")
    assert [grades()[case] for case in found["id"][:3]] == ["high", "low", "low"]
    assert not mol("audit", "spec.yaml", "-o", "next.csv", "--training-only")["holdout"]
    assert not pd.read_csv("next.csv", dtype=str)["id"].isin(found["id"][:2]).any()
    assert Path("cases.csv").read_bytes() == original


def test_the_audit_needs_grades():
    with pytest.raises(MolError, match="two grades or more"):
        mol("audit", project(UNGRADED), "-o", "audit.csv")


@pytest.mark.slow
def test_a_correction_in_the_page_needs_the_graders_word_and_can_be_undone():
    table, wrong = with_wrong_grades()
    review = open_review(table)
    shown = eventually(lambda: card(review, queue="audit"))
    assert (name(shown) in set(wrong), shown["recorded"]) == (True, "low")
    assert not review.new.sides.test[review.audit.auditing.result.index].any()
    assert (
        review.guess(QuestionRequest(grader="ann", queue="audit", key=shown["key"]))["grade"]
        == "high"
    )
    with pytest.raises(NeedsConfirmation, match=r"(Replace low with|Settle it as) \w+\?"):
        say(review, queue="audit")
    case = say(review, queue="audit", replace=True)
    assert review.data.exported()["saw_guess"].tolist() == [True]
    assert grades()[case] == "high"
    assert f"{case}: low to high (ann, 20" in load_dataset(load_spec("spec.yaml")).warnings[0]
    assert undo(review)["queue"] == "audit"
    assert grades()[case] == "low"


@pytest.mark.parametrize(
    ("headers", "body", "status"),
    [
        ({"origin": "http://127.0.0.1:5002", "sec-fetch-site": "same-origin"}, {}, 200),
        ({"origin": "http://127.0.0.1:8000"}, {}, 403),
        ({"origin": "null"}, {}, 403),
        ({"sec-fetch-site": "same-site"}, {}, 403),
        ({"host": "other.test:5002", "origin": "http://other.test:5002"}, {}, 403),
        ({"content-type": "text/plain"}, {}, 415),
        ({}, {"grade": "severe"}, 400),
        ({}, {"grader": " "}, 400),
        ({}, {"key": "k-0"}, 400),
        ({}, {"note": "x" * 200_000}, 413),
    ],
)
def test_only_sound_requests_from_the_page_itself_are_stored(headers, body, status):
    review = open_review(UNGRADED[:3])
    client = TestClient(application(review), "http://127.0.0.1:5002")
    reply = {"grader": "ann", "key": card(review)["key"], "verdict": "grade", "grade": "low"} | body
    assert client.post("/api/answer", json=reply, headers=headers).status_code == status
    assert len(review.data.log.every()) == (status == 200)


def test_with_a_token_nothing_is_shown_until_it_is_given():
    client = TestClient(application(open_review(UNGRADED[:3]), "secret"), "http://desk.test:5002")
    assert {client.get(path).status_code for path in ("/", "/answers.csv", "/?token=é")} == {403}
    assert "Who is grading?" in client.get("/?token=secret").text
    assert client.get("/answers.csv").text.startswith("\ufeffid,view,")
