"""All the guesses about some tables, fitted together. `writing` turns them into a spec."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from molcore import MolError
from molcore.errors import did_you_mean
from molcore.internal import UNKNOWN, name_key, value_key
from molcore_schemas._checking.leaks import Association, GradedSample
from molcore_schemas._drafting import roles
from molcore_schemas._drafting.links import (
    SOME_REPEATS,
    GuessedLookup,
    link,
    lookup_of_grades,
    match_ids,
)
from molcore_schemas._drafting.roles import Reason
from molcore_schemas._drafting.scales import Order, guess_scale
from molcore_schemas._drafting.survey import Survey, SurveyedColumn

GIVE_THE_SCALE = "give the grades with --scale, the least severe first: --scale low,medium,high"


@dataclass
class GuessedView:
    """One view. `table` is None for one of the table of cases.

    If it is a `part` of each case, its grade also says whether it is present.
    """

    table: Survey | None = None
    features: list[SurveyedColumn] = field(default_factory=list)
    grade: SurveyedColumn | None = None
    part: bool = False


class Guesses:
    """What each table and column is probably for. The arguments are what the user has told.

    Attributes
    ----------
    case, group, label, scale, where, views, shared, lookups : as in a spec.
    surveys : the tables of cases and of findings.
    slips : rare words in the columns of grades, with the grades that they stand for.
    table_of_cases : None if there is none.
    rivals : other columns that may be the label.
    doubted_label : the column that is taken for the grades, if little speaks for that.
    ordered_by : what the order of `scale` rests on, if anything.
    basis : what the choice of `views` rests on.
    left_out : each column or file that is not used, with the reason.
    """

    def __init__(
        self,
        surveys: list[Survey],
        label: str | None,
        case: list[str] | None,
        scale: list[str] | None,
        no_label: bool = False,
    ) -> None:
        match_ids(surveys)
        self.surveys = [each for survey in surveys for each in (survey, *survey.lists.values())]
        candidates = [] if no_label else self._label_candidates(label, case or [], scale)
        self.doubted_label: str | None = None
        if candidates and not label and not roles.is_surely_a_label(candidates[0], scale):
            self.doubted_label = candidates[0].name
        self.case, self.lookups = self._link(surveys, candidates, case)
        keys_of_groups: list[str] = []
        if len(self.surveys) == 1 and not any(column.n_values for column in candidates):
            self.case, keys_of_groups = _without_grades(self.surveys[0], self.case, bool(case))
        self.where: dict[str, str] = {}
        self.table_of_cases: Survey | None = None
        self.label: SurveyedColumn | None = None
        self.rivals: list[str] = []
        self._finding_grades: dict[Survey, list[SurveyedColumn]] = {}
        self._find_grades([each for each in candidates if each.name not in self.case], bool(label))

        self.scale: list[str] = scale or []
        self.ordered_by: Order | None = "user"
        self.slips: dict[str, str] = {}
        if not scale:
            self.scale, self.ordered_by, self.slips = guess_scale(self.grade_columns)
        keys_of_groups += self.keys_of_things
        self.group = roles.guess_group(self.main_table, self.case, keys_of_groups)
        self._ranks = {column: self._ranks_in(column) for column in self.grade_columns}
        self._case_ranks = self._worst_ranks(self.grade_columns)

        self.views: dict[str, GuessedView] = {}
        self.shared: list[SurveyedColumn] = []
        self.basis = "one for each table of findings"
        self.left_out: dict[str, Reason] = {}
        self._find_features()

    @property
    def main_table(self) -> Survey:
        """The table of cases, or else the first."""
        return self.table_of_cases or self.surveys[0]

    @property
    def keys_of_things(self) -> list[str]:
        """The columns by which whole cases are looked up, or that name their case beside a date."""
        of_cases = [lookup for lookup in self.lookups if lookup.host is self.main_table]
        keys = [lookup.key[0] for lookup in of_cases if self.table_of_cases and not lookup.through]
        return keys + (self.case[:1] if len(self.case) > 1 else [])

    @property
    def grade_columns(self) -> list[SurveyedColumn]:
        of_findings = [column for found in self._finding_grades.values() for column in found]
        return [self.label, *of_findings] if self.label else of_findings

    @property
    def counts(self) -> np.ndarray:
        """How many cases have each grade."""
        return np.bincount(self._case_ranks.dropna().astype(int), minlength=len(self.scale))

    @property
    def n_contradicted(self) -> int:
        """How many cases have a label that is not the grade of their worst finding."""
        if self.label is None:
            return 0
        of_findings = [column for column in self.grade_columns if column is not self.label]
        difference = self._worst_ranks([self.label]) - self._worst_ranks(of_findings)
        return int(difference.abs().gt(0).sum())

    def unshare(self) -> bool:
        """Make the case's columns features of the only table of findings, if there are any.

        A row whose other features are all empty is then still a finding.
        """
        if self.table_of_cases or not self.shared:
            return False
        for view in self.views.values():
            view.features += self.shared
        self.shared = []
        return True

    def optional_filter(self) -> dict[str, str]:
        """A column's commonest value, if only the other rows repeat ids in the table of cases."""
        table = self.table_of_cases
        if (
            table is None
            or self.where
            or roles.share_repeated(table, self.case) <= roles.FEW_REPEATS
        ):
            return {}
        return roles.guess_filter(table, self.case, grades=[], least_kept=0.25)

    # Cases and grades.

    def _column(self, name: str, remedy: str = "") -> SurveyedColumn:
        for survey in self.surveys:
            if column := survey.find(name):
                return column
        known = [column for survey in self.surveys for column in survey.columns]
        raise MolError(f"No table has the column {name!r}.{did_you_mean(name, known) or remedy}")

    def _label_candidates(
        self, told: str | None, case: list[str], scale: list[str] | None
    ) -> list[SurveyedColumn]:
        """There are none only if the scale is known, and no case has been graded yet."""
        if told:
            found = [self._column(told, " If no case is graded yet, leave --label out.")]
        else:
            found = roles.label_candidates(self.surveys, case, scale)
        if found and not scale and found[0].n_values < 2:
            name = found[0].name
            raise MolError(f"The column {name!r} does not show the scale yet, so {GIVE_THE_SCALE}")
        if scale or told or (found and roles.stands_as_a_label(found[0], self.surveys)):
            return found
        perhaps = f", perhaps {found[0].name!r}" if found else ""
        raise MolError(
            f"No column looks like grades. If one holds them{perhaps}, name it with --label COLUMN."
            f"\nIf no case is graded yet, {GIVE_THE_SCALE}"
        )

    def _link(
        self, surveys: list[Survey], candidates: list[SurveyedColumn], told: list[str] | None
    ) -> tuple[list[str], list[GuessedLookup]]:
        """Find the id columns, and take the lookups out of `surveys`."""
        holders = [
            survey.nested.owner if survey.nested else survey
            for survey in self.surveys
            if candidates and candidates[0] in survey.columns.values()
        ]
        graded = holders[0] if holders else max(surveys, key=len)
        named = [self._column(name).name for name in told or []]
        of_grades = lookup_of_grades(surveys, graded, named) if holders else None
        if of_grades:
            surveys = [survey for survey in surveys if survey is not graded]
            graded = of_grades.host
            candidates[0] = of_grades.joined(candidates[0])
            graded.columns[candidates[0].name] = candidates[0]
        case, tables, lookups = link(surveys, graded, named)
        lookups = [*filter(None, [of_grades]), *lookups]
        self.surveys = [each for table in tables for each in (table, *table.lists.values())]
        return case, lookups

    def _find_grades(self, candidates: list[SurveyedColumn], is_told: bool) -> None:
        """Settle the table of cases, the label, and each table's grades of findings or parts."""
        grades = {
            survey: roles.grades_in(survey, candidates[0]) if candidates else []
            for survey in self.surveys
        }
        if is_told:
            grades = {survey: columns[:1] for survey, columns in grades.items()}
        self._find_table_of_cases(grades)

        top = self.table_of_cases
        if top and grades[top] and not roles.are_parts(grades[top]):
            self.label = grades[top][0]
            grades[top] = []
        elif top is None and len(self.surveys) == 1:
            cases = self.main_table.cases(self.case)
            of_cases = (column for column in grades[self.main_table] if column.describes(cases))
            self.label = next(of_cases, None)
        for survey, columns in grades.items():
            if survey is not top:
                columns = [column for column in columns if column is not self.label][:1]
            self._finding_grades[survey] = columns
        used = {name_key(column.name) for column in self.grade_columns}
        self.rivals = [column.name for column in candidates if name_key(column.name) not in used]

    def _find_table_of_cases(self, grades: dict[Survey, list[SurveyedColumn]]) -> None:
        """It is a table with grades and a row for each case, or else such a table with none."""
        graded = [survey for survey in self.surveys if grades[survey]]
        with_lists = [survey for survey in self.surveys if survey.lists]
        if with_lists:
            self.table_of_cases, *others = with_lists
            if others:
                raise MolError("Findings can be nested in one table only. Draft from that one.")
        elif len(graded) > 1:
            self.table_of_cases = roles.guess_table_of_cases(graded, self.case)
        elif graded or len(self.surveys) == 1:
            only = (graded or self.surveys)[0]
            repeats = roles.share_repeated(only, self.case)
            if repeats and graded:
                self.where = roles.guess_filter(only, self.case, grades[only])
            if self.where or repeats <= roles.FEW_REPEATS:
                self.table_of_cases = only
        if self.table_of_cases is None:
            repeats = SOME_REPEATS if len(self.case) > 1 else roles.FEW_REPEATS
            listing = roles.guess_table_of_cases(self.surveys, self.case, repeats)
            if listing and not grades[listing]:
                self.table_of_cases = listing

    def _grades_in(self, survey: Survey) -> list[SurveyedColumn]:
        return [column for column in self.grade_columns if column in survey.columns.values()]

    def _ranks_in(self, column: SurveyedColumn) -> pd.Series:
        rank_of = {value_key(grade): float(rank) for rank, grade in enumerate(self.scale)}
        texts = column.counts.index
        ranks = {text: rank_of.get(value_key(self.slips.get(text, text))) for text in texts}
        return column.text.map(ranks).astype(float)

    def _worst_ranks(self, columns: list[SurveyedColumn]) -> pd.Series:
        """Each id's worst rank. Ids that start again blur it, but it only serves guesses."""
        pieces = [
            self._ranks[column].set_axis(survey.case_ids(self.case))
            for survey in self.surveys
            for column in self._grades_in(survey)
            if column in columns
        ]
        return pd.concat(pieces or [pd.Series(dtype=float)]).groupby(level=0).max()

    # Features and views.

    def _find_features(self) -> None:
        for survey in self.surveys:
            for name, file in survey.lacking.items():
                self.left_out[name] = Reason(f"{file} lacks it", "lacking")
        if self.table_of_cases:
            self._add_cases(self.table_of_cases)
        for survey in self.surveys:
            if survey is not self.table_of_cases:
                self._add_findings(survey)
        for lookup in self.lookups:
            self._add_lookup(lookup)
        # What leaks in one table is not to be trusted in another.
        leaks = {name_key(name) for name, why in self.left_out.items() if why.kind == "leak"}
        for view in self.views.values():
            view.features = _without(view.features, leaks)
        if not any(view.features or self.shared for view in self.views.values()):
            reasons = "".join(f"\n  {name}: {why.words}" for name, why in self.left_out.items())
            raise MolError(f"No column is left to be a feature.{reasons}")

    def _add_cases(self, survey: Survey) -> None:
        columns = self._usable(survey)
        parts = self._finding_grades[survey]
        if parts:
            self._add_parts(parts)
        if parts or len(self.surveys) > 1:
            self.shared = columns
            return
        views = roles.guess_views(columns)
        self.basis = "from prefixes of names, and from which columns are empty together"
        if not views:
            views = {"main": columns}
            self.basis = "nothing sets any columns apart"
        in_views = {column for features in views.values() for column in features}
        self.shared = [column for column in columns if column not in in_views]
        for name, features in views.items():
            self._add_view(name, GuessedView(features=features))

    def _add_parts(self, grades: list[SurveyedColumn]) -> None:
        self.basis = "each of these columns grades one part; remove any that does not"
        common_words = set.intersection(*(set(column.words) for column in grades))
        for column in grades:
            name = "_".join(word for word in column.words if word not in common_words)
            self._add_view(name or column.name, GuessedView(grade=column, part=True))

    def _add_findings(self, survey: Survey) -> None:
        if self._leaks_by_its_cases(survey):
            name = survey.nested.field if survey.nested else survey.files[0].path.name
            self.left_out[name] = Reason.leak("by which cases it has")
            return
        columns = self._usable(survey)
        if len(self.surveys) == 1:
            self.shared = _of_whole_cases(columns, survey.cases(self.case))
            columns = [column for column in columns if column not in self.shared]
            self.basis = f"{' and '.join(self.case)} repeats, so each row is one finding"
        # One name has one meaning in a spec, so of two namesakes the finding's own is kept.
        self.shared = _without(self.shared, {name_key(column.name) for column in columns})
        grade = next(iter(self._finding_grades[survey]), None)
        self._add_view(self._name_of(survey), GuessedView(survey, columns, grade))

    def _add_lookup(self, lookup: GuessedLookup) -> None:
        """Its columns describe what its key names: a whole case, or a finding."""
        taken = {name_key(name) for survey in self.surveys for name in survey.columns}
        taken |= {name_key(column.name) for column in self.shared}
        usable = []
        for column in _without(list(lookup.table.columns.values()), taken):
            reason = roles.unfit(column) or roles.only_names(column)
            if reason := reason or self._leak(lookup.host, lookup.joined(column)):
                self.left_out[column.name] = reason
            else:
                usable.append(column)
        views = [view for view in self.views.values() if view.table is lookup.host]
        is_of_cases = len(self.surveys) == 1 and all(
            column and column.describes(lookup.host.cases(self.case))
            for column in map(lookup.host.find, (lookup.through or lookup).key)
        )
        if lookup.host is self.table_of_cases or is_of_cases:
            self.shared += usable
        elif views:
            views[0].features += usable

    def _leaks_by_its_cases(self, survey: Survey) -> bool:
        """Whether a table can be spared, and gives grades away by which cases have rows in it."""
        can_be_spared = len(self.surveys) > 2 and not self._finding_grades[survey]
        if not (can_be_spared and self.table_of_cases and self.label):
            return False
        ranks = self._case_ranks
        has_rows = ranks.index.isin(survey.case_ids(self.case)).astype(float)
        return Association(has_rows, GradedSample(_whole(ranks))).sign_of_leak() is not None

    def _add_view(self, name: str, view: GuessedView) -> None:
        if name in self.views:
            name = f"{name}-{len(self.views)}"
        self.views[name] = view

    def _name_of(self, survey: Survey) -> str:
        """The first word that its files' names share, and those of other tables lack."""
        if survey.nested:
            return survey.nested.field
        ours = survey.words_of_files
        others = [other for other in self.surveys if other is not survey]
        theirs = {word for other in others for words in other.words_of_files for word in words}
        for word in ours[0]:
            if word not in theirs and all(word in words for words in ours):
                return word
        return "finding"

    def _usable(self, survey: Survey) -> list[SurveyedColumn]:
        """The table's features. The reasons against the other columns go to `left_out`."""
        of_cases = [] if survey.nested else [*self.case, self.group or "", *self.where]
        taken = [survey.find(name) for name in of_cases]
        taken += self._grades_in(survey)
        usable = []
        for column in survey.columns.values():
            if column in taken:
                continue
            if reason := roles.unfit(column) or self._leak(survey, column):
                self.left_out[column.name] = reason
            else:
                usable.append(column)
        return usable

    def _leak(self, survey: Survey, column: SurveyedColumn) -> Reason | None:
        if column.kind not in ("number", "category") or self._case_ranks.isna().all():
            return None
        of_grades = {word for grade in self.grade_columns for word in grade.words}
        named = column.is_named_with((roles.VERDICT_WORDS | of_grades) - {"type", "of"})
        for association in self._associations(survey, column):
            if evidence := association.sign_of_leak(named_like_a_verdict=named):
                return Reason.leak(evidence)
        return None

    def _associations(self, survey: Survey, column: SurveyedColumn) -> Iterator[Association]:
        """With the grades in its own rows, and with those of its cases.

        The order of the scale is only a guess so far, so others are tried too.
        """
        values = column.numbers.to_numpy() if column.numeric else _by_meaning(column)
        has_findings = survey is not self.table_of_cases
        grades = self._grades_in(survey)
        if grades and not (has_findings and grades == [self.label]):
            in_rows = pd.concat([self._ranks[grade] for grade in grades], axis=1)
            yield Association(values, GradedSample(_whole(in_rows.max(axis=1))))
            if len(grades) > 1:
                yield Association(values, GradedSample(_whole(in_rows.min(axis=1))))
            if not has_findings:
                return

        cases = survey.cases(self.case)
        ranks = survey.case_ids(self.case).map(self._case_ranks)
        yield Association(values, GradedSample(_whole(ranks), cases))
        if has_findings and self.ordered_by != "user":
            yield Association(values, GradedSample(_whole(ranks.max() - ranks), cases))
        if has_findings and self.ordered_by is None:
            # The worse a case, the more different grades its findings have.
            variety = pd.Series(values).groupby(cases).transform("nunique").groupby(ranks).mean()
            yield Association(
                values, GradedSample(_whole(ranks.map(variety.rank(method="first") - 1)), cases)
            )


