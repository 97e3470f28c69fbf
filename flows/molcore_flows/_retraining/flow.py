"""The flow of `mol retrain`."""

from __future__ import annotations

from typing import Any

import numpy as np
from prefect import flow
from prefect.artifacts import create_markdown_artifact

from molcore.internal import collected_warnings, sample
from molcore_flows._models.bundle import Bundle
from molcore_flows._models.catalogue import Catalogue
from molcore_flows._retraining import contest
from molcore_flows._retraining.contest import FEWEST_CASES, MEASURES, Verdict
from molcore_flows._retraining.drift import drift
from molcore_flows._runtime.orchestration import retried_step, tracked
from molcore_flows._runtime.progress import say
from molcore_flows._runtime.servers import Unavailable
from molcore_flows._runtime.tracking import Run
from molcore_flows._training.fitting import Examples
from molcore_flows._training.holdout import grade_hashes, identity_hashes
from molcore_flows._training.recipe import Recipe
from molcore_flows._training.steps import Training, fingerprint, train_and_register, validate
from molcore_plugins import load_registry
from molcore_schemas import load_spec

MOST_NEW_CASES = 50_000


@flow(name="retrain")
def retrain(spec: str, data_dir: str | None = None) -> dict[str, Any]:
    """Train a challenger if anything has changed, and promote it only if it is not worse."""
    parsed = load_spec(spec, data_dir)
    with tracked(parsed.name, "retrain") as run:
        recipe, catalogue = (
            Recipe.of_spec(parsed, load_registry()),
            Catalogue(run.tracker, parsed.name),
        )
        with catalogue.lock:  # a second run waits here, and then finds nothing changed
            dataset = validate(parsed)
            champion, same = _look_up(catalogue, fingerprint(dataset, recipe))
            if same is not None:
                reason = f"The data, spec and versions are those of version {same}."
                return {
                    "decision": "unchanged",
                    "reason": reason,
                    "champion": champion,
                    "warnings": dataset.warnings,
                }
            run.tag({"mlflow.runName": f"retrain {recipe.label}"})
            job = Training(dataset, recipe)
            result = train_and_register(job, run, catalogue)
            verdict, shifts = _compare(job, catalogue, result["version"], champion)
            return result | _decide(run, catalogue, result["version"], champion, verdict, shifts)


@retried_step
def _look_up(catalogue: Catalogue, wanted: str) -> tuple[int | None, int | None]:
    """The champion, and the version that has already answered this very question, if any.

    That may be the last challenger, so a rejection or a rollback stands until something changes.
    """
    versions, champion = catalogue.versions(), catalogue.champion()
    judged = next((number for number, v in versions.items() if "decision" in v.tags), None)
    settled = [number for number in (champion, judged) if champion and number]
    return champion, next(
        (n for n in settled if versions[n].tags.get("fingerprint") == wanted), None
    )


@retried_step
def _compare(
    job: Training, catalogue: Catalogue, challenger: int, champion: int | None
) -> tuple[Verdict, list[dict[str, Any]]]:
    if champion is None:
        return Verdict(True, "There was no champion yet."), []
    say(f"Comparing with the champion, version {champion}")
    dataset, versions, holder = job.dataset, catalogue.versions(), catalogue.load(champion)
    by_hand = f"To replace it anyway: mol models promote {catalogue.name!r} {challenger}"
    if change := contest.incomparable(holder, job.spec, dataset.kinds):
        return Verdict(False, f"The champion cannot be compared: {change}. {by_hand}"), []
    if not (job.spec.group or job.spec.case):
        job.warnings.append(
            "With no `case` column, the holdout stays fair only if new rows are appended."
        )

    bundles, anchors = {champion: holder}, {}
    for measure in MEASURES:
        anchor = int(versions[champion].tags.get(f"anchor_{measure}", champion))
        if anchor in versions and anchor not in bundles:
            bundles[anchor] = catalogue.load(anchor)
        anchors[measure] = anchor if anchor in bundles else champion
    examples = Examples.of_dataset(dataset)
    seen = np.concatenate([bundle.trained_on for bundle in bundles.values()])
    fair = job.holdout & examples.scorable & ~np.isin(identity_hashes(dataset), seen).any(axis=1)
    new = examples.scorable & ~np.isin(grade_hashes(dataset), holder.grades_known)
    recent = new if new.sum() >= FEWEST_CASES else examples.scorable
    shifts = drift(holder.profile, dataset.take(np.flatnonzero(recent)))
    test = examples.only(fair)
    if len(test) < FEWEST_CASES or test.groups.max() < 1:
        need = f"Comparing needs {FEWEST_CASES} graded holdout cases, in two groups or more,"
        return Verdict(
            False, f"{need} that neither model has seen; there are {len(test)}. {by_hand}"
        ), shifts
    with collected_warnings():
        ranks = {
            number: bundle.estimator.assess(test.cases).ranks for number, bundle in bundles.items()
        }
        ranks[challenger] = job.model.assess(test.cases).ranks
        if _new_grades_are_noise(holder, examples, new, fair, ranks[champion], ranks[challenger]):
            reason = (
                f"The {new.sum():,} new grades have little to do with their findings: neither "
                f"model predicts them. Check how they were recorded or joined. {by_hand}"
            )
            return Verdict(False, reason), shifts
    return contest.judge(
        ranks, challenger, champion, anchors, test, job.model.costs_, job.spec
    ), shifts


def _new_grades_are_noise(
    holder: Bundle,
    examples: Examples,
    new: np.ndarray,
    fair: np.ndarray,
    champion_ranks: np.ndarray,
    challenger_ranks: np.ndarray,
) -> bool:
    """Scrambled grades are in the holdout too, where they favour a model that has learned less."""
    truth, is_new = examples.ranks[fair], new[fair]
    old = champion_ranks[~is_new], truth[~is_new]
    fresh = examples.only(new)
    fresh = fresh[sample(len(fresh), MOST_NEW_CASES, np.random.default_rng(0))]
    by_champion = holder.estimator.assess(fresh.cases).ranks, fresh.ranks
    return contest.is_noise(old, by_champion, (challenger_ranks[is_new], truth[is_new]))


@retried_step
def _decide(
    run: Run,
    catalogue: Catalogue,
    challenger: int,
    champion: int | None,
    verdict: Verdict,
    shifts: list[dict[str, Any]],
) -> dict[str, Any]:
    say("Deciding")
    if catalogue.champion() not in (champion, challenger):  # another machine shares the registry
        raise Unavailable("The champion changed while the challenger was training. Run again.")
    decision = "promoted" if verdict.promote else "kept"
    outcome = {
        "decision": decision,
        "reason": verdict.reason,
        "tests": verdict.tests,
        "drift": shifts,
    }
    run.tag({"decision": decision, "reason": verdict.reason})
    run.log_files({"decision.json": outcome})
    create_markdown_artifact(
        f"**{decision}**. [The reason is in MLflow.]({run.url})", description="Decision"
    )
    if verdict.promote:
        catalogue.promote(challenger, verdict.anchors)
    catalogue.tag(challenger, {"decision": decision})
    return outcome | {"champion": challenger if verdict.promote else champion}
