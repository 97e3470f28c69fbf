"""What makes findings severe, found by giving them other values and assessing them again."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from molcore._assessment import Assessment, Capabilities
from molcore._data.cases import Cases
from molcore._data.derived import single_findings, with_features
from molcore._data.findings import Segments, shares_within_cases
from molcore._data.scale import expected_ranks
from molcore._data.splits import sample
from molcore._out_of_fold import Assessor
from molcore.errors import collected_warnings
from molcore.inspection._values import parts_of, without_part

MOST_CELLS = 2_000_000

Change = Mapping[tuple[str, Hashable], Sequence[Any]]
"""For some views and columns, the new value in every finding of the view."""


class Capable(Assessor, Protocol):
    """A fitted model that declares what it can do."""

    @property
    def capabilities(self) -> Capabilities: ...


class Variant(NamedTuple):
    """The cases' ranks and probabilities, and those of findings if the method grades them."""

    ranks: np.ndarray
    proba: np.ndarray
    by_view: dict[str, np.ndarray]


def variants(
    model: Assessor, cases: Cases, changes: Sequence[Change], decided: bool = False
) -> Iterator[Variant]:
    """The outcome of each change alone. Many are assessed in one call, on copies of the cases.

    A model's decisions change no chance, so they are left out unless the ranks are to be `decided`.
    """
    if hasattr(model, "decisions_") and not decided:
        model = model.estimator_  # type: ignore[attr-defined]
    cells = sum(cases.findings(name).size for name in cases.views)
    at_once = max(1, MOST_CELLS // max(cells, 1))
    for start in range(0, len(changes), at_once):
        batch = changes[start : start + at_once]
        copies = cases[np.tile(np.arange(len(cases)), len(batch))]
        for view in dict.fromkeys(view for change in batch for view, _ in change):
            table = _changed(copies.findings(view), view, batch)
            copies = with_features(copies, view, table)
        with collected_warnings():  # they would be about values that no case really has
            result = model.assess(copies)
        ranks = np.split(result.ranks, len(batch))
        proba = np.split(result.proba, len(batch))
        by_view = {view: np.split(each.proba, len(batch)) for view, each in result.by_view.items()}
        for place in range(len(batch)):
            yield Variant(ranks[place], proba[place], {v: by_view[v][place] for v in by_view})


def _changed(copies: pd.DataFrame, view: str, batch: Sequence[Change]) -> pd.DataFrame:
    """A view's findings in all copies of the cases, each copy with its own change."""
    table = copies.copy()
    n_findings = len(copies) // len(batch)
    columns = (column for change in batch for changed, column in change if changed == view)
    for column in dict.fromkeys(columns):
        before = copies[column].iloc[:n_findings]
        unchanged = before.tolist()
        cells = [cell for change in batch for cell in change.get((view, column), unchanged)]
        kind = "category" if before.dtype == "category" else before.dtype
        table[column] = pd.Series(cells, dtype=object).astype(kind).array
    return table


MOST_PARTS = 200
SMALLEST = 1e-9


class Attribution(NamedTuple):
    """By how many steps a column raises the expected grade, and how much each of its parts does.

    The parts are the words of a text, or the tags of a list.
    """

    column: Hashable
    steps: float
    parts: dict[str, float]


def attributions(
    model: Capable, case: Cases, view: str, row: int, others: pd.DataFrame
) -> list[Attribution]:
    """For the finding at `row` of one case's view, its columns from the strongest down.

    A value is set against those of `others`, which are ordinary findings of the same view; a word
    or tag against the same cell without it. Under context, the case's other findings weigh as much
    as `others`, since a value that is ordinary elsewhere may stand out beside them.
    """
    table = case.findings(view)
    if model.capabilities.context and len(table) > 1:
        siblings = np.resize(np.delete(np.arange(len(table)), row), len(others))
        others = pd.concat([others, table.iloc[siblings]])
    trials: list[tuple[Hashable, str | None, Any]] = []
    for column, values in table.items():
        cell = values.iloc[row]
        kind = case.types.get(column)
        trials += [(column, None, other) for other in others[column].tolist() or [None]]
        parts = parts_of(cell, kind)[:MOST_PARTS]
        trials += [(column, part, without_part(cell, kind, part)) for part in parts]

    cells = {column: values.tolist() for column, values in table.items()}
    changes = [
        {(view, column): [*cells[column][:row], value, *cells[column][row + 1 :]]}
        for column, _, value in trials
    ]

    def severity_in(variant: Variant) -> float:
        if variant.by_view:
            return float(expected_ranks(variant.by_view[view])[row])
        # A method that cannot grade findings is judged by its grade for the case.
        return float(expected_ranks(variant.proba)[0])

    actual, *changed = map(severity_in, variants(model, case, [{}, *changes]))
    drops: dict[Hashable, dict[str | None, list[float]]] = {column: {} for column in table}
    for (column, part, _), severity in zip(trials, changed, strict=True):
        drops[column].setdefault(part, []).append(float(actual - severity))

    found = []
    for column, by_part in drops.items():
        steps = float(np.mean(by_part.pop(None)))
        raising = [(str(part), drop) for part, (drop,) in by_part.items() if drop > SMALLEST]
        raising.sort(key=lambda pair: -pair[1])
        found.append(Attribution(column, steps, dict(raising)))
    return sorted(found, key=lambda each: -each.steps)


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
    model: Capable, cases: Cases, view: str, rows: np.ndarray, usual: pd.DataFrame
) -> pd.DataFrame:
    """For some of a view's findings, by how many steps each column raises the expected grade.

    A value is set against those of a few of the `usual` findings. Only their columns are tried.
    Under context it is also set against the other findings of its case, as in `attributions`.
    """
    if usual.empty or not len(rows):
        return pd.DataFrame(0.0, rows, usual.columns)
    tried, places = _apart(model, cases, view, rows)
    n_cells = tried.counts().sum() * usual.shape[1]
    n_others = int(np.clip(MOST_TRIALS // n_cells, FEWEST_OTHERS, MOST_OTHERS))
    others = usual.iloc[sample(len(usual), n_others, np.random.default_rng(0))]

    # Each trial has, for each finding, the row of `donors` whose value it takes.
    donors = pd.concat([others, tried.findings(view)[others.columns]])
    trials = [np.full(len(rows), number) for number in range(len(others))]
    if model.capabilities.context:
        owner = tried.case_index(view)
        trials += [len(others) + _siblings(owner, places, n) for n in range(len(others))]

    def with_values(column: Hashable, trial: np.ndarray) -> Change:
        cells = tried.findings(view)[column].tolist()
        for place, value in zip(places, donors[column].iloc[trial].tolist(), strict=True):
            cells[place] = value
        return {(view, column): cells}

    def severity_in(variant: Variant) -> np.ndarray:
        proba = variant.by_view[view][places] if variant.by_view else variant.proba
        return expected_ranks(proba)

    changes = [with_values(column, trial) for column in others for trial in trials]
    actual, *changed = map(severity_in, variants(model, tried, [{}, *changes]))
    without = np.reshape(changed, (others.shape[1], len(trials), len(rows))).mean(axis=1)
    return pd.DataFrame((actual - without).T, rows, usual.columns)


def _apart(model: Capable, cases: Cases, view: str, rows: np.ndarray) -> tuple[Cases, np.ndarray]:
    """A case for each of these findings, and the finding's row in them.

    The case holds nothing else, unless the model grades a finding by its case's others.
    """
    if not model.capabilities.context:
        singles, origin = single_findings(cases)
        return singles[np.flatnonzero(origin["view"] == view)[rows]], np.arange(len(rows))
    owner = cases.case_index(view)
    whole = cases[owner[rows]]
    within_case = rows - np.searchsorted(owner, owner[rows])
    return whole, np.searchsorted(whole.case_index(view), np.arange(len(rows))) + within_case


def _siblings(owner: np.ndarray, rows: np.ndarray, n: int) -> np.ndarray:
    """For each of `rows`, the nth other finding of its case, in a circle; itself if it is alone."""
    first = np.searchsorted(owner, owner[rows])
    size = np.searchsorted(owner, owner[rows], side="right") - first
    step = 1 + n % np.maximum(size - 1, 1)
    return np.asarray(first + (rows - first + step) % size)


def could_be_worse(model: Assessor, cases: Cases, changes: Sequence[Change]) -> np.ndarray:
    """A mask of the cases that would get a more severe grade after one of these changes."""
    tried = variants(model, cases, [{}, *changes], decided=True)
    actual, *others = (variant.ranks for variant in tried)
    return np.asarray(np.max(others, axis=0) > actual)
