"""A finding's context in words, such as "gap is lower than in the other beats of this strip"."""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field

from molcore._encoding.aspects import ContextColumn, Measure
from molcore.columns import EncodedColumn

ID_WORDS = {"id", "key", "no", "nr", "number", "name", "code", "ref"}
"""In the name of the column that identifies a case, they do not say what a case is."""
COMPARATIVES = {
    "own": ("lower", "higher"),
    "days": ("earlier", "later"),
    "grade": ("milder", "worse"),
}
ADJECTIVES = {"own": ("low", "high"), "days": ("early", "late"), "grade": ("mild", "severe")}
"""For the units that have an order, the words for less and for more."""


@dataclass(frozen=True)
class Wording:
    """Puts the context of one view's findings into clauses.

    Attributes
    ----------
    findings : what several of those findings are called, such as "beats".
    whole : what they lie in, such as "this strip".
    names : what to call the figures of a history.
    grades : those of them that are grades, of which a severe one may be a low number.
    """

    view: str
    findings: str
    whole: str
    names: Mapping[Hashable, str] = field(default_factory=dict)
    grades: Collection[Hashable] = ()

    def clause(self, column: ContextColumn, is_high: bool) -> str:
        """What it means that a finding has much, or little, of this column of context."""
        if column.view == self.view:
            others = f"the other {self.findings} of {self.whole}"
        else:
            others = f"the {column.view} findings of {self.whole}"
        source = column.source
        if column.measure is Measure.COUNT:
            return self._count(column.view, is_high)
        if column.measure is Measure.DISTANCE:
            subject = "it" if source is None else f"its {self._name(source)}"
            return f"{subject} {'stands out from' if is_high else 'is much like'} {others}"
        assert source is not None, "the other measures are of one column"
        if column.measure is Measure.TAG:
            return f"{_named(source, self.view)} is among {others}"
        name = self._name(source)
        unit = "grade" if source.column in self.grades else source.unit
        if column.measure is Measure.DIFFERENCE and self.has_order(column):
            return f"{name} is {COMPARATIVES[unit][is_high]} than in {others}"
        if column.measure is Measure.DIFFERENCE:
            return f"its {name} differs from that of {others}"
        if not self.has_order(column):
            return f"the {name} of {others} is taken into account"
        return f"{name} is {ADJECTIVES[unit][is_high]} in {others}"

    @staticmethod
    def has_order(column: ContextColumn) -> bool:
        """Whether there is a more and a less of it, as there is not of a season or an embedding."""
        is_of_all_columns = column.measure in (Measure.COUNT, Measure.DISTANCE)
        return is_of_all_columns or (column.source is not None and column.source.unit in ADJECTIVES)

    def _name(self, source: EncodedColumn) -> Hashable:
        return self.names.get(source.column, source.column)

    def _count(self, view: str, is_high: bool) -> str:
        counted = f"other {self.findings}" if view == self.view else f"{view} findings"
        return f"{self.whole} has {'more' if is_high else 'fewer'} {counted} than usual"


def _named(source: EncodedColumn, view: str) -> str:
    """A category, tag or word. Its column goes without saying if the view is named for it."""
    if source.unit == "word":
        return f"a {source.column} with {source.value!r}"
    return repr(source.value) if source.column == view else f"{source.column} {source.value!r}"


def case_noun(id_column: Hashable) -> str:
    """What a case is called, if the column of its id says so in one word, as `strip_id` does."""
    words = re.findall(r"[^\W\d_]+", str(id_column or "").lower())
    telling = [word for word in words if word not in ID_WORDS]
    if len(telling) != 1 or telling[0].endswith("id"):
        return "case"
    return telling[0]
