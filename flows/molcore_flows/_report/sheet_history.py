"""Says in sentences how a person works out the figures of a history that a points table tests."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from molcore_flows._report.sheet_words import joined
from molcore_schemas import Spec
from molcore_schemas.internal import CASES_AGO, GRADE_THEN, count_names, severity_names


@dataclass(frozen=True)
class HistoryReading:
    """`figures` are those that lines test, under their short names."""

    spec: Spec
    figures: list[str]

    def summed_up_columns(self) -> list[str]:
        """The columns of the records whose highest or average value is tested."""
        return [column for view in self.spec.earlier_views for column in self._summed_up(view)]

    def sentences(self) -> Iterator[str]:
        spec = self.spec
        if not spec.history:
            return
        yield (
            f"A case's earlier cases are those of the same {joined(spec.history.of)} with an "
            f"earlier {spec.history.at}."
        )
        if spec.shared and spec.earlier_views:
            yield (
                f"Take {joined(spec.shared)} from the case that you are grading, also for the "
                "findings of earlier cases."
            )
        if self.figures:
            yield (
                "Earlier grades count however old they are. Cases of one moment count as one, "
                "with their worst grade. A figure that no earlier case gives is empty, but the "
                "number of earlier grades is then 0."
            )
        if GRADE_THEN in self.figures and spec.use_finding_grades:
            yield "An earlier finding with no grade of its own has that of its case."
        elif GRADE_THEN in self.figures:
            yield "An earlier finding has the grade of its case."
        if CASES_AGO in self.figures:
            yield "The last of the earlier cases is 1 back."
        for view in spec.earlier_views:
            has_severity = self._tests_any(severity_names(view))
            if has_severity or self._tests_any(count_names(view)) or self._summed_up(view):
                yield (
                    f'For {view}, "last time" and "in earlier cases" take in only the cases that '
                    "step 2 lets you use."
                )
            if has_severity:
                places = joined(f"{rank} for {grade}" for rank, grade in enumerate(spec.scale))
                yield f"For its combined severity, add up a case's findings at {places}."

    def _summed_up(self, view: str) -> list[str]:
        features = self.spec.views[view].features
        return [name for name in features if self._tests_any(self.spec.summary_names(view, name))]

    def _tests_any(self, names: tuple[str, str]) -> bool:
        return any(name in self.figures for name in names)
