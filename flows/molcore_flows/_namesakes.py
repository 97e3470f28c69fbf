"""Keeps two specs that share a name and a home folder, but not their data, from sharing a model."""

import filecmp
import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

from molcore import MolError
from molcore_flows._runtime.files import write_text
from molcore_flows._runtime.settings import home, state_path
from molcore_schemas import Spec, load_spec
from molcore_schemas.internal import Problem, Query, refuse


def check_name(spec: Spec, data_dir: str | Path | None, claim: bool) -> None:
    """Refuse the spec if its name is another's. With `claim`, it becomes one of the name's own.

    The home folder notes the specs that trained under each name, by their way from it, so that a
    project may be moved. A spec that has been deleted or renamed since has given up the name.
    """
    if not claim and not home().exists():
        return
    note = state_path("names", f"{hashlib.sha256(spec.name.encode()).hexdigest()[:16]}.json")
    owners: dict[str, str | None] = json.loads(note.read_text()) if note.exists() else {}
    if (way := _way(str(spec.path))) not in owners:
        others = [other for entry in owners.items() if (other := _living(spec.name, *entry))]
        if others and not any(_share_data(spec, other) for other in others):
            fault = f"the name {spec.name!r} is that of {others[0].path}, which reads other records"
            remedy = "They would share one model. Give this spec a `name` of its own."
            refuse(spec, [Problem(str(spec.path), fault, remedy, code="shared-name")])
    if claim:
        write_text(note, json.dumps(owners | {way: data_dir and _way(data_dir)}))


def _way(path: str | Path) -> str:
    return os.path.relpath(Path(path).resolve(), home().resolve())


def _living(name: str, way: str, data_way: str | None) -> Spec | None:
    with suppress(MolError, OSError):
        spec = load_spec((home() / way).resolve(), data_way and (home() / data_way).resolve())
        return spec if spec.name == name else None
    return None


def _share_data(one: Spec, other: Spec) -> bool:
    """Whether they have a query, a file, or a copy of a file in common."""
    queries, files = [], []
    for spec in (one, other):
        data = [*spec.data, *(entry for view in spec.views.values() for entry in view.data)]
        queries.append([entry.replace(folder="") for entry in data if isinstance(entry, Query)])
        files.append([Path(path) for path in spec.paths() if Path(path).exists()])
    return any(query in queries[1] for query in queries[0]) or any(
        a.samefile(b) or filecmp.cmp(a, b, shallow=False) for a in files[0] for b in files[1]
    )
