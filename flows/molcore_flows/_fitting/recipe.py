"""From the names in a spec to an estimator."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.model_selection import ParameterGrid
from sklearn.svm import SVC

import molcore
from molcore import MolError
from molcore.errors import did_you_mean
from molcore.internal import (
    UNKNOWN_VERSION,
    adapt,
    check_bases,
    column_types,
    decision_types,
    is_pretrained,
)
from molcore.joint import ClassifierScorer
from molcore.limits import check_gram_fits
from molcore.ordinal import KDLOR, DataReplication
from molcore.pieces import cutter_classes
from molcore_flows._fitting import Estimator
from molcore_plugins import Loss, Registry, load_registry
from molcore_plugins.internal import Entry
from molcore_schemas import Spec
from molcore_schemas.internal import ModelSpec

LIBRARIES = ("maxordinal", "scikit-learn", "lightgbm", "numpy", "scipy", "pandas", "skops")

TOY_CASES = 90
"""For each view. A classifier under `joint` learns from two thirds of them at a time."""

KEYS_OF_PARAMETERS = {"context": "model.context", "directions": "columns.NAME.direction"}
"""The parameters of our methods that a spec sets by another key than `model.params`."""

Choices = Mapping[str, Mapping[str, Any]]
"""Parameters for each base, by its name."""


@dataclass(frozen=True, eq=False)
class Recipe:
    """The plugins that a spec names. `bases` has each view's, if the method takes any.

    `others` are the encoders, column types, cutters and decisions. `directions` are those of the
    spec's columns. A method that `takes_scorers` gets each classifier as a `ClassifierScorer`.
    """

    settings: ModelSpec
    method: Entry
    bases: dict[str, Entry]
    loss_entry: Entry
    scale: list[Any]
    seed: int
    others: tuple[Entry, ...] = ()
    directions: Mapping[str, str] = field(default_factory=dict)
    takes_scorers: bool = False

    @classmethod
    def of_spec(cls, spec: Spec) -> Recipe:
        """The model that a spec asks for. A method that cannot keep its directions is refused."""
        recipe = cls._without_directions(spec).directed(spec.directions)
        for column, direction in spec.directions.items():
            if direction != "none" and not recipe.directions:
                raise MolError(
                    f"The method {spec.model.method!r} cannot keep the direction of {column!r}. "
                    f"Use {_methods_with('directions')}, or remove the key `direction`."
                )
        return recipe

    @classmethod
    def of_rival(cls, spec: Spec, method: str) -> Recipe:
        """Another method to compare with. It has the spec's context and directions if it can."""
        return cls._without_directions(with_model(spec, method)).directed(spec.directions)

    @classmethod
    def _without_directions(cls, spec: Spec) -> Recipe:
        view_bases = {name: view.base for name, view in spec.model_views.items()}
        recipe = cls.resolve(spec.model, view_bases, spec.scale, spec.seed)
        return replace(recipe, others=tuple(_other_entries(spec)))

    @classmethod
    def resolve(
        cls, settings: ModelSpec, view_bases: Mapping[str, str | None], scale: list[Any], seed: int
    ) -> Recipe:
        """Look up the names in `settings`. `view_bases` has the base that each view asks for."""
        registry = load_registry()
        method = registry.entry("method", settings.method)
        bases = {}
        if method.offer.base:
            for view, asked in view_bases.items():
                base = settings.base.get(view) if isinstance(settings.base, dict) else settings.base
                bases[view] = _base_entry(settings.method, asked or base, registry)
        if settings.base and not bases:
            raise MolError(f"The method {method.name!r} takes no base.")
        loss = registry.entry("loss", settings.loss)
        takes_scorers = base_kind(settings.method, registry) == "scorer"
        recipe = cls(settings, method, bases, loss, scale, seed, takes_scorers=takes_scorers)
        recipe.check()
        return recipe

    def directed(self, directions: Mapping[str, str]) -> Recipe:
        """The recipe with these directions of columns, if its method takes any."""
        return replace(self, directions=directions) if "directions" in self._tunable else self

    @property
    def loss(self) -> Loss:
        loss: Loss = self.loss_entry.offer
        return loss

    @property
    def label(self) -> str:
        names = "+".join(dict.fromkeys(entry.name for entry in self.bases.values()))
        return self.settings.method + (f":{names}" if names not in ("", "auto") else "")

    @property
    def versions(self) -> dict[str, str]:
        """Of the libraries and plugins that shape the model."""
        plugins = {entry.package: entry.version for entry in (*self._fitted, self.loss_entry)}
        return {name: version(name) for name in LIBRARIES} | plugins

    @property
    def needs(self) -> dict[str, str]:
        """The plugins' packages, with versions, without which a stored model cannot be loaded."""
        # A class that a script registers for itself belongs to no package.
        installed = [entry for entry in self._fitted if entry.version != UNKNOWN_VERSION]
        return {e.package: e.version for e in installed if e.package != "maxordinal"}

    @property
    def _fitted(self) -> list[Entry]:
        return [self.method, *self.bases.values(), *self.others]

    def build(self, choices: Choices | None = None) -> Estimator:
        """An unfitted model with the whole contract, whatever the method's own estimator has."""
        estimator = self._estimator(choices or {})
        return adapt(estimator, scale=self.scale, loss=self.loss, random_state=self.seed)

    def _estimator(self, choices: Choices) -> BaseEstimator:
        method_params = self._method_params
        estimator = self.method.offer.build().set_params(**method_params)
        bases = {}
        for view, entry in self.bases.items():
            base = entry.offer.build()
            fixed = {
                name: value
                for name, value in self.settings.params.items()
                if name not in method_params and name in base.get_params()
            }
            bases[view] = base.set_params(**{**choices.get(entry.name, {}), **fixed})
            if self.takes_scorers and entry.kind == "base":
                bases[view] = ClassifierScorer(bases[view])
        return estimator.set_params(base=bases) if bases else estimator

    def search(self) -> dict[str, list[dict[str, Any]]]:
        """For each base, the candidates that `model.params` leaves open."""
        if not self.settings.tune:
            return {}
        grids = {}
        for entry in self.bases.values():
            candidates: list[dict[str, Any]] = []
            for candidate in ParameterGrid(getattr(entry.offer, "search", {})):
                free = {k: v for k, v in candidate.items() if k not in self.settings.params}
                if free and free not in candidates:
                    candidates.append(free)
            if candidates:
                grids[entry.name] = candidates
        return grids

    @property
    def _method_params(self) -> dict[str, Any]:
        """What the spec sets of the method itself, and not of its base."""
        given = self.settings.model_dump(exclude_none=True) | self.settings.params
        if self.directions:
            given["directions"] = dict(self.directions)
        return {name: value for name, value in given.items() if name in self._tunable}

    @property
    def _tunable(self) -> set[str]:
        """The estimator's parameters, less those that every recipe sets."""
        names = set(self.method.offer.build().get_params())
        return names - {"base", "scale", "loss", "random_state"}

    def check(self) -> None:
        """Refuse parameters and bases that the method cannot use, before any data is read."""
        if self.settings.context and "context" not in self._tunable:
            raise MolError(
                f"The method {self.method.name!r} cannot grade a finding in its context. "
                f"Use {_methods_with('context')}, or remove `context` from `model`."
            )
        is_built_in = self.method.package == "maxordinal"
        known = self._tunable.union(
            *(entry.offer.build().get_params() for entry in self.bases.values())
        )
        for name in self.settings.params:
            if is_built_in and name in KEYS_OF_PARAMETERS:
                raise MolError(f"model.params: set {name!r} by the key {KEYS_OF_PARAMETERS[name]}.")
            if name not in known:
                hint = did_you_mean(name, known) or did_you_mean(f"estimator__{name}", known)
                raise MolError(f"model.params: {self.label} has no parameter {name!r}.{hint}")
        if self.bases:
            estimator = self._estimator({})
            check_bases(estimator, estimator.base)
        # A plugin's method may need the user's own columns, which a toy lacks.
        if self.settings.params and is_built_in:
            self._try_params()

    def _try_params(self) -> None:
        """Estimators check their parameters only when they fit, so fit one on a toy."""
        views = list(self.bases) or ["any"]
        cases = np.arange(TOY_CASES)
        ranks = cases % 2
        table = pd.DataFrame({"x": cases + 2.0 * TOY_CASES * ranks})
        toy = {view: table.assign(case=cases + TOY_CASES * i) for i, view in enumerate(views)}
        grades = [self.scale[rank] for rank in ranks] * len(views)
        try:
            with warnings.catch_warnings(action="ignore"):
                self.build().fit(molcore.Cases.from_findings(toy, "case"), grades)
        except (TypeError, ValueError) as error:
            raise MolError(
                f"model.params: {self.settings.params} cannot be used: {error}"
            ) from None

    def check_memory(self, cases: molcore.Cases) -> None:
        """Refuse an SVM whose kernel matrix cannot fit. Tuning, on a sample, would not notice."""
        for view, entry in self.bases.items():
            base = entry.offer.build()
            parts = [base, *base.get_params().values()]
            if any(isinstance(part, SVC | DataReplication | KDLOR) for part in parts):
                check_gram_fits(len(cases.findings(view)))


