"""JSON, YAML and nested Parquet, as people and programs save them, read as two clean tables do."""

import gzip
import json
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from molcore import MolError
from molcore_schemas import DataError, load_dataset, load_spec
from molcore_schemas.internal import RequestReader, load_for_prediction, with_data

SPEC = """\
name: t
case: id
label: level
scale: [low, high]
shared: [site.country, version]
columns: {version: category, title: category, marks: tags}
views:
  flaw: {%s, features: [title, size, marks], grade: level}
"""
RECORDS = [
    {
        "id": "007",
        "level": "high",
        "title": "The whole",
        "version": "1.10",
        "site": {"country": "NO"},
        "flaws": [
            {"id": "a", "title": "rust", "size": 1.5, "marks": ["x", "y"], "level": "low"},
            {"id": "b", "title": "crack", "size": None, "marks": [], "level": "high"},
        ],
    },
    {"id": "8", "level": None, "version": "1.1", "site": None, "flaws": []},
    {
        "id": "9",
        "level": "low",
        "version": None,
        "site": {"country": "on"},
        "flaws": [{"id": "c", "title": "no", "size": 20.0, "marks": ["y"], "level": None}],
    },
]
CASES = "id,level,version,site.country\n007,high,1.10,NO\n8,,1.1,\n9,low,,on\n"
FLAWS = "id,title,size,marks,level\n007,rust,1.5,x;y,low\n007,crack,,,high\n9,no,20,y,\n"


def spec(data, extra="", view="nested: flaws"):
    Path("s.yaml").write_text(f"{SPEC % view}data: '{data}'\n{extra}")
    return load_spec("s.yaml")


def load(name, content=None, extra=""):
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return load_dataset(spec(name, extra))


@pytest.fixture
def digest():
    Path("cases.csv").write_text(CASES)
    Path("flaws.csv").write_text(FLAWS)
    return load_dataset(spec("cases.csv", view="data: flaws.csv")).digest


def lines(records, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records)


def changed(change):
    records = json.loads(json.dumps(RECORDS))
    change(records)
    return records


def without_nulls(value):
    if isinstance(value, list):
        return list(map(without_nulls, value))
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item not in (None, [])}
    return value


def with_lists(form):
    return [record | {"flaws": form(record["flaws"])} for record in RECORDS]


FRAME = pd.DataFrame(RECORDS)
ORIENTS = ("records", "columns", "index", "split", "table")
BY_HAND = """\
# Written by hand.
- id: 007
  level: high
  version: 1.10
  site: {country: NO}
  flaws:
    - &first {title: rust, size: 1.5, marks: [x, y], level: low}
    - {<<: *first, title: crack, size: .nan, marks: ~, level: high}
- {id: 8, version: 1.1}
- id: 9
  level: low
  site:
    country: on
  flaws:
    - title: no
      size: !!float 20
      marks: y
"""
SAME = {
    "lines.jsonl": lines(RECORDS),
    "windows.ndjson": "\ufeff" + lines(RECORDS).replace("\n", "\r\n\r\n").rstrip(),
    "powershell.json": json.dumps(RECORDS, indent=4).encode("utf-16"),
    "powershell.yaml": BY_HAND.encode("utf-16"),
    "PACKED.JSONL.GZ": gzip.compress(lines(RECORDS).encode()),
    "lines.json": lines(RECORDS),
    "indented.jsonl": lines(RECORDS, indent=2),
    "list.json": json.dumps(RECORDS, indent=1),
    "list.jsonl": json.dumps(RECORDS),
    "sparse.json": json.dumps(without_nulls(RECORDS)),
    "numbers.json": json.dumps(RECORDS).replace('"1.10"', "1.10").replace('"8"', "8"),
    "nan.json": json.dumps(RECORDS).replace('"size": null', '"size": NaN'),
    "spelling.json": json.dumps(RECORDS).replace('"level"', '"Level"', 2),
    "envelope.json": json.dumps({"n": 3, "links": [{"id": 1}], "result": {"items": RECORDS}}),
    "keyed.json": json.dumps({record["id"]: record for record in RECORDS}),
    "columns.json": json.dumps({name: [r.get(name) for r in RECORDS] for name in RECORDS[0]}),
    **{f"pandas-{orient}.json": FRAME.to_json(orient=orient) for orient in ORIENTS},
    "sole.json": json.dumps(with_lists(lambda flaws: flaws[0] if len(flaws) == 1 else flaws)),
    "null.json": json.dumps(with_lists(lambda flaws: flaws or None)),
    "keyed-flaws.json": json.dumps(with_lists(lambda flaws: {f"k{f['id']}": f for f in flaws})),
    "dumped.yaml": yaml.safe_dump(RECORDS),
    "documents.yml": yaml.safe_dump_all(RECORDS, explicit_start=True) + "---\n",
    "by-hand.yaml": BY_HAND,
}


