from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from molcore_flows._runtime.tables import write_table
from molcore_schemas import DataError, load_dataset, load_spec
from molcore_schemas.internal import defuse, restore, worksheet
from support import project, wide_table

IDS = ["007", "7", "=1+1", "@home", "graded"]


@pytest.fixture
def sheet():
    """Asks for four whole cases, and for one finding."""
    table = wide_table(5).assign(
        id=IDS, a1=1.0, a2=2.0, b1=3.0, kind="flat", grade=[None] * 4 + ["low"]
    )
    dataset = load_dataset(load_spec(project(table)))
    picks = {"position": [0, 2, 3, 4, 1], "view": [None] * 4 + ["b"], "finding": [None] * 4 + [1]}
    write_table(Path("sheet.csv"), worksheet(dataset, pd.DataFrame(picks).assign(reason="why")))
    project(table, "worksheets: [sheet.csv]")
    return pd.read_csv("sheet.csv", dtype=str)


def answered(sheet, grades):
    sheet.assign(grade=grades).to_csv("sheet.csv", index=False, sep=";")
    return load_dataset(load_spec("spec.yaml"))


def test_ids_cannot_become_formulas_and_still_come_back(sheet):
    assert sheet["id"].tolist()[:3] == ["007", "'=1+1", "'@home"]
    for kept in (sheet, sheet.drop(columns="key"), sheet.replace("007", "7")):
        dataset = answered(kept, ["High", "low", "medium", None, None])
        assert dataset.y.codes.tolist() == [2, -1, 0, 1, 0]


def test_an_answer_about_one_finding_bounds_its_case(sheet):
    dataset = answered(sheet, [None] * 4 + ["medium"])
    assert dataset.training_cases.finding_grades("b").dropna().to_dict() == {1: "medium"}
    assert dataset.at_least.codes.tolist() == [-1, 1, -1, -1, -1]


@pytest.mark.parametrize(
    ("change", "grades", "message"),
    [
        ({}, [None, None, None, "high", None], "line 5, column 'grade': the answer conflicts"),
        (
            {},
            ["hgih", None, None, None, None],
            "line 2, column 'grade': the grade is not on the scale",
        ),
        ({"'@home": "someone"}, [None, None, "low", None, None], "line 4, column 'id'"),
        ({"007": "205"}, ["low", None, None, None, None], "line 2, column 'id'"),
    ],
)
def test_bad_answers_are_reported(sheet, change, grades, message):
    with pytest.raises(DataError, match=message):
        answered(sheet.replace(change), grades)


def test_a_finding_is_still_one_without_the_column_view(sheet):
    dataset = answered(sheet.drop(columns=["view", "file", "line"]), [None] * 4 + ["medium"])
    assert (dataset.y.codes[1], dataset.at_least[1]) == (-1, "medium")


def test_a_damaged_key_is_reported(sheet):
    with pytest.raises(DataError, match="line 2, column 'key'"):
        answered(sheet.assign(key=sheet["key"] + "x"), ["low"] + [None] * 4)


def test_a_sheet_with_no_answer_is_warned_of(sheet):
    assert answered(sheet, None).warnings == ["sheet.csv has no answer in its column 'grade'."]


def test_an_answer_about_a_finding_outlasts_a_change_of_features():
    def spec(features, more=""):
        views = f"views: {{v: {{data: v.csv, features: {features}}}}}"
        Path("spec.yaml").write_text(f"name: n\ncase: id\nscale: [1, 2]\n{views}\n{more}")
        return load_spec("spec.yaml")

    Path("v.csv").write_text("id,x,y,z\nc,1,5,7\nc,2,5,8\n")
    picks = pd.DataFrame({"position": [0], "view": "v", "finding": 1, "reason": ""})
    with pd.ExcelWriter("sheet.xlsx") as book:
        pd.DataFrame({"Grade": [1, 2]}).to_excel(book, sheet_name="legend", index=False)
        worksheet(load_dataset(spec("[x, y]")), picks).assign(grade=2).to_excel(book, index=False)
    for features in ("[x, y, z]", "[x]"):
        cases = load_dataset(spec(features, "worksheets: sheet.xlsx")).cases
        assert cases.finding_grades("v").dropna().to_dict() == {1: 2}
    with pytest.raises(DataError, match="no such finding"):
        load_dataset(spec("[y]", "worksheets: sheet.xlsx"))


