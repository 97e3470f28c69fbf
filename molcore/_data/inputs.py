"""Checks what a user passes from Python: tables, the declared `types`, groups and weights."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Mapping, Sized
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from molcore.columns._base import type_named
from molcore.errors import MolError, did_you_mean, listed
from molcore.limits import MAX_COLUMNS, MAX_VIEWS, check_limit
from molcore.pieces import cutter_for

OPTIONS = ("type", "encoder", "pieces", "separator")
"""The keys of a column's entry in `types`."""


class ArrowStream(Protocol):
    """A table or a column of Polars, Arrow or their like."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


TableLike: TypeAlias = "pd.DataFrame | ArrowStream"
ByColumn: TypeAlias = Mapping[Any, Any]
"""Something for each of some columns, whose names may be any hashable values."""


class Selection(NamedTuple):
    """Where some cases were selected from: all ids, and their own positions among those."""

    ids: pd.Index
    positions: np.ndarray


def as_pandas(data: object) -> Any:
    """Convert a Polars or Arrow table or column to pandas. Anything else stays as it is."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    if isinstance(data, pa.Array):
        return data.to_pandas()
    if not hasattr(data, "__arrow_c_stream__"):
        return data
    if hasattr(data, "schema"):
        return pa.table(data).to_pandas()
    return pa.chunked_array(data).to_pandas()


class Declarations:
    """The argument `types`, sorted into each column's type, encoder and way of cutting."""

    def __init__(self, declared: ByColumn | None, features: Collection[Hashable]) -> None:
        self._options = {
            column: _checked_options(column, given, features)
            for column, given in (declared or {}).items()
        }
        self.types = self._by_column("type")
        self.encoders = self._by_column("encoder")
        self.pieces = self._by_column("pieces")

    def split_tags(self, table: pd.DataFrame) -> pd.DataFrame:
        """Replace the texts in each column that has a `separator` by lists."""
        table = table.copy(deep=False)
        for column, separator in self._by_column("separator").items():
            if column in table:
                table[column] = table[column].astype(object).map(_split, separator=separator)
        return table

    def _by_column(self, option: str) -> ByColumn:
        return {column: given[option] for column, given in self._options.items() if option in given}


def _split(cell: object, separator: str) -> object:
    return cell.split(separator) if isinstance(cell, str) and cell else cell


def _checked_options(
    column: Hashable, given: object, features: Collection[Hashable]
) -> Mapping[str, object]:
    options = given if isinstance(given, Mapping) else {"type": given}
    if column not in features:
        hint = did_you_mean(column, features)
        raise MolError(f"types names the column {column!r}, which is not a feature.{hint}")
    if not set(options) <= set(OPTIONS):
        raise MolError(f"The entry of {column!r} in types takes the keys {', '.join(OPTIONS)}.")
    type_named(options.get("type"))
    if "pieces" in options:
        cutter_for(options["pieces"], str(options["type"]))
    return options


def check_views(views: Collection[str], mentioned: Iterable[str]) -> None:
    """Refuse too few or too many views, and any `mentioned` name that is none of them."""
    if not views:
        raise MolError("There must be at least one view.")
    check_limit(len(views), MAX_VIEWS, "views", "Put findings of one kind in one view.")
    for name in mentioned:
        if name not in views:
            raise MolError(f"There is no view {name!r}.{did_you_mean(name, views)}")


def check_columns(table: pd.DataFrame, needed: list[Hashable], view: str) -> None:
    """Refuse a table that does not have each of the `needed` columns exactly once."""
    if not isinstance(table, pd.DataFrame):
        raise MolError(
            f"View {view!r} needs a pandas, Polars or Arrow table, not a {type(table).__name__}."
        )
    check_limit(len(set(needed)), MAX_COLUMNS, f"columns in view {view!r}", "Select fewer.")
    repeated = set(table.columns[table.columns.duplicated()])
    for column in needed:
        if column not in table.columns:
            hint = did_you_mean(column, table.columns)
            raise MolError(f"View {view!r} needs the column {column!r}, which is missing.{hint}")
        if column in repeated:
            raise MolError(f"The table of view {view!r} has two columns named {column!r}.")


