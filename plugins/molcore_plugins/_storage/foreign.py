"""Other people's objects, which skops stores.

The types that may be loaded come from the installed code, never from the file: the parts of
scikit-learn's fitted models, and what installed plugins build or declare.
"""

from __future__ import annotations

import io
import pickle
import zipfile
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from typing import Any

from molcore import MolError
from molcore.internal import listed
from molcore_plugins._registry import Registry, load_registry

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


def dumps(value: Any) -> bytes:
    import skops.io  # takes seconds, as it imports all of scikit-learn

    return skops.io.dumps(value, compression=zipfile.ZIP_DEFLATED)


class Gate:
    """Loads what skops has stored, if every type in it is vouched for."""

    def __init__(self, registry: Registry | None) -> None:
        self._registry = registry

    def loads(self, data: bytes, also: Collection[str] = ()) -> Any:
        import skops.io

        listed_in_file = skops.io.get_untrusted_types(data=data)
        if strangers := sorted(set(listed_in_file) - self._trusted - set(also)):
            raise MolError(
                f"The model holds types that no installed plugin vouches for: {listed(strangers)}. "
                "A plugin declares its types in `trusted`."
            )
        return skops.io.loads(data, trusted=listed_in_file)

    @cached_property
    def _trusted(self) -> set[str]:
        classes: list[Any] = []
        for entry in (self._registry or load_registry()).entries:
            if hasattr(entry.offer, "build"):
                classes += entry.offer.trusted
                with suppress(Exception):  # a plugin that cannot build vouches for nothing more
                    built = entry.offer.build()
                    parts = [built, *built.get_params().values()]
                    classes += [type(part) for part in parts if hasattr(part, "get_params")]
        names = (c if isinstance(c, str) else f"{c.__module__}.{c.__name__}" for c in classes)
        return {*_LIBRARY_PARTS, *names}


def swapped(value: Any, chosen: Callable[[Any], bool], replacement: Callable[[Any], Any]) -> Any:
    """`value`, copied if need be, with each chosen part replaced, however deep it lies.

    pickle is the one thing that can walk any object. Its bytes never leave this function.
    """
    parts: list[Any] = []

    class Walker(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if not chosen(part):
                return None
            parts.append(part)
            return len(parts) - 1

    class Builder(pickle.Unpickler):
        def persistent_load(self, place: int) -> Any:
            return replacement(parts[place])

    try:
        Walker(buffer := io.BytesIO()).dump(value)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise MolError(
            f"A {type(value).__name__} cannot be stored: {error}. A fitted model may hold only "
            "values, and classes and functions that are defined at the top of a module."
        ) from None
    return Builder(io.BytesIO(buffer.getvalue())).load() if parts else value
