"""A view's encoder. It dispatches each column to its type, and to its encoder if it has one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import block_diag
from sklearn.utils.extmath import randomized_svd

from molcore._data.cases import Cases
from molcore._data.findings import FeatureTable, Rows
from molcore._data.inputs import ByColumn
from molcore._encoding.embedding import Embedding
from molcore._pictures import UnusablePicture
from molcore._statistics import spread_over
from molcore._storage import stored
from molcore.columns import ColumnError, ColumnType, Doubt, EncodedColumn
from molcore.columns._base import ENOUGH_TO_JUDGE, is_rare, type_of
from molcore.columns._category import Categories, Category
from molcore.columns._encoded import PARTS, Compaction, Encoded
from molcore.columns._number import Number
from molcore.columns._standardised import Numbers
from molcore.errors import MolError, did_you_mean, listed, warn

MOST_REMEMBERED = 50_000
"""More findings than this are encoded in chunks, so their converted columns would not be reused."""
FEW_FINDINGS = 200
TOGETHER: dict[type, Callable[..., Numbers | Categories]] = {Number: Numbers, Category: Categories}
"""What encodes several columns of one type at once."""
MOST_TOGETHER = 5_000
"""With more findings, one column at a time is quicker, as it stays in the processor's cache."""

FEWEST_KEPT, MOST_KEPT = 64, 512
MOST_CELLS = 30_000_000
"""Frequent categories keep a dense column each while the matrix has fewer cells than this."""
CODE_WIDTH = 32
"""The other categories are told apart by this many columns of random signs."""
N_COMPONENTS = 32
"""The number of principal directions that stand for an embedding, or for the weights of words."""
ROUNDING = 1e-5
"""A direction so much shorter than the first holds only rounding, which differs between batches."""
SAMPLE = 4_000
N_COMMON_WORDS = 4_000


class _Column(NamedTuple):
    """A column whose cells its type has converted to `values`."""

    name: Hashable
    kind: ColumnType
    values: Any


class _Group(NamedTuple):
    """Columns that are encoded `together`, or a single one of another type."""

    names: list[Hashable]
    together: Numbers | Categories | None


def reading_once(cases: Cases) -> Cases:
    """The same cases, whose columns an encoder converts once for both `check` and `encode`."""
    views = dict(cases.by_view)
    for view, findings in views.items():
        if len(findings.case) <= MOST_REMEMBERED:
            views[view] = replace(findings, features=findings.features.remembering())
    return cases.with_views(views)


