"""What takes part in a comparison: each spec, with the methods that are tried on it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from molcore import MolError
from molcore_flows._data import InMemory
from molcore_flows._description import data_input, parameters_of
from molcore_flows._experiments.experiment import ChildRun, Outcome
from molcore_flows._experiments.sources import Pinned, SpecSource
from molcore_flows._experiments.splits import (
    Splits,
    require_same_cases,
    require_same_question,
)
from molcore_flows._fitting.recipe import has_parameter, kinds_of_bases
from molcore_flows._runtime.tracking import Input
from molcore_flows._training.steps import validate
from molcore_plugins import load_registry
from molcore_schemas import Dataset, Spec, load_spec
from molcore_schemas.internal import ModelSpec, short_names

DEFAULT_METHODS = ("joint", "blend", "la", "cd", "single-binary", "standard", "flat")

Contenders = dict[str, ModelSpec]
"""The settings to try on one spec, by their labels."""


def specs_by_name(paths: Sequence[Path], data_dir: Path | str | None) -> dict[str, Spec]:
    """The specs, by the names of their files. They must be fit to compare."""
    files = [str(Path(path).absolute()) for path in paths]
    if not files or len(set(files)) < len(files):
        raise MolError("Name one spec or more, and each only once.")
    names = short_names(files)
    specs = {names[file]: load_spec(file, data_dir) for file in files}
    require_same_question(specs)
    return specs


def contenders_by_spec(
    specs: Mapping[str, Spec], methods: list[str], bases: list[str]
) -> dict[str, Contenders]:
    """With no `methods`, a lone spec is tried with the usual ones, and each of several as it is."""
    contenders = {}
    for name, spec in specs.items():
        usual = list(DEFAULT_METHODS) if len(specs) == 1 else [spec.model.method]
        contenders[name] = contenders_of(spec, methods or usual, bases)
    return contenders


def contenders_of(spec: Spec, methods: list[str], bases: list[str]) -> Contenders:
    """A method such as "la:kdlor" has that base. A bare one has each of `bases` that it takes."""
    registry = load_registry()
    kinds = {each.name: each.kind for each in registry.entries if each.kind in ("base", "scorer")}
    # A name that does not exist is refused before any work.
    for name in [*bases, *(item.partition(":")[2] for item in methods if ":" in item)]:
        if name not in kinds:
            raise registry.missing("base", name, among=["scorer", "base"])
        registry.get(kinds[name], name)
    registry.get("loss", spec.model.loss)

    contenders = {}
    for item in methods:
        method, _, named = item.partition(":")
        common = spec.model.model_dump(include={"loss", "tune", "sample"})
        common["context"] = spec.model.context and has_parameter(method, "context", registry)
        taken = kinds_of_bases(method, registry)
        suited = [named] if named else [name for name in bases if kinds[name] in taken]
        if suited:
            for base in suited:
                contenders[f"{method}:{base}"] = ModelSpec(method=method, base=base, **common)
        elif method == spec.model.method:
            contenders[method] = spec.model.replace(base=_bases_of(spec))
        else:
            contenders[method] = ModelSpec(method=method, **common)
    return contenders


def _bases_of(spec: Spec) -> str | dict[str, str] | None:
    """`model.base`, with the bases that the views name."""
    if not any(view.base for view in spec.views.values()):
        return spec.model.base
    shared = spec.model.base or {}
    if isinstance(shared, str):
        shared = dict.fromkeys(spec.model_views, shared)
    return shared | {name: view.base for name, view in spec.views.items() if view.base}


@dataclass(frozen=True, eq=False)
class Entry:
    """A spec in a comparison: its data, its splits, and its settings to try, by their labels.

    It has a `name` only if there are several.
    """

    name: str | None
    dataset: Dataset
    source: SpecSource
    contenders: Contenders

    def child_run(self, outcome: Outcome, tested: Input) -> ChildRun:
        """The run of one of its contenders, described as a run of `mol train` is."""
        spec = self.dataset.spec
        views = {name: view.replace(base=None) for name, view in spec.views.items()}
        tried = spec.replace(model=self.contenders[outcome.label], views=views)
        params = parameters_of(replace(self.dataset, spec=tried)) | {
            "base": _named(tried.model.base),
            "digest": self.dataset.digest,
            "holdout_id": tested.digest,
            "loss": outcome.loss,
            "seed": spec.seed,
        }
        data = data_input(self.dataset, self.dataset.digest, int(self.dataset.informative.sum()))
        return replace(ChildRun.of_method(outcome.name, outcome, params), inputs=[data, tested])


def _named(base: str | dict[str, str] | None) -> str:
    return "+".join(dict.fromkeys(base.values())) if isinstance(base, dict) else base or "auto"


def entries_of(
    specs: Mapping[str, Spec], contenders: Mapping[str, Contenders], splits: Splits
) -> tuple[list[Entry], list[str]]:
    """Validate the data of each spec. Returns the entries, and the warnings."""
    datasets = {name: validate(InMemory(spec)) for name, spec in specs.items()}
    warnings = [warning for dataset in datasets.values() for warning in dataset.warnings]
    warnings = [*require_same_cases(datasets), *dict.fromkeys(warnings)]
    pinned = tuple(Pinned.of(specs[name], dataset) for name, dataset in datasets.items())
    entries = [
        Entry(
            name if len(specs) > 1 else None,
            dataset,
            SpecSource(pinned, splits, own=place),
            contenders[name],
        )
        for place, (name, dataset) in enumerate(datasets.items())
    ]
    return entries, warnings
