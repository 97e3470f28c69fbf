"""Commands about the data alone. They need no server."""

from collections import Counter
from pathlib import Path
from typing import Any

from molcore_flows._cli.options import Accept, Dask, DataDir, Json, OptionalOutput, SpecFile, names
from molcore_flows._runtime.console import show, show_table, tell, wants_text

ROWS_SHOWN = 60


def init(
    files: list[Path],
    /,
    *,
    output: OptionalOutput = None,
    label: str | None = None,
    case: list[str] | None = None,
    scale: str | None = None,
    encoding: list[str] | None = None,
) -> None:
    """Draft a commented spec from one or more tables.

    Parameters
    ----------
    files
        CSV, TSV, Parquet or xlsx files, or globs. Files with like columns become one table.
    output
        Where to write the spec. Default: print it.
    label
        The column of grades, if the guess is wrong.
    case
        An id column, if the guess is wrong. Repeat it for several.
    scale
        The grades from least to most severe, with commas between.
    encoding
        Of text files, if not UTF-8: such as cp1252, or 2018.csv=cp1252 for one. Repeat it for
        several.
    """
    from molcore import MolError
    from molcore_flows._runtime.files import write_text
    from molcore_flows._runtime.output import check_outputs
    from molcore_schemas.internal import draft_spec

    check_outputs([output], files)
    if output and output.exists():
        raise MolError(f"{output} exists, so it is not overwritten. Choose another name.")
    text, warnings = draft_spec(
        files,
        (output or Path("spec")).absolute().parent,
        label,
        case,
        names([scale or ""]),
        encoding,
    )
    if output:
        write_text(output, text)
        show(f"Wrote {output}. Check each GUESS and FILL IN, then run: mol validate {output}")
    else:
        show(text.rstrip())
    for warning in warnings:
        tell(f"Warning: {warning}")


def validate(
    spec: SpecFile,
    /,
    *,
    data_dir: DataDir = None,
    accept: Accept = None,
    dask: Dask = None,
    as_json: Json = False,
) -> None:
    """Check the data against the spec, and summarise it."""
    from molcore_flows._loading import count_skipped, open_spec, validated
    from molcore_schemas.internal import case_profile, column_profile, grade_counts

    declared = open_spec(spec, data_dir, accept)
    if dask:
        from molcore_flows._partitions.sampling import validated_on

        dataset, counts = validated_on(dask, declared)
    else:
        counts = grade_counts(dataset := validated(declared))
    result: dict[str, Any] = case_profile(declared, counts) | {
        "types": dataset.kinds,
        "columns": column_profile(dataset),
        "skipped": count_skipped(dataset.problems),
        "digest": dataset.digest,
        "warnings": dataset.warnings,
    }
    if wants_text(result, as_json):
        types, grades, views = Counter(dataset.kinds.values()), result["grades"], result["views"]
        sizes = "{cases:,} ({ungraded:,} ungraded, {partly_graded:,} partly graded)"
        show(
            f"{dataset.spec.name}: the data is valid.",
            f"  cases     {sizes.format(**result)}",
            "  grades    " + ", ".join(f"{grade}: {n:,}" for grade, n in grades.items()),
            "  findings  " + ", ".join(f"{view}: {n:,}" for view, n in views.items()),
            "  features  " + ", ".join(f"{kind}: {n:,}" for kind, n in types.items()),
            f"  digest    {dataset.digest}",
        )
        _show_profile(result)


def _show_profile(result: dict[str, Any]) -> None:
    files = [
        [
            entry["file"],
            entry["view"] or "(cases)",
            f"{entry['cases']:,}",
            "" if entry["findings"] is None else f"{entry['findings']:,}",
            *(f"{n:,}" for n in entry["grades"].values()),
        ]
        for entry in result["files"]
    ]
    columns = [
        [
            entry["column"],
            entry["type"] + " (inferred)" * (not entry["declared"]),
            entry["of"],
            f"{entry['empty']:.0%}",
            entry["values"],
        ]
        for entry in result["columns"]
    ]
    for header, rows in (
        (["file", "view", "cases", "findings", *result["grades"]], files),
        (["column", "type", "of", "empty", "values"], columns),
    ):
        show("")
        show_table(header, rows[:ROWS_SHOWN])
        if len(rows) > ROWS_SHOWN:
            show(f"There are {len(rows) - ROWS_SHOWN:,} more; --json lists them all.")
