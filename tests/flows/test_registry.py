"""The upkeep of versions, and the ways in which MLflow and Prefect may be set up."""

import os
import shutil
import sqlite3
import sys
import time
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from molcore import MolError
from molcore._encoding.cache import EmbeddingCache
from molcore_flows import load_model
from molcore_flows._models.registry import ModelRegistry
from molcore_flows._models.upkeep import mend
from molcore_flows._runtime import prefect_server, tracking
from molcore_flows._runtime.settings import apply_defaults
from molcore_flows._runtime.store import configured_store
from molcore_flows._runtime.tracking import Tracker
from molcore_flows.operations.training import train
from molcore_schemas._reading import options
from operating import SEVERE_CASE, damage, folder_of, registry
from support import ROOT, command, mol, project, shell, wide_table


@pytest.mark.slow
def test_a_damaged_or_deleted_champion_gives_way_to_the_one_before(empty_home):
    catalogue = registry(empty_home, *["joint"] * 5)
    for number in (2, 3, 4, 5):
        catalogue.promote(number, {"anchor_loss": 1})
    assert mend(catalogue) == []

    catalogue.client.delete_model_version("wide", "5")
    assert mend(catalogue) == [
        "The champion, version 5, is gone from the registry.",
        "Version 4 is the champion again.",
    ]
    shutil.rmtree(folder_of(catalogue, 3))
    with pytest.raises(MolError, match="are gone"):
        catalogue.roll_back()
    damage(catalogue, 4)
    damage(catalogue, 1)
    notes, versions = mend(catalogue), catalogue.versions()
    assert [note.split(":")[0] for note in notes] == [
        "The champion, version 4, is damaged",
        "An earlier champion, version 3, is damaged",
        "Version 2 is the champion again.",
        "Challengers no longer meet version 1, which is damaged",
    ]
    assert (catalogue.champion(), versions[2].tags["anchor_loss"]) == (2, "2")
    assert versions[4].tags["fingerprint"] != "joint", "or a night would say unchanged"

    damage(catalogue, 2)
    assert "No earlier champion is left" in mend(catalogue)[-1]
    assert (catalogue.champion(), mend(catalogue)) == (None, [])


@pytest.mark.slow
def test_files_on_another_machine_are_not_taken_for_damage(empty_home):
    catalogue = registry(empty_home, "joint")
    catalogue.client.create_model_version("wide", Path("elsewhere/run/model").absolute().as_uri())
    catalogue.promote(2, {})
    assert (mend(catalogue), catalogue.champion()) == ([], 2)
    with pytest.raises(MolError, match="which this machine does not have"):
        catalogue.load(2)


@pytest.mark.slow
@pytest.mark.parametrize("lack", ["permission", "time zone"])
def test_what_this_machine_lacks_is_not_taken_for_damage(lack, empty_home, monkeypatch):
    catalogue = registry(empty_home, "joint")
    bundle = catalogue.load(1)
    zoned = bundle.spec.replace(read={"zone": "Europe/Lisbon"})
    shutil.rmtree(folder := folder_of(catalogue, 1) / "data" / "bundle")
    replace(bundle, spec=zoned).save(folder)

    def denied(path):  # modes mean nothing to root
        raise PermissionError(13, "Permission denied", str(path))

    with monkeypatch.context() as machine:
        if lack == "permission":
            machine.setattr(Path, "read_bytes", denied)
        else:
            machine.setattr(options, "time_zone", {}.__getitem__)
        assert (mend(catalogue), catalogue.champion()) == ([], 1)
        with pytest.raises(MolError, match=f"(?i){lack}") as refusal:
            catalogue.load(1)
    assert refusal.value.code == "unloadable-model"
    assert catalogue.versions()[1].tags == {"fingerprint": "joint"}


