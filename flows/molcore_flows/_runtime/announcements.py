"""How a command tells the others of its home folder that it runs a server."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from molcore_flows._runtime.addresses import (
    LOOPBACK,
)
from molcore_flows._runtime.settings import home, reach_directly, state_path


@contextmanager
def announcing(name: str, url: str) -> Iterator[None]:
    """Tell other commands of a server. The lock proves it alive, as it ends with this process."""
    with FileLock(state_path("servers", f"{name}.lock")):
        state_path("servers", f"{name}.json").write_text(json.dumps({"url": url}))
        try:
            yield
        finally:
            state_path("servers", f"{name}.json").unlink(missing_ok=True)


def announced(name: str) -> str | None:
    """The address of the server of that name which another command runs for this home, if any."""
    note = home() / "servers" / f"{name}.json"
    if not note.exists():
        return None
    try:
        with FileLock(note.with_suffix(".lock"), timeout=0):
            note.unlink(missing_ok=True)  # its owner was killed
    except Timeout:
        with suppress(OSError, ValueError):
            url = str(json.loads(note.read_text())["url"])
            reach_directly(urlsplit(url).hostname or LOOPBACK)
            return url
    return None
