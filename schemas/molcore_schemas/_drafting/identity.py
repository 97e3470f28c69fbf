"""Which columns name a case, which a group, and which table lists the cases."""

from __future__ import annotations

import itertools

import numpy as np
import pandas as pd

from molcore_schemas._drafting.grades import GRADE_WORDS
from molcore_schemas._drafting.survey import Survey, SurveyedColumn, describes_cases

ID_WORDS = {"id", "key", "case", "number", "no", "num", "nr", "serial", "uuid", "accession"}
ID_WORDS |= {"ref", "reference", "index"}
GROUP_WORDS = {"patient", "subject", "person", "site", "city", "hospital", "clinic", "station"}
GROUP_WORDS |= {"group", "line"}
_END_IN_ID = ("acid", "grid", "fluid", "liquid", "humid", "solid", "valid", "paid", "oid", "lipid")
FEWEST_CASES, MOST_FINDINGS = 16, 30


def named_id(column: SurveyedColumn) -> bool:
    """Whether "id" is a word of its name, or ends one, as in inspectionid."""
    return any(
        word == "id" or (len(word) > 5 and word.endswith("id") and not word.endswith(_END_IN_ID))
        for word in column.words
    )


def _could_be_id(column: SurveyedColumn) -> bool:
    plain = column.kind in ("number", "category", "date") and column.name.lower() not in GRADE_WORDS
    return plain and column.n_filled >= 0.99 * len(column.text) - 1 and column.whole


def is_named(column: SurveyedColumn) -> bool:
    counts = column.words[:2] in (["number", "of"], ["no", "of"])
    return named_id(column) or (bool(ID_WORDS & set(column.words)) and not counts)


def guess_case(surveys: list[Survey]) -> list[str]:
    """For several tables, an id that they all have. For one, see `_case_in`."""
    if len(surveys) == 1:
        return _case_in(surveys[0])
    first = surveys[0].columns.values()
    common = [c for c in first if _could_be_id(c) and all(s.find(c.name) for s in surveys)]
    common = [column for column in common if column.kind != "date"]
    named = [c for c in common if is_named(c) and c.n_values >= FEWEST_CASES]
    return [c.name for c in sorted(named or common, key=lambda c: -c.n_values)[:1]]


def _case_in(survey: Survey) -> list[str]:
    """An id that a few rows share makes them findings; or else columns that tell all rows apart."""
    columns = [column for column in survey.columns.values() if _could_be_id(column)]
    cases = {column: survey.cases([column.name]) for column in columns}
    count = {column: int(cases[column].max()) + 1 for column in columns}
    texts = [column for column in columns if not column.numeric]
    named = sorted(filter(is_named, columns), key=lambda column: -count[column])
    unique = [c for c in named if count[c] >= 0.98 * len(survey)]
    unique += [c for c in texts if count[c] == len(survey)]
    for column in sorted(columns, key=lambda c: (c not in named, -count[c])):
        few_rows = (
            max(FEWEST_CASES, len(survey) / MOST_FINDINGS) <= count[column] < 0.98 * len(survey)
        )
        if not few_rows or column.kind == "date":
            continue
        of_people = bool(GROUP_WORDS & set(column.words))
        together = int(np.count_nonzero(np.diff(cases[column]))) < 1.05 * count[column]
        others = (c for c in survey.columns.values() if c is not column and c.n_values > 1)
        if any(map(is_named, unique)):  # that may be the id of a finding
            likely = column in named and not of_people and together
            likely = likely and any(describes_cases(other, cases[column]) for other in others)
        else:
            likely = together and (of_people or column in named or column in texts)
            likely = likely or (column in named and count[column] > len(survey) / 10)
        if likely:
            return [column.name]
    if unique:
        return [unique[0].name]
    for pair in itertools.combinations(list(dict.fromkeys([*named, *texts]))[:6], 2):
        if survey.cases([column.name for column in pair]).max() + 1 == len(survey):
            return [column.name for column in pair]
    return []


def share_repeated(survey: Survey, case: list[str]) -> float:
    """The share of rows whose case has an earlier row in the same file."""
    return float(1 - (survey.cases(case).max() + 1) / len(survey))


def guess_table_of_cases(surveys: list[Survey], case: list[str]) -> Survey | None:
    """The one table that lists nearly every case of the others, and each only once."""
    everyone = pd.concat([survey.ids(case) for survey in surveys]).nunique()
    single = {s: s.ids(case).nunique() for s in surveys if share_repeated(s, case) <= 0.02}
    listing = [s for s in single if single[s] == max(single.values()) >= 0.95 * everyone]
    return listing[0] if len(listing) == 1 else None


def guess_filter(survey: Survey, case: list[str], grades: list[SurveyedColumn]) -> dict[str, str]:
    """A column's commonest value, if the other rows only repeat ids and have no grade."""
    cases, found = pd.Series(survey.cases(case)), []
    graded = pd.concat([column.text for column in grades], axis=1).notna().any(axis=1)
    for column in survey.columns.values():
        if 1 < column.n_values <= 30 and column.n_filled == len(survey):
            kept = column.text == column.counts.index[0]
            repeats = cases[kept].duplicated().mean()
            if repeats < cases.duplicated().mean() / 10 and graded[~kept].mean() < 0.5:
                found.append((cases[kept].nunique(), {column.name: column.counts.index[0]}))
    covered, where = max(found, key=lambda option: option[0], default=(0, {}))
    return where if covered > 0.9 * cases.nunique() else {}


def guess_group(survey: Survey, case: list[str]) -> str | None:
    """A patient, a site or another id, each of which has several whole cases."""
    cases = survey.cases(case)
    for column in survey.columns.values():
        words = set(column.words)
        named = (GROUP_WORDS & words and words <= GROUP_WORDS | ID_WORDS) or named_id(column)
        several = 10 <= column.n_values <= cases.max() and [column.name] != case
        usable = named and several and column.n_filled == len(survey)
        if usable and (cases.max() + 1 == len(survey) or describes_cases(column, cases)):
            return column.name
    return None
