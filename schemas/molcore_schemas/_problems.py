"""Everything that is wrong with the data, collected so that one run reports it all."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import PurePath
from typing import Any, Protocol

import pandas as pd

from molcore import MolError
from molcore.errors import Notice
from molcore_schemas._codes import ACCEPTABLE, FAULTY_ROWS, MEANINGS
from molcore_schemas._text import yaml_text

COLUMNS = ["file", "line", "column", "value", "problem", "remedy", "code"]
SHOWN = 8
_MOST_CAUSES = 50


@dataclass(frozen=True)
class Problem:
    """One kind of fault in one column of one file, with every line that has it.

    `fault` and `remedy` may quote cells, as `shareable` is made from the code alone.
    """

    file: str
    fault: str
    remedy: str
    column: str | None = None
    lines: Sequence[int] = ()
    values: Sequence[str] = ()
    _: KW_ONLY
    code: str = "invalid-input"
    unit: str = "line"

    @property
    def skippable(self) -> bool:
        """Whether leaving out its rows is a sound answer. It is none to a misread file."""
        return self.code in FAULTY_ROWS

    @property
    def advice(self) -> str:
        """The remedy, and how to say that it is meant where that is possible."""
        if self.code not in ACCEPTABLE:
            return self.remedy
        entry = self.code if self.column is None else f"{self.code}:{self.column}"
        return f"{self.remedy} If it is meant, set accept: {yaml_text([entry])}.".lstrip()

    @property
    def shareable(self) -> str:
        """The message without any value, id, line or folder."""
        count = f", on {len(self.lines):,} {self.unit}s" * (len(self.lines) > 1)
        place = replace(self, file=PurePath(self.file).name, lines=())._place
        return f"{place}: {MEANINGS.get(self.code, 'it has a problem')}{count}. [{self.code}]"

    @property
    def notice(self) -> Notice:
        """The problem as a warning."""
        return Notice(str(self), self.code, self.shareable)

    def __str__(self) -> str:
        values = [_short(value) for value in self.values[:SHOWN]] or [""] * SHOWN
        if len(self.lines) > 1:
            head, examples = f", on {len(self.lines):,} {self.unit}s", self._examples(values)
        else:
            head, examples = f" ({values[0]})" if values[0] else "", []
        advice = [f"  {self.advice}"] if self.advice else []
        return "\n".join([f"{self._place}: {self.fault}{head}. [{self.code}]", *examples, *advice])

    def brief(self) -> str:
        """The message with only its first line of evidence."""
        more = f", as on {len(self.lines) - 1:,} more {self.unit}s" * (len(self.lines) > 1)
        return str(replace(self, fault=self.fault + more, lines=self.lines[:1]))

    @property
    def _place(self) -> str:
        line = [f"{self.unit} {self.lines[0]}"] if len(self.lines) == 1 else []
        column = [] if self.column is None else [f"column {self.column!r}"]
        return ", ".join([self.file, *line, *column])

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
        said = p.fault, p.advice, p.code
        rows += [(p.file, n, p.column, v, *said) for n, v in zip(lines, values, strict=True)]
    return pd.DataFrame(rows, columns=COLUMNS, dtype=object)


class DataError(MolError):
    """The data does not fit the spec. `table()` lists every problem, and `code` is the first's."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(list(problems), code=problems[0].code)
        self.problems = list(problems)

    def table(self) -> pd.DataFrame:
        """The columns are file, line, column, value, problem, remedy and code."""
        return problem_table(self.problems)

    def __str__(self) -> str:
        return _summary(_by_cause(self.problems), "\n\n")

    @property
    def shareable(self) -> str:
        return _summary(list(dict.fromkeys(p.shareable for p in self.problems)), "\n")


class _Accepting(Protocol):
    def accepts(self, code: str, column: str | None = None) -> bool: ...


def unaccepted(spec: _Accepting, problems: Iterable[Problem]) -> list[Problem]:
    """The problems that the spec's `accept` does not list."""
    return [problem for problem in problems if not spec.accepts(problem.code, problem.column)]


def refuse(spec: _Accepting, problems: Iterable[Problem]) -> None:
    """Raise a `DataError` with the problems that the spec does not accept, if there are any."""
    if found := unaccepted(spec, problems):
        raise DataError(found)


def failure(code: str, file: str, fault: str, remedy: str) -> DataError:
    """The error for one problem with a whole file."""
    return DataError([Problem(file, fault, remedy, code=code)])


def _summary(causes: list[str], between: str) -> str:
    head = f"The data has {len(causes):,} problem{'s' * (len(causes) > 1)}."
    more = [f"And {len(causes) - _MOST_CAUSES:,} more."] * (len(causes) > _MOST_CAUSES)
    return between.join([head, *causes[:_MOST_CAUSES], *more])


def _by_cause(problems: Sequence[Problem]) -> list[str]:
    """A message for each cause. One that several files share is told of the first."""
    alike: dict[tuple[Any, ...], list[Problem]] = {}
    for p in problems:
        alike.setdefault((p.code, p.column, p.fault), []).append(p)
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
