import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier

from molcore import Assessment, Cases, JointMOL, MolError, MolWarning
from molcore._statistics import conformal_cut
from molcore.decisions import Costs, DecidingModel, Flag, Range, Unusual
from molcore.errors import collected_warnings
from molcore.internal import OutOfFold, cross_fitted
from molcore_schemas import load_dataset, load_spec
from molcore_schemas.internal import in_holdout
from support import ROOT, SCALE, wide_table

VIEWS = {"a": ["a1", "a2"], "b": ["b1", "kind"]}


class Overconfident(BaseEstimator):
    """Knows its training cases by heart, and guesses the others from a blurred view of `x`."""

    def fit(self, cases, y):
        self.classes_, self.known_ = np.arange(3), dict(zip(cases.ids, y, strict=True))
        return self

    def predict_proba(self, cases):
        x = cases.findings("v")["x"].to_numpy()
        weight = np.exp(-2 * (x[:, None] - [-1, 0.5, 2]) ** 2) + 1e-9
        for row, case in enumerate(cases.ids):
            weight[row] = np.eye(3)[int(self.known_[case])] if case in self.known_ else weight[row]
        return weight / weight.sum(axis=1, keepdims=True)


def draw(n, seed, start=0, size=1):
    rng, groups = np.random.default_rng(seed), np.arange(n) // size
    table = pd.DataFrame({"x": rng.normal(size=n)}, index=range(start, start + n))
    y = np.digitize(table["x"] + rng.normal(size=n)[groups], [0, 1.5])
    return Cases.from_wide(table, {"v": ["x"]}, groups=groups), y


def deciding(*decisions):
    return DecidingModel(Overconfident(), decisions, scale=[0, 1, 2], random_state=0)


def test_promises_hold_on_new_cases_for_a_model_that_memorises_its_own():
    new, truth = draw(20_000, 1, start=5_000)
    model = deciding(Flag(at_least=2, miss_rate=0.1), Range(coverage=0.9)).fit(*draw(4_000, 0))
    table = model.assess(new).cases
    assert 1 - table["flag"][truth == 2].mean() == pytest.approx(0.1, abs=0.03)
    low, high = (table[name].to_numpy(int) for name in ("low", "high"))
    assert ((low <= truth) & (truth <= high)).mean() == pytest.approx(0.9, abs=0.015)
    assert ((table["low"] <= table["grade"]) & (table["grade"] <= table["high"])).all()
    assert np.allclose(table["risk"], table["p_2"])

    table = deciding(Flag(at_least=2, share=0.2)).fit(*draw(4_000, 0)).assess(new).cases
    assert table["flag"].mean() == pytest.approx(0.2, abs=0.02)
    assert table["risk"][table["flag"]].min() > table["risk"][~table["flag"]].max()


@pytest.mark.parametrize(("n", "size"), [(9, 1), (30, 1), (200, 1), (120, 10), (600, 30)])
def test_a_new_score_exceeds_the_cut_no_more_often_than_allowed(n, size):
    """Scores are uniform, and equal within a group, so 1 - cut is the true rate."""
    rng, groups = np.random.default_rng(0), np.arange(n) // size
    rates = [1 - conformal_cut(rng.random(n)[groups], groups, 0.1).value for _ in range(600)]
    units = n // size
    exact = np.floor(0.1 * (units + 1)) / (units + 1)
    assert np.mean(rates) == pytest.approx(exact, abs=0.012)


@given(st.lists(st.floats(0.01, 1), min_size=2, max_size=6), st.floats(0, 3), st.data())
def test_a_range_is_the_hull_of_the_prediction_and_the_grades_of_low_score(weights, cut, data):
    proba, grades = np.array(weights) / sum(weights), np.arange(len(weights))
    predicted = data.draw(st.sampled_from(grades.tolist()))
    scores = [((np.cumsum(proba) - (grades >= k)) ** 2).sum().round(9) for k in grades]
    held = [predicted, *(k for k in grades if scores[k] <= cut)]
    decision = Range(coverage=0.9)
    decision.cut_ = cut
    found = decision.apply(Assessment(None, grades, np.array([predicted]), proba[None], {}))
    assert (found.decisions["low"][0], found.decisions["high"][0]) == (min(held), max(held))


def test_too_few_severe_cases_flag_everything_and_say_how_many_are_needed():
    cases, y = draw(60, 0)
    with pytest.warns(MolWarning, match=rf"needs at least 49 cases graded 2 .* {(y == 2).sum()}\."):
        model = deciding(Flag(at_least=2, miss_rate=0.02)).fit(cases, y)
    assert model.assess(draw(50, 1, start=60)[0]).cases["flag"].all()
    with pytest.warns(MolWarning, match="needs at least 99 graded cases"):
        model = deciding(Range(coverage=0.99)).fit(cases, y)
    assert model.assess(cases).cases[["low", "high"]].eq([0, 2]).all(axis=None)


