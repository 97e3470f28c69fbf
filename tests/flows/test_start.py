"""What makes a command start quickly changes nothing else."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from molcore_flows._runtime import prefect_server
from molcore_flows._runtime.addresses import sqlite_uri
from molcore_flows._runtime.databases import is_empty, lay_out
from molcore_flows._runtime.tracking import local_store
from support import shell


def dump(database):
    with closing(sqlite3.connect(database)) as connection:
        return list(connection.iterdump())


def layout(database):
    """Its tables and indexes. Alembic writes a table's constraints in any order."""
    statements = [each for each in dump(database) if each.startswith("CREATE")]
    return {frozenset(line.strip(" \t,") for line in each.splitlines()) for each in statements}


@pytest.mark.slow
def test_a_new_store_is_what_mlflows_own_migrations_make():
    from mlflow.db import upgrade

    local_store()
    upgrade.main([sqlite_uri(Path("own.db").absolute())], standalone_mode=False)
    assert layout(".mol/mlflow.db") == layout("own.db")


def test_a_database_that_has_tables_is_left_alone():
    with closing(sqlite3.connect("old.db")) as connection:
        connection.execute("CREATE TABLE flow (id)")
    before = dump("old.db")
    lay_out(Path("old.db"), "prefect")
    assert dump("old.db") == before
    assert not is_empty(Path("old.db"), "automation")


def test_a_new_database_of_prefect_has_no_automations():
    lay_out(Path("new", "prefect.db"), "prefect")
    assert is_empty(Path("new", "prefect.db"), "automation")
    assert not is_empty(Path("new", "prefect.db"), "alembic_version")


@pytest.mark.parametrize(
    ("name", "text", "asked"),
    [
        ("pyproject.toml", "[tool.ruff]", False),
        ("pyproject.toml", "[tool.prefect]\napi.url = 'x'", True),
        ("prefect.toml", "api.url = 'x'", True),
        (".env", "PREFECT_API_URL=x", True),
    ],
)
def test_prefect_is_asked_for_its_address_if_a_file_may_have_one(name, text, asked, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", "nowhere")
    Path(name).write_text(text)
    assert prefect_server._has_settings_in_files() == asked


@pytest.mark.slow
@pytest.mark.parametrize(
    "use",
    [
        "assert list(rankdata([5, 1])) == [2, 1]; assert stats.norm.cdf(0) == 0.5",
        "from scipy.stats.mstats import gmean; assert round(gmean([1, 4])) == 2",
    ],
)
def test_a_postponed_module_is_imported_when_it_is_used(use):
    script = f"""
from molcore_flows._runtime.imports import spare_imports
spare_imports()
import sys, sklearn.base
from scipy import stats
from scipy.stats import rankdata
assert "scipy.stats.distributions" not in sys.modules
{use}
assert sys.modules["scipy.stats"].__file__
"""
    shell("-c", script, program=sys.executable)
