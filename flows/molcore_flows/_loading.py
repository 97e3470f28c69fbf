"""Opens a spec and loads its data, with the checks and notes that the home folder adds."""

import filecmp
import hashlib
import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from molcore import MolError
from molcore.errors import Notice
from molcore.limits import memory_limit
from molcore_flows._runtime.files import write_text
from molcore_flows._runtime.settings import home, path_from_home, state_path
from molcore_flows._runtime.tables import write_table
from molcore_schemas import DataError, Dataset, Spec, load_spec
from molcore_schemas.internal import (
    Problem,
    Trained,
    least_memory,
    load_for_prediction,
    load_records,
    refuse,
)


def open_spec(
    path: str | Path,
    data_dir: str | Path | None = None,
    accept: Sequence[str] | None = None,
    *,
    to_train: bool = False,
) -> Spec:
    """The spec of a command that uses its model, with the entries of `--accept` added."""
    spec = load_spec(path, data_dir).also_accepting(accept or [])
    _check_name(spec, data_dir, claim=to_train)
    return spec


def model_name(spec_or_name: str) -> str:
    return open_spec(spec_or_name).name if names_a_spec(spec_or_name) else spec_or_name


def names_a_spec(text: str) -> bool:
    return Path(text).is_file() or text.endswith((".yaml", ".yml"))


def load_graded(spec: Spec, trained: Trained | None = None, also: Sequence[str] = ()) -> Dataset:
    """The spec's own graded data, with the experts' answers and the further columns `also`."""
    _require_memory(spec)
    return noting_skips(load_records(spec, trained or Trained(), also=also), "skipped")


def load_to_grade(spec: Spec, trained: Trained, carry: Sequence[str] = ()) -> Dataset:
    """The spec's cases, read as those were that a model was trained on."""
    _require_memory(spec)
    return noting_skips(load_for_prediction(spec, trained, carry=carry), "not-graded")


def _require_memory(spec: Spec) -> None:
    """Refuse files that surely cannot be read into memory, before any time is spent on them."""
    needed = least_memory(spec)
    limit = memory_limit()
    if needed > limit:
        raise MolError(
            f"Reading this data takes at least {needed / 1e9:,.1f} GB of memory, and there are "
            f"{limit / 1e9:,.1f} GB. Give `--dask local` to validate, train, retrain or predict, "
            "which then work on one partition at a time.",
            code="too-large",
        )


def noting_skips(dataset: Dataset, suffix: str) -> Dataset:
    """The dataset with a warning of what `invalid_rows: skip` left out, if it left out any."""
    notes = skips_noted(dataset.spec, dataset.problems, dataset.n_skipped_cases, suffix)
    return replace(dataset, warnings=[*dataset.warnings, *notes]) if notes else dataset


def skips_noted(spec: Spec, problems: list[Problem], n_cases: int, suffix: str) -> list[Notice]:
    """Save the skipped lines to a file whose name ends in `suffix`, and return the warning."""
    if not problems:
        return []
    path = state_path("problems", f"{spec.name}-{suffix}.csv")
    write_table(path, DataError(problems).table(), for_spreadsheet=True)
    cases = f", and with them {n_cases:,} cases" if n_cases else ""
    words = f"Skipped {count_skipped(problems):,} faulty lines{cases}."
    return [Notice(f"{words} They are listed in {path}", "rows-skipped", words)]


def count_skipped(problems: list[Problem]) -> int:
    return len({(problem.file, line) for problem in problems for line in problem.lines})


def _check_name(spec: Spec, data_dir: str | Path | None, claim: bool) -> None:
    """Refuse a spec whose name is that of one with other data, as they would share a model.

    The home folder notes the specs that trained under each name, each with its folder of data.
    With `claim`, this spec becomes one of them.
    """
    if not claim and not home().exists():
        return
    note = state_path("names", f"{hashlib.sha256(spec.name.encode()).hexdigest()[:16]}.json")
    owners: dict[str, str | None] = json.loads(note.read_text()) if note.exists() else {}
    path = path_from_home(str(spec.path))
    if path not in owners:
        others = list(_still_named(spec.name, owners))
        if others and not any(_share_data(spec, other) for other in others):
            fault = f"the name {spec.name!r} is that of {others[0].path}, which reads other records"
            remedy = "They would share one model. Give this spec a `name` of its own."
            refuse(spec, [Problem(str(spec.path), fault, remedy, code="shared-name")])
    if claim:
        owners[path] = path_from_home(data_dir) if data_dir else None
        write_text(note, json.dumps(owners))


def _still_named(name: str, owners: dict[str, str | None]) -> Iterator[Spec]:
    """A spec that has been deleted or renamed since it trained has given up the name."""
    for path, data_dir in owners.items():
        is_local = data_dir and "://" not in data_dir
        folder = (home() / str(data_dir)).resolve() if is_local else data_dir
        try:
            spec = load_spec((home() / path).resolve(), folder)
        except (MolError, OSError):
            continue
        if spec.name == name:
            yield spec


def _share_data(one: Spec, other: Spec) -> bool:
    """Whether two specs have an address, a query, a file, or a copy of a file in common."""
    one, other = one.replace(lookups=[]), other.replace(lookups=[])  # these hold no cases
    if one.sources & other.sources:
        return True
    pairs = itertools.product(_files(one), _files(other))
    return any(a.samefile(b) or filecmp.cmp(a, b, shallow=False) for a, b in pairs)


def _files(spec: Spec) -> list[Path]:
    return [Path(path) for path in spec.paths() if Path(path).exists()]