def sites(n, seed, start=0):
    """The model cannot see that cases in the north are more severe than they look."""
    rng = np.random.default_rng(seed)
    site = rng.choice(["north", "south", *map(str, range(500))], n, p=[0.15, 0.6, *[5e-4] * 500])
    table = pd.DataFrame({"x": rng.normal(size=n), "site": site}, index=range(start, start + n))
    return table, np.digitize(table["x"] + rng.normal(size=n) + 1.2 * (site == "north"), [0, 1.5])


@pytest.mark.parametrize("is_feature", [True, False])
def test_within_keeps_the_promise_for_each_value_and_pools_the_rare_ones(is_feature):
    def cases(table):
        plain = Cases.from_wide(table, {"v": ["x", "site"] if is_feature else ["x"]})
        return plain if is_feature else plain.with_extras({"site": pd.Series(table["site"].array)})

    (train, y), (new, truth) = sites(12_000, 0), sites(20_000, 1, start=12_000)
    missed = {}
    for within in (None, "site"):
        with collected_warnings() as warnings:
            model = deciding(Flag(at_least=2, miss_rate=0.1, within=within)).fit(cases(train), y)
            result = model.assess(cases(new.assign(site=new["site"].str.upper())))
        promise = model.decisions_["flag"].promise(result, truth)
        missed[within] = promise.failures[promise.among & (new["site"] == "north")].mean()
    assert missed[None] > 0.15
    assert "pooled-values" in [warning.code for warning in warnings]
    assert {"site is NORTH", "site is SOUTH", "site is a rare or new value"} == set(promise.parts)
    for part in promise.parts.values():
        assert promise.failures[promise.among & part].mean() == pytest.approx(0.1, abs=0.05)


def assessed_as_mild(proba, cases):
    """An assessment with these probabilities of the grades 0, 1 and 2, which gives each case 0."""
    return Assessment(cases, np.arange(3), np.zeros(len(proba), int), proba, {})


def flags_from(flag, cases, thresholds):
    """Whether each case is flagged at a risk of its threshold, and not just below that."""

    def flagged(risk):
        proba = np.column_stack([1 - risk, np.zeros(len(risk)), risk])
        return flag.apply(assessed_as_mild(proba, cases)).decisions["flag"]

    risk = np.array(thresholds)
    return flagged(risk).all() and not flagged(risk - 1e-9).any()


def test_a_case_with_several_values_takes_the_lowest_threshold_and_a_new_value_the_pooled_one():
    flag = Flag(at_least=2, miss_rate=0.1, within="kind")
    flag.rank_, flag.by_grade_ = 2, True
    flag.threshold_, flag.thresholds_ = 0.3, {"a": 0.5, "b": 0.2, "": 0.4}
    findings = pd.DataFrame({"id": [0, 0, 1, 2, 3], "kind": ["a", "b", "A", "new", None]})
    cases = Cases.from_findings({"v": findings}, "id")
    assert flags_from(flag, cases, [0.2, 0.5, 0.3, 0.4])
    assert flags_from(flag, cases[[3, 0]], [0.4, 0.2])


def test_a_copy_with_the_same_choices_calibrates_the_same_decisions():
    model = deciding(Flag(at_least=2, miss_rate=0.1)).fit(*draw(500, 0))
    again = model.with_same_choices().fit(*draw(500, 0))
    assert again.decisions_["flag"].threshold_ == model.decisions_["flag"].threshold_


def test_cross_fitting_keeps_groups_whole_and_predicts_each_case_once():
    cases, y = draw(200, 0, size=10)
    trained = []

    def fit(rows):
        trained.append(set(cases.groups[rows]))
        return deciding().fit(cases[rows], y[rows])

    folds = list(cross_fitted(fit, cases, np.random.default_rng(0)))
    assert sorted(np.concatenate([rows for rows, _ in folds])) == list(range(200))
    for seen, (rows, result) in zip(trained, folds, strict=True):
        assert not seen & set(cases.groups[rows])
        assert result.subject.ids.equals(cases.ids[rows])


def test_each_fold_is_fitted_once_and_only_when_it_is_read():
    fitted = []

    def fit(train):
        fitted.append(train)
        if train == "too few":
            raise MolError("There is nothing to learn from.")
        return train.upper()

    models = OutOfFold([("a", "x"), ("too few", "y"), ("b", "z")], fit)
    assert next(iter(models)).model == "A"
    assert fitted == ["a"]
    for _ in range(2):
        predictions = models.predictions(lambda model, test: model + test)
        assert list(predictions) == [("x", "Ax"), ("z", "Bz")]
    assert fitted == ["a", "too few", "b"]


@pytest.fixture(scope="module")
def cautious():
    table = wide_table(600)
    decisions = [Unusual(share=0.02), Costs(under=20)]
    model = DecidingModel(
        JointMOL("kernel", scale=SCALE, random_state=0), decisions, random_state=0
    )
    return clone(model).fit(Cases.from_wide(table, VIEWS), table["grade"])


