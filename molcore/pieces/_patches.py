"""Patches of a picture. A place is a box in pixels of the upright picture."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any, Self

import numpy as np

from molcore._pictures import Box, Patch, upright_size
from molcore._sampling import spread_over
from molcore.limits import MAX_CUT_PIXELS, check_limit
from molcore.pieces._base import Cutter, Place

NETWORK_SIDE = 224
LARGE = 3 * NETWORK_SIDE
"""Beyond this a small flaw would not survive the scaling of its picture to the network's size."""
SAMPLE = 200


@dataclass(frozen=True)
class Patches(Cutter):
    """Eight by eight patches of a picture or, if it is over twice `tile` long, of each tile.

    Where the training pictures are large, tiles are read at their own resolution. Otherwise a
    tile is as long as a usual training picture, so a flaw looks the same size in both.
    """

    name = "patches"
    types = ("image",)
    place = ("left", "top", "right", "bottom")

    tile: int = NETWORK_SIDE

    def fit(self, cells: np.ndarray) -> Self:
        usual = np.median([max(upright_size(cell)) for cell in spread_over(cells, SAMPLE)] or [0])
        return replace(self, tile=max(self.tile, int(usual))) if usual <= LARGE else self

    def check(self, cell: Any) -> None:
        remedy = "Reduce it, or split it into several findings."
        check_limit(
            math.prod(upright_size(cell)), MAX_CUT_PIXELS, "pixels in a picture to cut", remedy
        )

    def cut(self, cell: Any) -> Iterator[tuple[Place, Patch]]:
        width, height = upright_size(cell)
        whole, tiled = (0, 0, width, height), max(width, height) > 2 * self.tile
        counts = (math.ceil(width / self.tile), math.ceil(height / self.tile)) if tiled else (1, 1)
        for tile in _grid(whole, *counts):
            for index, box in enumerate(_grid(tile, Patch.ACROSS, Patch.ACROSS)):
                if box[0] < box[2] and box[1] < box[3]:  # a tiny picture has fewer patches
                    yield box, Patch(cell, tile if tiled else None, index, box)


def _grid(box: Box, n_columns: int, n_rows: int) -> list[Box]:
    """Equal parts of a box, row by row."""
    left, top, right, bottom = box
    xs = [left + (right - left) * i // n_columns for i in range(n_columns + 1)]
    ys = [top + (bottom - top) * i // n_rows for i in range(n_rows + 1)]
    return [(x0, y0, x1, y1) for (y0, y1), (x0, x1) in product(pairwise(ys), pairwise(xs))]
