"""What a model says of some cases, and what a method declares that it can do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from molcore._data.cases import Cases, case_prefixed
from molcore._data.findings import Segments
from molcore.errors import MolError

Columns = dict[str, Any]
"""The columns of a table by name: arrays of NumPy or pandas, all of one length."""

IN_DOUBT = "driver_in_doubt"
LEAST_AGREEMENT = 0.75
"""A deciding finding is in doubt if a smaller share of the refits names it."""


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What an estimator can do beyond grading cases. It declares them as `capabilities`.

    Parameters
    ----------
    findings : bool
        It grades single findings, and so can name the one that decides a case. A plugin's method
        is asked for a finding's grade through a case that holds only that finding.
    bounds : bool
        `fit` takes `at_least` and `at_most`, and learns from partly graded cases.
    weights : bool
        `fit` takes `sample_weight`.
    posterior : bool
        It knows its own doubt, and has `information_gain(cases)` for active learning.
    monotone : bool
        Adding a finding to a case never makes a severe grade less likely.
    context : bool
        It grades a finding in the light of its case's others, so a finding that is assessed as a
        case of its own may get another grade.
    refits : bool
        It holds refits of itself, so assessments have `agreement` and `driver_in_doubt`.
    points : bool
        It is a points table: it has `table()` and `totals()`, and assessments have `points`.
    """

    findings: bool = False
    bounds: bool = False
    weights: bool = False
    posterior: bool = False
    monotone: bool = False
    context: bool = False
    refits: bool = False
    points: bool = False


