"""Writes the guesses out as a commented spec."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from molcore.errors import listed
from molcore_schemas._drafting.guesses import (
    Guesses,
    date_orders,
    flag_for,
    returning_thing,
    time_column,
    typed,
)
from molcore_schemas._drafting.survey import Survey, SurveyedColumn
from molcore_schemas._paths import expand, short_names
from molcore_schemas._text import name_key, value_key, yaml_text

MANY_FEATURES = 50


class SpecWriter:
    """The text of a spec that is to be saved in `folder`, and warnings for its author.

    Parameters
    ----------
    told : the keys that the user gave, and that are therefore no guess.
    settings : further keys that checking an earlier text has called for, each with its comment.
        The key "grade" stands for leaving out the grades of findings.
    unread : files of a table that could not be decoded.
    """

    def __init__(
        self,
        guesses: Guesses,
        folder: Path,
        told: set[str],
        settings: dict[str, tuple[str, str]],
        unread: dict[Survey, list[Path]],
    ) -> None:
        self.guesses, self._folder, self._told, self._unread = guesses, folder, told, unread
        self._settings = settings
        self._tables = list(
            dict.fromkeys(filter(None, [guesses.top, *(v.table for v in guesses.views.values())]))
        )
        self._used: dict[str, SurveyedColumn] = {}
        self.warnings: list[str] = []
        self._lines = [
            "# Drafted by `mol init`. Check each GUESS, settle any FILL IN, and run `mol validate`."
        ]
        when = time_column(guesses)
        self._returning = returning_thing(guesses, when) if when else None
        self._cases()
        self._grades()
        self._views()
        self._columns(when)
        self._files(when)
        self._judging(when)
        self._left_out()
        self.text = "\n".join(self._lines) + "\n"

    def _add(self, key: str, value: Any = None, note: str | None = None, depth: int = 0) -> None:
        """A line whose note starts with FILL IN or OPTIONAL is commented out."""
        off = "# " * (note or "").startswith(("FILL IN", "OPTIONAL"))
        line = f"{'  ' * depth}{off}{yaml_text(key)}: {'' if value is None else yaml_text(value)}"
        note = note and " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", note).split())
        self._lines.append(f"{line.rstrip():<38}  # {note}" if note else line.rstrip())
        if note and note.startswith("FILL IN"):
            self.warnings.append(
                f"Line {len(self._lines)} ({key}) is for you to fill in{note[7:]}."
            )

    def _guess(self, key: str, note: str) -> str | None:
        return None if key in self._told else f"GUESS: {note}"

    def _cases(self) -> None:
        guesses, path = self.guesses, self._tables[0].files[0].path
        name = path.name.partition(".")[0]
        if len(self._tables[0].files) > 1:
            name = re.sub(r"\d+", "", name).strip("_-. ") or path.absolute().parent.name
        if not guesses.top and len(self._tables) > 1:
            name = path.absolute().parent.name
        self._add("name", re.sub(r"[^\w.+-]+", "-", name).strip(".+-_")[:100] or "cases")
        if guesses.top:
            self._add("data", self._data(guesses.top))
        if damaged := sum(file.n_damaged for table in self._tables for file in table.files):
            note = (
                f"{damaged:,} lines have the wrong number of fields; mend them, or uncomment this"
            )
            self._add("invalid_rows", "skip", f"FILL IN: {note}")
        if guesses.where:
            self._add("where", guesses.where, "GUESS: the other rows only repeat these rows' ids")
        if guesses.case:
            self._add(
                "case", guesses.case, self._guess("case", "rows that share this are one case")
            )
        if guesses.group:
            self._add(
                "group", guesses.group, "GUESS: cases that share it stay on one side of a split"
            )
        if thing := self._returning:
            note = (
                f"OPTIONAL: each {thing.of} comes back, so its next grade can be forecast; set "
                "`earlier` too, and keep under `shared` only what is known beforehand"
            )
            self._add("history", {"of": thing.of, "at": thing.at}, note)
        for key, (value, note) in self._settings.items():
            if key != "grade":
                self._add(key, value, note)

    def _grades(self) -> None:
        guesses = self.guesses
        rivals = f"; it could also be {listed(guesses.rivals, 3)}" if guesses.rivals else ""
        if guesses.label:
            self._add(
                "label", guesses.label.name, self._guess("label", f"the case's grade{rivals}")
            )
        if guesses.ordered_by == "user":
            self._add("scale", guesses.scale)
        elif guesses.ordered_by:
            self._add("scale", guesses.scale, "GUESS: must run from least to most severe")
            self.warnings.append(
                f"The order of the grades is a guess: {yaml_text(guesses.scale)}, least severe "
                f"first. If {guesses.scale[0]} is the worst, reverse it."
            )
        else:
            note = "the order cannot be guessed; put the least severe first, and uncomment"
            self._add("scale", guesses.scale, f"FILL IN: {note}")
        on_scale, parts = (
            set(map(value_key, guesses.scale)),
            [v.grade for v in guesses.views.values() if v.part],
        )
        values = {v for c in guesses.grade_columns if c not in parts for v in c.counts.index}
        ungraded = sorted(value for value in values if value_key(value) not in on_scale)
        if ungraded:
            self.warnings.append(f"The grades {listed(ungraded)} are taken to mean ungraded.")
        # Where parts are graded, an empty marker would be taken for a part that is not there.
        ungraded += sorted({marker for column in parts if column for marker in column.markers})
        if ungraded:
            self._add("ungraded", ungraded, "GUESS: these mean that there is no grade yet")

    def _views(self) -> None:
        self._add("views", note=f"GUESS: {self.guesses.basis}")
        for name, view in self.guesses.views.items():
            self._add(name, depth=1)
            if view.table:
                self._add("data", self._data(view.table), depth=2)
            if view.features:
                self._add("features", self._names(view.features), depth=2)
            if view.grade:
                note = self._settings["grade"][1] if "grade" in self._settings else None
                self._add("grade", view.grade.name, note, depth=2)
            if view.grade and view.part:
                self._add("present", view.grade.name, depth=2)
                if view.grade.strays:
                    self._add("absent", view.grade.strays, "GUESS: there is no such part", depth=2)
            if self._returning:
                note = "OPTIONAL: with `history`, reads the findings of earlier cases only"
                self._add("earlier", self._returning.earlier, note, depth=2)
        if self.guesses.shared:
            self._add(
                "shared", note="GUESS: these describe the whole case, so every view sees them"
            )
            self._lines += [f"  - {yaml_text(name)}" for name in self._names(self.guesses.shared)]

    def _names(self, columns: list[SurveyedColumn]) -> list[str]:
        """A column that several tables have keeps one spelling."""
        return [self._used.setdefault(name_key(column.name), column).name for column in columns]

    def _described(self, when: SurveyedColumn | None) -> dict[str, str]:
        """The names, by their key, of all the columns that the spec uses."""
        guesses = self.guesses
        names = [*guesses.case, guesses.group, *guesses.where, when and when.name]
        names += [column.name for column in [*guesses.grade_columns, *self._used.values()]]
        return {name_key(name): name for name in names if name}

    def _columns(self, when: SurveyedColumn | None) -> None:
        self._add("columns", note="GUESS: the type of each feature")
        markers = []
        for key, name in self._described(when).items():
            column = self._used.get(key) or (when if when and when.name == name else None)
            keys, note = typed(column) if column else ({}, None)
            aliases = [
                a
                for t in self._tables
                for n, own in t.aliases.items()
                for a in own
                if name_key(n) == key
            ]
            if aliases:
                keys["aliases"] = list(dict.fromkeys(aliases))
                note = f"{note or 'GUESS:'}{';' * bool(note)} some files have another header"
            markers += [f"{listed(keys['missing'])} in {name!r}"] if "missing" in keys else []
            if keys:
                self._add(name, keys["type"] if list(keys) == ["type"] else keys, note, depth=1)
        if markers:
            self.warnings.append(f"These are taken to mean no value: {'; '.join(markers)}.")

    def _files(self, when: SurveyedColumn | None) -> None:
        """How to read: once for what all files share, and under `files` for what differs."""
        used = self._described(when)
        files = {file: table for table in self._tables for file in table.files}
        dates = [
            column for column in [*self._used.values(), when] if column and column.kind == "date"
        ]
        orders = date_orders(self._tables, dates)
        common = dict(set.intersection(*(set(file.read.items()) for file in files)))
        common.pop("skip_lines", None)  # lines are counted in one file
        # Requests and short files then need no proof of their own.
        order = next(iter(orders.values()), None)
        if order and set(orders.values()) == {order} and not self._unread:
            common["dates"] = order
        if common:
            self._add("read", dict(sorted(common.items())))
        unread = [path for table in self._tables for path in self._unread.get(table, [])]
        short = short_names(map(str, [*(file.path for file in files), *unread]))
        start = len(self._lines)
        self._add("files", note="what differs in some files")
        for file, table in files.items():
            own = {key: value for key, value in file.read.items() if key not in common}
            maps = {
                n: found for n, found in table.maps.get(file, {}).items() if name_key(n) in used
            }
            is_open = file in orders and orders[file] is None
            if own or maps or is_open:
                self._add(short[str(file.path)], depth=1)
                self._file(own, is_open, maps)
        for path in unread:
            self._add(short[str(path)], depth=1)
            note = (
                "it is in another encoding, so it was not examined; name that here, or draft "
                f"again with --encoding {path.name}=cp1252"
            )
            self._add("read", {"encoding": "cp1252"}, f"FILL IN: {note}", depth=2)
        if len(self._lines) == start + 1:
            self._lines.pop()

    def _file(self, read: dict[str, str], dates_open: bool, maps: dict[str, Any]) -> None:
        if read or dates_open:
            self._add("read", depth=2)
        for key, value in read.items():
            self._add(key, value, depth=3)
        if dates_open:
            note = (
                "FILL IN: no date shows whether it is day-first or month-first; say, and uncomment"
            )
            self._add("dates", "day-first", note, depth=3)
        if maps:
            self._add("columns", depth=2)
        for name, (meaning, clear) in maps.items():
            note = "FILL IN: what these codes mean is not clear; correct this, and uncomment"
            if clear:
                note = "GUESS: matched by spelling, and by how common each value is"
                self.warnings.append(
                    f"Line {len(self._lines) + 1} guesses what codes of {name!r} mean."
                )
            self._add(name, {"map": meaning}, note, depth=3)

    def _judging(self, when: SurveyedColumn | None) -> None:
        guesses = self.guesses
        if when:
            note = "GUESS: tests on the latest cases, as the model will meet later ones"
            if guesses.group or when.n_filled < len(when.text):
                needs = "in place of `group`" if guesses.group else "once every case has a value"
                note = f"OPTIONAL: tests on the latest cases, {needs}"
            self._add("split", {"column": when.name, "latest": 0.2}, note)
        if flag := flag_for(guesses):
            self._add("decide", {"flag": {"at_least": flag[0], "miss_rate": 0.1}}, flag[1])

    def _left_out(self) -> None:
        left_out = self.guesses.left_out
        if len(self._used) > MANY_FEATURES:
            self.warnings.append(
                f"The draft has {len(self._used)} features. Training is quicker, and the report "
                "clearer, if you remove those that cannot bear on the grade."
            )
        if left_out:
            self._lines.append("# Left out:")
            self._lines += [f"#   {yaml_text(name)}: {why.words}" for name, why in left_out.items()]
        for kind, what in (
            ("leak", "may leak the label"),
            ("id", "look like ids"),
            ("lacking", "are not in every file"),
        ):
            if found := [name for name, why in left_out.items() if why.kind == kind]:
                self.warnings.append(f"Left out, as they {what}: {listed(found, 12)}.")
        self.warnings.append("Keep only features that are known before a case is graded.")

    def _data(self, table: Survey) -> str | list[str]:
        """A glob, if one matches just these files, so that next year's is picked up too."""
        paths = [
            p.absolute() for p in [*(f.path for f in table.files), *self._unread.get(table, [])]
        ]
        names = [
            str(p.relative_to(self._folder) if p.is_relative_to(self._folder) else p) for p in paths
        ]
        for digits in (r"(?<=19|20)\d\d[\d_-]*(?<=\d)", r"\d+") if len(names) > 1 else ():
            globs = {str(Path(n).with_name(re.sub(digits, "*", Path(n).name))) for n in names}
            if len(globs) == 1 and set(expand(str(self._folder / min(globs)))) == set(
                map(str, paths)
            ):
                return min(globs)
        return names[0] if len(names) == 1 else names
