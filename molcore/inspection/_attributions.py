"""Which values and words make one finding severe, found by changing each and assessing again."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from molcore._data.cases import Cases
from molcore._data.scale import expected_ranks
from molcore._out_of_fold import Assessor
from molcore.inspection._values import parts_of, without_part
from molcore.inspection._variants import Variant, variants

MOST_PARTS = 200
SMALLEST = 1e-9


class Attribution(NamedTuple):
    """By how many steps a column raises the expected grade, and how much each of its parts does.

    The parts are the words of a text, or the tags of a list.
    """

    column: Hashable
    steps: float
    parts: dict[str, float]


def attributions(
    model: Assessor, case: Cases, view: str, row: int, others: pd.DataFrame
) -> list[Attribution]:
    """For the finding at `row` of one case's view, its columns from the strongest down.

    A value is set against those of `others`, which are ordinary findings of the same view; a word
    or tag against the same cell without it.
    """
    table = case.findings(view)
    trials: list[tuple[Hashable, str | None, Any]] = []
    for column, values in table.items():
        cell = values.iloc[row]
        kind = case.types.get(column)
        trials += [(column, None, other) for other in others[column].tolist() or [None]]
        parts = parts_of(cell, kind)[:MOST_PARTS]
        trials += [(column, part, without_part(cell, kind, part)) for part in parts]

    changes = [
        {(view, column): [*table[column].iloc[:row], value, *table[column].iloc[row + 1 :]]}
        for column, _, value in trials
    ]

    def severity_in(variant: Variant) -> float:
        if variant.by_view:
            return float(expected_ranks(variant.by_view[view])[row])
        # A method that cannot grade findings is judged by its grade for the case.
        return float(expected_ranks(variant.proba)[0])

    actual, *changed = map(severity_in, variants(model, case, [{}, *changes]))
    drops: dict[Hashable, dict[str | None, list[float]]] = {column: {} for column in table}
    for (column, part, _), severity in zip(trials, changed, strict=True):
        drops[column].setdefault(part, []).append(float(actual - severity))

    found = []
    for column, by_part in drops.items():
        steps = float(np.mean(by_part.pop(None)))
        raising = [(str(part), drop) for part, (drop,) in by_part.items() if drop > SMALLEST]
        raising.sort(key=lambda pair: -pair[1])
        found.append(Attribution(column, steps, dict(raising)))
    return sorted(found, key=lambda each: -each.steps)
