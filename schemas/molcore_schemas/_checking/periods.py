"""What the flows need of each case beyond its features: when it was, and columns to group it by."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore import MolError
from molcore_schemas._checking.linking import NO_CASE, Linked
from molcore_schemas._checking.part import Part, column_type
from molcore_schemas._columns.base import Origin, Unreadable
from molcore_schemas._columns.date import Date
from molcore_schemas._reading.arrays import matching, spread_sample
from molcore_schemas._spec.model import Spec


def case_periods(spec: Spec, linked: Linked, kinds: dict[str, str]) -> np.ndarray | None:
    """Each case's date or number in `split.column`: the latest, if it is in its findings."""
    if spec.split is None:
        return None
    column = spec.split.column
    holders = _holders(linked, column)
    cells = [
        column_type(p.spec, column, "date").blanked(p.table.column(column)) for p, _ in holders
    ]
    sample = pa.concat_arrays([spread_sample(own) for own in cells])
    years = matching(sample, r"[-+]?[0-9]*[.,]?[0-9]+").sum() > len(sample) / 2
    kind = spec.column_spec(column).declared_type
    kind = kind if kind in ("date", "number") else "number" if years else "date"
    pieces = []
    for (part, owner), own in zip(holders, cells, strict=True):
        values, faults = column_type(part.spec, column, kind).read(own, part.origin)
        for fault in faults if kinds.get(column) != kind else ():  # a feature's are on record
            part.report(fault.rows, column, *fault[1:])
        pieces.append(pd.Series(values, index=owner))
    periods = pd.concat(pieces).groupby(level=0).max().reindex(linked.facts.index).to_numpy()
    undated = np.append(pd.isna(periods) & ~linked.faulty_cases(spec), False)
    for part, owner in [*holders, *zip(linked.parts, linked.owners, strict=True)]:
        why = f"the case has no value in {column!r}, so `split` cannot place it"
        part.report(undated[owner], column, why, "Fill it in, or set invalid_rows: skip.")
        undated[owner] = False
    return periods


def as_period(text: str, like: np.ndarray, order: str | None = None) -> Any:
    """A value such as `split.from`, typed as the periods `like`. A year is its first day."""
    try:
        if like.dtype.kind == "f":
            return float(text)
        date = f"{text}-01-01" if len(text) == 4 and text.isdecimal() else text
        return np.datetime64(Date("", None).value(date, Origin(dates=order)), "s")
    except (ValueError, Unreadable):
        kind = "number" if like.dtype.kind == "f" else "date such as 2024-01-31"
        raise MolError(f"{text!r} must be a {kind}, as the values of split.column are.") from None


def case_extras(linked: Linked, columns: Sequence[str]) -> pd.DataFrame:
    """Each case's text in further columns. Where its findings differ, all are listed."""
    extras = {}
    for column in columns:
        pieces = []
        for part, owner in _holders(linked, column):
            kind = column_type(part.spec, column, "category")
            values = kind.read(kind.blanked(part.table.column(column)), part.origin)[0]
            pieces.append(pd.DataFrame({"case": owner, "text": pd.array(values, dtype="str")}))
        rows = pd.concat(pieces).dropna().drop_duplicates().sort_values("text")
        texts = rows.set_index("case")["text"].drop(NO_CASE, errors="ignore")
        several = texts.index.duplicated(keep=False)
        joined = texts[several].groupby(level=0).agg("; ".join)
        extras[column] = pd.concat([texts[~several], joined]).astype("str")
    return pd.DataFrame(extras, index=linked.facts.index)


def _holders(linked: Linked, column: str) -> list[tuple[Part, np.ndarray]]:
    """The parts that give the column: those of the table of cases, if that has it."""
    found = [pair for pair in zip(linked.parts, linked.owners, strict=True) if pair[0].has(column)]
    return [(part, owner) for part, owner in found if part.source.view is None] or found
