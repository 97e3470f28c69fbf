"""How often the 90% interval of a grade's total holds the recorded total, on real records.

    MOL_DATA=... python benchmarks/totals.py [SET...]

In each of three folds, a model on the quick scorer `sparse-linear` is scored on a fifth of its
groups and fitted again on all, as `mol train` does. The fold's own groups are then dealt into
batches, and each batch and grade with an expected total of at least 3 counts once. A batch's grades
fail together, so one cut into folds says little, and twelve are pooled.
"""

import numpy as np
from harness import RECORDS, arguments, fitted, folds_of, kept, print_table

from molcore import JointMOL
from molcore._evaluation.scores import ScoredCases
from molcore._evaluation.totals import calibration_doubt, expected_totals
from molcore.errors import collected_warnings
from molcore.internal import group_folds, group_split

PARTS = (1, 3, 10)


def covered(name, fold, seed):
    (known, new), rng = folds_of(name, 3, seed)[fold], np.random.default_rng(seed)
    new = new[new.scorable]
    sides = [known[rows] for rows in group_split(known.group_codes, 0.2, rng)]
    with collected_warnings():
        scored = fitted(sides[0], JointMOL("sparse-linear", scale=new.scale, random_state=seed))
        tested = (ScoredCases.of(scored, scored.assess(s.cases), s.ranks) for s in sides)
        doubt, served = calibration_doubt(*tested), fitted(known, scored.with_same_choices())
        inside = {str(parts): [] for parts in PARTS}
        for parts in PARTS:
            dealt = group_folds(new.group_codes, parts, rng) if parts > 1 else []
            for batch in [new[rows] for _, rows in dealt] or [new]:
                totals = expected_totals(served.assess(batch.cases), doubt).values()
                counts = np.bincount(batch.ranks, minlength=len(totals))
                inside[str(parts)] += [
                    bool(total["low"] <= n <= total["high"])
                    for total, n in zip(totals, counts, strict=True)
                    if total["expected"] >= 3
                ]
    return inside


def rows(names, seeds):
    def row(title, runs):
        pooled = [[hit for run in runs for hit in run[str(parts)]] for parts in PARTS]
        return title, *(f"{np.mean(hits):.1%} of {len(hits)}" for hits in pooled)

    everything = []
    for name in names:
        runs = [kept(("totals", name, f, s), covered, name, f, s) for s in seeds for f in range(3)]
        everything += runs
        yield row(name, runs)
    yield row("All", everything)


if __name__ == "__main__":
    sets = [name for name in RECORDS if name != "knees"]
    print_table(["Data", "A whole fold", "A third", "A tenth"], rows(*arguments(__doc__, sets, 12)))
