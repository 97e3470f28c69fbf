"""All the guesses about some tables, fitted together. `writing` turns them into a spec."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from molcore import MolError
from molcore.errors import did_you_mean
from molcore.internal import needs_an_order, proven_order
from molcore_schemas._drafting import roles
from molcore_schemas._drafting.roles import GROUP_WORDS, is_named
from molcore_schemas._drafting.survey import SampledFile, Survey, SurveyedColumn, describes_cases
from molcore_schemas._text import name_key, value_key


@dataclass
class GuessedView:
    """`table` is None for a view of the table of cases. With `part`, its grade marks it present."""

    table: Survey | None = None
    features: list[SurveyedColumn] = field(default_factory=list)
    grade: SurveyedColumn | None = None
    part: bool = False


class Guesses:
    """What each table and column is probably for. The arguments are what the user has told.

    Attributes
    ----------
    top : the table of cases, if there is one.
    rivals : other columns that may be the label.
    ordered_by : what the order of `scale` rests on: "user", "words", "numbers" or None.
    basis : what the choice of `views` rests on.
    left_out : each column or file that is not used, with the reason.
    """

    def __init__(
        self,
        surveys: list[Survey],
        label: str | None,
        case: list[str] | None,
        scale: list[str] | None,
    ) -> None:
        self.surveys = surveys
        self.case = [self._column(name).name for name in case or []] or roles.guess_case(surveys)
        if len(surveys) > 1 and not (self.case and all(s.find(self.case[0]) for s in surveys)):
            raise MolError("The tables share no id column. Give them one, and name it with --case.")
        self.left_out = {
            n: roles.Reason(f"{file} lacks it", "lacking")
            for s in surveys
            for n, file in s.lacking.items()
        }
        self.where: dict[str, str] = {}
        self.views: dict[str, GuessedView] = {}
        self.shared: list[SurveyedColumn] = []
        self.basis = "one for each table of findings"
        self._find_grades(label)
        self.scale, self.ordered_by = roles.guess_scale(self.grade_columns)
        if scale:
            self.scale, self.ordered_by = scale, "user"
        self.group = roles.guess_group(self.top or surveys[0], self.case)
        self._case_ranks = self._ranks_of_cases()
        for survey in sorted(surveys, key=lambda survey: survey is not self.top):
            self._add_cases(survey) if survey is self.top else self._add_findings(survey)
        for view in self.views.values():  # what leaks in one table is not to be trusted in another
            leaks = {name_key(name) for name, why in self.left_out.items() if why.kind == "leak"}
            view.features = [c for c in view.features if name_key(c.name) not in leaks]
        if not any(view.features or self.shared for view in self.views.values()):
            reasons = "".join(f"\n  {name}: {why.words}" for name, why in self.left_out.items())
            raise MolError(f"No column is left to be a feature.{reasons}")

    def _column(self, name: str) -> SurveyedColumn:
        for survey in self.surveys:
            if column := survey.find(name):
                return column
        known = [column for survey in self.surveys for column in survey.columns]
        raise MolError(f"No table has the column {name!r}.{did_you_mean(name, known)}")

    def _find_grades(self, told: str | None) -> None:
        """Sets `top`, `label` (the grade of a case) and `_grades` (of findings, by table)."""
        ranked = [self._column(told)] if told else roles.label_candidates(self.surveys, self.case)
        if not ranked:
            raise MolError("No column looks like grades. Name it with --label COLUMN.")
        found = {survey: roles.grades_in(survey, ranked[0]) for survey in self.surveys}
        if told:
            found = {survey: own[:1] for survey, own in found.items()}
        graded = [survey for survey in self.surveys if found[survey]]
        first = graded[0]
        if len(graded) > 1:
            self.top = roles.guess_table_of_cases(graded, self.case)
        else:
            repeats = roles.share_repeated(first, self.case)
            self.where = roles.guess_filter(first, self.case, found[first]) if repeats else {}
            self.top = first if self.where or repeats <= 0.02 else None
        ungraded = [survey for survey in self.surveys if not found[survey]]
        if self.top is None and (top := roles.guess_table_of_cases(self.surveys, self.case)):
            self.top = top if top in ungraded else None
        self.label, self._grades = None, found
        if self.top and found[self.top] and not roles.are_parts(found[self.top]):
            self.label, found[self.top] = found[self.top][0], []
        elif self.top is None and len(self.surveys) == 1:
            cases = first.cases(self.case)
            self.label = next((c for c in found[first] if describes_cases(c, cases)), None)
        for survey in set(self.surveys) - {self.top}:
            found[survey] = [column for column in found[survey] if column is not self.label][:1]
        used = {name_key(column.name) for column in self.grade_columns}
        self.rivals = [column.name for column in ranked if name_key(column.name) not in used]

    @property
    def grade_columns(self) -> list[SurveyedColumn]:
        return [*filter(None, [self.label]), *(c for own in self._grades.values() for c in own)]

    def ranks(self, column: SurveyedColumn) -> pd.Series:
        rank = {value_key(grade): float(i) for i, grade in enumerate(self.scale)}
        return column.text.map({v: rank.get(value_key(v)) for v in column.counts.index}).astype(
            float
        )

    def _ranks_of_cases(self) -> pd.Series:
        """Each id's worst rank. Ids that start again blur it, but it only serves guesses."""
        pieces = [
            self.ranks(column).set_axis(survey.ids(self.case))
            for survey in self.surveys
            for column in self.grade_columns
            if column in survey.columns.values()
        ]
        return pd.concat(pieces).groupby(level=0).max()

    @property
    def counts(self) -> np.ndarray:
        """How many cases have each grade."""
        return np.bincount(self._case_ranks.dropna().astype(int), minlength=len(self.scale))

    def _add_cases(self, survey: Survey) -> None:
        columns, parts = self._usable(survey), self._grades[survey]
        if parts:
            self.basis = "each of these columns grades one part; remove any that does not"
            common = set.intersection(*(set(column.words) for column in parts))
            for column in parts:
                name = "_".join(word for word in column.words if word not in common)
                self._add_view(name or column.name, GuessedView(grade=column, part=True))
        if parts or len(self.surveys) > 1:
            self.shared = columns
            return
        views, shared, self.basis = roles.guess_views(columns)
        self.shared = [survey.columns[name] for name in shared]
        for name, own in views.items():
            self._add_view(name, GuessedView(features=[survey.columns[column] for column in own]))

    def _add_findings(self, survey: Survey) -> None:
        if self.top and self.label and not self._grades[survey] and len(self.surveys) > 2:
            ranks = self._case_ranks
            has_rows = pd.Series(ranks.index.isin(survey.ids(self.case)), ranks.index)
            if roles.leak("", has_rows, has_rows.astype(float), ranks, set()):
                self.left_out[survey.files[0].path.name] = roles.leaks("by which cases it has")
                return
        columns = self._usable(survey)
        if len(self.surveys) == 1:
            cases = survey.cases(self.case)
            several = np.bincount(cases)[cases] > 1
            # A column that is nearly always the same would agree within cases by chance.
            varied = (c for c in columns if (c.text[several] != c.counts.index[0]).sum() >= 10)
            self.shared = [column for column in varied if describes_cases(column, cases)]
            columns = [column for column in columns if column not in self.shared]
            self.basis = f"{' and '.join(self.case)} repeats, so each row is one finding"
        self._drop_namesakes(columns)
        grade = next(iter(self._grades[survey]), None)
        self._add_view(self._name_of(survey), GuessedView(survey, columns, grade))

    def unshare(self) -> bool:
        """Make the case's columns features of the only table of findings, if there are any.

        A row whose other features are all empty is then still a finding.
        """
        if self.top or not self.shared:
            return False
        for view in self.views.values():
            view.features += self.shared
        self.shared = []
        return True

    def _drop_namesakes(self, columns: list[SurveyedColumn]) -> None:
        """One name has one meaning in a spec, so of two namesakes the finding's own is kept."""
        keys = {name_key(column.name) for column in columns}
        self.shared = [column for column in self.shared if name_key(column.name) not in keys]

    def _add_view(self, name: str, view: GuessedView) -> None:
        self.views[name if name not in self.views else f"{name}-{len(self.views)}"] = view

    def _name_of(self, survey: Survey) -> str:
        """The first word that its files' names share, and those of other tables lack."""
        words = {
            s: [re.findall(r"[^\W\d_]+", f.path.name.partition(".")[0].lower()) for f in s.files]
            for s in self.surveys
        }
        others = {word for s in self.surveys if s is not survey for own in words[s] for word in own}
        own = (
            w for w in words[survey][0] if w not in others and all(w in n for n in words[survey])
        )
        return next(own, "finding")

    def _usable(self, survey: Survey) -> list[SurveyedColumn]:
        """The table's features. The reasons against the other columns go to `left_out`."""
        taken = [survey.find(name) for name in [*self.case, self.group or "", *self.where]]
        own = [column for column in self.grade_columns if column in survey.columns.values()]
        usable = []
        for column in survey.columns.values():
            if column not in taken and column not in own:
                if reason := roles.unfit(column) or self._leak(survey, column, own):
                    self.left_out[column.name] = reason
                else:
                    usable.append(column)
        return usable

    def _leak(
        self, survey: Survey, column: SurveyedColumn, own: list[SurveyedColumn]
    ) -> roles.Reason | None:
        if column.kind not in ("number", "category"):
            return None
        words = roles.VERDICT_WORDS | {w for c in self.grade_columns for w in c.words}
        words -= {"type", "of"}
        text, numbers = column.text, column.numbers
        if own:  # which end of the scale is the worse one is not known yet
            table = pd.concat([self.ranks(grade) for grade in own], axis=1)
            targets = [table.max(axis=1), *([table.min(axis=1)] if len(own) > 1 else [])]
        elif column.numeric:  # a count per finding gives the case away by its largest value
            text = numbers = numbers.groupby(survey.ids(self.case)).max()
            targets = [self._case_ranks.reindex(numbers.index)]
        else:
            targets = [survey.ids(self.case).map(self._case_ranks)]
        reasons = (roles.leak(column.name, text, numbers, ranks, words) for ranks in targets)
        return next(filter(None, reasons), None)


