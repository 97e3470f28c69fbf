"""Seeded simulations of the three promises: of decisions, of the gate, and of drift's alarms.

    python benchmarks/promises.py [decisions] [within] [gate] [drift] [--seeds N]

All of the data is simulated.
"""

import numpy as np
import pandas as pd
from harness import arguments, kept, print_table
from sklearn.base import BaseEstimator
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from molcore import Cases
from molcore.decisions import DecidingModel, Flag, Range, Unusual
from molcore.decisions._base import decision_scores
from molcore.errors import collected_warnings
from molcore.evaluation import MEASURES, Contest, Entrant, drift, profile
from molcore.internal import adapt
from molcore_schemas import Spec


class Linear(BaseEstimator):
    """Quick enough for thousands of fits. The promises must hold whatever the method."""

    def fit(self, cases, y):
        self.model_ = LinearDiscriminantAnalysis().fit(cases.findings("v").to_numpy(), y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, cases):
        return self.model_.predict_proba(cases.findings("v").to_numpy())


def draw(rng, n, size=1, cuts=(0.0, 2.2), shift=0.0, scale=1.0):
    """Cases in groups of `size`, which share half of the variance of each feature and the noise."""
    groups = np.arange(n) // size
    values = (rng.normal(size=(n, 4)) + rng.normal(size=(n, 4))[groups]) / 2**0.5
    values[:, 0] = values[:, 0] * scale + shift
    y = np.digitize(values @ [1.2, 0.7, 0, 1], cuts)
    table = pd.DataFrame(values[:, :3], columns=["a", "b", "c"])
    return Cases.from_wide(table, {"v": list(table)}, groups=groups if size > 1 else None), y


SETTINGS = {
    "500 cases, 10% severe": {"n": 500},
    "50 groups of 20": {"n": 1000, "size": 20},
    "20 groups of 100": {"n": 2000, "size": 100},
    "3,000 cases, 1% severe": {"n": 3000, "cuts": (0.0, 4.0)},
    "1% severe, 300 groups of 20": {"n": 6000, "size": 20, "cuts": (0.0, 4.0)},
}


def outcomes(setting, seeds):
    rows = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        train, test = draw(rng, **setting), draw(rng, **setting | {"n": 10_000})

        def scores(*decisions, seed=seed, train=train, test=test):
            with collected_warnings():
                model = DecidingModel(Linear(), decisions, scale=[0, 1, 2], random_state=seed)
                result = model.fit(*train).assess(test[0])
            marked = pd.notna(result.decisions.get("unusual", [None])).mean()
            return decision_scores(model, result, test[1]) | {"unusual": marked}

        first = scores(Range(coverage=0.9), Flag(at_least=2, miss_rate=0.1))
        second = scores(Flag(at_least=2, share=0.2), Unusual(share=0.01))
        rows.append(
            [first["miss_rate"], first["coverage"], second["flagged_share"], second["unusual"]]
        )
    means, errors = np.mean(rows, axis=0), np.std(rows, axis=0) / len(rows) ** 0.5
    return [f"{mean:.3f} ± {error:.3f}" for mean, error in zip(means, errors, strict=True)]


