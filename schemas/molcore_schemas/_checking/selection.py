"""Keeps the rows that `where` asks for, in the spec and in its views."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from molcore.errors import listed
from molcore_schemas._checking.parsed import ParsedTable
from molcore_schemas._spec.model import Spec

_FEWEST_TO_MISS = 20


def select_rows(spec: Spec, tables: list[ParsedTable]) -> None:
    """Cuts the tables down. Every case of a request is kept, so that replies line up."""
    if not any(own.settings.where or _of_view(own) for own in tables):
        return
    masks = [
        t.matches(t.settings.where) | (t.places is not None and not t.layout.view) for t in tables
    ]
    top = [(t.key, mask) for t, mask in zip(tables, masks, strict=True) if not t.layout.view]
    if 0 < len(top) < len(tables):  # findings leave with their cases
        keys, wanted = (np.concatenate(own) for own in zip(*top, strict=True))
        gone = np.setdiff1d(keys[~wanted], keys[wanted])
        masks = [mask & ~np.isin(t.key, gone) for t, mask in zip(tables, masks, strict=True)]
    for column in spec.where:
        if not any(own.table.has(column) for own in tables):
            fault = f"no file has the column {column!r}, so `where` leaves nothing out by it"
            tables[0].note("unused-key", fault)
    taken = [own.matches(_of_view(own)) for own in tables]
    _report_unclaimed(tables, masks, taken)
    for own, mask, of_view in zip(tables, masks, taken, strict=True):
        if not mask.all():
            own.note("rows-left-out", f"`where` leaves out {(~mask).sum():,} rows")
        own.keep(mask & of_view)


def _of_view(table: ParsedTable) -> dict[str, list[str]]:
    return table.spec.views[table.layout.view].where if table.layout.view else {}


def _report_unclaimed(
    tables: list[ParsedTable], masks: list[np.ndarray], taken: list[np.ndarray]
) -> None:
    """Rows that no view takes. Where views share a table, a new kind of finding would vanish."""
    sharing = defaultdict(list)
    for i, own in enumerate(tables):
        if own.layout.view:  # two sheets of one workbook have the same name
            sharing[own.table.file, own.settings.read.sheet, len(own)].append(i)
    for views in sharing.values():
        first, rows = tables[views[0]], masks[views[0]] & ~np.any([taken[i] for i in views], axis=0)
        if not rows.any():
            continue
        column = next(column for column in _of_view(first) if first.table.has(column))
        values = first.cells(column).text.filter(rows).unique().to_pylist()
        fault = f"no view takes the rows that have {listed(values)}, so they are no findings"
        remedy = "Add the values to a view's `where`, or leave them out with the spec's `where`."
        is_filter = len(views) == 1 and (taken[views[0]].any() or len(rows) < _FEWEST_TO_MISS)
        first.report(
            rows, column, fault, remedy, "rows-left-out" if is_filter else "unclaimed-rows"
        )
