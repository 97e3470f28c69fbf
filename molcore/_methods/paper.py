"""The four methods of Domingues and Cardoso (2014): MOL.LA, MOL.CD and their two baselines."""

from __future__ import annotations

import itertools
import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import BaseEstimator

from molcore._assessment import Capabilities
from molcore._data.knowledge import Units
from molcore._data.scale import Scale
from molcore._methods.max_of_views import Bases, MaxOfViews, Refitter, ViewFit, ViewGrader
from molcore._statistics import Seed
from molcore._storage import stored
from molcore.errors import MolError
from molcore.metrics import Loss, confusion_of_ranks, resolve_loss
from molcore.ordinal._base import ThresholdClassifier, threshold_examples
from molcore.ordinal._classifiers import last_step

Fits = dict[str, ViewFit]

MAX_ROUNDS = 20


class IterativeMOL(MaxOfViews):
    """Starts by giving every finding its case's grade, iterates, and keeps the best iteration."""

    def __init__(
        self,
        base: Bases | None = None,
        *,
        scale: Scale | None = None,
        loss: str | Loss = "mae",
        max_iter: int = 20,
        n_iter_no_change: int | None = 3,
        random_state: Seed = None,
    ) -> None:
        super().__init__(base, scale=scale, loss=loss, random_state=random_state)
        self.max_iter = max_iter
        self.n_iter_no_change = n_iter_no_change

    @abstractmethod
    def _iterates(
        self, fits: Fits, refitters: dict[str, Refitter], units: Units, rng: np.random.Generator
    ) -> Iterator[Fits]:
        """The fits after each iteration, starting from `fits`."""

    def _fit_views(
        self, refitters: dict[str, Refitter], units: Units, rng: np.random.Generator
    ) -> Fits:
        if self.max_iter < 0:
            raise MolError(f"max_iter must not be negative, and is {self.max_iter}.")
        best = {
            view: refitter.fit(*_starting_examples(units, view))
            for view, refitter in refitters.items()
        }
        self.loss_curve_ = [self._training_loss(best, units)]
        self.best_iter_ = 0
        self.n_iter_ = 0
        self.stop_reason_ = "max_iter"

        states = [_state(best)]
        for fits in itertools.islice(self._iterates(best, refitters, units, rng), self.max_iter):
            self.n_iter_ += 1
            self.loss_curve_.append(self._training_loss(fits, units))
            # At equal loss the later iterate wins: the first blames every finding for its case.
            if self.loss_curve_[-1] <= self.loss_curve_[self.best_iter_]:
                best = fits
                self.best_iter_ = self.n_iter_
            states.append(_state(fits))
            reason = self._reason_to_stop(states)
            if reason is not None:
                self.stop_reason_ = reason
                break
        return best

    def _reason_to_stop(self, states: list[bytes]) -> str | None:
        if states[-1] == states[-2]:
            return "fixed_point"
        if states[-1] in states[:-1]:
            return "cycle"
        n_without_gain = self.n_iter_ - int(np.argmin(self.loss_curve_))
        if self.n_iter_no_change is not None and n_without_gain >= self.n_iter_no_change:
            return "no_improvement"
        return None

    def _training_loss(self, fits: Fits, units: Units) -> float:
        predicted = units.worst({view: fit.ranks for view, fit in fits.items()})
        nearest_truth = np.clip(predicted, units.low, units.high)
        confusion = confusion_of_ranks(nearest_truth, predicted, units.n_grades, units.weight)
        return resolve_loss(self.loss).of_confusion(confusion)


def _starting_examples(units: Units, view: str) -> tuple[np.ndarray, np.ndarray]:
    """The rank and weight of each finding: those of its case, if that is graded exactly."""
    owner = units.owner[view]
    return units.low[owner], np.where(units.exact, units.weight, 0.0)[owner]


def _state(fits: Fits) -> bytes:
    """The ranks of all training findings, to tell whether the iteration has been here before."""
    return np.concatenate([fit.ranks for fit in fits.values()]).astype(np.int8).tobytes()


@stored("la", without=("base",))
class LocalApproximationMOL(IterativeMOL):
    """Gives each case to the finding that is predicted highest, refits, and repeats.

    Ties between views are broken at random; within a view, by the classifier's score.

    Parameters
    ----------
    base : classifier, or dict of one per view, default=FrankHall(SVC(C=10))
        Any scikit-learn classifier.
    scale : sequence, optional
        The grades from least to most severe. Text grades need it.
    loss : {"mae", "mse", "amae", "oci"} or Loss
        Picks the iteration that is kept.
    max_iter : int
    n_iter_no_change : int or None
        Stop after this many iterations without a lower loss.
    random_state : int, optional

    Attributes
    ----------
    classes_ : ndarray of shape (n_grades,)
    n_iter_, best_iter_ : int
    loss_curve_ : list of n_iter_ + 1 floats
        The training loss at the start and after each iteration.
    stop_reason_ : {"fixed_point", "cycle", "no_improvement", "max_iter"}
    """

    def _iterates(
        self, fits: Fits, refitters: dict[str, Refitter], units: Units, rng: np.random.Generator
    ) -> Iterator[Fits]:
        # Drawn once, as fresh draws would keep the iteration from ever settling.
        tie_break = {view: rng.random(len(units)) for view in fits}
        last_weights = {view: units.weight[units.owner[view]] for view in fits}
        while True:
            fits = dict(fits)
            for view, rows in _highest_findings(fits, units, tie_break).items():
                owner = units.owner[view]
                weight = np.zeros(len(owner))
                weight[rows] = units.weight[owner[rows]]
                if len(rows) and not np.array_equal(weight, last_weights[view]):
                    fits[view] = refitters[view].fit(units.low[owner], weight)
                    last_weights[view] = weight
            yield fits


