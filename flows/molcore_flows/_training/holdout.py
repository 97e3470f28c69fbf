"""The holdout: chosen by a seeded hash of each group's id, so no case ever changes side."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd

from molcore_schemas.internal import Records


def id_hashes(ids: Any) -> np.ndarray:
    """Stored models hold these, and holdouts follow from them, so they must never change."""
    codes, distinct = pd.factorize(ids)
    digests = b"".join(
        hashlib.blake2b(i.encode(), digest_size=8).digest() for i in distinct.tolist()
    )
    return np.frombuffer(digests, dtype="<u8")[codes]


def in_holdout(dataset: Records) -> np.ndarray:
    seed = id_hashes(np.array([f"seed {dataset.spec.seed}"], dtype=object))
    return _mixed(id_hashes(dataset.split_keys) ^ seed) / 2.0**64 < dataset.spec.holdout


def identity_hashes(dataset: Records) -> np.ndarray:
    """Shape (n_cases, 2): of each case's group and of its id, so that either may be renamed."""
    return np.column_stack([id_hashes(dataset.split_keys), _mixed(~id_hashes(dataset.keys))])


def grade_hashes(dataset: Records) -> np.ndarray:
    """A hash of each case's id with its grade, which tells new and regraded cases from old."""
    return _mixed(id_hashes(dataset.keys) + (dataset.ranks + 1).astype(np.uint64))


def _mixed(x: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return x ^ (x >> np.uint64(31))
