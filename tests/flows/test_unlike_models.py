"""The gate between models whose views, features, types or groups differ. All data is simulated."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import kitchens
from molcore import Cases
from molcore.evaluation import MEASURES
from molcore_flows._models.bundle import Bundle
from molcore_flows._training.contest import pass_gate
from molcore_flows._training.gate import look_up
from molcore_flows._training.new_data import NewData
from molcore_flows._training.packing import pack
from molcore_flows._training.readings import Reading
from molcore_schemas import DataError, load_dataset, load_spec
from molcore_schemas.internal import sides
from operating import registry
from support import ROOT, SCALE, fitted, wide_table

TABLE = wide_table(900)
NEW = wide_table(600, seed=1, start=900)
ALL = {"a": {"features": ["a1", "a2"]}, "b": {"features": ["b1", "kind"]}}
CASES = Cases.from_wide(TABLE, {name: view["features"] for name, view in ALL.items()})
WITHOUT_A1 = ALL | {"a": {"features": ["a2"]}}
WITHOUT_KIND = ALL | {"b": {"features": ["b1"]}}


def written(**keys):
    usual = {"name": "wide", "data": "cases*.csv", "case": "id", "label": "grade", "scale": SCALE}
    keys = usual | {"views": ALL, "model": {"base": "sparse-linear"}} | keys
    Path("spec.yaml").write_text(yaml.safe_dump({k: v for k, v in keys.items() if v is not None}))
    return load_spec("spec.yaml")


def stored(spec):
    """The model as the registry would give it back, and the data that it learned from."""
    model, parts, recipe = fitted(spec)
    bundle = pack(model, model, recipe, parts, {})
    return replace(bundle, spec=spec.for_storage()), parts.dataset


def trained(**keys):
    return stored(written(**keys))[0]


@cache
def of_all_features():
    """The model of the table that each test starts with."""
    return trained()


def verdict_on(champion, anchor=None, **keys):
    challenger, dataset = stored(written(**keys))
    models = {1: anchor or champion, 2: champion, 3: challenger}
    return pass_gate(dataset, models, 3, 2, dict.fromkeys(MEASURES, 1 if anchor else 2))[0]


def n_compared(verdict):
    return int(verdict.reason.split()[1])


def held_out(**keys):
    return sides(load_dataset(written(**keys))).test


@pytest.fixture(autouse=True)
def cases(own_folder):
    TABLE.to_csv("cases.csv", index=False)


def test_a_telling_feature_wins_and_its_loss_does_not():
    assert verdict_on(trained(views=WITHOUT_A1)).promote
    verdict = verdict_on(of_all_features(), views=WITHOUT_A1)
    assert not verdict.promote
    assert "clearly worse" in verdict.reason
    assert "the features of view 'a' have changed (removed 'a1')" in verdict.reason


def as_if_trained(**keys):
    """The usual model, as if it had read the usual table by these keys."""
    return replace(of_all_features(), spec=written(**keys).for_storage())


def assert_reads_as_at_training(champion, **keys):
    expected = champion.scored.assess(CASES).proba
    reading = Reading.of(champion, load_dataset(written(**keys)))
    assert reading.gradable.all()
    assert reading.assess(np.arange(len(TABLE))).proba == pytest.approx(expected)


@pytest.mark.parametrize("views", [ALL, WITHOUT_KIND])
@pytest.mark.parametrize("a1", [{"factor": 10}, {"map": {"/[12].*/": "0"}}])
def test_the_champion_is_spared_a_key_that_would_spoil_its_input(views, a1):
    assert_reads_as_at_training(of_all_features(), views=views, columns={"a1": a1})


def test_such_a_key_may_stand_under_files_too():
    files = {"*.csv": {"columns": {"a1": {"factor": 10}}}}
    assert_reads_as_at_training(of_all_features(), files=files)


def test_a_worse_model_does_not_win_by_such_a_key():
    verdict = verdict_on(of_all_features(), views=WITHOUT_A1, columns={"b1": {"factor": 0.01}})
    assert (verdict.promote, "clearly worse" in verdict.reason) == (False, True)


def test_a_key_that_follows_a_change_of_the_files_holds_for_the_champion_too():
    champion = of_all_features()
    rewritten = TABLE.assign(a1=TABLE["a1"] * 1000).rename(columns={"id": "ref", "a2": "width"})
    rewritten.to_csv("cases.csv", index=False)
    columns = {"a1": {"factor": 0.001}, "ref": {"aliases": "id"}, "width": {"aliases": "a2"}}
    views = ALL | {"a": {"features": ["a1", "width"]}}
    assert_reads_as_at_training(champion, case="ref", views=views, columns=columns)


def test_new_grades_do_not_choose_how_the_champion_reads():
    champion = of_all_features()
    pd.concat([TABLE, NEW.assign(grade=np.roll(NEW["grade"], 1))]).to_csv("all.csv", index=False)
    assert "have little to do with their findings" in verdict_on(champion, data="all.csv").reason


def test_a_direction_for_a_new_feature_is_not_the_champions():
    split = {"column": "day", "latest": 0.2}
    champion = as_if_trained(split=split)
    TABLE.assign(day=range(900)).to_csv("cases.csv", index=False)
    columns = {"day": {"direction": "up"}}
    assert_reads_as_at_training(champion, split=split, shared=["day"], columns=columns)


def test_a_champion_gets_the_column_that_only_its_decision_reads():
    flag = {"at_least": "high", "miss_rate": 0.2, "within": "site"}
    champion = as_if_trained(decide={"flag": flag})
    TABLE.assign(site=np.arange(900) % 2).to_csv("cases.csv", index=False)
    assert "site" in Reading.of(champion, load_dataset(written())).dataset.extras


def test_either_of_two_lookups_with_one_key_may_be_dropped_or_folded_in():
    lookups = [{"data": "a2.csv", "key": "id"}, {"data": "kind.csv", "key": "id"}]
    champion = as_if_trained(lookups=lookups)
    assert_reads_as_at_training(champion, views=WITHOUT_KIND)
    TABLE.drop(columns=["a2", "kind"]).to_csv("cases.csv", index=False)
    for column in ("a2", "kind"):
        TABLE[["id", column]].to_csv(f"{column}.csv", index=False)
    assert_reads_as_at_training(champion, lookups=lookups[:1], views=WITHOUT_KIND)


def test_the_champion_scores_what_it_scores_on_its_own_holdout():
    champion = of_all_features()
    is_held_out = held_out()
    truth = TABLE["grade"].map(SCALE.index)
    own = np.abs(champion.scored.assess(CASES).ranks - truth)[is_held_out].mean()
    TABLE[::-1].to_csv("cases.csv", index=False)
    renamed = {"first": ALL["a"], "second": {"features": ["b1"]}}
    for keys in ({"views": renamed}, {"columns": {"a2": "category", "kind": "text"}}):
        verdict = verdict_on(champion, **keys)
        assert n_compared(verdict) == is_held_out.sum()
        assert verdict.tests[0]["rival"] == pytest.approx(own)


def test_a_renamed_view_needs_no_contest():
    verdict = verdict_on(of_all_features(), views={"a": ALL["a"], "c": ALL["b"]})
    assert (verdict.promote, verdict.tests) == (True, [])


def test_only_the_cases_that_both_can_grade_count():
    verdict = verdict_on(of_all_features(), views={"a": ALL["a"]})
    has_a = TABLE["a1"].notna()
    assert n_compared(verdict) == (held_out() & has_a).sum()
    assert f"Only the champion can grade {(~has_a).sum()} of 900 cases" in verdict.reason


def test_a_dropped_view_counts_against_a_model_that_calls_its_cases_sound():
    champion = trained(no_findings="lowest")
    verdict = verdict_on(champion, views={"a": ALL["a"]}, no_findings="lowest")
    assert (verdict.promote, n_compared(verdict)) == (False, held_out().sum())


def test_a_column_that_only_the_old_files_have_is_compared_on_those():
    champion = of_all_features()
    NEW.drop(columns="kind").to_csv("cases-2.csv", index=False)
    verdict = verdict_on(champion, views=WITHOUT_KIND)
    assert n_compared(verdict) == held_out(data="cases.csv").sum()
    assert "Only the challenger can grade 600 of 1,500 cases" in verdict.reason


def test_a_column_that_no_file_has_any_more_is_named():
    champion = of_all_features()
    TABLE.drop(columns="kind").to_csv("cases.csv", index=False)
    verdict = verdict_on(champion, views=WITHOUT_KIND)
    assert not verdict.promote
    assert verdict.reason.startswith("The champion cannot be compared")
    assert "cannot read the data (cases.csv, column 'kind'" in verdict.reason


def linked(table, suffix="", without=()):
    """The cases and each view's findings, as files of their own."""
    table[["id", "grade"]].to_csv(f"cases{suffix}.csv", index=False)
    for view, keys in ALL.items():
        findings = table[["id", *keys["features"]]].dropna().drop(columns=without, errors="ignore")
        findings.to_csv(f"{view}-found{suffix}.csv", index=False)


