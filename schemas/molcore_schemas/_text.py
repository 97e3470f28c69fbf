"""How a value is written into a spec, and kept from becoming a formula in a spreadsheet."""

import math
import re

import yaml

from molcore.internal import NUMBER

_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_PLAIN_YAML = re.compile(r"-?[\w/]([\w ./+-]*[\w.+-])?")


def yaml_text(value: object) -> str:
    """A text, list or mapping on one line, as it would be typed in a spec."""
    if isinstance(value, dict):
        pairs = (f"{yaml_text(key)}: {yaml_text(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(yaml_text, value))}]"
    text = str(value)
    if text == "..." or (_PLAIN_YAML.fullmatch(text) and text != "null"):
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).strip()


def defuse(text: str) -> str:
    """Text that a spreadsheet would run gets an apostrophe in front; `restore` undoes it."""
    return f"'{text}" if _FORMULA.match(text) and not re.fullmatch(NUMBER, text) else text


def restore(text: str) -> str:
    """The text as it was before `defuse`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
