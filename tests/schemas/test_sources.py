"""The same rows give the same digest from any source, and a source's faults are named."""

import datetime
import pickle
import re
import socket
import sqlite3
import zipfile
from contextlib import closing
from decimal import Decimal
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlalchemy

from molcore import MolError
from molcore_schemas import DataError, Spec, load_dataset, load_spec
from molcore_schemas._drafting.sampling import sniff
from molcore_schemas.internal import DatabaseDown

SPEC = """\
name: t
case: id
label: grade
scale: [low, high]
views: {v: {features: [size, kind, seen, at, tags]}}
columns: {seen: date, at: time, tags: tags}
"""
CLEAN = """\
id,size,kind,seen,at,tags,grade
007,1.5,flat,2020-06-01 00:30,06:00,a;b,low
8,0.25,flat,2021-01-31,18:00,b,high
9,,round,,,,low
"""


def load(data, extra=""):
    Path("s.yaml").write_text(f"{SPEC}data: {data}\n{extra}")
    return load_dataset(load_spec("s.yaml"))


@pytest.fixture
def digest():
    Path("t.csv").write_text(CLEAN)
    return load("t.csv").digest


def typed():
    moments = [datetime.datetime(2020, 6, 1, 0, 30), datetime.datetime(2021, 1, 31), None]
    return {
        "id": ["007", "8", "9"],
        "size": [Decimal("1.50"), Decimal("0.25"), None],
        "kind": ["flat", "flat", "round"],
        "seen": moments,
        "at": [datetime.time(6), datetime.time(18), None],
        "tags": [["b", "a"], ["b"], []],
        "grade": ["low", "high", "low"],
    }


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zip"])
def test_compressed_files(ending, digest):
    pd.read_csv("t.csv", dtype=str).to_csv(path := Path(f"t.csv.{ending}"), index=False)
    assert load(path).digest == digest
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DataError, match=f"not a readable .{ending} file"):
        load(path)


def test_a_glob_picks_up_new_files_in_a_folder_of_any_name(digest, monkeypatch):
    Path("data [old]").mkdir()
    monkeypatch.chdir("data [old]")
    with pytest.raises(DataError, match="no file matches"):
        load("'y*.csv*'")
    header, *rows = CLEAN.splitlines(keepends=True)
    Path("y10.csv").write_text(header + rows[2])
    with pa.output_stream("y9.csv.zst") as stream:
        stream.write("".join([header, *rows[:2]]).encode())
    dataset = load("'y*.csv*'")
    assert (dataset.digest, dataset.cases.ids.tolist()) == (digest, ["007", "8", "9"])


def test_parquet_with_decimals_dictionaries_time_zones_and_lists(digest):
    columns = typed()
    columns["kind"] = pa.array(columns["kind"]).dictionary_encode()
    columns["seen"] = pa.array(pd.Series(columns["seen"]).dt.tz_localize("Europe/Lisbon"))
    pq.write_table(pa.table(columns), "t.parquet")
    pq.write_to_dataset(pa.table(columns), "parts", partition_cols=["id"])
    Path("parts/_SUCCESS").touch()
    assert load("t.parquet").digest == load("parts").digest == digest
    pq.write_table(pa.table(columns).drop_columns("size"), "parts/later.parquet")
    with pytest.raises(DataError, match=r"later\.parquet, column 'size': the column is missing"):
        load("parts")


def workbook(*rows, merges=(), formats=()):
    sheet = (book := openpyxl.Workbook()).active
    for row in rows:
        sheet.append(row)
    for area in merges:
        sheet.merge_cells(area)
    for cell, form in formats:
        sheet[cell].number_format = form
    book.save("t.xlsx")


HEADER = ["id", "size", "kind", "seen", "at", "tags", "grade"]
ROWS = [
    ["007", 1.5, "flat", 43_983 + 1 / 48, 0.25, "a;b", "low"],
    [8, 0.25, "flat", datetime.date(2021, 1, 31), datetime.time(18), "b", "high"],
    [9, None, "round", None, None, None, "low"],
]


def test_a_workbook_with_merged_cells_percentages_and_dates_as_numbers(digest):
    workbook(["Survey"], HEADER, *ROWS, merges=["A1:G1", "C3:C4"], formats=[("B4", "0%")])
    assert load("t.xlsx").digest == digest


