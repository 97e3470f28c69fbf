"""What an expert's time buys when it goes to single pieces, beside whole cases at random.

The publishers' marks, masks and grades of flaws give the answers.
"""

import json
import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from harness import arguments, example_data, folder_of, kept, print_table
from PIL import Image

from molcore import Cases, JointMOL
from molcore.active import suggest
from molcore.errors import collected_warnings
from molcore.evaluation import ranked_probability_scores
from molcore.internal import QueryCosts, group_codes, group_folds, list_pieces

FIRST_CASES, N_FOLDS = 30, 3
BUDGETS = {"terms": 160, "browser": 100, "magnets": 160}
"""In average cases. On terms that is 300,000 characters."""
ROUNDS = (1 / 3, 1 / 2, 3 / 4, 1)
ARMS = {
    "Cases at random": ("case", "random", 1),
    "Cases at random, twice the cost": ("case", "random", 2),
    "Cases at random, three times the cost": ("case", "random", 3),
    "Pieces at random": ("piece", "random", 1),
    "`piece`": ("piece", "dominance", 1),
    "`mixed`": ("mixed", "dominance", 1),
}


class Truth(NamedTuple):
    """Cases with one finding each, their ranks, and all their pieces with theirs as `grade`."""

    cases: Cases
    ranks: np.ndarray
    pieces: pd.DataFrame


def by_spans(cases, ranks, spans):
    """A piece has the worst rank of the `spans` (position, start, end, rank) around its middle."""
    pieces = list_pieces(cases)
    pairs = pieces.reset_index().merge(spans, on="position", suffixes=("", "_span"))
    middle = (pairs["start"] + pairs["end"]) / 2
    worst = pairs[middle.between(pairs["start_span"], pairs["end_span"])].groupby("index")["rank"]
    return Truth(cases, ranks, pieces.assign(grade=worst.max().reindex(pieces.index, fill_value=0)))


def terms():
    dataset = example_data("terms")
    clauses = pd.read_csv(folder_of("terms") / "clauses.csv")
    spans = clauses.assign(
        position=dataset.keys.get_indexer(clauses["passage"]),
        rank=clauses["grade"].map(dataset.scale.index),
    )
    return by_spans(dataset.cases, dataset.ranks, spans[["position", "start", "end", "rank"]])


def browser():
    """An advisory is one text with a line for each flaw. Those of a month share many flaws."""
    scale = ["low", "moderate", "high", "critical"]
    (file,) = (Path(os.environ["MOL_DATA"]) / "browser").glob("*.jsonl")
    records = [json.loads(line) for line in file.read_text("utf-8").splitlines()]
    flaws = pd.json_normalize(records, "flaws", ["advisory", "announced"])
    flaws = flaws[flaws["impact"].isin(scale)]
    flaws["line"] = (
        (flaws["title"].fillna("") + ". " + flaws["description"].fillna(""))
        .str.split()
        .str.join(" ")
    )
    flaws["rank"] = flaws["impact"].map(scale.index)
    flaws["end"] = (flaws["line"].str.len() + 1).groupby(flaws["advisory"]).cumsum()
    flaws["start"] = flaws["end"] - flaws["line"].str.len() - 1
    table = flaws.groupby("advisory").agg(
        text=("line", "\n".join), rank=("rank", "max"), announced=("announced", "first")
    )
    months = table["announced"].str.replace(r" \d+\w*,", "", regex=True)
    types = {"text": {"type": "text", "pieces": "lines"}}
    cases = Cases.from_wide(table, {"advisory": ["text"]}, groups=months, types=types)
    flaws["position"] = table.index.get_indexer(flaws["advisory"])
    return by_spans(cases, table["rank"].to_numpy(), flaws[["position", "start", "end", "rank"]])


