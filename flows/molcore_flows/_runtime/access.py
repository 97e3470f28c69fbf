"""Who may use our servers: this machine's own browser, or whoever has the token."""

from __future__ import annotations

import os
import secrets
from collections.abc import Mapping

from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp

from molcore import MolError
from molcore_flows._runtime.addresses import is_loopback


def token_in(variable: str) -> str | None:
    value = os.environ.get(variable)
    if value is not None and not value.strip():  # as a lookup of a secret leaves it when it fails
        raise MolError(f"{variable} is empty. Set it to the token, or unset it.")
    return value and value.strip()


def has_bearer(request: Request, token: str) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    matches = secrets.compare_digest(given.strip().encode("latin-1"), token.encode())
    return scheme.lower() == "bearer" and matches


async def body_within(request: Request, most_bytes: int) -> bytes | None:
    """The request's body, or None as soon as it turns out to be longer."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most_bytes:
            return None
    return bytes(body)


def refusal(status: int, message: str) -> JSONResponse:
    return JSONResponse({"message": message}, status)


class OwnPageOnly(BaseHTTPMiddleware):
    """Refuses what another site may have made a browser send, and adds `headers` that replies lack.

    Without a `token`, only requests that are addressed to loopback are answered. With one, any
    address is, once the browser has opened `?token=...`, or if it is sent as a bearer token.

    A link on another site may lead to the page at `/`, or with `any_page` to any.
    """

    def __init__(
        self, app: ASGIApp, token: str | None, headers: Mapping[str, str], any_page: bool = False
    ) -> None:
        super().__init__(app)
        self._any_page = any_page
        self._token = token
        self._headers = headers

    async def dispatch(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        response = self._turned_away(request) or await call_next(request)
        for name, value in self._headers.items():
            response.headers.setdefault(name, value)
        return response

    def _turned_away(self, request: Request) -> Response | None:
        headers, url = request.headers, request.url
        page = f"/{url.path.lstrip('/')}" if self._any_page else "/"
        follows_link = url.path == page and headers.get("sec-fetch-dest") == "document"
        foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        origin = headers.get("origin", f"//{url.netloc}").partition("//")[2]
        if (foreign and not follows_link) or origin != url.netloc:
            return refusal(403, "Requests from other sites are refused.")
        if self._token is None:
            # Another site can point a name of its own at 127.0.0.1, and is then "same-origin".
            if is_loopback(url.hostname or ""):
                return None
            return refusal(403, "Open this page as 127.0.0.1 or localhost.")
        cookie = f"mol-{url.port}"  # browsers do not keep the cookies of ports apart
        if self._is_token(request.query_params.get("token", "")):
            response = RedirectResponse(page, 303)
            response.set_cookie(cookie, self._token, httponly=True)
            return response
        if self._is_token(request.cookies.get(cookie, "")) or has_bearer(request, self._token):
            return None
        return refusal(403, "Open the whole address that `mol` printed, with its token.")

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(), (self._token or "").encode())
