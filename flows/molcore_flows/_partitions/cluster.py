"""The Dask cluster of `--dask`, and what to say when it fails."""

from __future__ import annotations

import errno
import logging
import os
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import psutil
from joblib import cpu_count

from molcore import MolError, internal
from molcore.errors import without_secrets
from molcore_flows._partitions import versions
from molcore_flows._runtime.addresses import LOOPBACK, Unavailable, causes_of
from molcore_flows._runtime.console import Counter, say
from molcore_flows._runtime.processes import end_with_parent

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client, Future, Worker
    from prefect_dask import DaskTaskRunner

WORKER_SECONDS = 600
"""How long a run waits for its first worker."""
RETURN_SECONDS = 45
"""How long it waits for one once the last is lost. A nanny replaces a killed one sooner."""
_LOOK_SECONDS = 1
KEPT_BYTES = 4 << 20
"""What a local worker keeps in memory. The system's own cache of files does the rest better."""
_NO_HARM = "The champion and the outputs are as they were."
_NO_WORKER = (
    "The last Dask worker was lost, or has paused for want of memory, and no other has joined. "
    "The workers' logs say why."
)


def dask_runner(dask: str) -> DaskTaskRunner:
    """Prefect's task runner for a scheduler's address, or for "local" workers on loopback."""
    try:
        from prefect_dask import DaskTaskRunner
    except ImportError:
        message = '--dask needs the extra `dask`. In your clone, run: pip install ".[dask]"'
        raise MolError(message, code="missing-extra") from None
    if dask != "local":
        return DaskTaskRunner(address=dask)
    n_workers = int(os.environ.get("MOL_WORKERS") or cpu_count())
    dashboard = f"{LOOPBACK}:0"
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


def dask_setup(worker: Worker) -> None:
    """Dask calls this in each local worker."""
    import pyarrow

    end_with_parent()
    pyarrow.set_cpu_count(1)  # the workers already fill the cores


def _n_working(client: Client) -> int:
    """Count the workers, less those that have paused for want of memory."""
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return sum(worker["status"] == "running" for worker in workers)


