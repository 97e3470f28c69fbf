"""The servers of `mol ui`, and the links that are worth opening."""

from __future__ import annotations

import atexit
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple
from urllib.parse import quote

from molcore.errors import without_secrets
from molcore_flows._runtime.access import token_in
from molcore_flows._runtime.addresses import (
    FRONT_PORT,
    LOOPBACK,
    MLFLOW_PORT,
    PREFECT_PORT,
    address,
    announced,
    announcing,
    free_port,
    is_loopback,
    public_address,
    public_host,
)
from molcore_flows._runtime.prefect_server import start_prefect, use_running_prefect
from molcore_flows._runtime.processes import Server
from molcore_flows._runtime.settings import home
from molcore_flows._runtime.store import configured_store
from molcore_flows._runtime.tracking import Tracker, local_store
from molcore_flows._serving.front import champions, front_page, path_of
from molcore_flows._serving.proxy import proxying, serving

TOKEN = "MOL_UI_TOKEN"
MOST_MODELS = 5


class Dashboards(NamedTuple):
    """The `links` to print, by name, and the `servers` that were started in other processes.

    It is `idle` if another `mol ui` already serves everything.
    """

    links: dict[str, str]
    servers: list[Server]
    idle: bool


class _Entrance:
    """How visitors come in. MLflow and Prefect have no login, so both stay on loopback.

    On any other `host`, a proxy stands before each and asks for the token.
    """

    def __init__(self, host: str, stack: ExitStack) -> None:
        self.host = host
        self._stack = stack
        self._users_token = token_in(TOKEN)
        self.token = None if is_loopback(host) else self._users_token or secrets.token_urlsafe(16)
        self._ports: dict[str, int] = {}  # of the proxy before each server

    def port(self, wanted: int | None, usual: int) -> int:
        return free_port(wanted or usual, self.host, or_any=wanted is None)

    def place(self, wanted: int | None, usual: int) -> tuple[str, int]:
        """The host and port on which a server itself is to listen."""
        port = self.port(wanted, usual)
        if self.token is None:
            return self.host, port
        inner_port = free_port()
        target = address(LOOPBACK, inner_port)
        self._stack.enter_context(proxying(target, self.host, port, self.token))
        self._ports[target] = port
        return LOOPBACK, inner_port

    def for_visitor(self, url: str, host: str) -> str:
        """The address of a server's page, for someone who knows this machine as `host`."""
        url = without_secrets(url)
        server, mark, page = url.partition("/#")
        if server not in self._ports:
            return url
        start = self.with_token(f"{address(host, self._ports[server])}/")
        return f"{start}#{page}" if mark else start

    def with_token(self, url: str) -> str:
        return f"{url}?token={quote(self.token, safe='')}" if self.token else url

    def printable(self, url: str) -> str:
        """A token that the user has set is not printed."""
        if self.token and self._users_token:
            return url.replace(self.with_token(""), f"?token=${TOKEN}")
        return url


@contextmanager
def running_dashboards(
    host: str, port: int | None, mlflow_port: int | None, prefect_port: int | None
) -> Iterator[Dashboards]:
    """Starts those of MLflow, Prefect and the front page that are not running."""
    with ExitStack() as stack:
        entrance = _Entrance(host, stack)
        started = _start_servers(entrance, mlflow_port, prefect_port)
        for name, server in started.items():
            server.wait_until_ready()
            stack.enter_context(announcing(name, server.url))
        tracker = Tracker()
        prefect = os.environ.get("PREFECT_UI_URL") or os.environ["PREFECT_API_URL"]
        others = {"MLflow": tracker.page("experiments"), "Prefect": prefect.removesuffix("/api")}

        running = announced("front")
        front = running
        if front is None:
            port = entrance.port(port, FRONT_PORT)
            app = front_page(tracker, others, entrance.for_visitor, entrance.token)
            stack.enter_context(serving(app, host, port))
            front = public_address(host, port)
            stack.enter_context(announcing("front", front))

        links = {name: entrance.with_token(front + path) for name, path in _paths(tracker).items()}
        for name, url in others.items():
            links[name] = entrance.for_visitor(url, public_host(host))
        printable = {name: entrance.printable(url) for name, url in links.items()}
        yield Dashboards(printable, list(started.values()), idle=bool(running and not started))


def _paths(tracker: Tracker) -> dict[str, str]:
    """The front page, and its links to the champions of the newest models."""
    paths = {"Front page": "/"}
    for name, version in champions(tracker, MOST_MODELS).items():
        if version:
            paths[f"Champion of {name}"] = path_of(name, "champion")
            paths[f"Report of {name}"] = path_of(name, "report")
    return paths


def _start_servers(
    entrance: _Entrance, mlflow_port: int | None, prefect_port: int | None
) -> dict[str, Server]:
    """By the names under which other commands look for them."""
    started = {}
    store = configured_store() or announced("mlflow")
    if not (store or "").startswith("http"):
        name = "mlflow-configured" if store else "mlflow"
        place = entrance.place(mlflow_port, MLFLOW_PORT)
        started[name] = _start_mlflow(*place, store or local_store())
    if not use_running_prefect():
        started["prefect"] = start_prefect(*entrance.place(prefect_port, PREFECT_PORT))
    return started


def _start_mlflow(host: str, port: int, store: str) -> Server:
    """MLflow's server and UI over the database `store`, with the files in the home folder."""
    artifacts = (home() / "artifacts").as_uri()
    url = address(host, port)
    arguments = [
        *("-m", "mlflow", "server", "--host", host, "--port", str(port), "--workers", "1"),
        *("--artifacts-destination", artifacts),
    ]
    # The store's address may hold a password, which `ps` would show on a command line.
    env = {"MLFLOW_BACKEND_STORE_URI": store, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    if host not in (LOOPBACK, "localhost"):  # MLflow answers 403 to a name that it was not told of
        env["MLFLOW_SERVER_ALLOWED_HOSTS"] = url.removeprefix("http://")
        env["MLFLOW_SERVER_CORS_ALLOWED_ORIGINS"] = url
    server = Server("MLflow", arguments, url, env)
    atexit.register(server.stop)
    return server
