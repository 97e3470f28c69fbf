"""What a model would say of the same cases if one view's findings had other values."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from molcore._assessment import Assessment
from molcore._data.cases import Cases
from molcore._data.reshaping import with_features
from molcore._errors import collected_warnings
from molcore._evaluation.scores import expected_ranks

MOST_CELLS = 2_000_000

Change = tuple[Hashable, pd.Series]
"""A column, and its new value in every finding of the view."""


def variants(
    model: Any, cases: Cases, view: str, changes: Sequence[Change]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each change alone: the cases' probabilities, and the `severities` of the view's findings.

    Many changes are assessed in one call, on copies of the cases.
    """
    model = model.estimator_ if hasattr(model, "decisions_") else model  # they change neither
    n = len(cases.case_index(view))
    cells = sum(cases.findings(name).size for name in cases.views)
    at_once = max(1, MOST_CELLS // max(cells, 1))
    for start in range(0, len(changes), at_once):
        batch = changes[start : start + at_once]
        copies = cases[np.tile(np.arange(len(cases)), len(batch))]
        table, own = copies.findings(view).copy(), cases.findings(view)
        for column in dict.fromkeys(name for name, _ in batch):
            parts = [values if name == column else own[column] for name, values in batch]
            kind = "category" if own[column].dtype == "category" else own[column].dtype
            table[column] = pd.concat(parts).astype(kind).array
        with collected_warnings():  # they would be about values that no case really has
            result = model.assess(with_features(copies, view, table))
        shape = len(batch), len(cases), -1
        yield from zip(
            result.proba.reshape(shape), severities(result, view).reshape(-1, n), strict=True
        )


def severities(result: Assessment, view: str) -> np.ndarray:
    """Each finding's expected rank; that of its case, if the method cannot grade findings."""
    if result.by_view:
        return expected_ranks(result.by_view[view].proba)
    return expected_ranks(result.proba)[result.subject.case_index(view)]
