"""The aspects of a finding's context. Each turns the other findings of one view into columns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar, NamedTuple

import numpy as np

from molcore._encoding.others import Others
from molcore._encoding.view import ViewEncoder
from molcore._storage import stored
from molcore.columns._encoded import Encoded, EncodedColumn

LEAST_DISTANCE = 0.05
"""Added to distances before their ratio is taken, so that near copies do not give wild ones."""

Meanings = Mapping[str, Sequence[EncodedColumn]]
"""A view's encoded columns, as `ViewEncoder.encoded_columns` gives them."""


class Measure(Enum):
    """What a column of context says of the other findings."""

    COUNT = "how many they are"
    LEVEL = "the mean of the milder ones"
    DIFFERENCE = "how far the finding lies above or below them"
    DISTANCE = "how unlike them the finding is"
    TAG = "whether any milder one has a category, a tag or a word"


class ContextColumn(NamedTuple):
    """What one column of context stands for.

    Attributes
    ----------
    part : where it lies in `Encoded`: "numbers", "indicators" or "vectors".
    view : that of the other findings.
    source : the encoded column of theirs that it is made from, if it is made from just one.
    """

    part: str
    measure: Measure
    view: str
    source: EncodedColumn | None = None


@dataclass(frozen=True, eq=False)
class Aspect(ABC):
    """One thing that a finding is told of the other findings that its case has in `view`."""

    view: str
    is_of_milder: ClassVar[bool] = False
    """Whether it leaves out the findings that are worse on their own than the one that is told.

    Told of what a worse finding has, a harmless one could take over its grade, and be blamed.
    """

    @abstractmethod
    def encode(self, X: Encoded, others: Others) -> Encoded:
        """A row for each finding that is told. `X` has the findings of `view`."""

    @abstractmethod
    def columns(self, meanings: Meanings) -> list[ContextColumn]:
        """What the columns of `encode` stand for, in their order within each part."""


@stored("context-count")
@dataclass(frozen=True, eq=False)
class Count(Aspect):
    """The number of the others."""

    def encode(self, X: Encoded, others: Others) -> Encoded:
        return Encoded.of(numbers=np.log1p(others.count)[:, None])

    def columns(self, meanings: Meanings) -> list[ContextColumn]:
        return [ContextColumn("numbers", Measure.COUNT, self.view)]


@stored("context-levels")
@dataclass(frozen=True, eq=False)
class Levels(Aspect):
    """The milder others' mean of each number at `places`."""

    places: np.ndarray
    is_of_milder = True

    def encode(self, X: Encoded, others: Others) -> Encoded:
        return Encoded.of(numbers=others.mean_of_milder(X.numbers[:, self.places]))

    def columns(self, meanings: Meanings) -> list[ContextColumn]:
        sources = [meanings["numbers"][place] for place in self.places]
        return [ContextColumn("numbers", Measure.LEVEL, self.view, source) for source in sources]


@stored("context-differences")
@dataclass(frozen=True, eq=False)
class Differences(Aspect):
    """Each number at `places` less the others' median, and the distance that these add up to.

    Attributes
    ----------
    spread : the usual size of each difference, which is its unit in the distance.
    """

    places: np.ndarray
    spread: np.ndarray

    def encode(self, X: Encoded, others: Others) -> Encoded:
        numbers = X.numbers[:, self.places]
        differences = numbers - others.median(numbers)
        n_filled = (~np.isnan(differences)).sum(axis=1)
        squares = np.nansum((differences / self.spread) ** 2, axis=1)
        distance = np.sqrt(squares / np.where(n_filled > 0, n_filled, np.nan))
        return Encoded.of(numbers=np.hstack([differences, _distances(distance, others)]))

    def columns(self, meanings: Meanings) -> list[ContextColumn]:
        sources = [meanings["numbers"][place] for place in self.places]
        each = [ContextColumn("numbers", Measure.DIFFERENCE, self.view, one) for one in sources]
        return each + 2 * [ContextColumn("numbers", Measure.DISTANCE, self.view)]


@stored("context-tags")
@dataclass(frozen=True, eq=False)
class Tags(Aspect):
    """Which of one column's indicators, those at `places`, any of the milder others has.

    Attributes
    ----------
    weight : what stands for "yes". It is less than 1 where a finding has many beside it.
    """

    places: np.ndarray
    weight: float
    is_of_milder = True

    def encode(self, X: Encoded, others: Others) -> Encoded:
        present = others.milder_have(X.indicators[:, self.places])
        return Encoded.of(indicators=present * np.float32(self.weight))

    def columns(self, meanings: Meanings) -> list[ContextColumn]:
        sources = [meanings["indicators"][place] for place in self.places]
        return [ContextColumn("indicators", Measure.TAG, self.view, source) for source in sources]


@stored("context-mean-embedding")
@dataclass(frozen=True, eq=False)
class MeanEmbedding(Aspect):
    """The milder others' mean of one column's embedding, which lies at `places`."""

    places: np.ndarray
    is_of_milder = True

    def encode(self, X: Encoded, others: Others) -> Encoded:
        mean = others.mean_of_milder(X.vectors[:, self.places])
        return Encoded.of(vectors=np.nan_to_num(mean))

    def columns(self, meanings: Meanings) -> list[ContextColumn]:
        sources = [meanings["vectors"][place] for place in self.places]
        return [ContextColumn("vectors", Measure.LEVEL, self.view, source) for source in sources]


