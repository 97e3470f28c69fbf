"""Spares a command what its libraries import at their start, but use only for other work.

That is a third of the time of `mol predict`. Only the command line does this, as the process is its
own. It can go when those libraries import lazily themselves.
"""

import importlib
import sys
from collections.abc import Iterable
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

POSTPONED = (
    "scipy.stats",  # scikit-learn imports it
    "numpy.f2py",  # SciPy imports all of NumPy
    "numpy.testing",
)


class _StandIn(ModuleType):
    """Imports the module of its name when anything of it is first used.

    With `importlib.util.LazyLoader`, Python 3.11 takes the statement `import` itself for a use.
    """

    def __getattr__(self, attribute: str) -> Any:
        # Whatever walks `sys.modules` asks for `__file__` and the like, and uses nothing.
        if attribute.startswith("__") and attribute not in ("__all__", "__path__"):
            raise AttributeError(attribute)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(importlib.import_module(self.__name__), attribute)


class _Postponer(MetaPathFinder, Loader):
    """Answers the first import of each of these modules with a stand-in."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self._names else None

    def create_module(self, spec: ModuleSpec) -> None:
        self._names.discard(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        module.__class__ = _StandIn


def spare_imports() -> None:
    sys.meta_path.insert(0, _Postponer(POSTPONED))
    # Where this library for tests is installed, pandera imports it to offer made-up examples.
    sys.modules.setdefault("hypothesis", None)  # type: ignore[arg-type]
