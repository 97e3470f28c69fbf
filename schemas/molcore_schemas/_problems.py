"""What can be wrong with the data: each code's meaning, and the problems that one run collects.

The meanings hold no value of a case, so they are what reports and logs show. docs/codes.md lists
them for users.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import PurePath
from typing import NamedTuple, Protocol

import pandas as pd

from molcore import MolError
from molcore.errors import Notice, without_secrets
from molcore_schemas._fields import yaml_text

# Reading stops.
ERRORS = {
    "unreadable-file": "the file cannot be found or read",
    "encoding": "the file is not in the encoding that `read.encoding` names",
    "query-failed": "the database refused the query",
    "ambiguous-sheet": "it is not clear which sheet, or which list of records, is meant",
    "missing-column": "the column is missing",
    "repeated-column": "the header has the column more than once",
    "too-few-grades": "no case is graded, or all have one grade, so no model can be trained yet",
    "too-large": "a limit is exceeded",
    "file-names": "the names of the files do not show which belong together",
    "number-format": "the decimal mark or the thousands separator is in doubt",
    "date-order": "it is not clear whether the day or the month comes first",
    "century": "the century of a two-digit year is in doubt",
    "unclear-period": "numbers such as 202305 or 10.2023 could be months, weeks or plain numbers",
    "time-format": "a number could be a time of day in several ways",
    "repeated-key": "a lookup has the key more than once, with other values",
    "ambiguous-id": "the id could be that of several cases",
    "no-rows": "no usable row is left",
    "contradictory-grades": "the grades of a case and of its findings contradict each other",
    "grade-without-features": "a view has a grade, but none of its features",
    "grades-renumbered": "the grades do not sort as the scale does, so scikit-learn would mix them",
    "picture-missing": "a picture cannot be read",
    "picture-damaged": "a picture is damaged, or is no picture",
    "picture-pages": "a picture has several pages or frames",
    "picture-too-large": "a picture has too many pixels",
    "missing-extra": "an optional part of maxordinal is not installed",
    "unusable-encoder": "the pretrained encoder cannot be loaded, or cannot embed the column",
    "unusable-device": "a pretrained encoder cannot run on the chosen device, or in that precision",
    "encoder-changed": "the folder of a pretrained encoder has changed since training",
    "unknown-pieces": "the column cannot be cut in this way",
    "no-history": "a forecast needs the key `history`",
    "not-partitioned": "the method, or a key of the spec, cannot be used with `--dask`",
    "no-pieces": "the model, or the spec, cuts no column into such pieces",
    "not-storable": "the model would grade otherwise once stored, so it is not registered",
    "untrusted-type": "the stored model holds a type that no installed plugin declares",
    "unloadable-model": "this machine cannot load the stored model, whose files may be sound",
    "invalid-spec": "the spec has a key or a value that cannot be used",
    "invalid-value": "a column of `Cases` holds values that its type cannot take",
    "invalid-schedule": "Prefect cannot read the cron expression, or it never fires",
    "model-mismatch": "the model was trained with another scale, other views or other features",
    "incomparable": "the specs differ in their cases, grades or splits, so no comparison is fair",
    "no-points": "the model is not a points table",
    "output-exists": "the output would replace a file that `mol` did not write, or an edited one",
    "output-format": "an output's name says a format in which it cannot be written",
    "token-needed": "a server beyond loopback has no token",
    "needs-confirmation": "the grading page must ask the grader before it saves this answer",
    "invalid-input": "the input cannot be used",
}

# Reading stops, unless `invalid_rows: skip` leaves out the cases of these rows.
FAULTY_ROWS = {
    "damaged-row": "the row has too few or too many fields, or the line is not valid JSON",
    "not-data": "the row holds units or totals",
    "spreadsheet-error": "the cell holds a spreadsheet's error, or a formula with no value",
    "bad-value": "the cell holds no value of its column's type",
    "bad-picture": "the picture is missing or cannot be used",
    "not-allowed": "the value is outside `min`, `max` or `values`",
    "off-scale": "the grade is not on the scale",
    "empty-id": "the case id is empty",
    "repeated-id": "the table of cases has the id more than once",
    "unknown-case": "the finding has no case",
    "group-conflict": "the case is in no group, or in several",
    "grade-conflict": "the grades that a case is given contradict each other",
    "finding-above-case": "the finding is graded above its case",
    "case-above-findings": "the case is graded above all of its findings",
    "empty-finding": "the row has a finding's grade, but none of its features",
    "presence-conflict": "it is not clear whether the row is a finding",
    "undated": "the case has no value by which `split` or `history` could place it",
    "no-thing": "the column `history.of` names no thing for the case, or several",
}

# Evidence that the result would be wrong. It is refused, unless `accept` says that it is meant.
ACCEPTABLE = {
    "unit-change": "the numbers seem to be in another unit or currency",
    "category-replaced": "common categories have vanished, and others stand in their place",
    "new-category": "a category was not seen in training",
    "out-of-range": "a number lies far outside those of training",
    "unfamiliar-text": "a text has hardly a word that training had",
    "untrained-view": "a case has a finding of a view that training had none of",
    "stuck-value": "one value repeats as it never did in training",
    "misfit-values": "the column's values no longer fit the rest of their rows",
    "many-pieces": "a text or picture has far more pieces than any in training",
    "codes-reversed": "a column of one file goes the other way with the grades",
    "missing-marker": "a number such as -1 or 999 seems to stand for no value",
    "column-empty": "the share of empty cells has jumped",
    "times-gone": "dates that had a time of day no longer have one",
    "time-zone": "times in UTC cannot be brought to the clock of the others",
    "spec-changed": "the spec has changed how the column is read since the model was trained",
    "shared-name": "another spec with this name reads other records",
    "other-records": "the experts' answers were given about other records with the same ids",
    "unread-answers": "a file beside the spec has answers about these records, and is not read",
    "seen-cases": "the cases to score a model on are those that it was trained on",
    "hindsight": "the model has learned from cases of the day that it forecasts, or later",
    "poor-model": "the model is clearly worse than the base rates, or than the one it came from",
    "grade-change": "the grades of one file seem to be reversed, or coded otherwise",
    "label-leak": "the feature is the grade in other words",
    "spelling-conflict": "two spellings of a category go with different grades",
    "repeated-rows": "rows repeat earlier ones",
    "restarted-ids": "the ids seem to start again in a later file",
    "rounded-ids": "a spreadsheet seems to have rounded the ids",
    "id-spelling": "ids differ only in letter case, and may be different ids",
    "missing-findings": "no case of a file or period has a finding of a view common elsewhere",
    "unmatched-keys": "a lookup has hardly any of the keys that are looked up in it",
    "unclaimed-rows": "no view takes some rows of a table of findings",
    "lost-findings": "skipped findings cannot be traced to their cases",
    "empty-presence": "an empty cell stands where absence has its own mark",
}

# The result is right all the same.
WARNINGS = {
    "rows-skipped": "`invalid_rows: skip` has left out faulty rows and their cases",
    "grade-withheld": "marked cases get no grade, as it could be too low",
    "sampled": "a sample stands in for all cases, as `model.sample` asks or as `--dask` needs",
    "no-holdout": "no holdout case is graded, so a second model is scored",
    "no-rivals": "the training cases are gone, so the report has no flat model",
    "unshared-cases": "only the cases that all specs can grade are tested",
    "no-ids": "with no `case` column, the holdout stays fair only if rows are appended",
    "too-few-to-promise": "a decision has too few cases, and takes its safest setting",
    "pooled-values": "rare values of `flag.within` share one promise",
    "tied-risks": "fewer cases are flagged than `share` allows, as their risks are equal",
    "promise-broken": "a promise did not hold on the test cases",
    "grade-rarely-given": "the model almost never gives a grade that the records have",
    "uneven-groups": "one group holds most of the error",
    "many-unusual": "many test cases are unlike those of training",
    "idle-view": "a view almost never sets the grade, so its findings' grades are weak",
    "rows-left-out": "`where` or `repeats` leaves out rows",
    "absent-key": "a lookup has no row for the key, so the columns that it adds are empty",
    "no-finding": "graded cases have no finding, so they are not trained on or scored",
    "constant-column": "a column never varied in training, so the model ignores it",
    "unused-key": "a key of `files`, `where` or `map` matches nothing",
    "undeclared-type": "a column that is read as categories looks like text or tags",
    "groups-across-split": "groups have cases on both sides of `split`, and keep to one",
    "long-history": "findings far back in a history count only through their grades and means",
    "row-numbers": "blank rows are not counted in the numbers of the cases",
    "no-answers": "a worksheet or a file of answers is empty, or does not exist yet",
    "corrected-grades": "experts have corrected grades on record",
    "disputed-answers": "answers that contradict each other are not used until they are settled",
    "stray-answers": "answers are not used, as the data no longer has their cases",
    "lost-pieces": "marks, or answers about pieces, are set aside, as their content has changed",
}

MEANINGS = ERRORS | FAULTY_ROWS | ACCEPTABLE | WARNINGS


COLUMNS = ["file", "line", "column", "value", "problem", "remedy", "code"]
SHOWN = 8
"""A message lists this many lines."""
_MOST_CAUSES = 50
_LONGEST_VALUE = 60


class Spot(NamedTuple):
    """Where a row is: its own file, its line there, and its place in a list such as flaws[2]."""

    file: str
    line: int
    within: str = ""


@dataclass(frozen=True)
class Problem:
    """One kind of fault in one column of one file, with every line that has it.

    `fault` and `remedy` may quote cells, as `shareable` is made from the code alone. There is
    a spot for each of the lines where the table joins several files, or was listed in records.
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
    spots: Sequence[Spot] = ()

    def __post_init__(self) -> None:
        for field in ("file", "fault", "remedy"):
            object.__setattr__(self, field, without_secrets(getattr(self, field)))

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
        place = replace(self, file=PurePath(self.file).name, lines=()).place
        meaning = MEANINGS.get(self.code, "it has a problem")
        return f"{place}: {meaning}{self._how_often}. [{self.code}]"

    @property
    def notice(self) -> Notice:
        """The problem as a warning."""
        return Notice(str(self), self.code, self.shareable)

    @property
    def place(self) -> str:
        """The file, the line if there is only one, and the column."""
        parts = [self.file]
        if len(self.lines) == 1:
            is_elsewhere = self.spots and self.spots[0].file != self.file
            parts = [self._where(0)] if is_elsewhere else [self.file, self._where(0)]
        if self.column is not None:
            parts.append(f"column {self.column!r}")
        return ", ".join(parts)

    def __str__(self) -> str:
        detail = self._how_often
        if not detail and self.values:
            detail = f" ({_short(self.values[0])})"
        lines = [f"{self.place}: {self.fault}{detail}. [{self.code}]"]
        if len(self.lines) > 1:
            lines += [f"    {example}" for example in self._examples()]
        if self.advice:
            lines.append(f"  {self.advice}")
        return "\n".join(lines)

    def brief(self) -> str:
        """The message with only its first line of evidence."""
        fault = self.fault
        if len(self.lines) > 1:
            fault += f", as on {len(self.lines) - 1:,} more {self.unit}s"
        return str(replace(self, fault=fault, lines=self.lines[:1]))

    def spot(self, at: int) -> Spot:
        """Where the one at this position among its lines is."""
        return self.spots[at] if self.spots else Spot(self.file, self.lines[at])

    def _where(self, at: int) -> str:
        """The same in words, with the file only if it is one of several."""
        file, line, within = self.spot(at)
        parts = [f"{self.unit} {line}", within]
        if file != self.file:
            is_the_file = self.unit == "record" and line == 1
            parts = [without_secrets(file), *parts[is_the_file:]]
        return ", ".join(filter(None, parts))

    @property
    def _how_often(self) -> str:
        if len(self.lines) < 2:
            return ""
        if self.spots:
            return f", in {len(self.lines):,} places"
        return f", on {len(self.lines):,} {self.unit}s"

    def _examples(self) -> list[str]:
        """The first lines; or, where a few values fill many lines, each of those values once."""
        n_unshown = len(self.lines) - SHOWN
        counts = Counter(self.values)
        if n_unshown > 0 and 0 < len(counts) <= SHOWN:
            examples = []
            for value, count in counts.items():
                others = f", and {count - 1:,} more" if count > 1 else ""
                examples.append(f"{self._where(self.values.index(value))}: {_short(value)}{others}")
            return examples
        examples = [self._where(at) for at in range(min(len(self.lines), SHOWN))]
        if self.values:
            pairs = zip(examples, self.values, strict=False)
            examples = [f"{place}: {_short(value)}" for place, value in pairs]
        if n_unshown > 0:
            examples.append(f"and {n_unshown:,} more")
        return examples


