"""Single findings as things that can be asked about."""

from typing import Any

import numpy as np
import pandas as pd

from molcore._data.cases import Cases, Findings
from molcore._methods.base import chunks
from molcore._methods.per_finding import PerFindingEstimator


def single_findings(cases: Cases) -> tuple[Cases, pd.DataFrame]:
    """Each finding as a case of its own, and its `position` (of its case), `view` and `finding`."""
    views, parts, start = {}, [], 0
    for view in cases.views:
        table = cases.findings(view)
        views[view] = Findings(table, start + np.arange(len(table)), cases.finding_grades(view))
        labels = table.index.to_flat_index()
        parts.append(
            pd.DataFrame({"position": cases.case_index(view), "view": view, "finding": labels})
        )
        start += len(table)
    origin = pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
    return Cases(views, pd.RangeIndex(start)), origin


def joined(first: Cases, second: Cases) -> Cases:
    views = {
        view: Findings(
            pd.concat([first.findings(view), second.findings(view)]),
            np.concatenate([first.case_index(view), len(first) + second.case_index(view)]),
        )
        for view in first.views
    }
    return Cases(views, pd.RangeIndex(len(first) + len(second)))


def ungraded_findings(cases: Cases) -> np.ndarray:
    """A mask over the findings, view after view."""
    masks = [
        np.ones(len(cases.case_index(view)), dtype=bool)
        if (grades := cases.finding_grades(view)) is None
        else grades.isna().to_numpy()
        for view in cases.views
    ]
    return np.concatenate(masks)


def responsibilities(model: Any, cases: Cases) -> np.ndarray:
    """Each finding's share in its case's grade, view after view; equal shares without a model."""
    sizes = cases.counts().sum(axis=1)
    shares = {view: [1 / sizes[cases.case_index(view)]] for view in cases.views}
    if isinstance(model, PerFindingEstimator):
        shares = {view: [] for view in cases.views}
        for _, chunk in chunks(cases):
            graded = model._grade_findings(chunk)
            for view, share in model._responsibilities(graded, model._pool(graded)[0]).items():
                shares[view].append(share)
    return np.concatenate([part for parts in shares.values() for part in parts])
