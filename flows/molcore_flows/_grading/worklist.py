"""A worklist: withheld cases and then the riskiest, each with what set its risk in words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from molcore import Assessment, Cases, MolError
from molcore.columns import type_named
from molcore.errors import collected_warnings
from molcore.inspection import finding_shares, raised_by, top_pieces
from molcore.internal import IN_DOUBT, UNKNOWN, most_responsible
from molcore_flows._fitting import Estimator
from molcore_flows._grading.checks import Graded
from molcore_flows._grading.tables import DECIMALS, case_table
from molcore_flows._models.bundle import Bundle
from molcore_schemas import Dataset
from molcore_schemas.internal import TRACK_RECORD, case_headings, history_words, name_key

VALUES_NAMED = 3
LONGEST_VALUE = 120
NOTABLE = 0.2
"""A value is named if it does this share of what the strongest does, and a history's findings
if they have this share in the grade."""
SMALLEST_STEP = 0.005
"""Of the expected grade. A value that does less is not named."""


def check_top(top: int | None) -> None:
    if top is not None and top < 1:
        raise MolError(f"--top must be 1 or more, not {top}.")


def severe_rank(bundle: Bundle) -> int:
    """The rank from which the model's report calls a case severe; by default, the worst."""
    return int(bundle.calibration.get("severe_rank", len(bundle.spec.scale) - 1))


def chances_of_severe(graded: Graded) -> np.ndarray:
    return np.asarray(graded.assessment.proba[:, severe_rank(graded.bundle) :].sum(axis=1))


def withheld(graded: Graded) -> np.ndarray:
    """A mask of the cases that have findings, and get no grade as it could be too low."""
    return np.asarray((graded.assessment.ranks == UNKNOWN) & ~np.isnan(chances_of_severe(graded)))


def worklist(graded: Graded, top: int | None) -> pd.DataFrame:
    """The `top` riskiest cases. One whose grade is withheld comes first: it could be the worst."""
    result = graded.assessment
    risk = result.decisions.get("risk", chances_of_severe(graded))
    expected_rank = result.proba @ np.arange(len(result.scale))
    rows = np.lexsort((-expected_rank, -risk.round(DECIMALS), ~withheld(graded)))[:top]

    reasons = np.full(len(risk), None)
    reasons[rows] = _reasons_of(graded, rows)
    decisions = {"risk": risk, "reason": reasons} | result.decisions
    table = case_table(replace(graded, assessment=replace(result, decisions=decisions))).iloc[rows]
    for name in table.columns.intersection(["driver", IN_DOUBT]):
        table.insert(len(table.columns) - 1, name, table.pop(name))
    _insert_carried(table, graded.dataset, rows)
    return table.reset_index(drop=True)


def _reasons_of(graded: Graded, rows: np.ndarray) -> list[str]:
    model = graded.bundle.estimator
    listed = graded.dataset[rows]
    with collected_warnings():  # they have been given of all cases
        result = model.assess(listed.cases)
    decisions = {name: column[rows] for name, column in graded.assessment.decisions.items()}
    result = replace(result, decisions=decisions)
    return Reasons(model, result, listed, usual=graded.dataset.cases).in_words()


def _insert_carried(table: pd.DataFrame, dataset: Dataset, rows: np.ndarray) -> None:
    """Put the columns of `--carry` after the ids."""
    if dataset.carried is None:
        return
    ids = set(map(name_key, dataset.cases.ids.names))
    names = [name for name in dataset.carried if name_key(name) not in ids]
    for name, heading in zip(names, case_headings(names, list(table)), strict=True):
        cells = pd.Categorical(dataset.carried[name])  # a workbook judges the whole column
        table.insert(list(table).index("grade"), heading, cells[rows])


