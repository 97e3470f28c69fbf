import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from molcore import (
    Cases,
    CoordinateDescentMOL,
    LocalApproximationMOL,
    MolError,
    StandardModel,
    TriTraining,
)
from molcore._data.knowledge import gather_knowledge
from molcore._methods.max_of_views import ViewFit
from molcore._methods.paper import cost_examples, fellows_rank
from molcore.datasets import SYNTHETIC_SETS, make_synthetic
from molcore.metrics import LOSSES, Loss, amae
from molcore.ordinal import KDLOR, DataReplication, FrankHall

ITERATIVE = [LocalApproximationMOL, CoordinateDescentMOL]
TRAIN, TEST = (make_synthetic("H2,5H2,5", n, random_state=n) for n in (400, 2000))
SVM = FrankHall(SVC(C=100, gamma=0.2))


def error(model, data=TRAIN):
    return -model.set_params(random_state=0).fit(data.cases, data.y).score(TEST.cases, TEST.y)


@pytest.mark.parametrize("base", [SVM, DataReplication(100, gamma=0.1)], ids=repr)
@pytest.mark.parametrize("method", ITERATIVE)
def test_iterating_beats_the_start_and_the_standard_model(method, base):
    model = method(base)
    assert error(model) < 0.23 < min(error(method(base, max_iter=0)), error(StandardModel(base)))
    assert len(model.loss_curve_) == model.n_iter_ + 1
    assert model.stop_reason_ in ("fixed_point", "cycle", "no_improvement")
    assert -model.score(TRAIN.cases, TRAIN.y) == pytest.approx(min(model.loss_curve_))


def test_la_takes_any_classifier_and_another_for_each_view():
    assert error(LocalApproximationMOL({"x": KDLOR(), "z": KNeighborsClassifier()})) < 0.5


def test_cd_names_the_bases_that_it_can_use():
    with pytest.raises(MolError, match=r"FrankHall.*DataReplication"):
        error(CoordinateDescentMOL(KDLOR()))


def test_the_extreme_case_needs_no_single_view_cases():
    data = make_synthetic("H2,5H2,5", 500, single_view=0, random_state=0)
    assert error(CoordinateDescentMOL(SVM), data) < 0.3
    for baseline in (StandardModel(), TriTraining()):
        with pytest.raises(MolError, match="single finding"):
            error(baseline, data)


@pytest.mark.parametrize(
    ("loss", "o", "y", "weights"),
    [("mae", 0, 2, [1, 1, 1, 1]), ("mae", 3, 2, [0, 0, 0, 1]), ("mse", 1, 3, [0, 3, 1, 1])],
)
def test_cd_examples_follow_the_costs(loss, o, y, weights):
    above, weight = cost_examples(*np.array([[o], [y], [y]]), LOSSES[loss].matrix(np.ones(5)))
    assert weight[0].tolist() == weights
    assert above[0][weight[0] > 0].tolist() == [k < y for k in range(4) if weights[k]]


@pytest.mark.parametrize(
    ("predicted", "excused"), [([3, 3], [0, 1]), ([1, 1], [0, 1]), ([0, 3], [1, 0])]
)
def test_findings_of_one_view_do_not_excuse_each_other(predicted, excused):
    cases = Cases.from_findings({"v": pd.DataFrame({"case": [0, 0], "x": [1, 2]})}, "case")
    units = gather_knowledge(cases, np.arange(4), [1], None, None, None).split
    fits = {"v": ViewFit(None, np.array(predicted), np.zeros((2, 3)))}
    assert fellows_rank("v", fits, units).tolist() == excused


def test_the_loss_drives_training():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=600)})
    y = np.searchsorted([1.5, 2.3], table["x"] + rng.normal(size=600))
    cases = Cases.from_wide(table, {"v": ["x"]})
    cautious = Loss("cautious", lambda y, k: np.where(k < y, 9 * (y - k), k - y))
    grades = {
        name: CoordinateDescentMOL(FrankHall(SVC()), loss=loss).fit(cases, y).predict(cases)
        for name, loss in (("mae", "mae"), ("amae", "amae"), ("cautious", cautious))
    }
    assert amae(y, grades["amae"]) < amae(y, grades["mae"]) - 0.1
    assert np.mean(grades["cautious"] < y) < np.mean(grades["mae"] < y) / 2


def test_oci_picks_the_iteration():
    model = LocalApproximationMOL(SVM, loss="oci", random_state=0).fit(TRAIN.cases, TRAIN.y)
    expected = LOSSES["oci"](TRAIN.y, model.predict(TRAIN.cases), TRAIN.scale)
    assert min(model.loss_curve_) == pytest.approx(expected)


@pytest.mark.parametrize("method", ITERATIVE)
def test_multiple_instance_learning_finds_the_witnesses(method):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"bag": np.repeat(np.arange(120), 4), "x": rng.random(480)})
    cases = Cases.from_findings({"v": table}, "bag")
    model = method(random_state=0).fit(cases, table.groupby("bag")["x"].max() > 0.85)
    assert np.mean(model.assess(cases).findings["grade"].astype(int) == (table["x"] > 0.85)) > 0.95


@pytest.mark.parametrize("method", ITERATIVE)
@pytest.mark.parametrize(
    "base", [SVM, DataReplication(), FrankHall(DecisionTreeClassifier())], ids=repr
)
def test_a_view_left_with_one_class_or_no_rows_does_not_crash(method, base):
    table = pd.DataFrame({"a": np.arange(12.0), "b": [np.nan] * 11 + [1.0]})
    cases, y = Cases.from_wide(table, {"a": ["a"], "b": ["b"]}), np.repeat([0, 1, 2], 4)
    assert method(base, random_state=0).fit(cases, y).predict(cases)[[0, -1]].tolist() == [0, 2]


def test_tri_training_teaches_and_then_stops():
    model = TriTraining(SVM)
    assert error(model, make_synthetic("H2,5H2,5", 400, single_view=0.4, random_state=0)) < 0.4
    assert model.n_iter_ >= 1
    assert model.stop_reason_ == "fixed_point"


@pytest.mark.parametrize(
    ("name", "floor"), [*zip(SYNTHETIC_SETS, (0.152, 0.089, 0.107, 0.080), strict=True)]
)
def test_the_generators_know_their_truth(name, floor):
    data = make_synthetic(name, 60_000, random_state=0)
    hidden = np.ones(len(data.y), dtype=int)
    for view, grades in data.finding_grades.items():
        np.maximum.at(hidden, data.cases.case_index(view), grades)
    assert np.array_equal(hidden, data.y)
    assert np.mean(data.cases.counts().sum(axis=1) == 1) == 0.1
    assert data.bayes_floor == pytest.approx(floor, abs=0.003)
    assert np.abs(data.bayes_grades - data.y).mean() == pytest.approx(floor, abs=0.006)


def test_the_literal_circle_puts_most_points_in_the_top_grade():
    data = make_synthetic("C2,5H3,5", circle="literal", random_state=0)
    assert np.mean(data.finding_grades["x"] == 5) > 0.6
