"""The kinds of decision, by their keys under `decide` in the spec."""

from typing import TypeVar

from molcore._errors import MolError, did_you_mean
from molcore._extensions import import_plugins
from molcore._storage.kinds import stored
from molcore.decisions._base import Decision

Kind = TypeVar("Kind", bound=type[Decision])
DECISIONS: dict[str, type[Decision]] = {}


def register(kind: Kind, stored_as: str | None = None) -> Kind:
    """Make a subclass of `Decision` a key of the spec's `decide`, and let models store it.

    It works as a decorator. Decisions are applied in the order in which they were registered.
    """
    taken = DECISIONS.get(kind.key)
    if taken is not None and taken.__module__ != kind.__module__:
        raise MolError(f"The decision {kind.key!r} is already defined in {taken.__module__}.")
    DECISIONS[kind.key] = kind
    return stored(stored_as or f"decision-{kind.key}")(kind)


def decision_type(key: str) -> type[Decision]:
    """The class of the decision with this key, be it built in or from an installed plugin."""
    if key not in DECISIONS:
        import_plugins()
    if key not in DECISIONS:
        hint = did_you_mean(key, DECISIONS) or f" The decisions are {', '.join(DECISIONS)}."
        raise MolError(f"there is no decision {key!r}.{hint}".removesuffix("."))
    return DECISIONS[key]
