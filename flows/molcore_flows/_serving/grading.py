"""From the bytes of a request to its reply."""

from __future__ import annotations

import asyncio
import json
from contextlib import suppress
from itertools import accumulate, pairwise, zip_longest
from typing import Any

from molcore import MolError
from molcore.errors import collected_warnings
from molcore.evaluation import FEWEST_CASES
from molcore_flows._grading.checks import grade
from molcore_flows._grading.model import Model, absent_keys
from molcore_flows._grading.tables import reply_body, reply_columns
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import csv_frame, unique_fields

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
            return [unique_fields(list(zip(columns, row, strict=True))) for row in rows]
    except MolError:
        raise
    except (ValueError, RecursionError, KeyError, TypeError) as error:
        raise MolError(f"The body is not well-formed {content_type}: {error}") from None
    return next((request[key] for key in _ENVELOPES if set(request) == {key}), request)


_DECODER = json.JSONDecoder(object_pairs_hook=unique_fields)


Reply = dict[str, Any]


class Batcher:
    """Nothing waits for a batch to fill. A batch is what came in while the last one was graded."""

    def __init__(self) -> None:
        self._waiting: dict[Model, list[tuple[Dataset, asyncio.Future[Reply | None]]]] = {}

    async def reply(self, model: Model, cases: Dataset) -> Reply:
        if len(cases) >= FEWEST_CASES:  # it is held against the training data, as a batch by itself
            return model.reply(cases)
        loop = asyncio.get_running_loop()
        if model not in self._waiting:
            loop.call_soon(self._grade, model)
        answered = loop.create_future()
        self._waiting.setdefault(model, []).append((cases, answered))
        return await answered or model.reply(cases)

    def _grade(self, model: Model) -> None:
        """Answer all requests that wait for this model. One that gets None is then graded alone."""
        batch, futures = zip(*self._waiting.pop(model), strict=True)
        replies = None
        with suppress(Exception):  # graded alone, the request that is at fault raises it again
            replies = replies_together(model, list(batch)) if len(batch) > 1 else None
        for future, reply in zip_longest(futures, replies or ()):
            if not future.cancelled():
                future.set_result(reply)


def replies_together(model: Model, batch: list[Dataset]) -> list[Reply] | None:
    """A reply for each request; None if there is a warning or a doubt, as it may be another's."""
    with collected_warnings() as warnings:
        # Different clients' cases were not recorded together.
        graded = grade(model.bundle, Dataset.concat(batch), as_batch=False)
    if warnings or graded.assessment.doubts or any(map(absent_keys, batch)):
        return None
    columns = reply_columns(graded)
    spans = pairwise(accumulate(map(len, batch), initial=0))
    replies = []
    for request, (start, end) in zip(batch, spans, strict=True):
        part = {name: values[start:end] for name, values in columns.items()}
        replies.append(reply_body(request.cases, part, [], model.version))
    return replies
