"""The pandera schemas that a spec implies: one for each view, and one for a table's cases."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pandera.pandas as pa
from pandera.errors import SchemaErrors

from molcore.internal import UNKNOWN
from molcore_schemas._checking.cells import OFF_SCALE, category_name
from molcore_schemas._checking.parsed import Parsed
from molcore_schemas._spec.model import Spec


@dataclass(frozen=True)
class Rule:
    """A check on the frame's column `role`, which the user knows as `column`."""

    role: str
    column: str | None
    holds: Callable[[pd.Series], Any]
    fault: str
    remedy: str


def enforce(name: str, rules: list[Rule], frame: pd.DataFrame, parsed: Parsed) -> None:
    """Validate `frame` against the schema of `rules`, and report each failure by its line."""
    checks: dict[str, list[pa.Check]] = {}
    for number, rule in enumerate(rules):
        check = pa.Check(_aligned(rule.holds), name=str(number), ignore_na=False)
        checks.setdefault(rule.role, []).append(check)
    columns = {role: pa.Column(checks=found, nullable=True) for role, found in checks.items()}
    try:
        pa.DataFrameSchema(columns, name=name).validate(frame, lazy=True, inplace=True)
    except SchemaErrors as errors:
        for error in errors.schema_errors:
            rule = rules[int(error.check.name)]
            parsed.report(~error.check_output.to_numpy(bool), rule.column, rule.fault, rule.remedy)


def _aligned(holds: Callable[[pd.Series], Any]) -> Callable[[pd.Series], pd.Series]:
    return lambda column: pd.Series(np.asarray(holds(column), dtype=bool), index=column.index)


def check_table(spec: Spec, parsed: Parsed) -> None:
    source, frame = parsed.source, parsed.frame
    rules = [
        Rule(f"case:{c}", c, lambda ids: ids != "", "the case id is empty", "Fill it in.")
        for c in spec.case
    ]
    rules += [_on_scale(spec, role, column) for role, column in source.labels.items()]
    unchecked = dict.fromkeys(source.features)
    for view in source.views:
        own = [column for column in spec.views[view].features if column in unchecked]
        enforce(view, _view_rules(spec, view, own, parsed), frame, parsed)
        for column in own:
            del unchecked[column]
    rules += [rule for column in unchecked for rule in _feature_rules(spec, column, frame)]
    enforce("cases", rules, frame, parsed)


def _view_rules(spec: Spec, view: str, features: list[str], parsed: Parsed) -> list[Rule]:
    rules = [rule for column in features for rule in _feature_rules(spec, column, parsed.frame)]
    if column := parsed.source.grades.get(view):
        present = parsed.frame[f"present:{view}"]
        rules += [
            _on_scale(spec, f"grade:{view}", column),
            Rule(
                f"grade:{view}",
                column,
                lambda ranks: present | (ranks <= UNKNOWN),
                f"view {view!r} has a grade but no finding",
                "Fill in the finding's features, or clear its grade.",
            ),
        ]
    return rules


def _on_scale(spec: Spec, role: str, column: str) -> Rule:
    return Rule(
        role,
        column,
        lambda ranks: ranks != OFF_SCALE,
        f"the grade is not on the scale {spec.scale}",
        "Correct it, add it to `scale`, or list it under `ungraded`.",
    )


def _feature_rules(spec: Spec, column: str, frame: pd.DataFrame) -> list[Rule]:
    role, limits, rules = f"feature:{column}", spec.column_spec(column), []

    def add(holds: Callable[[pd.Series], Any], fault: str, key: str) -> None:
        rules.append(
            Rule(role, column, holds, fault, f"Correct it, or change `{key}` in the spec.")
        )

    if frame[role].dtype == float:
        add(lambda x: ~np.isinf(x), "the value is infinite", "missing")
    if limits.min is not None:
        add(
            lambda x: ~(x < limits.min),
            f"the value is below {limits.min:g}",
            f"columns.{column}.min",
        )
    if limits.max is not None:
        add(
            lambda x: ~(x > limits.max),
            f"the value is above {limits.max:g}",
            f"columns.{column}.max",
        )
    if limits.values is not None:
        allowed = [category_name(value) for value in limits.values]
        add(
            lambda x: x.isna() | x.isin(allowed),
            "the category is not allowed",
            f"columns.{column}.values",
        )
    return rules