def test_costs_give_the_cheapest_grade_and_findings_agree_with_it(cautious):
    table = wide_table(300, seed=1)
    with collected_warnings():
        result = cautious.assess(cases := Cases.from_wide(table, VIEWS))
        plain = cautious.estimator_.assess(cases)
        assert cautious.predict(cases).tolist() == result.cases["grade"].tolist()
    costs = [[0, 1, 2], [20, 0, 1], [40, 20, 0]]
    assert result.ranks.tolist() == (plain.proba @ costs).argmin(axis=1).tolist()
    assert (result.ranks > plain.ranks).any()
    assert result.findings.groupby("case")["grade"].max().tolist() == result.cases["grade"].tolist()


def test_under_any_matrix_a_worse_distribution_never_gets_a_lower_grade():
    matrix = np.array([[0, 1, 1], [1, 0, 9], [1, 1, 0]])
    costs = deciding(Costs(matrix=matrix.tolist())).fit(*draw(300, 0)).decisions_["costs"]
    rng = np.random.default_rng(0)
    milder = rng.dirichlet(np.ones(3), 2_000)
    worse = milder + rng.random((2_000, 1)) * milder[:, :1] * [-1, 1, 0]
    assert ((worse @ matrix).argmin(axis=1) < (milder @ matrix).argmin(axis=1)).any()
    cases, _ = draw(2_000, 1)
    of_worse = costs.apply(assessed_as_mild(worse, cases)).ranks
    of_milder = costs.apply(assessed_as_mild(milder, cases)).ranks
    assert (of_worse >= of_milder).all()
    assert len(set(of_milder)) > 1


def test_unusual_names_the_feature_and_marks_few_ordinary_cases(cautious):
    table = wide_table(4_000, seed=1).dropna().reset_index(drop=True)
    table.loc[0, "a2"], table.loc[1, "kind"], table.loc[2, "b1"] = -9, "spiky", np.nan
    with collected_warnings():
        marks = cautious.assess(Cases.from_wide(table, VIEWS)).cases["unusual"]
    assert marks[:3].tolist() == ["a2", "kind", "b1"]
    assert 0.003 < marks[3:].notna().mean() < 0.035


def test_unusual_text_is_judged_against_text_that_the_vocabulary_has_not_seen():
    def notes(n, seed):
        rng = np.random.default_rng(seed)
        texts = [" ".join(f"w{i}" for i in rng.zipf(1.4, 12)) for _ in range(n)]
        return pd.DataFrame({"x": rng.normal(size=n), "note": texts}, index=np.arange(n) + seed)

    def cases(table):
        return Cases.from_wide(table, {"v": ["x", "note"]}, types={"note": "text"})

    model = deciding(Unusual(share=0.03), Flag(at_least=2, share=0.1))
    new = notes(1_000, 1_000)
    new.iloc[0] = [-1.0, "ganz andere Worte stehen hier, die noch niemand je zuvor gelesen hat"]
    with collected_warnings():
        table = model.fit(cases(notes(600, 0)), draw(600, 0)[1]).assess(cases(new)).cases
    assert table.loc[0, ["unusual", "flag"]].tolist() == ["note", True]
    assert table["unusual"].notna().mean() < 0.05
    assert table["flag"].mean() == pytest.approx(0.1, abs=0.035)


def test_on_the_air_example_unusual_marks_the_severe_days(public_data):
    """The marks come from the features alone, so any model will do."""
    data = load_dataset(load_spec(ROOT / "examples/air-quality.yaml", public_data / "india_aqi"))
    held, graded = in_holdout(data), pd.notna(data.y) & data.cases.counts().any(axis=1)
    model = DecidingModel(DummyClassifier(), [Unusual(share=0.01)], random_state=0)
    with collected_warnings():
        model.fit(data.cases[graded & ~held], data.y[graded & ~held])
        marks = model.assess(test := data.cases[graded & held]).cases["unusual"]
    assert (marks[data.y[graded & held] == "Severe"] == "CO").mean() >= 0.85
    assert marks[test.groups != "Ahmedabad"].notna().mean() <= 0.02


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: [Range(coverage=90)], "between 0 and 1"),
        (lambda: [Flag(at_least=2)], "either `miss_rate` or `share`"),
        (lambda: [Flag(at_least=7, share=0.1)], "not on the scale"),
        (lambda: [Flag(at_least=0, share=0.1)], "name a more severe grade"),
        (lambda: [Costs(matrix=[[0, 1], [1, 0]])], "3 rows of 3 costs"),
        (lambda: [Costs(matrix=[[2, 1, 3], [1, 0, 1], [2, 1, 0]])], "must cost least"),
        (lambda: [Flag(at_least=2, share=0.1, within="x")], "goes with `miss_rate`"),
        (lambda: [Flag(at_least=2, miss_rate=0.1, within="z")], "these cases do not have"),
        (lambda: [Costs(under=0)], "above 0"),
        (lambda: [Unusual(), Unusual()], "at most one of each"),
    ],
)
def test_impossible_decisions_are_refused(build, message):
    with pytest.raises(MolError, match=message):
        deciding(*build()).fit(*draw(30, 0))
