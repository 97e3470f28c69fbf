"""The steps that training and retraining share. Each takes values and returns values."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

from molcore.errors import Notice, collected_warnings
from molcore.evaluation import Evaluation
from molcore.inspection import ContextGain
from molcore_flows._data import Data
from molcore_flows._description import data_input, holdout_input, parameters_of
from molcore_flows._fitting import Estimator, fitting
from molcore_flows._fitting.holdout import Split
from molcore_flows._fitting.recipe import Choices, Recipe
from molcore_flows._models.bundle import Bundle
from molcore_flows._models.registry import ModelRegistry
from molcore_flows._report.page import Subject, render_page, render_summary, spec_text
from molcore_flows._runtime.console import say
from molcore_flows._runtime.files import write_text
from molcore_flows._runtime.orchestration import orchestrator, retried_step, step
from molcore_flows._runtime.settings import state_path
from molcore_flows._runtime.tracking import Input, Run
from molcore_flows._training import advice
from molcore_flows._training.packing import fingerprint, pack
from molcore_flows._training.trial import fault_of_model
from molcore_schemas import Dataset


class Candidate(NamedTuple):
    """A registered model, what is reported of it, and why it failed its trial if it did."""

    version: int
    bundle: Bundle
    result: dict[str, Any]
    fault: Notice | None


def train_and_register(data: Data, recipe: Recipe, run: Run, models: ModelRegistry) -> Candidate:
    """Train a model on validated data, try it, and register it whatever the trial shows."""
    spec = data.records.spec
    parts = split(data, recipe)
    choices = tune(recipe, parts.train)
    scored, warnings = fit_model(data, parts, recipe, choices)
    evaluation = evaluate(data, parts, recipe, choices, scored)
    served, n_served = scored, parts.n_train
    if spec.refit and parts.n_informative > parts.n_used:
        served, n_served, warnings = refit(data, parts, recipe, scored)
    fault = try_model(scored, served, parts, evaluation)
    if fault:
        warnings = [fault, *warnings]
    gain = check_rule(scored, parts.train) if advice.could_gain(scored, parts.train) else None
    remarks = {"context_advice": advice.advice_for(spec, gain), "refitted": served is not scored}
    evaluation = replace(
        evaluation,
        details=evaluation.details | remarks,
        warnings=[*parts.warnings, *warnings, *evaluation.warnings],
    )
    bundle = pack(scored, served, recipe, parts, evaluation.calibration, data.share)
    bundle = bundle.accepting(spec.lasting_accept)

    n_tested = max(parts.n_test, evaluation.details["cases"])
    holdout_id = evaluation.details["holdout_id"]
    settings = _settings(recipe, choices, parts, data.digest)
    settings |= {"holdout_id": holdout_id, "test_cases": n_tested, "served_cases": n_served}
    settings |= scored.summary()
    if gain is not None:
        settings["context would gain"] = f"{gain.gain:.0%}"
    inputs = [
        data_input(data.records, data.digest, parts.n_informative),
        holdout_input(holdout_id, n_tested),
    ]
    log(run, parameters_of(data.records) | settings, inputs, evaluation, scored)
    number = register(bundle, fingerprint(data, recipe), run, models, parts.train)

    about = _about(parts, evaluation.details["cases"], None if served is scored else n_served)
    listed = {"MLflow run": run.id} | settings
    subject = Subject(spec, scored, number, about, listed, served, conventions=bundle.conventions)
    result = {
        "run_id": run.id,
        "method": recipe.label,
        "cases": {"train": parts.n_train, "test": n_tested},
        "graded_pieces": parts.train.n_graded_pieces,
        "holdout_id": holdout_id,
        "served_cases": n_served,
        **evaluation.summary(),
        "report": write_report(run, evaluation, subject),
        "version": number,
        "model_uri": models.uri(number),
    }
    return Candidate(number, bundle, result, fault)


@retried_step
def validate(data: Data) -> Dataset:
    say("Validating the data")
    return data.records


@step
def split(data: Data, recipe: Recipe) -> Split:
    parts = data.split(recipe)
    since = f" from {parts.start}" if parts.start else ""
    say(f"Splitting: {parts.n_train:,} cases to train on, {parts.n_test:,} held out{since}")
    return parts


@step
def tune(recipe: Recipe, train: Dataset) -> Choices:
    if n_candidates := sum(map(len, recipe.search().values())):
        say(f"Tuning: {n_candidates} candidates, by three folds")
    return fitting.tune(recipe, train)


@step
def fit_model(
    data: Data, parts: Split, recipe: Recipe, choices: Choices
) -> tuple[Estimator, list[Notice]]:
    """The model with its decisions calibrated, and the warnings that fitting gave."""
    say(f"Fitting {recipe.label}")
    with collected_warnings() as warnings:
        return data.fit(parts, recipe, choices), warnings


@step
def evaluate(
    data: Data, parts: Split, recipe: Recipe, choices: Choices, model: Estimator
) -> Evaluation:
    say("Evaluating")
    return data.evaluate(parts, recipe, choices, model)


@step
def refit(
    data: Data, parts: Split, recipe: Recipe, scored: Estimator
) -> tuple[Estimator, int, list[Notice]]:
    """The model to serve, the number of cases that it learned from, and its fit's warnings."""
    say("Fitting again, with the holdout")
    with collected_warnings() as warnings:
        served, n_cases = data.refit(parts, recipe, scored)
    return served, n_cases, warnings


