"""Small servers that run beside `mol ui`, such as the proxy that guards one with no login."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import httpx
import uvicorn
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from molcore_flows._runtime.access import OwnPageOnly, refusal
from molcore_flows._runtime.addresses import listening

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


def proxying(target: str, host: str, port: int, token: str) -> AbstractContextManager[None]:
    """Show the server at `target` (an address with no path) to those who have the token."""
    return serving(_forwarder(target, token), host, port)


@contextmanager
def serving(app: Starlette, host: str, port: int) -> Iterator[None]:
    """Serve an app in a thread of this process, until the block ends."""
    config = uvicorn.Config(
        app,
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
