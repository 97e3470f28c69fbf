from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from molcore import JointMOL, MolError
from molcore_schemas import DataError, Dataset, load_dataset, load_spec
from molcore_schemas.internal import RequestReader
from support import ROOT

SPEC = """\
name: exams
case: exam
group: patient
scale: [1, 2, 3]
ungraded: [0]
columns: {size: {min: 0}}
views:
  mass: {data: mass.csv, features: [size], grade: birads}
  calc: {data: calc.csv, features: [count]}
"""
WITH_CASES = SPEC + "data: exams.csv\nlabel: grade\nshared: [age]\n"
FILES = {
    "exams": "exam,patient,age,grade\ne1,p1,50,3.0\ne2,p1,51,2\ne3,p2,60,\n",
    "mass": "exam,patient,size,birads\ne2,p1,4,2\ne1,p1,9,3\ne1,p1,2,0\n",
    "calc": "exam,patient,count\ne3,p2,7\n",
}


def load(spec=WITH_CASES, **more):
    for name, text in FILES.items():
        Path(f"{name}.csv").write_text(text + more.get(name, ""))
    Path("spec.yaml").write_text(spec)
    return load_dataset(load_spec("spec.yaml"))


def refusal(*spec, **more):
    with pytest.raises(DataError) as caught:
        load(*spec, **more)
    return caught.value.code


def test_the_two_shapes_mix():
    dataset = load()
    assert dataset.y.codes.tolist() == [2, 1, -1]
    assert dataset.cases.findings("mass").to_numpy().tolist() == [[9, 50], [2, 50], [4, 51]]
    assert dataset.cases.groups.tolist() == ["p1", "p1", "p2"]


def test_without_a_label_findings_give_the_grade_or_a_bound():
    dataset = load(SPEC, mass="e4,p3,1,2\ne4,p3,1,\n")
    assert dataset.cases.ids.tolist() == ["e2", "e1", "e4", "e3"]
    assert dataset.y.codes.tolist() == [1, 2, -1, -1]
    assert dataset.at_least.codes.tolist() == [-1, -1, 1, -1]


def test_finding_grades_can_be_hidden_from_training():
    dataset = load(SPEC + "use_finding_grades: false")
    assert dataset.y.codes.tolist() == [1, 2, -1]
    assert dataset.training_cases.finding_grades("mass") is None
    assert dataset.cases.finding_grades("mass").notna().sum() == 2


def test_one_run_reports_every_problem():
    with pytest.raises(DataError) as caught:
        load(
            exams="e3,p2,61,\ne5,p5,40,7\ne6,,40,\ne7,p7,40,3\n",
            mass="e2,p1,5,3\ne9,p9,1,1\ne1,p8,1,1\ne1,p1,-1,1\ne7,p7,1,1\n",
            calc="e1,p1,many\n",
        )
    table = caught.value.table()
    assert set(map(tuple, table[["file", "line", "column", "value"]].to_numpy())) == {
        ("exams.csv", 4, "exam", "e3"),
        ("exams.csv", 5, "exam", "e3"),
        ("exams.csv", 6, "grade", "7"),
        ("exams.csv", 7, "patient", ""),
        ("exams.csv", 8, "grade", "3"),
        ("mass.csv", 5, "birads", "3"),
        ("mass.csv", 6, "exam", "e9"),
        ("mass.csv", 7, "patient", "p8"),
        ("mass.csv", 8, "size", "-1"),
        ("calc.csv", 3, "count", "many"),
    }
    assert table["remedy"].str.len().min() > 5


def test_a_graded_case_with_no_finding_is_reported_by_line():
    (warning,) = load(exams="e4,p4,33,1\n").warnings
    assert warning.startswith(
        "exams.csv, line 5, column 'grade': the case is graded but has no finding"
    )


