"""The first sentence of a report, for someone who must sign for the model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

HABITS = {
    "last": "going back to the worst of last time",
    "overdue": "visiting the longest overdue",
}


@dataclass(frozen=True)
class Verdict:
    """Sums up the `details` of an evaluation."""

    details: Mapping[str, Any]

    @property
    def is_better(self) -> bool:
        """Whether the model is clearly better than guessing."""
        return bool(self._lead and self._lead[0] > 0)

    @property
    def is_doubtful(self) -> bool:
        return bool(self._faults) or self._misnames_drivers or not self.is_better

    @property
    def missed_promises(self) -> list[dict[str, Any]]:
        binding = [promise for promise in self.details["promises"] if promise["binding"]]
        return [promise for promise in binding if promise["verdict"] in ("near", "broken")]

    @property
    def best_habit(self) -> str:
        """For a forecast, the better of the rules that need no model."""
        return HABITS[self.details["budget"]["best_habit"]]

    @property
    def headline(self) -> str:
        doubt = " Which finding sets a grade is often in doubt." if self._misnames_drivers else ""
        return self._against_guessing() + doubt

    def _against_guessing(self) -> str:
        if "median" not in self.details["errors"]:
            return (
                "The model cannot be compared with guessing, as the cases that it learned from "
                "are not at hand."
            )
        if not self._lead:
            return "These cases cannot show whether the model is better than guessing."
        if not self.is_better:
            how = "clearly worse" if self._lead[1] < 0 else "not clearly better"
            return (
                f"The model is {how} than guessing from how common each grade is. "
                "Do not rely on it."
            )
        praise = "The model is clearly better than guessing"
        if self._faults:
            *others, last = self._faults
            faults = f"{', '.join(others)}, and {last}" if others else last
            return f"{praise}, but {faults}."
        verdicts = {promise["verdict"] for promise in self.details["promises"]}
        return f"{praise}, and kept its promises." if verdicts == {"held"} else f"{praise}."

    @property
    def _lead(self) -> tuple[float, float] | None:
        """The interval of the model's lead over guessing, in RPS. Cases of one grade show none."""
        guessing = self.details["errors"].get("median")
        n_grades_seen = sum(map(any, self.details["confusion"]))
        return guessing["rps"]["lead"] if guessing and n_grades_seen > 1 else None

    @property
    def _misnames_drivers(self) -> bool:
        return bool(self.details["drivers"] and self.details["drivers"]["doubtful"])

    @cached_property
    def _faults(self) -> list[str]:
        return list(self._clauses_of_faults())

    def _clauses_of_faults(self) -> Iterator[str]:
        if missed := self.missed_promises:
            is_clear = any(promise["verdict"] == "broken" for promise in missed)
            luck = "" if is_clear else " (which could be bad luck)"
            which = "a promise" if len(missed) == 1 else "some promises"
            yield f"it missed {which} on these cases{luck}"
        severe = self.details["severe"]
        if not severe:
            yield "these cases cannot show whether it tells severe ones from the others"
            return
        if severe["caught"] < severe["cases"] / 2:
            which = "most severe cases" if severe["caught"] else "every severe case"
            yield f"its {'flag' if severe['flagged'] else 'grade'} misses {which}"
        if severe["flagged"] and severe["picked"] == self.details["cases"]:
            yield "it flags every case"
        if self.details["budget"] and not self.details["budget"]["clear"]:
            yield f"its list is not clearly better than {self.best_habit}"
        if spots := self.details["weak_spots"]:
            yield f"it is weak on {'one kind' if len(spots) == 1 else 'some kinds'} of case"
