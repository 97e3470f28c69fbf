"""Whether stored answers are about these records, or about others that have the same ids."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

import numpy as np
import pandas as pd

from molcore_schemas._dataset import Dataset
from molcore_schemas._worksheets.keys import cell_text
from molcore_schemas._worksheets.log import AnswerLog
from molcore_schemas._worksheets.matching import Matcher

MOST_COMPARED = 200
FEW_CASES = 5
NEARLY_ALL = 0.8


def fingerprints(dataset: Dataset, positions: Sequence[int]) -> list[dict[str, str]]:
    """For each of these cases, a short hash of the values in each feature."""
    cases = dataset.cases[np.array(positions, dtype=int)]
    cells: list[dict[str, set[str]]] = [{c: set() for c in dataset.kinds} for _ in positions]
    for view in cases.views:
        for column, values in cases.findings(view).items():
            for case, value in zip(cases.case_index(view), values, strict=True):
                if isinstance(value, tuple) or pd.notna(value):
                    rounded = f"{value:.6g}" if isinstance(value, float) else value
                    cells[case][column].add(cell_text(dataset, column, rounded).casefold())
    return [{column: _hash(texts) for column, texts in case.items()} for case in cells]


def changed_columns(dataset: Dataset, log: AnswerLog, matcher: Matcher) -> list[str] | None:
    """The columns which show that the answered cases are other cases now.

    The list is empty if they are the same cases, and None if the data has none of their ids.
    Mended cells, added features and a recoded column do not make other cases, as long as as many
    columns that tell cases apart have kept their values.
    """
    stored = {matcher.position(key): columns for key, columns in log.fingerprints().items()}
    positions = [case for case in stored if case is not None][-MOST_COMPARED:]
    if not positions:
        return None
    then = pd.DataFrame([stored[case] for case in positions])
    now = pd.DataFrame(fingerprints(dataset, positions))
    if then.columns.intersection(now.columns).empty:
        return list(then)
    common = [c for c in then if c in now and not dataset.spec.accepts("other-records", c)]
    same = then[common].eq(now[common]) | then[common].isna()
    if same.all(axis=1).mean() >= 0.5:
        return []
    changed = [c for c in common if same[c].mean() < NEARLY_ALL]
    varied = (c for c in common if then[c].value_counts(normalize=True).max() < NEARLY_ALL)
    kept = set(common if len(then) < FEW_CASES else varied) - set(changed)
    return [] if len(kept) >= max(len(changed), 1) else [c for c in common if not same[c].all()]


def _hash(texts: set[str]) -> str:
    return hashlib.blake2b(repr(sorted(texts)).encode(), digest_size=4).hexdigest()
