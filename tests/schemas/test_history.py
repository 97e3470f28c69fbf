"""What a case reads of its thing's earlier cases. All data here is simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kitchens import FIRST_DAY, SPEC, project, simulated
from molcore import JointMOL, MolError
from molcore_schemas import DataError, load_dataset, load_spec
from molcore_schemas.internal import load_for_prediction, with_data
from support import SCALE


def read(visits, faults, spec=SPEC):
    return load_dataset(load_spec(project(visits, faults, spec)))


def known(dataset, view):
    """The view's findings under the ids of the cases that read them, in a fixed order."""
    table = dataset.cases.findings(view).astype(object)
    table = table.set_axis(dataset.keys[dataset.cases.case_index(view)].rename("reader"))
    return table.reset_index().sort_values(["reader", *table], key=lambda c: c.astype(str))


def assert_same(one, other, cases):
    for view in ("track record", "fault"):
        tables = (
            known(dataset, view).query("reader in @cases", local_dict={"cases": cases})
            for dataset in (one, other)
        )
        pd.testing.assert_frame_equal(*(table.reset_index(drop=True) for table in tables))


@pytest.mark.parametrize("earlier", ["100 days", "all"])
def test_a_history_is_what_a_loop_over_the_earlier_cases_finds(earlier):
    visits, faults = simulated(6, 90)
    dataset = read(visits, faults, SPEC.replace("400 days", earlier))
    records = known(dataset, "track record").set_index("reader")
    found = known(dataset, "fault")
    visits["rank"] = visits["grade"].map(SCALE.index)
    for case in visits.itertuples():
        before = visits[(visits["kitchen"] == case.kitchen) & (visits["day"] < case.day)]
        days = before.groupby("day")["rank"].max()  # cases of one day count as their worst
        record = records.loc[case.visit]
        assert record["earlier grades"] == len(days)
        if len(days):
            assert record["last grade"] == SCALE[days.iloc[-1]]
            assert record["worst grade"] == SCALE[days.max()]
            assert record["mean grade"] == pytest.approx(days.mean())
            assert record["days since last grade"] == (case.day - days.index[-1]).days
        else:
            assert record[["last grade", "mean grade", "days since last grade"]].isna().all()
        wanted = faults.merge(before.assign(age=(case.day - before["day"]).dt.days))
        wanted = wanted if earlier == "all" else wanted[wanted["age"] <= 100]
        got = found[found["reader"] == case.visit]
        assert sorted(got[["size", "days ago"]].to_numpy().tolist()) == sorted(
            wanted[["size", "age"]].to_numpy().tolist()
        )


@settings(max_examples=12)
@given(st.integers(0, 99), st.integers(10, 90), st.sampled_from(["60 days", "2 cases", "all"]))
def test_nothing_of_the_same_moment_or_later_reaches_a_case(seed, week, earlier):
    spec, now = SPEC.replace("400 days", earlier), FIRST_DAY + pd.Timedelta(weeks=week)
    visits, faults = simulated(5, 150, seed)
    before = read(visits, faults, spec)
    rng, changed = np.random.default_rng(seed), visits["day"] >= now
    past = list(visits["visit"][visits["day"] <= now])
    visits.loc[changed, "grade"] = rng.choice(SCALE, changed.sum())
    of_changed = faults["visit"].isin(visits["visit"][changed])
    faults.loc[of_changed, "size"] = rng.normal(size=of_changed.sum())
    kept = visits[visits["visit"].isin(past) | (rng.random(len(visits)) < 0.5)]
    faults = faults[faults["visit"].isin(kept["visit"])]
    shuffled = (table.sample(frac=1, random_state=seed) for table in (kept, faults))
    assert_same(before, read(*shuffled, spec), past)


def test_a_thing_that_is_spelt_in_two_ways_has_one_history():
    visits, faults = simulated(6, 90)
    clean = read(visits, faults)
    visits.loc[::7, "kitchen"] = visits["kitchen"].str.upper() + " "
    assert_same(clean, read(visits, faults), list(visits["visit"]))


@pytest.mark.parametrize(("column", "code"), [("day", "undated"), ("kitchen", "no-thing")])
def test_a_case_that_cannot_be_placed_is_refused(column, code):
    visits, faults = simulated(6, 90)
    visits.loc[3, column] = None
    with pytest.raises(DataError) as raised:
        read(visits, faults)
    assert [(fault.code, list(fault.lines)) for fault in raised.value.problems] == [(code, [5])]


