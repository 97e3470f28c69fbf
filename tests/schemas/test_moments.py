"""Moments are instants and calendar periods. All data here is simulated."""

import subprocess
import sys
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from molcore import Cases, JointMOL
from molcore.columns import Sample, TableFormat
from molcore.internal import column_types, guess_type
from molcore_schemas import DataError, load_dataset
from molcore_schemas._moments import Reach
from molcore_schemas.internal import (
    TRACK_RECORD,
    RequestReader,
    Trained,
    history_words,
    load_records,
    load_upcoming,
    parse_spec,
    sides,
)

NIGHT = pd.date_range("2023-10-28 23:00", periods=8, freq="30min", tz="UTC").tz_convert(
    "Europe/Berlin"
)
MONTHS = pd.period_range("2019-09", periods=16, freq="M")
QUARTERS = pd.period_range("2022Q3", periods=8, freq="Q")
MONDAYS = pd.date_range("2020-12-07", periods=8, freq="7D")


def spec_for(moments, earlier="all", at="when", more="", file="t.csv", history=True):
    """One site, with a case at each of these moments."""
    table = pd.DataFrame({"id": range(len(moments)), "site": "s", at: pd.Series(moments)})
    table = table.assign(x=table["id"], y=table["id"] % 2)
    if file.endswith("csv"):
        table.to_csv(file, index=False)
    else:
        table.to_parquet(file)
    text = f"name: t\ndata: {file}\ncase: id\nlabel: y\nscale: [0, 1]\n{more}\n"
    if not history:
        return parse_spec(text + "views: {v: {features: x}}")
    view = f"{{features: x, earlier: {earlier}}}"
    return parse_spec(text + f"history: {{of: site, at: {at}}}\nviews: {{v: {view}}}")


def load(*arguments, **options):
    return load_dataset(spec_for(*arguments, **options))


def n_read(dataset):
    return np.bincount(dataset.cases.case_index("v"), minlength=len(dataset)).tolist()


def up_to(most, n):
    return [min(k, most) for k in range(n)]


def ages(dataset):
    return dataset.cases.findings(TRACK_RECORD)["days since last grade"].to_numpy()[1:]


def as_released(dataset, **changes):
    """What the last release would have stored of these cases."""
    record = {"at": dataset.conventions[TRACK_RECORD]["at"], "depth": 100} | changes
    return replace(dataset.trained, conventions=dataset.conventions | {TRACK_RECORD: record})


def in_many_zones(moments):
    zones = ["Asia/Tokyo", "America/New_York", "UTC", "Europe/Berlin"]
    return [moment.tz_convert(zones[k % 4]) for k, moment in enumerate(moments)]


# Instants.


@pytest.mark.parametrize(
    ("moments", "options"),
    [
        (NIGHT.map(str), {}),
        (NIGHT.strftime("%d %b %Y %I:%M %p %z"), {}),
        (NIGHT.strftime("%d/%m/%Y %H:%M GMT%z"), {}),
        (NIGHT.strftime("%Y-%m-%d %H:%M %Z"), {}),
        (NIGHT.strftime("%Y%m%dT%H%M%S%z"), {}),
        (NIGHT.map(lambda moment: f"{moment.isoformat()}[Europe/Berlin]"), {}),
        (NIGHT, {"file": "t.parquet"}),
        (NIGHT.tz_convert("UTC"), {"more": "read: {zone: Europe/Berlin}"}),
        (NIGHT.tz_convert("UTC"), {"more": "read: {zone: Europe/Berlin}", "file": "t.parquet"}),
        (list(map(str, in_many_zones(NIGHT))), {}),
        (list(map(str, in_many_zones(NIGHT))), {"more": "shared: [when]"}),
    ],
)
def test_times_with_offsets_are_ordered_and_aged_as_instants(moments, options):
    dataset = load(moments, "1 hour", **options)
    assert n_read(dataset) == up_to(2, 8)
    assert ages(dataset) == pytest.approx(1 / 48)


