"""What the hooks for base classifiers and scorers return."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from molcore.joint import Scorer

Grid = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class BaseClassifier:
    """A base for the methods `la`, `cd`, `standard` and `tri-training`.

    Parameters
    ----------
    name : what a spec calls it.
    build : returns a new, unfitted scikit-learn classifier.
    search : a grid of its parameters, or a list of grids, as for `GridSearchCV`.
    trusted : classes that a fitted one holds and that may be loaded from a stored model. Those of
        the estimators in `build()` are trusted already.
    """

    name: str
    build: Callable[[], Any]
    search: Grid | Sequence[Grid] = field(default_factory=dict)
    trusted: Sequence[type] = ()


@dataclass(frozen=True)
class JointScorer:
    """A base for the method `joint`. `trusted` lists the classes of its per-view models."""

    name: str
    build: Callable[[], Scorer]
    trusted: Sequence[type] = ()