def magnets():
    """A patch is defective if it touches the mask."""
    dataset, folder = example_data("magnets"), folder_of("magnets")
    masks = pd.read_csv(folder / "shots.csv", index_col="shot", dtype=str)["mask"][dataset.keys]
    pieces = list_pieces(dataset.cases)
    grades = []
    for position, boxes in pieces.groupby("position")[["left", "top", "right", "bottom"]]:
        mask = Image.open(folder / masks.iloc[position])
        is_defective = dataset.ranks[position] > 0
        grades += [is_defective and np.any(mask.crop(box)) for box in boxes.to_numpy(int).tolist()]
    return Truth(dataset.cases, dataset.ranks, pieces.assign(grade=np.array(grades, dtype=int)))


@cache
def truth_of(name):
    return {"terms": terms, "browser": browser, "magnets": magnets}[name]()


def answered(truth, asked):
    """The true pieces that the rows of a table name."""
    place = [name for name in truth.pieces if name not in ("position", "view", "column", "grade")]
    named = asked[place].astype(truth.pieces[place].dtypes)
    return named.merge(truth.pieces, on=place)


def fitted(truth, graded, pieces):
    y = pd.Series(truth.ranks).where(np.isin(np.arange(len(truth.ranks)), graded)).to_numpy()
    model = JointMOL(scale=range(truth.ranks.max() + 1), random_state=0)
    return model.fit(truth.cases.with_piece_grades(pieces), y)


def bought(truth, pool, query, strategy, budget):
    """The cases and the pieces that are graded once the budget is spent."""
    costs = QueryCosts.of(truth.cases, "mixed")
    of_cases = costs.of_cases(truth.cases)
    graded, pieces = pool[:FIRST_CASES], truth.pieces[:0]
    if query == "case":
        return pool[of_cases[pool].cumsum() <= budget], pieces
    for share in ROUNDS:
        left = share * budget - of_cases[graded].sum() - costs.of_pieces(pieces).sum()
        if left <= 0:
            continue
        rest = np.setdiff1d(pool, graded)
        cases = truth.cases.with_piece_grades(pieces)
        model = None if strategy == "random" else fitted(truth, graded, pieces)
        options = {"graded": cases[graded], "query": query, "strategy": strategy, "random_state": 0}
        picks = suggest(model, cases[rest], 1_000, budget=left, **options)
        is_whole = picks["column"].isna()
        graded = np.append(graded, rest[picks["position"][is_whole]])
        pieces = pd.concat([pieces, answered(truth, picks[~is_whole])])
    return graded, pieces


def scores(name, query, strategy, times, repeat):
    """The RPS, the share of deciding pieces that are severe, and the bias at each threshold."""
    truth = truth_of(name)
    rng = np.random.default_rng(repeat // N_FOLDS)
    groups = group_codes(truth.cases.groups, len(truth.cases))
    pool, test = group_folds(groups, N_FOLDS, rng)[repeat % N_FOLDS]
    with collected_warnings():
        grades = bought(truth, rng.permutation(pool), query, strategy, times * BUDGETS[name])
        result = fitted(truth, *grades).assess(truth.cases[test])
    ranks, pieces = truth.ranks[test], result.pieces
    top = answered(truth, pieces.loc[pieces.groupby("finding")["responsibility"].idxmax()])
    of_case = truth.ranks[top["position"]]
    above = 1 - result.proba.cumsum(axis=1)[:, :-1]
    return {
        "rps": float(ranked_probability_scores(result.proba, ranks).mean()),
        "pointing": float((top["grade"] > 0)[of_case > 0].mean()),
        "bias": (above - (ranks[:, None] > np.arange(above.shape[1]))).mean(axis=0).tolist(),
    }


def cell(name, arm, repeats):
    runs = pd.DataFrame(kept(("questions", name, *arm, r), scores, name, *arm, r) for r in repeats)
    bias = max(np.mean(runs["bias"].tolist(), axis=0), key=abs)
    return f"{runs['rps'].mean():.3f}; {runs['pointing'].mean():.2f}; {bias:+.2f}"


if __name__ == "__main__":
    names, repeats = arguments(__doc__, list(BUDGETS), seeds=N_FOLDS)
    rows = ([label, *(cell(name, arm, repeats) for name in names)] for label, arm in ARMS.items())
    print_table(["RPS; pointing; bias", *names], rows)
