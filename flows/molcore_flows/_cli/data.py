"""Commands about the data alone. They need no server."""

from pathlib import Path

from molcore_flows._cli.console import show, tell, wants_text
from molcore_flows._cli.options import DataDir, Json, OptionalOutput, SpecFile, names


def init(
    files: list[Path],
    /,
    *,
    output: OptionalOutput = None,
    label: str | None = None,
    case: list[str] | None = None,
    scale: str | None = None,
    encoding: str = "utf-8",
) -> None:
    """Draft a commented spec from one or more tables.

    Parameters
    ----------
    files
        CSV, TSV, Parquet or xlsx files.
    output
        Where to write the spec. Default: print it.
    label
        The column of grades, if the guess is wrong.
    case
        An id column, if the guess is wrong. Repeat it for several.
    scale
        The grades from least to most severe, with commas between.
    encoding
        Of text files, such as cp1252 or utf-16.
    """
    from molcore import MolError
    from molcore_flows._runtime.output import check_outputs, write_text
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
        show(f"Wrote {output}. Check each line marked GUESS, then run: mol validate {output}")
    else:
        show(text.rstrip())
    for warning in warnings:
        tell(f"Warning: {warning}")


def validate(spec: SpecFile, /, *, data_dir: DataDir = None, as_json: Json = False) -> None:
    """Check the data against the spec, and summarise it."""
    from molcore_flows._learning.validation import count_skipped, validated
    from molcore_schemas import load_spec

    dataset = validated(load_spec(spec, data_dir))
    cases, counts = dataset.cases, dataset.y.value_counts()
    partly = int((dataset.at_least.notna() | dataset.at_most.notna()).sum())
    grades = {str(grade): int(counts[grade]) for grade in dataset.spec.scale}
    views = {view: len(cases.findings(view)) for view in cases.views}
    ungraded = len(cases) - sum(grades.values()) - partly
    result = {
        "cases": len(cases),
        "grades": grades,
        "partly_graded": partly,
        "ungraded": ungraded,
        "views": views,
        "types": dataset.kinds,
        "skipped": count_skipped(dataset),
        "digest": dataset.digest,
        "warnings": dataset.warnings,
    }
    if wants_text(result, as_json):
        categories = [column for column, kind in dataset.kinds.items() if kind == "category"]
        n_numeric = len(dataset.kinds) - len(categories)
        named = (
            f" ({', '.join(categories[:8])}{', ...' * (len(categories) > 8)})" if categories else ""
        )
        show(
            f"{dataset.spec.name}: the data is valid.",
            f"  cases     {len(cases):,} ({ungraded:,} ungraded, {partly:,} partly graded)",
            "  grades    " + ", ".join(f"{grade}: {n:,}" for grade, n in grades.items()),
            "  findings  " + ", ".join(f"{view}: {n:,}" for view, n in views.items()),
            f"  features  {n_numeric} numeric, {len(categories)} categorical{named}",
            f"  digest    {dataset.digest}",
        )