def _other_entries(spec: Spec) -> Iterator[Entry]:
    """Where the encoders, column types, cutters and decisions that a spec names come from."""
    encoders = {name: column.encoder for name, column in spec.columns.items() if column.encoder}
    yield from encoder_entries(encoders).values()
    for column in spec.columns.values():
        if column.declared_type:
            yield column_types.entry(column.declared_type)
        if column.pieces:
            yield cutter_classes.entry(column.pieces)
    for decision in spec.decide.build():
        yield decision_types.entry(decision.key)


def encoder_entries(names: Mapping[Any, str]) -> dict[Any, Entry]:
    """The plugin for each column's encoder. A pretrained model needs none."""
    offered = {column: name for column, name in names.items() if not is_pretrained(name)}
    if not offered:
        return {}
    registry = load_registry()
    return {column: registry.entry("encoder", name) for column, name in offered.items()}


def has_parameter(method: str, parameter: str, registry: Registry) -> bool:
    """Whether the estimator of a method has this parameter."""
    return parameter in registry.get("method", method).build().get_params(deep=False)


def _methods_with(parameter: str) -> str:
    """For a message: the built-in methods that have this parameter."""
    registry = load_registry()
    built_in = [e.name for e in registry.entries if (e.kind, e.package) == ("method", "maxordinal")]
    return " or ".join(repr(name) for name in built_in if has_parameter(name, parameter, registry))


