"""Ways to cut a cell into pieces, such as the sentences of a text or the patches of a picture."""

from molcore.pieces._base import CUTTERS, Cutter, cutter_for
from molcore.pieces._heat_map import heat_map
from molcore.pieces._patches import Patches
from molcore.pieces._text import Lines, Paragraphs, Sentences

__all__ = [
    "CUTTERS",
    "Cutter",
    "Lines",
    "Paragraphs",
    "Patches",
    "Sentences",
    "cutter_for",
    "heat_map",
]
