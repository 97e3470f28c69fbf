"""The ranked probability score of a points table on real records, and the table for air quality."""

import numpy as np
from harness import arguments, fitted, folds_of, kept, print_table, real_data

from molcore import PointsMOL
from molcore.errors import collected_warnings
from molcore.evaluation import ranked_probability_scores

SETS = ["cbis-ddsm", "air-quality", "crashes", "food", "advisories"]


def rps(name, seed, fold):
    train, test = folds_of(name, 3, seed)[fold]
    test = test[test.scorable]
    with collected_warnings():
        model = fitted(train, PointsMOL(scale=train.scale, random_state=seed))
        return ranked_probability_scores(model.assess(test.cases).proba, test.ranks).mean()


def mean(name, seeds):
    runs = [(name, seed, fold) for seed in seeds for fold in range(3)]
    return float(np.mean([kept(("points", *run), rps, *run) for run in runs]))


if __name__ == "__main__":
    names, seeds = arguments(__doc__, SETS, 1)
    print_table(["Data", "RPS with 20 lines"], ([name, mean(name, seeds)] for name in names))
    if "air-quality" in names:
        model = fitted(air := real_data("air-quality"), PointsMOL(scale=air.scale, random_state=0))
        print_table(["Line", "Points"], model.table()[["words", "points"]].to_numpy())
        spans = model.totals().groupby("grade")["points"].agg(["min", "max"])
        print_table(["Grade", "From", "To"], spans.reset_index().to_numpy())