def problem_table(problems: Sequence[Problem]) -> pd.DataFrame:
    """A row for each line of each problem."""
    rows = []
    for problem in problems:
        spots: list[tuple[str, int | None, str]] = [(problem.file, None, "")]
        if problem.lines:
            spots = list(map(problem.spot, range(len(problem.lines))))
        values: Sequence[str | None] = problem.values or [None] * len(spots)
        words = [problem.fault, problem.advice, problem.code]
        for (file, line, within), value in zip(spots, values, strict=True):
            column = ".".join(filter(None, [within, problem.column])) or None
            rows.append([file, line, column, value and without_secrets(value), *words])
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
        return _summary(_by_cause(self.problems), between="\n\n")

    @property
    def shareable(self) -> str:
        causes = dict.fromkeys(problem.shareable for problem in self.problems)
        return _summary(list(causes), between="\n")


class _Accepting(Protocol):
    def accepts(self, code: str, column: str | None = None) -> bool: ...


def unaccepted(spec: _Accepting, problems: Iterable[Problem]) -> list[Problem]:
    """The problems that the spec's `accept` does not list."""
    return [problem for problem in problems if not spec.accepts(problem.code, problem.column)]


def refuse(spec: _Accepting, problems: Iterable[Problem]) -> None:
    """Raise a `DataError` with the problems that the spec does not accept, if there are any."""
    found = unaccepted(spec, problems)
    if found:
        raise DataError(found)


