"""A case gets one answer, be it in a file, a partition, a data frame or a request.

The specs and tables are simulated from seeds. MOL_TEST_SEEDS=200 tries that many.
"""

import datetime as dt
import json
import logging
import os
from pathlib import Path

import pandas as pd
import pytest

from generated import FIRST_DAY, Project, pick
from molcore.errors import collected_warnings
from molcore_flows import load_model
from molcore_flows._data import open_data
from molcore_flows._serving.grading import JSON, parsed
from molcore_flows.operations.grading import predict
from molcore_schemas import DataError, load_spec
from molcore_schemas.internal import sides
from support import SCALE, store_model

SEEDS = range(int(os.environ.get("MOL_TEST_SEEDS") or 4))
CHANCES = [f"p_{grade}" for grade in SCALE]


@pytest.fixture(scope="module")
def scheduler():
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=1,
        threads_per_worker=1,
        processes=False,
        dashboard_address="127.0.0.1:0",
        host="127.0.0.1",
        protocol="tcp://",
        silence_logs=logging.CRITICAL,
    ) as cluster:
        yield cluster.scheduler_address


def answer(grading, *arguments):
    """What is said of each case, with "" for nothing; or the codes and columns of a refusal."""
    try:
        with collected_warnings():
            table = grading(*arguments)
    except DataError as error:
        return {(problem.code, problem.column) for problem in error.problems}
    table = table.drop(columns="finding", errors="ignore").set_index("id")
    table = table.reindex(columns=sorted({*table, "doubt"}))
    numbers = table.columns.intersection([*CHANCES, "risk"])
    words = table.columns.difference(numbers)
    table[words] = table[words].astype(object).fillna("").astype(str)
    return table.astype(dict.fromkeys(numbers, float))


def of_files(files, dask=None):
    data = [path if name == "cases" else f"{name}={path}" for name, path in files.items()]
    predict(Path("spec.yaml"), output=Path("out.parquet"), model="model", data=data, dask=dask)
    return pd.read_parquet("out.parquet")


def of_frames(model, tables):
    frames = {name: pd.DataFrame(rows, columns=columns) for name, (columns, rows) in tables.items()}
    return model.predict(frames)


def of_request(model, cases):
    body = json.dumps({"cases": cases}, default=str).encode()
    reply = model.reply(model.reader.read(parsed(body, JSON, model.spec)))
    return pd.DataFrame(reply["predictions"])


def assert_same(ours, theirs, how):
    assert type(ours) is type(theirs), (how, ours, theirs)
    if isinstance(ours, set):
        assert ours == theirs, how
    else:
        pd.testing.assert_frame_equal(ours, theirs, atol=1e-6, check_index_type=False, obj=how)


def marks(row):
    return set(filter(None, row["doubt"].split("; ")))


def assert_a_batch_only_adds_marks(model, cases, in_batch):
    marked = [case for case in cases if in_batch.loc[case["id"], "doubt"]]
    for case in [*cases[:3], *marked[:3]]:
        alone = answer(of_request, model, [case]).iloc[0]
        among = in_batch.loc[case["id"]]
        assert list(alone[CHANCES]) == pytest.approx(list(among[CHANCES]), abs=1e-6, nan_ok=True)
        assert marks(alone) <= marks(among)
        is_withheld_by_batch = not among["grade"] and marks(among) > marks(alone)
        assert among["grade"] == alone["grade"] or is_withheld_by_batch


def in_several_partitions(monkeypatch, files):
    n_bytes = sum(Path(path).stat().st_size for path in files.values())
    monkeypatch.setenv("MOL_PARTITION_MB", str(min(n_bytes / 2, 6_000) / 2**20))


