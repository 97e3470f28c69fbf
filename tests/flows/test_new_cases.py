"""New cases are refused, marked or graded, the same way from files and from Python."""

import shutil
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from molcore import MolError
from molcore_flows import load_model
from molcore_flows._grading import batches
from molcore_flows._grading.checks import grade
from molcore_flows._grading.model import Model
from molcore_flows._loading import open_spec
from molcore_flows._models.registry import ModelRegistry
from molcore_flows._runtime.tracking import Tracker
from molcore_flows._training.new_data import NewData
from molcore_flows._training.readings import Reading
from molcore_flows.operations.grading import predict_new
from molcore_flows.operations.training import train
from molcore_schemas import DataError, Dataset, load_dataset, load_spec
from support import QUICK, ROOT, mol, project, store_model, wide_table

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
        NewData(Reading.of(champion, mixed)).refuse_other_recording()
    converted = pd.concat([old, NEW]).assign(a1=lambda table: table["a1"] * 1000)
    NewData(
        Reading.of(champion, load_dataset(load_spec(project(converted))))
    ).refuse_other_recording()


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


def test_a_grade_is_withheld_only_where_a_plausible_value_would_raise_it(stored):
    new = wide_table(300, seed=2).dropna().reset_index(drop=True)
    hit = new.index % 3 == 0
    graded = load_model(stored).predict(new.assign(a2=new["a2"].mask(hit, 0.0)))
    assert (graded["doubt"] == "stuck-value:a2").tolist() == hit.tolist()
    kept = hit & graded["grade"].notna() & (graded["grade"] != "high")
    assert 0 < kept.sum() < hit.sum()
    assert graded["grade"][kept].equals(load_model(stored).predict(new)["grade"][kept])


def test_a_verdict_on_the_witnesses_of_parts_is_that_on_the_whole(stored, monkeypatch):
    monkeypatch.setattr(batches, "MOST_WITNESSES", 100)
    table = wide_table(600, seed=3, start=400)
    table.loc[::4, "a1"] *= 1000
    bundle, whole = load_model(stored).bundle, load_dataset(load_spec(project(table)))
    parts = [whole[np.arange(start, start + 200)] for start in (400, 0, 200)]
    gathered = Dataset.concat([batches.witnesses(bundle, part) for part in parts])
    verdict = batches.judge(bundle, gathered)
    by_part = [grade(bundle, part, verdict=verdict).assessment.cases for part in parts]
    at_once = grade(bundle, whole).assessment.cases
    assert "unit-change:a1" in "".join(at_once["doubt"].dropna())
    assert pd.concat(by_part).sort_values("id", ignore_index=True).equals(at_once)


def test_a_sound_file_neither_hides_a_broken_one_nor_shares_its_doubt(stored):
    sound, broken = (wide_table(200, seed, start=1000 * seed) for seed in (1, 2))
    sound.to_csv("1.csv", index=False)
    broken.replace("flat", "round").to_csv("2.csv", index=False)
    files = "--data", "1.csv", "--data", "2.csv"
    mol("predict", project(wide_table(400), KEYS), "--model", stored, *files, "-o", "out.csv")
    doubted = pd.read_csv("out.csv")["doubt"] == "stuck-value:kind"
    assert doubted.tolist() == [False] * 200 + broken["kind"].notna().tolist()


@pytest.mark.parametrize("as_given", [lambda table: table, lambda table: table.to_dict("records")])
def test_the_groups_of_a_frame_or_a_request_count_as_those_of_a_file(stored, as_given):
    bundle = load_model(stored).bundle
    reader = Model(replace(bundle, spec=bundle.spec.replace(group="site"))).reader
    table = NEW.assign(site=["north", "North", "south"] * 20)
    assert reader.read(as_given(table)).group_codes.tolist() == [0, 0, 1] * 20
    for lacking in (NEW, table.assign(site=table["site"].mask(table.index == 3))):
        assert reader.read(as_given(lacking)).cases.groups is None


def test_cases_without_any_finding_refuse_a_batch_only_if_all_are_such(stored):
    model, features = load_model(stored), ["a1", "a2", "b1", "kind"]
    new = wide_table(200, seed=5)
    new.loc[20:, features] = np.nan
    assert model.predict(new)["grade"].notna().tolist() == [True] * 20 + [False] * 180
    with pytest.raises(DataError, match="column-empty"):
        model.predict(new[20:])


def test_a_model_of_format_3_still_refuses_what_it_refused():
    model = load_model(ROOT / "tests/format-3/plain/flat")
    new = wide_table(200, seed=4).drop(columns="grade")
    assert model.predict(new)["grade"].notna().all()
    for code, broken in {
        "unit-change": new.assign(a1=new["a1"] * 1000),
        "column-empty": new.assign(a2=np.nan),
        "category-replaced": new.replace("flat", "level"),
    }.items():
        with pytest.raises(DataError) as refusal:
            model.predict(broken)
        assert refusal.value.code == code


@pytest.mark.usefixtures("mlflow_store")
def test_a_doubt_lasts_until_it_is_accepted_or_a_model_has_learned_from_such_cases():
    old = wide_table(300)
    tiny = wide_table(160, seed=1, start=1000).dropna().assign(a1=lambda table: table["a1"] / 1000)
    few = tiny[:12].assign(grade=None)

    def night(*tables, **options):
        spec = project(pd.concat([old, *tables]))
        train(Path(spec), **options)
        ModelRegistry(Tracker(), "wide").promote(next(versions), {})
        return regraded()

    def regraded(output="out.csv", **options):
        predict_new(Path("spec.yaml"), Path(output), **options)
        return pd.read_csv(output, dtype=str).set_index("id").loc[few["id"], "grade"]

    versions = count(1)
    first = night(few)
    assert first.isna().sum() > 6
    shutil.copy("out.csv", "accepted.csv")
    assert regraded("accepted.csv", accept=["unit-change:a1"]).notna().all()

    # Alone among the next night's cases, each of them would look sound.
    gone = few["id"][first.isna().to_numpy()][2:]
    sound = wide_table(100, seed=2, start=2000)
    assert night(few[~few["id"].isin(gone)], sound).equals(first)
    assert night(few, tiny[12:], accept=["unit-change"]).notna().all()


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
