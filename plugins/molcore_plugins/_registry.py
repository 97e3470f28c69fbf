"""Finds the installed plugins. One that fails is recorded, and breaks nothing else."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import pluggy

from molcore import MolError
from molcore.errors import did_you_mean
from molcore_plugins import _hooks


@dataclass(frozen=True)
class Entry:
    kind: str
    name: str
    offer: Any
    package: str
    version: str


@dataclass(frozen=True)
class Failure:
    package: str
    entry_point: str
    error: str

    def __str__(self) -> str:
        return f"The plugin {self.entry_point!r} of {self.package} failed: {self.error}"


@dataclass(frozen=True)
class Registry:
    """What the installed plugins offer, and which of them failed to load.

    Each of `entries` has a `name`, the `offer` itself, its `package` and `version`, and a `kind`:
    "method", "base", "scorer", "encoder", "cutter", "loss" or "criterion".
    """

    entries: list[Entry]
    failures: list[Failure]

    def get(self, kind: str, name: str) -> Any:
        """The one offer of this kind and name."""
        return self.entry(kind, name).offer

    def entry(self, kind: str, name: str) -> Entry:
        """The one entry of this kind and name, which also says where the offer came from."""
        found = [entry for entry in self.entries if (entry.kind, entry.name) == (kind, name)]
        if len(found) > 1:
            packages = " and ".join(entry.package for entry in found)
            raise MolError(f"The {kind} {name!r} is offered by both {packages}. Uninstall one.")
        if not found:
            names = sorted({entry.name for entry in self.entries if entry.kind == kind})
            message = f"There is no {kind} {name!r}.{did_you_mean(name, names)}"
            offered = ", ".join(names) or "none. Install maxordinal again, to register its own"
            installed = f"{message} Installed: {offered}."
            raise MolError("\n".join([installed, *map(str, self.failures)]))
        return found[0]


def load_registry() -> Registry:
    """Load every entry point of the group "molcore". The built-ins arrive this way too."""
    registry = Registry([], [])
    for point in sorted(entry_points(group=_hooks.PROJECT), key=lambda p: (_origin(p), p.name)):
        _load(point, registry)
    return registry


def trusted_types(registry: Registry | None = None) -> set[str]:
    """The full names of the types that the installed plugins build, or declare as `trusted`."""
    classes: list[Any] = []
    for entry in (registry or load_registry()).entries:
        classes += getattr(entry.offer, "trusted", ())
        with suppress(Exception):  # a plugin that cannot build vouches for nothing more
            built = entry.offer.build()
            parts = [built, *built.get_params().values()]
            classes += [type(part) for part in parts if hasattr(part, "get_params")]
    return {c if isinstance(c, str) else f"{c.__module__}.{c.__name__}" for c in classes}


def _load(point: EntryPoint, registry: Registry) -> None:
    """pluggy's own loader, and a call to a hook, both stop at the first plugin that raises."""
    package, version = _origin(point)

    def record(error: BaseException) -> None:
        registry.failures.append(Failure(package, point.name, f"{type(error).__name__}: {error}"))

    manager = pluggy.PluginManager(_hooks.PROJECT)
    manager.add_hookspecs(_hooks)
    try:
        manager.register(point.load(), point.name)
    except (Exception, SystemExit) as error:
        record(error)
        return
    for kind, (hook, expected) in _hooks.KINDS.items():
        try:
            offers = [offer for result in getattr(manager.hook, hook)() for offer in result]
            for offer in offers:
                if not isinstance(offer, expected) or not re.fullmatch(r"[\w.-]+", offer.name):  # type: ignore[attr-defined]
                    raise TypeError(
                        f"{hook} must return a list of {expected.__name__}, named with letters, "
                        f"digits and hyphens, not {offer!r}"
                    )
        except (Exception, SystemExit) as error:
            record(error)
        else:
            registry.entries.extend(Entry(kind, o.name, o, package, version) for o in offers)
    try:
        manager.check_pending()  # a misspelt hook would otherwise offer nothing, silently
    except pluggy.PluginValidationError as error:
        record(error)


def _origin(point: EntryPoint) -> tuple[str, str]:
    return (point.dist.name, point.dist.version) if point.dist else (point.module, "unknown")
