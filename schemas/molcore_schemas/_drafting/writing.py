"""Writes the guesses out as a commented spec."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from molcore.errors import listed
from molcore.internal import name_key, value_key
from molcore_schemas._drafting.files import Unread
from molcore_schemas._drafting.guesses import GIVE_THE_SCALE, GuessedView, Guesses
from molcore_schemas._drafting.reading import write_reading
from molcore_schemas._drafting.survey import Survey, SurveyedColumn
from molcore_schemas._drafting.text import Draft, Mark, Setting
from molcore_schemas._drafting.timing import returning_thing, time_column
from molcore_schemas._fields import yaml_text
from molcore_schemas._paths import entry_of, expand, is_address

MANY_FEATURES = 50
# A flag's threshold is set on the severe cases, so it needs many, from many groups.
FEWEST_SEVERE = 100
FEWEST_GROUPS = 50
_LEFT_OUT = {
    "leak": "may leak the label",
    "id": "look like ids",
    "lacking": "are not in every file",
}


class SpecWriter:
    """Writes a spec that is to be saved in `folder`.

    Parameters
    ----------
    told : the keys that the user gave, and that are therefore no guess.
    settings : by their keys. The key "grade" stands for leaving out the grades of findings.

    Attributes
    ----------
    draft : what it has written.
    """

    def __init__(
        self,
        guesses: Guesses,
        folder: Path,
        told: set[str],
        settings: Mapping[str, Setting],
        unread: Unread,
    ) -> None:
        self._guesses = guesses
        self._folder = folder
        self._told = told
        self._settings = settings
        self._unread = unread
        tables = [guesses.table_of_cases, *(view.table for view in guesses.views.values())]
        tables += [lookup.table for lookup in guesses.lookups]
        self._tables = list(dict.fromkeys(filter(None, tables)))
        main = guesses.main_table
        self._when = time_column(main, guesses.case, main is guesses.table_of_cases)
        keys = guesses.keys_of_things
        self._thing = returning_thing(main, guesses.case, keys, self._when) if self._when else None
        self._features: dict[str, SurveyedColumn] = {}  # by `name_key`, as they are written
        self.draft = Draft()
        self._add = self.draft.add

        self._write_cases()
        self._write_lookups()
        self._write_label_and_scale()
        self._write_ungraded()
        self._write_views()
        self._write_columns()
        self._write_reading()
        self._write_split()
        self._write_flag()
        self._write_left_out()

    def _add_unless_told(self, key: str, value: object, note: str) -> None:
        """Add a line that is a guess unless the user gave it."""
        if key in self._told:
            self._add(key, value)
        else:
            self._add(key, value, Mark.GUESS, note)

    def _write_cases(self) -> None:
        guesses = self._guesses
        self._add("name", self._name())
        if guesses.table_of_cases:
            self._add("data", self._data(guesses.table_of_cases))
        if guesses.where:
            note = "the other rows only repeat these rows' ids"
            self._add("where", guesses.where, Mark.GUESS, note)
        elif where := guesses.optional_filter():
            note = "only rows with other values repeat an id; keep these, if they are the cases"
            self._add("where", where, Mark.OPTIONAL, note)
        if guesses.case:
            self._add_unless_told("case", guesses.case, "rows that share this are one case")
        if guesses.group:
            note = "cases that share it stay on one side of a split"
            self._add("group", guesses.group, Mark.GUESS, note)
        if self._thing and self._when:
            note = (
                f"each {self._thing} comes back, so its next grade can be forecast; set "
                "`earlier` too, and keep under `shared` only what is known beforehand"
            )
            self._add("history", {"of": self._thing, "at": self._when.name}, Mark.OPTIONAL, note)
        for key, value, note, mark in self._settings.values():
            if key != "grade":
                self._add(key, value, mark, note)

    def _write_lookups(self) -> None:
        if self._guesses.lookups:
            note = "these add columns by a key; if one lists the cases, draft again with --case KEY"
            self._add("lookups", None, Mark.GUESS, note)
        for lookup in self._guesses.lookups:
            self.draft.lines.append(
                f"  - {yaml_text({'data': self._data(lookup.table), 'key': lookup.key})}"
            )

    def _name(self) -> str:
        """The spec's name: that of its first file, or of the folder if no one file stands out."""
        files = self._tables[0].files
        folder = files[0].path.absolute().parent.name
        name = files[0].name
        if len(self._guesses.surveys) > 1 and not self._guesses.table_of_cases:
            name = folder
        elif len(files) > 1:
            name = re.sub(r"\d+", "", name).strip("_-. ") or folder
        return re.sub(r"[^\w.+-]+", "-", name).strip(".+-_")[:100] or "cases"

    def _data(self, table: Survey) -> str | list[str]:
        """The table's files: a glob if one matches just these, so that next year's is read too."""
        given = [*(file.path for file in table.files), *self._unread.by_table.get(table, [])]
        if any(is_address(str(path)) for path in given):
            addresses = [entry_of(path.absolute()) for path in given]
            return addresses if len(given) > 1 else addresses[0]
        paths = [path.absolute() for path in given]
        written = [
            path.relative_to(self._folder) if path.is_relative_to(self._folder) else path
            for path in paths
        ]
        if len(written) == 1:
            return str(written[0])
        for digits in (r"(?<=19|20)\d\d[\d_-]*(?<=\d)", r"\d+"):  # dates, or else any
            glob, *others = {path.with_name(re.sub(digits, "*", path.name)) for path in written}
            if not others and set(expand(str(self._folder / glob))) == set(map(str, paths)):
                return str(glob)
        return list(map(str, written))

    def _write_label_and_scale(self) -> None:
        guesses = self._guesses
        if guesses.label:
            note = "the case's grade"
            if guesses.rivals:
                note += f"; it could also be {listed(guesses.rivals, 3)}"
            self._add_unless_told("label", guesses.label.name, note)
        if guesses.doubted_label:
            with_scale = "" if guesses.ordered_by == "user" else f", and {GIVE_THE_SCALE}"
            self.draft.warnings.append(
                f"Little says that {guesses.doubted_label!r} holds the grades. If no case is "
                f"graded yet, draft again with --no-label{with_scale}."
            )
        if guesses.ordered_by == "user":
            self._add("scale", guesses.scale)
        elif guesses.ordered_by:
            self._add("scale", guesses.scale, Mark.GUESS, "must run from least to most severe")
            self.draft.warnings.append(
                f"The order of the grades is a guess: {yaml_text(guesses.scale)}, least severe "
                f"first. If {guesses.scale[0]} is the worst, reverse it."
            )
        else:
            note = "the order cannot be guessed; put the least severe first, and uncomment"
            self._add("scale", guesses.scale, Mark.FILL_IN, note)

    def _write_ungraded(self) -> None:
        guesses = self._guesses
        on_scale = set(map(value_key, guesses.scale))
        parts = [view.grade for view in guesses.views.values() if view.part and view.grade]
        others = [column for column in guesses.grade_columns if column not in parts]
        values = {value for column in others for value in column.counts.index}
        values -= set(guesses.slips)
        ungraded = sorted(value for value in values if value_key(value) not in on_scale)
        if ungraded:
            self.draft.warnings.append(f"The grades {listed(ungraded)} are taken to mean ungraded.")
        # Where parts are graded, an empty marker would be taken for a part that is not there.
        ungraded += sorted({marker for column in parts for marker in column.markers})
        if ungraded:
            self._add("ungraded", ungraded, Mark.GUESS, "these mean that there is no grade yet")

    def _write_views(self) -> None:
        guesses = self._guesses
        self._add("views", None, Mark.GUESS, guesses.basis)
        for name, view in guesses.views.items():
            self._add(name, depth=1)
            if view.table and view.table.nested:
                self._add("nested", view.table.nested.field, depth=2)
            elif view.table:
                self._add("data", self._data(view.table), depth=2)
            if view.features:
                self._add("features", self._as_features(view.features), depth=2)
            if view.grade:
                self._write_grade(view.grade, view.part)
            if self._thing:
                self._write_earlier(view)
        if guesses.shared:
            note = "these describe the whole case, so every view sees them"
            self._add("shared", None, Mark.GUESS, note)
            self.draft.lines += [
                f"  - {yaml_text(name)}" for name in self._as_features(guesses.shared)
            ]

    def _write_earlier(self, view: GuessedView) -> None:
        """What gives a case's grade away is fair to read of earlier cases."""
        note = "with `history`, reads the findings of earlier cases only"
        self._add("earlier", "3 cases", Mark.OPTIONAL, note, depth=2)
        left_out = self._guesses.left_out
        columns = view.table.columns if view.table else {}
        leaks = [name for name in columns if name in left_out and left_out[name].kind == "leak"]
        if leaks:
            features = [*(column.name for column in view.features), *leaks]
            note = f"with `earlier`, {listed(leaks)} cannot leak"
            note += ", so this can replace the features above" if view.features else ""
            self._add("features", features, Mark.OPTIONAL, note, depth=2)

    def _write_grade(self, grade: SurveyedColumn, of_part: bool) -> None:
        if "grade" in self._settings:
            self._add("grade", grade.name, Mark.OPTIONAL, self._settings["grade"].note, depth=2)
        else:
            self._add("grade", grade.name, depth=2)
        if of_part:
            self._add("present", grade.name, depth=2)
            if grade.strays:
                self._add("absent", grade.strays, Mark.GUESS, "there is no such part", depth=2)

    def _as_features(self, columns: list[SurveyedColumn]) -> list[str]:
        """Note that these are features, and give their names. Namesakes keep one spelling."""
        return [self._features.setdefault(name_key(column.name), column).name for column in columns]

    def _used_columns(self) -> dict[str, str]:
        """The names, by their key, of all the columns that the spec uses."""
        guesses = self._guesses
        when = self._when.name if self._when else None
        names = [*guesses.case, guesses.group, *guesses.where, when]
        names += [column for lookup in guesses.lookups for column in lookup.key]
        names += [column.name for column in [*guesses.grade_columns, *self._features.values()]]
        return {name_key(name): name for name in names if name}

    def _write_columns(self) -> None:
        self._add("columns", None, Mark.GUESS, "the type of each feature")
        markers = []
        for key, name in self._used_columns().items():
            column = self._features.get(key)
            if column is None and self._when and self._when.name == name:
                column = self._when
            keys, note = _entry(column) if column else ({}, None)
            if keys.get("type") == "number" and any(
                [name] == each.key for each in self._guesses.lookups
            ):
                keys, note = {"type": "category"}, f"{Mark.GUESS.value}: a lookup has these codes"
            if aliases := self._aliases(key):
                keys["aliases"] = aliases
                lead = f"{note};" if note else f"{Mark.GUESS.value}:"
                note = f"{lead} some files have another header"
            if self._guesses.slips and name in [each.name for each in self._guesses.grade_columns]:
                keys["map"] = self._guesses.slips
                note = f"{Mark.GUESS.value}: a rare word for the same grade"
            if "missing" in keys:
                markers.append(f"{listed(keys['missing'])} in {name!r}")
            if keys:
                self._add(
                    name, keys["type"] if list(keys) == ["type"] else keys, note=note, depth=1
                )
        if markers:
            self.draft.warnings.append(f"These are taken to mean no value: {'; '.join(markers)}.")

    def _aliases(self, key: str) -> list[str]:
        found = []
        for table in self._tables:
            for name, aliases in table.aliases.items():
                if name_key(name) == key:
                    found += aliases
        return list(dict.fromkeys(found))

    def _write_reading(self) -> None:
        typed = [*self._features.values(), self._when]
        dates = [column.name for column in typed if column and column.kind == "date"]
        write_reading(self.draft, self._tables, self._unread, self._used_columns(), dates)

    def _write_split(self) -> None:
        when = self._when
        if when is None or "split" in self._settings:
            return
        if self._guesses.group:
            mark, why = Mark.OPTIONAL, "in place of `group`"
        elif when.n_filled < len(when.text):
            mark, why = Mark.OPTIONAL, "once every case has a value"
        else:
            mark, why = Mark.GUESS, "as the model will meet later ones"
        split = {"column": when.name, "latest": 0.2}
        self._add("split", split, mark, f"tests on the latest cases, {why}")

    def _write_flag(self) -> None:
        """A flag at the first grade from which cases are rare, yet enough to set it on."""
        guesses = self._guesses
        counts = guesses.counts
        at_least = counts[::-1].cumsum()[::-1]
        n_cases = at_least[0]
        rare = [rank for rank, n in enumerate(at_least) if FEWEST_SEVERE <= n <= n_cases / 4]
        if not rare or not guesses.ordered_by:
            return
        share = at_least[rare[0]] / n_cases
        note = f"flags cases so that 9 in 10 of the most severe {share:.0%} are caught"
        # Numbers may run either way. Severe grades are seldom the commoner ones.
        sure = guesses.ordered_by != "numbers" or counts[0] > 2 * counts[-1]
        group = guesses.main_table.find(guesses.group) if guesses.group else None
        if group and group.n_values < FEWEST_GROUPS:
            sure = False
            note += "; with so few groups, more may be missed"
        flag = {"at_least": guesses.scale[rare[0]], "miss_rate": 0.1}
        self._add("decide", {"flag": flag}, Mark.GUESS if sure else Mark.OPTIONAL, note)

    def _write_left_out(self) -> None:
        left_out = self._guesses.left_out
        if len(self._features) > MANY_FEATURES:
            self.draft.warnings.append(
                f"The draft has {len(self._features)} features. Training is quicker, and the "
                "report clearer, if you remove those that cannot bear on the grade."
            )
        if left_out:
            self.draft.lines.append("# Left out:")
            self.draft.lines += [
                f"#   {yaml_text(name)}: {why.words}" for name, why in left_out.items()
            ]
        for kind, what in _LEFT_OUT.items():
            names = [name for name, why in left_out.items() if why.kind == kind]
            if names:
                self.draft.warnings.append(f"Left out, as they {what}: {listed(names, 12)}.")
        self.draft.warnings.append("Keep only features that are known before a case is graded.")


def _entry(column: SurveyedColumn) -> tuple[dict[str, Any], str | None]:
    """The column's keys under `columns`, and their comment."""
    kind, proposal = column.drafted
    keys: dict[str, Any] = {"type": kind, **proposal.options}
    if "missing" in keys:  # the list takes the place of the usual one
        keys["missing"] = [*keys["missing"], *column.markers]
    return keys, proposal.note
