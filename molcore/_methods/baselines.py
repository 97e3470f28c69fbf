"""The paper's first baseline."""

import math
from dataclasses import dataclass

import numpy as np

from molcore._data.knowledge import Units
from molcore._errors import MolError
from molcore._methods.max_of_views import MaxOfViews, Refitter, ViewFit, ViewGrader
from molcore._storage import stored


@stored("standard", without=("base",))
class StandardModel(MaxOfViews):
    """Trains each view only on findings whose grade is known: those alone in their case.

    `base`, `scale` and `random_state` are as in `LocalApproximationMOL`; `loss` is used by `score`.
    """

    def _usable(self, units: Units) -> np.ndarray:
        return labelled_units(units, self)

    def _fit_views(
        self, refitters: dict[str, Refitter], units: Units, rng: np.random.Generator
    ) -> dict[str, ViewFit]:
        return {
            view: refitter.fit(units.low[units.owner[view]], units.weight[units.owner[view]])
            for view, refitter in refitters.items()
        }


def labelled_units(units: Units, method: MaxOfViews) -> np.ndarray:
    labelled = units.exact & (units.sizes == 1)
    if not labelled.any():
        raise MolError(
            f"{type(method).__name__} learns from cases with a single finding, and there are "
            "none. Use the method 'joint', 'la' or 'cd'."
        )
    return labelled


MAX_ROUNDS = 20


@stored("tri-training", without=("base",))
class TriTraining(MaxOfViews):
    """Treats findings that are alone in their case as labelled, and the rest as unlabelled.

    Three classifiers per view start from bootstrap samples. Where two agree on an unlabelled
    finding they teach the third, as long as Zhou and Li's error-rate conditions hold.

    `base`, `scale` and `random_state` are as in `LocalApproximationMOL`; `loss` is used by `score`.

    Attributes
    ----------
    n_iter_ : int
        The most rounds that any view took.
    loss_curve_ : list of n_iter_ + 1 floats
        The MAE of the vote on the labelled findings, at the start and after each round.
    stop_reason_ : {"fixed_point", "max_iter"}
    """

    def _fit_views(
        self, refitters: dict[str, Refitter], units: Units, rng: np.random.Generator
    ) -> dict[str, ViewFit]:
        labelled = labelled_units(units, self)
        trios = {
            view: _Trio(refitter, units.low[owner], units.weight[owner], labelled[owner], rng)
            for view, refitter in refitters.items()
            if labelled[owner := units.owner[view]].any()
        }
        self.loss_curve_, self.stop_reason_ = [], "max_iter"
        for self.n_iter_ in range(MAX_ROUNDS + 1):
            errors = np.concatenate([trio.errors() for trio in trios.values()])
            self.loss_curve_.append(float(errors.mean()))
            if self.n_iter_ < MAX_ROUNDS and not sum(trio.teach() for trio in trios.values()):
                self.stop_reason_ = "fixed_point"
                break
        return {view: trio.vote() for view, trio in trios.items()}


class _Trio:
    def __init__(
        self,
        refitter: Refitter,
        ranks: np.ndarray,
        weight: np.ndarray,
        labelled: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.refitter, self.ranks, self.weight = refitter, ranks, weight
        self.labelled, self.rng = labelled, rng
        rows = np.flatnonzero(labelled)
        draws = (np.bincount(rng.choice(rows, len(rows)), minlength=len(ranks)) for _ in range(3))
        self.fits = [refitter.fit(ranks, weight * drawn) for drawn in draws]
        self.last_error, self.last_size = [0.5] * 3, [0] * 3

    def teach(self) -> bool:
        """One round. Says whether any classifier was refitted."""
        lessons = [self._lesson(i) for i in range(3)]
        for i, lesson in enumerate(lessons):
            if lesson is not None:
                self.fits[i] = self.refitter.fit(*lesson)
        return any(lesson is not None for lesson in lessons)

    def _lesson(self, i: int) -> tuple[np.ndarray, np.ndarray] | None:
        first, second = (fit.ranks for j, fit in enumerate(self.fits) if j != i)
        checked = (first == second) & self.labelled
        if not checked.any():
            return None
        error, last_error = (
            float(np.mean(first[checked] != self.ranks[checked])),
            self.last_error[i],
        )
        if error >= last_error:
            return None
        taught = np.flatnonzero((first == second) & ~self.labelled)
        least = error / (last_error - error)
        last_size = self.last_size[i] = self.last_size[i] or math.floor(least + 1)
        if len(taught) <= last_size:
            return None
        if error * len(taught) >= last_error * last_size:
            if last_size <= least:
                return None
            size = math.ceil(last_error * last_size / error - 1)
            taught = self.rng.choice(taught, size, replace=False)
        self.last_error[i], self.last_size[i] = error, len(taught)
        used = self.labelled.copy()
        used[taught] = True
        return np.where(self.labelled, self.ranks, first), self.weight * used

    def vote(self) -> ViewFit:
        votes = [(fit.ranks, fit.margins) for fit in self.fits]
        return ViewFit(_Vote([fit.grader for fit in self.fits]), *_medians(votes))

    def errors(self) -> np.ndarray:
        return np.abs(self.vote().ranks - self.ranks)[self.labelled]


@stored("vote")
@dataclass(frozen=True)
class _Vote:
    """The median of three graders."""

    graders: list[ViewGrader]

    @property
    def gives_log_odds(self) -> bool:
        return all(grader.gives_log_odds for grader in self.graders)

    def __call__(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _medians([grader(X) for grader in self.graders])


def _medians(votes: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """The median of three is their majority, where there is one."""
    ranks, margins = zip(*votes, strict=True)
    return np.sort(ranks, axis=0)[1], np.sort(margins, axis=0)[1]
