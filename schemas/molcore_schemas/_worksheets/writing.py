"""The sheet that an expert fills in."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from molcore_schemas._records import Records
from molcore_schemas._worksheets.keys import RESERVED, case_key, finding_keys, seal


def worksheet(dataset: Records, picks: pd.DataFrame, guesses: Any = None) -> pd.DataFrame:
    """A row for each of `picks` (position, view, finding, reason), with an empty grade."""
    cases, rows = dataset.cases, []
    for position, view, finding in picks[["position", "view", "finding"]].itertuples(index=False):
        one = dataset.take(np.array([position]))
        views = [v for v in cases.views if len(one.cases.findings(v))] if pd.isna(view) else [view]
        tables = {v: one.cases.findings(v) for v in views}
        row = {"view": None, "file": None, "line": None, "key": case_key(one.keys[0]) + seal(one)}
        if not pd.isna(view):
            at = tables[view].index.get_loc(finding)
            tables[view] = tables[view].iloc[[at]]
            row = {
                "view": view,
                **dataset.origins[view].loc[finding],
                "key": finding_keys(one, view)[at],
            }
        rows.append({**row, "findings": _described(tables)})
    sheet = dataset.take(picks["position"].to_numpy()).id_table(RESERVED)
    details = pd.DataFrame(rows, columns=["view", "file", "line", "findings", "key"], dtype=object)
    shown = ["view", "file", "line"] if details["view"].notna().any() else []
    sheet[[*shown, "findings"]] = details[[*shown, "findings"]]
    sheet["reason"] = picks["reason"].to_numpy()
    if guesses is not None:
        sheet["guess"] = guesses
    return sheet.assign(grade=None, key=details["key"])


def _described(tables: dict[str, pd.DataFrame]) -> str:
    parts = [
        f"{view}: {describe_finding(row)}"
        for view, table in tables.items()
        for row in table.head(10).to_dict("records")
    ]
    text = " | ".join(parts)
    return text if len(text) <= 500 else text[:497] + "..."


def describe_finding(row: dict[str, Any]) -> str:
    filled = ((name, value) for name, value in row.items() if pd.notna(value))
    return ", ".join(f"{k} {v:.6g}" if isinstance(v, float) else f"{k} {v}" for k, v in filled)
