"""What an evaluation is made from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from molcore import Assessment


@dataclass(frozen=True, eq=False)
class Sitting:
    """A model's assessment of graded cases, and what it is to be set beside.

    Attributes
    ----------
    truth, groups : each case's rank, and its group's number.
    rivals : other models' assessments of the same cases, by name.
    unusual : each case's feature that is unlike training, or None; None if that is not known.
    slices : ways to divide the cases: a name, and each case's label.
    """

    model: Any
    result: Assessment
    truth: np.ndarray
    groups: np.ndarray
    rivals: dict[str, Assessment] = field(default_factory=dict)
    unusual: np.ndarray | None = None
    slices: dict[str, np.ndarray] = field(default_factory=dict)
