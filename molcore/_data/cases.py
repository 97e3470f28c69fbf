"""The one data structure: cases, each with any number of findings in each view."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence, Sized
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from molcore._data.findings import gather
from molcore._data.inputs import Declarations, as_pandas, require_order
from molcore._errors import MolError, did_you_mean, listed
from molcore.limits import MAX_COLUMNS, MAX_FINDINGS_PER_CASE, MAX_VIEWS, check_limit
from molcore.pieces import cutter_for

IN_REACH = "\0in reach of {}"
"""The key in `extras` of the cases that could have a finding of a view, where not all could."""


@dataclass(frozen=True)
class Findings:
    """One view's findings, sorted by case.

    Attributes
    ----------
    deciding : for each finding, None or the piece of it that an expert has marked.
    parent, places : for findings that a step has made from others, the row of the one that each
        came from, and where in it it lies.
    """

    table: pd.DataFrame
    case: np.ndarray
    grades: pd.Series | None = None
    deciding: np.ndarray | None = None
    parent: np.ndarray | None = None
    places: np.ndarray | None = None

    def take(self, rows: np.ndarray, case: np.ndarray) -> Findings:
        grades = None if self.grades is None else self.grades.iloc[rows]
        rest = (None if a is None else a[rows] for a in (self.deciding, self.parent, self.places))
        return Findings(self.table.iloc[rows], case, grades, *rest)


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
        types: Mapping[Any, str] | None = None,
        encoders: Mapping[Any, Any] | None = None,
        pieces: Mapping[Any, Any] | None = None,
    ) -> None:
        self._views = views
        self.ids = ids
        self.groups = groups
        self.times: np.ndarray | None = None
        self.types, self.encoders = dict(types or {}), dict(encoders or {})
        self.pieces = dict(pieces or {})
        self.extras: dict[str, pd.Series] = {}
        self._origin: tuple[pd.Index, np.ndarray] | None = None

    @classmethod
    def from_wide(
        cls,
        table: Any,
        views: Mapping[str, Sequence[Hashable]],
        *,
        shared: Sequence[Hashable] = (),
        present: Mapping[str, Hashable] | None = None,
        grades: Mapping[str, Hashable] | None = None,
        groups: Any = None,
        types: Mapping[Any, Any] | None = None,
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
        table = as_pandas(table)
        present, grades = dict(present or {}), dict(grades or {})
        _check_views(views, [*present, *grades])
        built = {}
        for name, features in views.items():
            own = [features] if isinstance(features, str) else list(features)
            extra = [source[name] for source in (present, grades) if name in source]
            _check_columns(table, [*own, *shared, *extra], name)
            exists = np.asarray(~_blank(table[own]).all(axis=1))
            known = table[grades[name]] if name in grades else None
            if name in present:
                exists = _presence(table[present[name]], exists)
            elif known is not None and (lost := int((known.notna() & ~exists).sum())):
                raise MolError(
                    f"View {name!r} has a grade but no features in {lost:,} cases. Pass present= "
                    "to say where the view is there.",
                    code="grade-without-features",
                )
            rows = np.flatnonzero(exists)
            columns = list(dict.fromkeys([*own, *shared]))
            built[name] = Findings(table[columns], rows, known).take(rows, rows)
        return cls._declared(built, table.index, groups, types)

    @classmethod
    def from_findings(
        cls,
        tables: Mapping[str, Any],
        case: Hashable | list[Hashable],
        ids: Any = None,
        *,
        grades: Mapping[str, Hashable] | None = None,
        groups: Any = None,
        types: Mapping[Any, Any] | None = None,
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
        tables, grades = {name: as_pandas(t) for name, t in tables.items()}, dict(grades or {})
        _check_views(tables, grades)
        keys = case if isinstance(case, list) else [case]
        owners = {}
        for name, table in tables.items():
            _check_columns(
                table, [*table, *keys, *([grades[name]] if name in grades else [])], name
            )
            if table[keys].isna().any(axis=None):
                raise MolError(f"Some findings of view {name!r} have no case in {listed(keys)}.")
            owners[name] = table[keys].set_index(keys).index
        if ids is None:
            _check_key_types(tables, keys)
            first, *rest = owners.values()
            ids = first.append(rest).unique()
        ids = (
            ids
            if isinstance(ids, pd.Index)
            else pd.Index(list(as_pandas(ids)), name=keys[0] if len(keys) == 1 else None)
        )
        if not ids.is_unique:
            raise MolError(f"The case ids repeat {listed(ids[ids.duplicated()].unique())}.")
        built = {}
        for name, table in tables.items():
            owner = ids.get_indexer(owners[name])
            if (owner < 0).any():
                raise MolError(
                    f"View {name!r} has findings of the cases "
                    f"{listed(owners[name][owner < 0].unique().tolist())}, which are not in ids."
                )
            known = table[grades[name]] if name in grades else None
            features = table.drop(columns=[*keys, *([grades[name]] if name in grades else [])])
            built[name] = sorted_findings(features, owner, known)
        return cls._declared(built, ids, groups, types)

    @classmethod
    def _declared(cls, views: dict[str, Findings], ids: pd.Index, groups: Any, types: Any) -> Cases:
        declared = Declarations(types, {column for view in views.values() for column in view.table})
        views = {name: replace(v, table=declared.split(v.table)) for name, v in views.items()}
        groups = _check_groups(groups, ids)
        return cls(views, ids, groups, declared.types, declared.encoders, declared.pieces)

    @property
    def views(self) -> tuple[str, ...]:
        """The names of the views."""
        return tuple(self._views)

    @property
    def shape(self) -> tuple[int]:
        """(n_cases,), which is what scikit-learn's splitters ask for."""
        return (len(self),)

    def findings(self, view: str) -> pd.DataFrame:
        """A view's features, a row per finding, sorted by case and indexed as in their table."""
        return self._views[view].table

    def case_index(self, view: str) -> np.ndarray:
        """For each row of `findings(view)`, the position of its case."""
        return self._views[view].case

    def finding_grades(self, view: str) -> pd.Series | None:
        """For each row of `findings(view)`, its grade where known; None if the view has none."""
        return self._views[view].grades

    def deciding_pieces(self, view: str) -> np.ndarray | None:
        """For each row of `findings(view)`, its marked piece or None; None if the view has none."""
        return self._views[view].deciding

    def counts(self) -> np.ndarray:
        """Findings per case and view, shape (n_cases, n_views)."""
        return np.column_stack(
            [np.bincount(view.case, minlength=len(self)) for view in self._views.values()]
        )

    def with_finding_grades(self, grades: Mapping[str, Any] | None) -> Cases:
        """The same cases with other known grades of findings. None hides them all."""
        grades = grades or {}
        _check_views(self._views, grades)
        views = {}
        for name, view in self._views.items():
            known = grades.get(name)
            if known is not None:
                if len(known) != len(view.case):
                    raise MolError(f"View {name!r} needs {len(view.case)} grades, one a finding.")
                require_order(known, view.table.index, f"The Series of grades of view {name!r}")
                known = pd.Series(as_pandas(known)).set_axis(view.table.index)
            views[name] = replace(view, grades=known)
        return self._with_views(views)

    def with_deciding_pieces(self, marks: Mapping[str, Sequence[Any]]) -> Cases:
        """The same cases, with the pieces that experts have marked as setting the grade.

        For some views, `marks` has an entry for each row of `findings(view)`. It is None, or a
        mapping with the `column` and the place, as a row of `Assessment.pieces` has them. Training
        takes it that the worst of the pieces which overlap a mark has the grade of their finding,
        if that is known, and else of their case.
        """
        _check_views(self._views, marks)
        views = dict(self._views)
        for name, own in marks.items():
            if len(own) != len(views[name].case):
                n = len(views[name].case)
                raise MolError(f"View {name!r} needs {n} marks or Nones, one a finding.")
            require_order(own, views[name].table.index, f"The Series of marks of view {name!r}")
            checked = (None if mark is None else self._checked_mark(name, mark) for mark in own)
            views[name] = replace(views[name], deciding=np.fromiter(checked, object, len(own)))
        return self._with_views(views)

    def _checked_mark(self, view: str, mark: Any) -> dict[str, Any]:
        column = mark.get("column") if isinstance(mark, Mapping | pd.Series) else None
        if column not in self.pieces or column not in self.findings(view):
            raise MolError(f"A mark must name a column of view {view!r} that has pieces.")
        names = cutter_for(self.pieces[column], self.types[column]).place
        place = pd.to_numeric(pd.Series([mark.get(name) for name in names]), errors="coerce")
        low, high = place.to_numpy(float).reshape(2, -1)
        if not (low < high).all():
            raise MolError(f"A mark in {column!r} needs {listed(names)}, with something between.")
        return {"column": column, **dict(zip(names, place.tolist(), strict=True))}

    def with_extras(self, extras: Mapping[str, pd.Series]) -> Cases:
        """The same cases, with columns that decisions may read and that models do not see.

        Each is indexed by the positions of the cases, and a case may have any number of values.
        """
        cases = copy(self)
        cases.extras = {name: own.sort_index(kind="stable") for name, own in extras.items()}
        return cases

    def __len__(self) -> int:
        return len(self.ids)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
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
        chosen = np.atleast_1d(np.arange(len(self))[key])
        views = {name: view.take(*gather(view.case, chosen)) for name, view in self._views.items()}
        part = self._like(
            views, self.ids[chosen], None if self.groups is None else self.groups[chosen]
        )
        part.times = None if self.times is None else self.times[chosen]
        for name, values in self.extras.items():
            rows, owners = gather(values.index.to_numpy(), chosen)
            part.extras[name] = values.iloc[rows].set_axis(owners)
        whole, positions = self._origin or (self.ids, None)
        part._origin = whole, chosen if positions is None else positions[chosen]
        return part

    def _with_views(self, views: dict[str, Findings]) -> Cases:
        cases = copy(self)
        cases._views = views
        return cases

    def _like(self, views: dict[str, Findings], ids: pd.Index, groups: np.ndarray | None) -> Cases:
        """Other cases with the same columns."""
        cases = Cases(views, ids, groups, self.types, self.encoders, self.pieces)
        if ids is self.ids:
            cases.extras, cases.times = dict(self.extras), self.times
        return cases

    def _require_order(self, values: Any, name: str) -> None:
        require_order(values, self.ids, name, self._origin)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}: {len(view.case):,}" for name, view in self._views.items())
        return f"<Cases: {len(self):,} cases; findings per view: {sizes}>"


