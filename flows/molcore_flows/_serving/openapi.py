"""The OpenAPI description of a served model: its own fields, grades and decisions."""

from __future__ import annotations

from typing import Any

from molcore_flows._models.bundle import Bundle
from molcore_flows._models.loaded import Model
from molcore_flows._models.requests import CASES
from molcore_flows._serving.bodies import CSV, JSON
from molcore_flows._serving.examples import example_request

Schema = dict[str, Any]

_TEXT: Schema = {"type": ["string", "null"]}
_LABEL: Schema = {"type": ["string", "number", "boolean", "null"]}
_ID: Schema = {"type": ["string", "number"]}
_FIELDS: dict[str, Schema] = {
    "number": {"type": ["number", "null"]},
    "text": _TEXT,
    "tags": {
        "type": ["array", "string", "null"],
        "items": {"type": "string"},
        "description": "A list, or one text with the spec's separator between the tags.",
    },
    "date": _TEXT | {"format": "date"},
    "time": _TEXT | {"description": "A time of day, such as 14:30."},
    "image": _TEXT
    | {"contentEncoding": "base64", "description": "A picture's file, not its path."},
}
_REFUSALS = {
    400: "The request does not fit the model. The message names the field.",
    401: "The bearer token is missing or wrong.",
    413: "The request is too large.",
    415: "The Content-Type is neither JSON nor CSV.",
}
_PROBES = {
    "/ping": "200 while the process answers.",
    "/health": "The same as /ping.",
    "/ready": "200 with the version that is served, or 503 once the server is stopping.",
    "/version": "The version of MLflow.",
}


def description(model: Model, *, secured: bool) -> Schema:
    guard: Schema = {"security": [{"bearer": []}]} if secured else {}
    refusal = _object({"error_code": {"type": "string"}, "message": {"type": "string"}})
    request = {"schema": _request(model), "example": example_request(model)}
    grading = {
        "operationId": "grade",
        "summary": "Grade cases.",
        "description": "Every field must be given: null if it is empty, and [] for a view with no "
        "findings. A row per case, a table per view, and MLflow's envelopes are taken too.",
        "requestBody": {
            "required": True,
            "content": {JSON: request, CSV: {"schema": {"type": "string"}}},
        },
        "responses": {
            "200": _response("A prediction for each case, in order.", _reply(model)),
            **{
                str(status): _response(text, refusal)
                for status, text in _REFUSALS.items()
                if secured or status != 401
            },
        },
    }
    schemes = {"bearer": {"type": "http", "scheme": "bearer"}} if secured else {}
    return {
        "openapi": "3.1.0",
        "info": {"title": model.spec.name, "version": str(model.version or model.uri)},
        "paths": {
            "/invocations": {"post": grading | guard},
            "/metrics": {"get": _page("Figures for Prometheus.") | guard},
            **{path: {"get": _page(text)} for path, text in _PROBES.items()},
        },
        "components": {"securitySchemes": schemes},
    }


def _request(model: Model) -> Schema:
    fields = {
        view: {name: _field(model.bundle, name) for name in names}
        for view, names in model.reader.nested_fields().items()
    }
    own = fields[None] | {view: _list(_object(fields[view])) for view in model.spec.views}
    return _object({CASES: _list(_object(own, optional=dict.fromkeys(model.spec.case, _ID)))})


def _field(bundle: Bundle, name: str) -> Schema:
    limits = bundle.spec.column_spec(name)
    keywords = {
        "minimum": limits.min,
        "maximum": limits.max,
        "enum": limits.values and [*limits.values, None],
    }
    stated = {key: value for key, value in keywords.items() if value is not None}
    return _FIELDS.get(bundle.kinds.get(name, ""), _LABEL) | stated


def _reply(model: Model) -> Schema:
    spec, share = model.spec, {"type": ["number", "null"], "minimum": 0, "maximum": 1}
    grade = {"enum": [*spec.scale, None]}
    decided: dict[str, dict[str, Schema]] = {
        "range": {"low": grade, "high": grade},
        "flag": {"risk": share, "flag": {"type": ["boolean", "null"]}},
        "unusual": {"unusual": _TEXT | {"description": "The feature that is unlike training."}},
    }
    columns: dict[str, Any] = {
        "grade": grade | {"description": "From least to most severe. Null with no finding."},
        "driver": {"enum": [*spec.views, None], "description": "The deciding finding's view."},
        "finding": {"type": ["integer", "null"], "description": "Its place in its list, from 0."},
        **{
            name: schema
            for key, added in decided.items()
            if getattr(spec.decide, key, None)
            for name, schema in added.items()
        },
        **{f"p_{value}": share for value in spec.scale},
    }
    ids = {name: {"type": "string"} for name in spec.case if name not in columns}
    return _object(
        {
            "predictions": _list(_object(columns, optional=ids)),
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


def _page(text: str) -> Schema:
    return {"summary": text, "responses": {"200": {"description": "OK"}}}
