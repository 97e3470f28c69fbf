"""The data under review, as it is before and after the experts' answers."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from molcore_schemas import Spec, load_dataset
from molcore_schemas.internal import (
    Answer,
    Answered,
    Matcher,
    answer_sheet,
    fingerprints,
    join_answers,
    open_answers,
)


class ReviewData:
    """A spec's data, read once, and its answers, which may keep coming.

    Attributes
    ----------
    unanswered : the data with no grade from a worksheet or from the page.
    recorded : the data with the grades of its worksheets.
    """

    def __init__(self, spec: Spec) -> None:
        spec = spec.without_history()
        plain = load_dataset(spec.replace(worksheets=[], answers=None, path=None))
        self.spec = plain.spec.replace(
            worksheets=spec.worksheets, answers=spec.answers, path=spec.path
        )
        self.scale = [str(grade) for grade in spec.scale]
        self.matcher = Matcher(plain)
        self.log, notices = open_answers(replace(plain, spec=self.spec), self.matcher)
        self.unanswered = replace(plain, spec=self.spec, warnings=plain.warnings + notices)
        # A worksheet's correction may build on an answer from the page, and not fit without it.
        lenient = replace(plain, spec=self.spec.replace(invalid_rows="skip"))
        self.recorded = replace(join_answers(lenient, [], self.matcher).dataset, spec=plain.spec)
        self._joining = threading.Lock()
        self._last: tuple[Sequence[Answer], Answered] | None = None

    def answered(self, answers: Sequence[Answer] | None = None) -> Answered:
        """The data as training would see it now, or after just `answers`."""
        answers = self.log.every() if answers is None else answers
        with self._joining:
            if self._last is None or self._last[0] != answers:
                self._last = answers, join_answers(self.unanswered, answers, self.matcher)
            return self._last[1]

    def contradicts_record(self, case: int, answers: Sequence[Answer]) -> bool:
        one = replace(self.recorded[np.array([case])], problems=[])
        return bool(join_answers(one, answers).disputed)

    def save(self, case: int, answer: Answer) -> None:
        self.log.remember({answer.case_key: fingerprints(self.unanswered, [case])[0]})
        self.log.add(answer)

    def case_name(self, case: int) -> str:
        return " ".join(map(str, self.unanswered.cases.ids[[case]].to_frame().iloc[0]))

    def finding_names(self, case: int) -> dict[str, str]:
        """The findings' names, such as "crack 2", by key. A view's only finding has no number."""
        places = self.matcher.findings(case)
        several = {view for view, row in places.values() if row > 0}
        return {
            key: f"{view} {row + 1}" if view in several else view
            for key, (view, row) in places.items()
        }

    def exported(self) -> pd.DataFrame:
        return answer_sheet(self.unanswered, self.answered().outcomes)
