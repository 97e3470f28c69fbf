"""Per-view preprocessing: numbers, categories and empty cells become one numeric matrix."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from molcore._errors import MolError, did_you_mean, listed, warn
from molcore._limits import MAX_CATEGORIES, check_limit
from molcore._stored import stored

OWN_COLUMN = 64
"""This many of a column's most frequent categories get an indicator each; the rest share one."""

STRANGE = 2.0
"""A value this many widths beyond the training range is warned of."""

FAR = 1e6
"""Standardised values are clipped here, so that squares and single precision stay finite."""


@stored("number")
@dataclass
class _Number:
    """Standardised. An empty cell is the mean, and is flagged if training had empty cells."""

    unit: float = 1.0
    mean: float = 0.0
    spread: float = 0.0
    range: tuple[float, float] = (0.0, 0.0)
    flagged: bool = False
    width: int = 1

    def fit(self, values: np.ndarray) -> "_Number":
        known = values[~np.isnan(values)]
        self.unit = float(np.abs(known).max(initial=0.0)) or 1.0
        self.mean = float(np.mean(known / self.unit)) if len(known) else 0.0
        varies = len(known) > 0 and known.min() < known.max()
        self.spread = float(np.std(known / self.unit)) if varies else 0.0
        self.range = (float(known.min()), float(known.max())) if len(known) else (np.inf, -np.inf)
        self.flagged = len(known) < len(values)
        self.width = 1 + self.flagged
        return self

    def write(self, values: np.ndarray, out: np.ndarray) -> None:
        empty = np.isnan(values)
        if self.spread:
            with np.errstate(over="ignore"):
                standard = (values / self.unit - self.mean) / self.spread
            out[:, 0] = np.where(empty, 0.0, np.clip(standard, -FAR, FAR))
        if self.flagged:
            out[:, 1] = empty


@stored("category")
@dataclass
class _Category:
    """One-hot. An empty cell or an unseen category sets no indicator."""

    names: list[str]
    width: int

    @classmethod
    def fit(cls, codes: np.ndarray, names: list[str]) -> "_Category":
        counts = np.bincount(codes[codes >= 0], minlength=len(names))
        ordered = [name for _, name in sorted(zip(-counts, names, strict=True))]
        return cls(ordered, min(len(names), OWN_COLUMN + 1))

    def write(self, codes: np.ndarray, names: list[str], out: np.ndarray) -> None:
        slot = np.append(pd.Index(self.names, dtype=object).get_indexer(names), -1)[codes]
        rows = np.flatnonzero(slot >= 0)
        out[rows, np.minimum(slot[rows], OWN_COLUMN)] = 1.0


@stored("view-encoder")
@dataclass
class ViewEncoder:
    """Learns a view's columns from its training findings, and matches them by name afterwards."""

    view: str
    columns: list[Hashable]
    coders: list[_Number | _Category]

    @classmethod
    def fit(cls, view: str, table: pd.DataFrame) -> "ViewEncoder":
        encoder = cls(view, table.columns.tolist(), [])
        encoder.coders = [encoder._coder(table[column]) for column in encoder.columns]
        return encoder

    def _coder(self, column: pd.Series) -> _Number | _Category:
        if column.dtype.kind in "mM":
            raise MolError(f"{self._place(column)} holds times. Turn them into numbers first.")
        if column.dtype.kind in "iufb" or _holds_only_numbers(column):
            return _Number().fit(self._numbers(column))
        if column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed"):
            raise MolError(
                f"{self._place(column)} mixes numbers and text. Mend the stray values, or give "
                "the column the dtype 'category'."
            )
        codes, names = _categories(column)
        what = f"categories in column {column.name!r}"
        check_limit(len(names), MAX_CATEGORIES, what, "Is it an id? Leave it out.")
        return _Category.fit(codes, names)

    def check(self, table: pd.DataFrame) -> None:
        """Refuse other columns than those of training; warn of values that training lacked."""
        missing = [c for c in self.columns if c not in table.columns]
        unseen = table.columns.difference(self.columns, sort=False).tolist()
        if missing:
            hint = did_you_mean(missing[0], unseen)
            raise MolError(f"View {self.view!r} lacks the columns {listed(missing)}.{hint}")
        if unseen:
            raise MolError(f"View {self.view!r} was trained without the columns {listed(unseen)}.")
        ignored = []
        for name, coder in zip(self.columns, self.coders, strict=True):
            column = table[name]
            if isinstance(coder, _Category):
                if new := sorted(set(_categories(column)[1]) - set(coder.names)):
                    warn(
                        f"{self._place(column)} has categories unseen in training: "
                        f"{listed(new)}. They count as empty cells."
                    )
                continue
            values, (low, high) = self._numbers(column), coder.range
            if not coder.spread:
                ignored += [name] if ((values < low) | (values > high)).any() else []
                continue
            reach = STRANGE * (high - low)
            if far := np.count_nonzero((values < low - reach) | (values > high + reach)):
                warn(
                    f"{self._place(column)} is far outside the range of training, {low:g} to "
                    f"{high:g}, in {far:,} findings. Check its unit, and distrust their grades."
                )
            if not coder.flagged and (empty := int(np.isnan(values).sum())):
                warn(
                    f"{self._place(column)} is empty in {empty:,} findings, and never was in "
                    "training. The training mean stands in."
                )
        if ignored:
            warn(
                f"The columns {listed(ignored)} of view {self.view!r} never varied in training, "
                "so their new values are ignored."
            )

    def transform(self, table: pd.DataFrame, dtype: type = np.float64) -> np.ndarray:
        """Shape (n_findings, width). A view with no usable column gets one column of zeros."""
        out: np.ndarray = np.zeros((len(table), self.width), dtype=dtype)
        start = 0
        for name, coder in zip(self.columns, self.coders, strict=True):
            block = out[:, start : start + coder.width]
            if isinstance(coder, _Category):
                coder.write(*_categories(table[name]), block)
            else:
                coder.write(self._numbers(table[name]), block)
            start += coder.width
        return out

    @property
    def width(self) -> int:
        return max(1, sum(coder.width for coder in self.coders))

    def _numbers(self, column: pd.Series) -> np.ndarray:
        if column.dtype.kind not in "iufb":
            column = column.astype(object).mask(column.isin([""]))
            parsed = pd.to_numeric(column, errors="coerce")
            stray = column[parsed.isna() & column.notna()]
            if len(stray):
                raise MolError(
                    f"{self._place(column)} needs numbers, not {listed(stray.unique())}."
                )
            column = parsed
        values = column.to_numpy(dtype=float, na_value=np.nan)
        if np.isinf(values).any():
            raise MolError(f"{self._place(column)} holds an infinity. Use a number or NaN.")
        return values

    def _place(self, column: pd.Series) -> str:
        return f"Column {column.name!r} of view {self.view!r}"


def _holds_only_numbers(column: pd.Series) -> bool:
    kinds = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
    return column.dtype == object and pd.api.types.infer_dtype(column) in kinds


def _categories(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Codes (-1 where empty) and names. 3 and 3.0 are one category, whatever the dtype."""
    codes, values = pd.factorize(column)
    texts = [
        str(int(v)) if isinstance(v, float) and v.is_integer() else str(v) or None
        for v in values.tolist()
    ]
    merged, names = pd.factorize(np.array(texts, dtype=object))
    return np.append(merged, -1)[codes], names.tolist()
