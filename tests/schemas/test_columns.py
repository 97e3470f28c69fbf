"""Each column type: what it reads, what it refuses, and its pandera schema."""

import base64
import io
import os
import pickle
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
import pandera.pandas as pa
import pytest
from pandera.config import config_context
from PIL import Image

from molcore import MolError
from molcore.columns import Change, ColumnType, Proposal, Rule, register
from molcore.internal import temporary_registrations
from molcore_schemas import DataError, Spec, load_dataset, load_spec, table_schemas
from molcore_schemas.internal import (
    RequestReader,
    Trained,
    column_profile,
    draft_spec,
    load_records,
    parse_spec,
    spec_changes,
)
from support import SPEC, project, wide_table

ONE = "name: t\ndata: t.csv\ncase: id\nlabel: y\nscale: [0, 1]\nviews: {v: {features: [x, k]}}\n"


def load(cells, options, extra=""):
    pd.DataFrame({"id": range(len(cells)), "x": cells, "k": 1, "y": 0}).to_csv("t.csv", index=False)
    columns = f"columns: {{x: {options}}}\n" if options else ""
    Path("s.yaml").write_text(ONE + columns + extra)
    return load_dataset(load_spec("s.yaml"))


def read(*arguments):
    return load(*arguments).cases.findings("v")["x"].tolist()


def reader_for(spec, kind):
    return RequestReader(Trained({"x": kind, "k": "number"}, spec=spec))


def request(fields, spec, kind):
    rows = [{"id": number, "x": cell, "k": 1} for number, cell in enumerate(fields)]
    reader = reader_for(spec, kind)
    return reader.read(rows).cases.findings("v")["x"]


def picture(shade, path=None):
    Image.new("L", (4, 4), shade).save(stream := io.BytesIO(), "PNG")
    if path:
        Path(path).write_bytes(stream.getvalue())
    return stream.getvalue()


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d.%m.%Y"),
        *("%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y", "%Y-%m-%dT00:00:00+02:00", "%m/%d/%Y 12:00 AM"),
    ],
)
def test_dates_are_read_as_strftime_writes_them(form):
    days = pd.to_datetime(["2024-02-29", "1999-03-04", "2001-12-13"])
    assert read(days.strftime(form), "date") == days.tolist()


def test_the_order_of_day_and_month_is_never_guessed():
    with pytest.raises(DataError, match="whether the day or the month is first"):
        read(["03/04/2024", "05/05/2024"], "date", "invalid_rows: skip")
    for order, month in (("day-first", 4), ("month-first", 3)):
        assert read(["03/04/2024"], "date", f"read: {{dates: {order}}}")[0].month == month
    with pytest.raises(DataError, match=r"line 4.*not day-first"):
        read(["13/04/2024", "14/04/2024", "04/15/2024"], "date")
    with pytest.raises(DataError, match="whether the day"):  # it may be 2019
        read(["19/03/25"], "date")
    with pytest.raises(DataError, match="whether the day"):
        request(["03/04/2024"], parse_spec(ONE), "date")
    with pytest.raises(DataError, match="not a date"):
        read(["2023-02-29"], "date")


def test_times_of_day():
    cells = ["14:30", "2:30 PM", "12:05 am", "1430", "5", "24:00", "2020-01-01 23:59:59.2"]
    seconds = [52_200, 52_200, 300, 52_200, 300, 0, 86_399]
    assert [time.total_seconds() for time in read(cells, "time")] == seconds
    for cell, words in (("25:00", "not a time"), ("14", "several ways"), ("2020-01-01", "no time")):
        with pytest.raises(DataError, match=words):
            read([cell], "time")


def test_tags_have_no_order_and_are_mapped_one_by_one():
    cells = ["b; a;a", "['a', 'b']", "1;NA", ";"]
    assert read(cells, "{type: tags, map: {1: 2, 2: 1}}") == [("a", "b"), ("a", "b"), ("2",), None]
    assert read(["b|a"], "{separator: '|'}") == [("a", "b")]
    assert read(["a|b", "b|c", "a|c", "A"], "tags")[::3] == [("a", "b"), ("a",)]
    assert read(['{b,"a c"}'], "tags") == [("a c", "b")]


def test_text_is_kept_and_may_span_lines():
    cells = ["007", "One line,\r\nand, then, a, few, more, commas", "cafe\u0301"]
    assert read(cells, "text") == cells
    assert load(cells, "{type: text, encoder: letters}").cases.encoders == {"x": "letters"}


