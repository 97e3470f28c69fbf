"""Sees that the processes of a cluster run the same code as the command does.

A standing worker outlives an upgrade, and would go on reading and grading as its version did.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from importlib import import_module
from importlib.metadata import entry_points, version
from pathlib import Path
from typing import TYPE_CHECKING

from molcore.internal import ENTRY_POINT_GROUP
from molcore_flows._runtime.addresses import Unavailable

if TYPE_CHECKING:
    from distributed import Client

PRODUCT = "maxordinal"
_PACKAGES = ("molcore", "molcore_schemas", "molcore_plugins", "molcore_flows")

Versions = Mapping[str, str]
"""Those of maxordinal and of the packages with plugins, by name."""


def _installed() -> Versions:
    """Two clones have one version, so that of maxordinal comes with a digest of its source."""
    digest = hashlib.sha256()
    for package in _PACKAGES:
        (folder, *_) = import_module(package).__path__
        for path in sorted(Path(folder).rglob("*.py"), key=Path.as_posix):
            digest.update(path.read_bytes().replace(b"\r", b""))
    plugins = [entry.dist for entry in entry_points(group=ENTRY_POINT_GROUP) if entry.dist]
    found = {plugin.name: plugin.version for plugin in plugins}
    return found | {PRODUCT: f"{version(PRODUCT)} (source {digest.hexdigest()[:8]})"}


RUNNING = _installed()
"""What this process runs. The files may have changed since it started."""


def require_same(ours: Versions, theirs: Versions, who: str) -> None:
    """Raise `Unavailable` if a package that the command and `who` both have differs."""
    for name in ours.keys() & theirs.keys():
        if ours[name] != theirs[name]:
            raise Unavailable(
                f"{who} runs another version of {name}: {theirs[name]}, where this command has "
                f"{ours[name]}. Install the same on every machine, and start the cluster again."
            )


def check_cluster(client: Client) -> None:
    """Raise `Unavailable` unless the scheduler and all present workers run what this one does."""

    def running() -> dict[str, str]:
        # A nested function travels as code, so it also runs where this module is missing.
        try:
            from molcore_flows._partitions.versions import RUNNING
        except ImportError:
            return {PRODUCT: "an older one or none"}
        return dict(RUNNING)

    for address, theirs in client.run(running, on_error="ignore").items():
        require_same(RUNNING, theirs, f"The Dask worker {address}")
    require_same(RUNNING, client.run_on_scheduler(running), "The Dask scheduler")
