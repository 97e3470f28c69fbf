import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline

from molcore import Cases, MolError, PointsMOL
from molcore._sorted_classes import read_by_name
from molcore.metrics import LOSSES, Loss, amae, mae, mse, oci, rps, scorer
from molcore.ordinal import FrankHall

SCALE = ["low", "medium", "high", "grave"]
CAUTIOUS = Loss("cautious", lambda y, k: np.where(k < y, 3 * (y - k), k - y))


def pairs(matrix):
    cells = [(r, c) for (r, c), n in np.ndenumerate(matrix) for _ in range(n)]
    return [list(side) for side in zip(*cells, strict=True)]


@pytest.mark.parametrize(
    ("top", "low_beta", "default_beta"),
    [
        ([[0, 4, 0, 0], [0, 0, 6, 0]], 895 / 1794, 375 / 598),
        ([[0, 0, 4, 0], [0, 0, 6, 0]], 427 / 702, 61 / 78),
        ([[0, 4, 0, 0], [6, 0, 0, 0]], 387 / 598, 433 / 598),
    ],
)
def test_oci_of_known_matrices(top, low_beta, default_beta):
    truth, predicted = pairs([*top, [0, 0, 0, 0], [0, 0, 0, 3]])
    assert oci(truth, predicted, range(4), beta=0.25) == pytest.approx(low_beta)
    assert oci(truth, predicted, range(4)) == pytest.approx(default_beta)


@given(st.lists(st.integers(0, 5), min_size=9, max_size=9).filter(any))
def test_oci_is_the_minimum_over_all_paths(counts):
    n = np.reshape(counts, (3, 3))
    spread = n * np.abs(np.subtract(*np.indices((3, 3))))
    costs = []
    for length in (2, 3, 4):
        for steps in itertools.product([(0, 1), (1, 0), (1, 1)], repeat=length):
            path = tuple(np.cumsum([(0, 0), *steps], axis=0).T)
            if (path[0][-1], path[1][-1]) == (2, 2):
                benefit = n[path].sum() / (n.sum() + spread.sum())
                costs.append(1 - benefit + 0.75 / (2 * n.sum()) * spread[path].sum())
    assert oci(*pairs(n), range(3)) == pytest.approx(min(costs), abs=1e-12)


def test_amae_averages_over_the_grades_that_occur():
    assert amae([0, 0, 3, 3], [0, 3, 3, 3], scale=range(4)) == 0.75
    assert amae([0, 0, 0, 1], [0, 0, 0, 0], scale=range(4)) == 0.5


def test_distances_are_in_ranks_of_the_scale():
    scale = ["low", "medium", "high"]
    assert mae(["low", "low"], ["high", "low"], scale=scale) == 1
    assert mse([10, 10], [1000, 10], scale=[10, 100, 1000]) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["low"], ["high"]), "no order"),
        (([1], [9], [1, 2]), "not on the scale"),
        (([1, 2], [1, np.nan]), "missing"),
        (([1, 2], [1]), "Cannot score"),
    ],
)
def test_what_cannot_be_scored_is_refused(arguments, message):
    with pytest.raises(MolError, match=message):
        mae(*arguments)


def test_a_loss_with_negative_costs_is_refused():
    with pytest.raises(MolError, match="never negative"):
        Loss("signed", lambda y, k: y - k)([0], [1])


def test_misplaced_predictions_and_impossible_weights_are_refused():
    y = pd.Series([0, 1, 2])
    with pytest.raises(MolError, match="another order"):
        mae(y, y[::-1])
    for weights in ([1, -1, 1], [0, 0, 0], [1, 1]):
        with pytest.raises(MolError, match="sample_weight"):
            mae(y, y, sample_weight=weights)


def rps_by_distances(ranks, proba):
    """E|X - y| - E|X - X'| / 2, which is the same score by another road."""
    places = np.arange(proba.shape[1])
    to_truth = (proba * np.abs(places - np.asarray(ranks)[:, None])).sum(axis=1)
    return to_truth - ((proba @ np.abs(places - places[:, None])) * proba).sum(axis=1) / 2


@given(st.integers(2, 4), st.integers(0, 1000))
def test_rps_agrees_with_two_other_forms_of_it(n_grades, seed):
    rng = np.random.default_rng(seed)
    proba, ranks = rng.dirichlet(np.ones(n_grades), 30), rng.integers(n_grades, size=30)
    scale, weight = SCALE[:n_grades], rng.random(30)
    found = rps(np.array(scale)[ranks], proba, scale, sample_weight=weight)
    assert found == pytest.approx(np.average(rps_by_distances(ranks, proba), weights=weight))
    briers = [
        brier_score_loss(ranks >= k, proba[:, k:].sum(axis=1), sample_weight=weight, pos_label=True)
        for k in range(1, n_grades)
    ]
    assert found == pytest.approx(sum(briers))


