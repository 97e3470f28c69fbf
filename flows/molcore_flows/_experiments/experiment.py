"""A method's results over the repeats, and the paired tests between two methods."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from joblib import cpu_count
from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.task_runners import ProcessPoolTaskRunner
from threadpoolctl import threadpool_limits

from molcore import MolError
from molcore.evaluation import Estimate
from molcore_flows._partitions.cluster import dask_runner
from molcore_flows._runtime.files import write_text
from molcore_flows._runtime.processes import end_with_parent
from molcore_flows._runtime.progress import Counter, say
from molcore_flows._runtime.settings import state_path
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


Result = dict[str, Any]


class Cell(Protocol):
    def identity(self) -> Any:
        """Everything that the result depends on, as JSON values."""

    def compute(self) -> Result: ...


class CellRunner(ExitStack):
    """Workers start only if a cell is missing. `dask` is None, "local" or a scheduler's address."""

    def __init__(self, dask: str | None) -> None:
        super().__init__()
        self._dask, self._runner = dask, None
        self.n_computed = self.n_reused = 0

    def results(self, cells: Sequence[Cell]) -> list[Result]:
        """A cell that fails gives {"error": ...}, and is tried again by the next run."""
        paths = [state_path("cells", f"{_key(cell)}.json") for cell in cells]
        found = {i: json.loads(path.read_text()) for i, path in enumerate(paths) if path.exists()}
        missing = [i for i in range(len(cells)) if i not in found]
        if found and missing:
            say(f"Resuming: {len(found):,} of {len(cells):,} cells are already done")
        self.n_reused += len(found)
        counter = Counter("Cells", len(missing))
        for i, result in self._computed(cells, missing):
            if "error" not in result:
                write_text(paths[i], json.dumps(result))
            found[i] = result
            self.n_computed += 1
            counter.step()
        return [found[i] for i in range(len(cells))]

    def _computed(self, cells: Sequence[Cell], missing: list[int]) -> Iterator[tuple[int, Result]]:
        """Only a few cells are submitted ahead, so an interruption leaves little to cancel."""
        if not missing:
            return
        runner = self._runner = self._runner or self.enter_context(_task_runner(self._dask))
        ahead = 2 * (max(1, sum(runner.client.nthreads().values())) if self._dask else cpu_count())
        waiting = missing[::-1]
        pending: dict[Future[Result], int] = {}
        with ThreadPoolExecutor(ahead) as waiters:
            while waiting or pending:
                while waiting and len(pending) < ahead:
                    future = runner.submit(_cell, {"cell": _Opaque(cells[waiting[-1]])})
                    pending[waiters.submit(future.result)] = waiting.pop()
                for done in wait(pending, return_when=FIRST_COMPLETED).done:
                    error = done.exception()
                    yield pending.pop(done), {"error": describe(error)} if error else done.result()


class _Opaque:
    """Keeps Prefect from searching a cell. Dask would turn Prefect's `opaque` into a tuple."""

    def __init__(self, content: Cell) -> None:
        self.content = content


@task(name="cell", cache_policy=NO_CACHE, persist_result=False)
def _cell(cell: _Opaque) -> Result:
    end_with_parent()
    with threadpool_limits(1):  # the cells already fill the cores
        return cell.content.compute()


def _task_runner(dask: str | None) -> Any:
    return dask_runner(dask) if dask else ProcessPoolTaskRunner(max_workers=cpu_count())


def describe(error: BaseException) -> str:
    return error.shareable if isinstance(error, MolError) else f"{type(error).__name__}: {error}"


def _key(cell: Cell) -> str:
    return hashlib.sha256(json.dumps(cell.identity(), sort_keys=True).encode()).hexdigest()[:32]
