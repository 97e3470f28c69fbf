"""Weak spots and totals, on simulated cases whose true chances are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.stats import fisher_exact

from molcore import Assessment, Cases
from molcore._evaluation.breakdowns import by_values
from molcore._evaluation.conditions import Condition, in_words
from molcore._evaluation.scores import ScoredCases
from molcore._evaluation.totals import against_records, calibration_doubt
from molcore._evaluation.weak_spots import _p_value, weak_spots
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
    units = pd.DataFrame({"case": np.tile(np.arange(n), 2), "type": [*["car"] * n, *second]})
    units["type"] = units["type"].where(units["type"] == "car", "other")
    units = units.assign(
        age=rng.integers(18, 90, 2 * n), town=rng.integers(20, size=2 * n).astype(str)
    )
    missed = np.where(only_cars, factor, 1) * 0.1 / (0.8 + 0.2 * factor)
    risk = stats.norm.cdf(rng.normal(size=n) + np.where(truth, -stats.norm.ppf(missed), -1))
    return predictions(Cases.from_findings({"unit": units}, "case"), risk, truth)


@pytest.mark.parametrize(("factor", "least", "most"), [(3, 16, 20), (1, 0, 1)])
def test_a_planted_weak_spot_is_named_and_none_is_invented(factor, least, most):
    rng, columns = np.random.default_rng(0), ["type", "age", "town"]
    runs = [
        weak_spots(crashes(rng, 2400, factor), crashes(rng, 600, factor), columns).spots
        for _ in range(20)
    ]
    assert least <= sum(map(bool, runs)) <= most
    assert all(
        'no unit has the type "other"' in spots[0]["where"]
        for spots in runs
        if spots and factor > 1
    )


def test_each_way_in_which_no_search_is_made_is_named():
    rng = np.random.default_rng(0)
    train, test = crashes(rng, 200, 1), crashes(rng, 100, 1)

    def with_risk(scored, risk):
        return predictions(scored.result.subject, np.full(len(scored.truth), risk), scored.truth)

    reasons = {
        "no test case is severe": (train, replace(test, truth=0 * test.truth), ["age"]),
        "no severe test case was missed": (train, with_risk(test, 0.9), ["age"]),
        "every severe test case was missed": (train, with_risk(test, 0.1), ["age"]),
        "not at hand": (None, test, ["age"]),
        "at least 20 severe training cases": (crashes(rng, 19, 1), test, ["age"]),
        "the same risk": (with_risk(train, 0.3), test, ["age"]),
        "no number, category or view": (train, test, []),
    }
    for words, arguments in reasons.items():
        outline = weak_spots(*arguments).outline()
        assert (outline["ran"], words in outline["why_not"]) == (False, True), words
    outline = weak_spots(train, test, ["age"]).outline()
    assert (outline["ran"], outline["features"], outline["features_left_out"]) == (True, 1, 2)


def planted(table, is_weak, rng, **declared):
    """Every other case is severe. Of those, the weak are mostly missed, and the others seldom."""
    truth = np.arange(len(table)) % 2
    risk = np.where(rng.random(len(table)) < np.where(is_weak, 0.7, 0.05), 0.2, 0.8)
    cases = Cases.from_wide(table, {"visit": list(table)})
    vars(cases).update(declared)
    return predictions(cases, risk + rng.normal(0, 0.01, len(table)), truth)


def test_the_overlap_of_spots_is_counted():
    rng = np.random.default_rng(0)
    tables = [pd.DataFrame(rng.random((2000, 2)) < 0.2, columns=["wet", "dark"]) for _ in range(2)]
    train, test = (planted(table, table["wet"] | table["dark"], rng) for table in tables)
    search = weak_spots(train, test, ["wet", "dark"])
    assert {spot["where"] for spot in search.spots} == {'wet is "True"', 'dark is "True"'}
    assert search.in_several == tables[1].all(axis=1).sum()
    in_either = (tables[1].any(axis=1) & test.missed).sum()
    assert sum(spot["further_missed"] for spot in search.spots) == in_either
    assert sum(spot["missed"] for spot in search.spots) > in_either


@pytest.mark.parametrize("written", [tuple, list, ";".join])
def test_tags_are_searched_and_texts_are_not(written):
    rng = np.random.default_rng(0)

    def visits():
        signs = pd.Series([("rust",), ("bend", "rust"), ("leak",), None]).sample(
            1000, replace=True, random_state=rng, ignore_index=True
        )
        is_bent = signs.map(lambda tags: "bend" in tags, na_action="ignore").eq(True)
        signs = signs.map(written, na_action="ignore")
        table = pd.DataFrame({"signs": signs, "note": np.where(is_bent, "bent", "straight")})
        return planted(table, is_bent, rng, types={"signs": "tags", "note": "text"})

    search = weak_spots(visits(), visits(), ["note", "signs"])
    assert [spot["where"] for spot in search.spots] == ['signs includes "bend"']
    assert search.features_left_out == 1


def test_a_mild_history_is_no_weak_spot_and_the_lack_of_any_is_one():
    rng = np.random.default_rng(0)
    declared = {
        "types": {"worst": "history", "count": "history"},
        "plain_names": {"worst": "worst earlier grade"},
    }

    def visits():
        worst = pd.Categorical(rng.choice(["low", "high", None], 3000))
        table = pd.DataFrame({"worst": worst, "count": rng.integers(9, size=3000) * 1.0})
        return planted(table, (table["worst"] != "high") | (table["count"] < 2), rng, **declared)

    search = weak_spots(visits(), visits(), ["worst", "count"])
    assert [spot["where"] for spot in search.spots] == ["there is no worst earlier grade"]


UNITS = pd.DataFrame(
    {
        "case": [0, 0, 1, 2, 2],
        "type": ["car", "bus", "car", "van", None],
        "age": [20, 70, 30, np.nan, 40],
        "road": ["open", "open", "divided", None, None],
        "lanes": [2, 2, 4, np.nan, np.nan],
        "day": pd.to_datetime(["2020-01-01"] * 2 + ["2021-01-01"] * 3),
        "signs": [("stop", "bend")] * 2 + [("bend",)] + [()] * 2,
    }
)


@pytest.mark.parametrize(
    ("condition", "passed", "positions", "failed"),
    [
        (("unit", "has"), "there is at least one unit", [0, 1, 2], "there is no unit"),
        (
            ("type", "is", ("car",)),
            'at least one unit has the type "car"',
            [0, 1],
            'no unit has the type "car"',
        ),
        (
            ("type", "empty"),
            "at least one unit has no type",
            [2],
            "every unit has its type filled in",
        ),
        (
            ("age", ">=", (50.0,)),
            "at least one unit's age is 50 or more",
            [0],
            "no unit's age is 50 or more",
        ),
        (("road", "is", ("open",), True), 'road is "open"', [0], 'road is anything but "open"'),
        (("road", "empty", (), True), "road is empty", [2, 3], "road is filled in"),
        (("lanes", "<", (3.0,), True), "lanes is under 3", [0], "lanes is 3 or more, or empty"),
        (
            ("day", ">=", (pd.Timestamp("2020-06-01"),), True),
            "day is 2020-06-01 or later",
            [1, 2],
            "day is before 2020-06-01 or empty",
        ),
        (
            ("signs", "includes", ("bend",), True),
            'signs includes "bend"',
            [0, 1],
            'signs does not include "bend"',
        ),
    ],
)
def test_a_condition_is_said_as_it_is_tested(condition, passed, positions, failed):
    cases = Cases.from_findings({"unit": UNITS}, "case", ids=range(4))  # the last has no unit
    some = Condition(*condition)
    none = replace(some, none=True)
    assert (some.words(cases), none.words(cases)) == (passed, failed)
    assert np.flatnonzero(some.holds(cases)).tolist() == positions
    assert (none.holds(cases) != some.holds(cases)).all()


def test_values_that_a_column_must_not_have_are_named_together():
    cases = Cases.from_findings({"road users": UNITS}, "case")
    no_bus, no_van = (Condition("type", "is", (value,), none=True) for value in ("bus", "van"))
    assert in_words([no_bus, Condition("road", "empty", of_case=True), no_van], cases) == (
        'no road users finding has the type "bus" or "van", and road is empty'
    )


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


@pytest.mark.parametrize("counts", [(24, 18, 90, 7), (5, 0, 9, 3), (4000, 900, 50_000, 10_000)])
def test_the_p_value_is_that_of_fishers_test(counts):
    severe, missed, other_severe, other_missed = counts
    spot = dict(zip(("severe", "missed", "other_severe", "other_missed"), counts, strict=True))
    table = [[missed, severe - missed], [other_missed, other_severe - other_missed]]
    assert _p_value(spot, 1) == pytest.approx(fisher_exact(table, alternative="greater").pvalue)