def with_files(views):
    return {name: keys | {"data": f"{name}-found*.csv"} for name, keys in views.items()}


def test_the_file_of_a_dropped_view_is_found_beside_the_others():
    linked(TABLE)
    champion = trained(views=with_files(ALL))
    only_a = with_files({"a": ALL["a"]})
    assert "clearly worse" in verdict_on(champion, views=only_a).reason
    Path("b-found.csv").unlink()
    assert "b-found*.csv is not beside the spec" in verdict_on(champion, views=only_a).reason


def test_a_view_that_is_split_stays_whole_for_the_champion():
    views = with_files(ALL)
    champion = as_if_trained(views=views)
    linked(TABLE)
    found = pd.read_csv("a-found.csv", dtype=str).assign(side=lambda table: table.index % 2)
    found.to_csv("a-found.csv", index=False)
    halves = {name: views["a"] | {"where": {"side": side}} for side, name in enumerate("ac")}
    assert_reads_as_at_training(champion, views=views | halves)

    Path("a-found.csv").unlink()
    for side, name in enumerate("ac"):
        found[found["side"] == side].to_csv(f"side-{side}.csv", index=False)
        halves[name] = ALL["a"] | {"data": f"side-{side}.csv"}
    assert_reads_as_at_training(champion, views=views | halves)


