"""What it costs an expert to grade a case, a finding or a piece."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from molcore._data.cases import Cases
from molcore.errors import MolError

QUERIES = ("case", "finding", "piece", "mixed")
USUAL_COSTS = {"case": 1.0, "finding": 0.5, "piece": 0.25}
OVERHEAD = 100
"""Any question takes as long as reading this many characters."""


@dataclass(frozen=True)
class QueryCosts:
    """The cost of each question. Where sentences may be asked about, it follows their length.

    Attributes
    ----------
    given : the costs that the user has set for some kinds of question. They hold for any length.
    texts : the columns whose characters count; none if costs do not follow length.
    unit : the characters that cost 1, which are those of an average case.
    """

    given: Mapping[str, float]
    texts: list[Hashable]
    unit: float

    @classmethod
    def of(cls, cases: Cases, query: str, given: Mapping[str, float] | None = None) -> QueryCosts:
        """The costs of such queries about these cases, or about others like them."""
        if query not in QUERIES:
            raise MolError(f"query must be one of {', '.join(QUERIES)}, not {query!r}.")
        given = dict(given or {})
        if not all(kind in USUAL_COSTS and 0 < cost < np.inf for kind, cost in given.items()):
            raise MolError("costs takes a positive number for 'case', 'finding' and 'piece'.")
        texts = [column for column, kind in cases.types.items() if kind == "text"]
        if query in ("case", "finding") or not cases.pieces.keys() & texts or not len(cases):
            return cls(given, texts=[], unit=1.0)
        return cls(given, texts, unit=OVERHEAD + _lengths_of_cases(cases, texts).mean())

    def of_cases(self, cases: Cases) -> np.ndarray:
        return self._costs("case", _lengths_of_cases(cases, self.texts))

    def of_findings(self, cases: Cases) -> np.ndarray:
        """View after view."""
        return self._costs("finding", _lengths_of_findings(cases, self.texts))

    def of_pieces(self, pieces: pd.DataFrame) -> np.ndarray:
        """For each row of a table with the `column` and the place of some pieces."""
        place = pieces.reindex(columns=["start", "end"]).astype(float)
        lengths = (place["end"] - place["start"]).where(pieces["column"].isin(self.texts))
        return self._costs("piece", lengths.to_numpy())

    def _costs(self, kind: str, lengths: np.ndarray) -> np.ndarray:
        """A length is NaN for what is not read, such as a patch."""
        if kind in self.given or not self.texts:
            return np.full(len(lengths), self.given.get(kind, USUAL_COSTS[kind]), dtype=float)
        return np.where(np.isnan(lengths), USUAL_COSTS[kind], (OVERHEAD + lengths) / self.unit)


def _lengths_of_findings(cases: Cases, texts: list[Hashable]) -> np.ndarray:
    by_view = []
    for view in cases.views:
        lengths = np.zeros(len(cases.case_index(view)))
        for column in cases.features(view).names:
            if column in texts:
                cells = cases.findings(view)[column].astype("string")
                lengths += cells.str.len().to_numpy(float, na_value=0)
        by_view.append(lengths)
    return np.concatenate(by_view)


def _lengths_of_cases(cases: Cases, texts: list[Hashable]) -> np.ndarray:
    owner = np.concatenate([cases.case_index(view) for view in cases.views])
    return np.bincount(owner, _lengths_of_findings(cases, texts), minlength=len(cases))