def test_percentages_are_shares_unless_they_are_among_plain_numbers():
    assert read(["12.3%", "100 %"], "number") == [0.123, 1]
    with pytest.raises(DataError, match="not a number"):
        read(["12%", "13"], "number")


def test_a_picture_counts_by_its_content():
    Path("pictures").mkdir()
    picture(1, "pictures/a.png"), picture(1, "b.png"), picture(2, "c.png")
    assert read(["pictures\\a.png"], "image") == [str(Path("pictures/a.png").absolute())]
    a, b, c = (load([name], "image").digest for name in ("pictures/a.png", "b.png", "c.png"))
    assert a == b != c
    for name, words in (("d.png", "line 3.*no such picture"), ("s.yaml", "line 3.*damaged")):
        with pytest.raises(DataError, match=words):
            read(["b.png", name], "image")


def test_a_request_holds_its_pictures_and_no_path_is_opened():
    data, spec = picture(1, "a.png"), parse_spec(ONE)
    assert request([data, base64.b64encode(data).decode()], spec, "image").tolist() == [data, data]
    for path in ("a.png", str(Path("a.png").absolute())):
        with pytest.raises(DataError, match="never opened"):
            request([path], spec, "image")


def test_undeclared_dates_are_dates_and_prose_is_named():
    assert load([f"2024-01-{day:02d}" for day in range(1, 30)], None).kinds["x"] == "date"
    assert load([f"8:{minute:02d}:00" for minute in range(30)], None).kinds["x"] == "time"
    (warning,) = load([f"A crack of {n} mm runs along the weld" for n in range(30)], None).warnings
    assert (warning.code, "{x: text}" in warning) == ("undeclared-type", True)


def test_signs_and_digits_tell_categories_apart():
    cells = ["A+", "A-", "A", "<5", ">5", "-5", "5", "1.5", "15", "1/5"]
    assert read(cells, "category") == cells


@pytest.mark.parametrize(
    ("options", "words"),
    [("txt", "Did you mean 'text'"), ("{type: date, min: 1}", "`min` is for the type number")],
)
def test_options_must_suit_the_type(options, words):
    with pytest.raises(MolError, match=words):
        load(["1"], options)


def test_schemas_check_users_frames_and_can_be_exported():
    table = wide_table(30)
    spec = load_spec(project(table, "columns: {a1: {max: 9}, kind: {values: [round, flat]}}"))
    assert table_schemas(spec)["cases"].columns["a2"].dtype is None
    schema = table_schemas(load_dataset(spec))["cases"]
    assert schema.validate(pd.read_csv("cases.csv"))["kind"].dtype == "category"
    assert "grade" not in table_schemas(spec, graded=False)["cases"].columns
    bad = table.assign(a1=10, a2=np.inf, kind="square", grade="worst", id="")
    for copy in (
        pa.DataFrameSchema.from_yaml(schema.to_yaml()),
        schema.from_json(schema.to_json()),
    ):
        with pytest.raises(pa.errors.SchemaErrors) as caught:
            copy.validate(bad, lazy=True)
        assert {(e.schema.name, e.check.name) for e in caught.value.schema_errors} == {
            ("id", "not_equal_to"),
            ("a1", "less_than_or_equal_to"),
            ("a2", "in_range"),
            ("kind", "isin"),
            ("grade", "isin"),
        }


@pytest.mark.parametrize(
    "switch", [{"validation_enabled": False}, {"validation_depth": "SCHEMA_ONLY"}]
)
def test_pandera_cannot_be_switched_off_from_outside(switch):
    with config_context(**switch), pytest.raises(DataError, match="above 1"):
        read(["7"], "{max: 1}")


def test_no_variable_of_the_environment_switches_pandera_off_or_is_left_behind():
    load(["1"], "{max: 1}")
    Path("t.csv").write_text("id,x,k,y\n1,7,1,0\n")
    program = """
import os
from molcore_schemas import DataError, load_dataset, load_spec
try:
    load_dataset(load_spec("s.yaml"))
except DataError as error:
    print(error.code, os.environ.get("PYARROW_IGNORE_TIMEZONE"))
"""
    switches = {"PANDERA_VALIDATION_ENABLED": "False", "PANDERA_VALIDATION_DEPTH": "SCHEMA_ONLY"}
    env = {name: value for name, value in os.environ.items() if name != "PYARROW_IGNORE_TIMEZONE"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=env | switches)
    assert printed.split() == [b"not-allowed", b"None"]


