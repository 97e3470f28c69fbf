"""What a case's history says, in words for people."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from molcore.columns import type_named
from molcore_schemas._dataset import JOINT, SECONDS_A_DAY, Dataset, moment_text
from molcore_schemas._history import (
    AGO,
    COUNT,
    GRADE_THEN,
    LAST_GRADES,
    MEAN,
    RECENT,
    SINCE,
    WORST,
    EarlierCases,
    age_name,
)
from molcore_schemas._spec.sections import TRACK_RECORD

_LONGEST_VALUE = 120


def last_grades(dataset: Dataset) -> list[str]:
    """Tell each case's last grades in a sentence."""
    table = dataset.cases.findings(TRACK_RECORD)
    dates = _moments_back(dataset, np.arange(len(table)), table[age_name(dataset.when, SINCE)])
    sentences = []
    for date, cells in zip(dates, table[list(LAST_GRADES)].to_numpy(object), strict=True):
        grades = [grade for grade in cells if not pd.isna(grade)]
        if not grades:
            sentences.append("It has no earlier grade.")
            continue
        last, *before = grades
        rest = f", and before that {' and '.join(before)}" if before else ""
        sentences.append(f"Last graded {last} {date}{rest}.")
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
    return f"{column} = {shown[:_LONGEST_VALUE]}"


def found(dataset: Dataset, view: str, rows: np.ndarray) -> list[str]:
    """Tell when each of these earlier findings was made, and its grade then if it had its own."""
    table = dataset.cases.findings(view).iloc[rows]
    readers = dataset.cases.case_index(view)[rows]
    dates = _moments_back(dataset, readers, table[age_name(dataset.when, AGO)])
    has_grades = dataset.spec.views[view].grade and dataset.spec.use_finding_grades
    texts = []
    for date, grade in zip(dates, table[GRADE_THEN], strict=True):
        what = f"{view}, {grade}" if has_grades and not pd.isna(grade) else view
        texts.append(f"Found {date} ({what})")
    return texts


def earlier_cases(one: Dataset) -> list[dict[str, object]]:
    """The history of a single case, the latest first, with the number of findings that it read."""
    records = one.recorded or one
    history = EarlierCases(one, records)
    (first,) = history.lookup.first(one.when.thing)
    (until,) = history.lookup.until(one.when.thing, history.moment)
    rows = history.order[first:until][::-1]
    n_read = np.zeros(len(records), int)
    for view in one.spec.earlier_views:
        was_read = records.cases.features(view).labels.isin(one.cases.features(view).labels)
        np.add.at(n_read, records.cases.case_index(view)[was_read], 1)
    return [
        {
            "case": key.replace(JOINT, ", "),
            "at": moment_text(records.when.end[row]),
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
            "moment": dataset.when.start,
        }
    )


def _moments_back(dataset: Dataset, cases: np.ndarray, ages: pd.Series) -> list[str]:
    """Name the moments that lie these `ages` before the start of these cases."""
    start = dataset.when.start[cases]
    lengths = ages.fillna(0).to_numpy()
    if not dataset.when.is_dated:
        return [f"at {dataset.spec.timing.at} {moment_text(moment)}" for moment in start - lengths]
    moments = start - (lengths * SECONDS_A_DAY).round().astype("m8[s]")
    return [f"on {moment_text(moment)}" for moment in moments]