@pytest.mark.parametrize("line", ["e1,p1,oops,3\n", "e1,p1\n", "a note,e1,p1,9,3\n", "e1;p1;9;3\n"])
def test_skipping_a_finding_skips_its_whole_case(line):
    dataset = load(WITH_CASES + "invalid_rows: skip", mass=line)
    assert dataset.cases.ids.tolist() == ["e2", "e3"]
    assert dataset.skipped["line"].tolist() == [5]


def test_a_label_may_be_repeated_on_every_finding():
    spec = "name: bags\ncase: exam\nlabel: birads\nscale: [0, 2, 3]\n"
    spec += "views: {m: {data: mass.csv, features: [size]}}"
    with pytest.raises(DataError, match="different grades"):
        load(spec)
    assert load(spec.replace("[0, ", "[") + "\nungraded: [0]").y.tolist() == [2, 3]


def test_too_many_categories_are_refused():
    rows = "".join(f"e3,p2,word{i}x\n" for i in range(10_001))
    with pytest.raises(DataError, match="limit is 10,000"):
        load(SPEC, calc=rows)


def test_mammography_loads_as_published(public_data):
    dataset = load_dataset(load_spec(ROOT / "examples/mammography.yaml", public_data / "cbis_ddsm"))
    assert (len(dataset.cases), len(set(dataset.cases.groups))) == (1708, 1566)
    assert dataset.cases.counts().all(axis=1).sum() == 47


def test_air_quality_loads_as_published(public_data):
    dataset = load_dataset(load_spec(ROOT / "examples/air-quality.yaml", public_data / "india_aqi"))
    assert dataset.y.notna().sum() == 24_850
    assert "on 49 lines" in dataset.warnings[0]


def test_damaged_bridges_are_refused_or_skipped(public_data):
    spec = load_spec(ROOT / "examples/bridges.yaml", public_data / "bridges")
    with pytest.raises(DataError, match=r"133 fields, on 1,335 lines\. \[damaged-row\]\n +line 78"):
        load_dataset(spec.replace(invalid_rows="fail"))
    assert load_dataset(spec).skipped["problem"].str.contains("133 fields").sum() == 1335


@pytest.mark.parametrize(
    ("first", "second"),
    [("7", "7.0"), ("007", "7"), ("q1", "Q1"), ("2024-01-05", "2024-01-05 00:00:00")],
)
def test_an_id_in_two_spellings_does_not_split_its_case(first, second):
    clean = load(SPEC, mass=f"{first},p5,1,1\n{first},p5,2,1\n", calc=f"{first},p5,1\n")
    worn = {"mass": f"{second},p5,1,1\n{first},p5,2,1\n", "calc": f"{second},p5,1\n"}
    assert load(SPEC, **worn).digest == clean.digest
    assert len(load(SPEC + "accept: id-spelling", **worn).cases) == 5


def test_the_table_of_cases_says_how_an_id_is_spelt():
    assert load(calc="E1,P1,9\n").digest == load(calc="e1,p1,9\n").digest
    assert len(load(exams="07,p7,1,\n007,p7,1,\n")) == 5
    assert refusal(exams="07,p7,1,\n007,p7,1,\n", calc="7,p7,1\n") == "ambiguous-id"


def test_ids_in_which_letter_case_counts_are_not_merged():
    assert refusal(SPEC, calc="aB3x,p5,1\nAb3X,p5,1\n") == "id-spelling"


def test_a_name_is_one_group_however_its_words_are_capitalised():
    named = load(SPEC, calc="7,Anne de Vries,1\n8,Anne De VRIES,1\n")
    assert named.group_codes[-1] == named.group_codes[-2]


@pytest.mark.parametrize(
    "ids", [["2.02401E+12"], ["2,02401E+12"], [f"1234567890123{n}000" for n in range(10, 15)]]
)
def test_ids_that_a_spreadsheet_has_rounded_are_refused(ids):
    assert refusal(SPEC, calc="".join(f'"{rounded}",p5,1\n' for rounded in ids)) == "rounded-ids"


def test_a_row_with_only_an_id_is_no_finding():
    assert load(SPEC, calc="e4,p4,\n").cases[-1].counts().tolist() == [[0, 0]]


