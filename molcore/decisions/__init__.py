"""What is done with an assessment: a grade by costs, a range, a flag, or a mark of doubt."""

from typing import TYPE_CHECKING

import lazy_loader

from molcore.decisions._base import (
    Column,
    Decision,
    Evidence,
    Promise,
    Score,
    Selection,
    decision_type,
    decisions_of,
    register,
)
from molcore.decisions._costs import Costs
from molcore.decisions._flag import Flag
from molcore.decisions._range import Range
from molcore.decisions._unusual import Unusual

if TYPE_CHECKING:
    from molcore.decisions._model import DecidingModel

__all__ = [
    "Column",
    "Costs",
    "DecidingModel",
    "Decision",
    "Evidence",
    "Flag",
    "Promise",
    "Range",
    "Score",
    "Selection",
    "Unusual",
    "decision_type",
    "decisions_of",
    "register",
]

for _kind in (Costs, Unusual, Range, Flag):  # they are applied in this order
    register(_kind, stored_as=_kind.key)

# It needs scikit-learn, which takes seconds to import, and reading a spec does not.
__getattr__, _, _ = lazy_loader.attach(__name__, submod_attrs={"_model": ["DecidingModel"]})