def sorted_findings(table: pd.DataFrame, case: np.ndarray, grades: pd.Series | None) -> Findings:
    most = int(np.bincount(case).max(initial=0))
    check_limit(most, MAX_FINDINGS_PER_CASE, "findings in one case", "Check the case columns.")
    if (case[1:] >= case[:-1]).all():
        return Findings(table, case, grades)
    order = np.argsort(case, kind="stable")
    return Findings(table, case, grades).take(order, case[order])


def require_cases(cases: object, name: str = "cases") -> None:
    if not isinstance(cases, Cases):
        raise MolError(
            f"{name} must be a Cases, not a {type(cases).__name__}. "
            "Build one with Cases.from_wide or Cases.from_findings."
        )


def _blank(table: pd.DataFrame) -> np.ndarray:
    blank = table.isna().to_numpy(dtype=bool, copy=True)
    for place, (_, column) in enumerate(table.items()):
        if column.dtype.kind in "OU":
            cells = column.to_numpy(object, na_value=None)
            blank[:, place] |= np.fromiter(
                (isinstance(c, Sized) and not len(c) for c in cells), bool
            )
    return blank


def _presence(column: pd.Series, filled: np.ndarray) -> np.ndarray:
    if (unsaid := column.isna() & filled).any():
        cases = listed(column.index[unsaid].tolist())
        raise MolError(f"The column {column.name!r} is empty in {cases}, whose features are not.")
    column = column.astype(object)
    if not column.dropna().isin([True, False]).all():
        raise MolError(f"The column {column.name!r} must hold only True and False, or 1 and 0.")
    return column.isin([True]).to_numpy()


