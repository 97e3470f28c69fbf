"""Everything that is wrong with the data, collected so that one run reports it all."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from molcore import MolError

COLUMNS = ["file", "line", "column", "value", "problem", "remedy"]
SHOWN = 8


@dataclass(frozen=True)
class Problem:
    """One kind of fault in one column of one file, with every line that has it.

    A fault is `skippable` if leaving out its rows is a sound answer. A misread file is not.
    """

    file: str
    fault: str
    remedy: str
    column: str | None = None
    lines: Sequence[int] = ()
    values: Sequence[str] = ()
    skippable: bool = False
    unit: str = "line"

    def __str__(self) -> str:
        values = [_short(value) for value in self.values[:SHOWN]] or [""] * SHOWN
        place = [self.file]
        if len(self.lines) == 1:
            place.append(f"{self.unit} {self.lines[0]}")
        if self.column is not None:
            place.append(f"column {self.column!r}")
        if len(self.lines) <= 1:
            value = f" ({values[0]})" if values[0] else ""
            return f"{', '.join(place)}: {self.fault}{value}.\n  {self.remedy}"
        rows = [
            f"    {self.unit} {line}" + (f": {value}" if value else "")
            for line, value in zip(self.lines, values, strict=False)
        ]
        if len(self.lines) > SHOWN:
            rows.append(f"    and {len(self.lines) - SHOWN:,} more")
        head = f"{', '.join(place)}: {self.fault}, on {len(self.lines):,} {self.unit}s."
        return "\n".join([head, *rows, f"  {self.remedy}"])


def problem_table(problems: Sequence[Problem]) -> pd.DataFrame:
    """A row for each line of each problem."""
    rows: list[tuple[Any, ...]] = []
    for p in problems:
        lines: Sequence[int | None] = p.lines or [None]
        values: Sequence[str | None] = p.values or [None] * len(lines)
        rows += [
            (p.file, n, p.column, v, p.fault, p.remedy) for n, v in zip(lines, values, strict=True)
        ]
    return pd.DataFrame(rows, columns=COLUMNS, dtype=object)


class DataError(MolError):
    """The data does not fit the spec. `table()` lists every problem."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(list(problems))
        self.problems = list(problems)

    def table(self) -> pd.DataFrame:
        """The columns are file, line, column, value, problem and remedy."""
        return problem_table(self.problems)

    def __str__(self) -> str:
        count = sum(max(1, len(problem.lines)) for problem in self.problems)
        head = f"The data has {count:,} problem{'s' * (count > 1)}."
        return "\n\n".join([head, *map(str, self.problems)])


def _short(value: str) -> str:
    return repr(value if len(value) <= 60 else value[:57] + "...")
