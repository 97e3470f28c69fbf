"""Finds the Prefect server that is configured or running, or starts one."""

from __future__ import annotations

import atexit
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from molcore_flows._runtime.addresses import (
    LOOPBACK,
    PREFECT_PORT,
    address,
    announced,
    free_port,
    sqlite_uri,
)
from molcore_flows._runtime.processes import Server
from molcore_flows._runtime.settings import state_path

_TEMPORARY_PREFECT = (
    "import gc, sys, uvicorn; gc.set_threshold(200_000); "
    "from prefect.server.api.server import create_app; "
    f"uvicorn.run(create_app(ephemeral=True), host='{LOOPBACK}', port=int(sys.argv[1]), "
    "log_level='warning')"
)
_ASK_PREFECT = "from prefect.settings import PREFECT_API_URL as url; print(url.value() or '')"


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