FEWEST_THINGS, MANY_THINGS = 3, 30
"""A column whose name does not say that it is an id needs many values to pass for one."""
RETURNING = 0.2
"""The share of cases that must have an earlier one."""
CROWDED = 0.1
"""If more of a value's cases than this share a moment, it names a kind and not a thing."""


class Returning(NamedTuple):
    """The values for the keys of the same names."""

    of: str
    at: str
    earlier: str = "3 cases"


def returning_thing(guesses: Guesses, when: SurveyedColumn) -> Returning | None:
    """Of several that could be the thing, it is one that is named like an id, with most values."""
    survey = guesses.top or guesses.surveys[0]
    cases = survey.cases(guesses.case)
    firsts = np.unique(cases, return_index=True)[1]
    moments, found = when.text.iloc[firsts].factorize()[0], []
    for column in survey.columns.values():
        named = is_named(column) or bool(GROUP_WORDS & set(column.words))
        named = named or column.name in guesses.case
        usable = column.kind in ("category", "text") or (named and column.kind == "number")
        if not usable or column is when or column.n_filled < len(survey):
            continue
        if len(firsts) < len(survey) and not describes_cases(column, cases):
            continue
        things = column.text.iloc[firsts].factorize()[0]
        n_things = things.max() + 1
        n_visits = len(np.unique(things * (moments.max() + 2) + moments))
        if (
            n_things >= (FEWEST_THINGS if named else MANY_THINGS)
            and n_visits - n_things >= RETURNING * len(firsts)
            and n_visits >= (1 - CROWDED) * len(firsts)
            and (named or n_things >= len(firsts) / MANY_THINGS)
        ):
            found.append((named, n_things, column.name))
    return Returning(max(found)[2], when.name) if found else None


