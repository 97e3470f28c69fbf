"""A points table as a sheet that is enough to act on. Pages, text and spreadsheets all show it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import pandas as pd

from molcore import MolError
from molcore.columns import Convention
from molcore_flows._report.rendering import render
from molcore_flows._report.sheet_exceptions import Exceptions
from molcore_flows._report.sheet_history import HistoryReading
from molcore_flows._report.sheet_totals import Row, Table, Totals
from molcore_flows._report.sheet_words import Reading, finding_of
from molcore_schemas import Spec
from molcore_schemas.internal import plain_names

MOST_ROWS_IN_ONE_PIECE = 12


@dataclass(frozen=True)
class Sheet:
    """All that a person needs in order to give a case what the model gives it.

    Attributes
    ----------
    spec : how records are read.
    conventions : how training's files wrote each column.
    is_in_use : False for a table that was tested, where a refit of it is the one that grades.
    """

    model: Any
    spec: Spec
    conventions: Mapping[str, Convention]
    version: int | None = None
    is_in_use: bool = True

    adding: ClassVar = (
        "Start each finding at 0. Add the points of every line that it passes, once for each line, "
        "even if several lines test one column. A value that no line names adds nothing. An empty "
        "cell passes only a line that says so."
    )
    highest: ClassVar = "Take the highest total among the case's findings, and look it up."

    def __post_init__(self) -> None:
        if not self.model.capabilities.points:
            raise MolError(
                "This model is not a points table. Train one with `model: {method: points}` in the "
                "spec, and name its version with --model or promote it.",
                code="no-points",
            )

    @property
    def title(self) -> str:
        """It stands on every printed page."""
        version = f"version {self.version}" if self.version else "a model with no version"
        caution = "" if self.is_in_use else ": the table that was tested, NOT the one in use"
        return f"{self.spec.name}, {version}{caution}"

    @cached_property
    def lines(self) -> list[Row]:
        """Their `words` call the figures of a history by their plain names."""
        lines = list(self.model.table().to_dict("records"))
        for line in lines:
            if name := self._plain_names.get(line["column"]):
                line["words"] = name + line["words"].removeprefix(line["column"])
        return lines

    @cached_property
    def totals(self) -> Totals:
        return Totals.of(self.model)

    @cached_property
    def findings(self) -> dict[str, str]:
        """For each view, what counts as a finding."""
        spec = self._shown_spec
        return {view: finding_of(spec, view, self.conventions) for view in spec.model_views}

    @property
    def flag_meaning(self) -> list[str]:
        """What a flag stands for, if there is one."""
        if self.totals.flag is None:
            return []
        severe = self.spec.scale[self.totals.flag.rank_]
        worse = "" if severe == self.spec.scale[-1] else " or worse"
        return [
            f"Inspect a flagged case even if its grade is mild, as it may be {severe}{worse}. "
            "Its risk is the chance of that."
        ]

    @property
    def looking_up(self) -> list[str]:
        """What follows from the totals."""
        return [self.highest, *self.totals.flag_rules(), *self.flag_meaning]

    def chances_in_pieces(self) -> list[Table]:
        """A long table is cut in two, which stand side by side if there is room."""
        headings, rows = table = self.totals.chances()
        if len(rows) <= MOST_ROWS_IN_ONE_PIECE:
            return [table]
        half = (len(rows) + 1) // 2
        return [Table(headings, rows[:half]), Table(headings, rows[half:])]

    @cached_property
    def reading(self) -> list[str]:
        """What is done to the records before a line tests them."""
        named: dict[str, list[str]] = defaultdict(list)
        figures = []
        for line in self.lines:
            if self._kinds.get(line["column"]) == "history":
                figures.append(line["column"])
            elif line["test"] != "always":
                named[line["column"]] += line["value"] if line["test"] == "in" else []
        history = HistoryReading(self.spec, figures)
        for column in history.summed_up_columns():
            named.setdefault(column, [])
        flag = self.totals.flag
        if flag and flag.within:
            named[flag.within] += flag.named_thresholds
        encoders = self.model.encoders_.values()
        never_empty = [column for each in encoders for column in each.always_filled]
        needed = [column for column in never_empty if column in self.spec.feature_names]
        reading = Reading(self._shown_spec, self._kinds, self.conventions, dict(named), needed)
        return [*reading.sentences(), *history.sentences()]

    @cached_property
    def exceptions(self) -> list[str]:
        """The cases that the tables do not settle."""
        return list(Exceptions(self.model, self.spec, self.totals).sentences())

    def as_json(self) -> dict[str, Any]:
        return {
            "lines": self.lines,
            "totals": self.totals.grades(),
            "decisions": self.totals.decided(),
            "findings": self.findings,
            "notes": [self.adding, *self.looking_up, *self.reading, *self.exceptions],
        }

    def as_one_table(self) -> pd.DataFrame:
        """For a spreadsheet. The column `table` says which part a row belongs to."""
        values = self.as_json()
        lines = self.model.table().assign(words=[line["words"] for line in self.lines])
        lines["value"] = lines["value"].map(lambda v: "; ".join(v) if isinstance(v, list) else v)
        decided = pd.DataFrame(values["decisions"], dtype=object).drop(columns="points")
        parts = {
            "lines": lines,
            "totals": pd.DataFrame(values["totals"], dtype=object).join(decided),
            "findings": pd.DataFrame(self.findings.items(), columns=["view", "words"]),
            "notes": pd.DataFrame({"words": [self.title, *values["notes"]]}),
        }
        return pd.concat(parts, names=["table"]).reset_index("table")

    def as_page(self) -> str:
        """A page to print."""
        return render("points_page", points=self, spec=self.spec)

    @cached_property
    def _kinds(self) -> dict[Any, str]:
        encoders = self.model.encoders_.values()
        return {column: kind.name for each in encoders for column, kind in each.types.items()}

    @cached_property
    def _plain_names(self) -> dict[Any, str]:
        return plain_names(self.spec, self._kinds) if self.spec.history else {}

    @cached_property
    def _shown_spec(self) -> Spec:
        return self.spec.for_storage()
