"""The hooks. Each returns a list of what the plugin offers."""

import pluggy

from molcore.active import Criterion
from molcore.internal import ENTRY_POINT_GROUP
from molcore.metrics import Loss
from molcore.pieces import Cutter
from molcore_plugins._offers import BaseClassifier, Encoder, JointScorer, Method

PROJECT = ENTRY_POINT_GROUP
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def molcore_methods() -> list[Method]:  # type: ignore[empty-body]
    """Ways to learn from cases."""


@hookspec
def molcore_base_classifiers() -> list[BaseClassifier]:  # type: ignore[empty-body]
    """Base classifiers for the methods of the paper."""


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


KINDS: dict[str, tuple[str, type]] = {
    "method": ("molcore_methods", Method),
    "base": ("molcore_base_classifiers", BaseClassifier),
    "scorer": ("molcore_scorers", JointScorer),
    "encoder": ("molcore_encoders", Encoder),
    "cutter": ("molcore_cutters", Cutter),
    "loss": ("molcore_losses", Loss),
    "criterion": ("molcore_criteria", Criterion),
}
