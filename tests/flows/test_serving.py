import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import psutil
import pytest

from molcore import MolError
from molcore_flows import load_model
from molcore_flows._demo import write_demo
from molcore_flows.operations.experiments import compare
from molcore_flows.operations.training import train
from operating import SEVERE_CASE, address, fetch, mlflow_client, post, registry
from support import all_ended, eventually, mol, project, running, shell, wide_table

pytestmark = pytest.mark.usefixtures("mlflow_store")


def records(table):
    return json.loads(table.to_json(orient="records"))


def test_serving_predict_and_pyfunc_agree_on_many_findings():
    spec = write_demo(Path("demo"), n_cases=250)
    train(spec, base="kernel")
    mol("predict", spec, "-o", "out.csv")
    expected = pd.read_csv("out.csv")
    names = {"cases": "sections", "crack": "cracks", "corrosion": "corrosion"}
    frames = {key: pd.read_csv(f"demo/{name}.csv") for key, name in names.items()}
    nested = [
        {
            "section": case,
            **{v: records(frames[v][frames[v]["section"] == case]) for v in ("crack", "corrosion")},
        }
        for case in expected["section"]
    ]
    folder = mlflow_client().get_model_version_download_uri("demo", "1")
    replies = [
        mlflow.pyfunc.load_model(folder).predict(request)
        for request in (frames, pd.DataFrame(nested))
    ]
    crack = {"length_mm": 90, "depth_mm": 5, "direction": "along"}
    with running("serve", spec, "--port", 0) as process:
        url = address(process)
        for request in ({key: records(frame) for key, frame in frames.items()}, {"inputs": nested}):
            replies.append(pd.DataFrame(post(url, request)[1]["predictions"]))
        mild = {"length_mm": 5, "depth_mm": 0.2, "direction": "spiral"}
        _, reply = post(
            url, {"cases": [{"section": "007", "crack": [mild, crack], "corrosion": []}]}
        )
        for body, words in (
            ({"cases": [{"crack": [crack]}]}, "'corrosion'"),
            (
                {"cases": [{"crack": [{**crack, "depth_mm": "deep"}], "corrosion": []}]},
                "'depth_mm'",
            ),
            (
                {"cases": [{"crack": [crack, {"length_mm": 1, "dept_mm": 1}], "corrosion": []}]},
                "'depth_mm'",
            ),
            (
                {"cases": [{"crack": [], "corrosion": []}, {"crack": []}]},
                "cases[1]: the field 'corrosion'",
            ),
            ({"cases": [{"crack": [], "corrosion": [], **crack}]}, "belongs in the findings"),
            ({"craks": []}, "Did you mean 'crack'"),
            ({"cases": 3}, "'cases'"),
            ("{", "not well-formed"),
        ):
            status, refusal = post(url, body)
            assert (status, words in refusal["message"]) == (400, True), refusal
        assert post(url, "x", "text/plain")[0] == 415
        assert post(url, " " * 20_000_001)[0] == 413
    (one,) = reply["predictions"]
    assert (one["section"], one["grade"], one["driver"], one["finding"]) == (
        "007",
        "replace",
        "crack",
        1,
    )
    assert "'spiral'" in reply["warnings"][0]
    for table in replies:
        assert (
            table[["section", "grade", "driver"]].to_numpy().tolist()
            == expected.iloc[:, :3].to_numpy().tolist()
        )
        assert np.allclose(table.filter(like="p_"), expected.filter(like="p_"))

    with pytest.raises(MolError, match="--data corrosion=FILE"):
        mol("predict", spec, "-o", "new.csv", "--data", "crack=demo/cracks.csv")
    both = "--data", "crack=demo/cracks.csv", "--data", "corrosion=demo/corrosion.csv"
    assert mol("predict", spec, "-o", "new.csv", *both)["graded"] == 250


def test_the_example_plugin_trains_compares_predicts_and_serves(example_plugin, monkeypatch):
    table = wide_table(200)
    spec = project(table, "model: {method: cd, base: forest, loss: cautious, tune: false}")
    with monkeypatch.context() as installed:
        installed.syspath_prepend(example_plugin)
        installed.setenv("PYTHONPATH", str(example_plugin))
        assert train(spec)["metrics"]["cautious"] < 0.8
        compared = compare(spec, methods=["la:forest", "joint:kernel"], repeats=2)
        assert (compared["loss"], len(compared["methods"])) == ("cautious", 2)
        mol("predict", spec, "-o", "out.csv")
        model = load_model("wide")
        with running("serve", spec, "--port", 0) as process:
            _, reply = post(address(process), Path("cases.csv").read_text(), "text/csv")
    expected = pd.read_csv("out.csv", dtype=str)[["id", "grade"]]
    assert pd.DataFrame(reply["predictions"])[["id", "grade"]].equals(expected)
    assert (
        "pip install mol-forest==0.1.0" in shell("predict", spec, "-o", "out.csv", expect=2).stderr
    )

    # A model trained on a wide table takes lists of findings too.
    severe = {"id": "x", "a": [{"a1": -2, "a2": 0}, {"a1": 2.5, "a2": 1}], "b": []}
    assert model.predict([severe]).loc[0, ["grade", "finding"]].tolist() == ["high", 1]
    with pytest.raises(MolError, match="'b1'"):
        model.predict(table.rename(columns={"b1": "bl"}))


def test_promotions_and_rollbacks_under_load_fail_no_request(empty_home):
    versions, done = registry(empty_home, "joint", "flat"), threading.Event()
    seen = [[] for _ in range(3)]

    def ask(replies):
        while not done.wait(0.02) and len(replies) < 5_000:
            status, reply = post(url, SEVERE_CASE, Authorization="Bearer sesame")
            assert status == 200, reply
            (case,) = reply["predictions"]
            replies.append(reply["model_version"])
            # Only version 1 can name a deciding view, so each reply is of the version that it says.
            assert (case["grade"], case["driver"]) == ("high", "a" if replies[-1] == 1 else None)

    def figures():
        return fetch(url.replace("invocations", "metrics"), Authorization="Bearer sesame")[1]

    def all_get(version):
        return all(replies[-15:] == [version] * 15 for replies in seen)

    options = "--port", 0, "--workers", 2, "--drain", 2
    with running("serve", "wide", *options, MOL_SERVE_TOKEN="sesame") as process:
        url = address(process)
        family = psutil.Process(process.pid).children()
        with ThreadPoolExecutor(len(seen)) as pool:
            clients = [pool.submit(ask, replies) for replies in seen]
            try:
                eventually(lambda: all_get(1))
                versions.promote(2, {})
                eventually(lambda: all_get(2) and "mol_model_version 2.0" in figures(), 30)
                versions.roll_back()
                eventually(lambda: all_get(1), 30)
            finally:
                done.set()
                for each in clients:
                    each.result()
        assert f'mol_requests_total{{status="200"}} {sum(map(len, seen))}.0' in figures()

        process.terminate()
        eventually(lambda: fetch(url.replace("invocations", "ready"))[0] == 503)
        assert post(url, SEVERE_CASE, Authorization="Bearer sesame")[0] == 200
        assert process.wait(60) == 0
        assert "Now serving models:/wide/2" in process.stdout.read()
    assert all_ended(family)
