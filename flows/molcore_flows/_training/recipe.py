"""From the names in a spec to an estimator."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import ParameterGrid
from sklearn.svm import SVC

import molcore
from molcore import MolError
from molcore.internal import check_gram_fits, did_you_mean
from molcore.ordinal import KDLOR, DataReplication
from molcore_plugins import Loss, Registry
from molcore_plugins.internal import Entry
from molcore_schemas import Spec
from molcore_schemas.internal import ModelSpec

ESTIMATORS: dict[str, Any] = {
    "joint": molcore.JointMOL,
    "la": molcore.LocalApproximationMOL,
    "cd": molcore.CoordinateDescentMOL,
    "standard": molcore.StandardModel,
    "tri-training": molcore.TriTraining,
    "flat": molcore.FlatModel,
}
LIBRARIES = ("maxordinal", "scikit-learn", "lightgbm", "numpy", "scipy", "pandas", "skops")

Choices = Mapping[str, Mapping[str, Any]]
"""Parameters for each base, by its name."""


@dataclass(frozen=True, eq=False)
class Recipe:
    """`bases` has each view's plugin; it is empty for `flat`."""

    settings: ModelSpec
    bases: dict[str, Entry]
    loss_entry: Entry
    scale: list[Any]
    seed: int

    @classmethod
    def of_spec(cls, spec: Spec, registry: Registry) -> Recipe:
        own = {name: view.base for name, view in spec.views.items()}
        return cls.resolve(spec.model, own, spec.scale, spec.seed, registry)

    @classmethod
    def resolve(
        cls,
        settings: ModelSpec,
        views: Mapping[str, str | None],
        scale: list[Any],
        seed: int,
        registry: Registry,
    ) -> Recipe:
        """`views` maps each view to the base that it asks for itself, if any."""
        bases = {}
        for view, own in views.items() if settings.method != "flat" else ():
            shared = settings.base.get(view) if isinstance(settings.base, dict) else settings.base
            bases[view] = _base(settings.method, own or shared, registry)
        if settings.method == "flat" and settings.base:
            raise MolError("The method 'flat' takes no base.")
        recipe = cls(settings, bases, registry.entry("loss", settings.loss), scale, seed)
        recipe._check()
        return recipe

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
        plugins = {
            entry.package: entry.version for entry in (*self.bases.values(), self.loss_entry)
        }
        return {name: version(name) for name in LIBRARIES} | plugins

    def build(self, choices: Choices | None = None) -> Any:
        estimator = ESTIMATORS[self.settings.method](
            scale=self.scale, loss=self.loss, random_state=self.seed
        )
        own = self._own_params
        estimator.set_params(**own)
        built = {}
        for view, entry in self.bases.items():
            base = entry.offer.build()
            fixed = {
                k: v
                for k, v in self.settings.params.items()
                if k not in own and k in base.get_params()
            }
            built[view] = base.set_params(**{**(choices or {}).get(entry.name, {}), **fixed})
        return estimator.set_params(base=built) if built else estimator

    def search(self) -> dict[str, list[dict[str, Any]]]:
        """For each base, the candidates that `model.params` leaves open."""
        grids = {}
        for entry in self.bases.values() if self.settings.tune else ():
            candidates: list[dict[str, Any]] = []
            for candidate in ParameterGrid(getattr(entry.offer, "search", {})):
                free = {k: v for k, v in candidate.items() if k not in self.settings.params}
                if free and free not in candidates:
                    candidates.append(free)
            if candidates:
                grids[entry.name] = candidates
        return grids

    @property
    def _own_params(self) -> dict[str, Any]:
        return {k: v for k, v in self.settings.params.items() if k in self._tunable}

    @property
    def _tunable(self) -> set[str]:
        """The estimator's parameters that the spec has no key for."""
        names = set(ESTIMATORS[self.settings.method]().get_params())
        return names - {"base", "scale", "loss", "random_state"}

    def _check(self) -> None:
        known = self._tunable.union(
            *(entry.offer.build().get_params() for entry in self.bases.values())
        )
        for name in self.settings.params:
            if name not in known:
                hint = did_you_mean(name, known) or did_you_mean(f"estimator__{name}", known)
                raise MolError(f"model.params: {self.label} has no parameter {name!r}.{hint}")
        estimator = self.build()
        for view in self.bases if hasattr(estimator, "_check_base") else ():
            estimator._check_base(view, estimator.base[view])
        if self.settings.params:
            self._try_params()

    def _try_params(self) -> None:
        """Estimators check their parameters only when they fit, so fit one on a toy."""
        views, ranks = list(self.bases) or ["any"], np.tile([0, 1], 30)
        table = pd.DataFrame({"x": np.arange(60.0) + 100 * ranks, "case": range(60)})
        toy = {view: table.assign(case=table["case"] + 60 * i) for i, view in enumerate(views)}
        grades = [self.scale[rank] for rank in ranks] * len(views)
        try:
            with warnings.catch_warnings(action="ignore"):
                self.build().fit(molcore.Cases.from_findings(toy, "case"), grades)
        except (TypeError, ValueError) as error:
            raise MolError(
                f"model.params: {self.settings.params} cannot be used: {error}"
            ) from None

    def check_memory(self, cases: molcore.Cases) -> None:
        """Before tuning, which works on a sample and so would not notice."""
        for view, entry in self.bases.items():
            base = entry.offer.build()
            parts = [base, *base.get_params().values()]
            if any(isinstance(part, SVC | DataReplication | KDLOR) for part in parts):
                check_gram_fits(len(cases.findings(view)))


def _base(method: str, name: str | None, registry: Registry) -> Entry:
    kind, other = ("scorer", "base") if method == "joint" else ("base", "scorer")
    name = name or ("auto" if method == "joint" else "frank-hall")
    if {entry.kind for entry in registry.entries if entry.name == name} & {kind, other} == {other}:
        suited = "'la' or 'cd'" if method == "joint" else "'joint'"
        raise MolError(f"The base {name!r} is for the method {suited}, not for {method!r}.")
    return registry.entry(kind, name)


def with_model(spec: Spec, method: str | None, base: str | None, loss: str | None) -> Spec:
    """The spec with the command line's choices. Another method or base drops the spec's own."""
    settings, views = spec.model.model_dump(), spec.views
    if method is not None and method not in ESTIMATORS:
        hint = did_you_mean(method, ESTIMATORS)
        raise MolError(f"There is no method {method!r}.{hint} Use one of {', '.join(ESTIMATORS)}.")
    families = {
        name if name in ("joint", "flat") else "paper"
        for name in (method or spec.model.method, spec.model.method)
    }
    if base is not None or len(families) > 1:
        settings |= {"base": base, "params": {}}
        views = {name: view.model_copy(update={"base": None}) for name, view in views.items()}
    settings |= {key: value for key, value in (("method", method), ("loss", loss)) if value}
    return spec.model_copy(update={"model": ModelSpec(**settings), "views": views})
