"""MLflow's model server, with a stricter reading of requests to /invocations.

MLflow's own parsing turns the id 007 into 7, and cannot tell a field that was left out from one
that is empty.
"""

from __future__ import annotations

import asyncio
import json
import threading
from types import SimpleNamespace
from typing import Any

from mlflow.models import Model
from mlflow.pyfunc import scoring_server
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from molcore import MolError
from molcore.internal import collected_warnings
from molcore_flows._models.bundle import Bundle
from molcore_flows._models.requests import answer
from molcore_schemas import DataError
from molcore_schemas.internal import csv_frame

MAX_REQUEST_BYTES = 20_000_000
_ENVELOPES = ("inputs", "instances", "dataframe_records")


def application(bundle: Bundle) -> Any:
    one_at_a_time = threading.Lock()  # warnings are collected process-wide

    def reply(body: bytes, content_type: str) -> dict[str, Any]:
        request = _parsed(body, content_type, bundle)
        with one_at_a_time, collected_warnings() as warnings:
            table = answer(bundle, request).astype(object)
        return {
            "predictions": table.where(table.notna(), None).to_dict("records"),
            "warnings": warnings,
        }

    async def invocations(request: Request) -> JSONResponse:
        content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if content_type not in ("application/json", "text/csv"):
            return _refusal(415, "The Content-Type must be application/json or text/csv.")
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_REQUEST_BYTES:
                return _refusal(413, f"A request may hold {MAX_REQUEST_BYTES:,} bytes. Split it.")
        try:
            return JSONResponse(await asyncio.to_thread(reply, bytes(body), content_type))
        except MolError as error:
            return _refusal(400, str(error).encode(errors="replace").decode())

    app = scoring_server.init(SimpleNamespace(metadata=Model()))
    app.router.routes.insert(0, Route("/invocations", invocations, methods=["POST"]))
    return app


def _refusal(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error_code": "BAD_REQUEST", "message": message}, status)


def _parsed(body: bytes, content_type: str, bundle: Bundle) -> Any:
    try:
        text = body.decode("utf-8-sig")
        if content_type == "text/csv":
            return csv_frame(text, bundle.spec.feature_names, bundle.spec.read)
        request = json.loads(text)
        if not isinstance(request, dict):
            return request
        request.pop("params", None)
        if set(request) == {"dataframe_split"}:
            split = request["dataframe_split"]
            return [dict(zip(split["columns"], row, strict=True)) for row in split["data"]]
    except DataError:
        raise
    except (ValueError, RecursionError, KeyError, TypeError) as error:
        raise MolError(f"The body is not well-formed {content_type}: {error}") from None
    return next((request[key] for key in _ENVELOPES if set(request) == {key}), request)
