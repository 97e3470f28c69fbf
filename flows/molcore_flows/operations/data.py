"""Operations on the data alone. They need no server."""

import shlex
from pathlib import Path

from molcore import MolError
from molcore_flows._runtime.console import show, tell
from molcore_flows.operations import (
    Accept,
    Dask,
    DataDir,
    OptionalOutput,
    Result,
    SpecFile,
    split_names,
)


def init(
    files: list[str],
    /,
    *,
    output: OptionalOutput = None,
    label: str | None = None,
    case: list[str] | None = None,
    scale: str | None = None,
    no_label: bool = False,
    encoding: list[str] | None = None,
) -> None:
    """Draft a commented spec from one or more tables.

    Parameters
    ----------
    files
        CSV, TSV, JSON, YAML, Parquet or xlsx files, or globs or addresses of them. Files with
        like columns become one table.
    output
        Where to write the spec. Default: print it.
    label
        The column of grades, if the guess is wrong.
    case
        An id column, if the guess is wrong. Repeat it for several.
    scale
        The grades from least to most severe, with commas between. It is needed if no case has
        a grade yet.
    no_label
        No column holds grades, though one looks as if it did.
    encoding
        Of text files, if not UTF-8: such as cp1252, or 2018.csv=cp1252 for one. Repeat it for
        several.
    """
    from molcore_flows._runtime.files import write_text
    from molcore_flows._runtime.output import check_outputs
    from molcore_schemas.internal import draft_spec

    check_outputs([output], map(Path, files))
    if output and output.exists():
        raise MolError(f"{output} exists, so it is not overwritten. Choose another name.")
    folder = output.absolute().parent if output else Path.cwd()
    grades = split_names(scale or "") or None
    text, warnings = draft_spec(files, folder, label, case, grades, encoding, no_label)
    if output:
        write_text(output, text)
        is_ungraded = any(getattr(each, "code", "") == "too-few-grades" for each in warnings)
        command = shlex.join(["mol", "review" if is_ungraded else "validate", str(output)])
        show(f"Wrote {output}. Check each GUESS and FILL IN, then run: {command}")
    else:
        show(text.rstrip())
    for warning in warnings:
        tell(f"Warning: {warning}")


def validate(
    spec: SpecFile, /, *, data_dir: DataDir = None, accept: Accept = None, dask: Dask = None
) -> Result:
    """Check the data against the spec, and summarise it."""
    from molcore_flows._data import open_data
    from molcore_flows._first_grades import too_few_grades
    from molcore_flows._loading import count_skipped, open_spec
    from molcore_schemas.internal import case_profile, column_profile

    declared = open_spec(spec, data_dir, accept)
    with open_data(declared, dask) as data:
        dataset, counts, digest = data.survey()
    summary = case_profile(declared, counts)
    warnings = dataset.warnings
    n_grades_given = sum(count > 0 for count in summary["grades"].values())
    if n_grades_given < 2 and (too_few := too_few_grades(dataset, dataset)):
        warnings = [too_few, *warnings]
    summary |= {
        "types": dataset.kinds,
        "columns": column_profile(dataset),
        "skipped": count_skipped(dataset.problems),
        "digest": digest,
        "warnings": warnings,
    }
    return Result(summary, name=declared.name)
