"""The points table, added up by hand."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from molcore import Cases, MolError, PointsMOL
from molcore_flows import load_model
from molcore_flows.operations.training import train
from support import SCALE, command, mol, project, wide_table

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
