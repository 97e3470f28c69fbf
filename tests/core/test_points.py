"""The directions of a points table, on simulated findings."""

import numpy as np
import pandas as pd
import pytest

from molcore import Cases, MolError, PointsMOL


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
