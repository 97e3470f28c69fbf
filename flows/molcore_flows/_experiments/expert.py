"""A simulated expert, who grades the findings and pieces of cases whose own grades are known.

What the data says of a finding or a piece is answered as it stands. The rest is drawn from a
model's probabilities, given that the worst part has the grade of the whole.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from molcore import Assessment
from molcore.internal import UNKNOWN, list_pieces, place_names
from molcore_schemas import Dataset
from molcore_schemas.internal import finding_rows

LEAST_CHANCE = 1e-6
"""A model may rule out what the record says, and something must still be drawn."""


class Reply(NamedTuple):
    """A rank, and whether it was drawn and is not known from the data."""

    rank: int
    is_simulated: bool


class Bounds(NamedTuple):
    """The lowest and the highest rank that each of some parts may have."""

    low: np.ndarray
    high: np.ndarray

    def given_worst(self, rank: int) -> Bounds:
        """These bounds once the worst part is known to have `rank`."""
        high = np.minimum(self.high, rank)
        is_able = high == rank
        low = np.where(is_able & (is_able.sum() == 1), rank, self.low)
        return Bounds(np.minimum(low, high), high)


def draw_ranks(
    proba: np.ndarray, bounds: Bounds, worst: int, rng: np.random.Generator
) -> np.ndarray:
    """Draw a rank for each row of `proba`, within its bounds, given that the highest is `worst`."""
    low, high = bounds.given_worst(worst)
    ranks = np.arange(proba.shape[1])
    is_allowed = (ranks >= low[:, None]) & (ranks <= high[:, None])
    proba = np.where(is_allowed, np.maximum(proba, LEAST_CHANCE), 0)
    proba /= proba.sum(axis=1, keepdims=True)

    # The parts before the first one with that rank are milder, and those after it are free.
    none_before = np.cumprod(np.append(1, 1 - proba[:-1, worst]))
    chance_of_first = none_before * proba[:, worst]
    if chance_of_first.any():
        first = rng.choice(len(proba), p=chance_of_first / chance_of_first.sum())
        proba[:first, worst] = 0
        proba[first] = ranks == worst
    cumulative = proba.cumsum(axis=1)
    lots = rng.random((len(proba), 1)) * cumulative[:, -1:]
    return np.asarray((cumulative <= lots).sum(axis=1))


class Place(NamedTuple):
    """A place in one of a finding's cells."""

    column: Hashable
    bounds: tuple[int, ...]

    def overlap(self, other: Place) -> float:
        """The share of this place that lies in the other."""
        if self.column != other.column:
            return 0.0
        low, high = np.reshape(self.bounds, (2, -1))
        other_low, other_high = np.reshape(other.bounds, (2, -1))
        shared = (np.minimum(high, other_high) - np.maximum(low, other_low)).clip(0)
        return float(np.prod(shared / (high - low)))


Finding = tuple[str, Hashable]
"""A view, and a finding's label in it."""


