"""Reads pictures. A fault is a `Misfit` that names the file."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from molcore._columns.base import Misfit


def picture_bytes(value: Any) -> bytes:
    try:
        return value if isinstance(value, bytes) else Path(value).read_bytes()
    except OSError as error:
        raise Misfit(
            f"names the picture {value}, which cannot be read: {error.strerror}."
        ) from None


def open_picture(value: Any) -> Image.Image:
    """The picture at a path or in some bytes, upright and in RGB."""
    content = io.BytesIO(picture_bytes(value))
    try:
        file = Image.open(content, formats=["BMP", "GIF", "JPEG", "PNG", "TIFF", "WEBP"])
        picture = ImageOps.exif_transpose(file)
        if picture.mode[0] in "IF":  # converting would clip 16 bits, as of X-rays, to white
            levels = np.asarray(picture, dtype=float)
            picture = Image.fromarray(255 * (levels - levels.min()) / (np.ptp(levels) or 1))
        return picture.convert("RGB")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        which = "a picture" if isinstance(value, bytes) else f"the picture {value}"
        raise Misfit(
            f"has {which} that is damaged, too large, or not a JPEG, PNG, TIFF, BMP, GIF or "
            "WebP file. Save it again."
        ) from None
