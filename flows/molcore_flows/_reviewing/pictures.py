"""The pictures of the data, as the model sees them."""

from __future__ import annotations

import io
from contextlib import suppress
from functools import cache
from typing import Any

from molcore import MolError
from molcore.columns import common_levels, open_picture, type_named
from molcore_flows._reviewing.data import ReviewData

LEVELS_FROM = 50
"""The pictures of a column that set its scale of greys, if they have more than 8 bits."""


class Pictures:
    """Only cells of picture columns are served, whatever a request or a table names."""

    def __init__(self, data: ReviewData) -> None:
        self._data = data
        self._levels = cache(self._common_levels)

    def png(self, key: str, column: int) -> bytes | None:
        """The picture in a column of the finding with this key. None if there is none to show."""
        matcher = self._data.matcher
        dataset = self._data.unanswered
        case = matcher.position(key)
        if case is None or key not in matcher.findings(case):
            return None
        view, row = matcher.findings(case)[key]
        table = dataset.cases[[case]].findings(view)
        if column >= table.shape[1] or table.iloc[:, column].isna().iloc[row]:
            return None
        if type_named(dataset.kinds[table.columns[column]]).display != "picture":
            return None
        try:
            picture = open_picture(table.iloc[row, column], self._levels(view, column))
        except MolError:
            return None
        file = io.BytesIO()
        picture.save(file, "PNG", compress_level=1)
        return file.getvalue()

    def _common_levels(self, view: str, column: int) -> Any:
        cells = self._data.unanswered.cases.findings(view).iloc[:, column].dropna()
        with suppress(MolError):  # one file that has gone since must not hide the others
            return common_levels(cells.iloc[:: len(cells) // LEVELS_FROM + 1])
        return None
