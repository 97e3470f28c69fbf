"""The ranked probability score of joint and blend on real records, beside the flat model's."""

import numpy as np
from harness import RECORDS, arguments, fitted, folds_of, kept, print_table

import molcore
from molcore.errors import collected_warnings
from molcore.internal import finding_ranks

METHODS = {"flat": "FlatModel", "joint": "BlendedMOL"}


def rps(result, test):
    not_above = test.ranks[:, None] <= test.scale
    return ((result.proba.cumsum(axis=1) - not_above) ** 2).sum(axis=1).mean()


def scores(name, method, seed, fold):
    train, test = folds_of(name, 3, seed)[fold]
    model = getattr(molcore, METHODS[method])(scale=train.scale, random_state=seed)
    with collected_warnings():
        fitted(train, model)
        result = whole = model.assess(test.cases)
        if method == "joint":  # the joint part of a blend is what the method joint fits
            model.joint_share_ = 1.0
            result = model.assess(test.cases)
    truth = finding_ranks(test.cases, result.scale)
    errors = [
        np.abs(grades.ranks - truth[v])[truth[v] >= 0] for v, grades in result.by_view.items()
    ]
    errors = np.concatenate([[], *errors])
    return {
        "rps": rps(result, test),
        "blend": rps(whole, test),
        "mae": np.abs(result.ranks - test.ranks).mean(),
        "findings": errors.mean() if len(errors) else np.nan,
    }


def mean(name, method, seeds):
    runs = [
        kept(("real", name, method, s, f), scores, name, method, s, f)
        for s in seeds
        for f in range(3)
    ]
    return {key: float(np.mean([run[key] for run in runs])) for key in runs[0]}


def rows(names, seeds):
    shares = []
    for name in names:
        flat, joint = (mean(name, method, seeds) for method in METHODS)
        shares.append([joint["rps"] / flat["rps"], joint["blend"] / flat["rps"]])
        findings = "" if np.isnan(joint["findings"]) else joint["findings"]
        yield name, flat["rps"], *shares[-1], flat["mae"], joint["mae"], findings
    yield "Geometric mean", "", *np.exp(np.log(shares).mean(axis=0)).tolist(), "", "", ""


if __name__ == "__main__":
    header = ["Data", "Flat RPS", "Joint / flat", "Blend / flat", "Flat MAE", "Joint MAE"]
    print_table([*header, "Joint, MAE of findings"], rows(*arguments(__doc__, RECORDS, 1)))