def _check_views(views: Mapping[str, Any], mentioned: Iterable[str]) -> None:
    if not views:
        raise MolError("There must be at least one view.")
    check_limit(len(views), MAX_VIEWS, "views", "Put findings of one kind in one view.")
    for name in mentioned:
        if name not in views:
            raise MolError(f"There is no view {name!r}.{did_you_mean(name, views)}")


def _check_columns(table: pd.DataFrame, needed: list[Hashable], view: str) -> None:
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


def _check_key_types(tables: Mapping[str, pd.DataFrame], keys: list[Hashable]) -> None:
    """1 and "1" would be two cases, each graded without the other's findings."""
    for key in keys:
        is_text = {
            name: pd.api.types.infer_dtype(np.asarray(table[key].unique())) == "string"
            for name, table in tables.items()
            if len(table)
        }
        if 0 < len(text := [name for name in is_text if is_text[name]]) < len(is_text):
            raise MolError(
                f"The column {key!r} is text in the views {listed(text)} but not in the others. "
                "Give it one type."
            )


def _check_groups(groups: Any, ids: pd.Index) -> np.ndarray | None:
    if groups is None:
        return None
    values = np.asarray(as_pandas(groups))
    if values.shape != (len(ids),) or pd.isna(values).any():
        raise MolError(f"groups must hold one value for each of the {len(ids)} cases.")
    require_order(groups, ids, "groups")
    return values
