"""Which columns hold grades, and in what order those run."""

from __future__ import annotations

import re

import numpy as np

from molcore_schemas._drafting.survey import Survey, SurveyedColumn
from molcore_schemas._text import value_key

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
