"""The words of a text in any script, and the spellings that mean the same category."""

import re
import unicodedata

import regex

_ASCII_WORD = re.compile(r"\w+")
_WORD = regex.compile(r"\w+")  # unlike the standard library's \w, this includes vowel signs
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}]")
_ZERO_PADDED = re.compile(r"^0+(?=\d+$)")


def folded(text: str) -> str:
    """The text without differences of letter case, character width or Unicode composition."""
    return unicodedata.normalize("NFKC", text).casefold()


def words(text: str) -> list[str]:
    """The `folded` words in order. Scripts without spaces are cut by ICU's dictionaries.

    >>> words("Pipe burst: 管道断裂, नाला")
    ['pipe', 'burst', '管道', '断裂', 'नाला']
    """
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    runs = _WORD.findall(text := folded(text))
    if not _UNSPACED.search(text):
        return runs
    from icu4py.breakers import WordBreaker  # it loads 40 MB of tables, which most text never needs

    return list(filter(str.strip, WordBreaker(" ".join(runs), "und")))


def category_key(name: str) -> str:
    """The same for names that differ only in letter case, spacing or leading zeros.

    >>> category_key(" Black  ICE"), category_key("007")
    ('black ice', '7')
    """
    return _ZERO_PADDED.sub("", " ".join(folded(name).split()))
