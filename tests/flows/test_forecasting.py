"""Forecasts and worklists, from training to the server. All data here is simulated."""

from pathlib import Path

import jsonschema
import numpy as np
import openpyxl
import pandas as pd
import pytest
from starlette.testclient import TestClient

from kitchens import FIRST_DAY, SPEC, project, simulated
from molcore import MolError
from molcore._data.splits import case_folds
from molcore._evaluation.severe import visited
from molcore_flows import load_model
from molcore_flows._fitting.holdout import score
from molcore_flows._grading.forecast import day_of
from molcore_flows._report.page import Subject, render_page
from molcore_flows._serving.app import Service
from molcore_flows._serving.following import Follower
from molcore_flows.flows import forecast
from molcore_flows.operations.training import train
from molcore_schemas import load_dataset, load_spec
from molcore_schemas.internal import Trained, as_visits, load_upcoming
from support import SCALE, command, mol, store_model

CHANCES = [f"p_{grade}" for grade in SCALE]
NEXT_WEEK = "2021-12-08"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder of a stored model, its scored estimator and its split."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("kitchens"))
        return folder / "model", *store_model(load_spec(project(*simulated())), folder / "model")


def listed(trained, *options, on=NEXT_WEEK, output="list.csv"):
    result = mol("forecast", "spec.yaml", "--on", on, "-o", output, "--model", trained[0], *options)
    return pd.read_csv(output) if output.endswith(".csv") else result


def graded(trained, *options):
    mol("predict", "spec.yaml", "-o", "grades.csv", "--model", trained[0], *options)
    return pd.read_csv("grades.csv", index_col="visit")


def test_the_holdout_and_inner_folds_are_later_and_things_return(trained):
    train, test = trained[2].train, trained[2].test
    assert train.when.end.max() < test.when.start.min()
    assert len(train) + len(test) == 600
    assert len(set(test.when.names) & set(train.when.names)) > 40
    folds = list(case_folds(train.cases, 3, np.random.default_rng(0)))
    assert folds
    for early, late in folds:
        assert train.when.end[early].max() < train.when.start[late].min()


def test_other_grades_and_findings_from_a_day_on_move_no_forecast_of_that_day(trained):
    visits, faults = simulated()
    day = trained[2].test.when.start.min()
    cases = trained[2].test.keys[trained[2].test.when.start == day]
    later, rng = visits["day"] >= day, np.random.default_rng(0)
    visits.loc[later, "grade"] = rng.choice(SCALE, later.sum())
    faults.loc[faults["visit"].isin(visits["visit"][later]), "size"] *= -1
    scored, parts = store_model(load_spec(project(visits, faults)), Path("model"))
    chances = [
        model.assess(split.test.cases[split.test.keys.isin(cases)]).proba
        for model, split in (trained[1:], (scored, parts))
    ]
    assert len(cases) > 1
    np.testing.assert_allclose(*chances, atol=1e-9)


def test_a_forecast_reads_only_what_came_before_its_day(trained):
    visits, faults = simulated()
    project(visits, faults)
    whole = listed(trained, "--accept", "hindsight", on="2021-03-03")
    visits = visits[visits["day"] < "2021-03-03"]
    project(visits, faults[faults["visit"].isin(visits["visit"])])
    pd.testing.assert_frame_equal(listed(trained, "--accept", "hindsight", on="2021-03-03"), whole)


def test_the_list_has_each_thing_once_the_riskiest_first_with_its_reason(trained):
    visits, faults = simulated()
    project(visits, faults)
    table = listed(trained).set_index("kitchen")
    assert sorted(table.index) == sorted(set(visits["kitchen"]))
    assert table["risk"].is_monotonic_decreasing
    severe = (visits["grade"] == "high").groupby(visits["kitchen"]).mean()
    assert table["risk"].corr(severe) > 0.8
    last = visits.groupby("kitchen")["day"].max()
    for kitchen, reason in table["reason"].items():
        assert f" on {last[kitchen]:%Y-%m-%d}" in reason
    assert list(listed(trained, "--top", 5)["kitchen"]) == list(table.index[:5])
    recent = listed(trained, "--since", "2021-11-01")
    assert set(recent["kitchen"]) == set(last.index[last >= "2021-11-01"])


