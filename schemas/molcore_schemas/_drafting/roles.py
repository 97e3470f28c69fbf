"""What each column seems to be for: a grade, the id of a case or a group, or a feature."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from molcore.internal import value_key
from molcore.limits import MAX_CATEGORIES
from molcore_schemas._drafting.scales import guess_scale, in_order_of_words
from molcore_schemas._drafting.survey import Survey, SurveyedColumn
from molcore_schemas._reading.documents import FILE

# Both run from the surest sign of a label to the weakest.
_SURE_GRADE_WORDS = ("grade", "label", "severity", "target", "birads", "assessment", "bucket")
GRADE_WORDS = (
    *_SURE_GRADE_WORDS,
    *("cond", "condition", "stage", "rating", "class", "level", "risk", "score", "category", "y"),
)
_OF_THE_WHOLE = {"overall", "final", "case", "max", "worst"}
_NOT_FINAL = {"initial", "previous", "prior", "predicted", "provisional", "old", "last", "first"}
VERDICT_WORDS = {
    *GRADE_WORDS,
    *("eval", "evaluation", "status", "outcome", "result", "pathology", "diagnosis"),
}
ID_WORDS = {
    *("id", "key", "case", "number", "no", "num", "nr", "serial", "uuid", "accession"),
    *("ref", "reference", "index"),
}
GROUP_WORDS = {
    *("patient", "subject", "person", "site", "city", "hospital", "clinic", "station"),
    *("group", "line"),
}
_PERIOD_WORDS = {"year", "quarter", "month", "week", "period", "season", "round", "wave"}
_CASE_WORDS = ("case", "inspection", "visit", "report", "claim", "order", "ticket", "advisory")
"""An id with such a word in its name is that of a case, even if its findings have several dates."""
_NAMING_WORDS = {"name", "address", "street", "phone", "telephone", "email", "url", "owner"}
_END_IN_ID = ("acid", "grid", "fluid", "liquid", "humid", "solid", "valid", "paid", "oid", "lipid")

_SURE_EVIDENCE = 1.8
"""More than a word such as "class" gives in a name such as road_class."""

MOST_GRADES = 15
FEWEST_CASES = 16
MOST_FINDINGS = 30
FEW_REPEATS = 0.02
"""In a table of cases, up to this share of the rows may repeat an id by mistake."""


# Grades.


def label_candidates(
    surveys: list[Survey], taken: list[str], scale: list[str] | None
) -> list[SurveyedColumn]:
    """The columns that may be the label, the likeliest first: by their name and their values.

    An empty one may be waiting for its grades. With a `scale`, a filled one must have some of its.
    One with no sign of being a label is only a candidate if it is the last that could be.
    """
    columns = [column for survey in surveys for column in survey.columns.values()]
    possible = [each for each in columns if 2 <= each.n_values <= MOST_GRADES]
    if scale:
        grades = set(map(value_key, scale))
        possible = [each for each in columns if _share_of(each, grades) > 0.5]
    possible = [column for column in possible if column.name not in taken]
    has_label = any(is_surely_a_label(column, scale) for column in possible)
    awaits_grades = _grades_the_whole if has_label else _is_named_for_grades
    empty = [each for each in columns if not each.n_values and awaits_grades(each)]
    likely = [column for column in [*possible, *empty] if _evidence_of_label(column) > 0]
    if likely:
        return sorted(likely, key=lambda column: -_evidence_of_label(column))
    return possible[-1:] if len(surveys) == 1 or scale else []


def is_surely_a_label(column: SurveyedColumn, scale: list[str] | None) -> bool:
    """Whether its name or its words say so. A table with no grades has columns of 1, 2, 3 too."""
    has_words_of_the_scale = bool(scale) and not column.numeric
    return has_words_of_the_scale or _evidence_of_label(column) >= _SURE_EVIDENCE


def stands_as_a_label(column: SurveyedColumn, surveys: list[Survey]) -> bool:
    """Whether anything speaks for it as the label, if only that it comes last and has an order."""
    is_last = any(column is [*survey.columns.values()][-1] for survey in surveys)
    has_order = guess_scale([column]).ordered_by is not None
    return _evidence_of_label(column) > 0 or (is_last and has_order)


def _share_of(column: SurveyedColumn, keys: set[str | float]) -> float:
    """The share of its different values that have one of these keys, if it has few."""
    values = column.counts.index[: MOST_GRADES + 1]
    is_few = 0 < len(values) <= max(MOST_GRADES, len(keys))
    return float(np.mean([value_key(value) in keys for value in values])) if is_few else 0.0


def _evidence_of_label(column: SurveyedColumn) -> float:
    evidence = 0.0
    if word := _grade_word(column):
        evidence = (3 if word in _SURE_GRADE_WORDS else 1.5) - GRADE_WORDS.index(word) / 100
        if _grades_the_whole(column):
            evidence += 0.5
    if column.n_values > 2 and in_order_of_words(column.counts.index):
        evidence += 2
    if column.is_named_with(_NOT_FINAL):
        evidence -= 1.2
    return evidence


def is_named_like_a_grade(column: SurveyedColumn) -> bool:
    return _grade_word(column) is not None and not has_id_in_name(column)


def _grade_word(column: SurveyedColumn) -> str | None:
    """The surest of the GRADE_WORDS in its name."""
    return next((word for word in GRADE_WORDS if word in column.words), None)


def _grades_the_whole(column: SurveyedColumn) -> bool:
    """Whether its name speaks of grades and of no part, as "overall grade" does."""
    return set(column.words) <= {*GRADE_WORDS, *_OF_THE_WHOLE}


def _is_named_for_grades(column: SurveyedColumn) -> bool:
    """Whether its name says that it holds grades, as "crash severity" does."""
    return _grades_the_whole(column) or column.words[-1] in _SURE_GRADE_WORDS


def grades_in(survey: Survey, label: SurveyedColumn) -> list[SurveyedColumn]:
    """The table's columns that are named like the label and use its grades, the label first."""
    scale = set(map(value_key, label.counts.index))
    namesake = survey.find(label.name)
    beside_label = namesake is label

    def is_alike(column: SurveyedColumn) -> bool:
        named = _grade_word(label) in column.words if beside_label else _grade_word(column)
        values = set(map(value_key, column.counts.index[: MOST_GRADES + 1]))
        # In another table, the words of the scale say enough.
        named = named or (
            not beside_label and not label.numeric and len(scale) > 2 and values <= scale
        )
        if not named or column.is_named_with(_NOT_FINAL) or not 2 <= len(values) <= MOST_GRADES:
            return False
        enough = len(values) / 2 if beside_label and label.numeric else len(values) - 1
        return len(values & scale) >= max(2, enough)

    others = [column for column in survey.columns.values() if column is not namesake]
    alike = list(filter(is_alike, others))
    return [namesake, *alike] if namesake else alike


