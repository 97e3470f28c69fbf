"""Removes old versions of a model, and cached files that can be made again."""

from __future__ import annotations

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from molcore.internal import cache_folder
from molcore_flows._models.registry import ModelRegistry
from molcore_flows._runtime.settings import home
from molcore_flows._runtime.tracking import every_page


def prune_versions(models: ModelRegistry, keep: int, dry_run: bool) -> dict[str, Any]:
    """The versions that go, and why each of the others stays. Their runs and scores all stay."""
    with models.lock:
        versions = models.versions()
        kept = _reasons_to_keep(models, versions, keep)
        removed = [number for number in versions if number not in kept]
        for number in [] if dry_run else removed:
            _remove(models, versions[number])
    return {"name": models.name, "removed": removed, "kept": dict(sorted(kept.items()))}


def _reasons_to_keep(models: ModelRegistry, versions: dict[int, Any], keep: int) -> dict[int, str]:
    model, reasons = models.client.get_registered_model(models.name), []
    # With the champion gone, the next run goes back to the one before it.
    noted = [int(number) for number in model.tags.get("last_champions", "").split()]
    if champion := models.champion() or next((n for n in noted if n in versions), None):
        former = int(versions[champion].tags.get("replaced", 0))
        reasons += [(champion, "the champion"), (former, "the rollback target")]
        for number in filter(versions.__contains__, (champion, former)):
            tags = versions[number].tags
            anchors = (int(value) for key, value in tags.items() if key.startswith("anchor_"))
            reasons += [(anchor, f"an anchor of version {number}") for anchor in anchors]
    reasons += [(int(number), f"the alias {alias}") for alias, number in model.aliases.items()]
    # Without it, a night with no new data would undo a rollback or repeat a lost contest.
    judged = [number for number, version in versions.items() if "decision" in version.tags]
    reasons += [(number, "the last challenger") for number in judged[:1]]
    reasons += [(number, f"one of the newest {keep}") for number in list(versions)[:keep]]
    return {number: why for number, why in reversed(reasons) if number in versions}


def _remove(models: ModelRegistry, version: Any) -> None:
    """The record goes first, so that a kill leaves no version without its files."""
    models.client.delete_model_version(models.name, str(version.version))
    if not version.run_id:  # not ours, so neither are its files
        return
    (home() / "reports" / f"{models.name}-{version.run_id[:8]}.html").unlink(missing_ok=True)
    folder, _, last = version.source.rpartition("/")
    others = every_page(models.client.search_model_versions, f"run_id = '{version.run_id}'")
    if last == "model" and version.run_id in folder and not others:
        get_artifact_repository(folder, models.tracker.uri).delete_artifacts(last)


def prune_caches(days: float, dry_run: bool) -> dict[str, int]:
    """Remove the cached files that have not been used for `days`."""
    oldest, sizes = time.time() - days * 86_400, []
    for path in _cached_files():
        if path.is_file() and max((facts := path.stat()).st_mtime, facts.st_atime) <= oldest:
            sizes.append(facts.st_size)
            if not dry_run:
                path.unlink(missing_ok=True)
    return {"files": len(sizes), "bytes": sum(sizes)}


def _cached_files() -> Iterable[Path]:
    """The results that let `mol compare` resume, and embeddings of text and pictures."""
    return [*(home() / "cells").glob("*.json"), *cache_folder().glob("*.sqlite")]
