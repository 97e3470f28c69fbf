import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.base import BaseEstimator

from molcore import Assessment, Cases
from molcore._evaluation.scores import catch_curve
from molcore._monitoring.drift import Tally, p_value
from molcore._statistics import share_interval, upper_bound
from molcore.decisions import DecidingModel
from molcore.errors import collected_warnings
from molcore.evaluation import Agreement, all_scores, drift, fault_of_batch, profile
from molcore.inspection import attributions, feature_effects, plot_effects


def test_scores_are_those_of_scikit_learn():
    rng = np.random.default_rng(0)
    proba = rng.dirichlet([2, 1, 1], 40)[rng.integers(40, size=300)]  # with ties
    truth = (proba.cumsum(axis=1) < rng.random((300, 1))).sum(axis=1)
    ranks, scale = proba.argmax(axis=1), np.array(["ok", "bad", "dire"])
    scores = all_scores(Assessment(None, scale, ranks, proba, {}), truth)
    risks = {1: 1 - proba[:, 0], 2: proba[:, 2]}
    briers = [metrics.brier_score_loss(truth >= k, risk) for k, risk in risks.items()]
    assert scores["rps"] == pytest.approx(sum(briers))
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(truth, proba))
    recalls = metrics.recall_score(truth, ranks, average=None)
    assert [scores[f"recall_{grade}"] for grade in scale] == pytest.approx(recalls)
    for k, risk in risks.items():
        assert scores[f"auc_{scale[k]}"] == pytest.approx(metrics.roc_auc_score(truth >= k, risk))
    caught = metrics.roc_curve(truth == 2, risks[2], drop_intermediate=False)[1]
    assert catch_curve(risks[2], truth == 2)[1] == pytest.approx(caught)


@pytest.mark.parametrize(("hits", "n"), [(0, 20), (1, 100), (9, 300)])
def test_bounds_on_a_share_are_those_of_clopper_and_pearson(hits, n):
    values, exact = np.arange(n) < hits, stats.binomtest(hits, n).proportion_ci(0.8)
    assert upper_bound(values, np.arange(n), 1, 0.9) == pytest.approx(exact.high, rel=0.03)
    assert share_interval(values, np.arange(n), 0.9) == pytest.approx(tuple(exact))
    copies = values.repeat(7), np.arange(n).repeat(7)  # a group of copies counts as one case
    assert upper_bound(*copies, 1, 0.9) == pytest.approx(exact.high, rel=0.03)
    assert share_interval(*copies, 0.9) == pytest.approx(tuple(exact))


def test_without_groups_the_test_of_a_shift_is_pearsons():
    counts = np.array([[3000, 2000, 2500, 2500], [2900, 2130, 2490, 2480]])
    tallies = (Tally(row, row.sum()) for row in counts)
    assert p_value(*tallies) == pytest.approx(stats.chi2_contingency(counts).pvalue, rel=0.02)


def test_scrambled_and_reversed_batches_are_told_from_sound_hard_and_regraded_ones():
    rng = np.random.default_rng(0)
    risk = rng.beta(1, 9, 4_000)
    rare, groups = 1 * (rng.random(4_000) < risk), np.arange(4_000)
    old, unknown = Agreement.of(risk, rare, groups), Agreement()

    def fault(truth, rows=slice(None), usual=old, relearned=unknown):
        return fault_of_batch(usual, Agreement.of(risk[rows], truth[rows], groups[rows]), relearned)

    assert (
        fault(rng.permutation(rare)) == fault(rng.permutation(rare), usual=unknown) == "scrambled"
    )
    assert fault(1 - rare) == "reversed"
    assert fault(1 * (rng.random(4_000) < risk)) is None
    assert fault(rare, np.argsort(abs(risk - 0.2))[:300]) is None, "chosen for being hard"
    assert fault(rng.permutation(rare), relearned=old) is None, "a new rule, which can be learned"


class Rule(BaseEstimator):
    """Severe where x is high, the surface is ice, or the note says so. `level` does nothing."""

    def fit(self, cases, y):
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, cases):
        table = cases.findings("v")
        said = table["note"].str.contains("leak", case=False).astype(float)
        risk = stats.logistic.cdf(2 * table["x"] + 2 * (table["surface"] == "ice") + 3 * said - 2)
        return np.column_stack([1 - risk, risk])


def draw(seed, n=1_000, size=1, **changes):
    rng, groups = np.random.default_rng(seed), np.arange(n) // size
    table = pd.DataFrame({"x": rng.normal(size=n), "level": rng.normal(size=n)[groups]})
    table["surface"] = rng.choice(["dry", "wet", "ice"], n)
    table["note"] = [f"a {word} was seen" for word in rng.choice(["leak", "stain", "dent"], n)]
    table = table.assign(**changes)
    cases = Cases.from_wide(table, {"v": list(table)}, groups=groups, types={"note": "text"})
    return cases, 1 * (rng.random(n) < Rule().predict_proba(cases)[:, 1])


@pytest.fixture(scope="module")
def model():
    return DecidingModel(Rule(), scale=[0, 1]).fit(*draw(0))


def shifts(model, old, new):
    with collected_warnings():
        usual = json.loads(json.dumps(profile(model, *old, model.assess(old[0]))))
        return {shift["what"] for shift in drift(usual, model, model.assess(new[0]))}


@pytest.mark.slow
def test_new_groups_are_no_drift_and_a_real_shift_is(model):
    pairs = [(draw(seed, 500, 50), draw(seed + 50, 500, 50)) for seed in range(25)]
    assert sum(bool(shifts(model, *pair)) for pair in pairs) <= 1
    old = draw(0, size=100)
    assert shifts(model, old, draw(1, size=100, level=lambda t: t.level + 4)) == {"level in v"}
    assert shifts(model, old, draw(1, size=100, x=lambda t: t.x + 1)) == {"x in v", "predictions"}
    assert "note in v" in shifts(model, old, draw(1, note="ganz andere Worte hier"))


def test_effects_are_the_partial_dependence_in_the_users_units(model):
    cases = draw(1, n=120)[0]
    effects, table = feature_effects(model, cases), cases.findings("v")
    for row in effects.query("feature in ('x', 'surface')").itertuples():
        changed = Cases.from_wide(table.assign(**{row.feature: row.value}), {"v": list(table)})
        assert row.chance == pytest.approx(Rule().predict_proba(changed)[:, 1].mean())
    words = effects.query("feature == 'note'").set_index("value")["chance"]
    assert words.idxmax() == "leak"
    assert effects.iloc[-1][["feature", "strength"]].tolist() == ["level", pytest.approx(0)]
    assert [axes.get_title() for axes in plot_effects(effects).axes][-1] == "level"


def test_effects_never_show_a_rare_value(model):
    cases = draw(1, n=200, surface=lambda t: t.surface.mask(t.index < 9, "Ada's lane"))[0]
    rows = feature_effects(model, cases).query("feature == 'surface'")
    assert (set(rows["value"]), set(rows["omitted"])) == ({"dry", "wet", "ice"}, {1})


def test_attributions_name_the_value_and_the_word(model):
    case = draw(1, n=1, x=0.0, surface="dry", note="A Leak was seen")[0]
    found = attributions(model, case, "v", 0, draw(2, n=40)[0].findings("v"))
    assert found[0].column == "note"
    assert found[0].parts == {"leak": pytest.approx(stats.logistic.cdf(1) - stats.logistic.cdf(-2))}
    assert (found[-1].column, found[-1].steps < 0) == ("surface", True)
