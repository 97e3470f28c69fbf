"""An experiment repeats each of its arms on many splits, and keeps every result as it arrives."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from molcore import MolError
from molcore.errors import Notice
from molcore.evaluation import Estimate
from molcore.inspection import as_written
from molcore_flows._runtime.console import Counter, say
from molcore_flows._runtime.files import atomically, write_text
from molcore_flows._runtime.labels import UNLABELLED, Labels
from molcore_flows._runtime.orchestration import Workers, orchestrator, retried_step
from molcore_flows._runtime.settings import state_path
from molcore_flows._runtime.sharing import fit_to_share
from molcore_flows._runtime.tracking import Input, Run, tracked
from molcore_plugins import load_registry

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEVEL = 0.01
"""Of the paired tests, as in the max-ordinal paper."""

Result = dict[str, Any]
"""What one arm gave on one split, as JSON values. A failure is {"error": ...}."""


class Arm(Protocol):
    """One of the things that are compared. It is small enough to send to a worker."""

    @property
    def identity(self) -> str:
        """All that its results depend on, but for the repeat."""

    def run(self, repeat: int) -> Result: ...


@dataclass(frozen=True)
class Outcome:
    """An arm's results, one for each repeat. An arm that failed on any has no score.

    `spec` names the arm's spec, if several are compared.
    """

    label: str
    results: list[Result]
    loss: str = "mae"
    spec: str | None = None

    @property
    def name(self) -> str:
        return f"{self.spec} {self.label}" if self.spec else self.label

    @property
    def error(self) -> str | None:
        return next((result["error"] for result in self.results if "error" in result), None)

    def values(self, score: str | None = None) -> np.ndarray:
        """The loss, or another score, on each split."""
        return np.array([result["losses"][score or self.loss] for result in self.results])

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

    def minus(self, other: Outcome, overlap: float = 0.0, score: str | None = None) -> Estimate:
        """The paired difference, over the repeats that both have."""
        n = min(len(self.results), len(other.results))
        return Estimate.of_repeats(self.values(score)[:n] - other.values(score)[:n], overlap)

    def beats(self, other: Outcome) -> bool:
        """Whether it is better by the paper's test: paired, two-sided, at `LEVEL`."""
        if self.error or other.error:
            return False
        difference = self.minus(other)
        return difference.mean < 0 and difference.p_value < LEVEL


@dataclass(frozen=True)
class ChildRun:
    """What MLflow shows of one arm, under the experiment's run. With an `error`, it has failed."""

    name: str
    params: Mapping[str, object]
    metrics: Mapping[str, float] = field(default_factory=dict)
    curves: Mapping[str, Mapping[int, float]] = field(default_factory=dict)
    error: str | None = None
    inputs: Sequence[Input] = ()

    @classmethod
    def of_method(cls, name: str, outcome: Outcome, params: Mapping[str, object]) -> ChildRun:
        """Every method's run has the same metric names, so MLflow's UI can compare them."""
        method, _, base = outcome.label.partition(":")
        params = {"base": base, **params, "method": method, "repeats": len(outcome.results)}
        if outcome.error:
            return cls(name, params, error=outcome.error)
        metrics = {**outcome.means, "fit_seconds": outcome.seconds}
        curves = {f"{outcome.loss}_by_repeat": dict(enumerate(outcome.values()))}
        return cls(name, params, metrics, curves)


@contextmanager
def experiment(
    name: str, kind: str, dask: str | None, labels: Labels = UNLABELLED
) -> Iterator[Experiment]:
    """An experiment with its MLflow run. `dask` is None, "local" or a scheduler's address."""
    with tracked(name, kind, labels) as run, ExitStack() as stack:
        yield Experiment(run, kind, dask, stack)


class Experiment:
    """Runs arms on all cores or on Dask. Results are kept as files, so a stopped run resumes.

    Attributes
    ----------
    n_computed, n_reused : how many results it had to compute, and how many it found.
    """

    def __init__(self, run: Run, kind: str, dask: str | None, stack: ExitStack) -> None:
        self.run = run
        self.n_computed = 0
        self.n_reused = 0
        self._kind = kind
        self._dask = dask
        self._stack = stack

    @cached_property
    def _workers(self) -> Workers:
        """They start only once a result is missing."""
        return self._stack.enter_context(orchestrator().workers(self._dask))

    def repeat(self, arms: Sequence[Arm], repeats: int | Sequence[int]) -> list[list[Result]]:
        """Each arm's results on the first splits. `repeats` is for all arms, or one for each.

        A result that is a failure is not kept, so the next run tries it again.
        """
        counts = [repeats] * len(arms) if isinstance(repeats, int) else repeats
        # Repeat by repeat, so that an interrupted run has the same amount of every arm.
        cells = sorted((repeat, arm) for arm, count in enumerate(counts) for repeat in range(count))
        paths = {(repeat, arm): _path_of(arms[arm], repeat) for repeat, arm in cells}
        found = {
            cell: json.loads(path.read_text()) for cell, path in paths.items() if path.exists()
        }
        missing = [cell for cell in cells if cell not in found]
        if found and missing:
            say(f"Resuming: {len(found):,} of {len(cells):,} cells are already done")
        self.n_reused += len(found)
        self.n_computed += len(missing)

        if missing:
            counter = Counter("Cells", len(missing))
            jobs = [partial(arms[arm].run, repeat) for repeat, arm in missing]
            for position, result in self._workers(jobs):
                cell = missing[position]
                if isinstance(result, BaseException):
                    found[cell] = failure(result)
                else:
                    found[cell] = result
                    write_text(paths[cell], json.dumps(result))
                counter.step()
        return [[found[repeat, arm] for repeat in range(n)] for arm, n in enumerate(counts)]

    def save_plot(self, figure: Figure) -> Path:
        path = state_path("reports", f"{self.run.experiment}-{self._kind}-{self.run.id[:8]}.png")
        as_written(figure)
        with atomically(path) as draft:
            figure.savefig(draft, dpi=130)
        return path

    @retried_step
    def log(
        self, texts: Mapping[str, object], children: Sequence[ChildRun], plot: Path | None = None
    ) -> None:
        """Record the experiment in MLflow. `texts` are as for `Run.log_files`."""
        self.run.log_files(texts, [plot] if plot else [])
        tags = Labels(tags=self.run.labels.tags)
        for child in children:
            with self.run.tracker.run(self.run.experiment, child.name, self.run, tags) as run:
                run.log(child.params, child.metrics, child.curves)
                if child.inputs:
                    run.log_inputs(*child.inputs)
                if child.error:
                    run.fail(child.error)


def failure(error: BaseException) -> Result:
    """The result of an arm that raised. Only the caller gets the words of an unforeseen error."""
    if isinstance(error, MolError):
        return {"error": error.shareable}
    return {"error": Notice(f"{type(error).__name__}: {error}", shareable=fit_to_share(error))}


def _path_of(arm: Arm, repeat: int) -> Path:
    plugins = sorted({(entry.package, entry.version) for entry in load_registry().entries})
    key = hashlib.sha256(f"{arm.identity} {plugins} {repeat}".encode()).hexdigest()[:32]
    return state_path("cells", f"{key}.json")
