"""The kinds of decision, by their keys under `decide` in the spec."""

from typing import TypeVar

from molcore._errors import MolError, did_you_mean
from molcore._registry import Offers
from molcore._storage.kinds import stored
from molcore.decisions._base import Decision

Kind = TypeVar("Kind", bound=type[Decision])
decision_types = Offers[type[Decision]]("decision")
DECISIONS = decision_types._by_name  # HANDOVER


def register(kind: Kind, stored_as: str | None = None) -> Kind:
    """Make a subclass of `Decision` a key of the spec's `decide`, and let models store it.

    It works as a decorator. Decisions are applied in the order in which they were registered.
    """
    taken = decision_types.known.get(kind.key)
    if taken is not None and taken.__module__ != kind.__module__:
        raise MolError(f"The decision {kind.key!r} is already defined in {taken.__module__}.")
    decision_types.add(kind.key, kind)
    return stored(stored_as or f"decision-{kind.key}")(kind)


def decision_type(key: str) -> type[Decision]:
    """The class of the decision with this key, be it built in or from an installed plugin."""
    kind = decision_types.find(key)
    if kind is None:
        keys = decision_types.known
        hint = did_you_mean(key, keys) or f" The decisions are {', '.join(keys)}"
        raise decision_types.missing(f"there is no decision {key!r}.{hint}")
    return kind
