"""What a plugin needs: the hook marker and the things that hooks return."""

from molcore.active import Criterion
from molcore.internal import Registry
from molcore.metrics import Loss
from molcore.pieces import Cutter
from molcore_plugins._hooks import BaseClassifier, Encoder, JointScorer, Method, hookimpl
from molcore_plugins._registry import load_registry

__all__ = [
    "BaseClassifier",
    "Criterion",
    "Cutter",
    "Encoder",
    "JointScorer",
    "Loss",
    "Method",
    "Registry",
    "hookimpl",
    "load_registry",
]
