"""What is done with an assessment: a grade by costs, a range, a flag, or a mark of doubt."""

from typing import TYPE_CHECKING

from molcore._lazy import lazily
from molcore.decisions._costs import Costs
from molcore.decisions._flag import Flag
from molcore.decisions._range import Range
from molcore.decisions._unusual import Unusual

if TYPE_CHECKING:
    from molcore.decisions._model import DecidingModel

__all__ = ["Costs", "DecidingModel", "Flag", "Range", "Unusual"]

# Each becomes a key of the spec's `decide`. They are applied in this order.
_DECISIONS = (Costs, Unusual, Range, Flag)

# It needs scikit-learn, which takes seconds to import, and reading a spec does not.
__getattr__ = lazily(__name__, DecidingModel="molcore.decisions._model")
