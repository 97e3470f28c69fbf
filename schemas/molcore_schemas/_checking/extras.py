"""Columns that describe a case but need not be features: when it was, and what to group it by."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from molcore_schemas._checking.columns import Columns
from molcore_schemas._checking.ids import ROW
from molcore_schemas._checking.linking import NO_CASE, Links
from molcore_schemas._checking.parsed import ParsedTable, holders, stacked
from molcore_schemas._reading.cells import matching
from molcore_schemas._spec.model import Spec

_DAY_AS_DIGITS = r"(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])[0-3][0-9]"


def case_extras(spec: Spec, links: Links, also: Sequence[str]) -> dict[str, pd.Series]:
    """The columns that decisions read, as categories; and `also`, in the type that each shows."""
    kinds: dict[str, str | None] = dict.fromkeys(also)
    kinds |= {c: "category" for c in spec.decide.needs if c not in spec.feature_names}
    extras = {column: _case_values(spec, links, column, kind) for column, kind in kinds.items()}
    if ROW in links.tables[0].ids:
        extras[ROW] = pd.Series(stacked([own.ids[ROW] for own in links.listing])[links.first_rows])
    return extras


def _case_values(spec: Spec, links: Links, column: str, kind: str | None) -> pd.Series:
    """Each different value that a case or one of its findings has, indexed by the case."""
    tables, columns = holders(links.tables, column), Columns(spec, {}, {})
    columns.infer(column, tables, kind)
    columns.learn(column, tables)
    arrays, faults = zip(*(own.read(columns.reader(own, column)) for own in tables), strict=True)
    if kind is None and any(faults):
        return _case_values(spec, links, column, "category")
    for own, found in zip(tables, faults, strict=True):
        for rows, *why in found:
            own.report(rows & ~own.faulty, column, *why)
    rows = pd.DataFrame({"case": stacked([own.case for own in tables]), "value": stacked(arrays)})
    rows = rows[rows["case"] != NO_CASE].dropna()
    if tables[0].layout.view:
        rows = rows.drop_duplicates().sort_values("case", kind="stable")
    return rows.set_index("case")["value"].rename(column)


def carried(links: Links, columns: Sequence[str]) -> pd.DataFrame | None:
    """Cells as they are written, a row per case. If its findings differ, a case has them all."""
    found = {}
    for column in columns:
        tables = holders(links.tables, column)
        texts = stacked([pd.array(own.raw(column).text, "str") for own in tables])
        rows = pd.DataFrame({"case": stacked([own.case for own in tables]), "text": texts})
        rows = rows[rows["text"] != ""].drop_duplicates().set_index("case")["text"]
        several = rows.index.duplicated(keep=False)
        rows = pd.concat([rows[~several], rows[several].groupby(level=0).agg("; ".join)])
        found[column] = rows.reindex(range(len(links)))
    return pd.DataFrame(found) if found else None


def period_kind(spec: Spec, column: str, tables: list[ParsedTable]) -> str:
    """Whether a column of moments holds dates, or numbers such as years."""
    if (kind := spec.column_spec(column).declared_type) in ("date", "number"):
        return str(kind)
    samples = [own.cells(column).sample(size=500) for own in tables]
    numbers = stacked([matching(sample, r"[-+]?[0-9]*[.,]?[0-9]+") for sample in samples])
    days = stacked([matching(sample, _DAY_AS_DIGITS) for sample in samples])
    are_days = spec.history and days.sum() > len(days) / 2
    return "number" if numbers.sum() > len(numbers) / 2 and not are_days else "date"


def case_periods(spec: Spec, links: Links) -> np.ndarray | None:
    """Each case's date or number in `split.column`: the latest, if it is in its findings."""
    if spec.split is None or spec.history:
        return None
    column, tables = spec.split.column, holders(links.tables, spec.split.column)
    values = _case_values(spec, links, column, period_kind(spec, column, tables))
    periods = values.groupby(level=0).max().reindex(range(len(links))).to_numpy()
    undated = np.append(pd.isna(periods) & ~links.faulty_cases(), False)
    fault = f"the case has no value in {column!r}, so `split` cannot place it"
    for own in [*tables, *links.tables]:
        remedy = "Fill it in, or set invalid_rows: skip."
        own.report(undated[own.case], column, fault, remedy, "undated")
        undated[own.case] = False
    return np.asarray(periods)
