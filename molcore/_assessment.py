"""What a model says of some cases, and what a method declares that it can do."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from molcore._data.cases import Cases
from molcore._data.segments import Segments
from molcore._errors import MolError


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
    points : bool
        It is a points table: it has `table()` and `totals()`, and assessments have `points`.
    """

    findings: bool = False
    bounds: bool = False
    weights: bool = False
    posterior: bool = False
    monotone: bool = False
    points: bool = False


class ViewGrades(NamedTuple):
    """The ranks, probabilities and responsibilities of one view's findings, row by row."""

    ranks: np.ndarray
    proba: np.ndarray
    responsibility: np.ndarray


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
        `subject.findings(view)`. It is empty if the method cannot grade findings.
    decisions : dict of arrays of shape (n_cases,)
        Further columns of `cases`, which decisions add.
    doubts : dict of boolean arrays of shape (n_cases,)
        The cases whose grade cannot be trusted, for each reason that some case has. A reason is a
        code and a column or view, such as "out-of-range:depth".
    by_piece : dict of data frames
        For each view that the model cuts, a row per piece: the `row` of its finding, its `column`,
        its own `rank`, its `share` in the finding, and its place.
    """

    subject: Cases
    scale: np.ndarray
    ranks: np.ndarray
    proba: np.ndarray
    by_view: dict[str, ViewGrades]
    decisions: dict[str, Any] = field(default_factory=dict)
    doubts: dict[str, np.ndarray] = field(default_factory=dict)
    by_piece: dict[str, pd.DataFrame] = field(default_factory=dict)

    def __repr__(self) -> str:
        counts = np.bincount(self.ranks + 1, minlength=len(self.scale) + 1)
        grades = [f"{grade}: {n:,}" for grade, n in zip(self.scale, counts[1:], strict=True)]
        grades += [f"no grade: {counts[0]:,}"] if counts[0] else []
        tables = ["cases"] + ["findings"] * bool(self.by_view) + ["pieces"] * bool(self.by_piece)
        return (
            f"<Assessment of {len(self.ranks):,} cases; {', '.join(grades)}; "
            f"see {', '.join(f'.{name}' for name in tables)}>"
        )

    @cached_property
    def drivers(self) -> tuple[np.ndarray, np.ndarray]:
        """Each case's deciding finding: its view, and its row in `subject.findings(view)`.

        They are None and -1 where the case has no finding, or the method cannot grade findings.
        """
        return most_responsible(
            self.subject, {v: g.responsibility for v, g in self.by_view.items()}
        )

    @cached_property
    def cases(self) -> pd.DataFrame:
        """A row per case: its id, `grade`, `driver` (a view), any decisions, and `p_<grade>`."""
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
        finding's is shared among its pieces), and the place: `start` and `end` in characters, or
        `left`, `top`, `right` and `bottom` in pixels of the upright picture. A finding has the
        grade of its most responsible piece, and none of its pieces has a higher one.
        """
        return self._with_ids(*piece_columns(self))

    def _with_ids(self, columns: dict[str, Any], rows: Any) -> pd.DataFrame:
        ids = self.subject.ids[rows]
        unnamed = ["case"] if ids.nlevels == 1 else [f"case_{i}" for i in range(ids.nlevels)]
        names = [
            other if name is None else name for name, other in zip(ids.names, unnamed, strict=True)
        ]
        table = ids.to_frame(index=False).set_axis(
            [f"case_{n}" if n in columns else n for n in names], axis=1
        )
        return table.join(pd.DataFrame(columns))


def most_responsible(cases: Cases, shares: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The view and row of each case's largest share. Among equals, the first."""
    views, rows, most = (
        np.full(len(cases), None),
        np.full(len(cases), -1),
        np.full(len(cases), -1.0),
    )
    for view, share in shares.items():
        segments = Segments(cases.case_index(view))
        leaders = segments.leaders(share)
        wins = share[leaders] > most[segments.owners]
        won, leaders = segments.owners[wins], leaders[wins]
        views[won], rows[won], most[won] = view, leaders, share[leaders]
    return views, rows


def case_columns(result: Assessment) -> dict[str, Any]:
    """The columns of `result.cases` that follow the id."""
    return {
        "grade": _grades(result.ranks, result.scale),
        "driver": result.drivers[0],
        **result.decisions,
        **_probabilities(result.proba, result.scale),
    }


def finding_columns(result: Assessment) -> tuple[dict[str, Any], np.ndarray]:
    """The columns of `result.findings` that follow the id, and the position of each row's case."""
    if not result.by_view:
        raise MolError(
            "This model's method cannot grade findings. Train with one that can, such as 'joint' "
            "or 'blend'."
        )
    cases, views = result.subject, list(result.by_view)
    owners = [cases.case_index(view) for view in views]
    order = np.argsort(position := np.concatenate(owners), kind="stable")
    ranks, proba, shares = (
        np.concatenate(p)[order] for p in zip(*result.by_view.values(), strict=True)
    )
    labels = [cases.findings(view).index.to_flat_index() for view in views]
    first, *rest = [index for index in labels if len(index)] or labels
    columns = {
        "view": np.repeat(np.array(views, dtype=object), list(map(len, owners)))[order],
        "finding": first.append(rest)[order],
        "grade": _grades(ranks, result.scale),
        "responsibility": shares,
        **_probabilities(proba, result.scale),
    }
    return columns, position[order]


def piece_columns(result: Assessment) -> tuple[dict[str, Any], np.ndarray]:
    """The columns of `result.pieces` that follow the id, and the position of each row's case."""
    if not result.by_piece:
        raise MolError(
            "This model has no pieces. Give a column of text or pictures `pieces`, and train with "
            "the method 'joint'.",
            code="no-pieces",
        )
    tables = []
    for view, own in result.by_piece.items():
        rows, share, finding = own["row"].to_numpy(), own["share"].to_numpy(), result.by_view[view]
        ranks, leaders = np.minimum(own["rank"], finding.ranks[rows]), Segments(rows).leaders(share)
        ranks.iloc[leaders] = finding.ranks[rows[leaders]]
        columns = {
            "position": result.subject.case_index(view)[rows],
            "view": view,
            "finding": result.subject.findings(view).index.to_flat_index()[rows],
            "column": own["column"],
            "grade": _grades(ranks.to_numpy(), result.scale),
            "responsibility": share * finding.responsibility[rows],
        }
        tables.append(
            pd.DataFrame(columns).join(own.drop(columns=["row", "column", "rank", "share"]))
        )
    table = pd.concat(tables).sort_values("position", kind="stable", ignore_index=True)
    position = table.pop("position").to_numpy()
    return {name: column.array for name, column in table.items()}, position


def _grades(ranks: np.ndarray, scale: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(ranks, pd.Index(scale, tupleize_cols=False), ordered=True)


def _probabilities(proba: np.ndarray, scale: np.ndarray) -> dict[str, np.ndarray]:
    return {f"p_{grade}": column for grade, column in zip(scale.tolist(), proba.T, strict=True)}
