"""The Dask cluster of `--dask`, and what to say when it fails."""

from __future__ import annotations

import errno
import logging
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psutil
from joblib import cpu_count

from molcore import MolError, internal
from molcore_flows._runtime.addresses import LOOPBACK, Unavailable
from molcore_flows._runtime.processes import end_with_parent
from molcore_flows._runtime.progress import Counter, say
from molcore_flows._runtime.settings import without_password

WORKER_SECONDS = 600
KEPT_BYTES = 4 << 20
"""What a local worker keeps in memory. The system's own cache of files does the rest better."""


def dask_runner(dask: str) -> Any:
    """Prefect's task runner for a scheduler's address, or for "local" workers on loopback."""
    try:
        from prefect_dask import DaskTaskRunner
    except ImportError:
        message = '--dask needs the extra `dask`. In your clone, run: pip install ".[dask]"'
        raise MolError(message, code="missing-extra") from None
    if dask != "local":
        return DaskTaskRunner(address=dask)
    n_workers, dashboard = int(os.environ.get("MOL_WORKERS") or cpu_count()), f"{LOOPBACK}:0"
    return DaskTaskRunner(
        cluster_kwargs={
            "n_workers": n_workers,
            "threads_per_worker": 1,
            "host": LOOPBACK,
            "dashboard_address": dashboard,
            "worker_dashboard_address": dashboard,
            "silence_logs": logging.CRITICAL,
            "preload": [__name__],
        }
    )


def dask_setup(worker: Any) -> None:
    """Dask calls this in each local worker."""
    import pyarrow

    end_with_parent()
    pyarrow.set_cpu_count(1)  # the workers already fill the cores


class Cluster:
    """Runs plain functions on workers. Dask keeps, spills and recomputes their results."""

    def __init__(self, client: Any) -> None:
        self.client = client

    @property
    def n_threads(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def shared(self, value: Any) -> Any:
        """A future of the value. Unlike a scattered one, it outlives the workers that hold it."""
        return self.client.submit(_Holder(value), pure=False)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.client.submit(_Weighed(function), *arguments, pure=False)

    def map(self, function: Callable[..., Any], *each: Sequence[Any], **same: Any) -> list[Any]:
        return list(self.client.map(_Weighed(function), *each, pure=False, **same))

    def results(self, what: str, futures: list[Any]) -> Iterator[Any]:
        """In their order, so that sums repeat exactly. It empties the list, to free each one."""
        counter = Counter(what, len(futures))
        while futures:
            result = futures.pop(0).result()
            counter.step()
            yield result

    def embeddings(self, embed: Callable[[Any], Any], batches: list[Any]) -> Iterator[Any]:
        """For the texts and pictures of a sample, which only this process holds."""
        return self.results("Embedding", self.map(embed, batches))

    def shuffled(self, senders: list[Any], n_receivers: int) -> list[Any]:
        """Each sender is a future of a list of bytes, with an entry for each receiver.

        A receiver is a future of a data frame, with the "sender" and the "content" of its entries.
        Dask's shuffle passes them from worker to worker, through their disks.
        """
        import dask.dataframe as dd

        frames = [_lazily(_addressed, own, place) for place, own in enumerate(senders)]
        table = dd.from_delayed(frames, meta=_addressed([], 0), verify_meta=False)
        ends = [*range(n_receivers), n_receivers - 1]
        table = table.set_index("receiver", divisions=ends, shuffle_method="p2p")
        return list(self.client.compute(table.to_delayed()))


class _Holder:
    """Dask would search a list or a dict, given as an argument, for tasks."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __call__(self) -> Any:
        return self._value


class _Weighed:
    """A function whose results Dask knows the size of.

    By itself it takes any object of ours for a few bytes, and so would keep them all in memory.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self.__name__ = function, getattr(function, "__name__", "task")

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        from dask.sizeof import sizeof

        result = self._function(*arguments, **named)
        for kind in set(map(type, result if isinstance(result, list) else [result])):
            if kind.__module__.startswith("molcore"):
                sizeof.register(kind, _pickled_bytes)
        return result


def _pickled_bytes(value: Any) -> int:
    """Arrays are counted without being copied."""
    arrays: list[Any] = []
    rest = pickle.dumps(value, protocol=5, buffer_callback=arrays.append)
    return len(rest) + sum(memoryview(array).nbytes for array in arrays)


def _lazily(function: Callable[..., Any], *arguments: Any) -> Any:
    import dask

    return dask.delayed(function)(*arguments)


def _addressed(contents: list[bytes], sender: int) -> Any:
    import numpy as np
    import pandas as pd
    import pyarrow as pa

    content = pd.array(contents, pd.ArrowDtype(pa.large_binary()))
    return pd.DataFrame(
        {"receiver": np.arange(len(contents)), "sender": sender, "content": content}
    )


@contextmanager
def cluster_for(dask: str | None) -> Iterator[Cluster | None]:
    """None without `dask`."""
    if not dask:
        yield None
        return
    runner = dask_runner(dask)
    from dask import config

    share = psutil.virtual_memory().total / cpu_count()
    settings = {
        "worker.memory.target": KEPT_BYTES / share,
        "worker.memory.pause": False,  # with a full disk, it would never go on
        "admin.large-graph-warning-threshold": "1GB",  # a model is sent once, on purpose
    }
    with config.set({f"distributed.{key}": own for key, own in settings.items()}), runner:
        try:
            client = runner.client
        except (OSError, ValueError) as error:
            where = without_password(dask)
            raise Unavailable(f"No Dask scheduler answers at {where}: {error}") from None
        cluster = Cluster(client)
        before = internal.spreading.set(cluster.embeddings)
        try:
            _await_workers(client)
            yield cluster
        except Exception as error:
            if not isinstance(error, MolError) and (why := _cause(error, client)):
                raise Unavailable(
                    f"{why} The champion and the outputs are as they were."
                ) from error
            raise
        finally:
            internal.spreading.reset(before)


def _await_workers(client: Any) -> None:
    if not client.nthreads():
        say("Waiting for a worker to join the scheduler")
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise Unavailable("No worker has joined the Dask scheduler.") from None


def _cause(error: BaseException, client: Any) -> str | None:
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError
    from distributed.comm import CommClosedError

    causes = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)
    if any(getattr(own, "errno", None) in (errno.ENOSPC, errno.EDQUOT) for own in causes) or any(
        type(own).__name__ == "P2POutOfDiskError" for own in causes
    ):
        return "A disk is full. Workers keep their files under DASK_TEMPORARY_DIRECTORY."
    if isinstance(error, KilledWorker):
        return (
            "Several workers in turn died of one task, most likely for want of memory or disk. "
            "Give them more, or lower MOL_PARTITION_MB."
        )
    if isinstance(error, FutureCancelledError | CommClosedError) or client.status != "running":
        return "The Dask scheduler was lost."
    return None
