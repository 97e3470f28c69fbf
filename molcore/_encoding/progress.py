"""Says how far long embedding has come."""

import logging
import time

SECONDS_BETWEEN_REPORTS = 10

logger = logging.getLogger(__name__)


class Progress:
    """Logs a count every few seconds, so short work says nothing."""

    def __init__(self, what: str, total: int) -> None:
        self._what = what
        self._total = total
        self._done = 0
        self._reported = time.monotonic()

    def advance(self, count: int) -> None:
        self._done += count
        if time.monotonic() - self._reported > SECONDS_BETWEEN_REPORTS:
            self._reported = time.monotonic()
            logger.info("  %s: %s of %s", self._what, f"{self._done:,}", f"{self._total:,}")
