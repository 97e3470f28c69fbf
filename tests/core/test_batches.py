"""Changes of recording are found, and ordinary differences between batches are not."""

import json

import numpy as np
import pandas as pd
import pytest

from molcore import Cases, JointMOL
from molcore.errors import collected_warnings
from molcore.evaluation import Key, Measured, Reference, drift, profile
from molcore.internal import upgraded_header
from support import ROOT, SCALE


def draw(n, seed):
    """Simulated. Sites of 50 cases differ in `load`, and some of them never measure `rust`."""
    rng, site = np.random.default_rng(seed), np.arange(n) // 50
    level, measures = rng.normal(size=n), rng.random(n) < 0.7
    depth = rng.uniform(0, 20, n).round(2)
    return pd.DataFrame(
        {
            "depth": depth,
            "width": np.exp(rng.normal(0, 0.5, n)).round(3),
            "flow": (rng.normal(50, 5, n) + 2 * depth).round(1),
            "wear": np.array(["none", "some", "much"])[
                np.digitize(depth + rng.normal(0, 2, n), [9, 15])
            ],
            "heat": rng.normal(20, 5, n).round(1),
            "tilt": rng.normal(size=n),
            "load": np.exp(level[site] + rng.normal(0, 0.3, n)),
            "rust": np.where(measures[site], rng.random(n), np.nan),
            "surface": rng.choice(["dry", "wet", "ice"], n, p=[0.7, 0.23, 0.07]),
            "note": [" ".join(["rust"] * words) for words in rng.integers(3, 60, n)],
            "town": [f"town {seed}-{each}" for each in site],
            "seen": pd.Timestamp("2024") + pd.to_timedelta(rng.integers(10**7, size=n), "s"),
        }
    )


def cases_of(table, grouped=True):
    groups = table["town"] if grouped else None
    return Cases.from_wide(table, {"road": list(table)}, groups=groups, types={"note": "text"})


class Trained:
    """A model of a table, with the reference that it would store."""

    def __init__(self, table):
        cases = cases_of(table)
        ranks = 1 * ((table["depth"] > 15) | (table["width"] > 2)).to_numpy()
        self.model = JointMOL("sparse-linear", random_state=0).fit(cases[:300], ranks[:300])
        self.profile = json.loads(json.dumps(profile(self.model, cases, ranks, None)))
        self.reference = Reference.of(self.profile)

    def measured(self, table, grouped=True):
        return Measured.of(self.model, cases_of(table, grouped))

    def suspicions(self, table, grouped=True):
        return self.reference.suspicions(self.measured(table, grouped))

    def found(self, table, grouped=True):
        return [(each.code, each.key.column) for each in self.suspicions(table, grouped)]


@pytest.fixture(scope="module")
def trained():
    return Trained(draw(2000, 0))


def shuffled(column):
    return pd.Series(column.sample(frac=1, random_state=0).to_numpy())


MISHAPS = [
    ("depth", lambda x: x / 25.4, "unit-change"),
    ("depth", lambda x: x / 2.54, "unit-change"),
    ("depth", lambda x: x * 1.61, "unit-change"),
    ("width", lambda x: x / 2.54, "unit-change"),
    ("heat", lambda x: x * 1.8 + 32, "unit-change"),
    ("tilt", lambda x: x * 57.3, "unit-change"),
    ("load", lambda x: x * 1000, "unit-change"),
    ("depth", lambda x: x * np.nan, "column-empty"),
    ("depth", lambda x: x.mask(x.index % 3 > 0), "column-empty"),
    ("width", lambda x: x * 0, "stuck-value"),
    ("width", lambda x: x * 0 - 1, "stuck-value"),
    ("width", lambda x: x * 0 + 1, "stuck-value"),
    ("width", lambda x: -x, "out-of-range"),
    ("wear", lambda x: "none", "stuck-value"),
    ("wear", lambda x: x.replace({"none": "much", "much": "none"}), "misfit-values"),
    ("note", lambda x: x.str[:50], "stuck-value"),
    ("note", lambda x: "rust rust rust", "stuck-value"),
    ("note", lambda x: None, "column-empty"),
    ("flow", shuffled, "misfit-values"),
    ("surface", lambda x: x.replace("ice", "frost"), "category-replaced"),
    ("surface", lambda x: x.str[::-1], "category-replaced"),
    ("seen", lambda x: x.dt.normalize(), "times-gone"),
]


@pytest.mark.parametrize(("column", "change", "code"), MISHAPS)
def test_a_mishap_is_named_and_its_partners_are_not_blamed(trained, column, change, code):
    batch = draw(300, 1)
    (found,) = trained.suspicions(batch.assign(**{column: change(batch[column])}))
    assert (found.code, found.key.column, found.forbids_grading) == (code, column, True)


