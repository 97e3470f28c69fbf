"""The addresses of servers: hosts and ports, and the notes by which commands find each other's."""

from __future__ import annotations

import ipaddress
import json
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

from filelock import FileLock, Timeout

from molcore_flows._runtime.settings import home, reach_directly, state_path

LOOPBACK = "127.0.0.1"
PREFECT_PORT, MLFLOW_PORT, FRONT_PORT = 4200, 5000, 5005


class Unavailable(RuntimeError):
    """A server did not start or does not answer. The input is not at fault."""


def causes_of(error: BaseException) -> list[BaseException]:
    """The error and all that led to it. Libraries wrap the one that says what went wrong."""
    causes = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        causes.append(cause)
    return causes


def listening(host: str, port: int) -> socket.socket:
    """A socket that listens there. The port 0 asks for any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise Unavailable(f"Cannot listen on {host}:{port}: {error}.") from None


def free_port(wanted: int = 0, host: str = LOOPBACK, *, or_any: bool = False) -> int:
    """`wanted` if nothing listens there. 0 asks for any free port."""
    try:
        with listening(host, wanted) as probe:
            return int(probe.getsockname()[1])
    except Unavailable:
        if or_any:
            return free_port(0, host)
        raise


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach what listens on `host`."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def address(host: str, port: int) -> str:
    """The URL by which this machine reaches a server that listens on `host`."""
    host = {"0.0.0.0": LOOPBACK, "": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def public_host(host: str) -> str:
    """The name by which other machines reach it."""
    return socket.gethostname() if host in ("0.0.0.0", "", "::") else host


def public_address(host: str, port: int) -> str:
    """The URL by which other machines reach it."""
    return address(public_host(host), port)


def sqlite_uri(database: Path, driver: str = "sqlite") -> str:
    """SQLAlchemy gives `%` and `?` a meaning, so a path must be quoted."""
    return f"{driver}:///{quote(database.as_posix(), safe='/: ')}"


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
