"""Ways to cut a cell into pieces, such as the sentences of a text or the patches of a picture."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import regex

from molcore._heat_map import heat_map
from molcore._pictures import Box, Patch, Picture, upright_size
from molcore._plain_text import Rewritten
from molcore._registry import Offers
from molcore._sentences import sentence_ends, unwrapped
from molcore._statistics import spread_over
from molcore._storage import stored
from molcore.errors import did_you_mean
from molcore.limits import MAX_CUT_CHARACTERS, MAX_CUT_PIXELS, check_limit

__all__ = ["Cutter", "Lines", "Paragraphs", "Patches", "Sentences", "cutter_for", "heat_map"]

Place = tuple[int, ...]
cutter_classes = Offers[type["Cutter"]]("cutter class")

LONGEST_SENTENCE = 1_000
_STRETCH = regex.compile(r"(?s).{1,300}\Z|.{150,300}\s|.{1,150}\X")
_NEWLINE = regex.compile(r"\n")
_PARAGRAPH_END = regex.compile(r"\n\s*\n")

NETWORK_SIDE = 224
LARGE_SIDE = 3 * NETWORK_SIDE
"""Beyond this a small flaw would not survive the scaling of its picture to the network's size."""
SIZE_SAMPLE = 200


@dataclass(frozen=True)
class Cutter(ABC):
    """Cuts a cell into pieces. A subclass needs `name` and `cut`.

    Its settings are the fields of a frozen dataclass, with defaults, and are stored with the model.

    Attributes
    ----------
    name : what a spec, or `types` in `Cases`, calls it under `pieces`.
    types : the types of column that it can cut.
    place : the names of the whole numbers that say where a piece lies. The first half are its
        lower bounds, and the second half its upper bounds, which are excluded.
    examples : cells for the conformance kit to cut, if not every cell of its type will do.
    """

    name: ClassVar[str]
    types: ClassVar[tuple[str, ...]] = ("text",)
    place: ClassVar[tuple[str, ...]] = ("start", "end")
    examples: ClassVar[tuple[object, ...]] = ()

    _form = staticmethod(Rewritten.composed)

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            cutter_classes.add(cls.name, stored(f"{cls.name}-cutter")(cls))

    def fit(self, cells: np.ndarray) -> Self:
        """A cutter whose settings suit these filled cells of the training findings."""
        return self

    def check(self, cell: Any) -> None:
        """Raise a `MolError`, quickly, if the cell is too large to cut."""
        return

    @abstractmethod
    def cut(self, cell: Any) -> Iterable[tuple[Place, object]]:
        """The place and the value of each piece of a filled cell.

        A value is of the column's own type, and is encoded as the column is.
        """


def cutter_for(pieces: object, type_name: str) -> Cutter:
    """The cutter that `pieces` names or is, if it can cut a column of this type."""
    named_class = cutter_classes.find(pieces) if isinstance(pieces, str) else None
    cutter = pieces if named_class is None else named_class()
    if isinstance(cutter, Cutter) and type_name in cutter.types:
        return cutter
    names = [name for name, kind in cutter_classes.known.items() if type_name in kind.types]
    remedy = f"Use one of {', '.join(names)}." if names else "Only text and pictures have pieces."
    raise cutter_classes.missing(
        f"A column of the type {type_name!r} cannot be cut into {pieces!r}."
        f"{did_you_mean(pieces, names)} {remedy}",
        code="unknown-pieces",
    )


class Piece(NamedTuple):
    """A piece of a cell. `length` is that of its place in the text as the cutter was given it."""

    place: Place
    value: object
    length: int


def cut_cell(cutter: Cutter, cell: object) -> Iterator[Piece]:
    """The pieces of a filled cell, with their places in the cell as it was sent.

    The cutter is given one form of a text, so the pieces are the same however that was saved.
    """
    is_text = "text" in cutter.types and isinstance(cell, str)
    text = cutter._form(Rewritten(str(cell))) if is_text else None
    for place, value in cutter.cut(cell if text is None else text.text):
        length = place[1] - place[0]
        if text is not None and cutter.place == Cutter.place:
            place = text.in_source(place)
        yield Piece(place, value, length)


