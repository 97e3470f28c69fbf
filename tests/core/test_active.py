import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from molcore import (
    BlendedMOL,
    Cases,
    CoordinateDescentMOL,
    JointMOL,
    LocalApproximationMOL,
    MolError,
    MolWarning,
)
from molcore.active import (
    CRITERIA,
    Criterion,
    Distances,
    dominance_indices,
    preference_preorder,
    relation,
    suggest,
)
from molcore.active._variance import VarianceReduction
from molcore.datasets import make_synthetic
from molcore.decisions import DecidingModel, Flag

DATA = make_synthetic("C2,5H3,5", 500, single_view=0.4, random_state=0)
GRADED, POOL = DATA.cases[:80], DATA.cases[80:]
VALUES = st.sampled_from([0.0, 1.0, 2.0, -3.5, np.inf, np.nan])


@pytest.fixture(scope="module")
def model():
    return JointMOL(random_state=0).fit(GRADED, DATA.y[:80])


def test_the_worked_example():
    dominated, dominating = dominance_indices([(3, 1), (2, 2), (2, 3), (1, np.nan)])
    assert np.allclose(dominated, [7 / 3, 17 / 6, 2, 9 / 2])
    assert np.allclose(dominating, [19 / 6, 17 / 6, 11 / 3, 2])


@given(
    arrays(float, st.tuples(st.integers(0, 9), st.just(3)), elements=VALUES),
    arrays(float, (2, 3), elements=st.floats(0, 3)),
)
def test_indices_equal_the_definitions_read_over_all_pairs(matrix, numbers):
    weights, (tie, unknown, opposite) = numbers
    found = dominance_indices(matrix, weights, Distances(tie, unknown, opposite))
    for index, preference in zip(found, "><", strict=True):
        d = {">": opposite, "<": opposite, "~": tie, "?": unknown, preference: 0}
        expected = [
            sum(
                weight * d[relation(row[k], other[k])]
                for k, weight in enumerate(weights)
                for j, other in enumerate(matrix)
                if j != i
            )
            for i, row in enumerate(matrix)
        ]
        assert np.allclose(index, expected)


def test_relations_and_preorder():
    assert [relation(1, x) for x in (0, 2, 1, np.nan)] == [">", "<", "~", "?"]
    assert preference_preorder([1, np.nan, 5, 1]) == [[2], [0, 3]]


@pytest.mark.parametrize("strategy", ["dominance", "weighted-sum", "random"])
def test_picks_are_distinct_repeatable_and_never_graded(model, strategy):
    picks, again = (
        suggest(model, DATA.cases[:160], 500, graded=GRADED, strategy=strategy, random_state=1)
        for _ in "12"
    )
    assert sorted(picks["case"]) == list(POOL.ids[:80])
    assert picks.equals(again)
    assert picks["reason"].str.len().min() > 5


def test_row_numbers_of_another_table_are_not_taken_for_graded_cases(model):
    other = make_synthetic("C2,5H3,5", 50, random_state=9).cases
    assert len(suggest(model, other, 50, graded=GRADED)) == 50


def test_expected_loss_alone_picks_the_most_uncertain(model):
    risk = (model.predict_proba(POOL) @ model.costs_).min(axis=1)
    picks = suggest(model, POOL, 5, criteria=["expected-loss"])
    assert picks["position"].tolist() == np.argsort(-risk)[:5].tolist()


def test_information_gain_prefers_the_view_with_few_grades():
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    rare = (np.arange(600) < 12) | (np.arange(600) >= 450)
    table = pd.DataFrame({"a": np.where(rare, np.nan, x), "b": np.where(rare, x, np.nan)})
    cases, y = Cases.from_wide(table, {"a": ["a"], "b": ["b"]}), x + rng.normal(size=600) / 2 > 0
    model = JointMOL("kernel", random_state=0).fit(cases[:300], y[:300])
    assert (suggest(model, cases[300:], 20, criteria=["information-gain"])["case"] >= 450).all()


