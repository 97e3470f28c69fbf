"""What flows rely on in every model, a stranger's too, and how scikit-learn's tools meet ours."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, log_loss
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import molcore
from molcore import Capabilities, Cases, JointMOL, LocalApproximationMOL, MolError, SingleBinaryMOL
from molcore.active import suggest
from molcore.datasets import make_synthetic
from molcore.decisions import DecidingModel
from molcore.ordinal import KDLOR, DataReplication, FrankHall
from support import SCALE, wide_table

TABLE = wide_table(140).set_index("id")
VIEWS = {"a": ["a1", "a2"], "b": ["b1", "kind"]}
CASES, Y = Cases.from_wide(TABLE, VIEWS), TABLE["grade"]
RANKS = Y.map(SCALE.index).to_numpy()


def test_an_assessment_agrees_with_predict_and_pools_once(monkeypatch):
    model = JointMOL("kernel", scale=SCALE, random_state=0).fit(CASES, Y)
    expected = model.predict(CASES)
    calls, pool = [], JointMOL._pool
    monkeypatch.setattr(JointMOL, "_pool", lambda *given: calls.append(1) or pool(*given))
    result = model.assess(CASES)
    chances = ["p_low", "p_medium", "p_high"]
    assert list(result.cases) == ["id", "grade", "driver", "driver_in_doubt", *chances]
    assert result.cases["grade"].tolist() == expected.tolist()
    highest = result.findings.groupby("id")["grade"].max()
    assert (highest <= result.cases.set_index("id")["grade"]).all()
    deciding = result.findings.loc[result.findings.groupby("id")["responsibility"].idxmax()]
    assert deciding["view"].tolist() == result.cases["driver"].tolist()
    assert len(calls) == 1


class Plain(BaseEstimator):
    """Its classes_ are in alphabetical order, as most classifiers' are."""

    def fit(self, cases, y):
        self.model_ = LogisticRegression(C=100).fit(self._worst(cases), y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, cases):
        return self.model_.predict_proba(self._worst(cases))

    def _worst(self, cases):
        worst = np.full(len(cases), -9.0)
        for view, score in (("a", "a1 + a2 / 2"), ("b", "b1 + 0.25")):
            np.maximum.at(worst, cases.case_index(view), cases.findings(view).eval(score))
        return worst[:, None]


class ByFinding(Plain):
    capabilities = Capabilities(findings=True)


class Careless(Plain):
    def predict_proba(self, cases):
        return 2 * super().predict_proba(cases)


def test_a_plain_estimator_gets_the_contract_in_the_order_of_the_scale():
    model = DecidingModel(Plain(), scale=[*SCALE, "dire"]).fit(
        CASES, Y.mask(np.arange(140) < 9), at_least=Y.where(Y == "medium")
    )
    result = model.assess(CASES)
    assert np.mean(result.ranks == RANKS) > 0.75
    assert not result.proba[:, 3].any()
    assert result.cases["driver"].isna().all()
    assert len(suggest(model, CASES, 3)) == 3
    with pytest.raises(MolError, match="cannot grade findings"):
        _ = result.findings
    with pytest.raises(MolError, match="does not declare that it takes weights"):
        model.fit(CASES, Y, 1 + RANKS)
    with pytest.raises(MolError, match="sum to 1"):
        DecidingModel(Careless(), scale=SCALE).fit(CASES, Y).predict(CASES)


def test_a_plain_estimator_that_declares_it_names_the_deciding_finding():
    drivers = DecidingModel(ByFinding(), scale=SCALE).fit(CASES, Y).assess(CASES).cases["driver"]
    a, b = (TABLE.eval(score).fillna(-9).to_numpy() for score in ("a1 + a2 / 2", "b1 + 0.25"))
    assert np.mean(drivers == np.where(a > b, "a", "b")) > 0.97


class Wrapper(ClassifierMixin, BaseEstimator):
    """A plain wrapper around one of ours."""

    def __init__(self, scale=None):
        self.scale = scale

    def fit(self, cases, y):
        self.model_ = JointMOL("sparse-linear", scale=self.scale, random_state=0).fit(cases, y)
        self.classes_ = self.model_.classes_
        return self

    def predict_proba(self, cases):
        return self.model_.predict_proba(cases)

    def predict(self, cases):
        return self.classes_[self.predict_proba(cases).argmax(axis=1)]


def searched(model, X, y):
    grid = {"scale": [model.scale]}
    search = GridSearchCV(model, grid, scoring="neg_log_loss", cv=2, error_score="raise")
    return search.fit(X, y).best_score_


TOOLS = {
    "direct": lambda model, X, y: -log_loss(y, model.predict_proba(X)),
    "neg_log_loss": get_scorer("neg_log_loss"),
    "roc_auc_ovr": get_scorer("roc_auc_ovr"),
    "pipeline": lambda model, X, y: get_scorer("neg_log_loss")(make_pipeline(model), X, y),
    "search": searched,
    "folds": lambda model, X, y: (
        -log_loss(y, cross_val_predict(model, X, y, cv=2, method="predict_proba"))
    ),
    "calibrated": lambda model, X, y: CalibratedClassifierCV(model, cv=2).fit(X, y).score(X, y),
}
ROWS = TABLE[["a1", "a2", "b1"]].fillna(-2).to_numpy()


@pytest.mark.parametrize("scale", [SCALE, [2, 1, 0]])
@pytest.mark.parametrize("kind", ["ours", "wrapper", "ordinal"])
def test_every_tool_that_would_mix_up_the_probabilities_is_refused_with_the_remedy(kind, scale):
    model, X = {
        "ours": (JointMOL("sparse-linear", scale=scale, random_state=0), CASES),
        "wrapper": (Wrapper(scale), CASES),
        "ordinal": (FrankHall(LogisticRegression(), scale=scale), ROWS),
    }[kind]
    y = np.array(scale)[RANKS]
    model.fit(X, y)
    for tool in TOOLS.values():
        with pytest.raises(MolError, match=r"y.map\(scale.index\)") as refusal:
            tool(model, X, y)
        assert refusal.value.code == "grades-renumbered"


