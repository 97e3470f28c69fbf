"""A picture with its patches' responsibilities drawn on it."""

from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFilter

from molcore._pictures import Levels, open_picture
from molcore.pieces._patches import Patches

SIDES = 448, 1_600
COLOUR, MOST_OPAQUE = (255, 64, 0), 0.45


def heat_map(picture: Any, pieces: pd.DataFrame, levels: Levels | None = None) -> Image.Image:
    """The upright picture, tinted by responsibility, with a frame around the deciding patch.

    Parameters
    ----------
    picture : a path, or the bytes of a file.
    pieces : the rows of `Assessment.pieces` that belong to this picture.
    levels : the values to show as black and as white, in a picture of more than 8 bits.

    Returns
    -------
    A Pillow image, scaled so that its longer side has from 448 to 1,600 pixels.
    """
    shown = open_picture(picture, levels)
    scale = min(max(max(shown.size), SIDES[0]), SIDES[1]) / max(shown.size)
    shown = shown.resize((max(1, round(shown.width * scale)), max(1, round(shown.height * scale))))
    if not len(pieces):
        return shown
    boxes = pieces[list(Patches.place)].to_numpy(float) * scale
    shares = pieces["responsibility"].to_numpy(float)
    mask = Image.new("L", shown.size)
    pen = ImageDraw.Draw(mask)
    for box, share in zip(boxes.tolist(), shares / (shares.max() or 1), strict=True):
        pen.rectangle(box, fill=round(255 * MOST_OPAQUE * share))
    top = boxes[shares.argmax()]
    blur = ImageFilter.GaussianBlur(float(min(top[2:] - top[:2])) / 6)
    shown.paste(COLOUR, mask=mask.filter(blur))
    line = max(2, max(shown.size) // 300)
    frame = (top + line * np.array([-1, -1, 1, 1])).clip(0, [shown.width - 1, shown.height - 1] * 2)
    ImageDraw.Draw(shown).rectangle(frame.tolist(), outline=COLOUR, width=line)
    return shown