@pytest.mark.parametrize("method", [LocalApproximationMOL, CoordinateDescentMOL])
def test_criteria_work_with_the_papers_methods_where_defined(method):
    model = method(random_state=0).fit(GRADED, DATA.y[:80] > 3)
    undefined = ("information-gain", "variance-reduction", "decision-doubt")
    for criteria in [None, *([name] for name in CRITERIA if name not in undefined)]:
        assert suggest(model, POOL, 4, graded=GRADED, criteria=criteria)["case"].nunique() == 4
    for name in undefined:
        with pytest.raises(MolError, match="not defined for this model"):
            suggest(model, POOL, criteria=[name])


@pytest.mark.parametrize("n_thresholds", [1, 3])
def test_variance_reduction_equals_the_fall_in_variance_by_inverting_the_precision(n_thresholds):
    rng = np.random.default_rng(0)
    G, w = rng.normal(size=(12, n_thresholds, 7)), rng.random((12, n_thresholds))
    w[:3] = 0

    def variance(graded):
        precision = np.eye(7) + sum(G[j].T @ G[j] for j in graded)
        return np.einsum("ik,ikr,rs,iks->", w, G, np.linalg.inv(precision), G)

    reduction, picks = VarianceReduction(G, w), []
    for pick in (4, 0, 9, 4):
        assert np.allclose(
            reduction.gains(), [variance(picks) - variance([*picks, j]) for j in range(12)]
        )
        reduction.note_pick(pick)
        picks.append(pick)


def test_a_sample_of_a_large_pool_gives_nearly_the_same_gains(monkeypatch):
    rng = np.random.default_rng(0)
    G, w = rng.normal(size=(1500, 2, 6)) * np.arange(1, 7) / 9, rng.random((1500, 2)) ** 4
    sampled = VarianceReduction(G, w).gains()
    monkeypatch.setattr("molcore.active._variance.MOST_TARGETS", 3000)
    assert np.allclose(sampled, VarianceReduction(G, w).gains(), rtol=0.15)


def test_variance_reduction_covers_the_common_categories_that_are_new_once_each():
    codes = np.array([*"ab" * 20, *"ab" * 50, *"c" * 40, *"d" * 30, *"efgh"])
    cases = Cases.from_wide(pd.DataFrame({"code": codes}), {"v": ["code"]})
    y = (np.arange(len(codes)) % 2 == 0) ^ (np.arange(len(codes)) % 20 == 0)
    model = JointMOL("sparse-linear", random_state=0).fit(cases[:40], y[:40])
    with pytest.warns(MolWarning, match="unseen in training"):
        picks = suggest(model, cases[40:], 2, graded=cases[:40], criteria=["variance-reduction"])
    assert sorted(codes[picks["case"]]) == ["c", "d"]


@pytest.mark.slow
def test_with_a_flag_the_default_moves_towards_its_threshold():
    deciding = DecidingModel(JointMOL("kernel"), [Flag(at_least=4, share=0.3)], random_state=0)
    deciding.fit(GRADED, DATA.y[:80])
    risk, threshold = (
        deciding.assess(POOL).decisions["risk"],
        deciding.decisions_["flag"].threshold_,
    )
    place = pd.Series(risk).rank().to_numpy() - (risk < threshold).sum()
    alone = suggest(deciding, POOL, 5, criteria=["decision-doubt"])
    assert abs(place[alone["position"]]).max() <= 6
    with_flag, without = (
        np.median(abs(place[suggest(m, POOL, 30, graded=GRADED, random_state=0)["position"]]))
        for m in (deciding, deciding.estimator_)
    )
    assert with_flag < without


def test_with_no_model_the_start_covers_every_cluster():
    rng = np.random.default_rng(0)
    cluster = np.repeat(np.arange(4), [300, 60, 20, 20])
    table = pd.DataFrame(np.eye(4)[cluster] * 10 + rng.normal(size=(400, 4)) / 3)
    picks = suggest(None, Cases.from_wide(table, {"v": list(table)}), 8, random_state=0)
    assert len(set(cluster[picks["position"]])) == 4


@pytest.mark.parametrize("values", [[1.0], [1.0, 2.0], [3.0] * 5])
def test_with_no_model_a_tiny_or_uniform_pool_is_picked_whole(values):
    cases = Cases.from_wide(pd.DataFrame({"x": values}), {"v": ["x"]})
    assert sorted(suggest(None, cases, 9)["position"]) == list(range(len(values)))


