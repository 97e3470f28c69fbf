"""What explanations, worklists and the report say of context. The data is simulated."""

from pathlib import Path

import pandas as pd
import pytest

from companions import strips
from molcore_flows._fitting.holdout import score_holdout
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._report.page import Subject, render_page
from molcore_schemas import load_spec
from support import command, mol, store_model

SPEC = """\
name: strips
data: strips.csv
case: strip
label: truth
scale: [0, 1]
views:
  beat: {data: beats.csv, features: [gap, height]}
model: {base: sparse-linear, context: true}
"""
BEATS = strips(250)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The arguments that name the spec and the model, its evaluation, and its report."""
    folder = tmp_path_factory.mktemp("strips")
    BEATS.drop(columns="truth").to_csv(folder / "beats.csv", index=False)
    BEATS.groupby("strip")["truth"].max().to_csv(folder / "strips.csv")
    (folder / "spec.yaml").write_text(SPEC)
    spec = load_spec(folder / "spec.yaml")
    scored, parts = store_model(spec, folder / "model")
    evaluation = score_holdout(scored, Recipe.of_spec(spec), {}, parts)
    page = render_page(evaluation, Subject(spec, scored))
    return [folder / "spec.yaml", "--model", folder / "model"], evaluation, page


def test_an_explanation_says_how_the_deciding_finding_differs_from_the_others(trained, capsys):
    given, _, _ = trained
    strip = BEATS.loc[BEATS["truth"].idxmax(), "strip"]
    strongest = mol("explain", *given, strip)["findings"][0]["context"][0]
    assert strongest["words"] == "gap is lower than in the other beats of this strip"
    assert strongest["steps"] > 0.1
    command("explain", *given, strip)
    assert strongest["words"] in capsys.readouterr().out


def test_the_report_describes_context_and_makes_no_promise_that_it_breaks(trained):
    _, evaluation, page = trained
    assert "<b>more severe</b> when gap is lower than in the other beats of its strip" in page
    assert "so a further finding can make a grade milder" in page
    assert "keeps this direction" not in page
    # Given to all beats of a strip, a value would leave none of them early.
    chances = evaluation.effects.loc[evaluation.effects["feature"] == "gap", "chance"]
    assert chances.iloc[0] > chances.iloc[-1] + 0.5


def test_a_worklist_gives_the_reason_that_shows_only_beside_the_other_findings(trained):
    given, _, _ = trained
    mol("predict", *given, "-o", Path("worklist.csv"), "--top", 10)
    assert pd.read_csv("worklist.csv")["reason"].str.startswith("beat: gap = ").all()
