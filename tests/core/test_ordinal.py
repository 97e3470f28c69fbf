import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import check_estimator
from skordinal.classifiers import REDSVM

from molcore import MolError
from molcore.datasets import make_synthetic
from molcore.ordinal import KDLOR, DataReplication, FrankHall

ORDINAL = [FrankHall, DataReplication, KDLOR]


@pytest.fixture(scope="module")
def table():
    data = make_synthetic("H2,5H2,5", 900, single_view=0, random_state=0)
    X, y = (data.cases.findings("x").to_numpy() - 0.5) * 3.4, data.finding_grades["x"]
    return X[:300], y[:300], X[300:]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator", [*(kind() for kind in ORDINAL), FrankHall(LogisticRegression(tol=1e-12))], ids=repr
)
def test_scikit_learns_checks_pass_but_for_unordered_text(estimator):
    results = check_estimator(estimator, on_fail=None)
    failed = {r["check_name"]: str(r["exception"]) for r in results if r["status"] == "failed"}
    assert "have no order" in failed.pop("check_classifiers_classes")
    assert not failed


@pytest.mark.parametrize("kind", ORDINAL)
def test_text_grades_follow_their_declared_order(kind):
    scale, X = ["low", "medium", "high"], np.arange(30.0)[:, None]
    y = np.repeat(scale, 10)
    for model in (kind(scale=scale).fit(X, y), kind().fit(X, pd.Categorical(y, scale, True))):
        assert model.classes_.tolist() == scale
        assert model.predict([[2], [15], [28]]).tolist() == scale


@pytest.mark.parametrize("kind", ORDINAL)
def test_a_grade_without_examples_keeps_its_column(kind):
    X = np.arange(20.0)[:, None]
    model = kind(scale=[1, 3, 5, 7]).fit(X, np.repeat([3, 7], 10))
    assert model.predict_proba(X).shape == (20, 4)
    assert model.predict([[0], [19]]).tolist() == [3, 7]


def test_frank_hall_repairs_crossing_thresholds():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 4)), rng.integers(5, size=60)
    for binary in (LinearSVC(), LogisticRegression()):
        proba = FrankHall(binary).fit(X, y).predict_proba(10 * X)
        assert proba.min() >= 0
        assert np.allclose(proba.sum(axis=1), 1)


def test_shared_gram_refits_equal_plain_svc_fits(table):
    X, y, unseen = table
    rng, svc = np.random.default_rng(0), SVC(C=10, gamma=0.5, tol=1e-6)
    solver, above = FrankHall(svc).threshold_solver(X), y[:, None] > np.arange(1, 5)
    for kept in (1.0, 0.7, 0.99, 0.4):
        weight = (rng.random(above.shape) < kept) * 2.0
        margins, _ = solver(above, weight, np.arange(4))
        for k, used in enumerate(weight.T > 0):
            plain = svc.fit(X[used], above[used, k], sample_weight=weight[used, k])
            assert np.allclose(margins(unseen)[:, k], plain.decision_function(unseen), atol=0.01)


@pytest.mark.parametrize(("h", "s"), [(1, None), (5, None), (1, 2)])
def test_data_replication_equals_libsvm_on_explicit_replicas(table, h, s):
    X, y, unseen = table

    def kernel(A, B):
        rbf = np.exp(-0.5 * ((A[:, None] - B) ** 2).sum(axis=2))
        same = np.diag([0.0, 1, 1, 1])
        return np.kron(rbf, np.ones((4, 4))) + h**2 * np.kron(np.ones_like(rbf), same)

    distance = (y[:, None] - np.arange(1.5, 5)).ravel()
    kept = np.abs(distance) < (s or 9)
    svm = SVC(C=10, kernel="precomputed").fit(kernel(X, X)[kept][:, kept], distance[kept] > 0)
    expected = 1 + svm.predict(kernel(unseen, X)[:, kept]).reshape(-1, 4).sum(axis=1)
    predicted = DataReplication(10, gamma=0.5, h=h, s=s).fit(X, y).predict(unseen)
    assert np.mean(predicted == expected) >= 0.99


def test_data_replication_agrees_with_redsvm(table):
    X, y, unseen = table
    ours, theirs = (kind(C=10, gamma=0.5).fit(X, y) for kind in (DataReplication, REDSVM))
    assert np.mean(ours.predict(unseen) == theirs.predict(unseen)) >= 0.98


@pytest.mark.parametrize(
    ("name", "gamma", "u", "standardise", "published"),
    [
        ("toy.0", 0.1, 0.001, False, 0.146667),
        ("melanoma-5classes-abcd-100.5", 0.001, 0.01, True, 0.517857),
    ],
)
def test_kdlor_gives_orcas_figures(public_data, name, gamma, u, standardise, published):
    train, test = (
        np.loadtxt(public_data / "orca" / f"{part}_{name}") for part in ("train", "test")
    )
    X, unseen = train[:, :-1], test[:, :-1]
    if standardise:
        X, unseen = ((rows - X.mean(axis=0)) / X.std(axis=0, ddof=1) for rows in (X, unseen))
    for C in (0.1, 10):
        predicted = KDLOR(gamma=gamma, u=u, C=C).fit(X, train[:, -1]).predict(unseen)
        assert np.abs(predicted - test[:, -1]).mean() == pytest.approx(published, abs=1e-6)


@pytest.mark.parametrize("kind", ORDINAL)
def test_an_exact_kernel_on_a_million_rows_is_refused(kind):
    X = np.arange(1_000_000.0)[:, None]
    with pytest.raises(MolError, match="Use the method 'joint'"):
        kind().fit(X, X[:, 0] % 2)
