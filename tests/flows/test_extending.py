"""A stranger's method and encoder, really installed, and every type of column, end to end."""

import base64
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from molcore import MolError
from molcore_flows import load_model
from molcore_flows.operations.experiments import compare
from molcore_flows.operations.training import retrain, train
from operating import address, post
from support import mol, needs_torch, picture, project, running, wide_table

pytestmark = pytest.mark.usefixtures("mlflow_store")


def served(spec, cases):
    with running("serve", spec, "--port", 0) as process:
        status, reply = post(
            address(process), {"cases": json.loads(cases.to_json(orient="records"))}
        )
    assert status == 200, reply
    return pd.DataFrame(reply["predictions"])


def test_a_plain_method_trains_predicts_serves_compares_and_retrains(example_plugin, monkeypatch):
    monkeypatch.syspath_prepend(example_plugin)
    monkeypatch.setenv("PYTHONPATH", str(example_plugin))
    table = wide_table(1500)
    spec = project(table[:300], "model: {method: case-forest}")
    metrics = train(spec)["metrics"]
    assert metrics["mae"] < 0.7 * metrics["median_mae"]
    mol("predict", spec, "-o", "out.csv")
    assert np.allclose(
        *(t.filter(like="p_") for t in (pd.read_csv("out.csv"), served(spec, table[:300])))
    )
    with pytest.raises(MolError, match="cannot grade findings"):
        mol("predict", spec, "-o", "out.csv", "--findings", "findings.csv")
    compared = compare(spec, methods=["case-forest", "standard"], repeats=2)
    assert not compared["failed"]
    assert all(0 < row["metrics"]["rps"] < 0.4 for row in compared["methods"])
    project(table, "model: {method: case-forest}")
    assert retrain(spec)["decision"] == "promoted"


def test_every_type_is_stored_and_served_by_a_fresh_process_with_the_same_probabilities(
    example_plugin, monkeypatch
):
    needs_torch()
    monkeypatch.syspath_prepend(example_plugin)
    monkeypatch.setenv("PYTHONPATH", str(example_plugin))
    rng, n = np.random.default_rng(0), 120
    striped, words = rng.integers(2, size=n), rng.choice(["deep", "wide", "rusty", "dent"], (n, 2))
    paths = [picture(Path(f"{i}.png"), i % 2, seed=i) for i in range(12)]
    table = pd.DataFrame(
        {
            "id": [f"c{i}" for i in range(n)],
            "note": [" ".join(row) for row in words],
            "maker": rng.choice(["Acme Ltd", "Acme Limited", "Bolt and Co"], n),
            "sectors": [";".join(row) for row in words],
            "seen": pd.date_range("2020-01-01", periods=n).strftime("%Y-%m-%d"),
            "at": [f"{hour:02d}:30" for hour in rng.integers(24, size=n)],
            "photo": [paths[2 * (i % 6) + s] for i, s in enumerate(striped)],
            "grade": striped + (words == "deep").any(axis=1),
        }
    )
    table.to_csv("cases.csv", index=False)
    Path("spec.yaml").write_text(
        "name: all\ndata: cases.csv\ncase: id\nlabel: grade\nscale: [0, 1, 2]\n"
        "views: {v: {features: [note, maker, sectors, seen, at, photo]}}\n"
        "columns: {note: text, maker: {type: text, encoder: trigrams}, sectors: tags, seen: date,\n"
        "  at: time, photo: image}\nmodel: {method: blend, base: sparse-linear}\n"
    )
    assert train("spec.yaml")["metrics"]["mae"] < 0.15
    mol("predict", "spec.yaml", "-o", "out.csv")
    expected = pd.read_csv("out.csv").filter(like="p_")
    sent = table.assign(
        photo=[base64.b64encode(Path(p).read_bytes()).decode() for p in table["photo"]]
    )
    monkeypatch.setenv("MOL_CACHE", "another")
    assert np.allclose(served("spec.yaml", sent).filter(like="p_"), expected, atol=1e-4)
    with pytest.raises(MolError, match="base64"):
        load_model("spec.yaml").predict(table)
