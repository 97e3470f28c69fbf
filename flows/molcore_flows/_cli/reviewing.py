"""The expert's commands: grading in a page, and checking the grades on record."""

import os
import secrets
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from molcore_flows._cli.options import DataDir, Json, OutputFile, SpecFile
from molcore_flows._runtime.addresses import (
    LOOPBACK,
    free_port,
    is_loopback,
    listening,
    public_address,
)
from molcore_flows._runtime.console import short, show, show_table, tell, wants_text

PORT = 5002
SHOWN = 10
_OVERVIEW = {
    "graders": ("Cases by grader", "Nobody has answered yet."),
    "pairs": ("Agreement", "No case has been graded twice."),
    "disagreements": ("Disagreements", "There is no disagreement."),
    "holds": ("Cases on a screen now", "Nobody holds a case."),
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
        The model is fitted again, in the background, after this many cases.
    overlap
        The share of cases that a second grader gets too, to measure their agreement.
    export
        Write all answers so far to this CSV file, and start no page.
    status
        Show who graded how much, how well they agree and who holds what, and start no page.
    """
    from molcore import MolError
    from molcore_flows._reviewing.choosing import write_sheet
    from molcore_flows._reviewing.data import ReviewData
    from molcore_flows._reviewing.overview import overview
    from molcore_schemas import load_spec

    if batch < 1 or not 0 <= overlap <= 1:
        raise MolError("--batch must be at least 1, and --overlap from 0 to 1.")
    if as_json and not status:
        raise MolError("--json goes with --status.")
    data = ReviewData(load_spec(spec, data_dir))
    result = {"warnings": data.answered().dataset.warnings}
    if export:
        write_sheet(export, data.spec, "answers", answers := data.exported())
        (tell if status else show)(f"Wrote {len(answers):,} answers to {export}.")
    if wants_text(result | (found := overview(data) if status else {}), as_json) and status:
        _show_overview(found)
    if not (export or status):
        port = free_port(PORT if port is None else port, host, or_any=port is None)
        _serve(data, host, port, batch, overlap)


def _serve(data: Any, host: str, port: int, batch: int, overlap: float) -> None:
    import uvicorn

    from molcore_flows._fitting.recipe import Recipe
    from molcore_flows._reviewing.server import application
    from molcore_flows._reviewing.service import ReviewService
    from molcore_flows._runtime.progress import logger
    from molcore_plugins import load_registry

    # The steps within each refit, which are indented, would bury what else there is to say.
    for handler in logger.handlers:
        handler.addFilter(lambda record: not record.getMessage().startswith(" "))
    service = ReviewService(data, Recipe.of_spec(data.spec, load_registry()), batch, overlap)
    token = None if is_loopback(host) else secrets.token_urlsafe(16)
    page = public_address(host, port) + "/" + f"?token={token}" * bool(token)
    if token:
        tell("Warning: whoever has this address sees the data, which is sent unencrypted.")
    tell(f"Answers are kept in {short(data.log.path)}. Back that file up.")
    with listening(host, port) as socket, suppress(KeyboardInterrupt):
        print(f"Grade at {page} (Ctrl-C stops)", flush=True)
        config = uvicorn.Config(
            application(service, token), log_level="warning", proxy_headers=False
        )
        uvicorn.Server(config).run([socket])
    if service.new.planning.running or service.audit.auditing.running:
        os._exit(0)  # every answer is on disk, and a library's threads would abort an orderly exit


def _show_overview(found: dict[str, Any]) -> None:
    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return f"{value:.3g}"
        return "; ".join(value) if isinstance(value, list) else "" if value is None else value

    for key, (title, if_empty) in _OVERVIEW.items():
        show(title if found[key] else if_empty)
        if rows := found[key]:
            header = [name.replace("_", " ") for name in rows[0]]
            show_table(header, (list(map(cell, row.values())) for row in rows))
        show("")


def audit(
    spec: SpecFile,
    /,
    *,
    output: OutputFile,
    n: Annotated[int, Parameter(name=["--number", "-n"])] = 50,
    data_dir: DataDir = None,
    training_only: bool = False,
    as_json: Json = False,
) -> None:
    """List the grades on record that are most likely wrong, worst first.

    Parameters
    ----------
    output
        The CSV file to write. It can be filled in like a worksheet.
    n
        The most cases to list.
    training_only
        Leave the holdout out. Mending only the grades that a model doubts flatters its scores.
    """
    from molcore import MolError
    from molcore_flows._fitting.recipe import Recipe
    from molcore_flows._reviewing.audit import suspects
    from molcore_flows._reviewing.choosing import check_sheet, write_sheet
    from molcore_flows._reviewing.data import ReviewData
    from molcore_plugins import load_registry
    from molcore_schemas import load_spec
    from molcore_schemas.internal import audit_sheet

    if n < 1:
        raise MolError("-n must be at least 1.")
    parsed = load_spec(spec, data_dir).without_history()
    check_sheet(output, parsed)
    recipe, answered = Recipe.of_spec(parsed, load_registry()), ReviewData(parsed).answered()
    found = suspects(answered, recipe, n, with_holdout=not training_only)
    sheet = audit_sheet(answered.dataset, found)
    write_sheet(output, parsed, "grades to check", sheet)
    result = {
        "output": str(output.absolute()),
        "listed": len(sheet),
        "holdout": int(found["holdout"].sum()),
        "warnings": answered.dataset.warnings,
    }
    if wants_text(result, as_json):
        top = sheet.loc[: SHOWN - 1, :"probability"].astype(object).fillna("")
        show_table(list(top), top.itertuples(index=False))
        show(
            f"\nWrote the {len(sheet):,} least likely grades to {output}.",
            f"To correct or confirm one, fill in its 'grade', then list the sheet in {spec}:",
            f"  worksheets: [{os.path.relpath(output.absolute(), spec.absolute().parent)}]",
            f"Or check them in a page: mol review {shlex.quote(str(spec))}",
        )
