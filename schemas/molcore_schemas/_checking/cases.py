"""The checks that need whole cases."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from molcore.internal import UNKNOWN
from molcore.limits import MAX_CATEGORIES
from molcore_schemas._checking.columns import Columns
from molcore_schemas._checking.linking import Links
from molcore_schemas._checking.parsed import by_layout, stacked
from molcore_schemas._dataset import Dataset, finding_bounds
from molcore_schemas._problems import Problem

_FEWEST_TO_JUDGE, _MOST_TO_JUDGE = 50, 5_000
_GIVES_AWAY = 0.97


def check_grades(links: Links, dataset: Dataset) -> None:
    """Cases whose grade none of their findings accounts for."""
    spec, (worst, closed) = dataset.spec, finding_bounds(dataset.cases, dataset.spec)
    sound, empty = ~links.faulty_cases(), dataset.cases.counts().sum(axis=1) == 0
    unused = "Such cases are left out of training and scoring. Add their findings"
    if spec.history:
        empty[:] = False  # such a case has its track record
    elif spec.no_findings == "lowest":
        empty &= dataset.own_low > 0
    elif empty.any() and (dataset.own_low[empty] == 0).all():
        unused += ", or set `no_findings: lowest` if having none means the lowest grade"
    too_high = closed & (worst < dataset.own_low) & spec.use_finding_grades
    for own in links.listing:
        for role, column in own.layout.labels.items():
            graded = (own.ranks[role] != UNKNOWN) & sound[own.case]
            fault = "the case is graded above all of its findings"
            remedy = "Add the finding that set the grade, or set use_finding_grades: false."
            rows = graded & too_high[own.case] & (role != "at_most")
            own.report(rows, column, fault, remedy, "case-above-findings")
            fault = "the case is graded but has no finding"
            own.report(graded & empty[own.case], column, fault, f"{unused}.", "no-finding")


def check_features(links: Links, dataset: Dataset, columns: Columns) -> Iterator[Problem]:
    """Features that no model should be trained on as they are read."""
    spec, ranks = dataset.spec, np.append(dataset.ranks, UNKNOWN)
    # A sole feature that gives the grade is a rule that is to be learned.
    may_leak = spec.features_known_before if len(spec.feature_names) > 1 or spec.history else []
    for tables in by_layout(links.tables):
        file, targets = tables[0].table.file, [stacked([ranks[own.case] for own in tables])]
        for view in tables[0].layout.grades:
            targets.append(stacked([own.ranks[f"grade:{view}"] for own in tables]))
        for column in tables[0].values:
            values = stacked([own.values[column] for own in tables])
            if (n := len(getattr(values, "categories", ()))) > MAX_CATEGORIES:
                yield too_many_categories(file, column, n)
            elif column in may_leak and any(_gives_away(values, y) for y in targets):
                fault = "its values are the grades in other words"
                remedy = "Remove it from the features, unless it is known before a case is graded."
                yield Problem(file, fault, remedy, column, code="label-leak")
    for own in links.tables:  # file by file, as the grades may differ between files anyway
        own_ranks = ranks[own.case]
        for reader in (columns.reader(own, column) for column in own.values):
            if why := reader.conflict(reader.translated(own.raw(reader.column)), own_ranks):
                remedy = "If they are the same, join them with `map`."
                yield Problem(own.table.file, why, remedy, reader.column, code="spelling-conflict")


def too_many_categories(file: str, column: str, n: int) -> Problem:
    fault = f"it has {n:,} categories; the limit is {MAX_CATEGORIES:,}"
    remedy = "If it is free text, declare its type. If it is an id, remove it."
    return Problem(file, fault, remedy, column, code="too-large")


def _gives_away(values: np.ndarray, ranks: np.ndarray) -> bool:
    """Whether a few values each stand for one grade. A measurement with thresholds does not."""
    step = 1 + len(ranks) // _MOST_TO_JUDGE
    rows = np.flatnonzero(ranks[::step] != UNKNOWN) * step
    codes, distinct = pd.factorize(values[rows])
    codes, y = codes[codes >= 0], ranks[rows][codes >= 0]
    n_grades = len(np.unique(y))
    most = n_grades + 1 if distinct.dtype.kind == "f" else 3 * n_grades
    if len(y) < max(_FEWEST_TO_JUDGE, len(rows) / 2) or len(distinct) > most:
        return False
    counts = np.zeros((len(distinct), y.max() + 1))
    np.add.at(counts, (codes, y), 1)
    chance = counts.sum(axis=0).max()
    return len(y) - chance >= 15 and counts.max(axis=1).sum() - chance >= _GIVES_AWAY * (
        len(y) - chance
    )