@pytest.mark.filterwarnings("error")
def test_on_ranks_every_tool_works_and_gets_the_probabilities_of_the_words():
    of_words = JointMOL("sparse-linear", scale=SCALE, random_state=0).fit(CASES, Y)
    of_ranks = clone(of_words).set_params(scale=range(3)).fit(CASES, RANKS)
    assert np.array_equal(of_ranks.predict_proba(CASES), of_words.assess(CASES).proba)
    scores = {name: tool(of_ranks, CASES, RANKS) for name, tool in TOOLS.items()}
    assert scores["direct"] == scores["neg_log_loss"] == scores["pipeline"]
    assert min(scores.values()) > -0.7
    assert get_scorer("accuracy")(of_words, CASES, Y) == np.mean(of_words.predict(CASES) == Y)


def test_a_plugins_wrapper_is_read_by_the_names_of_its_columns():
    model = DecidingModel(Wrapper(), scale=SCALE).fit(CASES, Y)
    assert np.allclose(
        model.assess(CASES).proba, model.estimator_.estimator_.model_.assess(CASES).proba
    )


def test_tools_that_need_an_array_are_refused():
    model = JointMOL("sparse-linear", scale=SCALE).fit(CASES, Y)
    with pytest.raises(TypeError, match="Cases cannot"):
        permutation_importance(model, CASES, Y)
    with pytest.raises(TypeError, match="Cases cannot"):
        make_pipeline(StandardScaler(), model).fit(CASES, Y)
    assert make_pipeline(model).score(CASES, Y) == model.score(CASES, Y)


@pytest.mark.filterwarnings("error")
def test_a_sorted_scale_is_not_warned_of():
    assert log_loss(RANKS, JointMOL("sparse-linear").fit(CASES, RANKS).predict_proba(CASES)) < 0.5


@pytest.mark.parametrize("method", [LocalApproximationMOL, molcore.CoordinateDescentMOL])
def test_a_pipeline_is_a_base_inside_or_around_frank_and_hall_with_weights(method):
    weights, same, line = (
        np.random.default_rng(0).random(140),
        FunctionTransformer(),
        LogisticRegression(),
    )
    bases = (
        FrankHall(line),
        FrankHall(make_pipeline(same, line)),
        make_pipeline(same, FrankHall(line)),
    )
    plain, *piped = (
        method(b, random_state=0).fit(CASES, RANKS, weights).predict_proba(CASES) for b in bases
    )
    assert np.allclose(piped, plain)
    assert not np.allclose(
        plain, method(bases[0], random_state=0).fit(CASES, RANKS).predict_proba(CASES)
    )


@pytest.mark.parametrize(
    "model",
    [
        *(JointMOL(base) for base in ("kernel", "sparse-linear", "trees")),
        *(LocalApproximationMOL(base) for base in (KDLOR(), DataReplication(), SVC(), None)),
        *(molcore.CoordinateDescentMOL(), molcore.TriTraining(), SingleBinaryMOL()),
        *(molcore.FlatModel(), molcore.BlendedMOL("sparse-linear")),
    ],
    ids=repr,
)
def test_a_constant_column_or_view_breaks_no_method(model):
    table = TABLE.assign(b1=TABLE["b1"] * 0, same=1.0, word="x")
    cases = Cases.from_wide(table, {"a": ["a1", "a2"], "b": ["b1"]}, shared=["same", "word"])
    proba = model.set_params(random_state=0).fit(cases, RANKS).predict_proba(cases)
    assert np.allclose(proba.sum(axis=1), 1)
    assert -model.score(cases, RANKS) < np.abs(RANKS - np.median(RANKS)).mean()


def test_one_binary_classifier_learns_all_views_and_thresholds():
    train, test = (make_synthetic("H2,5H2,5", n, random_state=n) for n in (400, 2000))
    first, model = (
        SingleBinaryMOL(max_iter=n, random_state=0).fit(train.cases, train.y) for n in (0, 8)
    )
    assert model.classifier_.classes_.tolist() == [0, 1]
    assert -model.score(test.cases, test.y) < 0.22 < -first.score(test.cases, test.y)
    grades = model.assess(test.cases).by_view["x"].ranks + 1
    assert np.abs(grades - test.finding_grades["x"]).mean() < 0.35


@pytest.mark.parametrize(
    "model", [JointMOL(), JointMOL("kernel"), molcore.BlendedMOL(), molcore.FlatModel()], ids=repr
)
def test_a_fit_with_the_same_choices_does_not_search_and_is_as_good(model, caplog):
    train, test = (make_synthetic("H2,5H2,5", n, random_state=n) for n in (300, 1000))
    first = model.set_params(random_state=0).fit(train.cases[:260], train.y[:260])
    with caplog.at_level("INFO", "molcore"):
        again = clone(first.with_same_choices()).fit(train.cases, train.y)
    assert caplog.text
    assert "choosing" not in caplog.text
    assert again.get_params() == first.get_params()
    assert str(again.summary()).replace("sparse p", "p") == str(first.summary()).replace(
        "sparse p", "p"
    )
    assert again.score(test.cases, test.y) > first.score(test.cases, test.y) - 0.03


def test_another_base_drops_the_choices_that_were_made_under_the_old_one():
    again = JointMOL("kernel").fit(CASES, RANKS).with_same_choices()
    assert again.set_params(base="sparse-linear").fit(CASES, RANKS).scorers_["a"] == "sparse linear"
