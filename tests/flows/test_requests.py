"""A request is read as the same data in a file would be."""

import base64
import os
from dataclasses import replace
from pathlib import Path
from random import Random

import pandas as pd
import pyarrow as pa
import pytest

from molcore import MolError
from molcore_flows._models.bundle import Bundle
from molcore_flows._models.requests import RequestReader, answer
from molcore_flows._serving.examples import _EXAMPLES
from molcore_schemas import Spec
from molcore_schemas._reading.delimited import csv_frame
from support import ROOT, wide_table

MILD, SEVERE = {"a1": -2, "a2": 0}, {"a1": 2.5, "a2": 1}


@pytest.fixture(scope="module")
def bundle():
    return Bundle.load(ROOT / "tests" / "format-1" / "joint")


def with_spec(bundle, a=None, **changes):
    views = bundle.spec.views | {"a": bundle.spec.views["a"].model_copy(update=a)}
    return replace(bundle, spec=bundle.spec.model_copy(update={"views": views, **changes}))


def graded(bundle, *findings):
    reply = answer(bundle, [{"a": list(findings), "b": []}])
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
        answer(bundle, frame)


def test_a_model_of_files_with_one_name_is_stored_and_loads(bundle):
    read = bundle.spec.read.model_copy(update={"skip_lines": {"a/2023/x.csv": [2]}})
    with_spec(bundle, data=["/a/2023/x.csv", "/a/2024/x.csv"], read=read).save(Path("model"))
    assert Bundle.load(Path("model")).spec.data == ["2023/x.csv", "2024/x.csv"]


KINDS = {
    **{"x": "number", "y": "number", "kind": "category", "note": "text", "marks": "tags"},
    **{"seen": "date", "at": "time", "photo": "image"},
}
PICTURE = _EXAMPLES["image"]
SOUND = {
    "number": [0, -0.0, 1.5, -3, 1e-7, 2**60, "2.50", None, "NA", -999, -999.0, 0.1 + 0.2, 3.0],
    "category": ["wet", "dry", 3, 3.0, 0.5, True, " é ", None, "n/a"],
    "text": ["a long crack", "Über  ", "", None, 12],
    "tags": [["b", "a"], "a; c", [], None, [1, None]],
    "date": ["2024-02-29", "2020-01-05T10:00:00", None],
    "time": ["14:30", "2:05 pm", None],
    "image": [PICTURE, f"data:image/png;base64,{PICTURE}", None],
    "has": ["yes", "no", True, 0, "X"],
    "status": ["open", "OPEN ", "mended", None],
}
ODD = [
    *("1,5", "1.200", "5%", "inf", float("inf"), float("nan"), 1e400, 101, "#REF!", "\u2013", "7"),
    *("01/02/2020", "13/02/2020", "1430", "/etc/hostname", "e\u0301", "\u00a0", "\x1c1", "\ud800"),
    *(None, "", " ", False, [], [[1]], {"a": 1}, "maybe", "07", 7, 7.0),
]
BASE = {
    "name": "t",
    "data": "t.csv",
    "case": "id",
    "label": "grade",
    "scale": [1, 2],
    "views": {"a": {"features": ["x", "kind", "seen"]}, "b": {"features": ["y", "note", "marks"]}},
    "shared": ["at"],
}
OWN = {"features": ["x", "photo", "kind"], "data": "a.csv"}
VARIANTS = [
    {},
    {"case": ["id", "site"], "missing": ["-999"], "where": {"status": "open"}},
    {"columns": {"x": {"min": -5, "max": 100}, "kind": {"map": {"3": "wet"}, "aliases": ["sort"]}}},
    {"case": [], "read": {"decimal": ",", "dates": "day-first"}},
    {"a": {"features": ["x", "kind"], "present": "has"}},
    {"a": {"features": [], "present": "has", "absent": ["no"]}},
    {"a": {"features": ["x"], "present": "has", "grade": "has", "absent": ["0"]}},
    {"a": OWN | {"from_cases": ["kind"], "where": {"status": "open"}}},
    {"a": OWN | {"present": "has"}},
]


