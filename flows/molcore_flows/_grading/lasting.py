"""When a case that was withheld one night may be graded again.

The batch that showed a mishap does not come again, and among other cases the same ones may look
sound. So a doubt lasts until it is accepted, or a model has learned from graded cases like them.
"""

from __future__ import annotations

import numpy as np
import pandas as pd

from molcore import Cases, MolError
from molcore.errors import collected_warnings
from molcore.evaluation import Measured
from molcore_flows._grading.checks import BETWEEN_REASONS, is_accepted
from molcore_flows._grading.model import Model
from molcore_flows._models.bundle import Bundle
from molcore_flows._models.registry import resolve_uri
from molcore_schemas import Dataset


def released(champion: Model, dataset: Dataset, withheld: pd.DataFrame) -> np.ndarray:
    """A mask of the cases to grade again.

    `withheld` is indexed by positions in the dataset, and has the `doubt` and the `model_version`
    with which each case got no grade.
    """
    due = np.zeros(len(dataset), bool)
    for version, rows in withheld.groupby("model_version"):
        by_reason = _positions_by_reason(rows["doubt"])
        accepted = {reason for reason in by_reason if is_accepted(champion.spec, reason)}
        doubter: Bundle | None = champion.bundle
        if version != str(champion.version):
            due[rows.index] = True
            doubter = _stored(champion, str(version)) if by_reason.keys() - accepted else None
        for reason in accepted:
            due[by_reason.pop(reason)] = True
        for reason, positions in by_reason.items():
            if due[positions].any():
                cases = dataset.cases[positions]
                due[positions] &= ~_lasts(reason, cases, doubter, champion.bundle)
    return due


def _positions_by_reason(doubts: pd.Series) -> dict[str, np.ndarray]:
    reasons = doubts[doubts != ""].str.split(BETWEEN_REASONS).explode()
    return {str(reason): rows.index.to_numpy() for reason, rows in reasons.groupby(reasons)}


def _lasts(reason: str, cases: Cases, doubter: Bundle | None, champion: Bundle) -> np.ndarray:
    """For which cases a doubt stands, whatever the champion would say of them today."""
    everywhere = np.ones(len(cases), bool)
    if doubter is None or doubter.mismatch(champion.spec, champion.kinds):
        return everywhere
    code, _, column = reason.partition(":")
    measured = Measured.of(champion.estimator, cases)
    if champion.reference.knows_more_than(doubter.reference, measured, column, code):
        return ~everywhere
    # A mark that a case earns by itself needs no memory, as each model makes it anew.
    with collected_warnings():
        return ~doubter.estimator.assess(cases).doubts.get(reason, ~everywhere)


def _stored(champion: Model, version: str) -> Bundle | None:
    """Another version of the champion's model, unless it has been pruned or is damaged."""
    try:
        return Model.load(*resolve_uri(f"models:/{champion.spec.name}/{version}", None)).bundle
    except MolError:
        return None
