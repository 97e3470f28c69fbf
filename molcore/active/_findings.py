"""Single findings as things that can be asked about."""

from typing import Any

import numpy as np
import pandas as pd

from molcore._data.cases import Cases, Findings


def joined(first: Cases, second: Cases) -> Cases:
    views = {
        view: Findings(
            pd.concat([first.findings(view), second.findings(view)]),
            np.concatenate([first.case_index(view), len(first) + second.case_index(view)]),
        )
        for view in first.views
    }
    return first._like(views, pd.RangeIndex(len(first) + len(second)), None)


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
    if model is not None and model.capabilities.findings:
        by_view = model.assess(cases).by_view
        return np.concatenate([by_view[view].responsibility for view in cases.views])
    sizes = cases.counts().sum(axis=1)
    return np.concatenate([1 / sizes[cases.case_index(view)] for view in cases.views])
