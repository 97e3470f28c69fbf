"""Sizes beyond which input is refused. docs/limits.md states them."""

from contextlib import suppress
from pathlib import Path

import psutil

from molcore.errors import MolError

MAX_GRADES = 100
MAX_VIEWS = 200
MAX_COLUMNS = 10_000
MAX_CATEGORIES = 10_000
MAX_FINDINGS_PER_CASE = 100_000
MAX_DEPTH = 100
MAX_YAML_CHARACTERS = 50_000_000
MAX_PIXELS = 170_000_000
MAX_EMBEDDED_CHARACTERS = 1_000_000
MAX_CUT_CHARACTERS = 1_000_000
MAX_CUT_PIXELS = 52_000_000
MAX_PIECES = 100_000


def check_limit(count: int, limit: int, what: str, remedy: str) -> None:
    """Refuse a count of `what` that exceeds the limit."""
    if count > limit:
        message = f"There are {count:,} {what}; the limit is {limit:,}. {remedy}"
        raise MolError(message, code="too-large")


def check_gram_fits(n_rows: int) -> None:
    """Refuse an exact kernel whose Gram matrix, with one working copy, exceeds the memory."""
    remedy = "Use the method 'joint' with the base 'auto', or the base 'frank-hall-boosting'"
    _check_memory(16 * n_rows**2, f"An exact kernel on {n_rows:,} findings", remedy)


def check_replicas_fit(n_replicas: int, width: int) -> None:
    """Refuse a table of replicas that, with two working copies, exceeds the memory."""
    what = f"One classifier on {n_replicas:,} replicas"
    _check_memory(24 * n_replicas * width, what, "Use the method 'joint' (JointMOL)")


def memory_limit() -> int:
    """In bytes: the machine's memory, or less if a container or `ulimit -v` allows less."""
    limits = [psutil.virtual_memory().total]
    with suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    with suppress(AttributeError):  # not every system has it
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return int(min(limit for limit in limits if limit > 0))


def _check_memory(needed: int, what: str, remedy: str) -> None:
    total = memory_limit()
    if needed > total:
        raise MolError(
            f"{what} needs about {needed / 1e9:,.0f} GB, and this machine has {total / 1e9:,.0f} "
            f"GB. {remedy}, or train on a sample (model.sample in the spec)."
        )
