"""The tasks that training and retraining share."""

from __future__ import annotations

import hashlib
import json
from dataclasses import replace
from typing import Any

import numpy as np
import yaml
from prefect.artifacts import create_markdown_artifact

from molcore import FlatModel, MolError
from molcore.internal import collected_warnings, group_split, sample
from molcore_flows._models.bundle import Bundle
from molcore_flows._models.catalogue import Catalogue
from molcore_flows._report.page import render_page, render_summary
from molcore_flows._retraining.drift import profile
from molcore_flows._runtime.orchestration import retried_step, step
from molcore_flows._runtime.output import write_text
from molcore_flows._runtime.progress import say
from molcore_flows._runtime.settings import state_path
from molcore_flows._runtime.tracking import Run
from molcore_flows._training import evaluation, fitting
from molcore_flows._training.fitting import Examples
from molcore_flows._training.holdout import grade_hashes, identity_hashes, in_holdout
from molcore_flows._training.recipe import Choices, Recipe
from molcore_flows._training.validation import validated
from molcore_schemas import Spec
from molcore_schemas.internal import Records

RIVAL_CASES = 50_000


class Training:
    """One training as it passes from task to task. A plain class, which Prefect does not walk."""

    train: Examples
    test: Examples
    holdout: np.ndarray
    choices: Choices
    model: Any
    evaluation: evaluation.Evaluation

    def __init__(self, dataset: Records, recipe: Recipe) -> None:
        self.dataset, self.recipe, self.spec = dataset, recipe, dataset.spec
        self.warnings = list(dataset.warnings)


