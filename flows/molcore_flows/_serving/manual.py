"""The page at `/`: what is served, and a request to start from, for a person with a browser."""

from __future__ import annotations

import json
import shlex
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from molcore import MolError
from molcore_flows._grading.model import Model
from molcore_flows._serving.example import example_request, field_type
from molcore_flows._serving.openapi import PAGES, reply_schema

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",  # the champion may change at any time
}
_TEMPLATES = Environment(
    loader=PackageLoader(__package__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
)
_FORMS = {
    "number": "A number",
    "category": "A category",
    "text": "A text",
    "tags": "A list of tags",
    "date": "A date",
    "time": "A time of day, such as 14:30",
    "image": "A picture's bytes, as base64",
}


class Part(NamedTuple):
    """The fields of a case (`view` is None) or of its findings, each with what it takes."""

    is_earlier: bool
    view: str | None
    fields: dict[str, str]


def manual_page(model: Model, address: str, *, secured: bool, problem: str | None) -> str:
    """A page that runs no script and asks for nothing else. It shows the model's real reply.

    `address` is that of `/invocations`, and `problem` says why the model may be out of date.
    """
    request = example_request(model)
    try:
        reply, refusal = model.reply(model.reader.read(request)), None
    except MolError as error:  # a plugin's type of column may take no made-up value
        reply, refusal = None, str(error)
    return _TEMPLATES.get_template("manual.html.j2").render(
        spec=model.spec,
        version=model.version,
        problem=problem,
        secured=secured,
        address=shlex.quote(address),
        request=_as_json(request),
        reply=reply and _as_json(reply),
        refusal=refusal,
        parts=_parts(model),
        meanings=_meanings(model),
        routes={"/openapi.json": "The request and the reply, in OpenAPI 3.1."} | PAGES,
    )


def _as_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _meanings(model: Model) -> dict[str, str]:
    """What each field of a prediction says. Those that it always has come first."""
    prediction = reply_schema(model)["properties"]["predictions"]["items"]
    fields = prediction["properties"]
    names = [name for name in [*prediction["required"], *fields] if "description" in fields[name]]
    return {name: fields[name]["description"] for name in names}


def _parts(model: Model) -> list[Part]:
    return [
        Part(is_earlier, view, {field: _form(model, field) for field in fields})
        for is_earlier in ((False, True) if model.spec.history else (False,))
        for view, fields in model.reader.nested_fields(is_earlier).items()
        if fields or view
    ]


def _form(model: Model, field: str) -> str:
    """What a field takes, by its type and the spec's limits."""
    spec = model.spec
    if field in spec.grade_columns:
        return "A grade"
    keys = spec.column_spec(field)
    form = _FORMS.get(getattr(field_type(model.bundle, field), "name", ""), "A text or a number")
    if keys.values:
        codes = ", or a code for one" if keys.map else ""
        return f"One of {', '.join(keys.values)}{codes}"
    if keys.factor:
        form += f", which is multiplied by {keys.factor:g}"
    if keys.min is not None:
        form += f", at least {keys.min:g}"
    if keys.max is not None:
        form += f", at most {keys.max:g}"
    return form
