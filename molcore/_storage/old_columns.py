"""Column types and their summaries as formats 1 to 3 stored them."""

from collections.abc import Callable

from molcore._storage.kinds import Fields

MIGRATIONS: dict[str, Callable[[Fields], tuple[str, Fields]]] = {}
"""For each old kind, what turns its stored fields into today's kind and fields."""


def upgraded_header(header: Fields) -> Fields:
    """An old `model.json` with its conventions, profile and expectations in today's form."""
    return header
