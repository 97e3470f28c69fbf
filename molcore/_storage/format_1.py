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
from functools import cache, cached_property, partial
from typing import Any

import lightgbm
import numpy as np
from scipy import sparse

from molcore._methods.case_level import EncodedFindings
from molcore._storage.kinds import Fields, kind_named, stored
from molcore._storage.migrations import restore_old, upgraded_foreign
from molcore._storage.values import from_skops, swapped
from molcore.joint._scorer import Features
from molcore.joint._tree_model import TreeModel as TodaysTreeModel


@stored("dense-tree-model")
class DenseTreeModel(TodaysTreeModel):
    """Format 1: as `tree-model`, but the trees read the view's one dense matrix."""

    def _numbers(self, X: Features) -> np.ndarray:
        return np.asarray(X, np.float32)


@stored("multiclass-booster")
@dataclass(frozen=True)
class MulticlassBooster:
    """`flat` of format 1. It reads each view's count and mean, and the extremes of `several`."""

    several: list[str]
    text: str

    def above(self, findings: EncodedFindings, n_cases: int) -> np.ndarray:
        """P(grade > k), shape (n_cases, K-1)."""
        if not n_cases:
            return np.empty((0, self._booster.num_model_per_iteration() - 1))
        proba = self._booster.predict(self._case_rows(findings, n_cases))
        return np.asarray(1 - np.cumsum(proba, axis=1)[:, :-1])

    def _case_rows(self, findings: EncodedFindings, n_cases: int) -> np.ndarray:
        blocks = []
        for view, (encoded, segments) in findings.items():
            X = np.asarray(encoded, np.float32)
            count = np.bincount(segments.owner, minlength=n_cases)
            operations = [np.add, np.minimum, np.maximum] if view in self.several else [np.add]
            block = np.full((n_cases, len(operations) * X.shape[1]), np.nan, dtype=np.float32)
            if len(X):
                block[segments.owners] = np.hstack([segments.reduce(op, X) for op in operations])
                block[:, : X.shape[1]] /= np.maximum(count, 1)[:, None]  # sums become means
            blocks += [count[:, None].astype(np.float32), block]
        return np.hstack(blocks)

    @cached_property
    def _booster(self) -> lightgbm.Booster:
        return lightgbm.Booster(model_str=self.text)

    def __str__(self) -> str:
        return "multiclass trees"


def load_format_1(data: bytes, trusted: Collection[str]) -> object:
    """The estimator in a file `estimator.skops`."""
    stand_ins = [f"{__name__}.{name}" for name in _UPGRADES]
    return upgraded_foreign(_upgraded(from_skops(_redirected(data), [*trusted, *stand_ins])))


def _redirected(data: bytes) -> bytes:
    """The skops file, with this module in place of each module of ours that it names."""

    def redirect(node: Fields) -> Fields:
        is_ours = str(node.get("__module__")).startswith("molcore.")
        return node | {"__module__": __name__} if is_ours else node

    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == "schema.json":
                content = json.dumps(json.loads(content, object_hook=redirect)).encode()
            new.writestr(name, content)
    return buffer.getvalue()


class _StandIn:
    """The base of the empty classes that old objects are loaded into."""


@cache
def __getattr__(name: str) -> type:
    """skops looks the stand-ins up here, by the names of the old classes.

    So this module must not define or import anything under one of those names.
    """
    if name not in _UPGRADES:
        raise AttributeError(name)
    return type(name, (_StandIn,), {"__module__": __name__})


def _upgraded(value: object) -> Any:
    """The value with today's object in place of each stand-in, the innermost first."""
    return swapped(
        value,
        chosen=lambda part: isinstance(part, _StandIn),
        replacement=lambda old: _UPGRADES[type(old).__name__](_upgraded(vars(old))),
    )


def _restore(kind: str, fields: Fields) -> object:
    """An object whose fields were those that format 2 stores, and those that it leaves out."""
    left_out = kind_named(kind).without
    return restore_old(kind, {name: item for name, item in fields.items() if name not in left_out})


def _view_encoder(old: Fields) -> object:
    """Its one dense matrix went column by column, and rare categories shared the last indicator."""
    types = {}
    number_columns: list[int] = []
    indicator_columns: list[int] = []
    indicator_of_category = []
    for name, coder in zip(old["columns"], old["coders"], strict=True):
        start = len(number_columns) + len(indicator_columns)
        width = coder.pop("width")
        if "names" in coder:
            types[name] = _restore("category", coder)
            places = np.minimum(np.arange(len(coder["names"])), width - 1)
            indicator_of_category += (len(indicator_columns) + places).tolist()
            indicator_columns += range(start, start + width)
        else:
            types[name] = _restore("number", coder)
            number_columns += range(start, start + width)

    merging = np.eye(len(indicator_columns), dtype=np.float32)[indicator_of_category]
    compaction = {
        "indicators": sparse.csr_array(merging),
        "vectors": np.empty((0, 0)),
        "order": np.argsort(number_columns + indicator_columns),
    }
    fields = {"view": old["view"], "types": types, "embeddings": {}}
    return _restore("view-encoder", fields | {"compaction": _restore("compaction", compaction)})


def _mixture(old: Fields) -> object:
    shares = [1 - old["tree_share"], old["tree_share"]]
    return _restore("mixture", {"parts": [old["kernel"], old["trees"]], "shares": shares})


def _flat(old: Fields) -> object:
    model = MulticlassBooster(several=old.pop("summarised_"), text=old.pop("booster_"))
    return _restore("flat", old | {"model_": model})


def _only_for_fitting(_: Fields) -> None:
    return None


_KINDS = {
    "JointMOL": "joint",
    "LocalApproximationMOL": "la",
    "CoordinateDescentMOL": "cd",
    "StandardModel": "standard",
    "TriTraining": "tri-training",
    "KernelModel": "kernel-model",
    "Inputs": "kernel-inputs",
    "ViewState": "kernel-weights",
    "Linear": "linear-basis",
    "Polynomial": "polynomial-basis",
    "Nystroem": "nystroem",
    "Kernel": "kernel",
    "Expansion": "expansion",
    "TreeModel": "tree-model",
    "ThresholdGrader": "threshold-grader",
    "ClassifierGrader": "classifier-grader",
    "_Vote": "vote",
    "PaddedMargins": "padded-margins",
    "_BinaryMargins": "binary-margins",
    "_Cuts": "cuts",
    "FrankHall": "frank-hall",
    "DataReplication": "data-replication",
    "KDLOR": "kdlor",
}
"""The old classes whose attributes are the fields of a kind."""

_UPGRADES: dict[str, Callable[[Fields], object]] = {
    **{name: partial(_restore, kind) for name, kind in _KINDS.items()},
    "FlatModel": _flat,
    "Blend": _mixture,
    "ViewEncoder": _view_encoder,
    "_Number": dict,
    "_Category": dict,
    "AutoScorer": _only_for_fitting,
    "KernelScorer": _only_for_fitting,
    "TreeScorer": _only_for_fitting,
}
"""For each old class, what turns its attributes into today's object."""
