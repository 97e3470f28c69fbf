"""Which piece a row of a sheet is about: by its key, or in a user's own table by its place."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

import regex

from molcore import MolError
from molcore.internal import cut_cell
from molcore.pieces import Cutter, Patches
from molcore_schemas._dataset import Dataset
from molcore_schemas._fields import restore
from molcore_schemas._reading.table import Table
from molcore_schemas._worksheets import faults
from molcore_schemas._worksheets.anchors import Words
from molcore_schemas._worksheets.faults import Fault
from molcore_schemas._worksheets.log import PIECE_TAG
from molcore_schemas._worksheets.matching import Row
from molcore_schemas._worksheets.pieces import Piece, PieceKey, PieceMatcher

_NUMBER = re.compile(r"(?i)[-+]?\d[\d\s.,']*(e[-+]?\d+)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}([\s.,']\d{3})+")
_SPACED_LETTER = (
    r"(?![\p{Han}\p{Hiragana}\p{Katakana}\p{Lm}\p{Line_Break=Complex_Context}])[\p{L}\p{M}]"
)
_WITHIN_A_WORD = regex.compile(rf"(?!\p{{Ll}}\p{{Lu}})(?:{_SPACED_LETTER}){{2}}")
"""Two letters of a script that has spaces. In "endNext" a space may be missing between them."""


class PieceRows:
    """The cells of one sheet that say which pieces its rows are about. `ids` are its id columns."""

    def __init__(
        self, table: Table, ids: list[str], dataset: Dataset, pieces: PieceMatcher
    ) -> None:
        self._dataset = dataset
        self._pieces = pieces
        self._n_rows = len(table)
        self._own_places = {name for cutter in pieces.cutters.values() for name in cutter.place}
        self._places = self._own_places | {*Cutter.place, *Patches.place}
        self._cells = {
            name: cells.to_pylist()
            for name in [*self._places, "column", "text", "finding", "line"]
            if name not in ids and (cells := table.column(name)) is not None
        }

    def is_about_a_piece(self, row: int, asked: Row) -> bool:
        """Whether the row may be. It is then never read as a grade of a case or a finding."""
        if PIECE_TAG in asked.key:
            return True
        if asked.key:
            return bool((self._numbers(row) & self._own_places) - set(self._dataset.kinds))
        if self._has_place(row):
            return True
        # Among rows with places, one without may have lost it, unless `column` is blank as well.
        is_blank = not any(self._cell(row, name) for name in self._places)
        return self._has_places and not (is_blank and "column" in self._cells)

    def quotes_a_piece(self, row: int, asked: Row, case: int | None) -> bool:
        """Whether a row with no key has in `text` one of its case's pieces, and no whole cell."""
        text = restore(self._cell(row, "text"))
        if asked.key or not text or case is None:
            return False
        quoted = Words(text, "text", None)
        for view, at, column in self._cells_meant(row, asked, case):
            content = self._pieces.content(case, view, at, column)
            if isinstance(content, Words) and content.digest != quoted.digest:
                pieces = cut_cell(self._pieces.cutters[view, column], content.cell)
                if any(self._reads(Piece(case, view, at, column, p.place), quoted) for p in pieces):
                    return True
        return False

    def _numbers(self, row: int) -> set[str]:
        """The columns of a place in which the row has a number. A date called `start` is none."""
        return {name for name in self._places if _NUMBER.fullmatch(self._cell(row, name))}

    def _has_place(self, row: int) -> bool:
        numbers = self._numbers(row)
        if numbers & self._own_places or self._cell(row, "column") in self._dataset.cases.pieces:
            return True
        numbers -= set(self._dataset.kinds)
        return numbers >= set(Cutter.place) or numbers >= set(Patches.place)

    @cached_property
    def _has_places(self) -> bool:
        return bool(self._cells) and any(map(self._has_place, range(self._n_rows)))

    def piece(self, row: int, asked: Row, case: int) -> Piece | Fault | None:
        """The row's piece, or what is wrong with the row. None if its content has changed."""
        if PIECE_TAG in asked.key:
            return self._by_key(row, asked.key)
        if asked.key:
            return faults.PLACE_WITH_OTHER_KEY
        return self._by_place(row, asked, case)

    def _by_key(self, row: int, key: str) -> Piece | Fault | None:
        parsed = PieceKey.parse(key)
        if parsed is None:
            return faults.DAMAGED_KEY
        cut = self._pieces.column_of(parsed)
        names = self._pieces.cutters[cut].place if cut else ()
        for name, bound in zip(names, parsed.place, strict=False):
            if _whole_number(self._cell(row, name)) not in (None, bound):
                return faults.OTHER_PLACE._replace(column=name)
        return self._pieces.find(key)

    def _by_place(self, row: int, asked: Row, case: int) -> Piece | Fault | None:
        place = {name: _whole_number(self._cell(row, name)) for name in self._places}
        given = {name for name in self._places if self._cell(row, name)}
        if not self._own_places or (given and not given & self._own_places):
            return faults.NOTHING_IS_CUT
        if given & set(self._dataset.kinds) and not self._cell(row, "column"):
            return faults.PLACE_OR_FEATURE
        cells = list(self._cells_meant(row, asked, case))
        candidates = []
        for view, at, column in cells:
            with suppress(MolError):
                candidates.append(self._pieces.at(case, (view, at), column, place))

        text = restore(self._cell(row, "text"))
        if text and place["start"] is not None:
            quoted = Words(text, "text", None)
            candidates = [piece for piece in candidates if self._reads(piece, quoted)]
            candidates = candidates or list(self._search(quoted, case, cells))
            if not candidates:
                return None
            # Its words lead the way, as the finding's line may have changed since.
            candidates = self._in_named_finding(row, candidates) or candidates
        elif len(cells) > 1:
            candidates = self._in_named_finding(row, candidates)
        if not candidates:
            return faults.NO_SUCH_PLACE
        if len(candidates) > 1:
            return faults.SEVERAL_PIECES
        return faults.SPLITS_A_WORD if self._splits_a_word(candidates[0]) else candidates[0]

    def _cells_meant(self, row: int, asked: Row, case: int) -> Iterator[tuple[str, int, str]]:
        """The view, finding and column of each cell of the case that the row does not rule out."""
        seen = set()
        for view, column in self._pieces.cutters:
            if asked.view in ("", view) and self._cell(row, "column") in ("", column):
                for at in self._pieces.findings(case, view):
                    # All findings have the same cell in a shared column, so any stands for it.
                    if column not in seen or column not in self._dataset.spec.shared:
                        yield view, at, column
                    seen.add(column)

    def _reads(self, piece: Piece, quoted: Words) -> bool:
        """Whether the quoted text is the piece's, or that of its whole cell."""
        content = self._pieces.content_at(piece)
        there = Words(content.words(piece.place), "text", None)
        return quoted.digest in (there.digest, content.digest)

    def _search(
        self, quoted: Words, case: int, cells: list[tuple[str, int, str]]
    ) -> Iterator[Piece]:
        """Find the quoted text in these cells."""
        whole = (0, len(quoted.cell))
        if not quoted.holds(whole):
            return
        anchor = quoted.anchor(whole, [])
        for view, at, column in cells:
            content = self._pieces.content(case, view, at, column)
            if isinstance(content, Words) and content.digest != quoted.digest:
                for match in content.find(whole, anchor):
                    yield Piece(case, view, at, column, match.place)

    def _in_named_finding(self, row: int, candidates: list[Piece]) -> list[Piece]:
        """Those of the row's `line` or `finding`, as `mol predict --pieces` writes them."""
        line = _whole_number(self._cell(row, "line"))
        label = _whole_number(self._cell(row, "finding"))

        def is_named(piece: Piece) -> bool:
            own_label = self._pieces.label(piece)
            own_line = self._dataset.origins[piece.view]["line"].loc[own_label]
            is_shared = piece.column in self._dataset.spec.shared
            return is_shared or (label in (None, own_label) and line in (None, own_line))

        return list(filter(is_named, candidates))

    def _splits_a_word(self, piece: Piece) -> bool:
        """It shows that the place was counted in another text, or in another way."""
        content = self._pieces.content_at(piece)
        if not isinstance(content, Words):
            return False
        pairs = [content.cell[edge - 1 : edge + 1] for edge in piece.place if edge > 0]
        return any(map(_WITHIN_A_WORD.fullmatch, pairs))

    def _cell(self, row: int, name: str) -> str:
        return str(self._cells[name][row]) if name in self._cells else ""


def _whole_number(text: str) -> int | None:
    """A whole number as a spreadsheet or pandas may write it, such as 1,200 or 1200.0."""
    if _GROUPED.fullmatch(text):
        text = re.sub(r"\D", "", text)
    with suppress(ValueError):
        number = float(text.replace(",", "."))
        if number.is_integer() and 0 <= number < 2**53:
            return int(number)
    return None
