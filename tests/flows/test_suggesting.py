from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from molcore import Cases, MolError
from molcore_flows._experiments.curves import labels_saved
from molcore_flows._reviewing.choosing import pick
from molcore_flows.operations.experiments import simulate
from molcore_flows.operations.suggesting import suggest
from molcore_flows.operations.training import train
from molcore_schemas import Dataset, load_dataset, load_spec
from molcore_schemas.internal import in_holdout
from operating import mlflow_client, runs
from support import QUICK, project, wide_table

pytestmark = pytest.mark.usefixtures("mlflow_store")
TABLE = wide_table(400)


def fill(path):
    sheet = pd.read_csv(path, dtype=str)
    assert sheet["grade"].isna().all()
    sheet.assign(grade=sheet["id"].map(TABLE.set_index("id")["grade"])).to_csv(path, index=False)
    return sheet


def test_suggest_fill_in_train_and_suggest_again():
    spec = project(TABLE.assign(grade=None))
    original, holdout = (
        Path("cases.csv").read_bytes(),
        set(TABLE["id"][in_holdout(load_dataset(load_spec(spec)))]),
    )
    assert "diverse start" in suggest(spec, "one.csv", n=40)["model"]
    first = fill("one.csv")
    assert list(first) == ["id", "findings", "reason", "grade", "key"]
    with pytest.raises(MolError, match="has grades in it"):
        suggest(spec, "one.csv")

    Path(spec).write_text(Path(spec).read_text() + "worksheets: [one.csv]\n")
    trained = train(spec)
    assert trained["cases"]["train"] == 40
    assert "No holdout case is graded" in "".join(trained["warnings"])
    assert suggest(spec, "two.csv", n=30, show_guess=True)["model"] == trained["model_uri"]
    second = fill("two.csv")
    assert second["guess"].notna().all()
    picked = {*first["id"], *second["id"]}
    assert len(picked) == 70
    assert not picked & holdout

    suggest(spec, "test.csv", n=25, holdout=True)
    assert set(fill("test.csv")["id"]) <= holdout
    Path(spec).write_text(Path(spec).read_text().replace("one.csv", "one.csv, two.csv, test.csv"))
    assert train(spec)["cases"] == {"train": 70, "test": 25}
    assert Path("cases.csv").read_bytes() == original


def test_answers_about_findings_feed_back_into_training():
    table = TABLE.assign(grade=TABLE["grade"][:100])
    spec = project(table)
    before = train(spec)["cases"]["train"]
    result = suggest(spec, "sheet.csv", query="finding", budget=4, show_guess=True)
    assert (result["picks"], result["cost"]) == (8, 4)
    sheet = pd.read_csv("sheet.csv", dtype=str)
    sheet.assign(grade=sheet["guess"]).to_csv("sheet.csv", index=False)
    project(table, QUICK + "worksheets: [sheet.csv]")
    assert train(spec)["cases"]["train"] == before + sheet["id"].nunique()


def test_a_partly_graded_case_is_still_asked_about():
    floor = np.where(TABLE["grade"] == "high", "medium", None)
    table = TABLE.assign(grade=TABLE["grade"][:380], floor=floor)
    spec = project(table, QUICK + "at_least: floor")
    suggest(spec, "sheet.csv")
    open_cases = table[table["grade"].isna() & ~in_holdout(load_dataset(load_spec(spec)))]
    assert open_cases["floor"].notna().any()
    assert set(pd.read_csv("sheet.csv", dtype=str)["id"]) == set(open_cases["id"])


def test_the_simulation_logs_a_curve_for_each_strategy():
    result = simulate(project(TABLE), start=12, batch=30, labels=72, repeats=2)
    default, random = (result["strategies"][name] for name in ("default", "random"))
    assert result["sizes"] == (12, 42, 72)
    assert default["mean"][0] == random["mean"][0] > default["mean"][-1]
    assert default["interval"][-1][0] < default["mean"][-1] < default["interval"][-1][1]
    assert default["rps"]["mean"][0] == random["rps"]["mean"][0] > default["rps"]["mean"][-1]
    low, high = default["rps"]["labels_saved_interval"]
    assert -60 <= low <= default["rps"]["labels_saved"] <= high <= 60
    (child,) = runs("params.strategy = 'default'")
    assert [
        point.step for point in mlflow_client().get_metric_history(child.info.run_id, "mae")
    ] == [12, 42, 72]
    assert Path(result["plot"]).exists()


def test_labels_saved_are_counted_to_the_worse_of_the_two_last_scores():
    sizes, fast, slow = (10, 20, 30), [0.5, 0.3, 0.2], [0.5, 0.45, 0.4]
    assert labels_saved(sizes, fast, slow) == pytest.approx(15)
    assert labels_saved(sizes, slow, fast) == pytest.approx(-15)
    assert labels_saved(sizes, slow, slow) == 0


@pytest.mark.parametrize(("n_graded", "finds_it"), [(5, False), (25, True)])
def test_odd_cases_are_tried_once_the_usual_ones_have_all_had_one_grade(n_graded, finds_it):
    X = np.random.default_rng(0).normal(size=(200, 6))
    X[-1] = 9
    cases = Cases.from_wide(pd.DataFrame(X), {"v": list(range(6))})
    is_graded = np.arange(200) < n_graded
    dataset = Dataset.from_cases(cases, np.zeros(200, int), np.where(is_graded, 0, 1), [0, 1])
    picks = pick(None, dataset[~is_graded], dataset[is_graded], 15)
    assert (199 in set(picks["case"])) == finds_it
