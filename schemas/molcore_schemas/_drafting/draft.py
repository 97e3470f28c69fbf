"""Writes the guesses out as a commented spec."""

from __future__ import annotations

import json
import re
from pathlib import Path

import pandas as pd

from molcore import MolError
from molcore.internal import did_you_mean, listed
from molcore_schemas._drafting import guesses
from molcore_schemas._drafting.guesses import find
from molcore_schemas._drafting.survey import Column, Survey, survey_files
from molcore_schemas._text import name_key, value_key

MANY_FEATURES = 50


def draft_spec(
    paths: list[Path],
    folder: Path,
    label: str | None,
    case: list[str] | None,
    scale: list[str] | None,
    encoding: str,
) -> tuple[str, list[str]]:
    """The text of a spec that is to be saved in `folder`, and warnings for its author."""
    surveys = survey_files(paths, encoding)
    for name in filter(None, [label, *(case or [])]):
        if not any(find(survey, name) for survey in surveys):
            known = [column for survey in surveys for column in survey.columns]
            raise MolError(f"No table has the column {name!r}.{did_you_mean(name, known)}")
    draft = _Draft(surveys, folder, label, case, scale)
    return draft.text(encoding), draft.warnings


class _Draft:
    def __init__(
        self,
        surveys: list[Survey],
        folder: Path,
        label: str | None,
        case: list[str] | None,
        scale: list[str] | None,
    ) -> None:
        self.surveys, self.folder, self.told = (
            surveys,
            folder,
            {"label": label, "case": case, "scale": scale},
        )
        self.warnings: list[str] = []
        self.lines: list[str] = []
        self.left_out: dict[str, str] = {}
        self.used: dict[str, Column] = {}
        self.where: tuple[str, str] | None = None
        self.case = case or guesses.guess_case(surveys)
        self.grades = {s: self._grades(s, label) for s in surveys}
        if not any(self.grades.values()):
            raise MolError("No column looks like grades. Name it with --label COLUMN.")
        self.top = self._table_of_cases()
        self.group = guesses.guess_group(self.top or surveys[0])
        self.scale, self.ordered = guesses.guess_scale(
            [c for found in self.grades.values() for c in found]
        )
        self.scale = scale or self.scale

    def _grades(self, survey: Survey, label: str | None) -> list[Column]:
        if label:
            return [column] if (column := find(survey, label)) else []
        return guesses.guess_grades(survey, self.case, by_name_only=len(self.surveys) > 1)

    def _table_of_cases(self) -> Survey | None:
        """The one graded table, if it has about one row per case. Otherwise all hold findings."""
        graded = [survey for survey in self.surveys if self.grades[survey]]
        if len(graded) > 1:
            return guesses.guess_table_of_cases(graded, self.case)
        ids = [column.text for name in self.case if (column := find(graded[0], name))]
        repeats = pd.concat(ids, axis=1).duplicated().mean() if ids else 0.0
        if repeats:
            self.where = guesses.guess_filter(graded[0], self.case)
        if 0 < repeats <= 0.2 and not self.where:
            self.warnings.append(
                f"{listed(self.case)} repeats in {repeats:.0%} of the rows. "
                "`mol validate` lists them; "
                "add a column to `case`, or choose the rows that are cases with `where`."
            )
        return graded[0] if repeats <= 0.2 else None

    def text(self, encoding: str) -> str:
        first = self.top or self.surveys[0]
        self.lines.append(
            "# Drafted by `mol init`. Check every line marked GUESS, then run `mol validate`."
        )
        self._add(
            "name",
            _scalar(re.sub(r"[^\w.+-]+", "-", first.paths[0].stem).strip(".+-")[:100] or "cases"),
        )
        if self.top:
            self._add("data", self._files(self.top))
        read = {"encoding": encoding} if encoding != "utf-8" else {}
        read |= {"quote": first.quote} if first.quote != '"' else {}
        if read:
            self._add("read", "{" + ", ".join(f"{k}: {_scalar(v)}" for k, v in read.items()) + "}")
        if damaged := sum(survey.n_damaged for survey in self.surveys):
            self.warnings.append(
                f"{damaged:,} lines have the wrong number of fields. "
                "Mend them, or uncomment `invalid_rows: skip`."
            )
            self._add(
                "# invalid_rows",
                "skip",
                f"would leave out {damaged:,} damaged lines, and any other faulty row",
            )
        if self.top and self.where:
            column, value = map(_scalar, self.where)
            self._add(
                "where", f"{{{column}: {value}}}", "GUESS: the other rows repeat these rows' ids"
            )
        if self.case:
            self._add(
                "case",
                _sequence(self.case),
                None if self.told["case"] else "GUESS: together, these name one case",
            )
        if self.group:
            self._add(
                "group",
                _scalar(self.group),
                "GUESS: cases that share it stay on one side of every split",
            )
        self._write_grades()
        self._write_views()
        self._write_columns()
        return "\n".join(self.lines) + "\n"

    def _write_grades(self) -> None:
        own = self.grades[self.top] if self.top else []
        if len(own) == 1:
            self._add(
                "label",
                _scalar(own[0].name),
                None if self.told["label"] else "GUESS: the grade of the case",
            )
        scale = _sequence(self.scale)
        if self.told["scale"]:
            self._add("scale", scale)
        elif self.ordered:
            self._add(
                "scale", scale, "GUESS: must run from least to most severe; reverse it if not"
            )
            self.warnings.append(
                f"The order of the grades is a guess: {scale}, least severe first. "
                f"If {self.scale[0]} is the worst, reverse it."
            )
        else:
            self._add("# scale", scale, "put these in order, least severe first, and uncomment")
            self.warnings.append(
                "The order of the grades cannot be guessed. Put `scale` in order, and uncomment it."
            )
        parts = len(own) > 1
        strays = {
            word for found in self.grades.values() for column in found for word in column.strays
        }
        strays = {word for word in strays if value_key(word) not in map(value_key, self.scale)}
        if strays and not parts:
            self.warnings.append(f"The grades {listed(sorted(strays))} are taken to mean ungraded.")
            self._add(
                "ungraded", _sequence(sorted(strays)), "GUESS: these mean that there is no grade"
            )

    def _write_views(self) -> None:
        views: dict[str, dict[str, str]] = {}
        shared, basis = [], "one for each table of findings"
        candidates = {survey: self.feature_names(survey) for survey in self.surveys}
        for survey in self.surveys:
            features = [column for column in candidates[survey] if column.name not in self.left_out]
            names = [
                self.used.setdefault(name_key(column.name), column).name for column in features
            ]
            grades = self.grades[survey]
            if survey is not self.top:
                name = re.split(r"[\W_]", survey.paths[0].stem)[0] or survey.paths[0].stem
                view = views[
                    name if name not in views else f"{survey.paths[0].stem}-{len(views)}"
                ] = {"data": self._files(survey)}
                view |= {"features": _sequence(names)} | (
                    {"grade": _scalar(grades[0].name)} if grades else {}
                )
            elif len(grades) > 1:
                shared, basis = (
                    names,
                    "each of these columns grades one part; remove any that does not",
                )
                common = set.intersection(*(set(column.words) for column in grades))
                for column in grades:
                    name = "_".join(word for word in column.words if word not in common)
                    view = views[name if name and name not in views else column.name] = {
                        "grade": _scalar(column.name),
                        "present": _scalar(column.name),
                    }
                    view |= {"absent": _sequence(column.strays)} if column.strays else {}
            elif len(self.surveys) > 1:
                shared = names
            else:
                found, shared, basis = guesses.guess_views(features)
                views = {name: {"features": _sequence(columns)} for name, columns in found.items()}
        self._add("views", "", f"GUESS: {basis}")
        for name, view in views.items():
            self.lines += [
                f"  {_scalar(name)}:",
                *(f"    {key}: {value}" for key, value in view.items()),
            ]
        if shared:
            self._add("shared", "", "GUESS: these describe the whole case, so every view sees them")
            self.lines += [f"  - {_scalar(name)}" for name in shared]

    def feature_names(self, survey: Survey) -> list[Column]:
        grades = self.grades[survey]
        rank = {value_key(grade): float(i) for i, grade in enumerate(self.scale)}
        ranks = [
            column.text.map(lambda t: rank.get(value_key(t))).astype(float) for column in grades
        ]
        table = pd.concat(ranks, axis=1) if ranks else pd.DataFrame(index=range(len(survey)))
        label_words, features = {word for column in grades for word in column.words}, []
        for column in survey.columns.values():
            if column in grades or any(
                find(survey, name) is column
                for name in [*self.case, self.group or "", *(self.where or [])[:1]]
            ):
                continue
            # Which end of the scale is the worse one is not known yet.
            targets = [table.max(axis=1), *([table.min(axis=1)] if len(grades) > 1 else [])]
            reasons = (
                guesses.reason_to_leave_out(column, len(survey), t, label_words) for t in targets
            )
            if reason := next(filter(None, reasons), None):
                self.left_out[column.name] = reason
            else:
                features.append(column)
        return features

    def _write_columns(self) -> None:
        if self.used:
            self._add("columns", "", "GUESS: the type of each feature")
        for column in self.used.values():
            name = column.name
            kind, note = "number" if column.numeric else "category", None
            if guesses.looks_like_codes(column):
                kind, note = "category", "GUESS: the digits look like codes"
            elif column.strays and column.n_values <= 20:
                kind, note = "category", f"GUESS: digits and also {listed(column.strays)}"
            elif column.strays:
                note = f"also holds {listed(column.strays)}: correct, or list under `missing`"
                self.warnings.append(f"The numeric column {name!r} {note}.")
            self._add(f"  {_scalar(name)}", kind, note)
        if len(self.used) > MANY_FEATURES:
            self.warnings.append(
                f"The draft has {len(self.used)} features. Training is quicker, and the report "
                "clearer, if you remove those that cannot bear on the grade."
            )
        if self.left_out:
            self.lines += [
                "# Left out:",
                *(f"#   {_scalar(name)}: {why}" for name, why in self.left_out.items()),
            ]
        for word, what in (("leak", "may leak the label"), ("id", "look like ids or free text")):
            if found := [name for name, why in self.left_out.items() if word in why]:
                self.warnings.append(f"Left out, as they {what}: {listed(found, 12)}.")
        self.warnings.append("Keep only features that are known before a case is graded.")

    def _files(self, survey: Survey) -> str:
        paths = [path.absolute() for path in survey.paths]
        names = [
            str(p.relative_to(self.folder) if p.is_relative_to(self.folder) else p) for p in paths
        ]
        return _scalar(names[0]) if len(names) == 1 else _sequence(names)

    def _add(self, key: str, value: str, note: str | None = None) -> None:
        line = f"{key}: {value}".rstrip()
        self.lines.append(f"{line:<38}  # {note}" if note else line)


def _scalar(text: str) -> str:
    plain = re.fullmatch(r"-?[\w/]([\w ./+-]*[\w.+-])?", text) and text != "null"
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())


def _sequence(items: list[str]) -> str:
    return f"[{', '.join(map(_scalar, items))}]"
