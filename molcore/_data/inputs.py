"""Tables and columns of other libraries."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from molcore._errors import MolError, did_you_mean
from molcore.columns._registry import type_named
from molcore.pieces import cutter_for


def as_pandas(data: Any) -> Any:
    """A Polars or Arrow table or column, as pandas has it. Anything else stays as it is."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    if isinstance(data, pa.Array):
        return data.to_pandas()
    if not hasattr(data, "__arrow_c_stream__"):
        return data
    is_table = hasattr(data, "schema")
    return (pa.table(data) if is_table else pa.chunked_array(data)).to_pandas()


def require_order(
    values: Any, labels: pd.Index, name: str, origin: tuple[pd.Index, np.ndarray] | None = None
) -> None:
    """Refuse a Series whose index names other rows than `labels`, or the same in another order.

    `origin` is the index that `labels` were cut from, and their positions in it.
    """
    if isinstance(values, pd.Series) and _misplaced(values.index, labels, origin):
        raise MolError(
            f"{name} is indexed like the rows that it belongs to, but in another order: it starts "
            f"with {values.index[:3].tolist()}, and they with {labels[:3].tolist()}. Put it in "
            "their order with .loc, or match by position with .to_numpy()."
        )


def _misplaced(
    index: pd.Index, labels: pd.Index, origin: tuple[pd.Index, np.ndarray] | None
) -> bool:
    if index.nlevels != labels.nlevels or index.equals(labels):
        return False
    if index.isin(labels).all():
        return True
    if origin is None or not index.isin(origin[0]).all():
        return False
    # Row numbers are no labels, unless the labels are themselves row numbers out of order.
    whole, positions = origin
    numbered = index.equals(pd.RangeIndex(len(index))) or index.equals(pd.Index(positions))
    shuffled = not whole.is_monotonic_increasing and whole.isin(range(len(whole))).all()
    return bool(shuffled or not numbered)


def relative_weights(sample_weight: Any, n: int) -> np.ndarray:
    """The positive ones have a mean of 1: an SVM would read small weights as a strong penalty."""
    if sample_weight is None:
        return np.ones(n)
    weight = np.asarray(sample_weight, dtype=float)
    if weight.shape != (n,) or not np.isfinite(weight).all() or (weight < 0).any():
        raise MolError(f"sample_weight must hold {n:,} finite numbers, none of them negative.")
    if not weight.any():
        raise MolError("sample_weight is zero throughout.")
    return weight / weight[weight > 0].mean()


OPTIONS = ("type", "encoder", "pieces", "separator")


class Declarations:
    """Each column's type, encoder and pieces, from a type's name or a dict of OPTIONS."""

    def __init__(self, declared: Mapping[Any, Any] | None, features: Collection[Hashable]) -> None:
        options = {c: _checked(c, given, features) for c, given in (declared or {}).items()}
        self.types, self.encoders, self.pieces, self._separators = (
            {column: given[key] for column, given in options.items() if key in given}
            for key in OPTIONS
        )

    def split(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table with lists in place of the texts that have a separator."""
        table = table.copy(deep=False)
        for column, mark in self._separators.items():
            if column in table:
                cells = table[column].astype(object)
                table[column] = cells.map(
                    lambda c, mark=mark: c.split(mark) if c and isinstance(c, str) else c
                )
        return table


def _checked(column: Hashable, given: Any, features: Collection[Hashable]) -> Mapping[str, Any]:
    options = given if isinstance(given, Mapping) else {"type": given}
    if column not in features:
        hint = did_you_mean(column, features)
        raise MolError(f"types names the column {column!r}, which is not a feature.{hint}")
    if not set(options) <= set(OPTIONS):
        raise MolError(f"The entry of {column!r} in types takes the keys {', '.join(OPTIONS)}.")
    type_named(options.get("type"))
    if "pieces" in options:
        cutter_for(options["pieces"], options["type"])
    return options