def test_findings_leave_with_the_cases_that_where_leaves_out():
    assert load(WITH_CASES + "where: {age: [51, 60]}").cases.counts().tolist() == [[1, 0], [0, 1]]


def test_an_empty_present_cell_beside_features_is_not_taken_as_absent():
    spec = WITH_CASES.replace("[count]}", "[count], present: patient, absent: [none]}")
    with pytest.raises(DataError, match="it is empty, though view 'calc' has features"):
        load(spec, calc="e1,,3\n")


@pytest.mark.parametrize("marker", ["?", "NA"])
def test_nor_is_a_missing_marker_unless_it_is_listed(marker):
    spec = SPEC.replace("grade: birads", "grade: birads, present: birads")
    with pytest.raises(DataError, match="it is empty, though view 'mass' has features"):
        load(spec, mass=f"e2,p1,9,{marker}\n")
    listed = spec.replace("present: birads", f"present: birads, absent: ['{marker}']")
    assert load(listed, mass=f"e2,p1,9,{marker}\n").cases[0].counts().tolist() == [[1, 0]]


def test_a_blank_where_absence_has_its_own_mark_is_refused():
    spec = WITH_CASES.replace("views:", "views:\n  skin: {present: grade, absent: [N]}")
    assert refusal(spec) == "empty-presence"
    assert load(spec + "accept: empty-presence").cases.counts()[:, 0].tolist() == [1, 1, 0]


def test_lines_are_skipped_only_in_the_file_that_has_them():
    with pytest.raises(DataError, match=r"skip_lines: \{exams.csv: \[-1\]\}"):
        load(exams="Total,,,\n")
    dataset = load(WITH_CASES + "read: {skip_lines: {exams.csv: [-1]}}", exams="Total,,,\n")
    assert dataset.digest == load().digest
    for setting, words in (("[-1]", "must name them"), ("{exam.csv: 2}", "must name one of")):
        with pytest.raises(MolError, match=words):
            load(WITH_CASES + f"read: {{skip_lines: {setting}}}")


def test_files_of_one_name_are_told_apart_and_all_need_the_column_of_where():
    Path("old").mkdir()
    Path("old/calc.csv").write_text("exam,count\ne3,1\n")
    spec = SPEC.replace("calc.csv", "[calc.csv, old/calc.csv]") + "where: {patient: [p1, p2]}"
    with pytest.raises(DataError, match=r"old/calc\.csv, line 1, column 'patient': .* missing"):
        load(spec)


def test_skipping_never_takes_a_finding_from_its_case_unnoticed():
    spec = WITH_CASES + "invalid_rows: skip"
    for line in (",p1,9\n", "e9,p1,9\n", "torn\n"):
        assert refusal(spec, calc=line) == "lost-findings"
        assert len(load(spec + "\naccept: lost-findings", calc=line)) == 3


def test_joined_datasets_keep_each_fact_and_know_the_line_of_each_finding():
    dataset = load()
    whole = Dataset.concat([dataset[np.array([2, 1])], dataset[np.array([0])]])
    assert whole.keys.tolist() == ["e3", "e2", "e1"]
    assert whole.y.codes.tolist() == [-1, 1, 2]
    assert whole.listed_in.tolist() == ["exams.csv"] * 3
    assert whole.digest == dataset.digest
    masses = whole.cases.findings("mass")
    lines = whole.origins["mass"].loc[masses.index, "line"]
    assert dict(zip(masses["size"], lines, strict=True)) == {4: 2, 9: 3, 2: 4}


def test_a_request_is_read_and_graded_without_a_data_frame(monkeypatch):
    dataset = load()
    model = JointMOL("sparse-linear").fit(dataset.cases, dataset.y)
    request = [{"exam": "n", "age": 50, "mass": [{"size": 4}], "calc": []}]
    monkeypatch.setattr(pd.DataFrame, "__init__", None)
    cases = RequestReader(dataset.trained).read(request).cases
    assert model.predict(cases)[0] in dataset.scale
