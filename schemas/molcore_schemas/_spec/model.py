"""The keys of a spec. docs/spec.md describes each."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from molcore import MolError
from molcore.errors import did_you_mean
from molcore.internal import USUAL_MISSING
from molcore.limits import MAX_COLUMNS, MAX_GRADES, MAX_VIEWS
from molcore_schemas._fields import Name, Names, Parameters, Section, Values
from molcore_schemas._paths import expand, names, short_names
from molcore_schemas._problems import ACCEPTABLE, MEANINGS
from molcore_schemas._reading.options import WITH_SECRETS, Data, Query, ReadOptions
from molcore_schemas._spec.columns import ColumnSpec, FileSpec, described
from molcore_schemas._spec.consistency import faults, used_columns
from molcore_schemas._spec.sections import (
    TRACK_RECORD,
    DecideSpec,
    Earlier,
    HistorySpec,
    NotifySpec,
    RetrainSpec,
    SplitSpec,
)
from molcore_schemas._text import name_key, value_key


class ViewSpec(Section):
    features: Annotated[Names, Field(max_length=MAX_COLUMNS)] = []
    from_cases: Names = []
    data: Data = []
    where: dict[Name, Values] = {}
    grade: Name | None = None
    present: Name | None = None
    absent: Values | None = None
    earlier: Earlier | None = None
    base: str | None = None
    read: ReadOptions | None = None


class ModelSpec(Section):
    method: str = "joint"
    base: str | dict[str, str] | None = None
    loss: str = "mae"
    params: Parameters = {}
    tune: bool = True
    sample: Annotated[int, Field(ge=10)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _lines(cls, keys: Any) -> Any:
        """`lines` is short for that parameter of the method."""
        if isinstance(keys, dict) and "lines" in keys and isinstance(keys.get("params", {}), dict):
            keys = {**keys, "params": keys.get("params", {}) | {"lines": keys["lines"]}}
            del keys["lines"]
        return keys


class ReportSpec(Section):
    records: bool = False


class Spec(Section):
    """A validated spec, with an attribute for each key. `load_spec` makes its paths absolute.

    The keys are promised to last. Its other methods and properties serve the flows, and may change.
    """

    name: Annotated[str, Field(pattern=r"^\w[\w .+-]{0,99}$")]
    data: Data = []
    case: Names = []
    ids: Literal["per-file", "across-files"] | None = None
    repeats: Literal["drop", "keep"] | None = None
    group: Name | None = None
    label: Name | None = None
    at_least: Name | None = None
    at_most: Name | None = None
    scale: Annotated[list[Any], Field(min_length=2, max_length=MAX_GRADES)]
    ungraded: Values = []
    no_findings: Literal["lowest"] | None = None
    views: Annotated[dict[Name, ViewSpec], Field(min_length=1, max_length=MAX_VIEWS)]
    shared: Annotated[Names, Field(max_length=MAX_COLUMNS)] = []
    history: HistorySpec | None = None
    use_finding_grades: bool = True
    columns: dict[str, ColumnSpec] = {}
    missing: Values = list(USUAL_MISSING)
    where: dict[Name, Values] = {}
    read: ReadOptions = ReadOptions()
    files: dict[Name, FileSpec] = {}
    invalid_rows: Literal["fail", "skip"] = "fail"
    accept: Values = []
    worksheets: Names = []
    answers: Name | None = None
    holdout: Annotated[float, Field(gt=0, lt=1)] = 0.2
    split: SplitSpec | None = None
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    model: ModelSpec = ModelSpec()
    refit: bool = True
    decide: DecideSpec = DecideSpec()
    retrain: RetrainSpec = RetrainSpec()
    report: ReportSpec = ReportSpec()
    notify: NotifySpec | None = None
    # The file that `load_spec` read. It is no key, and a stored spec has none.
    path: Annotated[SkipJsonSchema[str | None], Field(exclude=True, repr=False)] = None
    # In a spec that reads other files, the one whose records are their history. No key either.
    recorded_by: Annotated[SkipJsonSchema[Any], Field(exclude=True, repr=False)] = None

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_forecasts(cls, keys: Any) -> Any:
        """A forecast from earlier grades needs no view of the user's. And where a case has no
        finding of its own, nothing says that one finding sets its grade, so `blend` is used."""
        if not isinstance(keys, dict) or not keys.get("history"):
            return keys
        views, model = keys.get("views"), keys.get("model") or {}
        if "views" not in keys:
            return keys | {"views": {TRACK_RECORD: {}}}
        if not (isinstance(views, dict) and isinstance(model, dict)):
            return keys
        only_past = all(isinstance(own, dict) and own.get("earlier") for own in views.values())
        return keys | {"model": {"method": "blend"} | model} if only_past else keys

    @field_validator("accept")
    @classmethod
    def _known_codes(cls, entries: list[str]) -> list[str]:
        for code in (entry.partition(":")[0].strip() for entry in entries):
            if code not in ACCEPTABLE:
                why = "cannot be accepted" if code in MEANINGS else "is not a code"
                hint = did_you_mean(code, ACCEPTABLE) or f" These can: {', '.join(ACCEPTABLE)}"
                raise ValueError(f"{code!r} {why}.{hint}")
        return list(dict.fromkeys(entries))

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
        if found := list(faults(self)):
            raise ValueError("; ".join(found))
        return self

    def accepts(self, code: str, column: str | None = None) -> bool:
        """Whether `accept` lists the code, alone or with this column."""
        return any(
            own.strip() == code and name_key(name) in ("", name_key(column or ""))
            for own, _, name in (entry.partition(":") for entry in self.accept)
        )

    def replace(self, **changes: Any) -> Self:
        """What `columns` and `files` say of a column goes when the column loses its role."""
        spec = self.model_copy(update=dict.fromkeys(k for k, v in changes.items() if v is None))
        spec = spec.model_copy(update={k: v for k, v in changes.items() if v == []})
        gone = used_columns(self) - used_columns(spec)

        def kept(columns: dict[str, ColumnSpec]) -> dict[str, ColumnSpec]:
            return {name: own for name, own in columns.items() if name_key(name) not in gone}

        files = {name: own.replace(columns=kept(own.columns)) for name, own in self.files.items()}
        pruned = {"columns": kept(self.columns), "files": files} if gone else {}
        return super().replace(**pruned | changes)

    @property
    def feature_names(self) -> list[str]:
        own = (column for view in self.views.values() for column in view.features)
        return list(dict.fromkeys([*own, *self.shared]))

    @property
    def features_known_before(self) -> list[str]:
        """Those that are read of a case itself, and not only of the cases before it."""
        own = (
            column for view in self.views.values() if not view.earlier for column in view.features
        )
        return list(dict.fromkeys([*own, *self.shared]))

    @property
    def model_views(self) -> dict[str, ViewSpec]:
        """The views, with the one that `history` adds."""
        return self.views | ({TRACK_RECORD: ViewSpec()} if self.history else {})

    @property
    def earlier_views(self) -> list[str]:
        return [name for name, view in self.views.items() if view.earlier]

    @property
    def timing(self) -> HistorySpec:
        """`history`, for what cannot do without it."""
        if self.history is None:
            raise MolError(
                "A forecast needs the key `history`, as in history: {of: restaurant, at: date}. "
                "Add it to the spec, and train again.",
                code="no-history",
            )
        return self.history

    @property
    def time_split(self) -> SplitSpec | None:
        """`split`. Under `history`, the latest cases are held out even without it."""
        if self.split or not self.history:
            return self.split
        return SplitSpec(column=self.history.at, latest=self.holdout)

    def without_history(self) -> Spec:
        """The spec that grades each case by its own findings, as an expert does."""
        if not self.history:
            return self
        if TRACK_RECORD in self.views:
            raise MolError("This spec has no findings, so there is nothing for an expert to grade.")
        views = {name: view.replace(earlier=None) for name, view in self.views.items()}
        return self.replace(history=None, views=views, group=None, split=self.time_split)

    @property
    def _grade_columns(self) -> list[str]:  # HANDOVER
        return self.grade_columns

    @property
    def grade_columns(self) -> list[str]:
        graded = [view.grade for view in self.views.values()]
        return [column for column in (self.label, self.at_least, self.at_most, *graded) if column]

    def column_spec(self, name: str) -> ColumnSpec:
        return described(self.columns, name)

    @property
    def aliases(self) -> dict[str, list[str]]:
        """The other headers of the columns that have any."""
        return {name: column.aliases for name, column in self.columns.items() if column.aliases}

    @property
    def listed_files(self) -> list[str]:
        """The paths and globs under every `data`."""
        entries = [*self.data, *(entry for view in self.views.values() for entry in view.data)]
        return list(dict.fromkeys(entry for entry in entries if isinstance(entry, str)))

    def paths(self) -> list[str]:
        """The data files, with each glob replaced by what it matches now."""
        return list(dict.fromkeys(path for entry in self.listed_files for path in expand(entry)))

    def short_name(self, path: str) -> str:
        """The file's name, with as many folders as tell it from the spec's other files."""
        return short_names({*self.listed_files, path})[path]

    def for_file(self, view: str | None, path: str = "") -> FileSpec:
        """How a view's table, or that of the cases, is read: with what `files` says of `path`."""
        read = (self.views[view].read if view else None) or self.read
        settings = FileSpec(read=read, columns=self.columns, missing=self.missing, where=self.where)
        for name, own in self.files.items():
            settings = settings.overlaid(own) if path and names(name, path) else settings
        return settings

    def with_paths(self, change: Callable[[str], str]) -> Spec:
        """The spec with `change` applied to the path of every file, and each query's folder."""

        def changed(data: list[str | Query]) -> list[str | Query]:
            found = (
                change(e) if isinstance(e, str) else e.replace(folder=change(e.folder))
                for e in data
            )
            return list(dict.fromkeys(found))

        views = {name: view.replace(data=changed(view.data)) for name, view in self.views.items()}
        return self.replace(data=changed(self.data), views=views)

    def for_other_files(self, files: Mapping[str | None, Sequence[str]] | None = None) -> Spec:
        """The spec without what belongs to its own files: lines to skip, and experts' answers.

        `files` take their place, by view and under None for the table of cases.
        """

        def plain(read: ReadOptions | None) -> ReadOptions | None:
            return read and read.replace(skip_lines=[])

        def data(view: str | None, own: list[str | Query]) -> Sequence[str | Query]:
            return own if files is None else files.get(view, [])

        views = {
            name: view.replace(read=plain(view.read), data=data(name, view.data))
            for name, view in self.views.items()
        }
        return self.replace(
            data=data(None, self.data), views=views, read=plain(self.read), answers=None, path=None
        )

    def for_storage(self) -> Spec:
        """The spec that a model keeps: nothing in it is secret or belongs to one machine."""
        short = short_names(self.listed_files)
        spec = self.for_other_files().with_paths(lambda path: short.get(path, "."))
        return Spec.model_validate(spec.model_dump(exclude={"worksheets"}, by_alias=True))

    def json_with_secrets(self) -> str:
        """For a worker that must read the data. Every other dump hides a database's password."""
        keys = self.model_dump(mode="json", context=WITH_SECRETS, by_alias=True)
        return json.dumps(keys | {"path": self.path})
