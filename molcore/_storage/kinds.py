"""The names under which fitted objects are stored, so that their classes are free to move.

docs/model-format.md lists each kind with its fields. Those are the format: to rename a field, or
change what it means, takes an entry in `renamed` or a new kind.
"""

import dataclasses
import importlib
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from molcore._errors import MolError
from molcore._extensions import import_plugins

Class = TypeVar("Class", bound=type)


class Kind(NamedTuple):
    name: str
    cls: Any
    without: tuple[str, ...]
    renamed: dict[str, str]

    def fields(self, value: Any) -> dict[str, Any]:
        """What is stored of an object of this kind."""
        fitted = {name: v for name, v in vars(value).items() if name.endswith("_")}
        if dataclasses.is_dataclass(value):
            given = (field.name for field in dataclasses.fields(value) if field.init)
            return {name: getattr(value, name) for name in given} | fitted
        params = value.get_params(deep=False)
        return {name: v for name, v in params.items() if name not in self.without} | fitted

    def restore(self, fields: dict[str, Any]) -> Any:
        fields = {self.renamed.get(name, name): v for name, v in fields.items()}
        taken = inspect.signature(self.cls).parameters
        value = self.cls(**{name: v for name, v in fields.items() if name in taken})
        vars(value).update({name: v for name, v in fields.items() if name not in taken})
        return value


_BY_NAME: dict[str, Kind] = {}
_BY_CLASS: dict[type, Kind] = {}


def stored(
    name: str, without: tuple[str, ...] = (), renamed: dict[str, str] | None = None
) -> Callable[[Class], Class]:
    """Let a class be stored as plain values.

    An object is stored by what `__init__` takes, and by its attributes that end in an underscore.
    An estimator leaves out the parameters in `without`, which only fitting needs.
    `renamed` gives the present name of each field that earlier models stored under another.
    """

    def register(cls: Class) -> Class:
        _BY_NAME[name] = _BY_CLASS[cls] = Kind(name, cls, without, renamed or {})
        return cls

    return register


def kind_of(value: Any) -> Kind | None:
    return _BY_CLASS.get(type(value))


def kind_named(name: str) -> Kind:
    if name not in _BY_NAME and name not in all_kinds():
        import_plugins()
    if name not in _BY_NAME:
        raise MolError(
            f"The model has a part of the unknown kind {name!r}. Upgrade maxordinal, or install "
            "the plugin that it was trained with."
        )
    return _BY_NAME[name]


def all_kinds() -> dict[str, Kind]:
    """A kind is known once its module is imported, so this imports all of ours."""
    package = importlib.import_module("molcore")
    for module in pkgutil.walk_packages(package.__path__, "molcore."):
        importlib.import_module(module.name)
    return _BY_NAME
