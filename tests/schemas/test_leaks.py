"""A column that gives the grades away is refused, and is not drafted. The data is simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from molcore_schemas import DataError, load_dataset, load_spec
from molcore_schemas.internal import draft_spec

WORDS = ["low", "moderate", "high", "critical"]
RNG = np.random.default_rng(0)
CASE = np.repeat(np.arange(300), RNG.integers(1, 7, 300))
RANK = RNG.choice(4, len(CASE), p=[0.45, 0.35, 0.15, 0.05])
WORST = pd.Series(RANK).groupby(CASE).transform("max").to_numpy()


def write(impact, scale=WORDS, worst=WORST):
    size = np.random.default_rng(1).normal(size=len(CASE)).round(2)
    table = pd.DataFrame({"case": CASE + 1000, "size": size, "impact": impact})
    table.assign(grade=np.array(scale)[worst]).to_csv("flaws.csv", index=False)
    Path("s.yaml").write_text(
        f"name: t\ncase: case\nlabel: grade\nscale: {scale}\n"
        "views:\n  flaw: {data: flaws.csv, features: [size, impact]}\n"
    )


def is_refused():
    try:
        load_dataset(load_spec("s.yaml"))
    except DataError as error:
        return [(each.code, each.column) for each in error.problems] == [("label-leak", "impact")]
    return False


def is_drafted():
    draft = yaml.safe_load(draft_spec([Path("flaws.csv")], Path.cwd())[0])
    return any("impact" in view["features"] for view in draft["views"].values())


@pytest.mark.parametrize(
    ("coding", "scale"),
    [
        (WORDS, WORDS),
        (["D", "B", "A", "C"], WORDS),
        ([40, 30, 20, 10], WORDS),
        (WORDS, [9, 7, 5, 3]),
        (["w", "x", "y", "z"], ["teal", "ochre", "sage", "plum"]),
    ],
)
def test_a_feature_whose_worst_value_is_the_grade_leaks_in_any_coding(coding, scale):
    write(np.array(coding)[RANK], scale)
    assert is_refused()
    assert not is_drafted()


def test_it_leaks_although_spellings_vary_cells_are_empty_and_some_cases_break_the_rule():
    rows = np.arange(len(CASE))
    impact = pd.Series(np.array(WORDS)[RANK])
    impact = impact.mask(rows % 3 == 0, impact.str.upper()).mask(rows % 60 == 0)
    write(impact, worst=np.where(CASE % 25 == 0, 1, WORST))
    assert is_refused()
    assert not is_drafted()


def test_it_leaks_where_the_findings_lie_in_two_views():
    write(np.array(WORDS)[RANK])
    table = pd.read_csv("flaws.csv")
    table[["case", "grade"]].drop_duplicates().to_csv("cases.csv", index=False)
    table[::2].to_csv("a.csv", index=False)
    table[1::2].to_csv("b.csv", index=False)
    views = "".join(f"  {view}: {{data: {view}.csv, features: [size, impact]}}\n" for view in "ab")
    Path("s.yaml").write_text(
        f"name: t\ndata: cases.csv\ncase: case\nlabel: grade\nscale: {WORDS}\nviews:\n{views}"
    )
    assert is_refused()


def test_a_good_feature_is_no_leak():
    noise = np.random.default_rng(2).normal(0, 0.5, len(CASE))
    write(
        np.array(["hair", "open", "wide", "burst"])[(RANK + noise).round().clip(0, 3).astype(int)]
    )
    assert not is_refused()
    assert is_drafted()
    write((RANK + noise / 100).round(4))  # a measurement with thresholds
    assert not is_refused()
