"""A request is read as the same data in a file would be."""

import base64
from dataclasses import replace
from pathlib import Path
from random import Random

import pandas as pd
import pyarrow as pa
import pytest

from molcore import MolError
from molcore.columns import type_named
from molcore_flows._grading.model import Model
from molcore_flows._models.bundle import Bundle
from molcore_schemas import Spec
from molcore_schemas._reading.delimited import csv_frame
from molcore_schemas.internal import RequestReader, Trained, load_for_prediction
from support import ROOT, wide_table

MILD, SEVERE = {"a1": -2, "a2": 0}, {"a1": 2.5, "a2": 1}


@pytest.fixture(scope="module")
def bundle():
    return Bundle.load(ROOT / "tests" / "format-1" / "joint")


def with_spec(bundle, a=None, **changes):
    views = bundle.spec.views | {"a": bundle.spec.views["a"].replace(**a or {})}
    return replace(bundle, spec=bundle.spec.replace(views=views, **changes))


def graded(bundle, *findings):
    reply = Model(bundle).predict([{"a": list(findings), "b": []}])
    return reply.loc[0, ["grade", "finding"]].tolist()


def test_where_leaves_out_findings_and_keeps_the_places_of_the_rest(bundle):
    bundle = with_spec(bundle, where={"status": ["open"]})
    assert graded(bundle, SEVERE | {"status": "mended"}, MILD | {"status": "open"}) == ["low", 1]
    assert graded(bundle, SEVERE, MILD) == ["high", 0]


@pytest.mark.filterwarnings("ignore:.*is empty in")
def test_a_listed_finding_is_present_unless_it_says_otherwise(bundle):
    bundle = with_spec(bundle, {"present": "has"})
    assert graded(bundle, SEVERE | {"has": "no"}, MILD | {"has": "yes"}) == ["low", 1]
    assert graded(bundle, MILD, {"a1": None, "a2": None})[1] == 1


def test_a_fields_exact_spelling_wins_and_two_variants_are_refused(bundle):
    assert graded(bundle, SEVERE | {"A_1": -2})[0] == "high"
    with pytest.raises(MolError, match="'a1' must be a single value"):
        graded(bundle, {"A1": 2.5, "A_1": -2, "a2": 0})


def test_a_doubtful_point_in_a_csv_is_refused(bundle):
    frame = csv_frame("a1;a2;b1;kind\n1.200;1;;\n", ["a1", "a2"], bundle.spec.read)
    with pytest.raises(MolError, match="decimal mark or a thousands separator"):
        Model(bundle).predict(frame)


def test_a_model_of_files_with_one_name_is_stored_and_loads(bundle):
    read = bundle.spec.read.replace(skip_lines={"a/2023/x.csv": [2]})
    with_spec(bundle, data=["/a/2023/x.csv", "/a/2024/x.csv"], read=read).save(Path("model"))
    assert Bundle.load(Path("model")).spec.data == ["2023/x.csv", "2024/x.csv"]


KINDS = {
    **{"x": "number", "y": "number", "kind": "category", "note": "text", "marks": "tags"},
    **{"seen": "date", "at": "time", "photo": "image"},
}
PICTURE = type_named("image").example
SOUND = {
    "number": [0, -0.0, 1.5, -3, 1e-7, 2**60, "2.50", None, "NA", -999, -999.0, 0.1 + 0.2, 3.0],
    "category": ["wet", "dry", 3, 3.0, 0.5, True, " é ", None, "n/a"],
    "text": ["a long crack", "Über  ", "", None, 12],
    "tags": [["b", "a"], "a; c", [], None, [1, None]],
    "date": ["2024-02-29", "2020-01-05T10:00:00", None],
    "time": ["14:30", "2:05 pm", None],
}
BASE = {
    "name": "t",
    "data": "t.csv",
    "case": "id",
    "label": "grade",
    "scale": [1, 2],
    "views": {"a": {"features": ["x", "kind", "seen"]}, "b": {"features": ["y", "note", "marks"]}},
    "shared": ["at"],
}


@pytest.mark.parametrize("seed", range(5))
def test_a_file_a_frame_and_a_request_in_any_shape_give_the_same_cases(seed):
    spec, random = Spec.model_validate(BASE), Random(seed)
    kinds = {column: KINDS[column] for column in spec.feature_names}
    rows = [{"id": f"0{n}"} | {c: random.choice(SOUND[kinds[c]]) for c in kinds} for n in range(6)]
    pd.DataFrame(rows, dtype=object).to_csv("t.csv", index=False)
    cases = [{"id": row["id"], "at": row["at"]} for row in rows]
    by_view = {
        name: [{column: row[column] for column in view.features} for row in rows]
        for name, view in spec.views.items()
    }
    nested = [case | {name: [by_view[name][n]] for name in by_view} for n, case in enumerate(cases)]
    tables = {
        name: pd.DataFrame(by_view[name], dtype=object).assign(id=[c["id"] for c in cases])
        for name in by_view
    }
    expected = load_for_prediction(spec, Trained(kinds)).digest
    for request in (rows, nested, pd.DataFrame(nested), {"cases": cases, **tables}):
        assert RequestReader(Trained(kinds, spec=spec)).read(request).digest == expected


def test_a_model_with_one_view_takes_that_views_frame():
    views = {"a": {"data": "a.csv", "features": ["x"]}}
    spec = Spec.model_validate(BASE | {"views": views, "shared": [], "data": []})
    spec = spec.replace(group="site")  # a request may have the column, and it is not read
    frame = pd.DataFrame({"id": ["p", "q", "p"], "x": [1, 2, 3], "site": "north"})
    cases = RequestReader(Trained({"x": "number"}, spec=spec)).read(frame).cases
    assert (cases.ids.tolist(), cases.findings("a").index.tolist()) == (["p", "q"], [0, 2, 1])


def test_tags_are_a_list_or_a_text_and_a_picture_is_never_a_path():
    spec = Spec.model_validate(BASE | {"views": {"marks": {"features": ["marks", "photo"]}}})
    reader = RequestReader(
        Trained({column: KINDS[column] for column in spec.feature_names}, spec=spec)
    )
    Path("real.png").write_bytes(picture := base64.b64decode(PICTURE))

    def read(marks, photo):
        finding = {"marks": marks, "photo": photo}
        shapes = [{"at": "9:15", **finding}], [{"at": "9:15", "marks": [finding]}]
        wide, nested = (
            reader.read(cases).cases.findings("marks").iloc[0].tolist() for cases in shapes
        )
        assert wide == nested
        return wide

    expected = [("a", "b"), picture, pd.Timedelta("9:15:00")]
    assert read(["b", "a"], PICTURE) == read("a; b", picture) == expected
    for path in ("real.png", str(Path("real.png").absolute()), Path("real.png")):
        with pytest.raises(MolError, match="the picture is"):
            read([], path)
    with pytest.raises(MolError, match="'marks' must be a list of texts"):
        read([["a"]], None)


def test_a_request_with_no_cases_gets_no_grades(bundle):
    assert Model(with_spec(bundle, {"data": ["a.csv"]})).predict({"cases": []}).empty


def test_tables_of_polars_and_arrow_are_graded_like_those_of_pandas(bundle):
    import polars

    table = wide_table(20)
    for other in (pa.table(table), polars.from_pandas(table)):
        assert Model(bundle).predict(other).equals(Model(bundle).predict(table))
