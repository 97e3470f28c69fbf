"""The flow of `mol retrain`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from prefect.artifacts import create_markdown_artifact

from molcore.errors import Notice
from molcore.evaluation import MEASURES, GateResult
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._loading import open_spec
from molcore_flows._models.bundle import Bundle
from molcore_flows._models.registry import ModelRegistry
from molcore_flows._models.upkeep import recover_champion
from molcore_flows._partitions.cluster import cluster_for
from molcore_flows._promotion.gate import pass_gate
from molcore_flows._promotion.new_data import NewData, known_to
from molcore_flows._runtime.addresses import Unavailable
from molcore_flows._runtime.notifying import announced_flow
from molcore_flows._runtime.orchestration import retried_step, tracked
from molcore_flows._runtime.progress import say
from molcore_flows._runtime.tracking import Run
from molcore_flows._training.packing import fingerprint
from molcore_flows._training.tasks import train_and_register, validate
from molcore_plugins import load_registry
from molcore_schemas import Dataset

ROWS_ONLY = Notice(
    "With no `case` column, the holdout stays fair only if new rows are appended.", "no-ids"
)


@announced_flow("retrain")
def retrain(
    spec: str, data_dir: str | None = None, accept: list[str] | None = None, dask: str | None = None
) -> dict[str, Any]:
    """Train a challenger if anything has changed, and promote it only if it is not worse."""
    parsed = open_spec(spec, data_dir, accept, to_train=True)
    with tracked(parsed.name, "retrain") as run, cluster_for(dask) as cluster:
        recipe, models = (
            Recipe.of_spec(parsed, load_registry()),
            ModelRegistry(run.tracker, parsed.name),
        )
        with models.lock:  # a second run waits here, and then finds nothing changed
            notes = recover_champion(models, parsed)
            dataset = validate(parsed, cluster)
            champion, same = _look_up(models, fingerprint(dataset, recipe))
            if same is not None:
                reason = f"The data, spec and versions are those of version {same}."
                return {
                    "decision": "unchanged",
                    "reason": reason,
                    "champion": champion,
                    "warnings": notes + dataset.warnings,
                }
            run.tag({"mlflow.runName": f"retrain {recipe.label}"})
            if champion is not None:
                _check_new_cases(dataset, models, champion)
            result, bundle = train_and_register(dataset, recipe, run, models, accept)
            if champion is not None and not (parsed.group or parsed.case):
                notes.append(ROWS_ONLY)
            result |= {"warnings": notes + result["warnings"]}
            numbers = result["version"], champion
            verdict, shifts = _compare(dataset, bundle, models, *numbers)
            return result | _decide(run, models, *numbers, verdict, shifts)


@retried_step
def _look_up(models: ModelRegistry, wanted: str) -> tuple[int | None, int | None]:
    """The champion, and the version that has already answered this very question, if any.

    That may be the last challenger, so a rejection or a rollback stands until something changes.
    """
    versions, champion = models.versions(), models.champion()
    judged = next((number for number, v in versions.items() if "decision" in v.tags), None)
    settled = [number for number in (champion, judged) if champion and number]
    return champion, next(
        (n for n in settled if versions[n].tags.get("fingerprint") == wanted), None
    )


@retried_step
def _check_new_cases(dataset: Dataset, models: ModelRegistry, champion: int) -> None:
    model = models.load(champion)
    NewData(known_to(dataset, model), model).refuse_other_recording()


@retried_step
def _compare(
    dataset: Dataset, bundle: Bundle, models: ModelRegistry, challenger: int, champion: int | None
) -> tuple[GateResult, list[dict[str, Any]]]:
    """The verdict on the challenger, whose model is `bundle`, and the drift that was found."""
    if champion is None:
        return GateResult(True, "There was no champion yet."), []
    say(f"Comparing with the champion, version {champion}")
    versions = models.versions()
    named = {m: int(versions[champion].tags.get(f"anchor_{m}", champion)) for m in MEASURES}
    anchors = {m: number if number in versions else champion for m, number in named.items()}
    bundles = {number: models.load(number) for number in {champion, *anchors.values()}}
    bundles[challenger] = bundle
    verdict, shifts = pass_gate(dataset, bundles, challenger, champion, anchors)
    if not verdict.promote:
        by_hand = f"To replace it anyway: mol models promote {models.name!r} {challenger}"
        verdict = replace(verdict, reason=f"{verdict.reason} {by_hand}")
    return verdict, shifts


@retried_step
def _decide(
    run: Run,
    models: ModelRegistry,
    challenger: int,
    champion: int | None,
    verdict: GateResult,
    shifts: list[dict[str, Any]],
) -> dict[str, Any]:
    say("Deciding")
    if models.champion() not in (champion, challenger):  # another machine shares the registry
        raise Unavailable("The champion changed while the challenger was training. Run again.")
    decision = "promoted" if verdict.promote else "kept"
    outcome = {
        "decision": decision,
        "reason": verdict.reason,
        "tests": verdict.tests,
        "drift": shifts,
    }
    # The flow's `decision` says what became of the champion, and the tag what became of this model.
    tag = {"decision": "promoted" if verdict.promote else "rejected"}
    run.tag(tag | {"reason": verdict.reason})
    run.log_files({"decision.json": outcome})
    create_markdown_artifact(
        f"**{decision}**. [The reason is in MLflow.]({run.url})", description="Decision"
    )
    if verdict.promote:
        models.promote(challenger, verdict.anchors, verdict.reason)
    else:
        models.explain(challenger, f"Not promoted. {verdict.reason}")
    models.tag(challenger, tag)
    return outcome | {"champion": challenger if verdict.promote else champion}