def test_features_and_words_stay_on_the_local_clock():
    dataset = load(NIGHT.map(str), more="shared: [when]")
    assert list(dataset.cases.findings(TRACK_RECORD)["when"]) == list(NIGHT.tz_localize(None))
    assert history_words.last_grades(dataset)[5].startswith("Last graded 0 on 2023-10-29 02:00:00")
    mixed = load(list(map(str, in_many_zones(NIGHT))), "1 case")
    assert history_words.found(mixed, "v", np.arange(2)) == [
        "Found on 2023-10-29 08:00:00 (v)",
        "Found on 2023-10-28 19:30:00 (v)",
    ]


@pytest.mark.parametrize(
    "cells", [NIGHT, NIGHT.to_pydatetime(), NIGHT.map(str), in_many_zones(NIGHT)]
)
def test_frames_and_requests_are_ordered_as_files_are(cells):
    reader = RequestReader(load(NIGHT.map(str), "1 hour").trained)
    rows = [{"id": k, "site": "s", "when": cell, "x": 1, "y": 0} for k, cell in enumerate(cells)]
    assert n_read(reader.read(rows)) == n_read(reader.read(pd.DataFrame(rows))) == up_to(2, 8)
    assert n_read(reader.read([rows[3] | {"history": rows}])) == [2]


def test_midnight_keeps_its_offset_among_times_of_other_zones():
    cells = ["2024-01-01 00:00-05:00", "2024-01-01 02:00+00:00"]
    reader = RequestReader(load(NIGHT.map(str)).trained)
    rows = [{"site": "s", "when": datetime.fromisoformat(cell), "x": 1, "y": 0} for cell in cells]
    assert n_read(reader.read(rows)) == [1, 0]


def test_a_time_in_the_hour_that_comes_twice_reads_nothing_that_may_be_later():
    dataset = load(NIGHT.tz_localize(None), more="read: {zone: Europe/Berlin}")
    assert n_read(dataset) == [0, 1, 2, 2, 2, 2, 6, 7]


def test_files_may_each_have_their_own_zone():
    spec = spec_for(["2024-01-01 20:00"], file="a.csv")
    Path("b.csv").write_text("id,site,when,x,y\n1,s,2024-01-02 03:00,1,1\n")
    files = {"a.csv": {"read": {"zone": "America/Chicago"}}, "b.csv": {"read": {"zone": "+09:00"}}}
    text = spec.model_dump(exclude_unset=True) | {"data": ["a.csv", "b.csv"], "files": files}
    assert n_read(load_dataset(spec.model_validate(text))) == [1, 0]


def test_a_week_reaches_the_same_hour_though_the_clocks_have_changed():
    weekly = pd.date_range("2023-10-02 09:00", periods=30, freq="7D").tz_localize("Europe/Berlin")
    assert n_read(load(weekly.map(str), "7 days")) == up_to(1, 30)


def test_each_site_counts_days_on_its_own_clock():
    weekly = pd.date_range("2023-10-02", periods=30, freq="7D")
    spec = spec_for(weekly.tz_localize("Europe/Berlin").map(str), "1 week")
    table = pd.read_csv("t.csv")
    other = table.assign(id=table["id"] + 30, site="t", when=weekly.tz_localize("America/Chicago"))
    pd.concat([table, other]).to_csv("t.csv", index=False)
    assert n_read(load_dataset(spec)) == 2 * up_to(1, 30)


def test_a_thing_that_moves_between_zones_has_days_of_24_hours():
    moments = pd.date_range("2024-01-01", periods=20, freq="6h", tz="UTC")
    assert n_read(load(list(map(str, in_many_zones(moments))), "1 day")) == up_to(4, 20)


def test_a_zone_leaves_days_with_no_time_alone():
    days = pd.date_range("2023-10-27", periods=4)
    assert list(ages(load(days, more="read: {zone: Europe/Berlin}"))) == [1, 1, 1]