FEWEST_TO_SPLIT = 200
# A flag's threshold is set on the severe cases, so it needs many, from many groups.
FEWEST_SEVERE, FEWEST_GROUPS = 100, 50


def typed(column: SurveyedColumn) -> tuple[dict[str, Any], str | None]:
    """The column's entry under `columns`, and its comment."""
    kind, proposal = column.drafted
    keys, note = {"type": kind, **proposal.options}, proposal.note
    if "missing" in keys:  # the list takes the place of the usual one
        keys["missing"] = [*keys["missing"], *column.markers]
    return keys, note


def time_column(guesses: Guesses) -> SurveyedColumn | None:
    """The date of each case, or else its year, if the cases are spread over enough of them."""
    survey = guesses.top or guesses.surveys[0]
    cases = survey.cases(guesses.case)
    if cases.max() < FEWEST_TO_SPLIT:
        return None
    columns = [c for c in survey.columns.values() if c.n_filled > 0.9 * len(survey)]
    others = {"birth", "born", "dob", "built", "due", "expiry", "next", "last"}
    dates = [
        c for c in columns if c.kind == "date" and c.n_values >= 10 and not others & {*c.words}
    ]
    years = [c for c in columns if c.words == ["year"] and c.kind == "number" and c.n_values >= 3]
    of_cases = (c for c in years if survey is guesses.top or describes_cases(c, cases))
    return next(iter([*dates, *of_cases]), None)


def flag_for(guesses: Guesses) -> tuple[str, str] | None:
    """The grade from which cases are rare, yet enough to set a flag on; and the line's comment."""
    severe = guesses.counts[::-1].cumsum()[::-1]
    rare = [i for i, n in enumerate(severe) if i and FEWEST_SEVERE <= n <= severe[0] / 4]
    if not rare or not guesses.ordered_by:
        return None
    share = severe[rare[0]] / severe[0]
    note = f"flags cases so that 9 in 10 of the most severe {share:.0%} are caught"
    group = guesses.group and (guesses.top or guesses.surveys[0]).find(guesses.group)
    if group and group.n_values < FEWEST_GROUPS:
        return guesses.scale[rare[0]], f"OPTIONAL: {note}; with so few groups, more may be missed"
    # Numbers may run either way. Severe grades are seldom the commoner ones.
    sure = guesses.ordered_by != "numbers" or guesses.counts[0] > 2 * guesses.counts[-1]
    return guesses.scale[rare[0]], f"{'GUESS' if sure else 'OPTIONAL'}: {note}"


def date_orders(tables: list[Survey], dates: list[SurveyedColumn]) -> dict[SampledFile, str | None]:
    """For each file whose dates need an order, the one that they show, or None."""
    orders = {}
    for table in tables:
        columns = [own for column in dates if (own := table.find(column.name))]
        for number, file in enumerate(table.files):
            rows = table.file_of_row == number
            texts = [text for column in columns for text in column.text[rows].dropna().unique()]
            if needs_an_order(texts):
                orders[file] = proven_order(texts)
    return orders
