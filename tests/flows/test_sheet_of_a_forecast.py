"""A points table under `history`, worked by hand from simulated records whose best grade is 5."""

import re
from fractions import Fraction
from statistics import mean

import numpy as np
import pandas as pd
import pytest

from molcore import JointMOL
from molcore.inspection import context_effects, feature_effects, plot_effects
from molcore_flows._report.points import Sheet
from molcore_schemas import load_spec
from support import fitted

SCALE = [5, 4, 3, 2]
SPEC = """\
name: pumps
data: {folder}/pumps.csv
case: [pump, year]
label: rating
scale: [5, 4, 3, 2]
history: {{of: pump, at: year}}
views:
  visit: {{features: [noise], earlier: 3 cases}}
columns:
  noise: {{factor: 0.1}}
model: {{method: points}}
"""
PLACES = "(0 is 5, 3 is 2)"


@pytest.fixture(scope="module")
def pumps(tmp_path_factory):
    """Wear lasts, and shows both in the ratings and in the noise."""
    rng = np.random.default_rng(0)
    wear = rng.normal(size=(200, 1)) + rng.normal(0, 0.4, (200, 6)).cumsum(axis=1)
    table = pd.MultiIndex.from_product([range(200), range(2018, 2024)], names=["pump", "year"])
    table = table.to_frame(index=False)
    table["noise"] = rng.normal(3 * wear, 2).round().astype(int).ravel()
    table["rating"] = 5 - np.digitize(rng.normal(wear, 0.45).ravel(), [-0.5, 0.4, 1.2])
    folder = tmp_path_factory.mktemp("pumps")
    table.to_csv(folder / "pumps.csv", index=False)
    (folder / "spec.yaml").write_text(SPEC.format(folder=folder))
    spec = load_spec(folder / "spec.yaml")
    model, parts, _ = fitted(spec)
    return table, parts, Sheet(model, spec, parts.dataset.conventions)


def findings_by_hand(earlier):
    """Each finding's view and figures, by the sheet's names. `earlier` has the latest first."""
    ranks = [Fraction(SCALE.index(rating)) for rating in earlier["rating"]]
    noises = [Fraction(noise, 10) for noise in earlier["noise"][:3]]
    record = {
        "number of earlier grades": len(ranks),
        "time since the last grade": 1,
        "worst earlier grade": max(ranks),
        "noise last time": noises[0],
        "average noise in earlier cases": mean(noises),
        f"average earlier grade {PLACES}": mean(ranks),
        **{f"average of the last {n} grades {PLACES}": mean(ranks[:n]) for n in (7, 30)},
        **dict(zip(["last grade", "grade before last", "third last grade"], ranks, strict=False)),
    }
    yield "track record", record
    for back, noise in enumerate(noises, 1):
        figures = {
            "noise": noise,
            "grade of the earlier visit": ranks[back - 1],
            "number of cases back to the earlier visit": back,
            "time since the earlier visit": back,
        }
        yield "visit", record | figures


def passes(words, figures):
    if words == "Every finding":
        return True
    tests = r'empty|(under|milder than)? ?"?([-\d.]+)("?)(?: or more| or worse)?'
    name, side, edge, is_grade = re.fullmatch(rf"(.*) is (?:{tests})", words).groups()
    if edge is None:
        return name not in figures
    edge = SCALE.index(int(edge)) if is_grade else Fraction(edge)
    return (figures[name] < edge) == bool(side)


def test_the_lines_worked_from_the_earlier_records_give_the_models_totals(pumps):
    table, parts, sheet = pumps
    by_hand = []
    for pump, year in parts.test.cases.ids:
        earlier = table[(table["pump"] == int(pump)) & (table["year"] < int(year))][::-1]
        totals = [
            sum(
                line["points"]
                for line in sheet.lines
                if line["view"] == view and passes(line["words"], figures)
            )
            for view, figures in findings_by_hand(earlier)
        ]
        by_hand.append(max(totals))
    assert by_hand == list(sheet.model.assess(parts.test.cases).decisions["points"])

    tested = {line["column"] for line in sheet.lines}
    assert tested >= {"mean noise", "mean grade"}
    assert any(re.search(r'grade.* is "\d" or worse', line["words"]) for line in sheet.lines)


def test_the_sheet_says_which_records_count_and_how_they_are_read(pumps):
    values = pumps[2].as_json()
    assert values["findings"]["visit"] == (
        "Use only the earlier cases of the same pump, up to 3 cases back. "
        "Such a case's own row is one finding if noise is filled in."
    )
    notes = " ".join(values["notes"])
    assert "those of the same pump with an earlier year" in notes
    assert "Multiply noise by 0.1" in notes
    assert "A case with no finding" not in notes


def test_plots_and_context_use_the_plain_names(pumps):
    _, parts, sheet = pumps
    cases = parts.train.cases[np.arange(300)]
    figure = plot_effects(feature_effects(sheet.model, cases), "worst grade")
    assert figure.axes[0].get_title() == "worst earlier grade"

    model = JointMOL("sparse-linear", dependence=2.5, context=True, random_state=0)
    words = context_effects(model.fit(cases, parts.train.ranks[:300]), cases)["words"]
    of_grades = words[words.str.match("grade of the earlier visit|worst earlier grade|last grade")]
    assert len(of_grades)
    assert of_grades.str.contains(" is (?:mild|severe|milder|worse) ").all()
    assert not words.str.contains("grade then|cases ago").any()
