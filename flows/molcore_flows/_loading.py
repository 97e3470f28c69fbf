"""Loading the data, with a file for the problems that are too many to print."""

import filecmp
import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from molcore import MolError
from molcore.errors import Notice
from molcore.limits import memory_limit
from molcore_flows._runtime.files import write_text
from molcore_flows._runtime.settings import home, state_path
from molcore_flows._runtime.tables import write_table
from molcore_schemas import DataError, Dataset, Spec, load_spec
from molcore_schemas.internal import Problem, Query, least_memory, load_records, refuse


def open_spec(
    path: str | Path,
    data_dir: str | Path | None = None,
    accept: Sequence[str] | None = None,
    *,
    to_train: bool = False,
) -> Spec:
    """The spec of a command that uses its model, with the entries of `--accept` added."""
    spec = load_spec(path, data_dir)
    spec = spec.replace(accept=[*spec.accept, *accept]) if accept else spec
    check_name(spec, data_dir, claim=to_train)
    return spec


def validated(spec: Spec, **reading: Any) -> Dataset:
    """The spec's own graded data, with the answers given in `mol review`.

    `reading` is passed on to `load_records`: `kinds`, `also` and `trained`.
    """
    require_memory(spec)
    return noting_skips(load_records(spec, **reading), "skipped")


def require_memory(spec: Spec) -> None:
    """Refuse files that surely cannot be read into memory, before any time is spent on them."""
    if (needed := least_memory(spec)) > (limit := memory_limit()):
        raise MolError(
            f"Reading this data takes at least {needed / 1e9:,.1f} GB of memory, and there are "
            f"{limit / 1e9:,.1f} GB. Give `--dask local` to validate, train, retrain or predict, "
            "which then work on one partition at a time.",
            code="too-large",
        )


def noting_skips(dataset: Dataset, suffix: str) -> Dataset:
    """Saves what `invalid_rows: skip` left out, and says so among the warnings."""
    notes = skips_noted(dataset.spec, dataset.problems, dataset.n_skipped_cases, suffix)
    return replace(dataset, warnings=[*dataset.warnings, *notes]) if notes else dataset


def skips_noted(spec: Spec, problems: list[Problem], n_cases: int, suffix: str) -> list[Notice]:
    if not problems:
        return []
    path = state_path("problems", f"{spec.name}-{suffix}.csv")
    write_table(path, DataError(problems).table(), for_spreadsheet=True)
    cases = f", and with them {n_cases:,} cases" if n_cases else ""
    words = f"Skipped {count_skipped(problems):,} faulty lines{cases}."
    return [Notice(f"{words} They are listed in {path}", "rows-skipped", words)]


def count_skipped(problems: list[Problem]) -> int:
    return len({(problem.file, line) for problem in problems for line in problem.lines})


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
