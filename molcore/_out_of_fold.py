"""Predictions for training cases by models that did not train on them."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from molcore._assessment import Assessment
from molcore._data.cases import Cases
from molcore._data.splits import case_folds
from molcore.errors import MolError, collected_warnings

logger = logging.getLogger(__name__)

MANY_CASES = 5_000
"""From this size on three folds suffice. With fewer cases, a model of two thirds of them is too
unlike the model of all, so there are five."""

Part = TypeVar("Part")
Model = TypeVar("Model")
Result = TypeVar("Result")

_fitting_a_fold = ContextVar("fitting_a_fold", default=False)


@contextmanager
def fitting_a_fold() -> Iterator[None]:
    """Within this, a model leaves out what only its users would need, such as its refits."""
    before = _fitting_a_fold.set(True)
    try:
        yield
    finally:
        _fitting_a_fold.reset(before)


def is_fitting_a_fold() -> bool:
    """Whether the model that is being fitted will only predict a fold, and then be thrown away."""
    return _fitting_a_fold.get()


class Fold(NamedTuple, Generic[Part, Model]):
    """A model, the cases that it was fitted to, and those that it can be tested on."""

    train: Part
    test: Part
    model: Model


class OutOfFold(Generic[Part, Model]):
    """A model for each fold, fitted when it is first needed and shared by all who read it.

    A fold is left out if `fit` refuses its training cases, as when they are too few. Warnings are
    not shown, as they would be about models that are thrown away.

    Parameters
    ----------
    folds : (train, test) pairs, in whatever form `fit` takes: positions, datasets or problems.
    fit : returns the model of one fold's training cases.
    """

    def __init__(self, folds: Iterable[tuple[Part, Part]], fit: Callable[[Part], Model]) -> None:
        self._waiting = iter(folds)
        self._fit = fit
        self._fitted: list[Fold[Part, Model]] = []

    def __iter__(self) -> Iterator[Fold[Part, Model]]:
        for number in count():
            if number == len(self._fitted) and not self._fit_next():
                return
            yield self._fitted[number]

    def predictions(
        self, predict: Callable[[Model, Part], Result]
    ) -> Iterator[tuple[Part, Result]]:
        """Each fold's test cases, and what `predict` makes of them with that fold's model."""
        for fold in self:
            with collected_warnings():
                result = predict(fold.model, fold.test)
            yield fold.test, result

    def _fit_next(self) -> bool:
        """Fit the next fold that can be fitted, and say whether there was one."""
        for train, test in self._waiting:
            try:
                with collected_warnings(), fitting_a_fold():
                    model = self._fit(train)
            except MolError:
                continue
            self._fitted.append(Fold(train, test, model))
            return True
        return False


class Assessor(Protocol):
    """A fitted model."""

    def assess(self, cases: Cases) -> Assessment: ...


FittedFolds = Iterable[tuple[np.ndarray, Assessor]]
"""The positions of some training cases, each with a model that has not seen them."""


def cross_fitted(
    fit: Callable[[np.ndarray], Assessor],
    cases: Cases,
    rng: np.random.Generator,
    n_folds: int | None = None,
) -> Iterator[tuple[np.ndarray, Assessment]]:
    """Each fold's positions in `cases`, and its assessment by a model of the other folds.

    `fit` takes positions and returns a fitted model. A group stays in one fold, so there are no
    folds if there is only one group.
    """
    usual_count = 5 if len(cases) < MANY_CASES else 3
    folds = case_folds(cases, n_folds or usual_count, rng)
    models = OutOfFold(_with_progress(folds), fit)
    return assessed(((fold.test, fold.model) for fold in models), cases)


def assessed(folds: FittedFolds, cases: Cases) -> Iterator[tuple[np.ndarray, Assessment]]:
    """Each fold's positions, and its model's assessment of those cases, without its warnings."""
    for rows, model in folds:
        with collected_warnings():
            result = model.assess(cases[rows])
        yield rows, result


def _with_progress(folds: list[Part]) -> Iterator[Part]:
    for number, fold in enumerate(folds, start=1):
        logger.info("Cross-fitting: fold %d of %d", number, len(folds))
        yield fold