@pytest.mark.parametrize("history", [True, False])
@pytest.mark.parametrize(
    ("way", "n_before", "start"),
    [
        ("latest: 0.5", 4, "2023-10-29 02:00:00+01:00"),
        ("from: 2023-10-29T01:00Z", 4, "2023-10-29 02:00:00+01:00"),
        ("from: 2023-10-29 01:30", 1, "2023-10-29 01:30:00"),
    ],
)
def test_a_split_is_at_an_instant(history, way, n_before, start):
    side = sides(load(NIGHT.map(str), more=f"split: {{column: when, {way}}}", history=history))
    assert (list(side.train), side.start) == ([k < n_before for k in range(8)], start)


def test_a_forecast_s_day_begins_on_the_local_clock():
    times = ["2023-06-01 23:30+02:00", "2023-06-02 00:30+02:00", "2023-12-01 00:30+01:00"]
    dataset, _ = load_upcoming(spec_for(times), Trained(), on="2023-06-02")
    assert (n_read(dataset), list(dataset.carried["last_case"])) == ([1], ["2023-06-01 23:30:00"])


# Periods.


@pytest.mark.parametrize(
    "cells",
    [
        *map(MONTHS.strftime, ["%m.%Y", "%Y.%m", "%m/%Y", "%Y/%m", "%YM%m", "%Y%m", "%m%Y"]),
        *map(MONTHS.strftime, ["%b %Y", "%B %Y", "%b%Y", "%Y-%b", "%Y-%m", "%m-%Y", "%Y_%m"]),
        [f"{month.month}.{month.year}" for month in MONTHS],
        [f"{month.year}.{month.month}" for month in MONTHS],
        *(MONTHS.strftime(form).astype(float) for form in ["%m.%Y", "%Y.%m", "%Y%m", "%m%Y"]),
        MONTHS,
    ],
)
@pytest.mark.parametrize("file", ["t.csv", "t.parquet"])
def test_months_are_months_however_they_are_written(cells, file):
    dataset = load(cells, "3 months", file=file)
    assert n_read(dataset) == up_to(3, 16)
    assert dataset.digest == load(MONTHS.strftime("%Y-%m"), "3 months").digest
    assert history_words.last_grades(dataset)[1] == "Last graded 0 in 2019-09."


@pytest.mark.parametrize(
    ("cells", "at", "earlier", "words"),
    [
        *(
            (QUARTERS.strftime(form), "when", "6 months", "2022-Q3")
            for form in ["%Y-Q%q", "Q%q %Y", "%YQ%q", "%qQ%Y", "Q%q/%Y", "%Y%q"]
        ),
        *(
            (QUARTERS.strftime(form), "Quartal", "2 quarters", "2022-Q3")
            for form in ["%Y.%q", "%q.%Y", "%q/%Y", "%Y0%q", "%Y-%q"]
        ),
        *(
            (MONDAYS.strftime(form), "when", "2 weeks", "2020-W50")
            for form in ["%G-W%V", "%GW%V", "%G%V", "KW %V/%G", "%V/%G", "%V.%G", "%G-%V"]
        ),
        (MONDAYS.strftime("%G.%V").astype(float), "week", "2", "2020-W50"),
        ([202252, *range(202301, 202308)], "when", "2 weeks", "2022-W52"),
        (range(202301, 202309), "YEARWEEK", "14 days", "2023-W01"),
        (range(202301, 202309), "YEARMONTH", "2", "2023-01"),
        (MONTHS[:8].strftime("%b-%y"), "month", "2 months", "2019-09"),
        (MONTHS[:8].strftime("%m.%y"), "month", "2 months", "2019-09"),
    ],
)
def test_other_periods_have_their_order_and_reach(cells, at, earlier, words):
    dataset = load(cells, earlier, at)
    assert n_read(dataset) == up_to(2, 8)
    assert history_words.last_grades(dataset)[1] == f"Last graded 0 in {words}."


