"""What an unattended run grades, and whom it tells. The flows run in this process."""

import json
import logging
import socket
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from prefect.states import Completed

from molcore import MolError
from molcore_flows._grading.nightly import GradeFile, case_digests
from molcore_flows._models.registry import ModelRegistry
from molcore_flows._runtime import console, notifying
from molcore_flows._runtime.prefect_server import ask_prefect
from molcore_flows._runtime.tracking import Tracker
from molcore_flows._scheduling import _TRY_CRON, check_schedule
from molcore_flows.flows import predict, retrain
from molcore_schemas import load_dataset, load_spec
from operating import damage, registry, webhook
from support import QUICK, command, mol, picture, project, wide_table

NOTIFY = "notify: {url_env: MOL_NOTIFY_URL}\n"


def written():
    return pd.read_csv("out.csv", dtype=str).set_index("id")


@pytest.mark.usefixtures("prefect_server")
def test_each_new_case_is_graded_once_and_again_if_its_findings_change(empty_home, monkeypatch):
    catalogue, table = registry(empty_home, "joint", "joint"), wide_table(130)
    table.loc[100:, "grade"] = None
    table.loc[101, "id"] = "=1+1"
    spec = project(table[:110], NOTIFY)
    with webhook() as (url, messages):
        monkeypatch.setenv("MOL_NOTIFY_URL", url)
        assert [predict(spec, "out.csv")["cases"] for _ in range(2)] == [10, 0]
        before = written()
        assert before.index[:3].tolist() == ["0100", "'=1+1", "0102"]

        catalogue.promote(2, {})
        table.loc[100, ["a1", "a2"]] = 2.5, 1
        project(table[::-1], NOTIFY)
        result, after = predict(spec, "out.csv"), written()
        assert (result["cases"], result["drift"], len(after), messages) == (21, [], 30, [])
        assert after.loc["0100", ["grade", "model_version"]].tolist() == ["high", "2"]
        assert after[:9].equals(before[1:])
        assert pd.read_csv("out.replaced.csv", dtype=str).set_index("id").equals(before[:1])

        shifted = wide_table(300, seed=1, start=1000).drop(columns="grade")
        shifted.assign(a1=shifted["a1"] + 2).to_csv("new.csv", index=False)
        result = predict(spec, "out.csv", ["new.csv"])
        assert (result["cases"], result["drift"][0]["what"]) == (300, "a1 in a")
        assert [(m["event"], "a1 in a" in m["text"]) for m in messages] == [("drift", True)]

        Path("mine.csv").write_text("my,notes\n")
        with pytest.raises(MolError, match="not overwritten"):
            predict(spec, "mine.csv")
        assert (Path("mine.csv").read_text(), messages[1]["event"]) == ("my,notes\n", "failed")


def test_a_picture_counts_by_its_content_and_rows_without_ids_replace_none():
    Path("cases.csv").write_text("photo,grade\na.png,\n")
    keys = "scale: [0, 1], views: {v: {features: [photo]}}, columns: {photo: image}"
    Path("spec.yaml").write_text(f"{{name: t, data: cases.csv, label: grade, {keys}}}")
    file = GradeFile(Path("out.csv"))
    for seed in (0, 1):
        picture(Path("a.png"), striped=False, seed=seed)
        digests = case_digests(load_dataset(load_spec("spec.yaml")))
        assert file.lacks(digests).all()
        file.add(pd.DataFrame({"grade": [seed], "digest": digests}), by_id=False)
        assert not file.lacks(digests).any()
    assert pd.read_csv("out.csv")["grade"].tolist() == [0, 1]


@pytest.mark.usefixtures("prefect_server")
def test_a_night_that_finds_the_champion_damaged_says_so_and_trains_another(monkeypatch):
    spec = project(wide_table(200), QUICK + NOTIFY)
    with webhook() as (url, messages):
        monkeypatch.setenv("MOL_NOTIFY_URL", url)
        first = mol("retrain", spec)
        damage(ModelRegistry(Tracker(), "wide"), 1)
        result = predict(spec)
    assert result["champion"] == 2
    assert "The champion, version 1, is damaged" in result["warnings"][0]
    assert [message["event"] for message in messages] == ["promoted", "failed", "promoted"]
    assert set(first["links"]) == {"runs", "run", "version", "flow_run"}
    kept = b"".join(path.read_bytes() for path in Path(".mol").rglob("*") if path.is_file())
    assert b"s3cret-path" not in kept + json.dumps(first).encode()


@pytest.mark.usefixtures("prefect_server")
def test_under_a_schedule_a_failed_run_is_printed_and_logged_without_its_values(
    monkeypatch, capsys
):
    monkeypatch.setenv("MOL_SCHEDULE_LOG", "schedule.log")
    with pytest.raises(MolError, match="hgih"):
        retrain(project(wide_table(50).replace("high", "hgih")))
    started, failed = Path("schedule.log").read_text().splitlines()
    assert "retrain started" in started
    assert "retrain failed. The data has 1 problem. cases.csv, column 'grade'" in failed
    assert ("hgih" in failed, failed in capsys.readouterr().err) == (False, True)


