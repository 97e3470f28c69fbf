"""Which features matter in each view, by shuffling them among held-out findings."""

from typing import Any

import numpy as np

from molcore import Cases
from molcore.internal import sample, with_features
from molcore_flows._training.fitting import Examples

MOST_FINDINGS = 2_000
MOST_FEATURES = 300


def feature_importance(
    model: Any, test: Examples, rng: np.random.Generator
) -> dict[str, list[Any]]:
    """Per view, (feature, rise in the ranked probability score), largest first.

    That score is the MAE's smooth counterpart, so small effects show. Empty for very wide data.
    """
    if sum(test.cases.findings(view).shape[1] for view in test.cases.views) > MOST_FEATURES:
        return {}
    most = max(20, int(MOST_FINDINGS * len(test) / test.cases.counts().sum()))
    test, importance = test[sample(len(test), most, rng)], {}
    for view in test.cases.views:
        own = test.only(np.isin(np.arange(len(test)), test.cases.case_index(view)))
        if len(own) < 2:
            continue
        table, usual = own.cases.findings(view), _score(model, own.cases, own.ranks)
        rises = []
        for column in table:
            shuffled = table.copy()
            shuffled[column] = table[column].array[rng.permutation(len(table))]
            changed = with_features(own.cases, view, shuffled)
            rises.append((column, _score(model, changed, own.ranks) - usual))
        importance[view] = sorted(rises, key=lambda pair: -pair[1])
    return importance


def _score(model: Any, cases: Cases, truth: np.ndarray) -> float:
    not_above = np.cumsum(model.assess(cases).proba, axis=1)
    return float(
        ((not_above - (truth[:, None] <= np.arange(not_above.shape[1]))) ** 2).sum(axis=1).mean()
    )
