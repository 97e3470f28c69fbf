"""A view's encoder. It dispatches each column to its type, and to its encoder if it has one."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from molcore._columns import ColumnType, type_of
from molcore._columns.base import Misfit
from molcore._data.cases import Cases
from molcore._encoding.compacting import compaction
from molcore._encoding.embedding import Embedding
from molcore._encoding.encoded import Compaction, Encoded
from molcore._errors import MolError, Notice, did_you_mean, issue, listed
from molcore._stored import stored

FEW_FINDINGS = 32


@stored("view-encoder")
@dataclass(frozen=True, eq=False)
class ViewEncoder:
    """Learns a view's columns from its training findings, and matches them by name afterwards.

    Attributes
    ----------
    types : each column's fitted type.
    embeddings : for the columns that an encoder turns into numbers, that encoder.
    """

    view: str
    types: dict[Hashable, ColumnType]
    embeddings: dict[Hashable, Embedding]
    compaction: Compaction

    @classmethod
    def fit(cls, cases: Cases, view: str, rows: Any = slice(None)) -> ViewEncoder:
        return cls.fit_encode(view, cases.findings(view).iloc[rows], cases.types, cases.encoders)[0]

    @classmethod
    def fit_encode(
        cls,
        view: str,
        table: pd.DataFrame,
        declared: Mapping[Any, str],
        encoders: Mapping[Any, Any],
    ) -> tuple[ViewEncoder, Encoded]:
        """The encoder, and what it makes of its own training findings."""
        types, embeddings, parts = {}, {}, []
        for name, column in table.items():
            with _naming(name, view):
                kind = types[name] = type_of(column, declared).fit(column)
                values = kind.values(column)
                if (encoder := encoders.get(name, kind.default_encoder)) is None:
                    parts.append(kind.encode(values))
                    continue
                embeddings[name], part = Embedding.fit(encoder, kind.name, kind.for_encoder(values))
                parts.append(part)
        fitted = cls(view, types, embeddings, compaction(parts))
        return fitted, fitted._joined(parts, len(table), np.float64)

    def refitted(self, table: pd.DataFrame) -> ViewEncoder:
        """An encoder with the same types and encoders, that has learned from `table` alone."""
        declared = {name: kind.name for name, kind in self.types.items()}
        encoders = {name: embedding.transformer for name, embedding in self.embeddings.items()}
        return self.fit_encode(self.view, table, declared, encoders)[0]

    @property
    def columns(self) -> list[Hashable]:
        return list(self.types)

    def check(self, table: pd.DataFrame) -> None:
        """Refuse other columns than those of training; warn of values that training lacked."""
        given = dict.fromkeys(table.columns.tolist())
        missing = [column for column in self.types if column not in given]
        unseen = [column for column in given if column not in self.types]
        if missing:
            hint = did_you_mean(missing[0], unseen)
            raise MolError(f"View {self.view!r} lacks the columns {listed(missing)}.{hint}")
        if unseen:
            raise MolError(f"View {self.view!r} was trained without the columns {listed(unseen)}.")
        for name, kind, values in self._values(table):
            # A type's doubts are about its own way of encoding.
            if name not in self.embeddings or self.embeddings[name].name == kind.default_encoder:
                for doubt in kind.doubts(values):
                    subject = f"Column {name!r} of view {self.view!r}"
                    issue(
                        Notice(
                            f"{subject} {doubt}",
                            "unseen-values",
                            f"{subject} has values unlike training.",
                        )
                    )

    def encode(self, table: pd.DataFrame, dtype: type = np.float64) -> Encoded:
        parts = [self._encode(name, kind, values) for name, kind, values in self._values(table)]
        return self._joined(parts, len(table), dtype)

    def transform(self, table: pd.DataFrame, dtype: type = np.float64) -> np.ndarray:
        """One dense matrix of shape (n_findings, width), with nothing missing."""
        return np.asarray(self.encode(table, dtype))

    @cached_property
    def width(self) -> int:
        return self.transform(
            pd.DataFrame(columns=pd.Index(self.columns, tupleize_cols=False))
        ).shape[1]

    def measures(self, table: pd.DataFrame) -> pd.DataFrame:
        """Numbers and categories that sum up each finding, keyed by (column, aspect)."""
        found: dict[tuple[Hashable, str], Any] = {}
        for name, kind, values in self._values(table):
            measures = kind.measures(values)
            if not measures and name in self.embeddings:
                measures = {
                    "unfamiliar": self.embeddings[name].novelty(self._encode(name, kind, values))
                }
            found |= {(name, aspect): measure for aspect, measure in measures.items()}
        return pd.DataFrame(found, index=table.index)

    def _values(self, table: pd.DataFrame) -> Iterator[tuple[Hashable, ColumnType, Any]]:
        floats = _plain_floats(table)
        for name, kind in self.types.items():
            if kind.takes_floats and name in floats:
                yield name, kind, floats[name]
                continue
            with _naming(name, self.view):
                values = kind.values(table[name])
            yield name, kind, values

    def _encode(self, name: Hashable, kind: ColumnType, values: Any) -> Encoded:
        if name not in self.embeddings:
            return kind.encode(values)
        with _naming(name, self.view):
            return self.embeddings[name].encode(kind.for_encoder(values))

    def _joined(self, parts: list[Encoded], n_rows: int, dtype: type) -> Encoded:
        return replace(Encoded.side_by_side(parts, n_rows, dtype), compaction=self.compaction)


def _plain_floats(table: pd.DataFrame) -> dict[Hashable, np.ndarray]:
    """Of a few findings, the columns of finite or empty floats.

    Taking a column out of a data frame costs more than encoding it, so this takes all at once.
    """
    if not 0 < len(table) <= FEW_FINDINGS:
        return {}
    columns = zip(table.columns.tolist(), table.to_numpy(dtype=object).T.tolist(), strict=True)
    return {
        name: np.array(cells)
        for name, cells in columns
        if all(type(cell) is float and not math.isinf(cell) for cell in cells)
    }


@contextmanager
def _naming(column: Hashable, view: str) -> Iterator[None]:
    try:
        yield
    except Misfit as misfit:
        raise MolError(f"Column {column!r} of view {view!r} {misfit}") from None
