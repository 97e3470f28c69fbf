"""Turns an exception into a message and an exit code."""

import os
import sys
from contextlib import suppress

from molcore import MolError
from molcore.errors import without_secrets
from molcore_flows._runtime.addresses import Unavailable, causes_of
from molcore_flows._runtime.console import show_json, tell
from molcore_flows._runtime.settings import state_path
from molcore_flows._runtime.sharing import keep_traceback
from molcore_flows._runtime.tables import write_table

BAD_INPUT = 2
FAILED = 1
MOST_PROBLEMS_IN_JSON = 10_000
LONGEST_QUOTE = 300


def report(error: Exception) -> int:
    """Print what went wrong, with no secret in it. Returns the exit code."""
    from molcore_schemas import DataError
    from molcore_schemas.internal import SHOWN

    facts: dict[str, object] = {}
    if isinstance(error, MolError):
        exit_code, message = BAD_INPUT, str(error)
        facts["code"] = error.code
    elif isinstance(error, Unavailable | ConnectionError):
        exit_code, message = FAILED, str(error)
    elif isinstance(error, OSError) and error.filename:
        exit_code, message = BAD_INPUT, f"Cannot use {error.filename}: {error.strerror}."
    else:
        exit_code, message = FAILED, _unexpected(error)

    if isinstance(error, DataError):
        table = error.table()
        facts["problems"] = table.head(MOST_PROBLEMS_IN_JSON).to_dict("records")
        if any(len(problem.lines) > SHOWN for problem in error.problems):
            with suppress(OSError):
                path = state_path("problems", "problems.csv")
                write_table(path, table, for_spreadsheet=True)
                message += f"\n\nEvery line is listed in {path}"
    message = without_secrets(message)
    tell(f"Error: {message}")
    if "--json" in sys.argv:
        show_json({"error": message, **facts})
    return exit_code


def _unexpected(error: Exception) -> str:
    """The message for a library's error or a fault of ours. Its traceback goes into a file."""
    quoted = without_secrets(str(error))[:LONGEST_QUOTE]
    library = type(error).__module__.partition(".")[0]
    if library in ("mlflow", "sqlalchemy"):
        message = f"MLflow failed; check MLFLOW_TRACKING_URI and its server. {quoted}"
    elif any(map(_is_request_to_prefect, causes_of(error))):
        message = f"Prefect failed; check PREFECT_API_URL and its server. {quoted}"
    else:
        message = f"{type(error).__name__}: {error}"
    if log := keep_traceback(error):
        message += f"\nThe details are in {log}"
    return message


def _is_request_to_prefect(error: BaseException) -> bool:
    import httpx

    if not isinstance(error, httpx.HTTPError):
        return False
    with suppress(KeyError, RuntimeError, httpx.InvalidURL):  # no address, or no request
        return error.request.url.netloc == httpx.URL(os.environ["PREFECT_API_URL"]).netloc
    return False
