"""The review's logic, its requests and the audit, without a browser. All data is simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from starlette.testclient import TestClient

from molcore import MolError
from molcore_flows._cli import app
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._loading import validated
from molcore_flows._reviewing.desk import Desk, Question, Reply, Seat
from molcore_flows._reviewing.server import application
from molcore_flows._reviewing.store import Store, answers_file
from molcore_plugins import load_registry
from molcore_schemas import load_dataset, load_spec
from molcore_schemas.internal import in_holdout
from support import SCALE, eventually, mol, project, wide_table

TABLE = wide_table(300)
TRUTH = TABLE.set_index("id")["grade"]
UNGRADED = TABLE.assign(grade=None)[:60]


def open_desk(table=None, batch=1000, overlap=0.0):
    spec = load_spec("spec.yaml" if table is None else project(table))
    desk = Desk(Store(spec), Recipe.of_spec(spec, load_registry()), batch, overlap)
    eventually(lambda: not desk.new.planning.running)
    assert not desk.new.planning.error
    return desk


def card(desk, grader="ann", queue="new"):
    return desk.next(Seat(grader=grader, queue=queue))["card"]


def name(shown):
    return shown["ids"][0][1]


def say(desk, grade=None, grader="ann", queue="new", verdict="grade", **more):
    """Answers the grader's case, truly by default, and returns its id."""
    shown = card(desk, grader, queue)
    grade = grade or (TRUTH[name(shown)] if verdict == "grade" else "")
    said = {"key": shown["key"], "recorded": shown["recorded"]} | more
    desk.answer(Reply(grader=grader, queue=queue, verdict=verdict, grade=grade, **said))
    return name(shown)


def grades():
    dataset = validated(load_spec("spec.yaml"))
    return pd.Series(dataset.y, dataset.cases.ids).dropna().to_dict()


@pytest.mark.slow
def test_the_holdout_gets_its_share_in_an_order_that_no_model_changes():
    orders = []
    for graded in (slice(0, 0), slice(100, 200)):
        answers_file("wide").unlink(missing_ok=True)
        table = TABLE.assign(grade=None)
        dataset = load_dataset(load_spec(project(table)))
        held_out = set(TABLE["id"][in_holdout(dataset)])
        table["grade"] = TABLE["grade"][graded].mask(TABLE["id"].isin(held_out))
        desk = open_desk(table)
        planned = [TABLE["id"][case] for case in desk.new.planning.result.reasons]
        asked = [say(desk) for _ in range(20)]
        assert [case for case in asked if case not in held_out] == planned[:16]
        assert not held_out & set(planned)
        orders.append([case for case in asked if case in held_out])
    assert orders[0] == orders[1]


@pytest.mark.slow
def test_grading_goes_on_while_the_model_is_refitted(monkeypatch):
    desk = open_desk(UNGRADED, batch=15)
    with pytest.raises(MolError, match="no model yet"):
        desk.guess(Question(grader="ann", key=card(desk)["key"]))
    with desk.store._joining:  # the refit cannot get at the data
        asked = [say(desk) for _ in range(20)]
        assert desk.new.planning.running
    assert len(set(asked)) == 20
    assert eventually(lambda: desk.new.planning.result.model) is not None
    guess = desk.guess(Question(grader="ann", key=(shown := card(desk))["key"]))
    assert guess["grade"] in SCALE
    assert guess["driver"] in [finding["key"] for finding in shown["findings"]]
    with pytest.raises(MolError, match="will score the model"):
        desk.new.guess(int(desk.new.sides.test.argmax()))

    monkeypatch.setattr("molcore_flows._reviewing.queues.pick", lambda *_: 1 / 0)
    asked += [say(desk) for _ in range(40)]
    assert "division by zero" in eventually(lambda: desk.new.planning.error)
    assert card(desk) is None
    assert grades() == TRUTH[:60].to_dict()


def test_two_servers_never_hand_out_one_case_twice_until_its_holder_has_left(monkeypatch):
    desks = {"ann": open_desk(UNGRADED[:9]), "bob": open_desk()}
    held = name(card(desks["ann"]))
    asked = [say(desks["bob"], grader="bob") for _ in range(8)]
    assert len({held, *asked}) == 9
    assert card(desks["bob"], "bob") is None
    with monkeypatch.context() as long_ago:
        long_ago.setattr("molcore_schemas._worksheets.log.HELD_SECONDS", -1)
        assert name(card(desks["ann"], " ANN ")) == held
    assert name(card(desks["bob"], "bob")) == held
    assert card(desks["ann"]) is None


@pytest.mark.slow
def test_a_share_is_graded_twice_blindly_and_disagreements_wait_to_be_settled():
    desk = open_desk(UNGRADED, overlap=0.3)
    first, second = [say(desk, note="by ann") for _ in range(60)], []
    assert "ann" not in str(card(desk, "bob"))
    other = next(grade for grade in SCALE if grade != TRUTH[name(card(desk, "bob"))])
    disputed = say(desk, other, "bob")
    while card(desk, "bob"):
        second.append(say(desk, grader="bob"))
    assert 10 < len(second) < 26
    assert card(desk, "cy") is None
    progress = desk.progress(Seat(grader="bob"))
    agreement = progress["agreement"]
    assert (agreement["cases"], agreement["same"]) == (len(second) + 1, len(second))
    assert 0.7 < agreement["kappa"] < 1
    assert progress["queues"]["disputes"]["left"] == 1
    assert set(grades()) == set(first) - {disputed}
    assert disputed in validated(load_spec("spec.yaml")).warnings[0]

    assert say(desk, grader="bob", queue="disputes", verdict="cannot tell") == disputed
    assert card(desk, "bob", "disputes") is None
    assert name(card(desk, "ann", "disputes")) == disputed
    card(desk, "ann", "new")  # which leaves the dispute to others
    assert [said["grader"] for said in card(desk, "cy", "disputes")["said"][:2]] == ["ann", "bob"]
    with pytest.raises(MolError, match="needs your word"):
        say(desk, other, "cy", "disputes")
    say(desk, other, "cy", "disputes", replace=True)
    assert (grades()[disputed], card(desk, "cy", "disputes")) == (other, None)
    assert not validated(load_spec("spec.yaml")).warnings


