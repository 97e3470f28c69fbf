"""What a decision declares, and what the rest of the product may ask of a model's decisions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import pandas as pd

from molcore._assessment import Assessment
from molcore._errors import MolError
from molcore.decisions._evidence import Evidence


class Column(NamedTuple):
    """A column that a decision adds to the predictions. Any of its cells may be empty."""

    name: str
    holds: Literal["grade", "probability", "boolean", "number", "text"]
    description: str


class Score(NamedTuple):
    """How a report shows one of a decision's scores. A share is shown as a percentage."""

    label: str
    is_share: bool = False


class Selection(NamedTuple):
    """The cases that a decision picks for inspection, as they may have the `rank` or a worse one.

    `picked` and `first` are boolean masks. The cases in `first` are picked whatever their risk.
    """

    rank: int
    picked: np.ndarray
    first: np.ndarray


@dataclass(frozen=True)
class Promise:
    """That at most the share `allowed` of the cases in `among` are `failures`.

    Attributes
    ----------
    words : what a failure is, such as "cases outside their range".
    among, failures : boolean arrays of shape (n_cases,)
    price : what keeping the promise costs on each case; None if models are not judged by it.
    price_words : what the mean of `price` is, such as "share of cases flagged".
    binding : whether too many failures are a fault of the model.
    if_broken : what a report says if there are too many failures.
    parts : kinds of case, by name, for each of which the promise is also made, as boolean masks.
    """

    words: str
    allowed: float
    among: np.ndarray
    failures: np.ndarray
    price: np.ndarray | None = None
    price_words: str = ""
    binding: bool = True
    if_broken: str = "Did not hold"
    parts: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass
class Decision:
    """The base of a decision. A subclass is a dataclass whose fields are its keys in the spec.

    What it learns goes into attributes named with a final underscore, as only those are stored.
    It needs `key` and `apply`, and `register` makes it known.

    Attributes
    ----------
    key : its name under `decide` in the spec.
    columns : the columns that `apply` adds.
    score_labels : how reports show the figures that `scores` returns, by their names.
    sets_grades : whether `apply` changes the grades. Such a decision is applied first.
    shorthand : the setting that a spec may give alone, without its key.
    """

    key: ClassVar[str]
    columns: ClassVar[tuple[Column, ...]] = ()
    score_labels: ClassVar[Mapping[str, Score]] = {}
    sets_grades: ClassVar[bool] = False
    shorthand: ClassVar[str | None] = None

    def needs(self) -> list[str]:
        """The columns that it reads. Those that are no features come in `Cases.extras`."""
        return []

    def check(self, scale: np.ndarray) -> None:
        """Raise a MolError if the settings do not suit this scale."""

    def calibrate(self, evidence: Evidence) -> None:
        """Learn whatever `apply` needs from the training cases."""

    def apply(self, result: Assessment) -> Assessment:
        """The assessment with this decision's columns added to its `decisions`."""
        raise NotImplementedError

    def describe(self, row: Mapping[str, Any]) -> str | None:
        """What was decided of one case, in a few words. `row` has None for an empty cell."""
        names = (column.name for column in self.columns)
        return ", ".join(f"{name} {row[name]}" for name in names if row[name] is not None) or None

    def scores(self, result: Assessment, truth: np.ndarray) -> dict[str, float]:
        """Figures on graded cases, for MLflow and the report. `truth` has their ranks."""
        return {}

    def promise(self, result: Assessment, truth: np.ndarray) -> Promise | None:
        """How its promise fared on graded cases, if it makes one."""
        return None

    def selection(self, result: Assessment) -> Selection | None:
        """The cases that it picks for inspection, if that is what it does."""
        return None

    def unlike_training(self, result: Assessment) -> np.ndarray | None:
        """For each case None, or the feature that is unlike training, if it looks for those."""
        return None


def require_share(value: Any, name: str) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise MolError(f"{name} must lie between 0 and 1, as 0.1 does for 10%, and is {value!r}")


def marked(result: Assessment, column: str) -> np.ndarray:
    """The cases that have something in a column of `result.decisions`, which may be absent."""
    if column not in result.decisions:
        return np.zeros(len(result.ranks), bool)
    return np.asarray(pd.notna(result.decisions[column]))


def doubtful(result: Assessment) -> np.ndarray:
    """The cases on which the model cannot be trusted. No decision may make them look safe."""
    return marked(result, "doubt")


def decisions_of(model: Any) -> list[Decision]:
    """A fitted model's calibrated decisions, in the order in which they are applied."""
    return list(getattr(model, "decisions_", {}).values())


def decided(model: Any, result: Assessment) -> Assessment:
    """The assessment after a model's decisions; the same one if it has none."""
    for decision in decisions_of(model):
        result = decision.apply(result)
    return result


def decision_scores(model: Any, result: Assessment, truth: np.ndarray) -> dict[str, float]:
    """The figures of a model's decisions on graded cases; none if it has no decisions."""
    each = (decision.scores(result, truth) for decision in decisions_of(model))
    return {name: value for scores in each for name, value in scores.items()}


def promises(model: Any, result: Assessment, truth: np.ndarray) -> dict[str, Promise]:
    """How each promise of a model fared on graded cases, by its decision's key."""
    made = {decision.key: decision.promise(result, truth) for decision in decisions_of(model)}
    return {key: promise for key, promise in made.items() if promise is not None}


def selection(model: Any, result: Assessment) -> Selection | None:
    """The cases that the model picks for inspection, if one of its decisions does that."""
    each = (decision.selection(result) for decision in decisions_of(model))
    return next((found for found in each if found is not None), None)


def unlike_training(model: Any, result: Assessment) -> np.ndarray | None:
    """Each case's feature that is unlike training, if one of the decisions looks for those."""
    each = (decision.unlike_training(result) for decision in decisions_of(model))
    return next((found for found in each if found is not None), None)
