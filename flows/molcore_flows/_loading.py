"""Loading the data, with a file for the problems that are too many to print."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from molcore import MolError
from molcore.errors import Notice
from molcore.limits import memory_limit
from molcore_flows._namesakes import check_name
from molcore_flows._runtime.settings import state_path
from molcore_flows._runtime.tables import write_table
from molcore_schemas import DataError, Dataset, Spec, load_spec
from molcore_schemas.internal import Problem, least_memory, load_records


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