class ViewGrades(NamedTuple):
    """The ranks, probabilities and responsibilities of one view's findings, row by row.

    `votes` has the share of the model's refits that name each finding as the one that decides its
    case. It is None if the model has no refits.
    """

    ranks: np.ndarray
    proba: np.ndarray
    responsibility: np.ndarray
    votes: np.ndarray | None = None

    @classmethod
    def concat(cls, parts: Sequence[ViewGrades]) -> ViewGrades:
        votes = [part.votes for part in parts if part.votes is not None]
        return cls(
            ranks=np.concatenate([part.ranks for part in parts]),
            proba=np.concatenate([part.proba for part in parts]),
            responsibility=np.concatenate([part.responsibility for part in parts]),
            votes=np.concatenate(votes) if votes else None,
        )

    def with_ranks(self, ranks: np.ndarray) -> ViewGrades:
        return self._replace(ranks=ranks)


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """All that a model says of some cases. An estimator's `assess` returns it.

    `cases` and `findings` are the tables for people. The arrays behind them are attributes too.

    Attributes
    ----------
    subject : Cases
        What was assessed.
    scale : ndarray of shape (n_grades,)
    ranks : ndarray of shape (n_cases,)
        Each grade's place on the scale, from 0; -1 for a case that has no finding.
    proba : ndarray of shape (n_cases, n_grades)
        In the order of the scale; NaN for a case that has no finding.
    by_view : dict
        For each view, the `ranks`, `proba` and `responsibility` of the rows of
        `subject.findings(view)`, and their `votes`: the share of the model's refits that name each
        as the deciding one, or None. It is empty if the method cannot grade findings.
    decisions : dict of arrays of shape (n_cases,)
        Further columns of `cases`, which decisions add.
    doubts : dict of boolean arrays of shape (n_cases,)
        The cases whose grade cannot be trusted, for each reason that some case has. A reason is a
        code and a column or view, such as "out-of-range:depth".
    by_piece : dict of data frames
        For each view that the model cuts, a row per piece: the `row` of its finding, its `column`,
        its own `rank`, its `share` in the finding, its `chance` of a flaw, and its place.
    """

    subject: Cases
    scale: np.ndarray
    ranks: np.ndarray
    proba: np.ndarray
    by_view: dict[str, ViewGrades]
    decisions: Columns = field(default_factory=dict)
    doubts: dict[str, np.ndarray] = field(default_factory=dict)
    by_piece: dict[str, pd.DataFrame] = field(default_factory=dict)

    def __repr__(self) -> str:
        n_ungraded, *counts = np.bincount(self.ranks + 1, minlength=len(self.scale) + 1)
        grades = [f"{grade}: {n:,}" for grade, n in zip(self.scale, counts, strict=True)]
        if n_ungraded:
            grades.append(f"no grade: {n_ungraded:,}")
        tables = [".cases"]
        if self.by_view:
            tables.append(".findings")
        if self.by_piece:
            tables.append(".pieces")
        return (
            f"<Assessment of {len(self.ranks):,} cases; {', '.join(grades)}; "
            f"see {', '.join(tables)}>"
        )

    @cached_property
    def drivers(self) -> tuple[np.ndarray, np.ndarray]:
        """Each case's deciding finding: its view, and its row in `subject.findings(view)`.

        They are None and -1 where the case has no finding, or the method cannot grade findings.
        """
        return _drivers(self.subject, self.by_view)

    @cached_property
    def agreement(self) -> np.ndarray | None:
        """For each case, the share of the model's refits that name the same deciding finding.

        It is NaN where the case has no finding. Only `joint` and `blend` have refits; for a model
        that has none, this is None.
        """
        votes = {view: each.votes for view, each in self.by_view.items() if each.votes is not None}
        if not votes:
            return None
        views, rows = self.drivers
        agreement = np.full(len(rows), np.nan)
        for view, of_findings in votes.items():
            is_decided_here = views == view
            agreement[is_decided_here] = of_findings[rows[is_decided_here]]
        return agreement

    @cached_property
    def driver_in_doubt(self) -> np.ndarray | None:
        """A mask of the cases whose deciding finding fewer than three refits in four name.

        A case of the lowest grade is never among them, as all its findings have that grade. For a
        model that has no refits, this is None.
        """
        if self.agreement is None:
            return None
        return np.asarray((self.agreement < LEAST_AGREEMENT) & (self.ranks != 0))

    @cached_property
    def cases(self) -> pd.DataFrame:
        """A row per case: its id, `grade`, `driver` (a view), any decisions, and `p_<grade>`.

        If the model has refits, `driver_in_doubt` comes before the probabilities.
        """
        return self._with_ids(case_columns(self), slice(None))

    @cached_property
    def findings(self) -> pd.DataFrame:
        """A row per finding, sorted by case.

        The columns are the case's id, `view`, `finding` (the row's index label in its own table),
        `grade`, `responsibility` (its share in the case's grade; a case's shares sum to 1), and a
        probability `p_<grade>` for each grade.
        """
        return self._with_ids(*finding_columns(self))

    @cached_property
    def pieces(self) -> pd.DataFrame:
        """A row per piece of a text or picture, sorted by case.

        The columns are the case's id, `view`, `finding`, `column`, `grade`, `responsibility` (a
        finding's is shared among its pieces), `chance` (that the piece is a flaw, which is any
        grade above the mildest), and the place: `start` and `end` in characters, or `left`, `top`,
        `right` and `bottom` in pixels of the upright picture. A finding has the grade of its most
        responsible piece, and none of its pieces has a higher grade or chance than it has.
        """
        return self._with_ids(*piece_columns(self))

    def _with_ids(self, columns: Columns, positions: np.ndarray | slice) -> pd.DataFrame:
        """The columns as a table, after the ids of the cases at these positions."""
        ids = self.subject.ids[positions]
        defaults = ["case"] if ids.nlevels == 1 else [f"case_{i}" for i in range(ids.nlevels)]
        names = [
            default if name is None else name
            for name, default in zip(ids.names, defaults, strict=True)
        ]
        table = ids.to_frame(index=False).set_axis(case_prefixed(names, columns), axis=1)
        return table.join(pd.DataFrame(columns))


