"""The ways to learn from cases."""

import molcore
from molcore_plugins import Method, hookimpl


@hookimpl
def molcore_methods() -> list[Method]:
    return [
        Method("joint", molcore.JointMOL, base="auto"),
        Method("blend", molcore.BlendedMOL, base="auto"),
        Method("points", molcore.PointsMOL),
        Method("la", molcore.LocalApproximationMOL, base="frank-hall"),
        Method("cd", molcore.CoordinateDescentMOL, base="frank-hall"),
        Method("single-binary", molcore.SingleBinaryMOL),
        Method("standard", molcore.StandardModel, base="frank-hall"),
        Method("tri-training", molcore.TriTraining, base="frank-hall"),
        Method("flat", molcore.FlatModel),
    ]
