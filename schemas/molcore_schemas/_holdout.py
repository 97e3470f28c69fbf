"""Which cases a model may train on, and which are held out to test it.

By default a seeded hash of each group's id decides, so no case ever changes side. Under `split`,
time decides.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from molcore import MolError
from molcore.columns import parse_date
from molcore.errors import Notice
from molcore_schemas._dataset import Dataset, moment_text
from molcore_schemas._hashing import mixed
from molcore_schemas._spec.judging import SplitSpec
from molcore_schemas._spec.model import Spec


@dataclass(frozen=True, eq=False)
class Sides:
    """Masks over the cases. Under `split`, some may be on neither side; `notes` says why."""

    train: np.ndarray
    test: np.ndarray
    notes: list[str] = field(default_factory=list)
    start: str | None = None
    """Where the holdout's period begins, under `split`."""


def sides(dataset: Dataset) -> Sides:
    """The training side and the holdout. No group has a case on both, except under `history`."""
    if dataset.placed is not None:
        return Sides(dataset.placed[:, 0], dataset.placed[:, 1])
    return sides_of(dataset.spec, *side_facts(dataset))


def side_facts(dataset: Dataset) -> tuple[np.ndarray, ...]:
    """All that `sides_of` needs of each case. Those of several partitions can be joined."""
    periods = np.zeros(len(dataset), bool) if dataset.periods is None else dataset.periods
    return id_hashes(dataset.split_keys), periods, dataset.ranks >= 0


def sides_of(spec: Spec, hashes: np.ndarray, periods: np.ndarray, graded: np.ndarray) -> Sides:
    if (split := spec.time_split) is None:
        return Sides(~(hashed := _hashed_holdout(spec, hashes)), hashed)
    start = _start(split, periods, graded)
    early, late, notes = periods < start, periods >= start, list[str]()
    if not early.any():
        raise MolError(
            f"split: no case has a {split.column!r} before {moment_text(start)}, so there is "
            "nothing to train on. Hold out a later or a shorter period."
        )
    groups = pd.factorize(hashes)[0]
    both = np.isin(groups, groups[early]) & np.isin(groups, groups[late])
    # Such groups are tested, unless that takes most of the training cases away.
    dealt = (both & early).sum() > early.sum() / 2
    tested = _hashed_holdout(spec, hashes) if dealt else np.ones(len(groups), bool)
    train, test = early & ~(both & tested), late & ~(both & ~tested)
    if both.any():
        later = f", and {(late & ~test).sum():,} later ones are not tested" if dealt else ""
        words = (
            f"{len(np.unique(groups[both])):,} groups have cases both before and from "
            f"{moment_text(start)}, and a group stays on one side. So {(early & ~train).sum():,} "
            f"earlier cases are not trained on{later}."
        )
        notes.append(Notice(words, "groups-across-split"))
    return Sides(train, test, notes, moment_text(start))


def in_holdout(dataset: Dataset) -> np.ndarray:
    """Which cases no model may train on."""
    return ~sides(dataset).train


def _start(split: SplitSpec, periods: np.ndarray, graded: np.ndarray) -> Any:
    """The first moment of the holdout's period. `latest` counts graded cases, if there are any."""
    if split.start is not None:
        return as_moment(split.start, periods)
    known = np.sort(periods[graded] if graded.any() else periods)
    start = known[-max(1, round(len(known) * (split.latest or 0)))]
    # Cases of one moment stay together, and the first moment must be left to train on.
    return start if start > known[0] else next(iter(known[known > start]), start)


def as_moment(text: str, like: np.ndarray) -> Any:
    """A moment that the user names, typed as the periods `like`. A year is its first day."""
    try:
        if like.dtype.kind == "f":
            return float(text)
        date = parse_date(f"{text}-01-01" if len(text) == 4 and text.isdecimal() else text)
        return np.datetime64(date.replace(tzinfo=None), "s")
    except ValueError:
        kind = "number" if like.dtype.kind == "f" else "date such as 2024-01-31"
        raise MolError(f"{text!r} must be a {kind}, as the cases' own moments are.") from None


def _hashed_holdout(spec: Spec, hashes: np.ndarray) -> np.ndarray:
    seed = id_hashes(np.array([f"seed {spec.seed}"], dtype=object))
    return mixed(hashes ^ seed) / 2.0**64 < spec.holdout


def id_hashes(ids: Any) -> np.ndarray:
    """Stored models hold these, and holdouts follow from them, so they must never change."""
    codes, distinct = pd.factorize(ids)
    digests = b"".join(
        hashlib.blake2b(i.encode(), digest_size=8).digest() for i in distinct.tolist()
    )
    return np.frombuffer(digests, dtype="<u8")[codes]


def identity_hashes(dataset: Dataset) -> np.ndarray:
    """Shape (n_cases, 2): of each case's group and of its id, so that either may be renamed."""
    return np.column_stack([id_hashes(dataset.split_keys), mixed(~id_hashes(dataset.keys))])


def grade_hashes(dataset: Dataset) -> np.ndarray:
    """A hash of each case's id with its grade, which tells new and regraded cases from old."""
    return mixed(id_hashes(dataset.keys) + (dataset.ranks + 1).astype(np.uint64))


def known_before(dataset: Dataset, grades_known: np.ndarray, graded: bool = False) -> np.ndarray:
    """Which cases were in the data that `grade_hashes` gave these for, or even `graded` there."""
    ids, found = id_hashes(dataset.keys), np.zeros(len(dataset.keys), bool)
    known = pd.Index(np.unique(grades_known))
    for rank in range(graded, len(dataset.spec.scale) + 1):
        found |= known.get_indexer(mixed(ids + np.uint64(rank))) >= 0
    return found
