"""Says in sentences what the reader does to records before a line of a points table tests them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from molcore.columns import ColumnReader, Convention
from molcore.internal import LOCAL, SECONDS, category_name, spelling_key
from molcore_schemas import Spec
from molcore_schemas.internal import TRACK_RECORD, YES, FileSpec, Reach, ViewSpec


def joined(items: Iterable[object], word: str = "and") -> str:
    """As in: a, b and c."""
    *others, last = map(str, items)
    return f"{', '.join(others)} {word} {last}" if others else last


def either(values: Iterable[object], word: str = "or") -> str:
    """As in: "a", "b" or empty."""
    return joined((f'"{value}"' if value != "" else "empty" for value in values), word)


def finding_of(spec: Spec, name: str, conventions: Mapping[str, Convention]) -> str:
    """What counts as a finding of a view."""
    if name == TRACK_RECORD:
        return "Every case has exactly one such finding."
    view = spec.views[name]
    conditions = _conditions(view, spec)
    whose = "such a case's" if view.earlier else "the case's"
    if view.nested:
        subject = f"Each entry in {whose} list {view.nested} is a finding"
    elif view.data:
        ids = f" with {whose} {joined(spec.case)}"
        subject = f"Each row of {_source(view.data)}{ids} is a finding"
    else:
        subject = f"{whose.capitalize()} own row is one finding"
    if view.earlier:
        thing = joined(spec.timing.of)
        reach = "however old" if view.earlier.lower() == "all" else f"up to {view.earlier} back"
        depth = conventions.get(TRACK_RECORD, {}).get("depth")
        declared = Reach.of(view.earlier)
        if depth and (declared.unit != "case" or depth < declared.amount):
            reach += f", and at most the last {depth}"
        subject = f"Use only the earlier cases of the same {thing}, {reach}. {subject}"
    return f"{subject} if {joined(conditions)}." if conditions else f"{subject}."


def _conditions(view: ViewSpec, spec: Spec) -> list[str]:
    conditions = [f"{column} is {either(values)}" for column, values in view.where.items()]
    own_features = [column for column in view.features if column not in view.from_cases]
    if view.present and view.present == view.grade:
        ungraded = f" or is {either(spec.ungraded)}" if spec.ungraded else ""
        conditions.append(f"{view.present} holds a grade{ungraded}")
    elif view.present and view.absent:
        conditions.append(f"{view.present} is filled in and is not {either(view.absent)}")
    elif view.present and view.absent is not None:
        conditions.append(f"{view.present} is filled in")
    elif view.present:
        conditions.append(f"{view.present} is {either(category_name(str(word)) for word in YES)}")
    elif own_features:
        if view.earlier and view.grade:
            own_features.append(view.grade)
        some = "" if len(own_features) == 1 else "any of "
        conditions.append(f"{some}{joined(own_features, 'or')} is filled in")
    return conditions


def _source(data: list[Any]) -> str:
    """The spec is one `for_storage`, whose files have no folders and no secrets."""
    names = dict.fromkeys(entry if isinstance(entry, str) else "its query" for entry in data)
    return joined(names, "or") if len(names) <= 3 else "its files"


@dataclass(frozen=True)
class Reading:
    """How the columns that matter to a points table are read.

    Attributes
    ----------
    kinds, conventions : each feature's type, and how training's files wrote it.
    named : for each column that a line tests, the categories, tags or words that lines name.
    needed : further columns, of which it only matters whether they are empty.
    """

    spec: Spec
    kinds: Mapping[str, str]
    conventions: Mapping[str, Convention]
    named: Mapping[str, list[str]]
    needed: list[str]

    def sentences(self) -> list[str]:
        """First what holds for all files, and then where single files differ."""
        settings = self.spec.for_file(None)
        general = list(self._of_cells(settings))
        of_files = []
        for name, entry in self.spec.files.items():
            differing = [
                each for each in self._of_cells(settings.overlaid(entry)) if each not in general
            ]
            if differing:
                of_files.append(f"In {name}, this holds instead. {' '.join(differing)}")
        return [*self._of_sources(), *general, *self._of_types(settings), *of_files]

    @cached_property
    def _wanted(self) -> dict[str, list[str]]:
        """The values that the sheet asks about, in lines or in what it says of findings."""
        wanted = defaultdict(list, {column: list(names) for column, names in self.named.items()})
        for where in (self.spec.where, *(view.where for view in self.spec.views.values())):
            for column, values in where.items():
                wanted[column] += values
        return dict(wanted)

    def _of_sources(self) -> Iterator[str]:
        spec = self.spec
        borrowed = [column for view in spec.views.values() for column in view.from_cases]
        of_cases = [name for name in dict.fromkeys([*spec.shared, *borrowed]) if name in self.named]
        if spec.data and any(view.has_table for view in spec.views.values()):
            taken = joined([*of_cases, "any column that a finding's own row lacks"])
            yield f"From the case's row in {_source(spec.data)}, take {taken}."
        for lookup in spec.lookups:
            yield f"Further columns are in {_source(lookup.data)}, by {joined(lookup.key)}."

    def _of_cells(self, settings: FileSpec) -> Iterator[str]:
        """What a file's settings do to its cells, in the order in which it is done."""
        for column in dict.fromkeys([*self._wanted, *self._others]):
            keys = settings.column(column)
            if keys.aliases and column in self._wanted:
                yield f"{column} may also be headed {either(keys.aliases)}."
            if recodings := self._recodings(settings, column):
                yield f"In {column}, first read {'; '.join(recodings)}."
        yield from self._of_empty_cells(settings)
        for column, values in settings.where.items():
            yield f"Leave out every row whose {column} is not {either(values)}."
        for column in self.named:
            if factor := settings.column(column).factor:
                yield f"Multiply {column} by {factor:.12g} before you test it."
        if settings.read.decimal == ",":
            yield "The records have a decimal comma, and this sheet has a decimal point."

    @cached_property
    def _others(self) -> list[str]:
        """The `needed` columns, and those that say whether a row is a finding."""
        columns = list(self.needed)
        for view in self.spec.views.values():
            columns += [view.present] if view.present else view.features
        return columns

    def _reader(self, settings: FileSpec, column: str) -> ColumnReader:
        kind = self.kinds.get(column, "category")
        return settings.reader(column, kind, convention=self.conventions.get(column))

    def _recodings(self, settings: FileSpec, column: str) -> list[str]:
        """The entries of the column's `map` that can change what a line or a finding is.

        A code book may have hundreds. One whose code and meaning no line names changes nothing.
        """
        entries = settings.column(column).map
        reader = self._reader(settings, column)
        wanted = {spelling_key(category_name(name)) for name in self._wanted.get(column, ())}
        patterns = [key for key in entries if len(key) > 2 and key[0] == key[-1] == "/"]
        is_measured = column in self.named and reader.kind.name not in ("category", "tags")
        is_presence = any(column == view.present for view in self.spec.views.values())

        def matters(text: str) -> bool:
            return reader.is_blank(text) or spelling_key(category_name(text)) in wanted

        keys_by_meaning = defaultdict(list)
        for key, meaning in entries.items():
            all_matter = patterns or is_measured or is_presence
            if key not in patterns and (all_matter or matters(key) or matters(meaning)):
                keys_by_meaning[meaning].append(key)
        readings = [f"{either(keys)} as {either([text])}" for text, keys in keys_by_meaning.items()]
        for key in patterns:
            otherwise = "else " if readings else ""
            readings.append(f"{otherwise}what matches {key} as {either([entries[key]])}")
        return readings

    def _of_empty_cells(self, settings: FileSpec) -> Iterator[str]:
        columns_by_markers = defaultdict(list)
        for column in dict.fromkeys([*self.named, *self._others]):
            reader = self._reader(settings, column)
            markers = tuple(filter(reader.is_blank, filter(None, reader.markers)))
            columns_by_markers[markers].append(column)
        commonest_first = sorted(columns_by_markers.items(), key=lambda item: -len(item[1]))
        for place, (markers, columns) in enumerate(commonest_first):
            subject = f"But a cell of {joined(columns, 'or')}" if place else "A cell"
            only = " only" if place or not markers else ""
            others = f", or if it is {either(markers)}" if markers else ""
            yield f"{subject} is empty{only} if it is blank{others}."

    def _of_types(self, settings: FileSpec) -> Iterator[str]:
        """How the tested columns are written."""
        yield (
            "In a name or a code, ignore letter case, spacing, leading zeros and punctuation, but "
            "not a sign or a mark in a number: A+ is not A-, and 1.5 is not 15."
        )
        for column in self.named:
            kind = self.kinds.get(column)
            convention = self.conventions.get(column, {})
            if kind == "category" and self.spec.accepts("spelling-conflict", column):
                yield f"But in {column}, names that are spelt differently are different."
            elif kind == "text" and self.named[column]:
                yield f'{column} "has" a word if that whole word stands in it, in any letter case.'
            elif kind == "tags" and self.named[column]:
                mark = settings.column(column).separator or convention.get("separator", ";")
                yield f'{column} is a list, with "{mark}" between its items. It "has" each of them.'
            elif kind == "time":
                zone = settings.read.zone or convention.get("zone")
                clock = f", in the zone {zone}" if zone and zone != LOCAL else ""
                yield f"{column} is on a 24-hour clock{clock}, on which 12:15 am is 00:15."
            elif convention.get("unit") == "%":
                yield f"{column} is tested as a share of 1: 12% is 0.12."
            elif unit := convention.get("unit"):
                measure = "a duration in seconds" if unit == SECONDS else f"an amount in {unit}"
                yield f"{column} is tested as {measure}."
