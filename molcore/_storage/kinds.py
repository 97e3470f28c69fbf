"""The names under which fitted objects are stored, so that their classes are free to move.

docs/model-format.md lists each kind with its fields. Those are the format: to rename a field, or
to change what it means, takes a new format and an entry in `migrations.py`.
"""

import dataclasses
import importlib
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from molcore._registry import Offers

FORMAT = 4
"""The format in which models are written. All earlier ones are still read."""

Class = TypeVar("Class", bound=type)
Fields = dict[str, Any]

_MODULES = {
    "molcore._data.derived": "cut cutting",
    "molcore._encoding.aspects": (
        "context-count context-differences context-embedding-difference context-levels "
        "context-mean-embedding context-tags"
    ),
    "molcore._encoding.context": "context plain-score view-context",
    "molcore._encoding.embedding": "embedding phrase-weights word-weights",
    "molcore._encoding.pretrained_pictures": "patch-embedding picture-embedding",
    "molcore._encoding.pretrained_text": "text-embedding",
    "molcore._encoding.terms": "terms",
    "molcore._encoding.view": "view-encoder",
    "molcore._kernels": "expansion kernel linear-basis nystroem polynomial-basis",
    "molcore._methods.adapted": "adapted",
    "molcore._methods.case_level": "blend case-level-model flat",
    "molcore._methods.joint": "joint",
    "molcore._methods.max_of_views": "after-steps classifier-grader threshold-grader",
    "molcore._methods.paper": "cd la standard tri-training vote",
    "molcore._methods.pieces": "piece-model",
    "molcore._methods.points": "points points-line",
    "molcore._methods.refits": "coarse-terms refits",
    "molcore._methods.single_binary": "replicator single-binary",
    "molcore._storage.format_1": "dense-tree-model multiclass-booster",
    "molcore._storage.old_cutters": "icu-sentences lines-as-typed paragraphs-as-typed",
    "molcore._storage.old_kinds": (
        "category-as-spelt tags-as-spelt text-as-typed text-of-runs "
        "pretrained-pictures pretrained-sentences word-pairs"
    ),
    "molcore.columns": "category compaction date history image number tags text time",
    "molcore.decisions": "costs flag range unusual usual-values",
    "molcore.decisions._model": "deciding",
    "molcore.joint._classifier_copies": "threshold-classifiers",
    "molcore.joint._classifier_model": "calibration classifier-inputs classifier-model",
    "molcore.joint._directed": "directed-model",
    "molcore.joint._kernel": "kernel-inputs kernel-model",
    "molcore.joint._laplace": "kernel-weights",
    "molcore.joint._rare_grades": "tie",
    "molcore.joint._scorer": "mixture",
    "molcore.joint._sparse": "sparse-linear-model",
    "molcore.joint._tree_model": "tree-model",
    "molcore.ordinal": "binary-margins cuts data-replication frank-hall kdlor padded-margins",
    "molcore.pieces": "lines-cutter paragraphs-cutter patches-cutter sentences-cutter",
}
"""The module to import for each kind, so that loading a model imports only what it holds.

A kind that is not listed is looked for by importing the plugins, the built-in ones too.
"""


class StoredByName:
    """The base of a class of which a model stores only the `name`, and so gets back a text."""

    name: str


class NeverStored:
    """The base of a class that only fitting needs. A model gets back None in its place."""


class Kind(NamedTuple):
    """A class that is stored under `name`, less its parameters in `without`."""

    name: str
    cls: Any
    without: tuple[str, ...]

    def fields(self, value: Any) -> Fields:
        """What is stored of an object of this kind: its parameters, and what it has learned."""
        if dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value) if field.init]
            parameters = {name: getattr(value, name) for name in names}
        else:
            parameters = value.get_params(deep=False)
        needed = {name: item for name, item in parameters.items() if name not in self.without}
        learned = {name: item for name, item in vars(value).items() if name.endswith("_")}
        return needed | learned

    def restore(self, fields: Fields) -> Any:
        """The object that has these stored fields."""
        parameters = inspect.signature(self.cls).parameters
        value = self.cls(**{name: item for name, item in fields.items() if name in parameters})
        # Not by setattr, which a frozen dataclass refuses.
        vars(value).update({name: item for name, item in fields.items() if name not in parameters})
        return value


_classes = Offers[type]("stored kind")
_kinds: dict[type, Kind] = {}


def stored(
    name: str,
    without: tuple[str, ...] = (),
) -> Callable[[Class], Class]:
    """Let a class be stored as plain values.

    An object is stored by what `__init__` takes, and by its attributes that end in an underscore.
    An estimator leaves out the parameters in `without`, which only fitting needs.
    """

    def register(cls: Class) -> Class:
        _classes.add(name, cls)
        _kinds[cls] = Kind(name, cls, without)
        return cls

    return register


def kind_of(value: object) -> Kind | None:
    """The kind under which this object is stored, or None if it is someone else's."""
    return _kinds.get(type(value))


def kind_named(name: str) -> Kind:
    """The kind of this name. A kind is known once the module of its class has been imported."""
    if name not in _classes.known:
        for module, names in _MODULES.items():
            if name in names.split():
                importlib.import_module(module)
    cls = _classes.find(name)
    if cls is None:
        raise _classes.missing(
            f"The model has a part of the unknown kind {name!r}. Upgrade maxordinal, or install "
            "the plugin that it was trained with."
        )
    return _kinds[cls]


def all_kinds() -> dict[str, Kind]:
    """Every kind, for the manual and for tests. This imports all of molcore."""
    package = importlib.import_module("molcore")
    for module in pkgutil.walk_packages(package.__path__, "molcore."):
        importlib.import_module(module.name)
    return {name: _kinds[cls] for name, cls in _classes.known.items()}