def decisions(seeds):
    seeds = seeds[: max(len(seeds) // 5, 2)]
    print_table(
        ["Training", "Missed (0.1)", "Coverage (0.9)", "Flagged (0.2)", "Unusual (0.01)"],
        (
            [name, *kept(("promises", name, len(seeds)), outcomes, setting, seeds)]
            for name, setting in SETTINGS.items()
        ),
    )


DISTRICTS = {"centre": 0.62, "hills": 0.15, "coast": 0.15} | dict.fromkeys(
    map(str, range(40)), 0.002
)


def in_districts(rng, n):
    """In the hills, cases are more severe than they look. A third span two districts."""
    cases, _ = draw(rng, n)
    owners = np.concatenate([np.arange(n), np.flatnonzero(rng.random(n) < 1 / 3)])
    district = pd.Series(
        rng.choice(list(DISTRICTS), len(owners), p=list(DISTRICTS.values())), owners
    )
    hidden = rng.normal(size=n) + 1.5 * np.isin(np.arange(n), owners[district == "hills"])
    y = np.digitize(cases.findings("v").to_numpy() @ [1.2, 0.7, 0] + hidden, (0.0, 2.2))
    return cases.with_extras({"district": district}), y


def misses_by_district(n, column, seeds):
    rows = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        train, (cases, truth) = in_districts(rng, n), in_districts(rng, 10_000)
        flag = Flag(at_least=2, miss_rate=0.1, within=column)
        with collected_warnings():
            model = DecidingModel(Linear(), [flag], scale=[0, 1, 2], random_state=seed).fit(*train)
            flagged = model.assess(cases).cases["flag"].to_numpy(bool)
        district = cases.extras["district"].replace(r"^\d+$", "small", regex=True)
        parts = [district.index[district == name] for name in ("centre", "hills", "coast", "small")]
        severe = [
            np.intersect1d(members, np.flatnonzero(truth == 2))
            for members in [*parts, district.index]
        ]
        rows.append([*(1 - flagged[members].mean() for members in severe), flagged.mean()])
    means, errors = np.mean(rows, axis=0), np.std(rows, axis=0) / len(rows) ** 0.5
    return [f"{mean:.3f} ± {error:.3f}" for mean, error in zip(means, errors, strict=True)]


def within(seeds):
    seeds = seeds[: max(len(seeds) // 5, 2)]
    missed = ["Missed in the centre", "In the hills", "On the coast", "In 40 small ones", "In all"]
    print_table(
        ["Cases", "`within`", *missed, "Flagged"],
        (
            [
                n,
                column or "",
                *kept(("within", n, column, len(seeds)), misses_by_district, n, column, seeds),
            ]
            for n in (500, 3000)
            for column in (None, "district")
        ),
    )


def errors(rng, n, rate):
    """Steps too high or too low, each with half of the chance `rate`."""
    return rng.choice([-1, 0, 1], n, p=[rate / 2, 1 - rate, rate / 2])


def changed(rng, before, rate, share=0.3):
    """A second model's errors: a share of the first's are drawn again."""
    return np.where(rng.random(len(before)) < share, errors(rng, len(before), rate), before)


def worse(rng, n, size=1, noise=0.0, spread=None):
    """The challenger under-grades exactly 3% more cases than the champion, on average."""
    groups, champion = np.arange(n) // size, errors(rng, n, noise)
    more = 0.03 / (1 - noise / 2)
    rates = (
        (rng.random(n) < more) if spread is None else rng.beta(spread, spread / more - spread, n)
    )
    challenger = np.where(rng.random(n) < rates[groups], -1, changed(rng, champion, noise))
    return np.ones(n, int), groups, 1 + champion, 1 + challenger, 3


def blind_to_severe(rng, n):
    """It misses the severest 1% by three steps, so its loss is higher by exactly the margin."""
    truth = 3 * (rng.random(n) < 0.01)
    return truth, np.arange(n), truth, np.zeros(n, int), 4


def better(rng, n, before, after, size=1):
    champion = errors(rng, n, before)
    challenger = changed(rng, champion * (rng.random(n) < after / before), after, 0.15)
    return np.ones(n, int), np.arange(n) // size, 1 + champion, 1 + challenger, 3


CONTESTS = {
    "Worse by the margin, and otherwise the same": (worse, {}),
    "Worse, and both err on a fifth of the cases": (worse, {"noise": 0.2}),
    "Worse, in 3% of groups of 10, as wholes": (worse, {"size": 10}),
    "Worse, unevenly among groups of 10; both err": (
        worse,
        {"size": 10, "noise": 0.2, "spread": 0.3},
    ),
    "Worse, in whole groups of 10; both err case by case": (worse, {"size": 10, "noise": 0.2}),
    "Worse, by missing the severest 1%": (blind_to_severe, {}),
    "As good (MAE 0.20)": (better, {"before": 0.2, "after": 0.2}),
    "Better (MAE 0.25 to 0.20)": (better, {"before": 0.25, "after": 0.2}),
    "Better, in groups of 10": (better, {"before": 0.25, "after": 0.2, "size": 10}),
    "Much better (MAE 0.40 to 0.20)": (better, {"before": 0.4, "after": 0.2}),
}
SIZES = (20, 100, 300, 3000)


def promotions(contest, options, n, seeds):
    rules, promoted = Spec.model_fields["retrain"].default, 0
    for seed in seeds:
        truth, groups, *ranks, n_grades = contest(np.random.default_rng([seed, n]), n, **options)
        old, new = (Entrant(v, r, np.eye(n_grades)[r]) for v, r in enumerate(ranks, start=1))
        costs = np.abs(np.subtract(*np.indices((n_grades, n_grades))))
        verdict = Contest(truth, groups, costs, rules).judge(new, old, dict.fromkeys(MEASURES, old))
        promoted += verdict.promote
    return f"{promoted / len(seeds):.1%}"


def gate(seeds):
    print_table(
        ["Challenger", *(f"{n:,} cases" for n in SIZES)],
        (
            [name, *(kept((name, n, len(seeds)), promotions, *how, n, seeds) for n in SIZES)]
            for name, how in CONTESTS.items()
        ),
    )


BATCHES = {
    "1,000 and 1,000 cases": (1000, 1000, 1),
    "1,000 and 30 cases": (1000, 30, 1),
    "100 and 100 groups of 10": (1000, 1000, 10),
    "10 and 10 groups of 100": (1000, 1000, 100),
    "30 groups of 100, and one more": (3000, 100, 100),
}
SHIFTS = {
    "No change": {},
    "Mean up by 0.5 sd": {"shift": 0.5},
    "Mean up by 2 sd": {"shift": 2.0},
    "Spread doubled": {"scale": 2.0},
}


def alarms(n_old, n_new, size, seeds):
    raised = np.zeros(len(SHIFTS))
    for seed in seeds:
        rng = np.random.default_rng(seed)
        cases, y = draw(rng, n_old, size)
        with collected_warnings():
            model = adapt(Linear(), scale=[0, 1, 2]).fit(cases, y)
            usual = profile(model, cases, y, model.assess(draw(rng, n_old // 4, size)[0]))
            for place, shift in enumerate(SHIFTS.values()):
                new, truth = draw(rng, n_new, size, **shift)
                raised[place] += bool(drift(usual, model, model.assess(new), truth))
    return [f"{count / len(seeds):.1%}" for count in raised]


def drifts(seeds):
    seeds = seeds[: max(len(seeds) // 2, 2)]
    print_table(
        ["Old and new", *SHIFTS],
        (
            [name, *kept(("drift", name, len(seeds)), alarms, *sizes, seeds)]
            for name, sizes in BATCHES.items()
        ),
    )


if __name__ == "__main__":
    PARTS = {"decisions": decisions, "within": within, "gate": gate, "drift": drifts}
    names, seeds = arguments(__doc__, PARTS, 500)
    for name in names:
        PARTS[name](seeds)
