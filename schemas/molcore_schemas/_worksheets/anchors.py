"""Says what a place in a cell holds, so that it can be found again after the cell has changed.

An anchor is a few whole numbers. Users have stored anchors and sketches, so the way in which they
are worked out must never change.
"""

from __future__ import annotations

import hashlib
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from molcore.columns import open_picture, type_named
from molcore.internal import Rewritten, cut_cell
from molcore.pieces import Cutter, Lines, Patches, Sentences
from molcore_schemas._hashing import mixed

Place = tuple[int, ...]
Anchor = tuple[int, ...]

UNCHANGED = 5
"""The fit of a place in a cell that holds what it held."""


class Match(NamedTuple):
    """A place that holds what an anchor says. The better its surroundings `fit`, the higher."""

    place: Place
    fit: int


def short_hash(content: str | bytes, n_bytes: int) -> int:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    return int.from_bytes(hashlib.blake2b(data, digest_size=n_bytes).digest())


def content_of(cell: object, kind: str, cutter: Cutter | None = None) -> Content:
    """The content of a filled cell of this type, whose places are those of `cutter`."""
    if kind == "text" and (cutter is None or cutter.place == Cutter.place):
        return Words(cell, kind, cutter)
    if kind == "image" and (cutter is None or cutter.place == Patches.place):
        return Pixels(cell, kind, cutter)
    return Content(cell, kind, cutter)


class Content:
    """A cell whose places only a plugin understands. They hold for as long as it is unchanged."""

    def __init__(self, cell: Any, kind: str, cutter: Cutter | None) -> None:
        self.cell = cell
        self._kind = kind
        self._cutter = cutter

    @cached_property
    def digest(self) -> int:
        cells = pd.Series([self.cell], dtype=object)
        return short_hash(str(type_named(self._kind).for_digest(cells).iloc[0]), 4)

    def holds(self, place: Place) -> bool:
        """Whether there is anything at this place."""
        half = len(place) // 2
        return all(0 <= low < high for low, high in zip(place[:half], place[half:], strict=True))

    def words(self, place: Place) -> str:
        """The text at this place, if it has any."""
        return ""

    def anchor(self, place: Place, others: Iterable[Content]) -> Anchor:
        """What is at this place. `others` are the cells that this one could be taken for."""
        return (self.digest,)

    def find(self, place: Place, anchor: Anchor) -> list[Match]:
        """Where that is now which was at `place` when `anchor` was made."""
        return [Match(place, UNCHANGED)] if anchor == (self.digest,) else []

    def sketch(self) -> str:
        """A little of the whole cell, by which it is recognised after it has been edited."""
        return ""

    def shares_of(self, sketches: Sequence[str]) -> np.ndarray:
        """How much of each of these sketches the cell has, from 0 to 1."""
        return np.zeros(len(sketches))


_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)])
"""By code point. The last entry stands for all higher ones."""
_NEIGHBOURS = 24
"""The letters on each side of a place that tell it from another with the same words."""
_SHINGLE = 12
_SKETCHED = 32


class _WordsAnchor(NamedTuple):
    """The words at a place, which were the `nth` of `n_here` such runs in their cell.

    As in rsync, the `total` of their code points finds candidates quickly, and a hash settles it.
    """

    length: int
    total: int
    words: int
    before: int
    after: int
    nth: int
    n_here: int
    n_elsewhere: int
    cell: int


