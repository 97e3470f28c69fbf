"""What makes a command start quickly changes nothing else."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from molcore_flows._runtime import databases, prefect_server
from molcore_flows._runtime.databases import is_empty, laid_out
from molcore_flows._runtime.tracking import local_store
from support import shell


def dump(database):
    with closing(sqlite3.connect(database)) as connection:
        return list(connection.iterdump())


def layout(database):
    """Its tables and indexes. Alembic writes a table's constraints in any order."""
    statements = [each for each in dump(database) if each.startswith("CREATE")]
    return {frozenset(line.strip(" \t,") for line in each.splitlines()) for each in statements}


@pytest.fixture
def no_layouts(monkeypatch):
    monkeypatch.setattr(databases, "LAYOUTS", Path("layouts").absolute())


@pytest.mark.slow
def test_a_second_store_is_laid_out_as_mlflow_migrated_the_first(no_layouts, monkeypatch):
    local_store()
    (kept,) = databases.LAYOUTS.iterdir()
    assert str(Path.cwd()) not in kept.read_text()
    monkeypatch.setenv("MOL_HOME", "second")
    local_store()
    assert layout(".mol/mlflow.db") == layout("second/mlflow.db")


def migrate(name, *statements):
    with laid_out(Path(name), "prefect"), closing(sqlite3.connect(name)) as connection:
        connection.executescript(";".join(statements))


def test_only_a_new_database_gets_the_layout(no_layouts):
    migrate("first.db", "CREATE TABLE flow (id)")
    migrate("second.db")
    assert is_empty(Path("second.db"), "flow")
    with closing(sqlite3.connect("old.db")) as connection:
        connection.execute("CREATE TABLE other (id)")
    before = dump("old.db")
    migrate("old.db")
    assert dump("old.db") == before


def test_a_database_that_was_used_meanwhile_is_not_kept(no_layouts):
    migrate("first.db", "CREATE TABLE flow (id)", "INSERT INTO flow VALUES ('private')")
    assert not databases.LAYOUTS.exists()


def test_a_layout_that_cannot_be_kept_is_no_fault(no_layouts):
    databases.LAYOUTS.write_text("a file where the folder would be")
    migrate("first.db", "CREATE TABLE flow (id)")
    assert is_empty(Path("first.db"), "flow")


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
