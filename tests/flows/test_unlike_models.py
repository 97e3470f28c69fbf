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
from molcore.evaluation import MEASURES
from molcore_flows._models.bundle import Bundle
from molcore_flows._training.contest import pass_gate
from molcore_flows._training.new_data import NewData
from molcore_flows._training.packing import pack
from molcore_flows._training.readings import Reading
from molcore_schemas import DataError, load_dataset, load_spec
from molcore_schemas.internal import sides
from support import ROOT, SCALE, fitted, wide_table

TABLE = wide_table(900)
NEW = wide_table(600, seed=1, start=900)
ALL = {"a": {"features": ["a1", "a2"]}, "b": {"features": ["b1", "kind"]}}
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


def own_loss(champion):
    """On its holdout, as its own spec reads that from the files as they now are."""
    dataset = load_dataset(load_spec("spec.yaml"))
    test = dataset[sides(dataset).test]
    return np.abs(champion.scored.assess(test.cases).ranks - test.ranks).mean()


def assert_fairly_scored(champion, expected, **keys):
    verdict = verdict_on(champion, **keys)
    assert verdict.tests, verdict.reason
    assert verdict.tests[0]["rival"] == pytest.approx(expected)
    return verdict


@pytest.mark.parametrize(
    "keys",
    [
        {"columns": {"a1": {"factor": 10}}, "model": {"base": "sparse-linear", "sample": 30}},
        {"columns": {"a1": {"map": {"/[12].*/": "0"}}}},
        {"columns": {"b1": {"factor": 0.01}}, "views": WITHOUT_A1},
    ],
)
def test_a_key_that_would_spoil_the_champions_input_wins_nothing(keys):
    champion = of_all_features()
    written()
    assert not assert_fairly_scored(champion, own_loss(champion), **keys).promote


def test_a_key_that_follows_a_change_of_the_files_holds_for_the_champion_too():
    champion = of_all_features()
    written()
    expected = own_loss(champion)
    rewritten = TABLE.assign(a1=TABLE["a1"] * 1000).rename(columns={"id": "ref", "a2": "width"})
    rewritten.to_csv("cases.csv", index=False)
    columns = {"a1": {"factor": 0.001}, "ref": {"aliases": "id"}, "width": {"aliases": "a2"}}
    views = WITHOUT_KIND | {"a": {"features": ["a1", "width"]}}
    assert_fairly_scored(champion, expected, case="ref", views=views, columns=columns)


def test_new_grades_do_not_choose_how_the_champion_reads():
    champion = of_all_features()
    pd.concat([TABLE, NEW.assign(grade=np.roll(NEW["grade"], 1))]).to_csv("all.csv", index=False)
    assert "have little to do with their findings" in verdict_on(champion, data="all.csv").reason


def test_a_direction_for_a_new_feature_is_not_the_champions():
    TABLE.assign(day=range(900)).to_csv("cases.csv", index=False)
    split = {"column": "day", "latest": 0.2}
    champion = trained(split=split)
    keys = {"shared": ["day"], "columns": {"day": {"direction": "up"}}}
    assert_fairly_scored(champion, own_loss(champion), split=split, **keys)


def test_a_champion_gets_the_column_that_only_its_decision_reads():
    TABLE.assign(site=np.arange(900) % 2).to_csv("cases.csv", index=False)
    champion = trained(decide={"flag": {"at_least": "high", "miss_rate": 0.2, "within": "site"}})
    assert "`decide` no longer reads 'site'" in verdict_on(champion).reason


def test_either_of_two_lookups_with_one_key_may_be_dropped_or_folded_in():
    TABLE.drop(columns=["a2", "kind"]).to_csv("cases.csv", index=False)
    for column in ("a2", "kind"):
        TABLE[["id", column]].to_csv(f"{column}.csv", index=False)
    lookups = [{"data": "a2.csv", "key": "id"}, {"data": "kind.csv", "key": "id"}]
    champion = trained(lookups=lookups)
    expected = own_loss(champion)
    assert_fairly_scored(champion, expected, lookups=lookups[:1], views=WITHOUT_KIND)
    TABLE.to_csv("cases.csv", index=False)
    Path("a2.csv").unlink()
    Path("kind.csv").unlink()
    assert_fairly_scored(champion, expected, views=WITHOUT_KIND)


def test_the_champion_scores_what_it_scores_on_its_own_holdout():
    champion = of_all_features()
    n_held_out = held_out().sum()
    own = own_loss(champion)
    TABLE[::-1].to_csv("cases.csv", index=False)
    renamed = {"first": ALL["a"], "second": {"features": ["b1"]}}
    for keys in ({"views": renamed}, {"columns": {"a2": "category", "kind": "text"}}):
        assert n_compared(assert_fairly_scored(champion, own, **keys)) == n_held_out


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


def test_a_view_that_is_split_or_narrowed_stays_whole_for_the_champion():
    linked(TABLE)
    found = pd.read_csv("a-found.csv", dtype=str).assign(side=lambda table: table.index % 2)
    found.to_csv("a-found.csv", index=False)
    views = with_files(ALL)
    champion = trained(views=views)
    expected = own_loss(champion)
    poor = {"data": "a-found.csv", "features": ["a2"], "where": {"side": 1}}
    halves = views | {"a": views["a"] | {"where": {"side": 0}}, "c": poor}
    assert not assert_fairly_scored(champion, expected, views=halves).promote

    Path("a-found.csv").unlink()
    for side, half in found.groupby("side"):
        half.to_csv(f"side-{side}.csv", index=False)
    halves["a"] = ALL["a"] | {"data": "side-0.csv"}
    halves["c"] = {"data": "side-1.csv", "features": ["a2"]}
    assert not assert_fairly_scored(champion, expected, views=halves).promote


def test_a_dropped_view_is_read_from_its_folder_by_its_own_keys():
    TABLE.drop(columns=["b1", "kind"]).to_csv("cases.csv", index=False)
    Path("cases.csv").write_text(Path("cases.csv").read_text() + "Total,7,,\n")
    Path("b").mkdir()
    found = TABLE[["id", "b1", "kind"]].dropna()
    found.assign(b1=found["b1"] * 100).to_csv("b/2020.csv", index=False)
    champion = trained(
        data="cases.csv",
        views=ALL | {"b": ALL["b"] | {"data": "b/*.csv"}},
        files={"2020.csv": {"columns": {"b1": {"factor": 0.01}}}},
        read={"skip_lines": {"cases.csv": [-1]}},
    )
    verdict = verdict_on(champion, data="cases.csv", views={"a": ALL["a"]}, read={"skip_lines": -1})
    assert "clearly worse" in verdict.reason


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
    champion = trained(data=data)
    data["query"] = "select id, a2, b1, kind, grade from records"
    assert "clearly worse" in verdict_on(champion, data=data, views=WITHOUT_A1).reason


def test_a_further_file_or_another_model_costs_no_second_reading():
    linked(TABLE)
    champion = trained(data="cases.csv", views=with_files(ALL))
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