@pytest.mark.parametrize("name", SAME)
def test_any_usual_form_gives_the_digest_of_two_clean_tables(name, digest):
    assert load(name, SAME[name]).digest == digest


def one_file_each(records, ending="json"):
    Path("records").mkdir(exist_ok=True)
    for record in records:
        dump = json.dumps if ending == "json" else yaml.safe_dump
        Path("records", f"{record['id']}.{ending}").write_text(dump(record))
    return f"records/*.{ending}"


@pytest.mark.parametrize("ending", ["json", "yml"])
def test_files_with_a_record_each_are_one_table(ending, digest):
    assert load(one_file_each(without_nulls(RECORDS), ending)).digest == digest


def test_a_files_name_can_be_its_id():
    dataset = load_dataset(spec(one_file_each(RECORDS)).replace(case=["file"]))
    assert dataset.cases.ids.tolist() == ["007", "8", "9"]


def test_files_with_a_list_each_stay_apart(digest):
    Path("2023.json").write_text(json.dumps({"data": RECORDS[:1]}))
    Path("2024.json").write_text(json.dumps(RECORDS[1:]))
    dataset = load("20*.json")
    assert dataset.digest == digest
    assert list(dataset.listed_in) == ["2023.json", "2024.json", "2024.json"]


def test_lists_of_records_in_parquet(digest):
    FRAME.to_parquet("pandas.parquet")
    pl.DataFrame(RECORDS).write_parquet("polars.parquet")
    Path("parts").mkdir()
    FRAME[:2].to_parquet("parts/1.parquet")
    pl.DataFrame(RECORDS[2:]).with_columns(title=None).write_parquet("parts/2.parquet")
    for name in ("pandas.parquet", "polars.parquet", "parts"):
        assert load(name, extra="where: {id: [7, 8, 9]}").digest == digest
        assert len(load(name, extra="where: {id: 9}").cases.findings("flaw")) == 1


@pytest.mark.parametrize("name", ["bugs.json", "bugs.parquet"])
def test_a_field_of_listed_records_gives_tags_and_lists_in_lists_are_joined(name):
    rooms = [{"flaws": [{"title": "rust", "bugs": [{"n": "1"}, {"n": "2"}]}]}] * 2
    frame = pd.DataFrame([{"id": 1, "level": "low", "rooms": rooms}])
    frame.to_parquet(name) if name.endswith("parquet") else frame.to_json(name, orient="records")
    Path("s.yaml").write_text(
        f"{{name: t, data: {name}, label: level, scale: [low, high], columns: {{bugs.n: tags}},"
        " views: {flaw: {nested: rooms.flaws, features: [title, bugs.n]}}}"
    )
    findings = load_dataset(load_spec("s.yaml")).cases.findings("flaw")
    assert findings["bugs.n"].tolist() == [("1", "2")] * 2


