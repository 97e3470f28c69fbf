"""Pictures."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from molcore._errors import listed
from molcore._pictures import Patch
from molcore.columns._base import ColumnError, ColumnType, objects

CELLS = Patch, str, bytes, type(None), os.PathLike


@dataclass(frozen=True)
class Image(ColumnType):
    """A cell is the path of a picture's file, or its bytes. An encoder turns it into numbers."""

    name = "image"
    default_encoder = "facebook/dinov2-small"
    display = "picture"
    json_schema: ClassVar = {
        "type": ["string", "null"],
        "contentEncoding": "base64",
        "description": "A picture's file, not its path.",
    }
    example = (  # one grey pixel, as a PNG file
        "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNoAAAAggCBd81ytgAAAABJRU5ErkJggg=="
    )

    @classmethod
    def fit(cls, column: pd.Series) -> Image:
        return cls()

    def values(self, column: pd.Series) -> np.ndarray:
        cells = objects(column)
        if stray := [cell for cell in cells if not isinstance(cell, CELLS)]:
            need = "needs the paths or the bytes of pictures"
            raise ColumnError(f"{need}, not {listed(stray)}.", shareable=f"{need}.")
        return cells

    @staticmethod
    def show(value: Any) -> str:
        return (
            f"a picture of {len(value):,} bytes"
            if isinstance(value, bytes)
            else PurePath(value).name
        )
