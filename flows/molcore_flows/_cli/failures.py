"""Turns an exception into a message and an exit code."""

import sys
import traceback
from contextlib import suppress

from molcore_flows._runtime.addresses import Unavailable
from molcore_flows._runtime.console import show_json, tell
from molcore_flows._runtime.settings import state_path, without_password

BAD_INPUT, FAILED = 2, 1


def report(error: Exception) -> int:
    """Print what went wrong, with no password in it. Returns the exit code."""
    from molcore import MolError
    from molcore_flows._runtime.tables import write_table
    from molcore_schemas import DataError
    from molcore_schemas.internal import SHOWN, DatabaseDown

    code, message = FAILED, f"{type(error).__name__}: {error}"
    extra: dict[str, object] = {}
    if isinstance(error, MolError):
        code, message, extra = BAD_INPUT, str(error), {"code": error.code}
    elif isinstance(error, Unavailable | DatabaseDown):
        message = str(error)
    elif isinstance(error, OSError) and error.filename:
        code, message = BAD_INPUT, f"Cannot use {error.filename}: {error.strerror}."
    else:
        if type(error).__module__.startswith(("mlflow", "sqlalchemy")):
            message = f"MLflow failed; check MLFLOW_TRACKING_URI and its server. {str(error)[:300]}"
        elif "Failed to reach API" in message or type(error).__module__.startswith("http"):
            message = f"Prefect failed; check PREFECT_API_URL and its server. {str(error)[:300]}"
        with suppress(OSError):
            log = state_path("logs", "last-error.log")
            details = without_password("".join(traceback.format_exception(error)))
            log.write_text(details, encoding="utf-8")
            message += f"\nThe details are in {log}"
    if isinstance(error, DataError):
        table = error.table()
        extra |= {"problems": table.head(10_000).to_dict("records")}
        if any(len(problem.lines) > SHOWN for problem in error.problems):
            with suppress(OSError):
                write_table(
                    path := state_path("problems", "problems.csv"), table, for_spreadsheet=True
                )
                message += f"\n\nEvery line is listed in {path}"
    message = without_password(message)
    tell(f"Error: {message}")
    if "--json" in sys.argv:
        show_json({"error": message, **extra})
    return code
