"""The cutters of text as format 3 stored them. They cut as they did, and no new model has one."""

from collections.abc import Iterator

import regex

from molcore._plain_text import Rewritten
from molcore._storage.kinds import stored
from molcore.pieces import Lines, Paragraphs, Sentences

_WRAPPED = regex.compile(r"\n(?<=[^\n]{40}[^\n.!?;:]\n)(?=[ \t]*\p{Ll}{2})")
_NUMBERING = regex.compile(r"(?m)(?:^[ \t]*\d[\d.]{0,10}|\b(?:Art|Dr|Fig|Nr|Sec))\.(?= )")
_SURROGATE = regex.compile("[\ud800-\udfff]")
_CAPITAL_AFTER_STOP = regex.compile(r"\.\s+\p{Lu}")
_SMALL_AFTER_STOP = regex.compile(r"(?<=\w{3}\. +)\p{Ll}")


@stored("lines-as-typed")
class LinesAsTyped(Lines):
    """Format 3: as `lines-cutter`, but HTML and invisible characters count as any others."""

    _form = staticmethod(Rewritten.composed)


@stored("paragraphs-as-typed")
class ParagraphsAsTyped(Paragraphs):
    """Format 3: the same for `paragraphs-cutter`, and a line wraps only before a small letter."""

    _form = staticmethod(Rewritten.composed)

    @staticmethod
    def _unwrapped(text: str) -> str:
        return _WRAPPED.sub(" ", text)


@stored("icu-sentences")
class IcuSentences(Sentences):
    """Format 3: sentences by ICU's rules and its English abbreviations."""

    _form = staticmethod(Rewritten.composed)

    @staticmethod
    def _ends(text: str) -> Iterator[int]:
        from icu4py.breakers import SentenceBreaker  # it loads 40 MB of tables

        end = 0
        # ICU's own offsets count UTF-16 units. "ss" keeps abbreviations such as "Mr." whole.
        for sentence in SentenceBreaker(_conventional(text), "en@ss=standard"):
            end += len(sentence)
            yield end


def _conventional(text: str) -> str:
    """A text of the same length, written as Unicode's rules expect.

    Those end a sentence at every line break and after the number of a clause, and never before a
    small letter, which is how some people start all of theirs.
    """
    text = _WRAPPED.sub(" ", _SURROGATE.sub("\ufffd", text))
    text = _NUMBERING.sub(lambda number: "X" * len(number[0]), text)
    if _CAPITAL_AFTER_STOP.search(text):
        return text
    return _SMALL_AFTER_STOP.sub("A", text)
