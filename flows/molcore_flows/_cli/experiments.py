"""Commands that compare methods, and those of active learning."""

import os
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from molcore_flows._cli.console import short, show, show_table, tell, wants_text
from molcore_flows._cli.options import (
    Dask,
    DataDir,
    Json,
    Names,
    OptionalOutput,
    OutputFile,
    SpecFile,
    names,
    run_flow,
)


def compare(
    spec: SpecFile,
    /,
    *,
    data_dir: DataDir = None,
    methods: Names = None,
    bases: Names = None,
    repeats: int = 10,
    test_share: float = 0.25,
    dask: Dask = None,
    as_json: Json = False,
) -> None:
    """Compare methods on the same repeated splits. A run that was stopped resumes.

    Parameters
    ----------
    methods
        Such as joint, la:kdlor, cd, flat. Default: joint, blend, la, cd, single-binary,
        standard and flat.
    bases
        Bases to try with every method that names none.
    repeats
        How many splits.
    test_share
        The share of cases that each split tests on.
    """
    result = run_flow(
        "_comparing.compare",
        "compare",
        spec=spec,
        data_dir=data_dir,
        methods=names(methods),
        bases=names(bases),
        repeats=repeats,
        test_share=test_share,
        dask=dask,
    )
    _tell_failures(result)
    if not wants_text(result, as_json):
        return
    best = result["methods"][0]["method"]
    tests = {test["worse"]: test for test in result["tests"] if test["better"] == best}
    rows = (
        [
            *(row["method"], row["mean"], "{:.3f} to {:.3f}".format(*row["interval"])),
            row["metrics"].get("rps", ""),
            f"{row['fit_seconds']:.1f} s",
            *(
                _p(tests[row["method"]][k], result["level"]) if row["method"] in tests else ""
                for k in ("p", "p_corrected")
            ),
        ]
        for row in result["methods"]
    )
    show_table(["method", result["loss"], "95% interval", "RPS", "fit", "p", "corrected p"], rows)
    show(
        f"\nEach p is a paired t-test against {best} over {repeats} splits; * means below 1%.",
        "The splits overlap, so trust the corrected one.",
        f"Plot: {short(result['plot'])}",
    )


def reproduce(
    *,
    output: OptionalOutput = None,
    data_dir: Path | None = None,
    repeats: int = 40,
    side_repeats: int | None = None,
    quick: bool = False,
    dask: Dask = None,
    as_json: Json = False,
) -> None:
    """Reproduce Table I of the max-ordinal paper. A run that was stopped resumes.

    Parameters
    ----------
    output
        The Markdown page to write. Default: in the home folder.
    data_dir
        The folder with CBIS-DDSM's four files, to add it as a stand-in for INbreast.
    repeats
        Of each cell. The paper's 40 take some hours of processor time.
    side_repeats
        Fewer repeats for the literal circle and the stand-in.
    quick
        Two repeats, and no literal circle: a few minutes.
    """
    from molcore_flows._runtime.output import check_outputs

    check_outputs([output], data_dir.glob("**/*.csv") if data_dir else [])
    sizes = {"repeats": repeats, "side_repeats": side_repeats, "quick": quick}
    result = run_flow(
        "_comparing.reproduce", "reproduce", output=output, data_dir=data_dir, dask=dask, **sizes
    )
    _tell_failures(result)
    if wants_text(result, as_json):
        table = result["table"]
        rows = (
            [title, *("failed" if v is None else v for v in row.values())]
            for title, row in table.items()
        )
        show_table(["MAE", *next(iter(table.values()))], rows)
        show(f"\nWith the paper's figures, floors and significance: {short(result['page'])}")


