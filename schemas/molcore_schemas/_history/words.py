"""What a case's history says, for people."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from molcore.columns import TYPES
from molcore_schemas._dataset import JOINT, SECONDS_A_DAY, Dataset, moment_text
from molcore_schemas._history.describing import AGO, GRADE_THEN, EarlierCases, age_name
from molcore_schemas._history.earlier import COUNT, LAST_GRADES, MEAN, RECENT, SINCE, WORST
from molcore_schemas._spec.history import TRACK_RECORD


def last_grades(dataset: Dataset) -> list[str]:
    """A sentence for each case."""
    table, texts = dataset.cases.findings(TRACK_RECORD), []
    dates = _moments_back(dataset, np.arange(len(table)), table[age_name(dataset.when, SINCE)])
    for date, grades in zip(dates, table[list(LAST_GRADES)].to_numpy(object), strict=True):
        last, *before = [grade for grade in grades if not pd.isna(grade)] or [None]
        rest = f", and before that {' and '.join(before)}" if before else ""
        texts.append(f"Last graded {last} {date}{rest}." if last else "It has no earlier grade.")
    return texts


def untold(dataset: Dataset) -> list[str]:
    """The columns of the track record that add something to `last_grades`."""
    told = {*LAST_GRADES, *RECENT, COUNT, dataset.spec.timing.at}
    return [column for column in dataset.cases.findings(TRACK_RECORD) if column not in told]


def value(dataset: Dataset, column: str, cell: Any) -> str:
    """A filled cell of the track record."""
    if column == MEAN:
        return f"its earlier grades, {dataset.scale[int(cell + 0.5)]} on average"
    if column == WORST:
        return f"its worst grade, {cell}"
    cell = cell.item() if isinstance(cell, np.number) else cell
    return f"{column} = {TYPES[dataset.cases.types[column]].show(cell)[:120]}"


def found(dataset: Dataset, view: str, rows: np.ndarray) -> list[str]:
    """When each of these earlier findings was made, and its grade then."""
    table, readers = dataset.cases.findings(view).iloc[rows], dataset.cases.case_index(view)[rows]
    dates = _moments_back(dataset, readers, table[age_name(dataset.when, AGO)])
    is_own = dataset.spec.views[view].grade and dataset.spec.use_finding_grades
    grades = (f", {grade}" if is_own and not pd.isna(grade) else "" for grade in table[GRADE_THEN])
    return [f"Found {date} ({view}{grade})" for date, grade in zip(dates, grades, strict=True)]


def _moments_back(dataset: Dataset, cases: np.ndarray, ages: pd.Series) -> list[str]:
    start, lengths = dataset.when.start[cases], ages.fillna(0).to_numpy()
    if not dataset.when.is_dated:
        return [f"at {dataset.spec.timing.at} {moment_text(each)}" for each in start - lengths]
    moments = start - (lengths * SECONDS_A_DAY).round().astype("m8[s]")
    return [f"on {moment_text(each)}" for each in moments]


def earlier_cases(one: Dataset) -> list[dict[str, Any]]:
    """The history of a single case, the latest first, with the number of findings that it read."""
    records = one.recorded or one
    history = EarlierCases(one, records)
    run = history.lookup.first(one.when.thing), history.lookup.until(one.when.thing, history.moment)
    rows, read = history.order[run[0][0] : run[1][0]][::-1], np.zeros(len(records), int)
    for view in one.spec.earlier_views:
        was_read = records.cases.findings(view).index.isin(one.cases.findings(view).index)
        np.add.at(read, records.cases.case_index(view)[was_read], 1)
    return [
        {
            "case": key.replace(JOINT, ", "),
            "at": moment_text(records.when.end[row]),
            "grade": one.scale[history.ranks[row]] if history.ranks[row] >= 0 else None,
            "findings": int(read[row]),
        }
        for row, key in zip(rows, records.keys[rows], strict=True)
    ]


def habits(dataset: Dataset) -> pd.DataFrame:
    """What an office would go by without a model: each case's last rank, and how old it is."""
    table = dataset.cases.findings(TRACK_RECORD)
    last, since = table[LAST_GRADES[0]].array.codes, table[age_name(dataset.when, SINCE)]
    return pd.DataFrame({"last": last, "since": since.to_numpy(), "moment": dataset.when.start})
