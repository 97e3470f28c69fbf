"""What MLflow is told of a spec and its data, so that its comparison of runs shows what changed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from molcore_flows._runtime.tracking import Input
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import yaml_text

KEPT_WHOLE = ("map", "costs")
"""These keys may have thousands of entries, so each is one parameter."""


def parameters_of(dataset: Dataset) -> dict[str, object]:
    """The views, a parameter for each feature, and each key that differs from its default.

    MLflow shows a row for each parameter, so a feature that only some runs have stands out.
    """
    spec = dataset.spec
    keys = _shared_keys(spec)
    parameters: dict[str, object] = {
        "spec": Path(spec.path or "").name,
        "views": ", ".join(spec.model_views),
        "n_features": len(spec.feature_names),
    }
    for column, views in _views_by_feature(spec).items():
        encoder = spec.column_spec(column).encoder
        encoded = f" by {_without_folder(encoder, spec)}" if encoder else ""
        parameters[f"feature {column}"] = f"{dataset.kinds[column]}{encoded}, in {', '.join(views)}"
    return parameters | dict(_flattened(keys))


def _shared_keys(spec: Spec) -> dict[str, Any]:
    """The keys that differ from their defaults, with no secret and no folder of this machine."""
    keys = spec.for_sharing().model_dump(mode="json", exclude_defaults=True, by_alias=True)
    files = keys.pop("files", {})
    for section in (keys, *files.values()):
        for column in section.get("columns", {}).values():
            if column.get("encoder"):
                column["encoder"] = _without_folder(column["encoder"], spec)
            if book := column.get("codebook"):
                book["file"] = _without_folder(book["file"], spec)
    for name, file in files.items():
        given = {key: value for key, value in file.items() if value != {}}
        keys[f"files.{_without_folder(name, spec)}"] = given
    return keys


def _without_folder(text: str, spec: Spec) -> str:
    """A full path from the spec's folder on or, if it is elsewhere, its name. Others stay."""
    path = Path(text)
    home = Path(spec.path or "").parent.resolve()
    if path.is_relative_to(home):
        return path.relative_to(home).as_posix()
    return path.name if path.is_absolute() else text


def _views_by_feature(spec: Spec) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {column: [] for column in spec.feature_names}
    for name, view in spec.views.items():
        for column in dict.fromkeys([*view.features, *spec.shared]):
            found[column].append(name)
    return found


def _flattened(keys: Mapping[str, Any], start: str = "") -> Iterator[tuple[str, str]]:
    """Each value as a spec would write it, under a name such as `columns.depth.direction`."""
    for key, value in keys.items():
        if value and isinstance(value, dict) and key not in KEPT_WHOLE:
            yield from _flattened(value, f"{start}{key}.")
        else:
            yield f"{start}{key}", yaml_text(value) if isinstance(value, list | dict) else value


def data_input(dataset: Dataset, digest: str, n_cases: int) -> Input:
    """The cases that a run learned from. `dataset` may be a sample, and the rest is of all."""
    spec = dataset.spec.for_sharing()
    sources = [each if isinstance(each, str) else each.source for each in spec.entries]
    kinds = {column: dataset.kinds[column] for column in spec.feature_names}
    return Input(spec.name, digest, "training", n_cases, list(dict.fromkeys(sources)), kinds)


def holdout_input(holdout_id: str, n_cases: int) -> Input:
    """The cases that a run was scored on. MLflow can group runs by it."""
    return Input("holdout", holdout_id, "evaluation", n_cases)
