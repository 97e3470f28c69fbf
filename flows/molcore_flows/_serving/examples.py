"""A made-up request that fits a model, for its description and for trying it out."""

from __future__ import annotations

from typing import Any

from molcore.columns import TYPES, ColumnType
from molcore_flows._models.bundle import Bundle
from molcore_flows._models.loaded import Model
from molcore_schemas.internal import CASES


def example_request(model: Model) -> dict[str, Any]:
    """One case, with one finding in each view."""
    objects = {
        view: {field: _example(model.bundle, field) for field in fields}
        for view, fields in model.reader.nested_fields().items()
    }
    case = objects.pop(None)
    return {CASES: [case | {view: [finding] for view, finding in objects.items()}]}


def field_type(bundle: Bundle, field: str) -> type[ColumnType]:
    """A field that is no feature has the base class, which takes any single value."""
    return TYPES[bundle.kinds[field]] if field in bundle.kinds else ColumnType


def _example(bundle: Bundle, field: str) -> Any:
    if any(field == view.present for view in bundle.spec.views.values()):
        return "yes"
    limits = bundle.spec.column_spec(field)
    allowed = [*(limits.values or ()), limits.min, limits.max, field_type(bundle, field).example]
    return next(value for value in allowed if value is not None)
