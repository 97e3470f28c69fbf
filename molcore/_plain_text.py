"""The forms in which a text is compared and read, with the way back to the text as it was sent.

A cell keeps its text as it was sent, because places count its characters.
"""

from __future__ import annotations

import html
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from typing import Self

import regex

Span = tuple[int, ...]
"""A start, and an end that is excluded."""

# Patterns that begin with a set of characters, for the standard library, are by far the quickest.
_OTHER_NEWLINE = re.compile(r"[\r\v\f\x1c-\x1e\x85\u2028\u2029](?:(?<=\r)\n)?")
_INVISIBLE = re.compile(
    r"[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f"
    r"\u3164\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e0fff](?:(?<=\xad)\r?\n(?=\w))?"
)
"""What Unicode calls default ignorable. After a soft hyphen, a word goes on in the next line."""
_ACCENTED = regex.compile(r"(?=.?\P{ASCII})\X")
_ENTITY = re.compile(r"&#?\w{2,8};")
_END_OF_TAG = r"(?:\s+[\w-]+=[^<>]{0,300})?\s*/?>"
_LINE_TAG = re.compile(rf"(?i)</?br{_END_OF_TAG}(?:[ \t]*\r?\n)?")
_BLOCKS = "p|div|li|ul|ol|dl|dt|dd|table|tbody|thead|tr|td|th|h[1-6]|hr|blockquote|pre|section"
_BLOCK_TAG = re.compile(rf"(?i)</?(?:{_BLOCKS}){_END_OF_TAG}")


class Rewritten:
    """A `text` that replacements have made of another, with the places that they moved."""

    def __init__(self, source: str) -> None:
        self.text = source
        # For each `_edit`, the spans that it took out, and those that it put in.
        self._steps: list[tuple[list[Span], list[Span]]] = []

    def replace(
        self, pattern: re.Pattern[str] | regex.Pattern[str], by: str | Callable[[str], str]
    ) -> None:
        """Replace each match by a text, or by what a function makes of it."""
        if pattern.search(self.text):
            matches = pattern.finditer(self.text)
            self._edit(
                (each.span(), by if isinstance(by, str) else by(each[0])) for each in matches
            )

    def _edit(self, edits: Iterable[tuple[Span, str]]) -> None:
        """Put a new text in the place of each span."""
        taken: list[Span] = [(0, 0)]
        put: list[Span] = [(0, 0)]
        parts = []
        for span, new in edits:
            kept = self.text[taken[-1][1] : span[0]]
            parts += [kept, new]
            start = put[-1][1] + len(kept)
            taken.append(span)
            put.append((start, start + len(new)))
        self.text = "".join(parts) + self.text[taken[-1][1] :]
        self._steps.append((taken, put))

    def in_source(self, span: Span) -> Span:
        """Where these characters of `text` came from."""
        for taken, put in reversed(self._steps):
            span = _moved(span, put, taken)
        return span

    def in_text(self, span: Span) -> Span:
        """Where these characters of the source are now."""
        for taken, put in self._steps:
            span = _moved(span, taken, put)
        return span

    def composed(self) -> Self:
        """With one form of line breaks and accents, and no space around it.

        The keys and marks of stored answers refer to this form, so it must never change.
        """
        inner = self.text.strip()
        if inner != self.text:
            start = self.text.index(inner)
            self._edit([((0, start), ""), ((start + len(inner), len(self.text)), "")])
        if not self.text.isprintable():
            self.replace(_OTHER_NEWLINE, "\n")
        if not unicodedata.is_normalized("NFC", self.text):
            self.replace(_ACCENTED, lambda letter: unicodedata.normalize("NFC", letter))
        return self

    def visible(self) -> Self:
        """As `composed`, and without soft hyphens, marks of direction and their like."""
        if not self.text.isascii():
            self.replace(_INVISIBLE, "")
        return self.composed()

    def plain(self) -> Self:
        """As `visible`, and with characters for HTML's entities and breaks. Models read this."""
        if "&" in self.text:
            self.replace(_ENTITY, html.unescape)
        if "<" in self.text:
            self.replace(_LINE_TAG, "\n")
            self.replace(_BLOCK_TAG, "\n\n")
        return self.visible()


def _moved(span: Span, old: list[Span], new: list[Span]) -> Span:
    """A span, once each of `old` has become its `new`. It takes in none that only borders on it."""
    start, end = span
    before = bisect_right(old, start, key=lambda replaced: replaced[1]) - 1
    last = max(bisect_left(old, end, key=lambda replaced: replaced[0]) - 1, 0)
    start += new[before][1] - old[before][1]
    if before + 1 < len(new):  # it may lie within the next replacement
        start = min(start, new[before + 1][0])
    return start, new[last][1] + max(end - old[last][1], 0)
