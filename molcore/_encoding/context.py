"""A finding's context: further columns that describe the other findings of its case."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import block_diag
from scipy.special import expit

from molcore._data.cases import Cases
from molcore._data.findings import gather
from molcore._data.splits import sample
from molcore._encoding.aspects import Aspect, ContextColumn, choose_aspects
from molcore._encoding.others import Members, Others
from molcore._encoding.terms import Terms
from molcore._encoding.view import ViewEncoder, compaction
from molcore._storage import stored
from molcore.columns._base import is_rare
from molcore.columns._encoded import Compaction, Encoded

SAMPLE = 40_000
"""About so many findings, in whole cases, choose the aspects."""
COMPARED_CASES = 1_000
"""So many cases show which columns are shared."""
MOST_COLUMNS_OF_OTHER_VIEWS = 100
"""Of the user's. The views that most often lie beside a finding come first."""
NUMBERS_OF_FULL_WEIGHT = 16
"""More added numbers weigh only as so many do, or they would blur the distances of a kernel."""
DECIMALS = 6
"""Sums are rounded, as their last digits depend on the order of the findings."""

Features = dict[str, Encoded]
"""Each view's findings, sorted by case."""
Owners = Mapping[str, np.ndarray]
"""For each view, the case of each finding."""
ViewRows = Mapping[str, np.ndarray]
"""For each view, the positions of some of its findings."""


@stored("plain-score")
@dataclass(frozen=True, eq=False)
class PlainScore:
    """A sparse linear score of one view's findings without their context.

    Attributes
    ----------
    unit : the standard deviation of the expected grades of all views' training findings.
    """

    terms: Terms
    weights: np.ndarray
    unit: float = 1.0

    def severity(self, X: Encoded) -> np.ndarray:
        """Each finding's expected grade, in that unit."""
        logits = self.terms(X).times(self.weights.astype(float))
        return np.asarray(expit(logits).sum(axis=1) / self.unit)


PlainScores = Mapping[str, PlainScore]


class Company:
    """The encoded findings of whole cases. Without `scores`, all count as equally severe."""

    def __init__(self, features: Features, owners: Owners, scores: PlainScores) -> None:
        self.features = features
        self._members = {}
        for view, X in features.items():
            is_scored = view in scores and len(X)
            severity = scores[view].severity(X) if is_scored else np.zeros(len(X))
            self._members[view] = Members(owners[view], severity)

    def others(self, view: str, source: str) -> Others:
        """For each finding of `view`, the others of its case in the view `source`."""
        return Others(self._members[view], None if source == view else self._members[source])

    def encode(self, view: str, aspects: list[Aspect]) -> list[Encoded]:
        """The columns that each aspect gives to the findings of `view`."""
        others = {source: self.others(view, source) for source in {each.view for each in aspects}}
        return [each.encode(self.features[each.view], others[each.view]) for each in aspects]


@stored("view-context")
@dataclass(frozen=True, eq=False)
class ViewContext:
    """The columns that the findings of one view gain. In each part they follow the view's others.

    Attributes
    ----------
    centre, spread : standardise the numbers that the aspects give.
    compaction : for the view's columns and the new ones together.
    """

    view: str
    aspects: list[Aspect]
    centre: np.ndarray
    spread: np.ndarray
    compaction: Compaction

    @classmethod
    def fit(cls, view: str, aspects: list[Aspect], company: Company) -> ViewContext:
        parts = company.encode(view, aspects)
        numbers = pd.DataFrame(np.hstack([part.numbers for part in parts]))
        spread = numbers.std(ddof=0).fillna(0).round(DECIMALS).replace(0, 1)
        joined = _joined(company.features[view], compaction(parts))
        return cls(view, aspects, numbers.mean().fillna(0).to_numpy(), spread.to_numpy(), joined)

    @property
    def weight(self) -> float:
        """The standard deviation that each added number is given."""
        return float(min(1, NUMBERS_OF_FULL_WEIGHT / max(len(self.centre), 1)) ** 0.5)

    def extended(self, company: Company) -> Encoded:
        """The view's findings, with their context."""
        X = company.features[self.view]
        added = Encoded.side_by_side(company.encode(self.view, self.aspects), len(X), np.float64)
        standard = np.round((added.numbers - self.centre) / self.spread * self.weight, DECIMALS)
        both = Encoded.side_by_side([X, replace(added, numbers=standard)], len(X), np.float64)
        return replace(both, compaction=self.compaction)

    def columns(self, encoders: Mapping[str, ViewEncoder]) -> list[ContextColumn]:
        """What each added column stands for, in their order within each part."""
        views = {aspect.view for aspect in self.aspects}
        meanings = {view: encoders[view].encoded_columns() for view in views}
        return [each for aspect in self.aspects for each in aspect.columns(meanings[aspect.view])]


