"""Starts Prefect and MLflow servers on this machine, and finds those that are running."""

from __future__ import annotations

import atexit
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from molcore_flows._runtime.settings import home, state_path

LOOPBACK = "127.0.0.1"
START_SECONDS = 180

_TEMPORARY_PREFECT = (
    "import gc, sys, uvicorn; gc.set_threshold(200_000); "
    "from prefect.server.api.server import create_app; "
    f"uvicorn.run(create_app(ephemeral=True), host='{LOOPBACK}', port=int(sys.argv[1]), "
    "log_level='warning')"
)


class Unavailable(RuntimeError):
    """A server did not start or does not answer. The input is not at fault."""


class Server:
    def __init__(self, name: str, arguments: list[str], url: str, env: dict[str, str]) -> None:
        self.name, self.url, self.log = name, url, state_path("logs", f"{name.lower()}.log")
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
            with suppress(OSError), direct.open(f"{self.url}/health", timeout=5):
                return
            time.sleep(0.1)
        raise Unavailable(f"The {self.name} server did not start. Its log is {self.log}.")

    def stop(self) -> None:
        if self._process.stdin:
            self._process.stdin.close()
        self._process.wait()


def free_port(wanted: int = 0, host: str = LOOPBACK, *, or_any: bool = False) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((host, wanted))
        except (OSError, OverflowError) as error:
            if or_any:
                return free_port(0, host)
            raise Unavailable(f"Cannot listen on {host}:{wanted}: {error}.") from None
        return int(probe.getsockname()[1])


def _address(host: str, port: int) -> str:
    return f"http://{LOOPBACK if host == '0.0.0.0' else host}:{port}"


def _use_own_prefect_home() -> None:
    os.environ.setdefault("PREFECT_HOME", str(state_path("prefect")))


@contextmanager
def _starting_prefect(arguments: list[str], url: str, env: dict[str, str]) -> Iterator[Server]:
    """Runs the caller's block while the server starts. The lock keeps two migrations apart."""
    _use_own_prefect_home()
    with FileLock(state_path("locks", "prefect.lock")):
        server = Server("Prefect", arguments, url, env)
        # Registered before Prefect is imported, so it runs after Prefect has sent its last events.
        atexit.register(server.stop)
        os.environ["PREFECT_API_URL"] = url
        yield server
        server.wait_until_ready()


def start_prefect(host: str, port: int) -> Server:
    """A full server, with its UI and scheduler. This process then uses it."""
    arguments = ["-m", "prefect", "server", "start", "--host", host, "--port", str(port)]
    with _starting_prefect(
        arguments, f"{_address(host, port)}/api", {"PREFECT_UI_API_URL": "/api"}
    ) as server:
        os.environ.setdefault("PREFECT_UI_URL", _address(host, port))
    return server


def start_mlflow(host: str, port: int, store: str) -> Server:
    arguments = [
        *("-m", "mlflow", "server", "--host", host, "--port", str(port), "--workers", "1"),
        *("--backend-store-uri", store, "--artifacts-destination", str(home() / "artifacts")),
    ]
    env = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = Server("MLflow", arguments, _address(host, port), env)
    atexit.register(server.stop)
    return server


def use_running_prefect() -> bool:
    """Point this process at the configured server, or at that of `mol ui` or `mol schedule`."""
    if os.environ.get("PREFECT_API_URL"):
        return True
    if url := announced("prefect"):
        _use_own_prefect_home()
        os.environ["PREFECT_API_URL"] = url
    return url is not None


@contextmanager
def prefect_coming_up() -> Iterator[None]:
    """A Prefect server answers once the block ends. The block is for the slow imports."""
    if use_running_prefect():
        yield
        return
    port = free_port()
    arguments, url = ["-c", _TEMPORARY_PREFECT, str(port)], f"{_address(LOOPBACK, port)}/api"
    with _starting_prefect(arguments, url, {"PREFECT_SERVER_UI_ENABLED": "false"}):
        yield


@contextmanager
def announcing(name: str, url: str) -> Iterator[None]:
    """Tell other commands of a server. The lock proves it alive, as it ends with this process."""
    with FileLock(state_path("servers", f"{name}.lock")):
        state_path("servers", f"{name}.json").write_text(json.dumps({"url": url}))
        try:
            yield
        finally:
            state_path("servers", f"{name}.json").unlink(missing_ok=True)


def announced(name: str) -> str | None:
    note = home() / "servers" / f"{name}.json"
    if not note.exists():
        return None
    try:
        with FileLock(note.with_suffix(".lock"), timeout=0):
            note.unlink(missing_ok=True)  # its owner was killed
    except Timeout:
        with suppress(OSError, ValueError):
            return str(json.loads(note.read_text())["url"])
    return None
