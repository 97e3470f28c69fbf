import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from molcore import MolError
from molcore_flows._runtime.addresses import free_port
from molcore_flows.operations.training import retrain
from operating import runs
from support import QUICK, command, flow_states, kill_at, mol, project, running, shell, wide_table

pytestmark = pytest.mark.usefixtures("mlflow_store")
FIRST, MORE = wide_table(400), wide_table(1200, seed=1, start=400)
STAGES = [
    "Validating",
    "Fitting",
    "Logging",
    "Registering",
    "Comparing",
    "Deciding",
]


def predictions(spec):
    mol("predict", spec, "-o", "out.csv")
    return Path("out.csv").read_text()


def shuffled(table):
    return table.assign(grade=np.random.default_rng(0).permutation(table["grade"]))


def test_unchanged_promoted_kept_and_a_rollback_that_stands():
    spec = project(FIRST)
    assert retrain(spec)["decision"] == "promoted"
    FIRST[::-1].to_csv("cases.csv", index=False, sep="\t")
    assert retrain(spec)["decision"] == "unchanged"

    project(pd.concat([FIRST, shuffled(MORE[:300])]))
    kept = retrain(spec)
    assert (kept["decision"], kept["champion"]) == ("kept", 1)
    assert "little to do with their findings" in kept["reason"]
    assert retrain(spec)["decision"] == "unchanged"

    project(pd.concat([FIRST, MORE]))
    promoted = retrain(spec)
    assert (promoted["decision"], promoted["champion"], promoted["drift"]) == ("promoted", 3, [])
    assert not command("models", "rollback", spec)
    after = retrain(spec)
    assert (after["decision"], after["champion"]) == ("unchanged", 1)


def test_drift_and_changes_to_the_spec_are_told():
    spec = project(FIRST)
    retrain(spec)
    project(pd.concat([FIRST, MORE[MORE["a1"] > 0.5]]), QUICK + "seed: 5")
    result = retrain(spec)
    assert {"grades", "presence of a", "a1 in a"} <= {shift["what"] for shift in result["drift"]}
    compared = int(result["reason"].split()[1])
    assert compared < result["cases"]["test"], "the champion trained on part of the new holdout"

    for old, new, words in (
        ("high]", "high, dire]", "the scale has changed"),
        ("a1, a2", "a2", "the features of view 'a' have changed"),
    ):
        Path(project(FIRST)).write_text(Path(spec).read_text().replace(old, new))
        result = retrain(spec)
        assert result["decision"] == "kept"
        assert words in result["reason"]
        with pytest.raises(MolError, match=words):
            predictions(spec)


@pytest.mark.usefixtures("prefect_server")
def test_a_kill_at_any_stage_leaves_the_champion_and_shows_as_failed():
    spec = project(FIRST)
    retrain(spec)
    project(pd.concat([FIRST, shuffled(MORE[:200])]))
    before = predictions(spec)
    for stage in STAGES:
        kill_at(stage, "retrain", spec)
        assert predictions(spec) == before, stage
    project(pd.concat([FIRST, MORE]))
    assert mol("retrain", spec)["decision"] == "promoted"
    killed = [run.data.tags["prefect_run"] for run in runs() if run.info.status == "FAILED"]
    assert len(killed) >= len(STAGES) - 2
    assert "RUNNING" not in {run.info.status for run in runs()}
    assert set(flow_states(killed)) == {"CRASHED"}


def test_two_first_runs_at_once_with_nothing_started_by_hand():
    shutil.rmtree(".mol")
    arguments, nothing = (
        ("retrain", project(FIRST), "--json"),
        {"PREFECT_API_URL": None, "PREFECT_HOME": None},
    )
    with running(*arguments, **nothing) as first, running(*arguments, **nothing) as second:
        outputs = [process.communicate()[0] for process in (first, second)]
    decisions = [json.loads(text[text.index("{") :]).get("decision") for text in outputs]
    assert set(decisions) == {"promoted", "unchanged"}, outputs
    assert mol("predict", "spec.yaml", "-o", "out.csv")["model_uri"] == "models:/wide/1"
    with closing(sqlite3.connect(".mol/prefect/prefect.db")) as prefect:
        flows = prefect.execute("SELECT state_type FROM flow_run").fetchall()
        tasks = prefect.execute("SELECT name FROM task_run WHERE state_type = 'COMPLETED'")
        steps = {name.rpartition("-")[0] for (name,) in tasks}
    assert flows == [("COMPLETED",)] * 2
    assert {"validate", "fit-model", "evaluate", "decide"} <= steps


@pytest.mark.usefixtures("prefect_server")
def test_an_unreachable_tracking_server_is_retried_and_then_reported():
    nobody = f"http://127.0.0.1:{free_port()}"
    done = shell(
        "retrain",
        project(FIRST),
        expect=1,
        MLFLOW_TRACKING_URI=nobody,
        MLFLOW_HTTP_REQUEST_MAX_RETRIES=0,
    )
    assert "check MLFLOW_TRACKING_URI" in done.stderr
    assert done.stderr.count("trying again") == 2
