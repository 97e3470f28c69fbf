"""The flow of `mol reproduce`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from molcore import MolError
from molcore_flows._comparing import paper
from molcore_flows._experiments.experiment import CellRunner, Outcome, log_child
from molcore_flows._experiments.sources import SyntheticSource, stand_ins, trials
from molcore_flows._experiments.table_one import PaperRow, render
from molcore_flows._runtime.orchestration import flow, retried_step, tracked
from molcore_flows._runtime.output import Output, publish
from molcore_flows._runtime.settings import state_path
from molcore_flows._runtime.tracking import Run

QUICK_REPEATS = 2
FEWEST_REPEATS = 10
CELL_SECONDS = 1800
"""A cell stops at FEWEST_REPEATS if all its repeats would take longer than this."""


@flow(name="reproduce")
def reproduce(
    output: str | None = None,
    data_dir: str | None = None,
    repeats: int = 40,
    quick: bool = False,
    side_repeats: int | None = None,
    dask: str | None = None,
) -> dict[str, Any]:
    """Table I of the max-ordinal paper, by its protocol, as a Markdown page."""
    repeats = QUICK_REPEATS if quick else repeats
    if min(repeats, side_repeats or repeats) < 2:
        raise MolError("The table needs at least 2 repeats.")
    rows = table_rows(data_dir, quick)
    wanted = {
        row.title: repeats if row.kind == "synthetic" else min(side_repeats or repeats, repeats)
        for row in rows
    }
    with tracked("table-1", "reproduce") as run, CellRunner(dask) as runner:
        run.log({"repeats": repeats, "quick": quick})
        counts = {
            (r.title, c): min(wanted[r.title], FEWEST_REPEATS) for r in rows for c in paper.SETTINGS
        }
        _fill(rows, counts, runner)
        for row in rows:
            for column, outcome in row.cells.items():
                if not outcome.error and outcome.seconds * wanted[row.title] <= CELL_SECONDS:
                    counts[row.title, column] = wanted[row.title]
        _fill(rows, counts, runner)
        page, path = render(rows), Path(output or state_path("reports", "table-1.md"))
        publish({path: Output("Table I", page)})
        _log(run, rows, page)
        table = {
            row.title: {name: None if cell.error else cell.mean for name, cell in row.cells.items()}
            for row in rows
        }
        failed = {
            f"{r.title}, {name}": c.error for r in rows for name, c in r.cells.items() if c.error
        }
        return {"run_id": run.id, "page": str(path), "table": table, "failed": failed}


def table_rows(data_dir: str | None, quick: bool) -> list[PaperRow]:
    rows = [
        PaperRow(f"{name} {share:.0%}", "synthetic", SyntheticSource(name, share), figures)
        for (name, share), figures in paper.SYNTHETIC.items()
    ]
    rows += [
        PaperRow(
            f"{name} {share:.0%} literal",
            "literal",
            SyntheticSource(name, share, "literal"),
            figures,
        )
        for (name, share), figures in paper.SYNTHETIC.items()
        if "C" in name and not quick
    ]
    for form, source in stand_ins(Path(data_dir)).items() if data_dir else ():
        rows.append(PaperRow(f"CBIS-DDSM per {form}", "stand-in", source, paper.INBREAST[form]))
    return rows


def _fill(rows: list[PaperRow], counts: dict[tuple[str, str], int], runner: CellRunner) -> None:
    """Repeat by repeat, so that an interrupted run has the same amount of every cell."""
    planned = [
        (row, column, trial)
        for row in rows
        for column, settings in paper.SETTINGS.items()
        for trial in trials(row.source, settings, range(counts[row.title, column]), n_folds=2)
    ]
    planned.sort(key=lambda plan: plan[2].repeat)
    for row in rows:
        row.cells.update(
            {c: Outcome(f"{s.method}:{s.base or 'auto'}", []) for c, s in paper.SETTINGS.items()}
        )
    for (row, column, _), result in zip(
        planned, runner.results([p[2] for p in planned]), strict=True
    ):
        row.cells[column].results.append(result)


@retried_step
def _log(run: Run, rows: list[PaperRow], page: str) -> None:
    run.log_files({"table-1.md": page})
    for row in rows:
        for column, outcome in row.cells.items():
            log_child(run, outcome, {"data": row.title}, f"{row.title}: {column}")
