"""The loop that MOL.LA and MOL.CD share."""

from __future__ import annotations

import itertools
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from molcore._data.knowledge import Units
from molcore._errors import MolError
from molcore._methods.max_of_views import MaxOfViews
from molcore._methods.refitting import Refitter, ViewFit
from molcore.metrics._loss import Loss, confusion_of_ranks
from molcore.metrics._standard import resolve_loss


class IterativeMOL(MaxOfViews):
    def __init__(
        self,
        base: Any = None,
        *,
        scale: Any = None,
        loss: str | Loss = "mae",
        max_iter: int = 20,
        n_iter_no_change: int | None = 3,
        random_state: Any = None,
    ) -> None:
        super().__init__(base, scale=scale, loss=loss, random_state=random_state)
        self.max_iter = max_iter
        self.n_iter_no_change = n_iter_no_change

    @abstractmethod
    def _iterates(
        self,
        fits: dict[str, ViewFit],
        refitters: dict[str, Refitter],
        units: Units,
        rng: np.random.Generator,
    ) -> Iterator[dict[str, ViewFit]]:
        """The fits after each iteration, starting from `fits`."""

    def _fit_views(
        self, refitters: dict[str, Refitter], units: Units, rng: np.random.Generator
    ) -> dict[str, ViewFit]:
        if self.max_iter < 0:
            raise MolError(f"max_iter must not be negative, and is {self.max_iter}.")
        best = {}
        for view, refitter in refitters.items():
            owner = units.owner[view]
            best[view] = refitter.fit(units.low[owner], (units.weight * units.exact)[owner])
        self.loss_curve_ = [self._training_loss(best, units)]
        self.best_iter_, self.n_iter_, self.stop_reason_ = 0, 0, "max_iter"
        states = [_state(best)]
        iterates = self._iterates(best, refitters, units, rng)
        for fits in itertools.islice(iterates, self.max_iter):
            self.n_iter_ += 1
            self.loss_curve_.append(self._training_loss(fits, units))
            # At equal loss the later iterate wins: the first blames every finding for its case.
            if self.loss_curve_[-1] <= self.loss_curve_[self.best_iter_]:
                best, self.best_iter_ = fits, self.n_iter_
            states.append(_state(fits))
            if reason := self._reason_to_stop(states):
                self.stop_reason_ = reason
                break
        return best

    def _reason_to_stop(self, states: list[bytes]) -> str | None:
        if states[-1] in states[:-1]:
            return "fixed_point" if states[-1] == states[-2] else "cycle"
        stalled = self.n_iter_ - int(np.argmin(self.loss_curve_))
        if self.n_iter_no_change is not None and stalled >= self.n_iter_no_change:
            return "no_improvement"
        return None

    def _training_loss(self, fits: dict[str, ViewFit], units: Units) -> float:
        predicted = units.worst({view: fit.ranks for view, fit in fits.items()})
        nearest_truth = np.clip(predicted, units.low, units.high)
        confusion = confusion_of_ranks(nearest_truth, predicted, units.n_grades, units.weight)
        return resolve_loss(self.loss).of_confusion(confusion)


def _state(fits: dict[str, ViewFit]) -> bytes:
    return np.concatenate([fit.ranks for fit in fits.values()]).astype(np.int8).tobytes()
