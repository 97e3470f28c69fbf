"""An output has the format that its name says, or is refused. All data here is simulated."""

import bz2
import gzip
import io
import json
import lzma
import shutil
import zipfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

import kitchens
from molcore import MolError
from molcore_flows._grading.nightly import GradeFile
from molcore_flows._runtime.output import Output, publish
from molcore_flows._runtime.tables import Batches, write_table
from molcore_flows.operations.grading import predict_new
from molcore_schemas import load_dataset, load_spec
from molcore_schemas.internal import has_answers, worksheet
from support import command, mol, project, store_model, wide_table

TABLE = pd.DataFrame({"id": ["007", 'a\t"ü",\nb'], "risk": [0.25, None]})
ROWS = [{"id": "007", "risk": 0.25}, {"id": 'a\t"ü",\nb', "risk": None}]


def rows_of(table):
    return table.astype(object).where(table.notna(), None).to_dict("records")


def delimited(separator):
    return lambda data: rows_of(pd.read_csv(io.BytesIO(data), sep=separator, dtype={"id": str}))


def json_lines(data):
    return list(map(json.loads, data.splitlines()))


def parquet(data):
    return rows_of(pd.read_parquet(io.BytesIO(data)))


def unzipped(data):
    return zipfile.ZipFile(io.BytesIO(data)).read("out.tsv")


READERS = {
    "out": [delimited(",")],
    "out.txt": [delimited(",")],
    "out.2024.CSV": [delimited(",")],
    "out.tsv": [delimited("\t")],
    "out.Json": [json.loads],
    "out.jsonl": [json_lines],
    "out.ndjson": [json_lines],
    "out.pq": [parquet],
    "out.PARQUET": [parquet],
    "out.XLSX": [lambda data: rows_of(pd.read_excel(io.BytesIO(data), dtype={"id": str}))],
    "out.gz": [gzip.decompress, delimited(",")],
    "out.TSV.GZ": [gzip.decompress, delimited("\t")],
    "out.json.bz2": [bz2.decompress, json.loads],
    "out.jsonl.xz": [lzma.decompress, json_lines],
    "out.csv.zst": [
        lambda data: pa.input_stream(pa.py_buffer(data), "zstd").read(),
        delimited(","),
    ],
    "out.tsv.zip": [unzipped, delimited("\t")],
}


@pytest.mark.parametrize("name", READERS)
def test_a_table_has_the_format_of_its_name_whole_or_in_batches(name):
    arrow = pa.Table.from_pandas(TABLE)
    for content in (TABLE, Batches(arrow.schema, [arrow[:1], arrow[:0], arrow[1:]])):
        publish({Path(name): Output("grades", content)})
        found = Path(name).read_bytes()
        for read in READERS[name]:
            found = read(found)
        assert found == ROWS
        shutil.rmtree(".mol")  # so the file is known as ours only by its header


@pytest.mark.parametrize("name", READERS)
def test_a_strangers_file_of_any_name_stays(name):
    Path(name).write_text("my notes\n")
    with pytest.raises(MolError, match="not overwritten"):
        publish({Path(name): Output("grades", TABLE)})


def test_a_link_has_the_format_of_its_own_name():
    Path("latest.json").symlink_to("2024-01-31")
    write_table(Path("latest.json"), TABLE[:0])
    assert json.loads(Path("2024-01-31").read_text()) == []


@pytest.mark.parametrize(
    "line",
    [
        "predict spec.yaml -o out.xls",
        "predict spec.yaml -o out.csv.tar.gz",
        "predict spec.yaml -o out.parquet.gz",
        "predict spec.yaml -o out.csv --findings out.feather",
        "predict spec.yaml -o out.csv --pieces out.HTML",
        "audit spec.yaml -o out.ods",
        "review spec.yaml --export out.xml",
        "points spec.yaml -o out.pdf",
        "explain spec.yaml 007 -o out.jpg",
        "schedule spec.yaml --predict-cron @daily -o out.jsonl",
        "schedule spec.yaml --forecast-cron @daily --worklist out.yaml",
    ],
)
def test_another_name_is_refused_before_the_data_or_a_model_is_read(line):
    project(wide_table(5))
    Path("cases.csv").unlink()
    with pytest.raises(MolError, match="Cannot write out") as refusal:
        command(*line.split())
    assert refusal.value.code == "output-format"


@pytest.mark.usefixtures("mlflow_store")
def test_the_nightly_file_is_refused_before_a_model_is_looked_for():
    with pytest.raises(MolError, match=r"ends in \.csv or \.tsv"):
        predict_new(project(wide_table(5)), Path("out.pq"))


