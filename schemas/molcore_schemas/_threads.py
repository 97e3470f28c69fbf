"""Works on the columns, or the views, of a long table side by side."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

_MANY_ROWS = 4_000

Result = TypeVar("Result")


def each(
    function: Callable[[str], Result], names: Collection[str], n_rows: int
) -> dict[str, Result]:
    """`function` of each name. Arrow and NumPy free the interpreter's lock, so threads gain."""
    if n_rows < _MANY_ROWS:
        return {name: function(name) for name in names}
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return dict(zip(names, pool.map(function, names), strict=True))
