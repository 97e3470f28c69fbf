"""The hooks, and what they return. Losses, cutters and criteria are defined in molcore."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pluggy
from sklearn.base import BaseEstimator

from molcore.active import Criterion
from molcore.internal import ENTRY_POINT_GROUP
from molcore.joint import Scorer
from molcore.metrics import Loss
from molcore.pieces import Cutter

Grid = Mapping[str, Sequence[object]]
"""The values to try for each parameter."""


class _Offer:
    """Checks `trusted` when the plugin builds its offer, so that a mistake fails only there."""

    trusted: Sequence[type]

    def __post_init__(self) -> None:
        is_list = isinstance(self.trusted, list | tuple)
        if not is_list or not all(isinstance(cls, type | str) for cls in self.trusted):
            raise TypeError(f"trusted must be a list of classes, not {self.trusted!r}")


@dataclass(frozen=True)
class Method(_Offer):
    """A way to learn from cases, which a spec names under `model.method`.

    Parameters
    ----------
    name : what a spec calls it.
    build : returns a new, unfitted scikit-learn estimator. The least it needs is `fit(cases, y)`,
        `classes_` and `predict_proba(cases)`. Its parameters `scale`, `loss` and `random_state`
        are set if it has them. It declares anything more as `capabilities`, a `Capabilities`.
    trusted : classes that a fitted one holds and that may be loaded from a stored model. Those of
        the estimators in `build()` are trusted already.
    base : the name of its default base or scorer, if it takes one. Its parameter `base` is then
        set to a dict with one of that kind for each view. Where that is a scorer, a base
        classifier comes as a `ClassifierScorer`.
    """

    name: str
    build: Callable[[], BaseEstimator]
    trusted: Sequence[type] = ()
    base: str | None = None


@dataclass(frozen=True)
class BaseClassifier(_Offer):
    """A base for the methods `joint`, `blend`, `la`, `cd`, `standard` and `tri-training`.

    Parameters
    ----------
    name : what a spec calls it.
    build : returns a new, unfitted scikit-learn classifier.
    search : a grid of its parameters, or a list of grids, as for `GridSearchCV`.
    trusted : classes that a fitted one holds and that may be loaded from a stored model. Those of
        the estimators in `build()` are trusted already.
    """

    name: str
    build: Callable[[], BaseEstimator]
    search: Grid | Sequence[Grid] = field(default_factory=dict)
    trusted: Sequence[type] = ()


@dataclass(frozen=True)
class JointScorer(_Offer):
    """A base for the method `joint`. `trusted` lists the classes of its per-view models."""

    name: str
    build: Callable[[], Scorer]
    trusted: Sequence[type] = ()


@dataclass(frozen=True)
class Encoder(_Offer):
    """A way to turn one column into numbers, which a spec names under `columns.<name>.encoder`.

    Parameters
    ----------
    name : what a spec calls it.
    build : returns a new, unfitted scikit-learn transformer from a 1-d array of values to a dense
        or sparse matrix. It is fitted on the training findings only, and stored with the model.
    trusted : as for a `Method`.
    """

    name: str
    build: Callable[[], BaseEstimator]
    trusted: Sequence[type] = ()


hookspec = pluggy.HookspecMarker(ENTRY_POINT_GROUP)
hookimpl = pluggy.HookimplMarker(ENTRY_POINT_GROUP)


@hookspec
def molcore_methods() -> list[Method]:  # type: ignore[empty-body]
    """Ways to learn from cases."""


@hookspec
def molcore_base_classifiers() -> list[BaseClassifier]:  # type: ignore[empty-body]
    """Base classifiers, for the joint learner and the methods of the paper."""


@hookspec
def molcore_losses() -> list[Loss]:  # type: ignore[empty-body]
    """Losses."""


@hookspec
def molcore_scorers() -> list[JointScorer]:  # type: ignore[empty-body]
    """Per-view models for the joint learner."""


@hookspec
def molcore_encoders() -> list[Encoder]:  # type: ignore[empty-body]
    """Ways to turn one column into numbers."""


@hookspec
def molcore_cutters() -> list[Cutter]:  # type: ignore[empty-body]
    """Ways to cut a cell into pieces."""


@hookspec
def molcore_criteria() -> list[Criterion]:  # type: ignore[empty-body]
    """Criteria for active learning."""


class Hook(NamedTuple):
    """The name of a hook, and the class of what it lists."""

    name: str
    offers: type


KINDS = {
    "method": Hook("molcore_methods", Method),
    "base": Hook("molcore_base_classifiers", BaseClassifier),
    "scorer": Hook("molcore_scorers", JointScorer),
    "encoder": Hook("molcore_encoders", Encoder),
    "cutter": Hook("molcore_cutters", Cutter),
    "loss": Hook("molcore_losses", Loss),
    "criterion": Hook("molcore_criteria", Criterion),
}
