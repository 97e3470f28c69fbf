"""Reading data that is too large for one process, as plain functions that Dask can run.

Files are read in blocks. Their rows are dealt to partitions by the case's id, so that a partition
has all rows of its cases, and is then checked by the same reader as any other tables.
"""

from molcore_schemas._partitions.checking import (
    ROW,
    Census,
    Partition,
    examples,
    joined,
    lots,
    merged,
    read_partition,
    regrouped,
    settled,
    unsupported,
)
from molcore_schemas._partitions.dealing import Plan, dealt, read_block, size_of
