"""What each column seems to be for: a grade, the id of a case or a group, or a feature."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from molcore.internal import value_key, without_sentinel_grades
from molcore.limits import MAX_CATEGORIES
from molcore_schemas._drafting.survey import Survey, SurveyedColumn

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
SEVERITY = (
    *("none", "nil", "negative", "no", "false", "normal", "excellent", "verygood", "good"),
    *("sound", "ok", "benign", "negligible", "minimal", "verylow", "satisfactory", "low"),
    *("slight", "minor", "mild", "fair", "monitor", "medium", "mid", "moderate", "suspicious"),
    *("repair", "poor", "bad", "high", "major", "verypoor", "veryhigh", "serious", "severe"),
    *("malignant", "critical", "extreme", "replace", "failed", "fatal", "positive", "yes", "true"),
)
ID_WORDS = {
    *("id", "key", "case", "number", "no", "num", "nr", "serial", "uuid", "accession"),
    *("ref", "reference", "index"),
}
GROUP_WORDS = {
    *("patient", "subject", "person", "site", "city", "hospital", "clinic", "station"),
    *("group", "line"),
}
_END_IN_ID = ("acid", "grid", "fluid", "liquid", "humid", "solid", "valid", "paid", "oid", "lipid")
_NUMBERED_GRADE = re.compile(r"(\d+)\W+(\w.*)")  # 1: Slight
_SUBGRADE = re.compile(r"(\d+)[A-Za-z]")  # 4a

MOST_GRADES = 15
FEWEST_CASES = 16
MOST_FINDINGS = 30
FEW_REPEATS = 0.02
"""In a table of cases, up to this share of the rows may repeat an id by mistake."""

Order = Literal["user", "words", "numbers"]
"""What the order of a scale rests on."""


# Grades.


def label_candidates(surveys: list[Survey], taken: list[str]) -> list[SurveyedColumn]:
    """The columns that may be the label, the likeliest first: by their name and their values."""
    possible = [
        column
        for survey in surveys
        for column in survey.columns.values()
        if 2 <= column.n_values <= MOST_GRADES and column.name not in taken
    ]
    likely = [column for column in possible if _evidence_of_label(column) > 0]
    if likely:
        return sorted(likely, key=lambda column: -_evidence_of_label(column))
    return possible[-1:] if len(surveys) == 1 else []


def _evidence_of_label(column: SurveyedColumn) -> float:
    evidence = 0.0
    if word := _grade_word(column):
        evidence = (3 if word in _SURE_GRADE_WORDS else 1.5) - GRADE_WORDS.index(word) / 100
        if _grades_the_whole(column):
            evidence += 0.5
    if column.n_values > 2 and all(value_key(value) in SEVERITY for value in column.counts.index):
        evidence += 2
    if column.is_named_with(_NOT_FINAL):
        evidence -= 1.2
    return evidence


def _grade_word(column: SurveyedColumn) -> str | None:
    """The surest of the GRADE_WORDS in its name."""
    return next((word for word in GRADE_WORDS if word in column.words), None)


def _grades_the_whole(column: SurveyedColumn) -> bool:
    """Whether its name speaks of grades and of no part, as "overall grade" does."""
    return set(column.words) <= {*GRADE_WORDS, *_OF_THE_WHOLE}


def grades_in(survey: Survey, label: SurveyedColumn) -> list[SurveyedColumn]:
    """The table's columns that are named like the label and use its grades, the label first."""
    scale = set(map(value_key, label.counts.index))
    namesake = survey.find(label.name)
    beside_label = namesake is label

    def is_alike(column: SurveyedColumn) -> bool:
        named = _grade_word(label) in column.words if beside_label else _grade_word(column)
        values = set(map(value_key, column.counts.index[: MOST_GRADES + 1]))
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


def guess_scale(columns: list[SurveyedColumn]) -> tuple[list[str], Order | None]:
    """The grades from least to most severe, and what that order rests on, if anything."""
    # The commonest spelling of each grade comes last, and so wins.
    spelling = {value_key(text): text for column in columns for text in column.counts.index[::-1]}
    numbers = sorted(key for key in spelling if isinstance(key, float))
    numbered = [_NUMBERED_GRADE.fullmatch(text) for text in spelling.values()]
    if all(numbered) and not numbers:
        return _in_numbered_order(list(filter(None, numbered))), "numbers"
    if all(column.numeric for column in columns):
        grades = [(number, f"{number:g}") for number in without_sentinel_grades(numbers)]
        subgrades = filter(None, map(_SUBGRADE.fullmatch, spelling.values()))
        grades += [(float(match[1]), match[0]) for match in subgrades]
        return [text for _, text in sorted(grades)], "numbers"
    known = [spelling[key] for key in SEVERITY if key in spelling]
    if len(known) >= 2 and set(spelling) <= {*SEVERITY, "unknown", "pending", "ungraded"}:
        return known, "words"
    return sorted(spelling.values()), None


def _in_numbered_order(grades: list[re.Match[str]]) -> list[str]:
    """Grades such as "1: Slight" by their numbers; backwards if their words grow milder."""
    rising = sorted(grades, key=lambda match: int(match[1]))
    words = [value_key(match[2]) for match in rising]
    severities = [SEVERITY.index(word) for word in words if word in SEVERITY]
    if len(severities) > 1 and severities[0] > severities[-1]:
        rising.reverse()
    return [match[0] for match in rising]