@stored("context")
@dataclass(frozen=True, eq=False)
class Context:
    """Gives encoded findings their context.

    Attributes
    ----------
    by_view : it lacks the views whose training findings never had any.
    scores : they say which findings of a case are the milder, if any aspect needs to know.
    """

    by_view: dict[str, ViewContext]
    scores: PlainScores

    @classmethod
    def fit(
        cls,
        features: Features,
        owners: Owners,
        encoders: Mapping[str, ViewEncoder],
        *,
        fit_scores: Callable[[], PlainScores],
        shared: Collection[Hashable] = (),
        without: Collection[Hashable] = (),
    ) -> Context:
        """Choose each view's aspects from the findings of whole training cases.

        Parameters
        ----------
        fit_scores : gives `scores`. It is called only if they are needed.
        shared : columns that are the same in all findings of a case, so others add nothing to them.
        without : columns that no finding is to be told of.
        """
        features, owners = _sampled(features, owners)
        unscored = Company(features, owners, scores={})
        aspects: dict[str, list[Aspect]] = {view: [] for view in encoders}
        for view, encoder in encoders.items():
            left_out = {*without, *(column for column in encoder.columns if column in shared)}
            for source in _sources(view, owners, encoders):
                others = unscored.others(view, source)
                aspects[view] += choose_aspects(
                    encoders[source], features[source], others, left_out
                )

        needs_scores = any(aspect.is_of_milder for chosen in aspects.values() for aspect in chosen)
        scores = fit_scores() if needs_scores else {}
        company = Company(features, owners, scores)
        by_view = {
            view: ViewContext.fit(view, chosen, company)
            for view, chosen in aspects.items()
            if chosen
        }
        return cls(by_view, scores)

    def extended(self, features: Features, owners: Owners) -> Features:
        """The findings with their context. They must be all findings of their cases."""
        company = Company(features, owners, self.scores)
        return features | {view: each.extended(company) for view, each in self.by_view.items()}


def fit_context(
    cases: Cases,
    encoders: Mapping[str, ViewEncoder],
    rows: ViewRows,
    encoded: Features,
    *,
    fit_scores: Callable[[], PlainScores],
    without: Collection[Hashable] = (),
) -> tuple[Context, Features]:
    """Learn a context from the training findings at `rows`, which `encoded` has without one.

    Returns it, and those findings with it. The options are those of `Context.fit`.
    """
    whole = _rows_of_whole_cases(cases, rows)
    if not all(np.array_equal(whole[view], rows[view]) for view in rows):
        encoded = encode_findings(cases, encoders, context=None, rows=whole)
    owners = {view: cases.case_index(view)[whole[view]] for view in encoders}
    shared = shared_columns(cases)
    context = Context.fit(
        encoded, owners, encoders, fit_scores=fit_scores, shared=shared, without=without
    )
    return context, _only(rows, context.extended(encoded, owners), whole)


def encode_findings(
    cases: Cases,
    encoders: Mapping[str, ViewEncoder],
    context: Context | None,
    rows: ViewRows | None = None,
    dtype: type = np.float64,
) -> Features:
    """Each view's findings as a model sees them: all, or only those at `rows`.

    With a context, each is seen beside all others of its case, whether or not they are at `rows`.
    """
    if context is None:
        tables = {view: cases.features(view) for view in encoders}
        if rows is not None:
            tables = {view: table.take(rows[view]) for view, table in tables.items()}
        return {view: encoders[view].encode(table, dtype) for view, table in tables.items()}

    cases, rows = _at_home(cases, rows)
    owners = {view: cases.case_index(view) for view in encoders}
    if rows is None:
        features = context.extended(encode_findings(cases, encoders, context=None), owners)
    else:
        whole = _rows_of_whole_cases(cases, rows)
        owners = {view: owner[whole[view]] for view, owner in owners.items()}
        alone = encode_findings(cases, encoders, context=None, rows=whole)
        features = _only(rows, context.extended(alone, owners), whole)
    return {view: with_precision(X, dtype) for view, X in features.items()}