def test_rps_finds_each_column_by_its_grade():
    expected = rps(["medium"], [[0.1, 0.2, 0.7, 0]], SCALE)
    assert rps(["medium"], [[0.7, 0.1, 0.2]], SCALE, classes=["high", "low", "medium"]) == expected
    named = pd.DataFrame({"grave": [0], "high": [0.7], "low": [0.1], "medium": [0.2]})
    for table in (
        named,
        named.add_prefix("p_"),
        named.rename(columns=str.title),
        named.iloc[:, 1:],
    ):
        assert rps(["medium"], table, SCALE) == expected
    as_read = pd.DataFrame({"1": [0.7], "2": [0.2], "3": [0.1]})
    assert rps([2], as_read, [3, 2, 1]) == expected
    assert rps([20], [[0.7, 0.1, 0.2]], classes=[30, 10, 20]) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((["low", "high"], [[1, 0], [0, 1]]), "no order"),
        (([0, 2], [[1, 0, 0], [0, 0, 1]]), "Pass the whole `scale`"),
        (([0, 1], [0.2, 0.9]), "a column for each"),
        (([0, 1], [[1, 0]]), "Cannot score 1 predictions against 2"),
        (([0, 1], [[1, 0], [np.nan, np.nan]]), "missing"),
        (([0, 1], [[1, 0], [2, -1]]), "add up to 1"),
        (([0, 1], [[1, 0], [0.2, 0.2]]), "add up to 1"),
        ((pd.Series([0, 1]), pd.DataFrame([[0, 1], [1, 0]], [1, 0])), "another order"),
    ],
)
def test_chances_that_cannot_be_scored_are_refused(arguments, message):
    with pytest.raises(MolError, match=message):
        rps(*arguments)


def depths():
    """Simulated. Only the last of three folds has a grave case, and the first has no medium one."""
    rng = np.random.default_rng(0)
    ranks = np.concatenate([rng.choice(some, 60) for some in ([0, 2], [0, 1, 2], [0, 1, 2, 3])])
    return pd.DataFrame({"depth": ranks + rng.normal(0, 0.7, 180)}), ranks


@pytest.mark.filterwarnings("ignore::molcore.errors.MolWarning")
@pytest.mark.parametrize(
    "model",
    [
        PointsMOL(3, scale=SCALE, random_state=0),
        make_pipeline(FrankHall(LogisticRegression(), scale=SCALE)),
        LogisticRegression(),
    ],
    ids=["on cases", "ordinal", "ordinary"],
)
def test_scorers_go_by_the_scale_on_folds_that_lack_a_grade(model):
    X, ranks = depths()
    X = Cases.from_wide(X, {"crack": ["depth"]}) if isinstance(model, PointsMOL) else X.to_numpy()
    y, expected = np.array(SCALE)[ranks], []
    for train, test in KFold(3).split(y):
        fitted, truth = clone(model).fit(X[train], y[train]), ranks[test]
        with read_by_name():
            chances = pd.DataFrame(fitted.predict_proba(X[test]), columns=fitted.classes_)
        given = np.array([SCALE.index(grade) for grade in fitted.predict(X[test])])
        steps = given - truth
        expected.append(
            {
                "mae": np.abs(steps).mean(),
                "mse": (steps**2).mean(),
                "amae": pd.Series(np.abs(steps)).groupby(truth).mean().mean(),
                "oci": oci(truth, given, range(4)),
                "rps": rps_by_distances(
                    truth, chances.reindex(columns=SCALE).fillna(0).values
                ).mean(),
                "cautious": np.maximum(steps, -3 * steps).mean(),
            }
        )
    scoring = {name: scorer(name, SCALE) for name in [*LOSSES, "rps"]}
    scoring["mse"] = scorer(mse, SCALE)
    scoring["cautious"] = scorer(CAUTIOUS, SCALE)
    found = cross_validate(model, X, y, scoring=scoring, cv=KFold(3), error_score="raise")
    for name, losses in pd.DataFrame(expected).items():
        assert -found[f"test_{name}"] == pytest.approx(losses.to_numpy()), name


def test_a_search_by_scorers_picks_the_better_model_and_weighs_cases():
    X, ranks = depths()
    y, folds = np.array(SCALE)[ranks], KFold(3, shuffle=True, random_state=0)
    scoring = {name: scorer(name, SCALE) for name in ("mae", "rps")}
    search = GridSearchCV(
        LogisticRegression(), {"C": [1e-6, 1]}, scoring=scoring, refit="rps", cv=folds
    )
    search = pickle.loads(pickle.dumps(search)).fit(X, y, sample_weight=1 + ranks)
    assert search.best_params_ == {"C": 1}
    of_grave = scoring["mae"](search, X, y, sample_weight=ranks == 3)
    assert of_grave == pytest.approx(scoring["mae"](search, X[ranks == 3], y[ranks == 3]))


@pytest.mark.filterwarnings("ignore::molcore.errors.MolWarning")
def test_a_scorer_leaves_out_cases_with_no_grade_or_no_finding_and_refuses_misplaced_grades():
    table, ranks = depths()
    y = pd.Series(np.array(SCALE)[ranks]).mask(table.index < 5)
    cases = Cases.from_wide(table.mask(table.index.to_frame().to_numpy() > 170), {"v": ["depth"]})
    model = PointsMOL(3, scale=SCALE, random_state=0).fit(cases, y)
    assert scorer("mae", SCALE)(model, cases, y) == model.score(cases, y)
    whole = rps(y[5:171], model.assess(cases[5:171]).proba, SCALE)
    assert scorer("rps", SCALE)(model, cases, y) == pytest.approx(-whole)
    with pytest.raises(MolError, match="another order"):
        scorer("rps", SCALE)(model, cases, y[::-1])
    with pytest.raises(MolError, match="Did you mean 'rps'"):
        scorer("rpss", SCALE)
