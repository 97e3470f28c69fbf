"""Curves and bars show where the severe cases are. The model's own predictions are the oracle."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

from molcore import Assessment, Capabilities, Cases
from molcore.inspection import axis_tops, feature_effects, plot_effects
from molcore.inspection._grid import curve_points

N = 2_000
RNG = np.random.default_rng(0)
EVEN, OTHER = RNG.random((2, N))
RARE = np.arange(N) % 125 == 0
DAYS = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta((EVEN * 1_500).astype(int), "D"))
TAGS = [tuple(f"t{tag}" for tag in set(RNG.integers(30, size=3))) for _ in range(N)]


class Rule:
    """Cases are nearly sure to be severe where a test of `a` holds, and otherwise go by `b`."""

    classes_ = np.array([0, 1])
    capabilities = Capabilities()

    def __init__(self, is_severe):
        self.is_severe = is_severe

    def chances(self, table):
        return np.where(self.is_severe(table["a"]), 0.96, 0.9 * table["b"] ** 8)

    def assess(self, cases):
        chance = self.chances(cases.findings("v"))
        proba = np.column_stack([1 - chance, chance])
        return Assessment(cases, self.classes_, proba.argmax(axis=1), proba, {})


def effects_of(values, is_severe, **keywords):
    table = pd.DataFrame({"a": values, "b": OTHER})
    effects = feature_effects(
        Rule(is_severe), Cases.from_wide(table, {"v": ["a", "b"]}, **keywords)
    )
    return table, effects[effects["feature"] == "a"]


KINDS = {
    "mostly zero": (RARE * (1 + EVEN), lambda a: a > 0),
    "rare high": (EVEN + 50 * RARE, lambda a: a > 20),
    "the lowest": (EVEN, lambda a: a < 0.008),
    "narrow band": (EVEN, lambda a: a.between(0.62, 0.63)),
    "sentinel": (np.where(RARE, -999_999, EVEN), lambda a: a == -999_999),
    "sentinel within": (np.where(RARE, 0.123, EVEN), lambda a: a == 0.123),
    "single precision": (np.where(RARE, 0.7, EVEN).astype("f4"), lambda a: a == np.float32(0.7)),
    "largest whole": (np.where(RARE, 2**63 - 1, (EVEN * 99).astype(int)), lambda a: a > 100),
    "heavy tail": (1 / EVEN**2, lambda a: a > 10_000),
    "top speed": (np.where(RARE, 110, 10 * (EVEN * 10).astype(int)), lambda a: a == 110),
    "no date": (DAYS.mask(RARE, pd.Timestamp("1900-01-01")), lambda a: a.dt.year == 1900),
    "one month": (DAYS, lambda a: a.between("2021-03-01", "2021-03-31")),
    "at night": (pd.to_timedelta(EVEN * 24, "h"), lambda a: a.dt.seconds.between(11_000, 12_500)),
    "rare category": (np.where(RARE, "lava", (EVEN * 45).astype(int)), lambda a: a == "lava"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_rare_cause_is_shown_with_the_models_own_chance(kind):
    values, is_severe = KINDS[kind]
    table, rows = effects_of(values, is_severe)
    assert rows["chance"].max() == pytest.approx(0.96)
    assert rows["chance"].min() < 0.15
    assert rows["cases"].min() >= 10
    for row in rows.itertuples():
        everyone = table.assign(a=pd.Series([row.value] * N, dtype=table["a"].dtype))
        assert row.chance == pytest.approx(Rule(is_severe).chances(everyone).mean(), abs=0.01)


def test_a_sentinel_is_named_as_it_is_written():
    for kind, label in (("sentinel", "-999999"), ("single precision", "0.7")):
        rows = effects_of(*KINDS[kind])[1]
        assert rows.loc[rows["chance"] > 0.9, "label"].tolist() == [label]


def test_the_curve_is_low_right_beside_each_of_two_bands():
    rows = effects_of(EVEN, lambda a: a.between(0.3, 0.32) | a.between(0.8, 0.83))[1]
    drawn = np.interp(
        [0.285, 0.31, 0.335, 0.785, 0.815, 0.845], *rows[["value", "chance"]].to_numpy(float).T
    )
    assert drawn.round().tolist() == [0, 1, 0, 0, 1, 0]


@pytest.mark.parametrize("kind", ["tags", "text"])
def test_a_rare_tag_or_word_is_listed_and_the_others_are_level(kind):
    cells = [(*tags, "fire") if rare else tags for tags, rare in zip(TAGS, RARE, strict=True)]
    cells = cells if kind == "tags" else list(map(" ".join, cells))
    rows = effects_of(cells, lambda a: a.map(lambda cell: "fire" in cell), types={"a": kind})[1]
    chances = rows.set_index("value")["chance"]
    assert chances.pop("fire") == pytest.approx(0.96, abs=0.04)
    assert chances.between(0.05, 0.22).all()
    assert rows["strength"].iloc[0] > 0.05


@pytest.mark.parametrize(
    ("holders", "groups"),
    [(np.arange(N) < 9, None), (np.arange(N) < 40, np.arange(N) // 20)],
    ids=["nine cases", "two groups"],
)
def test_a_severe_value_of_few_is_not_shown(holders, groups):
    numbers = effects_of(np.where(holders, 4711, EVEN), lambda a: a > 1, groups=groups)[1]
    assert numbers["value"].max() < 1
    names = np.where(holders, "Ada", (EVEN * 45).astype(int))
    tags = [(name,) for name in names]
    for cells in (names, tags):
        rows = effects_of(cells, lambda a: a.map(lambda cell: "Ada" in cell), groups=groups)[1]
        assert "Ada" not in rows["value"].tolist()


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 400), st.integers(1, 5), st.sampled_from([0, 1, 9]))
def test_points_rise_and_each_is_shared_or_round_among_enough_cases(seed, n, per_case, digits):
    rng = np.random.default_rng(seed)
    numbers = np.where(rng.random(n) < rng.random(), 0, rng.standard_cauchy(n)).round(digits)
    values = pd.Series(numbers, np.arange(n) // per_case)
    chances = (np.abs(numbers - rng.choice(numbers)) < rng.random()).astype(float)
    points = curve_points(values, chances, np.arange(n) // 4)
    if len(points) < 2:  # which makes no curve
        return
    assert list(points) == sorted(points)
    for point, n_cases in points.items():
        below, above = (values.index[side].nunique() for side in (values <= point, values >= point))
        assert min(below, above, n_cases) >= 10
        assert digits < 9 or point == 0 or point not in numbers


@pytest.mark.parametrize("kind", ["sentinel", "heavy tail", "no date"])
def test_far_values_do_not_squash_the_others(kind):
    rows = effects_of(*KINDS[kind])[1]
    axes = Figure().add_subplot()
    plot_effects(rows, "a", axes)
    to_axes = axes.transData + axes.transAxes.inverted()
    across = to_axes.transform(axes.lines[0].get_xydata())[:, 0]
    assert np.diff(across).min() > 0.03
    assert 0 < across[0] < across[-1] < 1
    assert rows["label"][rows["chance"].idxmax()] in [t.get_text() for t in axes.get_xticklabels()]


def test_one_very_severe_value_does_not_flatten_the_other_features():
    chances = {"a": [0.01, 0.96], "b": [0.01, 0.02], "c": [0.01, 0.011]}
    effects = pd.Series(chances, name="chance").explode().astype(float).rename_axis("feature")
    tops = axis_tops(effects.reset_index())
    assert tops["a"] == 0.96
    assert tops["b"] == tops["c"] < 0.05
