"""The Fisher information of all findings' logits, as a matrix that is never written out."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from molcore._data.findings import Segments
from molcore.joint._pooling import Logits

DAMPING = 0.3
"""A logit's curvature in a step is at least this times its slope, so none moves far at once."""
NEGLIGIBLE = 0.03
"""The flattest findings that together have this share of a view's curvature do not steer a step."""


@dataclass(frozen=True, eq=False)
class Information:
    """For each case and threshold the outer product of its findings' `root`, plus a `diagonal`.

    Attributes
    ----------
    segments : per view, the case of each finding.
    shape : (n_cases, K-1)
    diagonal : it is empty if it is 0.
    """

    root: Logits
    diagonal: Logits
    segments: dict[str, Segments]
    shape: tuple[int, ...]

    def curvature(self, view: str) -> np.ndarray:
        """The diagonal of the whole matrix."""
        return self.root[view] ** 2 + self.diagonal.get(view, 0)

    def times(self, change: Logits) -> Logits:
        along_root = {view: root * change[view] for view, root in self.root.items()}
        per_case = np.zeros(self.shape, np.result_type(*along_root.values()))
        for view, values in along_root.items():
            self.segments[view].merge_into(per_case, np.add, values)
        product = self._times_root(per_case)
        for view, diagonal in self.diagonal.items():
            product[view] += diagonal * change[view]
        return product

    def draw(self, rng: np.random.Generator) -> Logits:
        """Random values for all logits, whose covariance is this matrix."""
        signs = np.array([-1, 1], np.float32)
        drawn = self._times_root(rng.choice(signs, self.shape))
        for view, diagonal in self.diagonal.items():
            drawn[view] += np.sqrt(diagonal) * rng.choice(signs, diagonal.shape)
        return drawn

    def damped(self, gradient: Logits) -> Information:
        """A finding about which the model is sure and wrong has a slope, and no information.

        Undamped, a step of Fisher scoring overshoots for it.
        """
        diagonal = {}
        for view, slope in gradient.items():
            lacking = np.maximum(DAMPING * np.abs(slope) - self.curvature(view), 0)
            diagonal[view] = lacking + self.diagonal.get(view, 0)
        return replace(self, diagonal=diagonal)

    def telling_rows(self, view: str) -> np.ndarray:
        """The findings that have all but a NEGLIGIBLE share of the view's curvature."""
        curvature = self.curvature(view) @ np.ones(self.shape[1], np.float32)
        rising = np.sort(curvature)
        sums = rising.cumsum()
        return np.flatnonzero(curvature >= rising[np.searchsorted(sums, NEGLIGIBLE * sums[-1])])

    def take(self, rows: dict[str, np.ndarray]) -> Information:
        """The matrix of only these findings in some views, and of all in the others."""

        def taken(values: Logits) -> Logits:
            return {v: x.take(rows[v], axis=0) if v in rows else x for v, x in values.items()}

        segments = {view: Segments(self.segments[view].owner[at]) for view, at in rows.items()}
        return Information(
            taken(self.root), taken(self.diagonal), self.segments | segments, self.shape
        )

    def _times_root(self, per_case: np.ndarray) -> Logits:
        return {view: x * self.segments[view].spread(per_case) for view, x in self.root.items()}