def test_each_kind_of_answer_reaches_the_data_and_the_export_is_a_worksheet():
    desk = open_desk(UNGRADED.dropna(subset=["a1", "b1"])[:6])
    skipped, floor = say(desk, verdict="skip"), say(desk, "medium", verdict="at least")
    unknown = say(desk, verdict="cannot tell", note="=1+1")
    keys = [finding["key"] for finding in card(desk)["findings"]]
    by_findings = say(desk, "medium", key=keys[0])
    with pytest.raises(MolError, match="at least that"):
        say(desk, "low")
    assert say(desk, "low", key=keys[1]) == by_findings
    undone = say(desk, "low", key=(key := card(desk)["key"]))
    desk.answer(Reply(grader="ann", key=key, verdict="grade", grade="low"))  # as if sent again
    assert name(desk.undo(Seat(grader="ann"))["card"]) == undone
    assert say(desk, "high") == undone
    last = say(desk)
    assert (name(card(desk)), card(desk)["skipped"]) == (skipped, True)
    assert grades() == {by_findings: "medium", undone: "high", last: TRUTH[last]}
    dataset = validated(load_spec("spec.yaml"))
    assert dataset.at_least[dataset.cases.ids.get_loc(floor)] == "medium"

    app(["review", "spec.yaml", "--export", "answers.csv"])
    export = pd.read_csv("answers.csv", dtype=str)
    assert export["status"].tolist() == [
        *("no grade", "used", "no grade", "used", "used", "undone", "used", "used")
    ]
    assert export.loc[2, ["id", "grader", "note"]].tolist() == [unknown, "ann", "'=1+1"]
    assert (pd.Timestamp.now("UTC") - pd.to_datetime(export["time"])).max().seconds < 600
    Path("spec.yaml").write_text(Path("spec.yaml").read_text() + "worksheets: answers.csv")
    assert load_dataset(load_spec("spec.yaml")).digest == dataset.digest


def test_an_answer_never_overrides_a_later_record_nor_outlives_its_case_in_silence():
    desk = open_desk(UNGRADED)
    recorded, gone = say(desk, "low"), say(desk)
    table = UNGRADED.assign(grade=np.where(UNGRADED["id"] == recorded, "high", None))
    project(table[table["id"] != gone])
    disputed, stray = validated(load_spec("spec.yaml")).warnings
    assert (recorded in disputed, gone in stray, grades()) == (True, True, {recorded: "high"})
    assert card(open_desk(), queue="disputes")["recorded"] == "high"


def test_a_damaged_file_of_answers_stops_training():
    say(open_desk(UNGRADED))
    answers_file("wide").write_bytes(b"not a database, " * 20)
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
    assert mol("audit", "spec.yaml", "-n", 8, "-o", "audit.csv")["listed"] == 8
    sheet = pd.read_csv("audit.csv", dtype={"id": str, "grade": object})
    assert list(sheet)[:4] == ["id", "recorded", "predicted", "driver"]
    assert sheet["probability"].is_monotonic_increasing
    found = sheet[sheet["id"].isin(wrong)]
    assert (len(found), *set(found["recorded"]), found["predicted"].iloc[0]) == (6, "low", "high")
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
    desk = open_desk(table)
    shown = eventually(lambda: card(desk, queue="audit"))
    assert (name(shown) in set(wrong), shown["recorded"]) == (True, "low")
    assert not desk.new.sides.test[desk.suspects.auditing.result.index].any()
    assert desk.guess(Question(grader="ann", queue="audit", key=shown["key"]))["grade"] == "high"
    with pytest.raises(MolError, match="needs your word"):
        say(desk, queue="audit")
    case = say(desk, queue="audit", replace=True)
    assert grades()[case] == "high"
    assert f"{case}: low to high (ann, 20" in validated(load_spec("spec.yaml")).warnings[0]
    assert desk.undo(Seat(grader="ann"))["queue"] == "audit"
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
    desk = open_desk(UNGRADED[:3])
    client = TestClient(application(desk), "http://127.0.0.1:5002")
    reply = {"grader": "ann", "key": card(desk)["key"], "verdict": "grade", "grade": "low"} | body
    assert client.post("/api/answer", json=reply, headers=headers).status_code == status
    assert len(desk.store.log.every()) == (status == 200)


def test_with_a_token_nothing_is_shown_until_it_is_given():
    client = TestClient(application(open_desk(UNGRADED[:3]), "secret"), "http://desk.test:5002")
    assert {client.get(path).status_code for path in ("/", "/answers.csv", "/?token=é")} == {403}
    assert "Who is grading?" in client.get("/?token=secret").text
    assert client.get("/answers.csv").text.startswith("\ufeffid,view,")