def check_key_types(tables: Mapping[str, pd.DataFrame], keys: list[Hashable]) -> None:
    """Refuse ids that are text in only some views.

    1 and "1" would be two cases, each graded without the other's findings.
    """
    filled = {view: table for view, table in tables.items() if len(table)}
    for key in keys:
        with_text = [
            view
            for view, table in filled.items()
            if pd.api.types.infer_dtype(np.asarray(table[key].unique())) == "string"
        ]
        if 0 < len(with_text) < len(filled):
            raise MolError(
                f"The column {key!r} is text in the views {listed(with_text)} but not in the "
                "others. Give it one type."
            )


def checked_groups(groups: ArrayLike | None, ids: pd.Index) -> np.ndarray | None:
    """The groups as an array, if there is one for each case."""
    if groups is None:
        return None
    values = np.asarray(as_pandas(groups))
    if values.shape != (len(ids),) or pd.isna(values).any():
        raise MolError(f"groups must hold one value for each of the {len(ids)} cases.")
    require_order(groups, ids, "groups")
    return values


def filled_rows(table: pd.DataFrame) -> np.ndarray:
    """Mark the rows that have some value. An empty text or list is none."""
    blank = table.isna().to_numpy(dtype=bool, copy=True)
    for place, (_, column) in enumerate(table.items()):
        if column.dtype.kind in "OU":
            cells = column.to_numpy(object, na_value=None)
            empty = (isinstance(cell, Sized) and not len(cell) for cell in cells)
            blank[:, place] |= np.fromiter(empty, bool)
    return np.asarray(~blank.all(axis=1))


def present_rows(column: pd.Series, filled: np.ndarray) -> np.ndarray:
    """Read a column that says where a view is present. It must say so of all `filled` rows."""
    unsaid = column.isna() & filled
    if unsaid.any():
        cases = listed(column.index[unsaid].tolist())
        raise MolError(f"The column {column.name!r} is empty in {cases}, whose features are not.")
    column = column.astype(object)
    if not column.dropna().isin([True, False]).all():
        raise MolError(f"The column {column.name!r} must hold only True and False, or 1 and 0.")
    return column.isin([True]).to_numpy()


def require_order(
    values: object, labels: pd.Index, name: str, selection: Selection | None = None
) -> None:
    """Refuse a Series whose index names other rows than `labels`, or the same in another order.

    Values are matched by position, so such a Series would silently go to the wrong rows.
    """
    if isinstance(values, pd.Series) and _is_misplaced(values.index, labels, selection):
        raise MolError(
            f"{name} is indexed like the rows that it belongs to, but in another order: it starts "
            f"with {values.index[:3].tolist()}, and they with {labels[:3].tolist()}. Put it in "
            "their order with .loc, or match by position with .to_numpy()."
        )


def _is_misplaced(index: pd.Index, labels: pd.Index, selection: Selection | None) -> bool:
    if index.nlevels != labels.nlevels or index.equals(labels):
        return False
    if index.isin(labels).all():
        return True
    if selection is None or not index.isin(selection.ids).all():
        return False
    # Row numbers are no labels, unless the labels are themselves row numbers out of order.
    all_ids, positions = selection
    is_numbered = index.equals(pd.RangeIndex(len(index))) or index.equals(pd.Index(positions))
    is_shuffled = not all_ids.is_monotonic_increasing and all_ids.isin(range(len(all_ids))).all()
    return bool(is_shuffled or not is_numbered)


def relative_weights(sample_weight: ArrayLike | None, n_rows: int) -> np.ndarray:
    """Scale the weights so that the positive ones have a mean of 1.

    An SVM would read small weights as a strong penalty.
    """
    if sample_weight is None:
        return np.ones(n_rows)
    weight = np.asarray(sample_weight, dtype=float)
    if weight.shape != (n_rows,) or not np.isfinite(weight).all() or (weight < 0).any():
        raise MolError(f"sample_weight must hold {n_rows:,} finite numbers, none of them negative.")
    if not weight.any():
        raise MolError("sample_weight is zero throughout.")
    return weight / weight[weight > 0].mean()
