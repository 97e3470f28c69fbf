"""Data frames."""

from __future__ import annotations

import numpy as np
import pandas as pd

from molcore.internal import column_of_series
from molcore_schemas._reading.options import ReadOptions
from molcore_schemas._reading.table import Table
from molcore_schemas._reading.wanted import Wanted, named


def read_frame(name: str, frame: pd.DataFrame, wanted: Wanted, options: ReadOptions) -> Table:
    """Read a data frame. Its rows are numbered from 0, and a named index is among its columns."""
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    header = [str(column) for column in frame.columns]
    decimal = options.decimal_mark or "."
    arrays = [
        column_of_series(column, decimal) if wanted.key(heading) in wanted.keys else None
        for heading, (_, column) in zip(named(header), frame.items(), strict=True)
    ]
    lines = np.arange(len(frame))
    separator = frame.attrs.get("separator")
    return Table(name, header, arrays, lines, wanted, unit="row", separator=separator)