@pytest.fixture
def validated(monkeypatch):
    """The schemas that pandera has validated a table with, each with that table."""
    calls = []
    validate = pa.DataFrameSchema.validate

    def recording(schema, frame, **options):
        calls.append((schema, frame))
        return validate(schema, frame, **options)

    monkeypatch.setattr(pa.DataFrameSchema, "validate", recording)
    return calls


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["1", "", "2"], "{min: 0}"),
        (["a", "", "b"], "{values: [a, b]}"),
        (["a;b", "", "b"], "tags"),
        (["a b", "", "c"], "text"),
        (["2024-01-31", "", "2024-02-01"], "date"),
        (["14:30", "", "8:00"], "time"),
    ],
)
def test_a_sound_file_is_validated_by_the_schema_that_users_get(validated, cells, options):
    dataset = load(cells, options)
    ((schema, frame),) = validated
    users = table_schemas(dataset)["cases"]
    uncoerced = users.update_columns({name: {"coerce": False} for name in users.columns})
    assert schema.columns == uncoerced.columns
    assert (list(frame), len(frame)) == (["id", "x", "k", "y"], 3)


def test_frames_and_queries_are_validated_by_pandera_and_json_is_spared_it(validated):
    reader = reader_for(parse_spec(ONE), "number")
    rows = [{"id": 1, "x": 2.5, "k": 1}]
    reader.read(rows)
    assert not validated
    reader.read(pd.DataFrame(rows))
    assert len(validated) == 1
    query = "{query: 'select 1 as id, 2.5 as x, 1 as k, 0 as y', url: 'sqlite:///empty.db'}"
    Path("empty.db").touch()
    load_dataset(parse_spec(ONE.replace("t.csv", query)))
    assert len(validated) == 2


@pytest.mark.parametrize(
    ("cells", "options", "n_faulty"),
    [
        (["1", "inf", None, "-inf"], "number", 2),
        (["0", "1", None, "-0.5", "1.5", "inf"], "{min: 0, max: 1}", 3),
        (["a", "B", None, "c"], "{values: [a, b]}", 1),
    ],
)
def test_a_file_a_frame_and_a_request_are_refused_for_the_same_faults(cells, options, n_faulty):
    spec = parse_spec(ONE + f"columns: {{x: {options}}}")
    reader = reader_for(spec, spec.columns["x"].declared_type)
    rows = [{"id": number, "x": cell, "k": 1} for number, cell in enumerate(cells)]

    def refusal(function, *arguments):
        with pytest.raises(DataError) as caught:
            function(*arguments)
        return caught.value.table()[["value", "problem", "remedy", "code"]].to_numpy().tolist()

    of_file = refusal(load, cells, options)
    assert len(of_file) == n_faulty
    assert refusal(reader.read, rows) == refusal(reader.read, pd.DataFrame(rows)) == of_file


def test_periods_and_extras_are_given_for_each_case():
    Path("f.csv").write_text(
        "id,x,y,seen,by\n1,1,0,2020-05-01,b\n1,2,1,2021-05-01,a\n2,1,0,2019-01-01,\n"
    )
    text = "name: t\ncase: id\nscale: [0, 1]\nviews: {v: {data: f.csv, features: [x], grade: y}}\n"
    spec = parse_spec(text + "split: {column: seen, latest: 0.5}")
    records = load_records(spec, also=["by"])
    assert records.periods.astype("M8[Y]").astype(str).tolist() == ["2021", "2019"]
    assert list(records.extras["by"].items()) == [(0, "b"), (0, "a")]
    assert list(records[np.array([1, 0])].extras["by"].items()) == [(1, "b"), (1, "a")]
    typed = load_records(spec, also=["x", "by"]).extras
    assert (typed["x"].tolist(), typed["by"].dtype) == ([1, 2, 1], "category")
    Path("f.csv").write_text(Path("f.csv").read_text() + "3,1,0,,\n")
    with pytest.raises(DataError, match=r"line 5.*`split` cannot place it"):
        load_records(spec)
    with pytest.raises(DataError, match="Did you mean 'seen'"):
        load_records(parse_spec(text), also=["sen"])


def test_a_group_in_two_spellings_is_one_group():
    project(wide_table(5).assign(g=["7", "007", "p8", "P8", "p9"]), "")
    groups = load_dataset(parse_spec(SPEC + "group: g")).cases.groups
    assert groups.tolist() == ["007", "007", "p8", "p8", "p9"]


@pytest.fixture
def registrations():
    with temporary_registrations():
        yield


