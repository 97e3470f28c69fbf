"""What a points table, and the decisions that follow from it, give for each total."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import pandas as pd

from molcore import Assessment
from molcore.decisions import Decision, decisions_of
from molcore_flows._report.sheet_words import either

Row = dict[Any, Any]


class Table(NamedTuple):
    """Texts to print. The first cell of a row is a run of totals."""

    headings: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class Totals:
    """A model's output for every total that could occur.

    Attributes
    ----------
    points : the totals, rising.
    result : a row for each, with the decisions that follow from the total alone.
    decisions : those decisions. Under `within`, the flag is that of a rare or new value.
    off_paper : the decisions that read more of a case than its total.
    flag : the model's own flag, if it has one.
    """

    points: list[int]
    result: Assessment
    decisions: list[Decision]
    off_paper: list[Decision]
    flag: Any

    @classmethod
    def of(cls, model: Any) -> Totals:
        table = model.totals()
        ranks = pd.Index(model.classes_).get_indexer(table["grade"])
        result = Assessment(None, model.classes_, ranks, table.iloc[:, 2:].to_numpy(), {})  # type: ignore[arg-type]
        flag: Any = None
        decisions, off_paper = [], []
        for decision in decisions_of(model):
            if decision.key == "flag":
                flag = decision
                decisions.append(flag.at_threshold(flag.threshold_of_unnamed))
            elif decision.by_chances or decision.sets_grades:
                decisions.append(decision)
            else:
                off_paper.append(decision)
        for decision in decisions:
            result = decision.apply(result)
        return cls(table["points"].tolist(), result, decisions, off_paper, flag)

    def grades(self) -> list[Row]:
        """`points`, `grade` and `p_<grade>`, as JSON values."""
        scale = self.result.scale
        chances = pd.DataFrame(self.result.proba, columns=[f"p_{each}" for each in scale.tolist()])
        table = pd.DataFrame({"points": self.points, "grade": scale[self.result.ranks]})
        return table.join(chances).to_dict("records")

    def decided(self) -> list[Row]:
        """`points` and the decisions' columns, as JSON values.

        A flag that also depends on the case's value of `within` is None.
        """
        table = pd.DataFrame({"points": self.points, **self.result.decisions}).astype(object)
        for threshold in self._named_thresholds.values():
            table.loc[self._flags(threshold) != table["flag"], "flag"] = None
        return table.where(table.notna(), None).to_dict("records")

    def actions(self) -> Table:
        """The grade and the decisions, without those that change with every total."""
        columns = {"Grade": [str(row["grade"]) for row in self.grades()]}
        for name, cells in self._decision_cells(of_numbers=False).items():
            columns[_HEADINGS.get(name, name)] = cells
        return self._in_runs(columns)

    def chances(self) -> Table:
        """The chance of each grade, and the decisions that are numbers."""
        columns = {
            str(grade): [f"{chance:.1%}" for chance in chances]
            for grade, chances in zip(self.result.scale, self.result.proba.T, strict=True)
        }
        for name, cells in self._decision_cells(of_numbers=True).items():
            columns[_HEADINGS.get(name, name)] = cells
        return self._in_runs(columns)

    def flag_rules(self) -> list[str]:
        """Sentences that say which totals are flagged."""
        if self.flag is None:
            return []
        of_others = self._when_flagged(self.flag.threshold_of_unnamed)
        values_by_rule = defaultdict(list)
        for value, threshold in sorted(self._named_thresholds.items(), key=lambda item: item[1]):
            values_by_rule[self._when_flagged(threshold)].append(value)
        values_by_rule.pop(of_others, None)
        column = self.flag.within
        if not values_by_rule:
            return [f"Flag a case {of_others}."]
        rules = [
            f"Where {column} is {either(sorted(values))}, flag a case {when}."
            for when, values in values_by_rule.items()
        ]
        return [
            *rules,
            f"Where {column} is anything else, flag a case {of_others}.",
            f"A case with several values of {column} is flagged if any of them says so.",
        ]

    @property
    def _named_thresholds(self) -> dict[str, float]:
        return self.flag.named_thresholds if self.flag else {}

    def _flags(self, threshold: float) -> list[bool]:
        flags = self.flag.at_threshold(threshold).apply(self.result).decisions["flag"]
        return [bool(flag) for flag in flags]

    def _when_flagged(self, threshold: float) -> str:
        flags = self._flags(threshold)
        if all(flags):
            return "whatever its total"
        if not any(flags):
            return "at no total"
        return f"if its highest total is {self.points[flags.index(True)]} or more"

    def _decision_cells(self, of_numbers: bool) -> dict[str, list[str]]:
        rows = self.decided()
        return {
            name: [self._cell(row[name], name, holds) for row in rows]
            for decision in self.decisions
            for name, holds, _ in decision.columns
            if of_numbers == (holds in ("probability", "number"))
        }

    def _cell(self, value: Any, name: str, holds: str) -> str:
        if value is None:
            return f"by {self.flag.within}" if name == "flag" else ""
        if holds == "boolean":
            return "yes" if value else "no"
        return f"{value:.1%}" if holds == "probability" else str(value)

    def _in_runs(self, columns: dict[str, list[str]]) -> Table:
        """Totals with the same cells share a row."""
        by_total = zip(self.points, zip(*columns.values(), strict=True), strict=True)
        rows = []
        for cells, run in groupby(by_total, key=lambda pair: pair[1]):
            points = [total for total, _ in run]
            rows.append([self._span(points[0], points[-1]), *cells])
        return Table(["Highest total", *columns], rows)

    def _span(self, first: int, last: int) -> str:
        if first == last:
            return str(first)
        if (first, last) == (self.points[0], self.points[-1]):
            return "any"
        if first == self.points[0]:
            return f"{last} or less"
        return f"{first} or more" if last == self.points[-1] else f"{first} to {last}"


_HEADINGS = {"flag": "Flag", "risk": "Risk", "low": "Likely from", "high": "Likely up to"}
