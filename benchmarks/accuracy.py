"""Test MAE of JointMOL with default settings, on simulated data, bridges and bags."""

from dataclasses import replace

import numpy as np
from harness import arguments, fitted, kept, of_simulated, print_table, real_data, timed

from molcore import BlendedMOL, Cases, FlatModel, JointMOL
from molcore.datasets import SYNTHETIC_SETS, make_synthetic
from molcore.errors import collected_warnings
from molcore.internal import group_folds

TEST_CASES = 20_000
REAL_SEEDS = {"bridges": 1, "musk1": 5, "musk2": 5, "elephant": 2}


def simulated(name, single_view, seed, turned):
    data = make_synthetic(name, single_view=single_view, random_state=seed)
    train = of_simulated(data)[np.arange(len(data.y) // 2)]
    test = make_synthetic(name, TEST_CASES, single_view=single_view, random_state=10_000 + seed)
    cases = test.cases
    if turned:
        train, cases = replace(train, cases=rotated(train.cases)), rotated(cases)
    models = {
        "joint": JointMOL(scale=data.scale),
    }
    if not turned:
        models |= {"blend": BlendedMOL(scale=data.scale), "flat": FlatModel(scale=data.scale)}
    fits = {
        key: fitted(train, model.set_params(random_state=seed)) for key, model in models.items()
    }
    return {"floor": test.bayes_floor, **{k: -m.score(cases, test.y) for k, m in fits.items()}}


def rotated(cases):
    """The same problem in other coordinates, where the truth is no longer a few terms."""
    rng, tables = np.random.default_rng(0), {}
    for view in cases.views:
        table = cases.findings(view)
        turn = np.linalg.qr(rng.normal(size=(table.shape[1],) * 2))[0]
        tables[view] = (table @ turn).assign(case=cases.case_index(view))
    return Cases.from_findings(tables, "case", np.arange(len(cases)))


def real(name, method, seed, fold):
    """One of five folds, by group, with the grades of findings hidden from training."""
    data = real_data(name)
    train, test = (
        data[rows] for rows in group_folds(data.group_codes, 5, np.random.default_rng(seed))[fold]
    )
    train = replace(train, cases=train.cases.with_finding_grades(None))
    model = {"joint": JointMOL, "flat": FlatModel}[method](scale=data.scale, random_state=seed)
    with collected_warnings():
        seconds, _ = timed(fitted, train, model)
        errors = {"cases": np.abs(model.predict(test.cases) - test.ranks), "findings": np.empty(0)}
        for view in test.cases.views if method == "joint" else ():
            if (truth := test.cases.finding_grades(view)) is not None:
                grades = (
                    model.assess(test.cases).findings.query("view == @view")["grade"].to_numpy()
                )
                errors["findings"] = np.append(
                    errors["findings"], np.abs(grades - truth.to_numpy())
                )
    return {"seconds": seconds, **{k: [float(e.sum()), len(e)] for k, e in errors.items()}}


def simulated_rows(names, seeds):
    for name in names:
        for share in (0.1, 0.4):
            plain, turned = (
                [kept(("accuracy", name, share, s, t), simulated, name, share, s, t) for s in seeds]
                for t in (False, True)
            )
            floor, joint, blend, flat = (
                np.mean([r[key] for r in plain]) for key in ("floor", "joint", "blend", "flat")
            )
            yield (
                name,
                f"{share:.0%}",
                floor,
                joint,
                f"{joint / floor:.2f}",
                np.mean([r["joint"] for r in turned]),
                blend,
                flat,
            )


def real_rows(names, seeds):
    for name in names:
        some = seeds[: REAL_SEEDS.get(name)]
        joint, flat = (
            [kept(("accuracy", name, m, s, f), real, name, m, s, f) for s in some for f in range(5)]
            for m in ("joint", "flat")
        )
        yield (
            name,
            f"{len(real_data(name)):,}",
            len(some),
            pooled(joint, "cases"),
            pooled(flat, "cases"),
            pooled(joint, "findings"),
        )


def pooled(results, what):
    total, count = np.sum([result[what] for result in results], axis=0)
    return float(total / count) if count else ""


if __name__ == "__main__":
    names, seeds = arguments(__doc__, [*SYNTHETIC_SETS, *REAL_SEEDS], seeds=10)
    header = [
        "Set",
        "Single-view",
        "Floor",
        "Joint",
        "Joint / floor",
        "Joint, rotated",
        "Blend",
        "Flat",
    ]
    print_table(header, simulated_rows([n for n in names if n in SYNTHETIC_SETS], seeds))
    header = ["Data", "Cases", "Repeats", "Joint", "Flat", "Joint, findings"]
    print_table(header, real_rows([n for n in names if n not in SYNTHETIC_SETS], seeds))
