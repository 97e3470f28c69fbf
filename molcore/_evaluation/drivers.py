"""How far a model's refits agree on the deciding findings of many cases."""

from __future__ import annotations

from typing import TypedDict

import numpy as np

from molcore._assessment import Assessment

FEWEST_CASES = 100
"""With fewer test cases to judge by, training cases are added. The measure needs no grades."""
DOUBTFUL_SHARE = 0.3
"""A model's deciding findings are doubtful if this share of them is in doubt."""


class DriverAgreement(TypedDict):
    """Figures of the cases that have several findings and more than the lowest grade.

    Attributes
    ----------
    cases, in_doubt : how many there are, and how many of them are marked.
    training_cases : how many of them the model has learned from.
    agreement : the mean share of the refits that name the model's deciding finding.
    doubtful : whether so many are marked that the model cannot be relied on to name findings.
    """

    cases: int
    training_cases: int
    in_doubt: int
    agreement: float
    doubtful: bool


def driver_agreement(tested: Assessment, trained: Assessment | None) -> DriverAgreement | None:
    """The model's figures; None if it has no refits, or no case has a finding to single out."""
    agreement, in_doubt = _of_contested(tested)
    n_tested = len(agreement)
    if n_tested < FEWEST_CASES and trained is not None:
        more_agreement, more_in_doubt = _of_contested(trained)
        agreement = np.append(agreement, more_agreement)
        in_doubt = np.append(in_doubt, more_in_doubt)
    if not len(agreement):
        return None
    return DriverAgreement(
        cases=len(agreement),
        training_cases=len(agreement) - n_tested,
        in_doubt=int(in_doubt.sum()),
        agreement=float(agreement.mean()),
        doubtful=bool(in_doubt.mean() >= DOUBTFUL_SHARE),
    )


def _of_contested(result: Assessment) -> tuple[np.ndarray, np.ndarray]:
    """The agreement and the mark of each case in which naming a finding says something."""
    if result.agreement is None or result.driver_in_doubt is None:
        return np.empty(0), np.empty(0, bool)
    is_contested = (result.subject.counts().sum(axis=1) > 1) & (result.ranks != 0)
    return result.agreement[is_contested], result.driver_in_doubt[is_contested]
