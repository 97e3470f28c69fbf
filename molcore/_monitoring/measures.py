"""Findings of any column type as plain numbers and categories, for drift and for `unusual`."""

from typing import Any

import numpy as np
import pandas as pd

from molcore._data.cases import Cases

UNFAMILIAR = "unfamiliar"
"""The aspect that says how unlike training a text or a picture is."""

TREND = "trend"
"""The aspect of a date that always moves on, so that new cases always differ in it."""


def measures(encoder: Any, table: pd.DataFrame) -> pd.DataFrame:
    """A row per finding, and a column per (feature, aspect)."""
    found = encoder.measures(table)
    return found.iloc[:, [i for i, key in enumerate(found.columns) if key[1] != TREND]]


def held_out_measures(
    encoder: Any, cases: Cases, view: str, parts: list[np.ndarray]
) -> pd.DataFrame:
    """The measures of training findings, as they would be if each part had not been trained on.

    Text always looks familiar to the vocabulary that was made from it. `parts` are masks.
    """
    table = cases.findings(view)
    found = measures(encoder, table).copy()
    learned = [i for i, key in enumerate(found.columns) if key[1] == UNFAMILIAR]
    for part in parts if learned else ():
        if part.any() and not part.all():
            unseen = measures(encoder.refitted(table[~part]), table[part])
            found.iloc[part, learned] = unseen[found.columns[learned]].to_numpy()
    return found
