"""What could be graded next, as a criterion sees it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from sklearn.base import BaseEstimator

from molcore._data.cases import Cases
from molcore._data.scale import chances_above
from molcore._methods import posterior
from molcore._methods.piece_posterior import sensitivities_of_pieces
from molcore._methods.pieces import EncodedPieces
from molcore.active._coverage import Coverage
from molcore.active._kinds import Kind, Wholes
from molcore.active._points import nearest_distance
from molcore.active._variance import VarianceReduction


class Known(NamedTuple):
    """What has been graded: whole cases, and for each cut column some pieces."""

    cases: Cases | None
    pieces: dict[str, EncodedPieces]


class Candidates:
    """What could be graded next: whole cases, single findings or pieces. `suggest` builds it.

    Each attribute is computed when first read. Those that need a model are NaN without one.

    Attributes
    ----------
    cases : Cases
        One for each candidate. A single finding, or a piece of it, is a case that holds only that
        finding.
    model : the fitted estimator, or None
    proba : ndarray of shape (n, n_grades)
    points : ndarray of shape (n, n_dimensions)
        The candidates in a space of standardised features.
    distance_to_known : ndarray of shape (n,)
        From each point to the nearest of its kind that is graded or already picked; infinite if
        none is.
    """

    def __init__(
        self,
        kinds: Sequence[Kind],
        *,
        model: BaseEstimator | None,
        known: Known,
        targets: Cases | None = None,
        typical: np.ndarray | None = None,
    ) -> None:
        self.model = model
        self._kinds = kinds
        ends = np.cumsum([0, *map(len, kinds)]).tolist()
        self._spans = [slice(start, end) for start, end in pairwise(ends)]
        self._known = known
        # The cases whose doubt is to be lowered, if that is not the doubt about the candidates.
        self._targets = targets
        # Which candidates are a fair sample of the pool: not all, once it is cut to a shortlist.
        self._typical = np.ones(len(self), dtype=bool) if typical is None else typical
        # These change with each pick, once they have been read.
        self._distance_to_known: np.ndarray | None = None
        self._variance: VarianceReduction | None = None
        self._coverage: list[Coverage] | None = None

    def __len__(self) -> int:
        return sum(map(len, self._kinds))

    @cached_property
    def cases(self) -> Cases:
        if len(self._kinds) == 1:
            return self._kinds[0].cases
        cases = Cases.concat([kind.cases for kind in self._kinds])
        # The ids of cases and of single findings may collide.
        return cases.like(cases.by_view, ids=pd.RangeIndex(len(cases)), groups=None)

    @property
    def proba(self) -> np.ndarray:
        if self.model is None:
            return np.full((len(self), 1), np.nan)
        return self.by_kind(lambda kind: kind.proba)

    @cached_property
    def points(self) -> np.ndarray:
        return np.asarray(block_diag(*(kind.points for kind in self._kinds)))

    @property
    def distance_to_known(self) -> np.ndarray:
        if self._distance_to_known is None:
            self._distance_to_known = self.by_kind(
                lambda kind: nearest_distance(kind.points, kind.known_points())
            )
        return self._distance_to_known

    # The rest serves `suggest` and the built-in criteria.

    def by_kind(self, score: Callable[[Kind], np.ndarray]) -> np.ndarray:
        """The scores of all candidates, from those of each kind."""
        return np.concatenate([score(kind) for kind in self._kinds])

    def of_wholes(self, score: Callable[[Wholes], np.ndarray]) -> np.ndarray:
        """The same, for a score that pieces do not have."""
        return self.by_kind(
            lambda kind: score(kind) if isinstance(kind, Wholes) else np.full(len(kind), np.nan)
        )

    @cached_property
    def has_weights(self) -> bool:
        # Whether the model's posterior is over weights, which tie one case's logits to another's.
        if self.model is None or not self.model.capabilities.posterior:
            return False
        if not hasattr(self.model, "sensitivities"):
            return False
        some = self.cases if self._targets is None else self._targets
        return self.model.sensitivities(some[:1]) is not None

    def variance_gains(self) -> np.ndarray:
        if self._variance is None:
            self._variance = self._variance_reduction()
        return self._variance.gains()

    def coverage_gains(self) -> np.ndarray:
        if self._coverage is None:
            self._coverage = [Coverage(kind.points, kind.known_points()) for kind in self._kinds]
        return np.concatenate([of_kind.gains() for of_kind in self._coverage])

    def note_pick(self, index: int) -> None:
        number = next(at for at, span in enumerate(self._spans) if index < span.stop)
        span = self._spans[number]
        if self._distance_to_known is not None:
            points = self._kinds[number].points
            to_pick = np.linalg.norm(points - points[index - span.start], axis=1)
            self._distance_to_known = self._distance_to_known.copy()  # a criterion may hold it
            self._distance_to_known[span] = np.minimum(self._distance_to_known[span], to_pick)
        if self._coverage is not None:
            self._coverage[number].note_pick(index - span.start)
        if self._variance is not None:
            self._variance.note_pick(index)

    def shortlisted(self, rows: np.ndarray, typical: np.ndarray) -> Candidates:
        """The candidates at these rows, which are sorted."""
        kinds = [
            kind.take(rows[(span.start <= rows) & (rows < span.stop)] - span.start)
            for kind, span in zip(self._kinds, self._spans, strict=True)
        ]
        return Candidates(
            [kind for kind in kinds if len(kind)],
            model=self.model,
            known=self._known,
            targets=self._targets,
            typical=typical,
        )

    def _variance_reduction(self) -> VarianceReduction:
        assert self.model is not None
        blocks = [kind.sensitivities() for kind in self._kinds]
        if self._targets is None:
            proba, is_target = self.proba, self._typical
        else:
            blocks.append(self.model.sensitivities(self._targets))
            proba = np.vstack([self.proba, self.model.assess(self._targets).proba])
            is_target = np.arange(len(proba)) >= len(self)
        # A case's variance counts as it does in the ranked probability score: by p (1 - p).
        above = chances_above(proba)
        weight = np.where(is_target[:, None], above * (1 - above), 0) / is_target.sum()
        width = max(block.shape[2] for block in blocks)
        under_prior = np.concatenate([posterior.widened(block, width) for block in blocks])
        G = posterior.given_grades(under_prior, self._of_known())
        return VarianceReduction(G, weight, n_candidates=len(self))

    def _of_known(self) -> Iterator[np.ndarray]:
        """The sensitivities of what is graded, before any grade is known, a part at a time."""
        assert self.model is not None
        yield from posterior.in_parts(self.model, self._known.cases)
        for pieces in self._known.pieces.values():
            yield sensitivities_of_pieces(self.model.pieces_, pieces)
