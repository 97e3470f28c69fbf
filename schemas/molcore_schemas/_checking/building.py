"""From linked tables to the parts of a `Dataset`."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from pandas.api.internals import create_dataframe_from_blocks

from molcore.internal import Findings, sorted_findings
from molcore_schemas._checking.linking import NO_CASE, Links
from molcore_schemas._checking.parsed import ParsedTable, stacked
from molcore_schemas._dataset import JOINT, as_grades
from molcore_schemas._spec.model import Spec


def case_ids(links: Links) -> tuple[pd.Index, pd.Index]:
    """The cases' ids, and the same as one text each."""

    def index(texts: Any, name: str) -> pd.Index:
        if links.tables[0].places is not None:  # a request's are few, and go back as they came
            return pd.Index(texts.to_numpy(zero_copy_only=False), object, False, name)
        return pd.Index(pd.array(texts, "str"), name=name)

    ids = [index(texts, name) for name, texts in links.ids.items()]
    if len(ids) == 1:
        return ids[0], ids[0]
    keys = pc.binary_join_element_wise(*links.ids.values(), JOINT)
    return pd.MultiIndex.from_arrays(ids), index(keys, "key")


def findings(spec: Spec, links: Links, view: str) -> Findings:
    """They are indexed by their row among all that were read, or by their place in a request."""
    tables = [own for own in links.tables if view in own.layout.views]
    case = stacked([own.case for own in tables])
    rows = np.flatnonzero(stacked([own.present[view] for own in tables]) & (case != NO_CASE))
    if (case[1:] < case[:-1]).any():
        rows = rows[np.argsort(case[rows], kind="stable")]
    case, columns, grades = case[rows], {}, None
    own_rows, of_cases = _as_slice(rows), _as_slice(links.first_rows[case])
    for column in dict.fromkeys([*spec.views[view].features, *spec.shared]):
        is_own = column in tables[0].values
        holders, at = (tables, own_rows) if is_own else (links.listing, of_cases)
        columns[column] = stacked([own.values[column] for own in holders]), at
    places = rows if tables[0].places is None else tables[0].places[rows]
    is_range = isinstance(_as_slice(places), slice)
    labels = pd.RangeIndex.from_range(range(len(rows))) if is_range else pd.Index(places)
    if view in tables[0].layout.grades:
        ranks = stacked([own.ranks[f"grade:{view}"] for own in tables])[rows]
        grades = pd.Series(as_grades(ranks, spec), index=labels)
    return sorted_findings(_frame(columns, labels), case, grades)


def shared(spec: Spec, links: Links) -> pd.DataFrame:
    """Each case's shared features, indexed by its first row."""
    rows = links.first_rows
    columns = {c: (stacked([own.values[c] for own in links.listing]), rows) for c in spec.shared}
    return _frame(columns, pd.Index(rows))


def _as_slice(rows: np.ndarray) -> slice | np.ndarray:
    """Mostly the rows are the first ones in their order, and then nothing need be copied."""
    return slice(len(rows)) if (rows == np.arange(len(rows))).all() else rows


def _frame(columns: dict[str, tuple[Any, Any]], labels: pd.Index) -> pd.DataFrame:
    """A frame of each array's given rows, without the inference that takes pandas most time."""
    arrays, blocks = list(columns.values()), []
    if floats := [place for place, (values, _) in enumerate(arrays) if values.dtype == np.float64]:
        blocks += [(block := np.empty((len(floats), len(labels))), np.array(floats))]
        for row, (values, rows) in zip(block, (arrays[place] for place in floats), strict=True):
            row[:] = values[rows]
    for place, (values, rows) in enumerate(arrays):
        if place not in floats:
            own = values[rows]
            blocks += [(own[None] if isinstance(own, np.ndarray) else own, np.array([place]))]
    return create_dataframe_from_blocks(blocks, labels, _header(*columns).view())


@lru_cache(maxsize=1024)
def _header(*names: str) -> pd.Index:
    return pd.Index(names, dtype=object)


def origins(tables: list[ParsedTable]) -> pd.DataFrame:
    """The file and line of each row."""
    files = pd.Categorical([own.table.file for own in tables]).repeat(list(map(len, tables)))
    return pd.DataFrame({"file": files, "line": stacked([own.table.lines for own in tables])})