class _TextCutter(Cutter):
    """Cuts a text at its `_breaks`. A place counts characters, as a Python slice does."""

    _form = staticmethod(Rewritten.plain)

    def check(self, cell: object) -> None:
        remedy = "Split it into several findings."
        check_limit(len(str(cell)), MAX_CUT_CHARACTERS, "characters in a text to cut", remedy)

    def cut(self, cell: object) -> Iterator[tuple[Place, str]]:
        """The white space around a piece is no part of it, and neither are the breaks of HTML."""
        source = str(cell)
        rewritten = self._form(Rewritten(source))
        text = rewritten.text
        for start, end in pairwise([0, *self._breaks(text), len(text)]):
            piece = text[start:end].strip()
            if piece:
                start = text.index(piece, start)
                start, end = rewritten.in_source((start, start + len(piece)))
                yield (start, end), source[start:end]

    @abstractmethod
    def _breaks(self, text: str) -> Iterable[int]:
        """The offsets at which pieces end, in order."""


class Sentences(_TextCutter):
    """Sentences in any script and letter case, however they wrap. A very long one is cut at spaces.

    >>> [piece for _, piece in Sentences().cut("Dr. Li came. 管道断裂。已修复。")]
    ['Dr. Li came.', '管道断裂。', '已修复。']
    """

    name = "sentences"
    _ends = staticmethod(sentence_ends)

    def _breaks(self, text: str) -> Iterator[int]:
        for start, end in pairwise([0, *self._ends(text), len(text)]):
            if end - start > LONGEST_SENTENCE:
                yield from (stretch.end() for stretch in _STRETCH.finditer(text, start, end))
            yield end


class Paragraphs(_TextCutter):
    """The stretches between empty lines. In a text that has none, each line is a paragraph."""

    name = "paragraphs"
    _unwrapped = staticmethod(unwrapped)

    def _breaks(self, text: str) -> Iterable[int]:
        return _ends_of(_PARAGRAPH_END, text) or _ends_of(_NEWLINE, self._unwrapped(text))


class Lines(_TextCutter):
    """The lines that are not empty."""

    name = "lines"

    def _breaks(self, text: str) -> Iterable[int]:
        return _ends_of(_NEWLINE, text)


def _ends_of(pattern: regex.Pattern[str], text: str) -> list[int]:
    return [match.end() for match in pattern.finditer(text)]


@dataclass(frozen=True)
class Patches(Cutter):
    """Eight by eight patches of a picture or, if it is over twice `tile` long, of each tile.

    Where the training pictures are large, tiles are read at their own resolution. Otherwise a
    tile is as long as a usual training picture, so a flaw looks the same size in both.
    """

    name = "patches"
    types = ("image",)
    place = ("left", "top", "right", "bottom")

    tile: int = NETWORK_SIDE

    def fit(self, cells: np.ndarray) -> Self:
        sides = [max(upright_size(cell)) for cell in spread_over(cells, SIZE_SAMPLE)]
        usual_side = np.median(sides or [0])
        if usual_side > LARGE_SIDE:
            return self
        return replace(self, tile=max(self.tile, int(usual_side)))

    def check(self, cell: Picture) -> None:
        n_pixels = math.prod(upright_size(cell))
        remedy = "Reduce it, or split it into several findings."
        check_limit(n_pixels, MAX_CUT_PIXELS, "pixels in a picture to cut", remedy)

    def cut(self, cell: Picture) -> Iterator[tuple[Place, Patch]]:
        width, height = upright_size(cell)
        whole = (0, 0, width, height)
        is_tiled = max(width, height) > 2 * self.tile
        tiles = [whole]
        if is_tiled:
            tiles = _grid(whole, math.ceil(width / self.tile), math.ceil(height / self.tile))
        for tile in tiles:
            for index, box in enumerate(_grid(tile, Patch.ACROSS, Patch.ACROSS)):
                left, top, right, bottom = box
                if left < right and top < bottom:  # a tiny picture has fewer patches
                    yield box, Patch(cell, tile if is_tiled else None, index, box)


def _grid(box: Box, n_columns: int, n_rows: int) -> list[Box]:
    """Equal parts of a box, row by row."""
    left, top, right, bottom = box
    xs = [left + (right - left) * i // n_columns for i in range(n_columns + 1)]
    ys = [top + (bottom - top) * i // n_rows for i in range(n_rows + 1)]
    return [(x0, y0, x1, y1) for (y0, y1), (x0, x1) in product(pairwise(ys), pairwise(xs))]
