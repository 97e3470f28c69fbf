"""Pictures. A table names each by its path or holds its bytes; a request holds the bytes."""

from __future__ import annotations

import base64
import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import ClassVar

import numpy as np
import pandas as pd

from molcore._pictures import Patch, UnusablePicture, open_picture
from molcore.columns._base import ColumnError, ColumnType, objects
from molcore.columns._reading import ColumnReader, Proposal, Sample, Unreadable
from molcore.errors import listed

CELLS = Patch, str, bytes, type(None), os.PathLike
_ENDING = re.compile(r"\.(jpe?g|png|gif|bmp|tiff?|webp)$", re.IGNORECASE)
_DATA_URL = re.compile(r"^data:[\w/+.-]*;base64,")


@dataclass(frozen=True)
class Image(ColumnType[np.ndarray]):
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
    parsed_dtype = "object"
    coerce_frames = True

    @classmethod
    def guess_from(cls, sample: Sample) -> Proposal | None:
        pictures = sample.share(lambda text: _ENDING.search(text) or _DATA_URL.match(text))
        return Proposal() if pictures >= 0.9 else None

    @classmethod
    def read_cell(cls, text: str, reader: ColumnReader) -> str | bytes:
        """An absolute path, or the picture itself. It is opened as training would open it."""
        folder = reader.format.folder
        picture: str | bytes
        if folder is None or _DATA_URL.match(text):
            picture = _decoded(text)
        else:
            picture = _path_in(folder, text)
        try:
            open_picture(picture)
        except UnusablePicture as error:
            raise Unreadable(error.fault, error.remedy, "bad-picture") from None
        return picture

    @classmethod
    def fit(cls, column: pd.Series) -> Image:
        return cls()

    def values(self, column: pd.Series) -> np.ndarray:
        cells = objects(column)
        stray = [cell for cell in cells if not isinstance(cell, CELLS)]
        if stray:
            need = "needs the paths or the bytes of pictures"
            raise ColumnError(f"{need}, not {listed(stray)}.", shareable=f"{need}.")
        return cells

    @classmethod
    def for_digest(cls, column: pd.Series) -> pd.Series:
        """A picture counts by what it shows, wherever it is kept."""
        digests = {picture: _digest(picture) for picture in column.dropna().unique()}
        return column.map(digests).astype("str")

    @staticmethod
    def show(value: str | bytes | os.PathLike[str]) -> str:
        if isinstance(value, bytes):
            return f"a picture of {len(value):,} bytes"
        return PurePath(value).name


def _decoded(text: str) -> bytes:
    encoded = "".join(_DATA_URL.sub("", text).split())
    try:
        return base64.b64decode(encoded, validate=True)
    except ValueError:
        remedy = "Send the picture's bytes as base64. A path is never opened."
        raise Unreadable("the picture is not base64", remedy, "bad-picture") from None


def _path_in(folder: Path, text: str) -> str:
    for name in dict.fromkeys([text, text.replace("\\", "/")]):  # as Windows writes them
        path = folder / name
        if os.path.isfile(path):  # noqa: PTH113 (never raises)
            return str(path)
    remedy = f"Correct the path, or put the picture there. Paths start from {folder}."
    raise Unreadable("there is no such picture", remedy, "bad-picture")


def _digest(picture: str | bytes) -> str:
    data = picture if isinstance(picture, bytes) else Path(picture).read_bytes()
    return hashlib.sha256(data).hexdigest()
