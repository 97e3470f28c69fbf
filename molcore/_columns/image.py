"""Pictures."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from molcore._columns.base import ColumnType, Misfit, objects
from molcore._errors import listed
from molcore._stored import stored


@stored("image")
@dataclass(frozen=True)
class Image(ColumnType):
    """A cell is the path of a picture's file, or its bytes. An encoder turns it into numbers."""

    name = "image"
    default_encoder = "facebook/dinov2-small"

    @classmethod
    def fit(cls, column: pd.Series) -> Image:
        return cls()

    def values(self, column: pd.Series) -> np.ndarray:
        cells = objects(column)
        if stray := [c for c in cells if not isinstance(c, str | os.PathLike | bytes | None)]:
            raise Misfit(f"needs the paths or the bytes of pictures, not {listed(stray)}.")
        return cells

    def measures(self, values: np.ndarray) -> dict[str, Any]:
        return {}  # all that is known of a picture comes from its encoder

    @staticmethod
    def show(value: Any) -> str:
        return (
            f"a picture of {len(value):,} bytes"
            if isinstance(value, bytes)
            else PurePath(value).name
        )
