"""Another spelling gives the clean result, in training and in new cases, or is refused by name."""

import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from molcore import MolError
from molcore.internal import upgraded_header
from molcore_schemas import DataError, load_dataset, load_spec
from molcore_schemas.internal import (
    RequestReader,
    Trained,
    load_for_prediction,
    spec_changes,
    with_values,
)

SPEC = "name: t\ndata: t*.csv\ncase: id\nlabel: y\nscale: [0, 1, 2]\n"
SPEC += "views: {a: {features: [x]}, b: {features: [k]}}\n"
MOMENTS = pd.Series(pd.date_range("2024-01-01 07:30", periods=60, freq="149h"))


def spec_for(*files, options=None, extra="", y=0):
    for path in Path().glob("t*.csv"):
        path.unlink()
    for number, cells in enumerate(files):
        ids = [f"{number}-{i}" for i in range(len(cells))]
        table = pd.DataFrame({"id": ids, "x": list(cells), "k": 1, "y": y})
        table.to_csv(f"t{number}.csv", index=False)
    columns = f"columns: {{x: {options}}}\n" if options else ""
    Path("s.yaml").write_text(SPEC + columns + extra)
    return load_spec("s.yaml")


def load(*files, **keys):
    return load_dataset(spec_for(*files, **keys))


def values(dataset):
    return dataset.cases.findings("a")["x"].tolist()


def as_new(trained, cells):
    """A file and a request must agree. The conventions go by way of JSON, as in a stored model."""
    known = trained.kinds, json.loads(json.dumps(trained.conventions))
    rows = [{"id": i, "x": cell, "k": 1} for i, cell in enumerate(cells)]
    found = values(RequestReader(Trained(*known, trained.spec)).read(rows))
    pd.DataFrame(rows).to_csv("new.csv", index=False)
    spec = trained.spec.replace(data=["new.csv"])
    assert values(load_for_prediction(spec, Trained(*known))) == found
    return found


def code(function, *arguments, **keys):
    with pytest.raises(DataError) as caught:
        function(*arguments, **keys)
    return caught.value.code


@pytest.mark.parametrize(
    ("clean", "worn"),
    [
        (["Dry", "Black ice"], ["DRY", "BLACK_ICE"]),
        (["01", "02"], [1, 2]),
        (["Über", "on-ramp"], ["ÜBER", "ON RAMP."]),
    ],
)
def test_categories_come_to_one_spelling(clean, worn):
    trained = load(clean * 15, worn * 25, options="category")
    assert values(trained) == clean * 40
    assert as_new(trained, [*worn, "new"]) == [*clean, "new"]


def test_a_model_stored_without_conventions_reads_cells_as_they_are():
    spec = spec_for(["Wet", "Wet", "wet", "None"])
    trained = Trained({"x": "category", "k": "number"})
    assert values(load_for_prediction(spec, trained)) == ["Wet", "Wet", "wet"]


def test_a_model_stored_without_conventions_takes_braces_for_no_list():
    kinds = {"x": "tags", "k": "number"}
    header = upgraded_header({"format": 2, "kinds": kinds, "spec": {"views": {}}})
    spec = spec_for(["{a,b}", "a;b"])
    old = Trained(header["kinds"], header["conventions"])
    assert values(load_for_prediction(spec, old)) == [("{a,b}",), ("a", "b")]


def test_spellings_that_go_with_other_grades_are_refused_or_kept_apart():
    cells, y = ["Aa", "AA", "aa", "aa"] * 20, [1, 2, 0, 1] * 20
    assert code(load, cells, y=y) == "spelling-conflict"
    trained = load(cells, y=y, extra="accept: spelling-conflict:x")
    assert values(trained) == cells
    assert as_new(trained, ["AA", "aa"]) == ["AA", "aa"]


@pytest.mark.parametrize(
    ("cells", "n_findings"),
    [(["EU", "AS", "NA"], 3), (["Light", "None"], 2), (["Y", "N", "NA"], 2), (["Dry", "NA"], 1)],
)
def test_na_and_none_are_categories_where_they_plainly_are(cells, n_findings):
    trained = load(cells)
    assert len(values(trained)) == n_findings
    assert len(as_new(trained, cells[-1:])) == n_findings + 1 - len(cells)


def written(zone, of="Asia/Tokyo"):
    return [moment.isoformat() for moment in MOMENTS.dt.tz_localize(of).dt.tz_convert(zone)]


@pytest.mark.parametrize("home", ["Asia/Tokyo", "Europe/Lisbon", "America/Chicago"])
@pytest.mark.parametrize("kind", ["date", "time"])
def test_the_same_instants_in_another_zone_are_on_the_clock_of_training(home, kind):
    clock = MOMENTS if kind == "date" else MOMENTS - MOMENTS.dt.normalize()
    trained = load(written(home, home), options=kind)
    assert values(trained) == clock.tolist()
    for zone in ("UTC", "Asia/Kolkata"):
        assert as_new(trained, written(zone, home)) == clock.tolist()
    frame = pd.DataFrame({"x": MOMENTS.dt.tz_localize(home).dt.tz_convert("UTC"), "k": 1})
    reader = RequestReader(trained.trained)
    assert values(reader.read(frame)) == clock.tolist()


