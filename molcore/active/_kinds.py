"""The kinds of candidate, and what a model makes of each: cases or single findings, and pieces."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator

from molcore._assessment import Assessment
from molcore._data.cases import Cases
from molcore._data.derived import single_findings
from molcore._data.scale import grade_probabilities
from molcore._encoding.view import ViewEncoder
from molcore._methods.piece_posterior import information_gain_of_pieces, sensitivities_of_pieces
from molcore._methods.pieces import EncodedPieces, PieceModel
from molcore.active._points import as_points, embed


class Kind(ABC):
    """Some candidates of one kind. What needs a model is read only if there is one.

    Attributes
    ----------
    cases : a case for each candidate.
    proba, points : as in `Candidates`.
    """

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: np.ndarray) -> Self: ...

    @property
    @abstractmethod
    def cases(self) -> Cases: ...

    @property
    @abstractmethod
    def proba(self) -> np.ndarray: ...

    @property
    @abstractmethod
    def points(self) -> np.ndarray: ...

    @abstractmethod
    def known_points(self) -> np.ndarray:
        """The points of what is graded already, and is of this kind."""

    @abstractmethod
    def information_gain(self) -> np.ndarray: ...

    @abstractmethod
    def sensitivities(self) -> np.ndarray:
        """As `JointMOL.sensitivities` before any grade is known, or the last columns of those."""


@dataclass(frozen=True, eq=False)
class Wholes(Kind):
    """Whole cases, or single findings as cases that hold only that finding.

    Attributes
    ----------
    responsibility : for single findings, each one's in its case. It is None for whole cases.
    """

    members: Cases
    model: BaseEstimator
    encoders: dict[str, ViewEncoder]
    graded: Cases | None
    responsibility: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.members)

    def take(self, rows: np.ndarray) -> Self:
        responsibility = None if self.responsibility is None else self.responsibility[rows]
        return replace(self, members=self.members[rows], responsibility=responsibility)

    @property
    def cases(self) -> Cases:
        return self.members

    @cached_property
    def assessment(self) -> Assessment:
        return self.model.assess(self.members)

    @property
    def proba(self) -> np.ndarray:
        return self.assessment.proba

    @cached_property
    def points(self) -> np.ndarray:
        return embed(self.members, self.encoders)

    def known_points(self) -> np.ndarray:
        if self.graded is None or not len(self.graded):
            return self.points[:0]
        is_whole = self.responsibility is None
        return embed(self.graded if is_whole else single_findings(self.graded)[0], self.encoders)

    def information_gain(self) -> np.ndarray:
        return np.asarray(self.model.information_gain(self.members))

    def sensitivities(self) -> np.ndarray:
        return np.asarray(self.model.sensitivities(self.members))


@dataclass(frozen=True, eq=False)
class Pieces(Kind):
    """Pieces of one cut column of the cases in `pool`. `graded` are those that have a grade."""

    members: EncodedPieces
    model: PieceModel
    pool: Cases
    graded: EncodedPieces

    def __len__(self) -> int:
        return len(self.members.parent)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, members=self.members.take(rows))

    @property
    def cases(self) -> Cases:
        """For each piece, a case that holds only its finding."""
        singles, origin = single_findings(self.pool)
        in_view = np.flatnonzero(origin["view"] == self.model.cutting.cuts[self.members.key].view)
        return singles[in_view[self.members.parent]]

    @cached_property
    def proba(self) -> np.ndarray:
        return grade_probabilities(expit(self.model.logits(self.members)))

    @cached_property
    def points(self) -> np.ndarray:
        return self._points_of(self.members)

    def known_points(self) -> np.ndarray:
        return self._points_of(self.graded)

    def information_gain(self) -> np.ndarray:
        return information_gain_of_pieces(self.model, self.members)

    def sensitivities(self) -> np.ndarray:
        return sensitivities_of_pieces(self.model, self.members)

    def _points_of(self, pieces: EncodedPieces) -> np.ndarray:
        X = np.asarray(pieces.features, np.float32)
        return as_points(X, self.model.encoders[pieces.key])
