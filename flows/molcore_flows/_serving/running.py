"""Starts the server's processes, and stops them without losing a request."""

from __future__ import annotations

import asyncio
import gc
import json
import os
import signal
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn
from joblib import cpu_count
from starlette.applications import Starlette

from molcore_flows._runtime.access import token_in
from molcore_flows._runtime.console import log_to_stderr
from molcore_flows._runtime.processes import end_with_parent
from molcore_flows._runtime.tracking import Tracker
from molcore_flows._serving.app import SHARED_FOLDER, Service
from molcore_flows._serving.following import Follower

TOKEN = "MOL_SERVE_TOKEN"
GRACE_SECONDS = 30
_WORKER = "_MOL_SERVE_WORKER"


def run(follower: Follower, host: str, port: int, workers: int, drain: float) -> None:
    """Serve until SIGTERM or Ctrl-C. Requests that have begun are then answered."""
    options: dict[str, Any] = {
        "host": host,
        "port": port,
        "log_level": "warning",
        "access_log": False,
        "ws": "none",
        "timeout_graceful_shutdown": GRACE_SECONDS,
    }
    if workers == 1:
        with suppress(KeyboardInterrupt):
            uvicorn.run(_application(follower, drain), **options)
        return
    with tempfile.TemporaryDirectory(prefix="mol-metrics-") as folder:
        os.environ[SHARED_FOLDER] = folder
        told = [follower.uri, follower.accept, follower.model.uri, follower.spec_file, drain]
        os.environ[_WORKER] = json.dumps(told)
        os.environ.setdefault("OMP_NUM_THREADS", str(max(1, cpu_count() // workers)))
        options |= {"factory": True, "workers": workers, "timeout_worker_healthcheck": 60}
        uvicorn.run(f"{__name__}:{worker.__name__}", **options)


def worker() -> Starlette:
    """The application of one of several processes, each with its own copy of the model."""
    uri, accept, first, spec_file, drain = json.loads(os.environ[_WORKER])
    log_to_stderr()
    end_with_parent()
    tracker = None if Path(uri).is_dir() else Tracker()
    return _application(Follower(uri, tracker, accept, first, spec_file), drain)


def _application(follower: Follower, drain: float) -> Starlette:
    service = Service(follower, token_in(TOKEN))

    def drain_before_stopping() -> None:
        """On SIGTERM, fail /ready at once, and hand the signal to uvicorn a little later."""
        loop = asyncio.get_running_loop()
        stop: Any = signal.getsignal(signal.SIGTERM)

        def drain_first(*arguments: Any) -> None:
            service.stopping = True
            loop.call_soon_threadsafe(lambda: loop.call_later(drain, stop, *arguments))

        signal.signal(signal.SIGTERM, drain_first)

    # What is loaded by now stays, so the collector need not pause requests to walk through it.
    gc.freeze()
    gc.set_threshold(20_000)
    return service.application(started=drain_before_stopping)
