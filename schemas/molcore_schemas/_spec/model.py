"""The keys of a spec. docs/spec.md describes each."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from molcore import MolError
from molcore.columns import type_named
from molcore.errors import did_you_mean, without_secrets
from molcore.internal import USUAL_MISSING, name_key, value_key
from molcore.limits import MAX_COLUMNS, MAX_GRADES, MAX_VIEWS
from molcore_schemas._fields import DUMPED_IF_SET, Name, Names, Parameters, Section, Values, as_list
from molcore_schemas._paths import expand, names, short_names, unsigned
from molcore_schemas._problems import ACCEPTABLE, MEANINGS
from molcore_schemas._reading.options import WITH_SECRETS, Data, Query, ReadOptions
from molcore_schemas._spec.columns import ColumnSpec, FileSpec, aliases_in, described
from molcore_schemas._spec.contradictions import column_names, faults, used_columns
from molcore_schemas._spec.sections import (
    TRACK_RECORD,
    DecideSpec,
    Earlier,
    HistorySpec,
    NotifySpec,
    RetrainSpec,
    SplitSpec,
)

_WHOLE_NUMBER = r"-?(0|[1-9][0-9]{0,14})"
_DECIMAL = r"-?(0|[1-9][0-9]*)(\.[0-9]+)?"


class ViewSpec(Section):
    """An entry of `views`: one kind of finding."""

    features: Annotated[Names, Field(max_length=MAX_COLUMNS)] = []
    from_cases: Names = []
    data: Data = []
    nested: Annotated[Name | None, DUMPED_IF_SET] = None
    where: dict[Name, Values] = {}
    grade: Name | None = None
    present: Name | None = None
    absent: Values | None = None
    earlier: Earlier | None = None
    base: str | None = None
    read: ReadOptions | None = None

    @property
    def has_table(self) -> bool:
        """Whether its findings have rows of their own, and are not in those of the cases."""
        return bool(self.data or self.nested)


class LookupSpec(Section):
    """An entry of `lookups`: a table that adds columns by a key."""

    data: Annotated[Data, Field(min_length=1)]
    key: Annotated[Names, Field(min_length=1)]
    read: ReadOptions | None = None


class ModelSpec(Section):
    """The key `model`: what is fitted."""

    method: str = "joint"
    base: str | dict[str, str] | None = None
    loss: str = "mae"
    context: Annotated[bool, DUMPED_IF_SET] = False
    params: Parameters = {}
    tune: bool = True
    sample: Annotated[int, Field(ge=10)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _lines(cls, keys: object) -> object:
        """`lines` is short for that parameter of the method."""
        if not isinstance(keys, dict) or "lines" not in keys:
            return keys
        params = keys.get("params", {})
        if not isinstance(params, dict):
            return keys
        others = {key: value for key, value in keys.items() if key != "lines"}
        return others | {"params": params | {"lines": keys["lines"]}}


class ReportSpec(Section):
    """The key `report`."""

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
    lookups: Annotated[list[LookupSpec], BeforeValidator(as_list), DUMPED_IF_SET] = []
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
    # The entries of `accept` that an option has added, for one run. No key either.
    accepted_once: Annotated[SkipJsonSchema[list[str]], Field(exclude=True, repr=False)] = []
    # In a spec that reads other files, the one whose records are their history. No key either.
    recorded_by: Annotated[SkipJsonSchema[Any], Field(exclude=True, repr=False)] = None

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_forecasts(cls, keys: object) -> object:
        """Fill in what `history` implies.

        A forecast from earlier grades needs no view of the user's. And where a case has no finding
        of its own, nothing says that one finding sets its grade, so `blend` is used.
        """
        if not isinstance(keys, dict) or not keys.get("history"):
            return keys
        if "views" not in keys:
            return keys | {"views": {TRACK_RECORD: {}}}
        views = keys["views"]
        model = keys.get("model") or {}
        if not (isinstance(views, dict) and isinstance(model, dict)):
            return keys
        if all(isinstance(view, dict) and view.get("earlier") for view in views.values()):
            return keys | {"model": {"method": "blend"} | model}
        return keys

    @field_validator("accept")
    @classmethod
    def _known_codes(cls, entries: list[str]) -> list[str]:
        for entry in entries:
            code = entry.partition(":")[0].strip()
            if code not in ACCEPTABLE:
                why = "cannot be accepted" if code in MEANINGS else "is not a code"
                hint = did_you_mean(code, ACCEPTABLE) or f" These can: {', '.join(ACCEPTABLE)}"
                raise ValueError(f"{code!r} {why}.{hint}")
        return list(dict.fromkeys(entries))

    @field_validator("scale")
    @classmethod
    def _grades(cls, scale: list[object]) -> Sequence[object]:
        """The grades as whole numbers or as decimals if all are such, and otherwise as texts."""
        if not all(isinstance(grade, str | int | float) and str(grade).strip() for grade in scale):
            raise ValueError("must list plain values, from least to most severe")
        texts = [str(grade).strip() for grade in scale]
        if len(set(map(value_key, texts))) < len(texts):
            raise ValueError("lists a grade twice (letter case and spacing do not count)")
        if all(re.fullmatch(_WHOLE_NUMBER, text) for text in texts):
            return [int(text) for text in texts]
        if all(re.fullmatch(_DECIMAL, text) and math.isfinite(float(text)) for text in texts):
            return [float(text) for text in texts]
        return texts

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if found := list(faults(self)):
            raise ValueError("; ".join(found))
        return self

    @model_validator(mode="after")
    def _tested_table_is_served(self) -> Self:
        """A points table is not refitted unless the spec says so, or holds out the latest cases.

        A refit finds other lines, so no figure of the report would be about the table in use.
        """
        is_given = "refit" in self.model_fields_set
        if self.model.method == "points" and not (is_given or self.split or self.history):
            vars(self)["refit"] = False  # not as a given key, which another method would inherit
        return self

    def accepts(self, code: str, column: str | None = None) -> bool:
        """Whether `accept` lists the code, alone or with this column."""
        for entry in self.accept:
            accepted, _, name = entry.partition(":")
            if accepted.strip() == code and name_key(name) in ("", name_key(column or "")):
                return True
        return False

    def also_accepting(self, entries: Iterable[str]) -> Self:
        """The spec with further entries under `accept`, which hold for one run alone."""
        added = [entry for entry in entries if entry not in self.accept]
        if not added:
            return self
        return self.replace(accept=[*self.accept, *added], accepted_once=added)

    @property
    def lasting_accept(self) -> list[str]:
        """The entries of `accept` that the spec's file has, and that a model keeps."""
        return [entry for entry in self.accept if entry not in self.accepted_once]

    def replace(self, **changes: object) -> Self:
        """A checked copy with other values for some keys.

        What `columns` and `files` say of a column goes when the column loses its role.
        """
        emptied = {key: value for key, value in changes.items() if value is None or value == []}
        gone = used_columns(self) - used_columns(self.model_copy(update=emptied))
        if not gone:
            return super().replace(**changes)

        def kept(columns: dict[str, ColumnSpec]) -> dict[str, ColumnSpec]:
            return {name: keys for name, keys in columns.items() if name_key(name) not in gone}

        files = {
            name: file.replace(columns=kept(file.columns)) for name, file in self.files.items()
        }
        return super().replace(**{"columns": kept(self.columns), "files": files, **changes})

    @property
    def feature_names(self) -> list[str]:
        return self._features_of(self.views.values())

    @property
    def features_known_before(self) -> list[str]:
        """The features that are read of a case itself, and not only of the cases before it."""
        return self._features_of(view for view in self.views.values() if not view.earlier)

    def _features_of(self, views: Iterable[ViewSpec]) -> list[str]:
        features = [column for view in views for column in view.features]
        return list(dict.fromkeys([*features, *self.shared]))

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
    def grade_columns(self) -> list[str]:
        """The columns that hold grades of cases or of findings."""
        graded = [view.grade for view in self.views.values()]
        return [column for column in (self.label, self.at_least, self.at_most, *graded) if column]

    def column_spec(self, name: str) -> ColumnSpec:
        return described(self.columns, name)

    @property
    def directions(self) -> dict[str, str]:
        """The `direction` of each feature that has one, and of what `history` sums it up in."""
        declared = {name: self.column_spec(name).direction for name in self.feature_names}
        directions: dict[str, str] = {name: word for name, word in declared.items() if word}
        for view in self.earlier_views:
            for column in self.views[view].features:
                if declared[column] in ("up", "down"):
                    summaries = self.summary_names(view, column)
                    directions |= dict.fromkeys(summaries, directions[column])
        return directions

    def summary_names(self, view: str, column: str) -> tuple[str, str]:
        """The features that sum up a number of an `earlier` view: last time, and on average."""
        views = (self.recorded_by or self).views
        before = self.earlier_views[: self.earlier_views.index(view)]
        counted = [name for name in (*before, view) if views[name].has_table or views[name].present]
        taken = [feature for name in before for feature in views[name].features]
        taken += [f"{name} count" for name in counted]
        label = f"{view} {column}" if column in taken else column
        return f"{label} last time", f"mean {label}"

    @property
    def lookup_keys(self) -> list[str]:
        return [column for lookup in self.lookups for column in lookup.key]

    def view_filter(self, view: str | None) -> dict[str, list[str]]:
        """The `where` by which a view picks its rows. The table of cases (None) has none."""
        return self.views[view].where if view else {}

    @property
    def list_columns(self) -> list[str]:
        """The columns that are declared to hold several values in a cell."""
        kinds = {name: self.column_spec(name).declared_type for name in column_names(self)}
        return [name for name, kind in kinds.items() if kind and type_named(kind).takes_lists]

    @property
    def aliases(self) -> dict[str, list[str]]:
        """The other headers of the columns that have any."""
        return aliases_in(self.columns)

    @property
    def entries(self) -> list[str | Query]:
        """All that stands under any `data`."""
        sections: list[Spec | ViewSpec | LookupSpec] = [self, *self.views.values(), *self.lookups]
        return [entry for section in sections for entry in section.data]

    @property
    def listed_files(self) -> list[str]:
        """The paths and globs under every `data`."""
        return list(dict.fromkeys(entry for entry in self.entries if isinstance(entry, str)))

    def paths(self) -> list[str]:
        """The data files, with each glob replaced by what it matches now."""
        return list(dict.fromkeys(path for entry in self.listed_files for path in expand(entry)))

    def short_name(self, path: str) -> str:
        """The file's name, with as many folders as tell it from the spec's other files."""
        return short_names({*self.listed_files, path})[path]

    def for_file(self, view: str | None, path: str = "") -> FileSpec:
        """How a view's table, or that of the cases, is read: with what `files` says of `path`."""
        read = (self.views[view].read if view else None) or self.read
        if view and self.views[view].nested:  # `where` picks records, whatever their findings have
            return self._settings(read, {}, path).model_copy(update={"where": {}})
        return self._settings(read, self.where, path)

    def for_lookup(self, lookup: LookupSpec, path: str) -> FileSpec:
        """How a lookup's file is read. `where` is for the rows that it is joined to."""
        return self._settings(lookup.read or self.read.replace(skip_lines=[]), {}, path)

    def _settings(self, read: ReadOptions, where: dict[str, list[str]], path: str) -> FileSpec:
        settings = FileSpec(read=read, columns=self.columns, missing=self.missing, where=where)
        for name, entry in self.files.items():
            if path and names(name, path):
                settings = settings.overlaid(entry)
        return settings

    def with_paths(self, change: Callable[[str], str]) -> Spec:
        """The spec with `change` applied to the path of every file, and each query's folder."""

        def moved(entry: str | Query) -> str | Query:
            if isinstance(entry, str):
                return change(entry)
            return entry.replace(folder=change(entry.folder))

        def changed(data: list[str | Query]) -> list[str | Query]:
            return list(dict.fromkeys(map(moved, data)))

        views = {name: view.replace(data=changed(view.data)) for name, view in self.views.items()}
        lookups = [lookup.replace(data=changed(lookup.data)) for lookup in self.lookups]
        return self.replace(data=changed(self.data), views=views, lookups=lookups)

    def for_other_files(self, files: Mapping[str | None, Sequence[str]] | None = None) -> Spec:
        """The spec without what belongs to its own files: lines to skip, and experts' answers.

        `files` take their place, by view and under None for the table of cases.
        """

        def plain(read: ReadOptions | None) -> ReadOptions | None:
            return None if read is None else read.replace(skip_lines=[])

        def data(view: str | None, listed: list[str | Query]) -> Sequence[str | Query]:
            return listed if files is None else files.get(view, [])

        views = {
            name: view.replace(read=plain(view.read), data=data(name, view.data))
            for name, view in self.views.items()
        }
        return self.replace(
            data=data(None, self.data), views=views, read=plain(self.read), answers=None, path=None
        )

    def for_storage(self) -> Spec:
        """The spec that a model keeps: nothing in it is secret or belongs to one machine."""
        return self.for_other_files().replace(worksheets=[]).for_sharing()

    def for_sharing(self) -> Spec:
        """The spec with no secret, and with its files' names in place of their paths."""
        short = short_names(self.listed_files)
        keys = self.with_paths(lambda path: short.get(path, ".")).model_dump(by_alias=True)
        files = {without_secrets(unsigned(name)): file for name, file in keys["files"].items()}
        sheets = list(short_names(self.worksheets).values())
        answers = self.answers and PurePath(self.answers).name
        return Spec.model_validate(
            keys | {"files": files, "worksheets": sheets, "answers": answers}
        )

    @property
    def sources(self) -> set[str]:
        """What tells each file, glob and query from any other, and outlasts a new secret."""
        return {unsigned(each) if isinstance(each, str) else each.source for each in self.entries}

    def json_with_secrets(self) -> str:
        """The spec for a worker that must read the data. Every other dump hides passwords."""
        keys = self.model_dump(mode="json", context=WITH_SECRETS, by_alias=True)
        return json.dumps(keys | {"path": self.path})
