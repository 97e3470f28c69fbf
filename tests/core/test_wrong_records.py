"""The chances that single records are wrong. The data is simulated."""

import numpy as np
import pytest

from molcore.evaluation import chances_of_wrong

N_GRADES = 4


@pytest.mark.parametrize("share", [0.0, 0.2])
def test_the_chances_of_wrong_records_are_calibrated(share):
    rng = np.random.default_rng(0)
    proba = rng.dirichlet(np.full(N_GRADES, 0.2), 20_000)
    truth = rng.multinomial(1, proba).argmax(axis=1)
    is_drawn = rng.random(len(truth)) < share
    recorded = np.where(is_drawn, rng.integers(N_GRADES, size=len(truth)), truth)
    chances = chances_of_wrong(proba[np.arange(len(truth)), recorded], N_GRADES)
    is_wrong = recorded != truth
    assert chances.mean() == pytest.approx(is_wrong.mean(), abs=0.005)
    first = np.argsort(-chances)[:2_000]
    assert chances[first].mean() == pytest.approx(is_wrong[first].mean(), abs=0.03)
