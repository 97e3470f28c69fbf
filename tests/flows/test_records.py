"""Nested records and lookups through the commands, the server and Dask. The data is simulated."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from molcore import MolError
from molcore.errors import collected_warnings
from molcore_flows import load_model
from molcore_flows._partitions.cluster import connected
from molcore_flows._runtime.output import input_files
from molcore_schemas import DataError, load_spec
from operating import address, post
from support import SCALE, mol, running, store_model

pytestmark = pytest.mark.slow
SPEC = """\
name: visits
data: visits.jsonl
case: visit
group: town
label: grade
scale: [low, medium, high]
lookups: [{data: shops.csv, key: shop}, {data: rules.csv, key: rule}]
shared: [age, crew.size]
model: {base: sparse-linear}
views:
  fault: {nested: faults, features: [width, fine]}
"""


def project(n=900):
    """The last records alone have a `crew`, so that most blocks of the file lack that field."""
    rng = np.random.default_rng(0)
    shops = pd.DataFrame({"shop": range(90), "age": rng.random(90).round(2)})
    shops = shops.assign(town=shops["shop"] // 3, name="Shop " + shops["shop"].astype(str))
    shops.to_csv("shops.csv", index=False)
    Path("rules.csv").write_text("rule,fine\na,0\nb,1\n")
    records = []
    for visit in range(n):
        shop = int(rng.integers(90))
        faults = [
            {"width": round(rng.normal(), 2), "rule": rng.choice(["a", "b"]).item()}
            for _ in range(rng.integers(1, 4))
        ]
        worst = max(each["width"] + (each["rule"] == "b") for each in faults) + shops["age"][shop]
        grade = SCALE[np.searchsorted([1, 2], worst)]
        crew = {"crew": {"size": int(rng.integers(1, 4))}} if visit > 0.7 * n else {}
        records.append({"visit": visit, "shop": shop, "grade": grade, "faults": faults} | crew)
    write(records)
    Path("spec.yaml").write_text(SPEC)
    return records


def write(records):
    Path("visits.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))


def test_files_python_and_the_server_give_one_answer(mlflow_store, prefect_server):
    records = project()
    assert mol("train", "spec.yaml")["metrics"]["mae"] < 0.15
    mol("predict", "spec.yaml", "-o", "grades.csv", "--findings", "findings.csv")
    expected = pd.read_csv("grades.csv")["p_high"][-5:].tolist()
    findings = pd.read_csv("findings.csv")
    places = [(at + 1, n) for at, each in enumerate(records) for n in range(len(each["faults"]))]
    assert sorted(zip(findings["line"], findings["finding"], strict=True)) == places

    assert load_model("spec.yaml").predict(records[-5:])["p_high"].tolist() == expected
    with collected_warnings() as warnings:
        unknown = load_model("spec.yaml").predict([records[-1] | {"shop": 999}])
    assert ("absent-key" in [each.code for each in warnings], unknown["doubt"][0]) == (
        True,
        "column-empty:age",
    )
    with pytest.raises(MolError, match="opened by its spec"):
        load_model("visits").predict(records[-5:])
    with running("serve", "spec.yaml", "--port", "0") as server:
        _, reply = post(address(server), {"cases": records[-5:]})
    assert [each["p_high"] for each in reply["predictions"]] == expected

    mol("predict", "spec.yaml", "-o", "top.csv", "--top", "3", "--carry", "name")
    assert pd.read_csv("top.csv")["name"].str.startswith("Shop ").all()
    assert Path("shops.csv").absolute() in input_files(load_spec("spec.yaml"))


def test_partitions_give_what_one_process_gives(mlflow_store, prefect_server, monkeypatch):
    monkeypatch.setenv("MOL_PARTITION_MB", "0.02")
    monkeypatch.setenv("MOL_WORKERS", "1")
    records = project()
    store_model(load_spec("spec.yaml"), Path("model"))

    with connected("local") as cluster:
        dask = ["--dask", cluster.client.scheduler.address]
        assert mol("validate", "spec.yaml", *dask) == mol("validate", "spec.yaml")
        for name, options in {"whole": [], "parts": dask}.items():
            options = [*options, "--model", "model"]
            mol(
                "predict", "spec.yaml", "-o", f"{name}.csv", "--findings", f"f-{name}.csv", *options
            )
        for start in ("", "f-"):
            whole, parts = (pd.read_csv(f"{start}{name}.csv") for name in ("whole", "parts"))
            pd.testing.assert_frame_equal(whole, parts, atol=1e-6)

        for record in records[::100]:
            record["faults"][-1]["width"] = "wide"
        write(records)
        messages = []
        for options in ([], dask):
            with pytest.raises(DataError) as refusal:
                mol("validate", "spec.yaml", *options)
            messages.append(str(refusal.value))
    assert messages[0] == messages[1]
    assert "line 1, faults[" in messages[0]
