"""What is served has been tried. All data here is simulated."""

from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from molcore import Assessment, MolError
from molcore.evaluation import NewGrades, Predicted, Trial, UsualCases, base_rates
from molcore_flows._data import InMemory
from molcore_flows._fitting import fitting
from molcore_flows._fitting.holdout import score_holdout
from molcore_flows._training.contest import pass_gate
from molcore_flows._training.new_data import NewData
from molcore_flows._training.packing import pack
from molcore_flows._training.readings import Reading
from molcore_flows._training.trial import fault_of_model
from molcore_flows.operations.training import retrain, train
from molcore_schemas import load_dataset, load_spec
from support import QUICK, fitted, mol, project, wide_table

STEPS = np.abs(np.subtract(*np.indices((3, 3))))
SEEDS = st.integers(0, 2**16)


def drawn(rng, n, signal):
    """The true chances of three grades, and ranks that were drawn by them."""
    above = expit(signal * rng.normal(size=(n, 1)) - np.array([0.5, 1.5]) * max(signal / 2, 1))
    proba = -np.diff(above, prepend=1, append=0)
    return proba, (rng.random((n, 1)) < above).sum(axis=1)


def said(proba):
    return Assessment(None, np.arange(3), (proba @ STEPS).argmin(axis=1), proba, {})


def trial_of(truth, training, group_size=1):
    groups = np.arange(len(truth)) // group_size
    return Trial(truth, groups, base_rates(training, training, 3), STEPS)


@given(SEEDS, st.integers(1, 2_000), st.floats(0, 5), st.sampled_from([1, 7, 500]), st.booleans())
def test_a_sound_model_passes_however_few_or_noisy_the_cases(seed, n, signal, size, only_mild):
    rng = np.random.default_rng(seed)
    proba, truth = drawn(rng, n, signal)
    rows = truth == truth.min() if only_mild else slice(None)
    trial = trial_of(truth[rows], drawn(rng, 300, signal)[1], size)
    origin = 0.9 * proba + 0.1 * trial.base_rates
    assert trial.fault(said(proba[rows]), {"its origin": said(origin[rows])}) is None


@given(SEEDS, st.integers(500, 2_000), st.floats(2, 5), st.sampled_from([1, 7, 100]))
def test_a_model_that_is_clearly_worse_than_guessing_or_its_origin_fails(seed, n, signal, size):
    rng = np.random.default_rng(seed)
    proba, truth = drawn(rng, n, signal)
    trial = trial_of(truth, drawn(rng, 300, signal)[1], size)
    sure_and_blind = np.eye(3)[rng.permutation(truth)]
    assert "the base rates" in trial.fault(said(sure_and_blind), {})
    guessing = np.tile(trial.base_rates, (n, 1))
    assert "its origin" in trial.fault(said(guessing), {"its origin": said(proba)})
    assert "not numbers" in trial.fault(replace(said(proba), proba=proba * np.nan), {})


def test_base_rates_count_grades_that_are_only_partly_known():
    low, high = np.array([0, 0, 1, 1]), np.array([0, 0, 2, 2])
    assert base_rates(low, high, 3)[0] == 0.5


def fault_of(batch, relearned=None):
    rng = np.random.default_rng(0)
    old = Predicted(*drawn(rng, 400, 4), np.arange(400))
    new = Predicted(*batch, np.arange(len(batch[1])))
    relearned = np.full_like(new.proba, np.nan) if relearned is None else relearned
    grades = NewGrades(new, new, old, UsualCases(drawn(rng, 2_000, 4)[0]), relearned)
    fault = grades.fault([np.arange(len(new))])
    return fault and (fault.kind, len(fault.rows) < len(new))


@pytest.mark.parametrize("seed", range(3))
def test_constant_or_shuffled_grades_are_found_also_in_part_of_a_batch(seed):
    rng = np.random.default_rng(seed)
    proba, truth = drawn(rng, 900, 4)
    assert fault_of((proba, np.zeros(900, int))) == ("constant", False)
    assert fault_of((proba, np.full(900, 2))) == ("constant", False)
    assert fault_of((proba, np.where(np.arange(900) == 5, 2, 0))) == ("constant", False)
    assert fault_of((proba, np.where(np.arange(900) < 780, truth, 0)))[1]
    half_shuffled = np.where(rng.random(900) < 0.5, rng.permutation(truth), truth)
    assert fault_of((proba, half_shuffled)) == ("scrambled", False)
    humbler = (proba + proba.mean(axis=0)) / 2
    assert fault_of((proba, half_shuffled), humbler), "to be less sure is not to learn a new rule"


