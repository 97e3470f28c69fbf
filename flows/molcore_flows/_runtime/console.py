"""What a command says: results to stdout, all else to stderr, and users' text never as markup."""

import json
import logging
import os
import re
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from molcore.errors import without_secrets
from molcore_flows._runtime.addresses import announced
from molcore_flows._runtime.sharing import fit_to_share

WARNINGS_SHOWN = 8
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _plain(text: object) -> str:
    return _CONTROL.sub("?", str(text))


def show(*lines: str) -> None:
    print(_plain("\n".join(lines)))


def tell(message: str) -> None:
    print(_plain(without_secrets(message)), file=sys.stderr)


def show_json(result: object) -> None:
    print(json.dumps(result, indent=1))


def wants_text(result: dict[str, Any], as_json: bool) -> bool:
    """Prints the warnings, and the links or the result as JSON. Says if text is still wanted."""
    failed = [f"{name} failed: {error}" for name, error in result.get("failed", {}).items()]
    warnings = failed + result.get("warnings", [])
    for warning in warnings[:WARNINGS_SHOWN]:
        tell(f"Warning: {warning}")
    if len(warnings) > WARNINGS_SHOWN:
        where = "the report lists" if "report" in result else "--json lists"
        tell(f"There are {len(warnings) - WARNINGS_SHOWN} more warnings; {where} them all.")
    if as_json:
        codes = [getattr(warning, "code", "") for warning in result.get("warnings", [])]
        show_json({**result, "warning_codes": codes} if "warnings" in result else result)
    else:
        tell_links(result.get("links", {}))
    return not as_json


def tell_links(links: dict[str, str]) -> None:
    """Say where MLflow and Prefect show what a command did."""
    if not links:
        return
    served = os.environ.get("MLFLOW_TRACKING_URI", "").startswith("http")
    served = served or any(map(announced, ("mlflow", "mlflow-configured")))
    tell("See:" if served else "With `mol ui` running, see:")
    for name, url in sorted(links.items(), reverse=True):
        tell(f"  {name.replace('_', ' '):<8} {url}")


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table(*map(_plain, header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(f"{cell:.3f}" if isinstance(cell, float) else _plain(cell) for cell in row))
    width = None if sys.stdout.isatty() else 200
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def short(path: str | Path) -> str:
    """Relative to the working folder, if it is under it."""
    return str(path).removeprefix(f"{Path.cwd()}{os.sep}")


logger = logging.getLogger("molcore")


def log_to_stderr() -> None:
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False


def say(message: str) -> None:
    """Log progress, to stderr and to Prefect."""
    message = fit_to_share(message)
    logger.info(message)
    if "prefect" in sys.modules:
        from prefect.context import FlowRunContext
        from prefect.logging import get_run_logger

        if FlowRunContext.get():
            get_run_logger().info(message)


class Counter:
    """Says how far long work has come, at most every few seconds."""

    def __init__(self, what: str, total: int) -> None:
        self._what = what
        self._total = total
        self._done = 0
        self._start = self._said = time.monotonic()

    def step(self) -> None:
        self._done += 1
        now = time.monotonic()
        if self._done in (1, self._total) or now - self._said > 10:
            self._said = now
            minutes = (now - self._start) / self._done * (self._total - self._done) / 60
            left = f", about {minutes:.0f} min left" if minutes >= 1 and self._done > 1 else ""
            say(f"{self._what}: {self._done:,} of {self._total:,}{left}")
