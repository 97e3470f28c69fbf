"""A forecast: the grade that each thing would get on some day, from its cases before that day."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from molcore import MolError
from molcore.errors import Notice, collected_warnings
from molcore.evaluation import expected_totals
from molcore_flows._grading.checks import Graded, grade
from molcore_flows._grading.worklist import chances_of_severe, severe_rank, withheld
from molcore_flows._loading import noting_skips
from molcore_flows._models.bundle import Bundle
from molcore_flows._runtime.console import say
from molcore_flows._runtime.orchestration import retried_step
from molcore_flows._runtime.tracking import Run
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import (
    Problem,
    identity_hashes,
    known_before,
    last_learned,
    load_upcoming,
    name_key,
    refuse,
    with_values,
)

HINDSIGHT = Notice(
    "The model has learned from cases of that day or later, so this list looks better in hindsight "
    "than it would have been. The report has a fair test.",
    "hindsight",
)


def day_of(text: str, timezone: str | None = None) -> str:
    """The date that "today", "tomorrow" or "+7" stands for. Any other text stays as it is.

    Today is that of the zone, or else of this machine.
    """
    try:
        today = datetime.now(ZoneInfo(timezone) if timezone else None).date()
    except (ZoneInfoNotFoundError, ValueError, OSError):
        message = f"{timezone!r} is not a time zone. Give a name such as Europe/Lisbon."
        raise MolError(message) from None
    days = {"today": "+0", "tomorrow": "+1"}.get(text.strip().lower(), text.strip())
    if found := re.fullmatch(r"([-+]\d{1,5})(?: *days?)?", days):
        return str(today + timedelta(int(found[1])))
    return days


@dataclass(frozen=True, eq=False)
class Forecast:
    """A graded case for each thing.

    Attributes
    ----------
    on, latest_case : the day of the forecast, and that of the last case before it.
    assumed : how each column that is not known beforehand was filled in, in words.
    changes : what the settings changed, in words.
    """

    graded: Graded
    on: str
    latest_case: str | None
    assumed: dict[str, str]
    changes: list[str]
    warnings: list[str]

    @classmethod
    def make(
        cls,
        bundle: Bundle,
        spec: Spec,
        *,
        on: str,
        since: str | None,
        carry: Sequence[str],
        settings: Sequence[str],
    ) -> Forecast:
        dataset, assumed = load_upcoming(spec, bundle.trained, on=on, since=since, carry=carry)
        dataset = noting_skips(dataset, "not-read")
        records = dataset.recorded or dataset
        moment = dataset.when.start[0]
        calendar = dataset.when.calendar
        past = records.when.end < moment
        hindsight = _hindsight(bundle, dataset, records[~past])
        refuse(spec, hindsight)

        given = [setting.partition("=")[0] for setting in settings]
        changes: list[str] = []
        with collected_warnings() as warnings:
            if settings:
                dataset, changes = with_values(dataset, settings)
            graded = grade(bundle, dataset, by_id=True, supposed=given)
        if hindsight:
            warnings.append(HINDSIGHT)

        latest = records.when.moments[past]
        given_keys = set(map(name_key, given))
        return cls(
            graded,
            on=calendar.text(moment),
            latest_case=latest.text(latest.end.argmax()) if past.any() else None,
            assumed={
                name: how for name, how in assumed.items() if name_key(name) not in given_keys
            },
            changes=changes,
            warnings=[*dataset.warnings, *warnings],
        )

    def summary(self, listed: pd.DataFrame) -> dict[str, Any]:
        """What is reported beside the worklist `listed`."""
        bundle = self.graded.bundle
        return {
            "on": self.on,
            "latest_case": self.latest_case,
            "things": len(self.graded.dataset),
            "listed": len(listed),
            "withheld": int(withheld(self.graded).sum()),
            "severe": bundle.spec.scale[severe_rank(bundle)],
            "expected_severe": float(listed["risk"].sum()),
            "expected_at_random": float(np.mean(chances_of_severe(self.graded)) * len(listed)),
            "assumed": self.assumed,
            "set": self.changes,
            "totals": expected_totals(self.graded.assessment, bundle.calibration),
            "warnings": self.warnings,
        }


def _hindsight(bundle: Bundle, upcoming: Dataset, later: Dataset) -> list[Problem]:
    """The problem of a day that the model has learned from. `later` are the records from it on."""
    day = upcoming.when.start[0]
    calendar = upcoming.when.calendar
    if bundle.spec.refit:
        learned = later.when.end[known_before(later, bundle.grades_known, graded=True)]
        if last := last_learned(bundle.trained):  # those cases may have left the files since
            learned = np.append(learned, calendar.moment(last))
    else:
        learned = later.when.end[np.isin(identity_hashes(later)[:, 1], bundle.trained_on)]
    if not (learned >= day).any():
        return []
    fault = (
        f"the model has learned from cases up to {calendar.text(learned.max())}, so a list for "
        f"{calendar.text(day)} would look better than it could have been"
    )
    remedy = "Forecast a later day. The report has a fair test on the past."
    return [Problem("the forecast", fault, remedy, code="hindsight")]


@retried_step
def log_forecast(run: Run, result: dict[str, Any], with_records: bool) -> None:
    summary = "Listed {listed:,} of {things:,} things for {on} with {model_uri}.".format(**result)
    say(summary)
    run.retitle(f"forecast for {result['on']}")
    run.tag({"mlflow.note.content": summary})
    figures = {key: result[key] for key in ("things", "listed", "withheld", "expected_severe")}
    run.log({key: result[key] for key in ("model_uri", "on")}, figures)
    told = {key: result[key] for key in ("totals", "warnings")}
    run.log_files({"forecast.json": figures | told}, records=with_records)
