from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from molcore import MolError
from molcore_flows._demo import write_demo
from molcore_schemas import load_dataset, load_spec
from molcore_schemas.internal import draft_spec
from support import SCALE, shell, wide_table


def draft(*paths, scale=None, **told):
    text, warnings = draft_spec(list(map(Path, paths)), Path.cwd(), scale=scale, **told)
    Path("draft.yaml").write_text(text)
    return text, "\n".join(warnings)


def test_a_wide_table_gets_a_working_spec():
    table = wide_table(300)
    table = table.assign(score=table["grade"].map(SCALE.index) * 10, row=np.arange(300))
    Path("t.csv").write_text("A title\n" + table.to_csv(index=False, sep=";", decimal=","))
    done = shell("init", "t.csv", "-o", "draft.yaml")
    spec = load_spec("draft.yaml")
    assert (spec.case, spec.label, spec.scale) == (["id"], "grade", SCALE)
    assert sorted(view.features for view in spec.views.values()) == [["a1", "a2"], ["b1", "kind"]]
    assert "leak the label: 'score'" in done.stderr
    assert "look like ids: 'row'" in done.stderr
    assert "order of the grades is a guess" in done.stderr
    assert len(load_dataset(spec).cases) == 300
    assert "exists" in shell("init", "t.csv", "-o", "draft.yaml", expect=2).stderr


def test_grades_of_unknown_order_are_left_for_the_user():
    wide_table(50).replace({"low": "teal", "medium": "ochre"}).to_excel("t.xlsx", index=False)
    assert "cannot be guessed" in draft("t.xlsx")[1]
    with pytest.raises(MolError, match="'scale' is missing"):
        load_spec("draft.yaml")
    draft("t.xlsx", scale=["teal", "ochre", "high"])
    assert load_dataset(load_spec("draft.yaml")).y.notna().all()


def test_tables_of_findings_become_views():
    expected = load_dataset(load_spec(write_demo(Path("demo"))))
    draft(*Path("demo").glob("*.csv"))
    dataset = load_dataset(load_spec("draft.yaml"))
    assert dataset.y.equals(expected.y)
    assert dataset.cases.counts().sum() == expected.cases.counts().sum()


def test_bridges_need_only_their_order_and_a_decision_on_damage(public_data):
    text, warnings = draft(public_data / "bridges" / "west_virginia.csv", scale=list("9876543210"))
    assert all(leak in warnings for leak in ("STRUCTURAL_EVAL_067", "STATUS", "SUFFICIENCY_RATING"))
    Path("draft.yaml").write_text(text.replace("# invalid_rows", "invalid_rows"))
    dataset = load_dataset(load_spec("draft.yaml"))
    assert {"deck", "superstructure", "substructure", "culvert"} <= set(dataset.cases.views)
    assert len(dataset.cases) > 5700


@pytest.mark.parametrize("scale", [["None", "Mild", "Severe"], ["3", "4a", "5"]])
def test_no_grade_is_lost_from_the_scale(scale):
    wide_table(90).replace(dict(zip(SCALE, scale, strict=True))).to_csv("t.csv", index=False)
    draft("t.csv")
    dataset = load_dataset(load_spec("draft.yaml"))
    assert (dataset.spec.scale, dataset.y.notna().all()) == (scale, True)


def test_a_graded_table_of_cases_is_not_taken_for_a_view():
    table = wide_table(90).dropna()
    table[["id", "a1", "grade"]].to_csv("exams.csv", index=False)
    table[["id", "b1", "grade"]].iloc[5:].to_csv("masses.csv", index=False)
    draft("exams.csv", "masses.csv")
    spec = load_spec("draft.yaml")
    assert (spec.label, list(spec.views), spec.shared) == ("grade", ["masses"], ["a1"])


def test_a_row_of_units_thousands_and_sentinels_are_drafted():
    table = wide_table(90).dropna()
    sizes = (table["a1"].abs() * 2000).round(1)
    worn = table.assign(a1=sizes.map("{:,.1f}".format), a2=table["a2"].mask(table["b1"] > 1, 999))
    Path("t.csv").write_text(worn.to_csv(index=False).replace("\n", "\n,mm,kg,,,\n", 1))
    draft("t.csv")
    dataset = load_dataset(load_spec("draft.yaml"))
    found = dataset.cases.findings(dataset.cases.views[0])
    assert (found["a1"].tolist(), found["a2"].max() < 9) == (sizes.tolist(), True)


def test_the_label_is_found_among_columns_like_it_and_its_leaks_are_left_out():
    table = wide_table(400)
    named = table["grade"].map({"low": "3: Slight", "medium": "2: Serious", "high": "1: Fatal"})
    table = table.drop(columns="grade").assign(
        road_class=["A", "B"] * 200,
        initial_severity=named.where(table.index % 4 > 0, "3: Slight"),
        severity=named,
        deaths=(named == "1: Fatal").astype(int),
    )
    table.to_csv("t.csv", index=False)
    assert "leak the label: 'initial_severity', 'deaths'." in draft("t.csv")[1]
    spec = load_spec("draft.yaml")
    assert (spec.label, spec.scale[-1], "road_class" in spec.feature_names) == (
        "severity",
        "1: Fatal",
        True,
    )


def test_pictures_and_a_repeating_patient_make_rows_findings():
    Image.new("L", (4, 4)).save("a.png"), Image.new("L", (5, 5)).save("b.png")
    rows = {"patient": np.arange(60) // 2 + 900, "xray": ["a.png", "b.png"] * 30}
    pd.DataFrame(rows).assign(grade=np.arange(60) % 3).to_csv("knees.csv", index=False)
    draft("knees.csv")
    dataset = load_dataset(load_spec("draft.yaml"))
    assert (len(dataset.cases), dataset.kinds) == (30, {"xray": "image"})


def test_linked_public_tables_need_no_edit(public_data):
    draft(*sorted((public_data / "advisories").glob("*.csv")))
    kinds = load_dataset(load_spec("draft.yaml")).kinds
    assert [kinds[c] for c in ("released", "sectors", "description")] == ["date", "tags", "text"]
    draft(*sorted((public_data / "crashes").glob("*.csv")))
    spec = load_spec("draft.yaml")
    assert (list(spec.views), spec.decide.flag.at_least) == (["units"], "3: SI")
    leaks = {"Total Cas", "Total Fats", "Total SI", "Total MI", "No Of Cas"}
    assert not leaks & set(spec.feature_names)


def test_long_texts_are_drafted_in_sentences_and_reach_the_cases_so():
    notes = [f"Weld {n} was checked by the crew of the day. " * 8 for n in range(60)]
    wide_table(60).assign(note=notes).to_csv("t.csv", index=False)
    text, _ = draft("t.csv")
    assert load_dataset(load_spec("draft.yaml")).cases.pieces == {"note": "sentences"}
    Path("draft.yaml").write_text(text.replace("sentences}", "patches}"))
    with pytest.raises(MolError, match="cannot be cut into 'patches'"):
        load_spec("draft.yaml")
