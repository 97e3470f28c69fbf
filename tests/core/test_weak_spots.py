"""Weak spots and totals, on simulated cases whose true chances are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from molcore import Assessment, Cases
from molcore._evaluation.breakdowns import by_values
from molcore._evaluation.scores import ScoredCases
from molcore._evaluation.totals import against_records, calibration_doubt
from molcore._evaluation.weak_spots import weak_spots
from molcore.evaluation import expected_totals

SCALE = np.array([0, 1])


def predictions(cases, risk, truth):
    result = Assessment(cases, SCALE, (risk > 0.5) * 1, np.column_stack([1 - risk, risk]), {})
    return ScoredCases(None, result, truth, 1)


def crashes(rng, n_severe, factor):
    """A fifth have only cars in them, and their severe ones are missed `factor` times as often."""
    n = 2 * n_severe
    only_cars, truth = rng.random(n) < 0.2, np.arange(n) % 2
    second = np.where(only_cars, "car", rng.choice(["bus", "bicycle", "truck", "van"], n))
    units = pd.DataFrame({"case": np.tile(np.arange(n), 2), "unit": [*["car"] * n, *second]})
    units["unit"] = units["unit"].where(units["unit"] == "car", "other")
    units = units.assign(
        age=rng.integers(18, 90, 2 * n), town=rng.integers(20, size=2 * n).astype(str)
    )
    missed = np.where(only_cars, factor, 1) * 0.1 / (0.8 + 0.2 * factor)
    risk = stats.norm.cdf(rng.normal(size=n) + np.where(truth, -stats.norm.ppf(missed), -1))
    return predictions(Cases.from_findings({"unit": units}, "case"), risk, truth)


@pytest.mark.parametrize(("factor", "least", "most"), [(3, 16, 20), (1, 0, 1)])
def test_a_planted_weak_spot_is_named_and_none_is_invented(factor, least, most):
    rng, columns = np.random.default_rng(0), ["unit", "age", "town"]
    runs = [
        weak_spots(crashes(rng, 2400, factor), crashes(rng, 600, factor), columns)
        for _ in range(20)
    ]
    assert least <= sum(map(bool, runs)) <= most
    assert all('no unit is "other"' in spots[0]["where"] for spots in runs if spots and factor > 1)


def sites(rng, n, spread, bias=0.0, size=20):
    groups, score = np.arange(n) // size, rng.normal(-1, 1, n)
    chance = stats.logistic.cdf(score + bias + spread * rng.normal(size=n)[groups])
    cases = Cases.from_wide(pd.DataFrame({"x": score}), {"v": ["x"]}, groups=groups)
    return predictions(cases, stats.logistic.cdf(score), 1 * (rng.random(n) < chance))


@pytest.mark.parametrize("spread", [0, 0.7])
def test_the_interval_of_a_total_covers_nine_in_ten(spread):
    rng, inside = np.random.default_rng(0), []
    for _ in range(150):
        doubt = calibration_doubt(sites(rng, 4000, spread), sites(rng, 1000, spread))
        new = sites(rng, 600, spread)
        total = expected_totals(new.result, doubt)["1"]
        inside.append(total["low"] <= new.truth.sum() <= total["high"])
    assert 0.85 <= np.mean(inside) <= 0.97


def test_totals_are_covered_though_a_model_knows_its_own_groups_and_few_are_held_out():
    rng, inside = np.random.default_rng(0), []
    for _ in range(150):  # the model has learned how its own sites fare, so they show no spread
        doubt = calibration_doubt(sites(rng, 1000, 0), sites(rng, 500, 0.7, size=100))
        new = sites(rng, 800, 0.7, size=100)
        nameless = Cases.from_wide(new.result.subject.findings("v"), {"v": ["x"]})
        for result in (new.result, replace(new.result, subject=nameless)):
            total = expected_totals(result, doubt)["1"]
            inside.append(total["low"] <= new.truth.sum() <= total["high"])
    assert 0.85 <= np.mean(inside[::2]) <= 0.97
    assert 0.85 <= np.mean(inside[1::2]) <= 0.97, "also where the batch does not name its groups"


def test_no_interval_is_promised_on_the_strength_of_one_group():
    rng = np.random.default_rng(0)
    doubt = calibration_doubt(sites(rng, 1000, 0.7), sites(rng, 300, 0.7, size=300))
    total = expected_totals(sites(rng, 100, 0.7).result, doubt)["1"]
    assert (total["expected"] > 0, total["low"], total["high"]) == (True, None, None)


def test_a_gap_in_the_totals_is_clear_only_if_chance_does_not_explain_it():
    rng = np.random.default_rng(0)
    fair, low = (against_records(sites(rng, 3000, 0, bias))[1] for bias in (0, 0.3))
    assert (fair["significant"], low["significant"], low["expected"] < low["recorded"]) == (
        False,
        True,
        True,
    )


def test_results_by_value_bin_cross_and_count_a_case_under_each_of_its_values():
    test = sites(np.random.default_rng(0), 600, 0)
    units = pd.Series(["car"] * 600 + ["bus"] * 200 + ["Ada's cart"], [*range(600), *range(201)])
    rows = {row["value"]: row for row in by_values(test, [units], records=False)}
    assert {name: row["cases"] for name, row in rows.items()} == {
        "bus": 200,
        "car": 600,
        "(all others)": 1,
    }
    assert rows["bus"]["missed"] == test.missed[:200].sum()
    crossed = by_values(test, [units[:800], pd.Series(np.arange(600.0))], records=True)
    assert (crossed[0]["value"], crossed[0]["cases"]) == ("bus & under 100", 100)