@step
def try_model(
    scored: Estimator, served: Estimator, parts: Split, evaluation: Evaluation
) -> Notice | None:
    say("Trying the model that would be served")
    return fault_of_model(scored, served, parts, evaluation)


@step
def check_rule(model: Estimator, train: Dataset) -> ContextGain | None:
    say("Testing whether findings depend on their context")
    return advice.gain_on(train, model)


def _settings(recipe: Recipe, choices: Choices, parts: Split, digest: str) -> dict[str, object]:
    """How the model was trained, for the report and for MLflow."""
    spec = parts.dataset.spec
    method, _, base = recipe.label.partition(":")
    settings: dict[str, object] = {
        "method": method,
        "base": base or "auto",
        "loss": spec.model.loss,
        "seed": spec.seed,
        "digest": digest,
        "train_cases": parts.n_train,
        "holdout": f"from {parts.start}" if parts.start else spec.holdout,
    }
    for package, version in recipe.versions.items():
        settings[f"version {package}"] = version
    for name, chosen in choices.items():
        settings |= {f"{name} {parameter}": value for parameter, value in chosen.items()}
    return settings


def _about(parts: Split, n_scored: int, n_refitted: int | None) -> str:
    """For the report: what the model learned from, and what it was tested on."""
    text = f"It learned from {parts.n_train:,} cases"
    if n_pieces := parts.train.n_graded_pieces:
        n_whole = parts.train.scorable.sum()
        text += f" ({n_whole:,} of them graded whole, and {n_pieces:,} pieces graded alone)"
    if not len(parts.test):
        return (
            f"{text}. No holdout case is graded, so a second model was tested in its place, on "
            f"{n_scored:,} of those cases, which that one did not learn from."
        )
    text += f", and was tested on {parts.n_test:,} others"
    if parts.start:
        text += f", from {parts.start} onward"
    if n_scored < parts.n_test:
        text += f". This page counts a sample of {n_scored:,} of them, but for its last scores"
    if n_refitted is not None:
        text += f". The model in use was then fitted again on all {n_refitted:,}"
    return f"{text}."


@retried_step
def log(
    run: Run,
    parameters: dict[str, object],
    inputs: list[Input],
    evaluation: Evaluation,
    model: Estimator,
) -> None:
    say("Logging to MLflow")
    curve = dict(enumerate(getattr(model, "loss_curve_", [])))
    run.log(parameters, evaluation.metrics, {"iteration_loss": curve})
    run.log_inputs(*inputs)


@retried_step
def register(
    bundle: Bundle, fingerprint: str, run: Run, models: ModelRegistry, train: Dataset
) -> int:
    say("Registering the model")
    return models.register(bundle, run, {"fingerprint": fingerprint}, train.cases)


@retried_step
def write_report(run: Run, evaluation: Evaluation, subject: Subject) -> str:
    """Write the report to the home folder and, with its tables, to MLflow. Returns its path."""
    spec = subject.spec
    page = render_page(evaluation, subject)
    path = state_path("reports", f"{spec.name}-{run.id[:8]}.html")
    write_text(path, page)
    details = evaluation.shown(spec.report.records)
    confusion = {"rows": "truth", "scale": spec.scale, "matrix": details["confusion"]}
    run.log_files(
        {
            "report.html": page,
            "spec.yaml": spec_text(spec),
            "confusion.json": confusion,
            "evaluation.json": details,
        },
        records=spec.report.records,
    )
    orchestrator().summarise("Training summary", render_summary(evaluation, run.url))
    return str(path)