def test_a_list_that_things_with_no_grade_would_fill_says_so_and_how_to_get_the_riskiest(
    trained, capsys
):
    visits, faults = simulated()
    latest = visits[visits["visit"].isin(faults["visit"])].sort_values("day")
    mildest = latest.groupby("kitchen").tail(1).query("grade == 'low' and day > '2021-06'").head(2)
    faults.loc[faults["visit"].isin(mildest["visit"]), "kind"] = "asbestos"
    project(visits, faults)

    def printed(top):
        options = ("--on", NEXT_WEEK, "-o", "list.csv", "--model", trained[0], "--top", top)
        command("forecast", "spec.yaml", *options)
        return " ".join(capsys.readouterr().out.split())

    words = printed(2)
    assert "2 rows, all of things with no grade" in words
    assert "`--top 4` lists them and the 2 riskiest others" in words
    assert "4 rows, first the 2 with no grade and then the riskiest" in printed(4)
    table = pd.read_csv("list.csv")
    assert set(table["kitchen"][:2]) == set(mildest["kitchen"])
    assert list(table["grade"].isna()) == [True, True, False, False]
    assert table["risk"][2] >= table["risk"][3] > table["risk"][:2].max()


def test_people_read_plain_names_of_what_a_history_adds(trained):
    scored, parts = trained[1:]
    cases = parts.test.cases
    assert {name: cases.plain_names[name] for name in ("grade then", "size last time")} == {
        "grade then": "grade of the earlier fault",
        "size last time": "highest size last time",
    }
    added = {name for name, kind in cases.types.items() if kind == "history"}
    assert added - set(cases.plain_names) == {"last grade", "grade before last", "third last grade"}

    spec = parts.dataset.spec.replace(report={"records": True})
    page = render_page(score(scored, spec, None, parts.test), Subject(spec, scored))
    project(*simulated())
    shown = page + " ".join(listed(trained)["reason"])
    assert "average earlier grade (0 is low, 2 is high)" in page
    assert "Raised by average size in earlier cases" in shown
    for name in ("grade then", "days ago", "cases ago", "mean grade", "mean size", "fault count"):
        assert name not in shown


def test_carried_text_stays_text_in_a_workbook(trained):
    visits, faults = simulated()
    project(visits.assign(owner="=1+" + visits["kitchen"].str[1:]), faults)
    listed(trained, "--top", 3, "--carry", "owner", output="list.xlsx")
    header, *rows = openpyxl.load_workbook("list.xlsx").active.rows
    place = [cell.value for cell in header].index("owner")
    assert len(rows) == 3
    for row in rows:
        assert (row[place].data_type, row[place].value) == ("s", f"=1+{row[0].value[1:]}")


def test_new_cases_in_another_file_get_their_history_from_the_records(trained):
    visits, faults = simulated()
    new = pd.DataFrame({"visit": ["a", "b"], "kitchen": ["K7", "new"], "day": NEXT_WEEK})
    new = new.assign(seats=visits.loc[visits["kitchen"] == "k7", "seats"].iloc[0])
    new.to_csv("new.csv", index=False)
    project(visits, faults)
    chances = graded(trained, "--data", "new.csv")[CHANCES]
    wanted = listed(trained).set_index("kitchen").loc["k7", CHANCES].to_numpy(float)
    np.testing.assert_allclose(chances.loc["a"], wanted, atol=1e-4)
    assert chances.loc["b"].sum() == pytest.approx(1, abs=1e-3)  # it has no history


def request_for(case, visits, faults):
    before = visits[(visits["kitchen"] == case["kitchen"]) & (visits["day"] < case["day"])]
    history = [
        {
            "day": f"{visit.day:%Y-%m-%d}",
            "grade": visit.grade,
            "fault": faults[faults["visit"] == visit.visit][["kind", "size"]].to_dict("records"),
        }
        for visit in before.itertuples()
    ]
    known = {key: case[key] for key in ("visit", "kitchen", "seats")}
    return known | {"day": f"{case['day']:%Y-%m-%d}", "history": history}


def test_a_request_with_its_history_gets_the_grades_of_the_files(trained):
    visits, faults = simulated()
    project(visits, faults)
    chosen = pd.concat([visits.nsmallest(1, "day"), visits.nlargest(8, "day")])
    request = {"cases": [request_for(case, visits, faults) for case in chosen.to_dict("records")]}
    wanted = graded(trained).loc[chosen["visit"], CHANCES]
    np.testing.assert_allclose(load_model(trained[0]).predict(request)[CHANCES], wanted, atol=1e-4)

    server = TestClient(Service(Follower(str(trained[0]), None), None).application())
    reply = server.post("/invocations", json=request).json()
    np.testing.assert_allclose(pd.DataFrame(reply["predictions"])[CHANCES], wanted, atol=1e-4)
    body = server.get("/openapi.json").json()["paths"]["/invocations"]["post"]["requestBody"]
    described = body["content"]["application/json"]
    jsonschema.validate(request, described["schema"])
    assert server.post("/invocations", json=described["example"]).status_code == 200

    del request["cases"][1]["history"][0]["fault"]
    refusal = server.post("/invocations", json=request)
    assert (refusal.status_code, "fault" in refusal.json()["message"]) == (400, True)


