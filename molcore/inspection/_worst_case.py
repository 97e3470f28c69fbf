"""Whether a value that cannot be trusted matters to a case's grade."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from molcore._data.cases import Cases
from molcore._out_of_fold import Assessor
from molcore.inspection._values import views_with
from molcore.inspection._variants import variants


def could_be_worse(
    model: Assessor, cases: Cases, column: Hashable, values: Sequence[Any]
) -> np.ndarray:
    """A mask of the cases that would get a more severe grade with one of these values."""
    sizes = {view: len(cases.case_index(view)) for view in views_with(cases, column)}
    changes = [{(view, column): [value] * n for view, n in sizes.items()} for value in values]
    actual, *others = (variant.ranks for variant in variants(model, cases, [{}, *changes]))
    return np.asarray(np.max(others, axis=0) > actual)