def test_a_dropped_view_is_read_from_its_folder_by_its_own_keys():
    champion = as_if_trained(
        data="cases.csv",
        views=ALL | {"b": ALL["b"] | {"data": "b/*.csv"}},
        files={"2020.csv": {"columns": {"b1": {"factor": 0.01}}}},
    )
    text = TABLE.drop(columns=["b1", "kind"]).to_csv(index=False)
    Path("cases.csv").write_text(f"{text}Total,7,,\n")
    Path("b").mkdir()
    found = TABLE[["id", "b1", "kind"]].dropna()
    found.assign(b1=found["b1"] * 100).to_csv("b/2020.csv", index=False)
    keys = {"data": "cases.csv", "read": {"skip_lines": -1}}
    assert_reads_as_at_training(champion, views={"a": ALL["a"]}, **keys)


def test_cases_that_leave_with_a_view_are_counted():
    for view, keys in ALL.items():
        TABLE[["id", "grade", *keys["features"]]].dropna().to_csv(f"{view}-found.csv", index=False)
    champion = trained(data=None, views=with_files(ALL))
    verdict = verdict_on(champion, data=None, views=with_files({"a": ALL["a"]}))
    assert f"Only the champion can grade {TABLE['a1'].isna().sum()} of 900" in verdict.reason


def test_a_champion_of_the_first_release_is_compared_too():
    champion = Bundle.load(ROOT / "tests/format-1/joint")
    wide_table(600, start=5000).to_csv("cases.csv", index=False)
    verdict = verdict_on(champion, views=WITHOUT_A1)
    assert (verdict.promote, "clearly worse" in verdict.reason) == (False, True)


def test_cases_are_left_out_whole_where_a_file_of_their_findings_lacks_a_column():
    linked(TABLE)
    champion, dataset = stored(written(views=with_files(ALL)))
    linked(NEW, "-2", without=["kind"])
    today = load_dataset(written(views=with_files(WITHOUT_KIND)))
    reading = Reading.of(champion, today)
    assert set(reading.dataset.keys) >= set(dataset.keys)
    assert not set(reading.dataset.keys) & set(NEW["id"][NEW["b1"].notna()])
    assert np.array_equal(reading.dataset.cases.counts(), today[reading.is_read].cases.counts())


def test_the_query_of_a_dropped_view_is_put_to_the_same_database():
    with closing(sqlite3.connect("records.db")) as database:
        TABLE.to_sql("records", database, index=False)

    def query(columns, where="1"):
        return {
            "query": f"select id, {columns} from records where {where}",
            "url": "sqlite:///records.db",
        }

    b = ALL["b"] | {"data": query("b1, kind", "b1 is not null")}
    data = query("a1, a2, grade")
    champion = trained(data=data, views=ALL | {"b": b})
    assert "clearly worse" in verdict_on(champion, data=data, views={"a": ALL["a"]}).reason


def test_a_query_that_no_longer_selects_a_feature_is_put_as_it_was():
    with closing(sqlite3.connect("records.db")) as database:
        TABLE.to_sql("records", database, index=False)
    data = {"query": "select * from records", "url": "sqlite:///records.db"}
    champion = as_if_trained(data=data)
    data["query"] = "select id, a2, b1, kind, grade from records"
    assert_reads_as_at_training(champion, data=data, views=WITHOUT_A1)


