"""The upkeep of a model's versions: replacing a damaged champion, and removing what is old."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from molcore import MolError, internal
from molcore_flows._models.bundle import DamagedModel
from molcore_flows._models.registry import CHAMPION, ModelRegistry, anchors_of, replaced_by
from molcore_flows._runtime.console import say
from molcore_flows._runtime.notifying import notify
from molcore_flows._runtime.orchestration import retried_step
from molcore_flows._runtime.settings import home
from molcore_flows._runtime.tracking import unless_missing
from molcore_schemas import Spec

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

SECONDS_PER_DAY = 86_400


@retried_step
def recover_champion(models: ModelRegistry, spec: Spec) -> list[str]:
    """See to it that the champion loads, or that there is none. Returns a warning per repair."""
    with models.lock:
        notes = mend(models)
    if notes:
        say("Replacing what is damaged or gone")
        notify(spec.notify, spec.name, "failed", " ".join(notes), champion=models.champion())
    return notes


def mend(models: ModelRegistry) -> list[str]:
    """Go back to the latest champion that loads, and forget the anchors that do not."""
    versions = models.versions()
    if not versions:
        return []
    notes: list[str] = []
    champion = models.champion()
    if champion is None:
        candidates = models.last_champions()
        if not candidates:
            return []
        notes.append(f"The champion, version {candidates[0]}, is gone from the registry.")
    else:
        candidates = [champion]
    for number in _lineage(candidates, versions):
        fault = _damage(models, number)
        if not fault:
            if number != champion:
                notes.append(f"Version {number} is the champion again.")
                models.crown(number, " ".join(notes))
            return notes + _forget_damaged_anchors(models, number, versions)
        role = "The champion" if number == champion else "An earlier champion"
        notes.append(f"{role}, version {number}, is damaged: {fault}")
    models.client.delete_registered_model_alias(models.name, CHAMPION)
    with unless_missing():
        models.client.delete_registered_model_tag(models.name, "last_champions")
    return [*notes, "No earlier champion is left, so the next model trained takes its place."]


def _lineage(starts: list[int], versions: dict[int, ModelVersion]) -> Iterator[int]:
    """These versions and the champions before them, latest first."""
    seen = set()
    for number in starts:
        while number in versions and number not in seen:
            seen.add(number)
            yield number
            number = replaced_by(versions[number])


def _damage(models: ModelRegistry, number: int) -> str | None:
    """What is wrong with a version's files. It is marked, so its data is trained on afresh."""
    try:
        models.load(number)
    except DamagedModel as error:
        models.tag(number, {"damaged": str(error)[:1000], "fingerprint": "void"})
        return f"{str(error).rstrip('.')}."
    except MolError:  # such as a plugin that this machine lacks: the files may be sound
        pass
    return None


def _forget_damaged_anchors(
    models: ModelRegistry, champion: int, versions: dict[int, ModelVersion]
) -> list[str]:
    anchors = anchors_of(versions[champion])
    notes = []
    for number in sorted(set(anchors.values()) & set(versions) - {champion}):
        if fault := _damage(models, number):
            models.tag(champion, {key: champion for key in anchors if anchors[key] == number})
            notes.append(f"Challengers no longer meet version {number}, which is damaged: {fault}")
    return notes


def prune_versions(models: ModelRegistry, keep: int, dry_run: bool) -> dict[str, Any]:
    """The versions that go, and why each of the others stays. Their runs and scores all stay."""
    with models.lock:
        versions = models.versions()
        kept = _reasons_to_keep(models, versions, keep)
        removed = [number for number in versions if number not in kept]
        if not dry_run:
            for number in removed:
                _remove(models, versions[number])
    return {"name": models.name, "removed": removed, "kept": dict(sorted(kept.items()))}


def _reasons_to_keep(
    models: ModelRegistry, versions: dict[int, ModelVersion], keep: int
) -> dict[int, str]:
    """Why each version must stay. Of several reasons, the first is given."""
    reasons = []
    # With the champion gone, the next run goes back to the one before it.
    fallbacks = (number for number in models.last_champions() if number in versions)
    champion = models.champion() or next(fallbacks, None)
    if champion:
        former = replaced_by(versions[champion])
        reasons += [(champion, "the champion"), (former, "the rollback target")]
        for number in (champion, former):
            if number in versions:
                anchors = anchors_of(versions[number]).values()
                reasons += [(anchor, f"an anchor of version {number}") for anchor in anchors]
    aliases = models.client.get_registered_model(models.name).aliases
    reasons += [(int(number), f"the alias {alias}") for alias, number in aliases.items()]
    # Without it, a night with no new data would undo a rollback or repeat a lost contest.
    judged = [number for number, version in versions.items() if "decision" in version.tags]
    reasons += [(number, "the last challenger") for number in judged[:1]]
    reasons += [(number, f"one of the newest {keep}") for number in list(versions)[:keep]]
    return {number: why for number, why in reversed(reasons) if number in versions}


def _remove(models: ModelRegistry, version: ModelVersion) -> None:
    """Delete a version. The record goes first, so that a kill leaves none without its files."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    models.client.delete_model_version(models.name, str(version.version))
    if not version.run_id:  # not ours, so neither are its files
        return
    (home() / "reports" / f"{models.name}-{version.run_id[:8]}.html").unlink(missing_ok=True)
    folder, _, last = version.source.rpartition("/")
    others = models.versions_of_run(version.run_id)
    if last == "model" and version.run_id in folder and not others:
        get_artifact_repository(folder, models.tracker.uri).delete_artifacts(last)


def prune_caches(days: float, dry_run: bool) -> dict[str, int]:
    """Remove the embeddings, and the results of `mol compare`, that are unused for `days`."""
    oldest = time.time() - days * SECONDS_PER_DAY
    sizes = internal.prune_embeddings(oldest, dry_run)
    for path in (home() / "cells").glob("*.json"):
        facts = path.stat()
        if max(facts.st_mtime, facts.st_atime) <= oldest:
            sizes.append(facts.st_size)
            if not dry_run:
                path.unlink(missing_ok=True)
    return {"files": len(sizes), "bytes": sum(sizes)}
