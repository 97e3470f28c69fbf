"""The argument `types` of `Cases.from_wide` and `Cases.from_findings`."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import pandas as pd

from molcore._errors import MolError, did_you_mean
from molcore.columns._registry import type_named
from molcore.pieces import cutter_for

OPTIONS = ("type", "encoder", "pieces", "separator")


class Declarations:
    """Each column's type, encoder and pieces, from a type's name or a dict of OPTIONS."""

    def __init__(self, declared: Mapping[Any, Any] | None, features: Collection[Hashable]) -> None:
        options = {c: _checked(c, given, features) for c, given in (declared or {}).items()}
        self.types, self.encoders, self.pieces, self._separators = (
            {column: given[key] for column, given in options.items() if key in given}
            for key in OPTIONS
        )

    def split(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table with lists in place of the texts that have a separator."""
        table = table.copy(deep=False)
        for column, mark in self._separators.items():
            if column in table:
                cells = table[column].astype(object)
                table[column] = cells.map(
                    lambda c, mark=mark: c.split(mark) if c and isinstance(c, str) else c
                )
        return table


def _checked(column: Hashable, given: Any, features: Collection[Hashable]) -> Mapping[str, Any]:
    options = given if isinstance(given, Mapping) else {"type": given}
    if column not in features:
        hint = did_you_mean(column, features)
        raise MolError(f"types names the column {column!r}, which is not a feature.{hint}")
    if not set(options) <= set(OPTIONS):
        raise MolError(f"The entry of {column!r} in types takes the keys {', '.join(OPTIONS)}.")
    type_named(options.get("type"))
    if "pieces" in options:
        cutter_for(options["pieces"], options["type"])
    return options