@stored("view-encoder")
@dataclass(frozen=True, eq=False)
class ViewEncoder:
    """Learns a view's columns from its training findings, and matches them by name afterwards.

    Attributes
    ----------
    types : each column's fitted type.
    embeddings : for the columns that an encoder turns into numbers, that encoder.
    always_filled : the columns that had no empty cell in training, a few odd ones aside.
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
    def fit(cls, cases: Cases, view: str, rows: Rows = slice(None)) -> ViewEncoder:
        """Learn from these rows of a view's findings."""
        table = cases.features(view).take(rows)
        encoder, _ = cls.fit_encode(view, table, cases.types, cases.encoders)
        return encoder

    @classmethod
    def fit_encode(
        cls,
        view: str,
        table: FeatureTable | pd.DataFrame,
        declared: ByColumn,
        encoders: ByColumn,
        groups: np.ndarray | None = None,
    ) -> tuple[ViewEncoder, Encoded]:
        """Learn from the training findings. Returns the encoder, and those findings encoded.

        With each finding's group in `groups`, it also learns which values would be surprising.
        """
        types: dict[Hashable, ColumnType] = {}
        embeddings: dict[Hashable, Embedding] = {}
        parts: list[Encoded] = []
        always_filled: list[Hashable] = []
        predictable: list[Hashable] = []
        for name, column in FeatureTable.of(table).frame.items():
            with _Naming(name, view):
                kind = type_of(column, declared).fit(column)
                values = kind.values(column)
                encoder = encoders.get(name, kind.default_encoder)
                if encoder is None:
                    part = kind.encode(values)
                else:
                    cells = kind.for_encoder(values)
                    embeddings[name], part = Embedding.fit(encoder, kind.name, cells)
            types[name] = kind
            parts.append(part)
            if groups is None or len(table) < ENOUGH_TO_JUDGE:
                continue
            if is_rare(kind.is_empty(values).sum(), len(table)):
                always_filled.append(name)
            n_new = sum(doubt.rows.sum() for doubt in kind.doubts(values) if doubt.rows is not None)
            if name not in embeddings:
                n_new += _count_found_in_one_group(part, groups)
            if is_rare(n_new, len(table)):
                predictable.append(name)
        fitted = cls(view, types, embeddings, compaction(parts), always_filled, predictable)
        return fitted, fitted._side_by_side(parts, len(table), np.float64)

    @property
    def columns(self) -> list[Hashable]:
        return list(self.types)

    @cached_property
    def width(self) -> int:
        """The number of columns that `transform` gives."""
        return self.transform(self._no_findings).shape[1]

    @cached_property
    def measured(self) -> dict[int, Hashable]:
        """`Encoded.measured` for the findings of this view."""
        numbers = enumerate(self.encoded_numbers)
        return {position: number.column for position, number in numbers if number.unit == "own"}

    def encode(self, table: FeatureTable | pd.DataFrame, dtype: type = np.float64) -> Encoded:
        """Turn findings into numbers, indicators and vectors."""
        features = FeatureTable.of(table)
        parts = []
        for names, together in self._groups:
            columns = [self._converted(features, name) for name in names]
            if together and len(table) <= MOST_TOGETHER:
                parts.append(together.encode([column.values for column in columns]))
            else:
                parts += map(self._encode, columns)
        return self._side_by_side(parts, len(table), dtype)

    def transform(self, table: FeatureTable | pd.DataFrame, dtype: type = np.float64) -> np.ndarray:
        """Turn findings into one dense matrix of shape (n_findings, width), with no NaN."""
        return np.asarray(self.encode(table, dtype))

    def encoded_columns(self) -> dict[str, list[EncodedColumn]]:
        """What each column of the "numbers", "indicators" and "vectors" of `encode` stands for."""
        found: dict[str, list[EncodedColumn]] = {part: [] for part in PARTS}
        for name in self.types:
            for part, meanings in self._meanings(name).items():
                found[part] += meanings
        return found

    @property  # not cached, as their functions cannot be pickled
    def encoded_numbers(self) -> list[EncodedColumn]:
        """The same for the numbers alone, which spares listing every word of a text."""
        with_numbers = [name for name, places in self.places.items() if places["numbers"]]
        return [number for name in with_numbers for number in self._meanings(name)["numbers"]]

    @cached_property
    def places(self) -> dict[Hashable, dict[str, range]]:
        """For each of the user's columns, where it lies in each part of what `encode` gives."""
        places = {}
        ends = dict.fromkeys(PARTS, 0)
        for column in self._all_converted(self._no_findings):
            widths = self._encode(column).widths
            places[column.name] = {part: range(at, at + widths[part]) for part, at in ends.items()}
            ends = {part: at + widths[part] for part, at in ends.items()}
        return places

    def _meanings(self, name: Hashable) -> dict[str, list[EncodedColumn]]:
        """`encoded_columns` for one of the user's columns."""
        described = iter(self.embeddings.get(name, self.types[name]).encoded_columns())
        return {
            part: [
                next(described, EncodedColumn(str(place), ""))._replace(column=name)
                for place in range(len(places))
            ]
            for part, places in self.places[name].items()
        }

    def check(
        self, table: FeatureTable | pd.DataFrame, spare: Collection[Hashable] = ()
    ) -> dict[str, np.ndarray]:
        """Refuse other columns than those of training, and warn of values that training lacked.

        Returns a mask of the findings that cannot be trusted for each reason, as "code:column".
        The `spare` columns are passed over if training lacked them.
        """
        names = FeatureTable.of(table).names
        self._require_same_columns(
            [name for name in names if name in self.types or name not in spare]
        )
        doubtful = {}
        ordinary = self._surely_ordinary(table)
        for column in self._all_converted(table, but=ordinary):
            for doubt in self._doubts(column):
                message = f"Column {column.name!r} of view {self.view!r} {doubt.message}"
                warn(doubt.code, message, doubt.private, about=f"{self.view}: {column.name}")
                is_surprising = doubt.code == "column-empty" or column.name in self.predictable
                if doubt.rows is not None and is_surprising:
                    doubtful[f"{doubt.code}:{column.name}"] = doubt.rows
        return doubtful

    def measures(self, table: FeatureTable | pd.DataFrame) -> pd.DataFrame:
        """Numbers and categories that sum up each finding, keyed by (column, aspect)."""
        found = {}
        for column in self._all_converted(table):
            measures = column.kind.measures(column.values)
            if not measures and column.name in self.embeddings:
                novelty = self.embeddings[column.name].novelty(self._encode(column))
                measures = {"unfamiliar": novelty}
            for aspect, measure in measures.items():
                found[column.name, aspect] = measure
        return pd.DataFrame(found, index=FeatureTable.of(table).labels)

    def unfamiliarity(self, known: pd.Series, new: pd.Series) -> np.ndarray:
        """The measure "unfamiliar" of a column's `new` cells, had training had only the `known`."""
        name = known.name
        kind = type_of(known, {name: self.types[name].name}).fit(known)
        values = kind.values(new)
        if measures := kind.measures(values):
            return np.asarray(measures["unfamiliar"])
        cells = kind.for_encoder(kind.values(known))
        embedding, _ = Embedding.fit(self.embeddings[name].transformer, kind.name, cells)
        return embedding.novelty(embedding.encode(kind.for_encoder(values)))

    @property
    def _no_findings(self) -> FeatureTable:
        return FeatureTable({name: np.empty(0, object) for name in self.types}, pd.RangeIndex(0))

    def _side_by_side(self, parts: list[Encoded], n_rows: int, dtype: type) -> Encoded:
        X = Encoded.side_by_side(parts, n_rows, dtype)
        return replace(X, compaction=self.compaction, measured=self.measured)

    def _require_same_columns(self, names: list[Hashable]) -> None:
        given = dict.fromkeys(names)
        missing = [name for name in self.types if name not in given]
        unseen = [name for name in given if name not in self.types]
        if missing:
            hint = did_you_mean(missing[0], unseen)
            raise MolError(f"View {self.view!r} lacks the columns {listed(missing)}.{hint}")
        if unseen:
            raise MolError(f"View {self.view!r} was trained without the columns {listed(unseen)}.")

    @cached_property
    def _groups(self) -> list[_Group]:
        """The columns, with those of one type together wherever that moves none in its part."""
        groups: list[list[Hashable]] = []
        last_of_part: dict[str, list[Hashable]] = {}
        for name in self.types:
            parts = [part for part, places in self.places[name].items() if places]
            before = last_of_part.get(parts[0]) if len(parts) == 1 else None
            together = self._together(name)
            if together and before and together is self._together(before[0]):
                before.append(name)
            else:
                groups.append([name])
                last_of_part |= dict.fromkeys(parts, groups[-1])
        return [self._group(names) for names in groups]

    def _together(self, name: Hashable) -> Callable[..., Numbers | Categories] | None:
        return None if name in self.embeddings else TOGETHER.get(type(self.types[name]))

    def _group(self, names: list[Hashable]) -> _Group:
        together = self._together(names[0])
        return _Group(names, together([self.types[name] for name in names]) if together else None)

    def _surely_ordinary(self, table: FeatureTable | pd.DataFrame) -> set[Hashable]:
        """Columns of numbers that have nothing to doubt. Among many findings, few would."""
        features = FeatureTable.of(table)
        ordinary: set[Hashable] = set()
        for names, together in self._groups if len(table) <= FEW_FINDINGS else ():
            if isinstance(together, Numbers):
                columns = [self._converted(features, name).values for name in names]
                ordinary.update(compress(names, together.are_ordinary(columns)))
        return ordinary

    def _all_converted(
        self, table: FeatureTable | pd.DataFrame, but: Collection[Hashable] = ()
    ) -> Iterator[_Column]:
        features = FeatureTable.of(table)
        return (self._converted(features, name) for name in self.types if name not in but)

    def _converted(self, features: FeatureTable, name: Hashable) -> _Column:
        """Convert a column, unless the table remembers it already."""
        memory = {} if features.converted is None else features.converted
        if (self, name) not in memory:
            kind = self.types[name]
            with _Naming(name, self.view):
                memory[self, name] = _Column(name, kind, kind.values_of(features.array(name), name))
        column: _Column = memory[self, name]
        return column

    def _encode(self, column: _Column) -> Encoded:
        embedding = self.embeddings.get(column.name)
        if embedding is None:
            return column.kind.encode(column.values)
        with _Naming(column.name, self.view):
            return embedding.encode(column.kind.for_encoder(column.values))

    def _doubts(self, column: _Column) -> Iterator[Doubt]:
        # A type's doubts are about its own way of encoding, and not about another encoder's.
        embedding = self.embeddings.get(column.name)
        if embedding is None or embedding.name == column.kind.default_encoder:
            yield from column.kind.doubts(column.values)
        if column.name in self.always_filled:
            empty = column.kind.is_empty(column.values)
            n_empty = np.count_nonzero(empty)
            if n_empty:
                message = f"is empty in {n_empty:,} findings, and hardly ever was in training."
                yield Doubt("column-empty", message, empty)


