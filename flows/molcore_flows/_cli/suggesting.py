"""The commands of active learning."""

import os
from typing import Annotated

from cyclopts import Parameter

from molcore_flows._cli.options import (
    Dask,
    DataDir,
    Json,
    Names,
    OutputFile,
    SpecFile,
    names,
    run_flow,
)
from molcore_flows._runtime.console import short, show, show_table, wants_text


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
