"""A nightly job that reads from a real PostgreSQL."""

import re
from pathlib import Path

import httpx
import pytest
import sqlalchemy

from molcore_flows._runtime.addresses import free_port
from molcore_schemas.internal import DatabaseDown
from operating import everything_written
from support import QUICK, SPEC, mol, wide_table


def test_a_query_trains_and_retrains_and_its_password_is_written_nowhere(
    postgres, prefect_server, capfd, caplog, monkeypatch
):
    engine = sqlalchemy.create_engine(postgres, poolclass=sqlalchemy.NullPool)
    spec = SPEC.replace("cases.csv", f'{{query: SELECT * FROM nightly, url: "{postgres}"}}') + QUICK
    Path("spec.yaml").write_text(spec)
    wide_table(150).to_sql("nightly", engine, index=False)
    results = [mol("train", "spec.yaml"), mol("retrain", "spec.yaml")]
    wide_table(150, seed=1, start=150).to_sql("nightly", engine, index=False, if_exists="append")
    results += [mol("retrain", "spec.yaml"), mol("predict", "spec.yaml", "-o", ".mol/grades.csv")]
    assert results[1]["decision"] == "unchanged"
    assert (results[2]["version"], results[3]["cases"]) == (2, 300)

    waits = []
    monkeypatch.setattr("prefect.task_engine.time.sleep", waits.append)
    Path("spec.yaml").write_text(spec.replace(str(engine.url.port), str(free_port())))
    with pytest.raises(DatabaseDown) as caught:
        mol("retrain", "spec.yaml")
    shown = "".join(capfd.readouterr()) + caplog.text
    assert shown.count("The database did not answer; trying again") == 2

    kinds = ("flow_runs", "task_runs", "logs", "artifacts")
    in_prefect = [httpx.post(f"{prefect_server}/{kind}/filter").text for kind in kinds]
    texts = [shown, repr(results), repr(caught.value), *in_prefect]
    written = b"".join([*everything_written().values(), *(text.encode() for text in texts)])
    assert b"postgresql+psycopg://127.0.0.1" in written
    assert not re.search(rb"mol(:[^ ]*)?@127.0.0.1", written), "nor is the user"
    assert engine.url.password.encode() not in written
