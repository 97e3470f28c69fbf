"""The Prefect server that records the run of one command, and ends with it."""

from __future__ import annotations

import atexit
import gc
import importlib
import multiprocessing
import os
import signal
import sys
import threading
import time
from multiprocessing.connection import Connection, wait
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING

import uvicorn

from molcore_flows._runtime.addresses import LOOPBACK, address, free_port
from molcore_flows._runtime.databases import is_empty
from molcore_flows._runtime.guard import GRACE_SECONDS
from molcore_flows._runtime.processes import wait_until_healthy
from molcore_flows._runtime.settings import state_path

if TYPE_CHECKING:
    from starlette.applications import Starlette

ONLY_RECORDING = {
    "PREFECT_SERVER_UI_ENABLED": "false",
    # Our flows use no blocks. A full server registers their types when it first starts.
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
}
_SHARED_LIBRARIES = ("prefect", "sqlalchemy.orm", "alembic.command", "fastapi")
"""The server needs these, and so do the flow and MLflow. A fork spares it two seconds for them."""
if sys.platform == "linux":
    _PROCESSES = multiprocessing.get_context("fork")
else:  # Windows cannot fork, and on macOS it is not safe
    _PROCESSES = multiprocessing.get_context("spawn")


class TemporaryPrefect:
    """Prefect reads its settings when `start` imports it, so they must be final by then."""

    def __init__(self, database: Path | None) -> None:
        port = free_port()
        self.url = f"{address(LOOPBACK, port)}/api"
        self._log = state_path("logs", "prefect.log")
        stopped, self._stopper = _PROCESSES.Pipe(duplex=False)
        self._process = _PROCESSES.Process(target=_serve, args=(port, self._log, stopped))
        os.environ.update(ONLY_RECORDING)
        if database and is_empty(database, "automation"):  # their service is slow to start
            os.environ.setdefault("PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED", "false")

    def start(self) -> None:
        # Registered before Prefect is imported, so it runs after Prefect has sent its last events.
        atexit.register(self.stop)
        for library in _SHARED_LIBRARIES:
            importlib.import_module(library)
        gc.freeze()  # a collection would copy all that the two processes share
        self._process.start()

    def wait_until_ready(self) -> None:
        wait_until_healthy("Prefect", self.url, self._log, self._process.is_alive)

    def stop(self) -> None:
        if self._process.is_alive():
            self._stopper.send(None)
            self._process.join()


def _serve(port: int, log: Path, stopped: Connection) -> None:
    """Serve until the command says to stop, or has ended, even by SIGKILL."""
    # These reach the whole process group, and the command has yet to record that it was ended.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with log.open("ab") as file:
        os.dup2(file.fileno(), sys.stdout.fileno())
        os.dup2(file.fileno(), sys.stderr.fileno())
    config = uvicorn.Config(_app, factory=True, host=LOOPBACK, port=port, log_level="warning")
    server = _DeafServer(config)

    def watch() -> None:
        wait([stopped, multiprocessing.parent_process().sentinel])  # type: ignore[union-attr]
        if config.loaded:  # until then it has not touched the database
            server.should_exit = True
            time.sleep(GRACE_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    server.run()


def _app() -> Starlette:
    from prefect.server.api.server import create_app

    return create_app(ephemeral=True)


class _DeafServer(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Signals are for the command."""
