"""How much memory it would take to read a spec's files whole."""

from contextlib import suppress

import pyarrow as pa

from molcore_schemas._paths import location
from molcore_schemas._problems import DataError
from molcore_schemas._reading.files import is_parquet
from molcore_schemas._reading.typed import parquet_bytes
from molcore_schemas._spec.model import Spec

# What the reader needs at its peak, at the least, for each byte of text and of Arrow's columns.
PER_TEXT_BYTE, PER_ARROW_BYTE = 4, 3


def least_memory(spec: Spec) -> int:
    """In bytes, from the files' sizes alone. Queries count for nothing."""
    total = 0
    for path in map(location, spec.paths()):
        with suppress(OSError, DataError, pa.ArrowException):  # reading it reports these
            if is_parquet(path):
                total += PER_ARROW_BYTE * parquet_bytes(path)
            else:
                total += PER_TEXT_BYTE * path.stat().st_size
    return total
