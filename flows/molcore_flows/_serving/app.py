"""The server's routes, and their figures for Prometheus. MLflow's routes keep their shapes."""

from __future__ import annotations

import asyncio
import base64
import os
import secrets
import threading
import time
from collections import Counter as Tally
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import orjson
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.exposition import choose_encoder
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead
from psutil import pid_exists
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import (
    HTMLResponse,
    JSONResponse,
    PlainTextResponse,
    RedirectResponse,
    Response,
)
from starlette.routing import Route

from molcore import MolError
from molcore_flows._runtime.access import body_within, has_bearer
from molcore_flows._runtime.console import logger
from molcore_flows._serving.following import Follower
from molcore_flows._serving.grading import CSV, JSON, Batcher, parsed
from molcore_flows._serving.manual import HEADERS, manual_page
from molcore_flows._serving.openapi import description

MAX_REQUEST_BYTES = 20_000_000
SMALL_REQUEST_BYTES = 32_000
"""Handing a request to a thread costs as much as grading a small one."""

Handler = Callable[[Request], Awaitable[Response]]
_ERROR_CODES = {401: "UNAUTHENTICATED", 500: "INTERNAL_ERROR"}


class Service:
    """Answers with the follower's model. With a `token`, only the probes of health are open."""

    def __init__(self, follower: Follower, token: str | None) -> None:
        self._follower = follower
        self._token = token
        self._metrics = Metrics()
        # One thread, so large requests queue in place of filling the memory side by side.
        self._large = ThreadPoolExecutor(1)
        self._batcher = Batcher()
        self.stopping = False
        self._note_model()

    def application(self, started: Callable[[], None] = lambda: None) -> Starlette:
        @asynccontextmanager
        async def following(_: Starlette) -> AsyncIterator[None]:
            stop = threading.Event()
            arguments = stop, self._note_model
            threading.Thread(target=self._follower.follow, args=arguments, daemon=True).start()
            started()
            yield
            stop.set()

        routes = [
            Route("/", self._manual),
            Route("/invocations", self._counted(self._guarded(self._grade)), methods=["POST"]),
            Route("/ping", self._alive),
            Route("/health", self._alive),
            Route("/ready", self._ready),
            Route("/version", Response(version("mlflow"), media_type=JSON), methods=["GET"]),
            Route("/metrics", self._guarded(self._figures)),
            Route("/openapi.json", self._guarded(self._description)),
            Route("/docs", RedirectResponse("openapi.json"), methods=["GET"]),
        ]
        return Starlette(routes=routes, lifespan=following)

    def _note_model(self) -> None:
        model = self._follower.model
        self._metrics.set_model(model.version, model.spec.scale, bool(self._follower.problem))

    def _counted(self, handler: Handler) -> Handler:
        async def counted(request: Request) -> Response:
            start = time.perf_counter()
            try:
                response = await handler(request)
            except MolError as error:
                response = _refusal(400, str(error).encode(errors="replace").decode())
            except ClientDisconnect:
                response = _refusal(400, "The client left before its request was whole.")
            except Exception:
                logger.exception("A request failed.")
                response = _refusal(500, "The server failed. Its log has the details.")
            self._metrics.count_request(response.status_code, time.perf_counter() - start)
            return response

        return counted

    def _guarded(self, handler: Handler) -> Handler:
        async def guarded(request: Request) -> Response:
            if self._has_token(request):
                return await handler(request)
            response = _refusal(401, "Send the server's token, as in Authorization: Bearer TOKEN.")
            response.headers["WWW-Authenticate"] = "Bearer"
            return response

        return guarded

    def _has_token(self, request: Request) -> bool:
        return self._token is None or has_bearer(request, self._token)

    async def _grade(self, request: Request) -> Response:
        content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if content_type not in (JSON, CSV):
            return _refusal(415, f"The Content-Type must be {JSON} or {CSV}.")
        body = await body_within(request, MAX_REQUEST_BYTES)
        if body is None:
            return _refusal(413, f"A request may hold {MAX_REQUEST_BYTES:,} bytes. Split it.")
        model = self._follower.model  # one version answers the whole request

        content = partial(parsed, body, content_type, model.spec)
        if len(body) <= SMALL_REQUEST_BYTES:
            reply = await self._batcher.reply(model, content())
        else:
            reply = await asyncio.get_running_loop().run_in_executor(
                self._large, lambda: model.reply(model.reader.read(content()))
            )
        self._metrics.count_reply(reply)
        return Response(orjson.dumps(reply), media_type=JSON)

    async def _manual(self, request: Request) -> Response:
        """A browser cannot send a bearer token, so this page also takes it as a password."""
        if self._token and not (self._has_token(request) or _has_password(request, self._token)):
            text = "Give the server's token as the password, with any name."
            return PlainTextResponse(text, 401, {"WWW-Authenticate": 'Basic realm="mol serve"'})
        render = partial(
            manual_page,
            self._follower.model,
            address=f"{request.base_url}invocations",
            secured=self._token is not None,
            problem=self._follower.problem,
        )
        page = await asyncio.get_running_loop().run_in_executor(self._large, render)
        return HTMLResponse(page, headers=HEADERS)

    async def _alive(self, _: Request) -> Response:
        return Response("\n", media_type=JSON)

    async def _ready(self, request: Request) -> Response:
        """A stale model is still ready: a registry that is down must not take every server out."""
        model = self._follower.model
        problem = self._follower.problem
        state = {"ready": not self.stopping, "model_version": model.version, "stale": bool(problem)}
        details = {"model_uri": model.uri, "problem": problem} if self._has_token(request) else {}
        return JSONResponse(state | details, 503 if self.stopping else 200)

    async def _figures(self, request: Request) -> Response:
        page, content_type = self._metrics.page(request.headers.get("accept", ""))
        return Response(page, headers={"Content-Type": content_type})

    async def _description(self, _: Request) -> Response:
        return JSONResponse(description(self._follower.model, secured=self._token is not None))


