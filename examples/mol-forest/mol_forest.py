import numpy as np
from sklearn.ensemble import RandomForestClassifier

from molcore.ordinal import FrankHall
from molcore_plugins import BaseClassifier, Loss, hookimpl


def build() -> FrankHall:
    return FrankHall(RandomForestClassifier(n_estimators=30, min_samples_leaf=3))


def cautious(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """A step too low costs three times a step too high."""
    return np.where(predicted < truth, 3 * (truth - predicted), predicted - truth)


@hookimpl
def molcore_base_classifiers() -> list[BaseClassifier]:
    return [BaseClassifier(name="forest", build=build, search={"estimator__max_depth": [4, 8]})]


@hookimpl
def molcore_losses() -> list[Loss]:
    return [Loss(name="cautious", cost=cautious)]