def test_a_wide_table_reads_earlier_rows_beside_an_ordinary_view():
    table = pd.DataFrame({"site": list("aaabb"), "year": [2001, 2002, 2005, 2001, 2002]})
    table = table.assign(depth=[1, 2, 3, 4, 5], rain=[9, 8, 7, 6, 5], grade=[0, 1, 1, 0, 0])
    table.to_csv("sites.csv", index=False)
    Path("spec.yaml").write_text(
        "{name: sites, data: sites.csv, case: [site, year], history: {of: site, at: year},"
        " label: grade, scale: [0, 1], columns: {depth: number, rain: number},"
        " views: {pit: {features: depth, earlier: 3 years}, weather: {features: rain}}}"
    )
    cases = load_dataset(load_spec("spec.yaml")).cases
    assert list(cases.case_index("pit")) == [1, 2, 4]
    assert cases.findings("pit")[["depth", "time ago"]].to_numpy().tolist() == [
        [1, 1],
        [2, 3],
        [4, 1],
    ]
    assert list(cases.findings("weather")["rain"]) == [9, 8, 7, 6, 5]
    assert list(cases.findings("weather")["earlier grades"]) == [0, 1, 2, 0, 1]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("history: {of: kitchen, at: day}\n", "", "needs history"),
        ("400 days", "a while", "730 days"),
        ("400 days", "400", "400 days"),
        ("case: visit", "case: kitchen", "case"),
    ],
)
def test_an_unclear_spec_is_refused(old, new, words):
    with pytest.raises(MolError, match=words):
        read(*simulated(6, 90), SPEC.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "method"),
    [
        ("", "", "blend"),
        ("model: {", "model: {method: joint, ", "joint"),
        ("views:", "views:\n  room: {features: area}", "joint"),
    ],
)
def test_the_max_rule_is_assumed_only_where_a_case_has_findings_of_its_own(old, new, method):
    Path("spec.yaml").write_text(SPEC.replace(old, new))
    spec = load_spec("spec.yaml")
    for form in (spec, spec.replace(seed=1), spec.for_storage()):
        assert form.model.method == method


@pytest.mark.parametrize("periods", [(2021, 2022, 2190), (202111, 202201, 219006)])
def test_a_visit_that_is_planned_for_a_later_year_is_not_clean(periods):
    visits = pd.DataFrame({"visit": list("abc"), "kitchen": "k", "day": periods, "seats": 9})
    faults = pd.DataFrame({"visit": ["a"], "kind": "mice", "size": 1.0, "grade": "high"})
    spec = SPEC.replace("label: grade", "no_findings: lowest")
    dataset = read(visits, faults, spec.replace("400 days", "all, grade: grade"))
    assert list(dataset.ranks) == [2, 0, -1]


def with_graded_faults():
    visits, faults = simulated(6, 90)
    visits = visits.drop_duplicates(["kitchen", "day"]).drop(columns="grade")
    faults = faults[faults["visit"].isin(visits["visit"])]
    faults = faults.assign(level=np.array(SCALE)[np.searchsorted([0, 1], faults["size"])])
    spec = SPEC.replace("label: grade", "no_findings: lowest")
    return visits, faults, spec.replace("earlier: 400 days", "grade: level, earlier: all")


def test_the_total_severity_is_the_sum_of_the_findings_ranks():
    visits, faults, spec = with_graded_faults()
    records = known(read(visits, faults, spec), "track record").set_index("reader")
    totals = faults["level"].map(SCALE.index).groupby(faults["visit"]).sum()
    visits = visits.assign(total=visits["visit"].map(totals).fillna(0)).sort_values("day")
    before = visits.set_index("visit").groupby("kitchen")["total"]
    expected = {
        "fault total severity last time": before.shift(),
        "mean fault total severity": before.transform(lambda own: own.shift().expanding().mean()),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(records.loc[values.index, name].astype(float), values)


def test_a_model_that_uses_only_part_of_a_history_passes_over_the_rest():
    visits, faults, spec = with_graded_faults()
    fuller = read(visits, faults, spec)
    plain = read(visits, faults, spec + "use_finding_grades: false\n")
    model = JointMOL("sparse-linear", scale=SCALE).fit(plain.cases, plain.y)
    assert len(fuller.cases.findings("track record").columns.difference(plain.cases.types)) == 2
    assert np.isfinite(model.assess(fuller.cases).proba).all()


def test_listed_findings_give_the_history_that_their_table_does():
    visits, faults, spec = with_graded_faults()
    expected = read(visits, faults, spec)
    listed = {visit: rows.to_dict("records") for visit, rows in faults.groupby("visit")}
    records = visits.assign(day=visits["day"].astype(str), faults=visits["visit"].map(listed))
    records.to_json("visits.jsonl", orient="records", lines=True)
    spec = spec.replace("visits.csv", "visits.jsonl").replace("data: faults.csv", "nested: faults")
    dataset = read(visits, faults, spec)
    assert dataset.digest == expected.digest

    Path("next.csv").write_text("visit,kitchen,day,seats\nnext,k1,2023-01-01,20\n")
    one, other = (
        load_for_prediction(with_data(each.spec, ["next.csv"]), each.trained)
        for each in (dataset, expected)
    )
    assert (one.digest, one.ranks.tolist()) == (other.digest, [-1])
