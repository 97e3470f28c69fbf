"""The expert's commands: grading in a page, and checking the grades on record."""

import os
import secrets
import shlex
import socket
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from molcore_flows._cli.console import short, show, show_table, tell, wants_text
from molcore_flows._cli.options import DataDir, Json, OutputFile, SpecFile
from molcore_flows._runtime.servers import LOOPBACK, free_port

PORT = 5002
SHOWN = 10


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
    """
    from molcore import MolError
    from molcore_flows._reviewing.store import Store, check_sheet
    from molcore_flows._runtime.tables import write_table
    from molcore_schemas import load_spec

    if batch < 1 or not 0 <= overlap <= 1:
        raise MolError("--batch must be at least 1, and --overlap from 0 to 1.")
    parsed = load_spec(spec, data_dir)
    if export:
        check_sheet(export, parsed, spec)
    store = Store(parsed)
    wants_text({"warnings": store.answered().dataset.warnings}, as_json=False)
    if export:
        write_table(export, answers := store.exported(), for_spreadsheet=True)
        show(f"Wrote {len(answers):,} answers from {short(store.log.path)} to {export}.")
        return

    import uvicorn

    from molcore_flows._fitting.recipe import Recipe
    from molcore_flows._reviewing.desk import Desk
    from molcore_flows._reviewing.server import LOOPBACK_NAMES, application
    from molcore_flows._runtime.progress import logger
    from molcore_plugins import load_registry

    port = free_port(PORT if port is None else port, host, or_any=port is None)
    # The steps within each refit, which are indented, would bury what else there is to say.
    for handler in logger.handlers:
        handler.addFilter(lambda record: not record.getMessage().startswith(" "))
    desk = Desk(store, Recipe.of_spec(parsed, load_registry()), batch, overlap)
    token = None if host in LOOPBACK_NAMES else secrets.token_urlsafe(16)
    address = f"http://{socket.gethostname() if host == '0.0.0.0' else host}:{port}/"
    if token:
        tell("Warning: whoever has this address sees the data, which is sent unencrypted.")
    tell(f"Answers are kept in {short(store.log.path)}.")
    with socket.create_server((host, port)) as listening, suppress(KeyboardInterrupt):
        print(f"Grade at {address}{f'?token={token}' * bool(token)} (Ctrl-C stops)", flush=True)
        config = uvicorn.Config(application(desk, token), log_level="warning", proxy_headers=False)
        uvicorn.Server(config).run([listening])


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
    from molcore_flows._reviewing.store import Store, check_sheet
    from molcore_flows._runtime.tables import write_table
    from molcore_plugins import load_registry
    from molcore_schemas import load_spec
    from molcore_schemas.internal import audit_sheet

    if n < 1:
        raise MolError("-n must be at least 1.")
    parsed = load_spec(spec, data_dir)
    check_sheet(output, parsed, spec)
    recipe, answered = Recipe.of_spec(parsed, load_registry()), Store(parsed).answered()
    found = suspects(answered, recipe, n, with_holdout=not training_only)
    sheet = audit_sheet(answered.dataset, found)
    write_table(output, sheet, for_spreadsheet=True)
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
