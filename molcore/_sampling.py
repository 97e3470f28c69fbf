"""A sample that needs no seed."""

from typing import Any

import numpy as np


def spread_over(rows: Any, most: int) -> Any:
    """At most `most` of the rows, evenly spaced."""
    n = rows.shape[0]
    return rows if n <= most else rows[np.arange(most) * n // most]