def fingerprint(dataset: Records, recipe: Recipe) -> str:
    """Changes when the data, the meaning of the spec, or a version does."""
    spec = dataset.spec.with_paths(lambda _: "")
    views = dict.fromkeys(spec.views, {"data", "read"})  # noqa: RUF024
    meaning = spec.model_dump(
        mode="json", exclude={"data": True, "read": True, "worksheets": True, "views": views}
    )
    text = json.dumps([dataset.digest, meaning, recipe.versions], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@step
def validate(spec: Spec) -> Records:
    say("Validating the data")
    return validated(spec)


@step
def split(job: Training) -> None:
    examples, job.holdout = Examples.of_dataset(job.dataset), in_holdout(job.dataset)
    usable = examples.only(~job.holdout & examples.informative)
    if not len(usable):
        raise MolError(
            "No graded case with a finding lies outside the holdout. Check `label` or the views' "
            "`grade`; with no grades yet, `mol suggest` picks the first cases to grade."
        )
    job.train = fitting.training_sample(job.recipe, usable)
    job.test = replace(examples, cases=job.dataset.cases).only(job.holdout & examples.scorable)
    if len(job.train) < len(usable):
        job.warnings.append(f"Trained on a sample of {len(job.train):,} of {len(usable):,} cases.")
    say(f"Splitting: {len(job.train):,} cases to train on, {len(job.test):,} held out")


@step
def tune(job: Training) -> None:
    if n := sum(map(len, job.recipe.search().values())):
        say(f"Tuning: {n} candidates, by three folds")
    job.choices = fitting.tune(job.recipe, job.train)


@step
def fit(job: Training) -> None:
    say(f"Fitting {job.recipe.label}")
    with collected_warnings() as warnings:
        job.model = job.train.fit(job.recipe.build(job.choices))
    job.warnings += warnings


@step
def evaluate(job: Training) -> None:
    say("Evaluating")
    recipe, rng = job.recipe, np.random.default_rng(job.spec.seed)
    with collected_warnings() as warnings:
        train, test, model = job.train, job.test, job.model
        if not len(test):
            train, test = _inner_split(job.train, rng)
            model = train.fit(recipe.build(job.choices))
            job.warnings.append(
                "No holdout case is graded, so the scores are of a second model, on a quarter "
                "of the training cases. `mol suggest --holdout` picks holdout cases to grade."
            )
        rivals = {}
        if len(graded := train.only(train.scorable)):
            rivals["median"] = np.full(len(test), np.sort(graded.ranks)[(len(graded) - 1) // 2])
            if recipe.method.name != "flat":
                flat = FlatModel(scale=recipe.scale, loss=recipe.loss, random_state=recipe.seed)
                with collected_warnings():
                    flat = graded[sample(len(graded), RIVAL_CASES, rng)].fit(flat)
                    rivals["flat"] = flat.assess(test.cases).ranks
        job.evaluation = evaluation.evaluate(model, test, rivals, recipe.loss, recipe.seed)
    job.warnings += [*job.evaluation.warnings, *(f"Among the test cases: {w}" for w in warnings)]


def _inner_split(examples: Examples, rng: np.random.Generator) -> tuple[Examples, Examples]:
    train, test = (examples[rows] for rows in group_split(examples.groups, 0.25, rng))
    if not len(train) or not test.scorable.any():
        raise MolError(
            "There are too few graded cases, or groups, to both train and score a model."
        )
    return train, test.only(test.scorable)


@retried_step
def log(job: Training, run: Run) -> dict[str, Any]:
    """Everything but the model. Returns what the flows report."""
    say("Logging to MLflow")
    spec, model, result = job.spec, job.model, job.evaluation
    chosen = {f"{base} {k}": v for base, params in job.choices.items() for k, v in params.items()}
    chosen |= model.summary()
    method, _, base = job.recipe.label.partition(":")
    params = {"method": method, "base": base or "auto", "loss": spec.model.loss, "seed": spec.seed}
    params |= {"digest": job.dataset.digest, "holdout": spec.holdout, "train_cases": len(job.train)}
    params |= {f"version {name}": version for name, version in job.recipe.versions.items()}
    run.log(
        params | chosen,
        result.metrics,
        {"iteration_loss": dict(enumerate(getattr(model, "loss_curve_", [])))},
    )

    facts = {
        "spec": spec,
        "params": params,
        "chosen": chosen,
        "warnings": job.warnings,
        "run_id": run.id,
    }
    page, path = render_page(result, facts), state_path("reports", f"{spec.name}-{run.id[:8]}.html")
    write_text(path, page)
    confusion = {"rows": "truth", "scale": spec.scale, "matrix": result.details["confusion"]}
    run.log_files(
        {
            "report.html": page,
            "spec.yaml": yaml.safe_dump(
                spec.model_dump(mode="json", exclude_defaults=True),
                sort_keys=False,
                allow_unicode=True,
            ),
            "confusion.json": confusion,
            "evaluation.json": result.details,
        }
    )
    create_markdown_artifact(render_summary(result, run.url), description="Training summary")
    return {
        "run_id": run.id,
        "method": job.recipe.label,
        "cases": {"train": len(job.train), "test": result.details["cases"]},
        "metrics": result.metrics,
        "report": str(path),
        "warnings": job.warnings,
    }


@retried_step
def register(job: Training, run: Run, catalogue: Catalogue) -> int:
    say("Registering the model")
    dataset, recipe = job.dataset, job.recipe
    used = ~job.holdout & Examples.of_dataset(dataset).informative
    hashes = np.unique(identity_hashes(dataset)[used]), np.unique(grade_hashes(dataset))
    graded = dataset.take(np.flatnonzero(dataset.ranks >= 0))
    bundle = Bundle(job.model, job.spec, dataset.kinds, recipe.needs, profile(graded), *hashes)
    return catalogue.register(bundle, run, {"fingerprint": fingerprint(dataset, recipe)})


def train_and_register(job: Training, run: Run, catalogue: Catalogue) -> dict[str, Any]:
    for task in (split, tune, fit, evaluate):
        task(job)
    result = log(job, run)
    number = register(job, run, catalogue)
    return {**result, "version": number, "model_uri": catalogue.uri(number)}
