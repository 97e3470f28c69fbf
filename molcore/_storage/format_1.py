"""Reads estimators of format 1, in which skops stored our classes under their paths of that day.

This is the only module that knows those classes. Each is loaded as an empty stand-in, whose
attributes are then turned into the fields of today's kind.
"""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import sparse

from molcore._storage.foreign import loads, swapped
from molcore._storage.kinds import kind_named, stored
from molcore._storage.migrations import restore_old

Fields = dict[str, Any]


def _same(kind: str) -> Callable[[Fields], Any]:
    def restore(fields: Fields) -> Any:
        left_out = kind_named(kind).without
        return restore_old(kind, {k: v for k, v in fields.items() if k not in left_out})

    return restore


def _view_encoder(old: Fields) -> Any:
    """Its one dense matrix went column by column, and rare categories shared the last indicator."""
    types, merging = {}, []
    of_numbers: list[int] = []
    of_indicators: list[int] = []
    for name, coder in zip(old["columns"], old["coders"], strict=True):
        start, width = len(of_numbers) + len(of_indicators), coder.pop("width")
        is_category = "names" in coder
        types[name] = _same("category" if is_category else "number")(coder)
        if is_category:
            merging += [len(of_indicators) + min(i, width - 1) for i in range(len(coder["names"]))]
        (of_indicators if is_category else of_numbers).extend(range(start, start + width))
    indicators = sparse.csr_array(np.eye(len(of_indicators), dtype=np.float32)[merging])
    order = np.argsort(of_numbers + of_indicators)
    compaction = _same("compaction")(
        {"indicators": indicators, "vectors": np.empty((0, 0)), "order": order}
    )
    return _same("view-encoder")(
        {"view": old["view"], "types": types, "embeddings": {}, "compaction": compaction}
    )


def _mixture(old: Fields) -> Any:
    shares = [1 - old["tree_share"], old["tree_share"]]
    return _same("mixture")({"parts": [old["kernel"], old["trees"]], "shares": shares})


def _flat(old: Fields) -> Any:
    model = _Multiclass(old.pop("summarised_"), old.pop("booster_"))
    return _same("flat")(old | {"model_": model})


@stored("multiclass-booster")
@dataclass(frozen=True)
class _Multiclass:
    """`flat` of format 1. It reads each view's count and mean, and the extremes of `several`."""

    several: list[str]
    text: str

    def above(self, findings: dict[str, Any], n_cases: int) -> np.ndarray:
        blocks = []
        for view, (encoded, segments) in findings.items():
            X, count = (
                np.asarray(encoded, np.float32),
                np.bincount(segments.owner, minlength=n_cases),
            )
            summaries = [np.add, np.minimum, np.maximum] if view in self.several else [np.add]
            block = np.full((n_cases, len(summaries) * X.shape[1]), np.nan, dtype=np.float32)
            if len(X):
                block[segments.owners] = np.hstack([segments.reduce(op, X) for op in summaries])
                block[:, : X.shape[1]] /= np.maximum(count, 1)[:, None]
            blocks += [count[:, None].astype(np.float32), block]
        rows = np.hstack(blocks)
        proba = (
            self._booster.predict(rows)
            if n_cases
            else np.empty((0, self._booster.num_model_per_iteration()))
        )
        return np.asarray(1 - np.cumsum(proba, axis=1)[:, :-1])

    @cached_property
    def _booster(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self.text)

    def __str__(self) -> str:
        return "multiclass trees"


_CLASSES: dict[str, Callable[[Fields], Any]] = {
    "JointMOL": _same("joint"),
    "LocalApproximationMOL": _same("la"),
    "CoordinateDescentMOL": _same("cd"),
    "StandardModel": _same("standard"),
    "TriTraining": _same("tri-training"),
    "FlatModel": _flat,
    "ViewEncoder": _view_encoder,
    "_Number": dict,
    "_Category": dict,
    **dict.fromkeys(["AutoScorer", "KernelScorer", "TreeScorer"], lambda _: None),
    "KernelModel": _same("kernel-model"),
    "Inputs": _same("kernel-inputs"),
    "ViewState": _same("kernel-weights"),
    "Linear": _same("linear-basis"),
    "Polynomial": _same("polynomial-basis"),
    "Nystroem": _same("nystroem"),
    "Kernel": _same("kernel"),
    "Expansion": _same("expansion"),
    "TreeModel": _same("tree-model"),
    "Blend": _mixture,
    "ThresholdGrader": _same("threshold-grader"),
    "ClassifierGrader": _same("classifier-grader"),
    "_Vote": _same("vote"),
    "PaddedMargins": _same("padded-margins"),
    "_BinaryMargins": _same("binary-margins"),
    "_Cuts": _same("cuts"),
    "FrankHall": _same("frank-hall"),
    "DataReplication": _same("data-replication"),
    "KDLOR": _same("kdlor"),
}


class _StandIn:
    pass


@cache
def __getattr__(name: str) -> type:
    """skops looks the stand-ins up here, by the names of the old classes."""
    if name not in _CLASSES:
        raise AttributeError(name)
    return type(name, (_StandIn,), {"__module__": __name__})


def load_format_1(data: bytes, trusted: Collection[str]) -> Any:
    """The estimator in a file `estimator.skops`."""
    stand_ins = [f"{__name__}.{name}" for name in _CLASSES]
    return _upgraded(loads(_redirected(data), [*trusted, *stand_ins]))


def _upgraded(value: Any) -> Any:
    return swapped(
        value,
        lambda part: isinstance(part, _StandIn),
        lambda old: _CLASSES[type(old).__name__](_upgraded(vars(old))),
    )


def _redirected(data: bytes) -> bytes:
    def redirect(node: Fields) -> Fields:
        ours = str(node.get("__module__")).startswith("molcore.")
        return node | {"__module__": __name__} if ours else node

    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == "schema.json":
                content = json.dumps(json.loads(content, object_hook=redirect)).encode()
            new.writestr(name, content)
    return buffer.getvalue()
