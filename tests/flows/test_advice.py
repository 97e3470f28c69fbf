"""Training advises context where the rule is broken. All of the data is simulated."""

from pathlib import Path

import pytest

from companions import project, strips
from molcore.inspection import ContextGain
from molcore_flows._training.advice import advice_for, could_gain
from molcore_flows.operations.training import train
from molcore_schemas import load_spec
from support import fitted

CLEAR = ContextGain(0.3, is_clear=True, example="a finding is graded higher when it is odd")


@pytest.mark.usefixtures("mlflow_store")
def test_the_advice_is_in_the_result_and_the_report_and_its_line_does_better():
    table = strips(250)
    result = train(Path(project(table, "refit: false\nmodel: {base: sparse-linear}\n")))
    advice = result["context_advice"]
    assert f"by {advice['gain']:.0%}" in advice["text"]
    assert "gap is lower than in the other beats of its strip" in advice["text"]
    assert advice["line"] in Path(result["report"]).read_text()

    model, parts, _ = fitted(load_spec(project(table, advice["line"])))
    assert -model.score(parts.test.cases, parts.test.y) < result["metrics"]["mae"] / 2
    assert not could_gain(model, parts.train)


@pytest.mark.parametrize(
    ("section", "line"),
    [
        ("", "model: {context: true}"),
        ("model: {method: blend, loss: mse}", "model: {method: blend, loss: mse, context: true}"),
        ("model: {method: points, lines: 5, loss: mse}", "model: {loss: mse, context: true}"),
    ],
)
def test_the_line_keeps_the_settings_that_go_with_context(section, line):
    spec = load_spec(project(strips(5), section))
    advice = advice_for(spec, CLEAR)
    assert advice["line"] == line
    assert advice["text"].endswith("spec's `model`:" if section else "add this line to the spec:")
    assert advice_for(spec, CLEAR._replace(is_clear=False)) is None
