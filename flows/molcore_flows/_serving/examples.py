"""A made-up request that fits a model, for its description and for trying it out."""

from __future__ import annotations

from typing import Any

from molcore_flows._models.bundle import Bundle
from molcore_flows._models.loaded import Model
from molcore_flows._models.requests import CASES

# One grey pixel, as a PNG file.
_PICTURE = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNoAAAAggCBd81ytgAAAABJRU5ErkJggg=="
)
_EXAMPLES = {"tags": ["example"], "date": "2024-01-31", "time": "14:30", "image": _PICTURE}


def example_request(model: Model) -> dict[str, Any]:
    """One case, with one finding in each view."""
    objects = {
        view: {field: _example(model.bundle, field) for field in fields}
        for view, fields in model.reader.nested_fields().items()
    }
    case = objects.pop(None)
    return {CASES: [case | {view: [finding] for view, finding in objects.items()}]}


def _example(bundle: Bundle, field: str) -> Any:
    kind, limits = bundle.kinds.get(field), bundle.spec.column_spec(field)
    if kind is None:  # a column that says whether the finding is there
        return "yes"
    if kind == "number":
        return next(value for value in (limits.min, limits.max, 1.5) if value is not None)
    return limits.values[0] if limits.values else _EXAMPLES.get(kind, "example")
