"""The pictures that the data names, in a form that a browser shows."""

from __future__ import annotations

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from molcore_flows._reviewing.store import Store

SHOWN_AS_THEY_ARE = ("JPEG", "PNG", "GIF", "WEBP")


def picture(store: Store, key: str, column: int) -> tuple[bytes, str] | None:
    """The picture in a column of the finding with this key, and its media type.

    None if there is no such cell, or if its file cannot be read as a picture. So no other file
    is ever served, whatever a request or a table names.
    """
    case = store.matcher.position(key)
    if case is None or key not in (findings := store.matcher.findings(case)):
        return None
    view, at = findings[key]
    table = store.unanswered.cases[[case]].findings(view)
    if column >= table.shape[1] or store.unanswered.kinds[table.columns[column]] != "image":
        return None
    if not isinstance(path := table.iloc[at, column], str):
        return None
    try:
        return _for_browsers(Path(path).read_bytes())
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


def _for_browsers(content: bytes) -> tuple[bytes, str]:
    with Image.open(io.BytesIO(content)) as image:
        deep = image.mode.startswith(("I", "F"))
        if image.format in SHOWN_AS_THEY_ARE and not deep:
            return content, Image.MIME[image.format]
        shown = ImageOps.exif_transpose(image)
        if deep:  # a scan of 12 bits in 16 would look black
            levels = np.nan_to_num(np.asarray(shown, dtype=float))
            levels = (levels - levels.min()) * 255 / (np.ptp(levels) or 1)
            shown = Image.fromarray(levels.round().astype(np.uint8))
        shown.convert("RGBA").save(converted := io.BytesIO(), "PNG")
    return converted.getvalue(), "image/png"
