"""When two spellings count as the same, and how text is kept from becoming a formula."""

import math
import re
import unicodedata
from functools import lru_cache

import yaml

from molcore.columns import category_key

NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
# Spaces and punctuation, except where they may be a sign or part of a number: -5, A-, 1.5, 1/2.
_DECORATION = re.compile(
    r"""(?<!\d)[\s.,;:_/'"()!\u2019]+(?!\d)|(?<=[^\W\d])[\s_]+|[\s_]+(?=[^\W\d])"""
    r"|(?<=[^\W\d])\s*[-\u2013]\s*(?=[^\W\d])"
)


@lru_cache(maxsize=1 << 16)
def name_key(name: str) -> str:
    """Names match whatever their letter case, spaces and underscores."""
    return re.sub(r"[\s_\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name)).casefold()


def value_key(value: object) -> str | float:
    """Grades and markers match as names do, and numbers by value: 3, 3.0 and 3,0 are one."""
    text = unicodedata.normalize("NFKC", str(value)).strip().replace("\u2212", "-")
    plain = text.replace(",", ".")
    return float(plain) if re.fullmatch(NUMBER, plain) else name_key(text)


def category_name(text: str) -> str:
    """Spreadsheets write 3 as 3.0 and true as TRUE, so those spellings are one category."""
    if re.fullmatch(r"-?[0-9]+[.,][0-9]+", text):
        return re.sub(r"\.00?$", "", text.replace(",", "."))
    if text.lower() in ("true", "false"):
        return text.lower()
    return " ".join(unicodedata.normalize("NFC", text).split())


@lru_cache(maxsize=1 << 16)
def spelling_key(text: str) -> str:
    """The same for categories that differ only in letter case, spacing, punctuation or zeros."""
    words = re.sub(r"(?<=[^\W\d])\s+-\s+(?=[^\W\d])", " ", category_key(text))
    return _DECORATION.sub("", words) or text


def words_of(name: str) -> list[str]:
    """The words of a column's name, in lower case: deck, cond for DECK_COND_058 or DeckCond."""
    return [w.lower() for w in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_]+", name)]


def yaml_text(value: object) -> str:
    """A text, list or mapping on one line, as it would be typed in a spec."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{yaml_text(k)}: {yaml_text(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(yaml_text, value))}]"
    text = str(value)
    if text == "..." or (re.fullmatch(r"-?[\w/]([\w ./+-]*[\w.+-])?", text) and text != "null"):
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).strip()


def defuse(text: str) -> str:
    """Text that a spreadsheet would run gets an apostrophe in front; `restore` undoes it."""
    return f"'{text}" if _FORMULA.match(text) and not re.fullmatch(NUMBER, text) else text


def restore(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
