"""`--dask` gives what one process gives. All data here is simulated."""

import logging
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import companions
from molcore import MolError
from molcore_flows import load_model
from molcore_flows._data import InMemory, open_data
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._partitions import versions
from molcore_flows._partitions.cluster import connected
from molcore_flows._partitions.data import Partitioned
from molcore_flows._partitions.reading import read_partitions
from molcore_flows._runtime.addresses import Unavailable
from molcore_schemas import DataError, load_dataset, load_spec
from support import SPEC, mol, project, store_model, wide_table

pytestmark = pytest.mark.slow
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "silence_logs": logging.CRITICAL,
}
LINKED = """\
name: pipes
data: pipes*.csv
case: pipe
group: street
label: grade
scale: [low, medium, high]
shared: [soil]
views:
  crack: {data: cracks, features: [width, kind]}
"""


@pytest.fixture(scope="module")
def workers():
    from distributed import LocalCluster

    with pytest.MonkeyPatch.context() as patch:
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "dummy")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster:
            yield cluster


@pytest.fixture
def dask(workers, monkeypatch):
    monkeypatch.setenv("MOL_PARTITION_MB", "0.03")
    return workers.scheduler_address


def linked(n=900, extra="", spoil=lambda pipes, cracks: None):
    """Two CSV files of cases, and a Parquet folder of findings in another order and spelling."""
    rng = np.random.default_rng(0)
    cracks = pd.DataFrame({"pipe": rng.permutation(np.arange(2 * n) % n)})
    cracks = cracks.assign(width=rng.normal(size=2 * n), kind=rng.choice(["hair", "open"], 2 * n))
    worst = cracks.groupby("pipe")["width"].max() + rng.normal(0, 0.3, n)
    pipes = pd.DataFrame({"pipe": [f"{i:04d}" for i in range(n)], "street": np.arange(n) // 3})
    pipes["grade"] = np.array(["low", "medium", "high"])[np.searchsorted([0.2, 1.1], worst)]
    pipes["soil"] = rng.choice(["clay", 'sand, "fine"\nand wet'], n)
    pipes["year"] = 2000 + rng.integers(20, size=n)
    pipes = pipes.astype(object)
    spoil(pipes, cracks)
    pipes[: n // 2].to_csv("pipes1.csv", index=False)
    pipes[n // 2 :].to_csv("pipes2.csv", index=False, sep=";")
    cracks.to_parquet("cracks", partition_cols=["kind"], row_group_size=200, index=False)
    Path("spec.yaml").write_text(LINKED + extra)
    return "spec.yaml"


def split_of(data):
    recipe = Recipe.of_spec(data.records.spec)
    return data.split(recipe), recipe


def test_validating_gives_the_same_summary_and_digest(dask, monkeypatch):
    def respell(pipes, cracks):
        pipes.loc[np.arange(0, 900, 3), "street"] = [f"00{i}" for i in range(300)]
        pipes.loc[[5, 6, 7, 801], "soil"] = ["Peat", "Peat", "Peat", "PEAT"]

    monkeypatch.setenv("MOL_PARTITION_MB", "0.01")
    spec = linked(spoil=respell)
    assert mol("validate", spec, "--dask", dask) == mol("validate", spec)


@pytest.mark.parametrize("kind", ["category", "tags"])
def test_the_usual_spelling_is_that_of_all_partitions(dask, monkeypatch, kind):
    def respell(pipes, cracks):
        spellings = np.random.default_rng(1).choice(["clay", "Clay"], 900)
        pipes["soil"] = [f"{word} {i % 40}" for i, word in enumerate(spellings)]

    monkeypatch.setenv("MOL_PARTITION_MB", "0.01")
    spec = load_spec(linked(extra=f"columns: {{soil: {kind}}}\n", spoil=respell))
    whole = load_dataset(spec)
    with open_data(spec, dask) as data:
        assert data.records.conventions["soil"] == whole.conventions["soil"]
        assert data.digest == whole.digest


def test_problems_have_the_same_codes_lines_and_words(dask, monkeypatch):
    def spoil(pipes, cracks):
        pipes.loc[[3, 420, 890], "grade"] = "severe"
        pipes.loc[880, "pipe"] = "0001"
        cracks.loc[[10, 1500], "pipe"] = 5000

    monkeypatch.setenv("MOL_PARTITION_MB", "0.01")
    spec, errors = linked(spoil=spoil), []
    with Path("pipes1.csv").open("a") as file:
        file.write("0999,1\n")
    for how in ([], ["--dask", dask]):
        with pytest.raises(DataError) as error:
            mol("validate", spec, *how)
        errors.append(sorted(map(str, error.value.problems)))
    assert errors[0] == errors[1]
    assert len(errors[0]) >= 5


def test_rows_without_ids_keep_their_numbers_and_a_copy_is_found(dask):
    table = wide_table(2_000).drop(columns="id")
    table.loc[[7, 1500], "grade"] = "unknown"
    table.to_csv("cases1.csv", index=False)
    text = SPEC.replace("case: id\n", "invalid_rows: skip\n").replace("cases.csv", "cases*.csv")
    Path("spec.yaml").write_text(text)
    assert mol("validate", "spec.yaml", "--dask", dask) == mol("validate", "spec.yaml")
    table.to_csv("cases2.csv", index=False)
    with pytest.raises(DataError, match="repeated-rows"):
        mol("validate", "spec.yaml", "--dask", dask)


@pytest.mark.parametrize("extra", ["", "split: {column: year, latest: 0.2}\n"])
def test_the_holdout_is_the_same(dask, extra):
    spec = load_spec(linked(extra=extra))
    with open_data(spec, dask) as data:
        ours, theirs = split_of(data)[0], split_of(InMemory(spec))[0]
    assert len(data._sample.whole.parts) > 1
    assert ours.test.keys.equals(theirs.test.keys)
    assert ours.train.keys.equals(theirs.train.keys)
    assert (ours.start, ours.warnings) == (theirs.start, theirs.warnings)


def many_categories(n, n_makes=400, start=0):
    rng = np.random.default_rng(start)
    make, x = rng.integers(n_makes, size=n), rng.normal(size=n)
    score = x / 2 + np.random.default_rng(9).normal(size=n_makes)[make] + rng.logistic(0, 0.3, n)
    table = pd.DataFrame({"id": start + np.arange(n), "a1": x, "a2": rng.normal(size=n)})
    table = table.assign(b1=rng.normal(size=n), kind=[f"m{i}" for i in make])
    return table.assign(grade=np.array(["low", "medium", "high"])[np.searchsorted([0, 1], score)])


def one_view(table, extra):
    path = Path(project(table, extra))
    text = path.read_text().replace("[a1, a2]}\n  b: {features: [b1, kind]}", "[a1, a2, kind]}")
    path.write_text(text)
    return str(path)


@pytest.mark.parametrize("base", ["sparse-linear", "kernel"])
def test_the_model_is_that_of_all_rows_even_if_a_worker_is_killed(dask, monkeypatch, base):
    monkeypatch.setenv("MOL_SAMPLE_CASES", "1500")
    monkeypatch.setenv("MOL_PARTITION_MB", "0.2")
    table = many_categories(12_000, 400 if base == "sparse-linear" else 30)
    spec, scores = load_spec(one_view(table, f"model: {{base: {base}}}\n")), []
    in_memory = InMemory(spec)
    whole, recipe = split_of(in_memory)
    with connected(dask) as cluster:
        data = Partitioned(spec, cluster)
        parts = split_of(data)[0]
        if base == "kernel":
            psutil.Process(min(cluster.client.run(os.getpid).values())).kill()
        models = [data.fit(parts, recipe, {}), in_memory.fit(whole, recipe, {})]
    if base == "kernel":  # the model of the sample alone
        models.append(in_memory.fit(parts, recipe, {}))
    for model in models:
        proba = model.assess(whole.test.cases).proba
        happened = whole.test.ranks[:, None] <= np.arange(3)
        scores.append(((proba.cumsum(axis=1) - happened) ** 2).sum(axis=1).mean())
    assert (parts.n_train, parts.n_test) == (whole.n_train, whole.n_test)
    assert scores[0] < 1.01 * scores[1]
    assert all(scores[0] < of_sample for of_sample in scores[2:])
    known = [set(model.encoders_["a"].types["kind"].names) for model in models]
    assert known[0] == known[1]


def test_context_is_learned_by_passes_from_findings_in_any_order(dask, monkeypatch):
    monkeypatch.setenv("MOL_SAMPLE_CASES", "300")
    monkeypatch.setenv("MOL_PARTITION_MB", "0.1")
    table = companions.strips(1_200).sample(frac=1, random_state=0)
    spec = load_spec(companions.project(table, "model: {base: sparse-linear, context: true}\n"))
    with open_data(spec, dask) as data:
        parts, recipe = split_of(data)
        model = data.fit(parts, recipe, {})
    cases, y = companions.as_cases(companions.strips(300, seed=1).drop(columns="ward"))
    errors = [
        np.mean((each.assess(cases).proba[:, 1] - y) ** 2) for each in (model, model.started_from)
    ]
    assert errors[0] < min(errors[1], 0.03)


def test_a_refit_repeats_the_scorers_that_all_cases_chose(dask, monkeypatch, caplog):
    monkeypatch.setenv("MOL_SAMPLE_CASES", "6000")
    monkeypatch.setenv("MOL_PARTITION_MB", "0.5")
    spec = load_spec(one_view(many_categories(30_000, 2_000), ""))
    with open_data(spec, dask) as data:
        parts, recipe = split_of(data)
        scored = data.fit(parts, recipe, {})
        with caplog.at_level(logging.INFO, "molcore"):
            caplog.clear()
            served, n_cases = data.refit(parts, recipe, scored)
    assert (served.scorers_, n_cases) == (scored.scorers_, 30_000)
    assert scored.scorers_ == {"a": "sparse linear"}
    steps = [line.message.strip() for line in caplog.records if line.name.startswith("molcore.")]
    assert steps == ["fitting the sparse linear scorer"]


def test_retraining_promotes_and_the_flow_grades_new_cases(dask, prefect_server, monkeypatch):
    from molcore_flows.flows import predict, retrain

    monkeypatch.setenv("MOL_SAMPLE_CASES", "5500")
    monkeypatch.setenv("MOL_PARTITION_MB", "0.3")
    extra = "model: {base: sparse-linear}\ndecide: {flag: {at_least: medium, miss_rate: 0.1}}\n"
    table = many_categories(16_000)
    first = retrain(one_view(table[:9_000], extra + "refit: false\n"), dask=dask)
    table.loc[15_950:, "grade"] = None
    second = retrain(spec := one_view(table, extra), dask=dask)
    assert (first["decision"], second["decision"]) == ("promoted", "promoted"), second["reason"]
    assert second["served_cases"] == sum(second["cases"].values()) == 15_950
    assert "sampled" in [warning.code for warning in second["warnings"]]
    (promise,) = second["promises"]
    assert 0.05 < promise["failures"] / promise["among"] < 0.15
    assert retrain(spec)["decision"] == "unchanged"
    assert len(load_model(second["model_uri"]).predict(table[:3])) == 3
    assert predict(spec, "grades.csv", dask=dask)["cases"] == 50


@pytest.mark.usefixtures("mlflow_store")
def test_a_sample_names_the_whole_holdout_and_compares_other_features(dask, monkeypatch):
    from molcore_flows.operations.training import retrain

    monkeypatch.setenv("MOL_SAMPLE_CASES", "500")
    spec = Path(project(wide_table(900), "model: {base: sparse-linear}\nrefit: false\n"))
    in_memory = retrain(spec)
    spec.write_text(spec.read_text().replace("a1, a2", "a2"))
    by_partition = retrain(spec, dask=dask)
    assert by_partition["holdout_id"] == in_memory["holdout_id"]
    assert (by_partition["decision"], "clearly worse" in by_partition["reason"]) == ("kept", True)


def test_a_method_that_cannot_be_partitioned_is_refused_by_name(dask):
    spec = load_spec(project(wide_table(50), "model: {method: la}\n"))
    with open_data(spec, dask) as data, pytest.raises(MolError, match="'la'") as error:
        split_of(data)
    assert error.value.code == "not-partitioned"


@pytest.mark.parametrize(("ending", "read"), [("csv", pd.read_csv), ("parquet", pd.read_parquet)])
def test_grades_are_the_same_and_in_the_same_order(dask, ending, read):
    spec = linked(extra="model: {base: sparse-linear}\nrefit: false\n")
    store_model(load_spec(spec), Path("model"))
    pipes = pd.read_csv("pipes1.csv", dtype=str)
    pipes.loc[17, "soil"] = "rock"  # so that one partition alone has the column `doubt`
    pipes.to_csv("pipes1.csv", index=False)
    results = [
        mol(
            "predict",
            spec,
            "--model",
            "model",
            "-o",
            f"{name}.{ending}",
            "--findings",
            f"{name}-findings.{ending}",
            *how,
        )
        for name, how in (("here", []), ("there", ["--dask", dask]))
    ]
    for name in (f".{ending}", f"-findings.{ending}"):
        pd.testing.assert_frame_equal(read(f"here{name}"), read(f"there{name}"))
    for grade, total in results[0]["totals"].items():
        assert results[1]["totals"][grade] == pytest.approx(total, abs=0.01)


def test_warnings_of_partitions_come_once_for_each_column(dask):
    spec = linked(extra="model: {base: sparse-linear}\nrefit: false\n")
    store_model(load_spec(spec), Path("model"))
    for name, separator in (("pipes1.csv", ","), ("pipes2.csv", ";")):
        pipes = pd.read_csv(name, dtype=str, sep=separator)
        pipes.loc[::20, "soil"] = "rock"
        pipes.to_csv(name, index=False)
    cracks = pd.read_parquet("cracks")
    cracks["kind"] = cracks["kind"].astype(str).mask(cracks.index % 40 == 0, "wide")
    shutil.rmtree("cracks")
    cracks.to_parquet("cracks", partition_cols=["kind"], index=False)
    result = mol("predict", spec, "--model", "model", "-o", "out.csv", "--dask", dask)
    pairs = zip(result["warning_codes"], result["warnings"], strict=True)
    new = [text for code, text in pairs if code == "new-category"]
    assert sorted("'soil'" in text for text in new) == [False, True]
    assert all(text.startswith("In one of") for text in new)


def test_data_is_read_from_an_s3_mock(dask, workers):
    import fsspec
    from distributed import Client
    from moto.server import ThreadedMotoServer

    def point(settings):
        fsspec.config.conf["s3"] = settings

    expected = mol("validate", linked())
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        point(settings := {"endpoint_url": url, "key": "dummy", "secret": "dummy"})
        with Client(workers, set_as_default=False) as client:
            client.wait_for_workers(2)
            client.run(point, settings)
        (store := fsspec.filesystem("s3")).mkdir("city")
        for name in ("pipes1.csv", "pipes2.csv", "cracks"):
            store.put(name, f"city/{name}", recursive=True)
        Path("s3.yaml").write_text(LINKED.replace("data: ", "data: s3://city/"))
        assert mol("validate", "s3.yaml", "--dask", dask) == mol("validate", "s3.yaml") == expected
    finally:
        server.stop()
        del fsspec.config.conf["s3"]


def test_one_partition_from_one_block_and_a_full_disk(dask, monkeypatch):
    monkeypatch.delenv("MOL_PARTITION_MB")
    spec = project(wide_table(100), "model: {base: sparse-linear}\nrefit: false\n")
    store_model(load_spec(spec), Path("model"))
    assert mol("validate", spec, "--dask", dask) == mol("validate", spec)
    with pytest.raises(Unavailable, match="disk is full"):
        mol("predict", spec, "--model", "model", "-o", "/dev/full", "--dask", dask)


def test_dask_knows_the_size_of_a_partition_and_so_can_spill_it(dask, monkeypatch):
    monkeypatch.setenv("MOL_PARTITION_MB", "1")
    with connected(dask) as cluster:
        spec = load_spec(one_view(many_categories(10_000), ""))
        (part,) = read_partitions(cluster, spec).parts
        part.result()
        (size,) = cluster.client.nbytes([part.key], summary=False).values()
    assert 10_000 * 2 * 8 < size < 10_000 * 200


def test_a_lost_scheduler_is_named():
    from dask import config
    from distributed import LocalCluster

    with (
        config.set({"distributed.comm.timeouts.connect": "1s"}),
        LocalCluster(n_workers=1, processes=False, protocol="tcp://", **LOOPBACK) as doomed,
    ):
        address, spec = doomed.scheduler_address, linked(60)
        with (  # noqa: PT012
            pytest.raises(Unavailable, match="scheduler was lost"),
            open_data(load_spec(spec), address) as lost,
        ):
            doomed.sync(doomed.scheduler.close)
            split_of(lost)
        with pytest.raises(Unavailable, match="No Dask scheduler answers"):
            mol("validate", spec, "--dask", address)


def test_data_that_cannot_fit_is_refused_before_it_is_read(monkeypatch):
    spec = linked()
    monkeypatch.setattr("molcore_flows._loading.memory_limit", lambda: 100_000)
    with pytest.raises(MolError, match="--dask local") as error:
        mol("validate", spec)
    assert error.value.code == "too-large"


def test_embeddings_are_computed_on_the_workers(dask):
    from molcore._encoding.cache import EmbeddingCache

    def embed(texts):
        return [[len(text), os.getpid() == here] for text in texts]

    texts, here = ["a" * n for n in range(99)], os.getpid()
    with connected(dask):
        found = np.array(list(EmbeddingCache("lengths", str.encode).embeddings(texts, embed)))
    assert found.tolist() == [[n, False] for n in range(99)]


def codes_of(*arguments):
    with pytest.raises(DataError) as error:
        mol(*arguments)
    return {(problem.file, problem.code) for problem in error.value.problems}


def test_a_small_file_is_compared_with_the_others_as_in_memory(dask, monkeypatch):
    monkeypatch.setenv("MOL_PARTITION_MB", "0.01")
    spec = linked()
    pipes = pd.read_csv("pipes1.csv", dtype=str)[:40]
    pipes.assign(pipe="x" + pipes["pipe"], soil="").to_csv("pipes3.csv", index=False)
    in_memory = codes_of("validate", spec)
    assert {("pipes3.csv", "missing-findings"), ("pipes3.csv", "column-empty")} <= in_memory
    assert codes_of("validate", spec, "--dask", dask) == in_memory


def test_what_one_cell_shows_holds_in_every_partition(dask, monkeypatch):
    """A date's order, a decimal comma, times as digits, a sparse column and a rare view."""
    monkeypatch.setenv("MOL_PARTITION_MB", "0.01")
    table = wide_table(500).assign(a1="1,234", a2="02/03/2024", b1="45", kind=None, of="other")
    table.loc[77, ["a1", "a2", "b1", "kind", "of"]] = ["1,5", "13/03/2024", "1430", "flat", "c"]
    view = "  c: {data: cases.csv, features: [b1], where: {of: c}}\n"
    spec = load_spec(project(table, view + "columns: {a2: date, b1: time}\n"))
    whole = load_dataset(spec)
    with open_data(spec, dask) as data:
        assert (data.digest, data.records.conventions) == (whole.digest, whole.conventions)


def test_a_relative_path_starts_from_the_folder_of_the_command(dask):
    spec = project(wide_table(100), "model: {base: sparse-linear}\nrefit: false\n")
    store_model(load_spec(spec), Path("model"))
    wide_table(30, seed=1, start=100).to_csv("new.csv", index=False)
    arguments = ["--model", "model", "--data", "new.csv", "-o", "out.csv", "--dask", dask]
    assert mol("predict", spec, *arguments)["cases"] == 30


def test_a_worker_of_another_version_is_refused_whenever_it_joins(dask, monkeypatch):
    with connected(dask) as cluster:
        monkeypatch.setattr(versions, "RUNNING", {"maxordinal": "9.9"})
        with pytest.raises(Unavailable, match="another version of maxordinal"):
            cluster.result(cluster.submit(os.getpid))
    with pytest.raises(Unavailable, match=r"worker tcp.* this command has 9\.9"):
        mol("validate", linked(60), "--dask", dask)


def test_a_run_ends_when_its_last_worker_is_lost(monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr("molcore_flows._partitions.cluster.RETURN_SECONDS", 0)
    with (
        LocalCluster(n_workers=1, processes=False, protocol="tcp://", **LOOPBACK) as doomed,
        open_data(load_spec(linked(60)), doomed.scheduler_address) as data,
    ):
        doomed.sync(doomed.workers[0].close)
        with pytest.raises(Unavailable, match="last Dask worker was lost"):
            data.survey()
