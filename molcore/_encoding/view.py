"""A view's encoder. It dispatches each column to its type, and to its encoder if it has one."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import block_diag
from sklearn.utils.extmath import randomized_svd

from molcore._data.cases import Cases
from molcore._encoding.embedding import Embedding
from molcore._errors import MolError, did_you_mean, listed, warn
from molcore._pictures import UnusablePicture
from molcore._sampling import spread_over
from molcore._storage import stored
from molcore.columns import ColumnError, ColumnType, Doubt, EncodedColumn
from molcore.columns._base import ENOUGH_TO_JUDGE
from molcore.columns._encoded import Compaction, Encoded
from molcore.columns._registry import type_of

FEW_FINDINGS = 32
RARELY = 0.001


@stored("view-encoder")
@dataclass(frozen=True, eq=False)
class ViewEncoder:
    """Learns a view's columns from its training findings, and matches them by name afterwards.

    Attributes
    ----------
    types : each column's fitted type.
    embeddings : for the columns that an encoder turns into numbers, that encoder.
    always_filled : the columns that had no empty cell in training.
    predictable : the columns in which training shows that new values are rare. A new city or
        street is ordinary, and a new kind of road surface is not.
    """

    view: str
    types: dict[Hashable, ColumnType]
    embeddings: dict[Hashable, Embedding]
    compaction: Compaction
    always_filled: list[Hashable] = field(default_factory=list)
    predictable: list[Hashable] = field(default_factory=list)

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
        groups: np.ndarray | None = None,
    ) -> tuple[ViewEncoder, Encoded]:
        """The encoder, and what it makes of its own training findings.

        With each finding's group in `groups`, it also learns which values would be surprising.
        """
        types, embeddings, parts, filled, predictable = {}, {}, [], [], []
        for name, column in table.items():
            with _naming(name, view):
                kind = types[name] = type_of(column, declared).fit(column)
                values = kind.values(column)
                if (encoder := encoders.get(name, kind.default_encoder)) is None:
                    part = kind.encode(values)
                else:
                    embeddings[name], part = Embedding.fit(
                        encoder, kind.name, kind.for_encoder(values)
                    )
            parts.append(part)
            if groups is not None and len(table) >= ENOUGH_TO_JUDGE:
                new = [doubt.rows.mean() for doubt in kind.doubts(values) if doubt.rows is not None]
                new += [] if name in embeddings else [_share_with_own_values(part, groups)]
                filled += [] if kind.is_empty(values).any() else [name]
                predictable += [name] if sum(new) < RARELY else []
        fitted = cls(view, types, embeddings, compaction(parts), filled, predictable)
        return fitted, fitted._joined(parts, len(table), np.float64)

    def refitted(self, table: pd.DataFrame) -> ViewEncoder:
        """An encoder with the same types and encoders, that has learned from `table` alone."""
        declared = {name: kind.name for name, kind in self.types.items()}
        encoders = {name: embedding.transformer for name, embedding in self.embeddings.items()}
        return self.fit_encode(self.view, table, declared, encoders)[0]

    @property
    def columns(self) -> list[Hashable]:
        return list(self.types)

    def encoded_columns(self) -> dict[str, list[EncodedColumn]]:
        """What each column of the "numbers", "indicators" and "vectors" of `encode` stands for."""
        found: dict[str, list[EncodedColumn]] = {"numbers": [], "indicators": [], "vectors": []}
        for name, kind, values in self._values(self._no_findings):
            encoded = self._encode(name, kind, values)
            widths = encoded.numbers.shape[1], sum(encoded.blocks), encoded.vectors.shape[1]
            known = iter(self.embeddings.get(name, kind).encoded_columns())
            for columns, width in zip(found.values(), widths, strict=True):
                own = (next(known, EncodedColumn(str(place), "")) for place in range(width))
                columns += [column._replace(column=name) for column in own]
        return found

    def check(self, table: pd.DataFrame) -> dict[str, np.ndarray]:
        """Refuse other columns than those of training, and warn of values that training lacked.

        Returns a mask of the findings that cannot be trusted for each reason, as "code:column".
        """
        given = dict.fromkeys(table.columns.tolist())
        missing = [column for column in self.types if column not in given]
        unseen = [column for column in given if column not in self.types]
        if missing:
            hint = did_you_mean(missing[0], unseen)
            raise MolError(f"View {self.view!r} lacks the columns {listed(missing)}.{hint}")
        if unseen:
            raise MolError(f"View {self.view!r} was trained without the columns {listed(unseen)}.")
        doubtful = {}
        for name, kind, values in self._values(table):
            for doubt in self._doubts(name, kind, values):
                warn(
                    doubt.code,
                    f"Column {name!r} of view {self.view!r} {doubt.message}",
                    doubt.private,
                )
                surprising = doubt.code == "column-empty" or name in self.predictable
                if doubt.rows is not None and surprising:
                    doubtful[f"{doubt.code}:{name}"] = doubt.rows
        return doubtful

    def _doubts(self, name: Hashable, kind: ColumnType, values: Any) -> Iterator[Doubt]:
        # A type's doubts are about its own way of encoding.
        if name not in self.embeddings or self.embeddings[name].name == kind.default_encoder:
            yield from kind.doubts(values)
        if name in self.always_filled and np.count_nonzero(empty := kind.is_empty(values)):
            message = f"is empty in {empty.sum():,} findings, and never was in training."
            yield Doubt("column-empty", message, empty)

    def encode(self, table: pd.DataFrame, dtype: type = np.float64) -> Encoded:
        parts = [self._encode(name, kind, values) for name, kind, values in self._values(table)]
        return self._joined(parts, len(table), dtype)

    def transform(self, table: pd.DataFrame, dtype: type = np.float64) -> np.ndarray:
        """One dense matrix of shape (n_findings, width), with nothing missing."""
        return np.asarray(self.encode(table, dtype))

    @cached_property
    def width(self) -> int:
        return self.transform(self._no_findings).shape[1]

    @property
    def _no_findings(self) -> pd.DataFrame:
        return pd.DataFrame(columns=pd.Index(self.columns, tupleize_cols=False))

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


def _share_with_own_values(column: Encoded, groups: np.ndarray) -> float:
    """The share of findings whose category or tag no other group has (Good-Turing's estimate)."""
    if column.indicators is None:
        return 0.0
    rows, values = column.indicators[:, : column.blocks[0]].nonzero()
    some_group = np.empty(column.blocks[0], groups.dtype)
    some_group[values] = groups[rows]
    in_others = np.bincount(values, groups[rows] != some_group[values], column.blocks[0])
    return float((in_others[values] == 0).sum() / len(groups))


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
    except (ColumnError, UnusablePicture) as error:
        subject = f"Column {column!r} of view {view!r}" + ":" * isinstance(error, UnusablePicture)
        shareable = f"{subject} {error.shareable}"
        raise MolError(f"{subject} {error}", code=error.code, shareable=shareable) from None


OWN_COLUMNS = 64, 512
CELLS = 30_000_000
"""Frequent categories keep a column each while the matrix has fewer cells than this, within
OWN_COLUMNS. The others are told apart by CODE columns of random signs."""
CODE = 32
COMPONENTS = 32
SAMPLE, COMMON_WORDS = 4_000, 4_000


def compaction(columns: Sequence[Encoded]) -> Compaction:
    """`columns` has the training findings of each column of the view."""
    indicators = [_of_column(column) for column in columns if column.indicators is not None]
    vectors = [_directions(column.vectors) for column in columns if column.vectors.shape[1]]
    return Compaction(
        sparse.csr_array(sparse.block_diag(indicators) if indicators else (0, 0), dtype=np.float32),
        np.asarray(block_diag(*vectors), dtype=np.float32),
    )


def _of_column(column: Encoded) -> sparse.csr_array:
    """Its first block stands for it. The others, such as pairs of words, are for sparse models."""
    first = sparse.eye_array(column.indicators.shape[1], column.blocks[0], format="csr")
    return first @ _of_indicators(column.indicators[:, : column.blocks[0]])


def _of_indicators(indicators: sparse.csr_array) -> sparse.csr_array:
    n_rows, width = indicators.shape
    own = int(np.clip(CELLS // max(n_rows, 1), *OWN_COLUMNS))
    by_frequency = np.argsort(-np.bincount(indicators.indices, minlength=width), kind="stable")
    identity = sparse.eye_array(width, format="csc")
    if (indicators.data != 1).any() and width > COMPONENTS:  # weights of words, not categories
        common = identity[:, by_frequency[:COMMON_WORDS]]
        return common @ sparse.csr_array(_directions(spread_over(indicators, SAMPLE) @ common))
    if width <= own + CODE:
        return identity
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (width - own, CODE)) / np.sqrt(CODE)
    codes = identity[:, by_frequency[own:]] @ sparse.csr_array(signs)
    return sparse.hstack([identity[:, by_frequency[:own]], codes])


def _directions(X: np.ndarray | sparse.csr_array) -> np.ndarray:
    """The leading principal directions, scaled so that together they weigh as a few numbers do."""
    X = spread_over(X, SAMPLE)
    if X.shape[1] <= COMPONENTS or not X.shape[0]:
        return np.eye(X.shape[1], min(X.shape[1], COMPONENTS))
    _, lengths, directions = randomized_svd(
        X, min(COMPONENTS, X.shape[0]), n_iter=3, random_state=0
    )
    return directions.T * np.sqrt(4 * X.shape[0] / max((lengths**2).sum(), 1e-12))
