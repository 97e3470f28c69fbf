"""What a model would say of the same cases if their findings had other values."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from molcore._data.cases import Cases
from molcore._data.derived import with_features
from molcore._errors import collected_warnings
from molcore._out_of_fold import Assessor

MOST_CELLS = 2_000_000

Change = Mapping[tuple[str, Hashable], Sequence[Any]]
"""For some views and columns, the new value in every finding of the view."""


class Variant(NamedTuple):
    """The cases' ranks and probabilities, and those of findings if the method grades them."""

    ranks: np.ndarray
    proba: np.ndarray
    by_view: dict[str, np.ndarray]


def variants(model: Assessor, cases: Cases, changes: Sequence[Change]) -> Iterator[Variant]:
    """The outcome of each change alone. Many are assessed in one call, on copies of the cases."""
    if hasattr(model, "decisions_"):  # they change no chance
        model = model.estimator_  # type: ignore[attr-defined]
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
        ranks = np.split(result.ranks, len(batch))
        proba = np.split(result.proba, len(batch))
        by_view = {view: np.split(each.proba, len(batch)) for view, each in result.by_view.items()}
        for place in range(len(batch)):
            yield Variant(ranks[place], proba[place], {v: by_view[v][place] for v in by_view})


def _changed(copies: pd.DataFrame, view: str, batch: Sequence[Change]) -> pd.DataFrame:
    """A view's findings in all copies of the cases, each copy with its own change."""
    table = copies.copy()
    n_findings = len(copies) // len(batch)
    columns = (column for change in batch for changed, column in change if changed == view)
    for column in dict.fromkeys(columns):
        before = copies[column].iloc[:n_findings]
        cells = [cell for change in batch for cell in change.get((view, column), before.tolist())]
        kind = "category" if before.dtype == "category" else before.dtype
        table[column] = pd.Series(cells, dtype=object).astype(kind).array
    return table
