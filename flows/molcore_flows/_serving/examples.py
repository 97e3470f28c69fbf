"""A made-up request that fits a model, for its description and for trying it out."""

from __future__ import annotations

from typing import Any

from molcore.columns import ColumnType, type_named
from molcore_flows._grading.model import Model
from molcore_flows._models.bundle import Bundle
from molcore_schemas.internal import CASES, HISTORY, TRACK_RECORD


def example_request(model: Model) -> dict[str, Any]:
    """One case, with one finding in each view."""
    case = _example_case(model, earlier=False)
    if history := model.spec.history:
        dated = field_type(model.bundle, history.at).name == "date"
        then, now = ("2024-01-30", "2024-01-31") if dated else (2023, 2024)
        case |= {
            history.at: now,
            HISTORY: [_example_case(model, earlier=True) | {history.at: then}],
        }
    return {CASES: [case]}


def _example_case(model: Model, earlier: bool) -> dict[str, Any]:
    objects = {
        view: {field: _example(model.bundle, field) for field in fields}
        for view, fields in model.reader.nested_fields(earlier).items()
    }
    return objects[None] | {view: [finding] for view, finding in objects.items() if view}


def field_type(bundle: Bundle, field: str) -> type[ColumnType]:
    """A field that is no feature has the base class, which takes any single value."""
    if bundle.spec.history and field == bundle.spec.history.at:
        return type_named(bundle.conventions[TRACK_RECORD]["at"])
    return type_named(bundle.kinds[field]) if field in bundle.kinds else ColumnType


def _example(bundle: Bundle, field: str) -> Any:
    grades = bundle.spec.label, *(view.grade for view in bundle.spec.views.values())
    if bundle.spec.history and field in grades:
        return bundle.spec.scale[0]
    if any(field == view.present for view in bundle.spec.views.values()):
        return "yes"
    limits = bundle.spec.column_spec(field)
    allowed = [*(limits.values or ()), limits.min, limits.max, field_type(bundle, field).example]
    return next(value for value in allowed if value is not None)
