"""What a file's cells prove of how it is written, when a partition has only some of its rows.

One date such as 13/03/2024 shows that all of a file's dates are day-first, and one 1,5 that its
decimal mark is a comma. Whatever reads cells by such evidence counts it in the cells at hand, and
asks for the counts of the whole file. A partition is first read by its own counts. If those of all
partitions together turn out to prove more, it is read again by them.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class Question(NamedTuple):
    """Something to be settled `about` a file, as one view's table or that of the cases reads it."""

    view: str | None
    file: str
    about: str


Evidence = Mapping[Question, Counter[str]]
"""For each question, how many cells show each fact."""


@dataclass(eq=False)
class Proofs:
    """What one partition is read by: the evidence of all, as far as it is `known`.

    `shown` collects the partition's own evidence while it is read.
    """

    known: Evidence = field(default_factory=dict)
    shown: dict[Question, Counter[str]] = field(default_factory=dict)

    def in_whole_file(self, question: Question, here: Counter[str]) -> Counter[str]:
        """Note what the cells here show. Returns the evidence to read them by."""
        # A column may be read several times, and in part, so the counts are not added.
        self.shown[question] = self.shown.get(question, Counter()) | here
        return self.known.get(question, here)


class Entangled(Exception):
    """How one request's cells are read could depend on another's."""


class OfStrangers(Proofs):
    """What several requests are read by at once. One's cells prove nothing of another's."""

    def in_whole_file(self, question: Question, here: Counter[str]) -> Counter[str]:
        if here.total():
            raise Entangled
        return here


def further_evidence(known: Evidence, shown: Iterable[Evidence]) -> Evidence | None:
    """Add up what partitions have shown. None if each was already read by all of those facts."""
    total: dict[Question, Counter[str]] = {}
    read_by = set()
    for of_partition in shown:
        for question, counts in of_partition.items():
            if counts:
                total.setdefault(question, Counter()).update(counts)
                read_by.add((question, frozenset(known.get(question, counts))))
    is_settled = all(facts == set(total[question]) for question, facts in read_by)
    return None if is_settled else total