@dataclass(frozen=True, eq=False)
class Reasons:
    """Says what set the risk of each case of `dataset`, whose assessment is `result`.

    A value counts as a reason if it raises the grade against the values in `usual`.
    """

    model: Estimator
    result: Assessment
    dataset: Dataset
    usual: Cases

    def in_words(self) -> list[str]:
        parts = [self._doubts(), *self._of_history(), self._of_findings(), self._disagreements()]
        texts = (" ".join(filter(None, sentences)) for sentences in zip(*parts, strict=True))
        return [text or "It has no finding." for text in texts]

    def _doubts(self) -> list[str]:
        doubts = self.result.decisions.get("doubt", [None] * len(self.dataset))
        return [f"The model cannot be trusted on it ({why})." if why else "" for why in doubts]

    def _disagreements(self) -> list[str]:
        marks = self.result.driver_in_doubt
        if marks is None:
            return [""] * len(self.dataset)
        return ["Which finding counts most is in doubt." if mark else "" for mark in marks]

    def _of_history(self) -> list[list[str]]:
        """Two sentences for each case: its last grades, and what else in its record raises risk."""
        if not self.dataset.spec.history:
            return []
        records = self.dataset.cases.findings(TRACK_RECORD)
        rows = np.arange(len(self.dataset))
        named = self._strongest(TRACK_RECORD, rows, history_words.untold(self.dataset), at_least=0)
        raised = []
        for row, columns in enumerate(named):
            values = "; ".join(
                history_words.value(self.dataset, column, records[column].iloc[row])
                for column in columns
            )
            raised.append(f"Raised by {values}." if values else "")
        return [history_words.last_grades(self.dataset), raised]

    def _of_findings(self) -> list[str]:
        """The finding that counts most in each case, with its date if it is an earlier one."""
        cases = self.dataset.cases
        spec = self.dataset.spec
        shares = finding_shares(self.model, self.result)
        share_of_record = shares.pop(TRACK_RECORD) if spec.history else np.zeros(len(cases))
        shared = [] if spec.history else spec.shared
        views, rows = most_responsible(cases, shares)
        texts = [""] * len(cases)
        for view in shares:
            driven = np.flatnonzero((views == view) & (share_of_record <= 1 - NOTABLE))
            columns = list(dict.fromkeys([*spec.views[view].features, *shared]))
            named = self._strongest(view, rows[driven], columns, at_least=1)
            if view in spec.earlier_views:
                heads = history_words.found(self.dataset, view, rows[driven])
            else:
                heads = [view] * len(driven)
            for case, head, chosen in zip(driven, heads, named, strict=True):
                values = "; ".join(self._cell(view, rows[case], column) for column in chosen)
                texts[case] = f"{head}: {values}." if values else f"{head}."
        return texts

    def _strongest(
        self, view: str, rows: np.ndarray, columns: Sequence[str], at_least: int
    ) -> list[list[str]]:
        """For each finding, the filled columns that raise its grade most."""
        cases = self.dataset.cases
        steps = raised_by(self.model, cases, view, rows, self.usual.findings(view)[columns])
        filled = cases.findings(view)[columns].iloc[rows].notna().to_numpy()
        found = []
        for by_column in steps.where(filled).to_numpy():
            n_filled = (~np.isnan(by_column)).sum()
            order = np.argsort(-by_column, kind="stable")[: min(VALUES_NAMED, n_filled)]
            least = max(NOTABLE * by_column[order].max(initial=0), SMALLEST_STEP)
            n_named = max(at_least, (by_column[order] > least).sum())
            found.append([columns[place] for place in order[:n_named]])
        return found

    @cached_property
    def _pieces(self) -> dict[tuple[str, int], dict[str, Any]]:
        return top_pieces(self.result)

    def _cell(self, view: str, row: int, column: str) -> str:
        """A value as "column = value". Of a text that is cut, only the deciding piece."""
        cell = self.dataset.cases.findings(view)[column].iloc[row]
        piece = self._pieces.get((view, row), {})
        if piece.get("column") == column and isinstance(cell, str) and "start" in piece:
            cell = cell[int(piece["start"]) : int(piece["end"])]
        if isinstance(cell, np.number):
            cell = cell.item()
        text = " ".join(type_named(self.dataset.kinds[column]).show(cell).split())
        if len(text) > LONGEST_VALUE:
            text = text[:LONGEST_VALUE] + "..."
        return f"{column} = {text}"
