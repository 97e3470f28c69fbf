"""The keys of a spec. docs/spec.md describes each."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from molcore.internal import MAX_COLUMNS, MAX_GRADES, MAX_VIEWS
from molcore_schemas._spec.fields import Character, Lines, Name, Names, Parameters, Section, Values
from molcore_schemas._spec.judging import DecideSpec, RetrainSpec, SplitSpec
from molcore_schemas._spec.notifying import NotifySpec
from molcore_schemas._text import name_key, value_key

USUAL_MISSING = (
    *("NA", "N/A", "N.A.", "#N/A", "#NA", "<NA>", "NaN", "-NaN", "NULL", "None", "nil", "missing"),
    *("\\N", "-", "--", "\u2013", "\u2014", "?", "."),
)


def _names(name: str, path: Path | str) -> bool:
    """Whether `name` is the end of `path`."""
    return Path(path).parts[-len(Path(name).parts) :] == Path(name).parts


class ReadOptions(Section):
    encoding: str = "utf-8"
    separator: Character | None = None
    quote: Character = '"'
    decimal: Literal[".", ","] | None = None
    thousands: Literal[".", ",", " ", "'"] | None = None
    sheet: str | None = None
    skip_lines: Lines | dict[Name, Lines] = []

    @field_validator("separator", mode="before")
    @classmethod
    def _tab(cls, value: Any) -> Any:
        return "\t" if value in ("tab", "\\t") else value

    @field_validator("skip_lines", mode="wrap")
    @classmethod
    def _line_numbers(cls, value: Any, parse: Any) -> Any:
        try:
            return parse(value)
        except ValidationError:
            raise ValueError("must list line numbers, or give such a list for each file") from None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str) -> str:
        try:
            "a".encode(value)
        except LookupError:
            raise ValueError("is not an encoding; try cp1252, latin-1 or utf-16") from None
        return value

    @property
    def _decimal(self) -> str | None:
        """As declared, or as `thousands` implies."""
        return self.decimal or {",": ".", ".": ","}.get(self.thousands or "")

    def _lines_to_skip(self, path: Path | str) -> list[int]:
        if isinstance(self.skip_lines, list):
            return self.skip_lines
        return [n for name, lines in self.skip_lines.items() if _names(name, path) for n in lines]

    @model_validator(mode="after")
    def _marks_differ(self) -> Self:
        if (self.decimal and self.decimal == self.thousands) or self.separator == self.quote:
            raise ValueError("decimal and thousands must differ, as must separator and quote")
        return self


class ColumnSpec(Section):
    type: Literal["number", "category"] | None = None
    min: float | None = None
    max: float | None = None
    values: Values | None = None
    missing: Values | None = None

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, value: Any) -> Any:
        return {"type": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self._bounded and (self.type == "category" or self.values is not None):
            raise ValueError("min and max are for numbers, not categories")
        if self.type == "number" and self.values is not None:
            raise ValueError("values is for categories; numbers take min and max")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self

    @property
    def _bounded(self) -> bool:
        return self.min is not None or self.max is not None

    @property
    def declared_type(self) -> str | None:
        return "number" if self._bounded else "category" if self.values else self.type


class ViewSpec(Section):
    features: Annotated[Names, Field(max_length=MAX_COLUMNS)] = []
    data: Names = []
    grade: Name | None = None
    present: Name | None = None
    absent: Values | None = None
    base: str | None = None
    read: ReadOptions | None = None


class ModelSpec(Section):
    method: str = "joint"
    base: str | dict[str, str] | None = None
    loss: str = "mae"
    params: Parameters = {}
    tune: bool = True
    sample: Annotated[int, Field(ge=10)] | None = None


class Spec(Section):
    """A validated spec, with an attribute for each key. `load_spec` makes its paths absolute.

    The keys are promised to last. Its other methods and properties serve the flows, and may change.
    """

    name: Annotated[str, Field(pattern=r"^\w[\w .+-]{0,99}$")]
    data: Names = []
    case: Names = []
    group: Name | None = None
    label: Name | None = None
    at_least: Name | None = None
    at_most: Name | None = None
    scale: Annotated[list[Any], Field(min_length=2, max_length=MAX_GRADES)]
    ungraded: Values = []
    views: Annotated[dict[Name, ViewSpec], Field(min_length=1, max_length=MAX_VIEWS)]
    shared: Annotated[Names, Field(max_length=MAX_COLUMNS)] = []
    use_finding_grades: bool = True
    columns: dict[str, ColumnSpec] = {}
    missing: Values = list(USUAL_MISSING)
    where: dict[Name, Values] = {}
    read: ReadOptions = ReadOptions()
    invalid_rows: Literal["fail", "skip"] = "fail"
    worksheets: Names = []
    holdout: Annotated[float, Field(gt=0, lt=1)] = 0.2
    split: SplitSpec | None = None
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    model: ModelSpec = ModelSpec()
    decide: DecideSpec = DecideSpec()
    retrain: RetrainSpec = RetrainSpec()
    notify: NotifySpec | None = None

    @field_validator("scale")
    @classmethod
    def _grades(cls, scale: list[Any]) -> list[Any]:
        if not all(isinstance(grade, str | int | float) and str(grade).strip() for grade in scale):
            raise ValueError("must list plain values, from least to most severe")
        texts = [str(grade).strip() for grade in scale]
        keys = [value_key(text) for text in texts]
        if len(set(keys)) < len(keys):
            raise ValueError("lists a grade twice (letter case and spacing do not count)")
        if all(re.fullmatch(r"-?(0|[1-9][0-9]{0,14})", text) for text in texts):
            return [int(text) for text in texts]
        decimals = all(re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", text) for text in texts)
        return keys if decimals and all(math.isfinite(float(text)) for text in texts) else texts

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if faults := list(self._faults()):
            raise ValueError("; ".join(faults))
        return self

    def _faults(self) -> Any:
        for name, view in self.views.items():
            if not view.data and not self.data:
                yield f"view {name!r} has no table: give it `data`, or give the spec `data`"
            if view.data and not self.case:
                yield f"view {name!r} has its own table, so `case` must name the id columns"
            if not view.features and not (self.shared and (view.present or view.data)):
                yield f"view {name!r} needs `features`, or else `present` and `shared` columns"
            if view.absent is not None and not view.present:
                yield f"view {name!r} has `absent` values but no `present` column"
            if view.read and not view.data:
                yield f"view {name!r} has `read` options but no `data` of its own"
        yield from self._skipping_faults()
        features = {name_key(column) for column in self.feature_names}
        if len(features) < len(self.feature_names):
            yield "one feature is spelt in two ways"
        for column in self._grade_columns:
            if name_key(column) in features:
                yield f"{column!r} holds grades, so it cannot also be a feature"
        used = features | {name_key(c) for c in self._grade_columns}
        for column in self.columns:
            if name_key(column) not in used:
                yield f"`columns` describes {column!r}, which is neither a feature nor a grade"
        for value in self.ungraded:
            if value_key(value) in map(value_key, self.scale):
                yield f"{value!r} is both on the scale and `ungraded`"
        for name in self.model.base if isinstance(self.model.base, dict) else ():
            if name not in self.views:
                yield f"model.base names {name!r}, which is not a view"

    def _skipping_faults(self) -> Any:
        """Lines that were counted in one file would take good rows out of another."""
        views = self.views.values()
        usual = [*self.data, *(path for view in views if not view.read for path in view.data)]
        for read, paths in [(self.read, usual), *((v.read, v.data) for v in views if v.read)]:
            if isinstance(read.skip_lines, dict):
                for name in read.skip_lines:
                    if sum(_names(name, path) for path in set(paths)) != 1:
                        yield f"skip_lines has {name!r}, which must name one of the files it is for"
            elif read.skip_lines and len(set(paths)) > 1:
                example = f"{{{self.short_name(paths[0])}: {read.skip_lines}}}"
                yield f"there are several files, so skip_lines must name them, as in {example}"

    @property
    def _files(self) -> set[str]:
        return {*self.data, *(path for view in self.views.values() for path in view.data)}

    def short_name(self, path: str) -> str:
        """The file's name, with as many folders as tell it from the spec's other files."""
        parts, others = Path(path).parts, self._files - {path}
        endings = (Path(*parts[-n:]).as_posix() for n in range(1, len(parts) + 1))
        return next((e for e in endings if not any(_names(e, other) for other in others)), path)

    @property
    def feature_names(self) -> list[str]:
        own = (column for view in self.views.values() for column in view.features)
        return list(dict.fromkeys([*own, *self.shared]))

    @property
    def _grade_columns(self) -> list[str]:
        graded = [view.grade for view in self.views.values()]
        return [column for column in (self.label, self.at_least, self.at_most, *graded) if column]

    def column_spec(self, name: str) -> ColumnSpec:
        matches = (c for key, c in self.columns.items() if name_key(key) == name_key(name))
        return self.columns.get(name) or next(matches, ColumnSpec())

    def _markers(self, column: str) -> list[str]:
        own = self.column_spec(column).missing
        return self.missing if own is None else own

    def with_paths(self, change: Any) -> Spec:
        """The spec with `change` applied to the path of every file."""
        views = {
            name: view.model_copy(update={"data": [change(path) for path in view.data]})
            for name, view in self.views.items()
        }
        return self.model_copy(update={"data": [change(p) for p in self.data], "views": views})

    def for_other_files(self) -> Spec:
        """The spec without the lines to skip, which were counted in its own files."""

        def plain(read: ReadOptions | None) -> ReadOptions | None:
            return read and read.model_copy(update={"skip_lines": []})

        views = {n: v.model_copy(update={"read": plain(v.read)}) for n, v in self.views.items()}
        return self.model_copy(update={"read": plain(self.read), "views": views})
