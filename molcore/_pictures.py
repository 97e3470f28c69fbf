"""Opens pictures as a viewer shows them. Validation, training and the grading page all use it."""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence

from molcore._fetching import RemoteFile, Unfetchable
from molcore._statistics import spread_over
from molcore.errors import MolError
from molcore.limits import MAX_PIXELS

FORMATS = ("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "PPM", "JPEG2000")
"""Pillow knows more, but hands some of those to other programs."""
NEARLY_WHITE = 230
SIDEWAYS = (5, 6, 7, 8)
"""The EXIF orientations that swap width and height."""
SUBFILE_TYPE, REDUCED_OR_MASK = 254, 0b101
"""The TIFF tag, and its bits, that tell a thumbnail or a mask from a page."""
_FAULTS = {
    "picture-missing": ("cannot be read", "Correct the path, or put the picture there."),
    "picture-damaged": ("is damaged, or is no picture", "Save it again as JPEG or PNG."),
    "picture-pages": ("has several pages or frames", "Save each as a picture of its own."),
    "picture-too-large": (f"has over {MAX_PIXELS:,} pixels", "Reduce it, or cut it into parts."),
}

Picture = str | Path | bytes | RemoteFile
"""A path, the bytes of a file, or a file at an address. A text is never taken for an address."""
Levels = tuple[float, float]
"""The values that are shown as black and as white in a picture of more than 8 bits."""
Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels of the upright picture."""


@dataclass(frozen=True, slots=True)
class Patch:
    """Number `index` of the ACROSS by ACROSS patches of a `tile`, or else of the whole picture."""

    ACROSS: ClassVar[int] = 8

    picture: Picture
    tile: Box | None
    index: int
    box: Box


class UnusablePicture(MolError):
    """A picture that cannot be used. `fault` and `remedy` say why without naming its file."""

    @classmethod
    def of(cls, picture: Picture, code: str) -> "UnusablePicture":
        fault, remedy = _FAULTS[code]
        which = "A picture" if isinstance(picture, bytes) else f"The picture {picture}"
        return cls(f"{which} {fault}. {remedy}", code=code, shareable=f"A picture {fault}.")

    @property
    def fault(self) -> str:
        return f"the picture {_FAULTS[self.code][0]}"

    @property
    def remedy(self) -> str:
        return _FAULTS[self.code][1]


def picture_bytes(picture: Picture) -> bytes:
    """The content of the picture's file. Raises `UnusablePicture`."""
    if isinstance(picture, bytes):
        return picture
    try:
        return (picture if isinstance(picture, RemoteFile) else Path(picture)).read_bytes()
    except (OSError, ValueError, Unfetchable):
        raise UnusablePicture.of(picture, "picture-missing") from None


@contextmanager
def picture_file(picture: Picture) -> Iterator[Image.Image]:
    """The picture, of which only the header has been decoded."""
    content = io.BytesIO(picture_bytes(picture))
    try:
        with Image.open(content, formats=FORMATS) as file:
            if file.width * file.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if _has_several_pages(file):
                raise UnusablePicture.of(picture, "picture-pages")
            yield file
    except MolError:
        raise
    except Image.DecompressionBombError:
        raise UnusablePicture.of(picture, "picture-too-large") from None
    except Exception:  # each decoder fails in its own way
        raise UnusablePicture.of(picture, "picture-damaged") from None


def open_picture(picture: Picture, levels: Levels | None = None) -> Image.Image:
    """The whole picture, upright and in RGB. Raises `UnusablePicture`.

    A picture of 16 bits or of floats is shown on the scale `levels`, or else on its own.
    """
    with picture_file(picture) as file:
        upright = ImageOps.exif_transpose(file)
        if _is_deep(upright):
            return _in_eight_bits(np.asarray(upright, np.float32), levels).convert("RGB")
        if upright.has_transparency_data:
            return _on_background(upright.convert("RGBA"))
        return upright.convert("RGB")


def upright_size(picture: Picture) -> tuple[int, int]:
    """The width and height that `open_picture` gives, without decoding the pixels."""
    with picture_file(picture) as file:
        # Pillow itself turns a TIFF. The base class reads only what a PNG has in its header.
        exif = {} if file.format == "TIFF" else Image.Image.getexif(file)
        if exif.get(ExifTags.Base.Orientation) in SIDEWAYS:
            return file.height, file.width
        return file.size


def common_levels(pictures: Iterable[Picture]) -> Levels | None:
    """One scale for those of the pictures that have more than 8 bits; None if none has."""
    pixels = []
    for picture in pictures:
        with picture_file(picture) as file:
            if _is_deep(file):
                pixels.append(spread_over(np.asarray(file, np.float32).ravel(), 100_003))
    if not pixels:
        return None
    # Rounded outwards, so that other samples of the column mostly give the same cached embeddings.
    low, high = _levels_of(np.concatenate(pixels))
    step = 2 ** np.floor(np.log2((high - low) / 4))
    return float(np.floor(low / step) * step), float(np.ceil(high / step) * step)


def _has_several_pages(file: Image.Image) -> bool:
    """Whether it holds several pictures. A phone's further frames, and thumbnails, do not count."""
    if file.format == "MPO" or not getattr(file, "is_animated", False):
        return False
    if file.format != "TIFF":
        return True
    kinds = [page.tag_v2.get(SUBFILE_TYPE, 0) for page in ImageSequence.Iterator(file)]  # type: ignore[attr-defined]
    file.seek(0)
    return not all(kind & REDUCED_OR_MASK for kind in kinds[1:])


def _is_deep(picture: Image.Image) -> bool:
    """Whether it has more than 8 bits: its mode is one of integers or of floats."""
    return picture.mode[0] in "IF"


def _levels_of(pixels: np.ndarray) -> Levels:
    """From the least value to the largest, unless a few dead or hot pixels lie far outside."""
    finite = pixels[np.isfinite(pixels)].astype(float)
    if not len(finite) or not np.ptp(finite):
        return float(finite.min(initial=0)), float(finite.max(initial=0)) + 1
    low, high = np.quantile(finite, [0.005, 0.995], method="nearest")
    room = (high - low) / 2 or np.inf
    return float(max(finite.min(), low - room)), float(min(finite.max(), high + room))


def _in_eight_bits(pixels: np.ndarray, levels: Levels | None) -> Image.Image:
    """Scale the pixels to 256 shades.

    A pixel without a value takes the picture's median, so that it does not look like a flaw.
    """
    low, high = levels or _levels_of(spread_over(pixels.ravel(), 1_000_003))
    shades = (pixels.clip(low, high) - low) * (255 / (high - low))
    missing = np.isnan(shades)
    if missing.any():
        shades[missing] = 0 if missing.all() else np.median(shades[~missing])
    return Image.fromarray(shades.round().astype(np.uint8))


def _on_background(picture: Image.Image) -> Image.Image:
    """Lay a transparent picture on white, or on black if all that is drawn is itself white."""
    is_drawn = np.asarray(picture)[:, :, 3] > 0
    darkest = np.asarray(picture.convert("L"))[is_drawn].min(initial=255)
    background = Image.new("RGBA", picture.size, "black" if darkest >= NEARLY_WHITE else "white")
    return Image.alpha_composite(background, picture).convert("RGB")