def test_a_finding_has_its_own_field_and_else_that_of_its_case():
    load("r.jsonl", lines(RECORDS))
    view = {"nested": "flaws", "features": ["id", "title", "version"]}
    declared = spec("r.jsonl").replace(shared=[], columns={}, views={"flaw": view})
    findings = load_dataset(declared).cases.findings("flaw")
    assert findings.iloc[0].tolist() == ["a", "rust", 1.1]


def test_views_can_share_a_list_and_cases_need_no_id():
    load("r.jsonl", lines(RECORDS))
    views = {
        name: {"nested": "flaws", "features": ["size", "title"], "where": {"title": titles}}
        for name, titles in {"rust": ["rust"], "other": ["crack", "no"]}.items()
    }
    declared = spec("r.jsonl").replace(case=[], shared=[], columns={}, views=views)
    assert load_dataset(declared).cases.counts().tolist() == [[1, 1], [0, 0], [0, 1]]


def test_findings_leave_with_their_record_and_a_copy_is_one_only_with_its_findings(digest):
    stale = RECORDS[0] | {"state": "old", "flaws": RECORDS[2]["flaws"]}
    current = [record | {"state": "new"} for record in RECORDS]
    assert load("r.jsonl", lines([stale, *current]), "where: {state: new}").digest == digest
    assert load("r.jsonl", lines([RECORDS[0], *RECORDS]), "repeats: drop").digest == digest
    with pytest.raises(DataError, match="repeated-id"):
        load("r.jsonl", lines([stale, *RECORDS]), "repeats: drop")


def bad_size(records):
    records[0]["flaws"][1]["size"] = "wide"


@pytest.mark.parametrize(
    ("write", "place", "row"),
    [
        (lambda: ("r.jsonl", "\n" + lines(changed(bad_size))), "r.jsonl, line 2", ["r.jsonl", 2]),
        (lambda: ("r.json", json.dumps(changed(bad_size))), "r.json, record 1", ["r.json", 1]),
        (lambda: (one_file_each(changed(bad_size)), None), "007.json", ["007.json", 1]),
    ],
)
def test_a_problem_names_the_file_and_the_place_in_the_record(write, place, row):
    with pytest.raises(DataError) as refusal:
        load(*write())
    assert f"\n{place}, flaws[1], column 'size': " in str(refusal.value)
    assert refusal.value.table().iloc[0, :4].tolist() == [*row, "flaws[1].size", "wide"]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
