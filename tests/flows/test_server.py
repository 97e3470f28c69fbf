"""The server's routes, and how it follows the champion. No process is started here."""

import asyncio
import logging
import sqlite3
from contextlib import closing, nullcontext
from pathlib import Path

import httpx
import jsonschema
import pandas as pd
import pytest
from starlette.testclient import TestClient

from molcore import MolError
from molcore_flows import load_model
from molcore_flows._grading import checks
from molcore_flows._runtime.access import token_in
from molcore_flows._runtime.addresses import LOOPBACK, free_port
from molcore_flows._serving import following, grading, running
from molcore_flows._serving.app import Service
from molcore_flows._serving.following import Follower
from molcore_flows._serving.proxy import proxying
from operating import SEVERE_CASE, damage, folder_of, registry, webhook
from support import ROOT, command, project, wide_table

JSON = {"Content-Type": "application/json"}


def client(token=None):
    follower = Follower(str(ROOT / "tests" / "format-1" / "joint"), None)
    return TestClient(Service(follower, token).application())


@pytest.mark.parametrize(
    "body",
    [
        '{"cases": [{"a1": 2.5, "a1": -2, "a2": 0, "b1": null, "kind": null}]}',
        '{"cases": [{"a": [{"a1": 2.5, "a2": 0}], "a": [], "b": []}]}',
        '{"cases": [], "cases": []}',
        '{"dataframe_split": {"columns": ["a1", "a1", "a2"], "data": [[2.5, -2, 0]]}}',
    ],
)
def test_a_key_given_twice_is_refused(body):
    reply = client().post("/invocations", content=body, headers=JSON)
    assert (reply.status_code, "is given twice" in reply.json()["message"]) == (400, True)


def test_a_token_guards_all_but_the_probes(monkeypatch):
    server = client("open sesame")
    for wrong in ("", "Bearer", "Bearer open", "Basic open sesame", "Bearer öpen".encode()):
        reply = server.post("/invocations", json=SEVERE_CASE, headers={"Authorization": wrong})
        assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
    paths = "/ping", "/health", "/ready", "/version", "/metrics", "/openapi.json"
    assert [server.get(path).status_code for path in paths] == [200] * 4 + [401] * 2
    assert "model_uri" not in server.get("/ready").json()
    server.headers["Authorization"] = "Bearer open sesame"
    assert server.post("/invocations", json=SEVERE_CASE).status_code == 200
    assert 'mol_requests_total{status="401"} 5.0' in server.get("/metrics").text
    monkeypatch.setenv("MOL_SERVE_TOKEN", " ")
    with pytest.raises(MolError, match="MOL_SERVE_TOKEN is empty"):
        token_in(running.TOKEN)


@pytest.mark.parametrize(
    ("host", "token", "refused"),
    [("0.0.0.0", None, True), ("0.0.0.0", "set", False), ("localhost", None, False)],
)
def test_listening_beyond_loopback_needs_a_token(host, token, refused, monkeypatch):
    started = []
    monkeypatch.setattr(running, "run", lambda *_: started.append(1))  # nothing listens there
    monkeypatch.setattr("molcore_flows.operations.services.free_port", lambda port, host: port)
    monkeypatch.setattr("os.environ", {"MOL_SERVE_TOKEN": token} if token else {})
    folder = str(ROOT / "tests" / "format-1" / "joint")
    with pytest.raises(MolError, match="MOL_SERVE_TOKEN") if refused else nullcontext():
        command("serve", "--model", folder, "--host", host)
    assert bool(started) != refused


def test_the_proxy_of_mol_ui_passes_on_only_what_comes_with_the_token():
    port = free_port()
    with webhook() as (hook, got), proxying(hook.partition("/hook")[0], LOOPBACK, port, "sesame"):
        url = f"http://{LOOPBACK}:{port}"
        with httpx.Client(base_url=url, trust_env=False) as browser:
            assert browser.post("/a", json={"n": 0}).status_code == 403
            assert browser.get("/?token=wrong").status_code == 403
            bearer = {"Authorization": "Bearer sesame"}
            assert browser.post("/a", json={"n": 1}, headers=bearer).status_code == 200
            assert browser.get("/?token=sesame").status_code == 303
            assert browser.post("/a", json={"n": 2}, headers={"Origin": url}).status_code == 200
            foreign = {"Origin": "http://other.test"}
            assert browser.post("/a", json={"n": 3}, headers=foreign).status_code == 403
    assert got == [{"n": 1}, {"n": 2}]


