"""What a model would say of the same cases if their findings had other values."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from molcore._data.cases import Cases
from molcore._data.derived import with_features
from molcore._errors import collected_warnings

MOST_CELLS = 2_000_000

Change = Mapping[tuple[str, Hashable], Sequence[Any]]
"""For some views and columns, the new value in every finding of the view."""


class Variant(NamedTuple):
    """The cases' ranks and probabilities, and those of findings if the method grades them."""

    ranks: np.ndarray
    proba: np.ndarray
    by_view: dict[str, np.ndarray]


def variants(model: Any, cases: Cases, changes: Sequence[Change]) -> Iterator[Variant]:
    """The outcome of each change alone. Many are assessed in one call, on copies of the cases."""
    model = model.estimator_ if hasattr(model, "decisions_") else model  # they change no chance
    cells = sum(cases.findings(name).size for name in cases.views)
    at_once = max(1, MOST_CELLS // max(cells, 1))
    for start in range(0, len(changes), at_once):
        batch = changes[start : start + at_once]
        copies = cases[np.tile(np.arange(len(cases)), len(batch))]
        for view in dict.fromkeys(view for change in batch for view, _ in change):
            table = _changed(copies.findings(view), view, batch)
            copies = with_features(copies, view, table)
        with collected_warnings():  # they would be about values that no case really has
            result = model.assess(copies)
        for i, proba in enumerate(np.split(result.proba, len(batch))):
            by_view = {v: np.split(own.proba, len(batch))[i] for v, own in result.by_view.items()}
            yield Variant(np.split(result.ranks, len(batch))[i], proba, by_view)


def _changed(copies: pd.DataFrame, view: str, batch: Sequence[Change]) -> pd.DataFrame:
    table, n = copies.copy(), len(copies) // len(batch)
    for column in dict.fromkeys(c for change in batch for v, c in change if v == view):
        own = copies[column].iloc[:n]
        cells = [cell for change in batch for cell in change.get((view, column), own.tolist())]
        kind = "category" if own.dtype == "category" else own.dtype
        table[column] = pd.Series(cells, dtype=object).astype(kind).array
    return table
