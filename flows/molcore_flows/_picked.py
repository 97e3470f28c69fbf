"""Cases that were picked for experts are no sample. This finds the cases that stand in for one."""

from __future__ import annotations

import numpy as np
import pandas as pd

from molcore_schemas import Dataset


def is_mostly_picked(dataset: Dataset) -> bool:
    """Whether most of the cases with a grade, or a part of one, have it from experts' answers."""
    asked = dataset.facts.asked
    return asked is not None and bool(asked.sum() > dataset.informative.sum() / 2)


def pool_of_picks(dataset: Dataset) -> np.ndarray:
    """If most graded cases were picked, a mask of the cases that they were picked from.

    It ends with the last of them in each file, as later rows may have been added since, and
    recorded in another way.
    """
    if dataset.spec.history or not is_mostly_picked(dataset):
        return np.zeros(len(dataset), bool)
    files = np.zeros(len(dataset)) if dataset.listed_in is None else dataset.listed_in.codes
    rows = pd.Series(np.arange(len(dataset)))
    last_picked = rows.where(dataset.facts.asked).groupby(files).transform("max")
    return np.asarray((rows <= last_picked) & dataset.cases.counts().any(axis=1))
