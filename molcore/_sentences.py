"""Where the sentences of a plain text end, in any script and letter case, and however it wraps.

In doubt a sentence goes on, as "cracks" means the opposite without its "no sign of".
docs/benchmarks.md compares these rules with other splitters.
"""

import re
from collections.abc import Iterator

import regex

from molcore import _sentence_words as known

NARROWEST, USUAL_WIDTH, WIDEST = 25, 60, 140
"""Characters in the longest line of a paragraph that was wrapped."""
FULL = 0.8
"""Of that width. Lines that were wrapped by hand, or in a proportional font, end unevenly."""
LONGEST_ABBREVIATION = 6

_CLOSERS = r"""(?:[\p{Pe}\p{Pf}"'*]| »(?!\w)|\p{Pi}(?!\w)|</\w{1,6}>)*+"""
_GREEK_QUESTION = r"(?<=\p{Greek});"
_STOPS = rf"(?:[\p{{Sentence_Terminal}}…།]|{_GREEK_QUESTION})++(?: \.(?!\w))*+"
_STOP = regex.compile(rf"\n|({_STOPS}){_CLOSERS}")
_WORD_BEFORE = regex.compile(r"(?r)(?:([\w:]{1,30}) {1,3})?([\w.]{0,30})")
_WORD_AFTER = regex.compile(r"(\s*+)(?:<\w{1,6}>|[^\w\s,;:<]|(?<=«) ){0,4}+(\w*)(\.?)")
_MARKER = r"(?:\d{1,3}(?:\.\d{1,3}){0,5}|[^\W\d]|[ivx]{2,4}|[IVX]{2,4})"
_ONLY_A_MARKER = re.compile(rf"\W{{0,40}}{_MARKER}")
_ITEM = re.compile(rf"\s*(?:[-*+>#\u2022-\u2023\u25a0-\u25ff\u2013\xb7]|\(?{_MARKER}[.)])\s")
_NUMBERED = re.compile(r"\s{0,9}(\d\d?)\.\)? ")
_LABEL = regex.compile(r"\s*\p{Lu}[\w/-]*(?: [\w/-]+)?:\s")
_DOTTED = re.compile(r"(?:[^\W\d]{1,2}\.)+[^\W\d]{1,2}")
_NO_VOWELS = re.compile(r"[B-DF-HJ-NP-TV-XZb-df-hj-np-tv-xz][b-df-hj-np-tv-xz]{1,3}")
_WITHOUT_ITS_ENDING = re.compile(r"\w{2,}[bdfgknptz]l")  # German drops the -ich of -lich
_IN_AN_ADDRESS = regex.compile(r"(?<=(?:[/@\\]|www\.)\S{0,200})|(?=[\w.]{0,60}[/@(_])")
_SMALL_NUMBER = re.compile(r"\d\d?(?:\.\d\d?)?")
_FIRST_LETTER = re.compile(r"[^\W\d]")


def sentence_ends(text: str) -> Iterator[int]:
    """The offsets at which one sentence ends and another may begin, in order.

    >>> list(sentence_ends("SEEN BY DR. LI. IT LEAKS."))
    [15]
    """
    text = unwrapped(text)
    start = 0
    for stop in _STOP.finditer(text):
        if stop[0] == "\n":
            start = stop.end()
        elif next_item := _next_item(text, start, stop.start()):
            start = next_item
        elif _ends_sentence(text, start, stop):
            start = stop.end()
        else:
            continue
        yield start


def _next_item(text: str, start: int, end: int) -> int | None:
    """Where "2" begins in a sentence that goes "1. Rust 2" up to a stop at `end`."""
    item = _NUMBERED.match(text, start, end)
    if item and text.endswith(number := f" {int(item[1]) + 1}", start, end):
        return end - len(number)
    return None


def _ends_sentence(text: str, start: int, stop: regex.Match[str]) -> bool:
    """Whether the sentence that began at `start` ends at this run of stops."""
    space, after, next_dot = _WORD_AFTER.match(text, stop.end()).groups()
    if stop[1][0] not in ".!?;…\uff0e":  # the stops of other scripts have no other use
        return True
    if not after:
        return bool(space)
    earlier, word = _WORD_BEFORE.match(text, start, stop.start()).groups("")
    is_opener = after.lower() in known.OPENERS and not (len(after) == 1 and next_dot)
    if not space and not _lacks_its_space(text, stop, word, after, is_opener):
        return False
    if stop[0] in ("!", "?"):
        return True

    # A small letter means that a sentence goes on only if its writer opened it with a capital.
    first_letter = _FIRST_LETTER.search(text, start, start + WIDEST)
    goes_on = after.islower() and not (first_letter and first_letter[0].islower())
    if stop[0] in (".", ".)") and _ONLY_A_MARKER.fullmatch(text, start, stop.start()):
        return False
    if stop[0] != ".":
        return not goes_on
    if _leads_on(earlier, word, after):
        return False
    if _may_be_shortened(earlier, word, after):
        return is_opener and not goes_on
    return is_opener or not goes_on or len(word) > LONGEST_ABBREVIATION


