"""From a spec and its data to a fitted model, as plain functions that need no server."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol, Self

if TYPE_CHECKING:
    from collections.abc import Mapping

    import numpy as np

    from molcore import Assessment, Capabilities, Cases
    from molcore.internal import ViewEncoder


class Estimator(Protocol):
    """Every method's estimator has these. `Recipe.build` adds those that a plugin's lacks."""

    classes_: np.ndarray
    costs_: np.ndarray

    @property
    def capabilities(self) -> Capabilities: ...

    @property
    def encoders_(self) -> Mapping[str, ViewEncoder]: ...

    @property
    def started_from(self) -> Estimator | None: ...

    def fit(
        self, cases: Cases, y: Any = None, *, at_least: Any = None, at_most: Any = None
    ) -> Self: ...

    def assess(self, cases: Cases) -> Assessment: ...

    def predict(self, cases: Cases) -> np.ndarray: ...

    def summary(self) -> dict[str, Any]: ...

    def with_same_choices(self) -> Self: ...
