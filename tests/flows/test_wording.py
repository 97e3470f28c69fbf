"""The sentence beside a chart says what the chart shows."""

import re

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from molcore_flows._report.wording import described, percent


def words(chances, labels=None, shape="curve", strength=0):
    labels = labels or list(map(str, range(len(chances))))
    rows = {"feature": "a", "shape": shape, "value": labels, "label": labels, "chance": chances}
    return described(pd.DataFrame(rows).assign(title="a", strength=strength), {})[0]["words"]


@pytest.mark.parametrize(
    ("first_chance", "expected"),
    [(0.05, "The model keeps this direction: "), (0.96, "as a code. Apart from that, ")],
)
def test_a_direction_is_not_claimed_of_a_sentinel_that_goes_against_it(first_chance, expected):
    rows = pd.DataFrame({"value": [-999, 20, 70, None], "chance": [first_chance, 0.1, 0.3, 0]})
    rows = rows.assign(feature="a", title="a", shape="curve", label="", strength=1)
    assert described(rows, {"a": "up"})[0]["direction"].endswith(f"{expected}more is never milder.")


@pytest.mark.parametrize(
    ("chances", "expected"),
    [
        ([0.1, 0.101, 0.1, 0.96, 0.96], "rises from 10% at 2 to 96% at 3."),
        ([1, 0.1, 0.2, 0.4], "falls from 100% at 0 to 10% at 1, then rises to 40% at 3."),
        ([0.1, 0.1, 0.9, 0.11, 0.1], "rises from 10% at 1 to 90% at 2, then falls to 11% at 3."),
        ([0.135, 0.13, 0.138, 0.132, 0.142], "rises from 13% at 1 to 14% at 2."),
    ],
)
def test_a_curve_is_told_by_its_rises_and_falls(chances, expected):
    assert words(chances) == f"The chance {expected}"


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=2, max_size=9))
def test_every_figure_is_a_point_of_the_curve_and_the_peak_is_named(chances):
    told = words(chances)
    if told is None:
        assert max(chances) - min(chances) <= 0.05
        return
    assert percent(max(chances)) in told
    points = re.findall(r"([\d.]+%) at (\d)", told)
    assert [figure for figure, _ in points] == [percent(chances[int(at)]) for _, at in points]
    assert [at for _, at in points] == sorted({at for _, at in points})


def test_a_label_from_right_to_left_does_not_take_its_figure_along():
    told = words([0.9, 0.1], ["شرخ", "dry"], "bars")
    assert told == "The chance is highest with \u2068شرخ\u2069 (90%) and lowest with dry (10%)."


def test_a_picture_that_sets_the_grade_is_not_said_to_do_nothing():
    assert "by about 31 percentage points" in words([0.3], ["(any)"], "bars", strength=0.31)
    assert words([0.3], ["(any)"], "bars", strength=0.001) is None