def _highest_findings(
    fits: Fits, units: Units, tie_break: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """For each view, the rows of the findings that are predicted highest in their case."""
    claims = {view: fit.ranks + tie_break[view][units.owner[view]] for view, fit in fits.items()}
    highest = np.zeros(len(units))
    for view, claim in claims.items():
        units.segments[view].merge_into(highest, np.maximum, claim)
    rows = {}
    for view, fit in fits.items():
        leaders = units.segments[view].leaders(fit.ranks, fit.severity)
        rows[view] = leaders[claims[view][leaders] == highest[units.owner[view][leaders]]]
    return rows


@stored("cd", without=("base",))
class CoordinateDescentMOL(IterativeMOL):
    """Refits one view at a time, against the costs that the other views leave it.

    Parameters
    ----------
    base : FrankHall or DataReplication, or dict of one per view, default=FrankHall(SVC(C=10))
    loss : {"mae", "mse", "amae", "oci"} or Loss
        Weighs the examples of every refit, and picks the iteration that is kept.

    The other parameters and the attributes are those of `LocalApproximationMOL`.
    """

    @property
    def capabilities(self) -> Capabilities:
        return replace(super().capabilities, bounds=True)

    def check_base(self, view: str, base: BaseEstimator) -> None:
        if not isinstance(last_step(base), ThresholdClassifier):
            raise MolError(
                f"MOL.CD needs a base that takes a weight per threshold, and {type(base).__name__} "
                f"(view {view!r}) does not. Use FrankHall over any binary classifier "
                "('frank-hall') or DataReplication ('data-replication'), or the method 'la'."
            )

    def _usable(self, units: Units) -> np.ndarray:
        return np.ones(len(units), dtype=bool)

    def _fit_views(
        self, refitters: dict[str, Refitter], units: Units, rng: np.random.Generator
    ) -> Fits:
        # A view starts from exact grades, so one that has only bounds cannot be learned.
        startable = {
            view: refitter
            for view, refitter in refitters.items()
            if units.exact[units.owner[view]].any()
        }
        return super()._fit_views(startable, units, rng)

    def _iterates(
        self, fits: Fits, refitters: dict[str, Refitter], units: Units, rng: np.random.Generator
    ) -> Iterator[Fits]:
        last_examples = {
            view: threshold_examples(*_starting_examples(units, view), units.n_grades)
            for view in fits
        }
        while True:
            fits = dict(fits)
            for view in fits:
                owner = units.owner[view]
                o = fellows_rank(view, fits, units)
                above, weight = cost_examples(o, units.low[owner], units.high[owner], self.costs_)
                weight *= units.weight[owner, None]

                # A threshold at which nothing is at stake keeps the examples that it had.
                idle = ~weight.any(axis=0)
                last_above, last_weight = last_examples[view]
                above[:, idle] = last_above[:, idle]
                weight[:, idle] = last_weight[:, idle]

                last_examples[view] = (above, weight)
                fits[view] = refitters[view].fit_thresholds(above, weight)
            yield fits


def fellows_rank(view: str, fits: Fits, units: Units) -> np.ndarray:
    """For each finding of `view`, the highest rank o that its fellow findings can answer for.

    Findings of the view being refitted move together, so they must not excuse each other. Only
    a case's highest excuses the rest, and only up to the case's true grade.
    """
    fit = fits[view]
    segments = units.segments[view]
    in_other_views = units.worst(
        {name: other.ranks for name, other in fits.items() if name != view}
    )
    in_this_view = np.minimum(units.worst({view: fit.ranks}), units.high)[segments.owner]
    in_this_view[segments.leaders(fit.ranks, fit.severity)] = 0
    return np.maximum(in_other_views[segments.owner], in_this_view)


def cost_examples(
    o: np.ndarray, low: np.ndarray, high: np.ndarray, costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Binary labels and weights, shape (n, K-1), from c(k) = L(max(k, o), y)."""
    predicted = np.maximum(np.arange(len(costs)), o[:, None])
    y = np.clip(predicted, low[:, None], high[:, None])
    rise = np.diff(costs[y, predicted], axis=1)
    return rise < 0, np.abs(rise)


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
