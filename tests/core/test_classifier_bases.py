"""Any classifier as the base of the joint learner. All data here is simulated."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import companions
from molcore import BlendedMOL, Cases, JointMOL, MolError
from molcore._data.knowledge import gather_knowledge
from molcore.active import suggest
from molcore.decisions import DecidingModel, Flag
from molcore.evaluation import ranked_probability_scores
from molcore.internal import dump_estimator, load_estimator
from molcore.joint import _classifier
from molcore.joint._assumptions import Assumptions
from molcore.joint._examples import posterior_examples
from molcore.joint._problem import Problem
from molcore.ordinal import KDLOR, FrankHall


def bags(n, seed=0, score="x + y / 2"):
    """Three findings for each case, each with its `truth`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(3 * n, 2)), columns=["x", "y"])
    noisy = table.eval(score) + rng.normal(0, 0.2, 3 * n)
    return table.assign(case=np.arange(3 * n) // 3, truth=np.digitize(noisy, [0.6, 1.4]))


def graded(table, **settings):
    cases = Cases.from_findings({"v": table.drop(columns="truth")}, "case", **settings)
    return cases, table.groupby("case")["truth"].max().to_numpy()


def joint(base=None, method=JointMOL, **settings):
    return method(base or LogisticRegression(), scale=[0, 1, 2], random_state=0, **settings)


def rps(model, cases, y):
    return ranked_probability_scores(model.assess(cases).proba, y).mean()


TRAIN, NEW = bags(150), bags(500, seed=1)
CASES, Y = graded(TRAIN)
NEW_CASES, NEW_Y = graded(NEW)
GOOD = 0.16
"""The base rates score 0.42, and the true model about 0.09."""


class OnlyPredicts(ClassifierMixin, BaseEstimator):
    """It takes no weights, and gives a column of labels."""

    def fit(self, X, y):
        self.model_ = LogisticRegression().fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)[:, None]


class Backwards(LogisticRegression):
    """Its classes are in falling order."""

    def fit(self, X, y, sample_weight=None):
        super().fit(X, 1 - y, sample_weight)
        self.classes_ = np.array([1, 0])
        return self


@pytest.mark.parametrize(
    "base",
    [
        RidgeClassifier(),
        SVC(),
        LinearDiscriminantAnalysis(),
        OnlyPredicts(),
        Backwards(),
        KDLOR(),
        make_pipeline(StandardScaler(), FrankHall(GaussianNB(), scale=["mild", "bad"])),
    ],
    ids=lambda base: type(base).__name__,
)
def test_every_sort_of_classifier_learns_the_grades_of_findings(base):
    result = joint(base, dependence=1).fit(CASES, Y).assess(NEW_CASES)
    assert ranked_probability_scores(result.proba, NEW_Y).mean() < GOOD
    assert np.mean(result.by_view["v"].ranks == NEW["truth"]) > 0.8


def test_wrapping_in_frank_hall_changes_nothing_and_the_seed_decides_all():
    tree = DecisionTreeClassifier(splitter="random", max_depth=4)
    plain, wrapped = (joint(base).fit(CASES, Y) for base in (tree, FrankHall(tree)))
    assert np.array_equal(plain.predict_proba(NEW_CASES), wrapped.predict_proba(NEW_CASES))
    assert (tree.random_state, plain.scorers_) == (None, {"v": "DecisionTreeClassifier"})


@pytest.mark.parametrize(
    "assumptions",
    [Assumptions(1.0), Assumptions(4.0), Assumptions(2.0, wrong_share=0.1, even_credit=0.3)],
)
def test_the_examples_have_the_gradient_of_the_objective(assumptions):
    bounds = np.where(np.arange(len(Y)) % 3, Y, np.nan)
    units = gather_knowledge(CASES, np.arange(3), bounds, 1 + Y, Y, None).split
    rng = np.random.default_rng(0)
    z = rng.normal(-1, 2, (len(units.owner["v"]), 2))
    problem = Problem({"v": z}, units, assumptions)
    above, below = posterior_examples(problem, {"v": z})["v"]
    gradient = problem.objective({"v": z}).gradient["v"]
    assert np.allclose((above + below) * expit(z) - above, gradient, atol=1e-5)


def test_a_classifier_learns_what_the_guide_cannot():
    train, new = (graded(bags(300, seed, score="1.5 * x * y")) for seed in (0, 1))
    model = joint(make_pipeline(PolynomialFeatures(), LogisticRegression())).fit(*train)
    assert rps(model, *new) < 0.4 * rps(joint("sparse-linear").fit(*train), *new)
    assert model.n_iter_ > 0


def test_the_held_out_loss_of_a_classifier_that_memorises_is_not_flattered():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"case": np.arange(900) // 6, "code": rng.integers(80, size=900)})
    cases = Cases.from_findings({"v": table.astype({"code": str})}, "case")
    model = JointMOL(DecisionTreeClassifier(), random_state=0).fit(cases, np.arange(150) % 2)
    assert min(model.loss_curve_) > 0.95 * np.log(2)


def test_grades_of_findings_bounds_and_weights_are_learned_from():
    with_truth = Cases.from_findings({"v": TRAIN}, "case", grades={"v": "truth"})
    assert rps(joint().fit(with_truth), NEW_CASES, NEW_Y) < GOOD

    is_lower = np.arange(len(Y)) % 2 == 0
    bounds = {"at_least": np.where(is_lower, Y, 0), "at_most": np.where(is_lower, 2, Y)}
    assert rps(joint().fit(CASES, **bounds), NEW_CASES, NEW_Y) < GOOD

    for base in (LogisticRegression(), LinearDiscriminantAnalysis()):
        weighted = joint(base).fit(CASES, np.where(is_lower, Y, 2 - Y), np.where(is_lower, 100, 1))
        assert rps(weighted, NEW_CASES, NEW_Y) < GOOD


