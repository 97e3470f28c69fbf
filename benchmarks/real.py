"""The ranked probability score of the default method on real records, beside the flat model's."""

import numpy as np
from harness import RECORDS, arguments, folds_of, kept, print_table
from sklearn.metrics import roc_auc_score

from molcore import FlatModel, JointMOL
from molcore.errors import collected_warnings
from molcore.internal import finding_ranks, sample
from molcore.metrics import rps

MODELS = {"flat": FlatModel(), "joint": JointMOL(), "context": JointMOL(context=True)}
FEW_CASES = 200
WRONG_SHARE = 0.1


def scores(name, method, change, seed, fold):
    """`change` is "few" to train on few cases, or "wrong" to draw some grades at random."""
    train, test = folds_of(name, 3, seed)[fold]
    rng = np.random.default_rng([seed, fold])
    if change == "few":
        train = train[sample(len(train), FEW_CASES, rng)]
    y = train.own_low
    if change == "wrong":
        y = np.where(rng.random(len(y)) < WRONG_SHARE, rng.choice(train.scale, len(y)), y)
    model = MODELS[method].set_params(scale=train.scale, random_state=seed)
    with collected_warnings():
        result = model.fit(train.training_cases, y).assess(test.cases)
    return {
        "rps": rps(test.own_low, result.proba, test.scale),
        "wrong share": getattr(model, "wrong_share_", np.nan),
        **scores_of_findings(result),
    }


def scores_of_findings(result):
    """Their MAE, and the AUC of their chances of being above a threshold, averaged over those."""
    known = finding_ranks(result.subject, result.scale)
    truth = np.concatenate([[], *(known[view] for view in result.by_view)])
    is_known = truth >= 0
    if not is_known.any():
        return {"mae": np.nan, "auc": np.nan}
    ranks = np.concatenate([grades.ranks for grades in result.by_view.values()])[is_known]
    proba = np.concatenate([grades.proba for grades in result.by_view.values()])[is_known]
    truth = truth[is_known]
    above = 1 - proba.cumsum(axis=1)
    thresholds = range(int(truth.min()), int(truth.max()))
    areas = [roc_auc_score(truth > k, above[:, k]) for k in thresholds]
    return {"mae": np.abs(ranks - truth).mean(), "auc": np.mean(areas)}


def mean(name, method, seeds, change=""):
    runs = [
        kept(("real", name, method, change, seed, fold), scores, name, method, change, seed, fold)
        for seed in seeds
        for fold in range(3)
    ]
    return {key: float(np.mean([run[key] for run in runs])) for key in runs[0]}


def rows(names, seeds):
    all_shares = []
    for name in names:
        flat, joint, context = (mean(name, method, seeds) for method in MODELS)
        few_flat, few_joint = (mean(name, method, seeds, "few") for method in ("flat", "joint"))
        shares = [
            joint["rps"] / flat["rps"],
            context["rps"] / flat["rps"],
            few_joint["rps"] / few_flat["rps"],
        ]
        all_shares.append(shares)
        of_findings = ["" if np.isnan(joint[key]) else joint[key] for key in ("mae", "auc")]
        yield name, flat["rps"], *shares, *of_findings
    yield "Geometric mean", "", *np.exp(np.log(all_shares).mean(axis=0)).tolist(), "", ""


def rows_with_wrong_grades(names, seeds):
    for name in names:
        clean = mean(name, "joint", seeds)
        flat, joint = (mean(name, method, seeds, "wrong") for method in ("flat", "joint"))
        yield (
            name,
            clean["rps"],
            joint["rps"],
            flat["rps"],
            clean["wrong share"],
            joint["wrong share"],
        )


if __name__ == "__main__":
    names, seeds = arguments(__doc__, RECORDS, 1)
    shares = ["Joint / flat", "With context", f"With {FEW_CASES} cases"]
    print_table(["Data", "Flat RPS", *shares, "Findings' MAE", "Findings' AUC"], rows(names, seeds))
    header = [
        "Data",
        "Joint, as recorded",
        "Joint",
        "Flat",
        "Share found, as recorded",
        "Share found",
    ]
    spoilt = [name for name in names if name in ("food", "cbis-ddsm", "games")]
    print_table(header, rows_with_wrong_grades(spoilt, seeds))