def test_a_further_file_or_another_model_costs_no_second_reading():
    champion = as_if_trained(data="cases.csv", views=with_files(ALL))
    linked(TABLE)
    linked(NEW, "-2")
    keys = {"model": {"base": "kernel"}, "columns": {"a1": {"direction": "up"}}}
    spec = written(data=["cases.csv", "cases-2.csv"], views=with_files(ALL), **keys)
    today = load_dataset(spec)
    assert Reading.of(champion, today, read=None).dataset is today


def test_views_that_give_other_grades_answer_another_question():
    steps = {"a": TABLE["a1"], "b": TABLE["b1"]}
    grades = {f"{view}_grade": pd.cut(x, [-9, 0, 1, 9], labels=SCALE) for view, x in steps.items()}
    noisy = TABLE.assign(**grades, a1=TABLE["a1"] + TABLE["a2"], b1=TABLE["b1"].round())
    noisy.to_csv("cases.csv", index=False)
    views = {name: keys | {"grade": f"{name}_grade"} for name, keys in ALL.items()}
    verdict = verdict_on(trained(label=None, views=views), label=None, views={"a": views["a"]})
    assert (verdict.promote, "answer different questions" in verdict.reason) == (False, True)


def test_an_earlier_champion_with_other_features_must_still_be_matched():
    best, poor = of_all_features(), trained(views=WITHOUT_A1)
    verdict = verdict_on(poor, best, views=WITHOUT_A1, model={"base": "kernel"})
    assert "clearly worse than those of version 1" in verdict.reason


def test_a_model_gains_nothing_by_dropping_its_groups():
    TABLE.assign(site=np.arange(900) // 30).to_csv("cases.csv", index=False)
    for before, after in (("site", None), (None, "site")):
        verdict = verdict_on(trained(group=before), group=after)
        assert (verdict.promote, "there are 0" in verdict.reason) == (False, True)
    TABLE.assign(site="of " + TABLE["id"]).to_csv("cases.csv", index=False)
    assert (
        n_compared(verdict_on(trained(), group="site"))
        == (held_out() & held_out(group="site")).sum()
    )


def test_another_scale_or_other_ids_cannot_be_compared():
    champion = of_all_features()
    assert "the scale has changed" in verdict_on(champion, scale=[*SCALE, "worst"]).reason
    assert "nothing tells which it has seen" in verdict_on(champion, case=None).reason


def test_new_cases_are_still_checked_in_the_features_that_stay():
    champion = of_all_features()
    pd.concat([TABLE, NEW.assign(a1=NEW["a1"] * 1000)]).to_csv("cases.csv", index=False)

    def check(views):
        NewData(Reading.of(champion, load_dataset(written(views=views)))).refuse_other_recording()

    check(WITHOUT_A1)
    with pytest.raises(DataError, match="unit-change"):
        check(WITHOUT_KIND)


def test_scrambled_new_grades_do_not_pass_with_other_features():
    champion = trained(views=WITHOUT_KIND)
    pd.concat([TABLE, NEW.assign(grade=np.roll(NEW["grade"], 1))]).to_csv("cases.csv", index=False)
    assert "have little to do with their findings" in verdict_on(champion).reason


@pytest.mark.usefixtures("mlflow_store")
def test_a_rollback_outlasts_an_idea_that_was_tried_since(empty_home):
    models = registry(empty_home, "joint", "joint", "joint")
    for number, decision in enumerate(["promoted", "promoted", "rejected"], 1):
        models.tag(number, {"fingerprint": f"spec {number}", "decision": decision})
    models.promote(1, {})
    models.promote(2, {})
    models.roll_back()
    assert look_up(models, "spec 2") == (1, 2)
    assert look_up(models, "spec 4") == (1, None)


def test_forecasts_that_look_back_differently_are_compared():
    path = Path(kitchens.project(*kitchens.simulated(n_kitchens=30, n_visits=500)))
    champion, dataset = stored(load_spec(path))
    keys = yaml.safe_load(path.read_text())
    for view in keys["views"].values():
        view["earlier"] = "1 case"
    path.write_text(yaml.safe_dump(keys))
    challenger, today = stored(load_spec(path))
    verdict, _ = pass_gate(today, {1: champion, 2: challenger}, 2, 1, dict.fromkeys(MEASURES, 1))
    test = dataset[sides(dataset).test & dataset.scorable]
    own = np.abs(champion.scored.assess(test.cases).ranks - test.ranks).mean()
    assert "`earlier` of view" in verdict.reason
    assert verdict.tests[0]["rival"] == pytest.approx(own)
