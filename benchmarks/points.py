"""The ranked probability score of a points table on real records, and the table for air quality."""

import numpy as np
from harness import arguments, fitted, folds_of, kept, print_table, real_data

from molcore import PointsMOL
from molcore.errors import collected_warnings
from molcore.evaluation import ranked_probability_scores
from molcore.internal import group_split

SETS = ["cbis-ddsm", "air-quality", "crashes", "food", "advisories"]
HOLDOUT = 0.2


def figures(name, seed, fold):
    """The RPS of a table with and without a holdout among its cases, and how the two differ."""
    train, test = folds_of(name, 3, seed)[fold]
    test = test[test.scorable]
    rest, _ = group_split(train.group_codes, HOLDOUT, np.random.default_rng(seed))
    with collected_warnings():
        models = [
            fitted(cases, PointsMOL(scale=train.scale, random_state=seed))
            for cases in (train, train[rest])
        ]
        results = [model.assess(test.cases) for model in models]
    scores = [ranked_probability_scores(result.proba, test.ranks).mean() for result in results]
    of_all, tested = (
        set(model.table()[["view", "words"]].itertuples(index=False)) for model in models
    )
    return [
        *scores,
        len(of_all & tested) / len(tested),
        (results[0].ranks != results[1].ranks).mean(),
    ]


def row(name, seeds):
    runs = [(name, seed, fold) for seed in seeds for fold in range(3)]
    of_all, tested, same, other = np.mean(
        [kept(("points", *run), figures, *run) for run in runs], 0
    )
    return [name, of_all, tested, f"{same:.0%}", f"{other:.0%}"]


if __name__ == "__main__":
    names, seeds = arguments(__doc__, SETS, 3)
    header = ["Data", "RPS with 20 lines", "Without a holdout of 20%", "Same tests", "Other grade"]
    print_table(header, (row(name, seeds) for name in names))
    if "air-quality" in names:
        model = fitted(air := real_data("air-quality"), PointsMOL(scale=air.scale, random_state=0))
        print_table(["Line", "Points"], model.table()[["words", "points"]].to_numpy())
        spans = model.totals().groupby("grade")["points"].agg(["min", "max"])
        print_table(["Grade", "From", "To"], spans.reset_index().to_numpy())
