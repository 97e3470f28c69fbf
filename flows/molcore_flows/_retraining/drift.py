"""Whether new cases look like those that the champion was trained on."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from molcore_schemas.internal import Records

NOTABLE = 0.1
"""A population stability index above this is commonly read as a real shift."""
LEVEL = 0.001
MOST_LEVELS = 20


def profile(dataset: Records) -> dict[str, Any]:
    """Counts of the grades, of each view's presence, and of each feature in bins."""
    cases = dataset.cases
    features: dict[str, Any] = {}
    for view in cases.views:
        features[view] = {}
        for name, column in cases.findings(view).items():
            if column.dtype == "category":
                bins = column.value_counts().index[:MOST_LEVELS].tolist()
            else:
                bins = column.quantile(np.arange(1, 10) / 10).dropna().unique().tolist()
            features[view][name] = {"bins": bins, "counts": _binned(column, bins)}
    return {**_case_counts(dataset), "features": features}


def drift(before: dict[str, Any], dataset: Records) -> list[dict[str, Any]]:
    """The shifts that are both large and unlikely to be chance, largest first."""
    now = _case_counts(dataset)
    pairs = {"grades": (before["grades"], now["grades"])}
    for view, features in before["features"].items():
        pairs[f"presence of {view}"] = before["views"][view], now["views"][view]
        for name, known in features.items():
            counts = _binned(dataset.cases.findings(view)[name], known["bins"])
            pairs[f"{name} in {view}"] = known["counts"], counts
    shifts: list[dict[str, Any]] = [
        {"what": what, "psi": _shift(*counts)} for what, counts in pairs.items()
    ]
    return sorted((s for s in shifts if s["psi"] > NOTABLE), key=lambda shift: -shift["psi"])


def _case_counts(dataset: Records) -> dict[str, Any]:
    present = dict(zip(dataset.cases.views, (dataset.cases.counts() > 0).T, strict=True))
    return {
        "grades": np.bincount(dataset.ranks, minlength=len(dataset.spec.scale)).tolist(),
        "views": {view: np.bincount(mask, minlength=2).tolist() for view, mask in present.items()},
    }


def _binned(column: pd.Series, bins: list[Any]) -> list[int]:
    """The last two counts are of other values, and of empty cells."""
    if column.dtype == "category":
        slot = pd.Index(bins, dtype=object).get_indexer(column) % (len(bins) + 1)
    else:
        slot = np.searchsorted(bins, column.to_numpy())
    return np.bincount(
        np.where(column.isna(), len(bins) + 1, slot), minlength=len(bins) + 2
    ).tolist()


def _shift(before: list[int], after: list[int]) -> float:
    """The population stability index, or 0 if samples of these sizes could show it by chance."""
    counts = np.array([before, after], dtype=float)
    counts, sizes = counts[:, counts.any(axis=0)], counts.sum(axis=1)
    if not sizes.all() or counts.shape[1] < 2:
        return 0.0
    pooled = counts.sum(axis=0) / sizes.sum()
    p, q = (counts + pooled * counts.shape[1] / 2) / (sizes + counts.shape[1] / 2)[:, None]
    psi = float(((p - q) * np.log(p / q)).sum())
    return psi if chdtrc(counts.shape[1] - 1, psi / (1 / sizes).sum()) < LEVEL else 0.0
