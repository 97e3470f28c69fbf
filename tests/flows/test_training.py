import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from molcore import MolError
from molcore_flows._fitting import fitting
from molcore_flows._fitting.recipe import Recipe
from molcore_flows.operations.training import train
from molcore_schemas import load_dataset, load_spec
from molcore_schemas.internal import in_holdout
from operating import mlflow_client, runs
from support import ROOT, SCALE, command, flow_states, mol, project, shell, wide_table

pytestmark = pytest.mark.usefixtures("mlflow_store")


@pytest.mark.usefixtures("prefect_server")
def test_a_run_holds_everything_and_its_model_loads_in_a_fresh_process():
    table = wide_table(300)
    spec = project(
        table, "model: {method: cd, loss: amae, base: {a: frank-hall, b: data-replication}}"
    )
    result, client = mol("train", spec), mlflow_client()
    run = client.get_run(result["run_id"])
    assert run.info.status == "FINISHED"
    assert {"mae", "mse", "amae", "oci", "flat_mae", "calibration_error"} <= set(run.data.metrics)
    assert run.data.params["digest"] == mol("validate", spec)["digest"]
    assert {"seed", "version maxordinal", "frank-hall estimator__C", "data-replication C"} <= set(
        run.data.params
    )
    assert len(client.get_metric_history(run.info.run_id, "iteration_loss")) > 1
    artifacts = {item.path for item in client.list_artifacts(run.info.run_id)}
    assert artifacts >= {"spec.yaml", "confusion.json", "report.html", "model"}
    assert not [p for p in Path().rglob("*") if p.suffix == ".pkl" or p.name == "mlruns"]

    mol("predict", spec, "-o", "out.csv", "--findings", "findings.csv")
    written = pd.read_csv("out.csv", dtype={"id": str})
    chances = [f"p_{grade}" for grade in SCALE]
    assert list(written) == ["id", "grade", "driver", *chances]
    assert written["id"].equals(table["id"])
    findings = pd.read_csv("findings.csv", dtype={"id": str})
    assert (
        findings.loc[findings.groupby("id")["responsibility"].idxmax(), "view"].tolist()
        == written["driver"].tolist()
    )
    script = (
        "import sys, mlflow, pandas as pd\n"
        "print(mlflow.pyfunc.load_model(sys.argv[1]).predict(pd.read_csv('cases.csv')).to_json())"
    )
    done = shell(
        "-c",
        script,
        result["model_uri"],
        program=sys.executable,
        MLFLOW_TRACKING_URI=client.tracking_uri,
    )
    loaded = pd.DataFrame(json.loads(done.stdout))
    assert loaded["grade"].tolist() == written["grade"].tolist()
    assert np.allclose(loaded["p_high"], written["p_high"])


def test_champions_promotion_rollback_and_a_moved_home(monkeypatch):
    spec = project(wide_table(200))
    assert [train(spec, method=method)["champion"] for method in ("joint", "flat")] == [
        1,
        1,
    ]
    Path(".mol").rename("moved")
    monkeypatch.setenv("MOL_HOME", "moved")
    shell("models", "promote", spec, 2)
    assert mol("predict", spec, "-o", "out.csv")["model_uri"] == "models:/wide/2"
    with pytest.raises(MolError, match="cannot grade findings"):
        mol("predict", spec, "-o", "out.csv", "--findings", "findings.csv")
    assert not command("models", "rollback", "wide")
    versions = mol("models", spec)["versions"]
    assert [(v["version"], v["champion"], v["method"]) for v in versions] == [
        (2, False, "flat"),
        (1, True, "joint"),
    ]


@pytest.mark.usefixtures("prefect_server")
def test_invalid_data_fails_in_both_systems_and_is_not_retried():
    spec = project(wide_table(50).replace("high", "hgih"))
    done = shell("train", spec, "--json", expect=2)
    assert json.loads(done.stdout)["problems"][0]["value"] == "hgih"
    assert done.stderr.count("Validating") == 1
    (run,) = runs()
    assert run.info.status == "FAILED"
    assert flow_states([run.data.tags["prefect_run"]]) == ["FAILED"]


def test_a_view_that_never_decides_is_warned_of_and_a_sample_is_declared():
    table = wide_table(500).dropna(subset=["a1", "b1"]).reset_index(drop=True)
    table["grade"] = np.array(SCALE)[1 + (table["a1"] > 0)]
    table.loc[:60, ["a1", "a2", "grade"]] = [np.nan, np.nan, "low"]
    table.loc[:60, "id"] = [f"x{i}" for i in range(61)]
    dataset = load_dataset(load_spec(project(table)))
    spec = project(
        table[~in_holdout(dataset) | table["a1"].notna()], "model: {base: kernel, sample: 150}"
    )
    warnings = "\n".join(train(spec)["warnings"])
    assert "View 'b' decides only 0" in warnings
    assert "a sample of 150" in warnings


def test_the_holdout_is_stable_and_respects_groups():
    table = wide_table(2000).assign(site=lambda t: t["id"].str[1:].astype(int) // 4)
    sides = [
        in_holdout(load_dataset(load_spec(project(t, "group: site"))))
        for t in (table[:900], table[::-1])
    ]
    assert np.array_equal(sides[0], sides[1][::-1][:900])
    assert (pd.Series(sides[1][::-1]).groupby(table["site"]).nunique() == 1).all()
    assert 0.12 < sides[1].mean() < 0.28


def test_tuning_folds_respect_groups(monkeypatch):
    spec = load_spec(
        project(
            wide_table(120).assign(site=np.arange(120) % 15), "group: site\nmodel: {method: la}"
        )
    )
    seen = []
    monkeypatch.setattr(
        fitting, "_held_out_loss", lambda recipe, choices, folds: seen.extend(folds) or 0
    )
    fitting.tune(Recipe.of_spec(spec), load_dataset(spec))
    assert seen
    assert not any(set(train.cases.groups) & set(test.cases.groups) for train, test in seen)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("{method: cd, base: kdlor}", "'frank-hall'"),
        ("{method: la, base: trees}", "is for the method 'joint' or 'blend'"),
        ("{base: frankhall}", "Did you mean 'frank-hall'"),
        ("{base: frank-hall-logistic, params: {estimator__C: -1}}", "cannot be used"),
        ("{method: points, context: true}", "Use 'joint' or 'blend', or remove `context`"),
        ("{params: {context: true}}", "by the key model.context"),
        ("{method: la, params: {estimator__kernel: rfb}}", "cannot be used"),
        ("{params: {dependence: [1, 2]}}", "cannot be used"),
        ("{loss: mea}", "Did you mean .*'mae'"),
        ("{method: la, params: {C: 1}}", "Did you mean 'estimator__C'"),
    ],
)
def test_impossible_models_are_refused_before_any_work(model, message):
    with pytest.raises(MolError, match=message):
        Recipe.of_spec(load_spec(project(wide_table(5), f"model: {model}")))


@pytest.mark.parametrize("method", ["la", "cd"])
def test_mammography_clearly_beats_the_median(public_data, method):
    spec, folder = shutil.copy(ROOT / "examples/mammography.yaml", "."), public_data / "cbis_ddsm"
    arguments = spec, "--data-dir", folder
    metrics = train(spec, folder, method=method)["metrics"]
    assert metrics["mae"] < 0.75 * metrics["median_mae"]
    assert metrics["finding_mae"] < 0.45
    mol("predict", *arguments, "-o", "breasts.csv", "--findings", "findings.csv")
    assert (len(pd.read_csv("breasts.csv")), len(pd.read_csv("findings.csv"))) == (1708, 3568)
