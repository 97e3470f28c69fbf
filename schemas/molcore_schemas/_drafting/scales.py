"""Guesses the order of grades from their words and numbers."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

from molcore.internal import value_key, without_sentinel_grades
from molcore_schemas._drafting.survey import SurveyedColumn

SEVERITY = (
    *("clean", "none", "nil", "negative", "no", "false", "normal", "excellent", "verygood", "good"),
    *("sound", "ok", "benign", "negligible", "minimal", "verylow", "satisfactory", "low"),
    *("slight", "minor", "mild", "fair", "monitor", "medium", "mid", "moderate", "suspicious"),
    *("repair", "poor", "bad", "high", "major", "verypoor", "veryhigh", "serious", "severe"),
    *("malignant", "dangerous", "critical", "extreme", "catastrophic", "replace", "failed"),
    *("fatal", "positive", "yes", "true"),
)
_NO_GRADE = ("unknown", "pending", "ungraded")
_MIDDLE = ("medium", "mid", "moderate")
_SLIP = 0.05
"""A word for the middle grade that is this much rarer than another is only a slip for that."""
_ROMAN = ("0", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x")
_NUMBERED_GRADE = re.compile(r"(\d+)(?:\W+(\w.*))?")  # 1: Slight
_SUBGRADE = re.compile(r"(\d+)[A-Za-z]")  # 4a
_WORD = re.compile(r"[^\W\d_]+")

Order = Literal["user", "words", "numbers"]
"""What the order of a scale rests on."""


class Scale(NamedTuple):
    """The grades from least to most severe, and the `slips` that stand for some of them."""

    grades: list[str]
    ordered_by: Order | None
    slips: dict[str, str]


def guess_scale(columns: list[SurveyedColumn]) -> Scale:
    # The commonest spelling of each grade comes last, and so wins.
    spelling = {value_key(text): text for column in columns for text in column.counts.index[::-1]}
    if all(column.numeric for column in columns) and not _are_numbered(spelling.values()):
        numbers = sorted(key for key in spelling if isinstance(key, float))
        grades = [(number, f"{number:g}") for number in without_sentinel_grades(numbers)]
        subgrades = filter(None, map(_SUBGRADE.fullmatch, spelling.values()))
        grades += [(float(match[1]), match[0]) for match in subgrades]
        return Scale([text for _, text in sorted(grades)], "numbers", {})
    slips = _slips(columns)
    texts = [text for text in spelling.values() if text not in slips]
    graded = [text for text in texts if value_key(text) not in _NO_GRADE]
    if in_order := in_order_of_words(graded):
        return Scale(in_order, "words", slips)
    if in_order := _in_order_of_numbers(graded):
        return Scale(in_order, "numbers", slips)
    return Scale(sorted(spelling.values()), None, {})


def _are_numbered(texts: Iterable[str]) -> bool:
    matches = map(_NUMBERED_GRADE.fullmatch, texts)
    return all(match and match[2] and _WORD.search(match[2]) for match in matches)


def in_order_of_words(texts: Iterable[str]) -> list[str]:
    """The grades by the severity of their words, or none if some has no such word."""
    severities = {text: value_key(core) for text, core in _cores(list(texts)).items()}
    if len(severities) < 2 or not set(severities.values()) <= set(SEVERITY):
        return []
    return sorted(severities, key=lambda text: SEVERITY.index(str(severities[text])))


def _in_order_of_numbers(texts: list[str]) -> list[str]:
    """Grades such as "1: Slight" or "Stage II" by number; backwards if their words grow milder."""
    numbered = {}
    for text, core in _cores(texts).items():
        in_digits = str(_ROMAN.index(core.lower())) if core.lower() in _ROMAN else core
        if not (match := _NUMBERED_GRADE.fullmatch(in_digits)):
            return []
        numbered[text] = match
    rising = sorted(numbered, key=lambda text: int(numbered[text][1]))
    words = [value_key(numbered[text][2]) for text in rising if numbered[text][2]]
    severities = [SEVERITY.index(word) for word in words if word in SEVERITY]
    return rising[::-1] if severities and severities[0] > severities[-1] else rising


def _cores(texts: list[str]) -> dict[str, str]:
    """Each grade without the words that most of them share: Low for "Low Risk"."""
    uses = Counter(word for text in texts for word in set(_WORD.findall(text.lower())))
    shared = {word for word, n in uses.items() if n > max(1, len(texts) / 2)} - set(SEVERITY)

    def core(text: str) -> str:
        rest = _WORD.sub(lambda word: "" if word[0].lower() in shared else word[0], text)
        return rest.strip(" -_:()")

    return {text: core(text) for text in texts}


def _slips(columns: list[SurveyedColumn]) -> dict[str, str]:
    counts = Counter[str]()
    for column in columns:
        counts.update(column.counts.to_dict())
    middle = [text for text, _ in counts.most_common() if value_key(text) in _MIDDLE]
    return {
        text: middle[0]
        for text in middle
        if value_key(text) != value_key(middle[0]) and counts[text] < _SLIP * counts[middle[0]]
    }