def test_a_file_in_utc_comes_to_the_clock_of_the_others_or_needs_its_zone():
    twice, keys = MOMENTS.tolist() * 2, {"options": "date", "extra": "repeats: keep\n"}
    assert values(load(written("Asia/Tokyo"), written("UTC"), **keys)) == twice
    assert code(load, MOMENTS, written("UTC"), **keys) == "time-zone"
    keys["extra"] += "read: {zone: Asia/Tokyo}"
    assert values(load(MOMENTS, written("UTC"), **keys)) == twice
    assert code(as_new, load(MOMENTS, options="date"), written("UTC")) == "time-zone"


@pytest.mark.parametrize(
    ("first", "last"), [(1940, 2000), (1935, 1965), (1995, 2024), (2019, 2030)]
)
def test_two_digit_years_get_their_century(first, last):
    days = pd.date_range(str(first), str(last), periods=50).normalize()
    short = days.strftime("%d-%b-%y")
    assert values(load(short, options="date")) == days.tolist()
    assert as_new(load(days, options="date"), short[:2]) == days[:2].tolist()


def test_two_digit_years_all_round_the_century_need_their_first_year():
    short = [f"5 Mar {year % 100:02d}" for year in range(1925, 2022)]
    assert code(load, short, options="date") == "century"
    found = values(load(short, options="date", extra="read: {first_year: 1925}"))
    assert (found[0].year, found[-1].year) == (1925, 2021)


def test_a_short_request_has_the_order_of_day_and_month_that_training_showed():
    trained = load(["25/03/2024", "01/02/2024"], options="date")
    assert as_new(trained, ["03/04/2024"]) == [datetime(2024, 4, 3)]


@pytest.mark.parametrize(
    "form", ["${}", "{} €", "₹{}", "Rs. {}", "CHF {}", "{} zł", "R$ {}", "{}円", "{}\xa0kr"]
)
def test_amounts_of_money_are_numbers(form):
    assert values(load([form.format(n) for n in ("12.50", "7", "1300")])) == [12.5, 7, 1300]
    assert values(load([form.format(n) for n in ("12,50", "7")])) == [12.5, 7]
    grouped = [form.format("2,428"), form.format("7")]
    assert code(load, grouped) == "number-format"
    assert values(load(grouped, extra="read: {thousands: ','}")) == [2428, 7]


def test_another_currency_is_refused():
    trained = load(["$5", "-$2", "7"])
    assert as_new(trained, ["USD 3", 4]) == [3, 4]
    assert code(as_new, trained, ["€3"]) == code(load, ["$5", "$6", "€7"]) == "unit-change"


@pytest.mark.parametrize(
    "cells",
    [
        pd.to_timedelta([5400, 93_600], "s").astype(str),
        ["1:30:00", "1 day, 2:00:00"],
        ["1:30:00", "26:00:00"],
        ["PT1H30M", "P1DT2H"],
        ["1h 30m", "26 hours"],
    ],
)
def test_durations_are_seconds(cells):
    trained = load(cells)
    assert values(trained) == [5400, 93_600]
    frame = pd.DataFrame({"x": pd.to_timedelta([90, None], "m"), "k": 1})
    assert values(RequestReader(Trained(trained.kinds, spec=trained.spec)).read(frame)) == [5400]


def test_an_offset_one_hour_from_trainings_only_one_needs_the_zone():
    trained = load(["2024-01-05T08:00+01:00"], options="date")
    assert code(as_new, trained, ["2024-07-05T08:00+02:00"]) == "time-zone"


def test_short_durations_in_a_workbook_are_no_times_of_day():
    spec = spec_for([1]).replace(data=["t.xlsx"])
    sheet = (book := openpyxl.Workbook()).active
    sheet.append(["id", "x", "k", "y"])
    for minutes in range(30):
        sheet.append([minutes, timedelta(minutes=minutes), 1, 0])
    book.save("t.xlsx")
    assert values(load_dataset(spec)) == list(range(0, 1800, 60))


def test_a_map_takes_patterns_and_names_the_keys_that_never_match():
    entries = r'{"/car.*/": Car, "/(\\w+) bike/": \1, Car park: Park, Lorry: Truck}'
    dataset = load(["CAR (saloon)", "Car park", "Motor bike", "Bus"], options=f"{{map: {entries}}}")
    assert values(dataset) == ["Car", "Park", "Motor", "Bus"]
    (warning,) = dataset.warnings
    assert (warning.code, "'Lorry' in" in warning) == ("unused-key", True)
    with pytest.raises(MolError, match="no valid pattern"):
        load(["a"], options='{map: {"/(a/": b}}')


def test_a_map_comes_from_a_code_book_and_a_stored_spec_needs_no_file():
    Path("codes.csv").write_text("code;label\n01;Dry\n02;Wet\n03;Ice\n")
    dataset = load([1, 2], options="{map: codes.csv}")
    assert (values(dataset), dataset.warnings) == (["Dry", "Wet"], [])
    assert dataset.spec.for_storage().columns["x"].translate("3") == "Ice"
    Path("book.csv").write_text("field,label,code\nx,Dry,1\nlight,Dark,1\n")
    book = "{codebook: {file: book.csv, code: code, meaning: label%s}}"
    assert values(load([1], options=book % ", where: {field: x}")) == ["Dry"]
    with pytest.raises(DataError, match="two meanings"):
        load([1], options=book % "")


