"""Which piece an answer or a mark is about. A piece's key follows its content, and not its place.

The key is that of its finding, with the piece's anchor before the seal. Users have stored these
keys, so their form must never change.
"""

from __future__ import annotations

import json
import re
from collections.abc import Hashable, Mapping
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from molcore import MolError
from molcore.errors import listed
from molcore.internal import Array
from molcore.pieces import Cutter, cutter_for
from molcore_schemas._dataset import Dataset, finding_rows
from molcore_schemas._worksheets.anchors import Anchor, Content, Place, content_of, short_hash
from molcore_schemas._worksheets.log import PIECE_TAG, Answer

if TYPE_CHECKING:
    from molcore_schemas._worksheets.matching import FindingPlace, Matcher

LONGEST_QUOTE = 2_000
_FINDING_KEY_LENGTH = 25
"""Without the seal."""
_NUMBERS = r"[0-9a-f]+(?:\.[0-9a-f]+)*"
_KEY = re.compile(
    rf"(.{{{_FINDING_KEY_LENGTH}}}){PIECE_TAG}([0-9a-f]+)x({_NUMBERS})x({_NUMBERS})x([0-9a-f]+)"
    r"(-[0-9a-f]+)?"
)


class Piece(NamedTuple):
    """A place in a cell of today's data. `at` is its finding's place among its case's in `view`."""

    case: int
    view: str
    at: int
    column: str
    place: Place

    @property
    def finding(self) -> FindingPlace:
        return self.view, self.at

    def lies_in(self, other: Piece) -> bool:
        """Whether it is the other piece, or a part of that."""
        if self[:-1] != other[:-1]:
            return False
        half = len(self.place) // 2
        sides = enumerate(zip(self.place, other.place, strict=True))
        return all(inner >= outer if n < half else inner <= outer for n, (inner, outer) in sides)


class PieceKey(NamedTuple):
    """The parts of a piece's key. `place` is where the piece was when the key was made."""

    finding: str
    cut: int
    place: Place
    anchor: Anchor

    @classmethod
    def parse(cls, key: str) -> PieceKey | None:
        """None if it is no piece's key, or a damaged one."""
        match = _KEY.fullmatch(key)
        if match is None:
            return None
        finding, cut, place, anchor, _, seal = match.groups("")
        parsed = cls(finding + seal, int(cut, 16), _numbers(place), _numbers(anchor))
        return parsed if str(parsed) == key else None

    def __str__(self) -> str:
        parts = ([self.cut], self.place, self.anchor)
        numbers = "x".join(".".join(f"{number:x}" for number in part) for part in parts)
        checksum = short_hash(self.finding + numbers, 2)
        head, seal = self.finding[:_FINDING_KEY_LENGTH], self.finding[_FINDING_KEY_LENGTH:]
        return f"{head}{PIECE_TAG}{numbers}x{checksum:x}{seal}"


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(int(number, 16) for number in text.split("."))


