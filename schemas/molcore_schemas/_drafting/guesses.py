"""What each column is probably for."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from molcore_schemas._drafting.survey import Column, Survey
from molcore_schemas._text import name_key, value_key

ID_WORDS = {"id", "key", "case", "number", "no", "num", "nr", "serial", "uuid", "ref", "accession"}
GROUP_WORDS = {
    "patient",
    "subject",
    "person",
    "site",
    "city",
    "hospital",
    "clinic",
    "station",
    "group",
    "line",
}
GRADE_WORDS = (
    *("grade", "label", "severity", "target", "birads", "assessment", "bucket", "cond"),
    *("condition", "stage", "rating", "class", "level", "risk", "score", "category", "y"),
)
VERDICT_WORDS = {
    *GRADE_WORDS,
    "eval",
    "evaluation",
    "status",
    "outcome",
    "result",
    "pathology",
    "diagnosis",
}
CODE_WORDS = {"type", "kind", "code", "class", "category", "method", "meth"}
SEVERITY = (
    *(
        "none",
        "nil",
        "negative",
        "no",
        "false",
        "normal",
        "excellent",
        "verygood",
        "good",
        "sound",
        "ok",
    ),
    *("benign", "minimal", "verylow", "satisfactory", "low", "minor", "mild", "fair", "monitor"),
    *(
        "medium",
        "mid",
        "moderate",
        "suspicious",
        "repair",
        "poor",
        "bad",
        "high",
        "major",
        "verypoor",
    ),
    *(
        "veryhigh",
        "serious",
        "severe",
        "malignant",
        "critical",
        "replace",
        "failed",
        "positive",
        "yes",
        "true",
    ),
)
MOST_GRADES = 15
GIVES_AWAY, SUSPICIOUS = 0.96, 0.3


def guess_case(surveys: list[Survey]) -> list[str]:
    """For one table, columns that tell its rows apart; for several, an id that they all have."""
    first = surveys[0]
    common = [c for c in first.columns.values() if all(find(s, c.name) for s in surveys)]
    whole = [c for c in common if c.text.notna().all() and not (c.numbers % 1).any()]
    named = sorted((c for c in whole if ID_WORDS & set(c.words)), key=lambda c: -c.n_values)
    if len(surveys) > 1:
        return [c.name for c in (named or sorted(whole, key=lambda c: -c.n_values))[:1]]
    texts = [c for c in whole if not c.numeric]
    for column, share in [*((c, 0.8) for c in named), *((c, 1.0) for c in texts)]:
        if column.n_values >= share * len(first):
            return [column.name]
    for pair in itertools.combinations(list(dict.fromkeys([*named, *texts]))[:6], 2):
        if not pd.concat([column.text for column in pair], axis=1).duplicated().any():
            return [column.name for column in pair]
    repeated = [c for c in named if "id" in c.words and c.n_values > MOST_GRADES]
    return [c.name for c in repeated if not GROUP_WORDS & set(c.words)][:1]


def find(survey: Survey, name: str) -> Column | None:
    return next((c for c in survey.columns.values() if name_key(c.name) == name_key(name)), None)


def guess_table_of_cases(graded: list[Survey], case: list[str]) -> Survey | None:
    """Of several graded tables, the one that lists every case of the others exactly once."""
    keys = {
        survey: list(zip(*(c.text for name in case if (c := find(survey, name))), strict=True))
        for survey in graded
    }
    everyone = {key for found in keys.values() for key in found}
    listing = [s for s, found in keys.items() if len(found) == len(set(found)) == len(everyone)]
    return listing[0] if len(listing) == 1 else None


def guess_filter(survey: Survey, case: list[str]) -> tuple[str, str] | None:
    """A column and its commonest value, if the rows that have it hardly ever repeat an id."""
    ids = pd.concat([column.text for name in case if (column := find(survey, name))], axis=1)
    found = []
    for column in survey.columns.values():
        if 1 < column.n_values <= 30 and column.text.notna().all():
            kept = ids[column.text == (value := column.text.mode()[0])]
            if kept.duplicated().mean() < ids.duplicated().mean() / 10:
                found.append((len(kept.drop_duplicates()), column.name, value))
    covered, name, value = max(found, key=lambda option: option[0], default=(0, "", ""))
    return (name, value) if covered > 0.9 * len(ids.drop_duplicates()) else None


def guess_group(survey: Survey) -> str | None:
    columns = (
        c for c in survey.columns.values() if GROUP_WORDS & set(c.words) and c.text.notna().all()
    )
    likely = (c for c in columns if set(c.words) <= GROUP_WORDS | ID_WORDS and c.n_values >= 10)
    return next((c.name for c in likely), None)


def guess_grades(survey: Survey, taken: list[str], *, by_name_only: bool) -> list[Column]:
    """The label, or several columns that are named alike and grade a part each."""
    few = [
        c for c in survey.columns.values() if 2 <= c.n_values <= MOST_GRADES and c.name not in taken
    ]
    for word in GRADE_WORDS:
        if named := [column for column in few if word in column.words]:
            values = [set(column.text.dropna()) for column in named]
            alike = [
                c
                for c, own in zip(named, values, strict=True)
                if len(own & values[0]) >= len(own) / 2
            ]
            return alike if len(alike) > 1 else named[:1]
    return [] if by_name_only else few[-1:]


def guess_scale(columns: list[Column]) -> tuple[list[str], bool]:
    """The grades, and whether anything suggests their order."""
    spelling = {value_key(text): text for c in columns for text in c.text.dropna().unique()[::-1]}
    if all(column.numeric for column in columns):
        numbers = [(key, f"{key:g}") for key in spelling if isinstance(key, float)]
        subgrades = [re.fullmatch(r"(\d+)[A-Za-z]", text) for text in spelling.values()]  # 4a, 4b
        numbers += [(float(match[1]), match[0]) for match in subgrades if match]
        return [text for _, text in sorted(numbers)], True
    if all(key in SEVERITY for key in spelling):
        return [spelling[key] for key in SEVERITY if key in spelling], True
    return sorted(spelling.values()), False


def reason_to_leave_out(
    column: Column, n_rows: int, grades: pd.Series, label_words: set[str]
) -> str | None:
    filled = int(column.text.notna().sum())
    if column.n_values < 2:
        return "it is constant"
    words = set(column.words)
    whole = not (column.numbers % 1).any()
    counts_rows = (
        whole and column.n_values == n_rows > 20 and (column.numbers.diff()[1:] == 1).all()
    )
    if (
        "id" in words
        or counts_rows
        or (ID_WORDS & words and whole and column.n_values > filled / 10)
    ):
        return "it looks like an id"
    if not column.numeric and column.n_values > max(100 if filled > 200 else 20, filled / 20):
        return "it looks like an id, a date or free text"
    if len(column.strays) > 10:
        return "it mixes numbers with many other values"
    strength = association(column, grades)
    if strength >= GIVES_AWAY or (strength >= SUSPICIOUS and words & (VERDICT_WORDS | label_words)):
        return f"it may leak the label (association {strength:.2f})"
    return None


def association(column: Column, grades: pd.Series) -> float:
    """The rank correlation or, if higher, how well the column alone gives the grade."""
    known = grades.notna() & column.text.notna()
    y, n = grades[known], int(known.sum())
    if n < 20 or y.nunique() < 2 or column.text[known].nunique() < 2:
        return 0.0
    x, correlation = column.text[known], 0.0
    if column.numeric and column.numbers[known].nunique() > 1:
        numbers = column.numbers[known]
        if y[numbers.notna()].nunique() > 1:
            correlation = abs(numbers.rank().corr(y.rank()))
        x = np.ceil(numbers.rank(pct=True, method="min") * min(200, n // 4)).fillna(-1)
    # Each half predicts the other, as a column of many values would otherwise seem to know all.
    half = np.arange(n) % 2 == 0
    counts = pd.crosstab(x[half], y[half])
    hits = (x[~half].map(counts.idxmax(axis=1)) == y[~half])[x[~half].isin(counts.index)]
    chance = y.value_counts(normalize=True).max()
    lookup = (hits.mean() - chance) / (1 - chance) if len(hits) > n / 4 else 0.0
    return float(max(correlation, lookup, 0.0))


def guess_views(features: list[Column]) -> tuple[dict[str, list[str]], list[str], str]:
    """Views, shared columns, and what the guess rests on."""
    prefixes = Counter(
        column.words[0] for column in features if len(column.words) > 1 or column.name[-1].isdigit()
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


def looks_like_codes(column: Column) -> bool:
    """Digits that name kinds, and do not measure anything."""
    padded = column.text.str.fullmatch(r"0\d+").any()
    return (
        column.numeric and column.n_values <= 100 and bool(padded or CODE_WORDS & set(column.words))
    )
