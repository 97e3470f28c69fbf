"""A lookup gives the result of the same tables joined beforehand."""

import json
import os
import sqlite3
from pathlib import Path

import pandas as pd
import pytest

from molcore import MolError
from molcore_schemas import DataError, load_dataset, load_spec
from molcore_schemas.internal import RequestReader, load_for_prediction, with_data

SPEC = """\
name: t
data: visits.csv
case: visit
group: town
scale: [low, high]
shared: [seats, opened, town]
columns: {opened: date}
views:
  fault: {data: faults.csv, features: [code, weight], grade: level}
"""
LOOKUPS = "lookups: [{data: %s, key: shop}, {data: codes.csv, key: code}]\n"
FILES = {
    "visits.csv": "visit,shop\n1,007\n2,ab\n3,007\n4,new\n",
    "faults.csv": "visit,code\n1,rats\n1,dust\n2,dust\n4,rats\n",
    "shops.csv": "shop,seats,opened,town,name\n007,1.5,2020-01-31,Ayr,Bo\n"
    "ab,20,2021-02-03,Ely,Al\n",
    "codes.csv": "code,weight,level\nrats,9,high\ndust,1,low\n",
}
JOINED = {
    "visits.csv": "visit,seats,opened,town\n1,1.5,2020-01-31,Ayr\n2,20,2021-02-03,Ely\n"
    "3,1.5,2020-01-31,Ayr\n4,,,\n",
    "faults.csv": "visit,code,weight,level\n1,rats,9,high\n1,dust,1,low\n2,dust,1,low\n"
    "4,rats,9,high\n",
}
SHOPS = FILES["shops.csv"]
UNGROUPED = SPEC.replace("group: town\n", "")


def spec(files=None, extra="", shops="shops.csv", text=UNGROUPED):
    for name, content in (FILES | (files or {})).items():
        Path(name).write_text(content)
    Path("s.yaml").write_text(text + (LOOKUPS % shops if shops else "") + extra)
    return load_spec("s.yaml")


def load(*arguments, **options):
    return load_dataset(spec(*arguments, **options))


@pytest.fixture
def digest():
    return load(JOINED, shops=None).digest


def test_cases_and_findings_get_columns_and_absent_keys_are_counted(digest):
    dataset = load()
    assert dataset.digest == digest
    (warning,) = dataset.warnings
    assert warning.code == "absent-key"
    assert "line 5, column 'shop': shops.csv has no row for this key" in warning
    assert "new" not in warning.shareable


