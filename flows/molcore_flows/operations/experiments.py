"""Operations that repeat fits on many splits. A run that was stopped resumes."""

from pathlib import Path
from typing import Any

from molcore import MolError
from molcore_flows._runtime.labels import Labels
from molcore_flows._runtime.settings import state_path
from molcore_flows._runtime.sharing import fit_to_share
from molcore_flows.operations import (
    Dask,
    DataDir,
    Names,
    OptionalOutput,
    RunName,
    SpecFile,
    SpecFiles,
    Tags,
)

QUICK_REPEATS = 2


def compare(
    spec: SpecFiles,
    data_dir: DataDir = None,
    methods: Names = None,
    bases: Names = None,
    repeats: int = 10,
    test_share: float = 0.25,
    dask: Dask = None,
    run_name: RunName = None,
    tag: Tags = None,
) -> dict[str, Any]:
    """Compare specs, or methods, on the same repeated splits. A run that was stopped resumes.

    Under `split` or `history`, each split tests on later cases than it trains on.

    Parameters
    ----------
    methods
        Such as joint, la:kdlor, cd, flat. Default: each spec's own; or with only one spec, joint,
        blend, la, cd, single-binary, standard and flat.
    bases
        Bases to try with every method that names none.
    repeats
        How many splits.
    test_share
        The share of cases that each split tests on, or that splits in time test on together.
    """
    from molcore_flows._experiments import comparison
    from molcore_flows._experiments.entries import contenders_by_spec, entries_of, specs_by_name
    from molcore_flows._experiments.experiment import experiment
    from molcore_flows._experiments.splits import splits_for

    labels = Labels.of(run_name, tag)
    if repeats < 2 or not 0 < test_share < 1:
        raise MolError("Comparing needs at least 2 repeats, and a test share between 0 and 1.")
    specs = specs_by_name(spec if isinstance(spec, list) else [spec], data_dir)
    contenders = contenders_by_spec(specs, methods or [], bases or [])
    first = next(iter(specs.values()))
    loss = first.model.loss
    splits = splits_for(first, test_share, repeats)
    in_time = first.time_split and first.time_split.column

    with experiment(first.name, "compare", dask, labels) as running:
        entries, warnings = entries_of(specs, contenders, splits)
        tested, *_ = [comparison.tested_cases(entry.source, repeats) for entry in entries]
        how = {"loss": loss, "repeats": repeats, "holdout_id": tested.digest, "in_time": in_time}
        params = {"digest": entries[0].dataset.digest, "seed": first.seed, "test_share": test_share}
        running.run.log({**how, **params, "specs": ", ".join(specs)})

        outcomes = comparison.compare_methods(running, entries, repeats)
        summary: dict[str, Any] = comparison.summarise(outcomes, splits.overlap) | how
        summary["cells"] = {"computed": running.n_computed, "reused": running.n_reused}
        plot = running.save_plot(comparison.plot_methods(summary["methods"], loss))
        by_name = {entry.name: entry for entry in entries}
        children = [by_name[outcome.spec].child_run(outcome, tested) for outcome in outcomes]
        running.log({"comparison.json": summary}, children, plot)
        if not summary["methods"]:
            failed = summary["failed"]
            raise MolError(_failures(failed), shareable=_failures(fit_to_share(failed)))
    return {"run_id": running.run.id, "plot": str(plot), **summary, "warnings": warnings}


def _failures(errors: dict[str, str]) -> str:
    return "\n".join(f"{label} failed: {error}" for label, error in errors.items())


