"""Reading data that is too large for one process, as plain functions that Dask can run.

Files are read in blocks. Their rows are dealt to partitions by the case's id, so that a partition
has all rows of its cases, and is then checked by the same reader as any other tables. A census and
a sample of cases sum up all partitions.
"""

from molcore_schemas._checking.proofs import Evidence, further_evidence
from molcore_schemas._partitions.checking import (
    ROW,
    Census,
    Partition,
    compared,
    merged,
    read_partition,
    regrouped,
    settled,
)
from molcore_schemas._partitions.dealing import (
    Plan,
    dealt,
    excerpt_shares,
    least_memory,
    read_block,
    size_of,
    unsupported,
)
from molcore_schemas._partitions.samples import examples, joined, lots

__all__ = [
    "ROW",
    "Census",
    "Evidence",
    "Partition",
    "Plan",
    "compared",
    "dealt",
    "examples",
    "excerpt_shares",
    "further_evidence",
    "joined",
    "least_memory",
    "lots",
    "merged",
    "read_block",
    "read_partition",
    "regrouped",
    "settled",
    "size_of",
    "unsupported",
]