def failure(code: str, file: str, fault: str, remedy: str) -> DataError:
    """The error for one problem with a whole file."""
    return DataError([Problem(file, fault, remedy, code=code)])


def _summary(causes: list[str], between: str) -> str:
    noun = "problems" if len(causes) > 1 else "problem"
    parts = [f"The data has {len(causes):,} {noun}.", *causes[:_MOST_CAUSES]]
    if len(causes) > _MOST_CAUSES:
        parts.append(f"And {len(causes) - _MOST_CAUSES:,} more.")
    return between.join(parts)


def _by_cause(problems: Sequence[Problem]) -> list[str]:
    """A message for each cause. One that several files share is told of the first."""
    alike: dict[tuple[str, str | None, str], list[Problem]] = {}
    for problem in problems:
        alike.setdefault((problem.code, problem.column, problem.fault), []).append(problem)
    messages = []
    for first, *others in alike.values():
        message = str(first)
        places = [_file_and_lines(other) for other in others if other != first]
        if places:
            message += f"\n  The same in {', '.join(places)}."
        messages.append(message)
    return messages


def _file_and_lines(problem: Problem) -> str:
    if not problem.lines:
        return problem.file
    n_more = len(problem.lines) - 1
    more = f" and {n_more:,} more" if n_more else ""
    return f"{problem.file} ({problem.unit} {problem.lines[0]}{more})"


def _short(value: str) -> str:
    value = without_secrets(value)
    return repr(value if len(value) <= _LONGEST_VALUE else value[: _LONGEST_VALUE - 3] + "...")
