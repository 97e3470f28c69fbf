"""Columns that are encoded together get the numbers that each would alone."""

import numpy as np
import pandas as pd
import pytest

from molcore._encoding.view import FEW_FINDINGS, ViewEncoder
from molcore.columns import Encoded
from molcore.errors import collected_warnings


def findings(n, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "shape": rng.choice(["round flat", "round", "flat", None], n),
            "plain": rng.normal(size=n),
            "never": pd.Categorical([None] * n, ["x"]),
            "skewed": np.exp(3 * rng.normal(size=n)),
            "colour": pd.Categorical(rng.choice(["red", "blue"], n), ["grey", "red", "blue"]),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=n), "D"),
            "marked": np.where(rng.random(n) < 0.1, -999, rng.normal(size=n)),
            "size": rng.choice(["s", "m"], n),
            "gaps": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
            "constant": 3.0,
        }
    )


@pytest.fixture(scope="module")
def encoder():
    return ViewEncoder.fit_encode("v", findings(400, 0), {}, {}, np.arange(400))[0]


@pytest.mark.parametrize("seed", range(5))
def test_columns_are_encoded_and_doubted_as_they_would_be_one_by_one(encoder, seed):
    table = findings(FEW_FINDINGS + 1, seed + 1)
    table.loc[0, ["plain", "constant", "size"]] = 1e300, np.nan, "xl"
    table.loc[1, ["plain", "skewed"]] = np.nan, -1e9

    parts = [kind.encode(kind.values(table[name])) for name, kind in encoder.types.items()]
    expected, X = Encoded.side_by_side(parts, len(table), float), encoder.encode(table)
    assert np.array_equal(X.numbers, expected.numbers, equal_nan=True)
    assert np.array_equal(X.indicators.toarray(), expected.indicators.toarray())
    assert X.blocks == expected.blocks

    with collected_warnings():
        doubts = encoder.check(table)
        for row in range(4):
            alone = encoder.check(table.iloc[[row]])
            assert set(alone) == {reason for reason, rows in doubts.items() if rows[row]}
    assert {"out-of-range:plain", "column-empty:plain", "new-category:size"} <= set(doubts)
