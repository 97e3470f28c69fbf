"""Max-ordinal learning: estimators for cases that are graded by their worst finding."""

import importlib
from typing import TYPE_CHECKING, Any

from molcore._data.cases import Cases
from molcore._errors import MolError, MolWarning

if TYPE_CHECKING:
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

# scikit-learn and LightGBM take seconds to import, and validating data needs neither.
_ESTIMATORS = {
    "CoordinateDescentMOL": "molcore._methods.coordinate_descent",
    "FlatModel": "molcore._methods.flat",
    "LocalApproximationMOL": "molcore._methods.local_approximation",
    "StandardModel": "molcore._methods.standard",
    "TriTraining": "molcore._methods.tri_training",
    "JointMOL": "molcore.joint._estimator",
}


def __getattr__(name: str) -> Any:
    if name not in _ESTIMATORS:
        raise AttributeError(f"module 'molcore' has no attribute {name!r}")
    return getattr(importlib.import_module(_ESTIMATORS[name]), name)


def __dir__() -> list[str]:
    return __all__
