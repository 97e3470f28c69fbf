"""Requests that arrive together are graded together: ten cases cost little more than one."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate, pairwise, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from molcore import Cases
from molcore.errors import collected_warnings
from molcore.evaluation import FEWEST_CASES
from molcore.internal import Findings
from molcore_flows._grading.model import Model
from molcore_flows._grading.tables import grade_columns, reply_body

Reply = dict[str, Any]


class Batcher:
    """Nothing waits for a batch to fill. A batch is what came in while the last one was graded."""

    def __init__(self) -> None:
        self._waiting: dict[Model, list[tuple[Cases, asyncio.Future[Reply | None]]]] = {}

    async def reply(self, model: Model, cases: Cases) -> Reply:
        if len(cases) >= FEWEST_CASES:  # it is held against the training data, as a batch by itself
            return model.reply(cases)
        loop = asyncio.get_running_loop()
        if model not in self._waiting:
            loop.call_soon(self._grade, model)
        self._waiting.setdefault(model, []).append((cases, answered := loop.create_future()))
        return await answered or model.reply(cases)

    def _grade(self, model: Model) -> None:
        """A request that gets None is then graded alone."""
        batch, futures = zip(*self._waiting.pop(model), strict=True)
        replies = None
        with suppress(Exception):  # graded alone, the request that is at fault raises it again
            replies = replies_together(model, list(batch)) if len(batch) > 1 else None
        for future, reply in zip_longest(futures, replies or ()):
            if not future.cancelled():
                future.set_result(reply)


def replies_together(model: Model, batch: list[Cases]) -> list[Reply] | None:
    """None if there is a warning or a doubt, as that may be about other clients' cases."""
    ends = list(accumulate(map(len, batch), initial=0))
    views = {}
    for view in batch[0].views:
        tables = [cases.findings(view) for cases in batch]
        owners = [cases.case_index(view) + end for cases, end in zip(batch, ends, strict=False)]
        filled = [table for table in tables if len(table)] or tables[:1]
        views[view] = Findings(pd.concat(filled), np.concatenate(owners))
    extras = {
        name: pd.concat(
            cases.extras[name].set_axis(cases.extras[name].index + end)
            for cases, end in zip(batch, ends, strict=False)
        )
        for name in batch[0].extras
    }
    with collected_warnings() as warnings:
        together = Cases(views, pd.RangeIndex(ends[-1]), None, batch[0].types).with_extras(extras)
        # Different clients' cases are no batch, so they are not held against training as one.
        columns = grade_columns(replace(model.bundle, expectations={}).assess(together))
    if warnings or "doubt" in columns:
        return None
    return [
        reply_body(
            cases, {name: own[start:end] for name, own in columns.items()}, [], model.version
        )
        for cases, (start, end) in zip(batch, pairwise(ends), strict=True)
    ]
