"""Thread limits for the many small matrix products of model selection."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """Small products are slower on several threads, and their rounding depends on the count."""
    return _controller().limit(limits=1, user_api="blas")


def boosting_threads(n_rows: int) -> int:
    """LightGBM's `num_threads`: one for small tables, else as many as OpenMP is allowed."""
    return 1 if n_rows < 200_000 else 0