def are_parts(columns: list[SurveyedColumn]) -> bool:
    """Whether several columns of grades each grade one part, and none the whole case."""
    if len(columns) < 2 or any(map(_grades_the_whole, columns)):
        return False
    first, *others = columns
    return any((first.text == other.text).mean() < 0.8 for other in others)


# Cases and groups.


def has_id_in_name(column: SurveyedColumn) -> bool:
    """Whether "id" is a word of its name, or ends one, as in inspectionid."""
    return any(
        word == "id" or (len(word) > 5 and word.endswith("id") and not word.endswith(_END_IN_ID))
        for word in column.words
    )


def is_named_like_id(column: SurveyedColumn) -> bool:
    """Whether its name has "id" or one of the ID_WORDS, and is not that of a count."""
    if column.name == FILE:
        return column.n_values == len(column.text)
    return has_id_in_name(column) or (column.is_named_with(ID_WORDS) and not _is_a_count(column))


def _is_a_count(column: SurveyedColumn) -> bool:
    """Whether it is named like number_of_x, or like NumCritical and has small numbers."""
    if column.words[:2] in (["number", "of"], ["no", "of"], ["num", "of"]):
        return True
    recur = column.n_values < column.n_filled / 2
    is_small = column.numbers.max() < 2 * MOST_FINDINGS or column.numbers.min() == 0
    return bool(column.words[:1] in (["num"], ["number"], ["nr"], ["no"]) and recur and is_small)