class Words(Content):
    """A text, compared without white space and whatever its Unicode form."""

    @cached_property
    def _form(self) -> Rewritten:
        form = Rewritten(self.cell).plain()
        if not unicodedata.is_normalized("NFKC", form.text):
            form.replace(_NOT_ASCII, lambda letter: unicodedata.normalize("NFKC", letter))
        return form.composed()

    @cached_property
    def _letters(self) -> tuple[np.ndarray, np.ndarray]:
        """The code point of each character that is no space, and its offset in `_form`."""
        codes = np.frombuffer(self._form.text.encode("utf-32-le", "replace"), "<u4")
        offsets = np.flatnonzero(~_IS_SPACE.take(codes, mode="clip"))
        return codes[offsets], offsets

    @cached_property
    def _running_total(self) -> np.ndarray:
        return np.append(0, self._letters[0].cumsum(dtype=np.int64))

    @cached_property
    def digest(self) -> int:
        return self._hash(0, len(self._letters[0]), n_bytes=4)

    def holds(self, place: Place) -> bool:
        if not super().holds(place) or place[1] > len(self.cell):
            return False
        first, last = self._run_at(place)
        return first < last

    def words(self, place: Place) -> str:
        return str(self.cell[place[0] : place[1]])

    def anchor(self, place: Place, others: Iterable[Content]) -> Anchor:
        first, last = self._run_at(place)
        total = int(self._running_total[last] - self._running_total[first])
        run = (last - first, total, self._hash(first, last, n_bytes=5))
        here = self._runs(*run)
        n_elsewhere = sum(
            len(other._runs(*run))
            for other in others
            if isinstance(other, Words) and other.digest != self.digest
        )
        around = self._around(first, last)
        return _WordsAnchor(*run, *around, here.index(first), len(here), n_elsewhere, self.digest)

    def find(self, place: Place, anchor: Anchor) -> list[Match]:
        if len(anchor) != len(_WordsAnchor._fields):
            return []
        wanted = _WordsAnchor(*anchor)
        runs = self._runs(wanted.length, wanted.total, wanted.words)
        fits = [self._fit(first, wanted) for first in runs]
        # Where its surroundings cannot tell it from a twin, its turn among them does.
        if wanted.nth < len(runs) == wanted.n_here and fits[wanted.nth] == max(fits):
            runs, fits = [runs[wanted.nth]], [fits[wanted.nth]]
        least = 0 if wanted.n_here + wanted.n_elsewhere == 1 else 2
        return [
            Match(self._place_of(first, first + wanted.length), fit)
            for first, fit in zip(runs, fits, strict=True)
            if fit >= least
        ]

    def _fit(self, first: int, wanted: _WordsAnchor) -> int:
        """2 for each side with the same neighbours, or 1 if that is the end of the text.

        It is negative if the words now run on into others, as when "No" was put before them.
        """
        if self.digest == wanted.cell:
            return UNCHANGED
        last = first + wanted.length
        sides = zip(
            (first, last), self._around(first, last), (wanted.before, wanted.after), strict=True
        )
        fit = 0
        for edge, neighbours, former_neighbours in sides:
            if neighbours == former_neighbours:
                fit += 1 if edge in (0, len(self._letters[0])) else 2
            elif not (edge == first and self._follows_a_stop(edge)) and edge not in self._breaks:
                return -1
        return fit

    def _follows_a_stop(self, edge: int) -> bool:
        """As after "Section 1.", which a cutter takes for a part of the next sentence."""
        return edge > 0 and chr(self._letters[0][edge - 1]) == "."

    @cached_property
    def _breaks(self) -> set[int]:
        """The letters before which a piece, a sentence or a line begins or ends."""
        cutters = {self._cutter or Sentences(), Sentences(), Lines()}
        pieces = (piece for cutter in cutters for piece in cut_cell(cutter, self.cell))
        return {edge for piece in pieces for edge in self._run_at(piece.place)}

    def _runs(self, length: int, total: int, words: int) -> list[int]:
        """The first letter of each run of letters with this length, total and hash."""
        if not 0 < length < len(self._running_total):
            return []
        totals = self._running_total[length:] - self._running_total[:-length]
        firsts = np.flatnonzero(totals == total).tolist()
        return [first for first in firsts if self._hash(first, first + length, 5) == words]

    def _around(self, first: int, last: int) -> tuple[int, int]:
        before = self._hash(max(first - _NEIGHBOURS, 0), first, n_bytes=2)
        return before, self._hash(last, last + _NEIGHBOURS, n_bytes=2)

    def _hash(self, first: int, last: int, n_bytes: int) -> int:
        return short_hash(self._letters[0][first:last].tobytes(), n_bytes)

    def _run_at(self, place: Place) -> tuple[int, int]:
        first, last = np.searchsorted(self._letters[1], self._form.in_text(place)).tolist()
        return first, last

    def _place_of(self, first: int, last: int) -> Place:
        offsets = self._letters[1]
        return self._form.in_source((int(offsets[first]), int(offsets[last - 1]) + 1))

    def sketch(self) -> str:
        return self._shingles()[:_SKETCHED].astype(">u4").tobytes().hex()

    def shares_of(self, sketches: Sequence[str]) -> np.ndarray:
        shingles = set(self._shingles().tolist())
        samples = (np.frombuffer(bytes.fromhex(sketch), ">u4").tolist() for sketch in sketches)
        return np.array([len(shingles.intersection(s)) / max(len(s), 1) for s in samples])

    def _shingles(self) -> np.ndarray:
        """A hash of each short run of letters, sorted. The first few are a fair sample."""
        codes = self._letters[0].astype(np.uint64)
        n_runs = max(len(codes) - _SHINGLE + 1, 0)
        hashes = np.zeros(n_runs, np.uint64)
        for shift in range(_SHINGLE):
            hashes = mixed(hashes + codes[shift : shift + n_runs])
        return np.unique(hashes.astype(np.uint32))


