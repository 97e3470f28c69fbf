"""The parameter `directions`, which says of a number that more is never milder, or never worse."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from molcore._encoding.view import ViewEncoder
from molcore.errors import MolError, did_you_mean, listed

Directions = Mapping[Hashable, str]
"""For some columns, one of `SIGNS`."""

SIGNS = {"up": 1, "down": -1, "none": 0}


def checked_directions(
    directions: Directions | None, encoders: Mapping[str, ViewEncoder]
) -> dict[Hashable, int]:
    """The sign of each declared direction. Refuses one that a model could not keep."""
    if directions is None:
        return {}
    if not isinstance(directions, Mapping):
        raise MolError(f"directions must be a dict such as {{'depth': 'up'}}, not {directions!r}.")
    features = [column for encoder in encoders.values() for column in encoder.columns]
    for column, direction in directions.items():
        if column not in features:
            hint = did_you_mean(column, features)
            raise MolError(f"directions names {column!r}, which is no feature.{hint}")
        if not isinstance(direction, str) or direction not in SIGNS:
            raise MolError(
                f"The direction of {column!r} must be one of {listed(list(SIGNS))}, "
                f"not {direction!r}."
            )
        for encoder in encoders.values():
            if SIGNS[direction] and column in encoder.types:
                _require_number(column, encoder)
    return {column: SIGNS[direction] for column, direction in directions.items()}


def _require_number(column: Hashable, encoder: ViewEncoder) -> None:
    if column in encoder.embeddings:
        raise MolError(f"Column {column!r} has an encoder, so it cannot have a direction.")
    if column not in encoder.measured.values():
        raise MolError(
            f"Only a number can have a direction, and column {column!r} is of the type "
            f"{encoder.types[column].name!r}."
        )