@pytest.mark.parametrize("width", [1, 4, 40])
def test_with_no_model_the_picks_cover_every_dense_kind_and_no_outlier(width):
    rng = np.random.default_rng(0)
    kind = np.repeat([0, 1, 2, 3, -1], [300, 60, 20, 20, 12])
    centres = rng.normal(size=(4, width)) + 3 * np.array([[0], [1], [-1], [2]])
    X = centres[kind] + rng.normal(size=(len(kind), width)) / 5
    X[kind == -1] = rng.choice([-1, 1], (12, width)) * rng.uniform(9, 30, (12, width))
    table = pd.DataFrame(X)
    cases = Cases.from_wide(table, {"v": list(table)})
    first = suggest(None, cases, 12, random_state=0)["position"]
    assert set(kind[first]) >= {0, 1, 2, 3}
    if width > 1:  # along one number, the outliers on each side are a kind of their own
        assert -1 not in kind[suggest(None, cases, 30, random_state=0)["position"]]

    graded = cases[np.flatnonzero(kind != 1)[::4]]
    assert kind[suggest(None, cases, 1, graded=graded)["position"]] == [1]


def test_finding_queries_skip_findings_with_a_grade(model):
    pool = POOL.with_finding_grades({"x": np.ones(len(POOL.findings("x")))})
    picks = suggest(model, pool, 30, query="finding", random_state=0)
    assert set(picks["view"]) == {"z"}
    assert picks["finding"].isin(pool.findings("z").index).all()
    assert picks["finding"].is_unique


def test_a_mix_keeps_to_its_budget_and_follows_the_costs(model):
    shares = []
    for cost in (0.1, 5):
        picks = suggest(
            model, POOL, 999, query="mixed", budget=12, costs={"finding": cost}, random_state=0
        )
        whole = picks["view"].isna()
        assert 11 < picks["cost"].sum() <= 12 + 1e-9
        assert not set(picks["case"][whole]) & set(picks["case"][~whole])
        shares.append(whole.mean())
    assert shares[0] < 0.3 < 0.7 < shares[1]


@pytest.mark.slow
def test_a_large_pool_builds_nothing_quadratic(model):
    pool = make_synthetic("C2,5H3,5", 100_000, random_state=1).cases
    tracemalloc.start()
    picks = suggest(model, pool, 10, graded=GRADED, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert picks["case"].nunique() == 10
    assert peak < 150e6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criteria": ["diversty"]}, "Did you mean 'diversity'"),
        ({"criteria": [Criterion("short", lambda _: [1])]}, "one value per candidate"),
        ({"query": "bag"}, "case, finding, piece, mixed"),
        ({"costs": {"case": 0}}, "positive"),
    ],
)
def test_bad_options_are_refused(model, options, message):
    with pytest.raises(MolError, match=message):
        suggest(model, POOL, **options)


def test_a_graded_case_is_recognised_whatever_the_type_of_its_numbers():
    table = pd.DataFrame({"x": range(6)})
    pool, graded = (Cases.from_wide(t, {"v": ["x"]}) for t in (table.astype(float), table[:4]))
    assert sorted(suggest(None, pool, 6, graded=graded)["case"]) == [4, 5]


def test_the_first_picks_cover_each_topic_of_text_beside_tags():
    topics = ["rust on the outer pipe wall", "water leaks from a loose valve", "paint has faded"]
    topic = np.repeat(np.arange(3), [60, 20, 10])
    notes = [f"{topics[t]} near mark {n % 7}" for n, t in enumerate(topic)]
    table = pd.DataFrame({"note": notes, "tags": [("old", "wet"), None] * 45})
    cases = Cases.from_wide(table, {"v": list(table)}, types={"note": "text", "tags": "tags"})
    picks = suggest(None, cases, 5, graded=cases[:2], query="mixed", random_state=0)
    assert set(topic[picks["position"]]) >= {1, 2}
    assert picks["position"].min() >= 2


@pytest.mark.slow
def test_the_default_criteria_follow_what_the_model_offers():
    with_weights, trees = (
        suggest(model.fit(GRADED, DATA.y[:80] > 3), POOL, 2, graded=GRADED)
        for model in (BlendedMOL(random_state=0), JointMOL("trees", dependence=1, random_state=0))
    )
    assert (with_weights["variance-reduction"] > 0).all()
    assert list(trees)[-3:] == ["expected-loss", "diversity", "representativeness"]