def test_a_workbook_with_two_header_rows(digest):
    above = ["id", "Defect", None, "Visit", None, "tags", "grade"]
    below = [None, "size", "kind", "seen", "at", None, None]
    workbook(above, below, *ROWS, merges=["A1:A2", "B1:C1", "D1:E1", "F1:F2", "G1:G2"])
    assert load("t.xlsx").digest == digest
    assert list(sniff(Path("t.xlsx"), "utf-8").cells) == HEADER
    workbook(["", "size"], [HEADER[0], "length", *HEADER[2:]], *ROWS)
    with pytest.raises(DataError, match="'size': the column is missing"):  # a title is no header
        load("t.xlsx")
    workbook(above, [None, "size", "kind", "size", "at"], *ROWS, merges=["B1:C1", "D1:E1"])
    aliases = "{size: {aliases: [Defect size]}, seen: {aliases: [Visit size]}}"
    assert load("t.xlsx", f"files: {{t.xlsx: {{columns: {aliases}}}}}").digest == digest


@pytest.mark.parametrize(
    ("cell", "words"), [("#REF!", "spreadsheet's error"), ("=1+1", "never calculated")]
)
def test_a_broken_cell_is_one_problem(cell, words):
    workbook(HEADER, [1, cell, cell, *ROWS[0][3:]], *ROWS)
    with pytest.raises(DataError) as caught:
        load("t.xlsx")
    assert caught.value.table()["problem"].str.contains(words).tolist() == [True, True]


@pytest.mark.parametrize("saved", [0, 2])
def test_a_zero_that_a_library_saved_for_a_formula_is_no_value(saved):
    workbook(HEADER, [1, "=1+1", *ROWS[0][2:]])
    with zipfile.ZipFile("t.xlsx") as book:
        parts = {name: book.read(name) for name in book.namelist()}
    with zipfile.ZipFile("t.xlsx", "w") as book:
        for name, part in parts.items():
            book.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>%d</v>" % saved, part))
    if saved:
        assert load("t.xlsx").cases.findings("v")["size"].tolist() == [2]
    else:
        with pytest.raises(DataError, match="never calculated"):
            load("t.xlsx")


def query(sql, url="sqlite:///t.db"):
    return f'{{query: "{sql}", url: "{url}"}}'


WRITES = [
    "DELETE FROM visits",
    "SELECT 1; COMMIT; DELETE FROM visits",
    "WITH gone AS (DELETE FROM visits RETURNING *) SELECT * FROM gone",
    "WITH a AS (SELECT 1) DELETE FROM visits RETURNING *",
    "SELECT * INTO copy FROM visits",
]


def check_database(url, digest):
    plain = "SELECT * FROM visits WHERE kind NOT LIKE '%:x%';"
    for sql in WRITES:
        with pytest.raises(DataError, match="only read"):
            load(query(sql, url))
    assert load(query(plain, url)).digest == digest


def test_sqlite(digest):
    with pytest.raises(DataError, match="there is no database"):
        load(query("SELECT 1"))
    with closing(sqlite3.connect("t.db")) as connection:
        pd.read_csv("t.csv", dtype={"id": str}).to_sql("visits", connection, index=False)
    check_database("sqlite:///t.db", digest)


def test_postgresql(digest, postgres):
    with (engine := sqlalchemy.create_engine(postgres)).begin() as connection:
        types = "id text, size numeric, kind text, seen timestamp, at time, tags text[], grade text"
        connection.exec_driver_sql(f"CREATE TABLE visits ({types})")
        rows = list(zip(*typed().values(), strict=True))
        connection.exec_driver_sql(f"INSERT INTO visits VALUES ({', '.join(['%s'] * 7)})", rows)
    engine.dispose()
    check_database(postgres.replace("+psycopg", ""), digest)
    with pytest.raises(DataError, match="authentication failed") as caught:
        load(query("SELECT 1", postgres.replace("s3cret", "wr0ng")))
    assert "wr0ng" not in str(caught.value)


