"""Operations that ask experts for grades: worksheets, the grading page and the audit."""

from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path
from typing import Any

from molcore import MolError
from molcore_flows._runtime.addresses import LOOPBACK, free_port
from molcore_flows._runtime.console import show, show_table, tell, wants_text
from molcore_flows._runtime.tables import check_formats
from molcore_flows.operations import DataDir, HowMany, Json, Names, OutputFile, Result, SpecFile

REVIEW_PORT = 5002
_OVERVIEW = {
    "graders": ("Cases by grader", "Nobody has answered yet."),
    "pairs": ("Agreement", "No case has been graded twice."),
    "disagreements": ("Disagreements", "There is no disagreement."),
    "marks": ("Marks", "Nobody has marked a piece."),
    "holds": ("Cases on a screen now", "Nobody holds a case."),
}
"""The title of each table of `mol review --status`, and what stands for it if it is empty."""


def suggest(
    spec: SpecFile,
    output: OutputFile,
    n: HowMany = 20,
    data_dir: DataDir = None,
    model: str | None = None,
    criteria: Names = None,
    strategy: str = "dominance",
    query: str = "case",
    budget: float | None = None,
    case_cost: float | None = None,
    finding_cost: float | None = None,
    show_guess: bool = False,
    holdout: bool = False,
    piece_cost: float | None = None,
) -> dict[str, Any]:
    """Write a worksheet of what is most worth an expert's time.

    Parameters
    ----------
    output
        The file to write, such as NAME.csv or NAME.xlsx.
    n
        The most queries to pick.
    model
        A model's URI, folder or version. Default: one that has seen all the grades so far.
    criteria
        Each as NAME or NAME=WEIGHT. `mol plugins` lists them.
    strategy
        How criteria are combined: dominance, weighted-sum or random.
    query
        What the expert grades: case, finding, piece (a sentence or a patch), or mixed.
    budget
        The most that the queries may cost together.
    case_cost
        The cost of grading a whole case. Default: 1.
    finding_cost
        The cost of grading one finding. Default: 0.5.
    show_guess
        Add the model's own grade, at the risk of biasing the expert.
    holdout
        Pick holdout cases at random, to score models on and never to train on.
    piece_cost
        The cost of grading one piece. Default: 0.25. Where sentences may be asked about, all
        three defaults follow the length of the text, and an average case costs 1.
    """
    from molcore.errors import collected_warnings
    from molcore_flows._data import InMemory
    from molcore_flows._loading import open_spec
    from molcore_flows._reviewing import choosing
    from molcore_flows._runtime.tracking import tracked
    from molcore_flows._training.steps import validate
    from molcore_schemas.internal import sides, worksheet

    check_formats(output)
    declared = open_spec(spec, data_dir).without_history()
    path = Path(output)
    choosing.check_sheet(path, declared)
    if holdout and (query != "case" or criteria):
        raise MolError("--holdout picks whole cases at random, so it takes no query or criteria.")
    choosing.check_query(query, declared)
    weights = choosing.weighted_criteria(criteria)
    costs = choosing.given_costs(case=case_cost, finding=finding_cost, piece=piece_cost)

    with tracked(declared.name, "suggest") as run, collected_warnings() as warnings:
        data = InMemory(declared)
        dataset = validate(data)
        side = sides(dataset)
        low, high = dataset.bounds
        pool = dataset[(side.test if holdout else side.train) & (low < high)]
        if holdout:
            # Its scores are fair only if nothing about a case decides whether it is graded.
            strategy = "random"
            estimator, source = None, "none, as holdout cases are picked at random"
        else:
            estimator, source = choosing.find_model(data, run.tracker, model)
        picks = choosing.pick_queries(
            estimator,
            pool,
            choosing.training_side(dataset),
            n,
            criteria=weights,
            strategy=strategy,
            query=query,
            budget=budget,
            costs=costs,
        )
        guesses = (
            choosing.guesses(estimator, pool.cases, picks) if show_guess and estimator else None
        )
        choosing.write_sheet(path, declared, "cases to grade", worksheet(pool, picks, guesses))

        logged = Path(source).name if Path(source).is_absolute() else source
        run.log({"digest": dataset.digest, "picks": len(picks), "model": logged, "query": query})
        if declared.report.records:
            run.log_files({}, [path])
    return {
        "run_id": run.id,
        "worksheet": str(path),
        "picks": len(picks),
        "pieces": int(picks["column"].notna().sum()) if "column" in picks else 0,
        "pool": len(pool),
        "cost": float(picks["cost"].sum()),
        "model": source,
        "warnings": dataset.warnings + warnings,
    }


