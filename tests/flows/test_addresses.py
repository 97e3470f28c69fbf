"""Tables and pictures at addresses, on mocks of stores. All data here is simulated."""

import json
import logging
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.preprocessing import FunctionTransformer
from starlette.testclient import TestClient

from molcore import Cases, JointMOL, MolError, _fetching
from molcore._pictures import picture_bytes
from molcore_flows._reviewing.data import ReviewData
from molcore_flows._reviewing.pictures import Pictures
from molcore_flows._runtime.tracking import Tracker
from molcore_flows._serving.app import Service
from molcore_flows._serving.following import Follower
from molcore_flows.operations.suggesting import suggest
from molcore_flows.operations.training import train
from molcore_schemas import DataError, load_dataset, load_spec
from molcore_schemas._paths import StoreDown
from operating import everything_written
from stores import SIGNED, as_s3, bucket, unlisted
from support import command, mol, needs_torch, picture, project, wide_table

pytestmark = pytest.mark.slow
SPEC = """\
name: photos
data: {data}
case: id
label: grade
scale: [sound, unsafe]
views: {{visit: {{features: [photo]}}}}
columns: {{photo: {column}}}
model: {{base: sparse-linear}}
report: {{records: true}}
"""


def spec_for(data, column="image"):
    Path("spec.yaml").write_text(SPEC.format(data=json.dumps(data), column=column))
    return load_spec("spec.yaml")