def could_be_id(column: SurveyedColumn) -> bool:
    if column.kind not in ("number", "category", "date") or column.name.lower() in GRADE_WORDS:
        return False
    return column.n_filled >= 0.99 * len(column.text) - 1 and column.whole


def guess_case(survey: Survey) -> list[str]:
    """An id that a few rows share makes them findings; or else columns that tell all rows apart."""
    n_rows = len(survey)
    columns = list(filter(could_be_id, survey.columns.values()))
    n_cases = {column: survey.n_cases([column.name]) for column in columns}
    rows_have_ids = any(map(is_named_like_id, _unique_ids(survey)))
    fewest = max(FEWEST_CASES, n_rows / MOST_FINDINGS)
    for column in sorted(columns, key=lambda each: (not is_named_like_id(each), -n_cases[each])):
        few_rows_each = fewest <= n_cases[column] < 0.98 * n_rows and column.kind != "date"
        if few_rows_each and _joins_findings(column, survey, rows_have_ids):
            if is_named_like_a_case(column.name):
                return [column.name]
            return [column.name, *moments_of_visits(survey, survey.cases([column.name]))]
    return row_id(survey)


def ids_within(survey: Survey, case: list[str]) -> list[str]:
    """The rows' own id, if nothing but its repeats says that `case` names the cases.

    With no grades to show what is graded, it is safer to ask about each row: a case's grade follows
    from those of its rows, and not the other way round.
    """
    column = survey.find(case[0]) if len(case) == 1 else None
    if column is None or is_named_like_id(column) or is_named_like_a_case(column.name):
        return []
    return [own.name for own in _unique_ids(survey)[:1] if own.name not in case]


def leading_number(survey: Survey) -> list[str]:
    """The first column, if it has another whole number in each row.

    With no id, answers are tied to the rows' places, and are lost when the table is sorted.
    """
    first = next(iter(survey.columns.values()))
    is_id = could_be_id(first) and FEWEST_CASES <= len(survey) == first.n_values
    return [first.name] if is_id else []


def _unique_ids(survey: Survey) -> list[SurveyedColumn]:
    """The columns that may each tell all rows apart, the likeliest first."""
    columns = list(filter(could_be_id, survey.columns.values()))
    shares = {column: survey.n_cases([column.name]) / len(survey) for column in columns}
    named = sorted(filter(is_named_like_id, columns), key=lambda column: -shares[column])
    texts = [column for column in columns if not column.numeric and shares[column] == 1]
    return [*(column for column in named if shares[column] >= 0.98), *texts]


def row_id(survey: Survey) -> list[str]:
    """One column or two that tell all rows apart, if there are such."""
    if unique := _unique_ids(survey):
        return [unique[0].name]
    columns = list(filter(could_be_id, survey.columns.values()))
    named = sorted(filter(is_named_like_id, columns), key=lambda column: -column.n_values)
    others = [column for column in columns if not column.numeric or column.kind == "date"]
    candidates = list(dict.fromkeys(column.name for column in [*named, *others]))[:6]
    for pair in itertools.combinations(candidates, 2):
        if survey.n_cases(list(pair)) == len(survey):
            return list(pair)
    return []