@stored("context-embedding-difference")
@dataclass(frozen=True, eq=False)
class EmbeddingDifference(Aspect):
    """One column's embedding, which lies at `places`, less the others' mean, and its length."""

    places: np.ndarray

    def encode(self, X: Encoded, others: Others) -> Encoded:
        vectors = X.vectors[:, self.places]
        difference = vectors - others.mean(vectors)
        distances = _distances(np.linalg.norm(difference, axis=1), others)
        return Encoded.of(numbers=distances, vectors=np.nan_to_num(difference))

    def columns(self, meanings: Meanings) -> list[ContextColumn]:
        sources = [meanings["vectors"][place] for place in self.places]
        each = [ContextColumn("vectors", Measure.DIFFERENCE, self.view, one) for one in sources]
        return each + 2 * [ContextColumn("numbers", Measure.DISTANCE, self.view, sources[0])]


def _distances(distance: np.ndarray, others: Others) -> np.ndarray:
    """Two columns: each finding's distance from the others, and its log ratio to theirs.

    The second tells an odd finding among like ones from a case whose findings all differ.
    """
    distance = distance[:, None]
    ratio = (distance + LEAST_DISTANCE) / (others.median(distance) + LEAST_DISTANCE)
    return np.hstack([distance, np.log(ratio)])


FEW_NUMBERS = 8
"""With more, a number gets its difference from the others or their level, and not both."""
ALIKE = 0.5
"""The correlation from which the findings of a case count as alike in a number."""
MOST_TAGS = 500
TAGS_BESIDE = 60
"""Of one column, a finding gets at most so many tags, and on average at most so many are set."""
TAGS_OF_FULL_WEIGHT = 4
FEWEST_HOLDERS = 3
"""A tag is left out unless it lies beside so many findings, and is missing beside as many."""


def choose_aspects(
    encoder: ViewEncoder, X: Encoded, others: Others, left_out: Collection[Hashable]
) -> list[Aspect]:
    """The aspects of the encoder's view that vary among its training findings, `X`."""
    if not others.count.any():
        return []
    view = encoder.view
    aspects: list[Aspect] = [Count(view)] if np.ptp(others.count) else []
    numbers = [
        place
        for place, number in enumerate(encoder.encoded_numbers)
        if number.column not in left_out and number.unit != "state"
    ]
    aspects += _aspects_of_numbers(view, X, others, np.array(numbers, dtype=int))
    for column, places in encoder.places.items():
        if column in left_out:
            continue
        if places["indicators"]:
            aspects += _aspects_of_indicators(view, X, others, np.array(places["indicators"]))
        if places["vectors"]:
            kind = EmbeddingDifference if others.are_of_same_view else MeanEmbedding
            aspects.append(kind(view, np.array(places["vectors"])))
    return aspects


def _aspects_of_numbers(view: str, X: Encoded, others: Others, places: np.ndarray) -> list[Aspect]:
    """Differences and levels. A number that never varies gets neither.

    Where a case's findings are alike, the others' level repeats the finding's own number, and the
    difference is news. Where they are not, it is the other way round.
    """
    places = places[_root_mean_square(X.numbers[:, places]) > 0]
    if not len(places):
        return []
    if not others.are_of_same_view:
        return [Levels(view, places)]

    numbers = X.numbers[:, places]
    spread = _root_mean_square(numbers - others.median(numbers))
    gets_difference = spread > 0
    gets_level = spread > 0
    if len(places) > FEW_NUMBERS:
        are_alike = spread**2 < 2 * (1 - ALIKE) * _root_mean_square(numbers) ** 2
        gets_difference &= are_alike
        gets_level &= ~are_alike
    aspects: list[Aspect] = []
    if gets_difference.any():
        aspects.append(Differences(view, places[gets_difference], spread[gets_difference]))
    if gets_level.any():
        aspects.append(Levels(view, places[gets_level]))
    return aspects


def _aspects_of_indicators(
    view: str, X: Encoded, others: Others, places: np.ndarray
) -> list[Aspect]:
    """Tags for those of one column's indicators that best divide the findings."""
    n_holders = others.n_beside(X.indicators[:, places])
    n_findings = len(others.count)
    rarer_side = np.minimum(n_holders, n_findings - n_holders)
    best_first = np.argsort(-rarer_side, kind="stable")[:MOST_TAGS]
    n_beside = np.cumsum(n_holders[best_first]) / n_findings
    is_kept = (rarer_side[best_first] >= FEWEST_HOLDERS) & (n_beside <= TAGS_BESIDE)
    if not is_kept.any():
        return []
    weight = min(1.0, float(TAGS_OF_FULL_WEIGHT / n_beside[is_kept].max()) ** 0.5)
    return [Tags(view, np.sort(places[best_first[is_kept]]), weight)]


def _root_mean_square(values: np.ndarray) -> np.ndarray:
    """Of each column's filled cells; 0 if it has none."""
    n_filled = (~np.isnan(values)).sum(axis=0)
    return np.asarray(np.sqrt(np.nansum(values**2, axis=0) / np.maximum(n_filled, 1)))
