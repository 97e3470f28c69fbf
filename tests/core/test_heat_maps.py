"""A heat map's colour is the chance of a flaw, on one scale."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from molcore.pieces import heat_map


def redness(chances, grade="sound", size=(448, 112), **options):
    """Of a grey picture with four patches in a row, of which the last decides."""
    Image.new("L", size, 128).save(file := io.BytesIO(), "PNG")
    edges = np.arange(5) * size[0] // 4
    pieces = pd.DataFrame({"left": edges[:-1], "top": 0, "right": edges[1:], "bottom": size[1]})
    grades = pd.Categorical([grade] * 4, ["sound", "flawed"], ordered=True)
    pieces = pieces.assign(chance=chances, responsibility=[0.1, 0.2, 0.3, 0.4], grade=grades)
    shown = np.asarray(heat_map(file.getvalue(), pieces, **options), int)
    return shown[:, :, 0] - shown[:, :, 2]


def test_a_chance_has_the_same_tint_whatever_the_other_patches_have():
    low, high = (redness([0.2, 0, 0, last])[56, 56::112] for last in (0.2, 1))
    assert low[0] == high[0] == pytest.approx(high[3] / 5, abs=1)
    assert high[3] > 100


def test_a_sound_picture_has_no_colour_even_in_its_frame():
    assert not redness([0.001] * 4, legend=False).any()
    assert redness([0.001] * 4, "flawed", legend=False).max() == 255


@pytest.mark.parametrize("size", [(448, 112), (40, 448)])
def test_the_legend_lies_under_the_picture_and_has_its_whole_scale(size):
    shown, bare = (redness([1, 0, 0, 0], size=size, legend=legend) for legend in (True, False))
    width, height = size
    assert np.array_equal(shown[:height, :width], bare)
    assert shown[height:].max() == bare.max()
    assert len(np.unique(shown[height:])) > 50
