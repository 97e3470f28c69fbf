"""Whether a challenger has earned the champion's place."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from molcore_flows._models.bundle import Bundle
from molcore_flows._training.fitting import Examples
from molcore_flows._training.statistics import Estimate
from molcore_schemas import Spec

FEWEST_CASES = 20
STANDARD_ERRORS = 3.0
MEASURES = ("loss", "under_grading")
_WORDS = {"loss": "loss", "under_grading": "rate of under-grading"}

Pairs = tuple[np.ndarray, np.ndarray]
"""Predicted and true ranks."""


@dataclass(frozen=True)
class Verdict:
    """`anchors` names, per measure, the best champion so far, should the challenger be promoted."""

    promote: bool
    reason: str
    tests: list[dict[str, Any]] = field(default_factory=list)
    anchors: dict[str, int] = field(default_factory=dict)


def incomparable(champion: Bundle, spec: Spec, kinds: dict[str, str]) -> str | None:
    """Why the two cannot be scored on the same unseen cases, if they cannot."""
    units = [[s.group] if s.group else s.case for s in (champion.spec, spec)]
    if units[0] != units[1]:
        return f"the holdout is now chosen by {units[1] or 'row'}, and was by {units[0] or 'row'}"
    return champion.mismatch(spec, kinds)


def judge(
    ranks: dict[int, np.ndarray],
    challenger: int,
    champion: int,
    anchors: dict[str, int],
    test: Examples,
    costs: np.ndarray,
    spec: Spec,
) -> Verdict:
    """`ranks` holds each version's predictions for `test`.

    The challenger must be shown no worse, within the margins, than the champion and than the
    anchors. Without those, every night could lose just under one margin.
    """
    margins = {"loss": spec.retrain.margin, "under_grading": spec.retrain.under_grading_margin}
    tests, new_anchors = [], {}
    for measure in MEASURES:
        values = {
            version: costs[test.ranks, found] if measure == "loss" else (found < test.ranks) * 1.0
            for version, found in ranks.items()
        }
        for rival in dict.fromkeys([champion, anchors[measure]]):
            rise = Estimate.of_cases(values[challenger] - values[rival], test.groups)
            bound = rise.upper(spec.retrain.confidence)
            tests.append(
                {
                    "measure": measure,
                    "against": rival,
                    "challenger": float(values[challenger].mean()),
                    "rival": float(values[rival].mean()),
                    "upper_bound": bound,
                    "margin": margins[measure],
                    "passed": bound <= margins[measure],
                }
            )
        best = min([challenger, champion, anchors[measure]], key=lambda v: values[v].mean())
        new_anchors[f"anchor_{measure}"] = best
    failed = [test for test in tests if not test["passed"]]
    told = "; ".join(_in_words(test, champion) for test in failed or tests[:1])
    reason = f"On {len(test):,} holdout cases, {told}."
    return Verdict(not failed, reason, tests, new_anchors)


def _in_words(test: dict[str, Any], champion: int) -> str:
    who = "the champion" if test["against"] == champion else "an earlier champion"
    return (
        f"the challenger's {_WORDS[test['measure']]} is {test['challenger']:.3f} against "
        f"{test['rival']:.3f} for {who} (version {test['against']}); the difference is at most "
        f"{test['upper_bound']:+.3f}, {'within' if test['passed'] else 'beyond'} "
        f"the margin of {test['margin']:g}"
    )


def is_noise(old: Pairs, by_champion: Pairs, by_challenger: Pairs) -> bool:
    """Whether new grades agree with neither model. `old` is the champion on older grades.

    With too few old grades to show what agreement is usual, one of the models must agree with the
    new ones more than chance would.
    """
    sizes = np.array([len(old[0]), len(by_champion[0])])
    if sizes[1] < FEWEST_CASES:
        return False
    if sizes[0] < FEWEST_CASES:
        return not any(map(_beyond_chance, (by_champion, by_challenger)))
    before, after = _correlation(*old), _correlation(*by_champion)
    fall = (np.arctanh(before) - np.arctanh(after)) / np.sqrt((1 / (sizes - 3)).sum())
    recovered = len(by_challenger[0]) >= FEWEST_CASES and _correlation(*by_challenger) >= before / 2
    return bool(after < before / 2 and fall > STANDARD_ERRORS and not recovered)


def _beyond_chance(pairs: Pairs) -> bool:
    freedom = len(pairs[0]) - 3
    return freedom > 0 and np.arctanh(_correlation(*pairs)) * np.sqrt(freedom) > STANDARD_ERRORS


def _correlation(predicted: np.ndarray, truth: np.ndarray) -> float:
    if predicted.std() == 0 or truth.std() == 0:
        return 0.0
    return float(np.clip(np.corrcoef(predicted, truth)[0, 1], -0.99, 0.99))