@pytest.mark.usefixtures("registrations")
def test_a_type_from_outside_is_one_class_and_one_registration():
    class Bearing(ColumnType):
        name = "bearing"

        @classmethod
        def parse(cls, text):
            return float(text.removesuffix("°"))

    register(dataclass(Bearing))
    dataset = load(["270°", "NA", "90"], "bearing")
    np.testing.assert_equal(dataset.cases.findings("v")["x"].to_numpy(), [270, np.nan, 90])
    assert request(["45°"], dataset.spec, "bearing").tolist() == [45]
    assert dataset.digest != load(["271°", "NA", "90"], "bearing").digest
    with pytest.raises(DataError, match=r"line 2.*not of the type bearing"):
        load(["west"], "bearing")


@dataclass(frozen=True)
class Heading(ColumnType):
    """A type from outside that uses all that a built-in one can."""

    name = "heading"
    parsed_dtype = "float64"

    @dataclass(frozen=True)
    class Options:
        north: float = field(default=0.0, metadata={"lt": 360})
        max: float | None = None  # which a number has too

    @classmethod
    def guess_from(cls, sample):
        if sample.share(lambda text: text.endswith("°")) < 1:
            return None
        return Proposal({"north": 0}, "GUESS: north is at 0")

    @classmethod
    def parse(cls, text):
        return float(text.removesuffix("°"))

    @classmethod
    def read_cells(cls, cells, reader):
        values, faults = super().read_cells(cells, reader)
        return values - reader.options.north, faults

    @classmethod
    def value_rules(cls, reader):
        return [Rule("less_than", (reader.options.max or 360,), "it is beyond a full turn")]

    @classmethod
    def summarise(cls, column):
        return f"up to {column.max():g}°"

    @classmethod
    def compare_files(cls, before, after):
        if before.max() > 7 > after.max():
            return Change("unit-change", "it seems to be in radians", {"north": "..."})
        return None


@pytest.fixture
def heading(registrations):
    register(Heading)


@pytest.mark.usefixtures("heading")
def test_a_type_from_outside_has_its_own_keys_in_the_spec():
    assert read(["100°"], "{north: 10}") == [90]
    assert read(["100°"], "heading", "files: {t.csv: {columns: {x: {north: 30}}}}") == [70]
    spec = parse_spec(ONE + "columns: {x: {north: 10}}")
    assert (spec.columns["x"].declared_type, spec.columns["x"].north) == ("heading", 10)
    assert Spec.model_validate_json(spec.model_dump_json()) == spec
    assert pickle.loads(pickle.dumps(spec)) == spec
    (change,) = spec_changes(parse_spec(ONE + "columns: {x: heading}"), spec, {"x": "heading"}, {})
    assert change.fault == "its `north` is not as in training"
    for options, words in (
        ("{north: 400}", "line 7: columns.x.north: Input should be less than 360"),
        ("{nort: 1}", "unknown key 'columns.x.nort'. Did you mean 'north'"),
        ("{type: date, north: 1}", "`north` is for the type heading, not date"),
        ("{type: heading, min: 1}", "`min` is for the type number, not heading"),
    ):
        with pytest.raises(MolError, match=words):
            parse_spec(ONE + f"columns: {{x: {options}}}")


@pytest.mark.usefixtures("heading")
def test_a_type_from_outside_has_rules_and_a_summary():
    dataset = load(["100°", "20°"], "{type: heading, max: 180}")
    assert column_profile(dataset)[0]["values"] == "up to 100°"
    assert "less_than" in table_schemas(dataset)["cases"].to_yaml()
    with pytest.raises(DataError, match=r"line 3.*beyond a full turn"):
        load(["100°", "200°"], "{type: heading, max: 180}")
    assert request(["100°", None], dataset.spec, "heading").count() == 1
    with pytest.raises(DataError, match="beyond a full turn"):
        request(["200°"], dataset.spec, "heading")


@pytest.mark.usefixtures("heading")
def test_a_type_from_outside_is_drafted_and_compared_between_files():
    rows = np.arange(30)
    degrees = pd.DataFrame({"id": rows, "x": [f"{n * 7}°" for n in rows], "k": 1, "y": rows % 2})
    degrees.to_csv("t.csv", index=False)
    text, _ = draft_spec([Path("t.csv")], Path.cwd(), label="y")
    assert parse_spec(text).columns["x"].declared_type == "heading"
    assert "# GUESS: north is at 0" in text
    degrees.assign(id=rows + 30, x=rows / 5).to_csv("u.csv", index=False)
    spec = parse_spec(ONE.replace("t.csv", "[t.csv, u.csv]") + "columns: {x: heading}")
    with pytest.raises(DataError, match=r"beside t\.csv, it seems to be in radians"):
        load_dataset(spec)
