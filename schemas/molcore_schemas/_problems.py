"""Everything that is wrong with the data, collected so that one run reports it all."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from molcore import MolError

COLUMNS = ["file", "line", "column", "value", "problem", "remedy"]
SHOWN = 8
_MOST_CAUSES = 50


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
        head = f"{', '.join(place)}: {self.fault}, on {len(self.lines):,} {self.unit}s."
        return "\n".join([head, *self._examples(values), f"  {self.remedy}"])

    def brief(self) -> str:
        """The message with only its first line of evidence."""
        more = f", as on {len(self.lines) - 1:,} more {self.unit}s" * (len(self.lines) > 1)
        return str(replace(self, fault=self.fault + more, lines=self.lines[:1]))

    def _examples(self, shown: list[str]) -> list[str]:
        """The first lines; or, where a few values fill many lines, each of those values once."""
        counts = Counter(self.values)
        if len(self.lines) > SHOWN >= len(counts) > 0:
            first = dict(zip(self.values[::-1], self.lines[::-1], strict=True))
            return [
                f"    {self.unit} {first[value]}: {_short(value)}"
                + f", and {n - 1:,} more" * (n > 1)
                for value, n in counts.items()
            ]
        rows = [
            f"    {self.unit} {line}" + (f": {value}" if value else "")
            for line, value in zip(self.lines, shown, strict=False)
        ]
        return rows + [f"    and {len(self.lines) - SHOWN:,} more"] * (len(self.lines) > SHOWN)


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

    def __init__(self, problems: Sequence[Problem], warnings: Sequence[Problem] = ()) -> None:
        super().__init__(list(problems))
        self.problems, self.warnings = list(problems), list(warnings)

    def table(self) -> pd.DataFrame:
        """The columns are file, line, column, value, problem and remedy."""
        return problem_table(self.problems)

    def __str__(self) -> str:
        causes = _by_cause(self.problems)
        head = f"The data has {len(causes):,} problem{'s' * (len(causes) > 1)}."
        warnings = [f"Warning: {warning}" for warning in self.warnings[:_MOST_CAUSES]]
        more = [f"And {len(causes) - _MOST_CAUSES:,} more."] * (len(causes) > _MOST_CAUSES)
        return "\n\n".join([head, *causes[:_MOST_CAUSES], *more, *warnings])


def _by_cause(problems: Sequence[Problem]) -> list[str]:
    """A message for each cause. One that several files share is told of the first."""
    alike: dict[tuple[Any, ...], list[Problem]] = {}
    for p in problems:
        alike.setdefault((p.column, p.fault, p.remedy.replace(p.file, "")), []).append(p)
    messages = []
    for first, *others in alike.values():
        places = [f"{p.file} ({_where(p)})" if p.lines else p.file for p in others if p != first]
        messages.append(str(first) + f"\n  The same in {', '.join(places)}." * bool(places))
    return messages


def _where(problem: Problem) -> str:
    more = len(problem.lines) - 1
    return f"{problem.unit} {problem.lines[0]}" + f" and {more:,} more" * bool(more)


def _short(value: str) -> str:
    return repr(value if len(value) <= 60 else value[:57] + "...")