def test_a_kept_champion_is_told_of_and_an_unchanged_night_is_not(monkeypatch):
    run = SimpleNamespace(id="1", parameters={"spec": project(wide_table(5), NOTIFY)})
    (tell,) = retrain.on_completion_hooks
    with webhook() as (url, messages):
        monkeypatch.setenv("MOL_NOTIFY_URL", url)
        for decision in ("unchanged", "kept"):
            tell(
                retrain, run, Completed(data={"decision": decision, "champion": 3, "reason": "No."})
            )
    assert [(m["event"], m["message"]) for m in messages] == [
        ("kept", "version 3 stays champion. No.")
    ]


def test_a_spec_too_faulty_to_start_a_flow_is_told_of(monkeypatch):
    spec = project(wide_table(5), "holdout: most\n" + NOTIFY)
    with webhook() as (url, messages), pytest.raises(MolError, match="holdout"):  # noqa: PT012
        monkeypatch.setenv("MOL_NOTIFY_URL", url)
        command("retrain", spec)
    assert [(m["event"], "holdout" in m["message"]) for m in messages] == [("failed", True)]


def test_only_the_chosen_events_are_sent_and_users_text_stays_text(monkeypatch):
    spec = load_spec(project(wide_table(5), "notify: {url_env: HOOK, when: kept}"))
    with webhook() as (url, messages):
        monkeypatch.setenv("HOOK", url)
        for event in ("failed", "kept"):
            words = f"<!channel> {{{{url}}}} {url} postgresql://me:pw@db/x " + "long " * 500
            notifying.notify(spec.notify, "wide", event, words)
    (message,) = messages
    assert message["text"].startswith("wide: &lt;!channel&gt; {{url}} ... postgresql://db/x long")
    assert len(message["message"]) == notifying.LONGEST_MESSAGE
    with pytest.raises(MolError, match="name of an environment variable") as refusal:
        load_spec(project(wide_table(5), f"notify: {{url_env: '{url}'}}"))
    assert "s3cret-path" not in str(refusal.value)


def test_a_strict_chat_service_is_told_and_no_address_or_folder_gets_out(monkeypatch, caplog):
    settings = load_spec(project(wide_table(5), NOTIFY)).notify
    caplog.set_level(logging.DEBUG)
    with webhook(fields=["text"]) as (url, messages):  # as Google Chat is
        monkeypatch.setenv("MOL_NOTIFY_URL", url)
        notifying.notify(settings, "wide", "failed", "Cannot read /home/ann/a.csv (models:/w/1).")
    assert messages == [{"text": "wide: Cannot read a.csv (models:/w/1)."}]
    assert "s3cret-path" not in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cron", "zone", "words"),
    [
        ("0 0 3 * * *", "UTC", "has 6 fields"),
        ("0 3 30 2 *", "UTC", "never"),
        ("0 3 * *", "UTC", "five fields"),
        ("0 3 15W * *", "UTC", "that Prefect can read"),
        ("R 3 * * *", "UTC", "random"),
        ("0 3 * * *", "Europe/Lisboa", "not a time zone"),
    ],
)
def test_a_schedule_that_misleads_or_never_fires_is_refused_at_once(cron, zone, words):
    with pytest.raises(MolError, match=words):
        command("schedule", "spec.yaml", "--cron", cron, "--timezone", zone)


@pytest.mark.slow
@pytest.mark.parametrize("cron", ["0 3 29 2 *", "*/5 * * * mon-fri", "@daily"])
def test_prefect_finds_a_next_run_of_a_sound_schedule(cron):
    check_schedule(cron, "Europe/Lisbon")
    assert ask_prefect(_TRY_CRON, cron, "Europe/Lisbon") == "sound"


def test_a_dead_webhook_is_warned_of_without_its_address(monkeypatch, caplog):
    settings = load_spec(project(wide_table(5), NOTIFY)).notify
    monkeypatch.setattr(notifying, "TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr(console, "logger", logging.getLogger("test"))
    caplog.set_level(logging.INFO, "test")
    with webhook(500) as (broken, _), socket.socket() as closed, socket.socket() as silent:
        for each in (closed, silent):
            each.bind(("127.0.0.1", 0))
        silent.listen()
        dead = [f"http://127.0.0.1:{s.getsockname()[1]}/s3cret-path" for s in (closed, silent)]
        for url in (broken, *dead, "s3cret-path", ""):
            monkeypatch.setenv("MOL_NOTIFY_URL", url)
            notifying.notify(settings, "wide", "failed", "words")
    assert caplog.text.count("Warning: ") == 5
    assert "s3cret-path" not in caplog.text
