"""Estimators as bytes, without pickle.

The types that may be loaded come from the installed code, never from the file: this project's
own, the parts of scikit-learn's fitted models, and what installed plugins build or declare.
"""

from __future__ import annotations

import importlib
import pkgutil
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import molcore
from molcore import MolError
from molcore.internal import listed
from molcore_plugins._registry import Registry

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


def dump_estimator(estimator: Any) -> bytes:
    import skops.io  # takes seconds, as it imports all of scikit-learn

    return skops.io.dumps(estimator, compression=zipfile.ZIP_DEFLATED)


def load_estimator(data: bytes, registry: Registry) -> Any:
    import skops.io

    listed_in_file = skops.io.get_untrusted_types(data=data)
    if strangers := sorted(set(listed_in_file) - _trusted(registry)):
        raise MolError(
            f"The model holds types that no installed plugin vouches for: {listed(strangers)}. "
            "A plugin declares its types in `trusted`."
        )
    return skops.io.loads(data, trusted=listed_in_file)


def _trusted(registry: Registry) -> set[str]:
    classes = [*_own_classes()]
    for entry in registry.entries:
        if entry.kind in ("base", "scorer"):
            classes += entry.offer.trusted
            with suppress(Exception):  # a plugin that cannot build vouches for nothing more
                built = entry.offer.build()
                parts = [built, *built.get_params().values()]
                classes += [type(part) for part in parts if hasattr(part, "get_params")]
    names = (c if isinstance(c, str) else f"{c.__module__}.{c.__name__}" for c in classes)
    return {*_LIBRARY_PARTS, *names}


def _own_classes() -> Iterator[type]:
    for _, name, _ in pkgutil.walk_packages(molcore.__path__, "molcore."):
        for value in vars(importlib.import_module(name)).values():
            if isinstance(value, type) and value.__module__ == name:
                yield value