class SimulatedExpert:
    """Answers about the findings and pieces of a `pool` of graded cases, the same each time.

    `assessed` is what a model that has learned from the whole pool says of it.
    """

    def __init__(self, pool: Dataset, assessed: Assessment, seed: int) -> None:
        self._pool = pool
        self._assessed = assessed
        self._seed = seed
        self._ranks = pool.ranks
        self._finding_ranks = pool.finding_ranks
        self._of_findings: dict[Finding, Reply] = {}
        self._of_pieces: dict[Finding, dict[Place, Reply]] = {}

    def reply(self, pick: Mapping[str, Any]) -> Reply:
        """The answer to a row of `active.suggest` that asks about a finding or a piece."""
        case = pick["position"]
        finding = (pick["view"], pick["finding"])
        if finding not in self._of_findings:
            self._grade_findings(case)
        if pd.isna(pick.get("column")):
            return self._of_findings[finding]
        if finding not in self._of_pieces:
            self._grade_pieces(case, finding)
        # A model may lay other patches over a picture than the expert's model has.
        asked = self._place(pick)
        replies = [
            reply for place, reply in self._of_pieces[finding].items() if place.overlap(asked)
        ]
        return Reply(max(each.rank for each in replies), any(each.is_simulated for each in replies))

    def _grade_findings(self, case: int) -> None:
        rank = int(self._ranks[case])
        findings, proba, low, high = [], [], [], []
        for view, row in self._rows_of(case):
            finding = (view, self._pool.cases.features(view).labels[row])
            recorded = self._finding_ranks[view][row]
            floors = [each for _, each, _ in self._known_places(case, finding)]
            findings.append(finding)
            proba.append(self._finding_proba(view, row))
            low.append(max([0, recorded, *floors]))
            high.append(rank if recorded == UNKNOWN else recorded)
        known = Bounds(np.array(low), np.array(high)).given_worst(rank)
        drawn = draw_ranks(np.array(proba), known, rank, self._rng(case))
        for finding, own_rank, is_open in zip(findings, drawn, known.low < known.high, strict=True):
            self._of_findings[finding] = Reply(int(own_rank), bool(is_open))

    def _grade_pieces(self, case: int, finding: Finding) -> None:
        view, label = finding
        row = self._pool.cases.features(view).labels.get_loc(label)
        rank, is_drawn = self._of_findings[finding]
        pieces = self._pieces[finding]
        places = [self._place(piece) for piece in pieces]
        low = np.zeros(len(places), int)
        high = np.full(len(places), self._ranks[case] if is_drawn else rank)
        for known, of_known, is_graded in self._known_places(case, finding):
            shares = np.array([known.overlap(place) for place in places])
            inside = np.array([place.overlap(known) >= 0.5 for place in places])
            if is_graded:
                high[inside] = np.minimum(high[inside], of_known)
            if shares.max() >= 0.5 or not is_graded:
                low[shares.argmax()] = max(low[shares.argmax()], of_known)
        bounds = Bounds(np.minimum(low, high), high)
        known_bounds = bounds if is_drawn else bounds.given_worst(rank)

        # A piece that is a flaw is as severe as the model expects of its finding.
        chance = np.array([piece["chance"] for piece in pieces], dtype=float)
        chance = np.nan_to_num(chance, nan=1 / len(pieces))
        if_flawed = self._finding_proba(view, row)[1:] + LEAST_CHANCE
        proba = np.column_stack([1 - chance, np.outer(chance, if_flawed / if_flawed.sum())])
        drawn = draw_ranks(proba, bounds, rank, self._rng(case, row))
        is_open = known_bounds.low < known_bounds.high
        replies = map(Reply, drawn.tolist(), is_open.tolist())
        self._of_pieces[finding] = dict(zip(places, replies, strict=True))

    def _known_places(self, case: int, finding: Finding) -> Iterator[tuple[Place, int, bool]]:
        """Each graded or marked place of a finding, its rank, and whether it is a graded one."""
        for piece in self._graded.get(finding, []):
            yield self._place(piece), self._pool.scale.index(piece["grade"]), True
        view, label = finding
        row = self._pool.cases.features(view).labels.get_loc(label)
        marks = self._pool.cases.deciding_pieces(view)
        if marks is not None and marks[row]:
            recorded = self._finding_ranks[view][row]
            rank = self._ranks[case] if recorded == UNKNOWN else recorded
            yield self._place(marks[row]), rank, False

    def _rows_of(self, case: int) -> Iterator[tuple[str, int]]:
        for view in self._pool.cases.views:
            rows = finding_rows(self._pool, case, view)
            yield from ((view, row) for row in range(rows.start, rows.stop))

    def _finding_proba(self, view: str, row: int) -> np.ndarray:
        if view in self._assessed.by_view:
            return np.asarray(self._assessed.by_view[view].proba[row])
        return np.full(len(self._pool.scale), 1 / len(self._pool.scale))

    def _place(self, piece: Mapping[str, Any]) -> Place:
        names = place_names(self._pool.cases, piece["column"])
        return Place(piece["column"], tuple(int(piece[name]) for name in names))

    def _rng(self, *about: int) -> np.random.Generator:
        """Every strategy gets the same answers, in whatever order it asks."""
        return np.random.default_rng([self._seed, len(about), *about])

    @cached_property
    def _graded(self) -> dict[Finding, list[dict[str, Any]]]:
        return _by_finding(self._pool.cases.piece_grades())

    @cached_property
    def _pieces(self) -> dict[Finding, list[dict[str, Any]]]:
        """All pieces, each with its `chance` of a flaw if the model gives one."""
        pieces = list_pieces(self._pool.cases).astype(object)
        if not self._assessed.by_piece:
            return _by_finding(pieces.assign(chance=np.nan))
        assessed = self._assessed.pieces.astype(object)
        naming = [name for name in pieces if name in assessed and name != "position"]
        return _by_finding(pieces.merge(assessed[[*naming, "chance"]], "left", on=naming))


def _by_finding(pieces: pd.DataFrame) -> dict[Finding, list[dict[str, Any]]]:
    found: dict[Finding, list[dict[str, Any]]] = {}
    for piece in pieces.to_dict("records"):
        found.setdefault((piece["view"], piece["finding"]), []).append(piece)
    return found
