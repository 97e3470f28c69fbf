"""Embeddings of the patches of pictures."""

from __future__ import annotations

import io
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, Self

import numpy as np
from PIL import Image
from scipy import sparse

from molcore._encoding.vision import PretrainedPictures
from molcore._pictures import Patch, open_picture
from molcore._storage import stored


@stored("patch-embedding")
@dataclass
class PatchEmbedding:
    """Embeds patches by the fitted encoder of their pictures. An empty cell gives a row of NaN.

    A pretrained network gives all patches in one pass. Any other encoder gets each as a picture.
    """

    of_pictures: Any
    width: int = 0

    def __sklearn_clone__(self) -> Self:
        return replace(self)

    def fit_transform(self, patches: np.ndarray) -> np.ndarray:
        self.width = self._rows([next(filter(None, patches))]).shape[1] if any(patches) else 0
        return self.transform(patches)

    def transform(self, patches: np.ndarray) -> np.ndarray:
        rows = np.full((len(patches), self.width), np.nan, dtype=np.float32)
        filled = (i for i, patch in enumerate(patches) if patch and self.width)
        for _, run in groupby(filled, lambda i: patches[i].picture):
            own = list(run)
            rows[own] = self._rows(patches[own].tolist())
        return rows

    def _rows(self, patches: list[Patch]) -> np.ndarray:
        """They are all of one picture."""
        if isinstance(self.of_pictures, PretrainedPictures):
            tiles = {tile: i for i, tile in enumerate(dict.fromkeys(p.tile for p in patches))}
            grids = self.of_pictures.patches(patches[0].picture, list(tiles))
            return grids[[tiles[p.tile] for p in patches], [p.index for p in patches]]
        picture = open_picture(patches[0].picture)
        files = np.fromiter((_as_file(picture.crop(p.box)) for p in patches), object)
        rows = self.of_pictures.transform(files)
        return np.asarray(rows.toarray() if sparse.issparse(rows) else rows)


def _as_file(picture: Image.Image) -> bytes:
    picture.save(file := io.BytesIO(), "BMP")
    return file.getvalue()
