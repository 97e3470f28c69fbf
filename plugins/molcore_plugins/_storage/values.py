"""Format 2: an estimator as JSON and arrays. docs/model-format.md describes it."""

from __future__ import annotations

import io
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from molcore.internal import kind_named, kind_of
from molcore.metrics import Loss
from molcore_plugins._registry import Registry
from molcore_plugins._storage import foreign

TREE, ARRAYS = "estimator.json", "arrays.npz"
_HELD = "\0held "


def dump_estimator(estimator: Any) -> dict[str, bytes]:
    """The content of each file, by its name."""
    writer, arrays = _Writer(), io.BytesIO()
    tree = json.dumps(writer.write(estimator), allow_nan=False).encode()
    np.savez(arrays, allow_pickle=False, **writer.arrays)
    return {TREE: tree, ARRAYS: arrays.getvalue(), **writer.files}


def load_estimator(files: Mapping[str, bytes], registry: Registry | None = None) -> Any:
    """`registry` vouches for others' types. By default it is that of the installed plugins."""
    with np.load(io.BytesIO(files[ARRAYS])) as arrays:
        return _Reader(files, arrays, foreign.Gate(registry)).read(json.loads(files[TREE]))


class _Writer:
    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}
        self.files: dict[str, bytes] = {}

    def write(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"$float": str(value)}
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, Loss):  # it holds functions, and predicting needs only its costs
            return value.name
        if type(value) in (list, range):
            return [self.write(item) for item in value]
        if type(value) is tuple:
            return {"$tuple": self.write(list(value))}
        if type(value) is dict:
            if all(type(key) is str and not key.startswith("$") for key in value):
                return {key: self.write(item) for key, item in value.items()}
            return {"$pairs": self.write([list(pair) for pair in value.items()])}
        if type(value) is np.ndarray:
            return self._array(value)
        if type(value) is sparse.csr_array:
            return {"$sparse": self.write([value.data, value.indices, value.indptr, value.shape])}
        if kind := kind_of(value):
            return {"$kind": kind.name, **self.write(kind.fields(value))}
        return self._foreign(value)

    def _array(self, array: np.ndarray) -> Any:
        if array.dtype == object:
            return {"$objects": self.write(array.tolist())}
        self.arrays[name := str(len(self.arrays))] = array
        return {"$array": name}

    def _foreign(self, value: Any) -> Any:
        """Our own objects inside it are lifted out, so that their paths are not stored either."""
        held: list[Any] = []

        def lift(ours: Any) -> str:
            held.append(ours)
            return f"{_HELD}{len(held) - 1}"

        rest = foreign.swapped(
            value, lambda part: bool(kind_of(part)) or isinstance(part, Loss), lift
        )
        self.files[name := f"part-{len(self.files)}.skops"] = foreign.dumps(rest)
        return {"$skops": name, "holds": self.write(held)}


class _Reader:
    def __init__(self, files: Mapping[str, bytes], arrays: Any, gate: foreign.Gate) -> None:
        self._files, self._arrays, self._gate = files, arrays, gate

    def read(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.read(item) for item in node]
        if not isinstance(node, dict):
            return node
        match {key: self.read(item) for key, item in node.items()}:
            case {"$float": text}:
                return float(text)
            case {"$tuple": items}:
                return tuple(items)
            case {"$pairs": pairs}:
                return dict(pairs)
            case {"$array": name}:
                return self._arrays[name]
            case {"$objects": items}:
                return np.fromiter(items, object, len(items))
            case {"$sparse": [*parts, shape]}:
                return sparse.csr_array(tuple(parts), shape)
            case {"$kind": kind, **fields}:
                return kind_named(kind).restore(fields)
            case {"$skops": name, "holds": held}:
                return foreign.swapped(
                    self._gate.loads(self._files[name]),
                    lambda part: type(part) is str and part.startswith(_HELD),
                    lambda mark: held[int(mark.removeprefix(_HELD))],
                )
            case plain:
                return plain