def test_explain_lists_the_cases_that_counted(trained, capsys):
    visits, faults = simulated()
    project(visits, faults)
    case = visits.loc[visits["day"].idxmax()]
    before = visits[(visits["kitchen"] == case["kitchen"]) & (visits["day"] < case["day"])]
    arguments = ["explain", "spec.yaml", case["visit"], "--model", str(trained[0])]
    told = mol(*arguments)["history"]
    assert {case["case"]: case["grade"] for case in told} == dict(
        before[["visit", "grade"]].to_numpy()
    )
    command(*arguments)
    assert f"Earlier cases that counted: {len(before)}." in capsys.readouterr().out


def test_a_draft_suggests_the_keys_as_a_comment():
    visits, faults = simulated()
    faults.merge(visits).to_csv("all.csv", index=False)
    command("init", "all.csv", "-o", "draft.yaml")
    assert "# history: {of: kitchen, at: day}" in Path("draft.yaml").read_text()
    assert load_spec("draft.yaml").history is None


def test_a_forecast_needs_a_history(trained):
    spec = SPEC.replace("history: {of: kitchen, at: day}\n", "").replace(", earlier: 400 days", "")
    project(*simulated(), spec)
    with pytest.raises(MolError) as raised:
        listed(trained)
    assert raised.value.code == "no-history"


def test_each_round_has_its_share_of_visits_and_ties_share_theirs():
    priority, rounds = np.array([3, 1, 1, 0, 9, 8, 7, 6]), np.repeat([0, 1], 4)
    assert list(visited(priority, rounds, 0.5)) == [1, 0.5, 0.5, 0, 1, 1, 0, 0]


@pytest.mark.usefixtures("prefect_server")
def test_the_report_counts_what_a_budget_finds_and_the_flow_writes_the_list():
    result = train(project(*simulated()))
    page = Path(result["report"]).read_text("utf-8")
    for words in ("What does a budget of visits find?", "Same as last time", "Longest overdue"):
        assert words in page
    done = forecast("spec.yaml", on=NEXT_WEEK, output="list-{date}.csv", top=10)
    assert (done["things"], len(pd.read_csv(f"list-{NEXT_WEEK}.csv"))) == (60, 10)
    assert done["expected_severe"] > 2 * done["expected_at_random"]


def test_a_day_that_the_model_has_learned_from_is_refused_unless_accepted(trained):
    visits, faults = simulated()
    last_day = visits["day"].max()
    visits = visits[visits["day"] < last_day]  # the model remembers what the files have lost
    project(visits, faults[faults["visit"].isin(visits["visit"])])
    with pytest.raises(MolError, match=f"up to {last_day:%Y-%m-%d}") as raised:
        listed(trained, on=f"{last_day:%Y-%m-%d}")
    assert raised.value.code == "hindsight"
    accepted = listed(trained, "--accept", "hindsight", on=str(last_day), output="list.parquet")
    assert "hindsight" in accepted["warning_codes"]


def test_today_is_that_of_the_zone_that_is_given():
    days = [day_of("today", zone) for zone in ("Etc/GMT+12", "Etc/GMT-12")]
    assert pd.Timestamp(days[1]) - pd.Timestamp(days[0]) == pd.Timedelta(days=1)
    with pytest.raises(MolError, match="not a time zone"):
        day_of("today", "Europe/Atlantis")


@pytest.mark.parametrize("more", [{}, {"histroy": []}, {"grade": None, "fault": []}])
def test_a_request_without_its_history_is_refused(trained, more):
    model, case = load_model(trained[0]), {"kitchen": "k7", "day": NEXT_WEEK, "seats": 20}
    for request in ([case | more], pd.DataFrame([case | more])):
        with pytest.raises(MolError, match="lacks the field 'history'"):
            model.predict(request)
    for nothing in ([], "[]"):
        assert model.predict([case | {"history": nothing}])["grade"].notna().all()


def upcoming_of(visits, faults, shared):
    spec = load_spec(project(visits, faults, SPEC.replace("[seats]", f"[{shared}]")))
    dataset, assumed = load_upcoming(spec, Trained(), on=NEXT_WEEK)
    return dataset.cases.findings("track record").set_axis(dataset.when.names), assumed


