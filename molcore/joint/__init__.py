"""The scorers of `JointMOL`, and what it takes to write another."""

from molcore.joint._auto import SCORERS, AutoScorer
from molcore.joint._classifier import ClassifierScorer
from molcore.joint._kernel import KernelScorer
from molcore.joint._problem import JointProblem
from molcore.joint._scorer import Scorer
from molcore.joint._sparse import SparseLinearScorer
from molcore.joint._trees import TreeScorer

__all__ = [
    "SCORERS",
    "AutoScorer",
    "ClassifierScorer",
    "JointProblem",
    "KernelScorer",
    "Scorer",
    "SparseLinearScorer",
    "TreeScorer",
]
