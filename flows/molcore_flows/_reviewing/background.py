"""Work that goes on beside the grading, such as fitting a model."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from molcore import MolError
from molcore.errors import collected_warnings
from molcore_flows._runtime.console import logger

Result = TypeVar("Result")


class BackgroundJob(Generic[Result]):
    """Runs `work` in a thread, one run at a time, and keeps the result of the last good run.

    The thread is a daemon, unlike an executor's, so that Ctrl-C does not wait for a fit to end.

    Attributes
    ----------
    result : None until a run has succeeded.
    error : why the last run failed; empty if it did not.
    """

    def __init__(self, what: str, work: Callable[[], Result]) -> None:
        self._what = what
        self._work = work
        self._busy = threading.Lock()
        self.result: Result | None = None
        self.error = ""

    @property
    def running(self) -> bool:
        return self._busy.locked()

    def start(self) -> bool:
        """Begin a run and return at once. Says False if one is still under way."""
        started = self._busy.acquire(blocking=False)
        if started:
            threading.Thread(target=self._run, name=self._what, daemon=True).start()
        return started

    def _run(self) -> None:
        try:
            with collected_warnings():  # they are about a model that is never used for grading
                self.result = self._work()
            self.error = ""
        except Exception as error:  # grading goes on whatever a model does
            self.error = f"{self._what} failed: {error}"
            logger.warning("Warning: %s", self.error, exc_info=not isinstance(error, MolError))
        finally:
            self._busy.release()
