"""How many threads fitting uses, and for what."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

FEWEST_FOR_THREADS = 10_000

Job = TypeVar("Job")
Result = TypeVar("Result")


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """Small products are slower on several threads, and their rounding depends on the count."""
    return _controller().limit(limits=1, user_api="blas")


def boosting_threads(n_rows: int) -> int:
    """LightGBM's `num_threads`: one for small tables, else as many as OpenMP is allowed."""
    return 1 if n_rows < 200_000 else 0


def in_threads(
    function: Callable[[Job], Result], jobs: Sequence[Job], n_logits: int
) -> list[Result]:
    """The results in order, from as many threads as OpenMP is allowed.

    NumPy, SciPy and LightGBM work outside the interpreter's lock, but on small arrays threads only
    wait for each other. `n_logits` is the size of their problem. They must share no random state.
    """
    libraries = _controller().select(user_api="openmp").info()
    allowed = min((library["num_threads"] for library in libraries), default=1)
    if n_logits < FEWEST_FOR_THREADS or min(len(jobs), allowed) < 2:
        return list(map(function, jobs))
    with ThreadPoolExecutor(allowed) as pool:
        return list(pool.map(function, jobs))
