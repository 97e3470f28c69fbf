"""The page and its requests over HTTP, for this machine's browser and no other site."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from molcore import MolError
from molcore_flows._reviewing.desk import Desk, Question, Reply, Seat
from molcore_flows._reviewing.pictures import picture
from molcore_flows._runtime.tables import write_table

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")
MAX_REQUEST_BYTES = 100_000
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def application(desk: Desk, token: str | None = None) -> Starlette:
    """Without a `token`, only requests that are addressed to loopback are answered.

    With one, any address is, once the browser has opened `/?token=...`.
    """

    def show_picture(request: Request) -> Response:
        found = picture(desk.store, **request.path_params)
        if found is None:
            return _refusal(404, "There is no such picture, or its file cannot be read.")
        return Response(found[0], media_type=found[1])

    def export(_: Request) -> Response:
        saved_as = {"Content-Disposition": 'attachment; filename="answers.csv"'}
        with TemporaryDirectory() as folder:
            write_table(path := Path(folder, "a.csv"), desk.store.exported(), for_spreadsheet=True)
            return Response(path.read_bytes(), headers=saved_as, media_type="text/csv")

    return Starlette(
        routes=[
            _action("/api/next", Seat, desk.next),
            _action("/api/answer", Reply, desk.answer),
            _action("/api/undo", Seat, desk.undo),
            _action("/api/guess", Question, desk.guess),
            _action("/api/progress", Seat, desk.progress),
            Route("/pictures/{key}/{column:int}", show_picture),
            Route("/answers.csv", export),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True)),
        ],
        middleware=[Middleware(_OwnPageOnly, token)],
        exception_handlers={MolError: lambda _, error: _refusal(400, str(error))},
    )


def _action(path: str, shape: type[BaseModel], act: Callable[[Any], Any]) -> Route:
    async def endpoint(request: Request) -> Response:
        # A form on another site cannot send this type, so this guards browsers that hide Origin.
        if request.headers.get("content-type", "").partition(";")[0] != "application/json":
            return _refusal(415, "The Content-Type must be application/json.")
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_REQUEST_BYTES:
                return _refusal(413, f"A request may hold {MAX_REQUEST_BYTES:,} bytes.")
        try:
            asked = shape.model_validate_json(body)
        except ValidationError as error:
            fault = error.errors()[0]
            return _refusal(400, f"{' '.join(map(str, fault['loc'])) or 'body'}: {fault['msg']}.")
        return JSONResponse(await run_in_threadpool(act, asked))

    return Route(path, endpoint, methods=["POST"])


class _OwnPageOnly(BaseHTTPMiddleware):
    """Refuses what another site may have made a browser send, and sets the page's headers."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        super().__init__(app)
        self._token = token

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = self._turned_away(request) or await call_next(request)
        response.headers.update(_HEADERS)
        return response

    def _turned_away(self, request: Request) -> Response | None:
        headers, url = request.headers, request.url
        follows_link = url.path == "/" and headers.get("sec-fetch-dest") == "document"
        foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        origin = headers.get("origin", f"//{url.netloc}").partition("//")[2]
        if (foreign and not follows_link) or origin != url.netloc:
            return _refusal(403, "Requests from other sites are refused.")
        if self._token is None:
            # Another site can point a name of its own at 127.0.0.1, and is then "same-origin".
            own = url.hostname in LOOPBACK_NAMES
            return None if own else _refusal(403, "Open this page as 127.0.0.1 or localhost.")
        cookie = f"mol-review-{url.port}"  # browsers do not keep the cookies of ports apart
        if self._is_token(request.query_params.get("token", "")):
            response = RedirectResponse("/", 303)
            response.set_cookie(cookie, self._token, httponly=True)
            return response
        if self._is_token(request.cookies.get(cookie, "")):
            return None
        return _refusal(403, "Open the whole address that `mol review` printed, with its token.")

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(), (self._token or "").encode())


def _refusal(status: int, message: str) -> JSONResponse:
    return JSONResponse({"message": message}, status)
