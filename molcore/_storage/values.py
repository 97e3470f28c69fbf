"""An estimator as JSON and arrays. docs/model-format.md describes it."""

from __future__ import annotations

import io
import json
import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from molcore._storage import foreign
from molcore._storage.format_1 import load_format_1
from molcore._storage.kinds import kind_named, kind_of

TREE, ARRAYS, FORMAT_1 = "estimator.json", "arrays.npz", "estimator.skops"
_HELD = "\0held "


def dump_estimator(estimator: Any) -> dict[str, bytes]:
    """The content of each file, by its name."""
    writer, arrays = _Writer(), io.BytesIO()
    tree = json.dumps(writer.write(estimator), allow_nan=False).encode()
    np.savez_compressed(arrays, allow_pickle=False, **writer.arrays)
    return {TREE: tree, ARRAYS: arrays.getvalue(), **writer.files}


def load_estimator(files: Mapping[str, bytes], trusted: foreign.Trusted = tuple) -> Any:
    """The estimator in the files of any format. `trusted` vouches for the types of plugins."""
    if FORMAT_1 in files:
        return load_format_1(files[FORMAT_1], trusted())
    with np.load(io.BytesIO(files[ARRAYS])) as arrays:
        return _Reader(files, arrays, cache(trusted)).read(json.loads(files[TREE]))


def _is_stored_by_name(value: Any) -> bool:
    return getattr(type(value), "_stored_by_name", False)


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
        if _is_stored_by_name(value):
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
            value, lambda part: bool(kind_of(part)) or _is_stored_by_name(part), lift
        )
        self.files[name := f"part-{len(self.files)}.skops"] = foreign.dumps(rest)
        return {"$skops": name, "holds": self.write(held)}


class _Reader:
    def __init__(self, files: Mapping[str, bytes], arrays: Any, trusted: foreign.Trusted) -> None:
        self._files, self._arrays, self._trusted = files, arrays, trusted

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
                    foreign.loads(self._files[name], self._trusted()),
                    lambda part: type(part) is str and part.startswith(_HELD),
                    lambda mark: held[int(mark.removeprefix(_HELD))],
                )
            case plain:
                return plain
