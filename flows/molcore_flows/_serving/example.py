"""A made-up request that a model grades without a doubt. It holds no rare value of training."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from molcore import MolError
from molcore.columns import ColumnType, type_named
from molcore.internal import Date
from molcore_flows._grading.model import Model
from molcore_flows._models.bundle import Bundle
from molcore_schemas.internal import CASES, HISTORY, TRACK_RECORD

NOW, THEN = "2024-01-01", "2023-12-31"
"""They lie in different days, weeks, months, quarters and years, whichever a history counts."""
NOON = "T12:00:00"
WORDS = "This is an example of a text, and it was made up."


def example_request(model: Model) -> dict[str, Any]:
    """One case, with one finding in each view if it can. Under `history` it has an earlier case.

    Views may exclude each other, as a bridge's deck and a culvert do. So a view is left empty if
    the model has less to object to then.
    """
    case = _case(model, earlier=False)
    if model.spec.history:
        case[HISTORY] = [_case(model, earlier=True)]
    objections = _objections(model, case)
    views = [view for view in model.reader.nested_fields() if view]
    for view in views:
        has_others = any(case[other] for other in views if other != view)
        if not (has_others and any(objections)):
            break
        if (fewer := _objections(model, case | {view: []})) < objections:
            case[view], objections = [], fewer
    return {CASES: [case]}


def _objections(model: Model, case: dict[str, Any]) -> tuple[bool, bool, int]:
    """Whether the case gets no grade, whether it is in doubt, and the number of warnings."""
    try:
        reply = model.reply(model.reader.read({CASES: [case]}))
    except MolError:
        return True, True, 0
    (prediction,) = reply["predictions"]
    is_ungraded = prediction["grade"] is None
    return is_ungraded, prediction.get("doubt") is not None, len(reply["warnings"])


def field_type(bundle: Bundle, field: str) -> type[ColumnType]:
    """A field that is no feature has the base class, which takes any single value."""
    if bundle.spec.history and field == bundle.spec.history.at:
        return type_named(bundle.conventions[TRACK_RECORD]["at"])
    return type_named(bundle.kinds[field]) if field in bundle.kinds else ColumnType


def _case(model: Model, earlier: bool) -> dict[str, Any]:
    bundle = model.bundle
    objects = {
        view: {field: _written(bundle, view, field, earlier) for field in fields}
        for view, fields in model.reader.nested_fields(earlier).items()
    }
    return objects[None] | {view: [finding] for view, finding in objects.items() if view}


def _written(bundle: Bundle, view: str | None, field: str, earlier: bool) -> Any:
    """The first of the field's candidates that can be written so that it is read as meant."""
    keys = bundle.spec.column_spec(field)
    markers = {marker.lower() for marker in bundle.spec.for_file(view).markers(field)}
    markers -= set(bundle.conventions.get(field, {}).get("kept", ()))

    def spelt(value: Any) -> Any:
        """The value before the column's `factor` and `map`; None if no cell is read as it."""
        if isinstance(value, list):
            items = [spelt(item) for item in value]
            return None if None in items else items
        if isinstance(value, float):
            value = float(f"{value / (keys.factor or 1):.12g}") if keys.factor else value
            value = int(value) if value.is_integer() else value
        if str(value).lower() in markers and value not in bundle.spec.scale:
            return None
        cells = (cell for cell in [value, *keys.map] if keys.translate(str(cell)) == str(value))
        return next(cells, None)

    cells = map(spelt, _candidates(bundle, view, field, earlier))
    return next((cell for cell in cells if cell is not None), None)


def _candidates(bundle: Bundle, view: str | None, field: str, earlier: bool) -> Iterator[Any]:
    """Values of the field as the model reads them, the best first."""
    spec = bundle.spec
    kind = field_type(bundle, field)
    is_moment = spec.history is not None and field == spec.history.at
    if issubclass(kind, Date):
        yield (THEN if earlier else NOW) + (NOON if _is_timed(bundle, field) else "")
    elif is_moment:
        yield 2023 if earlier else 2024
    if spec.history and field in spec.grade_columns:
        yield from spec.scale
    for name, declared in spec.views.items():
        if field == declared.present:
            yield "yes"
        if view in (None, name):
            yield from declared.where.get(field, ())
    yield from spec.where.get(field, ())

    by_view = bundle.profile["examples"]
    for examples in (by_view.get(view, {}), *by_view.values()):
        if (ordinary := examples.get(field)) is not None:
            yield ordinary
        if isinstance(ordinary, float):  # it is rounded, and a round number may mean no value
            yield float(f"{ordinary * 1.001 or 0.001:.6g}")
    limits = spec.column_spec(field)
    yield from limits.values or ()
    yield from (float(end) for end in (limits.min, limits.max) if end is not None)
    yield WORDS if kind.display == "text" else kind.example


def _is_timed(bundle: Bundle, field: str) -> bool:
    kinds = (encoder.types.get(field) for encoder in bundle.estimator.encoders_.values())
    return any(isinstance(kind, Date) and kind.timed for kind in kinds)
