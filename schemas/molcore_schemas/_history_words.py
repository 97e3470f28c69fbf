"""What a case's history says, in words for people."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from molcore.columns import type_named
from molcore_schemas._dataset import JOINT, Dataset
from molcore_schemas._history import EarlierCases
from molcore_schemas._history_names import (
    CASES_AGO,
    COUNT,
    GRADE_THEN,
    LAST_GRADES,
    MEAN,
    RECENT,
    SINCE,
    WORST,
    age_name,
)
from molcore_schemas._spec.sections import TRACK_RECORD

_LONGEST_VALUE = 120


def last_grades(dataset: Dataset) -> list[str]:
    """Tell each case's last grades in a sentence."""
    table = dataset.cases.findings(TRACK_RECORD)
    history = _history(dataset)
    sentences = []
    for row, cells in zip(
        history.last_graded, table[list(LAST_GRADES)].to_numpy(object), strict=True
    ):
        grades = [grade for grade in cells if not pd.isna(grade)]
        if not grades:
            sentences.append("It has no earlier grade.")
            continue
        last, *before = grades
        rest = f", and before that {' and '.join(before)}" if before else ""
        sentences.append(f"Last graded {last} {_when(history.records, row)}{rest}.")
    return sentences


def untold(dataset: Dataset) -> list[str]:
    """The columns of the track record that add something to `last_grades`."""
    told = {*LAST_GRADES, *RECENT, COUNT, dataset.spec.timing.at}
    return [column for column in dataset.cases.findings(TRACK_RECORD) if column not in told]


def value(dataset: Dataset, column: str, cell: Any) -> str:
    """Describe a filled cell of the track record."""
    if column == MEAN:
        return f"its earlier grades, {dataset.scale[int(cell + 0.5)]} on average"
    if column == WORST:
        return f"its worst grade, {cell}"
    plain = cell.item() if isinstance(cell, np.number) else cell
    shown = type_named(dataset.cases.types[column]).show(plain)
    return f"{dataset.cases.plain_names.get(column, column)} = {shown[:_LONGEST_VALUE]}"


def found(dataset: Dataset, view: str, rows: np.ndarray) -> list[str]:
    """Tell when each of these earlier findings was made, and its grade then if it had its own."""
    table = dataset.cases.findings(view).iloc[rows]
    readers = dataset.cases.case_index(view)[rows]
    history = _history(dataset)
    records = history.visits_back(readers, table[CASES_AGO].to_numpy(int))
    has_grades = dataset.spec.views[view].grade and dataset.spec.use_finding_grades
    texts = []
    for record, grade in zip(records, table[GRADE_THEN], strict=True):
        what = f"{view}, {grade}" if has_grades and not pd.isna(grade) else view
        texts.append(f"Found {_when(history.records, record)} ({what})")
    return texts


def earlier_cases(one: Dataset) -> list[dict[str, object]]:
    """The history of a single case, the latest first, with the number of findings that it read."""
    history = _history(one)
    records = history.records
    (first,) = history.time_index.first(one.when.thing)
    (until,) = history.time_index.until(one.when.thing, history.moment)
    rows = history.order[first:until][::-1]
    n_read = np.zeros(len(records), int)
    for view in one.spec.earlier_views:
        was_read = records.cases.features(view).labels.isin(one.cases.features(view).labels)
        np.add.at(n_read, records.cases.case_index(view)[was_read], 1)
    return [
        {
            "case": key.replace(JOINT, ", "),
            "at": records.when.moments.text(row),
            "grade": one.scale[history.ranks[row]] if history.ranks[row] >= 0 else None,
            "findings": int(n_read[row]),
        }
        for row, key in zip(rows, records.keys[rows], strict=True)
    ]


def habits(dataset: Dataset) -> pd.DataFrame:
    """What an office would go by without a model: each case's last rank, and how old it is."""
    table = dataset.cases.findings(TRACK_RECORD)
    return pd.DataFrame(
        {
            "last": table[LAST_GRADES[0]].array.codes,
            "since": table[age_name(dataset.when, SINCE)].to_numpy(),
            "moment": dataset.when.moments.local_start,
        }
    )


def _history(dataset: Dataset) -> EarlierCases:
    return EarlierCases(dataset, dataset.recorded or dataset)


def _when(records: Dataset, row: int) -> str:
    """Say when a recorded case was, as in "on 2024-01-31", "in 2024-Q1" or "at round 3"."""
    calendar = records.when.calendar
    text = records.when.moments.text(row)
    if not calendar.is_dated:
        return f"at {records.spec.timing.at} {text}"
    return f"in {text}" if calendar.period else f"on {text}"
