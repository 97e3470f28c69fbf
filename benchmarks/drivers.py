"""How often the named finding truly has its case's worst grade, where it is marked and where not.

Training sees only the grades of cases. The figures are of the test cases that have several findings
and get more than the lowest grade. The sets whose names begin with `simulated` need no data.
"""

import numpy as np
import pandas as pd
from harness import arguments, fitted, folds_of, kept, print_table

from molcore import Cases, JointMOL
from molcore.errors import collected_warnings
from molcore.internal import UNKNOWN, finding_ranks
from molcore_schemas import Dataset

REAL = ["browser", "advisories", "heartbeats", "food", "cbis-ddsm"]
N_CASES = 1_500
CUTS = [0.2, 1.0]
KINDS = np.repeat([0, 1, 2], [20, 6, 4])
"""The grade of each simulated kind of finding."""


def two_views(rng, are_twins):
    """Every case has a finding in both views. Of twins, either one may be the one that counts."""
    x = rng.normal(size=(2, N_CASES))
    if are_twins:
        x[1] = x[0] + rng.normal(0, 0.03, N_CASES)
    truth = np.digitize(x + rng.normal(0, 0.2, x.shape), CUTS)
    if are_twins:
        truth[rng.integers(2)] = 0
    return {
        view: pd.DataFrame({"case": range(N_CASES), f"x{view}": x[n], "truth": truth[n]})
        for n, view in enumerate("ab")
    }


def of_kinds(rng, sizes, extra=()):
    """Findings of random kinds. Each of `extra` is a further kind: its cases, and its grade."""
    case = np.repeat(np.arange(N_CASES), sizes)
    kind = rng.integers(len(KINDS), size=len(case))
    tables = [pd.DataFrame({"case": case, "kind": kind.astype(str), "truth": KINDS[kind]})]
    for number, (cases, grade) in enumerate(extra):
        tables.append(pd.DataFrame({"case": cases, "kind": f"extra {number}", "truth": grade}))
    return {"flaw": pd.concat(tables).sample(frac=1, random_state=rng).reset_index(drop=True)}


def pair(rng):
    """Two kinds always come together, and one of them is of the worst grade."""
    cases = np.flatnonzero(rng.random(N_CASES) < 0.3)
    extra = [(cases, grade) for grade in rng.permutation([0, 2])]
    return of_kinds(rng, rng.integers(1, 5, N_CASES), extra)


def in_all_large_cases(rng):
    """A harmless kind is in all large cases and no others. Nearly all of those are severe."""
    is_large = rng.random(N_CASES) < 0.4
    sizes = np.where(is_large, rng.integers(30, 60, N_CASES), rng.integers(1, 5, N_CASES))
    return of_kinds(rng, sizes, [(np.flatnonzero(is_large), 0)])


SIMULATED = {
    "simulated-two-views": lambda rng: two_views(rng, are_twins=False),
    "simulated-twin-views": lambda rng: two_views(rng, are_twins=True),
    "simulated-kinds": lambda rng: of_kinds(rng, rng.integers(1, 5, N_CASES)),
    "simulated-pair": pair,
    "simulated-large-cases": in_all_large_cases,
}


def split(name, seed, fold):
    if name in REAL:
        return folds_of(name, 3, seed)[fold]
    tables = SIMULATED[name](np.random.default_rng([seed, fold]))
    y = pd.concat(tables.values()).groupby("case")["truth"].max()
    cases = Cases.from_findings(tables, "case", y.index, grades=dict.fromkeys(tables, "truth"))
    hidden, known = (
        Dataset.from_cases(each, y.to_numpy(), y.to_numpy(), [0, 1, 2])
        for each in (cases.with_finding_grades(None), cases)
    )
    return hidden[np.arange(N_CASES // 2)], known[np.arange(N_CASES // 2, N_CASES)]


def outcomes(name, seed, fold):
    """For each case: the refits' agreement, its mark, and whether the named finding is a worst."""
    train, test = split(name, seed, fold)
    with collected_warnings():
        result = fitted(train, JointMOL(scale=train.scale, random_state=seed)).assess(test.cases)
    views, rows = result.drivers
    worst = np.full(len(test), UNKNOWN)
    named = np.full(len(test), UNKNOWN)
    for view, ranks in finding_ranks(test.cases, result.scale).items():
        np.maximum.at(worst, test.cases.case_index(view), ranks)
        named[views == view] = ranks[rows[views == view]]
    counted = (test.cases.counts().sum(axis=1) > 1) & (result.ranks > 0) & (named != UNKNOWN)
    columns = [result.agreement, result.driver_in_doubt, named == worst]
    return np.column_stack(columns)[counted].tolist()


def row(name, seeds):
    runs = [kept(("drivers", name, s, f), outcomes, name, s, f) for s in seeds for f in range(3)]
    agreement, marked, right = np.concatenate(runs).T
    by_mark = [right[marked == mark] for mark in (1, 0)]
    rights = [float(part.mean()) if len(part) else "" for part in by_mark]
    return name, len(right), float(agreement.mean()), float(marked.mean()), *rights


if __name__ == "__main__":
    names, seeds = arguments(__doc__, [*REAL, *SIMULATED], seeds=1)
    header = ["Data", "Cases", "Agreement", "Marked", "Right, if marked", "Right, if not"]
    print_table(header, (row(name, seeds) for name in names))
