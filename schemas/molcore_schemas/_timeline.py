"""Which thing each case is of, and when it was."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

SECONDS_A_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Timeline:
    """Each attribute has an entry per case.

    Attributes
    ----------
    things : a column of categories for each of `history.of`.
    start, end : dates or numbers. They differ if the rows of one case do. A case reads the cases
        of its thing that ended before it started.
    shared : the shared features, which a case has even if it has no finding.
    """

    things: pd.DataFrame
    start: np.ndarray
    end: np.ndarray
    shared: pd.DataFrame

    def __getitem__(self, rows: np.ndarray) -> Timeline:
        things, shared = self.things.iloc[rows], self.shared.iloc[rows]
        return Timeline(things, self.start[rows], self.end[rows], shared)

    @property
    def is_dated(self) -> bool:
        return self.start.dtype.kind == "M"

    @cached_property
    def thing(self) -> np.ndarray:
        """A number for each case's thing. Timelines with the same categories number them alike."""
        columns = [column.array for _, column in self.things.items()]
        sizes = [len(column.categories) + 1 for column in columns]
        return np.asarray(np.ravel_multi_index([column.codes + 1 for column in columns], sizes))

    @property
    def names(self) -> np.ndarray:
        """Each case's thing, as one text."""
        _, first, each = np.unique(self.thing, return_index=True, return_inverse=True)
        texts = [" ".join(map(str, row)) for row in self.things.iloc[first].to_numpy(object)]
        return np.array(texts, dtype=object)[each]


def as_numbers(moments: np.ndarray) -> np.ndarray:
    """Dates become seconds, which floats hold exactly."""
    return moments.astype(np.int64).astype(float) if moments.dtype.kind == "M" else moments


def moment_text(moment: Any) -> str:
    """A date without a needless time of day, or a number without needless decimals."""
    if isinstance(moment, np.datetime64):
        return str(moment.astype("M8[s]")).removesuffix("T00:00:00").replace("T", " ")
    return f"{moment:.12g}"
