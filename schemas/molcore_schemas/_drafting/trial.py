"""Tries a draft on its tables, and answers what that shows with further settings."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from molcore import MolError
from molcore_schemas._checking.reader import load_records
from molcore_schemas._dataset import Dataset
from molcore_schemas._drafting.guesses import Guesses
from molcore_schemas._drafting.text import Mark, Setting
from molcore_schemas._holdout import sides
from molcore_schemas._paths import within
from molcore_schemas._problems import DataError, Problem
from molcore_schemas._spec.loading import parse_spec

_MOST_PROBLEMS = 10
_FEW_CASES = 0.1
"""Up to this share of the cases may contradict their findings by mistake."""
_MANY_WITHOUT_FINDINGS = 0.02
_ANSWERS = {
    "repeated-rows": Setting("repeats", "drop", "some rows come twice; read them once"),
    "restarted-ids": Setting(
        "ids",
        "per-file",
        "ids start again; or across-files, if a case's findings lie in several files",
    ),
    "case-above-findings": Setting(
        "use_finding_grades", "false", "some cases are graded above all of their findings"
    ),
    "finding-above-case": Setting(
        "grade", "", "some findings are graded above their case; correct those first"
    ),
    "lost-findings": Setting(
        "accept",
        ["lost-findings"],
        "a skipped finding could belong to any case, which would then be graded too low",
        Mark.FILL_IN,
    ),
}
_FAULTY_ROWS = {
    "damaged-row": "lines are damaged",
    "repeated-id": "rows repeat an id",
    "unknown-case": "findings have no case",
}


class Trial(NamedTuple):
    """What reading the tables by a draft has shown: a dataset, or else why there is none."""

    dataset: Dataset | None
    problems: list[Problem]
    error: str = ""

    @classmethod
    def of(cls, text: str, folder: Path) -> Trial:
        try:
            spec = parse_spec(text, "The draft").with_paths(lambda name: within(folder, name))
            return cls(load_records(spec), [])
        except DataError as error:
            return cls(None, error.problems)
        except MolError as error:
            return cls(None, [], str(error))

    @property
    def codes(self) -> set[str]:
        return {problem.code for problem in self.problems}

    @property
    def faults(self) -> list[str]:
        """The first problem of each cause. The causes are in the order of their last problems."""
        by_cause = {(each.column, each.fault): each for each in reversed(self.problems)}
        first = list(reversed(by_cause.values()))[:_MOST_PROBLEMS]
        return [self.error] if self.error else [problem.brief() for problem in first]

    def answers(self, guesses: Guesses) -> list[Setting]:
        """The settings that the draft seems to need."""
        if self.dataset is not None:
            return _for_cases_without_findings(self.dataset) + _for_a_steady_holdout(self.dataset)
        n_contradicted = guesses.n_contradicted
        if (
            "finding-above-case" in self.codes
            and n_contradicted <= _FEW_CASES * guesses.counts.sum()
        ):
            note = (
                f"leaves out {n_contradicted:,} cases whose grade is not that of their worst "
                "finding; or correct them, or remove the view's `grade`"
            )
            return self._for_faulty_rows() or [Setting("invalid_rows", "skip", note)]
        answers = [answer for code, answer in _ANSWERS.items() if code in self.codes]
        return answers or self._for_faulty_rows()

    def _for_faulty_rows(self) -> list[Setting]:
        counts = {
            words: sum(len(problem.lines) for problem in self.problems if problem.code == code)
            for code, words in _FAULTY_ROWS.items()
        }
        found = " and ".join(f"{n:,} {words}" for words, n in counts.items() if n)
        note = f"{found}; `mol validate` lists them; mend them, or uncomment this"
        return [Setting("invalid_rows", "skip", note, Mark.FILL_IN)] if found else []


def _for_cases_without_findings(dataset: Dataset) -> list[Setting]:
    has_none = ~dataset.cases.counts().any(axis=1)
    ranks = dataset.ranks[has_none & (dataset.ranks >= 0)]
    if len(ranks) and not ranks.any():
        note = "the cases with no finding all have the lowest grade"
        return [Setting("no_findings", "lowest", note)]
    is_graded_by_findings = dataset.spec.grade_columns and not dataset.spec.label
    if is_graded_by_findings and has_none.mean() > _MANY_WITHOUT_FINDINGS:
        note = (
            f"{has_none.sum():,} cases have no finding, and so no grade; if nothing was wrong "
            "with them, begin the scale with a grade such as Clean, and uncomment this"
        )
        return [Setting("no_findings", "lowest", note, Mark.OPTIONAL)]
    return []


def _for_a_steady_holdout(dataset: Dataset) -> list[Setting]:
    """`latest` counts graded cases, so its holdout would move while the first grades are given."""
    split = dataset.spec.split
    if split is None or dataset.informative.any():
        return []
    note = "tests on the latest fifth of the cases, as the model will meet later ones"
    return [Setting("split", {"column": split.column, "from": sides(dataset).start}, note)]
