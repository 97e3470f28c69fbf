"""Real servers, schedules and workers, all on loopback."""

import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import psutil
import pytest

from molcore_flows._models.registry import ModelRegistry
from molcore_flows._models.upkeep import mend
from molcore_flows._runtime.addresses import announced, free_port
from molcore_flows._runtime.processes import Server
from molcore_flows._runtime.tracking import Tracker
from operating import SEVERE_CASE, address, fetch, post, webhook
from support import (
    QUICK,
    ROOT,
    all_ended,
    eventually,
    mol,
    project,
    read_until,
    running,
    shell,
    wide_table,
)

PREFECT = str(Path(sys.executable).with_name("prefect"))
NO_PREFECT = {"PREFECT_API_URL": None, "PREFECT_HOME": None}


def listening(processes):
    sockets = (c for process in processes for c in process.net_connections())
    return {c.laddr.ip for c in sockets if c.status == psutil.CONN_LISTEN}


def test_a_schedule_fires_against_a_real_mlflow_server_and_leaves_nothing(
    prefect_server, monkeypatch
):
    spec = project(wide_table(200))
    # Another address of loopback, which MLflow refuses unless it is told of it.
    with running("ui", "--host", "127.0.0.2", "--mlflow-port", free_port()) as ui:
        front = read_until(ui.stdout, "Front page").split()[-1]
        url = read_until(ui.stdout, "MLflow").split()[1].partition("/#")[0]
        assert Tracker().uri == url, "other commands reuse the server"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        monkeypatch.setenv("MOL_HOME", "elsewhere")
        with running(
            "schedule", spec, "--cron", "* * * * *", "--port", free_port(), **NO_PREFECT
        ) as schedule:
            read_until(schedule.stdout, "Retraining wide")
            assert announced("prefect") != prefect_server
            assert eventually(ModelRegistry(Tracker(), "wide").champion, 180) == 1
            assert "Decision: promoted" in read_until(schedule.stdout, "retrain finished")
            journal = Path("elsewhere/logs/schedule-wide.log").read_text()
            assert ("retrain started" in journal, "retrain finished" in journal) == (True, True)
            family = [
                p
                for top in (ui, schedule)
                for p in psutil.Process(top.pid).children(recursive=True)
            ]
            assert listening(p for p in family if p.is_running()) == {"127.0.0.1", "127.0.0.2"}
        assert mol("predict", spec, "-o", "out.csv")["graded"] == 200
        assert "Version 1 of the model" in fetch(f"{front}models/wide/report")[1]
        ui.kill()
    assert all_ended(family)
    assert announced("prefect") is None


@pytest.mark.usefixtures("prefect_server")
def test_a_teams_night_from_a_new_file_to_predictions_and_then_a_night_that_fails(
    postgres, monkeypatch
):
    """The processes of docs/operations.md, each with a home of its own."""
    import sqlalchemy
    from prefect.deployments import run_deployment

    with sqlalchemy.create_engine(postgres, isolation_level="AUTOCOMMIT").connect() as connection:
        connection.execute(sqlalchemy.text("CREATE DATABASE mlflow"))
    port, store = free_port(), postgres.removesuffix("postgres") + "mlflow"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    settings = "retrain: {margin: 1, under_grading_margin: 0.9}\nnotify: {url_env: MOL_NOTIFY_URL}"
    spec = Path(project(wide_table(200), QUICK + settings)).absolute()
    spec.write_text(spec.read_text().replace("cases.csv", "'cases*.csv'"))

    def night(flow):
        return run_deployment(f"{flow}/nightly", poll_interval=0.5, timeout=300).state.type.value

    with ExitStack() as stack:
        hook, messages = stack.enter_context(webhook())
        mlflow = "server", "--backend-store-uri", store, "--artifacts-destination", "artifacts"
        options = "--port", str(port), "--workers", "1"
        quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        tracking = Server("MLflow", ["-m", "mlflow", *mlflow, *options], Tracker().uri, quiet)
        stack.callback(tracking.stop)
        shell("work-pool", "create", "mol", "--type", "process", program=PREFECT)
        deploy = "--no-prompt", "deploy", "--all", "--prefect-file", ROOT / "prefect.yaml"
        shell(*deploy, program=PREFECT, MOL_SPEC=spec, MOL_HOME=Path("worker").absolute())
        secrets = {"MOL_NOTIFY_URL": hook, "MOL_HOME": None, "PREFECT_WORKER_QUERY_SECONDS": 1}
        stack.enter_context(running("worker", "start", "--pool", "mol", program=PREFECT, **secrets))
        tracking.wait_until_ready()
        mol("train", spec)
        url = address(stack.enter_context(running("serve", spec, "--port", 0, MOL_HOME="server")))

        def served():
            return post(url, SEVERE_CASE)[1]["model_version"]

        assert served() == 1
        new = wide_table(500, seed=1, start=200)
        new.assign(grade=new["grade"].where(new.index >= 50)).to_csv("cases-2.csv", index=False)
        assert night("retrain") == "COMPLETED"
        eventually(lambda: served() == 2, 30)
        assert night("predict") == "COMPLETED"
        grades = pd.read_csv("worker/predictions/wide.csv", dtype={"id": str})
        assert (grades["id"].equals(new["id"][:50]), set(grades["model_version"])) == (True, {2})
        assert (grades["grade"] == new["grade"][:50]).mean() > 0.7
        eventually(lambda: messages)
        assert [(m["event"], m["champion"]) for m in messages] == [("promoted", 2)]

        new.replace("high", "hgih").to_csv("cases-2.csv", index=False)
        assert night("retrain") == "FAILED"
        (failure,) = eventually(lambda: messages[1:])
        assert (failure["event"], "cases-2.csv" in failure["text"]) == ("failed", True)

        catalogue = ModelRegistry(Tracker(), "wide")
        assert "Promoted. " in catalogue.versions()[2].description
        run = catalogue.versions()[2].run_id
        shutil.rmtree(next(Path().rglob(f"{run}/artifacts/model")))
        assert "is damaged: The files" in mend(catalogue)[0]
        eventually(lambda: served() == 1, 30)
        tracking.stop()
        eventually(lambda: '"stale":true' in fetch(url.replace("invocations", "ready"))[1], 60)
        assert served() == 1

    # With no server in front of the database, files must not go to the working folder.
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
    location = Tracker().client.get_experiment(Tracker().experiment("direct")).artifact_location
    assert location == Path(".mol/artifacts").absolute().as_uri()
