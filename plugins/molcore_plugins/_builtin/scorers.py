"""The scorers of the joint learner."""

from molcore.joint import SCORERS
from molcore_plugins import JointScorer, hookimpl


@hookimpl
def molcore_scorers() -> list[JointScorer]:
    return [JointScorer(name, build) for name, build in SCORERS.items()]
