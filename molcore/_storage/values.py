"""An estimator as files: JSON and arrays, and skops for the objects of others.

docs/model-format.md describes them. The types that skops may load come from the installed code,
never from the file: the parts of scikit-learn's fitted models, and those that the caller passes in.
"""

from __future__ import annotations

import io
import json
import math
import pickle
import zipfile
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from molcore._storage.kinds import FORMAT, Fields, NeverStored, StoredByName, kind_named, kind_of
from molcore.errors import MolError, listed

TREE_FILE = "estimator.json"
ARRAYS_FILE = "arrays.npz"
FORMAT_1_FILE = "estimator.skops"

_FORMAT_KEY = "$format"
"""Stands at the root of the tree since format 4."""

_PLACEHOLDER = "\0held "
"""With a number, it stands in a skops file for one of our objects, which is stored in the tree."""

Trusted = Callable[[], Collection[str]]
"""Gives the full names of further trusted types. It is called only if a model needs skops."""

_LIBRARY_PARTS = (
    "collections.OrderedDict",
    "collections.defaultdict",
    "lightgbm.basic.Booster",
    "numpy.dtype",
    "sklearn._loss._loss.CyHalfBinomialLoss",
    "sklearn._loss._loss.CyHalfMultinomialLoss",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
)


def dump_estimator(estimator: object) -> dict[str, bytes]:
    """The files that hold a fitted estimator: the content of each, by its name."""
    writer = _Writer()
    tree = {_FORMAT_KEY: FORMAT, "estimator": writer.write(estimator)}
    arrays = io.BytesIO()
    np.savez_compressed(arrays, allow_pickle=False, **writer.arrays)
    return {
        TREE_FILE: json.dumps(tree, allow_nan=False).encode(),
        ARRAYS_FILE: arrays.getvalue(),
        **writer.files,
    }


def load_estimator(files: Mapping[str, bytes], trusted: Trusted = tuple) -> Any:
    """The estimator in the files of any format. `trusted` vouches for the types of plugins."""
    if FORMAT_1_FILE in files:
        from molcore._storage.format_1 import load_format_1  # only old models pay for it

        return load_format_1(files[FORMAT_1_FILE], trusted())

    tree = json.loads(files[TREE_FILE])
    with np.load(io.BytesIO(files[ARRAYS_FILE])) as arrays:
        if _FORMAT_KEY in tree:
            return _Reader(files, arrays, cache(trusted)).read(tree["estimator"])
        return _OldReader(files, arrays, cache(trusted)).read(tree)


def _is_ours(value: object) -> bool:
    return kind_of(value) is not None or isinstance(value, StoredByName | NeverStored)


class _Writer:
    """Turns values into JSON's, and collects the arrays and skops files that those refer to."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}
        self.files: dict[str, bytes] = {}

    def write(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"$float": str(value)}
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, StoredByName):
            return value.name
        if isinstance(value, NeverStored):
            return None
        if type(value) in (list, range):
            return [self.write(item) for item in value]
        if type(value) is tuple:
            return {"$tuple": self.write(list(value))}
        if type(value) is dict:
            return self._write_dict(value)
        if type(value) is np.ndarray:
            return self._write_array(value)
        if type(value) is sparse.csr_array:
            return {"$sparse": self.write([value.data, value.indices, value.indptr, value.shape])}
        kind = kind_of(value)
        if kind is not None:
            return {"$kind": kind.name, **self.write(kind.fields(value))}
        return self._write_foreign(value)

    def _write_dict(self, mapping: dict[object, object]) -> object:
        if all(type(key) is str and not key.startswith("$") for key in mapping):
            return {key: self.write(item) for key, item in mapping.items()}
        return {"$pairs": self.write([list(pair) for pair in mapping.items()])}

    def _write_array(self, array: np.ndarray) -> object:
        if array.dtype == object:
            return {"$objects": self.write(array.tolist())}
        name = str(len(self.arrays))
        self.arrays[name] = array
        return {"$array": name}

    def _write_foreign(self, value: object) -> object:
        """Store it with skops. Our objects inside it are lifted out, to keep their paths out."""
        held: list[object] = []

        def lift_out(ours: object) -> str:
            held.append(ours)
            return f"{_PLACEHOLDER}{len(held) - 1}"

        rest = swapped(value, chosen=_is_ours, replacement=lift_out)
        name = f"part-{len(self.files)}.skops"
        self.files[name] = _to_skops(rest)
        return {"$skops": name, "holds": self.write(held)}


class _Reader:
    """The reverse of `_Writer`."""

    def __init__(
        self,
        files: Mapping[str, bytes],
        arrays: Mapping[str, np.ndarray],
        trusted: Trusted,
    ) -> None:
        self._files = files
        self._arrays = arrays
        self._trusted = trusted

    def read(self, node: object) -> Any:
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
                return self._read_kind(kind, fields)
            case {"$skops": name, "holds": held}:
                return self._read_foreign(name, held)
            case plain:
                return plain

    def _read_kind(self, kind: str, fields: Fields) -> object:
        return kind_named(kind).restore(fields)

    def _read_foreign(self, file_name: str, held: list[object]) -> object:
        return swapped(
            from_skops(self._files[file_name], self._trusted()),
            chosen=lambda part: type(part) is str and part.startswith(_PLACEHOLDER),
            replacement=lambda placeholder: held[int(placeholder.removeprefix(_PLACEHOLDER))],
        )


class _OldReader(_Reader):
    """Reads formats 2 and 3. It imports the migrations itself, so that new models never do."""

    def _read_kind(self, kind: str, fields: Fields) -> object:
        from molcore._storage.migrations import restore_old

        return restore_old(kind, fields)

    def _read_foreign(self, file_name: str, held: list[object]) -> object:
        from molcore._storage.migrations import upgraded_foreign

        return upgraded_foreign(super()._read_foreign(file_name, held))


def _to_skops(value: object) -> bytes:
    """The object as a skops file."""
    import skops.io  # takes seconds, as it imports all of scikit-learn

    return skops.io.dumps(value, compression=zipfile.ZIP_DEFLATED)


def from_skops(data: bytes, trusted: Collection[str]) -> object:
    """What skops has stored, if every type in it is one of the libraries' parts or is `trusted`."""
    import skops.io

    listed_in_file = skops.io.get_untrusted_types(data=data)
    strangers = sorted(set(listed_in_file) - {*_LIBRARY_PARTS, *trusted})
    if strangers:
        raise MolError(
            f"The model holds types that no installed plugin vouches for: {listed(strangers)}. "
            "A plugin declares its types in `trusted`.",
            code="untrusted-type",
        )
    return skops.io.loads(data, trusted=listed_in_file)


def swapped(
    value: object, *, chosen: Callable[[object], bool], replacement: Callable[[Any], object]
) -> Any:
    """`value`, copied if need be, with each chosen part replaced, however deep it lies.

    pickle is the one thing that can walk any object. Its bytes never leave this function.
    """
    parts: list[object] = []

    class Walker(pickle.Pickler):
        def persistent_id(self, part: object) -> int | None:
            if not chosen(part):
                return None
            parts.append(part)
            return len(parts) - 1

    class Builder(pickle.Unpickler):
        def persistent_load(self, place: int) -> object:
            return replacement(parts[place])

    buffer = io.BytesIO()
    try:
        Walker(buffer).dump(value)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise MolError(
            f"A {type(value).__name__} cannot be stored: {error}. A fitted model may hold only "
            "values, and classes and functions that are defined at the top of a module."
        ) from None
    return Builder(io.BytesIO(buffer.getvalue())).load() if parts else value
