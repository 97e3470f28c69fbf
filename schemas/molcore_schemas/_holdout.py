"""Which cases a model may train on, and which are held out to test it.

By default a seeded hash of each group's id decides, so no case ever changes side. Under `split`,
time decides.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from molcore import MolError
from molcore.errors import Notice
from molcore.internal import UNKNOWN
from molcore_schemas._dataset import Dataset
from molcore_schemas._hashing import mixed
from molcore_schemas._moments import Calendar, Moment
from molcore_schemas._spec.model import Spec
from molcore_schemas._spec.sections import SplitSpec

HOLDOUT_ID_DIGITS = 8


@dataclass(frozen=True, eq=False)
class Sides:
    """Masks over the cases. Under `split`, some may be on neither side; `notes` says why."""

    train: np.ndarray
    test: np.ndarray
    notes: list[str] = field(default_factory=list)
    start: str | None = None
    """Where the holdout's period begins, under `split`."""


def sides(dataset: Dataset) -> Sides:
    """Divide the cases into training and holdout. No group is in both, except under `history`."""
    if dataset.placed is not None:
        return Sides(dataset.placed[:, 0], dataset.placed[:, 1])
    return sides_of(dataset.spec, *side_facts(dataset))


def side_facts(dataset: Dataset) -> tuple[np.ndarray, ...]:
    """All that `sides_of` needs of each case. Those of several partitions can be joined."""
    moments = dataset.facts.periods
    periods = np.zeros(len(dataset), bool) if moments is None else moments.end
    calendars = np.array([] if moments is None else [moments.calendar], dtype=object)
    return id_hashes(dataset.split_keys), periods, dataset.ranks >= 0, calendars


def sides_of(
    spec: Spec, hashes: np.ndarray, periods: np.ndarray, graded: np.ndarray, calendars: np.ndarray
) -> Sides:
    """Divide cases by the hashes of their groups or, under `split`, by their periods.

    `calendars` has that of each partition.
    """
    if spec.time_split is None:
        held_out = _hashed_holdout(spec, hashes)
        return Sides(train=~held_out, test=held_out)
    calendar = Calendar.shared_by(list(calendars), spec.time_split.column)
    start = _start(spec.time_split, periods, graded, calendar)
    when = calendar.text(start)
    early = periods < start
    late = periods >= start
    if not early.any():
        raise MolError(
            f"split: no case has a {spec.time_split.column!r} before {when}, so "
            "there is nothing to train on. Hold out a later or a shorter period."
        )
    groups, _ = pd.factorize(hashes)
    straddles = np.isin(groups, groups[early]) & np.isin(groups, groups[late])
    if not straddles.any():
        return Sides(train=early, test=late, start=when)

    # Such groups are tested. If that takes most training cases away, the hash deals them out.
    are_dealt = (straddles & early).sum() > early.sum() / 2
    is_tested = _hashed_holdout(spec, hashes) if are_dealt else np.ones(len(groups), bool)
    train = early & ~(straddles & is_tested)
    test = late & ~(straddles & ~is_tested)
    untested = f", and {(late & ~test).sum():,} later ones are not tested" if are_dealt else ""
    message = (
        f"{len(np.unique(groups[straddles])):,} groups have cases both before and from "
        f"{when}, and a group stays on one side. So {(early & ~train).sum():,} "
        f"earlier cases are not trained on{untested}."
    )
    return Sides(train, test, [Notice(message, "groups-across-split")], when)


def in_holdout(dataset: Dataset) -> np.ndarray:
    """Which cases no model may train on."""
    return ~sides(dataset).train


def _start(split: SplitSpec, periods: np.ndarray, graded: np.ndarray, calendar: Calendar) -> Moment:
    """The first moment of the holdout's period. `latest` counts graded cases, if there are any."""
    if split.start is not None:
        return calendar.moment(split.start)
    known = np.sort(periods[graded] if graded.any() else periods)
    n_latest = max(1, round(len(known) * (split.latest or 0)))
    start = known[-n_latest]
    # Cases of one moment stay together, and the first moment must be left to train on.
    later = known[known > start]
    return later[0] if start == known[0] and len(later) else start


def _hashed_holdout(spec: Spec, hashes: np.ndarray) -> np.ndarray:
    seed = id_hashes(np.array([f"seed {spec.seed}"], dtype=object))
    return mixed(hashes ^ seed) / 2.0**64 < spec.holdout


def id_hashes(ids: pd.Index | np.ndarray) -> np.ndarray:
    """Hash each text. Stored models and holdouts follow from these, so they must never change."""
    codes, distinct = pd.factorize(ids)
    digests = [hashlib.blake2b(text.encode(), digest_size=8).digest() for text in distinct.tolist()]
    return np.frombuffer(b"".join(digests), dtype="<u8")[codes]


def identity_hashes(dataset: Dataset) -> np.ndarray:
    """Hash each case's group and its id, shape (n_cases, 2), so that either may be renamed."""
    return np.column_stack([id_hashes(dataset.split_keys), mixed(~id_hashes(dataset.keys))])


def grade_hashes(dataset: Dataset) -> np.ndarray:
    """A hash of each case's id with its grade, which tells new and regraded cases from old."""
    return mixed(id_hashes(dataset.keys) + (dataset.ranks + 1).astype(np.uint64))


def pool_hashes(dataset: Dataset) -> np.ndarray:
    """As `grade_hashes`, with a rank beyond the scale, for cases from which others were picked."""
    return mixed(id_hashes(dataset.keys) + np.uint64(len(dataset.scale) + 1))


def holdout_id(hashes: np.ndarray) -> str:
    """What two sets of cases share only if they have the same ids and grades.

    `hashes` are their `grade_hashes`, in any order, or the sums of those of each partition.
    """
    return f"{int(hashes.sum()):016x}"[:HOLDOUT_ID_DIGITS]


def known_before(dataset: Dataset, grades_known: np.ndarray, graded: bool = False) -> np.ndarray:
    """Which cases were in the data that `grade_hashes` gave these for, or even `graded` there."""
    ids = id_hashes(dataset.keys)
    known = pd.Index(np.unique(grades_known))
    found = np.zeros(len(ids), bool)
    for rank in range(0 if graded else UNKNOWN, len(dataset.scale)):
        found |= known.get_indexer(mixed(ids + np.uint64(rank + 1))) >= 0
    return found