@pytest.mark.parametrize("before", [",", "\t"])
def test_a_nightly_file_in_tsv_grows_even_if_it_was_written_with_commas(before):
    old = pd.DataFrame({"id": ["007"], "grade": ["low"], "digest": ["c1"]})
    old.to_csv(path := Path("out.tsv.gz"), sep=before, index=False)
    GradeFile(path).add(old.assign(id="008", digest="c2"), by_id=True)
    assert pd.read_csv(path, sep="\t", dtype=str)["id"].tolist() == ["007", "008"]
    assert GradeFile(path).lacks(["c1", "c2", "c3"]).tolist() == [False, False, True]


@pytest.mark.parametrize("ending", ["tsv", "csv.zst", "pq", "xlsx", "json", "jsonl.gz"])
@pytest.mark.parametrize("ids", [["007", "7"], ["2024-01-31", "2024-02-01"]])
def test_a_worksheet_in_any_format_comes_back(ending, ids):
    table = wide_table(2).assign(id=ids, a1=1.0, a2=2.0, b1=3.0, kind="flat", grade=None)
    picks = pd.DataFrame({"position": [1, 0], "view": None, "finding": None, "reason": "why"})
    sheet = worksheet(load_dataset(load_spec(project(table))), picks, guesses=["low", "low"])
    write_table(path := Path(f"sheet.{ending}"), sheet, for_spreadsheet=True)
    assert not has_answers(path)
    write_table(path, sheet.assign(grade=["high", "low"]), for_spreadsheet=True)
    assert load_dataset(load_spec(project(table, f"worksheets: [{path}]"))).ranks.tolist() == [0, 2]


def test_a_list_in_parquet_may_mix_types_and_holds_no_value_of_an_unlisted_case():
    table = pd.DataFrame({"value": [1.5, "flat", 2], "owner": pd.Categorical(["A", "B", "Zoe"])})
    write_table(Path("out.pq"), table[:2], for_spreadsheet=True)
    assert pd.read_parquet("out.pq")["value"].tolist() == ["1.5", "flat"]
    assert b"Zoe" not in Path("out.pq").read_bytes()


def first_row(path):
    header, row, *_ = openpyxl.load_workbook(path).active.rows
    return {name.value: cell for name, cell in zip(header, row, strict=True)}


@pytest.mark.parametrize(
    ("texts", "value", "shown_as"),
    [
        (["2", "10", ""], 2, "0"),
        (["-1.50", "3"], -1.5, "0.00"),
        (["01/02/2024", "31/01/2024"], datetime(2024, 2, 1), "yyyy-mm-dd"),
        (
            ["2024-02-01T09:30+09:00"],
            datetime(2024, 2, 1, 9, 30),
            'yyyy-mm-dd hh:mm:ss "UTC+09:00"',
        ),
        (["94110", "02134"], "94110", "General"),
        (["4111111111111111"], "4111111111111111", "General"),
        (["1E5"], "1E5", "General"),
        (["01/02/2024"], "01/02/2024", "General"),
        (["1.2.13"], "1.2.13", "General"),
        (["2024-02"], "2024-02", "General"),
        (["2024-02-01", "1850-01-01"], "2024-02-01", "General"),
    ],
)
def test_a_workbook_holds_a_number_or_date_where_the_whole_column_shows_one(texts, value, shown_as):
    write_table(Path("out.xlsx"), pd.DataFrame({"x": pd.Categorical(texts)})[:1])
    cell = first_row("out.xlsx")["x"]
    assert (cell.value, cell.number_format) == (value, shown_as)


def test_a_forecast_in_a_workbook_has_its_days_and_numbers_as_such():
    visits, faults = kitchens.simulated()
    spec = kitchens.project(visits.assign(code="007", floor="2.5"), faults)
    store_model(load_spec(spec), Path("model"))
    options = "--on", "2021-12-08", "--model", "model", "--carry", "code", "floor"
    for name in ("list.xlsx", "list.csv", "list.json", "list.pq"):
        mol("forecast", spec, "-o", name, *options)
    row = {name: cell.value for name, cell in first_row("list.xlsx").items()}
    as_text = pd.read_csv("list.csv", dtype=str).iloc[0]
    assert (row["day"], row["code"], row["floor"]) == (datetime(2021, 12, 8), "007", 2.5)
    assert row["last_case"] == datetime.fromisoformat(as_text["last_case"])
    assert row["risk"] == float(as_text["risk"])
    assert json.loads(Path("list.json").read_text()) == parquet(Path("list.pq").read_bytes())
