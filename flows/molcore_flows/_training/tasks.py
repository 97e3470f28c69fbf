"""The tasks that training and retraining share. Each takes values and returns values."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from prefect.artifacts import create_markdown_artifact

from molcore.errors import Notice, collected_warnings
from molcore.evaluation import Evaluation
from molcore_flows._fitting import fitting
from molcore_flows._fitting.recipe import Choices, Recipe
from molcore_flows._fitting.scoring import score_holdout
from molcore_flows._fitting.splitting import Split
from molcore_flows._loading import noting_skips, validated
from molcore_flows._models.bundle import Bundle
from molcore_flows._models.registry import ModelRegistry
from molcore_flows._partitions.cluster import Cluster
from molcore_flows._partitions.reading import read_partitions
from molcore_flows._partitions.sampling import DatasetSample, sample_of
from molcore_flows._partitions.training import PartitionedSplit, require_partitionable
from molcore_flows._report.page import Subject, render_page, render_summary, spec_text
from molcore_flows._runtime.files import write_text
from molcore_flows._runtime.orchestration import retried_step, step
from molcore_flows._runtime.progress import say
from molcore_flows._runtime.settings import state_path
from molcore_flows._runtime.tracking import Run
from molcore_flows._training.packing import fingerprint, pack
from molcore_schemas import Dataset, Spec


def train_and_register(
    dataset: Dataset, recipe: Recipe, run: Run, models: ModelRegistry, accept: list[str] | None
) -> tuple[dict[str, Any], Bundle]:
    """Returns what the flows report, and the model as it was registered.

    `accept` has the entries that hold for this run alone, so the model does not keep them.
    """
    parts = split(dataset, recipe)
    choices = tune(recipe, parts.train)
    scored, warnings = fit_model(recipe, choices, parts)
    evaluation = evaluate(scored, recipe, choices, parts)
    served, n_served, warnings = refit(scored, recipe, parts, warnings)
    evaluation = replace(evaluation, warnings=[*parts.warnings, *warnings, *evaluation.warnings])
    bundle = pack(scored, served, recipe, parts, evaluation.calibration)
    bundle = bundle.accepting(each for each in dataset.spec.accept if each not in (accept or ()))

    settings = _settings(recipe, choices, parts) | {"served_cases": n_served} | scored.summary()
    log(run, settings, evaluation, scored)
    number = register(bundle, fingerprint(dataset, recipe), run, models, parts.train)
    sizes = {"train": parts.n_train, "test": max(parts.n_test, evaluation.details["cases"])}
    about = "It learned from {train:,} cases, and was tested on {test:,} others".format(**sizes)
    about += f", from {parts.start} onward." if parts.start and len(parts.test) else "."
    about += f" The model in use was then fitted again on all {n_served:,}." * (
        served is not scored
    )
    subject = Subject(
        dataset.spec, scored, number, about, {"MLflow run": run.id} | settings, served
    )
    return {
        "run_id": run.id,
        "method": recipe.label,
        "cases": sizes,
        "served_cases": n_served,
        **evaluation.summary(),
        "report": write_report(run, evaluation, subject),
        "version": number,
        "model_uri": models.uri(number),
    }, bundle


@retried_step
def validate(spec: Spec, cluster: Cluster | None = None) -> Dataset:
    """On a cluster, it returns the `DatasetSample` that stands for the data."""
    say("Validating the data")
    if cluster is None:
        return validated(spec)
    require_partitionable(spec)
    return noting_skips(sample_of(read_partitions(cluster, spec), spec), "skipped")


@step
def split(dataset: Dataset, recipe: Recipe) -> Split:
    parts = (
        PartitionedSplit(dataset, recipe)
        if isinstance(dataset, DatasetSample)
        else Split(dataset, recipe)
    )
    since = f" from {parts.start}" if parts.start else ""
    say(f"Splitting: {parts.n_train:,} cases to train on, {parts.n_test:,} held out{since}")
    return parts


@step
def tune(recipe: Recipe, train: Dataset) -> Choices:
    if n := sum(map(len, recipe.search().values())):
        say(f"Tuning: {n} candidates, by three folds")
    return fitting.tune(recipe, train)


@step
def fit_model(recipe: Recipe, choices: Choices, parts: Split) -> tuple[Any, list[Notice]]:
    """The model with its decisions calibrated, and the warnings that fitting gave."""
    say(f"Fitting {recipe.label}")
    with collected_warnings() as warnings:
        return parts.fit(recipe, choices), warnings


@step
def evaluate(model: Any, recipe: Recipe, choices: Choices, parts: Split) -> Evaluation:
    say("Evaluating")
    return parts.on_whole_holdout(score_holdout(model, recipe, choices, parts), model, recipe)


@step
def refit(
    scored: Any, recipe: Recipe, parts: Split, warnings: list[Notice]
) -> tuple[Any, int, list[Notice]]:
    """The model to serve, the number of cases that it learned from, and its fit's warnings."""
    if not parts.dataset.spec.refit or parts.n_informative == parts.n_used:
        return scored, parts.n_train, warnings
    say("Fitting again, with the holdout")
    with collected_warnings() as warnings:
        return *parts.refit(scored, recipe), warnings


def _settings(recipe: Recipe, choices: Choices, parts: Split) -> dict[str, Any]:
    spec, (method, _, base) = parts.dataset.spec, recipe.label.partition(":")
    params = {"method": method, "base": base or "auto", "loss": spec.model.loss, "seed": spec.seed}
    params |= {"digest": parts.dataset.digest, "train_cases": parts.n_train}
    params["holdout"] = f"from {parts.start}" if parts.start else spec.holdout
    params |= {f"decide {k}": v for k, v in spec.decide.model_dump(exclude_none=True).items()}
    params |= {f"version {name}": version for name, version in recipe.versions.items()}
    return params | {f"{base} {k}": v for base, own in choices.items() for k, v in own.items()}


@retried_step
def log(run: Run, settings: dict[str, Any], evaluation: Evaluation, model: Any) -> None:
    say("Logging to MLflow")
    curve = dict(enumerate(getattr(model, "loss_curve_", [])))
    run.log(settings, evaluation.metrics, {"iteration_loss": curve})


@retried_step
def register(
    bundle: Bundle, fingerprint: str, run: Run, models: ModelRegistry, train: Dataset
) -> int:
    say("Registering the model")
    return models.register(bundle, run, {"fingerprint": fingerprint}, train.cases)


@retried_step
def write_report(run: Run, evaluation: Evaluation, subject: Subject) -> str:
    """To the home folder, and with its tables to MLflow. Returns the former's path."""
    spec, page = subject.spec, render_page(evaluation, subject)
    details = evaluation.shown(spec.report.records)
    write_text(path := state_path("reports", f"{spec.name}-{run.id[:8]}.html"), page)
    confusion = {"rows": "truth", "scale": spec.scale, "matrix": details["confusion"]}
    run.log_files(
        {
            "report.html": page,
            "spec.yaml": spec_text(spec),
            "confusion.json": confusion,
            "evaluation.json": details,
        }
    )
    create_markdown_artifact(render_summary(evaluation, run.url), description="Training summary")
    return str(path)
