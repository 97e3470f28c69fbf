"""What a careful data scientist would build without this package: a tuned model of whole cases.

The findings are pooled into a row for each case. For each threshold, LightGBM stops early and a
logistic regression chooses its penalty on a quarter of the groups, which also weighs the two.
Both are then fitted again on all cases.
"""

import lightgbm as lgb
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer

from molcore.internal import group_split

PENALTIES = 0.03, 0.1, 0.3, 1, 3, 10
TREE_WEIGHTS = np.linspace(0, 1, 5)
TREE_COLUMNS = 2_000
TREES = {
    "objective": "binary",
    "learning_rate": 0.05,
    "num_leaves": 12,
    "min_data_in_leaf": 10,
    "feature_fraction": 0.4,
    "max_bin": 63,
    "num_threads": 1,
    "verbose": -1,
}


def chances_above(data, train, test):
    """P(grade > k) for the cases at `test`, from those at `train`."""
    parts = [pooled(data.cases, view, train) for view in data.cases.views]
    numbers = np.hstack([part[0] for part in parts])
    marks = sparse.hstack([part[1] for part in parts], format="csr")

    commonest = np.argsort(-(marks[train] != 0).sum(axis=0))[:TREE_COLUMNS]
    for_trees = np.hstack([numbers, marks[:, commonest].toarray()], dtype=np.float32)
    scaler = QuantileTransformer(output_distribution="normal").fit(numbers[train])
    scores = np.nan_to_num(scaler.transform(numbers)).clip(-3, 3)
    for_line = sparse.hstack([scores * min(1, 30 / scores.shape[1]) ** 0.5, marks], format="csr")

    fit, check = group_split(data.group_codes[train], 0.25, np.random.default_rng(0))
    by_threshold = [
        blended(for_trees, for_line, data.own_low > k, train[fit], train[check], test)
        for k in range(len(data.scale) - 1)
    ]
    return np.minimum.accumulate(np.column_stack(by_threshold), axis=1)


def pooled(cases, view, train):
    """Each case's count and summaries of numbers, and its largest of each word or category."""
    table, owner = cases.findings(view), cases.case_index(view)
    in_time = table.select_dtypes(["datetime", "datetimetz", "timedelta"])
    table = table.assign(**{name: in_time[name].rank() for name in in_time})
    numeric = table.select_dtypes("number")
    summaries = ["max"] if len(set(owner)) == len(owner) else ["min", "mean", "max"]
    numbers = [np.log1p(np.bincount(owner, minlength=len(cases)))]
    for summary in summaries:
        by_case = numeric.astype(float).groupby(owner).agg(summary)
        numbers.append(by_case.reindex(range(len(cases))).to_numpy())

    labels = table.drop(columns=numeric.columns).astype("str").fillna("")
    if labels.columns.empty:
        return np.column_stack(numbers), sparse.csr_array((len(cases), 0))
    steps = [
        (TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True), name)
        if cases.types.get(name) == "text"
        else (OneHotEncoder(handle_unknown="ignore"), [name])
        for name in labels
    ]
    encoder = make_column_transformer(*steps).fit(labels[np.isin(owner, train)])
    entries = sparse.coo_array(encoder.transform(labels))
    cells = pd.DataFrame({"case": owner[entries.row], "column": entries.col, "value": entries.data})
    cells = cells.groupby(["case", "column"], as_index=False).max()
    places = cells["case"].to_numpy(np.int32), cells["column"].to_numpy(np.int32)
    marks = sparse.csr_array((cells["value"], places), shape=(len(cases), entries.shape[1]))
    return np.column_stack(numbers), marks


def blended(for_trees, for_line, y, fit, check, test):
    """The chance of `y` at the positions `test`. The settings are chosen on `check`."""

    def line(penalty, rows, at):
        model = LogisticRegression(C=penalty, max_iter=300).fit(for_line[rows], y[rows])
        return model.predict_proba(for_line[at])[:, 1]

    def table(rows):
        return lgb.Dataset(for_trees[rows], y[rows])

    stopping = [lgb.early_stopping(30, verbose=False)]
    trees = lgb.train(TREES, table(fit), 600, valid_sets=[table(check)], callbacks=stopping)
    by_trees = trees.predict(for_trees[check], num_threads=1)
    errors = {}
    for penalty in PENALTIES:
        by_line = line(penalty, fit, check)
        for weight in TREE_WEIGHTS:
            chances = weight * by_trees + (1 - weight) * by_line
            errors[penalty, weight] = np.mean((chances - y[check]) ** 2)
    penalty, weight = min(errors, key=errors.get)

    both = np.union1d(fit, check)
    trees = lgb.train(TREES, table(both), max(trees.best_iteration, 1))
    by_trees = trees.predict(for_trees[test], num_threads=1)
    return weight * by_trees + (1 - weight) * line(penalty, both, test)