def test_a_rare_grade_and_a_view_of_few_findings_get_a_stand_in():
    few = pd.DataFrame({"case": range(6), "z": np.arange(6.0)})
    cases = Cases.from_findings({"v": TRAIN.drop(columns="truth"), "few": few}, "case")
    y = np.minimum(Y, 1)
    y[:6] = [0, 1, 0, 1, 0, 2]
    model = joint(KNeighborsClassifier(9)).fit(cases, y)
    proba = model.predict_proba(cases)
    assert np.mean(proba.argmax(axis=1) == y) > 0.8
    assert 0 < proba[:, 2].mean() < 0.05
    assert "logistic regression" in model.scorers_["few"]


@pytest.mark.parametrize(("n_cases", "groups"), [(1, None), (3, None), (60, np.zeros(60))])
def test_a_few_cases_or_a_single_group_are_enough(n_cases, groups):
    cases, y = graded(TRAIN[: 3 * n_cases], groups=groups)
    assert rps(joint().fit(cases, y), cases, y) < (GOOD if n_cases == 60 else 0.5)


def test_large_data_and_cases_in_time_are_fitted_once_more_on_all(monkeypatch):
    in_time, _ = graded(TRAIN)
    in_time.times = np.arange(len(Y))
    models = [joint().fit(in_time, Y)]
    monkeypatch.setattr(_classifier, "ROUND_LOGITS", 500)
    monkeypatch.setattr(_classifier, "FEWEST_SAMPLED_CASES", 1)
    models.append(joint().fit(CASES, Y))
    for model in models:
        assert len(model.models_["v"].members) == 1
        assert rps(model, NEW_CASES, NEW_Y) < GOOD
        assert len(suggest(model, NEW_CASES, 3)) == 3


def test_a_declared_direction_holds_and_the_other_columns_still_count():
    model = joint(DecisionTreeClassifier(max_depth=4), directions={"x": "up"}).fit(CASES, Y)
    more, _ = graded(NEW.assign(x=NEW["x"] + np.random.default_rng(0).exponential(0.3, len(NEW))))
    before, after = (model.predict_proba(cases).cumsum(axis=1) for cases in (NEW_CASES, more))
    assert (after <= before + 1e-6).all()
    blind, _ = graded(NEW.assign(y=0.0))
    assert rps(model, NEW_CASES, NEW_Y) < 0.8 * rps(model, blind, NEW_Y)


def test_wrong_grades_are_allowed_for():
    cases, y = graded(bags(900))
    rng = np.random.default_rng(0)
    model = joint().fit(cases, np.where(rng.random(900) < 0.2, rng.integers(3, size=900), y))
    assert 0.1 < model.wrong_share_ < 0.3
    assert rps(model, NEW_CASES, NEW_Y) < 0.12


def test_context_reaches_the_classifier():
    train, new = (companions.as_cases(companions.strips(200, seed)) for seed in (0, 1))
    model = JointMOL(LogisticRegression(), context=True, random_state=0).fit(*train)
    assert np.mean(model.predict(new[0]) == new[1]) > 0.9


def test_pieces_of_a_text_are_found_beside_a_classifier():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=80)
    notes = [f"The wall is dry. {'Water leaks' if bad else 'Paint holds'} here." for bad in y]
    types = {"note": {"type": "text", "pieces": "sentences"}}
    cases = Cases.from_wide(pd.DataFrame({"note": notes}), {"v": ["note"]}, types=types)
    result = JointMOL(LogisticRegression(), random_state=0).fit(cases, y).assess(cases)
    assert (result.ranks == y).all()
    assert set(result.pieces.query("grade == 1")["start"]) == {len("The wall is dry. ")}


def test_each_view_has_its_base_through_blending_deciding_refitting_and_storing():
    views = {"v": TRAIN[::3], "w": TRAIN[1::3]}
    cases = Cases.from_findings({v: t.drop(columns="truth") for v, t in views.items()}, "case")
    boosting = LGBMClassifier(n_estimators=10, min_child_samples=5, n_jobs=1, verbose=-1)
    blend = joint({"v": "sparse-linear", "w": boosting}, BlendedMOL, dependence=1)
    assert blend.fit(cases, Y).scorers_ == {"v": "sparse linear", "w": "LGBMClassifier"}
    loaded = load_estimator(dump_estimator(blend), lambda: ["lightgbm.sklearn.LGBMClassifier"])
    assert np.array_equal(loaded.predict_proba(cases), blend.predict_proba(cases))

    deciding = DecidingModel(joint(), [Flag(at_least=2, miss_rate=0.1)], random_state=0)
    again = deciding.fit(CASES, Y).with_same_choices().fit(CASES, Y)
    assert np.mean(again.assess(NEW_CASES).decisions["flag"][NEW_Y == 2]) > 0.8
    assert (again.information_gain(NEW_CASES) > 0).any()


def test_what_cannot_be_a_base_is_refused():
    with pytest.raises(MolError, match="a scikit-learn classifier"):
        joint(LinearRegression()).fit(CASES, Y)
    with pytest.raises(MolError, match=r"MultinomialNB cannot be fitted.*Negative values"):
        joint(MultinomialNB()).fit(CASES, Y)
    with pytest.raises(MolError, match="'C' parameter"):
        joint(LogisticRegression(C=-1)).fit(CASES[:9], Y[:9])
