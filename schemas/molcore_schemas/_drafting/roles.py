"""Which columns hold grades, and in what order those run."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from molcore.limits import MAX_CATEGORIES
from molcore_schemas._drafting.survey import Survey, SurveyedColumn, describes_cases
from molcore_schemas._text import value_key, words_of

# From the surest sign of a label to the weakest.
GRADE_WORDS = (
    *("grade", "label", "severity", "target", "birads", "assessment", "bucket", "cond"),
    *("condition", "stage", "rating", "class", "level", "risk", "score", "category", "y"),
)
_SURE, _OF_THE_WHOLE = 7, {"overall", "final", "case", "max", "worst"}
_NOT_FINAL = {"initial", "previous", "prior", "predicted", "provisional", "old", "last", "first"}
SEVERITY = (
    *("none", "nil", "negative", "no", "false", "normal", "excellent", "verygood", "good"),
    *("sound", "ok", "benign", "negligible", "minimal", "verylow", "satisfactory", "low"),
    *("slight", "minor", "mild", "fair", "monitor", "medium", "mid", "moderate", "suspicious"),
    *("repair", "poor", "bad", "high", "major", "verypoor", "veryhigh", "serious", "severe"),
    *("malignant", "critical", "extreme", "replace", "failed", "fatal", "positive", "yes", "true"),
)
MOST_GRADES = 15
_NUMBERED = re.compile(r"(\d+)\W+(\w.*)")


def label_candidates(surveys: list[Survey], taken: list[str]) -> list[SurveyedColumn]:
    """The columns that may be the label, the likeliest first: by their name and their values."""
    few = [
        column
        for survey in surveys
        for column in survey.columns.values()
        if 2 <= column.n_values <= MOST_GRADES and column.name not in taken
    ]
    named = sorted((c for c in few if _evidence(c) > 0), key=lambda column: -_evidence(column))
    return named or few[-1:] * (len(surveys) == 1)


def _evidence(column: SurveyedColumn) -> float:
    words = set(column.words)
    place = next((i for i, word in enumerate(GRADE_WORDS) if word in words), None)
    by_name = 0 if place is None else (3 if place < _SURE else 1.5) - place / 100
    ladder = column.n_values > 2 and all(value_key(v) in SEVERITY for v in column.counts.index)
    plain = words <= {*GRADE_WORDS, *_OF_THE_WHOLE}
    return (by_name and by_name + plain / 2) + 2 * ladder - 1.2 * bool(words & _NOT_FINAL)


def grades_in(survey: Survey, label: SurveyedColumn) -> list[SurveyedColumn]:
    """The table's columns that are named like the label and use its grades, the label first."""
    word = next((word for word in GRADE_WORDS if word in label.words), None)
    scale, same = set(map(value_key, label.counts.index)), survey.find(label.name)

    def alike(column: SurveyedColumn) -> bool:
        named = word in column.words if same is label else bool({*column.words} & {*GRADE_WORDS})
        own = set(map(value_key, column.counts.index[: MOST_GRADES + 1]))
        enough = len(own) / 2 if same is label and label.numeric else len(own) - 1
        usable = 2 <= len(own) <= MOST_GRADES and not _NOT_FINAL & set(column.words)
        return named and usable and len(own & scale) >= max(2, enough)

    others = [column for column in survey.columns.values() if column is not same and alike(column)]
    return [same, *others] if same else others


def are_parts(columns: list[SurveyedColumn]) -> bool:
    """Whether several columns of grades each grade one part, and none the whole case."""
    plain = any(set(column.words) <= {*GRADE_WORDS, *_OF_THE_WHOLE} for column in columns)
    agree = [(columns[0].text == other.text).mean() for other in columns[1:]]
    return len(columns) > 1 and not plain and min(agree) < 0.8


def guess_scale(columns: list[SurveyedColumn]) -> tuple[list[str], str | None]:
    """The grades, and what their order rests on: "numbers", "words" or nothing."""
    spelling = {value_key(text): text for c in columns for text in c.counts.index[::-1]}
    numbered = [_NUMBERED.fullmatch(text) for text in spelling.values()]
    if all(numbered) and not any(isinstance(key, float) for key in spelling):  # 1: Slight
        rising = sorted(filter(None, numbered), key=lambda match: int(match[1]))
        steps = [SEVERITY.index(key) for m in rising if (key := value_key(m[2])) in SEVERITY]
        falls = len(steps) > 1 and steps[0] > steps[-1]
        return [match[0] for match in rising[:: -1 if falls else 1]], "numbers"
    if all(column.numeric for column in columns):
        numbers = sorted(key for key in spelling if isinstance(key, float))
        grades = [(key, f"{key:g}") for key in _without_sentinels(numbers)]
        subgrades = [re.fullmatch(r"(\d+)[A-Za-z]", text) for text in spelling.values()]  # 4a, 4b
        grades += [(float(match[1]), match[0]) for match in subgrades if match]
        return [text for _, text in sorted(grades)], "numbers"
    known = [spelling[key] for key in SEVERITY if key in spelling]
    if len(known) >= 2 and set(spelling) <= {*SEVERITY, "unknown", "pending", "ungraded"}:
        return known, "words"
    return sorted(spelling.values()), None