class Cluster:
    """Runs plain functions on workers. Dask keeps, spills and recomputes their results."""

    def __init__(self, client: Client) -> None:
        self.client = client

    @property
    def n_threads(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def shared(self, value: object) -> Future:
        """A future of the value. Unlike a scattered one, it outlives the workers that hold it."""
        return self.client.submit(_Holder(value), pure=False)

    def submit(self, function: Callable[..., Any], *arguments: object) -> Future:
        return self.client.submit(_Weighed(function), *arguments, pure=False)

    def map(
        self, function: Callable[..., Any], *each: Sequence[Any], **same: object
    ) -> list[Future]:
        return list(self.client.map(_Weighed(function), *each, pure=False, **same))

    def result(self, future: Future) -> Any:
        """Wait for a result as long as some worker could make it. Dask would wait for ever."""
        last_seen = time.monotonic()
        while not future.done():
            with suppress(TimeoutError):
                future.exception(timeout=_LOOK_SECONDS)  # waits, and fetches nothing
                break
            if _n_working(self.client):
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > RETURN_SECONDS:
                raise Unavailable(f"{_NO_WORKER} {_NO_HARM}")
        return future.result()

    def results(self, what: str, futures: list[Future]) -> Iterator[Any]:
        """The results in order, so that sums repeat exactly. It empties the list, to free each."""
        counter = Counter(what, len(futures))
        while futures:
            result = self.result(futures.pop(0))
            counter.step()
            yield result

    def embeddings(self, embed: Callable[[Any], Any], batches: list[Any]) -> Iterator[Any]:
        """Embed on the workers the texts and pictures of a sample, which this process holds."""
        return self.results("Embedding", self.map(embed, batches))

    def shuffled(self, senders: list[Future], n_receivers: int) -> list[Future]:
        """Pass bytes from every sender to every receiver.

        Each sender is a future of a list of bytes, with an entry for each receiver.
        A receiver is a future of a data frame, with the "sender" and the "content" of its entries.
        Dask's shuffle passes them from worker to worker, through their disks.
        """
        import dask
        import dask.dataframe as dd

        frames = [dask.delayed(_addressed)(sender, place) for place, sender in enumerate(senders)]
        table = dd.from_delayed(frames, meta=_addressed([], 0), verify_meta=False)
        ends = [*range(n_receivers), n_receivers - 1]
        table = table.set_index("receiver", divisions=ends, shuffle_method="p2p")
        return list(self.client.compute(table.to_delayed()))


class _Holder:
    """Dask would search a list or a dict, given as an argument, for tasks."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __call__(self) -> object:
        return self._value


class _Weighed:
    """A function whose results Dask knows the size of.

    By itself it takes any object of ours for a few bytes, and so would keep them all in memory.
    The function also refuses to run on a worker of another version, as one may join at any time.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._versions = versions.RUNNING
        self.__name__ = getattr(function, "__name__", "task")

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        from dask.sizeof import sizeof

        versions.require_same(self._versions, versions.RUNNING, "A Dask worker")
        result = self._function(*arguments, **named)
        for kind in set(map(type, result if isinstance(result, list) else [result])):
            if kind.__module__.startswith("molcore"):
                sizeof.register(kind, _pickled_bytes)
        return result


def _pickled_bytes(value: object) -> int:
    """The size of a value. Its arrays are counted without being copied."""
    arrays: list[Any] = []
    rest = pickle.dumps(value, protocol=5, buffer_callback=arrays.append)
    return len(rest) + sum(memoryview(array).nbytes for array in arrays)


def _addressed(contents: list[bytes], sender: int) -> pd.DataFrame:
    import numpy as np
    import pandas as pd
    import pyarrow as pa

    content = pd.array(contents, pd.ArrowDtype(pa.large_binary()))
    return pd.DataFrame(
        {"receiver": np.arange(len(contents)), "sender": sender, "content": content}
    )


@contextmanager
def connected(dask: str) -> Iterator[Cluster]:
    """A cluster that has a worker. Its own failures are raised as `Unavailable`, with the cause."""
    runner = dask_runner(dask)
    from dask import config

    share = psutil.virtual_memory().total / cpu_count()
    settings = {
        "distributed.worker.memory.target": KEPT_BYTES / share,
        "distributed.worker.memory.pause": False,  # with a full disk, it would never go on
        "distributed.admin.large-graph-warning-threshold": "1GB",  # a model is sent on purpose
    }
    with config.set(settings), runner:
        try:
            client = runner.client
        except (OSError, ValueError) as error:
            where = without_secrets(dask)
            raise Unavailable(f"No Dask scheduler answers at {where}: {error}") from None
        cluster = Cluster(client)
        before = internal.spreading.set(cluster.embeddings)
        try:
            _await_workers(client)
            if dask != "local":
                versions.check_cluster(client)
            yield cluster
        except Exception as error:
            why = None if isinstance(error, MolError | Unavailable) else _cause(error, client)
            if why is None:
                raise
            raise Unavailable(f"{why} {_NO_HARM}") from error
        finally:
            internal.spreading.reset(before)


def _await_workers(client: Client) -> None:
    if not client.nthreads():
        say("Waiting for a worker to join the scheduler")
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise Unavailable("No worker has joined the Dask scheduler.") from None


def _cause(error: BaseException, client: Client) -> str | None:
    from distributed import KilledWorker
    from distributed.client import FutureCancelledError
    from distributed.comm import CommClosedError

    causes = causes_of(error)
    no_space = any(getattr(each, "errno", None) in (errno.ENOSPC, errno.EDQUOT) for each in causes)
    # Dask does not export this class.
    if no_space or any(type(each).__name__ == "P2POutOfDiskError" for each in causes):
        return "A disk is full. Workers keep their files under DASK_TEMPORARY_DIRECTORY."
    if isinstance(error, KilledWorker):
        return (
            "Several workers in turn died of one task, most likely for want of memory or disk. "
            "Give them more, or lower MOL_PARTITION_MB."
        )
    if isinstance(error, FutureCancelledError | CommClosedError) or client.status != "running":
        return "The Dask scheduler was lost."
    try:
        versions.check_cluster(client)  # an old worker that joined late cannot even read its tasks
        return None if _n_working(client) else _NO_WORKER
    except Unavailable as mismatch:
        return str(mismatch)
    except OSError:
        return "The Dask scheduler was lost."
