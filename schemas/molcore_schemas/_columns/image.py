"""Pictures. A table names each by its path, and a request holds each one's bytes."""

from __future__ import annotations

import base64
import hashlib
import io
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from molcore_schemas._columns.base import ColumnType, Origin, Proposal, Sample, Unreadable, objects

_ENDING = re.compile(r"\.(jpe?g|png|gif|bmp|tiff?|webp)$", re.IGNORECASE)
_DATA_URL = re.compile(r"^data:[\w/+.-]*;base64,")
# Pillow knows more, but hands some to other programs.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "PPM", "JPEG2000")


class Image(ColumnType):
    name, dtype, coerce = "image", "object", True

    def value(self, text: str, origin: Origin) -> str | bytes:
        """An absolute path, or the picture itself. A path in a request is never opened."""
        if origin.folder is None or _DATA_URL.match(text):
            try:
                data = base64.b64decode("".join(_DATA_URL.sub("", text).split()), validate=True)
            except ValueError:
                remedy = "Send the picture's bytes as base64. A path is never opened."
                raise Unreadable("the picture is not base64", remedy) from None
            _verify(io.BytesIO(data), whole=True)
            return data
        for name in dict.fromkeys([text, text.replace("\\", "/")]):  # as Windows writes them
            if os.path.isfile(path := origin.folder / name):  # noqa: PTH113 (never raises)
                _verify(path, whole=False)
                return str(path)
        remedy = f"Correct the path, or put the picture there. Paths start from {origin.folder}."
        raise Unreadable("there is no such picture", remedy)

    def array(self, values: list[Any]) -> np.ndarray:
        return objects(values)

    def content(self, values: pd.Series) -> pd.Series:
        """A picture counts by what it shows, wherever it is kept."""
        digests = {value: _digest(value) for value in values.dropna().unique()}
        return values.map(digests).astype("str")

    @classmethod
    def recognise(cls, sample: Sample) -> Proposal | None:
        pictures = sample.share(lambda text: _ENDING.search(text) or _DATA_URL.match(text))
        return Proposal() if pictures >= 0.9 else None


def _verify(source: Any, *, whole: bool) -> None:
    """Unless `whole`, only the header and checksums are read, as there may be very many."""
    from PIL import Image as Pillow

    try:
        with Pillow.open(source, formats=_FORMATS) as picture:
            picture.load() if whole else picture.verify()
    except Exception:  # each decoder fails in its own way
        remedy = "Save it again as JPEG or PNG, of at most 170 million pixels."
        raise Unreadable("the picture is damaged, or is no picture", remedy) from None


def _digest(picture: str | bytes) -> str:
    data = picture if isinstance(picture, bytes) else Path(picture).read_bytes()
    return hashlib.sha256(data).hexdigest()