def kinds_of_bases(method: str, registry: Registry) -> list[str]:
    """The kinds of offers that can be the method's base. A classifier also serves as a scorer."""
    kind = base_kind(method, registry)
    if kind is None:
        return []
    return ["scorer", "base"] if kind == "scorer" else ["base"]


def base_kind(method: str, registry: Registry) -> str | None:
    """The kind of the method's default base: "base", "scorer", or None if it takes none."""
    default = registry.get("method", method).base
    if default is None:
        return None
    return "scorer" if "scorer" in _kinds_named(default, registry) else "base"


def _base_entry(method: str, name: str | None, registry: Registry) -> Entry:
    """The base of that name, or the method's default one."""
    name = name or registry.get("method", method).base
    wanted = kinds_of_bases(method, registry)
    kinds = _kinds_named(name, registry)
    for kind in wanted:
        if kind in kinds:
            return registry.entry(kind, name)
    if kinds:
        methods = [entry.name for entry in registry.entries if entry.kind == "method"]
        suited = [repr(other) for other in methods if base_kind(other, registry) in kinds]
        raise MolError(
            f"The base {name!r} is for the method {' or '.join(suited[:2])}, not for {method!r}."
        )
    raise registry.missing("base", name, among=wanted)


def _kinds_named(name: str | None, registry: Registry) -> set[str]:
    return {entry.kind for entry in registry.entries if entry.name == name} & {"base", "scorer"}


def with_model(
    spec: Spec, method: str | None, base: str | None = None, loss: str | None = None
) -> Spec:
    """The spec with another method, base or loss, as the command line may ask for.

    Another base, or a method that takes another kind of base, drops the spec's base and params.
    A method that has no `context` drops that.
    """
    asked = {"method": method, "loss": loss}
    chosen: dict[str, object] = {key: value for key, value in asked.items() if value}
    registry = load_registry()
    if method and not has_parameter(method, "context", registry):
        chosen["context"] = False
    families = {base_kind(name, registry) or name for name in (method, spec.model.method) if name}
    if base is None and len(families) == 1:
        return spec.replace(model=spec.model.replace(**chosen))
    views = {name: view.replace(base=None) for name, view in spec.views.items()}
    kept = spec.model.model_dump(include={"method", "loss", "context", "tune", "sample"})
    return spec.replace(model=kept | chosen | {"base": base}, views=views)
