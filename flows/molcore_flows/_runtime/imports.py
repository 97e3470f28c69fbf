"""Spares a command what its libraries import at their start, but use only for other work.

That is a third of the time of `mol predict`. Only the command line does this, as the process is its
own. It can go when those libraries import lazily themselves.
"""

import importlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

POSTPONED = {
    "scipy.stats": ["gmean", "rankdata"],  # scikit-learn imports it
    "numpy.f2py": [],  # SciPy imports all of NumPy
    "numpy.testing": [],
}
"""Each module, with the functions that libraries import from it by name."""


class _StandIn(ModuleType):
    """Imports the module of its name when anything of it is first used.

    With `importlib.util.LazyLoader`, Python 3.11 takes the statement `import` itself for a use.
    """

    def __init__(self, name: str, functions: Sequence[str]) -> None:
        super().__init__(name)
        vars(self).update({function: self._calling(function) for function in functions})
        vars(self)["__path__"] = _PathOf(self)

    def __getattr__(self, attribute: str) -> Any:
        # Whatever walks `sys.modules` asks for `__file__` and the like, and uses nothing.
        if attribute.startswith("__") and attribute != "__all__":
            raise AttributeError(attribute)
        return getattr(_real(self), attribute)

    def _calling(self, function: str) -> Callable[..., Any]:
        return lambda *arguments, **named: getattr(_real(self), function)(*arguments, **named)


class _PathOf:
    """A stand-in's `__path__`. Python reads it to import a submodule, which needs its package."""

    def __init__(self, package: _StandIn) -> None:
        self._package = package

    def __iter__(self) -> Iterator[str]:
        return iter(_real(self._package).__path__)


def _real(stand_in: _StandIn) -> ModuleType:
    if sys.modules.get(stand_in.__name__) is stand_in:
        del sys.modules[stand_in.__name__]
    return importlib.import_module(stand_in.__name__)


class _Postponer(MetaPathFinder, Loader):
    """Answers the first import of each of these modules with a stand-in."""

    def __init__(self, modules: Mapping[str, Sequence[str]]) -> None:
        self._modules = dict(modules)

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self._modules else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _StandIn(spec.name, functions=self._modules.pop(spec.name))

    def exec_module(self, module: ModuleType) -> None:
        """A stand-in has no code to run."""


def spare_imports() -> None:
    sys.meta_path.insert(0, _Postponer(POSTPONED))
    # Where this library for tests is installed, pandera imports it to offer made-up examples.
    sys.modules.setdefault("hypothesis", None)  # type: ignore[arg-type]
