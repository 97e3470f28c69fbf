"""Which finding counts most in each of many cases, and which of its values make it severe."""

import numpy as np
import pandas as pd

from molcore._assessment import Assessment
from molcore._data.cases import Cases
from molcore._data.derived import single_findings
from molcore._data.findings import Segments, shares_within_cases
from molcore._data.scale import expected_ranks
from molcore._data.splits import sample
from molcore._errors import collected_warnings
from molcore._out_of_fold import Assessor
from molcore.inspection._variants import variants

MOST_TRIALS = 100_000
FEWEST_OTHERS = 2
MOST_OTHERS = 12
SHARPNESS = 4


def finding_shares(model: Assessor, result: Assessment) -> dict[str, np.ndarray]:
    """Each finding's share in its case's grade, by view.

    A method that cannot grade findings is asked about each as a case of its own.
    """
    if result.by_view:
        return {view: grades.responsibility for view, grades in result.by_view.items()}
    cases = result.subject
    singles, origin = single_findings(cases)
    with collected_warnings():
        weights = SHARPNESS * expected_ranks(model.assess(singles).proba)
    return shares_within_cases(
        {view: weights[origin["view"] == view] for view in cases.views},
        {view: Segments(cases.case_index(view)) for view in cases.views},
        len(cases),
    )


def raised_by(
    model: Assessor, cases: Cases, view: str, rows: np.ndarray, usual: pd.DataFrame
) -> pd.DataFrame:
    """For some of a view's findings, by how many steps each column raises the expected grade.

    A value is set against those of a few of the `usual` findings. Only their columns are tried.
    """
    if usual.empty or not len(rows):
        return pd.DataFrame(0.0, rows, usual.columns)
    singles, origin = single_findings(cases)
    singles = singles[np.flatnonzero(origin["view"] == view)[rows]]
    n_others = int(np.clip(MOST_TRIALS // (len(rows) * usual.shape[1]), FEWEST_OTHERS, MOST_OTHERS))
    others = usual.iloc[sample(len(usual), n_others, np.random.default_rng(0))]
    changes = [
        {(view, column): [value] * len(rows)}
        for column in others
        for value in others[column].tolist()
    ]
    tried = variants(model, singles, [{}, *changes])
    actual, *changed = (expected_ranks(variant.proba) for variant in tried)
    without = np.reshape(changed, (others.shape[1], len(others), len(rows))).mean(axis=1)
    return pd.DataFrame((actual - without).T, rows, usual.columns)
