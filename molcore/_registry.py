"""The one table of all that can be asked for by name, and the package that offers each.

Column types, decisions, cutters and stored kinds are classes, which enter the table when their
module is imported. The other offers are returned by hooks, which `molcore_plugins` calls.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points, packages_distributions, version
from types import MappingProxyType
from typing import Any, Generic, NamedTuple, TypeVar

from molcore.errors import MolError, did_you_mean

ENTRY_POINT_GROUP = "molcore"
DISTRIBUTION = "maxordinal"
UNKNOWN_VERSION = "unknown"

Offer = TypeVar("Offer")


@dataclass(frozen=True)
class Entry:
    """One offer, and the package that it came from."""

    kind: str
    name: str
    offer: Any
    package: str
    version: str


@dataclass(frozen=True)
class Failure:
    """A plugin that could not be imported, or whose hook raised."""

    package: str
    entry_point: str
    error: str

    def __str__(self) -> str:
        return f"The plugin {self.entry_point!r} of {self.package} failed: {self.error}"


class Plugin(NamedTuple):
    """An installed entry point."""

    package: str
    version: str
    point: EntryPoint

    def failure(self, error: BaseException) -> Failure:
        return Failure(self.package, self.point.name, f"{type(error).__name__}: {error}")


@dataclass(frozen=True)
class Registry:
    """What the installed plugins offer, and which of them failed to load.

    Each of `entries` has a `name`, the `offer` itself, its `package` and `version`, and a `kind`:
    "method", "base", "scorer", "encoder", "cutter", "loss" or "criterion". `get` and `entry` also
    know the classes that register themselves: "column type", "decision" and "cutter class".
    """

    entries: list[Entry]
    failures: list[Failure]

    def get(self, kind: str, name: str) -> Any:
        """The one offer of this kind and name."""
        return self.entry(kind, name).offer

    def entry(self, kind: str, name: str) -> Entry:
        """The one entry of this kind and name, which also says where the offer came from."""
        of_kind = [entry for entry in self.entries if entry.kind == kind]
        classes = _classes.get(kind, {})
        if name in classes:
            return Entry(kind, name, classes[name], *_package_of(classes[name].__module__))

        found = [entry for entry in of_kind if entry.name == name]
        if len(found) > 1:
            packages = " and ".join(entry.package for entry in found)
            raise MolError(f"The {kind} {name!r} is offered by both {packages}. Uninstall one.")
        if not found:
            raise self.missing(kind, name, among=[kind])
        return found[0]

    def missing(self, kind: str, name: str, among: list[str]) -> MolError:
        """The error for a name that none of these kinds of offers has. It lists those they have."""
        offered = {entry.name for entry in self.entries if entry.kind in among}
        names = sorted(offered | set(_classes.get(kind, {})))
        installed = ", ".join(names) or "none. Install maxordinal again, to register its own"
        message = f"There is no {kind} {name!r}.{did_you_mean(name, names)}"
        return MolError(_with_failures(f"{message} Installed: {installed}.", self.failures))


_classes: dict[str, dict[str, Any]] = {}
"""What has registered itself in this process, by kind and name, in the order of registration."""

_import_failures: list[Failure] = []
"""The plugins that failed when they were last imported."""


class Offers(Generic[Offer]):
    """The part of the table that holds one kind of class, such as the column types."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._by_name: dict[str, Offer] = _classes.setdefault(kind, {})

    def add(self, name: str, offer: Offer) -> None:
        """Register a class. It takes the place of any that had this name."""
        self._by_name[name] = offer

    @property
    def known(self) -> Mapping[str, Offer]:
        """Those registered so far, in the order of registration. No plugin is imported."""
        return MappingProxyType(self._by_name)

    def all(self) -> Mapping[str, Offer]:
        """Those that are built in, and those of other packages, whose plugins this imports."""
        import_plugins(built_in=False)
        return self.known

    def find(self, name: str) -> Offer | None:
        """The class of this name, if any. The plugins are imported only if it is not known yet."""
        if name not in self._by_name:
            import_plugins()
        return self._by_name.get(name)

    def entry(self, name: str) -> Entry:
        """The class of this name, with the package and the version that it came from."""
        self.find(name)
        return Registry([], _import_failures).entry(self.kind, name)

    def missing(self, message: str, code: str | None = None) -> MolError:
        """The error for a name that `find` did not find. It names the plugins that failed."""
        return MolError(_with_failures(message, _import_failures), code=code)


def import_plugins(*, built_in: bool = True) -> tuple[list[tuple[Plugin, object]], list[Failure]]:
    """Import every installed plugin. This takes seconds, and one that fails stops no other.

    Returns each plugin that could be imported with its module, and the failures of the rest.
    Unless `built_in`, maxordinal's own are left out.
    """
    imported, failures = [], []
    for plugin in _installed_plugins():
        if plugin.package == DISTRIBUTION and not built_in:
            continue
        try:
            imported.append((plugin, plugin.point.load()))
        except (Exception, SystemExit) as error:
            failures.append(plugin.failure(error))
    _import_failures[:] = failures
    return imported, failures


@contextmanager
def temporary_registrations() -> Iterator[None]:
    """For tests: afterwards, the classes from outside molcore that the block added are gone."""
    before = {kind: dict(by_name) for kind, by_name in _classes.items()}
    try:
        yield
    finally:
        for kind, by_name in _classes.items():
            for name, cls in list(by_name.items()):
                if not _is_built_in(cls.__module__):
                    del by_name[name]
            by_name.update(before.get(kind, {}))


def _installed_plugins() -> list[Plugin]:
    plugins = []
    for point in entry_points(group=ENTRY_POINT_GROUP):
        if point.dist is None:
            plugins.append(Plugin(point.module, UNKNOWN_VERSION, point))
        else:
            plugins.append(Plugin(point.dist.name, point.dist.version, point))
    return sorted(plugins, key=lambda plugin: (plugin.package, plugin.version, plugin.point.name))


def _package_of(module: str) -> tuple[str, str]:
    """The name and version of the package that holds a module. A script stands for itself."""
    if _is_built_in(module):
        return DISTRIBUTION, version(DISTRIBUTION)
    top_level = _top_level(module)
    # Entry points come first, as an editable install may not list its modules.
    for plugin in _installed_plugins():
        if _top_level(plugin.point.module) == top_level:
            return plugin.package, plugin.version
    packages = packages_distributions().get(top_level)
    if packages:
        return packages[0], version(packages[0])
    return module, UNKNOWN_VERSION


def _is_built_in(module: str) -> bool:
    return _top_level(module) == "molcore"


def _top_level(module: str) -> str:
    return module.partition(".")[0]


def _with_failures(message: str, failures: Iterable[Failure]) -> str:
    return "\n".join([message, *map(str, failures)])
