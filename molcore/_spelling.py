"""When two spellings count as the same, and the words of a text in any script."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache

import regex

NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
"""The pattern of a plain number."""

_NUMBER = re.compile(NUMBER)
_IGNORED_IN_NAMES = re.compile(r"[\s_\ufeff\u200b]+")
_ASCII_WORD = re.compile(r"\w+")
_WORD = regex.compile(r"\w+")  # unlike the standard library's \w, this includes vowel signs
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}]")
_ZERO_PADDED = re.compile(r"^0+(?=\d+$)")
# Spaces and punctuation, except where they may be a sign or part of a number: -5, A-, 1.5, 1/2.
_DECORATION = re.compile(
    r"""(?<!\d)[\s.,;:_/'"()!\u2019]+(?!\d)|(?<=[^\W\d])[\s_]+|[\s_]+(?=[^\W\d])"""
    r"|(?<=[^\W\d])\s*[-\u2013]\s*(?=[^\W\d])"
)
_RARE = 10
"""A spelling is rare if another of the same name is over this many times as common."""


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
    text = folded(text)
    runs = _WORD.findall(text)
    if not _UNSPACED.search(text):
        return runs
    from icu4py.breakers import WordBreaker  # it loads 40 MB of tables, which most text never needs

    return list(filter(str.strip, WordBreaker(" ".join(runs), "und")))


def words_of(name: str) -> list[str]:
    """The words of a column's name, in lower case: deck, cond for DECK_COND_058 or DeckCond."""
    found = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+", name)
    return [word.lower() for word in found]


@lru_cache(maxsize=1 << 16)
def name_key(name: str) -> str:
    """The same for columns' names that differ only in letter case, spaces and underscores."""
    return _IGNORED_IN_NAMES.sub("", unicodedata.normalize("NFKC", name)).casefold()


def value_key(value: object) -> str | float:
    """The same for grades or markers that match as names do, or as numbers: 3, 3.0 and 3,0."""
    text = unicodedata.normalize("NFKC", str(value)).strip().replace("\u2212", "-")
    plain = text.replace(",", ".")
    return float(plain) if _NUMBER.fullmatch(plain) else name_key(text)


def category_name(text: str) -> str:
    """The category that a cell names. Spreadsheets write 3 as 3.0, and true as TRUE."""
    if re.fullmatch(r"-?[0-9]+[.,][0-9]+", text):
        return re.sub(r"\.00?$", "", text.replace(",", "."))
    if text.lower() in ("true", "false"):
        return text.lower()
    return " ".join(unicodedata.normalize("NFC", text).split())


def category_key(name: str) -> str:
    """The same for names that differ only in letter case, spacing or leading zeros.

    >>> category_key(" Black  ICE"), category_key("007")
    ('black ice', '7')
    """
    return _ZERO_PADDED.sub("", " ".join(folded(name).split()))


@lru_cache(maxsize=1 << 16)
def spelling_key(text: str) -> str:
    """As `category_key`, but the same for names that differ in punctuation too."""
    without_dashes = re.sub(r"(?<=[^\W\d])\s+-\s+(?=[^\W\d])", " ", category_key(text))
    return _DECORATION.sub("", without_dashes) or text


class Spellings:
    """Brings a text to the known name of which it is another spelling.

    Parameters
    ----------
    names : the known names, the most frequent first.
    exported : whether the texts are a table's cells, which exports wear down. They are then matched
        by `spelling_key`, and a text that could be several names is none of them. Values that
        were given in Python are matched by `category_key` alone, and the most frequent name wins.
    """

    def __init__(self, names: Iterable[str], *, exported: bool = True) -> None:
        self._names = dict.fromkeys(names)
        self._exported = exported
        self._key = spelling_key if exported else category_key

    def usual(self, text: str) -> str:
        """The known spelling of the text, or else the text as a name of its own."""
        if text in self._names:
            return text
        name = category_name(text) if self._exported else text
        if name in self._names:
            return name
        return self._by_key.get(self._key(name), name)

    @cached_property
    def _by_key(self) -> dict[str, str]:
        by_key = {self._key(name): name for name in reversed(self._names)}
        if not self._exported:
            return by_key | {name: name for name in self._names}
        uses = Counter(map(self._key, self._names))
        return {key: name for key, name in by_key.items() if uses[key] == 1}


def usual_spellings(counts: Counter[str]) -> list[str]:
    """Choose one spelling of each name, given how often each spelling occurs.

    Exports add capitals and lose zeros, so a spelling that shows neither wins unless it is rare.
    The choice then also stays the same as such exports arrive.
    """
    families = defaultdict(list)
    for name in sorted(counts):
        families[spelling_key(name)].append(name)

    def merit(name: str) -> tuple[int, bool, int]:
        n_digits = len(name) if name.isdecimal() else 0
        return n_digits, not name.isupper(), counts[name]

    chosen = []
    for family in families.values():
        most = max(counts[name] for name in family)
        common = [name for name in family if _RARE * counts[name] >= most]
        chosen.append(max(common, key=merit))
    return sorted(chosen)