class PieceMatcher:
    """Gives the pieces of one dataset their keys, and finds the pieces of older keys."""

    def __init__(self, dataset: Dataset, matcher: Matcher) -> None:
        self._dataset = dataset
        self._matcher = matcher
        self._found: dict[str, Piece | None] = {}
        self._columns: dict[tuple[str, str], Array] = {}
        self.content = lru_cache(maxsize=16)(self._content)

    @cached_property
    def cutters(self) -> dict[tuple[str, str], Cutter]:
        """By its view and its name, the cutter of each column that is cut."""
        cases = self._dataset.cases
        return {
            (view, column): cutter_for(pieces, cases.types[column])
            for view in cases.views
            for column, pieces in cases.pieces.items()
            if column in cases.features(view).names
        }

    def at(self, case: int, finding: FindingPlace, column: str, place: Mapping[str, Any]) -> Piece:
        """The piece at a place of today's data. Raises `MolError` if there is nothing there."""
        view, at = finding
        if (view, column) not in self.cutters:
            raise MolError(f"The view {view!r} has no column {column!r} that is cut into pieces.")
        names = self.cutters[view, column].place
        if any(pd.isna(place.get(name)) for name in names):
            raise MolError(f"A piece of {column!r} needs {listed(names)}.")
        piece = Piece(case, view, at, column, tuple(int(place[name]) for name in names))
        content = self.content(case, view, at, column)
        if content is None or not content.holds(piece.place):
            raise MolError(f"There is nothing at this place of {column!r}.")
        return piece

    def picked(self, case: int, pick: Mapping[str, Any]) -> Piece:
        """The piece that a row of `active.suggest` or of `Cases.piece_grades` names."""
        return self.at(case, self._matcher.picked(case, pick), pick["column"], pick)

    def key(self, piece: Piece) -> str:
        """The key by which `find` finds the piece, in this data or in later data."""
        case, view, at, column, place = piece
        cells = (self.content(case, view, n, column) for n in self.findings(case, view) if n != at)
        anchor = self.content_at(piece).anchor(place, filter(None, cells))
        finding_key = self._matcher.key(case, piece.finding)
        return str(PieceKey(finding_key, self._cut_id(view, column), place, anchor))

    def find(self, key: str) -> Piece | None:
        """Where a key's piece is now. None if it is gone or altered, or if several places fit."""
        if key not in self._found:
            self._found[key] = self._search(key)
        return self._found[key]

    def of(self, answer: Answer) -> Piece | None:
        """Where the piece is now that an answer grades or marks."""
        return self.find(json.loads(answer.piece).get("key", "")) if answer.piece else None

    def only_finding(self, piece: Piece | None) -> FindingPlace | None:
        """The finding of a piece, unless that lies in a column which all findings share."""
        return piece.finding if piece and piece.column not in self._dataset.spec.shared else None

    def bounds(self, piece: Piece) -> dict[str, int]:
        """The piece's place, with the names that its cutter gives to the numbers."""
        return dict(zip(self.cutters[piece.view, piece.column].place, piece.place, strict=True))

    def described(self, piece: Piece, key: str = "") -> str:
        """The piece as `Answer.piece` holds it. `key` is its key, if it has been given one."""
        facts = {
            "column": piece.column,
            **self.bounds(piece),
            "finding": self._matcher.key(piece.case, piece.finding),
            "text": self.content_at(piece).words(piece.place)[:LONGEST_QUOTE],
            "key": key or self.key(piece),
        }
        return json.dumps(facts, ensure_ascii=False)

    def column_of(self, key: PieceKey) -> tuple[str, str] | None:
        """The view and the column of a key's piece, if the spec still cuts that in such a way."""
        return self._cuts_by_id.get(key.cut)

    def findings(self, case: int, view: str) -> range:
        """The places of a case's findings in a view."""
        rows = finding_rows(self._dataset, case, view)
        return range(rows.stop - rows.start)

    def row(self, piece: Piece) -> int:
        """The row of a piece's finding among all of its view."""
        return int(finding_rows(self._dataset, piece.case, piece.view).start) + piece.at

    def label(self, piece: Piece) -> Hashable:
        """The label of a piece's finding."""
        return self._dataset.cases.features(piece.view).labels[self.row(piece)]

    def content_at(self, piece: Piece) -> Content:
        """The cell that a piece lies in."""
        content = self.content(*piece[:-1])
        assert content is not None
        return content

    def _search(self, key: str) -> Piece | None:
        parsed = PieceKey.parse(key)
        case = self._matcher.position(key)
        cut = parsed and self.column_of(parsed)
        if parsed is None or case is None or not cut:
            return None
        view, column = cut
        findings = list(self.findings(case, view))
        # A finding's key may change with its text. If it has not, no other finding is meant.
        if len(findings) > 1 and parsed.finding in self._matcher.findings(case):
            findings = [self._matcher.findings(case)[parsed.finding][1]]
        fits = {
            Piece(case, view, at, column, match.place): match.fit
            for at in findings
            if (content := self.content(case, view, at, column))
            for match in content.find(parsed.place, parsed.anchor)
        }
        best = [piece for piece, fit in fits.items() if fit == max(fits.values())]
        if column in self._dataset.spec.shared:  # any of the findings stands for them all
            best = [piece for piece in best if piece.at == best[0].at]
        return best[0] if len(best) == 1 else None

    def _content(self, case: int, view: str, at: int, column: str) -> Content | None:
        """What a cell holds, or None if it is empty."""
        if (view, column) not in self._columns:
            self._columns[view, column] = self._dataset.cases.features(view).array(column)
        cell = self._columns[view, column][finding_rows(self._dataset, case, view).start + at]
        if not isinstance(cell, tuple) and pd.isna(cell):
            return None
        return content_of(cell, self._dataset.cases.types[column], self.cutters[view, column])

    def _cut_id(self, view: str, column: str) -> int:
        return short_hash(repr([view, column, *self.cutters[view, column].place]), 3)

    @cached_property
    def _cuts_by_id(self) -> dict[int, tuple[str, str]]:
        return {self._cut_id(*cut): cut for cut in self.cutters}