@pytest.mark.parametrize(
    ("frequency", "earlier"),
    [
        *[("Q", "6 months"), ("Q-MAR", "2"), ("W", "2"), ("W-SAT", "2"), ("Y", "2 years")],
        *[("Y-JUN", "2"), ("2M", "4 months"), ("D", "2 days"), ("h", "2 hours")],
    ],
)
def test_periods_of_pandas_are_read_in_parquet_and_in_frames(frequency, earlier):
    periods = pd.period_range("2019-11-05", periods=6, freq=frequency)
    dataset = load(periods, earlier, file="t.parquet")
    assert n_read(dataset) == up_to(2, 6)
    frame = pd.read_parquet("t.parquet")
    for kind in (periods.dtype, object, "category"):
        given = RequestReader(dataset.trained).read(frame.astype({"when": kind}))
        assert (list(given.when.end), n_read(given)) == (list(dataset.when.end), up_to(2, 6))


def test_periods_in_parquet_are_known_to_a_process_that_has_met_none():
    spec_for(MONTHS, file="t.parquet")
    program = (
        "import molcore.columns, pyarrow.parquet as pq; from molcore.internal import plain;"
        "print(plain(pq.read_table('t.parquet')['when'])[0])"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"2019-09"]


def test_periods_are_dates_to_an_estimator():
    months = pd.period_range("2010-01", periods=120, freq="M")
    y = (months.year > 2014).astype(int)
    cases = Cases.from_wide(pd.DataFrame({"month": months}), views={"v": ["month"]})
    model = JointMOL("sparse-linear").fit(cases, y)
    first_days = Cases.from_wide(pd.DataFrame({"month": months.start_time}), views={"v": ["month"]})
    assert list(model.predict(cases)) == list(model.predict(first_days))


@pytest.mark.parametrize(
    ("cells", "earlier", "more"),
    [
        (range(202301, 202309), "3 months", ""),
        (QUARTERS.strftime("%Y.%q"), "6 months", ""),
        (QUARTERS.strftime("%q.%Y"), "all", ""),
        ([float(f"{month.year}.{month.month}") for month in MONTHS], "all", ""),
        ([200105, 200131, 200220, 200317], "3 weeks", ""),
        ([202251, 202252, 202300, 202301], "2 weeks", ""),
        (MONTHS.strftime("%m.%Y"), "all", "columns: {when: number}"),
        (MONTHS.strftime("%Y%m"), "3 months", "columns: {when: number}"),
    ],
)
def test_numbers_that_could_be_several_periods_are_refused(cells, earlier, more):
    with pytest.raises(DataError, match="periods: months") as raised:
        load(cells, earlier, more=more + "\ninvalid_rows: skip")
    assert raised.value.code == "unclear-period"


@pytest.mark.parametrize(("periods", "most"), [("months", 1), ("weeks", 4)])
def test_the_key_periods_settles_what_numbers_count(periods, most):
    dataset = load(
        range(202301, 202309), "1 month", more=f"columns: {{when: {{periods: {periods}}}}}"
    )
    assert n_read(dataset) == up_to(most, 8)


@pytest.mark.parametrize(
    "cells",
    [
        np.arange(2022, 2024, 0.25),
        np.arange(2022, 2024, 1 / 12).round(2),
        np.arange(2022, 2024, 0.1).round(1),
        np.arange(1.2, 9),
        np.linspace(1, 12, 30).round(4),
        np.linspace(1, 12, 30).round(2),
        range(200_001, 200_150),
        range(200_001, 200_030),
        range(11_990, 12_030),
        range(2_015, 2_024),
    ],
)
def test_a_decimal_or_a_counter_stays_a_number(cells):
    dataset = load(cells)
    assert list(dataset.when.end) == list(cells)