def readers(variant):
    views = BASE["views"] | {"a": variant.get("a", BASE["views"]["a"])}
    spec = Spec.model_validate(
        BASE | {k: v for k, v in variant.items() if k != "a"} | {"views": views}
    )
    kinds = {column: KINDS[column] for column in spec.feature_names}
    return spec, RequestReader(spec, kinds), RequestReader(spec, kinds, quick=False)


def drawn_request(spec, random):
    """In any shape. Half are sound, and the rest have an odd value or a field too few."""
    shape, rows = random.choice(["nested", "wide", "tables", "findings"]), []

    def row(columns, ids):
        sound = {c: random.choice(SOUND[KINDS.get(c, c)]) for c in columns if c}
        rows.append(ids | sound)
        return rows[-1]

    extra = random.choice([[], ["status"]])
    own = {name: [*view.features, view.present, *extra] for name, view in spec.views.items()}
    request = {"cases": [], **{name: [] for name in spec.views}}
    for number in range(random.choice([1, 1, 2, 3])):
        ids = {column: random.choice([number + 7, f"0{number}"]) for column in spec.case}
        if shape == "wide":
            request["cases"].append(row([*own["a"], *own["b"], *spec.shared], ids))
            continue
        request["cases"].append(case := row([*spec.shared, *spec.views["a"].from_cases], ids))
        for name in spec.views:
            columns = own[name] + spec.shared * (shape == "findings")
            findings = [row(columns, ids) for _ in range(random.randrange(3))]
            if shape == "nested":
                case[name] = findings
            request[name] = findings + request[name]
    if random.random() < 0.5:
        field = random.choice(list(chosen := random.choice(rows)))
        chosen[field] = random.choice(ODD)
        if random.random() < 0.1:
            chosen[random.choice([field.upper(), "other", "sort"])] = chosen.pop(field)
    keys = {"tables": request, "findings": spec.views}.get(shape, ["cases"])
    as_frame = random.random() < 0.25 and "ud800" not in repr(rows)
    return {key: pd.DataFrame(request[key]) if as_frame else request[key] for key in keys}


def outcome(reader, request):
    try:
        cases = reader.read(request)
    except MolError as error:
        return str(error)
    if cases is None:
        return None
    tables = {view: cases.findings(view) for view in cases.views}
    return [list(cases.ids.names), cases.ids.tolist(), cases.types] + [
        (view, cases.case_index(view).tolist(), table.index.tolist(), name, cells)
        for view, table in tables.items()
        for name, column in table.items()
        for cells in [
            [None if gone else repr(v) for v, gone in zip(column, column.isna(), strict=True)]
        ]
    ]


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS)
def test_the_quick_way_gives_the_cases_and_refusals_of_the_general_one(variant, monkeypatch):
    """What the quick way gives up on goes the general way, so only the rest can differ."""
    spec, quick, general = readers(variant)
    random, n_examples, n_quick = Random(0), int(os.environ.get("MOL_EXAMPLES", "30")), 0
    monkeypatch.setattr(quick, "_checked_as_files", lambda *_: None)
    for _ in range(n_examples):
        request = drawn_request(spec, random)
        if (found := outcome(quick, request)) is not None:
            n_quick += not isinstance(found, str)
            assert found == outcome(general, request), request
    assert n_quick > n_examples / 10


def test_tags_are_a_list_or_a_text_and_a_picture_is_never_a_path():
    spec = Spec.model_validate(BASE | {"views": {"marks": {"features": ["marks", "photo"]}}})
    reader = RequestReader(spec, {column: KINDS[column] for column in spec.feature_names})
    Path("real.png").write_bytes(picture := base64.b64decode(PICTURE))

    def read(marks, photo):
        finding = {"marks": marks, "photo": photo}
        shapes = [{"at": "9:15", **finding}], [{"at": "9:15", "marks": [finding]}]
        wide, nested = (reader.read(cases).findings("marks").iloc[0].tolist() for cases in shapes)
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
    assert answer(with_spec(bundle, {"data": ["a.csv"]}), {"cases": []}).empty


def test_tables_of_polars_and_arrow_are_graded_like_those_of_pandas(bundle):
    import polars

    table = wide_table(20)
    for other in (pa.table(table), polars.from_pandas(table)):
        assert answer(bundle, other).equals(answer(bundle, table))
