"""A table on its way from text to types, with the problems found in it so far."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from molcore_schemas._checking.layout import Source
from molcore_schemas._problems import Problem
from molcore_schemas._reading.table import TextTable


@dataclass
class Parsed:
    """`faulty` marks the rows that have a problem."""

    source: Source
    table: TextTable
    frame: pd.DataFrame = field(default_factory=pd.DataFrame)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    faulty: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.faulty = np.zeros(len(self.table), dtype=bool)

    def report(
        self, rows: np.ndarray, column: str | None, fault: str, remedy: str, skippable: bool = True
    ) -> None:
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        if len(rows):
            self.problems.append(self.table.problem(rows, column, fault, remedy, skippable))
            self.faulty[rows] = True
