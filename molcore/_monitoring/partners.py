"""Which other measures of a row say most about one, and what they say."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from molcore._monitoring.measures import ITSELF, PRESENT, Key
from molcore._monitoring.reading import Reading
from molcore._monitoring.usual import UNKNOWN_SLOT, information, softmax
from molcore._statistics import spread_over

MOST_PARTNERS = 3
MOST_TRIED = 30
"""In a wide table, a column's partners are sought among so many of its neighbours."""
LEAST_INFORMATION = 0.02
"""A partner must tell so many nats for each row."""
MOST_ROWS = 3_000
"""So many rows choose the partners and their weights."""


def partners_of(reading: Reading, key: Key, keys: Sequence[Key]) -> list[dict[str, Any]]:
    """The measures that tell most about this one, weighted so that none is counted twice."""
    usual = reading.usual[key]
    place = keys.index(key)
    nearest = sorted(range(len(keys)), key=lambda other: abs(other - place))
    others = [keys[other] for other in nearest if _are_partners(key, keys[other])][:MOST_TRIED]
    tables = {other: joint_counts(reading, key, other) for other in others}
    told = {other: _mutual_information(tables[other], usual.shares) for other in others}
    chosen: dict[str, Key] = {}
    for other in sorted(others, key=lambda other: -told[other]):
        if told[other] >= LEAST_INFORMATION * usual.n_rows and len(chosen) < MOST_PARTNERS:
            chosen.setdefault(other.column or other.view, other)  # a shared column counts once
    if not chosen:
        return []
    terms = [
        information(tables[other], usual.shares)[spread_over(reading.beside(key, other), MOST_ROWS)]
        for other in chosen.values()
    ]
    weights = _weights(np.array(terms), usual.shares, spread_over(reading.slots(key), MOST_ROWS))
    return [
        {"key": list(other), "weight": round(weight, 3), "table": tables[other].tolist()}
        for other, weight in zip(chosen.values(), weights.tolist(), strict=True)
    ]


def joint_counts(reading: Reading, key: Key, partner: Key) -> np.ndarray:
    """The number of rows with each slot of the partner, and each of the measure."""
    shape = len(reading.usual[partner].counts), len(reading.usual[key].counts)
    theirs = reading.beside(key, partner)
    pairs = (theirs * shape[1] + reading.slots(key))[theirs != UNKNOWN_SLOT]
    return np.bincount(pairs, minlength=shape[0] * shape[1]).reshape(shape)


def _mutual_information(table: np.ndarray, shares: np.ndarray) -> float:
    """What a partner's slot adds to the measure's `shares`, over all rows, less twice chance's."""
    by_row = table.sum(axis=1)
    seen = table > 0
    expected = np.outer(by_row, shares)[seen]
    freedom = np.count_nonzero(by_row) * (np.count_nonzero(table.sum(axis=0)) - 1)
    return float(table[seen] @ np.log(table[seen] / expected)) - freedom


def _weights(terms: np.ndarray, shares: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """The likeliest weights of the partners' terms, by Newton's method, each from 0 to 1.

    `terms` has the shape (n_partners, n_rows, n_slots).
    """
    n_partners, n_rows, _ = terms.shape
    weights = np.full(n_partners, 1 / n_partners)
    observed = terms[:, np.arange(n_rows), slots].sum(axis=1)
    flat = terms.reshape(n_partners, -1)
    for _ in range(3):
        chances = softmax(np.log(shares) + np.tensordot(weights, terms, axes=1))
        means = np.einsum("prs,rs->pr", terms, chances)
        curvature = (flat * chances.ravel()) @ flat.T - means @ means.T + np.eye(n_partners)
        weights = (weights + np.linalg.solve(curvature, observed - means.sum(axis=1))).clip(0, 1)
    return weights


def _are_partners(one: Key, other: Key) -> bool:
    """Whether one measure may be predicted from the other: two columns, or two presences."""
    if one.aspect == PRESENT:
        return other.aspect == PRESENT and one != other
    return bool(other.view) and other.aspect == ITSELF and one.column != other.column