def moments_of_visits(survey: Survey, things: np.ndarray) -> list[str]:
    """A date, or a year and a part of it, in which a thing's rows mostly differ, as visits do."""
    has_several = np.bincount(things) > 1
    columns = list(filter(could_be_id, survey.columns.values()))
    periods = [column for column in columns if is_a_period(column)]
    for moments in [*([column] for column in columns if column.kind == "date"), periods]:
        if moments and has_several.any():
            days = survey.ids([column.name for column in moments])
            days = days.str.replace(r"[ t]\d\d?:.*", "", regex=True)
            if (days.groupby(things).nunique().to_numpy() > 1)[has_several].mean() > 0.5:
                return [column.name for column in moments]
    return []


def is_a_period(column: SurveyedColumn) -> bool:
    """Whether it says in which year or part of a year a row was, and no more."""
    return len(column.words) == 1 and column.words[0] in _PERIOD_WORDS


def is_named_like_a_case(name: str) -> bool:
    return any(word in name.lower() for word in _CASE_WORDS)


def _joins_findings(column: SurveyedColumn, survey: Survey, rows_have_ids: bool) -> bool:
    """Whether the few rows that share each value of the column seem to be one case's findings."""
    cases = survey.cases([column.name])
    n_cases = int(cases.max()) + 1
    named = is_named_like_id(column)
    names_a_group = column.is_named_with(GROUP_WORDS)
    stand_together = int(np.count_nonzero(np.diff(cases))) < 1.05 * n_cases
    if not rows_have_ids:
        if stand_together and (named or names_a_group or not column.numeric):
            return True
        return named and n_cases > len(survey) / 10
    # The rows' own id may be that of a case, so this takes more evidence.
    if not named or names_a_group or not stand_together:
        return False
    others = (other for other in survey.columns.values() if other is not column)
    return any(other.n_values > 1 and other.describes(cases) for other in others)


def share_repeated(survey: Survey, case: list[str]) -> float:
    """The share of rows whose case has an earlier row in the same file."""
    return 1 - survey.n_cases(case) / len(survey)


def guess_table_of_cases(
    surveys: list[Survey], case: list[str], repeats: float = FEW_REPEATS
) -> Survey | None:
    """The one table that lists nearly every case of the others, and each only once."""
    n_all = pd.concat([survey.ids(case) for survey in surveys]).nunique()
    n_listed = {
        survey: survey.ids(case).nunique()
        for survey in surveys
        if share_repeated(survey, case) <= repeats
    }
    most = max(n_listed.values(), default=0)
    fullest = [survey for survey, n in n_listed.items() if n == most]
    return fullest[0] if len(fullest) == 1 and most >= 0.95 * n_all else None


def guess_filter(
    survey: Survey, case: list[str], grades: list[SurveyedColumn], least_kept: float = 0.9
) -> dict[str, str]:
    """A column's commonest value, if the other rows only repeat ids and have no grade.

    It must keep more than the share `least_kept` of the cases.
    """
    cases = pd.Series(survey.cases(case))
    repeated = cases.duplicated().mean()
    graded = np.zeros(len(survey), dtype=bool)
    for column in grades:
        graded |= column.text.notna().to_numpy()
    where: dict[str, str] = {}
    most_kept = least_kept * cases.nunique()
    for column in survey.columns.values():
        if not 1 < column.n_values <= 30 or column.n_filled < len(survey):
            continue
        commonest = column.counts.index[0]
        kept = column.text == commonest
        ends_repeats = cases[kept].duplicated().mean() < repeated / 10
        if ends_repeats and graded[~kept].mean() < 0.5 and cases[kept].nunique() > most_kept:
            where = {column.name: commonest}
            most_kept = cases[kept].nunique()
    return where


