"""Real servers, schedules and workers, all on loopback."""

import sys
from pathlib import Path

import psutil
import pytest

from molcore_flows._models.catalogue import Catalogue
from molcore_flows._runtime.servers import announced, free_port
from molcore_flows._runtime.tracking import Tracker
from support import (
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
    with running("ui", "--mlflow-port", free_port()) as ui:
        url = read_until(ui.stdout, "MLflow").split()[1]
        assert Tracker().uri == url, "other commands reuse the server"
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        monkeypatch.setenv("MOL_HOME", "elsewhere")
        # The sixth field of the cron expression counts seconds.
        with running(
            "schedule", spec, "--cron", "* * * * * */20", "--port", free_port(), **NO_PREFECT
        ) as schedule:
            read_until(schedule.stdout, "Retraining wide")
            assert announced("prefect") != prefect_server
            assert eventually(Catalogue(Tracker(), "wide").champion, 180) == 1
            family = [
                p
                for top in (ui, schedule)
                for p in psutil.Process(top.pid).children(recursive=True)
            ]
            assert listening(p for p in family if p.is_running()) == {"127.0.0.1"}
        assert mol("predict", spec, "-o", "out.csv")["graded"] == 200
        ui.kill()
    assert all_ended(family)
    assert announced("prefect") is None


@pytest.mark.usefixtures("prefect_server")
def test_prefect_yaml_deploys_and_runs_on_a_process_worker():
    spec = Path(project(wide_table(200))).absolute()
    shell("work-pool", "create", "mol", "--type", "process", program=PREFECT)
    shell(
        "--no-prompt",
        "deploy",
        "--all",
        "--prefect-file",
        ROOT / "prefect.yaml",
        program=PREFECT,
        MOL_SPEC=spec,
    )
    shell("deployment", "run", "retrain/nightly", program=PREFECT)
    shell("worker", "start", "--pool", "mol", "--run-once", program=PREFECT, MOL_HOME=None)
    (version,) = mol("models", spec)["versions"]
    assert (version["champion"], version["decision"]) == (True, "promoted")
