"""Estimators that grade every finding, and so can say which one set a case's grade."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from molcore._data.cases import Cases
from molcore._data.knowledge import Units
from molcore._data.scale import grade_probabilities
from molcore._data.segments import Segments
from molcore._errors import MolError, did_you_mean, listed, warn
from molcore._methods.base import CaseEstimator, chunks


@dataclass(frozen=True)
class Graded:
    """Per view, the findings' ranks and their non-increasing logits of "above k"."""

    ranks: dict[str, np.ndarray]
    logits: dict[str, np.ndarray]
    segments: dict[str, Segments]
    n_cases: int


class PerFindingEstimator(CaseEstimator):
    models_: dict[str, Any]

    def explain(self, cases: Cases) -> pd.DataFrame:
        """A row per finding, sorted by case.

        The columns are `case`, `view`, `finding` (the row's index label in its own table),
        `grade`, `responsibility` (its share in the case's grade; a case's shares sum to 1), and
        a probability `p_<grade>` for each grade.
        """
        table = self._explain(cases)
        table.insert(0, "case", cases.ids.to_flat_index()[table.pop("position")])
        return table

    def _explain(self, cases: Cases) -> pd.DataFrame:
        """As `explain`, with the case's `position` in place of its id."""
        self._check(cases)
        names = [f"p_{grade}" for grade in self.classes_.tolist()]
        parts = []
        for part, chunk in chunks(cases):
            graded = self._grade_findings(chunk)
            shares = self._responsibilities(graded, self._pool(graded)[0])
            for view, logits in graded.logits.items():
                columns = {
                    "position": chunk.case_index(view) + part.start,
                    "view": view,
                    "finding": chunk.findings(view).index.to_flat_index(),
                    "grade": self.classes_[graded.ranks[view]],
                    "responsibility": shares[view],
                    **dict(zip(names, grade_probabilities(expit(logits)).T, strict=True)),
                }
                parts.append(pd.DataFrame(columns))
        table = pd.concat([part for part in parts if len(part)] or parts[:1])
        return table.sort_values("position", kind="stable", ignore_index=True)

    def _drivers(self, cases: Cases) -> tuple[np.ndarray, np.ndarray]:
        """Each case's most responsible finding: its view, and its row in that view's findings.

        They are None and -1 for a case that has no finding.
        """
        views, rows = np.full(len(cases), None), np.full(len(cases), -1)
        most = np.full(len(cases), -1.0)
        for part, chunk in chunks(cases):
            graded = self._grade_findings(chunk)
            for view, share in self._responsibilities(graded, self._pool(graded)[0]).items():
                segments = graded.segments[view]
                leaders, owners = segments.leaders(share), segments.owners + part.start
                wins = share[leaders] > most[owners]
                offset = np.searchsorted(cases.case_index(view), part.start)
                views[owners[wins]], rows[owners[wins]] = view, offset + leaders[wins]
                most[owners[wins]] = share[leaders[wins]]
        return views, rows

    @abstractmethod
    def _grade_view(self, view: str, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Ranks, and non-increasing logits of shape (n_findings, K-1)."""

    @abstractmethod
    def _pool(self, graded: Graded) -> tuple[np.ndarray, np.ndarray]:
        """The cases' ranks and probabilities."""

    @abstractmethod
    def _responsibilities(self, graded: Graded, ranks: np.ndarray) -> dict[str, np.ndarray]: ...

    def _assess_chunk(self, cases: Cases) -> tuple[np.ndarray, np.ndarray]:
        return self._pool(self._grade_findings(cases))

    def _grade_findings(self, cases: Cases) -> Graded:
        ranks, logits = {}, {}
        for view, encoder in self.encoders_.items():
            table = cases.findings(view)
            if view in self.models_ and len(table):
                ranks[view], logits[view] = self._grade_view(view, encoder.transform(table))
                if np.isnan(logits[view]).any():
                    raise MolError(f"The model of view {view!r} gave scores that are not numbers.")
            else:
                ranks[view] = np.repeat(self._least_expected_loss(self.prior_[None]), len(table))
                logits[view] = np.tile(logit(1 - np.cumsum(self.prior_)[:-1]), (len(table), 1))
        segments = {view: Segments(cases.case_index(view)) for view in self.encoders_}
        return Graded(ranks, logits, segments, len(cases))

    def _check(self, cases: Cases) -> None:
        super()._check(cases)
        if untrained := [
            v for v in cases.views if v not in self.models_ and len(cases.findings(v))
        ]:
            warn(
                f"Training had no usable finding in the views {listed(untrained)}. Their findings "
                "get the overall distribution of grades, whatever their features."
            )

    def _encode(
        self, cases: Cases, units: Units, dtype: type = np.float64
    ) -> dict[str, np.ndarray]:
        """The features of the findings in `units`, for the views that have any."""
        return {
            view: self.encoders_[view].transform(cases.findings(view).iloc[rows], dtype)
            for view, rows in units.rows.items()
            if len(rows)
        }

    def _per_view(self, base: Any) -> dict[str, Any]:
        """`base`, or its entry for each view."""
        if not isinstance(base, Mapping):
            return dict.fromkeys(self.encoders_, base)
        for view in base:
            if view not in self.encoders_:
                hint = did_you_mean(view, self.encoders_)
                raise MolError(f"base names the view {view!r}, which the cases lack.{hint}")
        if missing := [view for view in self.encoders_ if view not in base]:
            raise MolError(f"base has no entry for the views {listed(missing)}.")
        return {view: base[view] for view in self.encoders_}


def shares_within_cases(
    log_weight: dict[str, np.ndarray], segments: dict[str, Segments], n_cases: int
) -> dict[str, np.ndarray]:
    """The softmax of `log_weight` over the findings of each case."""
    total = np.full(n_cases, -np.inf)
    for view, values in log_weight.items():
        segments[view].merge_into(total, np.logaddexp, values)
    return {v: np.exp(values - total[segments[v].owner]) for v, values in log_weight.items()}
