"""Reads every table of a spec, and keeps the rows that it asks for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from molcore.internal import did_you_mean
from molcore_schemas._checking.cells import among, ids
from molcore_schemas._checking.layout import Source, sources
from molcore_schemas._checking.linking import case_keys
from molcore_schemas._problems import DataError, Problem
from molcore_schemas._reading.files import read_table
from molcore_schemas._reading.table import TextTable
from molcore_schemas._reading.typed import read_frame
from molcore_schemas._spec.model import Spec


def read_tables(
    spec: Spec, graded: bool, frames: Mapping[str | None, pd.DataFrame] | None
) -> tuple[list[tuple[Source, TextTable]], list[Problem]]:
    tables, problems = [], []
    for source in sources(spec, graded=graded):
        for name in source.files if frames is None else [source.view or "cases"]:
            try:
                if frames is None:
                    table = _read_file(spec, source, name)
                else:
                    table = read_frame(name, frames[source.view], source.required, source.read)
                for column in [
                    *source.required,
                    *spec.where,
                    *([spec.group] if spec.group else []),
                ]:
                    table.position(column)
                tables.append((source, table))
            except DataError as error:
                problems += error.problems
    for column in [*spec.where, *([spec.group] if spec.group else [])] if graded and tables else []:
        if all(table.position(column) is None for _, table in tables):
            table = tables[0][1]
            remedy = f"Add it, or correct its name in the spec.{did_you_mean(column, table.header)}"
            problems.append(Problem(table.file, "the column is missing", remedy, column))
    for column in spec.where:
        filtered = {source.view for source, table in tables if table.position(column) is not None}
        remedy = "`where` needs it here too, as the files beside this one have it. Add it."
        problems += [
            Problem(table.file, "the column is missing", remedy, column)
            for source, table in tables
            if source.view in filtered and table.position(column) is None
        ]
    return tables, problems


def _read_file(spec: Spec, source: Source, name: str) -> TextTable:
    path, short = Path(name), spec.short_name(name)
    try:
        return replace(read_table(path, source.required, source.read), file=short)
    except DataError as error:
        problems = [replace(p, file=short) if p.file == path.name else p for p in error.problems]
        raise DataError(problems) from None


def select_rows(
    spec: Spec, tables: list[tuple[Source, TextTable]], all_cases: bool
) -> tuple[list[tuple[Source, TextTable]], np.ndarray, list[str]]:
    """The rows that `where` keeps; their numbers, with damaged rows counted; and warnings.

    With `all_cases`, as in a request, every row of the table of cases is kept.
    """
    masks = [_wanted(spec, table) | (all_cases and not source.view) for source, table in tables]
    top = [i for i, (source, _) in enumerate(tables) if source.view is None]
    if spec.where and 0 < len(top) < len(tables):  # findings leave with their cases
        keys = [_keys(spec, table) for _, table in tables]
        cases, wanted = pd.concat([keys[i] for i in top]), np.concatenate([masks[i] for i in top])
        gone = cases[~cases.isin(cases[wanted])]
        masks = [mask & ~own.isin(gone).to_numpy() for mask, own in zip(masks, keys, strict=True)]
    kept, numbers, offset = [], [np.empty(0, dtype=np.int64)], 1
    notes = [
        f"No file has the column {column!r}, so `where` leaves nothing out by it."
        for column in spec.where
        if all(table.position(column) is None for _, table in tables)
    ]
    for (source, table), mask in zip(tables, masks, strict=True):
        if not mask.all():
            notes.append(f"{table.file}: `where` leaves out {(~mask).sum():,} rows.")
        if table.n_blank_inside and not spec.case:
            notes.append(
                f"{table.file}: {table.n_blank_inside:,} blank rows are not counted as cases, so "
                "`row` is not the row of the file. Name an id column under `case`."
            )
        damaged_before = np.searchsorted(np.array(list(table.damaged), dtype=np.int64), table.lines)
        numbers.append((offset + np.arange(len(table)) + damaged_before)[mask])
        offset += len(table) + len(table.damaged)
        kept.append((source, table.keep(mask)))
    return kept, np.concatenate(numbers), notes


def _wanted(spec: Spec, table: TextTable) -> np.ndarray:
    mask = np.ones(len(table), dtype=bool)
    for column, values in spec.where.items():
        if (cells := table.column(column)) is not None:
            mask &= among(cells, values)
    return mask


def _keys(spec: Spec, table: TextTable) -> pd.Series:
    return case_keys([ids(table.column(column)) for column in spec.case])