def test_a_column_with_a_blank_header_is_called_by_its_place():
    spec = spec_for([1], options="{aliases: [column 2]}")
    Path("t0.csv").write_text("id,,k,y\n1,5,1,0\n")
    assert values(load_dataset(spec)) == [5]


def test_a_feature_that_is_the_grade_in_other_words_is_refused():
    y = np.arange(90) % 3
    words = np.array(["file", "watch", "close"])[y]
    assert code(load, words, y=y) == code(load, y * 10, y=y) == "label-leak"
    assert len(load(words, y=y, extra="accept: label-leak:x")) == 90
    assert len(load(y + np.linspace(0, 0.9, 90), y=y)) == 90  # a measurement with thresholds


@pytest.mark.parametrize(
    ("cells", "options", "changed"),
    [
        ([0, 5], "{factor: 0.1}", True),
        ([0, 5], "{missing: [0]}", True),
        ([0, 5], "{missing: [-1], max: 9, aliases: [z]}", False),
        (["Dry", "Wet"], "{map: {DRY: Wet}}", True),
        (["Dry", "Wet"], "{map: {Damp: Wet}}", False),
    ],
)
def test_a_spec_that_reads_trainings_cells_otherwise_is_named(cells, options, changed):
    trained = load(cells)
    known = trained.spec.for_storage(), trained.kinds, trained.conventions
    found = spec_changes(spec_for(cells, options=options), *known)
    assert [(p.code, p.column) for p in found] == ([("spec-changed", "x")] if changed else [])


def test_a_value_is_set_in_every_case_as_a_file_would_give_it():
    dataset = load(["Dry", None, "Wet"], extra="shared: []")
    changed, words = with_values(dataset, ["X=WET", "k="])
    assert (values(changed), changed.cases.counts().tolist()) == (["Wet"] * 3, [[1, 0]] * 3)
    assert words[0].startswith("x = WET")
    with pytest.raises(MolError, match="not a number"):
        with_values(dataset, ["k=many"])


STACKED = {
    "headings": "Light\ncode,label\n1,Dark\n2,Dim\n\nX\ncode,label\n1,Dry\n2,Wet\nU,\n3,Ice\n",
    "the first": "A guide\n\nX:,\ncode,label\n1,Dry\n2,Wet\nU,\n3,Ice\nLight,\n1,Dark\n2,Dim\n",
    "headers": "light_id,label\n1,Dark\n2,Dim\n,\nx_id,label\n1,Dry\n2,Wet\nU,\n3,Ice\n",
    "a margin": "field,code,label\nLight,1,Dark\n,2,Dim\nX,,\n,1,Dry\n,2,Wet\n,3,Ice\n",
    "a remark": "code,label\nLight codes\n1,Dark\n2,Dim\n\nX\n1,Dry\nSince 2011:\n2,Wet\n3,Ice\n",
    "no header": "x\n1,Dry\n2,Wet\nU,\n3,Ice\n\nLight\n1,Dark\n2,Dim\n",
}


@pytest.mark.parametrize("name", STACKED)
@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_a_code_book_with_stacked_sections_gives_that_of_the_column(name, ending):
    Path("book.csv").write_text(STACKED[name])
    rows = pd.Series(STACKED[name].splitlines()).str.split(",", expand=True)
    rows.to_excel("book.xlsx", header=False, index=False)
    assert values(load([1, 2, 3], options=f"{{map: book.{ending}}}")) == ["Dry", "Wet", "Ice"]
    book = "{codebook: {file: book.%s, section: %s}}"
    assert values(load([1, 2], options=book % (ending, "light"))) == ["Dark", "Dim"]
    with pytest.raises(DataError, match=r"(?s)no section 'rain'.*one of"):
        load([1], options=book % (ending, "rain"))


def test_a_code_books_field_may_be_written_once_for_all_its_codes():
    Path("book.csv").write_text("field,code,label\nlight,1,Dark\n,2,Dim\nroad,,\n,1,Dry\n,2,Wet\n")
    book = "{codebook: {file: book.csv, where: {field: %s}}}"
    assert values(load([1, 2], options=book % "light")) == ["Dark", "Dim"]
    assert values(load([1, 2], options=book % "road")) == ["Dry", "Wet"]


def test_a_code_book_may_have_a_sheet_for_each_column_and_must_fit_some_cell():
    with pd.ExcelWriter("book.xlsx") as book:
        for name, label in {"Light": "Dark", "X": "Dry"}.items():
            pd.DataFrame({"code": [1], "label": [label]}).to_excel(
                book, sheet_name=name, index=False
            )
    assert values(load([1], options="{map: book.xlsx}")) == ["Dry"]
    assert [each.code for each in load([7], options="{map: book.xlsx}").warnings] == ["unused-key"]
