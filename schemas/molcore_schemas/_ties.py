"""Puts a thing's cases in order, also those of one moment, between which a history may be cut."""

from __future__ import annotations

import numpy as np

from molcore_schemas._dataset import Dataset
from molcore_schemas._hashing import key_hashes, mixed, row_hashes
from molcore_schemas._spec.sections import TRACK_RECORD


def in_order(records: Dataset, ranks: np.ndarray) -> np.ndarray:
    """The positions of the records by thing, moment and rank. The order of rows plays no part.

    Ties go by the findings, as a request's earlier cases have no ids. A model that was stored
    without the convention "ties" has them go by the ids alone.
    """
    ids = key_hashes(records.keys)
    sorting = (ranks, records.when.end, records.when.thing)
    order = np.lexsort((ids, *sorting))
    ties_with_next = np.all([values[order[1:]] == values[order[:-1]] for values in sorting], axis=0)
    if not ties_with_next.any() or "ties" not in records.conventions[TRACK_RECORD]:
        return order
    tied = np.union1d(order[1:][ties_with_next], order[:-1][ties_with_next])
    contents = np.zeros(len(records), dtype=np.uint64)
    contents[tied] = _hashes_of_findings(records[tied])
    return np.lexsort((ids, contents, *sorting))


def _hashes_of_findings(records: Dataset) -> np.ndarray:
    """For each case, a hash of what later cases can read of its findings."""
    hashes = np.zeros(len(records), dtype=np.uint64)
    for view in sorted(records.spec.earlier_views):
        table = records.contents(view)
        columns = [table[column].array for column in sorted(records.spec.views[view].features)]
        case = records.cases.case_index(view)
        hashes = mixed(hashes)
        np.add.at(hashes, case, row_hashes([records.finding_ranks[view], *columns], len(case)))
    return hashes