class _Naming(NamedTuple):
    """Puts the names of the column and the view in front of an error about some cells."""

    column: Hashable
    view: str

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, (ColumnError, UnusablePicture)):
            subject = f"Column {self.column!r} of view {self.view!r}"
            if isinstance(error, UnusablePicture):  # its message is a whole sentence
                subject += ":"
            shareable = f"{subject} {error.shareable}"
            raise MolError(f"{subject} {error}", code=error.code, shareable=shareable) from None


def _count_found_in_one_group(column: Encoded, groups: np.ndarray) -> int:
    """The number of findings whose category or tag no other group has.

    This is Good and Turing's estimate of how often a new group brings a new value.
    """
    if column.indicators is None:
        return 0
    n_values = column.blocks[0]
    rows, values = column.indicators[:, :n_values].nonzero()
    some_group = np.empty(n_values, groups.dtype)
    some_group[values] = groups[rows]
    in_other_group = groups[rows] != some_group[values]
    n_in_others = np.bincount(values, weights=in_other_group, minlength=n_values)
    return int(np.count_nonzero(n_in_others[values] == 0))


def compaction(columns: Sequence[Encoded]) -> Compaction:
    """Choose the dense columns that stand for a view's indicators and vectors.

    `columns` has the encoded training findings of each column of the view.
    """
    indicators = [_for_column(column) for column in columns if column.indicators is not None]
    vectors = [_directions(column.vectors) for column in columns if column.vectors.shape[1]]
    return Compaction(
        sparse.csr_array(sparse.block_diag(indicators) if indicators else (0, 0), dtype=np.float32),
        np.asarray(block_diag(*vectors), dtype=np.float32),
    )