@pytest.mark.slow
@pytest.mark.parametrize("retried_by", ["the task", "MLflow's client"])
def test_a_lost_reply_does_not_register_a_version_twice(retried_by, empty_home, monkeypatch):
    catalogue = registry(empty_home, "joint")
    model = load_model(ROOT / "tests" / "format-1" / "joint")
    cases, create = model.reader.read(SEVERE_CASE).cases, catalogue.client.create_model_version

    def losing_the_reply(*arguments, **named):
        create(*arguments, **named)
        if retried_by == "the task":
            raise ConnectionError
        return create(*arguments, **named)

    monkeypatch.setattr(catalogue.client, "create_model_version", losing_the_reply)
    with catalogue.tracker.run("wide", "train") as run:
        with suppress(ConnectionError):
            catalogue.register(model.bundle, run, {}, cases)
        assert catalogue.register(model.bundle, run, {}, cases) == 2
    assert list(catalogue.versions()) == [2, 1]
    assert catalogue.client.get_run(run.id).info.run_name == "train, version 2"


@pytest.mark.slow
@pytest.mark.usefixtures("mlflow_store")
def test_a_model_keeps_the_specs_own_accept_and_not_that_of_an_option():
    spec = project(wide_table(100), "model: {base: sparse-linear}\naccept: [unit-change]")
    train(spec, accept=["unit-change", "column-empty"])
    assert ModelRegistry(Tracker(), "wide").load(1).spec.accept == ["unit-change"]


@pytest.mark.slow
def test_prune_spares_the_champion_its_anchors_and_the_way_back(empty_home):
    catalogue = registry(empty_home, *["joint"] * 7)
    catalogue.promote(3, {"anchor_loss": 3})
    catalogue.promote(5, {"anchor_loss": 1, "anchor_under_grading": 5})
    catalogue.client.set_registered_model_alias("wide", "audited", "4")
    folders = {number: folder_of(catalogue, number) for number in range(1, 8)}
    (cells := Path(".mol/cells")).mkdir()
    for name in ("old.json", "new.json"):
        (cells / name).write_text("{}")
    os.utime(cells / "old.json", (0, 0))

    planned = mol("models", "prune", "wide", "--keep", 1, "--dry-run")
    assert (len(catalogue.versions()), len(list(cells.iterdir()))) == (7, 2)
    done = mol("models", "prune", "wide", "--keep", 1)
    assert done | {"dry_run": True} == planned
    assert (done["removed"], list(catalogue.versions())) == ([6, 2], [7, 5, 4, 3, 1])
    assert [number for number, folder in folders.items() if not folder.exists()] == [2, 6]
    assert [path.name for path in cells.iterdir()] == ["new.json"]
    assert catalogue.roll_back() == 3


@pytest.mark.slow
def test_prune_removes_the_embeddings_that_have_not_been_used_lately(empty_home, monkeypatch):
    registry(empty_home, "joint")
    cache, now = EmbeddingCache("a network", str.encode), time.time()

    def computed(texts, days_ago):
        """Those of the texts that the cache lacks on that day. Each takes 40 kB."""
        lacking = []

        def embed(batch):
            lacking.extend(batch)
            return np.ones((len(batch), 20_000))

        with monkeypatch.context() as clock:
            clock.setattr(time, "time", lambda: now - days_ago * 86_400)
            list(cache.embeddings(texts, embed))
        return lacking

    def on_disk():
        return Path(".cache/embeddings.sqlite").stat().st_size // 40_000

    assert computed(["old", "used again"], days_ago=40) == ["old", "used again"]
    assert computed(["used again", "new"], days_ago=5) == ["new"]
    planned = mol("models", "prune", "wide", "--dry-run")["cache"]
    assert (planned, on_disk()) == ({"files": 1, "bytes": 40_000}, 3)
    assert (mol("models", "prune", "wide")["cache"], on_disk()) == (planned, 2)
    assert computed(["old", "used again", "new"], days_ago=0) == ["old"]