def _without_grades(survey: Survey, case: list[str], is_told: bool) -> tuple[list[str], list[str]]:
    """The id of the cases in a table that has no grades, and the columns that may be its group."""
    columns = survey.columns.values()
    keys = [column.name for column in columns if roles.counts_runs_of_rows(column)]
    if not case:
        return roles.leading_number(survey), keys
    own_id = [] if is_told else roles.ids_within(survey, case)
    return (own_id, case + keys) if own_id else (case, keys)


def _without(columns: list[SurveyedColumn], keys: set[str]) -> list[SurveyedColumn]:
    return [column for column in columns if name_key(column.name) not in keys]


def _of_whole_cases(columns: list[SurveyedColumn], cases: np.ndarray) -> list[SurveyedColumn]:
    """The columns on which all the rows of each case agree."""
    in_larger_cases = np.bincount(cases)[cases] > 1
    found = []
    for column in columns:
        # A column that is nearly always the same would agree within cases by chance.
        n_uncommon = (column.text[in_larger_cases] != column.counts.index[0]).sum()
        if n_uncommon >= 10 and column.describes(cases):
            found.append(column)
    return found


def _whole(ranks: pd.Series) -> np.ndarray:
    """The ranks as whole numbers, with UNKNOWN where they are missing."""
    return ranks.fillna(UNKNOWN).to_numpy(int)


def _by_meaning(column: SurveyedColumn) -> pd.Categorical:
    """The column's cells, with one category for all spellings of a value."""
    keys = {text: str(value_key(text)) for text in column.counts.index}
    return pd.Categorical(column.text.map(keys))
