"""Columns that describe a case but need not be features: when it was, and what to group it by."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from molcore_schemas._checking.columns import Columns
from molcore_schemas._checking.ids import ROW
from molcore_schemas._checking.linking import NO_CASE, Links
from molcore_schemas._checking.parsed import holders, stacked
from molcore_schemas._reading.cells import matching
from molcore_schemas._spec.model import Spec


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


def case_periods(spec: Spec, links: Links) -> np.ndarray | None:
    """Each case's date or number in `split.column`: the latest, if it is in its findings."""
    if spec.split is None:
        return None
    column, tables = spec.split.column, holders(links.tables, spec.split.column)
    if (kind := spec.column_spec(column).declared_type) not in ("date", "number"):
        samples = [own.cells(column).sample(size=500) for own in tables]
        years = stacked([matching(sample, r"[-+]?[0-9]*[.,]?[0-9]+") for sample in samples])
        kind = "number" if years.sum() > len(years) / 2 else "date"
    values = _case_values(spec, links, column, kind)
    periods = values.groupby(level=0).max().reindex(range(len(links))).to_numpy()
    undated = np.append(pd.isna(periods) & ~links.faulty_cases(), False)
    fault = f"the case has no value in {column!r}, so `split` cannot place it"
    for own in [*tables, *links.tables]:
        remedy = "Fill it in, or set invalid_rows: skip."
        own.report(undated[own.case], column, fault, remedy, "undated")
        undated[own.case] = False
    return np.asarray(periods)
