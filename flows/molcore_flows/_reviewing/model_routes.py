"""The requests of the model's page that only read."""

from __future__ import annotations

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from molcore_flows._reviewing.model_service import ModelService

# A report holds its own styles and pictures. It may run no script, and ask for nothing.
_REPORT_HEADERS = {
    "Content-Security-Policy": (
        "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
        "frame-ancestors 'none'"
    )
}


def model_routes(models: ModelService) -> list[Route]:
    def scores(request: Request) -> Response:
        return JSONResponse(models.scores(**request.path_params))

    def report(request: Request) -> Response:
        return HTMLResponse(models.report(**request.path_params), headers=_REPORT_HEADERS)

    return [
        Route("/api/readiness", lambda _: JSONResponse(models.readiness())),
        Route("/api/model", lambda _: JSONResponse(models.state())),
        Route("/api/champion", lambda _: JSONResponse(models.champion())),
        Route("/api/scores/{version:int}", scores),
        Route("/reports/{version:int}", report),
    ]
