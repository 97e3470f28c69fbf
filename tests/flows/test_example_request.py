"""The page at / of the server, and its example, which is really posted. All data is simulated."""

import html
import json
import re
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest
import uvicorn
from starlette.testclient import TestClient

from molcore_flows._runtime.addresses import LOOPBACK, free_port
from molcore_flows._serving.app import Service
from molcore_flows._serving.following import Follower
from molcore_schemas import load_spec
from support import ROOT, SCALE, eventually, needs_torch, store_model

N = 240
ODD = "<img src=x onerror=alert(1)> '$(touch pwned)'"
COMMON = "name: odd\ncase: id\nlabel: grade\nscale: [low, medium, high]\nrefit: false\n"
QUICK = "model: {method: points, lines: 3}\n"


def cases():
    rng = np.random.default_rng(0)
    depth = rng.integers(1000, 1090, N)
    day = pd.Timestamp("2019-01-01") + pd.to_timedelta(np.arange(N) // 8 * 95, "D")
    return pd.DataFrame(
        {
            "id": range(N),
            "site": np.arange(N) % 8,
            "depth": depth,
            "grade": np.array(SCALE)[(depth - 1000) // 30],
            "kind": rng.choice([ODD, "flat"], N, p=[0.7, 0.3]),
            "code": rng.choice([1, 2], N, p=[0.7, 0.3]),
            "note": rng.choice(["管道 断裂", "管道 完好", "管道 锈蚀"], N),
            "sides": rng.choice(["left|top", "left", "top"], N),
            "day": day.strftime("%Y-%m-%d"),
            "quarter": day.to_period("Q").astype(str),
            "year": 1990 + np.arange(N) // 8,
            "seen": day + pd.to_timedelta(rng.integers(1, 999, N), "min"),
            "at": [f"{hour}:10" for hour in rng.integers(24, size=N)],
            "share": [f"{share}%" for share in rng.integers(5, size=N)],
            "is": rng.choice(["crack", "dent"], N),
        }
    ).assign(made=lambda table: table["is"].map({"crack": "cast", "dent": "rolled"}))


def served(keys, table=None):
    table = cases() if table is None else table
    table.to_csv("cases.csv", index=False)
    table[["id", "depth", "kind", "is"]].to_csv("findings.csv", index=False)
    pd.DataFrame({"site": range(8), "soil": ["clay", "sand"] * 4}).to_csv("sites.csv", index=False)
    records = [
        {"id": row["id"], "grade": row["grade"], "flaws": [{"size": {"mm": row["depth"]}}]}
        for row in table.to_dict("records")
    ]
    Path("cases.json").write_text(json.dumps(records))
    Path("spec.yaml").write_text(COMMON + QUICK + keys, "utf-8")
    store_model(load_spec("spec.yaml"), Path("model"))
    return Follower("model", None, spec_file="spec.yaml")


def shown(page, name):
    return json.loads(html.unescape(re.search(f'id="{name}">(.*?)</', page, re.DOTALL)[1]))


def posted_example(follower):
    """The example on the page, and the reply to it, which must be the one that the page shows."""
    server = TestClient(Service(follower, None).application())
    page = server.get("/").text
    request = shown(page, "request")
    route = server.get("/openapi.json").json()["paths"]["/invocations"]["post"]
    described = route["requestBody"]["content"]["application/json"]
    assert described["example"] == request
    jsonschema.validate(request, described["schema"])
    reply = server.post("/invocations", json=request).json()
    assert reply == shown(page, "reply")
    (prediction,) = reply["predictions"]
    assert prediction["grade"] in follower.model.spec.scale
    assert "doubt" not in prediction
    return request, reply


WIDE = "data: cases.csv\n"
EARLIER = "views: {v: {features: [depth, kind], earlier: 3 cases}}\nshared: [code]\n"
KINDS = {
    "every type": WIDE
    + """\
views: {a: {features: [depth, kind, note]}, b: {features: [sides, day, seen, at, share]}}
columns: {note: text, sides: {type: tags, separator: "|"}, day: date, seen: date, at: time}
""",
    "recoded": WIDE
    + """\
views: {a: {features: [depth, code, year]}}
columns:
  depth: {factor: 0.001, min: 0.5, max: 2}
  code: {type: category, map: {1: 2, 2: 1}}
  year: {missing: [2000]}
decide: {flag: {at_least: high, miss_rate: 0.2, within: site}}
""",
    "one table for two views": WIDE
    + """\
views:
  crack: {data: findings.csv, features: [depth], where: {is: crack}}
  dent: {data: findings.csv, features: [depth, kind], where: {is: dent}}
shared: [code]
""",
    "views that exclude each other": WIDE
    + """\
views:
  crack: {features: [depth], where: {is: crack}}
  dent: {features: [year], where: {is: dent}}
shared: [made]
""",
    "present": WIDE + "views: {a: {features: [depth], present: is, absent: none}}",
    "lookup": WIDE
    + "views: {a: {features: [depth]}}\nshared: [soil]\nlookups: {data: sites.csv, key: site}",
    "nested": "data: cases.json\nviews: {flaw: {nested: flaws, features: [size.mm]}}",
    "history by days": WIDE + EARLIER + "history: {of: site, at: day}",
    "history by quarters": WIDE + EARLIER + "history: {of: site, at: quarter}",
    "history by numbers": WIDE + "history: {of: site, at: year}\nshared: [year]",
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_example_gets_a_grade_with_no_warning(kind):
    _, reply = posted_example(served(KINDS[kind]))
    assert reply["warnings"] == []


@pytest.mark.parametrize(
    "folder",
    [
        "1/joint",
        "2/trees",
        "3/plain/flat",
        "3/typed/linear",
        "3/history/forecast",
        "3/pieces/texts",
    ],
)
def test_the_example_of_a_stored_model_gets_a_grade(folder):
    posted_example(Follower(f"{ROOT}/tests/format-{folder}", None))


@pytest.mark.slow
def test_the_example_of_a_model_of_pictures_gets_a_grade(monkeypatch):
    needs_torch()
    monkeypatch.chdir(ROOT / "tests/format-3/pretrained")
    posted_example(Follower("encoders", None))


def test_the_example_has_no_value_of_a_few_cases_or_groups():
    table = cases()
    of_two_sites = table["site"] < 2
    table["kind"] = np.where(of_two_sites, "Smith", "kind " + (table["id"] // 9).astype(str))
    table["note"] = np.where(of_two_sites, "Jones leaks", "word" + (table["id"] // 2).astype(str))
    table["depth"] += 0.123456
    keys = "group: site\nviews: {a: {features: [depth, kind, note]}}\ncolumns: {note: text}"
    server = TestClient(Service(served(WIDE + keys, table), None).application())
    for path in ("/", "/openapi.json"):
        assert re.findall(r"smith|jones|kind \d|word\d|\.123", server.get(path).text.lower()) == []


def test_the_page_needs_the_token_which_a_browser_can_give_as_a_password():
    server = TestClient(
        Service(Follower(f"{ROOT}/tests/format-1/joint", None), "s3cret").application()
    )
    for wrong in ({}, {"auth": ("s3cret", "x")}, {"headers": {"Authorization": "Basic %%%="}}):
        reply = server.get("/", **wrong)
        assert (reply.status_code, reply.headers["WWW-Authenticate"][:5]) == (401, "Basic")
        assert "a1" not in reply.text
    for right in ({"auth": ("me", "s3cret")}, {"headers": {"Authorization": "Bearer s3cret"}}):
        page = server.get("/", **right).text
        assert ("$MOL_SERVE_TOKEN" in page, "s3cret" in page) == (True, False)
    # A browser sends a password again unasked, so it must open nothing else.
    assert server.post("/invocations", json={}, auth=("me", "s3cret")).status_code == 401


@contextmanager
def listening(application):
    port = free_port(0, LOOPBACK)
    server = uvicorn.Server(
        uvicorn.Config(application, LOOPBACK, port, log_level="error", ws="none")
    )
    (thread := threading.Thread(target=server.run)).start()
    try:
        eventually(lambda: server.started)
        yield f"http://{LOOPBACK}:{port}/"
    finally:
        server.should_exit = True
        thread.join()


def test_the_command_on_the_page_can_be_pasted_into_a_shell(browser, monkeypatch):
    long = "a_name_that_is_far_wider_than_any_phone_could_show_on_one_line"
    keys = f"views: {{<i>v</i>: {{features: [{long}, kind]}}}}\n"
    keys += f"columns: {{{long}: {{aliases: depth}}}}"
    monkeypatch.setenv("MOL_SERVE_TOKEN", "s3cret")
    monkeypatch.setenv("no_proxy", LOOPBACK)
    with listening(Service(served(WIDE + keys), "s3cret").application()) as url:
        page, asked = browser.new_page(http_credentials={"username": "", "password": "s3cret"}), []
        page.on("request", lambda request: asked.append(request.url))
        page.set_viewport_size({"width": 320, "height": 800})
        page.goto(url)
        done = subprocess.run(
            ["sh", "-c", page.inner_text("#command")], capture_output=True, check=True
        )
    assert json.loads(done.stdout) == json.loads(page.inner_text("#reply"))
    assert ODD in page.inner_text("#request")
    assert (asked, page.locator("img, i, script").count(), Path("pwned").exists()) == (
        [url],
        0,
        False,
    )
    assert page.evaluate("document.documentElement.scrollWidth") == 320
