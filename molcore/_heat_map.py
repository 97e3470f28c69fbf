"""Draws on a picture where a flaw is likely, in colours that mean the same in every picture."""

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont

from molcore._pictures import Levels, Picture, open_picture

BOX = ["left", "top", "right", "bottom"]
SHORTEST_SHOWN, LONGEST_SHOWN = 448, 1_600
"""Bounds on the longer side of the picture, in pixels."""
TINT = (255, 64, 0)
MOST_OPAQUE = 0.5
"""The tint of a certain flaw, through which the flaw can still be seen."""
CAPTION = "Chance of a flaw"
LINES_ACROSS = 24
"""The legend's letters are this many times smaller than the picture, to be read in a thumbnail."""


def heat_map(
    picture: Picture, pieces: pd.DataFrame, levels: Levels | None = None, *, legend: bool = True
) -> Image.Image:
    """The upright picture, with each patch tinted by its chance of a flaw.

    A flaw is any grade above the mildest. The scale runs from no tint at 0% to the full tint at
    100% in every picture, so a sound one stays as it is. The deciding patch has a frame, which is
    white if its grade is the mildest.

    Parameters
    ----------
    picture : a path, or the bytes of a file.
    pieces : the rows of `Assessment.pieces` that belong to this picture.
    levels : the values to show as black and as white, in a picture of more than 8 bits.
    legend : whether to draw the scale under the picture, on a margin of its own.

    Returns
    -------
    A Pillow image. The picture is at its top left, scaled so that its longer side has from 448
    to 1,600 pixels.
    """
    shown = open_picture(picture, levels)
    longer_side = max(shown.size)
    scale = min(max(longer_side, SHORTEST_SHOWN), LONGEST_SHOWN) / longer_side
    shown = shown.resize((max(1, round(shown.width * scale)), max(1, round(shown.height * scale))))
    if not len(pieces):
        return shown
    boxes = (pieces[BOX].to_numpy(float) * scale).round().astype(int)
    chances = np.zeros((shown.height, shown.width), np.float32)
    for (left, top, right, bottom), chance in zip(boxes, pieces["chance"], strict=True):
        chances[top:bottom, left:right] = chance
    _tint(shown, chances)

    deciding = pieces["responsibility"].to_numpy().argmax()
    grades = pieces["grade"]
    is_mildest = grades.dtype == "category" and grades.cat.codes.iloc[deciding] == 0
    _frame(shown, boxes[deciding], (255, 255, 255) if is_mildest else TINT)
    return _with_legend(shown) if legend else shown


def _tint(shown: Image.Image, chances: np.ndarray) -> None:
    opacity = (255 * MOST_OPAQUE * chances).round().astype(np.uint8)
    shown.paste(TINT, mask=Image.fromarray(opacity))


def _frame(shown: Image.Image, box: np.ndarray, colour: tuple[int, int, int]) -> None:
    """A dark edge sets the frame off from a ground of its own colour."""
    width = max(2, max(shown.size) // 300)
    last_x, last_y = shown.width - 1, shown.height - 1
    pen = ImageDraw.Draw(shown)
    for reach, outline in ((width + 1, (0, 0, 0)), (width, colour)):
        frame = (box + reach * np.array([-1, -1, 1, 1])).clip(0, [last_x, last_y, last_x, last_y])
        pen.rectangle(frame.tolist(), outline=outline, width=width)


def _with_legend(shown: Image.Image) -> Image.Image:
    """The picture above its caption and the scale, which is tinted on grey as a picture is."""
    em = max(shown.size) // LINES_ACROSS
    font = ImageFont.load_default(em)
    start = round(font.getlength(f"{CAPTION}   0%")) + em // 2
    bar = Image.new("RGB", (6 * em, em), (170, 170, 170))
    _tint(bar, np.tile(np.linspace(0, 1, bar.width), (bar.height, 1)))
    end = start + bar.width + em // 4
    width = max(shown.width, end + round(font.getlength("100% ")))

    whole = Image.new("RGB", (width, shown.height + 2 * em), "white")
    whole.paste(shown)
    whole.paste(bar, (start, shown.height + em // 2))
    pen = ImageDraw.Draw(whole)
    middle = shown.height + em
    pen.text((em // 4, middle), f"{CAPTION}   0%", "black", font, anchor="lm")
    pen.text((end, middle), "100%", "black", font, anchor="lm")
    return whole
