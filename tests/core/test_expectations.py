"""Changes of recording are found, and ordinary differences between batches are not."""

import json

import numpy as np
import pandas as pd
import pytest

from molcore import Cases, JointMOL
from molcore.evaluation import drift, expectations, surprises
from molcore.internal import upgraded_header
from support import ROOT, SCALE


def draw(n, seed):
    """Simulated. Sites of 50 cases differ in `load`, and some of them never measure `rust`."""
    rng, site = np.random.default_rng(seed), np.arange(n) // 50
    level, measures = rng.normal(size=n), rng.random(n) < 0.7
    return pd.DataFrame(
        {
            "depth": rng.uniform(0, 20, n).round(2),
            "heat": rng.normal(20, 5, n).round(1),
            "tilt": rng.normal(size=n),
            "load": np.exp(level[site] + rng.normal(0, 0.3, n)),
            "rust": np.where(measures[site], rng.random(n), np.nan),
            "surface": rng.choice(["dry", "wet", "ice"], n, p=[0.7, 0.23, 0.07]),
            "town": [f"town {seed}-{each}" for each in site],
            "seen": pd.Timestamp("2024") + pd.to_timedelta(rng.integers(10**7, size=n), "s"),
        }
    )


def cases_of(table, grouped=True):
    groups = table["town"] if grouped else None
    return Cases.from_wide(table, {"road": list(table)}, groups=groups)


@pytest.fixture(scope="module")
def found():
    cases = cases_of(table := draw(2000, 0))
    model = JointMOL("sparse-linear", random_state=0).fit(cases[:300], table["depth"][:300] > 15)
    expected = json.loads(json.dumps(expectations(model, cases)))
    return lambda *batch: [s[:2] for s in surprises(expected, model, cases_of(*batch))]


@pytest.mark.parametrize(
    ("column", "change", "code"),
    [
        ("depth", lambda x: x / 25.4, "unit-change"),
        ("depth", lambda x: x / 2.54, "unit-change"),
        ("depth", lambda x: x * 1.61, "unit-change"),
        ("heat", lambda x: x * 1.8 + 32, "unit-change"),
        ("tilt", lambda x: x * 57.3, "unit-change"),
        ("load", lambda x: x * 1000, "unit-change"),
        ("depth", lambda x: x * np.nan, "column-empty"),
        ("depth", lambda x: x.mask(x.index % 3 > 0), "column-empty"),
        ("surface", lambda x: x.replace("ice", "frost"), "category-replaced"),
        ("surface", lambda x: x.str[::-1], "category-replaced"),
        ("seen", lambda x: x.dt.normalize(), "times-gone"),
    ],
)
def test_a_change_of_recording_is_named(found, column, change, code):
    batch = draw(300, 1)
    assert found(batch.assign(**{column: change(batch[column])})) == [(code, column)]


@pytest.mark.parametrize("n", [5, 20, 200, 2000])
def test_sound_batches_from_new_sites_raise_no_alarm(found, n):
    assert not any(found(draw(n, seed), seed % 2) for seed in range(1, 25))


def test_drift_and_a_further_category_are_no_change_of_recording(found):
    batch = draw(600, 1)
    surface = batch["surface"].mask(batch.index % 10 == 0, "gravel")
    assert not found(batch.assign(tilt=batch.tilt + 2, depth=batch.depth * 1.2, surface=surface))


def test_a_profile_of_format_1_still_shows_drift():
    folder = ROOT / "tests/format-1"
    before = upgraded_header(json.loads((folder / "joint/model.json").read_bytes()))["profile"]
    table = pd.read_csv(folder / "cases.csv").query("grade in @SCALE")
    views = {"a": ["a1", "a2"], "b": ["b1", "kind"]}
    model = JointMOL("sparse-linear", scale=SCALE)
    model.fit(Cases.from_wide(table, views), table["grade"])

    def shifted(table):
        result = model.assess(Cases.from_wide(table, views))
        return [shift["what"] for shift in drift(before, model, result)]

    assert shifted(table) == []
    assert shifted(table.assign(a1=table["a1"] + 1)) == ["a1 in a"]
