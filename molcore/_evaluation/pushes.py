"""Which values and words make one finding severe, found by changing each and assessing again."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from molcore._data.cases import Cases
from molcore._evaluation.importance import WORD
from molcore._evaluation.variants import variants

MOST_PARTS = 200
SMALLEST = 1e-9


class Push(NamedTuple):
    """By how many steps a column raises the expected grade, and how much each of its parts does.

    The parts are the words of a text, or the tags of a list.
    """

    column: Hashable
    steps: float
    parts: dict[str, float]


def pushes(model: Any, case: Cases, view: str, row: int, others: pd.DataFrame) -> list[Push]:
    """For the finding at `row` of one case's view, its columns from the strongest push down.

    A value is set against those of `others`, which are ordinary findings of the same view; a word
    or tag against the same cell without it.
    """
    table = case.findings(view)
    trials: list[tuple[Hashable, str | None, Any]] = []
    for column, values in table.items():
        trials += [(column, None, other) for other in others[column].tolist() or [None]]
        parts = _without_each_part(values.iloc[row], case.types.get(column))
        trials += [(column, part, rest) for part, rest in parts.items()]
    changes = [(table.columns[0], table.iloc[:, 0])]
    for column, _, value in trials:
        cells = table[column].tolist()
        cells[row] = value
        changes.append((column, pd.Series(cells, dtype=object)))
    actual, *changed = (found[row] for _, found in variants(model, case, view, changes))
    drops: dict[Hashable, dict[str | None, list[float]]] = {column: {} for column in table}
    for (column, part, _), severity in zip(trials, changed, strict=True):
        drops[column].setdefault(part, []).append(float(actual - severity))
    found = []
    for column, own in drops.items():
        steps = float(np.mean(own.pop(None)))
        raising = {str(part): drop for part, (drop,) in own.items() if drop > SMALLEST}
        found.append(Push(column, steps, dict(sorted(raising.items(), key=lambda p: -p[1]))))
    return sorted(found, key=lambda push: -push.steps)


def _without_each_part(value: Any, kind: str | None) -> dict[str, Any]:
    if isinstance(value, tuple):
        return {tag: tuple(t for t in value if t != tag) or None for tag in value[:MOST_PARTS]}
    if kind != "text" or not isinstance(value, str):
        return {}

    def without(word: str) -> str:
        return WORD.sub(lambda found: "" if found[0].lower() == word else found[0], value)

    words = list(dict.fromkeys(WORD.findall(value.lower())))[:MOST_PARTS]
    return {word: without(word) for word in words}
