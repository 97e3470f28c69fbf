"""The criteria of active learning."""

from molcore.active import CRITERIA
from molcore_plugins import Criterion, hookimpl


@hookimpl
def molcore_criteria() -> list[Criterion]:
    return list(CRITERIA.values())