@pytest.mark.parametrize("form", ["%Y%m%d", "%d%m%Y", "%m%d%Y"])
def test_days_as_digits_are_days(form):
    days = pd.date_range("2023-12-01", periods=9, freq="9D")
    assert list(load(days.strftime(form).astype(int)).when.end) == list(days)


@pytest.mark.parametrize("form", ["%m.%Y", "%Y%m"])
def test_months_are_found_where_an_even_sample_would_see_only_one(form):
    spec = spec_for(list(MONTHS.strftime(form)) * 200, "1 case")
    assert load_dataset(spec).when.calendar.period == "M"


def test_one_wrong_month_is_refused_and_leaves_the_others_months():
    with pytest.raises(DataError, match=r"line 18.*'202013'"):
        load([*MONTHS.strftime("%Y%m"), "202013"], "3 months")


@pytest.mark.parametrize("cell", [2020.1, "2020.10", 202010, 10.202, "Oct 2020", "2020-10-15"])
def test_a_new_case_is_of_the_period_that_training_had(cell):
    reader = RequestReader(load(MONTHS.strftime("%Y.%m")).trained)
    history = [{"when": month, "x": 1, "y": 0} for month in ("2020.09", "2020.10")]
    case = reader.read([{"site": "s", "when": cell, "history": history}])
    assert (n_read(case), case.when.moments.text(0)) == ([1], "2020-10")


@pytest.mark.parametrize("history", [True, False])
@pytest.mark.parametrize("start", ["01.2020", "202001", "2020-01", "2020-01-20", "2020-Q1", "2020"])
def test_a_split_begins_with_a_period(history, start):
    more = f"split: {{column: when, from: {start}}}"
    side = sides(load(MONTHS.strftime("%m.%Y"), more=more, history=history))
    assert (list(side.train), side.start) == (list(MONTHS.year < 2020), "2020-01")


def test_a_forecast_is_for_the_period_of_its_day():
    spec = spec_for(MONTHS.strftime("%m.%Y"))
    dataset, _ = load_upcoming(spec, Trained(), on="2020-02-20", since="01.2020")
    assert (n_read(dataset), list(dataset.cases.ids)) == ([5], [("s", "2020-02")])
    assert list(dataset.carried["last_case"]) == ["2020-01"]
    yearly, _ = load_upcoming(spec_for(range(2015, 2024)), Trained(), on="2020-02-20")
    assert n_read(yearly) == [5]


@pytest.mark.parametrize("form", ["%Y-%m", "%m.%Y", "%Y-Q%q", "W"])
def test_a_period_that_has_not_ended_is_not_clean(form):
    now = pd.Period(date.today(), "W" if "W" in form else "Q" if "Q" in form else "M")
    cells = [str(now + k) if "W" in form else (now + k).strftime(form) for k in (-2, -1, 0, 1)]
    pd.DataFrame({"id": range(4), "site": "s", "when": cells}).to_csv("t.csv", index=False)
    Path("f.csv").write_text("id,x,y\n0,1,1\n")
    spec = parse_spec(
        "{name: t, data: t.csv, case: id, scale: [0, 1], no_findings: lowest,"
        " history: {of: site, at: when}, views: {v: {data: f.csv, features: x, grade: y,"
        " earlier: all}}}"
    )
    assert list(load_dataset(spec).ranks) == [1, 0, -1, -1]


# Reaches.


@settings(max_examples=60)
@given(st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)), st.integers(1, 60))
def test_months_back_are_those_of_the_calendar(moment, n):
    moments = np.array([moment], "M8[s]")
    assert Reach(n, "month").before(moments)[0] == moments[0] - pd.DateOffset(months=n)
    assert Reach(n / 2, "year").before(moments)[0] == moments[0] - pd.DateOffset(months=6 * n)