# Cases and groups.


def has_id_in_name(column: SurveyedColumn) -> bool:
    """Whether "id" is a word of its name, or ends one, as in inspectionid."""
    return any(
        word == "id" or (len(word) > 5 and word.endswith("id") and not word.endswith(_END_IN_ID))
        for word in column.words
    )


def is_named_like_id(column: SurveyedColumn) -> bool:
    """Whether its name has "id" or one of the ID_WORDS, and is not that of a count."""
    is_a_count = column.words[:2] in (["number", "of"], ["no", "of"])
    return has_id_in_name(column) or (column.is_named_with(ID_WORDS) and not is_a_count)


def _could_be_id(column: SurveyedColumn) -> bool:
    if column.kind not in ("number", "category", "date") or column.name.lower() in GRADE_WORDS:
        return False
    return column.n_filled >= 0.99 * len(column.text) - 1 and column.whole


def guess_case(surveys: list[Survey]) -> list[str]:
    """The id columns. For several tables, that is an id that they all have."""
    if len(surveys) == 1:
        return _case_in(surveys[0])
    common = [
        column
        for column in surveys[0].columns.values()
        if _could_be_id(column)
        and column.kind != "date"
        and all(survey.find(column.name) for survey in surveys)
    ]
    if not common:
        return []
    named = [each for each in common if is_named_like_id(each) and each.n_values >= FEWEST_CASES]
    return [max(named or common, key=lambda column: column.n_values).name]


def _case_in(survey: Survey) -> list[str]:
    """An id that a few rows share makes them findings; or else columns that tell all rows apart."""
    n_rows = len(survey)
    columns = list(filter(_could_be_id, survey.columns.values()))
    n_cases = {column: survey.n_cases([column.name]) for column in columns}
    texts = [column for column in columns if not column.numeric]
    named = sorted(filter(is_named_like_id, columns), key=lambda column: -n_cases[column])
    unique = [column for column in named if n_cases[column] >= 0.98 * n_rows]
    unique += [column for column in texts if n_cases[column] == n_rows]

    rows_have_ids = any(map(is_named_like_id, unique))
    fewest = max(FEWEST_CASES, n_rows / MOST_FINDINGS)
    for column in sorted(columns, key=lambda column: (column not in named, -n_cases[column])):
        few_rows_each = fewest <= n_cases[column] < 0.98 * n_rows and column.kind != "date"
        if few_rows_each and _joins_findings(column, survey, rows_have_ids):
            return [column.name]
    if unique:
        return [unique[0].name]
    candidates = list(dict.fromkeys(column.name for column in [*named, *texts]))[:6]
    for pair in itertools.combinations(candidates, 2):
        if survey.n_cases(list(pair)) == n_rows:
            return list(pair)
    return []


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


def guess_table_of_cases(surveys: list[Survey], case: list[str]) -> Survey | None:
    """The one table that lists nearly every case of the others, and each only once."""
    n_all = pd.concat([survey.ids(case) for survey in surveys]).nunique()
    n_listed = {
        survey: survey.ids(case).nunique()
        for survey in surveys
        if share_repeated(survey, case) <= FEW_REPEATS
    }
    most = max(n_listed.values(), default=0)
    fullest = [survey for survey, n in n_listed.items() if n == most]
    return fullest[0] if len(fullest) == 1 and most >= 0.95 * n_all else None


def guess_filter(survey: Survey, case: list[str], grades: list[SurveyedColumn]) -> dict[str, str]:
    """A column's commonest value, if the other rows only repeat ids and have no grade."""
    cases = pd.Series(survey.cases(case))
    repeated = cases.duplicated().mean()
    graded = pd.concat([column.text for column in grades], axis=1).notna().any(axis=1)
    where: dict[str, str] = {}
    most_kept = 0.9 * cases.nunique()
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


def guess_group(survey: Survey, case: list[str]) -> str | None:
    """A patient, a site or another id, each of which has several whole cases."""
    cases = survey.cases(case)
    n_cases = cases.max() + 1
    for column in survey.columns.values():
        says_no_more = set(column.words) <= GROUP_WORDS | ID_WORDS
        named = (column.is_named_with(GROUP_WORDS) and says_no_more) or has_id_in_name(column)
        several_each = 10 <= column.n_values < n_cases and [column.name] != case
        usable = named and several_each and column.n_filled == len(survey)
        if usable and (n_cases == len(survey) or column.describes(cases)):
            return column.name
    return None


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
        return Reason("it is constant")
    if _looks_like_id(column):
        return Reason("it looks like an id", "id")
    if column.kind == "number" and len(column.strays) > 10:
        return Reason("it mixes numbers with many other values")
    return None


def _looks_like_id(column: SurveyedColumn) -> bool:
    if column.kind not in ("number", "category"):
        return False
    if has_id_in_name(column):
        return True
    all_differ = column.n_values == len(column.text) > 20
    if all_differ and (column.numbers.diff()[1:] == 1).all():  # it counts the rows
        return True
    if column.is_named_with(ID_WORDS) and column.whole and column.n_values > column.n_filled / 10:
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
