"""Child processes that end when this one does."""

from __future__ import annotations

import multiprocessing
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cache
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from molcore_flows._runtime.addresses import LOOPBACK, Unavailable
from molcore_flows._runtime.settings import reach_directly, state_path

START_SECONDS = 180


def guarded(command: list[str], **options: Any) -> subprocess.Popen[bytes]:
    """Start a command that ends when this process does, or when its `stdin` is closed."""
    guard = [sys.executable, "-P", "-m", "molcore_flows._runtime.guard"]
    return subprocess.Popen(
        [*guard, *command], stdin=subprocess.PIPE, start_new_session=True, **options
    )


class Server:
    """A server in a process of its own, which ends when this one does."""

    def __init__(self, name: str, arguments: list[str], url: str, env: dict[str, str]) -> None:
        reach_directly(urlsplit(url).hostname or LOOPBACK)
        self.name = name
        self.url = url
        self.log = state_path("logs", f"{name.lower()}.log")
        with self.log.open("ab") as log:
            self._process = guarded(
                [sys.executable, *arguments],
                stdout=log,
                stderr=log,
                env=os.environ | env,
                cwd=self.log.parent,
            )

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def wait_until_ready(self) -> None:
        wait_until_healthy(self.name, self.url, self.log, lambda: self.running)

    def stop(self) -> None:
        if self._process.stdin:
            self._process.stdin.close()
        self._process.wait()


def wait_until_healthy(name: str, url: str, log: Path, is_running: Callable[[], bool]) -> None:
    deadline = time.monotonic() + START_SECONDS
    while is_running() and time.monotonic() < deadline:
        with suppress(OSError, HTTPException):  # a half-open port may say anything
            if _status_of(f"{url}/health") == HTTPStatus.OK:
                return
        time.sleep(0.1)
    raise Unavailable(f"The {name} server did not start. Its log is {log}.")


def _status_of(url: str) -> int:
    parts = urlsplit(url)
    with closing(HTTPConnection(parts.netloc, timeout=5)) as probe:
        probe.connect()
        # Where nothing listens yet, a probe can connect to itself. Without this option, the
        # server could then not take its own port for a minute.
        probe.sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.request("GET", parts.path)
        return probe.getresponse().status


@cache
def end_with_parent() -> None:
    """Called in a worker process, which would otherwise outlive a parent that is killed."""
    if parent := multiprocessing.parent_process():

        def watch() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()
