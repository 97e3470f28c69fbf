"""The points table, added up by hand."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from by_hand import Paper
from molcore import Cases, MolError, PointsMOL
from molcore_flows import load_model
from molcore_flows._fitting.fitting import refit_on_all
from molcore_flows._fitting.holdout import score
from molcore_flows._report.page import Subject, render_page
from molcore_flows._report.points import Sheet
from molcore_flows.operations.training import train
from molcore_schemas import load_dataset, load_spec
from molcore_schemas.internal import in_holdout
from support import SCALE, command, fitted, mol, project, wide_table

TESTS = {
    ">=": lambda cell, value: cell >= value,
    "<": lambda cell, value: cell < value,
    "in": lambda cell, value: cell in value,
    "empty": lambda cell, value: pd.isna(cell),
    "always": lambda cell, value: True,
}
VIEWS = {"a": ["a1", "a2"], "b": ["b1", "kind"]}


def by_hand(row, lines):
    def total(view):
        of_view = (line for line in lines if line["view"] == view)
        return sum(
            x["points"] for x in of_view if TESTS[x["test"]](row.get(x["column"]), x["value"])
        )

    return max(total(view) for view, columns in VIEWS.items() if row[columns].notna().any())


@pytest.mark.usefixtures("mlflow_store")
def test_the_printed_table_gives_the_products_output(capsys):
    table = wide_table(500).replace("flat", "=flat<b>")
    table.loc[::9, "a2"] = np.nan
    keys = "model: {method: points, lines: 9}\n"
    spec = project(table, keys + "decide: {costs: {under: 3}, flag: {at_least: high, share: 0.3}}")
    trained, printed = train(spec), mol("points", spec)
    assert 5 <= len(printed["lines"]) <= 9
    assert all(0 < abs(line["points"]) <= 10 for line in printed["lines"])
    assert trained["metrics"]["default_rps"] < trained["metrics"]["rps"] < 0.2

    mol("predict", spec, "-o", "out.csv")
    columns = ["points", "grade", *(f"p_{grade}" for grade in SCALE)]
    totals = table.apply(by_hand, axis=1, lines=printed["lines"])
    expected = pd.DataFrame(printed["totals"]).set_index("points").loc[totals].rename_axis("points")
    for got in (pd.read_csv("out.csv"), load_model(spec).predict(table.drop(columns="grade"))):
        assert got[columns].to_numpy().tolist() == expected.reset_index().to_numpy().tolist()

    command("points", spec)
    assert printed["lines"][0]["words"] in capsys.readouterr().out
    for name in ("points.csv", "points.html"):
        mol("points", spec, "-o", name)
    assert pd.read_csv("points.csv")["table"].value_counts()["lines"] == len(printed["lines"])
    for page in map(Path.read_text, map(Path, ("points.html", trained["report"]))):
        assert (printed["lines"][0]["words"] in page, "=flat<b>" in page) == (True, False)
    assert "simple at a price" in page
    assert lines_on(page) == lines_on(Path("points.html").read_text())
    assert ("about this very table" in page, "NOT the one in use" in page) == (True, False)
    held = in_holdout(load_dataset(load_spec(spec)))
    assert pd.read_csv("out.csv")["flag"][held].mean() == trained["metrics"]["flagged_share"]


def lines_on(page):
    return Paper(page).paragraphs["2. Add up the points of each finding"]


def test_a_report_of_a_refitted_table_shows_the_tested_one_and_says_so():
    spec = load_spec(project(wide_table(300), "model: {method: points, lines: 6}\nrefit: true"))
    scored, parts, recipe = fitted(spec)
    served, _ = refit_on_all(scored, recipe, parts.dataset)
    page = render_page(score(scored, spec, None, parts.test), Subject(spec, scored, served=served))
    tested, in_use = (lines_on(Sheet(model, spec, {}).as_page()) for model in (scored, served))
    assert lines_on(page) == tested != in_use
    assert "NOT the one in use" in page


@pytest.mark.parametrize(
    ("keys", "refit"),
    [({}, False), ({"refit": True}, True), ({"split": {"column": "a1", "latest": 0.2}}, True)],
)
def test_a_table_is_refitted_only_on_request_or_to_learn_from_the_latest_cases(keys, refit):
    spec = load_spec(project(wide_table(20), "")).replace(model={"method": "points"}, **keys)
    assert spec.refit == spec.for_storage().refit == refit
    assert spec.replace(model={"method": "joint"}).refit


def test_planted_edges_lists_words_and_times_are_found():
    rng, n = np.random.default_rng(0), 3000
    table = pd.DataFrame({"case": np.arange(n) // 2, "dust": rng.lognormal(4, 1, n)})
    table["unit"] = rng.choice(["car", "van", "bus", "bicycle", "scooter", "tram"], n)
    table["note"] = [f"a {word} was seen" for word in rng.choice(["leak", *"abcdefghi"], n)]
    table["at"] = pd.to_timedelta(rng.integers(24 * 60, size=n), "min")
    bad = table.eval("dust >= 250 or unit in ('bicycle', 'scooter')") | table["note"].str.contains(
        "leak"
    )
    y = (bad | (table["at"] >= pd.Timedelta(hours=22))).groupby(table["case"]).max()
    cases = Cases.from_findings({"unit": table}, "case", types={"note": "text", "at": "time"})
    words = PointsMOL(lines=4, random_state=0).fit(cases, y).table()["words"].tolist()
    assert (words[0], words[3]) == ("dust is 250 or more", "at is 22:00 or later")
    assert (words[1], '"leak"' in words[2]) == ('unit is "bicycle" or "scooter"', True)


def test_with_nothing_to_learn_the_table_gives_the_base_rates():
    cases = Cases.from_wide(pd.DataFrame({"x": np.ones(200)}), {"v": ["x"]})
    model = PointsMOL().fit(cases, np.arange(200) % 4 == 0)
    assert (model.lines_, model.predict_proba(cases)[0, 1]) == ([], pytest.approx(0.25, abs=0.01))
    with pytest.raises(MolError, match="from 1 to 100"):
        PointsMOL(lines=0).fit(cases, np.arange(200) % 2)
