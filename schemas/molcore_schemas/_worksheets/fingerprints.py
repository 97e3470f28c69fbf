"""Whether the answered cases are still the data's, by what their columns held when answered.

Users have stored these fingerprints, so they must never change.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from molcore_schemas._dataset import JOINT, Dataset
from molcore_schemas._worksheets.anchors import Content, content_of
from molcore_schemas._worksheets.log import AnswerLog
from molcore_schemas._worksheets.matching import Matcher, hex_digest, keyed_text

MOST_COMPARED = 200
MOST_SKETCHED = 4
FEW_CASES = 5
NEARLY_ALL = 0.8
SKETCH = f"{JOINT}sketch"
"""In a fingerprint, this follows the name of a column of text or pictures to name its sketches."""


def fingerprints(dataset: Dataset, positions: Sequence[int]) -> list[dict[str, str]]:
    """For each of these cases, its `value_hashes`, and sketches of its texts and pictures."""
    found = value_hashes(dataset, positions)
    for column in sketched_columns(dataset):
        for fingerprint, cells in zip(found, contents(dataset, positions, column), strict=True):
            fingerprint[column + SKETCH] = " ".join(cell.sketch() for cell in cells[:MOST_SKETCHED])
    return found


def sketched_columns(dataset: Dataset) -> list[str]:
    return [column for column, kind in dataset.kinds.items() if kind in ("text", "image")]


def contents(dataset: Dataset, positions: Sequence[int], column: str) -> Iterator[list[Content]]:
    """For each of these cases, its different values in a column."""
    cases = dataset.cases[np.array(positions, dtype=int)]
    cells: list[dict[object, None]] = [{} for _ in positions]
    for view in cases.views:
        if column in cases.features(view).names:
            for case, cell in zip(
                cases.case_index(view), cases.findings(view)[column], strict=True
            ):
                if pd.notna(cell):
                    cells[case][cell] = None
    for of_case in cells:
        yield [content_of(cell, dataset.kinds[column]) for cell in of_case]


def value_hashes(dataset: Dataset, positions: Sequence[int]) -> list[dict[str, str]]:
    """For each of these cases, a short hash of the values in each feature."""
    cases = dataset.cases[np.array(positions, dtype=int)]
    texts: list[dict[str, set[str]]] = [{name: set() for name in dataset.kinds} for _ in positions]
    for view in cases.views:
        for column, values in cases.findings(view).items():
            for case, value in zip(cases.case_index(view), values, strict=True):
                if isinstance(value, tuple) or pd.notna(value):
                    rounded = f"{value:.6g}" if isinstance(value, float) else value
                    texts[case][column].add(keyed_text(dataset, column, rounded).casefold())
    return [
        {column: hash_of_texts(cells) for column, cells in of_case.items()} for of_case in texts
    ]


def hash_of_texts(texts: set[str]) -> str:
    return hex_digest(repr(sorted(texts)), n_bytes=4)


def changed_columns(dataset: Dataset, log: AnswerLog, matcher: Matcher) -> list[str] | None:
    """Find the columns which show that the answered cases are other cases now.

    The list is empty if they are the same cases, and None if the data has none of their ids.
    Mended cells, added features and a recoded column do not make other cases, as long as as many
    columns that tell cases apart have kept their values. An edited text has kept its value, and
    so has a picture that was resized or saved again.
    """
    stored = {matcher.position(key): columns for key, columns in log.fingerprints().items()}
    positions = [case for case in stored if case is not None][-MOST_COMPARED:]
    if not positions:
        return None
    then = pd.DataFrame([stored[case] for case in positions])
    now = pd.DataFrame(value_hashes(dataset, positions))
    in_both = [column for column in then if column in now]
    if not in_both:
        return [column for column in then if not column.endswith(SKETCH)]
    compared = [column for column in in_both if not dataset.spec.accepts("other-records", column)]
    is_same = then[compared].eq(now[compared]) | then[compared].isna()
    if is_same.all(axis=1).mean() >= 0.5:
        return []
    for column in sketched_columns(dataset):
        if column in compared and column + SKETCH in then:
            cells = contents(dataset, positions, column)
            is_same[column] |= _recognised(then[column + SKETCH].fillna("").tolist(), cells)
    if is_same.all(axis=1).mean() >= 0.5:
        return []

    def tells_cases_apart(column: str) -> bool:
        return len(then) < FEW_CASES or then[column].value_counts(normalize=True).max() < NEARLY_ALL

    changed = [column for column in compared if is_same[column].mean() < NEARLY_ALL]
    kept = [column for column in compared if column not in changed and tells_cases_apart(column)]
    if len(kept) >= max(len(changed), 1):
        return []
    return [column for column in compared if not is_same[column].all()]


def _recognised(sketches: list[str], cells: Iterable[list[Content]]) -> np.ndarray:
    """For each case, whether its `cells` have most of what its sketches have.

    Texts that follow a template share much, so it must also be more than other cases have.
    """
    of_case = np.repeat(np.arange(len(sketches)), [len(each.split()) for each in sketches])
    every = " ".join(sketches).split()
    n_sketches = np.bincount(of_case, minlength=len(sketches)).clip(1)
    shares = np.zeros((len(sketches), len(sketches)))
    for case, contents in enumerate(cells):
        if contents:
            best = np.max([content.shares_of(every) for content in contents], axis=0)
            shares[:, case] = np.bincount(of_case, best, len(sketches)) / n_sketches
    own = shares.diagonal()
    n_as_good = (shares >= own[:, None]).sum(axis=1) - 1
    return np.asarray((own == 1) | ((own >= 0.5) & (n_as_good <= len(own) // 10)))
