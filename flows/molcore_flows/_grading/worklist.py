"""A worklist: the riskiest cases first, each with the reason in words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from molcore import Assessment, Cases, MolError
from molcore.columns import TYPES
from molcore.errors import collected_warnings
from molcore.inspection import finding_shares, raised_by, top_pieces
from molcore.internal import UNKNOWN, most_responsible
from molcore_flows._grading.tables import DECIMALS, case_table
from molcore_flows._models.bundle import Bundle
from molcore_schemas import Dataset
from molcore_schemas.internal import TRACK_RECORD, history_words, name_key


def check_top(top: int | None) -> None:
    if top is not None and top < 1:
        raise MolError(f"--top must be 1 or more, not {top}.")


def severe_rank(bundle: Bundle) -> int:
    """What the model's report calls severe. An older model has it as the worst grade."""
    return int(bundle.calibration.get("severe_rank", len(bundle.spec.scale) - 1))


def worklist(bundle: Bundle, result: Assessment, dataset: Dataset, top: int | None) -> pd.DataFrame:
    """A case whose grade is withheld comes first, as it could be the worst of all."""
    risk = result.decisions.get("risk", result.proba[:, severe_rank(bundle) :].sum(axis=1))
    withheld = (result.ranks == UNKNOWN) & ~np.isnan(risk)
    expected = result.proba @ np.arange(len(result.scale))
    rows = np.lexsort((-expected, -risk.round(DECIMALS), ~withheld))[:top]
    with collected_warnings():  # they have been given of all cases
        some = bundle.estimator.assess(dataset.cases[rows])
    some = replace(some, decisions={name: own[rows] for name, own in result.decisions.items()})
    reasons = Reasons(bundle.estimator, some, dataset[rows], dataset.cases).in_words()
    decisions = {"risk": risk, "reason": np.empty(len(risk), object)} | result.decisions
    table = case_table(replace(result, decisions=decisions), dataset).iloc[rows]
    table = table.assign(reason=reasons)
    table.insert(len(table.columns) - 1, "driver", table.pop("driver"))
    return _with_carried(table, dataset, rows)


def _with_carried(table: pd.DataFrame, dataset: Dataset, rows: np.ndarray) -> pd.DataFrame:
    """They follow the ids. One that is named like a column of ours gets "case_" in front."""
    ids, taken = set(map(name_key, dataset.cases.ids.names)), set(map(name_key, table))
    for name, cells in () if dataset.carried is None else dataset.carried.items():
        if name_key(name) not in ids:
            heading = f"case_{name}" if name_key(name) in taken else name
            table.insert(list(table).index("grade"), heading, cells.array[rows])
    return table.reset_index(drop=True)


VALUES_NAMED, LONGEST_VALUE = 3, 120
NOTABLE = 0.2
"""A value is named if it does this share of what the strongest does, and a history's findings
if they have this share in the grade."""


@dataclass(frozen=True, eq=False)
class Reasons:
    """`result` is the assessment of `dataset`. Values are set against those in `usual`."""

    model: Any
    result: Assessment
    dataset: Dataset
    usual: Cases

    def in_words(self) -> list[str]:
        parts = [self._doubts(), *self._of_history(), self._of_findings()]
        texts = (" ".join(filter(None, own)) for own in zip(*parts, strict=True))
        return [text or "It has no finding." for text in texts]

    def _doubts(self) -> list[str]:
        doubts = self.result.decisions.get("doubt", [None] * len(self.dataset))
        return [doubt and f"The model cannot be trusted on it ({doubt})." for doubt in doubts]

    def _of_history(self) -> list[list[str]]:
        """The last grades, and what else in the track record raises the risk."""
        if not self.dataset.spec.history:
            return []
        rows, table = np.arange(len(self.dataset)), self.dataset.cases.findings(TRACK_RECORD)
        columns = history_words.untold(self.dataset)
        named = self._strongest(TRACK_RECORD, rows, columns, at_least=0)
        texts = [
            "; ".join(history_words.value(self.dataset, c, table[c].iloc[row]) for c in own)
            for row, own in zip(rows, named, strict=True)
        ]
        return [history_words.last_grades(self.dataset), [t and f"Raised by {t}." for t in texts]]

    def _of_findings(self) -> list[str]:
        """The finding that counts most, with its date if it is an earlier one."""
        cases, spec, texts = self.dataset.cases, self.dataset.spec, [""] * len(self.dataset)
        shares = finding_shares(self.model, self.result)
        elsewhere = shares.pop(TRACK_RECORD) if spec.history else np.zeros(len(cases))
        views, rows = most_responsible(cases, shares)
        for view in shares:
            own = np.flatnonzero((views == view) & (elsewhere <= 1 - NOTABLE))
            columns = [*spec.views[view].features, *([] if spec.history else spec.shared)]
            named = self._strongest(view, rows[own], list(dict.fromkeys(columns)), at_least=1)
            heads = [view] * len(own)
            if view in spec.earlier_views:
                heads = history_words.found(self.dataset, view, rows[own])
            for case, head, chosen in zip(own, heads, named, strict=True):
                values = "; ".join(self._cell(view, rows[case], column) for column in chosen)
                texts[case] = f"{head}: {values}." if values else f"{head}."
        return texts

    def _strongest(
        self, view: str, rows: np.ndarray, columns: Sequence[str], at_least: int
    ) -> list[list[str]]:
        """For each finding, the filled columns that raise its grade most."""
        cases, found = self.dataset.cases, []
        steps = raised_by(self.model, cases, view, rows, self.usual.findings(view)[columns])
        steps = steps.where(cases.findings(view)[columns].iloc[rows].notna().to_numpy())
        for own in steps.to_numpy():
            order = np.argsort(-own, kind="stable")[: min(VALUES_NAMED, (~np.isnan(own)).sum())]
            notable = own[order] > max(NOTABLE * own[order].max(initial=0), 0.005)
            found.append([columns[i] for i in order[: max(at_least, notable.sum())]])
        return found

    @cached_property
    def _pieces(self) -> dict[tuple[str, int], dict[str, Any]]:
        return top_pieces(self.result)

    def _cell(self, view: str, row: int, column: str) -> str:
        cell = self.dataset.cases.findings(view)[column].iloc[row]
        piece = self._pieces.get((view, row), {})
        if piece.get("column") == column and isinstance(cell, str) and "start" in piece:
            cell = cell[int(piece["start"]) : int(piece["end"])]
        cell = cell.item() if isinstance(cell, np.number) else cell
        text = " ".join(TYPES[self.dataset.kinds[column]].show(cell).split())
        return f"{column} = {text[:LONGEST_VALUE]}{'...' * (len(text) > LONGEST_VALUE)}"
