"""Loading the data, with a file for the problems that are too many to print."""

from dataclasses import replace
from typing import Any

from molcore_flows._runtime.settings import state_path
from molcore_flows._runtime.tables import write_table
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import load_records


def validated(spec: Spec, **reading: Any) -> Dataset:
    """The spec's own graded data, with the answers given in `mol review`.

    `reading` is passed on to `load_records`: `kinds`, `also` and `trained`.
    """
    return noting_skips(load_records(spec, **reading), "skipped")


def noting_skips(dataset: Dataset, suffix: str) -> Dataset:
    """Saves what `invalid_rows: skip` left out, and says so among the warnings."""
    if not dataset.problems:
        return dataset
    path, table = state_path("problems", f"{dataset.spec.name}-{suffix}.csv"), dataset.skipped
    write_table(path, table, for_spreadsheet=True)
    cases = f", and with them {dataset.n_skipped_cases:,} cases" if dataset.n_skipped_cases else ""
    note = f"Skipped {count_skipped(dataset):,} faulty lines{cases}. They are listed in {path}"
    return replace(dataset, warnings=[*dataset.warnings, note])


def count_skipped(dataset: Dataset) -> int:
    return len({(problem.file, line) for problem in dataset.problems for line in problem.lines})
