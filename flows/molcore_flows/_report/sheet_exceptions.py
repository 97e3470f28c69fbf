"""Says in sentences which cases the total of a points table does not settle."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from molcore_flows._grading.checks import is_accepted
from molcore_flows._report.sheet_totals import Totals
from molcore_flows._report.sheet_words import either, joined
from molcore_schemas import Spec

_STRANGE_VALUES = {
    "category": ("new-category", "a value that training never had in {}"),
    "tags": ("new-category", "an item that training never had in {}"),
    "number": ("out-of-range", "a number far outside the usual range in {}"),
    "text": ("unfamiliar-text", "no familiar word in {}"),
}
"""By a column's type: the code of the doubt that it can raise, and that doubt in words."""


@dataclass(frozen=True)
class Exceptions:
    """Where `mol predict` does more than look up a total."""

    model: Any
    spec: Spec
    totals: Totals

    def sentences(self) -> Iterator[str]:
        if not self.spec.history:  # under which every case has its track record
            yield self._without_findings()
        yield "Correct a faulty cell, such as a word where a number belongs, before you grade."
        if signs := list(self._signs_of_doubt()):
            yield from (f"A case is in doubt if {sign}." for sign in signs)
            action = " Flag it, whatever its total." if self.totals.flag else ""
            yield (
                "The grade of a case in doubt could be too mild, and `mol predict` may give it "
                f"none.{action}"
            )
        yield from self._off_paper()

    def _without_findings(self) -> str:
        if self.spec.no_findings == "lowest":
            return f"A case with no finding has no total, and gets the grade {self.spec.scale[0]}."
        return "A case with no finding has no total and no grade. It is not known to be mild."

    def _signs_of_doubt(self) -> Iterator[str]:
        if columns := self._columns("column-empty", self._must_be_filled):
            yield f"a finding has an empty cell in {columns}"
        for kind, (code, words) in _STRANGE_VALUES.items():
            if columns := self._columns(code, partial(self._is_watched, kind)):
                yield f"a finding has {words.format(columns)}"
        needed = [
            view
            for view in self.model.always_present_
            if view in self.spec.views and not is_accepted(self.spec, f"column-empty:{view}")
        ]
        if needed and len(self.spec.model_views) > 1:
            yield f"it lacks a finding of {joined(needed, 'or')}"

    def _must_be_filled(self, view: str, column: str) -> bool:
        """Where a view has one column, an empty cell only means that there is no finding."""
        declared = self.spec.model_views[view]
        is_the_finding = declared.features == [column] and not declared.present
        return column in self.model.encoders_[view].always_filled and not is_the_finding

    def _is_watched(self, kind: str, view: str, column: str) -> bool:
        encoder = self.model.encoders_[view]
        return bool(encoder.types[column].name == kind and column in encoder.predictable)

    def _columns(self, code: str, can_raise: Callable[[str, str], bool]) -> str:
        """The columns that can raise a doubt which the spec does not accept, in words.

        Their views are named where only some of a column's views can.
        """
        by_column: dict[str, dict[str, bool]] = defaultdict(dict)
        for view, encoder in self.model.encoders_.items():
            for column, kind in encoder.types.items():
                if kind.name != "history" and not self.spec.accepts(code, column):
                    by_column[column][view] = can_raise(view, column)
        names = []
        for column, by_view in by_column.items():
            views = [view for view, can in by_view.items() if can]
            if views:
                names.append(column if all(by_view.values()) else f"{column} (of {joined(views)})")
        return joined(names, "or") if names else ""

    def _off_paper(self) -> Iterator[str]:
        flag, off_paper = self.totals.flag, self.totals.off_paper
        if flag and (flag.guard_ or any(decision.key == "unusual" for decision in off_paper)):
            yield (
                "`mol predict` also flags the few cases that are unlike those of training, which "
                "this sheet cannot tell."
            )
        if flag and len(flag.named_thresholds) < len(flag.thresholds_ or ()):
            yield (
                f"Some values of {flag.within} may not be named here. For a value that is not "
                "named, this sheet may flag a case that `mol predict` does not."
            )
        if columns := [column.name for decision in off_paper for column in decision.columns]:
            yield f"Only `mol predict` gives {either(columns, 'and')}, which a total cannot tell."
