"""Multi-criteria active learning (Wang and Kwong, 2014): what should the expert grade next?"""

from molcore.active._candidates import Candidates
from molcore.active._criteria import CRITERIA, Criterion
from molcore.active._selection import (
    Distances,
    dominance_indices,
    preference_preorder,
    relation,
    suggest,
)

__all__ = [
    "CRITERIA",
    "Candidates",
    "Criterion",
    "Distances",
    "dominance_indices",
    "preference_preorder",
    "relation",
    "suggest",
]