_WHOLE_SIDE = 6
_REGION_SIDE = 4
_SMALLEST_REGION = 16
_NOISE = 0.7
_SHARE_OF_CONTRAST = 0.1
"""Two thumbnails are alike if they differ by `_NOISE` shades, and this share of their contrast."""


class _PixelsAnchor(NamedTuple):
    """A picture's size and hash, and thumbnails of all of it and of the region around a place."""

    width: int
    height: int
    cell: int
    whole: int
    region: int


class Pixels(Content):
    """A picture, compared by how it looks, so that it may be resized or saved again."""

    @cached_property
    def _picture(self) -> Image.Image:
        return open_picture(self.cell).convert("L")

    def holds(self, place: Place) -> bool:
        width, height = self._picture.size
        return super().holds(place) and place[2] <= width and place[3] <= height

    def anchor(self, place: Place, others: Iterable[Content]) -> Anchor:
        size = self._picture.size
        thumbnails = self._thumbnails(_region(place, *size))
        return _PixelsAnchor(*size, self.digest, *map(int.from_bytes, thumbnails))

    def find(self, place: Place, anchor: Anchor) -> list[Match]:
        if len(anchor) != len(_PixelsAnchor._fields):
            return []
        wanted = _PixelsAnchor(*anchor)
        if wanted.cell == self.digest:
            return [Match(place, UNCHANGED)]
        if not (place[0] < place[2] <= wanted.width and place[1] < place[3] <= wanted.height):
            return []
        zoom = np.tile(np.divide(self._picture.size, (wanted.width, wanted.height)), 2)
        thumbnails = self._thumbnails(_region(place, wanted.width, wanted.height) * zoom)
        if not all(map(_look_alike, thumbnails, (wanted.whole, wanted.region))):
            return []
        left, top, right, bottom = np.round(zoom * place, 6)
        box = (math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom))
        return [Match(box, fit=1)]

    def sketch(self) -> str:
        return self._whole.hex()

    def shares_of(self, sketches: Sequence[str]) -> np.ndarray:
        return np.array([_look_alike(self._whole, int(each, 16)) for each in sketches], float)

    @cached_property
    def _whole(self) -> bytes:
        return self._picture.resize((_WHOLE_SIDE,) * 2, Image.Resampling.BILINEAR).tobytes()

    def _thumbnails(self, region: np.ndarray) -> tuple[bytes, bytes]:
        left, top, right, bottom = np.minimum(region, self._picture.size * 2).tolist()
        size = (_REGION_SIDE,) * 2
        part = self._picture.resize(size, Image.Resampling.BILINEAR, (left, top, right, bottom))
        return self._whole, part.tobytes()


def _region(box: Place, width: int, height: int) -> np.ndarray:
    """A box, widened if it has too few pixels to be recognised by."""
    low, high = np.reshape(box, (2, 2))
    margin = np.maximum(_SMALLEST_REGION - (high - low), 0) / 2
    return np.clip([*(low - margin), *(high + margin)], 0, (width, height) * 2)


def _look_alike(thumbnail: bytes, stored: int) -> bool:
    if stored.bit_length() > 8 * len(thumbnail):
        return False
    now = np.frombuffer(thumbnail, np.uint8).astype(float)
    then = np.frombuffer(stored.to_bytes(len(thumbnail)), np.uint8)
    difference = np.sqrt(np.mean((now - then) ** 2))
    return bool(difference <= _NOISE + _SHARE_OF_CONTRAST * min(now.std(), then.std()))