def review(
    spec: SpecFile,
    /,
    *,
    port: int | None = None,
    host: str = LOOPBACK,
    data_dir: DataDir = None,
    batch: int = 25,
    overlap: float = 0.0,
    query: str = "case",
    export: Path | None = None,
    status: bool = False,
    as_json: Json = False,
) -> None:
    """Grade cases in a page. The next training uses the answers.

    Parameters
    ----------
    port
        Default: 5002, or any free port if that is taken.
    host
        The address to listen on. Beyond loopback, the page needs the token that is printed.
    batch
        The model is fitted again, in the background, after this many answers.
    overlap
        The share of questions that a second grader gets too, to measure their agreement.
    query
        What the expert grades: case, finding, piece or mixed.
    export
        Write all answers so far to this file, such as NAME.csv, and start no page.
    status
        Show who graded how much, how well they agree and who holds what, and start no page.
    """
    from molcore_flows._reviewing.choosing import write_sheet
    from molcore_flows._reviewing.data import ReviewData
    from molcore_flows._reviewing.overview import overview
    from molcore_schemas import load_spec

    if batch < 1 or not 0 <= overlap <= 1:
        raise MolError("--batch must be at least 1, and --overlap from 0 to 1.")
    if as_json and not status:
        raise MolError("--json goes with --status.")
    check_formats(export)
    data = ReviewData(load_spec(spec, data_dir), data_dir)
    result = {"warnings": data.answered().dataset.warnings}
    if export:
        answers = data.exported()
        write_sheet(export, data.spec, "answers", answers)
        report = tell if status else show  # under --status, stdout is for the status alone
        report(f"Wrote {len(answers):,} answers to {export}.")
    if status:
        result |= overview(data)
    if wants_text(result, as_json) and status:
        _show_overview(result)
    if not (export or status):
        from molcore_flows._reviewing.server import serve_page

        port = free_port(REVIEW_PORT if port is None else port, host, or_any=port is None)
        serve_page(data, host, port, batch, overlap, query)


def _show_overview(tables: dict[str, Any]) -> None:
    def cell(value: object) -> object:
        if isinstance(value, float):
            # As a browser rounds, so that a kappa of 0.625 reads the same here as in the page.
            return f"{float(Decimal(value).quantize(Decimal('0.01'), ROUND_HALF_UP)):g}"
        if isinstance(value, list):
            return "; ".join(value)
        return "" if value is None else value

    for key, (title, if_empty) in _OVERVIEW.items():
        rows = [{name: row[name] for name in row if name != "patch"} for row in tables[key]]
        if key == "pairs" and len(rows) > 1:
            rows.append({"graders": "all pairs", **tables["agreement"]})
        show(title if rows else if_empty)
        if rows:
            header = [name.replace("_", " ") for name in rows[0]]
            show_table(header, (list(map(cell, row.values())) for row in rows))
        show("")


def audit(
    spec: SpecFile,
    /,
    *,
    output: OutputFile,
    n: HowMany = 50,
    data_dir: DataDir = None,
    training_only: bool = False,
) -> Result:
    """List the grades on record that are most likely wrong, worst first.

    Parameters
    ----------
    output
        The file to write, such as NAME.csv or NAME.xlsx. It can be filled in like a worksheet.
    n
        The most cases to list.
    training_only
        Leave the holdout out. Mending only the grades that a model doubts flatters its scores.
    """
    from molcore_flows._fitting.recipe import Recipe
    from molcore_flows._reviewing.audit import suspects
    from molcore_flows._reviewing.choosing import check_sheet, write_sheet
    from molcore_flows._reviewing.data import ReviewData
    from molcore_schemas import load_spec
    from molcore_schemas.internal import audit_sheet

    if n < 1:
        raise MolError("-n must be at least 1.")
    check_formats(output)
    declared = load_spec(spec, data_dir).without_history()
    check_sheet(output, declared)
    recipe = Recipe.of_spec(declared)
    answered = ReviewData(declared).answered()
    found = suspects(answered, recipe, n, with_holdout=not training_only)
    sheet = audit_sheet(answered.dataset, found)
    write_sheet(output, declared, "grades to check", sheet)
    summary = {
        "output": str(output.absolute()),
        "listed": len(sheet),
        "holdout": int(found["holdout"].sum()),
        "expected_wrong": float(found["chance_wrong"].sum()),
        "warnings": answered.dataset.warnings,
    }
    return Result(summary, sheet=sheet)
