"""The reader of trees gives what LightGBM does."""

import lightgbm as lgb
import numpy as np
import pytest

from molcore.columns import Encoded
from molcore.columns._encoded import indicator_rows
from molcore.joint import _forest
from molcore.joint._tree_model import TreeModel, compact_text, replicated

N_THRESHOLDS = 3


def findings(rng, n, n_numbers, n_indicators, empty):
    numbers = rng.integers(-40, 40, (n, n_numbers)) / 7
    numbers[rng.random(numbers.shape) < empty] = np.nan
    rows = [dict.fromkeys(np.flatnonzero(rng.random(n_indicators) < 0.2), 0.5) for _ in range(n)]
    return Encoded.of(numbers=numbers, indicators=indicator_rows(rows, n_indicators))


def model_of(X, indicators, rng, num_leaves):
    rows = replicated(X, indicators, N_THRESHOLDS)
    texts = [""]
    for seed, n_leaves in enumerate([num_leaves, 3]):
        y = np.nan_to_num(rows, nan=3) @ rng.normal(size=rows.shape[1])
        params = {"num_leaves": n_leaves, "min_data_in_leaf": 2, "seed": seed, "verbose": -1}
        booster = lgb.train(params, lgb.Dataset(rows, np.sin(y)), 12)
        texts.append(compact_text(booster, 12) if seed else booster.model_to_string())
    return TreeModel(rng.normal(size=(3, N_THRESHOLDS)), texts, indicators)


def by_lightgbm(model, X):
    rows = replicated(X, model.indicators, N_THRESHOLDS)
    scores = [
        lgb.Booster(model_str=text).predict(rows) if text else np.zeros(len(rows))
        for text in model.texts
    ]
    return np.reshape(scores, (3, len(X), N_THRESHOLDS)) + model.starts[:, None]


@pytest.mark.parametrize("num_leaves", [2, 16, 17, 300])
@pytest.mark.parametrize(
    ("n_numbers", "n_indicators", "empty"), [(4, 0, 0), (4, 0, 0.2), (0, 12, 0), (2, 12, 0.1)]
)
def test_trees_are_read_as_lightgbm_reads_them(
    num_leaves, n_numbers, n_indicators, empty, monkeypatch
):
    monkeypatch.setattr(_forest, "MOST_WORDS", 20)
    monkeypatch.setattr(_forest, "CACHED_WORDS", 3_000)
    rng = np.random.default_rng(num_leaves)
    training = findings(rng, 500, n_numbers, n_indicators, empty)
    model = model_of(training, np.arange(1, n_indicators, 2), rng, num_leaves)
    X = findings(rng, 200, n_numbers, n_indicators, empty=0.2)
    X.numbers[:3] = [[0], [1e6], [-1e6]]

    expected = by_lightgbm(model, X)
    logits = model.logits(X)
    assert np.allclose(logits, expected.mean(axis=0), rtol=0, atol=1e-12)
    assert np.allclose(model.variance(X), 2 * expected.var(axis=0), rtol=0, atol=1e-12)
    assert np.array_equal(model.logits(X[7:8]), logits[7:8])
    assert model.logits(X[:0]).shape == (0, N_THRESHOLDS)


def test_a_tree_with_no_split_adds_its_only_leaf():
    X = Encoded.of(numbers=np.zeros((2, 1)))
    rows = replicated(X, np.empty(0, int), N_THRESHOLDS)
    booster = lgb.train({"verbose": -1}, lgb.Dataset(rows, np.full(len(rows), 2.5)), 2)
    model = TreeModel(np.zeros((1, N_THRESHOLDS)), [booster.model_to_string()], np.empty(0, int))
    assert model.logits(X).tolist() == [[2.5] * N_THRESHOLDS] * 2
