"""Starts Prefect and MLflow servers on this machine, and finds those that are running."""

from __future__ import annotations

import atexit
import ipaddress
import json
import multiprocessing
import os
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from urllib.parse import quote, urlsplit

import psutil
from filelock import FileLock, Timeout

from molcore_flows._runtime.settings import home, reach_directly, state_path

LOOPBACK = "127.0.0.1"
PREFECT_PORT, MLFLOW_PORT = 4200, 5000
START_SECONDS = 180

_TEMPORARY_PREFECT = (
    "import gc, sys, uvicorn; gc.set_threshold(200_000); "
    "from prefect.server.api.server import create_app; "
    f"uvicorn.run(create_app(ephemeral=True), host='{LOOPBACK}', port=int(sys.argv[1]), "
    "log_level='warning')"
)
_ASK_PREFECT = "from prefect.settings import PREFECT_API_URL as url; print(url.value() or '')"


class Unavailable(RuntimeError):
    """A server did not start or does not answer. The input is not at fault."""


class Server:
    """A server in a process of its own, which ends when this one does."""

    def __init__(self, name: str, arguments: list[str], url: str, env: dict[str, str]) -> None:
        reach_directly(urlsplit(url).hostname or LOOPBACK)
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


@cache
def end_with_parent() -> None:
    """Called in a worker process, which would otherwise outlive a parent that is killed."""
    if parent := multiprocessing.parent_process():

        def watch() -> None:
            parent.join()
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()


def free_port(wanted: int = 0, host: str = LOOPBACK, *, or_any: bool = False) -> int:
    """`wanted` if nothing listens there. 0 asks for any free port."""
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((host, wanted))
        except (OSError, OverflowError) as error:
            if or_any:
                return free_port(0, host)
            raise Unavailable(f"Cannot listen on {host}:{wanted}: {error}.") from None
        return int(probe.getsockname()[1])


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach what listens on `host`."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def address(host: str, port: int) -> str:
    """The URL by which this machine reaches a server that listens on `host`."""
    host = {"0.0.0.0": LOOPBACK, "": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://{_bracketed(host)}:{port}"


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def sqlite_uri(database: Path, driver: str = "sqlite") -> str:
    """SQLAlchemy gives `%` and `?` a meaning, so a path must be quoted."""
    return f"{driver}:///{quote(database.as_posix(), safe='/: ')}"


def _use_own_prefect_home() -> None:
    os.environ.setdefault("PREFECT_HOME", str(state_path("prefect")))


@contextmanager
def _starting_prefect(arguments: list[str], url: str, env: dict[str, str]) -> Iterator[Server]:
    """Runs the caller's block while the server starts. The lock keeps two migrations apart."""
    _use_own_prefect_home()
    database = Path(os.environ["PREFECT_HOME"], "prefect.db").expanduser().absolute()
    chosen = any(name.startswith("PREFECT_") and "_DATABASE_" in name for name in os.environ)
    if not chosen and {"%", "?"} & set(str(database)):  # Prefect does not quote its own path
        env |= {"PREFECT_SERVER_DATABASE_CONNECTION_URL": sqlite_uri(database, "sqlite+aiosqlite")}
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
        arguments, f"{address(host, port)}/api", {"PREFECT_UI_API_URL": "/api"}
    ) as server:
        os.environ.setdefault("PREFECT_UI_URL", address(host, port))
    return server


def start_mlflow(host: str, port: int, store: str) -> Server:
    """MLflow's server and UI over the database `store`, with the files in the home folder."""
    artifacts = (home() / "artifacts").as_uri()
    arguments = [
        *("-m", "mlflow", "server", "--host", host, "--port", str(port), "--workers", "1"),
        *("--backend-store-uri", store, "--artifacts-destination", artifacts),
    ]
    env = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"} | _allowed_hosts(host, port)
    server = Server("MLflow", arguments, address(host, port), env)
    atexit.register(server.stop)
    return server


def _allowed_hosts(host: str, port: int) -> dict[str, str]:
    """MLflow answers 403 to a name that it was not told of. The user's own lists win."""
    if host in (LOOPBACK, "localhost"):
        return {}
    names = [host, LOOPBACK, "localhost", "::1"]
    if not is_loopback(host):
        cards = [one for card in psutil.net_if_addrs().values() for one in card]
        names += [socket.gethostname().lower(), socket.getfqdn().lower()]
        names += [c.address for c in cards if c.family in (socket.AF_INET, socket.AF_INET6)]
    places = [f"{_bracketed(name)}:{port}" for name in dict.fromkeys(names)]
    lists = {
        "MLFLOW_SERVER_ALLOWED_HOSTS": ",".join(places),
        "MLFLOW_SERVER_CORS_ALLOWED_ORIGINS": ",".join(f"http://{place}" for place in places),
    }
    return {name: value for name, value in lists.items() if name not in os.environ}


def _configured_prefect() -> str | None:
    """The address in Prefect's settings: the environment, the active profile or a project's file.

    Prefect reads them once, on import, and that takes a second. So another process asks it, and
    only if one of those files might hold an address.
    """
    if url := os.environ.get("PREFECT_API_URL"):
        return url
    folder = Path(os.environ.get("PREFECT_HOME", "~/.prefect"))
    clues = {
        os.environ.get("PREFECT_PROFILES_PATH") or folder / "profiles.toml": b"PREFECT_API_URL",
        ".env": b"PREFECT_",
        "prefect.toml": b"",
        "pyproject.toml": b"tool.prefect",
    }
    for path, clue in clues.items():
        with suppress(OSError):
            if clue in Path(path).expanduser().read_bytes():
                command = [sys.executable, "-c", _ASK_PREFECT]
                lines = subprocess.run(command, capture_output=True, text=True).stdout.split()
                return lines[-1] if lines else None
    return None


def use_running_prefect() -> bool:
    """Point this process at the configured server, or at that of `mol ui` or `mol schedule`."""
    if url := _configured_prefect():
        os.environ["PREFECT_API_URL"] = url
    elif url := announced("prefect"):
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
    arguments, url = ["-c", _TEMPORARY_PREFECT, str(port)], f"{address(LOOPBACK, port)}/api"
    with _starting_prefect(arguments, url, {"PREFECT_SERVER_UI_ENABLED": "false"}):
        # This server has no pages, and ends with the command. `mol ui` shows the same database.
        os.environ.setdefault("PREFECT_UI_URL", address(LOOPBACK, PREFECT_PORT))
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
    """The address of the server of that name which another command runs for this home, if any."""
    note = home() / "servers" / f"{name}.json"
    if not note.exists():
        return None
    try:
        with FileLock(note.with_suffix(".lock"), timeout=0):
            note.unlink(missing_ok=True)  # its owner was killed
    except Timeout:
        with suppress(OSError, ValueError):
            url = str(json.loads(note.read_text())["url"])
            reach_directly(urlsplit(url).hostname or LOOPBACK)
            return url
    return None