def with_precision(X: Encoded, dtype: type) -> Encoded:
    """The same findings, with numbers of this type. Context is always worked out in double."""
    return replace(X, numbers=X.numbers.astype(dtype, copy=False))


def _at_home(cases: Cases, rows: ViewRows | None) -> tuple[Cases, ViewRows | None]:
    """The same findings as rows of the cases that they were taken out of, if they were."""
    homes = {view: findings.home for view, findings in cases.by_view.items() if findings.home}
    if len(homes) < len(cases.views):
        return cases, rows
    if rows is not None:
        homes = {view: home.take(rows[view]) for view, home in homes.items()}
    return homes[cases.views[0]].cases, {view: home.rows for view, home in homes.items()}


def _rows_of_whole_cases(cases: Cases, rows: ViewRows) -> ViewRows:
    """The rows of all findings of the cases that have a finding at `rows`."""
    concerned = np.zeros(len(cases), dtype=bool)
    for view, chosen in rows.items():
        concerned[cases.case_index(view)[chosen]] = True
    return {view: np.flatnonzero(concerned[cases.case_index(view)]) for view in rows}


def _only(rows: ViewRows, features: Features, whole: ViewRows) -> Features:
    """The findings at `rows`, out of `features`, which has those at `whole`."""
    return {view: X[np.searchsorted(whole[view], rows[view])] for view, X in features.items()}


def shared_columns(cases: Cases) -> set[Hashable]:
    """The columns that have one value in all findings of a case, a few odd cases aside."""
    several = np.flatnonzero(cases.counts().sum(axis=1) > 1)
    cases = cases[several[sample(len(several), COMPARED_CASES, np.random.default_rng(0))]]
    cells: dict[Hashable, list[pd.Series]] = {}
    for view in cases.views:
        for column, values in cases.findings(view).items():
            comparable = values.astype(str) if values.dtype == object else values
            cells.setdefault(column, []).append(comparable.set_axis(cases.case_index(view)))

    shared = set()
    for column, parts in cells.items():
        by_case = pd.concat([part for part in parts if len(part)] or parts).groupby(level=0)
        n_compared = int((by_case.size() > 1).sum())
        n_varying = int((by_case.nunique(dropna=False) > 1).sum())
        if n_varying < n_compared / 2 and is_rare(n_varying, n_compared):
            shared.add(column)
    return shared


def _sources(view: str, owners: Owners, encoders: Mapping[str, ViewEncoder]) -> list[str]:
    """The views that a view's findings are told of: itself, and as many others as may be."""
    n_beside = {
        other: np.isin(owners[view], owner).sum()
        for other, owner in owners.items()
        if other != view
    }
    sources = [view]
    n_columns = 0
    for other in sorted(n_beside, key=lambda other: -n_beside[other]):
        if n_columns < MOST_COLUMNS_OF_OTHER_VIEWS:
            sources.append(other)
            n_columns += len(encoders[other].columns)
    return sources


def _sampled(features: Features, owners: Owners) -> tuple[Features, Owners]:
    """The findings of a sample of the cases."""
    n_findings = sum(map(len, owners.values()))
    if n_findings <= SAMPLE:
        return features, owners
    cases = np.unique(np.concatenate(list(owners.values())))
    n_cases = max(1, len(cases) * SAMPLE // n_findings)
    chosen = cases[sample(len(cases), n_cases, np.random.default_rng(0))]
    rows = {view: gather(owner, chosen)[0] for view, owner in owners.items()}
    return (
        {view: X[rows[view]] for view, X in features.items()},
        {view: owner[rows[view]] for view, owner in owners.items()},
    )


def _joined(X: Encoded, added: Compaction) -> Compaction:
    """The compaction of the columns of `X`, followed by the added ones."""
    assert X.compaction is not None, "a view's encoder sets it"
    indicators = sparse.block_diag([X.compaction.indicators, added.indicators])
    vectors = [each.vectors for each in (X.compaction, added) if each.vectors.size]
    return Compaction(
        sparse.csr_array(indicators, dtype=np.float32),
        np.asarray(block_diag(*vectors), dtype=np.float32),
    )
