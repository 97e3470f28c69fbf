"""Whether a model becomes champion: as the first, or through the gate of `mol retrain`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from molcore import MolError
from molcore.decisions import decisions_of
from molcore.errors import Notice, collected_warnings
from molcore.evaluation import MEASURES, Contest, Entrant, GateResult
from molcore.internal import FEWEST_TO_COMPARE, group_codes, promises
from molcore_flows._fitting import Estimator
from molcore_flows._models.bundle import Bundle
from molcore_flows._models.registry import ModelRegistry, anchors_of
from molcore_flows._runtime.addresses import Unavailable
from molcore_flows._runtime.console import say
from molcore_flows._runtime.orchestration import orchestrator, retried_step
from molcore_flows._runtime.tracking import Run
from molcore_flows._training.new_data import NewData, known_to
from molcore_flows._training.steps import Candidate
from molcore_schemas import Dataset
from molcore_schemas.internal import sides

ROWS_ONLY = Notice(
    "With no `case` column, the holdout stays fair only if new rows are appended.", "no-ids"
)


@retried_step
def look_up(models: ModelRegistry, fingerprint: str) -> tuple[int | None, int | None]:
    """The champion, and the version that has already answered this very question, if any.

    That may be the last challenger, so a rejection or a rollback stands until something changes.
    """
    versions = models.versions()
    champion = models.champion()
    if champion is None:
        return None, None
    judged = [number for number, version in versions.items() if "decision" in version.tags]
    for number in [champion, *judged[:1]]:
        if versions[number].tags.get("fingerprint") == fingerprint:
            return champion, number
    return champion, None


@retried_step
def check_new_cases(dataset: Dataset, models: ModelRegistry, champion: int) -> None:
    """Refuse newly graded cases that were recorded unlike those that the champion learned from."""
    bundle = models.load(champion)
    NewData(known_to(dataset, bundle), bundle).refuse_other_recording()


@retried_step
def crown_if_first(candidate: Candidate, models: ModelRegistry) -> int:
    """Make the candidate the champion if there is none. Returns the champion's version."""
    if champion := models.champion():
        return champion
    verdict = _as_first(candidate, models)
    with models.lock:
        if models.champion() is None:
            models.promote(candidate.version, verdict.anchors, verdict.reason)
        return models.champion() or candidate.version


def _as_first(candidate: Candidate, models: ModelRegistry) -> GateResult:
    """The verdict on a first model. With no champion to keep, one that fails is an error."""
    fault = candidate.fault
    if not fault:
        return GateResult(True, "There was no champion yet.")
    models.explain(candidate.version, f"Not promoted. {fault}")
    models.tag(candidate.version, {"decision": "rejected"})
    raise MolError(
        f"{fault} So version {candidate.version} is registered, but is not the champion. Its "
        f"report is {candidate.result['report']}. Check the grades, the features and the spec's "
        f"`model`. To serve such a model all the same, add `accept: [{fault.code}]`.",
        code=fault.code,
    )


@retried_step
def compare(
    dataset: Dataset, candidate: Candidate, models: ModelRegistry, champion: int | None
) -> tuple[GateResult, list[dict[str, Any]]]:
    """The verdict on the candidate as a challenger, and the drift that was found."""
    if champion is None:
        return _as_first(candidate, models), []
    challenger = candidate.version
    say(f"Comparing with the champion, version {champion}")
    versions = models.versions()
    tagged = anchors_of(versions[champion])
    anchors = {}
    for measure in MEASURES:
        number = tagged.get(f"anchor_{measure}", champion)
        anchors[measure] = number if number in versions else champion
    bundles = {number: models.load(number) for number in {champion, *anchors.values()}}
    bundles[challenger] = candidate.bundle
    verdict, shifts = pass_gate(dataset, bundles, challenger, champion, anchors)
    if verdict.promote and candidate.fault:
        verdict = GateResult(False, str(candidate.fault), verdict.tests)
    if not verdict.promote:
        by_hand = f"To replace it anyway: mol models promote {models.name!r} {challenger}"
        verdict = replace(verdict, reason=f"{verdict.reason} {by_hand}")
    return verdict, shifts


