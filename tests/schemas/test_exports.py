"""Yearly files that differ: each change is named, and a key of the spec settles it."""

import re
from collections import defaultdict
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from molcore import MolError
from molcore_flows._runtime.output import check_outputs, input_files
from molcore_schemas import DataError, Spec, load_dataset, load_spec
from molcore_schemas.internal import Trained, draft_spec, load_for_prediction, parse_spec, with_data

SPEC = """\
name: roads
case: reference
scale: [Slight, Serious, Fatal]
shared: [seen]
views: {casualty: {data: 20*.csv, features: [age, role], grade: severity}}
columns:
  seen: date
"""


def year(number, n=600):
    """Simulated casualties, two to an accident."""
    rng = np.random.default_rng(number)
    days = pd.Timestamp(number, 1, 1) + pd.to_timedelta(rng.integers(365, size=n // 2), "D")
    return pd.DataFrame(
        {
            "reference": [f"R{number}-{i // 2}" for i in range(n)],
            "seen": days.repeat(2).strftime("%d/%m/%Y"),
            "age": rng.uniform(18, 80, n).round(1),
            "role": rng.choice(["Driver", "Passenger", "Piéton"], n, p=[0.62, 0.3, 0.08]),
            "severity": rng.choice(["Slight", "Serious", "Fatal"], n, p=[0.75, 0.2, 0.05]),
        }
    )


def write(tables):
    for number, table in tables.items():
        table.to_csv(f"{number}.csv", index=False)


def load(text=SPEC):
    Path("s.yaml").write_text(text)
    return load_dataset(load_spec("s.yaml"))


def said(text=SPEC):
    try:
        return "\n".join(load(text).warnings)
    except DataError as error:
        return str(error)


def contents(dataset):
    """Each case as its grade and findings, whatever its id."""
    (view,) = dataset.cases.views
    cells = dataset.cases.findings(view).sort_index(axis=1).astype(str).fillna("")
    rows_by_case = defaultdict(list)
    for case, row in zip(dataset.cases.case_index(view), cells.to_numpy().tolist(), strict=True):
        rows_by_case[case].append(row)
    grades = dataset.y.astype(str).tolist()
    return sorted((grades[case], sorted(rows)) for case, rows in rows_by_case.items())


def in_2018(column, options):
    return f"files: {{2018.csv: {{columns: {{{column}: {options}}}}}}}"


CODES = {"Fatal": 1, "Serious": 2, "Slight": 3}
WORN = {
    "header": (
        lambda t: t.rename(columns={"reference": "Reference No"}),
        "Did you mean 'Reference No'",
        "  reference: {aliases: [Reference No]}",
    ),
    "codes of grades": (
        lambda t: t.assign(severity=t["severity"].map(CODES)),
        "map: {1: ..., 2: ..., 3: ...}",
        in_2018("severity", "{map: {1: Fatal, 2: Serious, 3: Slight}}"),
    ),
    "renamed category": (
        lambda t: t.replace("Driver", "Driver/Rider"),
        "it has 'Driver/Rider', and none of 'Driver'",
        "  role: {map: {Driver/Rider: Driver}}",
    ),
    "reversed grades": (
        lambda t: t.replace({"Slight": "Fatal", "Fatal": "Slight"}),
        "the mix of grades reverses",
        in_2018("severity", "{map: {slight: Fatal, fatal: Slight}}"),
    ),
    "unit": (
        lambda t: t.assign(age=(t["age"] * 10).round()),
        "the numbers are about 10 times the usual ones",
        in_2018("age", "{factor: 0.1}"),
    ),
    "overlap": (
        lambda t: pd.concat([year(2017).tail(41), t]),
        "641 rows repeat earlier ones, from line 2 on, which is the same as line 561 of 2017.csv",
        "repeats: drop",
    ),
    "pasted twice": (lambda t: pd.concat([t, t.head(40)]), "40 of its 640 rows", "repeats: drop"),
    "ids": (
        lambda t: t.assign(reference=year(2017)["reference"]),
        "its ids seem to start again",
        "ids: per-file",
    ),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """The dataset of three years in which nothing changes."""
    with chdir(tmp_path_factory.mktemp("clean")):
        write({number: year(number) for number in (2017, 2018, 2019)})
        return load()


@pytest.mark.parametrize("name", WORN)
def test_a_change_is_named_once_and_a_key_settles_it(name, clean):
    wear, words, key = WORN[name]
    write({2017: year(2017), 2018: wear(year(2018)), 2019: year(2019)})
    message = said()
    assert message.startswith("The data has 1 problem.\n\n2018.csv")
    assert words in message
    assert len(message.splitlines()) <= 7
    mended = load(SPEC + key)
    assert contents(mended) == contents(clean)
    assert [w for w in clean.warnings + mended.warnings if "leaves out" not in w] == []


@pytest.mark.parametrize(
    ("age", "words"), [(None, "67% of the cells are empty"), (-1, "it has -1, which may stand")]
)
def test_cells_that_fall_empty_are_named(age, words):
    late = year(2018)
    write({2017: year(2017), 2018: late.assign(age=late["age"].where(late.index % 3 == 0, age))})
    assert words in said()


def by_age(number, low=18):
    table = year(number).assign(age=lambda t: t["age"] + low - 18)
    grades = np.array(["Slight", "Serious", "Fatal"])
    return table.assign(severity=grades[np.digitize(table["age"], [39, 60])])


def test_grades_that_run_against_the_features_are_refused_though_their_mix_is_even():
    swapped = by_age(2018).replace({"Slight": "Fatal", "Fatal": "Slight"})
    write({2017: by_age(2017), 2018: swapped})
    assert "the grades run the other way" in said()
    write({2018: by_age(2018, low=48)})  # the mix jumps, but so do the ages
    assert said() == ""
    write({2018: pd.concat([by_age(2018), swapped.replace(r"R2018", "R2019", regex=True)])})
    assert "2018.csv, column 'severity': from about line 602 to 1201" in said()


def coded(number):
    """`light` is a code that raises the grade, and is as often high as low."""
    rng = np.random.default_rng(number)
    table = year(number).assign(light=rng.integers(1, 6, 600), role="Driver")
    ranks = np.maximum(np.digitize(table["age"], [65, 77]), np.digitize(table["light"], [5, 5]))
    return table.assign(severity=np.array(["Slight", "Serious", "Fatal"])[ranks])


@pytest.mark.parametrize("kind", ["number", "category"])
@pytest.mark.parametrize("others", ["age, ", ""])
def test_a_column_whose_codes_have_turned_round_is_named(kind, others):
    text = SPEC.replace("age, role", others + "light") + f"  light: {kind}\n"
    write({number: coded(number) for number in (2017, 2018, 2019)})
    assert said(text) == ""
    write({2018: coded(2018).assign(light=lambda table: 6 - table["light"])})
    assert re.match(
        r"The data has 1 problem.\s+2018.csv, column 'light'.*codes-reversed", said(text)
    )
    mended = in_2018("light", "{map: {1: 5, 2: 4, 4: 2, 5: 1}}")
    assert said(text + mended) == ""


def garbled(table):
    rare = table.index % 7 == 0
    return table.assign(role=table["role"].replace("Piéton", "PiÃ©ton").mask(rare, "DriverDriver"))


@pytest.mark.parametrize(
    ("wear", "code"),
    [
        (garbled, "category-replaced"),
        (lambda table: table.assign(age=40.0), "stuck-value"),
        (lambda table: table.assign(age=table["age"].mask(table.index > 300, 0)), "stuck-value"),
        (
            lambda table: table.assign(
                age=table["age"].where(table.index > 300, table["age"] / 12)
            ),
            "unit-change",
        ),
    ],
)
@pytest.mark.parametrize("n_sound", [1, 4])
def test_a_file_is_checked_as_new_cases_are_however_many_sound_ones_there_are(wear, code, n_sound):
    write({2018 - n: year(2018 - n) for n in range(1, n_sound + 1)} | {2018: wear(year(2018))})
    assert re.match(rf"The data has 1 problem.\s+2018.csv.*\[{code}\]", said())


def test_a_trend_over_the_files_and_a_column_with_their_year_are_ordinary():
    years = {number: year(number) for number in range(2010, 2018)}
    write(
        {n: table.assign(age=table["age"] * 1.2 ** (n - 2010), of=n) for n, table in years.items()}
    )
    assert said(SPEC.replace("age, role", "age, role, of")) == ""


@pytest.mark.parametrize("again", ["shuffled", "pasted"])
def test_rows_with_no_id_that_come_twice_are_refused(again):
    text = "name: t\ndata: 20*.csv\nlabel: severity\nscale: [Slight, Serious, Fatal]\n"
    text += "views: {v: {features: [age, seen]}}\n"
    table = year(2017)
    write({2017: table, 2018: table.sample(frac=1, random_state=0)})
    if again == "pasted":
        write({2017: pd.concat([table, table])})
        Path("2018.csv").unlink()
    assert "[repeated-rows]" in said(text)
    assert len(load(text + "repeats: drop")) == pytest.approx(600, abs=3)


def test_a_cause_is_not_hidden_behind_its_consequences():
    write({2017: year(2017), 2018: year(2018).assign(reference=year(2017)["reference"])})
    for number in (2017, 2018):
        table = pd.read_csv(f"{number}.csv")
        write({number: table.assign(worst=table.groupby("reference")["severity"].transform("min"))})
    text = SPEC.replace(", grade: severity", "") + "label: worst\n"
    assert re.fullmatch(
        r"The data has 1 problem.\s+2018.csv.*start again.*\n.*per-file.*", said(text)
    )
    write({number: year(number).rename(columns={"role": "rôle"}) for number in (2017, 2018, 2019)})
    assert re.match(r"(?s)The data has 1 problem.*The same in 2018.csv \(line 1\), 2019", said())


def test_cases_may_span_files_if_the_spec_says_so():
    write({2017: year(2017)[::2], 2018: year(2017)[1::2]})
    assert "across-files" in said()
    assert len(load(SPEC + "ids: across-files")) == 300


def test_what_is_said_of_files_survives_a_dump_and_applies_to_new_files():
    text = (
        SPEC + "read: {encoding: cp1252}\nfiles: {'new*': {read: {encoding: utf-8}, missing: [0]}}"
    )
    spec = Spec.model_validate_json(parse_spec(text).model_dump_json())
    year(2020).assign(age=0).to_csv("new.csv", index=False)
    found = load_for_prediction(with_data(spec, ["new.csv"]), Trained()).cases.findings("casualty")
    assert (found["age"].isna().all(), "Piéton" in found["role"].cat.categories) == (True, True)
    write({2017: year(2017)})
    assert "'new*', which is none of the files" in said(text)
    with pytest.raises(MolError, match="would be read as data"):
        check_outputs([Path("2020.csv")], input_files(load_spec("s.yaml")))


LINKED = """\
name: t
data: cases_*.csv
case: id
label: y
scale: [0, 1]
views:
  crack: {data: defects_*.csv, where: {kind: crack}, features: [size, age]}
  rust: {data: defects_*.csv, where: {kind: [rust, pit]}, features: [size]}
"""


def linked(number, defects="1,crack,5\n1,rust,6\n"):
    Path(f"cases_{number}.csv").write_text(f"id,age,y\n1,{number - 2000},1\n2,9,\n")
    Path(f"defects_{number}.csv").write_text(f"id,kind,size\n{defects}")


def test_views_share_a_table_and_take_features_from_the_cases():
    linked(2017, "1,crack,5\n1,rust,6\n1,dent,7\n")
    assert "no view takes the rows that have 'dent'" in said(LINKED)
    dataset = load(LINKED + "no_findings: lowest\naccept: unclaimed-rows")
    assert dataset.cases.findings("crack").to_dict("records") == [{"size": 5, "age": 17}]
    assert (dataset.cases.counts().tolist(), dataset.y.tolist()) == ([[1, 1], [0, 0]], [1, 0])
    reading = with_data(dataset.spec, ["cases_2017.csv", "crack=defects_2017.csv"])
    assert load_for_prediction(reading, Trained(dataset.kinds)).cases.counts().sum() == 2


def test_a_feature_must_be_in_the_table_that_had_it_in_training():
    linked(2017)
    trained = load(LINKED)
    Path("cases_2017.csv").write_text("id,age,size\n1,17,99\n")
    Path("defects_2017.csv").write_text("id,kind,length\n1,crack,5\n")
    with pytest.raises(DataError, match=r"defects_2017\.csv, line 1, column 'size'"):
        load_for_prediction(load_spec("s.yaml"), Trained(trained.kinds, spec=trained.spec))


def test_ids_per_file_pair_the_tables_by_name_and_last_as_files_arrive():
    linked(2017)
    first = load(LINKED + "ids: per-file")
    linked(2018, "2,crack,8\n")
    both = load(LINKED + "ids: per-file")
    assert both.cases.ids.tolist() == [("2017", "1"), ("2017", "2"), ("2018", "1"), ("2018", "2")]
    assert (both.keys[:2].equals(first.keys), both.cases.case_index("crack").tolist()) == (
        True,
        [0, 3],
    )


def test_a_missing_year_of_findings_is_named_when_predicting_too():
    for number in (2017, 2018):
        ids = pd.Series(range(30)) + 100 * number
        pd.DataFrame({"id": ids, "age": 1, "y": 1}).to_csv(f"cases_{number}.csv", index=False)
    pd.DataFrame({"id": ids, "kind": "crack", "size": 1}).to_csv("defects_2018.csv", index=False)
    with pytest.raises(DataError, match=r"cases_2017\.csv: none of its 30 cases has a finding"):
        load_for_prediction(parse_spec(LINKED), Trained())


def test_a_case_that_is_listed_twice_can_be_read_once():
    linked(2017)
    Path("cases_2017.csv").write_text("id,age,y\n1,5,1\n1,5.0,1\n")
    assert "the case id is repeated" in said(LINKED)
    assert len(load(LINKED + "repeats: drop").cases) == 1


def drafted(*files, **told):
    return draft_spec(list(map(Path, files)), Path.cwd(), **told)[0]


def test_init_reads_worn_exports_with_one_line_to_fill_in():
    years = {number: year(number) for number in range(2014, 2020)}
    write(years)
    clean = contents(load())
    month_first = pd.to_datetime(years[2017]["seen"], dayfirst=True).dt.strftime("%m/%d/%Y")
    years[2014] = years[2014].rename(columns={"reference": "Ref No", "role": "Class"}).iloc[:, ::-1]
    years[2015] = years[2015].replace({**CODES, "Driver": "Driver/Rider"})
    years[2018]["reference"] = years[2016]["reference"]
    years[2019] = pd.concat([years[2018].tail(50), years[2019]])
    write(years)
    years[2017].assign(seen=month_first).to_csv("2017.csv", index=False, encoding="cp1252")
    text = drafted("20*.csv")
    assert re.findall(r"# (\w+): .*# FILL IN", text) == ["read"]
    dataset = load(text.replace("# read", "read"))
    assert contents(dataset) == clean
    spec = dataset.spec
    assert (spec.split.column, spec.shared, spec.model.method) == ("seen", ["seen"], "joint")
    assert contents(load(drafted("20*.csv", encodings=["2017.csv=cp1252"]))) == clean


def test_init_joins_exports_whose_names_changed_too():
    renamed = year(2018).rename(columns={"reference": "Accident Fields_Reference"})
    write({2017: year(2017), "roads 2018 final": renamed.assign(area="north")})
    dataset = load(drafted("*.csv"))
    assert (len(dataset.cases), len(dataset.cases.views)) == (600, 1)


def test_init_says_so_where_it_cannot_know():
    even = {n: year(n).assign(role=["a", "b", "c"] * 200) for n in (2017, 2018, 2019)}
    write(even | {2018: even[2018].replace({"a": 1, "b": 2, "c": 3}).assign(seen="01/02/2018")})
    assert re.findall(r"# (\w+): .*# FILL IN", drafted("20*.csv")) == ["dates", "role"]


def test_food_inspections_in_worn_half_years_give_the_clean_cases(public_data):
    table = pd.read_csv(public_data / "food" / "violations.csv", dtype=str)
    table = table.drop(columns=["item_description", "sub_item", "violation_code"])
    table["location"] = table["location"].replace("KITCHEN", "CAFÉ")
    days, scale = pd.to_datetime(table["inspection_date"]), ["Core", "Foundation", "Priority"]
    table.to_csv("clean.csv", index=False)
    of_clean = drafted("clean.csv", scale=scale)
    clean = load(of_clean)
    a, b, c, d, e, f = (part for _, part in table.groupby([days.dt.year, days.dt.month > 6]))
    first_ids = a["inspectionid"].unique()
    write(
        {
            "20162": a,
            "20171": b.rename(columns={"inspectionid": "Inspection Ref", "location": "Area"}).iloc[
                :, ::-1
            ],
            "20172": c.replace(
                {"violation_type": {"Priority": "1", "Foundation": "2", "Core": "3"}}
            ),
            "20182": e.assign(
                inspectionid=np.r_[first_ids, np.arange(9999)][e["inspectionid"].factorize()[0]]
            ),
            "20191": pd.concat([c.tail(200), f]),
        }
    )
    d = d.assign(inspection_date=days[d.index].dt.strftime("%d/%m/%Y"))
    d.to_csv("20181.csv", index=False, encoding="cp1252")
    unaided = said(of_clean.replace("clean.csv", "20*.csv"))
    for file, words in (
        ("20171", "Did you mean 'Inspection Ref'"),
        ("20172", "not on the scale"),
        ("20181", "not utf-8"),
        ("20182", "start again"),
    ):
        assert re.search(rf"{file}.csv(.*\n  )?.*{words}", unaided)
    text = drafted("20*.csv", scale=scale).replace("# read", "read")
    assert contents(
        load(text.replace("# violation_type: {map", "violation_type: {map"))
    ) == contents(clean)