@pytest.mark.parametrize("change", [lambda x: x / 25.4, lambda x: x * 0 + 1, lambda x: x * np.nan])
def test_a_change_in_part_of_a_batch_marks_that_part(trained, change):
    batch = draw(500, 2)
    hit = np.random.default_rng(0).random(500) < 0.2
    batch.loc[hit, "width"] = change(batch["width"])
    (found,) = trained.suspicions(batch)
    (marked,) = trained.reference.doubted(trained.measured(batch), [found])
    assert not found.forbids_grading
    assert (marked[hit].mean(), marked[~hit].mean()) == pytest.approx((1, 0), abs=0.03)
    # Given the verdict, a case's mark depends on that case alone.
    (of_some,) = trained.reference.doubted(trained.measured(batch[:7]), [found])
    assert of_some.tolist() == marked[:7].tolist()


def test_a_column_that_is_often_empty_is_judged_by_its_values(trained):
    batch = draw(1000, 3)
    (found,) = trained.suspicions(batch.assign(rust=batch["rust"] * 0))
    assert (found.code, found.forbids_grading) == ("stuck-value", True)


def test_two_mishaps_in_one_column_are_both_found(trained):
    batch = draw(600, 3)
    batch["width"] = batch["width"].mask(batch.index % 3 == 0).mask(batch.index % 3 == 1, 0.0)
    assert set(trained.found(batch)) == {("column-empty", "width"), ("stuck-value", "width")}


@pytest.mark.parametrize("n", [5, 20, 200, 2000])
def test_sound_batches_from_new_sites_raise_no_alarm(trained, n):
    assert not any(trained.found(draw(n, seed), seed % 2) for seed in range(1, 25))


@pytest.mark.parametrize("column", ["depth", "width", "flow", "wear", "heat", "tilt"])
def test_a_batch_that_was_picked_by_a_column_is_sound(trained, column):
    ordered = draw(2000, 4).sort_values(column)
    for batch in (ordered[:500], ordered[-500:], ordered[-100:], ordered[-215:-200]):
        assert not trained.found(batch)


def test_copies_of_sound_cases_are_sound_unless_there_is_only_one(trained):
    batch = draw(30, 8)
    assert not trained.found(pd.concat([batch] * 100, ignore_index=True))
    assert ("stuck-value", "width") in trained.found(batch.iloc[[0] * 100].reset_index(drop=True))


def test_one_value_that_nothing_else_vouches_for_is_marked_and_never_refused(trained):
    (found,) = trained.suspicions(draw(300, 1).assign(surface="dry"))
    assert (found.code, found.forbids_grading) == ("stuck-value", False)


def test_drift_and_a_further_category_are_not_refused(trained):
    batch = draw(600, 1)
    assert not trained.found(batch.assign(tilt=batch.tilt + 2, width=batch.width * 1.3))
    surface = batch["surface"].mask(batch.index % 10 == 0, "gravel")
    (found,) = trained.suspicions(batch.assign(surface=surface))
    assert (found.code, found.forbids_grading, found.forbids_learning) == ("new-category", 0, 0)


def test_odd_cells_in_training_switch_no_check_off():
    table = draw(1000, 0)
    odd = [("depth", np.nan), ("width", 0), ("width", 9999), ("heat", -1), ("surface", "lava")]
    for row, (column, value) in zip(np.random.default_rng(0).choice(300, 5), odd, strict=True):
        table.loc[row, column] = value
    trained, batch = Trained(table), draw(300, 9)
    for column, change, code in MISHAPS:
        assert trained.found(batch.assign(**{column: change(batch[column])})) == [(code, column)]
    case = batch[:1].assign(depth=np.nan, width=500.0, surface="slush")
    with collected_warnings():
        doubts = trained.model.assess(cases_of(case)).doubts
    assert set(doubts) == {"column-empty:depth", "out-of-range:width", "new-category:surface"}


def test_plausible_values_follow_the_rest_of_the_row(trained):
    rows = draw(2, 5).assign(flow=[50.0, 90.0], wear=["none", "much"], depth=np.nan)
    shallow, deep = np.transpose(
        trained.reference.plausible(trained.measured(rows), Key("road", "depth"))
    )
    assert shallow.max() < 11 < deep.min()


def test_a_reference_knows_when_it_has_learned_from_cases_like_some(trained):
    inches = draw(300, 6).assign(width=lambda table: table["width"] / 25.4)
    doubted = trained.measured(inches[:150])

    def has_learned(more):
        later = Trained(pd.concat([draw(2000, 0), more], ignore_index=True)).reference
        return later.knows_more_than(trained.reference, doubted, "width", "unit-change")

    assert has_learned(inches[150:])
    assert not has_learned(draw(600, 7))


@pytest.mark.parametrize("usual", [0, 1])
def test_drift_shows_in_a_number_that_mostly_has_one_value(usual):
    def cases(share, seed):
        flags = np.where(np.random.default_rng(seed).random(500) < share, usual, 1 - usual)
        return Cases.from_wide(draw(500, seed).assign(flag=flags), {"v": ["depth", "flag"]})

    old, ranks = cases(0.95, 0), 1 * (draw(500, 0)["depth"] > 10).to_numpy()
    model = JointMOL("sparse-linear", random_state=0).fit(old, ranks)
    before = profile(model, old, ranks, None)
    assert drift(before, model, model.assess(cases(0.95, 1))) == []
    assert [each["what"] for each in drift(before, model, model.assess(cases(0.3, 1)))] == [
        "flag in v"
    ]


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
