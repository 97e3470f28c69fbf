"""How often training advises `context: true`, on simulated data where the rule holds or fails."""

import time
from functools import partial

import numpy as np
import pandas as pd
from harness import arguments, kept, print_table

from molcore import Cases
from molcore.datasets import make_synthetic
from molcore.inspection import context_gain

SIZES = (150, 500, 1_500)
"""Numbers of cases. The seeds take them in turn."""
N_NUMBERS, N_KINDS, N_WORDS = 4, 12, 200


def findings(n_cases, rng, *, most=8, likeness=0.0, copies=False, n_groups=None):
    """Bags of 1 to `most` findings, with numbers and a kind that are alike by `likeness`."""
    sizes = np.exp(rng.uniform(0, np.log(most + 1), n_cases)).astype(int)
    case = np.repeat(np.arange(n_cases), sizes)
    group = rng.integers(n_groups, size=n_cases) if n_groups else np.arange(n_cases)
    common = rng.normal(size=(n_cases, N_NUMBERS + 1))[group[case]]
    x = likeness**0.5 * common + (1 - likeness) ** 0.5 * rng.normal(size=common.shape)
    table = pd.DataFrame(x[:, :-1]).add_prefix("x")
    table["kind"] = pd.qcut(x[:, -1], N_KINDS, labels=False).astype(str)
    table = table.assign(case=case, group=group[case], noise=rng.normal(size=len(case)))
    if copies:
        table = table.iloc[np.repeat(np.arange(len(table)), rng.integers(1, 5, len(table)))]
    return table.reset_index(drop=True)


def linear(table, rng):
    return table["x0"] + 0.5 * table["x1"]


def radial(table, rng):
    return np.linalg.norm(table.filter(like="x"), axis=1)


def interacting(table, rng):
    return table["x0"] * table["x1"] + table["x2"] * (table["kind"].astype(int) % 2)


def by_kind(table, rng):
    return rng.normal(size=N_KINDS)[table["kind"].astype(int)]


def by_words(table, rng):
    """Adds a text to the table, whose words set the score."""
    words = (N_WORDS * rng.random((len(table), 6)) ** 2).astype(int)
    table["note"] = [" ".join(f"word{word}" for word in row) for row in words]
    return (rng.random(N_WORDS) < 0.05)[words].sum(axis=1)


def against_the_others(table, rng):
    return table["x0"] - table.groupby("case")["x0"].transform("median")


def qualified(table, rng):
    """Kinds 0 to 2 are severe, unless the case has one of 3 to 5."""
    third = table["kind"].astype(int) // 3
    return ((third == 0) & ~(third == 1).groupby(table["case"]).transform("any")).astype(float)


def worse_when_alone(table, rng):
    return table["x0"] - 1.5 * np.log(table.groupby("case")["x0"].transform("size"))


def bags(score, n_cases, seed, *, shared_noise=False, wrong=0.0, n_views=1, **options):
    """Cases of three grades, each that of its worst finding by a noisy score."""
    rng = np.random.default_rng(seed)
    table = findings(n_cases, rng, **options)
    exact = np.asarray(score(table, rng), float)
    noise = rng.normal(size=n_cases)[table["case"]] if shared_noise else table["noise"]
    worst = pd.Series(exact / exact.std() + 0.4 * noise).groupby(table["case"]).max()
    y = np.searchsorted(worst.quantile([0.5, 0.8]), worst)
    y = np.where(rng.random(n_cases) < wrong, rng.integers(3, size=n_cases), y)

    features = table.drop(columns=["group", "noise"])
    views = {f"v{number}": features[number::n_views] for number in range(n_views)}
    groups = table.groupby("case")["group"].first()
    types = {"note": "text"} if "note" in table else None
    return Cases.from_findings(views, "case", worst.index, groups=groups, types=types), y


def of_the_paper(name, n_cases, seed):
    data = make_synthetic(name, n_cases, random_state=seed)
    return data.cases, data.y


HOLDS = {
    "paper-hyperbolas": partial(of_the_paper, "H2,5H2,5"),
    "paper-three-views": partial(of_the_paper, "H3,5C2,5H3,5"),
    "linear": partial(bags, linear),
    "large-bags": partial(bags, linear, most=60),
    "radial": partial(bags, radial, most=20),
    "interacting": partial(bags, interacting),
    "interacting-alike": partial(bags, interacting, likeness=0.7),
    "categories": partial(bags, by_kind),
    "categories-alike": partial(bags, by_kind, likeness=0.8, shared_noise=True),
    "words": partial(bags, by_words),
    "dependent": partial(bags, linear, likeness=0.7, shared_noise=True),
    "copies": partial(bags, radial, copies=True),
    "few-groups": partial(bags, radial, likeness=0.6, n_groups=12),
    "wrong-grades": partial(bags, linear, wrong=0.15),
    "three-views": partial(bags, interacting, likeness=0.5, n_views=3),
}
FAILS = {
    "relative": partial(bags, against_the_others, likeness=0.7),
    "relative-in-groups": partial(bags, against_the_others, likeness=0.7, n_groups=12),
    "qualified": partial(bags, qualified),
    "alone": partial(bags, worse_when_alone),
}


def one_run(name, seed):
    """Whether the advice is given, the gain, and the processor seconds."""
    cases, y = (HOLDS | FAILS)[name](SIZES[seed % len(SIZES)], seed)
    start = time.process_time()
    found = context_gain(cases, y, random_state=seed)
    return [found.is_clear, found.gain, time.process_time() - start]


def row(name, seeds):
    runs = np.array([kept(("rule", name, seed), one_run, name, seed) for seed in seeds])
    is_advised, gain, seconds = runs.T
    advised = f"{is_advised.sum():.0f} of {len(runs)}"
    return name, "holds" if name in HOLDS else "fails", advised, gain.mean(), seconds.mean()


if __name__ == "__main__":
    names, seeds = arguments(__doc__, [*HOLDS, *FAILS], seeds=12)
    header = ["Simulated data", "The rule", "Advised", "Mean gain", "Seconds"]
    print_table(header, (row(name, seeds) for name in names))
