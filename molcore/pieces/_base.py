"""What a way of cutting must do, and those that are known by name."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from molcore._errors import MolError, did_you_mean
from molcore._extensions import import_plugins
from molcore._storage import stored

CUTTERS: dict[str, type[Cutter]] = {}
Place = tuple[int, ...]


@dataclass(frozen=True)
class Cutter(ABC):
    """Cuts a cell into pieces. A subclass needs `name` and `cut`.

    Its settings are the fields of a frozen dataclass, with defaults, and are stored with the model.

    Attributes
    ----------
    name : what a spec, or `types` in `Cases`, calls it under `pieces`.
    types : the types of column that it can cut.
    place : the names of the whole numbers that say where a piece lies. The first half are its
        lower bounds, and the second half its upper bounds, which are excluded.
    examples : cells for the conformance kit to cut, if not every cell of its type will do.
    """

    name: ClassVar[str]
    types: ClassVar[tuple[str, ...]] = ("text",)
    place: ClassVar[tuple[str, ...]] = ("start", "end")
    examples: ClassVar[tuple[Any, ...]] = ()

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            CUTTERS[cls.name] = stored(f"{cls.name}-cutter")(cls)

    def fit(self, cells: np.ndarray) -> Self:
        """A cutter whose settings suit these filled cells of the training findings."""
        return self

    def check(self, cell: Any) -> None:
        """Raise a `MolError`, quickly, if the cell is too large to cut."""
        return

    @abstractmethod
    def cut(self, cell: Any) -> Iterable[tuple[Place, Any]]:
        """The place and the value of each piece of a filled cell.

        A value is of the column's own type, and is encoded as the column is.
        """


def cutter_for(pieces: Any, type_name: str) -> Cutter:
    """The cutter that `pieces` names or is, if it can cut a column of this type."""
    if isinstance(pieces, str) and pieces not in CUTTERS:
        import_plugins()
    cutter = CUTTERS[pieces]() if isinstance(pieces, str) and pieces in CUTTERS else pieces
    if isinstance(cutter, Cutter) and type_name in cutter.types:
        return cutter
    names = [name for name, kind in CUTTERS.items() if type_name in kind.types]
    remedy = f"Use one of {', '.join(names)}." if names else "Only text and pictures have pieces."
    raise MolError(
        f"A column of the type {type_name!r} cannot be cut into {pieces!r}."
        f"{did_you_mean(pieces, names)} {remedy}",
        code="unknown-pieces",
    )