def guess_group(survey: Survey, case: list[str], keys: Collection[str]) -> str | None:
    """A patient, a site or another id, each of which has several whole cases.

    Any of the `keys` may be one, if its values are too many for kinds of case.
    """
    cases = survey.cases(case)
    n_cases = cases.max() + 1
    for column in survey.columns.values():
        says_no_more = set(column.words) <= GROUP_WORDS | ID_WORDS
        named = (column.is_named_with(GROUP_WORDS) and says_no_more) or has_id_in_name(column)
        named |= column.name in keys and column.n_values > n_cases / MOST_FINDINGS
        several_each = 10 <= column.n_values < n_cases and [column.name] != case
        usable = named and several_each and column.n_filled == len(survey)
        if usable and (n_cases == len(survey) or column.describes(cases)):
            return column.name
    return None


def counts_runs_of_rows(column: SurveyedColumn) -> bool:
    """Whether it numbers short runs of rows, as 1, 1, 1, 2, 2, 3 numbers the tiles of six shots."""
    if not column.numeric or is_a_period(column) or column.counts.max() > MOST_FINDINGS:
        return False
    return column.numbers.iloc[0] in (0, 1) and bool(column.numbers.diff()[1:].isin([0, 1]).all())


# Features and views.


class Reason(NamedTuple):
    """Why a column or table is left out. Those of one `kind` are named in one warning."""

    words: str
    kind: Literal["leak", "id", "lacking"] | None = None

    @classmethod
    def leak(cls, evidence: str) -> Reason:
        return cls(f"it may leak the label ({evidence})", "leak")


def unfit(column: SurveyedColumn) -> Reason | None:
    """Why the column cannot be a feature, whatever the grades are."""
    # Such as Y or nothing.
    is_a_mark = column.kind == "category" and 10 <= column.n_filled <= len(column.text) / 2
    if column.n_values < 2 and not is_a_mark:
        return Reason("it is constant" if column.n_values else "it is empty")
    if _looks_like_id(column):
        return Reason("it looks like an id", "id")
    if column.kind == "number" and len(column.strays) > 10:
        return Reason("it mixes numbers with many other values")
    return None


def only_names(column: SurveyedColumn) -> Reason | None:
    """In a lookup, a name or an address that hardly two rows share says nothing of other rows."""
    if column.is_named_with(_NAMING_WORDS) and column.n_values > column.n_filled / 2:
        return Reason("it only tells which one is meant; `--carry` puts it in a worklist")
    return None


def _looks_like_id(column: SurveyedColumn) -> bool:
    if column.kind not in ("number", "category"):
        return False
    if has_id_in_name(column):
        return True
    all_differ = column.n_values == len(column.text) > 20
    if all_differ and (column.numbers.diff()[1:] == 1).all():  # it counts the rows
        return True
    are_many = column.n_values > max(MOST_GRADES, column.n_filled / 10)
    if is_named_like_id(column) and column.whole and are_many:
        return True
    most_categories = min(MAX_CATEGORIES, max(20, column.n_filled / 4))
    return column.kind == "category" and column.n_values > most_categories


def guess_views(features: list[SurveyedColumn]) -> dict[str, list[SurveyedColumn]]:
    """Sets of columns whose names start alike, or that are empty together. The rest are in none."""
    prefixes = Counter(
        column.words[0]
        for column in features
        if len(column.words) > 1 or (column.words and column.name[-1].isdigit())
    )
    by_prefix = {
        column: column.words[0]
        for column in features
        if column.words and prefixes[column.words[0]] > 1
    }
    gaps = {column: column.text.isna().to_numpy().tobytes() for column in features}
    prefix_by_gaps = {gaps[column]: prefix for column, prefix in by_prefix.items()}
    sets: dict[str | bytes, list[SurveyedColumn]] = {}
    for column in features:
        if column in by_prefix:
            sets.setdefault(by_prefix[column], []).append(column)
        elif column.text.isna().any():
            sets.setdefault(prefix_by_gaps.get(gaps[column], gaps[column]), []).append(column)
    if len(sets) < 2:
        return {}
    return {key if isinstance(key, str) else view[0].name: view for key, view in sets.items()}
