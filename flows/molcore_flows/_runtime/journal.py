"""The lines that `mol schedule` prints and logs: the start of each run, and how it ended.

Each run has a process of its own, which learns of the log's file from its environment.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from molcore_flows._runtime.console import tell
from molcore_flows._runtime.settings import state_path
from molcore_flows._runtime.sharing import fit_to_share

_VARIABLE = "MOL_SCHEDULE_LOG"


def open_journal(name: str) -> Path:
    """Keep a journal of the model's runs, here and in the processes that start from here."""
    path = state_path("logs", f"schedule-{name}.log")
    os.environ[_VARIABLE] = str(path)
    return path


def record(message: str) -> None:
    """Print a dated line and add it to the log, if this process runs under a schedule."""
    path = os.environ.get(_VARIABLE)
    if not path:
        return
    words = " ".join(fit_to_share(message).split())
    line = f"{datetime.now().astimezone():%Y-%m-%d %H:%M:%S %z} {words}"
    with suppress(OSError), Path(path).open("a", encoding="utf-8") as log:
        print(line, file=log)
    tell(line)


def record_result(flow: str, result: Mapping[str, Any]) -> None:
    """Record what a run of a flow did, and its warnings."""
    result = fit_to_share(result)
    for warning in result.get("warnings", []):
        record(f"{flow} warns: {warning}")
    if "decision" in result:
        outcome = "Decision: {decision}. The champion is version {champion}. {reason}"
    elif "things" in result:
        outcome = "Listed {listed:,} of {things:,} things for {on} in {output}."
    elif "grades" in result:
        outcome = "Added {cases:,} new cases to {output}, with version {champion}."
    else:
        outcome = ""
    record(f"{flow} finished. {outcome.format_map(result)}")
