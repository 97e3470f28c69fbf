"""The page and its requests over HTTP, for this machine's browser and no other site."""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from logging import INFO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from molcore import MolError
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._reviewing.answering import NeedsConfirmation
from molcore_flows._reviewing.data import ReviewData
from molcore_flows._reviewing.model_routes import model_routes
from molcore_flows._reviewing.model_service import PromoteRequest, TrainRequest
from molcore_flows._reviewing.overview import overview
from molcore_flows._reviewing.pictures import Pictures
from molcore_flows._reviewing.requests import (
    AnswerRequest,
    GraderRequest,
    QuestionRequest,
    UndoRequest,
)
from molcore_flows._reviewing.service import ReviewService
from molcore_flows._runtime.access import OwnPageOnly, body_within, refusal
from molcore_flows._runtime.addresses import is_loopback, listening, public_address
from molcore_flows._runtime.console import logger, short, tell
from molcore_flows._runtime.tables import write_table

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


def application(service: ReviewService, token: str | None = None) -> Starlette:
    """Without a `token`, only requests that are addressed to loopback are answered.

    With one, any address is, once the browser has opened `/?token=...`.
    """
    pictures = Pictures(service.data)

    def show_picture(request: Request) -> Response:
        if (found := pictures.png(**request.path_params)) is None:
            return refusal(404, "There is no such picture, or its file cannot be read.")
        return Response(found, media_type="image/png")

    def export(_: Request) -> Response:
        saved_as = {"Content-Disposition": 'attachment; filename="answers.csv"'}
        with TemporaryDirectory() as folder:
            path = Path(folder, "answers.csv")
            write_table(path, service.data.exported(), for_spreadsheet=True)
            return Response(path.read_bytes(), headers=saved_as, media_type="text/csv")

    return Starlette(
        routes=[
            _action("/api/next", GraderRequest, service.next),
            _action("/api/answer", AnswerRequest, service.answer),
            _action("/api/undo", UndoRequest, service.undo),
            _action("/api/guess", QuestionRequest, service.guess),
            _action("/api/keep", GraderRequest, service.keep),
            _action("/api/leave", GraderRequest, service.leave),
            _action("/api/progress", GraderRequest, service.progress),
            _action("/api/train", TrainRequest, service.models.train),
            _action("/api/promote", PromoteRequest, service.models.promote),
            *model_routes(service.models),
            Route("/api/overview", lambda _: JSONResponse(overview(service.data))),
            Route("/pictures/{key}/{column:int}", show_picture),
            Route("/answers.csv", export),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True)),
        ],
        middleware=[Middleware(OwnPageOnly, token, _HEADERS)],
        exception_handlers={
            MolError: lambda _, error: refusal(400, str(error)),
            NeedsConfirmation: lambda _, error: refusal(409, str(error)),
        },
    )


def _action(path: str, shape: type[BaseModel], act: Callable[[Any], Any]) -> Route:
    async def endpoint(request: Request) -> Response:
        # A form on another site cannot send this type, so this guards browsers that hide Origin.
        if request.headers.get("content-type", "").partition(";")[0] != "application/json":
            return refusal(415, "The Content-Type must be application/json.")
        body = await body_within(request, MAX_REQUEST_BYTES)
        if body is None:
            return refusal(413, f"A request may hold {MAX_REQUEST_BYTES:,} bytes.")
        try:
            asked = shape.model_validate_json(body)
        except ValidationError as error:
            fault = error.errors()[0]
            return refusal(400, f"{' '.join(map(str, fault['loc'])) or 'body'}: {fault['msg']}.")
        return JSONResponse(await run_in_threadpool(act, asked))

    return Route(path, endpoint, methods=["POST"])


def serve_page(
    data: ReviewData, host: str, port: int, batch: int, overlap: float, query: str
) -> None:
    """Serve the grading page until interrupted."""
    # The steps within each refit, which molcore's modules log, would bury what else is said.
    for handler in logger.handlers:
        handler.addFilter(lambda record: record.name == logger.name or record.levelno > INFO)
    service = ReviewService(data, Recipe.of_spec(data.spec), batch, overlap, query)
    page = f"{public_address(host, port)}/"
    token = None
    if not is_loopback(host):
        token = secrets.token_urlsafe(16)
        page += f"?token={token}"
        tell("Warning: whoever has this address sees the data, which is sent unencrypted.")
    tell(f"Answers are kept in {short(data.log.path)}. Back that file up.")
    config = uvicorn.Config(application(service, token), log_level="warning", proxy_headers=False)
    with listening(host, port) as socket, suppress(KeyboardInterrupt):
        print(f"Grade at {page} (Ctrl-C stops)", flush=True)
        uvicorn.Server(config).run([socket])
    service.models.training.stop()
    jobs = [service.new.planning, service.audit.auditing, service.models.fitting]
    if any(job.running for job in jobs):
        os._exit(0)  # every answer is on disk, and a library's threads would abort an orderly exit
