"""The tasks that training and retraining share. Each takes values and returns values."""

from __future__ import annotations

import hashlib
import json
from dataclasses import replace
from typing import Any

import numpy as np
import yaml
from prefect.artifacts import create_markdown_artifact
from prefect.utilities.annotations import quote

from molcore.internal import collected_warnings, profile, sample
from molcore_flows._evaluating.evaluation import Evaluation
from molcore_flows._fitting import fitting
from molcore_flows._fitting.fitting import fit
from molcore_flows._fitting.recipe import Choices, Recipe
from molcore_flows._fitting.scoring import score
from molcore_flows._fitting.splitting import Split, inner_split
from molcore_flows._loading import validated
from molcore_flows._models.bundle import Bundle
from molcore_flows._models.registry import ModelRegistry
from molcore_flows._report.page import render_page, render_summary
from molcore_flows._runtime.files import write_text
from molcore_flows._runtime.orchestration import retried_step, step
from molcore_flows._runtime.progress import say
from molcore_flows._runtime.settings import state_path
from molcore_flows._runtime.tracking import Run
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import grade_hashes, identity_hashes

PROFILED_CASES = 50_000


def train_and_register(
    dataset: Dataset, recipe: Recipe, run: Run, models: ModelRegistry
) -> tuple[dict[str, Any], Bundle]:
    """Returns what the flows report, and the model as it was registered."""
    parts = split(unsearched(dataset), recipe)
    choices = tune(recipe, parts.train)
    model, warnings = fit_model(recipe, choices, parts.train, dataset.spec)
    evaluation = evaluate(model, recipe, choices, parts)
    evaluation = replace(evaluation, warnings=[*parts.warnings, *warnings, *evaluation.warnings])
    result = log(run, model, recipe, choices, parts, unsearched(evaluation))
    bundle = pack(model, recipe, parts)
    number = register(unsearched(bundle), fingerprint(dataset, recipe), run, models)
    return {**result, "version": number, "model_uri": models.uri(number)}, bundle


def unsearched(value: Any) -> Any:
    """A task's argument that Prefect passes on as it is, without a slow search for futures."""
    return quote(value)


def fingerprint(dataset: Dataset, recipe: Recipe) -> str:
    """Changes when the data, the meaning of the spec, or a version does."""
    spec = dataset.spec.with_paths(lambda _: "")
    idle: dict[str, Any] = dict.fromkeys(["data", "read", "worksheets", "notify"], True)
    idle["views"] = {view: {"data", "read"} for view in spec.views}
    meaning = spec.model_dump(mode="json", exclude=idle)
    text = json.dumps([dataset.digest, meaning, recipe.versions], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@retried_step
def validate(spec: Spec) -> Dataset:
    say("Validating the data")
    return validated(spec)


@step
def split(dataset: Dataset, recipe: Recipe) -> Split:
    parts = Split(dataset, recipe)
    since = f" from {parts.start}" if parts.start else ""
    say(f"Splitting: {len(parts.train):,} cases to train on, {len(parts.test):,} held out{since}")
    return parts


@step
def tune(recipe: Recipe, train: Dataset) -> Choices:
    if n := sum(map(len, recipe.search().values())):
        say(f"Tuning: {n} candidates, by three folds")
    return fitting.tune(recipe, train)


@step
def fit_model(
    recipe: Recipe, choices: Choices, train: Dataset, spec: Spec
) -> tuple[Any, list[str]]:
    """The model with its decisions calibrated, and the warnings that fitting gave."""
    say(f"Fitting {recipe.label}")
    with collected_warnings() as warnings:
        return fit(recipe, choices, train, spec.decide.build()), warnings


@step
def evaluate(model: Any, recipe: Recipe, choices: Choices, parts: Split) -> Evaluation:
    say("Evaluating")
    spec = parts.dataset.spec
    if len(parts.test):
        return score(model, spec, parts.train, parts.test, parts.slices)
    train, test = inner_split(parts.train, spec.seed)
    with collected_warnings():
        second = fit(recipe, choices, train, spec.decide.build())
    evaluation = score(second, spec, train, test, {})
    note = (
        "No holdout case is graded, so the scores are of a second model, on a quarter of the "
        "training cases. `mol suggest --holdout` picks holdout cases to grade."
    )
    return replace(evaluation, warnings=[note, *evaluation.warnings])


@retried_step
def log(
    run: Run, model: Any, recipe: Recipe, choices: Choices, parts: Split, evaluation: Evaluation
) -> dict[str, Any]:
    """Logs everything but the model, and writes the report. Returns what the flows report."""
    say("Logging to MLflow")
    spec, details = parts.dataset.spec, evaluation.details
    method, _, base = recipe.label.partition(":")
    params = {"method": method, "base": base or "auto", "loss": spec.model.loss, "seed": spec.seed}
    params |= {"digest": parts.dataset.digest, "train_cases": len(parts.train)}
    params["holdout"] = f"from {parts.start}" if parts.start else spec.holdout
    params |= {f"decide {k}": v for k, v in spec.decide.model_dump(exclude_none=True).items()}
    params |= {f"version {name}": version for name, version in recipe.versions.items()}
    params |= {f"{base} {k}": v for base, chosen in choices.items() for k, v in chosen.items()}
    params |= model.summary()
    curve = dict(enumerate(getattr(model, "loss_curve_", [])))
    run.log(params, evaluation.metrics, {"iteration_loss": curve})

    held_out = f" from {parts.start} onward" if parts.start and len(parts.test) else ""
    about = f"Trained on {len(parts.train):,} cases, and tested on other cases{held_out}."
    page = render_page(evaluation, spec, model, about, {"MLflow run": run.id, **params})
    write_text(path := state_path("reports", f"{spec.name}-{run.id[:8]}.html"), page)
    declared = spec.model_dump(mode="json", exclude_defaults=True)
    run.log_files(
        {
            "report.html": page,
            "spec.yaml": yaml.safe_dump(declared, sort_keys=False, allow_unicode=True),
            "confusion.json": {
                "rows": "truth",
                "scale": spec.scale,
                "matrix": details["confusion"],
            },
            "evaluation.json": details,
        }
    )
    create_markdown_artifact(render_summary(evaluation, run.url), description="Training summary")
    return {
        "run_id": run.id,
        "method": recipe.label,
        "cases": {"train": len(parts.train), "test": details["cases"]},
        "metrics": evaluation.metrics,
        "promises": details["promises"],
        "report": str(path),
        "warnings": evaluation.warnings,
    }


@step
def pack(model: Any, recipe: Recipe, parts: Split) -> Bundle:
    """The model, with what it takes to notice drift and to judge its successor fairly."""
    dataset, rng = parts.dataset, np.random.default_rng(recipe.seed)
    graded = np.flatnonzero(dataset.ranks >= 0)
    graded = graded[sample(len(graded), PROFILED_CASES, rng)]
    with collected_warnings():
        test = parts.test.cases[sample(len(parts.test), PROFILED_CASES, rng)]
        unseen = model.assess(test) if len(test) else None
        usual = profile(model, dataset.cases[graded], dataset.ranks[graded], unseen)
    hashes = np.unique(identity_hashes(dataset)[parts.used]), np.unique(grade_hashes(dataset))
    return Bundle(model, dataset.spec, dataset.kinds, recipe.needs, usual, *hashes)


@retried_step
def register(bundle: Bundle, fingerprint: str, run: Run, models: ModelRegistry) -> int:
    say("Registering the model")
    return models.register(bundle, run, {"fingerprint": fingerprint})