def test_two_answers_that_disagree_are_reported(sheet):
    with pytest.raises(DataError, match="conflicts"):
        answered(sheet.iloc[[0, 0]], ["low", "high"])


@given(st.text(alphabet="'=+-@\t a1", max_size=5))
def test_defusing_is_reversible(text):
    assert restore(defuse(text)) == text
    assert not defuse(text).startswith(("=", "@", "\t", "+a", "-a"))


def test_without_ids_an_answer_does_not_follow_a_row_number_to_another_case():
    table = wide_table(3).assign(grade=None)
    spec = load_spec(project(table)).model_copy(update={"case": []})
    picks = pd.DataFrame({"position": [0], "view": None, "finding": None, "reason": ""})
    write_table(Path("sheet.csv"), worksheet(load_dataset(spec), picks).assign(grade="high"))
    spec = spec.model_copy(update={"worksheets": ["sheet.csv"]})
    assert load_dataset(spec).y.codes.tolist() == [2, -1, -1]
    project(table[::-1])
    with pytest.raises(DataError, match="rows must not move"):
        load_dataset(spec)


def test_a_sheet_may_say_at_least(sheet):
    dataset = answered(sheet.assign(at_least=["medium"] + [None] * 4), None)
    assert (dataset.y.codes[0], dataset.at_least[0]) == (-1, "medium")


def corrected(rows, spec="spec.yaml"):
    pd.DataFrame(rows, columns=["id", "recorded", "grade"]).to_csv("sheet.csv", index=False)
    return load_dataset(load_spec(spec))


@pytest.mark.usefixtures("sheet")
def test_a_correction_names_the_grade_that_it_replaces_and_is_traced():
    assert corrected([["graded", "low", None]]).y[4] == "low"
    dataset = corrected([["graded", "medium", "high"], ["graded", "low", "medium"]])
    assert dataset.y[4] == "high"
    assert "graded: low to medium (sheet.csv, line 3)" in dataset.warnings[0]
    assert "graded: medium to high (sheet.csv, line 2)" in dataset.warnings[0]
    with pytest.raises(DataError, match="line 2, column 'recorded': the case has another grade"):
        corrected([["graded", "medium", "high"]])
    assert corrected([["graded", "high", "low"]]).warnings == []  # the file has been mended since


@pytest.mark.parametrize(("grade", "left"), [(1, [1]), (2, [1, 2]), (3, [])])
def test_a_correction_drops_the_grades_of_findings_that_contradict_it(grade, left):
    views = "views: {v: {data: v.csv, features: [x], grade: g}}\nworksheets: sheet.csv"
    Path("spec.yaml").write_text(f"name: n\ncase: id\nscale: [1, 2, 3]\n{views}")
    Path("v.csv").write_text("id,x,g\nc,1,1\nc,2,2\n")
    dataset = corrected([["c", 2, grade]])
    assert dataset.y[0] == grade
    assert dataset.cases.finding_grades("v").dropna().tolist() == left


def test_findings_of_every_type_are_shown_whole_and_their_keys_outlast_a_move():
    Path("a").mkdir()
    for shade in (0, 99):
        Image.new("L", (4, 4), shade).save(f"a/{shade}.png")
    note = "rust, then a crack " * 40 + "at the weld"
    row = {"id": "c", "note": note, "kinds": "wet;old", "seen": "2020-03-14", "at": "09:30"}
    pd.DataFrame([row | {"photo": "0.png"}, row | {"photo": "99.png"}]).to_csv("a/v.csv")
    Path("a/spec.yaml").write_text(
        "name: n\ncase: id\nscale: [1, 2]\n"
        "views: {v: {data: v.csv, features: [note, kinds, seen, at, photo]}}\n"
        "columns: {note: text, kinds: tags, seen: date, at: time, photo: image}\n"
    )
    picks = pd.DataFrame({"position": [0], "view": "v", "finding": 1, "reason": ""})
    sheet = worksheet(load_dataset(load_spec("a/spec.yaml")), picks)
    shown = f"v: note {note}, kinds old; wet, seen 2020-03-14, at 09:30, photo 99.png"
    assert sheet["findings"][0] == shown
    sheet[["key"]].assign(grade=2).to_csv("a/round-1.csv", index=False)
    spec = Path("a").rename("b") / "spec.yaml"
    spec.write_text(spec.read_text() + "worksheets: round-*.csv")
    assert load_dataset(load_spec(spec)).cases.finding_grades("v").dropna().to_dict() == {1: 2}
