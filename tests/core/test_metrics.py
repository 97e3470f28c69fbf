import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from molcore import MolError
from molcore.metrics import Loss, amae, mae, mse, oci


def pairs(matrix):
    cells = [(r, c) for (r, c), n in np.ndenumerate(matrix) for _ in range(n)]
    return [list(side) for side in zip(*cells, strict=True)]


@pytest.mark.parametrize(
    ("top", "low_beta", "default_beta"),
    [
        ([[0, 4, 0, 0], [0, 0, 6, 0]], 895 / 1794, 375 / 598),
        ([[0, 0, 4, 0], [0, 0, 6, 0]], 427 / 702, 61 / 78),
        ([[0, 4, 0, 0], [6, 0, 0, 0]], 387 / 598, 433 / 598),
    ],
)
def test_oci_of_known_matrices(top, low_beta, default_beta):
    truth, predicted = pairs([*top, [0, 0, 0, 0], [0, 0, 0, 3]])
    assert oci(truth, predicted, range(4), beta=0.25) == pytest.approx(low_beta)
    assert oci(truth, predicted, range(4)) == pytest.approx(default_beta)


@given(st.lists(st.integers(0, 5), min_size=9, max_size=9).filter(any))
def test_oci_is_the_minimum_over_all_paths(counts):
    n = np.reshape(counts, (3, 3))
    spread = n * np.abs(np.subtract(*np.indices((3, 3))))
    costs = []
    for length in (2, 3, 4):
        for steps in itertools.product([(0, 1), (1, 0), (1, 1)], repeat=length):
            path = tuple(np.cumsum([(0, 0), *steps], axis=0).T)
            if (path[0][-1], path[1][-1]) == (2, 2):
                benefit = n[path].sum() / (n.sum() + spread.sum())
                costs.append(1 - benefit + 0.75 / (2 * n.sum()) * spread[path].sum())
    assert oci(*pairs(n), range(3)) == pytest.approx(min(costs), abs=1e-12)


def test_amae_averages_over_the_grades_that_occur():
    assert amae([0, 0, 3, 3], [0, 3, 3, 3], scale=range(4)) == 0.75
    assert amae([0, 0, 0, 1], [0, 0, 0, 0], scale=range(4)) == 0.5


def test_distances_are_in_ranks_of_the_scale():
    scale = ["low", "medium", "high"]
    assert mae(["low", "low"], ["high", "low"], scale=scale) == 1
    assert mse([10, 10], [1000, 10], scale=[10, 100, 1000]) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["low"], ["high"]), "no order"),
        (([1], [9], [1, 2]), "not on the scale"),
        (([1, 2], [1, np.nan]), "missing"),
        (([1, 2], [1]), "Cannot score"),
    ],
)
def test_what_cannot_be_scored_is_refused(arguments, message):
    with pytest.raises(MolError, match=message):
        mae(*arguments)


def test_a_loss_with_negative_costs_is_refused():
    with pytest.raises(MolError, match="never negative"):
        Loss("signed", lambda y, k: y - k)([0], [1])


def test_misplaced_predictions_and_impossible_weights_are_refused():
    y = pd.Series([0, 1, 2])
    with pytest.raises(MolError, match="another order"):
        mae(y, y[::-1])
    for weights in ([1, -1, 1], [0, 0, 0], [1, 1]):
        with pytest.raises(MolError, match="sample_weight"):
            mae(y, y, sample_weight=weights)
