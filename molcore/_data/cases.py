"""The one data structure: cases, each with any number of findings in each view."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import accumulate
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from molcore._data import inputs, piece_grades
from molcore._data.findings import (
    FeatureTable,
    Findings,
    array_of,
    concat_arrays,
    gather,
    series_of,
)
from molcore._data.inputs import ByColumn, Declarations, Selection, TableLike, as_pandas
from molcore.errors import MolError, listed


class Cases:
    """Cases and their findings. Build one with `from_wide` or `from_findings`.

    It has a length and is indexed by position (integers, a slice or a mask), so scikit-learn's
    `cross_val_score` and `GridSearchCV` can split it.

    Attributes
    ----------
    ids : pandas.Index of shape (n_cases,)
    groups : ndarray of shape (n_cases,), or None
        Cases of one group stay together in the splits that estimators make internally.
    times : ndarray of shape (n_cases,), or None
        If they are set, those splits test each case with a model of earlier cases alone.
    types, encoders, pieces : dict
        For the columns that have one declared: the type's name, the encoder, and how it is cut.
    """

    def __init__(
        self,
        views: dict[str, Findings],
        ids: pd.Index,
        groups: np.ndarray | None = None,
        types: ByColumn | None = None,
        encoders: ByColumn | None = None,
        pieces: ByColumn | None = None,
    ) -> None:
        self.by_view = views
        self.ids = ids
        self.groups = groups
        self.times: np.ndarray | None = None
        self.types = dict(types or {})
        self.encoders = dict(encoders or {})
        self.pieces = dict(pieces or {})
        self.extras: dict[str, pd.Series] = {}
        # For the views that not every case could have a finding of, a mask of those that could.
        self.in_reach: dict[str, np.ndarray] = {}
        # For the features that were worked out, and not named by the user, what people call them.
        self.plain_names: dict[Hashable, str] = {}
        self._selection: Selection | None = None

    @classmethod
    def from_wide(
        cls,
        table: TableLike,
        views: Mapping[str, Sequence[Hashable]],
        *,
        shared: Sequence[Hashable] = (),
        present: Mapping[str, Hashable] | None = None,
        grades: Mapping[str, Hashable] | None = None,
        groups: ArrayLike | None = None,
        types: ByColumn | None = None,
    ) -> Cases:
        """Cases from a table with a row per case. The ids are `table.index`.

        Parameters
        ----------
        views : the feature columns of each view. A view is absent where all of them are empty.
        shared : columns that every view sees. They do not make a view present.
        present : for some views, a boolean column that says where the view is present.
        grades : for some views, a column with the known grades of their findings.
        groups : array-like of shape (n_cases,), optional
        types : for some columns, "number", "category", "text", "tags", "date", "time" or "image".
            Or a dict with that as "type", and an "encoder" (a pretrained model's name, or a
            scikit-learn transformer), the "pieces" to cut it into ("sentences", "paragraphs",
            "lines" or "patches") or the "separator" of tags. Other columns go by their dtype.
        """
        frame = as_pandas(table)
        present = dict(present or {})
        grades = dict(grades or {})
        inputs.check_views(views, [*present, *grades])
        by_view = {}
        for view, columns in views.items():
            features = [columns] if isinstance(columns, str) else list(columns)
            others = [roles[view] for roles in (present, grades) if view in roles]
            inputs.check_columns(frame, [*features, *shared, *others], view)
            exists = inputs.filled_rows(frame[features])
            known = frame[grades[view]] if view in grades else None
            if view in present:
                exists = inputs.present_rows(frame[present[view]], exists)
            elif known is not None:
                _refuse_lost_grades(view, known, exists)
            every_row = FeatureTable.of(frame[list(dict.fromkeys([*features, *shared]))])
            rows = np.flatnonzero(exists)
            by_view[view] = Findings(every_row, np.arange(len(frame)), known).take(rows, rows)
        return cls._with_declared_types(by_view, frame.index, groups, types)

    @classmethod
    def from_findings(
        cls,
        tables: Mapping[str, TableLike],
        case: Hashable | list[Hashable],
        ids: ArrayLike | None = None,
        *,
        grades: Mapping[str, Hashable] | None = None,
        groups: ArrayLike | None = None,
        types: ByColumn | None = None,
    ) -> Cases:
        """Cases from a table per view, with a row per finding.

        Parameters
        ----------
        tables : every column but `case` and the view's entry in `grades` is a feature.
        case : the column, or list of columns, that names each finding's case.
        ids : all cases, in the order of `y`. By default, in the order in which they appear.
        grades : for some views, a column with the known grades of their findings.
        groups : array-like of shape (n_cases,), optional
        types : as in `from_wide`.
        """
        frames = {view: as_pandas(table) for view, table in tables.items()}
        grades = dict(grades or {})
        inputs.check_views(frames, grades)
        keys = case if isinstance(case, list) else [case]
        not_features = {view: [*keys, grades[view]] if view in grades else keys for view in frames}
        owners = {}
        for view, frame in frames.items():
            inputs.check_columns(frame, [*frame, *not_features[view]], view)
            if frame[keys].isna().any(axis=None):
                raise MolError(f"Some findings of view {view!r} have no case in {listed(keys)}.")
            owners[view] = frame[keys].set_index(keys).index
        if ids is None:
            inputs.check_key_types(frames, keys)
            first, *others = owners.values()
            ids = first.append(others).unique()
        index = _unique_index(ids, name=keys[0] if len(keys) == 1 else None)
        by_view = {}
        for view, frame in frames.items():
            by_view[view] = Findings.sorted_by_case(
                FeatureTable.of(frame.drop(columns=not_features[view])),
                case=_positions_of_owners(view, owners[view], index),
                grades=frame[grades[view]] if view in grades else None,
            )
        return cls._with_declared_types(by_view, index, groups, types)

    @classmethod
    def _with_declared_types(
        cls,
        by_view: dict[str, Findings],
        ids: pd.Index,
        groups: ArrayLike | None,
        types: ByColumn | None,
    ) -> Cases:
        features = {name for findings in by_view.values() for name in findings.features.names}
        declared = Declarations(types, features)
        by_view = {
            view: replace(findings, features=FeatureTable.of(declared.split_tags(findings.table)))
            for view, findings in by_view.items()
        }
        checked_groups = inputs.checked_groups(groups, ids)
        return cls(by_view, ids, checked_groups, declared.types, declared.encoders, declared.pieces)

    @classmethod
    def concat(cls, parts: Sequence[Cases]) -> Cases:
        """Join several sets of cases with the same views, end to end.

        Ids and the labels of findings stay as they are, so they may repeat. Groups and times are
        kept if every part has them. The declared types are those of the first part.
        """
        first = parts[0]
        starts = list(accumulate((len(part) for part in parts[:-1]), initial=0))
        whole = first.like(
            {
                view: Findings.concat([part.by_view[view] for part in parts], starts)
                for view in first.views
            },
            ids=first.ids.append([part.ids for part in parts[1:]]),
            groups=_concat_if_all([part.groups for part in parts]),
        )
        whole.times = _concat_if_all([part.times for part in parts])
        for view in first.in_reach:
            if all(view in part.in_reach for part in parts):
                whole.in_reach[view] = np.concatenate([part.in_reach[view] for part in parts])
        for name in first.extras:
            if all(name in part.extras for part in parts):
                whole.extras[name] = _concat_extra([part.extras[name] for part in parts], starts)
        return whole

    @property
    def views(self) -> tuple[str, ...]:
        """The names of the views."""
        return tuple(self.by_view)

    @property
    def shape(self) -> tuple[int]:
        """(n_cases,), which is what scikit-learn's splitters ask for."""
        return (len(self),)

    def findings(self, view: str) -> pd.DataFrame:
        """A view's features, a row per finding, sorted by case and indexed as in their table."""
        return self.by_view[view].table

    def case_index(self, view: str) -> np.ndarray:
        """For each row of `findings(view)`, the position of its case."""
        return self.by_view[view].case

    def finding_grades(self, view: str) -> pd.Series | None:
        """For each row of `findings(view)`, its grade where known; None if the view has none."""
        return self.by_view[view].grades

    def deciding_pieces(self, view: str) -> np.ndarray | None:
        """For each row of `findings(view)`, its marked piece or None; None if the view has none."""
        return self.by_view[view].deciding

    def piece_grades(self) -> pd.DataFrame:
        """The graded pieces, as `with_piece_grades` takes them, with their cases' `position`."""
        return piece_grades.as_table(self)

    def counts(self) -> np.ndarray:
        """Findings per case and view, shape (n_cases, n_views)."""
        return np.column_stack(
            [np.bincount(findings.case, minlength=len(self)) for findings in self.by_view.values()]
        )

    def with_finding_grades(self, grades: Mapping[str, ArrayLike] | None) -> Cases:
        """The same cases with other known grades of findings. None hides them all."""
        grades = grades or {}
        inputs.check_views(self.by_view, grades)
        by_view = {}
        for view, findings in self.by_view.items():
            known = as_pandas(grades.get(view))
            if known is not None:
                labels = findings.features.labels
                if len(known) != len(labels):
                    raise MolError(f"View {view!r} needs {len(labels)} grades, one a finding.")
                inputs.require_order(grades[view], labels, f"The Series of grades of view {view!r}")
                known = pd.Series(known).set_axis(labels)
            by_view[view] = replace(findings, grades=known)
        return self.with_views(by_view)

    def with_piece_grades(self, table: TableLike | None) -> Cases:
        """The same cases with other known grades of pieces. None hides them all.

        `table` has the columns `view`, `finding`, `column`, the place and `grade`, as
        `Assessment.pieces` has. Rows with no grade are ignored. A grade is that of the worst thing
        in its place, so the piece's finding and case have at least that grade.
        """
        found = {} if table is None else piece_grades.by_finding(self, as_pandas(table))
        by_view = {
            view: replace(findings, graded_pieces=found.get(view))
            for view, findings in self.by_view.items()
        }
        return self.with_views(by_view)

    def with_deciding_pieces(self, marks: Mapping[str, Sequence[object] | np.ndarray]) -> Cases:
        """The same cases, with the pieces that experts have marked as setting the grade.

        For some views, `marks` has an entry for each row of `findings(view)`. It is None, or a
        mapping with the `column` and the place, as a row of `Assessment.pieces` has them. Training
        takes it that the worst of the pieces which overlap a mark has the grade of their finding,
        if that is known, and else of their case.
        """
        inputs.check_views(self.by_view, marks)
        by_view = dict(self.by_view)
        for view, given in marks.items():
            labels = self.features(view).labels
            if len(given) != len(labels):
                raise MolError(f"View {view!r} needs {len(labels)} marks or Nones, one a finding.")
            inputs.require_order(given, labels, f"The Series of marks of view {view!r}")
            checked = (None if mark is None else self._checked_mark(view, mark) for mark in given)
            by_view[view] = replace(by_view[view], deciding=np.fromiter(checked, object))
        return self.with_views(by_view)

    def _checked_mark(self, view: str, mark: object) -> dict[str, object]:
        fields = dict(mark) if isinstance(mark, Mapping | pd.Series) else {}
        column = fields.get("column")
        if column not in self.pieces or column not in self.features(view).names:
            raise MolError(f"A mark must name a column of view {view!r} that has pieces.")
        names = piece_grades.place_names(self, column)
        place = pd.to_numeric(pd.Series([fields.get(name) for name in names]), errors="coerce")
        low, high = place.to_numpy(float).reshape(2, -1)
        if not (low < high).all():
            raise MolError(f"A mark in {column!r} needs {listed(names)}, with something between.")
        return {"column": column, **dict(zip(names, place.tolist(), strict=True))}

    def with_extras(self, extras: Mapping[str, pd.Series]) -> Cases:
        """The same cases, with columns that decisions may read and that models do not see.

        Each is indexed by the positions of the cases, and a case may have any number of values.
        """
        cases = copy(self)
        cases.extras = {name: values.sort_index(kind="stable") for name, values in extras.items()}
        return cases

    def features(self, view: str) -> FeatureTable:
        """The same as `findings(view)`, without building a data frame."""
        return self.by_view[view].features

    def with_views(self, views: dict[str, Findings]) -> Cases:
        """The same cases, with other findings."""
        cases = copy(self)
        cases.by_view = views
        return cases

    def like(self, views: dict[str, Findings], ids: pd.Index, groups: np.ndarray | None) -> Cases:
        """Other cases, whose columns are declared as these are."""
        cases = Cases(views, ids, groups, self.types, self.encoders, self.pieces)
        cases.plain_names = self.plain_names
        if ids is self.ids:
            cases.times = self.times
            cases.extras = dict(self.extras)
            cases.in_reach = dict(self.in_reach)
        return cases

    def require_order(self, values: object, name: str) -> None:
        """Refuse a Series with a value for each case, if its index shows it to be out of order."""
        inputs.require_order(values, self.ids, name, self._selection)

    def __len__(self) -> int:
        return len(self.ids)

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError(
            "Cases cannot be turned into an array, as each case has any number of findings. Give "
            "them straight to a molcore estimator, which does its own preprocessing. To transform "
            "a column, name an encoder in `types`; for a view's table, call findings(view)."
        )

    def __getitem__(self, key: Any) -> Cases:
        if isinstance(key, tuple) and key[1:] == (Ellipsis,):  # how scikit-learn indexes
            key = key[0]
        if not isinstance(key, slice):
            key = np.asarray(key) if np.size(key) else np.empty(0, dtype=int)
        return self._take(np.atleast_1d(np.arange(len(self))[key]))

    def _take(self, chosen: np.ndarray) -> Cases:
        by_view = {}
        for view, findings in self.by_view.items():
            rows, case = gather(findings.case, chosen)
            by_view[view] = findings.take(rows, case)
        groups = None if self.groups is None else self.groups[chosen]
        part = self.like(by_view, self.ids[chosen], groups)
        part.times = None if self.times is None else self.times[chosen]
        part.in_reach = {view: mask[chosen] for view, mask in self.in_reach.items()}
        for name, values in self.extras.items():
            rows, case = gather(values.index.to_numpy(), chosen)
            part.extras[name] = values.iloc[rows].set_axis(case)
        if self._selection is None:
            part._selection = Selection(self.ids, chosen)
        else:
            part._selection = Selection(self._selection.ids, self._selection.positions[chosen])
        return part

    def __repr__(self) -> str:
        sizes = ", ".join(f"{view}: {len(self.case_index(view)):,}" for view in self.views)
        return f"<Cases: {len(self):,} cases; findings per view: {sizes}>"


