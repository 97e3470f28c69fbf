"""The flow of `mol suggest`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from molcore import Cases, MolError
from molcore.errors import collected_warnings
from molcore.internal import single_findings
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._loading import open_spec
from molcore_flows._models.registry import ModelRegistry, load_bundle, resolve_uri
from molcore_flows._reviewing.choosing import (
    check_sheet,
    fit_for_choosing,
    pick,
    training_side,
    write_sheet,
)
from molcore_flows._runtime.orchestration import flow, retried_step, step, tracked
from molcore_flows._runtime.progress import say
from molcore_flows._runtime.tracking import Tracker
from molcore_flows._training.tasks import fingerprint, validate
from molcore_plugins import Criterion, Registry, load_registry
from molcore_schemas import Dataset
from molcore_schemas.internal import sides, worksheet


@flow(name="suggest")
def suggest(
    spec: str,
    output: str,
    n: int = 20,
    data_dir: str | None = None,
    model: str | None = None,
    criteria: list[str] | None = None,
    strategy: str = "dominance",
    query: str = "case",
    budget: float | None = None,
    case_cost: float = 1.0,
    finding_cost: float = 0.5,
    show_guess: bool = False,
    holdout: bool = False,
) -> dict[str, Any]:
    """Write a worksheet of the ungraded cases or findings that are most worth grading."""
    parsed = open_spec(spec, data_dir).without_history()
    path, registry = Path(output), load_registry()
    check_sheet(path, parsed)
    if holdout and (query != "case" or criteria):
        raise MolError("--holdout picks whole cases at random, so it takes no query or criteria.")
    options = {
        "criteria": weighted_criteria(criteria, registry),
        # Scores on the holdout are fair only if nothing about a case decides whether it is graded.
        "strategy": "random" if holdout else strategy,
        "query": query,
        "budget": budget,
        "costs": {"case": case_cost, "finding": finding_cost},
    }
    with tracked(parsed.name, "suggest") as run, collected_warnings() as warnings:
        dataset = validate(parsed)
        side = sides(dataset)
        train = training_side(dataset)
        estimator, source = None, "none, as holdout cases are picked at random"
        if not holdout:
            recipe = Recipe.of_spec(parsed, registry)
            estimator, source = _model(dataset, train, recipe, run.tracker, model)
        rows = np.flatnonzero((side.test if holdout else side.train) & (np.less(*dataset.bounds)))
        picks = _pick(estimator, dataset[rows], train, n, options)
        if not len(picks):
            raise MolError(
                "There is nothing to suggest: no ungraded case with a finding fits the request."
            )
        guesses = (
            _guesses(estimator, dataset.cases[rows], picks) if show_guess and estimator else None
        )
        write_sheet(path, parsed, "cases to grade", worksheet(dataset[rows], picks, guesses))
        shared = Path(source).name if Path(source).is_absolute() else source
        run.log({"digest": dataset.digest, "picks": len(picks), "model": shared, "query": query})
        if parsed.report.records:
            run.log_files({}, [path])
        result = {"run_id": run.id, "worksheet": str(path), "picks": len(picks), "pool": len(rows)}
    return {
        **result,
        "cost": float(picks["cost"].sum()),
        "model": source,
        "warnings": dataset.warnings + warnings,
    }


def weighted_criteria(texts: list[str] | None, registry: Registry) -> dict[Criterion, float] | None:
    """From "name" or "name=weight"."""
    weights = {}
    for name, _, weight in (text.partition("=") for text in texts or []):
        criterion = registry.get("criterion", name)
        try:
            weights[criterion] = float(weight or 1)
        except ValueError:
            raise MolError(f"The weight of {name!r} must be a number, not {weight!r}.") from None
    return weights or None


@retried_step
def _model(
    dataset: Dataset, train: Dataset, recipe: Recipe, tracker: Tracker, named: str | None
) -> tuple[Any, str]:
    """A model that knows every grade given so far, as an older one would ask the same again."""
    if named:
        uri, found_in = resolve_uri(named, dataset.spec.name)
        bundle = load_bundle(uri, found_in)
        if change := bundle.mismatch(dataset.spec, dataset.kinds):
            raise MolError(f"The model {uri} does not fit the spec: {change}.")
        return bundle.scored, uri
    models, wanted = ModelRegistry(tracker, dataset.spec.name), fingerprint(dataset, recipe)
    for number, version in models.versions().items():
        if version.tags.get("fingerprint") == wanted:
            return models.load(number).scored, models.uri(number)
    say("No registered model has seen all of the grades, so one is fitted for this worksheet")
    if (model := fit_for_choosing(dataset.spec, recipe, train)) is None:
        return None, "none, as too little is graded; the picks are a diverse start"
    return model, "fitted on the present grades"


@step
def _pick(
    estimator: Any, pool: Dataset, train: Dataset, n: int, options: dict[str, Any]
) -> pd.DataFrame:
    say(f"Choosing from {len(pool.cases):,} ungraded cases")
    return pick(estimator, pool, train, n, **options)


def _guesses(estimator: Any, pool: Cases, picks: pd.DataFrame) -> list[Any]:
    guesses = []
    for position, view, finding in picks[["position", "view", "finding"]].itertuples(index=False):
        asked = pool[[position]]
        if not pd.isna(view):
            singles, origin = single_findings(asked)
            asked = singles[((origin["view"] == view) & (origin["finding"] == finding)).to_numpy()]
        guesses.append(estimator.predict(asked)[0])
    return guesses
