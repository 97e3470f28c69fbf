"""A sample of large data that one process can hold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from molcore import Cases
from molcore.internal import Findings
from molcore_schemas._checking.ids import ROW
from molcore_schemas._checking.parsed import stacked
from molcore_schemas._dataset import Dataset
from molcore_schemas._hashing import mixed, row_hashes


def lots(dataset: Dataset) -> np.ndarray:
    """For each case, a number from 0 to 1 that follows from its id. A sample has the lowest.

    So the sample of today's data has the cases of yesterday's, and the two can be compared.
    """
    return mixed(~row_hashes([pd.array(dataset.keys, "str")], len(dataset))) / 2.0**64


def examples(dataset: Dataset) -> dict[tuple[Any, ...], int]:
    """The first case with each grade, view, category and tag, and with each size of a number.

    A model knows only the columns that it has met, so these join the sample that it starts from.
    """
    found: dict[tuple[Any, ...], int] = {("grade", r): case for r, case in _firsts(dataset.ranks)}
    for view in dataset.cases.views:
        owner = dataset.cases.case_index(view)
        found |= {(view, "none", none): case for none, case in _firsts(_lacks(dataset, owner))}
        for column, values in dataset.cases.findings(view).items():
            marks = _marks(values.reset_index(drop=True), dataset.kinds[column])
            rows = marks.index.to_numpy()
            found |= {(view, column, m): owner[rows[row]] for m, row in _firsts(marks.array)}
    return found


def _lacks(dataset: Dataset, owner: np.ndarray) -> np.ndarray:
    return np.bincount(owner, minlength=len(dataset)) == 0


def _marks(values: pd.Series, kind: str) -> pd.Series:
    if kind == "number":
        return pd.Series(np.sign(values) * (np.frexp(values.to_numpy())[1].clip(-9) + 10))
    return values if kind == "category" else values.explode() if kind == "tags" else values.isna()


def _firsts(values: Any) -> Iterator[tuple[Any, int]]:
    codes, distinct = pd.factorize(values)
    first = np.full(len(distinct) + 1, -1)
    first[codes[::-1]] = np.arange(len(codes))[::-1]  # of several, the last is assigned
    pairs = zip([*distinct.tolist(), None], first.tolist(), strict=True)
    return ((value, row) for value, row in pairs if row >= 0)


def joined(parts: Sequence[Dataset]) -> Dataset:
    """The cases of all, in the order of the files. It holds on to nothing else of the parts."""
    first, starts = parts[0], np.cumsum([0, *map(len, parts)])
    views, origins = {}, {}
    for view in first.cases.views:
        tables = [part.cases.findings(view) for part in parts]
        places = [p.origins[view].iloc[t.index] for p, t in zip(parts, tables, strict=True)]
        origins[view], grades = _frame(places), [part.cases.finding_grades(view) for part in parts]
        views[view] = Findings(
            _frame(tables),
            np.concatenate([p.cases.case_index(view) + n for p, n in zip(parts, starts)]),  # noqa: B905
            None if grades[0] is None else _column(grades),
        )

    def each(values: list[Any]) -> Any:
        return None if any(own is None for own in values) else stacked(values)

    ids = first.cases.ids.append([part.cases.ids for part in parts[1:]])
    declared = first.cases.types, first.cases.encoders, first.cases.pieces
    cases = Cases(views, ids, each([part.cases.groups for part in parts]), *declared)
    for name in first.extras:
        values = [part.extras[name] for part in parts]
        owners = [own.index.to_numpy() + n for own, n in zip(values, starts, strict=False)]
        cases.extras[name] = _column(values).set_axis(np.concatenate(owners))
    by_case = ("own_low", "own_high", "listed_in", "periods", "placed")
    whole = replace(
        first,
        cases=cases,
        keys=first.keys.append([part.keys for part in parts[1:]]),
        origins=origins,
        **{name: each([getattr(part, name) for part in parts]) for name in by_case},
    )
    return whole if len(parts) == 1 else whole[np.argsort(cases.extras[ROW].to_numpy())]


def _frame(tables: list[pd.DataFrame]) -> pd.DataFrame:
    columns = {name: _column([table[name] for table in tables]) for name in tables[0]}
    return pd.DataFrame(columns, pd.RangeIndex(sum(map(len, tables))), tables[0].columns)


def _column(parts: list[Any]) -> pd.Series:
    """pandas would turn categories into text, unless all parts have the same ones."""
    if isinstance(parts[0].dtype, pd.CategoricalDtype) and not parts[0].dtype.ordered:
        return pd.Series(stacked([part.array for part in parts]), name=parts[0].name)
    return pd.concat(parts, ignore_index=True)


def regrouped(dataset: Dataset, usual: dict[str, str]) -> Dataset:
    """With each group in its `usual` spelling."""
    if (groups := dataset.cases.groups) is None:
        return dataset
    cases, (codes, names) = copy(dataset.cases), pd.factorize(groups)
    cases.groups = np.array([usual.get(name, name) for name in names], dtype=object)[codes]
    return replace(dataset, cases=cases)