def require_cases(cases: object, name: str = "cases") -> None:
    if not isinstance(cases, Cases):
        raise MolError(
            f"{name} must be a Cases, not a {type(cases).__name__}. "
            "Build one with Cases.from_wide or Cases.from_findings."
        )


def case_prefixed(
    names: Iterable[Any], reserved: Iterable[str], key: Callable[[str], str] | None = None
) -> list[Any]:
    """Head a table's columns of ids: "case_" goes before a name that is also a `reserved` one.

    With `key`, two names are the same if their keys are.
    """
    same = key or (lambda name: name)
    taken = {same(name) for name in reserved}
    return [f"case_{name}" if same(name) in taken else name for name in names]


def _refuse_lost_grades(view: str, grades: pd.Series, exists: np.ndarray) -> None:
    n_lost = int((grades.notna() & ~exists).sum())
    if n_lost:
        raise MolError(
            f"View {view!r} has a grade but no features in {n_lost:,} cases. Pass present= "
            "to say where the view is there.",
            code="grade-without-features",
        )


def _unique_index(ids: ArrayLike, name: Hashable) -> pd.Index:
    index = ids if isinstance(ids, pd.Index) else pd.Index(list(as_pandas(ids)), name=name)
    if not index.is_unique:
        raise MolError(f"The case ids repeat {listed(index[index.duplicated()].unique())}.")
    return index


def _positions_of_owners(view: str, owners: pd.Index, ids: pd.Index) -> np.ndarray:
    """For each finding, the position among `ids` of the case that it names."""
    positions = ids.get_indexer(owners)
    if (positions < 0).any():
        strangers = listed(owners[positions < 0].unique().tolist())
        raise MolError(
            f"View {view!r} has findings of the cases {strangers}, which are not in ids."
        )
    return positions


def _concat_if_all(arrays: Sequence[np.ndarray | None]) -> np.ndarray | None:
    given = [array for array in arrays if array is not None]
    return concat_arrays(given) if len(given) == len(arrays) else None


def _concat_extra(parts: Sequence[pd.Series], starts: Sequence[int]) -> pd.Series:
    """Each part is indexed by the positions of its own cases, which begin at `starts`."""
    case = [part.index.to_numpy() + start for part, start in zip(parts, starts, strict=True)]
    values = concat_arrays([array_of(part) for part in parts])
    return series_of(values, index=pd.Index(np.concatenate(case)), name=parts[0].name)
