"""Reads estimators of format 1, in which skops stored our classes under their paths of that day.

This is the only module that knows those classes. Each is loaded as an empty stand-in, whose
attributes are then turned into the fields of today's kind.
"""

from __future__ import annotations

import io
import json
import zipfile
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from molcore.internal import kind_named
from molcore_plugins._storage.foreign import Gate, swapped

Fields = dict[str, Any]


def _same(kind: str) -> Callable[[Fields], Any]:
    def restore(fields: Fields) -> Any:
        today = kind_named(kind)
        return today.restore({k: v for k, v in fields.items() if k not in today.without})

    return restore


def _view_encoder(old: Fields) -> Any:
    """Its one dense matrix went column by column, and rare categories shared the last indicator."""
    types, of_numbers, of_marks, merging = {}, [], [], []
    for name, coder in zip(old["columns"], old["coders"], strict=True):
        start, width = len(of_numbers) + len(of_marks), coder.pop("width")
        is_category = "names" in coder
        types[name] = _same("category" if is_category else "number")(coder)
        if is_category:
            merging += [len(of_marks) + min(i, width - 1) for i in range(len(coder["names"]))]
        (of_marks if is_category else of_numbers).extend(range(start, start + width))
    marks = sparse.csr_array(np.eye(len(of_marks), dtype=np.float32)[merging])
    order = np.argsort(of_numbers + of_marks)
    compaction = _same("compaction")({"marks": marks, "vectors": np.empty((0, 0)), "order": order})
    return _same("view-encoder")(
        {"view": old["view"], "types": types, "embeddings": {}, "compaction": compaction}
    )


_CLASSES: dict[str, Callable[[Fields], Any]] = {
    "JointMOL": _same("joint"),
    "LocalApproximationMOL": _same("la"),
    "CoordinateDescentMOL": _same("cd"),
    "StandardModel": _same("standard"),
    "TriTraining": _same("tri-training"),
    "FlatModel": _same("flat"),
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
    "Blend": _same("mixture"),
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


def load_format_1(data: bytes) -> Any:
    """The estimator in a file `estimator.skops`."""
    stand_ins = [f"{__name__}.{name}" for name in _CLASSES]
    return _upgraded(Gate(None).loads(_redirected(data), also=stand_ins))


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