def _without_sentinels(numbers: list[float]) -> list[float]:
    """Without a 9 or 99 that follows a gap, or a -1 below grades that start from 0 or 1."""
    if len(numbers) > 2 and numbers[-1] in (9, 99, 999) and np.diff(numbers)[-1] > 2:
        numbers = numbers[:-1]
    below = len(numbers) > 3 and numbers[0] in (-1, -9, -99, -999) and numbers[1] >= 0
    return numbers[1:] if below else numbers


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


VERDICT_WORDS = {*GRADE_WORDS, "eval", "evaluation", "status", "outcome", "result"}
VERDICT_WORDS |= {"pathology", "diagnosis"}
GIVES_AWAY, MARKS_A_GRADE, SUSPICIOUS = 0.96, 0.9, 0.3


class Reason(NamedTuple):
    """Why a column or table is left out. Those of one `kind` are named in one warning."""

    words: str
    kind: Literal["leak", "id", "lacking"] | None = None


ID = Reason("it looks like an id", "id")


def leaks(evidence: str) -> Reason:
    return Reason(f"it may leak the label ({evidence})", "leak")


def unfit(column: SurveyedColumn) -> Reason | None:
    """Why the column cannot be a feature, whatever the grades are."""
    n_rows, filled, plain = len(column.text), column.n_filled, column.kind in ("number", "category")
    is_a_mark = column.kind == "category" and 10 <= filled <= n_rows / 2  # such as Y or nothing
    if column.n_values < 2 and not is_a_mark:
        return Reason("it is constant")
    counts_rows = column.n_values == n_rows > 20 and (column.numbers.diff()[1:] == 1).all()
    many = ID_WORDS & set(column.words) and column.whole and column.n_values > filled / 10
    if plain and (named_id(column) or counts_rows or many):
        return ID
    if column.kind == "category" and column.n_values > min(MAX_CATEGORIES, max(20, filled / 4)):
        return ID
    if column.kind == "number" and len(column.strays) > 10:
        return Reason("it mixes numbers with many other values")
    return None


def leak(
    name: str, text: pd.Series, numbers: pd.Series, ranks: pd.Series, words: set[str]
) -> Reason | None:
    """Why the values seem to give the grades away. `words` in a name make that likelier."""
    known = ranks.notna() & text.notna()
    y, x, numbers, n = ranks[known], text[known], numbers[known], int(known.sum())
    if n < 20 or y.nunique() < 2 or x.nunique() < 2:
        return None
    correlation, few = 0.0, x.nunique() <= 30
    if numbers.nunique() > 1:
        if y[numbers.notna()].nunique() > 1:
            correlation = abs(numbers.rank().corr(y.where(numbers.notna()).rank()))
        if not few:
            x = np.ceil(numbers.rank(pct=True, method="min") * min(200, n // 4)).fillna(-1)
    # Each half predicts the other, as a column of many values would otherwise seem to know all.
    half = np.random.default_rng(0).random(n) < 0.5
    counts = y[half].groupby(x[half]).value_counts().unstack(fill_value=0)
    seen = ~half & x.isin(counts.index).to_numpy()
    hits = x[seen].map(counts.idxmax(axis=1)) == y[seen]
    chance = y.value_counts(normalize=True).max()
    lookup = (hits.mean() - chance) / (1 - chance) if len(hits) > n / 4 else 0.0
    strength = float(max(correlation, lookup, 0.0))
    if strength >= GIVES_AWAY or (strength >= SUSPICIOUS and words & set(words_of(name))):
        return leaks(f"association {strength:.2f}")
    for grade in counts.columns[counts.sum() >= 10] if few else ():  # as a count of deaths does
        said, true = x[seen].map(counts[grade] > counts.sum(axis=1) / 2), y[seen] == grade
        if said.nunique() == true.nunique() == 2 and said.corr(true) >= MARKS_A_GRADE:
            return leaks("it all but marks one grade")
    return None


def guess_views(features: list[SurveyedColumn]) -> tuple[dict[str, list[str]], list[str], str]:
    """Views, shared columns, and what the guess rests on."""
    prefixes = Counter(
        c.words[0] for c in features if len(c.words) > 1 or (c.words and c.name[-1].isdigit())
    )
    keys: dict[str, Any] = {}
    for column in features:
        empty = column.text.isna().to_numpy()
        if column.words and prefixes[column.words[0]] > 1:
            keys[column.name] = column.words[0]
        elif empty.any():
            keys[column.name] = empty.tobytes()
    patterns = {
        c.text.isna().to_numpy().tobytes(): keys[c.name]
        for c in features
        if isinstance(keys.get(c.name), str)
    }
    views: dict[Any, list[str]] = {}
    for name, key in keys.items():
        views.setdefault(patterns.get(key, key), []).append(name)
    if len(views) < 2:
        return {"main": [column.name for column in features]}, [], "nothing sets any columns apart"
    named = {key if isinstance(key, str) else columns[0]: columns for key, columns in views.items()}
    shared = [column.name for column in features if column.name not in keys]
    return named, shared, "from prefixes of names, and from which columns are empty together"
