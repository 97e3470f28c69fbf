"""Pictures. A table has the path, address or bytes of each; a request has only the bytes."""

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

from molcore._fetching import RemoteFile, Unfetchable, fetch, fetching_ahead, is_remote
from molcore._pictures import Patch, Picture, UnusablePicture, open_picture, picture_bytes
from molcore.columns._base import ColumnError, ColumnType, objects
from molcore.columns._cells import Cells
from molcore.columns._reading import Array, ColumnReader, Fault, Proposal, Sample, Unreadable
from molcore.errors import listed

CELLS = Patch, RemoteFile, str, bytes, type(None), os.PathLike
_ENDING = re.compile(r"\.(jpe?g|png|gif|bmp|tiff?|webp)(\?.*)?$", re.IGNORECASE)
_DATA_URL = re.compile(r"^data:[\w/+.-]*;base64,")


@dataclass(frozen=True)
class Image(ColumnType[np.ndarray]):
    """A cell is a picture's path or address, or its bytes. An encoder turns it into numbers."""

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
    def read_cells(cls, cells: Cells, reader: ColumnReader) -> tuple[Array, list[Fault]]:
        folder = reader.format.folder
        if folder is None:
            return super().read_cells(cells, reader)
        _, texts = cells.distinct
        remote = [text for text in texts if is_remote(text, folder) and not reader.is_blank(text)]
        with fetching_ahead(remote, folder):
            return super().read_cells(cells, reader)

    @classmethod
    def read_cell(cls, text: str, reader: ColumnReader) -> Picture:
        """The picture, or where it is. It is opened as training would open it.

        A request has no folder, so nothing that it names is ever opened or fetched.
        """
        folder = reader.format.folder
        picture: Picture
        try:
            if folder is None or _DATA_URL.match(text):
                picture = _decoded(text)
            elif is_remote(text, folder):
                picture = fetch(text, folder)
            else:
                picture = _path_in(folder, text)
            open_picture(picture)
        except Unfetchable as error:
            raise Unreadable(error.fault, error.remedy, "bad-picture") from None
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
    def show(value: Picture) -> str:
        if isinstance(value, bytes):
            return f"a picture of {len(value):,} bytes"
        return PurePath(str(value)).name


def _decoded(text: str) -> bytes:
    encoded = "".join(_DATA_URL.sub("", text).split())
    try:
        return base64.b64decode(encoded, validate=True)
    except ValueError:
        remedy = "Send the picture's bytes as base64. A path or address is never opened."
        raise Unreadable("the picture is not base64", remedy, "bad-picture") from None


def _path_in(folder: Path, text: str) -> str:
    for name in dict.fromkeys([text, text.replace("\\", "/")]):  # as Windows writes them
        path = Path(name) if Path(name).is_absolute() else folder / name
        if os.path.isfile(path):  # noqa: PTH113 (never raises)
            return str(path)
    remedy = f"Correct the path, or put the picture there. Paths start from {folder}."
    raise Unreadable("there is no such picture", remedy, "bad-picture")


def _digest(picture: Picture) -> str:
    if isinstance(picture, RemoteFile):
        return picture.digest
    return hashlib.sha256(picture_bytes(picture)).hexdigest()
