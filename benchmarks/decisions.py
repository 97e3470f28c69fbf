"""Promise against outcome on every real set, over three folds that keep groups whole.

    MOL_DATA=... python benchmarks/decisions.py [SET...]

The model is `joint` on the quick scorer `sparse-linear`, as each fold takes up to six fits. Beside
it stands what `flat` would need with hindsight: the share to flag for as few misses, and the width
of ranges of the same coverage.
"""

import numpy as np
import pandas as pd
from harness import SPECS, arguments, fitted, folds_of, kept, print_table

from molcore import FlatModel, JointMOL
from molcore._data.scale import chances_above
from molcore._monitoring.unusual import unusual_among
from molcore.decisions import DecidingModel, Flag, Range
from molcore.errors import collected_warnings

# The place on the scale, counted from its severe end, at which a case is severe.
SEVERE = dict.fromkeys(SPECS, 1) | {"crashes": 2, "bridges": 2, "air-quality": 2, "knees": 2}


def predictions(name, fold, seed):
    train, test = folds_of(name, 3, seed)[fold]
    rank = len(train.scale) - SEVERE[name]
    decisions = [Flag(at_least=rank, miss_rate=0.1), Range(coverage=0.9)]
    settings = {"scale": train.scale, "random_state": seed}
    with collected_warnings():
        joint = JointMOL("sparse-linear", **settings)
        model = fitted(train, DecidingModel(joint, decisions, random_state=seed))
        table = model.assess(test.cases).cases
        flat = fitted(train, FlatModel(**settings)).assess(test.cases).proba
        unusual = unusual_among(test.cases, model, train.cases, np.random.default_rng(seed))
    columns = {column: table[column].astype(int) for column in ("flag", "low", "high")}
    columns |= {"truth": test.ranks, "unusual": pd.notna(unusual), "flat": chances_above(flat)}
    columns["group"] = (test.group_codes * 3 + fold) * 1000 + seed
    return {column: values.tolist() for column, values in columns.items()}


def row(name, seeds):
    folds = [
        kept(("decisions", name, fold, seed), predictions, name, fold, seed)
        for seed in seeds
        for fold in range(3)
    ]
    got = {key: np.concatenate([fold[key] for fold in folds]) for key in folds[0]}
    truth, above = got["truth"], got["flat"]
    rank = above.shape[1] + 1 - SEVERE[name]
    severe, risk = truth >= rank, above[:, rank - 1]
    misses = int((got["flag"][severe] == 0).sum())
    inside = (got["low"] <= truth) & (truth <= got["high"])
    happened = np.arange(above.shape[1] + 1)[:, None] > np.arange(above.shape[1])
    scores = ((above[:, None] - happened) ** 2).sum(axis=2)
    cut = np.sort(scores[np.arange(len(truth)), truth])[inside.sum() - 1]
    return [
        name,
        f"{severe.sum() // len(seeds):,} of {len(truth) // len(seeds):,}",
        misses / severe.sum(),
        1 - pd.Series(got["flag"][severe]).groupby(got["group"][severe]).mean().mean(),
        got["flag"].mean(),
        (risk >= np.sort(risk[severe])[misses]).mean(),
        inside.mean(),
        (got["high"] - got["low"] + 1).mean(),
        np.maximum((scores <= cut).sum(axis=1), 1).mean(),
        got["unusual"].mean(),
    ]


if __name__ == "__main__":
    names, seeds = arguments(__doc__, SPECS, 1)
    header = [
        "Set",
        "Severe",
        "Missed (0.1)",
        "In the average group",
        "Flagged",
        "`flat`, with hindsight",
    ]
    header += ["Coverage (0.9)", "Width", "`flat`, with hindsight", "Unusual (0.01)"]
    print_table(header, (row(name, seeds) for name in names))
