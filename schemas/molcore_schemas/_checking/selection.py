"""Keeps the rows that `where` asks for, in the spec and in its views."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd

from molcore.internal import listed
from molcore_schemas._checking.cells import among, ids
from molcore_schemas._checking.linking import case_keys
from molcore_schemas._checking.part import Part
from molcore_schemas._spec.model import Spec


def select_rows(
    spec: Spec, parts: list[Part], all_cases: bool
) -> tuple[list[np.ndarray], list[str]]:
    """Cuts the parts down. Returns their rows' numbers, with damaged rows counted, and warnings.

    With `all_cases`, as in a request, every row of the table of cases is kept.
    """
    masks = [matches(p, p.spec.where) | (all_cases and not p.source.view) for p in parts]
    top = [i for i, part in enumerate(parts) if part.source.view is None]
    if 0 < len(top) < len(parts) and not all(masks[i].all() for i in top):
        keys = [_keys(part) for part in parts]  # findings leave with their cases
        cases, wanted = pd.concat([keys[i] for i in top]), np.concatenate([masks[i] for i in top])
        gone = cases[~cases.isin(cases[wanted])]
        masks = [mask & ~own.isin(gone).to_numpy() for mask, own in zip(masks, keys, strict=True)]
    notes = [
        f"No file has the column {column!r}, so `where` leaves nothing out by it."
        for column in spec.where
        if not any(part.has(column) for part in parts)
    ]
    notes += _unclaimed(spec, parts, masks)
    numbers, offset = [], 1
    for part, mask in zip(parts, masks, strict=True):
        table = part.table
        if not mask.all():
            notes.append(f"{table.file}: `where` leaves out {(~mask).sum():,} rows.")
        if table.n_blank_inside and not spec.case:
            notes.append(
                f"{table.file}: {table.n_blank_inside:,} blank rows are not counted as cases, so "
                "`row` is not the row of the file. Name an id column under `case`."
            )
        if part.source.view:
            mask = mask & matches(part, spec.views[part.source.view].where)
        damaged_before = np.searchsorted(np.array(list(table.damaged), dtype=np.int64), table.lines)
        numbers.append((offset + np.arange(len(table)) + damaged_before)[mask])
        offset += len(table) + len(table.damaged)
        part.keep(mask)
    return numbers, notes


def matches(part: Part, where: Mapping[str, list[str]]) -> np.ndarray:
    """The rows that have one of the values, in each of these columns that the table has."""
    mask = np.ones(len(part.table), dtype=bool)
    for column, values in where.items():
        if part.has(column):
            mask &= among(part.text(column), values)
    return mask


def _unclaimed(spec: Spec, parts: list[Part], masks: list[np.ndarray]) -> list[str]:
    """Rows of a shared table that no view takes: a new kind of finding would vanish unseen."""
    left: dict[str, tuple[Part, np.ndarray]] = {}
    for part, mask in zip(parts, masks, strict=True):
        if part.source.view:
            first, rows = left.get(part.table.file, (part, mask))
            if len(rows) == len(mask):  # or else they are two sheets of one workbook
                taken = matches(part, spec.views[part.source.view].where)
                left[part.table.file] = first, rows & ~taken
    notes = []
    for part, rows in left.values():
        if rows.any():
            column = next(c for c in spec.views[part.source.view or ""].where if part.has(c))
            values = part.text(column).filter(rows).unique().to_pylist()
            fault = f"no view takes the rows that have {listed(values)}, so they are no findings"
            remedy = (
                "Add the values to a view's `where`, or leave them out with the spec's `where`."
            )
            notes.append(str(part.table.problem(np.flatnonzero(rows), column, fault, remedy)))
    return notes


def _keys(part: Part) -> pd.Series:
    return case_keys([ids(part.text(column)) for column in part.spec.case], part.batch)