@retried_step
def decide(
    run: Run,
    models: ModelRegistry,
    challenger: int,
    champion: int | None,
    verdict: GateResult,
    shifts: list[dict[str, Any]],
) -> dict[str, Any]:
    """Carry out the verdict and record it. Returns what is reported of it."""
    say("Deciding")
    if models.champion() not in (champion, challenger):  # another machine shares the registry
        raise Unavailable("The champion changed while the challenger was training. Run again.")
    # The result says what became of the champion, and the tag what became of the challenger.
    decision = "promoted" if verdict.promote else "kept"
    tag = {"decision": "promoted" if verdict.promote else "rejected"}
    outcome = {
        "decision": decision,
        "reason": verdict.reason,
        "tests": verdict.tests,
        "drift": shifts,
    }
    run.tag(tag | {"reason": verdict.reason})
    run.log_files({"decision.json": outcome})
    orchestrator().summarise("Decision", f"**{decision}**. [The reason is in MLflow.]({run.url})")
    if verdict.promote:
        models.promote(challenger, verdict.anchors, verdict.reason)
    else:
        models.explain(challenger, f"Not promoted. {verdict.reason}")
    models.tag(challenger, tag)
    return outcome | {"champion": challenger if verdict.promote else champion}


COMPARED_CASES = 5_000


def pass_gate(
    dataset: Dataset,
    models: Mapping[int, Bundle],
    challenger: int,
    champion: int,
    anchors: Mapping[str, int],
) -> tuple[GateResult, list[dict[str, Any]]]:
    """The verdict, and the drift that was found. `models` has each version that is named."""
    if change := _incomparable(models[champion], dataset):
        return GateResult(False, f"The champion cannot be compared: {change}."), []
    # Under `split`, a case's side depends on the others, so it is fixed before any is left out.
    side = sides(dataset)
    placed = dataset.with_facts(placed=np.column_stack([side.train, side.test]))
    dataset = known_to(placed, *models.values())
    with collected_warnings():
        new = NewData(dataset, models[champion])
        if fault := new.faulty_batch(models[challenger]):
            return GateResult(False, fault), new.shifts()
        fair = np.flatnonzero(sides(dataset).test & new.unseen_by(*models.values()))
        return _contest(dataset, fair, models, challenger, champion, anchors), new.shifts()


def _incomparable(champion: Bundle, dataset: Dataset) -> str | None:
    """Why the two cannot be scored on the same unseen cases, if they cannot."""
    then, now = (
        [spec.group] if spec.group else spec.case for spec in (champion.spec, dataset.spec)
    )
    if then != now:
        return f"the holdout is now chosen by {now or 'row'}, and was by {then or 'row'}"
    return champion.mismatch(dataset.spec, dataset.trained.all_kinds)


def _contest(
    dataset: Dataset,
    fair: np.ndarray,
    models: Mapping[int, Bundle],
    challenger: int,
    champion: int,
    anchors: Mapping[str, int],
) -> GateResult:
    """Compare the models on the `fair` cases, which none of them has seen."""
    cases = dataset.cases[fair]
    truth = dataset.ranks[fair]
    groups = group_codes(cases.groups, len(cases))
    contest = Contest(truth, groups, _costs(models[challenger].scored), dataset.spec.retrain)
    entrants = {}
    if len(fair):
        for version, bundle in models.items():
            result = bundle.scored.assess(cases)
            made = promises(bundle.scored, result, truth)
            entrants[version] = Entrant(version, result.ranks, result.proba, made)
    if _same_model(models[challenger], models[champion], dataset):
        # No holdout could show it to be as good, and none is needed.
        broken = entrants and contest.broken_promises(entrants[challenger], entrants[champion])
        if broken:
            return GateResult(False, f"On {len(fair):,} holdout cases, {'; '.join(broken)}.")
        reason = "The challenger has the champion's training side, and grades the holdout alike."
        if dataset.spec.refit:
            reason += " It has also learned from the holdout as it is now."
        return GateResult(True, reason, [], {f"anchor_{m}": v for m, v in anchors.items()})
    if len(fair) < FEWEST_TO_COMPARE or groups.max() < 1:
        need = f"Comparing needs {FEWEST_TO_COMPARE} graded holdout cases, in two groups or more,"
        return GateResult(False, f"{need} that neither model has seen; there are {len(fair)}.")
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


def _same_model(first: Bundle, second: Bundle, dataset: Dataset) -> bool:
    """Whether two models are alike, as when only ungraded or holdout cases came in."""
    if first.spec.model != second.spec.model:
        return False
    if not np.array_equal(first.trained_on, second.trained_on):
        return False
    cases = dataset.cases[:: max(1, len(dataset.cases) // COMPARED_CASES)]
    one, other = (bundle.scored.assess(cases) for bundle in (first, second))
    same = np.allclose(one.proba, other.proba, atol=1e-6, equal_nan=True)
    return same and np.array_equal(one.ranks, other.ranks)
