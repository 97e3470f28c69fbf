"""Max-ordinal learning: estimators for cases that are graded by their worst finding."""

from typing import TYPE_CHECKING

from molcore._assessment import Assessment, Capabilities
from molcore._data.cases import Cases
from molcore._errors import MolError, MolWarning
from molcore._lazy import lazily

if TYPE_CHECKING:
    from molcore._methods.blend import BlendedMOL
    from molcore._methods.coordinate_descent import CoordinateDescentMOL
    from molcore._methods.flat import FlatModel
    from molcore._methods.local_approximation import LocalApproximationMOL
    from molcore._methods.single_binary import SingleBinaryMOL
    from molcore._methods.standard import StandardModel
    from molcore._methods.tri_training import TriTraining
    from molcore.joint._estimator import JointMOL

__all__ = [
    "Assessment",
    "BlendedMOL",
    "Capabilities",
    "Cases",
    "CoordinateDescentMOL",
    "FlatModel",
    "JointMOL",
    "LocalApproximationMOL",
    "MolError",
    "MolWarning",
    "SingleBinaryMOL",
    "StandardModel",
    "TriTraining",
]

# scikit-learn and LightGBM take seconds to import, and validating data needs neither.
__getattr__ = lazily(
    __name__,
    BlendedMOL="molcore._methods.blend",
    CoordinateDescentMOL="molcore._methods.coordinate_descent",
    FlatModel="molcore._methods.flat",
    JointMOL="molcore.joint._estimator",
    LocalApproximationMOL="molcore._methods.local_approximation",
    SingleBinaryMOL="molcore._methods.single_binary",
    StandardModel="molcore._methods.standard",
    TriTraining="molcore._methods.tri_training",
)


def __dir__() -> list[str]:
    return __all__
