"""What a points table is fitted to: all findings in one list, sorted by their case."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from molcore._data.knowledge import Units
from molcore._data.segments import Segments
from molcore._points.lines import Offer


class Choice(NamedTuple):
    """A line without its points: a mask of the offer's items, and the findings that pass."""

    offer: Offer
    items: np.ndarray
    passing: np.ndarray

    @classmethod
    def of(cls, offer: Offer, items: np.ndarray) -> Choice:
        return cls(offer, items, offer.passing(items))


@dataclass(frozen=True)
class PointsProblem:
    """`above` and `weight` have shape (n_cases, K-1). The weight is 0 where it is not known."""

    offers: list[Offer]
    segments: Segments
    above: np.ndarray
    weight: np.ndarray

    @classmethod
    def of(cls, units: Units, offers: list[Offer]) -> PointsProblem:
        """Each offer has a row for each of its view's findings in `units`."""
        owner = np.concatenate(list(units.owner.values()))
        order, views = np.argsort(owner, kind="stable"), list(units.owner)
        starts = np.cumsum([0, *map(len, units.owner.values())])
        places = np.argsort(order)

        def spread(offer: Offer) -> Offer:
            cells, shape = offer.has.tocoo(), (len(owner), offer.has.shape[1])
            rows = places[starts[views.index(offer.view)] + cells.row]
            return replace(offer, has=csr_array((cells.data, (rows, cells.col)), shape=shape))

        k = np.arange(units.n_grades - 1)
        above = k < units.low[:, None]
        known = above | (k >= units.high[:, None])
        weight = known * (units.weight / units.weight.mean())[:, None]
        return cls(list(map(spread, offers)), Segments(owner[order]), above * 1.0, weight)

    def highest(self, totals: np.ndarray) -> np.ndarray:
        """Each case's highest total."""
        return self.segments.reduce(np.maximum, totals)