@pytest.mark.parametrize("seed", SEEDS)
def test_files_partitions_frames_and_requests_give_one_answer(seed, scheduler, monkeypatch):
    project = Project(seed)
    rng = project.rng
    group = pick(rng, [None, "place"])
    files = project.write("old", project.tables(project.cases(200, "t"), "place", "grade"))
    settings = {"base": "sparse-linear", "context": seed % 2 == 1}
    store_model(load_spec(project.write_spec(files, group=group, model=settings)), Path("model"))
    model = load_model("model")

    cases = project.cases(pick(rng, [12, 100, 100]), "n", proves=pick(rng, [True, False]))
    project.add_odd_values(cases)
    if rng.random() < 0.3:
        project.add_a_mishap(cases[pick(rng, [0, len(cases) // 2]) :])
    project.add_proofs(cases)
    tables = project.tables(cases, "place")
    files = project.write("new", tables)
    in_several_partitions(monkeypatch, files)

    in_memory = answer(of_files, files)
    assert_same(answer(of_files, files, scheduler), in_memory, "by partition")
    assert_same(answer(of_frames, model, tables), in_memory, "as frames")
    assert_same(answer(of_request, model, cases), in_memory, "as a request")
    if isinstance(in_memory, pd.DataFrame):
        assert_a_batch_only_adds_marks(model, cases, in_memory)


def as_read(spec, dask):
    """What training would get of the data, or the codes and columns of a refusal."""
    try:
        with open_data(spec, dask) as data:
            records = data.records
            holdout = list(records.keys[sides(records).test])
            return records.kinds, data.digest, holdout, records.n_skipped_cases
    except DataError as error:
        return {(problem.code, problem.column) for problem in error.problems}


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_partitions_read_the_training_data_as_memory_does(seed, scheduler, monkeypatch):
    project = Project(1_000 + seed)
    rng = project.rng
    exports = []
    for year, n_cases in enumerate([120, pick(rng, [3, 40])]):
        cases = project.cases(n_cases, f"y{year}-", proves=pick(rng, [True, False]))
        project.add_proofs(cases)
        for case in cases:
            case |= {"site": pick(rng, ["", "0"]) + str(rng.integers(30)), "year": year}
            case |= {"kept": pick(rng, ["yes", "yes", "no"])}
        if rng.random() < 0.3:
            pick(rng, cases)["grade"] = "no grade"
        tables = project.tables(cases, "site", "year", "kept", "grade")
        exports.append(project.write(f"year{year}", tables))
    files = {name: [export[name] for export in exports] for name in exports[0]}
    keys = {
        "group": pick(rng, [None, "site"]),
        "where": pick(rng, [None, {"kept": "yes"}]),
        "invalid_rows": pick(rng, [None, "skip"]),
        "split": pick(rng, [None, None, {"column": "year", "from": 1}]),
        "case": "id" if project.long else pick(rng, [None, "id"]),
    }
    spec = load_spec(project.write_spec(files, **keys))
    in_several_partitions(monkeypatch, exports[0])
    assert as_read(spec, scheduler) == as_read(spec, None)


@pytest.mark.parametrize("seed", SEEDS[::4])
def test_a_history_gives_one_answer_in_files_and_in_a_request(seed):
    project = Project(2_000 + seed)
    rng = project.rng
    visits = project.cases(200, "t")
    for visit in visits:  # some sites have two on one day
        day = FIRST_DAY + dt.timedelta(int(10 * rng.integers(30)))
        visit |= {"site": f"s{rng.integers(25)}", "day": day}
    files = project.write("old", project.tables(visits, "site", "day", "grade"))
    reach = ["2 cases", "60 days", "all"][seed % 3]
    spec = project.write_spec(files, earlier=reach, history={"of": "site", "at": "day"})
    store_model(load_spec(spec), Path("model"))

    planned = []
    for number, case in enumerate(project.cases(26, "n")):  # the last site is a new one
        known = {column: case[column] for column in ["id", *project.shared]}
        known |= {"site": f"s{number}", "day": FIRST_DAY + dt.timedelta(310)}
        planned.append(known | {"history": [v for v in visits if v["site"] == known["site"]]})
    columns = ["id", "site", "day", *project.shared]
    in_files = answer(of_files, project.write("new", {"cases": (columns, planned)}))
    assert_same(answer(of_request, load_model("model"), planned), in_files, "as a request")