@pytest.mark.parametrize("frequency", ["MS", "ME"])
@pytest.mark.parametrize(("earlier", "most"), [("1 month", 1), ("6 months", 6), ("1 year", 12)])
def test_monthly_cases_always_read_as_many_months(frequency, earlier, most):
    assert n_read(load(pd.date_range("2023", periods=30, freq=frequency), earlier)) == up_to(
        most, 30
    )


# Stored models.


def test_a_released_model_counts_months_and_numbers_as_it_did():
    spec = spec_for(pd.date_range("2023", periods=9, freq="MS"), "6 months")
    assert n_read(load_records(spec, as_released(load_dataset(spec))))[-3:] == [6, 6, 5]
    spec = spec_for([202311, 202312, 202401], "3 months", "month")
    trained = Trained({"x": "number"}, {TRACK_RECORD: {"at": "number", "depth": 100}}, spec)
    assert n_read(load_records(spec, trained)) == [0, 1, 0]


def test_a_released_model_ages_by_the_clock_and_no_longer_reads_the_future():
    spec = spec_for(NIGHT.map(str))
    dataset = load_records(spec, as_released(load_dataset(spec)))
    assert n_read(dataset) == list(range(8))
    assert (48 * ages(dataset)).round().tolist() == [1, 1, 1, -1, 1, 1, 1]
    spec = spec_for(MONTHS.strftime("%m.%Y"))
    trained = Trained({"x": "number"}, {TRACK_RECORD: {"at": "number", "depth": 100}}, spec)
    with pytest.raises(DataError, match="must be trained again"):
        load_records(spec, trained)


# What `mol init` takes for dates.


DAYS = list(pd.date_range("2019-08-30", periods=40, freq="9D").strftime("%Y%m%d"))


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        *((name, DAYS, "date") for name in ["INSPECTIONDATE", "dateofvisit", "DT_INSP", "INSPDT"]),
        ("amount", DAYS, "number"),
        ("INSPECTIONDATE", range(45_000, 45_040), "date"),
        ("candidate", range(45_000, 45_040), "number"),
        ("period", MONTHS.strftime("%Y%m"), "date"),
        ("YEARWEEK", MONDAYS.strftime("%G%V"), "date"),
        ("price", MONTHS.strftime("%Y%m"), "number"),
        ("x", MONTHS.strftime("%m.%Y"), "date"),
        ("x", MONTHS.strftime("%m/%Y"), "date"),
        ("x", QUARTERS.strftime("Q%q %Y"), "date"),
        ("month", MONTHS.strftime("%b-%y"), "date"),
        ("months", np.linspace(1, 12, 30).round(2), "number"),
        ("date", np.arange(2022, 2024, 0.25), "number"),
    ],
)
def test_a_draft_takes_for_dates_what_a_history_would(name, cells, kind):
    sample = Sample(name, list(map(str, cells)), TableFormat(epoch=datetime(1899, 12, 30)))
    assert guess_type(sample, among=column_types.known)[0] == kind


# DECIMAL columns.


def with_codes(codes, trained=None):
    table = {"id": codes, "x": codes, "y": [0] * len(codes)}
    pq.write_table(pa.table(table), "t.parquet")
    spec = parse_spec(
        "{name: t, data: t.parquet, case: id, label: y, scale: [0, 1], columns: {x: category},"
        " views: {v: {features: x}}}"
    )
    return load_records(spec, trained or Trained())


def test_a_decimal_gives_the_categories_and_ids_of_a_double():
    texts = ["0", "0.00001", "-1.5", "10", "100.25"]
    of_decimals = with_codes(pa.array(map(Decimal, texts), pa.decimal128(38, 10)))
    assert list(of_decimals.keys) == texts
    assert of_decimals.digest == with_codes(list(map(float, texts))).digest


def test_a_model_that_knows_a_decimal_with_its_zeros_still_does():
    trained = with_codes(["1.500", "2.250"]).trained
    dataset = with_codes([Decimal("1.500"), Decimal("2.250")], trained)
    assert list(dataset.cases.findings("v")["x"]) == ["1.500", "2.250"]
