"""Pictures. A table names each by its path or holds its bytes; a request holds the bytes."""

from __future__ import annotations

import base64
import hashlib
import os
import re
from pathlib import Path

import pandas as pd

from molcore import MolError
from molcore.columns import open_picture
from molcore_schemas._columns.base import CellReader, Proposal, Sample, Unreadable

_ENDING = re.compile(r"\.(jpe?g|png|gif|bmp|tiff?|webp)$", re.IGNORECASE)
_DATA_URL = re.compile(r"^data:[\w/+.-]*;base64,")


class Image(CellReader):
    name, dtype, coerce = "image", "object", True

    def value(self, text: str) -> str | bytes:
        """An absolute path, or the picture itself. It is opened as training would open it."""
        folder = self.format.folder
        picture = (
            _decoded(text) if folder is None or _DATA_URL.match(text) else _found(text, folder)
        )
        try:
            open_picture(picture)
        except MolError as error:
            raise Unreadable(error.fault, error.remedy, "bad-picture") from None  # type: ignore[attr-defined]
        return picture

    def content(self, values: pd.Series) -> pd.Series:
        """A picture counts by what it shows, wherever it is kept."""
        digests = {value: _digest(value) for value in values.dropna().unique()}
        return values.map(digests).astype("str")

    @classmethod
    def recognise(cls, sample: Sample) -> Proposal | None:
        pictures = sample.share(lambda text: _ENDING.search(text) or _DATA_URL.match(text))
        return Proposal() if pictures >= 0.9 else None


def _decoded(text: str) -> bytes:
    try:
        return base64.b64decode("".join(_DATA_URL.sub("", text).split()), validate=True)
    except ValueError:
        remedy = "Send the picture's bytes as base64. A path is never opened."
        raise Unreadable("the picture is not base64", remedy, "bad-picture") from None


def _found(text: str, folder: Path) -> str:
    for name in dict.fromkeys([text, text.replace("\\", "/")]):  # as Windows writes them
        if os.path.isfile(path := folder / name):  # noqa: PTH113 (never raises)
            return str(path)
    remedy = f"Correct the path, or put the picture there. Paths start from {folder}."
    raise Unreadable("there is no such picture", remedy, "bad-picture")


def _digest(picture: str | bytes) -> str:
    data = picture if isinstance(picture, bytes) else Path(picture).read_bytes()
    return hashlib.sha256(data).hexdigest()
