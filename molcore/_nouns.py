"""What the findings of a view are called in a sentence. Only a single word is taken for a noun."""

import re


def singular(view: str) -> str:
    """One finding, such as "crack", or "pm25 finding"."""
    is_plural = view.endswith("s") and not view.endswith("ss")
    return view if _is_noun(view) and not is_plural else f"{view} finding"


def plural(view: str) -> str:
    """Several findings, such as "cracks", or "pm25 findings"."""
    if not _is_noun(view):
        return f"{view} findings"
    if view.endswith(("ss", "x", "ch", "sh")):
        return f"{view}es"
    if re.search("[^aeiou]y$", view):
        return f"{view[:-1]}ies"
    return view if view.endswith("s") else f"{view}s"


def _is_noun(view: str) -> bool:
    return bool(re.fullmatch("[a-z]{3,}", view))
