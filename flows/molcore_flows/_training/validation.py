"""Loading the data, with a file for the problems that are too many to print."""

from dataclasses import replace

from molcore_flows._runtime.output import write_csv
from molcore_flows._runtime.settings import state_path
from molcore_schemas import Dataset, Spec, load_dataset


def validated(spec: Spec) -> Dataset:
    return noting_skips(load_dataset(spec), "skipped")


def noting_skips(dataset: Dataset, suffix: str) -> Dataset:
    """Saves what `invalid_rows: skip` left out, and says so among the warnings."""
    if not dataset._skipped:
        return dataset
    path, table = state_path("problems", f"{dataset.spec.name}-{suffix}.csv"), dataset.skipped
    write_csv(path, table, for_spreadsheet=True)
    cases = (
        f", and with them {dataset._n_skipped_cases:,} cases" if dataset._n_skipped_cases else ""
    )
    note = f"Skipped {count_skipped(dataset):,} faulty lines{cases}. They are listed in {path}"
    return replace(dataset, warnings=[*dataset.warnings, note])


def count_skipped(dataset: Dataset) -> int:
    return len({(problem.file, line) for problem in dataset._skipped for line in problem.lines})
