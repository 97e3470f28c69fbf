"""New cases are refused, marked or graded, the same way from files and from Python."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from molcore import MolError
from molcore_flows import load_model
from molcore_flows._loading import open_spec
from molcore_flows._training.new_data import NewData
from molcore_schemas import DataError, load_dataset, load_spec
from support import QUICK, mol, project, store_model, wide_table

KEYS = QUICK + "decide: {flag: {at_least: high, miss_rate: 0.2}, range: {coverage: 0.8}}\n"
pytestmark = pytest.mark.filterwarnings("ignore::molcore.MolWarning")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    store_model(load_spec(project(wide_table(400), KEYS, folder)), folder / "model")
    return folder / "model"


def predicted(stored, new, *options):
    spec = project(pd.concat([wide_table(400), new.assign(grade=None)]), KEYS)
    result = mol("predict", spec, "--model", stored, "-o", "out.csv", *options)
    return result, pd.read_csv("out.csv")[400:].reset_index(drop=True)


NEW = wide_table(60, seed=1, start=400)
IN_MILLIMETRES = NEW.assign(a1=NEW["a1"] * 1000)


def test_new_cases_in_another_unit_are_refused_among_many_old_ones_until_accepted(stored):
    with pytest.raises(DataError, match=r"the new cases, column 'a1'.*\[unit-change\]"):
        predicted(stored, IN_MILLIMETRES)
    assert not Path("out.csv").exists()
    assert predicted(stored, IN_MILLIMETRES, "--accept", "unit-change:a1")[0]["cases"] == 460
    with pytest.raises(DataError, match="unit-change:a1"):
        load_model(stored).predict(IN_MILLIMETRES)
    assert len(load_model(stored, accept=["unit-change"]).predict(IN_MILLIMETRES)) == 60


def test_cases_that_were_left_ungraded_for_lack_of_values_are_marked_and_not_refused():
    lacking = NEW.dropna().assign(grade=None, b1=np.nan, kind=None)
    store_model(load_spec(project(pd.concat([wide_table(400), lacking]), KEYS)), Path("model"))
    graded = predicted("model", lacking)[1]
    assert set(graded["doubt"]) == {"column-empty:b1; column-empty:kind"}
    assert set(graded["grade"].dropna()) <= {"high"}


def test_retraining_refuses_newly_graded_cases_in_another_unit(stored):
    champion, old = load_model(stored).bundle, wide_table(400)
    mixed = load_dataset(load_spec(project(pd.concat([old, IN_MILLIMETRES]))))
    with pytest.raises(DataError, match="unit-change"):
        NewData(mixed, champion).refuse_other_recording()
    converted = pd.concat([old, NEW]).assign(a1=lambda table: table["a1"] * 1000)
    NewData(load_dataset(load_spec(project(converted))), champion).refuse_other_recording()


def test_in_a_small_batch_the_cases_are_marked_and_none_looks_safe(stored):
    few = NEW.dropna()[:12].assign(a1=lambda table: table["a1"] / 1000)
    graded = load_model(stored).predict(few)
    assert set(graded["doubt"]) == {"unit-change:a1"}
    assert set(graded["grade"].dropna()) <= {"high"}
    assert (graded["flag"].all(), set(graded["high"])) == (True, {"high"})


def test_an_unseen_category_costs_the_grade_only_where_it_could_raise_it(stored):
    new = NEW.copy()
    new.loc[[0, 1], ["a1", "a2", "b1", "kind"]] = [[-2, 0, -2, "oval"], [-2, 0, -0.15, "oval"]]
    result, graded = predicted(stored, new)
    assert graded["doubt"].dropna().to_dict() == dict.fromkeys([0, 1], "new-category:kind")
    assert graded["grade"][:2].fillna("none").tolist() == ["low", "none"]
    assert (result["graded"], "grade-withheld" in result["warning_codes"]) == (459, True)
    assert "doubt" not in predicted(stored, new, "--accept", "new-category:kind")[1]


def test_totals_are_the_sums_of_the_chances(stored):
    result = predicted(stored, NEW)[0]
    chances, total = pd.read_csv("out.csv")["p_high"], result["totals"]["high"]
    assert total["expected"] == pytest.approx(chances.sum(), abs=1e-3)
    assert (total["low"], total["high"]) == (None, None), "this model was never scored"


def test_a_value_for_every_case_gives_the_grades_and_totals_of_such_a_file(stored):
    table = wide_table(400)
    options = "--model", stored, "-o", "out.csv"
    supposed = mol("predict", project(table, KEYS), *options, "--set", "kind=flat")
    grades = pd.read_csv("out.csv")
    flat = table.assign(kind="flat")
    of_file = mol("predict", project(flat, KEYS), *options, "--accept", "stuck-value:kind")
    assert of_file["totals"] == supposed["totals"]
    assert grades.equals(pd.read_csv("out.csv"))
    assert supposed["totals"]["high"]["expected"] > supposed["totals_before"]["high"]["expected"]
    assert "does not show what the change would cause" in supposed["caution"]


def test_a_name_belongs_to_the_spec_that_trained_under_it():
    first = Path(project(wide_table(30)))
    open_spec(first, to_train=True)
    Path("south").mkdir()
    copy = project(wide_table(30), folder=Path("south"))
    open_spec(copy)
    project(wide_table(30, seed=1), folder=Path("south"))
    with pytest.raises(MolError, match="a `name` of its own") as refusal:
        open_spec(copy)
    assert refusal.value.code == "shared-name"
    first.unlink()
    open_spec(copy)
