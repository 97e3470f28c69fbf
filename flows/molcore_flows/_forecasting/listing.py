"""What `mol forecast` does: a worklist with a row per thing."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from molcore.errors import Notice, collected_warnings
from molcore.evaluation import expected_totals
from molcore_flows._grading.model import model_for
from molcore_flows._grading.worklist import check_top, severe_rank, worklist
from molcore_flows._loading import noting_skips
from molcore_flows._models.bundle import Bundle
from molcore_flows._runtime.output import Output, check_outputs, input_files, publish
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import known_before, load_upcoming, moment_text, name_key, with_values

HINDSIGHT = Notice(
    "The model has learned from cases of that day or later, so this list looks better in hindsight "
    "than it would have been. The report has a fair test.",
    "hindsight",
)


def write_forecast(
    spec: Spec,
    on: str,
    output: Path,
    *,
    top: int | None = None,
    carry: Sequence[str] = (),
    since: str | None = None,
    uri: str | None = None,
    settings: Sequence[str] = (),
) -> dict[str, Any]:
    """Returns what the command and the flow report. The arguments are the command's options."""
    on, since, at = day_of(on), since and day_of(since), spec.timing.at
    output = Path(str(output).replace("{date}", re.sub(r"[^\w.-]", "-", on)))
    check_top(top)
    check_outputs([output], input_files(spec, str(spec.path)))
    model = model_for(spec, uri)
    bundle = model.bundle
    dataset, assumed = load_upcoming(spec, on, since, carry=carry, **bundle.reading)
    dataset = noting_skips(dataset, "not-read")
    records, moment = dataset.recorded or dataset, dataset.when.start[0]
    with collected_warnings() as warnings:
        dataset, changes = with_values(dataset, settings) if settings else (dataset, [])
        given = {name_key(setting.partition("=")[0]) for setting in settings}
        supposed = {*given, *map(name_key, [*assumed, at])}
        result = _unchecked(bundle, supposed).assess(dataset.cases)
    publish({output: Output("a forecast", table := worklist(bundle, result, dataset, top), True)})
    past, rank = records.when.end < moment, severe_rank(bundle)
    return {
        "model_uri": model.uri,
        "champion": model.version,
        "on": moment_text(moment),
        "latest_case": moment_text(records.when.end[past].max()) if past.any() else None,
        "things": len(dataset),
        "listed": len(table),
        "output": str(output),
        "severe": spec.scale[rank],
        "expected_severe": float(table["risk"].sum()),
        "expected_at_random": float(np.mean(result.proba[:, rank:].sum(axis=1)) * len(table)),
        "assumed": {
            column: how for column, how in assumed.items() if name_key(column) not in given
        },
        "set": changes,
        "totals": expected_totals(result, bundle.calibration),
        "warnings": dataset.warnings + warnings + _hindsight(bundle, records[~past]),
    }


def day_of(text: str) -> str:
    """A schedule needs days that move: today, tomorrow, or +7 for a week from today."""
    days = {"today": "+0", "tomorrow": "+1"}.get(text.strip().lower(), text.strip())
    if found := re.fullmatch(r"([-+]\d{1,5})(?: *days?)?", days):
        return str(date.today() + timedelta(int(found[1])))
    return days


def _unchecked(bundle: Bundle, columns: set[str]) -> Bundle:
    """One value in every case, whether it is set or assumed, is unlike training on purpose."""
    kept = {c: own for c, own in bundle.expectations.items() if name_key(c) not in columns}
    return replace(bundle, expectations=kept)


def _hindsight(bundle: Bundle, later: Dataset) -> list[str]:
    return [HINDSIGHT] if known_before(later, bundle.grades_known, graded=True).any() else []