def _has_password(request: Request, token: str) -> bool:
    """Whether the request has the token as the password of HTTP's basic scheme."""
    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    try:
        _, _, password = base64.b64decode(encoded).partition(b":")
    except ValueError:
        return False
    return scheme.lower() == "basic" and secrets.compare_digest(password, token.encode())


def _refusal(status: int, message: str) -> Response:
    code = _ERROR_CODES.get(status, "BAD_REQUEST")
    return JSONResponse({"error_code": code, "message": message}, status)


SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""With several workers, each keeps its figures in this folder, and any of them adds them up."""

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    def __init__(self) -> None:
        common: dict[str, Any] = {"namespace": "mol", "registry": CollectorRegistry()}
        self._requests = Counter(
            "requests", "Requests for grades, by status.", ["status"], **common
        )
        self._seconds = Histogram(
            "request_seconds", "Time to answer one.", buckets=_SECONDS, **common
        )
        self._grades = Counter("grades", "Cases, by the grade given.", ["grade"], **common)
        self._warnings = Counter("warnings", "Warnings in replies.", **common)
        self._version = Gauge(
            "model_version", "The version that is served.", multiprocess_mode="livemin", **common
        )
        self._stale = Gauge(
            "model_stale",
            "1 if the registry is down, or the champion does not load.",
            multiprocess_mode="livemax",
            **common,
        )
        self._folder = os.environ.get(SHARED_FOLDER)
        self._registry = CollectorRegistry() if self._folder else common["registry"]
        if self._folder:
            MultiProcessCollector(self._registry)
        else:
            ProcessCollector(registry=self._registry)

    def count_request(self, status: int, seconds: float) -> None:
        self._requests.labels(status).inc()
        self._seconds.observe(seconds)

    def count_reply(self, reply: dict[str, Any]) -> None:
        for grade, count in Tally(row["grade"] for row in reply["predictions"]).items():
            self._grades.labels("" if grade is None else grade).inc(count)
        self._warnings.inc(len(reply["warnings"]))

    def set_model(self, version: int | None, scale: list[Any], stale: bool) -> None:
        self._version.set(version or 0)
        self._stale.set(stale)
        for grade in scale:  # a grade that is never given shows as 0, so that it can be alerted on
            self._grades.labels(grade)

    def page(self, accept: str) -> tuple[bytes, str]:
        """The figures, and their content type."""
        if self._folder:
            for path in Path(self._folder).glob("gauge_live*.db"):
                pid = path.stem.rpartition("_")[2]
                if not pid_exists(int(pid)):
                    mark_process_dead(pid)  # or a killed worker's version would be shown for ever
        encode, content_type = choose_encoder(accept)
        return encode(self._registry), content_type