@pytest.fixture
def closed_port():
    """A port that is held, so that no server can take it, and on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.mark.parametrize("form", ["mol:hunter2@{}/db", "mol@{}/db?password=hunter2"])
def test_a_password_is_in_no_dump_and_no_error(form, closed_port):
    url = "postgresql://" + form.format(f"127.0.0.1:{closed_port}")
    with pytest.raises(DatabaseDown, match="did not answer") as caught:
        load(query("SELECT 1", url))
    spec = load_spec("s.yaml")
    shown = [
        caught.value,
        caught.value.__context__,
        spec,
        spec.model_dump(),
        spec.model_dump_json(),
    ]
    assert "hunter2" not in repr([*shown, pickle.dumps(spec.for_storage())])
    assert Spec.model_validate_json(spec.json_with_secrets()) == spec


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (query("SELECT 1", "postgresql://mol:hun@ter2@127.0.0.1/db"), "%40"),
        ("postgresql://mol:hunter2@127.0.0.1/db", "for a database"),
        ("{query: SELECT 1, url_env: MOL_NOT_SET}", "MOL_NOT_SET is not set"),
        ("{query: SELECT 1, uri: x}", "unknown key 'data.uri'. Did you mean 'url'"),
        (query("SELECT 1", "nosuchbase://mol:hunter2@127.0.0.1/db"), "no driver"),
    ],
)
def test_a_faulty_address_is_named_but_not_shown(data, words):
    with pytest.raises(MolError, match=words) as caught:
        load(data)
    assert "ter2" not in str(caught.value)


def test_a_hidden_sheet_is_read_only_by_name_and_escapes_are_undone(digest):
    workbook(HEADER, *[[*row[:2], f"{row[2]}_x000D_\n", *row[3:]] for row in ROWS])
    book = openpyxl.load_workbook("t.xlsx")
    book.create_sheet("Current").append(["id", "size (mm)", *HEADER[2:]])
    book.active, book["Sheet"].sheet_state = 1, "hidden"
    book.save("t.xlsx")
    with pytest.raises(DataError, match="'size': the column is missing"):
        load("t.xlsx")
    assert load("t.xlsx", "read: {sheet: Sheet}").digest == digest


@pytest.mark.parametrize("data", ["lake", "'lake/*/*.parquet'"])
def test_a_delta_tables_folder_is_not_read_with_its_replaced_parts(data):
    pq.write_to_dataset(pa.table(typed()), "lake", partition_cols=["grade"])
    Path("lake/_delta_log").mkdir()
    with pytest.raises(DataError, match="Delta table"):
        load(data)


def test_postgresql_gives_instants_and_arrays_whatever_the_connection(postgres, monkeypatch):
    monkeypatch.setenv("PYARROW_IGNORE_TIMEZONE", "1")  # as importing pandera does
    sql = (
        "SELECT 1 id, 1 size, 'a' kind, t seen, t AS at, ARRAY[1.0, 2.5] tags, 'low' grade "
        "FROM (SELECT timestamptz '2024-07-01 18:30-07' t) one"
    )
    west = query(sql, f"{postgres}?options=-c%20timezone%3DAmerica/Los_Angeles")
    assert load(west).digest == load(query(sql, postgres)).digest
    row = (
        load(query(sql, postgres), "read: {zone: America/Los_Angeles}").cases.findings("v").iloc[0]
    )
    assert (str(row["seen"]), row["tags"]) == ("2024-07-01 18:30:00", ("1", "2.5"))


@pytest.mark.parametrize("data", ["p", "'p/*'", "'p/*/*.parquet'", "'c/*/*.csv'"])
def test_a_partitions_folder_gives_its_column_however_the_parts_are_named(data, digest):
    frame = pd.read_csv("t.csv", dtype=str)
    frame.to_parquet("p", partition_cols=["kind"])
    for kind, rows in frame.groupby("kind"):
        Path(f"c/kind={kind}").mkdir(parents=True)
        rows.drop(columns="kind").to_csv(f"c/kind={kind}/part-0.csv", index=False)
    assert load(data).digest == digest


def test_sparks_times_may_lie_far_in_the_future():
    far = datetime.datetime(2999, 12, 31)
    table = pa.table(typed() | {"seen": [far] * 3})
    pq.write_table(table, "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert load("t.parquet").cases.findings("v")["seen"].iloc[0] == far
