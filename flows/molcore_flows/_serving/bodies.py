"""From the bytes of a request to the tables that it holds.

MLflow's own parsing is not used: it turns the id 007 into 7, and cannot tell a field that was left
out from one that is empty.
"""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

from molcore import MolError
from molcore_schemas import Spec
from molcore_schemas.internal import csv_frame

JSON, CSV = "application/json", "text/csv"
_ENVELOPES = ("inputs", "instances", "dataframe_records")


def parsed(body: bytes, content_type: str, spec: Spec) -> Any:
    """What `Model.predict` takes, out of any of MLflow's envelopes."""
    try:
        text = body.decode("utf-8-sig")
        if content_type == CSV:
            return csv_frame(text, spec.feature_names, spec.read, spec.aliases)
        request = _DECODER.decode(text)
        if not isinstance(request, dict):
            return request
        request.pop("params", None)
        if set(request) == {"dataframe_split"}:
            columns, rows = (request["dataframe_split"][key] for key in ("columns", "data"))
            return [_object(list(zip(columns, row, strict=True))) for row in rows]
    except MolError:
        raise
    except (ValueError, RecursionError, KeyError, TypeError) as error:
        raise MolError(f"The body is not well-formed {content_type}: {error}") from None
    return next((request[key] for key in _ENVELOPES if set(request) == {key}), request)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON lets the last of two equal keys win, which could drop a finding unnoticed."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        ((repeated, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise MolError(f"The key {repeated!r} is given twice. Keep one.")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_object)
