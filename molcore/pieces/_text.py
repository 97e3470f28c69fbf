"""Sentences, paragraphs and lines. A place counts characters, as a Python slice does."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import regex

from molcore.limits import MAX_CUT_CHARACTERS, check_limit
from molcore.pieces._base import Cutter, Place

LONGEST_SENTENCE = 1_000
_STRETCH = regex.compile(r"(?s).{1,300}\Z|.{150,300}\s|.{1,150}\X")
_NEWLINE = r"(?>\r\n|[\n\r\v\f\x85\u2028])"
_PARAGRAPH_END = regex.compile(rf"{_NEWLINE}(?:[^\S\n\r]*{_NEWLINE})+|\u2029")
_WRAPPED = regex.compile(r"\r?\n(?<=[^\n]{40}[^\n\r.!?;:]\r?\n)(?=[ \t]*\p{Ll}{2})")
_NUMBERING = regex.compile(r"(?m)(?:^[ \t]*\d[\d.]{0,10}|\b(?:Art|Dr|Fig|Nr|Sec))\.(?= )")
_SURROGATE = regex.compile("[\ud800-\udfff]")
_CAPITAL_AFTER_STOP = regex.compile(r"\.\s+\p{Lu}")
_SMALL_AFTER_STOP = regex.compile(r"(?<=\w{3}\. +)\p{Ll}")


class _TextCutter(Cutter):
    def check(self, cell: Any) -> None:
        remedy = "Split it into several findings."
        check_limit(len(str(cell)), MAX_CUT_CHARACTERS, "characters in a text to cut", remedy)

    def cut(self, cell: Any) -> Iterator[tuple[Place, str]]:
        """The white space around a piece is no part of it."""
        text = str(cell)
        for start, end in pairwise([0, *self._breaks(text), len(text)]):
            if piece := text[start:end].strip():
                start = text.index(piece, start)
                yield (start, start + len(piece)), piece

    @abstractmethod
    def _breaks(self, text: str) -> Iterable[int]:
        """The offsets at which pieces end, in order."""


class Sentences(_TextCutter):
    """Sentences by Unicode's rules, in any script. A very long one is cut at spaces.

    >>> [piece for _, piece in Sentences().cut("Dr. Li came. 管道断裂。已修复。")]
    ['Dr. Li came.', '管道断裂。', '已修复。']
    """

    name = "sentences"

    def _breaks(self, text: str) -> Iterator[int]:
        from icu4py.breakers import SentenceBreaker  # it loads 40 MB of tables

        end = 0
        # ICU's own offsets count UTF-16 units. "ss" keeps abbreviations such as "Mr." whole.
        for sentence in SentenceBreaker(_conventional(text), "en@ss=standard"):
            if len(sentence) > LONGEST_SENTENCE:
                yield from (end + stretch.end() for stretch in _STRETCH.finditer(sentence))
            yield (end := end + len(sentence))


class Paragraphs(_TextCutter):
    """The stretches between empty lines. In a text that has none, each line is a paragraph."""

    name = "paragraphs"

    def _breaks(self, text: str) -> Iterable[int]:
        if not _PARAGRAPH_END.search(text.strip()):
            return Lines()._breaks(_unwrapped(text))
        return [gap.end() for gap in _PARAGRAPH_END.finditer(text)]


class Lines(_TextCutter):
    """The lines that are not empty."""

    name = "lines"

    def _breaks(self, text: str) -> Iterable[int]:
        return [newline.end() for newline in regex.finditer(_NEWLINE, text)]


def _conventional(text: str) -> str:
    """A text of the same length, written as Unicode's rules expect.

    Those end a sentence at every line break and after the number of a clause, and never before a
    small letter, which is how some people start all of theirs.
    """
    text = _unwrapped(_SURROGATE.sub("\ufffd", text))
    text = _NUMBERING.sub(lambda number: "X" * len(number[0]), text)
    return text if _CAPITAL_AFTER_STOP.search(text) else _SMALL_AFTER_STOP.sub("A", text)


def _unwrapped(text: str) -> str:
    """With spaces for the line breaks that only wrap a long line."""
    return _WRAPPED.sub(lambda newline: " " * len(newline[0]), text)
