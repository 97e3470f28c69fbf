"""The lines of a points table, on simulated findings."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from molcore import Cases, MolError, PointsMOL
from molcore._methods.points_lines import Line
from molcore.internal import plain


def findings(seed, n_cases=400):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(0, 100, (2 * n_cases, 3)).round(), columns=["x", "y", "z"])
    table["y"] = (0.7 * table["x"] + 0.3 * table["y"]).round()  # so that weights change sign
    return rng, table.assign(case=np.arange(2 * n_cases) // 2)


def fitted(table, severity, groups=None, **settings):
    y = pd.Series(np.digitize(severity, [0.6, 1.1])).groupby(table["case"]).max()
    cases = Cases.from_findings({"v": table}, "case", groups=groups)
    return PointsMOL(scale=[0, 1, 2], random_state=0, **settings).fit(cases, y)


def slopes(model, column):
    lines = model.table().query("column == @column and test != 'empty'")
    return set(np.sign(lines["points"]) * np.where(lines["test"] == "<", -1, 1))


@pytest.mark.parametrize("seed", range(6))
def test_a_declared_direction_holds_whatever_the_data_says(seed):
    rng, table = findings(seed)
    waves = np.sin(table[["x", "y", "z"]] / rng.uniform(8, 30, 3) + rng.uniform(0, 6, 3))
    severity = waves.sum(axis=1) + rng.normal(0, 0.2, len(table))
    table.loc[rng.random(len(table)) < 0.1, "x"] = np.nan
    directions = dict(zip("xyz", rng.choice(["up", "down"], 3).tolist(), strict=True))
    model = fitted(table, severity, directions=directions)

    assert len(model.lines_) > 1
    before = model.assess(Cases.from_findings({"v": table}, "case"))
    for column, direction in directions.items():
        step = rng.exponential(20, len(table)) * (1 if direction == "up" else -1)
        worse = table.assign(**{column: (table[column] + step).clip(0, 100)})
        after = model.assess(Cases.from_findings({"v": worse}, "case"))
        assert (after.ranks >= before.ranks).all()
        assert (after.proba.cumsum(axis=1) <= before.proba.cumsum(axis=1) + 1e-9).all()


def test_a_clear_turn_is_kept_unless_a_direction_forbids_it():
    rng, table = findings(0)
    severity = (table["z"] - 50).abs() / 35 + rng.normal(0, 0.1, len(table))
    assert slopes(fitted(table, severity), "z") == {-1, 1}
    assert slopes(fitted(table, severity, directions={"z": "up"}), "z") == {1}


def test_a_turn_that_only_one_group_shows_is_left_out_unless_any_shape_is_allowed():
    rng, table = findings(0)
    site = np.arange(400) % 10
    in_odd_site = site[table["case"]] == 0
    severity = table["z"] / 70 + rng.normal(0, 0.1, len(table))
    table.loc[in_odd_site, "z"] += 100
    severity[in_odd_site] = 0
    assert slopes(fitted(table, severity, site), "z") == {1}
    assert slopes(fitted(table, severity, site, directions={"z": "none"}), "z") == {-1, 1}


def test_a_direction_that_a_table_cannot_keep_is_refused():
    _, table = findings(0, n_cases=30)
    with pytest.raises(MolError, match="Only a number"):
        fitted(table.assign(kind="a"), table["x"] / 50, directions={"kind": "up"})


def of_one_column(cells, kind=None):
    types = {"x": kind} if kind else None
    return Cases.from_wide(pd.DataFrame({"x": cells}), {"v": ["x"]}, types=types)


TENTHS = np.arange(330) % 11 / 10
NARROW = {
    "float32": pd.Series(TENTHS, dtype="float32"),
    "float16": pd.Series(TENTHS, dtype="float16"),
    "nullable": pd.Series(TENTHS, dtype="Float32"),
    "arrow": pd.Series(TENTHS, dtype="float[pyarrow]"),
    "categorical": pd.Series(TENTHS, dtype="float32").astype("category"),
    "objects": pd.Series(list(TENTHS.astype("float32")), dtype=object),
}


@pytest.mark.parametrize("kind", ["number", "category"])
def test_a_narrow_float_passes_the_lines_that_its_decimal_does(kind):
    y = TENTHS >= 0.7
    model = PointsMOL(lines=1).fit(of_one_column(TENTHS, kind), y)
    assert "0.7" in model.table()["words"][0]
    for name, cells in NARROW.items():
        assert (model.predict(of_one_column(cells, kind)) == y).all(), name
        assert PointsMOL(lines=1).fit(of_one_column(cells, kind), y).lines_ == model.lines_, name
    wide = of_one_column(pd.Series(TENTHS, index=range(330, 660)), kind)
    both = Cases.concat([of_one_column(NARROW["float32"], kind), wide])
    assert (model.predict(both) == np.tile(y, 2)).all()


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_narrow_floats_of_a_file_are_read_as_their_decimals(dtype):
    array = pa.array(np.array([0.7, 0.1, np.nan], dtype), from_pandas=True)
    assert plain(array).to_pylist() == [0.7, 0.1, None]


@pytest.mark.parametrize("seed", range(4))
def test_each_test_stands_once_even_where_it_separates_the_grades(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"a": rng.random(500), "b": rng.choice(list("pqrs"), 500)})
    y = np.maximum(np.digitize(table["a"], [0.5, 0.8]), 2 * (table["b"] == "p"))
    cases = Cases.from_wide(table, {"a": ["a"], "b": ["b"]})
    model = PointsMOL().fit(cases, y)
    assert len({(line.column, line.test, str(line.value)) for line in model.lines_}) == len(
        model.lines_
    )
    assert max(abs(line.points) for line in model.lines_) <= 10
    assert (model.predict(cases) == y).mean() > 0.98


def test_a_stored_table_that_repeats_a_test_shows_it_once():
    model = PointsMOL(lines=1).fit(of_one_column(TENTHS), TENTHS >= 0.7)
    model.lines_ = [Line("v", "x", ">=", 0.7, 8)] * 2 + [Line("v", "x", "<", 0.1 + 0.2, 1)]
    assert model.table()[["words", "points"]].to_numpy().tolist() == [
        ["x is 0.7 or more", 16],
        ["x is under 0.30000000000000004", 1],
    ]


def test_a_time_passes_a_line_from_the_very_second_that_it_shows():
    minutes = pd.to_timedelta(400 + np.arange(600) % 60, "min")
    model = PointsMOL(lines=1).fit(of_one_column(minutes, "time"), minutes >= "07:15:00")
    assert model.table()["words"].tolist() == ["x is 07:15 or later"]
    for hours in np.arange(7_000, 7_400, 7) / 1_000:  # stored tables have edges in decimal hours
        model.lines_ = [Line("v", "x", ">=", hours, 1)]
        shown = pd.Timestamp(model.table()["value"][0])
        times = [(shown - pd.Timedelta(seconds=1)).time(), shown.time()]
        assert model.assess(of_one_column(times, "time")).cases["points"].tolist() == [0, 1]
