import shutil
from pathlib import Path

import numpy as np
import psutil
import pytest
from scipy import stats

from molcore.evaluation import Estimate
from molcore_flows._experiments import table_one
from molcore_flows._experiments.experiment import Outcome
from molcore_flows._experiments.sources import stand_ins
from molcore_flows._experiments.table_one import PaperRow, check_findings
from molcore_flows.operations.experiments import reproduce
from operating import runs
from support import all_ended, eventually, mol, project, running, wide_table


def scores(result):
    return {row["method"]: row["scores"] for row in result["methods"]}


@pytest.mark.usefixtures("prefect_server")
def test_a_killed_comparison_resumes_and_dask_gives_the_same_numbers():
    options = "--methods", "joint:auto,la,cd", "--bases", "kdlor", "--repeats", 4
    command = "compare", project(wide_table(160)), *options
    with running(*command, LOKY_MAX_CPU_COUNT=2) as process:
        eventually(lambda: len(list(Path(".mol/cells").glob("[!.]*"))) >= 2)
        workers = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    assert all_ended(workers)
    done = {path: path.stat().st_mtime_ns for path in Path(".mol/cells").glob("[!.]*")}
    resumed = mol(*command)
    assert resumed["cells"] == {"reused": len(done), "computed": 8 - len(done)}
    assert len(done) < 8
    assert all(path.stat().st_mtime_ns == time for path, time in done.items())
    assert "MOL.CD needs a base" in resumed["failed"]["cd:kdlor"]
    assert Path(resumed["plot"]).read_bytes().startswith(b"\x89PNG")

    parent = f"tags.mlflow.parentRunId = '{resumed['run_id']}'"
    children = {r.info.run_name: r for r in runs(parent)}
    assert children["cd:kdlor"].info.status == "FAILED"
    mae = np.mean(scores(resumed)["joint:auto"])
    assert children["joint:auto"].data.metrics["mae"] == pytest.approx(mae)

    shutil.rmtree(".mol/cells")
    on_dask = mol(*command, "--dask", "local")
    assert on_dask["cells"]["computed"] == 8
    assert scores(on_dask) == scores(resumed)


def test_the_tests_agree_with_scipy_and_with_nadeau_and_bengio():
    first, second = np.random.default_rng(0).normal(size=(2, 15))
    oracle = stats.ttest_rel(first, second)
    plain, corrected = (Estimate.of_repeats(first - second, overlap) for overlap in (0, 1 / 3))
    assert plain.p_value == pytest.approx(oracle.pvalue)
    assert plain.interval == pytest.approx(tuple(oracle.confidence_interval()))
    assert corrected.p_value == pytest.approx(
        2 * stats.t.sf(abs(oracle.statistic) / np.sqrt(1 + 15 / 3), 14)
    )
    copies = Estimate.of_cases(np.repeat(first, 4), np.repeat(np.arange(15), 4))
    assert copies.error == pytest.approx(stats.sem(first))


def test_the_papers_findings_are_judged_by_significance():
    noise = np.random.default_rng(0).normal(0, 0.001, 10)

    def holds(means):
        cells = {
            name: Outcome(name, [{"losses": {"mae": mean + e}} for e in np.roll(noise, i)])
            for i, (name, mean) in enumerate(zip(table_one.COLUMNS, means, strict=True))
        }
        return [
            finding["holds"]
            for finding in check_findings([PaperRow("r", "synthetic", None, (), cells)])
        ]

    assert holds([0.8, 0.9, 0.5, 0.4, 0.3, 0.3, 0.2, 0.2]) == [True] * 6
    assert holds([0.1, 0.2, 0.5, 0.3, 0.4, 0.4, 0.6, 0.6]) == [False] * 6


@pytest.mark.usefixtures("mlflow_store")
def test_reproduce_writes_the_page(monkeypatch):
    rows = table_one.table_rows(None, quick=True)
    assert len(rows) == 8
    monkeypatch.setattr(table_one, "table_rows", lambda *_: rows[:1])
    for column in set(table_one.SETTINGS) - {"CD replication"}:  # tuning one column is enough
        untuned = table_one.SETTINGS[column].model_copy(update={"tune": False})
        monkeypatch.setitem(table_one.SETTINGS, column, untuned)
    result = reproduce("table.md", quick=True)
    assert not result["failed"]
    ours = result["table"]["H2,5H2,5 10%"]["CD replication"]
    assert ours < 0.22
    assert f"| {ours:.3f} (0.189) \N{MULTIPLICATION SIGN}2 |" in Path("table.md").read_text("utf-8")


def test_the_stand_in_has_two_or_four_views_and_is_split_by_patient(public_data):
    for source, n_views in zip(stand_ins(public_data).values(), (2, 4), strict=True):
        train, test = source.split(0)
        assert len(train.cases.views) == n_views
        assert not set(train.cases.groups) & set(test.cases.groups)
        assert len(test) / (len(train) + len(test)) == pytest.approx(0.25, abs=0.01)
