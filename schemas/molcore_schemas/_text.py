"""When two spellings count as the same, and how text is kept from becoming a formula."""

import re
import unicodedata

NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")


def name_key(name: str) -> str:
    """Names match whatever their letter case, spaces and underscores."""
    return re.sub(r"[\s_\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name)).casefold()


def value_key(value: object) -> str | float:
    """Grades and markers match as names do, and numbers by value: 3, 3.0 and 3,0 are one."""
    text = unicodedata.normalize("NFKC", str(value)).strip().replace("\u2212", "-")
    plain = text.replace(",", ".")
    return float(plain) if re.fullmatch(NUMBER, plain) else name_key(text)


def defuse(text: str) -> str:
    """Text that a spreadsheet would run gets an apostrophe in front; `restore` undoes it."""
    return f"'{text}" if _FORMULA.match(text) and not re.fullmatch(NUMBER, text) else text


def restore(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
