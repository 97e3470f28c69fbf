"""One case as it would be with other values: the `--set` of `mol explain`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from molcore import Cases, MolError
from molcore.internal import Findings, did_you_mean
from molcore_schemas import DataError, Spec
from molcore_schemas.internal import load_for_prediction, name_key

Rows = dict[str, list[dict[str, Any]]]


def with_values(
    case: Cases,
    settings: Sequence[str],
    driver: tuple[str, int] | None,
    spec: Spec,
    kinds: dict[str, str],
) -> tuple[Cases, list[str]]:
    """The changed case, and each change in words. `driver` is the deciding finding's view and row.

    A column of the deciding finding changes there alone. Any other changes in every finding that
    has it, or else makes a new finding.
    """
    rows: Rows = {view: case.findings(view).to_dict("records") for view in case.views}
    changes = []
    for setting in settings:
        column, text = _column_and_text(setting, spec)
        views = [view for view in case.views if column in case.findings(view)]
        targets, where = [row for view in views for row in rows[view]], ""
        if driver and driver[0] in views and column not in spec.shared and len(targets) > 1:
            targets, where = [rows[driver[0]][driver[1]]], " in the deciding finding"
        elif not targets:
            known = {c: v for own in rows.values() for row in own for c, v in row.items()}
            shared = {name: known[name] for name in spec.shared if name in known}
            rows[views[0]] = targets = [dict.fromkeys(case.findings(views[0])) | shared]
            where = f" in a new finding of {views[0]}"
        elif len(targets) > 1 and column not in spec.shared:
            where = f" in {len(targets)} findings"
        value = _parsed(column, text, spec, kinds)
        for row in targets:
            row[column] = value
        changes.append(f"{column} = {text.strip() or '(empty)'}{where and ','}{where}")
    changed = {view: _findings(own, case.findings(view), spec, view) for view, own in rows.items()}
    return Cases(changed, case.ids, None, case.types), changes


def _column_and_text(setting: str, spec: Spec) -> tuple[str, str]:
    """A column's own name may hold an equals sign, so each is tried in turn."""
    features = {name_key(name): name for name in spec.feature_names}
    for at in (i for i, character in enumerate(setting) if character == "="):
        if column := features.get(name_key(setting[:at])):
            return column, setting[at + 1 :]
    if "=" not in setting:
        raise MolError(f"--set takes COLUMN=VALUE, not {setting!r}.")
    name = setting.partition("=")[0]
    raise MolError(f"--set: {name!r} is not a feature.{did_you_mean(name, spec.feature_names)}")


def _parsed(column: str, text: str, spec: Spec, kinds: dict[str, str]) -> Any:
    """By the rules for a file's cells: it is read as a table of one column and one row."""
    if kinds[column] == "image":
        return str(Path(text).resolve(strict=True)) if text else None
    keys = {"name": spec.name, "data": "--set", "scale": spec.scale, "missing": spec.missing}
    alone = Spec.model_validate(keys | {"views": {"set": {"features": [column]}}}).model_copy(
        update={"read": spec.for_other_files().read, "columns": {column: spec.column_spec(column)}}
    )
    try:
        cases = load_for_prediction(alone, kinds, {None: pd.DataFrame({column: [text]})}).cases
    except DataError as error:
        problem = error.problems[0]
        raise MolError(f"--set {column}={text}: {problem.fault}.") from None
    return next(iter(cases.findings("set")[column].tolist()), None)


def _findings(rows: list[dict[str, Any]], like: pd.DataFrame, spec: Spec, view: str) -> Findings:
    table = pd.DataFrame(rows, columns=like.columns, dtype=object)
    if not (spec.views[view].data or spec.views[view].present):  # no value means no finding there
        table = table[table[spec.views[view].features].notna().any(axis=1)]
    types = {name: "category" if d == "category" else d for name, d in like.dtypes.items()}
    return Findings(table.astype(types), np.zeros(len(table), dtype=np.int64))
