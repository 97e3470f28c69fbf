"""The paper's two baselines, which take their labels from cases that have a single finding."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from molcore._data.knowledge import Units
from molcore._errors import MolError
from molcore._methods.max_of_views import MaxOfViews, Refitter, ViewFit, ViewGrader
from molcore._storage import stored

MAX_ROUNDS = 20


@stored("standard", without=("base",))
class StandardModel(MaxOfViews):
    """Trains each view only on findings whose grade is known: those alone in their case.

    `base`, `scale` and `random_state` are as in `LocalApproximationMOL`; `loss` is used by `score`.
    """

    def _usable(self, units: Units) -> np.ndarray:
        return _labelled_units(units, self)

    def _fit_views(
        self, refitters: dict[str, Refitter], units: Units, rng: np.random.Generator
    ) -> dict[str, ViewFit]:
        return {
            view: refitter.fit(units.low[units.owner[view]], units.weight[units.owner[view]])
            for view, refitter in refitters.items()
        }


@stored("tri-training", without=("base",))
class TriTraining(MaxOfViews):
    """Treats findings that are alone in their case as labelled, and the rest as unlabelled.

    Three classifiers per view start from bootstrap samples. Where two agree on an unlabelled
    finding they teach the third, as long as the error-rate conditions of Zhou and Li (2005) hold.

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
        labelled = _labelled_units(units, self)
        trios = {}
        for view, refitter in refitters.items():
            owner = units.owner[view]
            if labelled[owner].any():
                ranks, weight = units.low[owner], units.weight[owner]
                trios[view] = _Trio(refitter, ranks, weight, labelled[owner], rng)

        def training_loss() -> float:
            return float(np.concatenate([trio.errors() for trio in trios.values()]).mean())

        self.loss_curve_ = [training_loss()]
        self.stop_reason_ = "max_iter"
        for _ in range(MAX_ROUNDS):
            has_changed = [trio.teach() for trio in trios.values()]
            if not any(has_changed):
                self.stop_reason_ = "fixed_point"
                break
            self.loss_curve_.append(training_loss())
        self.n_iter_ = len(self.loss_curve_) - 1
        return {view: trio.vote() for view, trio in trios.items()}


def _labelled_units(units: Units, method: MaxOfViews) -> np.ndarray:
    """A mask of the units that have one finding and an exact grade. There must be one."""
    labelled = units.exact & (units.sizes == 1)
    if not labelled.any():
        raise MolError(
            f"{type(method).__name__} learns from cases with a single finding, and there are "
            "none. Use the method 'joint', 'la' or 'cd'."
        )
    return labelled


@dataclass
class _Pupil:
    """One of the three classifiers, with the error and the size of its last lesson."""

    fit: ViewFit
    last_error: float = 0.5
    last_size: int = 0


class _Trio:
    """The three classifiers of one view. `ranks` count only where the finding is `labelled`."""

    def __init__(
        self,
        refitter: Refitter,
        ranks: np.ndarray,
        weight: np.ndarray,
        labelled: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._refitter = refitter
        self._ranks = ranks
        self._weight = weight
        self._labelled = labelled
        self._rng = rng
        self._pupils = []
        rows = np.flatnonzero(labelled)
        for _ in range(3):
            times_drawn = np.bincount(rng.choice(rows, len(rows)), minlength=len(ranks))
            self._pupils.append(_Pupil(refitter.fit(ranks, weight * times_drawn)))

    def teach(self) -> bool:
        """One round. Says whether any classifier was refitted."""
        lessons = [self._lesson(pupil) for pupil in self._pupils]
        for pupil, lesson in zip(self._pupils, lessons, strict=True):
            if lesson is not None:
                pupil.fit = self._refitter.fit(*lesson)
        return any(lesson is not None for lesson in lessons)

    def _lesson(self, pupil: _Pupil) -> tuple[np.ndarray, np.ndarray] | None:
        """The ranks and weights that the other two give it, if they would lower its error."""
        first, second = (other.fit.ranks for other in self._pupils if other is not pupil)
        agreed = first == second
        checked = agreed & self._labelled
        if not checked.any():
            return None
        error = float(np.mean(first[checked] != self._ranks[checked]))
        if error >= pupil.last_error:
            return None

        # The lesson must grow, while its expected number of errors falls.
        least_size = error / (pupil.last_error - error)
        if not pupil.last_size:
            pupil.last_size = math.floor(least_size + 1)
        taught = np.flatnonzero(agreed & ~self._labelled)
        if len(taught) <= pupil.last_size:
            return None
        last_errors = pupil.last_error * pupil.last_size
        if error * len(taught) >= last_errors:
            if pupil.last_size <= least_size:
                return None
            taught = self._rng.choice(taught, math.ceil(last_errors / error - 1), replace=False)

        pupil.last_error = error
        pupil.last_size = len(taught)
        used = self._labelled.copy()
        used[taught] = True
        return np.where(self._labelled, self._ranks, first), np.where(used, self._weight, 0.0)

    def vote(self) -> ViewFit:
        fits = [pupil.fit for pupil in self._pupils]
        ranks, margins = _medians([(fit.ranks, fit.margins) for fit in fits])
        return ViewFit(_Vote([fit.grader for fit in fits]), ranks, margins)

    def errors(self) -> np.ndarray:
        """The distance of the vote from the truth, for each labelled finding."""
        return np.abs(self.vote().ranks - self._ranks)[self._labelled]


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
    """Of three graders' ranks and margins. The median is their majority, where there is one."""
    ranks, margins = zip(*votes, strict=True)
    return np.sort(ranks, axis=0)[1], np.sort(margins, axis=0)[1]