BROKEN = {
    "cut.json": (json.dumps(RECORDS, indent=1)[:-30], r"line \d+: it is not valid JSON"),
    "cut.jsonl": (lines(RECORDS)[:-30], "line 3: the line is not valid JSON"),
    "table.jsonl": (CASES, "line 1: it is not valid JSON"),
    "empty.json": (" \n", "the file is empty"),
    "values.json": ("[[1, 2], [3, 4]]", "record 1: it is no object"),
    "twice.jsonl": (lines(RECORDS).replace('"id": "9"', '"flaws": []'), "line 3.*'flaws' twice"),
    "twice.yaml": (BY_HAND + "      title: yes\n", "line 18: the key 'title' is repeated"),
    "renamed.json": (json.dumps(RECORDS).replace("flaws", "flaw"), "Did you mean 'flaw'"),
    "field.json": (json.dumps(RECORDS).replace("size", "sizes"), "in flaws.*Did you mean 'sizes'"),
    "text.json": (json.dumps(with_lists(str)), "record 1: the field 'flaws' must be a list"),
    "object.json": (
        json.dumps(RECORDS).replace("20.0", '{"mm": 20}'),
        r"record 3, flaws\[0\]: the field 'size' must be a single value.*size\.mm",
    ),
    "two.json": (json.dumps({"train": RECORDS, "test": RECORDS}), "'train', 'test' all hold"),
    "deep.json": ("[" * 200_000, "nests deeper"),
    "deep.yaml": ("- " * 200_000, "nest"),
    "loop.yaml": ("&a [*a]", "nests deeper"),
    "bomb.yaml": (BOMB, "more than the limit"),
    "flat.csv": ("id,level,version,site.country,flaws\n1,low,1,NO,rust\n", "no list of records"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_what_is_broken_is_refused_with_its_cause(name):
    content, words = BROKEN[name]
    with pytest.raises(DataError, match=f"(?s){words}"):
        load(name, content)


def test_a_faulty_line_can_be_skipped_and_a_list_can_be_named(digest):
    cut = lines(RECORDS[:1]) + lines(RECORDS[:1])[:50] + "\n" + lines(RECORDS[1:])
    dataset = load("r.jsonl", cut, "invalid_rows: skip")
    assert (dataset.digest, dataset.skipped["line"].tolist()) == (digest, [2])
    both = json.dumps({"old": RECORDS[:1], "new": RECORDS})
    assert load("r.json", both, "read: {sheet: new}").digest == digest


def test_every_faulty_file_of_a_glob_is_named():
    glob = one_file_each(RECORDS, "yml")
    for name in ("007", "9"):
        Path(f"records/{name}.yml").write_text("id: [1")
    with pytest.raises(DataError) as refusal:
        load(glob)
    assert refusal.value.table()["file"].tolist() == ["007.yml", "9.yml"]


def test_records_are_graded_alike_in_files_and_in_requests():
    trained = load("r.jsonl", lines(RECORDS)).trained
    expected = load_for_prediction(trained.spec, trained).digest
    pl.DataFrame(RECORDS).write_parquet("new.parquet")
    assert load_for_prediction(with_data(trained.spec, ["new.parquet"]), trained).digest == expected

    by_view = [{"flaw" if key == "flaws" else key: r[key] for key in r} for r in RECORDS]
    frames = [FRAME, pl.DataFrame(RECORDS), pd.read_parquet("new.parquet")]
    for request in (RECORDS, by_view, json.loads(SAME["keyed-flaws.json"]), *frames):
        assert RequestReader(trained).read(request).digest == expected
    with pytest.raises(MolError, match=r"cases\[0\], flaws\[1\] lacks the field 'size'"):
        RequestReader(trained).read(changed(lambda records: records[0]["flaws"][1].pop("size")))
    with pytest.raises(MolError, match=r"cases\[1\] lacks the field 'flaws'"):
        RequestReader(trained).read(changed(lambda records: records[1].pop("flaws")))


def test_new_cases_may_have_no_findings_at_all():
    trained = load("r.jsonl", lines(RECORDS)).trained
    Path("new.json").write_text(json.dumps(RECORDS[1]))
    cases = load_for_prediction(with_data(trained.spec, ["new.json"]), trained).cases
    assert cases.counts().tolist() == [[0]]


FIELDS = st.sampled_from(["id", "level", "flaws", "site", "country", "title", "size", "data"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["low", "", "\ud800", 1.5]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS, inner, max_size=4),
    max_leaves=8,
)


@given(FIELDS, VALUES, st.sampled_from(["whole", "case", "finding"]))
def test_any_value_anywhere_gives_a_result_or_our_error(field, value, where):
    records = json.loads(json.dumps(RECORDS))
    {"case": records[0], "finding": records[0]["flaws"][0], "whole": {}}[where][field] = value
    try:
        dataset = load("r.json", json.dumps(value if where == "whole" else records))
    except DataError as refusal:
        assert "r.json" in str(refusal)  # noqa: PT017
    else:
        assert len(dataset) >= 1


@pytest.mark.filterwarnings("ignore:.*epoch")
@pytest.mark.parametrize(("unit", "start"), [("ms", "1965-03-01"), ("s", "2024-03-01 08:30")])
def test_dates_as_counts_since_1970_are_dates(unit, start):
    table = pd.DataFrame({"announced": pd.date_range(start, periods=20, freq="97D"), "y": 1})
    table.to_json("t.json", orient="records", date_format="epoch", date_unit=unit)
    Path("s.yaml").write_text(
        "{name: t, data: t.json, label: y, scale: [1, 2], columns: {announced: date},"
        " views: {v: {features: [announced]}}}"
    )
    found = load_dataset(load_spec("s.yaml")).cases.findings("v")["announced"]
    assert found.tolist() == table["announced"].tolist()


WRAPPED = {
    "PowerShell": lambda flaws: {"value": flaws, "Count": len(flaws)},
    "XML": lambda flaws: {"flaw": flaws[0] if len(flaws) == 1 else flaws} if flaws else "",
    "a null among keys": lambda flaws: {f"k{flaw['id']}": flaw for flaw in flaws} | {"z": None},
    "R": lambda flaws: [
        {key: value if key == "marks" else [value] if value else {} for key, value in flaw.items()}
        for flaw in flaws
    ],
}


@pytest.mark.parametrize("name", WRAPPED)
def test_no_finding_is_lost_for_its_wrapping(name, digest):
    mixed = [with_lists(WRAPPED[name])[0], *RECORDS[1:]]
    assert load("some.json", json.dumps(mixed)).digest == digest
    assert load("all.json", json.dumps(with_lists(WRAPPED[name]))).digest == digest


@pytest.mark.parametrize(
    ("first", "words"),
    [
        ({"flaw": RECORDS[0]["flaws"]}, "seems to list its findings in 'flaw'"),
        ({"flaws": [{"rust": RECORDS[0]["flaws"][0]}]}, "holds further objects"),
        ({"flaws": {"a": "rust"}}, "must be a list of objects"),
        ({"flaws": {"title": ["rust", "crack"]}}, "'title' must be a single value"),
    ],
)
def test_findings_in_a_shape_that_would_lose_them_are_refused(first, words):
    with pytest.raises(DataError, match=words):
        load("r.json", json.dumps([{"id": 1, **first}, *RECORDS]), "no_findings: lowest")


def test_ungraded_records_in_a_list_of_their_own_are_not_passed_over():
    ungraded = [{key: value for key, value in RECORDS[2].items() if key != "level"}]
    with pytest.raises(DataError, match="'closed', 'open' all hold"):
        load("r.json", json.dumps({"closed": RECORDS[:2], "open": ungraded}))


def test_empty_parts_and_pages_add_nothing(digest):
    Path("part-0.json").write_text(lines(RECORDS))
    Path("part-1.json").write_text("")
    Path("part-2.json").write_text('{"next": null, "results": []}')
    assert load("part-*.json").digest == digest


def test_a_finding_has_the_fields_of_what_lists_it():
    rooms = [{"title": name, "flaws": [{"size": 1}]} for name in ("hall", "attic")]
    Path("r.json").write_text(json.dumps([{"id": 1, "level": "low", "title": "x", "rooms": rooms}]))
    view = {"nested": "rooms.flaws", "features": ["title", "size"]}
    declared = spec("r.json").replace(shared=[], columns={}, views={"flaw": view})
    assert load_dataset(declared).cases.findings("flaw")["title"].tolist() == ["hall", "attic"]


def test_parquets_maps_hold_fields_and_findings(digest):
    table = pa.Table.from_pylist(RECORDS)
    flaws = [{flaw["id"]: flaw for flaw in record["flaws"]} for record in RECORDS]
    maps = {
        "site": pa.array([each["site"] for each in RECORDS], pa.map_(pa.string(), pa.string())),
        "flaws": pa.array(flaws, pa.map_(pa.string(), table["flaws"].type.value_type)),
    }
    pq.write_table(pa.table({name: table[name] for name in table.column_names} | maps), "m.parquet")
    assert load("m.parquet").digest == digest
    assert len(load("m.parquet", extra="where: {id: 9}").cases.findings("flaw")) == 1
