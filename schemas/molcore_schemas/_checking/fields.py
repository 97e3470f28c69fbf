"""The quick way to read a few fields of a request: plain Python, built once for a model."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from molcore_schemas._checking.part import column_type, origin_of
from molcore_schemas._columns.base import ColumnType, Origin, Unreadable
from molcore_schemas._spec.model import Spec

# pandera's checks, on one value. Calling pandera takes longer than answering a whole request.
_HOLDS: dict[str, Callable[..., bool]] = {
    "in_range": lambda value, low, high, *_: low < value < high,  # the ends go the general way
    "greater_than_or_equal_to": operator.ge,
    "less_than_or_equal_to": operator.le,
    "isin": lambda value, allowed: value in allowed,
}


@dataclass(frozen=True)
class FieldReader:
    kind: ColumnType
    origin: Origin

    def quickly(self, fields: Sequence[Any]) -> Any:
        """The fields as a column of a table of findings, if all are sound beyond doubt.

        Otherwise None: `load_for_prediction` then reads them, or says what is wrong.
        """
        try:
            values = [self.kind.plain(field, self.origin) for field in fields]
        except Unreadable:
            return None
        for rule in self.kind.rules:
            holds = _HOLDS.get(rule.check)
            if not holds or not all(v is None or holds(v, *rule.arguments) for v in values):
                return None
        return self.kind.array(values)


def column_readers(spec: Spec, kinds: Mapping[str, str]) -> dict[str, FieldReader]:
    """A reader for each feature. It follows the `read` options of every view that has the feature
    only if they agree; otherwise it assumes the least, and so reads fewer fields."""
    readers = {}
    for column, kind in kinds.items():
        views = [v for v in spec.views.values() if column in (*v.features, *spec.shared)]
        reads = [spec.read, *(view.read for view in views if view.read)]
        origins = {origin_of(spec.for_file(None, read)) for read in reads}
        origin = origins.pop() if len(origins) == 1 else Origin(decimal="?")
        readers[column] = FieldReader(column_type(spec, column, kind), origin)
    return readers
