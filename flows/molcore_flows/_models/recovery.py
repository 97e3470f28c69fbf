"""What a run does when the champion's files are damaged, or the champion is gone."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from molcore import MolError
from molcore_flows._models.bundle import DamagedModel
from molcore_flows._models.registry import CHAMPION, ModelRegistry
from molcore_flows._runtime.notifying import notify
from molcore_flows._runtime.orchestration import retried_step
from molcore_flows._runtime.progress import say
from molcore_flows._runtime.tracking import unless_missing
from molcore_schemas import Spec


@retried_step
def recover_champion(models: ModelRegistry, spec: Spec) -> list[str]:
    """Afterwards the champion loads, or there is none. Returns a warning for each repair."""
    with models.lock:
        notes = mend(models)
    if notes:
        say("Replacing what is damaged or gone")
        notify(spec.notify, spec.name, "failed", " ".join(notes), champion=models.champion())
    return notes


def mend(models: ModelRegistry) -> list[str]:
    """Go back to the latest champion that loads, and forget the anchors that do not."""
    if not (versions := models.versions()):
        return []
    notes: list[str] = []
    champion = models.champion()
    if champion is None:
        tags = models.client.get_registered_model(models.name).tags
        candidates = [int(number) for number in tags.get("last_champions", "").split()]
        if not candidates:
            return []
        notes.append(f"The champion, version {candidates[0]}, is gone from the registry.")
    else:
        candidates = [champion]
    for number in _lineage(candidates, versions):
        if not (fault := _damage(models, number)):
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


def _lineage(starts: list[int], versions: dict[int, Any]) -> Iterator[int]:
    """These versions and the champions before them, latest first."""
    seen = set()
    for number in starts:
        while number in versions and number not in seen:
            seen.add(number)
            yield number
            number = int(versions[number].tags.get("replaced", 0))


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
    models: ModelRegistry, champion: int, versions: dict[int, Any]
) -> list[str]:
    tags, notes = versions[champion].tags, []
    anchors = {key: int(value) for key, value in tags.items() if key.startswith("anchor_")}
    for number in sorted(set(anchors.values()) & set(versions) - {champion}):
        if fault := _damage(models, number):
            models.tag(champion, {key: champion for key in anchors if anchors[key] == number})
            notes.append(f"Challengers no longer meet version {number}, which is damaged: {fault}")
    return notes
