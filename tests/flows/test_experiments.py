"""Runs and specs that can be told apart, and scored on the same cases. All data is simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kitchens
from molcore import MolError
from molcore_flows._description import parameters_of
from molcore_flows._experiments.comparison import tested_cases as cases_tested_by
from molcore_flows._experiments.entries import contenders_by_spec, entries_of, specs_by_name
from molcore_flows._experiments.splits import splits_for
from molcore_flows._runtime.labels import Labels
from molcore_flows._runtime.tracking import Tracker
from molcore_flows.operations.experiments import compare
from molcore_flows.operations.training import retrain, train
from molcore_schemas import load_dataset, load_spec
from molcore_schemas.internal import grade_hashes, holdout_id
from operating import mlflow_client, runs
from support import SPEC, mol, project, wide_table

LINEAR = "model: {base: sparse-linear}\n"
TABLE = wide_table(400)


def variant(name, old="", new="", extra=""):
    """A copy of the usual spec, with one change."""
    Path(name).write_text((SPEC + LINEAR).replace(old, new) + extra)
    return name


@pytest.fixture(autouse=True)
def cases(own_folder):
    TABLE.to_csv("cases.csv", index=False)


@pytest.mark.usefixtures("mlflow_store")
def test_runs_say_what_they_tried_and_on_which_cases_they_were_scored():
    first = train(variant("all.yaml"), run_name="all of them", tag=["idea=a=b", "by = team"])
    second = retrain(variant("fewer.yaml", "b1, kind", "b1"), tag=["idea=no kind"])
    third = train(variant("other.yaml", extra="holdout: 0.3\n"))
    one, two, three = (mlflow_client().get_run(each["run_id"]) for each in (first, second, third))

    assert (one.info.run_name, one.data.tags["version"]) == ("all of them", "1")
    assert (one.data.tags["idea"], one.data.tags["by"]) == ("a=b", "team")
    assert (two.info.run_name, two.data.tags["idea"]) == (
        "retrain joint:sparse-linear, version 2",
        "no kind",
    )
    assert one.data.params.items() - two.data.params.items() >= {
        ("feature kind", "category, in b"),
        ("views.b.features", "[b1, kind]"),
        ("n_features", "4"),
        ("spec", "all.yaml"),
    }
    ids = [run.data.params["holdout_id"] for run in (one, two, three)]
    assert ids[0] == ids[1] == first["holdout_id"] != ids[2]
    assert {(each.dataset.name, each.dataset.digest) for each in one.inputs.dataset_inputs} == {
        ("wide", one.data.params["digest"]),
        ("holdout", ids[0]),
    }
    assert str(Path.cwd()) not in str([one.data.params, one.inputs.to_dictionary()])
    assert "removed 'kind'" in second["reason"]
    assert second["tests"][0]["rival"] == pytest.approx(first["metrics"]["mae"])


@pytest.mark.usefixtures("mlflow_store")
def test_a_run_that_fails_keeps_its_name_and_tags():
    TABLE.replace("high", "hgih").to_csv("cases.csv", index=False)
    with pytest.raises(MolError, match="hgih"):
        retrain(variant("all.yaml"), run_name="night", tag=["job=7"])
    (run,) = runs()
    assert (run.info.status, run.info.run_name, run.data.tags["job"]) == ("FAILED", "night", "7")


@pytest.mark.parametrize(
    ("tags", "words"),
    [
        (["idea"], "KEY=VALUE"),
        (["=x"], "a key has"),
        (["a(b)=x"], "a key has"),
        (["a/../b=x"], "a key has"),
        (["decision=promoted"], "sets that tag"),
        (["mlflow.parentRunId=1"], "sets that tag"),
        (["a=1", "a=2"], "two values"),
        (["a=" + "x" * 5000], "at most"),
    ],
)
def test_a_tag_that_mlflow_could_not_keep_is_refused_at_once(tags, words):
    with pytest.raises(MolError, match=words):
        Labels.of(None, tags)


def test_every_key_that_differs_from_its_default_is_a_parameter_and_no_other():
    Path("sheet.csv").write_text("id,grade\n")
    extra = (
        "columns: {a1: {direction: up}, kind: {map: {round: r, flat: f}}}\nseed: 0\nrefit: false\n"
        "decide: {flag: {at_least: high, miss_rate: 0.2}}\nworksheets: [sheet.csv]\n"
    )
    parameters = parameters_of(load_dataset(load_spec(variant("all.yaml", extra=extra))))
    assert parameters.items() >= {
        ("views", "a, b"),
        ("data", "[cases.csv]"),
        ("model.base", "sparse-linear"),
        ("columns.a1.direction", "up"),
        ("columns.kind.map", "{round: r, flat: f}"),
        ("decide.flag.miss_rate", 0.2),
        ("refit", False),
        ("worksheets", "[sheet.csv]"),
    }
    assert not {"seed", "model.method", "holdout", "missing"} & set(parameters)


def test_no_parameter_names_a_folder_of_this_machine():
    Path("models/small").mkdir(parents=True)
    Path("book.csv").write_text("code,meaning\nround,r\nflat,f\n")
    TABLE.assign(note="a crack").to_csv("cases.csv", index=False)
    here = Path.cwd()
    extra = (
        "columns:\n  note: {type: text, encoder: models/small}\n"
        f"  kind: {{map: {here}/book.csv}}\n"
        f"files: {{{here}/cases.csv: {{missing: [NA]}}}}\n"
    )
    spec = load_spec(variant("all.yaml", "kind]", "kind, note]", extra))
    parameters = parameters_of(load_dataset(spec))
    assert str(here) not in str(parameters)
    assert parameters["feature note"] == "text by models/small, in b"
    assert [key for key in parameters if key.startswith("files")] == ["files.cases.csv.missing"]


@pytest.mark.usefixtures("mlflow_store")
def test_long_values_that_differ_only_at_their_ends_stay_different():
    with Tracker().run("wide", "train") as run:
        run.log({"one": "x" * 9000 + "a", "other": "x" * 9000 + "b"})
    assert len(set(runs()[0].data.params.values())) == 2


def test_a_holdouts_id_follows_its_cases_and_grades_but_not_their_order_or_features():
    def id_of(table, *change):
        table.to_csv("cases.csv", index=False)
        return holdout_id(grade_hashes(load_dataset(load_spec(variant("s.yaml", *change)))))

    usual = id_of(TABLE)
    assert id_of(TABLE[::-1]) == id_of(TABLE, "a1, a2", "a1") == usual
    swapped = TABLE.assign(grade=np.roll(TABLE["grade"], 1))
    assert len({usual, id_of(TABLE[1:]), id_of(swapped)}) == 3


def entries(*paths, repeats=4, test_share=0.25):
    specs = specs_by_name(paths, None)
    splits = splits_for(next(iter(specs.values())), test_share, repeats)
    return entries_of(specs, contenders_by_spec(specs, [], []), splits)


def test_specs_are_tested_on_the_cases_that_all_have_and_train_on_their_own():
    table = TABLE.assign(site=np.arange(400) // 4)
    table.to_csv("cases.csv", index=False)
    pd.concat([wide_table(100, 1, 400).assign(site=range(100)), table[::-1]]).to_csv("more.csv")
    only_a = "  b: {features: [b1, kind]}\n", ""
    changes = {"all.yaml": (), "a.yaml": only_a, "more.yaml": ("cases.csv", "more.csv")}
    found, warnings = entries(
        *(variant(name, *change, extra="group: site\n") for name, change in changes.items())
    )
    assert f"Only the {TABLE['a1'].count()} cases" in warnings[0]
    tested = []
    for repeat in range(4):
        splits = [entry.source.split(repeat) for entry in found]
        (keys,) = {frozenset(test.keys) for _, test in splits}
        tested.append(keys)
        assert all(set(one.cases.groups).isdisjoint(other.cases.groups) for one, other in splits)
        assert len(splits[1][0]) < len(splits[0][0]) < len(splits[2][0])
    assert len(set(tested)) == 4


@pytest.mark.parametrize("n_days", [400, 20, 2])
def test_under_split_each_period_is_tested_after_earlier_cases_alone(n_days):
    days = np.random.default_rng(0).permutation(400) % n_days
    TABLE.assign(day=days).to_csv("cases.csv", index=False)
    (entry,), _ = entries(variant("s.yaml", extra="split: {column: day, latest: 0.2}\n"))
    splits = [entry.source.split(repeat) for repeat in range(4)]
    for earlier, test in splits:
        assert len(test) == 25
        assert len(earlier) == (days < test.periods.min()).sum() > 0
    tested = TABLE["id"].isin(np.concatenate([test.keys for _, test in splits]))
    assert tested.sum() == 100
    assert days[tested].min() >= days[~tested].max()


@pytest.mark.parametrize("n_sites", [8, 200])
def test_splits_in_time_keep_each_group_on_one_side(n_sites):
    TABLE.assign(day=range(400), site=np.arange(400) % n_sites).to_csv("cases.csv", index=False)
    extra = "group: site\nsplit: {column: day, latest: 0.2}\n"
    (entry,), _ = entries(variant("s.yaml", extra=extra))
    for earlier, test in map(entry.source.split, range(4)):
        assert set(earlier.cases.groups).isdisjoint(test.cases.groups)
        assert (earlier.periods.max() < test.periods.min(), len(earlier) > 200) == (True, True)


def test_a_forecast_is_never_tested_on_a_case_before_one_that_it_learned_from():
    (entry,), _ = entries(kitchens.project(*kitchens.simulated(n_kitchens=20, n_visits=200)))
    for earlier, test in map(entry.source.split, range(4)):
        assert earlier.periods.max() < test.periods.min()


def test_too_few_late_cases_are_refused_once():
    TABLE.assign(day=1).to_csv("cases.csv", index=False)
    (entry,), _ = entries(variant("s.yaml", extra="split: {column: day, latest: 0.2}\n"))
    with pytest.raises(MolError, match="late enough"):
        cases_tested_by(entry.source, 4)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (("high]", "high, dire]"), "agree on `scale`"),
        (("case: id\n", "case: id\ngroup: id\n"), "agree on `group`"),
        (("case: id\n", "case: id\nsplit: {column: a1, latest: 0.2}\n"), "column of `split`"),
        (("label: grade", "label: guess"), "give other grades to"),
        (("cases.csv", "others.csv"), "no graded case in common"),
    ],
)
def test_specs_that_ask_another_question_are_refused(change, words):
    TABLE.assign(guess=np.roll(TABLE["grade"], 1)).to_csv("cases.csv", index=False)
    wide_table(50, start=400).to_csv("others.csv", index=False)
    with pytest.raises(MolError, match=words):
        entries(variant("all.yaml"), variant("other.yaml", *change))


def test_a_grade_that_one_spec_knows_only_in_part_is_no_other_grade():
    is_odd = np.arange(400) % 2 > 0
    table = TABLE.assign(some=TABLE["grade"].where(is_odd), least=TABLE["grade"].mask(is_odd))
    table.to_csv("cases.csv", index=False)
    partly = variant("partly.yaml", "label: grade", "label: some\nat_least: least")
    found, _ = entries(variant("all.yaml"), partly)
    one, other = (entry.source.split(0)[1] for entry in found)
    assert list(one.keys) == list(other.keys)


def test_without_ids_the_rows_of_other_files_must_be_the_same_cases():
    rare = TABLE.assign(grade=np.where(TABLE["a1"] > 2.1, "high", "low"))
    rare.to_csv("cases.csv", index=False)
    rare[::-1].to_csv("sorted.csv", index=False)
    rare.assign(more=1).to_csv("wider.csv", index=False)
    usual, resorted, wider = (
        variant(f"{name}.yaml", "cases.csv\ncase: id", f"{name}.csv")
        for name in ("cases", "sorted", "wider")
    )
    assert entries(usual, wider)[1] == []
    with pytest.raises(MolError, match="Name the id columns"):
        entries(usual, resorted)


@pytest.mark.usefixtures("prefect_server")
def test_the_command_ranks_specs_with_paired_tests_and_a_run_for_each():
    specs = variant("fewer.yaml", "a1, a2", "a2"), variant("all.yaml")
    alone = compare(specs[1], methods=["joint"], repeats=3)["methods"][0]
    result = mol("compare", *specs, "--repeats", 3, "--run-name", "a1", "--tag", "idea=a1")
    best, worst = result["methods"]
    assert (best["spec"], worst["spec"]) == ("all.yaml", "fewer.yaml")
    assert best["scores"] == alone["scores"]
    (test,) = result["tests"]
    assert test["p"] == pytest.approx(stats.ttest_rel(best["scores"], worst["scores"]).pvalue)
    assert test["p"] < test["p_corrected"]

    children = {run.info.run_name: run.data for run in runs("tags.idea = 'a1'")}
    assert set(children) == {"a1", "all.yaml joint", "fewer.yaml joint"}
    assert {run.params["holdout_id"] for run in children.values()} == {result["holdout_id"]}
    params = children["all.yaml joint"].params
    assert params["base"] == params["model.base"] == "sparse-linear"
    assert (
        "feature a1"
        in children["all.yaml joint"].params.keys() - children["fewer.yaml joint"].params.keys()
    )


def test_a_kept_result_is_not_reused_once_a_column_is_encoded_otherwise():
    def identity(extra):
        (entry,), _ = entries(project(TABLE, f"columns: {{kind: {extra}}}\n"))
        return entry.source.identity()

    assert identity("text") != identity("{type: text, pieces: sentences}")
