"""Pictures are opened as a viewer shows them. All are simulated."""

import io

import numpy as np
import pytest
from PIL import Image

from molcore import MolError
from molcore.columns import common_levels, open_picture

NOISE = np.random.default_rng(0).integers(256, size=(40, 40), dtype=np.uint8)


def saved(picture, kind="PNG", **options):
    picture = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def shades(content, levels=None):
    return np.asarray(open_picture(content, levels))[:, :, 0]


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize("ink", [0, 255])
def test_what_is_drawn_on_a_transparent_ground_is_seen(mode, ink):
    picture = Image.new("RGBA", (2, 1), (ink, ink, ink, 0))
    picture.putpixel((0, 0), (ink, ink, ink, 255))
    assert shades(saved(picture.convert(mode)))[0].tolist() == [ink, 255 - ink]


def test_deep_pictures_share_one_scale_that_a_dead_pixel_does_not_stretch():
    cold, hot = (NOISE.astype("f4") + level for level in (1000, 2000))
    cold[0, 0] = -1e30
    files = [saved(pixels, "TIFF") for pixels in (cold, hot)]
    levels = common_levels([*files, saved(NOISE)])
    assert shades(files[0], levels).max() + 80 < shades(files[1], levels).min()
    assert common_levels([saved(NOISE)]) is None


def test_a_picture_of_sixteen_bits_is_not_clipped_to_white():
    assert shades(saved(np.array([[1000, 1400, 3000]], np.uint16)))[0].tolist() == [0, 51, 255]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_pixel_without_a_value_changes_no_other(value):
    pixels = NOISE.astype("f4")
    pixels[0, 0] = value
    assert np.array_equal(shades(saved(pixels, "TIFF"))[1:], NOISE[1:])


def with_second_frame(kind):
    second = Image.fromarray(NOISE.T.copy()).convert("RGB")
    return saved(Image.fromarray(NOISE).convert("RGB"), kind, save_all=True, append_images=[second])


@pytest.mark.parametrize(
    ("content", "code"),
    [
        *((with_second_frame(kind), "picture-pages") for kind in ("TIFF", "GIF", "PNG", "WEBP")),
        *(
            (saved(NOISE, kind)[:-300], "picture-damaged")
            for kind in ("JPEG", "PNG", "BMP", "TIFF")
        ),
        ("nowhere.png", "picture-missing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_seen_whole_is_refused(content, code):
    with pytest.raises(MolError) as refusal:
        open_picture(content)
    assert refusal.value.code == code
    assert "nowhere" not in refusal.value.shareable


def test_the_preview_in_a_phones_photograph_is_no_second_page():
    assert open_picture(with_second_frame("MPO")).size == (40, 40)
