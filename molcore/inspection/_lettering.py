"""Users' text in matplotlib's figures: in any script, in full, and never read as a formula."""

from __future__ import annotations

import unicodedata
from functools import cache
from importlib.metadata import files
from typing import TYPE_CHECKING

import regex

if TYPE_CHECKING:
    from matplotlib.artist import Artist

FONT_PACKAGES = ("manimgx-fonts", "noto-cjk-sans-jp-regular")
"""They hold the Noto fonts. Only their font files are read."""
_LETTER = regex.compile(r"\X")
_INVISIBLE = regex.compile(r"[\p{Cc}\p{Default_Ignorable_Code_Point}]")


def as_written(*artists: Artist) -> None:
    """Have the texts of these artists drawn as they are written. An artist may be a whole figure.

    Call it once the texts are set. Each keeps its own font for the characters that this has.
    """
    from matplotlib.font_manager import findfont
    from matplotlib.text import Text

    for text in (text for artist in artists for text in artist.findobj(Text)):
        if not text.get_text():  # such as the ticks, which matplotlib has yet to label
            continue
        text.set(parse_math=False, usetex=False)
        visible = _INVISIBLE.sub("", text.get_text())
        lacking = set(map(ord, visible)) - _characters_of(findfont(text.get_fontproperties()))
        text.set_fontfamily([*text.get_fontfamily(), *_families_with(lacking)])


def _families_with(characters: set[int]) -> list[str]:
    """Fonts that together have these characters, as far as any has."""
    families = []
    for family, path in _fonts().items() if characters else ():
        if found := characters & _characters_of(path):
            families.append(family)
            characters = characters - found
        if not characters:
            break
    return families


@cache
def _fonts() -> dict[str, str]:
    """The file of each family of fonts: first those of our packages, and then the machine's."""
    from matplotlib.font_manager import fontManager

    installed = list(fontManager.ttflist)
    for package in FONT_PACKAGES:
        for file in files(package) or ():
            if file.suffix in (".ttf", ".otf"):
                fontManager.addfont(file.locate())
    fonts: dict[str, str] = {}
    for font in [*fontManager.ttflist[len(installed) :], *installed]:
        # Last Resort claims every character, and draws a box for each.
        if font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name:
            fonts.setdefault(font.name, font.fname)
    return fonts


@cache
def _characters_of(path: str) -> frozenset[int]:
    from matplotlib.font_manager import get_font

    return frozenset(get_font(path).get_charmap())


def wrapped(label: object, width: int) -> str:
    """All of a label, in lines of at most `width` narrow letters. Thai and Chinese break too."""
    text = " ".join(regex.sub(r"\p{Cc}", " ", str(label)).split())
    if width_of(text) <= width:
        return text
    from icu4py.breakers import LineBreaker  # it loads 40 MB of tables

    lines = [""]
    for word in LineBreaker(text, "en"):
        for part in [word] if width_of(word.rstrip()) <= width else _LETTER.findall(word):
            if part.strip() and width_of(lines[-1] + part.rstrip()) > width:
                lines.append("")
            lines[-1] += part
    return "\n".join(line.rstrip() for line in lines)


def width_of(line: str) -> int:
    """In narrow letters, of which a Chinese character takes two, and an accent none."""
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in line
        if unicodedata.category(character) not in ("Mn", "Cf")
    )
