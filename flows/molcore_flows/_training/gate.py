"""Whether a model becomes champion: as the first, or through the gate of `mol retrain`."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

from molcore import MolError
from molcore.errors import Notice
from molcore.evaluation import MEASURES, GateResult
from molcore_flows._data import Data
from molcore_flows._models.registry import ModelRegistry, anchors_of
from molcore_flows._runtime.addresses import Unavailable
from molcore_flows._runtime.console import say
from molcore_flows._runtime.orchestration import orchestrator, retried_step
from molcore_flows._runtime.tracking import Run
from molcore_flows._training.contest import pass_gate
from molcore_flows._training.new_data import NewData, known_to
from molcore_flows._training.readings import Incomparable, Reading
from molcore_flows._training.steps import Candidate
from molcore_schemas.internal import spec_changes

ROWS_ONLY = Notice(
    "With no `case` column, the holdout stays fair only if new rows are appended.", "no-ids"
)


@retried_step
def look_up(models: ModelRegistry, fingerprint: str) -> tuple[int | None, int | None]:
    """The champion, and the version that has already answered this very question, if any.

    That may be the last challenger, or any version that was rolled back. So a rejection stands
    until something changes, and a rollback also outlasts an idea that is tried and taken back.
    """
    versions = models.versions()
    champion = models.champion()
    if champion is None:
        return None, None
    judged = [number for number, version in versions.items() if "decision" in version.tags]
    undone = [number for number in judged if versions[number].tags["decision"] == "rolled back"]
    for number in [champion, *judged[:1], *undone]:
        if versions[number].tags.get("fingerprint") == fingerprint:
            return champion, number
    return champion, None


@retried_step
def check_new_cases(data: Data, models: ModelRegistry, champion: int) -> None:
    """Refuse newly graded cases that were recorded unlike those that the champion learned from."""
    bundle = models.load(champion)
    with suppress(Incomparable):  # the gate will keep the champion, and say why
        reading = Reading.of(bundle, known_to(data.records, bundle), data.read_for)
        NewData(reading).refuse_other_recording()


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
    data: Data, candidate: Candidate, models: ModelRegistry, champion: int | None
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
    verdict, shifts = pass_gate(data.records, bundles, challenger, champion, anchors, data.read_for)
    if verdict.promote and candidate.fault:
        verdict = GateResult(False, str(candidate.fault), verdict.tests)
    if not verdict.promote:
        by_hand = f"To replace it anyway: mol models promote {models.name!r} {challenger}"
        old, spec = bundles[champion], data.records.spec
        if old.mismatch(spec) or spec_changes(spec, old.spec, old.kinds, old.conventions):
            by_hand = f"The champion grades only with the spec as it was, so restore it. {by_hand}"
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
