"""Other people's objects, which skops stores.

The types that may be loaded come from the installed code, never from the file: the parts of
scikit-learn's fitted models, and those that the caller passes in.
"""

from __future__ import annotations

import io
import pickle
import zipfile
from collections.abc import Callable, Collection
from typing import Any

from molcore._errors import MolError, listed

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


def dumps(value: object) -> bytes:
    """The object as a skops file."""
    import skops.io  # takes seconds, as it imports all of scikit-learn

    return skops.io.dumps(value, compression=zipfile.ZIP_DEFLATED)


def loads(data: bytes, trusted: Collection[str]) -> object:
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