def photos(n=6, start="", end=""):
    """Writes city/tables/visits.csv, and returns it. The pictures are in city/photos."""
    for folder in ("city/tables", "city/photos"):
        Path(folder).mkdir(parents=True, exist_ok=True)
    for i in range(n):
        picture(f"city/photos/{i}.png", striped=i % 2, seed=i)
    table = pd.DataFrame({"id": range(n), "grade": ["sound", "unsafe"] * (n // 2)})
    table["photo"] = [f"{start or '../photos'}/{i}.png{end}" for i in range(n)]
    table.to_csv("city/tables/visits.csv", index=False)
    return table


def digest_of(data):
    return load_dataset(spec_for(data)).digest


def test_pictures_beside_a_table_are_those_on_the_disk_however_they_are_named():
    table = photos()
    for row, name in enumerate(["a b#1.png", "50%.png", "größer.png"]):
        Path(f"city/photos/{row}.png").rename(f"city/tables/{name}")
        table.loc[row, "photo"] = name
    table.loc[3:4, "photo"] = "..\\photos\\3.png", str(Path("city/photos/4.png").absolute())
    table.to_csv("city/tables/visits.csv", index=False)
    expected = digest_of("city/tables/visits.csv")
    with unlisted(signed=True) as store:
        assert digest_of(f"{store.url}/city/tables/visits.csv{SIGNED}") == expected
    with bucket("city"):
        assert digest_of("s3://city/tables/*.csv") == expected


def test_cells_may_hold_addresses_and_each_is_fetched_once():
    photos()
    expected = digest_of("city/tables/visits.csv")
    with unlisted(signed=True) as store:
        photos(start=f"{store.url}/city/photos", end=SIGNED)
        assert digest_of("city/tables/visits.csv") == expected
    assert len(store.asked) == 6
    photos(start="s3://city/photos")
    with unlisted() as store, as_s3(store.url):
        assert digest_of("city/tables/visits.csv") == expected


def test_a_tables_signature_goes_to_no_other_server():
    with unlisted(signed=True) as own, unlisted() as other:
        table = photos(start=f"{other.url}/city/photos")
        table.loc[0, "photo"] = f"../../..//{other.url.removeprefix('http://')}/city/photos/0.png"
        table.to_csv("city/tables/visits.csv", index=False)
        with pytest.raises(DataError, match="line 2"):
            digest_of(f"{own.url}/city/tables/visits.csv{SIGNED}")
    assert sorted(other.asked) == [f"/city/photos/{i}.png" for i in range(1, 6)]


@pytest.mark.parametrize(
    ("status", "words"), [(403, "is denied"), (404, "no such file"), (503, "did not answer")]
)
def test_a_picture_that_cannot_be_fetched_is_a_problem_with_its_line(status, words):
    photos()
    Path("city/photos/2.png").unlink()
    with unlisted(status) as store, pytest.raises(DataError, match=f"line 4.*{words}") as refusal:
        digest_of(f"{store.url}/city/tables/visits.csv{SIGNED}")
    assert f"Paths start from {store.url}/city/tables" in str(refusal.value)
    assert "s3cret" not in str(refusal.value)


def test_a_cell_cannot_name_a_protocol_that_starts_a_program():
    photos(start="git://city/photos")
    with pytest.raises(DataError, match="nothing is fetched by git://"):
        digest_of("city/tables/visits.csv")


def test_a_picture_that_has_left_memory_is_fetched_again_and_must_be_the_same():
    photos()
    with unlisted(signed=True) as store:
        dataset = load_dataset(spec_for(f"{store.url}/city/tables/visits.csv{SIGNED}"))
        first, second, *_ = pickle.loads(pickle.dumps(dataset)).cases.findings("visit")["photo"]
        _fetching._kept.clear()
        assert picture_bytes(first) == Path("city/photos/0.png").read_bytes()
        shutil.copy("city/photos/3.png", "city/photos/1.png")
        with pytest.raises(MolError, match=r"1\.png cannot be read"):
            picture_bytes(second)
    assert "s3cret" not in f"{first} {first!r}"


def test_an_encoder_of_ones_own_gets_the_bytes():
    def sizes(cells):
        return np.array([[len(cell)] for cell in cells if isinstance(cell, bytes)])

    photos()
    with unlisted() as store:
        dataset = load_dataset(spec_for(f"{store.url}/city/tables/visits.csv"))
    types = {"photo": {"type": "image", "encoder": FunctionTransformer(sizes)}}
    cases = Cases.from_wide(dataset.cases.findings("visit"), {"v": ["photo"]}, types=types)
    assert len(JointMOL("sparse-linear").fit(cases, [0, 1] * 3).predict(cases)) == 6


def test_the_grading_page_shows_a_picture_at_an_address():
    photos()
    with unlisted(signed=True) as store:
        data = ReviewData(spec_for(f"{store.url}/city/tables/visits.csv{SIGNED}"))
        (key,) = data.matcher.findings(1)
        Path("shown.png").write_bytes(Pictures(data).png(key, 0))
    assert np.array_equal(Image.open("shown.png").convert("L"), Image.open("city/photos/1.png"))
    assert list(ReviewData(spec_for("city/tables/visits.csv")).matcher.findings(1)) == [key]


@pytest.mark.usefixtures("mlflow_store")
def test_signed_pictures_train_and_grade_and_leave_no_secret_behind(capsys, caplog):
    needs_torch()
    caplog.set_level(logging.INFO)
    with unlisted(signed=True) as store:
        table = photos(60, start=f"{store.url}/city/photos", end=SIGNED)
        table.loc[::7, "grade"] = "sound"  # so that the report shows some misses
        table.loc[50:, "grade"] = None
        table.to_csv("visits.csv", index=False)
        spec_for("visits.csv", "{type: image, pieces: patches}")
        uri = train("spec.yaml")["model_uri"]
        outputs = "-o", ".mol/list.csv", "--pieces", ".mol/pieces.csv"
        command("predict", "spec.yaml", *outputs, "--top", 5)
        command("explain", "spec.yaml", "1")
        suggest("spec.yaml", ".mol/sheet.csv", n=3)
        assert pd.read_csv(".mol/list.csv")["id"].mod(2).all()

        store.asked.clear()
        server = TestClient(Service(Follower(uri, Tracker()), None).application())
        for cell in (
            table["photo"][0],
            "city/photos/0.png",
            Path("visits.csv").absolute().as_uri(),
        ):
            reply = server.post("/invocations", json={"cases": [{"visit": [{"photo": cell}]}]})
            assert reply.is_client_error
            assert "not base64" in reply.text
        assert not store.asked
    assert not [path for path, content in everything_written().items() if b"s3cret" in content]
    assert "s3cret" not in f"{capsys.readouterr()}{caplog.text}"


@pytest.fixture
def expected():
    """What `mol validate` says of the table of which city/ holds copies in several formats."""
    Path("city").mkdir()
    table = wide_table(60)
    table.to_csv("city/cases.csv", index=False)
    table.to_excel("city/cases.xlsx", index=False)
    table.to_parquet("city/cases.parquet")
    table.to_json("city/cases.json", orient="records")
    return mol("validate", project(table))["digest"]


def read(data):
    return load_dataset(load_spec("spec.yaml").replace(data=[data])).digest


@pytest.mark.parametrize("name", ["cases.csv", "cases.xlsx", "cases.parquet", "cases.json"])
def test_a_named_file_is_read_where_nothing_may_be_listed(expected, name):
    with unlisted() as store, as_s3(store.url):
        assert read(f"s3://city/{name}") == read(f"{store.url}/city/{name}") == expected


@pytest.mark.usefixtures("expected")
def test_a_glob_says_why_its_folder_was_not_listed():
    with unlisted() as store, as_s3(store.url):
        for glob in ("s3://city/*.csv", "s3://city/**/c*.csv", f"{store.url}/city/*.csv{SIGNED}"):
            with pytest.raises(DataError, match="cannot list its folder: access is denied"):
                read(glob)
    with unlisted(404) as store, pytest.raises(DataError, match="does not list its folder"):
        read(f"{store.url}/city/*.csv")
    with unlisted(503) as store, pytest.raises(StoreDown, match="did not answer"):
        read(f"{store.url}/city/*.csv")
    with bucket("city"):
        for glob in ("s3://city/*.tsv", "s3://city/old/*.csv"):
            with pytest.raises(DataError, match="no file matches"):
                read(glob)


@pytest.mark.usefixtures("expected")
def test_a_lack_of_credentials_is_a_denial(monkeypatch):
    with unlisted() as store, as_s3(store.url), monkeypatch.context() as patch:
        patch.delenv("AWS_ACCESS_KEY_ID")
        patch.delenv("AWS_SECRET_ACCESS_KEY")
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", "none")
        for name in ("cases.csv", "cases.parquet", "*.csv"):
            with pytest.raises(DataError, match="access is denied"):
                read(f"s3://city/{name}")


def test_a_spec_is_drafted_from_addresses(expected):
    photos(30)
    Path("spec.yaml").unlink()
    with unlisted(signed=True) as store:
        address = f"{store.url}/city/tables/visits.csv{SIGNED}"
        command("init", address, "-o", "web.yaml", "--scale", "sound,unsafe")
        assert mol("validate", "web.yaml")["types"] == {"photo": "image"}
    with bucket("city"):
        command("init", "s3://city/*.parquet", "-o", "s3.yaml")
        assert load_spec("s3.yaml").data == ["s3://city/cases.parquet"]


@pytest.mark.usefixtures("expected")
def test_a_web_server_that_fails_is_not_said_to_lack_the_file():
    with unlisted(503) as store, pytest.raises(StoreDown, match="did not answer"):
        read(f"{store.url}/city/other.csv")
    with pytest.raises(StoreDown, match="did not answer"):
        read(f"{store.url}/city/cases.csv")


def test_the_list_of_problems_holds_no_secret_of_a_cell():
    with unlisted() as store:
        photos(start=store.url.replace("//", "//ann:s3cret@") + "/no such", end=SIGNED)
        with pytest.raises(DataError, match="denied") as refusal:
            digest_of("city/tables/visits.csv")
    assert "s3cret" not in f"{refusal.value}{refusal.value.table().to_csv()}"


@pytest.mark.usefixtures("mlflow_store")
def test_the_folder_of_the_data_and_new_cases_may_be_addresses(expected):
    Path("cases.csv").unlink()
    with bucket("city"):
        assert mol("validate", "spec.yaml", "--data-dir", "s3://city/")["digest"] == expected
    with unlisted(signed=True) as store:
        train("spec.yaml", data_dir=f"{store.url}/city{SIGNED}")
        new = f"{store.url}/city/cases.parquet{SIGNED}"
        assert mol("predict", "spec.yaml", "--data", new, "-o", "out.csv")["cases"] == 60
    assert not [path for path, content in everything_written().items() if b"s3cret" in content]


def test_records_lookups_and_worksheets_are_read_from_addresses():
    table = wide_table(20)
    table.loc[3, "grade"] = None
    Path("city/records").mkdir(parents=True)
    table.drop(columns="kind").to_json("city/cases.jsonl", orient="records", lines=True)
    for _, row in table.drop(columns="kind").iterrows():
        row.to_json(f"city/records/{row['id']}.json")
    table[["id", "kind"]].to_excel("city/kinds.xlsx", index=False)
    Path("city/sheet.csv").write_text("id,grade\n0003,high\n")
    expected = load_dataset(load_spec(project(table, "worksheets: city/sheet.csv"))).digest
    extra = "worksheets: s3://city/sheet.csv\nlookups: {data: s3://city/kinds.xlsx, key: id}"
    text = Path(project(table, extra)).read_text()
    with bucket("city"):
        for data in ("cases.jsonl", "records/*.json"):
            Path("spec.yaml").write_text(text.replace("cases.csv", f"s3://city/{data}"))
            assert load_dataset(load_spec("spec.yaml")).digest == expected
