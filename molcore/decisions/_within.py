"""Which cases have which value of a column, for a promise that holds for each value."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from molcore._data.cases import Cases
from molcore._errors import MolError, did_you_mean
from molcore._spelling import category_key

EMPTY = "empty"


def memberships(cases: Cases, column: str) -> pd.DataFrame:
    """A row for each value of each case: its position (`case`), the value's `key` and `name`.

    A case has every value that one of its findings has. One with none has the key "".
    """
    found = [
        cases.findings(view)[column].set_axis(cases.case_index(view))
        for view in cases.views
        if column in cases.findings(view)
    ]
    if not found and column not in cases.extras:
        features = [name for view in cases.views for name in cases.findings(view)]
        hint = did_you_mean(column, features)
        raise MolError(f"`within` names {column!r}, which these cases do not have.{hint}")
    values = pd.concat([own.astype(object) for own in found or [cases.extras[column]]])
    values = values.explode().dropna()  # each of a finding's tags is a value
    codes, distinct = pd.factorize(values)
    names = np.array([*map(_name, distinct), EMPTY], dtype=object)
    keys = np.array([*map(category_key, names[:-1]), ""], dtype=object)
    without = np.setdiff1d(np.arange(len(cases)), values.index)
    codes = np.concatenate([codes, np.full(len(without), -1)])
    owners = np.concatenate([values.index.to_numpy(int), without])
    rows = pd.DataFrame({"case": owners, "key": keys[codes], "name": names[codes]})
    return rows.drop_duplicates(["case", "key"])


def _name(value: Any) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)
