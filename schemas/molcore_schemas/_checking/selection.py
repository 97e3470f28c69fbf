"""Reads every table of a spec, and keeps the rows that it asks for."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from molcore._errors import did_you_mean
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
                    table = read_table(Path(name), source.required, source.read)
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
                problems += error._problems
    for column in [*spec.where, *([spec.group] if spec.group else [])] if graded and tables else []:
        if all(table.position(column) is None for _, table in tables):
            table = tables[0][1]
            remedy = f"Add it, or correct its name in the spec.{did_you_mean(column, table.header)}"
            problems.append(Problem(table.file, "the column is missing", remedy, column))
    return tables, problems


def select_rows(
    spec: Spec, tables: list[tuple[Source, TextTable]]
) -> tuple[list[tuple[Source, TextTable]], np.ndarray, list[str]]:
    """The rows that `where` keeps; their numbers, with damaged rows counted; and warnings."""
    masks = [_wanted(spec, table) for _, table in tables]
    top = [i for i, (source, _) in enumerate(tables) if source.view is None]
    if spec.where and 0 < len(top) < len(tables):  # findings leave with their cases
        keys = [_keys(spec, table) for _, table in tables]
        cases, wanted = pd.concat([keys[i] for i in top]), np.concatenate([masks[i] for i in top])
        gone = cases[~cases.isin(cases[wanted])]
        masks = [mask & ~own.isin(gone).to_numpy() for mask, own in zip(masks, keys, strict=True)]
    kept, numbers, notes, offset = [], [np.empty(0, dtype=np.int64)], [], 1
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
