"""Where the answers of `mol review` are kept, and the data as it is before and after them."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from molcore import MolError
from molcore_flows._runtime.output import check_outputs, input_files
from molcore_flows._runtime.settings import home
from molcore_schemas import Spec
from molcore_schemas.internal import (
    Answer,
    Answered,
    AnswerLog,
    Matcher,
    answer_sheet,
    has_answers,
    join_answers,
    load_records,
)


def answers_file(name: str) -> Path:
    """The answers about the spec of this name. The file exists once `mol review` has run."""
    return home() / "answers" / f"{name}.sqlite"


def check_sheet(path: Path, spec: Spec, spec_file: str | Path) -> None:
    """Refuse to write a sheet over one of the inputs, or over a file with grades in it."""
    check_outputs([path], input_files(spec, spec_file))
    if path.is_file() and has_answers(path):
        raise MolError(f"{path} has grades in it, so it is not overwritten. Choose another name.")


class Store:
    """A spec's data, read once, and its answers, which may keep coming.

    Attributes
    ----------
    unanswered : the data with no grade from a worksheet or from the page.
    """

    def __init__(self, spec: Spec) -> None:
        plain = load_records(spec.model_copy(update={"worksheets": []}))
        self.spec = plain.spec.model_copy(update={"worksheets": spec.worksheets})
        self.unanswered = replace(plain, spec=self.spec)
        self.log, self.matcher = AnswerLog(answers_file(spec.name)), Matcher(self.unanswered)
        self._joining = threading.Lock()
        self._last: tuple[Sequence[Answer], Answered] | None = None

    def answered(self, answers: Sequence[Answer] | None = None) -> Answered:
        """The data as training would see it now, or after just `answers`."""
        answers = self.log.every() if answers is None else answers
        with self._joining:
            if self._last is None or self._last[0] != answers:
                self._last = answers, join_answers(self.unanswered, answers, self.matcher)
            return self._last[1]

    def exported(self) -> pd.DataFrame:
        answers = self.log.every()
        return answer_sheet(self.unanswered, answers, self.answered(answers).unused)