def most_responsible(cases: Cases, shares: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The view and row of each case's largest share. Among equals, the first."""
    views = np.full(len(cases), None)
    rows = np.full(len(cases), -1)
    largest = np.full(len(cases), -1.0)
    for view, share in shares.items():
        segments = Segments(cases.case_index(view))
        leaders = segments.leaders(share)
        is_larger = share[leaders] > largest[segments.owners]
        positions = segments.owners[is_larger]
        views[positions] = view
        rows[positions] = leaders[is_larger]
        largest[positions] = share[leaders[is_larger]]
    return views, rows


def agreeing_with_cases(
    by_view: dict[str, ViewGrades], cases: Cases, case_ranks: np.ndarray
) -> dict[str, ViewGrades]:
    """The findings' grades, so that none is above its case and the deciding one equals it."""
    if not by_view:
        return {}
    deciding_view, deciding_row = _drivers(cases, by_view)
    agreeing = {}
    for view, grades in by_view.items():
        ranks = np.minimum(grades.ranks, case_ranks[cases.case_index(view)])
        is_decided_here = deciding_view == view
        ranks[deciding_row[is_decided_here]] = case_ranks[is_decided_here]
        agreeing[view] = grades.with_ranks(ranks)
    return agreeing


def case_columns(result: Assessment) -> Columns:
    """The columns of `result.cases` that follow the id."""
    return {"grade": as_grades(result.ranks, result.scale), **columns_after_grade(result)}


def columns_after_grade(result: Assessment) -> Columns:
    deciding_view, _ = result.drivers
    marks = {} if result.driver_in_doubt is None else {IN_DOUBT: result.driver_in_doubt}
    return {
        "driver": deciding_view,
        **result.decisions,
        **marks,
        **_probabilities(result.proba, result.scale),
    }


def finding_columns(result: Assessment) -> tuple[Columns, np.ndarray]:
    """The columns of `result.findings` that follow the id, and the position of each row's case."""
    if not result.by_view:
        raise MolError(
            "This model's method cannot grade findings. Train with one that can, such as 'joint' "
            "or 'blend'."
        )
    views = list(result.by_view)
    owners = [result.subject.case_index(view) for view in views]
    position = np.concatenate(owners)
    order = np.argsort(position, kind="stable")
    grades = ViewGrades.concat(list(result.by_view.values()))

    labels = [_finding_labels(result.subject, view) for view in views]
    # An empty index has a type too, which would change that of the others.
    first, *rest = [index for index in labels if len(index)] or labels
    columns = {
        "view": np.repeat(np.array(views, dtype=object), [len(owner) for owner in owners])[order],
        "finding": first.append(rest)[order],
        "grade": as_grades(grades.ranks[order], result.scale),
        "responsibility": grades.responsibility[order],
        **_probabilities(grades.proba[order], result.scale),
    }
    return columns, position[order]


def piece_columns(result: Assessment) -> tuple[Columns, np.ndarray]:
    """The columns of `result.pieces` that follow the id, and the position of each row's case."""
    if not result.by_piece:
        raise MolError(
            "This model has no pieces. Give a column of text or pictures `pieces`, and train with "
            "the method 'joint'.",
            code="no-pieces",
        )
    table = pd.concat([_pieces_of_view(result, view) for view in result.by_piece])
    table = table.sort_values("position", kind="stable", ignore_index=True)
    position = table.pop("position").to_numpy()
    return {name: column.array for name, column in table.items()}, position


def _pieces_of_view(result: Assessment, view: str) -> pd.DataFrame:
    pieces = result.by_piece[view]
    findings = result.by_view[view]
    rows = pieces["row"].to_numpy()
    share = pieces["share"].to_numpy()

    # No piece is above its finding, and the most responsible one equals it.
    ranks = np.minimum(pieces["rank"].to_numpy(), findings.ranks[rows])
    leaders = Segments(rows).leaders(share)
    ranks[leaders] = findings.ranks[rows[leaders]]

    columns = {
        "position": result.subject.case_index(view)[rows],
        "view": view,
        "finding": _finding_labels(result.subject, view)[rows],
        "column": pieces["column"],
        "grade": as_grades(ranks, result.scale),
        "responsibility": share * findings.responsibility[rows],
        "chance": pieces["chance"],
    }
    places = pieces.drop(columns=["row", "column", "rank", "share", "chance"])
    return pd.DataFrame(columns).join(places)


def as_grades(ranks: np.ndarray, scale: np.ndarray) -> pd.Categorical:
    """The ranks as an ordered column of grades, which is empty where a rank is -1."""
    return pd.Categorical.from_codes(ranks, pd.Index(scale, tupleize_cols=False), ordered=True)


def _drivers(cases: Cases, by_view: dict[str, ViewGrades]) -> tuple[np.ndarray, np.ndarray]:
    shares = {view: grades.responsibility for view, grades in by_view.items()}
    return most_responsible(cases, shares)


def _finding_labels(cases: Cases, view: str) -> pd.Index:
    return cases.features(view).labels.to_flat_index()


def _probabilities(proba: np.ndarray, scale: np.ndarray) -> dict[str, np.ndarray]:
    return {f"p_{grade}": column for grade, column in zip(scale.tolist(), proba.T, strict=True)}
