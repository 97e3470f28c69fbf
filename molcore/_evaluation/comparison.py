"""Whether a challenger has earned the champion's place, from their grades for the same cases."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from molcore._data.scale import ranked_probability_scores
from molcore._statistics import Estimate, share_interval, upper_bound
from molcore.decisions._base import Promise

MEASURES = ("loss", "under_grading", "rps")
SURE = 0.99
"""The confidence that it takes to hold something against a challenger."""
_WORDS = {
    "loss": "loss",
    "under_grading": "rate of under-grading",
    "rps": "ranked probability score",
}


@dataclass(frozen=True)
class GateResult:
    """`anchors` names, per measure, the best champion so far, should the challenger be promoted."""

    promote: bool
    reason: str
    tests: list[dict[str, Any]] = field(default_factory=list)
    anchors: dict[str, int] = field(default_factory=dict)


class Rules(Protocol):
    """The spec's `retrain`."""

    @property
    def margin(self) -> float: ...

    @property
    def under_grading_margin(self) -> float: ...

    @property
    def confidence(self) -> float: ...


@dataclass(frozen=True, eq=False)
class Entrant:
    """What one version of the model says of the contest's cases."""

    version: int
    ranks: np.ndarray
    proba: np.ndarray
    promises: dict[str, Promise] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Contest:
    """Graded cases that no entrant has seen, the matrix of the loss, and the spec's `retrain`."""

    truth: np.ndarray
    groups: np.ndarray
    costs: np.ndarray
    rules: Rules

    def judge(
        self, challenger: Entrant, champion: Entrant, anchors: dict[str, Entrant]
    ) -> GateResult:
        """The challenger must be shown no worse, within the margins, than champion and anchors.

        Without the anchors, every night could lose just under one margin.
        """
        tests = []
        best = {}
        for measure in MEASURES:
            rivals = _each_once(champion, anchors[measure])
            tests += [self._test(measure, challenger, rival) for rival in rivals]
            entrants = [challenger, *rivals]
            means = [self._values(measure, entrant).mean() for entrant in entrants]
            best[f"anchor_{measure}"] = entrants[int(np.argmin(means))].version
        failed = [test for test in tests if not test["passed"]]
        faults = [_in_words(test, champion.version) for test in failed]
        unproven = all(test["challenger"] <= test["rival"] + test["margin"] / 2 for test in failed)
        shown = [*self._less_informed(challenger, champion, anchors["rps"])]
        shown += self.broken_promises(challenger, champion)
        told = "; ".join(shown or faults[:3] or [_in_words(tests[0], champion.version)])
        reason = f"On {len(self.truth):,} holdout cases, {told}."
        if faults and unproven and not shown:
            reason += (
                " The challenger may well be as good, but the holdout is too small to show it. "
                "More graded cases would help, or wider margins under `retrain`."
            )
        return GateResult(not faults and not shown, reason, tests, best)

    def _values(self, measure: str, entrant: Entrant) -> np.ndarray:
        if measure == "rps":
            return ranked_probability_scores(entrant.proba, self.truth)
        if measure == "loss":
            return self.costs[self.truth, entrant.ranks]
        return (entrant.ranks < self.truth).astype(float)

    def _test(self, measure: str, challenger: Entrant, rival: Entrant) -> dict[str, Any]:
        ours = self._values(measure, challenger)
        theirs = self._values(measure, rival)
        margin, most = {
            "loss": (self.rules.margin, np.ptp(self.costs, axis=1).max()),
            "under_grading": (self.rules.under_grading_margin, 1),
            "rps": (self.rules.margin, len(self.costs) - 1),
        }[measure]
        bound = upper_bound(ours - theirs, self.groups, float(most), self.rules.confidence)
        return {
            "measure": measure,
            "against": rival.version,
            "challenger": float(ours.mean()),
            "rival": float(theirs.mean()),
            "upper_bound": bound,
            "margin": margin,
            "passed": bound <= margin,
        }

    def _less_informed(self, challenger: Entrant, *rivals: Entrant) -> Iterator[str]:
        """Says of each rival whose probabilities are clearly better that they are.

        With rare grades every score is small, and a model that knows nothing is within the
        margin. So the margin also counts as a share of the rival's score.
        """
        ours = self._values("rps", challenger)
        for rival in _each_once(*rivals):
            theirs = self._values("rps", rival)
            if self._least(ours - theirs) > self.rules.margin * max(theirs.mean(), 1e-3):
                yield (
                    f"the challenger's probabilities are clearly worse than those of version "
                    f"{rival.version}: its ranked probability score is {ours.mean():.4f} against "
                    f"{theirs.mean():.4f}"
                )

    def broken_promises(self, challenger: Entrant, champion: Entrant) -> list[str]:
        """Each promise that is clearly broken, or kept no better at a clearly higher price.

        Drift breaks both models' promises, and then the one that fails less often is the better.
        """
        faults = []
        for key, promise in challenger.promises.items():
            if promise.price is None or not promise.among.any():
                continue
            earlier = champion.promises.get(key)
            if earlier and earlier.words != promise.words:
                earlier = None
            failures = promise.failures[promise.among]
            rate = failures.mean()
            earlier_rate = earlier.failures[earlier.among].mean() if earlier else 0.0
            least_rate, _ = share_interval(failures, self.groups[promise.among], SURE)
            if least_rate > promise.allowed and rate > earlier_rate:
                faults.append(
                    f"the challenger breaks the promise of decide.{key}: the share of "
                    f"{promise.words} is {rate:.1%}, not at most {100 * promise.allowed:g}%"
                )
            elif earlier and earlier.price is not None and earlier.allowed == promise.allowed:
                rise = promise.price.astype(float) - earlier.price
                if self._least(rise) > self.rules.margin and rate >= earlier_rate:
                    faults.append(
                        f"under decide.{key} the challenger's {promise.price_words} is "
                        f"{promise.price.mean():.3f} against {earlier.price.mean():.3f} for the "
                        f"champion, with no fewer {promise.words}"
                    )
        return faults

    def _least(self, rises: np.ndarray) -> float:
        """The mean rise is at least this, with confidence `SURE`."""
        return Estimate.of_cases(rises, self.groups).upper(1 - SURE)


def _each_once(*entrants: Entrant) -> list[Entrant]:
    return list({entrant.version: entrant for entrant in entrants}.values())


def _in_words(test: dict[str, Any], champion: int) -> str:
    who = "the champion" if test["against"] == champion else "an earlier champion"
    limit = "is at most {:+.3f}, within" if test["passed"] else "may be up to {:+.3f}, beyond"
    return (
        f"the challenger's {_WORDS[test['measure']]} is {test['challenger']:.3f} against "
        f"{test['rival']:.3f} for {who} (version {test['against']}); the difference "
        f"{limit.format(test['upper_bound'])} the margin of {test['margin']:g}"
    )