def reproduce(
    output: OptionalOutput = None,
    data_dir: Path | None = None,
    repeats: int = 40,
    quick: bool = False,
    side_repeats: int | None = None,
    dask: Dask = None,
) -> dict[str, Any]:
    """Reproduce Table I of the max-ordinal paper. A run that was stopped resumes.

    Parameters
    ----------
    output
        The Markdown page to write. Default: in the home folder.
    data_dir
        The folder with CBIS-DDSM's four files, to add it as a stand-in for INbreast.
    repeats
        Of each cell. The paper's 40 take some hours of processor time.
    quick
        Two repeats, and no literal circle: a few minutes.
    side_repeats
        Fewer repeats for the literal circle and the stand-in.
    """
    from molcore_flows._experiments import table_one
    from molcore_flows._experiments.experiment import experiment
    from molcore_flows._runtime.output import Output, check_outputs, publish
    from molcore_flows._runtime.tables import check_ending

    path = Path(output or state_path("reports", "table-1.md"))
    folder = Path(data_dir) if data_dir else None
    check_ending(path, "Markdown", ".md", ".markdown", ".txt")
    check_outputs([path], folder.glob("**/*.csv") if folder else [])
    if quick:
        repeats = QUICK_REPEATS
    side_repeats = min(side_repeats or repeats, repeats)
    if side_repeats < 2:
        raise MolError("The table needs at least 2 repeats.")
    rows = table_one.table_rows(folder, quick)

    with experiment("table-1", "reproduce", dask) as running:
        running.run.log({"repeats": repeats, "quick": quick})
        table_one.fill_table(running, rows, repeats, side_repeats)
        page = table_one.render(rows)
        publish({path: Output("Table I", page)})
        running.log({"table-1.md": page}, [child for row in rows for child in row.child_runs()])

    table: dict[str, dict[str, float | None]] = {row.title: {} for row in rows}
    failed = {}
    for row in rows:
        for column, outcome in row.cells.items():
            table[row.title][column] = None if outcome.error else outcome.mean
            if outcome.error:
                failed[f"{row.title}, {column}"] = outcome.error
    return {"run_id": running.run.id, "page": str(path), "table": table, "failed": failed}


def simulate(
    spec: SpecFile,
    data_dir: DataDir = None,
    strategies: Names = None,
    start: int = 30,
    batch: int = 20,
    labels: int = 230,
    repeats: int = 5,
    dask: Dask = None,
    query: str = "case",
    finding_cost: float | None = None,
    piece_cost: float | None = None,
) -> dict[str, Any]:
    """Replay grading on graded data, to see what `mol suggest` would save.

    Parameters
    ----------
    strategies
        default, weighted-sum, or the name of a criterion. Random choice is always included.
    start
        Cases graded at random to begin with.
    batch
        Cases picked between two fits, or other queries that cost as much.
    labels
        Cases graded at the end, or queries that cost as much.
    repeats
        How many splits.
    query
        What the expert grades: case, finding, piece or mixed. Random choice grades whole cases.
    finding_cost
        The cost of grading one finding, if an average case costs 1. Default: as in `mol suggest`.
    piece_cost
        The same for one piece.
    """
    from molcore_flows._data import InMemory
    from molcore_flows._experiments import curves
    from molcore_flows._experiments.experiment import experiment
    from molcore_flows._experiments.reading import Questions
    from molcore_flows._experiments.sources import Pinned, SpecSource
    from molcore_flows._experiments.splits import RandomSplits
    from molcore_flows._reviewing.choosing import check_query, given_costs
    from molcore_flows._training.steps import validate
    from molcore_schemas import load_spec

    declared = load_spec(spec, data_dir).without_history()
    names = list(dict.fromkeys([*(strategies or ["default"]), "random"]))
    for name in names:
        curves.picker(name)  # an unknown one is refused before any work
    check_query(query, declared)
    questions = Questions(query, given_costs(finding=finding_cost, piece=piece_cost))
    if min(start, repeats) < 2 or batch < 1 or labels <= start:
        raise MolError(
            "start and repeats must be at least 2, batch at least 1, and labels above start."
        )

    with experiment(declared.name, "simulate", dask) as running:
        dataset = validate(InMemory(declared))
        source = SpecSource((Pinned.of(declared, dataset),), RandomSplits(curves.TEST_SHARE))
        sizes = curves.curve_sizes(source, repeats, start=start, batch=batch, labels=labels)
        running.run.log({"digest": dataset.digest, "query": query})
        summary = curves.compare_strategies(running, source, names, sizes, repeats, questions)
        plot = running.save_plot(curves.plot_curves(summary))
        running.log({"simulation.json": summary}, curves.child_runs(summary), plot)
    return {"run_id": running.run.id, "plot": str(plot), **summary, "warnings": dataset.warnings}