def _lacks_its_space(
    text: str, stop: regex.Match[str], word: str, after: str, is_opener: bool
) -> bool:
    """Whether a stop within a run of letters joins two sentences, and not the parts of a name."""
    if _IN_AN_ADDRESS.match(text, stop.end()) or not text[stop.end()].isalpha():
        return False
    if after[0].lower() == after[0].upper():  # the script has no capitals
        return stop[1] != "." or (len(word) > 2 and len(after) > 2)
    is_a_word = word[1:].islower() or word[-1:].isdigit() or text[stop.start() - 1] in ")]"
    if after.istitle() and len(after) > 1:
        is_in_a_path = regex.match(r"\w+\.\w", text, pos=stop.end())
        return is_opener or (is_a_word and not is_in_a_path)
    return is_opener and len(word) > 2 and text.startswith(" ", stop.end() + len(after))


def _leads_on(earlier: str, word: str, after: str) -> bool:
    """Whether `word` is surely an abbreviation or an ordinal that belongs to the word `after`."""
    if _SMALL_NUMBER.fullmatch(word):
        return (
            (earlier.endswith(":") and word == "1")  # a list begins
            or after.lower() in known.AFTER_AN_ORDINAL
            or (earlier.lower() in known.BEFORE_AN_ORDINAL and after.lower() not in known.OPENERS)
        )
    word = "str" if word.lower().endswith("str") else word.lower()  # as in Hauptstr.
    return word in known.LEADING or (word in known.BEFORE_A_NUMBER and after[0].isdigit())


def _may_be_shortened(earlier: str, word: str, after: str) -> bool:
    """Whether `word` may be an initial, an abbreviation or an ordinal."""
    if _SMALL_NUMBER.fullmatch(word):
        return after.isdigit()
    is_unit = earlier.isdigit() and word.islower()
    is_trailing = is_unit or word.lower() in known.TRAILING
    if is_trailing and after.istitle():
        return False
    is_adjective = word.islower() and after.istitle() and earlier.lower() in known.BEFORE_A_NOUN
    return bool(
        is_adjective
        or (len(word) == 1 and word.isalpha())
        or word.lower() in known.DOUBTFUL
        or word.lower() in known.TRAILING
        or _DOTTED.fullmatch(word)
        or _WITHOUT_ITS_ENDING.fullmatch(word)
        or (_NO_VOWELS.fullmatch(word) and not is_unit)
    )


def unwrapped(text: str) -> str:
    """The text with a space for each line break that only wraps a line."""
    if "\n" not in text:
        return text
    paragraphs = re.split(r"(\n\s*\n)", text)
    paragraphs[::2] = map(_unwrapped_paragraph, paragraphs[::2])
    return "".join(paragraphs)


def _unwrapped_paragraph(paragraph: str) -> str:
    """It goes up from the last line, as lines that lead to no stop are more likely a list."""
    lines = paragraph.split("\n")
    # A single word, such as an address, may stick out.
    width = max((len(line.rstrip()) for line in lines if " " in line.strip()), default=0)
    parts = [lines[-1]]
    leads_to_a_stop = False
    for line, below in zip(lines[-2::-1], lines[:0:-1], strict=True):
        leads_to_a_stop |= bool(_STOP.search(below))
        is_prose = leads_to_a_stop or width >= USUAL_WIDTH or bool(_STOP.search(line))
        wraps = _wraps(line.rstrip(), below, width, is_prose)
        leads_to_a_stop &= wraps
        parts += [" " if wraps else "\n", line]
    return "".join(reversed(parts))


def _wraps(line: str, below: str, width: int, is_prose: bool) -> bool:
    """Whether a line goes on `below`, in a paragraph whose longest line has this `width`."""
    if not line or not below.strip():
        return False
    last, first = line.rsplit(maxsplit=1)[-1], below.split(maxsplit=1)[0]
    is_long = len(line) + len(first) >= NARROWEST
    is_full = is_long and len(line) + len(first) >= FULL * width and width <= WIDEST
    is_unfinished = last.lower() in known.LINKS or last.endswith(",")
    if is_full and is_unfinished:
        return True
    is_a_field = _LABEL.match(below) and (_LABEL.match(line) or not first.isupper())
    if is_a_field or _ITEM.match(below):
        return False
    if first.islower() and last[-1] not in ".!?;:" and is_long and not line.islower():
        return True
    if first.istitle() and first.lower() in known.OPENERS and len(first) > 1:
        return is_full and width >= USUAL_WIDTH  # else the line is a heading
    return is_full and is_prose