def test_metrics_count_requests_grades_and_warnings():
    server, odd = client(), {"a": [], "b": [{"b1": -1, "kind": "never seen"}]}
    bodies = SEVERE_CASE, {"cases": [odd, odd, {"a": [], "b": []}]}, {"cases": 3}
    usual, warned, _ = (server.post("/invocations", json=body).json() for body in bodies)
    assert (usual["warnings"], "'never seen'" in str(warned["warnings"])) == ([], True)
    lines = set(server.get("/metrics").text.splitlines())
    assert lines >= {
        'mol_requests_total{status="200"} 2.0',
        'mol_requests_total{status="400"} 1.0',
        "mol_request_seconds_count 3.0",
        'mol_grades_total{grade="high"} 1.0',
        'mol_grades_total{grade="medium"} 2.0',
        'mol_grades_total{grade="low"} 0.0',
        'mol_grades_total{grade=""} 1.0',
        f"mol_warnings_total {len(warned['warnings'])}.0",
    }


def test_the_description_fits_this_models_requests_and_replies():
    server = client()
    route = server.get("/openapi.json").json()["paths"]["/invocations"]["post"]
    request = route["requestBody"]["content"]["application/json"]
    replies = {k: v["content"]["application/json"]["schema"] for k, v in route["responses"].items()}
    lacking = {"cases": [{"a": [{"a1": 1}], "b": []}]}
    for body in (request["example"], SEVERE_CASE, {"cases": [{"a": [], "b": []}]}, lacking):
        reply = server.post("/invocations", json=body)
        jsonschema.validate(reply.json(), replies[str(reply.status_code)])
        fits = jsonschema.Draft202012Validator(request["schema"]).is_valid(body)
        assert fits == (reply.status_code == 200) == (body is not lacking)


@pytest.mark.parametrize("method", ["joint", "flat"])
def test_requests_that_are_graded_together_get_the_replies_that_they_would_alone(
    method, monkeypatch
):
    model, rows = load_model(ROOT / "tests" / "format-1" / method), wide_table(12)
    many = {"a": [{"a1": -1, "a2": 0}, {"a1": 2, "a2": 1}], "b": [{"b1": 0, "kind": "round"}]}
    sound = [rows[:1], rows[:5], [many], SEVERE_CASE, [many, many], rows[5:]]
    warned, sizes, assess = [{"a": [], "b": [{"b1": 0, "kind": "new"}]}], [], checks._assess

    async def at_once(batch):
        batcher = grading.Batcher()
        return await asyncio.gather(*(batcher.reply(model, cases) for cases in batch))

    def counting(model, spec, cases, doubts):
        sizes.append(len(cases))
        return assess(model, spec, cases, doubts)

    monkeypatch.setattr(checks, "_assess", counting)
    for requests, passes in ((sound, [5, 7, 5]), ([warned, [many]], [2, 1, 1])):
        expected = [model.reply(model.reader.read(request)) for request in requests]
        sizes.clear()
        for reply, alone in zip(asyncio.run(at_once(requests)), expected, strict=True):
            assert reply["warnings"] == alone["warnings"]
            assert reply["predictions"] == [pytest.approx(row) for row in alone["predictions"]]
        assert sizes == passes


def case(a1=0.5, **fields):
    return {"a1": a1, "a2": 0, "b1": None, "kind": None, **fields}


