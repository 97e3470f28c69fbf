"""Progress messages: to stderr on the command line, and to Prefect's log inside a flow."""

import logging
import sys
import time

logger = logging.getLogger("molcore")


def log_to_stderr() -> None:
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False


def say(message: str) -> None:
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
