"""Finds the Prefect server that is configured or running, or starts one, and runs flows on it."""

from __future__ import annotations

import atexit
import gc
import importlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from molcore_flows._runtime.addresses import (
    LOOPBACK,
    PREFECT_PORT,
    address,
    announced,
    sqlite_uri,
)
from molcore_flows._runtime.databases import laid_out
from molcore_flows._runtime.notifying import NOTIFYING_FLOWS, notify_of_failure
from molcore_flows._runtime.orchestration import collected_links
from molcore_flows._runtime.processes import Server
from molcore_flows._runtime.settings import state_path
from molcore_flows._runtime.sharing import fit_to_share

_NEEDED_BY_FLOWS = ("mlflow", "molcore_flows._fitting.holdout")
"""Operations import these when they run. Here they are imported while the server starts."""
_API_URL = "from prefect.settings import PREFECT_API_URL as url; print(url.value() or '')"


def _use_own_prefect_home() -> None:
    os.environ.setdefault("PREFECT_HOME", str(state_path("prefect")))


@contextmanager
def _own_database() -> Iterator[Path | None]:
    """Locks the database for a server that starts in the block, as two migrations would race.

    It gives the SQLite file, unless the user has chosen another database.
    """
    _use_own_prefect_home()
    database = Path(os.environ["PREFECT_HOME"], "prefect.db").expanduser().absolute()
    chosen = any(name.startswith("PREFECT_") and "_DATABASE_" in name for name in os.environ)
    if not chosen and {"%", "?"} & set(str(database)):  # Prefect does not quote its own path
        uri = sqlite_uri(database, "sqlite+aiosqlite")
        os.environ["PREFECT_SERVER_DATABASE_CONNECTION_URL"] = uri
    with FileLock(state_path("locks", "prefect.lock")):
        yield None if chosen else database


def start_prefect(host: str, port: int) -> Server:
    """A full server, with its UI and scheduler. This process then uses it."""
    arguments = ["-m", "prefect", "server", "start", "--host", host, "--port", str(port)]
    url = f"{address(host, port)}/api"
    with _own_database():
        server = Server("Prefect", arguments, url, {"PREFECT_UI_API_URL": "/api"})
        # Registered before Prefect is imported, so it runs after Prefect has sent its last events.
        atexit.register(server.stop)
        _use(url, pages=address(host, port))
        server.wait_until_ready()
    return server


def _use(url: str, pages: str) -> None:
    os.environ["PREFECT_API_URL"] = url
    os.environ.setdefault("PREFECT_UI_URL", pages)


def _configured_prefect() -> str | None:
    """The address in Prefect's settings: the environment, the active profile or a project file."""
    if url := os.environ.get("PREFECT_API_URL"):
        return url
    return ask_prefect(_API_URL) if _has_settings_in_files() else None


def _has_settings_in_files() -> bool:
    """Whether Prefect would find settings of its own in a file. Asking it takes over a second."""
    if _profiles().exists() or Path("prefect.toml").exists():
        return True
    shared = [path for path in map(Path, (".env", "pyproject.toml")) if path.is_file()]
    return any(b"prefect" in path.read_bytes().lower() for path in shared)


def _profiles() -> Path:
    usual = Path(os.environ.get("PREFECT_HOME", "~/.prefect"), "profiles.toml")
    return Path(os.environ.get("PREFECT_PROFILES_PATH", usual)).expanduser()


def ask_prefect(script: str, *arguments: str) -> str | None:
    """The last word that a script which imports Prefect prints, if it prints any.

    Prefect reads its settings once, on import, so until they are final another process has to ask.
    """
    # On import Prefect creates its home folder. It should not leave one in the user's.
    with tempfile.TemporaryDirectory() as scratch:
        env = os.environ | {"PREFECT_PROFILES_PATH": str(_profiles()), "PREFECT_HOME": scratch}
        command = [sys.executable, "-c", script, *arguments]
        words = subprocess.run(command, env=env, capture_output=True, text=True).stdout.split()
    return words[-1] if words else None


def use_running_prefect() -> bool:
    """Point this process at the configured server, or at that of `mol ui` or `mol schedule`."""
    if url := _configured_prefect():
        os.environ["PREFECT_API_URL"] = url
    elif url := announced("prefect"):
        _use_own_prefect_home()
        os.environ["PREFECT_API_URL"] = url
    return url is not None


@contextmanager
def _prefect_coming_up() -> Iterator[None]:
    """A Prefect server answers once the block ends. The block is for the slow imports."""
    if use_running_prefect():
        yield
        return
    from molcore_flows._runtime.temporary_prefect import TemporaryPrefect

    with _own_database() as database, ExitStack() as stack:
        if database:
            stack.enter_context(laid_out(database, "prefect"))
        server = TemporaryPrefect(database)
        # This server has no pages, and ends with the command. `mol ui` shows the same database.
        _use(server.url, pages=address(LOOPBACK, PREFECT_PORT))
        server.start()
        yield
        gc.freeze()  # what has been imported stays, so the collector need not look at it
        server.wait_until_ready()


def run_flow(name: str, **parameters: Any) -> dict[str, Any]:
    """Run one of `molcore_flows.flows`, on a temporary server if none is running.

    The result also has `links`, to the pages that show the run.
    """
    spec = parameters.get("spec")
    try:
        with _prefect_coming_up():
            if spec:  # a faulty spec is reported without waiting for the server
                from molcore_schemas import load_spec

                for path in spec if isinstance(spec, list) else [spec]:
                    load_spec(path)
            flows = importlib.import_module("molcore_flows.flows")
            for library in _NEEDED_BY_FLOWS:
                importlib.import_module(library)
    except Exception as error:
        if spec and name in NOTIFYING_FLOWS:  # the flow's own hooks have had no chance to
            notify_of_failure(spec, f"{name} could not start. {fit_to_share(error)}")
        raise
    with collected_links() as links:
        result = getattr(flows, name)(**with_absolute_paths(parameters))
    return {**result, "links": links}


def with_absolute_paths(parameters: dict[str, Any]) -> dict[str, Any]:
    """A flow's parameters as a worker needs them, which starts in another folder."""
    return {name: _absolute(value) for name, value in parameters.items()}


def _absolute(value: object) -> object:
    if isinstance(value, list):
        return [_absolute(item) for item in value]
    return str(value.absolute()) if isinstance(value, Path) else value