def _for_column(column: Encoded) -> sparse.csr_array:
    """The matrix that takes one column's indicators to dense columns.

    Only the first block counts. The others, such as pairs of words, are for sparse models.
    """
    n_first = column.blocks[0]
    first_block = sparse.eye_array(column.indicators.shape[1], n_first, format="csr")
    return first_block @ _for_indicators(column.indicators[:, :n_first])


def _for_indicators(indicators: sparse.csr_array) -> sparse.csr_array:
    n_rows, width = indicators.shape
    by_frequency = np.argsort(-np.bincount(indicators.indices, minlength=width), kind="stable")
    identity = sparse.eye_array(width, format="csc")
    are_word_weights = (indicators.data != 1).any()
    if are_word_weights and width > N_COMPONENTS:
        common = identity[:, by_frequency[:N_COMMON_WORDS]]
        return common @ sparse.csr_array(_directions(spread_over(indicators, SAMPLE) @ common))
    n_kept = int(np.clip(MOST_CELLS // max(n_rows, 1), FEWEST_KEPT, MOST_KEPT))
    if width <= n_kept + CODE_WIDTH:
        return identity
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (width - n_kept, CODE_WIDTH))
    codes = identity[:, by_frequency[n_kept:]] @ sparse.csr_array(signs / np.sqrt(CODE_WIDTH))
    return sparse.hstack([identity[:, by_frequency[:n_kept]], codes])


def _directions(X: np.ndarray | sparse.csr_array) -> np.ndarray:
    """The leading principal directions, scaled so that together they weigh as a few numbers do."""
    X = spread_over(X, SAMPLE)
    n_rows, width = X.shape
    if width <= N_COMPONENTS or not n_rows:
        return np.eye(width, min(width, N_COMPONENTS))
    _, lengths, directions = randomized_svd(X, min(N_COMPONENTS, n_rows), n_iter=3, random_state=0)
    directions[lengths < ROUNDING * lengths[0]] = 0
    return directions.T * np.sqrt(4 * n_rows / max((lengths**2).sum(), 1e-12))
