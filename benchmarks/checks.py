"""How often a broken export lowers grades in silence, and how often a sound one is turned away.

    MOL_DATA=... python benchmarks/checks.py [SET...] [--seeds N]

A model learns from two thirds of an example's groups, or from its earlier cases, and batches are
drawn from the rest. A mishap is planted in one column of 500 cases, in a third of them or in all.
It is harmful if it lowers 3% of the grades, and silent if it still does so among those with no
doubt. A sound batch is turned away if it is refused, or 5% of it gets no grade.
"""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from harness import ROOT, SPECS, arguments, kept, print_table

from molcore import JointMOL, MolError
from molcore._data.derived import with_features
from molcore.errors import collected_warnings
from molcore.evaluation import profile
from molcore.internal import group_folds
from molcore_flows._grading.checks import grade
from molcore_flows._models.bundle import Bundle
from molcore_schemas import load_dataset, load_spec

SETS = [name for name in SPECS if name != "knees"]
SIZES, DRAWS = (20, 200, 2000), 10
HARM, TURNED_AWAY = 0.03, 0.05


def shuffled(column):
    return column.sample(frac=1, random_state=0).set_axis(column.index)


def recoded(column):
    names = column.value_counts().index
    return column.map(dict(zip(names, np.roll(names, 1), strict=True)))


MISHAPS = {
    "number": {
        "another unit": [lambda x: x / 2.54, lambda x: x / 1000, lambda x: x * 12],
        "one value": [lambda x: x * 0, lambda x: x * 0 - 999, lambda x: x * 0 + x.median()],
        "empty": [lambda x: x * np.nan],
        "shuffled or recoded": [shuffled, lambda x: -x],
    },
    "category": {
        "one value": [lambda x: x.where(x.isna(), x.mode()[0])],
        "empty": [lambda x: x.where(np.zeros(len(x), bool))],
        "renamed": [lambda x: x.str[::-1] + "?"],
        "shuffled or recoded": [shuffled, recoded],
    },
}
KINDS = list(dict.fromkeys(kind for of_type in MISHAPS.values() for kind in of_type))


def splits(name, data, rng):
    yield group_folds(data.group_codes, 3, rng)[0]
    if name in ("air-quality", "advisories"):
        days = data.cases.ids.get_level_values(-1) if name == "air-quality" else _released(data)
        order = np.argsort(np.asarray(days), kind="stable")
        yield np.sort(order[: len(order) * 2 // 3]), np.sort(order[len(order) * 2 // 3 :])


def _released(data):
    days = data.cases.findings("flaw")["released"].groupby(data.cases.case_index("flaw")).first()
    return days.reindex(range(len(data)))


def trained(data):
    model = JointMOL("sparse-linear", scale=data.scale, random_state=0).fit(data.cases, data.y)
    usual = profile(model, data.cases, data.ranks, None)
    no_hashes = np.empty(0, np.uint64)
    facts = {"kinds": data.kinds, "conventions": {}, "needs": {}, "calibration": {}}
    return Bundle(model, data.spec, no_hashes, no_hashes, profile=usual, scored_files={}, **facts)


def outcome(bundle, batch):
    """The assessment with its doubts, or None if the batch is refused."""
    try:
        return grade(bundle, batch).assessment
    except MolError:
        return None


def sound_batches(new, rng):
    for size in (min(size, len(new)) for size in SIZES):
        for start in rng.integers(len(new) - size + 1, size=DRAWS):
            yield "at random", np.sort(rng.choice(len(new), size, replace=False))
            yield "adjacent", start + np.arange(size)
    for rank in np.unique(new.ranks):
        yield "picked", np.flatnonzero(new.ranks == rank)[:500]
    for view in new.cases.views:
        yield "picked", np.unique(new.cases.case_index(view))[:500]
    view_of = {name: view for view in new.cases.views[::-1] for name in new.cases.findings(view)}
    for column, view in view_of.items():
        if new.kinds[column] in MISHAPS:
            values = new.cases.findings(view)[column]
            rows = values.reset_index(drop=True).dropna().sort_values(kind="stable").index
            for end in (rows[: len(rows) // 4], rows[len(rows) * 3 // 4 :]):
                yield "picked", np.unique(new.cases.case_index(view)[end])


def planted(batch, column, change, hit):
    """The batch with the change in these cases. A finding that loses its only value is gone."""
    cases = batch.cases
    for view in cases.views:
        table, case = cases.findings(view), cases.case_index(view)
        if column not in table or table[column].isna().all():
            continue
        values = table[column] if batch.kinds[column] == "number" else table[column].astype(object)
        values = values.mask(hit[case], change(values))
        if batch.kinds[column] == "category":
            values = values.astype("category")
        table = table.assign(**{column: values})
        cases = with_features(cases, view, table)
        filled = np.flatnonzero(table[batch.spec.views[view].features].notna().any(axis=1))
        if len(filled) < len(table) and batch.spec.views[view].features == [column]:
            findings = cases.by_view[view].take(filled, case[filled])
            cases = cases.with_views(cases.by_view | {view: findings})
    return replace(batch, cases=cases)


def broken_batches(batch, rng):
    for column, type_name in batch.kinds.items():
        for kind, changes in MISHAPS.get(type_name, {}).items():
            for change in changes:
                for share in (1 / 3, 1):
                    yield kind, planted(batch, column, change, rng.random(len(batch)) < share)


def counts(name, seed):
    example, folder = SPECS[name]
    spec = load_spec(ROOT / "examples" / f"{example}.yaml", Path(os.environ["MOL_DATA"], folder))
    data, rng, found = load_dataset(spec), np.random.default_rng(seed), Counter()
    data = data[data.scorable]
    for train, test in splits(name, data, rng):
        bundle, new = trained(data[train]), data[test]
        for way, rows in sound_batches(new, rng):
            result = outcome(bundle, new[rows])
            found[way] += 1
            found[f"{way} lost"] += result is None or bool((result.ranks < 0).mean() >= TURNED_AWAY)
        batch = new[np.sort(rng.choice(len(new), min(500, len(new)), replace=False))]
        before = bundle.estimator.assess(batch.cases).ranks
        for kind, broken in broken_batches(batch, rng):
            ranks = bundle.estimator.assess(broken.cases).ranks
            lowered = (ranks < before) & (ranks >= 0)
            if lowered.mean() < HARM:
                continue
            found[kind] += 1
            if result := outcome(bundle, broken):
                doubted = np.any([np.zeros(len(batch)), *result.doubts.values()], axis=0)
                found[f"{kind} lost"] += bool((lowered & ~doubted).mean() >= HARM)
    return found


def rows(names, seeds):
    for name in names:
        with collected_warnings():
            found = pd.DataFrame([kept(("checks", name, s), counts, name, s) for s in seeds]).sum()
        yield (
            name,
            *(
                f"{found.get(f'{what} lost', 0):.0f} of {found[what]:.0f}" if what in found else ""
                for what in ("at random", "adjacent", "picked", *KINDS)
            ),
        )


if __name__ == "__main__":
    header = [f"Turned away: {way}" for way in ("at random", "adjacent", "picked")]
    header += [f"Silent: {kind}" for kind in KINDS]
    print_table(["Data", *header], rows(*arguments(__doc__, SETS, 2)))
