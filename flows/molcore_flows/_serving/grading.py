"""From the bytes of a request to its reply."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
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


class _Request:
    """A parsed request, whose cases are read only when they are needed by themselves."""

    def __init__(self, model: Model, content: Any) -> None:
        self._model = model
        self._content = content
        self.listed = model.reader.listed_cases(content)

    @cached_property
    def dataset(self) -> Dataset:
        return self._model.reader.read(self._content)

    def __len__(self) -> int:
        return len(self.listed or self.dataset)


class Batcher:
    """Nothing waits for a batch to fill. A batch is what came in while the last one was graded."""

    def __init__(self) -> None:
        self._waiting: dict[Model, list[tuple[_Request, asyncio.Future[Reply | None]]]] = {}

    async def reply(self, model: Model, content: Any) -> Reply:
        """The reply to what `parsed` gave."""
        request = _Request(model, content)
        if len(request) >= FEWEST_CASES:  # it is held against training, as a batch by itself
            return model.reply(request.dataset)
        loop = asyncio.get_running_loop()
        if model not in self._waiting:
            loop.call_soon(self._grade, model)
        answered = loop.create_future()
        self._waiting.setdefault(model, []).append((request, answered))
        return await answered or model.reply(request.dataset)

    def _grade(self, model: Model) -> None:
        """Answer all requests that wait for this model. One that gets None is then graded alone."""
        batch, futures = zip(*self._waiting.pop(model), strict=True)
        replies = None
        with suppress(Exception):  # graded alone, the request that is at fault raises it again
            replies = _replies_together(model, batch) if len(batch) > 1 else None
        for future, reply in zip_longest(futures, replies or ()):
            if not future.cancelled():
                future.set_result(reply)


def _replies_together(model: Model, batch: Sequence[_Request]) -> list[Reply] | None:
    """A reply for each request; None if there is a warning or a doubt, as it may be another's."""
    lists = [request.listed for request in batch if request.listed]
    together = model.reader.read_together(lists) if len(lists) == len(batch) else None
    if together:
        dataset, ids = together
        datasets = [dataset]
    else:
        datasets = [request.dataset for request in batch]
        dataset, ids = Dataset.concat(datasets), [each.cases.ids for each in datasets]
    with collected_warnings() as warnings:
        # Different clients' cases were not recorded together.
        graded = grade(model.bundle, dataset, as_batch=False)
    if warnings or graded.assessment.doubts or any(map(absent_keys, datasets)):
        return None
    columns = reply_columns(graded)
    spans = pairwise(accumulate(map(len, ids), initial=0))
    replies = []
    for of_request, (start, end) in zip(ids, spans, strict=True):
        part = {name: values[start:end] for name, values in columns.items()}
        replies.append(reply_body(of_request, part, [], model.version))
    return replies
