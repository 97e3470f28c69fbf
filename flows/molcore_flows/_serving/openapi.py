"""Describes a served model in an OpenAPI document."""

from __future__ import annotations

from typing import Any

from molcore.decisions import decisions_of
from molcore.internal import IN_DOUBT
from molcore_flows._grading.model import Model
from molcore_flows._models.bundle import Bundle
from molcore_flows._serving.example import example_request, field_type
from molcore_flows._serving.grading import CSV, JSON
from molcore_schemas.internal import CASES, HISTORY

Schema = dict[str, Any]

_ID: Schema = {"type": ["string", "number"]}
_HOLDS: dict[str, Schema] = {
    "probability": {"type": ["number", "null"], "minimum": 0, "maximum": 1},
    "boolean": {"type": ["boolean", "null"]},
    "number": {"type": ["number", "null"]},
    "text": {"type": ["string", "null"]},
}
_REFUSALS = {
    400: "The request does not fit the model. The message names the field.",
    401: "The bearer token is missing or wrong.",
    413: "The request is too large.",
    415: "The Content-Type is neither JSON nor CSV.",
}
PAGES = {
    "/metrics": "Figures for Prometheus.",
    "/ping": "200 while the process answers.",
    "/health": "The same as /ping.",
    "/ready": "200 with the version that is served, or 503 once the server is stopping.",
    "/version": "The version of MLflow.",
}


def description(model: Model, *, secured: bool) -> Schema:
    """The document that /openapi.json serves. `secured` says that requests need the token."""
    security: Schema = {"security": [{"bearer": []}]} if secured else {}
    paths = {"/invocations": {"post": _grading(model, secured) | security}}
    for path, summary in PAGES.items():
        page = {
            "summary": summary,
            "operationId": path.removeprefix("/"),
            "responses": {"200": _response("Successful Response", {})},
        }
        paths[path] = {"get": page | security if path == "/metrics" else page}
    info = {"title": model.spec.name, "version": str(model.version or model.uri)}
    document: Schema = {"openapi": "3.1.0", "info": info, "paths": paths}
    if secured:
        schemes = {"bearer": {"type": "http", "scheme": "bearer"}}
        document["components"] = {"securitySchemes": schemes}
    return document


def _grading(model: Model, secured: bool) -> Schema:
    refusal = _object({"error_code": {"type": "string"}, "message": {"type": "string"}})
    responses = {"200": _response("A prediction for each case, in order.", reply_schema(model))}
    for status, text in _REFUSALS.items():
        if secured or status != 401:
            responses[str(status)] = _response(text, refusal)
    content = {
        JSON: {"schema": _request(model), "example": example_request(model)},
        CSV: {"schema": {"type": "string"}},
    }
    return {
        "summary": "Grade cases.",
        "description": "Every field must be given: null if it is empty, and [] for a view with no "
        "findings. A row per case, a table per view, and MLflow's envelopes are taken too.",
        "operationId": "grade",
        "requestBody": {"required": True, "content": content},
        "responses": responses,
    }


def _request(model: Model) -> Schema:
    fields = _case(model, earlier=False)
    if model.spec.history:
        about = {"description": "The earlier cases of the same thing, in any order."}
        fields[HISTORY] = _list(_object(_case(model, earlier=True))) | about
    return _object({CASES: _list(_object(fields, optional=dict.fromkeys(model.spec.case, _ID)))})


def _case(model: Model, earlier: bool) -> dict[str, Schema]:
    fields = {
        view: {name: _field(model.bundle, name) for name in names}
        for view, names in model.reader.nested_fields(earlier).items()
    }
    return fields[None] | {view: _list(_object(each)) for view, each in fields.items() if view}


def _field(bundle: Bundle, name: str) -> Schema:
    """The spec's limits hold after its `map` and `factor`, and are not stated beside those."""
    limits = bundle.spec.column_spec(name)
    keywords = {
        "minimum": limits.min,
        "maximum": limits.max,
        "enum": limits.values and [*limits.values, None],
    }
    stated = {key: value for key, value in keywords.items() if value is not None}
    if limits.map or limits.factor:
        stated = {}
    return field_type(bundle, name).json_schema | stated


def reply_schema(model: Model) -> Schema:
    spec = model.spec
    holds = _HOLDS | {"grade": {"enum": [*spec.scale, None]}}
    decided = (column for each in decisions_of(model.bundle.estimator) for column in each.columns)
    columns: dict[str, Schema] = {
        "grade": holds["grade"] | {"description": "The case's grade. Null if it gets none."},
        "driver": {
            "enum": [*spec.model_views, None],
            "description": "The deciding finding's view.",
        },
        "finding": {
            "type": ["integer", "null"],
            "description": "That finding's place in its list, from 0.",
        },
        **{name: holds[kind] | {"description": text} for name, kind, text in decided},
        **{f"p_{value}": holds["probability"] for value in spec.scale},
    }
    optional: dict[str, Schema] = {name: {"type": "string"} for name in spec.case}
    if model.bundle.estimator.capabilities.points:
        columns["points"] = {
            "type": ["integer", "null"],
            "description": "The case's highest total.",
        }
    if any(column.pieces for column in spec.columns.values()):
        place = "The deciding piece: its column, and start and end, or left, top, right and bottom."
        optional["piece"] = {"type": ["object", "null"], "description": place}
    if model.bundle.estimator.capabilities.refits:
        disagree = "Whether refits of the model disagree on the deciding finding."
        columns[IN_DOUBT] = {"type": "boolean", "description": disagree}
    optional["doubt"] = holds["text"] | {
        "description": "Why the model cannot be trusted on the case."
    }
    return _object(
        {
            "predictions": _list(_object(columns, optional)),
            "warnings": _list({"type": "string"}),
            "model_version": {"type": ["integer", "null"]},
        }
    )


def _object(required: dict[str, Schema], optional: dict[str, Schema] | None = None) -> Schema:
    return {"type": "object", "properties": (optional or {}) | required, "required": list(required)}


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _response(text: str, schema: Schema) -> Schema:
    return {"description": text, "content": {JSON: {"schema": schema}}}
