"""Chooses what experts should grade next, and writes the sheets that they fill in."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from molcore import Cases, MolError, active
from molcore.errors import did_you_mean
from molcore.internal import piece_columns, single_findings
from molcore_flows._data import Data
from molcore_flows._first_grades import can_learn
from molcore_flows._fitting import Estimator
from molcore_flows._fitting.fitting import fit, training_sample, tune, with_plugin_encoders
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._models.registry import ModelRegistry, load_bundle, resolve_uri
from molcore_flows._runtime.console import say
from molcore_flows._runtime.orchestration import retried_step, step
from molcore_flows._runtime.output import Output, check_outputs, input_files, publish
from molcore_flows._runtime.tracking import Tracker
from molcore_flows._training.packing import fingerprint
from molcore_plugins import Criterion, load_registry
from molcore_schemas import Dataset, Spec
from molcore_schemas.internal import has_answers, in_holdout

ASKED = {
    "case": ("case",),
    "finding": ("finding",),
    "piece": ("piece",),
    "mixed": ("case", "finding", "piece"),
}
"""For each `query`, the kinds of question that it asks about the training cases."""

ALL_ALIKE = 20
FOR_A_RARE_GRADE = {"diversity": 1.0, "representativeness": 0.1}
"""If the usual kinds of case have had one grade in ALL_ALIKE answers, the odd ones are tried."""


def training_side(dataset: Dataset) -> Dataset:
    """The cases outside the holdout of which something is known."""
    return dataset[~in_holdout(dataset) & dataset.informative]


def fit_for_choosing(spec: Spec, recipe: Recipe, train: Dataset) -> Estimator | None:
    """A model with the spec's decisions, or None if too little is graded for one."""
    if not can_learn(train):
        return None
    train = training_sample(recipe, train)
    return fit(recipe, tune(recipe, train), train, spec.decide.build())


def pick(
    model: Estimator | None, pool: Dataset, train: Dataset, n: int, **options: Any
) -> pd.DataFrame:
    """`molcore.active.suggest`, with its `options`."""
    n_answers = train.scorable.sum() + train.n_graded_pieces
    if model is None and n_answers >= ALL_ALIKE and not options.get("criteria"):
        options["criteria"] = FOR_A_RARE_GRADE
    graded = train[train.scorable].cases  # a partly graded case is still worth asking about
    cases = with_plugin_encoders(pool.cases)
    return active.suggest(model, cases, n, graded=graded, random_state=pool.spec.seed, **options)


def check_query(query: str, spec: Spec) -> None:
    """Refuse, before any work, a kind of question that cannot be asked of this spec's data."""
    if query not in ASKED:
        close = did_you_mean(query, ASKED)
        raise MolError(f"--query must be one of {', '.join(ASKED)}, not {query!r}.{close}")
    if query == "piece" and not any(column.pieces for column in spec.columns.values()):
        raise MolError(
            "--query piece asks about sentences or patches, but the spec cuts no column into "
            "pieces. Set, for example, columns: {NAME: {type: text, pieces: sentences}}.",
            code="no-pieces",
        )


def given_costs(**costs: float | None) -> dict[str, float]:
    """By the kind of query, the costs that the user has set. The others keep their defaults."""
    given = {kind: cost for kind, cost in costs.items() if cost is not None}
    for kind, cost in given.items():
        if not 0 < cost < np.inf:
            raise MolError(f"--{kind}-cost must be a positive number.")
    return given


def weighted_criteria(texts: list[str] | None) -> dict[Criterion, float] | None:
    """The criteria that are given as NAME or NAME=WEIGHT."""
    registry = load_registry()
    weights = {}
    for text in texts or []:
        name, _, weight = text.partition("=")
        criterion = registry.get("criterion", name)
        try:
            weights[criterion] = float(weight or 1)
        except ValueError:
            raise MolError(f"The weight of {name!r} must be a number, not {weight!r}.") from None
    return weights or None


@retried_step
def find_model(data: Data, tracker: Tracker, named: str | None) -> tuple[Estimator | None, str]:
    """The model to choose with, and where it came from, in words.

    Unless one is `named`, it knows every grade given so far. An older one would ask the same again.
    """
    dataset = data.records
    recipe = Recipe.of_spec(dataset.spec)
    if named:
        uri, registered_in = resolve_uri(named, dataset.spec.name)
        bundle = load_bundle(uri, registered_in)
        if change := bundle.mismatch(dataset.spec, dataset.kinds):
            raise MolError(f"The model {uri} does not fit the spec: {change}.")
        return bundle.scored, uri
    models = ModelRegistry(tracker, dataset.spec.name)
    wanted = fingerprint(data, recipe)
    for number, version in models.versions().items():
        if version.tags.get("fingerprint") == wanted:
            return models.load(number).scored, models.uri(number)
    train = training_side(dataset)
    if not can_learn(train):
        return None, "none, as too little is graded; the picks are a diverse start"
    say("No registered model has seen all of the grades, so one is fitted for this worksheet")
    return fit_for_choosing(dataset.spec, recipe, train), "fitted on the present grades"


@step
def pick_queries(
    model: Estimator | None, pool: Dataset, train: Dataset, n: int, **options: Any
) -> pd.DataFrame:
    """As `pick`, but it refuses to pick nothing."""
    say(f"Choosing from {len(pool):,} ungraded cases")
    picks = pick(model, pool, train, n, **options)
    if not len(picks):
        raise MolError(
            "There is nothing to suggest: no ungraded case with a finding fits the request."
        )
    return picks


def guesses(model: Estimator, pool: Cases, picks: pd.DataFrame) -> list[Any]:
    """The model's own grade for each case, finding or piece that is asked about."""
    is_piece = picks.reindex(columns=["column"])["column"].notna()
    grades = _guesses_of_pieces(model, pool, picks[is_piece]) if is_piece.any() else {}
    for row, position, view, finding in picks.loc[
        ~is_piece, ["position", "view", "finding"]
    ].itertuples():
        asked = pool[[position]]
        if not pd.isna(view):
            singles, origin = single_findings(asked)
            asked = singles[((origin["view"] == view) & (origin["finding"] == finding)).to_numpy()]
        grades[row] = model.predict(asked)[0]
    return [grades[row] for row in picks.index]


def _guesses_of_pieces(model: Estimator, pool: Cases, picks: pd.DataFrame) -> dict[Any, Any]:
    """By each pick's row, the grade that `--pieces` gives it, if the model has such a piece."""
    result = model.assess(pool[np.unique(picks["position"])])
    if not result.by_piece:
        return dict.fromkeys(picks.index)
    graded = pd.DataFrame(piece_columns(result)[0])
    naming = [name for name in picks if name in graded and name not in ("responsibility", "chance")]
    found = picks[naming].astype(object).merge(graded.astype(object), "left", on=naming)
    return dict(zip(picks.index, found["grade"], strict=True))


def check_sheet(path: Path, spec: Spec) -> None:
    """Refuse, before any work, to write over one of the inputs or a file with grades in it."""
    check_outputs([path], input_files(spec))
    if path.is_file() and has_answers(path):
        raise MolError(
            f"{path} has grades in it, so it is not overwritten. Choose another name.",
            code="output-exists",
            shareable=f"{path.name} has grades in it, so it is not overwritten.",
        )


def write_sheet(path: Path, spec: Spec, purpose: str, sheet: pd.DataFrame) -> None:
    check_sheet(path, spec)  # an expert may have filled it in while a model was fitted
    publish({path: Output(purpose, sheet, for_spreadsheet=True)})
