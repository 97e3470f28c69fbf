"""A method's results over the repeats, and the paired tests between two methods."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from molcore.evaluation import Estimate
from molcore_flows._runtime.tracking import Run

LEVEL = 0.01


@dataclass(frozen=True)
class Outcome:
    """`results` has one entry per repeat. A method that failed on any has no score."""

    label: str
    results: list[dict[str, Any]]
    loss: str = "mae"

    @property
    def error(self) -> str | None:
        return next((result["error"] for result in self.results if "error" in result), None)

    def values(self, loss: str | None = None) -> np.ndarray:
        return np.array([result["losses"][loss or self.loss] for result in self.results])

    @property
    def mean(self) -> float:
        return float(self.values().mean())

    @property
    def means(self) -> dict[str, float]:
        """Every score, over the repeats that could show it: a split may lack a rare grade."""
        table = pd.DataFrame([result["losses"] for result in self.results])
        return {str(name): float(mean) for name, mean in table.mean().items()}

    @property
    def seconds(self) -> float:
        return float(np.mean([result["seconds"] for result in self.results]))

    def minus(self, other: Outcome, overlap: float = 0.0) -> Estimate:
        """The paired difference, over the repeats that both have."""
        n = min(len(self.results), len(other.results))
        return Estimate.of_repeats(self.values()[:n] - other.values()[:n], overlap)

    def beats(self, other: Outcome) -> bool:
        """By the paper's test: paired, two-sided, at 1%."""
        if self.error or other.error:
            return False
        difference = self.minus(other)
        return difference.mean < 0 and difference.p_value < LEVEL


def log_child(
    parent: Run, outcome: Outcome, params: dict[str, Any], name: str | None = None
) -> None:
    """Every child has the same metric names, so MLflow's UI can compare them."""
    with parent.tracker.run(parent.experiment, name or outcome.label, parent) as child:
        method, _, base = outcome.label.partition(":")
        child.log({**params, "method": method, "base": base, "repeats": len(outcome.results)})
        if outcome.error:
            child.fail(outcome.error)
            return
        curve = {f"{outcome.loss}_by_repeat": dict(enumerate(outcome.values()))}
        child.log(metrics={**outcome.means, "fit_seconds": outcome.seconds}, curves=curve)
