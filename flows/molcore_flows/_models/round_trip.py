"""The check that a model, read back from its files, is the one that was trained."""

from typing import Any

import pandas as pd

from molcore import Cases, MolError
from molcore.errors import collected_warnings

TRIAL_CASES = 32
REMEDY = (
    "If a plugin adds a decision or a column type, it must keep what it learns in attributes "
    "whose names end in an underscore. Nothing was registered."
)


def require_same_grades(trained: Any, loaded: Any, cases: Cases) -> None:
    """Some of the training `cases` must get the same grades, probabilities and decisions."""
    cases = cases[:: max(1, len(cases) // TRIAL_CASES)]
    with collected_warnings():
        before = trained.assess(cases).cases
        try:
            after = loaded.assess(cases).cases
        except Exception as error:
            fault = f"Once stored, the model fails with {type(error).__name__}"
            message, shareable = f"{fault}: {error}. {REMEDY}", f"{fault}. {REMEDY}"
            raise MolError(message, code="not-storable", shareable=shareable) from error
    for column in before:
        try:
            pd.testing.assert_series_equal(before[column], after[column], atol=1e-4)
        except (AssertionError, KeyError):
            message = f"Once stored, the model gives another {column!r}. {REMEDY}"
            raise MolError(message, code="not-storable") from None
