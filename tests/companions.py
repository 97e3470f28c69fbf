"""Simulated cases in which a finding's grade depends on the other findings of its case."""

from pathlib import Path

import numpy as np
import pandas as pd

from molcore import Cases

SPEC = """\
name: strips
data: strips.csv
case: strip
label: grade
scale: [normal, early]
views:
  beat: {data: beats.csv, features: [gap, height]}
"""


def strips(n, seed=0):
    """A row per beat. One that comes early for its strip's pulse has the `truth` 1."""
    rng = np.random.default_rng(seed)
    strip = np.repeat(np.arange(n), rng.integers(4, 8, n))
    is_early = rng.random(len(strip)) < 0.1
    pulse = rng.uniform(0.5, 1.5, n)[strip]
    return pd.DataFrame(
        {
            "strip": strip,
            "gap": pulse - 0.2 * is_early + rng.normal(0, 0.02, len(strip)),
            "height": rng.normal(size=len(strip)),
            "ward": rng.choice(["east", "west"], n)[strip],
            "truth": is_early.astype(int),
        }
    )


def games(n, seed=0):
    """A row per descriptor. Blood has the `truth` 1, unless the game also has fantasy."""
    rng = np.random.default_rng(seed)
    names = np.array(["blood", "fantasy", "language", "humour", "gambling"])
    has = rng.random((n, len(names))) < 0.5
    has[~has.any(axis=1), -1] = True
    game, name = has.nonzero()
    truth = (name == 0) & ~has[game, 1]
    return pd.DataFrame({"game": game, "content": names[name], "truth": truth.astype(int)})


def as_cases(table, view="beat", graded=False):
    """The cases of such a table, and their grades. Its first column names the case."""
    case = table.columns[0]
    y = table.groupby(case)["truth"].max()
    if graded:
        return Cases.from_findings({view: table}, case, y.index, grades={view: "truth"}), y
    return Cases.from_findings({view: table.drop(columns="truth")}, case, y.index), y


def reviews(n):
    """The same games as texts that are cut, with a sentence for each descriptor, and grades."""
    table = games(n)
    sentences = "It has " + table["content"] + "."
    notes = sentences.groupby(table["game"]).agg(" ".join)
    return as_reviews(notes.tolist()), table.groupby("game")["truth"].max()


def as_reviews(notes):
    table = pd.DataFrame({"game": range(len(notes)), "note": notes})
    types = {"note": {"type": "text", "pieces": "sentences"}}
    return Cases.from_findings({"review": table}, "game", types=types)


def project(table, extra=""):
    """Write a table of `strips` as a user's files. Returns the path of the spec."""
    grades = table.groupby("strip")["truth"].max().map({0: "normal", 1: "early"})
    grades.rename("grade").to_csv("strips.csv")
    table.drop(columns="truth").to_csv("beats.csv", index=False)
    Path("spec.yaml").write_text(SPEC + extra)
    return "spec.yaml"