SAME = {
    "other spellings of keys": (SHOPS.replace("007", "7.0").replace("ab,", " AB ,"), ""),
    "a key that repeats with the same values": (SHOPS + "007,1.50,2020-01-31,AYR,Other\n", ""),
    "rows with no key": (SHOPS + ",1,,,\n,2,,,\n", ""),
    "decimal commas": (SHOPS.replace(",", ";").replace(".", ","), ""),
    "its own order of dates": (
        SHOPS.replace("2020-01-31", "31/01/2020").replace("2021-02-03", "03/02/2021"),
        "read: {dates: month-first}\nfiles: {shops.csv: {read: {dates: day-first}}}",
    ),
    "its own header, codes and unit": (
        SHOPS.replace("shop", "id")
        .replace("Ayr", "1")
        .replace("1.5", "15")
        .replace(",20,", ",200,"),
        "files: {shops.csv: {columns: {shop: {aliases: id}, town: {map: {1: Ayr}},"
        " seats: {factor: 0.1}}}}",
    ),
    "rows that are left out": (
        SHOPS + "007,99,,Ayr,Closed\n",
        "files: {shops.csv: {where: {name: [Bo, Al]}}}",
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_a_lookup_is_read_as_it_is_written(name, digest):
    shops, extra = SAME[name]
    assert load({"shops.csv": shops}, extra).digest == digest


def test_any_source_can_be_a_lookup(digest):
    spec()
    table = pd.read_csv("shops.csv", dtype={"shop": str}, parse_dates=["opened"])
    table.to_parquet("shops.parquet")
    table.to_excel("shops.xlsx", index=False)
    table.to_json("shops.jsonl", orient="records", lines=True, date_format="iso")
    table[:1].to_csv("part-1.csv", index=False)
    table[1:].iloc[:, ::-1].to_parquet("part-2.parquet")
    with sqlite3.connect("shops.db") as connection:
        table.to_sql("shops", connection)
    query = "{query: select * from shops, url: 'sqlite:///shops.db'}"
    for source in ("shops.parquet", "shops.xlsx", "shops.jsonl", "'part-*'", query):
        assert load(shops=source).digest == digest


def test_a_lookup_can_give_the_key_of_the_next_and_a_key_can_have_two_columns():
    files = {"rain.csv": "town,visit,rain\nAyr,1,5\nAyr,3,7\nEly,1,9\n"}
    declared = spec(files)
    lookups = [*declared.lookups, {"data": str(Path("rain.csv")), "key": ["town", "visit"]}]
    dataset = load_dataset(declared.replace(lookups=lookups, shared=["rain"], columns={}))
    assert dataset.cases.findings("fault")["rain"].fillna(0).tolist() == [5, 5, 0, 0]


def test_its_columns_can_be_groups_filters_features_of_a_view_and_carried():
    visits = {"visits.csv": FILES["visits.csv"].replace("new", "ab")}
    text = SPEC.replace("seats, ", "").replace("weight]", "weight, seats]")
    dataset = load(visits, text=text)
    assert dataset.cases.groups.tolist() == ["Ayr", "Ely", "Ayr", "Ely"]
    assert dataset.spec.views["fault"].from_cases == ["seats"]
    carried = load_for_prediction(load_spec("s.yaml"), dataset.trained, carry=["name"]).carried
    assert carried["name"].tolist() == ["Bo", "Al", "Bo", "Al"]
    assert load(visits, "where: {name: Al}", text=text).cases.ids.tolist() == ["2", "4"]


def test_a_tables_own_column_wins_and_filters_no_other_table(digest):
    files = {
        "visits.csv": "visit,shop,name\n1,007,x\n2,ab,x\n3,007,x\n4,new,x\n5,ab,y\n",
        "codes.csv": "code,weight,level,name\nrats,9,high,Rats\ndust,1,low,Dust\n",
    }
    assert load(files, "where: {name: x}").digest == digest


MANY_VISITS = "visit,shop\n" + "".join(f"{n},s{n}\n" for n in range(1, 30))
REFUSED = {
    "a key with other values": (
        {"shops.csv": SHOPS + "007,3,2020-01-31,Ayr,Bo\n"},
        "shops.csv, column 'seats'.*repeated-key.*line 2: '007, 1.5'.*line 4: '007, 3'",
    ),
    "a damaged row": ({"shops.csv": SHOPS + "x,1\n"}, "shops.csv, line 4.*skip_lines"),
    "a key that could be two": (
        {"shops.csv": SHOPS.replace("007", "07").replace("ab,", "7,")},
        "another spelling of several keys of shops.csv",
    ),
    "no key in common": ({"visits.csv": MANY_VISITS}, "shops.csv has none of these keys"),
    "no key in the lookup": ({"shops.csv": SHOPS.replace("shop", "id")}, "shops.csv.*'shop'"),
    "no key in the cases": ({"visits.csv": "visit\n1\n2\n4\n"}, "visits.csv.*column 'shop'"),
    "a misspelt column": ({"shops.csv": SHOPS.replace("seats", "seat")}, "Did you mean 'seat'"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_refused_even_where_rows_may_be_skipped(name):
    files, words = REFUSED[name]
    with pytest.raises(DataError, match=f"(?s){words}"):
        load(files, "invalid_rows: skip")


def test_a_faulty_cell_is_reported_where_it_can_be_mended():
    files = {"shops.csv": SHOPS.replace("2020-01-31", "soon") + "unused,1,never,,\n"}
    with pytest.raises(DataError) as refusal:
        load(files)
    assert refusal.value.table().iloc[:, :4].to_numpy().tolist() == [
        ["shops.csv", 2, "opened", "soon"]
    ]
    assert load(files, "invalid_rows: skip").cases.ids.tolist() == ["2", "4"]


def test_ids_whose_letter_case_counts_are_not_taken_for_each_other():
    files = {
        "shops.csv": SHOPS.replace("ab,", "aB3x,"),
        "visits.csv": FILES["visits.csv"].replace("ab", "Ab3X"),
    }
    assert load(files).cases.findings("fault")["town"].isna().tolist() == [0, 0, 1, 1]


def test_new_cases_may_bring_the_columns_themselves():
    declared = spec()
    trained = load_dataset(declared).trained
    expected = load_for_prediction(declared, trained).digest
    for name, content in JOINED.items():
        Path(f"new-{name}").write_text(content)
    Path("shops.csv").unlink()
    new = with_data(declared, ["new-visits.csv", "fault=new-faults.csv"])
    assert load_for_prediction(new, trained).digest == expected
    with pytest.raises(DataError, match=r"shops\.csv: cannot read"):
        load_for_prediction(declared, trained)


def test_a_request_brings_the_columns_or_is_joined_to_todays_lookup():
    declared = spec()
    trained = load_dataset(declared).trained
    keys = [{"shop": 7, "fault": [{"code": "rats"}]}]
    whole = {"seats": 1.5, "opened": "2020-01-31", "town": "Ayr"}
    whole = [whole | {"fault": [{"code": "rats", "weight": 9}]}]
    alone, joining = RequestReader(trained), RequestReader(trained, declared.lookups)
    assert joining.read(keys).digest == joining.read(whole).digest == alone.read(whole).digest
    assert joining.read(pd.DataFrame(keys)).digest == alone.read(whole).digest
    with pytest.raises(MolError, match=r"lacks the field 'seats'.*opened by its spec"):
        alone.read(keys)

    Path("shops.csv").write_text(SHOPS.replace("1.5", "2.5"))
    os.utime("shops.csv", (0, 0))
    assert joining.read(keys).cases.findings("fault")["seats"].tolist() == [2.5]


def test_an_id_of_two_columns_is_shown_whole():
    files = {"faults.csv": "visit,shop,code\n1,007,rats\n2,007,dust\n"}
    with pytest.raises(DataError, match=r"no case with this visit and shop \('2, 007'\)"):
        load(files, text=UNGROUPED.replace("case: visit", "case: [visit, shop]"))


def test_dates_in_a_key_match_however_each_table_writes_them():
    files = {
        "visits.csv": "visit,day\n1,01/02/2024\n2,02/01/2024\n4,12/31/2024\n",
        "rain.csv": "day,rain\n01/02/2024,1\n02/01/2024,2\n31/12/2024,3\n",
    }
    lookups = [{"data": "rain.csv", "key": "day"}, {"data": "codes.csv", "key": "code"}]
    declared = spec(files).replace(lookups=lookups, shared=["rain"], columns={})
    assert load_dataset(declared).cases.findings("fault")["rain"].tolist() == [2, 2, 1, 3]


def test_findings_go_by_their_own_key_though_their_case_has_one_too(digest):
    visits = "visit,shop,code\n1,007,rats\n2,ab,rats\n3,007,dust\n4,new,dust\n"
    assert load({"visits.csv": visits}).digest == digest
    text = UNGROUPED.replace("[code, weight]", "[code], where: {weight: 9}")
    assert load({"visits.csv": visits}, text=text).cases.counts().sum() == 2


def test_rows_that_a_filter_leaves_out_for_an_absent_key_are_counted():
    codes = [warning.code for warning in load(extra="where: {town: Ayr}").warnings]
    assert codes[:2] == ["absent-key", "rows-left-out"]


def test_a_faulty_lookup_is_the_only_problem():
    with pytest.raises(DataError, match="has 1 problem"):
        load({"shops.csv": SHOPS.replace("shop", "id")})


def test_views_share_a_list_by_a_column_of_a_lookup_in_files_and_in_requests():
    records = [
        {"visit": 1, "shop": "007", "faults": [{"code": "rats"}, {"code": "dust"}]},
        {"visit": 2, "shop": "ab", "faults": [{"code": "dust"}]},
    ]
    views = {
        name: {"nested": "faults", "features": ["code"], "grade": "level", "where": {"weight": kg}}
        for name, kg in {"heavy": 9, "light": 1}.items()
    }
    declared = spec({"v.json": json.dumps(records)})
    declared = declared.replace(data=["v.json"], shared=[], columns={}, views=views)
    dataset = load_dataset(declared)
    joining = RequestReader(dataset.trained, declared.lookups)
    assert dataset.cases.counts().tolist() == [[1, 1], [0, 1]]
    assert joining.read(records).cases.counts().tolist() == [[1, 1], [0, 1]]

    alone = RequestReader(dataset.trained)
    assert alone.read([{"heavy": [{"code": "rats"}], "light": []}]).cases.counts().sum() == 1
    assert alone.read([{"faults": []}]).cases.counts().sum() == 0
    with pytest.raises(MolError, match=r"cases\[0\], faults\[0\] lacks the field 'weight'"):
        alone.read(records)