def suggest(
    spec: SpecFile,
    /,
    *,
    output: OutputFile,
    n: Annotated[int, Parameter(name=["--number", "-n"])] = 20,
    data_dir: DataDir = None,
    model: str | None = None,
    criteria: Names = None,
    strategy: str = "dominance",
    query: str = "case",
    budget: float | None = None,
    case_cost: float = 1.0,
    finding_cost: float = 0.5,
    show_guess: bool = False,
    holdout: bool = False,
    as_json: Json = False,
) -> None:
    """Write a worksheet of what is most worth an expert's time.

    Parameters
    ----------
    output
        The CSV file to write.
    n
        The most queries to pick.
    model
        A model's URI, folder or version. Default: one that has seen all the grades so far.
    criteria
        Each as NAME or NAME=WEIGHT. `mol plugins` lists them.
    strategy
        How criteria are combined: dominance, weighted-sum or random.
    query
        What the expert grades: case, finding or mixed.
    budget
        The most that the queries may cost together.
    case_cost
        The cost of grading a whole case.
    finding_cost
        The cost of grading one finding.
    show_guess
        Add the model's own grade, at the risk of biasing the expert.
    holdout
        Pick holdout cases at random, to score models on and never to train on.
    """
    result = run_flow(
        "_suggesting.flow",
        "suggest",
        spec=spec,
        output=output,
        n=n,
        data_dir=data_dir,
        model=model,
        criteria=names(criteria),
        strategy=strategy,
        query=query,
        budget=budget,
        case_cost=case_cost,
        finding_cost=finding_cost,
        show_guess=show_guess,
        holdout=holdout,
    )
    if wants_text(result, as_json):
        relative = os.path.relpath(output.absolute(), spec.absolute().parent)
        show(
            f"Wrote {result['picks']} queries about {result['pool']:,} open cases to {output}.",
            f"  model  {result['model']}",
            f"Fill in its column 'grade', then list it in {spec}:",
            f"  worksheets: [{relative}]",
        )


def simulate(
    spec: SpecFile,
    /,
    *,
    data_dir: DataDir = None,
    strategies: Names = None,
    start: int = 30,
    batch: int = 20,
    labels: int = 230,
    repeats: int = 5,
    dask: Dask = None,
    as_json: Json = False,
) -> None:
    """Replay grading on graded data, to see what `mol suggest` would save.

    Parameters
    ----------
    strategies
        default, weighted-sum, or the name of a criterion. Random choice is always included.
    start
        Cases graded at random to begin with.
    batch
        Cases picked between two fits.
    labels
        Cases graded at the end.
    repeats
        How many splits.
    """
    sizes = {"start": start, "batch": batch, "labels": labels, "repeats": repeats}
    result = run_flow(
        "_suggesting.simulation",
        "simulate",
        spec=spec,
        data_dir=data_dir,
        strategies=names(strategies),
        dask=dask,
        **sizes,
    )
    _tell_failures(result)
    if wants_text(result, as_json):
        last, loss = result["sizes"][-1], result["loss"]
        rows = (
            [
                name,
                *(_with_interval(s["mean"][-1], s["interval"][-1], 3) for s in (by["rps"], by)),
                _with_interval(by["rps"]["labels_saved"], by["rps"]["labels_saved_interval"], 0),
            ]
            for name, by in result["strategies"].items()
        )
        show_table(["strategy", f"RPS at {last}", f"{loss} at {last}", "labels saved"], rows)
        show(
            f"\nIn brackets are 95% intervals over {repeats} splits. Labels saved: how much sooner",
            "than random choice a strategy reaches the same RPS.",
            f"Plot: {short(result['plot'])}",
        )


def _with_interval(mean: float, interval: list[float], digits: int) -> str:
    return f"{mean:.{digits}f} ({interval[0]:.{digits}f} to {interval[1]:.{digits}f})"


def _p(value: float, level: float) -> str:
    return f"{value:.2g}" + "*" * (value < level)


def _tell_failures(result: dict[str, Any]) -> None:
    for name, error in result["failed"].items():
        tell(f"Warning: {name} failed: {error}")
