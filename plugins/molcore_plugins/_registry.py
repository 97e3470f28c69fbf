"""Calls the hooks of the installed plugins. One that fails is recorded, and breaks nothing else."""

from __future__ import annotations

import re
from contextlib import suppress

import pluggy

from molcore.internal import ENTRY_POINT_GROUP, Entry, Plugin, Registry, import_plugins
from molcore_plugins import _hooks

_VALID_NAME = re.compile(r"[\w.-]+")


def load_registry() -> Registry:
    """Load every entry point of the group "molcore". The built-ins arrive this way too."""
    imported, failures = import_plugins()
    registry = Registry([], failures)
    for plugin, module in imported:
        _add_offers(plugin, module, registry)
    registry.failures.sort(key=lambda failure: (failure.package, failure.entry_point))
    return registry


def trusted_types(registry: Registry | None = None) -> set[str]:
    """The full names of the types that the installed plugins build, or declare as `trusted`."""
    classes: list[type | str] = []
    for entry in (registry or load_registry()).entries:
        classes += getattr(entry.offer, "trusted", ())
        with suppress(Exception):  # a plugin that cannot build vouches for nothing more
            built = entry.offer.build()
            parts = [built, *built.get_params().values()]
            classes += [type(part) for part in parts if hasattr(part, "get_params")]
    return {cls if isinstance(cls, str) else f"{cls.__module__}.{cls.__name__}" for cls in classes}


def _add_offers(plugin: Plugin, module: object, registry: Registry) -> None:
    """Call each hook of one plugin on its own, as pluggy stops at the first that raises."""
    manager = pluggy.PluginManager(ENTRY_POINT_GROUP)
    manager.add_hookspecs(_hooks)
    try:
        manager.register(module, plugin.point.name)
    except (Exception, SystemExit) as error:
        registry.failures.append(plugin.failure(error))
        return

    for kind in _hooks.KINDS:
        try:
            registry.entries.extend(_entries(manager, kind, plugin))
        except (Exception, SystemExit) as error:
            registry.failures.append(plugin.failure(error))

    try:
        manager.check_pending()  # a misspelt hook would otherwise offer nothing, silently
    except pluggy.PluginValidationError as error:
        registry.failures.append(plugin.failure(error))


def _entries(manager: pluggy.PluginManager, kind: str, plugin: Plugin) -> list[Entry]:
    """What the plugin's hook for one kind returns."""
    hook = _hooks.KINDS[kind]
    entries = []
    for offers in getattr(manager.hook, hook.name)():
        for offer in offers:
            if not _is_valid(offer, hook.offers):
                raise TypeError(
                    f"{hook.name} must return a list of {hook.offers.__name__}, named with "
                    f"letters, digits and hyphens, not {offer!r}"
                )
            entries.append(Entry(kind, offer.name, offer, plugin.package, plugin.version))
    return entries


def _is_valid(offer: object, expected: type) -> bool:
    if not isinstance(offer, expected):
        return False
    return _VALID_NAME.fullmatch(getattr(offer, "name", "")) is not None
