"""What users are told when refits disagree on the deciding finding. The data is simulated."""

from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest

from molcore_flows import load_model
from molcore_flows._fitting.holdout import score_holdout
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._report.page import Subject, render_page
from molcore_flows._serving.openapi import description
from molcore_schemas import load_spec
from support import SCALE, command, mol, store_model

SPEC = """\
name: twins
data: cases.csv
case: id
label: grade
scale: [low, medium, high]
views:
  crack: {features: [depth]}
  pit: {features: [width]}
model: {base: sparse-linear}
"""
WARNING = "Do not rely on this model to name the finding that sets a grade."


def trained(folder, *, are_twins):
    """If the views are twins, their values are always the same, and either one may decide."""
    depth, width = np.random.default_rng(0).normal(size=(2, 240)).round(3)
    table = pd.DataFrame({"depth": depth, "width": depth if are_twins else width})
    table["grade"] = np.array(SCALE)[np.digitize(table.max(axis=1), [0.2, 1.0])]
    table.to_csv(folder / "cases.csv", index_label="id")
    (folder / "spec.yaml").write_text(SPEC)
    spec = load_spec(folder / "spec.yaml")
    scored, parts = store_model(spec, folder / "model")
    evaluation = score_holdout(scored, Recipe.of_spec(spec), {}, parts)
    return evaluation, render_page(evaluation, Subject(spec, scored))


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("twins")
    return folder, *trained(folder, are_twins=True)


def test_the_report_warns_near_its_top_only_if_refits_disagree(twins):
    _, evaluation, page = twins
    assert evaluation.summary()["drivers"]["doubtful"]
    assert evaluation.metrics["driver_doubt_share"] > 0.5
    assert page.index(WARNING) < page.index("Where does it fail?")

    evaluation, page = trained(Path(), are_twins=False)
    assert evaluation.metrics["driver_agreement"] > 0.9
    assert "Refits of the model agree on the deciding finding" in page
    assert WARNING not in page


def test_files_worklists_replies_and_explanations_have_the_same_mark(twins, capsys):
    folder, _, _ = twins
    given = [folder / "spec.yaml", "--model", folder / "model"]
    mol("predict", *given, "-o", "grades.csv")
    grades = pd.read_csv("grades.csv", index_col="id")
    marks = grades["driver_in_doubt"]
    assert set(grades["driver"]) <= {"crack", "pit"}
    assert marks.any()
    assert not marks[grades["grade"] == "low"].any()

    mol("predict", *given, "-o", "worklist.csv", "--top", 20)
    listed = pd.read_csv("worklist.csv", index_col="id")
    assert listed["driver_in_doubt"].equals(marks[listed.index])
    assert listed["reason"].str.endswith("is in doubt.").tolist() == marks[listed.index].tolist()

    model = load_model(folder / "model")
    request = pd.read_csv(folder / "cases.csv").drop(columns="grade")
    assert model.predict(request)["driver_in_doubt"].tolist() == marks.tolist()
    response = description(model, secured=False)["paths"]["/invocations"]["post"]["responses"][
        "200"
    ]
    schema = response["content"]["application/json"]["schema"]
    assert "driver_in_doubt" in schema["properties"]["predictions"]["items"]["required"]
    jsonschema.validate(model.reply(model.reader.read(request[:3])), schema)

    case = marks.idxmax()
    told = mol("explain", *given, case)
    assert {told["driver"], told["rival"]["view"]} == {"crack", "pit"}
    assert "rival" not in mol("explain", *given, marks.idxmin())
    command("explain", *given, case)
    printed = capsys.readouterr().out
    assert "which finding sets it is in doubt" in printed
    assert f"{told['rival']['view']} (" in printed.partition("most often")[2].splitlines()[1]