@pytest.mark.parametrize("seed", range(3))
def test_a_batch_that_was_picked_by_its_grades_or_its_findings_is_ordinary(seed):
    proba, truth = drawn(np.random.default_rng(seed), 1_500, 4)
    by_grade = [truth == 0, truth == 1, truth == 2, truth > 0, np.argsort(truth)]
    by_findings = [proba[:, 0] > 0.95, proba[:, 2] > 0.9, proba.max(axis=1) < 0.6]
    assert not any(fault_of((proba[rows], truth[rows])) for rows in by_grade + by_findings)


OLD, NEW = wide_table(400).assign(day=range(400)), wide_table(120, seed=1, start=400)
NEW["day"] = range(400, 520)
LATEST = QUICK + "split: {column: day, latest: 0.2}\n"


def bundle_of(spec):
    model, parts, recipe = fitted(load_spec(spec))
    return pack(model, model, recipe, parts, {})


def test_constant_grades_that_only_the_refit_would_learn_from_keep_the_champion():
    extra = QUICK + "split: {column: day, from: 320}\n"
    champion = bundle_of(project(OLD, extra))
    for batch, is_sound in ((NEW.assign(grade="low"), False), (NEW[NEW["grade"] == "low"], True)):
        dataset = load_dataset(load_spec(project(pd.concat([OLD, batch]), extra)))
        verdict, _ = pass_gate(dataset, {1: champion, 2: champion}, 2, 1, {})
        assert verdict.promote == is_sound
        assert is_sound or "120 grades that are new in cases.csv are all but" in verdict.reason


def test_a_first_model_is_not_refitted_on_a_latest_period_of_constant_grades():
    table = pd.concat([OLD, NEW.assign(grade="low")])
    scored, parts, recipe = fitted(load_spec(project(table, LATEST)))
    evaluation = score_holdout(scored, recipe, {}, parts)
    assert fault_of_model(scored, copy(scored), parts, evaluation).code == "grade-change"


def test_constant_grades_do_not_bear_each_other_out_under_history():
    rng = np.random.default_rng(0)
    wear = np.zeros((50, 20))
    for day in range(1, 50):
        wear[day] = 0.9 * wear[day - 1] + rng.normal(0, 0.45, 20)
    days, pumps = np.indices(wear.shape).reshape(2, -1)
    table = pd.DataFrame({"pump": pumps, "day": days, "y": np.digitize(wear.ravel(), [0, 1])})
    table["noise"] = (wear.ravel() + rng.normal(0, 1, wear.size)).round(2)
    Path("s.yaml").write_text(
        "name: pumps\ndata: d.csv\ncase: [pump, day]\nlabel: y\nscale: [0, 1, 2]\n"
        "history: {of: pump, at: day}\nviews: {v: {features: [noise], earlier: 1 case}}\n"
        "model: {base: sparse-linear}\n"
    )
    table[days < 35].to_csv("d.csv", index=False)
    champion = bundle_of("s.yaml")
    faults = []
    for grades in (table["y"], table["y"].where(days < 35, 0)):
        table.assign(y=grades).to_csv("d.csv", index=False)
        reading = Reading.of(champion, load_dataset(load_spec("s.yaml")))
        faults.append(NewData(reading).faulty_batch(reading))
    assert faults[0] is None
    assert "all but the same" in faults[1]


def knowing_nothing(dataset):
    """The same cases, with their grades dealt out anew."""
    ranks = np.random.default_rng(0).permutation(dataset.ranks)
    return dataset.with_facts(own_low=ranks, own_high=ranks)


def test_a_fit_by_passes_is_held_against_the_model_of_its_sample():
    good, parts, recipe = fitted(load_spec(project(wide_table(400))))
    spoilt = copy(fitting.refit(good, knowing_nothing(parts.train)))
    evaluation = score_holdout(spoilt, recipe, {}, parts)
    assert fault_of_model(spoilt, spoilt, parts, evaluation) is None, "it is as good as guessing"
    spoilt.started_from = good
    assert "the model of the sample" in fault_of_model(spoilt, spoilt, parts, evaluation)


@pytest.mark.usefixtures("mlflow_store")
def test_a_refit_that_went_wrong_is_never_champion_unless_that_is_accepted(monkeypatch):
    def refit(self, split, recipe, scored):
        return fitting.refit_on_all(scored, recipe, knowing_nothing(split.dataset))

    monkeypatch.setattr(InMemory, "refit", refit)
    spec = project(OLD)
    with pytest.raises(MolError, match="for the model before the refit") as refusal:
        train(spec)
    assert refusal.value.code == "poor-model"
    with pytest.raises(MolError):
        mol("predict", spec, "-o", "out.csv")
    assert train(spec, accept=["poor-model"])["champion"] == 2

    kept = retrain(project(pd.concat([OLD, wide_table(30, start=900).assign(grade=None)])))
    assert (kept["decision"], kept["champion"]) == ("kept", 2)
    assert "for the model before the refit" in kept["reason"]