@pytest.mark.parametrize(
    ("requests", "are_read_as_one"),
    [
        ([[case(2)], {"cases": [case(-1), case(0.1)]}, [case()]], True),
        ([[case(id="7")], [case(2, id="007"), case(id=8)]], True),
        ([[case(id="7")], [case(2, id="7")]], False),
        ([[case(id="7")], [case(2)]], False),
        ([[case("1,5")], [case("2,5")], [case("1.234")]], False),
        ([[case("5%")], [case(5)]], False),
        ([[case()], [case(float("inf"))], [case(2)]], False),
        ([[case()], [{"a1": 1}], []], False),
        ([[case()], [{"a": [{"a1": 2, "a2": 1}], "b": []}]], False),
    ],
)
def test_one_clients_cells_never_change_how_anothers_are_read(requests, are_read_as_one):
    model = load_model(ROOT / "tests" / "format-1" / "joint")

    async def answers(batcher):
        replies = (batcher().reply(model, request) for request in requests)
        found = await asyncio.gather(*replies, return_exceptions=True)
        return [str(each) if isinstance(each, MolError) else each["predictions"] for each in found]

    shared = grading.Batcher()
    assert asyncio.run(answers(lambda: shared)) == asyncio.run(answers(grading.Batcher))
    lists = [model.reader.listed_cases(request) for request in requests]
    assert (model.reader.read_together(list(filter(None, lists))) is not None) == are_read_as_one


@pytest.mark.slow
def test_the_old_version_serves_on_through_damage_and_a_lost_registry(
    empty_home, monkeypatch, caplog
):
    versions = registry(empty_home, "joint", "joint")
    follower = Follower("models:/wide@champion", versions.tracker)
    server = TestClient(Service(follower, None).application())
    monkeypatch.setattr(following, "RETRY_SECONDS", 0)
    monkeypatch.setattr(following, "logger", logging.getLogger("test"))

    def state():
        for _ in range(2):
            follower.check()
        version = server.post("/invocations", json=SEVERE_CASE).json()["model_version"]
        return version, server.get("/ready").raise_for_status().json()["problem"] or ""

    (path,) = folder_of(versions, 2).rglob("cases.npz")
    sound = path.read_bytes()
    damage(versions, 2)
    versions.promote(2, {})
    version, problem = state()
    assert (version, "models:/wide/2 does not load" in problem) == (1, True)
    path.write_bytes(sound)
    assert state() == (2, "")
    Path(".mol/mlflow.db").rename("away.db")
    version, problem = state()
    assert (version, "Cannot read MLflow's store" in problem) == (2, True)
    Path("away.db").rename(".mol/mlflow.db")
    assert state() == (2, "")
    with closing(sqlite3.connect(".mol/mlflow.db")) as store, store:
        store.execute("DELETE FROM registered_model_aliases")
    assert state()[0] == 2
    said = [record.message for record in caplog.records if record.name == "test"]
    assert [line.split()[-1] for line in said] == ["models:/wide/1.", *["models:/wide/2."] * 2]


@pytest.mark.slow
def test_load_model_grades_frames_as_the_server_does(empty_home):
    versions, table = registry(empty_home, "joint", "flat"), wide_table(30)
    spec, folder = project(table), folder_of(versions, 1)
    names = spec, Path(spec), "wide", "models:/wide@champion", "models:/wide/1", folder
    models = [load_model(name) for name in names]
    assert [model.version for model in models] == [1] * 5 + [None]
    headers = {"Content-Type": "text/csv"}
    reply = client().post("/invocations", content=table.to_csv(index=False), headers=headers)
    expected = pd.DataFrame(reply.json()["predictions"])
    for model in models:
        pd.testing.assert_frame_equal(model.predict(table), expected)
    result = models[0].assess(
        [{"id": "x", "a": [{"a1": -2, "a2": 0}, {"a1": 3, "a2": 1}], "b": []}]
    )
    assert result.cases.loc[0, ["id", "grade", "driver"]].tolist() == ["x", "high", "a"]
    assert result.findings[["finding", "grade"]].to_numpy().tolist() == [[0, "low"], [1, "high"]]
    assert load_model("models:/wide/2").predict(table)["driver"].isna().all()
    for name, words in (("wid", "no trained model"), ("models:/wide/9", "no such version")):
        with pytest.raises(MolError, match=words):
            load_model(name)
