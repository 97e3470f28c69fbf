"""The gate's contest: a challenger against the champion, on cases that neither has seen."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from molcore.decisions import decisions_of
from molcore.errors import collected_warnings
from molcore.evaluation import Contest, Entrant, GateResult
from molcore.internal import FEWEST_TO_COMPARE, promises, sample
from molcore_flows._fitting import Estimator
from molcore_flows._models.bundle import Bundle
from molcore_flows._training.new_data import NewData, known_to
from molcore_flows._training.readings import COMPARED_CASES, Incomparable, Read, Reading
from molcore_schemas import Dataset
from molcore_schemas.internal import load_for_prediction, sides

NEARLY_ALL = 0.9
"""An earlier champion takes part only while it can grade this share of the contest's cases."""


def pass_gate(
    dataset: Dataset,
    models: Mapping[int, Bundle],
    challenger: int,
    champion: int,
    anchors: Mapping[str, int],
    read: Read = load_for_prediction,
) -> tuple[GateResult, list[dict[str, Any]]]:
    """The verdict, and the drift that was found. `models` has each version that is named."""
    # Under `split`, a case's side depends on the others, so it is fixed before any is left out.
    side = sides(dataset)
    placed = dataset.with_facts(placed=np.column_stack([side.train, side.test]))
    today = known_to(placed, *models.values())
    try:
        old = Reading.of(models[champion], today, read)
    except Incomparable as why:
        return GateResult(False, f"The champion cannot be compared: {why}."), []
    new = Reading.of(models[challenger], today, read)
    with collected_warnings():
        new_data = NewData(old)
        if fault := new_data.faulty_batch(new):
            return GateResult(False, fault), new_data.shifts()

        readings = {challenger: new, champion: old}
        of_both = _fair(today, [new, old])
        for version in set(anchors.values()) - {champion}:
            with suppress(Incomparable):
                reading = Reading.of(models[version], today, read)
                if reading.gradable[of_both].sum() >= NEARLY_ALL * len(of_both):
                    readings[version] = reading
        anchors = {key: each if each in readings else champion for key, each in anchors.items()}
        fair = _fair(today, readings.values())
        verdict = _contest(fair, readings, challenger, champion, anchors)
        if old.change:
            verdict = replace(verdict, reason=f"{verdict.reason} {_remarks(old, new)}")
        return verdict, new_data.shifts()


def _fair(today: Dataset, readings: Collection[Reading]) -> np.ndarray:
    """The positions of the graded holdout cases that all models can grade, and none has seen.

    A case counts as seen if any model trained on its group, whichever spec defines the groups.
    """
    fair = sides(today).test & (today.ranks >= 0)
    fair &= np.any([reading.has_findings for reading in readings], axis=0)
    seen = np.any([reading.seen for reading in readings], axis=0)
    for reading in readings:
        fair &= reading.gradable & ~reading.with_their_groups(seen)
    return np.flatnonzero(fair)


def _remarks(champion: Reading, challenger: Reading) -> str:
    """What to know of a contest in which each model read the cases in its own way."""
    remarks = [f"Each read the cases by its own spec, as {champion.change}."]
    alone = {
        "champion": (champion.gradable & ~challenger.gradable).sum() + champion.n_more,
        "challenger": (challenger.gradable & ~champion.gradable).sum(),
    }
    n_all = len(champion.is_read) + champion.n_more
    for name, n_cases in alone.items():
        if n_cases:
            remarks.append(f"Only the {name} can grade {n_cases:,} of {n_all:,} cases.")
    return " ".join(remarks)


def _contest(
    fair: np.ndarray,
    readings: Mapping[int, Reading],
    challenger: int,
    champion: int,
    anchors: Mapping[str, int],
) -> GateResult:
    """Compare the models on the `fair` cases. The challenger reads all of today's."""
    new, old = readings[challenger], readings[champion]
    spec = new.dataset.spec
    tested = new.dataset[fair]
    truth = tested.ranks
    groups = tested.group_codes
    contest = Contest(truth, groups, _costs(new.bundle.scored), spec.retrain)
    entrants = {}
    if len(fair):
        for version, reading in readings.items():
            result = reading.assess(fair)
            made = promises(reading.bundle.scored, result, truth)
            entrants[version] = Entrant(version, result.ranks, result.proba, made)
    if _same_model(new, old):
        # No holdout could show it to be as good, and none is needed.
        broken = entrants and contest.broken_promises(entrants[challenger], entrants[champion])
        if broken:
            return GateResult(False, f"On {len(fair):,} holdout cases, {'; '.join(broken)}.")
        reason = "The challenger has the champion's training side, and grades the holdout alike."
        if spec.refit:
            reason += " It has also learned from the holdout as it is now."
        return GateResult(True, reason, [], {f"anchor_{m}": v for m, v in anchors.items()})
    if len(fair) < FEWEST_TO_COMPARE or groups.max() < 1:
        return GateResult(
            False,
            f"Comparing needs {FEWEST_TO_COMPARE} graded holdout cases, in two groups or more, "
            f"that both models can grade and that neither model has seen; there are {len(fair)}.",
        )
    best = {measure: entrants[version] for measure, version in anchors.items()}
    return contest.judge(entrants[challenger], entrants[champion], best)


def _costs(model: Estimator) -> np.ndarray:
    """The matrix of the model's loss.

    Under `decide.costs`, a mistake of one step is made to cost 1 on average, so that the margin
    means the same whatever the unit of the costs.
    """
    costs = np.asarray(model.costs_, dtype=float)
    if not any(decision.sets_grades for decision in decisions_of(model)):
        return costs
    regret = costs - costs.diagonal()[:, None]
    return regret / (np.mean([regret.diagonal(1), regret.diagonal(-1)]) or regret.max())


def _same_model(first: Reading, second: Reading) -> bool:
    """Whether two models are alike, as when only holdout cases came in, or a view was renamed."""
    if first.bundle.spec.model != second.bundle.spec.model:
        return False
    if not np.array_equal(first.bundle.trained_on, second.bundle.trained_on):
        return False
    if not np.array_equal(first.gradable, second.gradable):
        return False
    rows = np.flatnonzero(first.gradable)
    rows = rows[sample(len(rows), COMPARED_CASES, np.random.default_rng(0))]
    one, other = first.assess(rows), second.assess(rows)
    return np.allclose(one.proba, other.proba, atol=1e-6) and np.array_equal(one.ranks, other.ranks)