@pytest.mark.parametrize("shares", [[0.6, 0.2, 0.2], [0.8, 0.1, 0.1]])
def test_a_lasting_category_is_carried_forward_and_that_of_a_visit_is_not(shares):
    visits, faults = simulated()
    visits, rng = visits.drop_duplicates(["kitchen", "day"]), np.random.default_rng(0)
    visits = visits.sort_values("day")
    drawn = pd.Series(rng.choice(["paper", "oil", "acid"], len(visits), p=shares), visits.index)
    is_kept = (rng.random(len(visits)) < 0.5) & visits["kitchen"].duplicated()
    visits["stock"] = drawn.mask(is_kept).groupby(visits["kitchen"]).ffill()
    visits["call"] = rng.choice(["routine", "complaint"], len(visits), p=[0.7, 0.3])
    known, assumed = upcoming_of(
        visits, faults[faults["visit"].isin(visits["visit"])], "stock, call"
    )
    assert dict(known["stock"]) == dict(visits.groupby("kitchen")["stock"].last())
    assert set(known["call"]) == {"routine"}
    assert assumed["call"] == "routine, its commonest value"


def test_a_model_of_dates_is_not_compared_with_one_of_numbers(trained):
    visits, faults = simulated()
    visits["day"] = (visits["day"] - FIRST_DAY).dt.days
    counted = load_dataset(load_spec(project(visits, faults)))
    change = load_model(trained[0]).bundle.mismatch(counted.spec, counted.trained.all_kinds)
    assert change == "the column 'day' is no longer a date"


def test_a_forecast_for_a_day_is_at_the_time_when_visits_are():
    visits, faults = simulated()
    visits["day"] += pd.to_timedelta(9 + np.arange(len(visits)) % 3, "h")
    known, assumed = upcoming_of(visits, faults, "day")
    assert set(known["day"]) == {pd.Timestamp(f"{NEXT_WEEK} 10:00")}
    assert "usual time of day" in assumed["day"]


def with_later_visits(spoil=lambda faults: faults):
    """The records, and 150 visits since training whose faults are passed through `spoil`."""
    visits, faults = simulated()
    later = visits[:150].assign(
        visit="n" + visits["visit"], day=visits["day"] + pd.Timedelta("700D")
    )
    of_later = faults.assign(visit="n" + faults["visit"])
    of_later = of_later[of_later["visit"].isin(later["visit"])]
    project(pd.concat([visits, later]), pd.concat([faults, spoil(of_later)]))


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda faults: faults[:0], "missing-findings"),
        (lambda faults: faults.assign(size=faults["size"] * 25.4), "unit-change"),
    ],
)
def test_a_broken_export_of_recent_visits_refuses_the_forecast(trained, spoil, code):
    with_later_visits(spoil)
    with pytest.raises(MolError) as raised:
        listed(trained, on="2023-11-08")
    assert raised.value.code == code
    with_later_visits()
    assert "doubt" not in listed(trained, on="2023-11-08")


def test_one_row_for_each_thing_is_not_held_against_one_for_each_visit():
    rng = np.random.default_rng(0)
    is_bad = np.arange(200) < 40
    kitchen = np.repeat(np.arange(200), np.where(is_bad, 10, 2))
    visits = pd.DataFrame({"visit": np.arange(len(kitchen)), "kitchen": kitchen, "seats": 20})
    visits["day"] = FIRST_DAY + pd.to_timedelta(rng.integers(700, size=len(kitchen)), "D")
    has_fault = rng.random(len(kitchen)) < np.where(is_bad[kitchen], 0.8, 0.05)
    faults = visits.loc[has_fault, ["visit"]].assign(kind="mice", size=rng.random(has_fault.sum()))
    visits["grade"] = np.where(has_fault, "high", "low")
    store_model(load_spec(project(visits, faults, SPEC + "refit: false\n")), Path("model"))
    table = listed([Path("model")])
    assert (len(table), "doubt" in table) == (200, False)


def test_a_history_that_many_cases_list_counts_as_that_of_one_thing(trained):
    visits, faults = simulated()
    dirtiest = faults.merge(visits).groupby("kitchen")["size"].mean().idxmax()
    case = {"visit": "new", "kitchen": dirtiest, "seats": 20, "day": pd.Timestamp(NEXT_WEEK)}
    one = request_for(case, visits, faults)
    days = pd.date_range(NEXT_WEEK, periods=60).strftime("%Y-%m-%d")
    request = [one | {"visit": day, "day": day, "seats": 10 + at} for at, day in enumerate(days)]
    model = load_model(trained[0])
    assert len(set(as_visits(model.reader.read(request)).cases.groups)) == 1
    assert "doubt" not in model.predict(request)
