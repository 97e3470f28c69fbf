"""Nothing that a default run stores or sends holds the id or the values of a single case."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from prefect import get_client

from molcore_flows.flows import predict, train
from molcore_schemas import DataError
from support import QUICK, mol, project, wide_table

pytestmark = pytest.mark.usefixtures("prefect_server")
PLANTED = re.compile(rb"(?i)zyxwv|qwerty")


def planted(n):
    table = wide_table(n).assign(id=lambda t: "ZYXWV-" + t["id"])
    table["site"] = [f"zyxwv site {i // 20}" for i in range(n)]
    table["nurse"] = np.where(table.index % 30, "agency", "Qwerty " + table.index.astype(str))
    table["note"] = [f"Seen Qwerty{i} at home, felt {g}" for i, g in enumerate(table["grade"])]
    table.loc[::7, "note"] = "No complaint"
    table.loc[3, ["a1", "a2", "b1", "kind"]] = np.nan  # a warning names this case
    table.loc[n - 30 :, "grade"] = None
    return table


def leaks():
    files = (path for path in Path(".mol").rglob("*") if path.is_file())
    return {path.name for path in files if PLANTED.search(path.read_bytes())}


def test_training_scoring_and_grading_store_no_planted_id_or_name(caplog):
    keys = QUICK + "group: site\nshared: [note]\ncolumns: {note: text}\n"
    train(spec := project(table := planted(300), keys))
    table.loc[299, ["b1", "kind"]] = 1, "qwerty shape"  # a warning names this category
    project(table, keys)
    by = mol("evaluate", spec, "--by", "nurse")["by"]["nurse"]
    assert any("Qwerty" in row["value"] for row in by), "the terminal shows every value"
    assert "qwerty shape" in json.dumps(predict(spec, "grades.csv")["warnings"])
    assert leaks() == set()
    assert not PLANTED.search(caplog.text.encode())

    project(table.replace({"grade": {"low": "high"}}), keys + "report: {records: true}")
    assert "ZYXWV-" in Path(mol("evaluate", spec)["report"]).read_text()


def test_a_refusal_gives_its_values_to_the_caller_alone(caplog):
    with pytest.raises(DataError, match="qwerty"):
        train(project(wide_table(50).replace("high", "qwerty")))
    with get_client(sync_client=True) as client:
        states = " ".join(str(run.state.message) for run in client.read_flow_runs())
    assert "cases.csv, column 'grade'" in states
    assert not PLANTED.search((states + caplog.text).encode())
    assert leaks() == set()
