"""Max-ordinal learning: estimators for cases that are graded by their worst finding."""

from molcore._data.cases import Cases
from molcore._errors import MolError, MolWarning
from molcore._methods.coordinate_descent import CoordinateDescentMOL
from molcore._methods.flat import FlatModel
from molcore._methods.local_approximation import LocalApproximationMOL
from molcore._methods.standard import StandardModel
from molcore._methods.tri_training import TriTraining
from molcore.joint._estimator import JointMOL

__all__ = [
    "Cases",
    "CoordinateDescentMOL",
    "FlatModel",
    "JointMOL",
    "LocalApproximationMOL",
    "MolError",
    "MolWarning",
    "StandardModel",
    "TriTraining",
]
