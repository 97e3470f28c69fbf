"""Child processes that end when this one does."""

from __future__ import annotations

import multiprocessing
import os
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import suppress
from functools import cache
from http.client import HTTPException
from urllib.parse import urlsplit

from molcore_flows._runtime.addresses import LOOPBACK, Unavailable
from molcore_flows._runtime.settings import reach_directly, state_path

START_SECONDS = 180


class Server:
    """A server in a process of its own, which ends when this one does."""

    def __init__(self, name: str, arguments: list[str], url: str, env: dict[str, str]) -> None:
        reach_directly(urlsplit(url).hostname or LOOPBACK)
        self.name = name
        self.url = url
        self.log = state_path("logs", f"{name.lower()}.log")
        guard = [sys.executable, "-m", "molcore_flows._runtime.guard"]
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                [*guard, sys.executable, *arguments],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=os.environ | env,
                cwd=self.log.parent,
                start_new_session=True,
            )

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        while self.running and time.monotonic() < deadline:
            # A port that is not yet served may say anything: a probe can even connect to itself.
            with suppress(OSError, HTTPException), direct.open(f"{self.url}/health", timeout=5):
                return
            time.sleep(0.1)
        raise Unavailable(f"The {self.name} server did not start. Its log is {self.log}.")

    def stop(self) -> None:
        if self._process.stdin:
            self._process.stdin.close()
        self._process.wait()


@cache
def end_with_parent() -> None:
    """Called in a worker process, which would otherwise outlive a parent that is killed."""
    if parent := multiprocessing.parent_process():

        def watch() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()