@pytest.mark.slow
def test_versions_are_described_and_listed_whatever_else_the_registry_holds(
    empty_home, monkeypatch
):
    catalogue = registry(empty_home, "joint", "flat", "joint")
    command("models", "promote", "wide", "2", "--reason", "The audit asked.")
    run = catalogue.client.get_run(catalogue.versions()[2].run_id)
    assert run.info.run_name == "train, version 2"
    for name in ("o'brien", "a 'b' \"c\""):
        catalogue.client.create_registered_model(name)
        catalogue.client.create_model_version(name, "file:///theirs", "0" * 32)  # no such run
    monkeypatch.setattr(tracking, "PAGE_SIZE", 2)
    versions = {(row["name"], row["version"]): row for row in mol("models")["versions"]}
    assert len(versions) == 5
    first, last = versions["wide", 2]["description"].split("\n\n")
    assert first == "Method flat, trained on 1,200 cases. On unseen cases: MAE 0.250."
    assert last.endswith("Promoted. By hand, with no test. The audit asked.")


@pytest.mark.slow
def test_odd_characters_in_the_home_and_in_names_of_metrics(empty_home, monkeypatch):
    monkeypatch.setenv("MOL_HOME", "my%20runs? #1")
    catalogue, metrics = registry(empty_home, "joint"), {"share <5mm": 1.0, "share >5mm": 2.0}
    with catalogue.tracker.run("wide", "signs") as run:
        run.log({name: name for name in metrics}, metrics)
    assert sorted(catalogue.client.get_run(run.id).data.metrics.values()) == [1, 2]
    assert catalogue.load(1).spec.name == "wide"
    assert [path.name for path in Path().iterdir()] == ["my%20runs? #1"]


@pytest.mark.slow
def test_a_store_with_an_older_schema_is_copied_and_upgraded(empty_home):
    from alembic.command import downgrade
    from mlflow.store.db.utils import _get_alembic_config

    def revision(path):
        with closing(sqlite3.connect(path)) as store:
            return store.execute("SELECT version_num FROM alembic_version").fetchone()

    uri, latest = registry(empty_home, "joint").tracker.uri, revision(".mol/mlflow.db")
    downgrade(_get_alembic_config(uri), "-1")
    older = revision(".mol/mlflow.db")
    assert ModelRegistry(Tracker(), "wide").champion() == 1
    (backup,) = Path(".mol").glob("*.backup")
    assert revision(backup) == older != latest == revision(".mol/mlflow.db")


@pytest.mark.slow
@pytest.mark.usefixtures("mlflow_store")
def test_predicting_imports_no_server_no_plots_and_nothing_that_fits():
    spec = project(wide_table(120), "model: {base: {a: trees, b: sparse-linear}}\nrefit: false\n")
    train(Path(spec))
    script = (
        "import atexit, sys\nheavy = {'prefect', 'mlflow', 'sqlalchemy', 'matplotlib', 'skops'}\n"
        "heavy |= {'lightgbm', 'molcore_plugins', 'scipy.optimize', 'scipy.stats.distributions'}\n"
        "atexit.register(lambda: print('imported', heavy & set(sys.modules)))\n"
        "from molcore_flows._cli import main\nmain()"
    )
    arguments = "predict", spec, "-o", "out.csv"
    assert "imported set()" in shell("-c", script, *arguments, program=sys.executable).stdout


def test_a_relative_store_is_made_absolute_for_servers_in_other_folders(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///runs/a%3Fb.db?timeout=9")
    assert configured_store() == f"sqlite:///{Path.cwd()}/runs/a%3Fb.db?timeout=9"


@pytest.mark.parametrize(
    ("before", "after"),
    [({"NO_PROXY": "intranet"}, "intranet,127.0.0.1,localhost,::1"), ({"no_proxy": "*"}, "*")],
)
def test_loopback_is_exempt_from_a_proxy(before, after, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HTTP_PROXY": "http://127.0.0.1:9", **before})
    apply_defaults()
    assert os.environ["no_proxy"] == os.environ["NO_PROXY"] == after


@pytest.mark.slow
def test_prefects_active_profile_is_obeyed(monkeypatch):
    url = os.environ["PREFECT_API_URL"]
    monkeypatch.delenv("PREFECT_API_URL")
    monkeypatch.setenv("PREFECT_HOME", str(Path.cwd()))
    assert not prefect_server.use_running_prefect()
    Path("profiles.toml").write_text(f'active = "team"\n[profiles.team]\nPREFECT_API_URL = "{url}"')
    assert prefect_server.use_running_prefect()
    assert os.environ["PREFECT_API_URL"] == url
