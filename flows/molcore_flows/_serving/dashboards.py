"""The servers of `mol ui`, the proxy that guards them, and the links that are worth opening."""

from __future__ import annotations

import atexit
import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import quote

import httpx
import uvicorn
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from molcore.errors import without_secrets
from molcore_flows._models.registry import CHAMPION
from molcore_flows._runtime.access import OwnPageOnly, refusal, token_in
from molcore_flows._runtime.addresses import (
    LOOPBACK,
    MLFLOW_PORT,
    PREFECT_PORT,
    address,
    announced,
    announcing,
    free_port,
    is_loopback,
    listening,
    public_address,
)
from molcore_flows._runtime.prefect_server import start_prefect, use_running_prefect
from molcore_flows._runtime.processes import Server
from molcore_flows._runtime.settings import home
from molcore_flows._runtime.store import configured_store
from molcore_flows._runtime.tracking import Tracker, local_store

TOKEN = "MOL_UI_TOKEN"
MOST_MODELS = 5


@contextmanager
def running_dashboards(
    host: str, mlflow_port: int | None, prefect_port: int | None
) -> Iterator[tuple[dict[str, str], list[Server]]]:
    """Starts those of the two servers that are not running. Yields the links, and those servers.

    Neither has a login, so both stay on loopback. On any other `host`, a proxy asks for a token.
    """
    users_token = token_in(TOKEN)
    token = users_token or secrets.token_urlsafe(16)
    proxies: dict[str, str] = {}  # the address to visit, for each server that is behind a proxy

    def place(wanted: int | None, usual: int) -> tuple[str, int]:
        """The host and port on which a server itself is to listen."""
        port = free_port(wanted or usual, host, or_any=wanted is None)
        if is_loopback(host):
            return host, port
        inner_port = free_port()
        target = address(LOOPBACK, inner_port)
        stack.enter_context(proxying(target, host, port, token))
        shown = f"${TOKEN}" if users_token else token
        proxies[target] = f"{public_address(host, port)}/?token={shown}"
        return LOOPBACK, inner_port

    def for_visitors(url: str) -> str:
        url = without_secrets(url)
        server, _, page = url.partition("/#")
        if server not in proxies:
            return url
        return f"{proxies[server]}#{page}" if page else proxies[server]

    with ExitStack() as stack:
        started = {}
        store = configured_store() or announced("mlflow")
        if not (store or "").startswith("http"):
            name = "mlflow-configured" if store else "mlflow"
            started[name] = _start_mlflow(*place(mlflow_port, MLFLOW_PORT), store or local_store())
        if not use_running_prefect():
            started["prefect"] = start_prefect(*place(prefect_port, PREFECT_PORT))
        for name, server in started.items():
            server.wait_until_ready()
            stack.enter_context(announcing(name, server.url))
        prefect = os.environ.get("PREFECT_UI_URL") or os.environ["PREFECT_API_URL"]
        links = mlflow_links(Tracker()) | {"Prefect": prefect.removesuffix("/api")}
        yield {name: for_visitors(url) for name, url in links.items()}, list(started.values())


def mlflow_links(tracker: Tracker) -> dict[str, str]:
    """The champion, its report and the runs of each of the newest models."""
    client = tracker.client
    links = {}
    newest = ["last_updated_timestamp DESC"]
    for model in client.search_registered_models(max_results=MOST_MODELS, order_by=newest):
        number = model.aliases.get(CHAMPION)
        if number is None:
            continue
        page = f"models/{quote(model.name)}/versions/{number}"
        links[f"Champion of {model.name}"] = tracker.page(page)
        if run_id := client.get_model_version(model.name, str(number)).run_id:
            run = f"experiments/{client.get_run(run_id).info.experiment_id}/runs/{run_id}"
            links[f"Report of {model.name}"] = tracker.page(f"{run}/artifacts/report.html")
    links |= {f"Runs of {name}": url for name, url in tracker.latest_experiments().items()}
    return links | {"MLflow": tracker.page("experiments")}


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


_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]
# Of this hop only. `OwnPageOnly` has checked the origin, and the server knows only its own name.
_NOT_PASSED_ON = {"host", "origin", "authorization", "cookie", "connection", "transfer-encoding"}


def _forwarder(target: str, token: str) -> Starlette:
    client = httpx.AsyncClient(timeout=None, trust_env=False)

    async def forward(request: Request) -> Response:
        path = request.scope["raw_path"] + b"?" + request.scope["query_string"]
        url = httpx.URL(target).copy_with(raw_path=path.removesuffix(b"?"))
        headers = {k: v for k, v in request.headers.items() if k not in _NOT_PASSED_ON}
        body = None if request.method in ("GET", "HEAD") else request.stream()
        try:
            asked = httpx.Request(request.method, url, headers=headers, content=body)
            reply = await client.send(asked, stream=True)
        except httpx.TransportError:
            return refusal(502, "The server behind this address does not answer.")
        headers = {k: v for k, v in reply.headers.items() if k not in _NOT_PASSED_ON}
        if "location" in headers:
            headers["location"] = headers["location"].removeprefix(target)
        close = BackgroundTask(reply.aclose)
        return StreamingResponse(reply.aiter_raw(), reply.status_code, headers, background=close)

    routes = [Route("/{path:path}", forward, methods=_METHODS)]
    return Starlette(routes=routes, middleware=[Middleware(OwnPageOnly, token, {})])


@contextmanager
def proxying(target: str, host: str, port: int, token: str) -> Iterator[None]:
    """Show the server at `target` (an address with no path) to those who have the token."""
    config = uvicorn.Config(
        _forwarder(target, token),
        log_level="error",
        ws="none",
        lifespan="off",
        server_header=False,
        date_header=False,
        proxy_headers=False,
    )
    server = uvicorn.Server(config)
    with listening(host, port) as socket:
        thread = threading.Thread(target=server.run, args=([socket],), daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.should_exit = server.force_exit = True
            thread.join()
