"""What `mol evaluate` does: score a stored model on its holdout, or on other graded files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from molcore import MolError
from molcore_flows._evaluating.evaluation import Evaluation
from molcore_flows._fitting.fitting import training_sample
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._fitting.scoring import score
from molcore_flows._fitting.splitting import graded_cases
from molcore_flows._loading import noting_skips, validated
from molcore_flows._models.bundle import Bundle
from molcore_plugins import load_registry
from molcore_schemas import DataError, Dataset, Spec
from molcore_schemas.internal import identity_hashes, load_records, sides

NEARLY_ALL = 0.95
NO_RIVALS = (
    "The spec's data no longer holds the cases that the model was trained on, so there is no flat "
    "model to set beside it."
)


def on_holdout(bundle: Bundle, spec: Spec, by: Sequence[str]) -> Evaluation:
    """The holdout is chosen as it was at training, among the spec's cases as they are now."""
    chosen_by = {key: getattr(bundle.spec, key) for key in ("holdout", "seed", "split")}
    dataset = validated(
        spec.model_copy(update=chosen_by), kinds=bundle.kinds, also=by, trained=bundle.spec
    )
    side = sides(dataset)
    test, slices = graded_cases(dataset, side.test & ~_seen(bundle, dataset))
    if not len(test):
        raise MolError(
            "The holdout has no graded case that the model has not seen. Name a graded file with "
            "--data, or pick holdout cases to grade with `mol suggest --holdout`."
        )
    train = _training_cases(bundle, dataset)
    evaluation = score(bundle.estimator, bundle.spec, train, test, slices)
    notes = [*dataset.warnings, *side.notes, *[NO_RIVALS] * (train is None)]
    return replace(evaluation, warnings=[*notes, *evaluation.warnings])


def on_files(bundle: Bundle, spec: Spec, reading: Spec, by: Sequence[str]) -> Evaluation:
    """Every graded case of the files that `reading` names. `spec` has the training cases."""
    dataset = noting_skips(_read(bundle, reading, by), "not-scored")
    test, slices = graded_cases(dataset, np.ones(len(dataset.cases), bool))
    if not len(test):
        raise MolError("No case in these files has both a grade and a finding, so none is scored.")
    notes = list(dataset.warnings)
    # Without id columns a case is known by its row's number, which says nothing in another file.
    if (spec.case or spec.group) and (seen := _seen(bundle, dataset, bool(spec.case))).any():
        notes.append(
            f"{seen.sum():,} of these {len(seen):,} cases have the id or the group of a case that "
            "the model was trained on. If they are the same, the scores flatter it."
        )
    try:
        train = _training_cases(bundle, validated(spec, kinds=bundle.kinds))
    except MolError:
        train = None
    evaluation = score(bundle.estimator, bundle.spec, train, test, slices)
    notes += [NO_RIVALS] * (train is None)
    return replace(evaluation, warnings=[*notes, *evaluation.warnings])


def _read(bundle: Bundle, reading: Spec, by: Sequence[str]) -> Dataset:
    """The column of `split` gives results by period if it is sound, and is not needed."""
    reading = reading.model_copy(update={"worksheets": []})
    try:
        return load_records(reading, kinds=bundle.kinds, also=by, trained=bundle.spec)
    except DataError:
        if reading.split is None:
            raise
        return _read(bundle, reading.model_copy(update={"split": None}), by)


def _seen(bundle: Bundle, dataset: Dataset, by_id: bool = True) -> np.ndarray:
    known = np.isin(identity_hashes(dataset)[:, : 1 + by_id], bundle.trained_on)
    return np.asarray(known.any(axis=1))


def _training_cases(bundle: Bundle, dataset: Dataset) -> Dataset | None:
    """None if many of them are gone: a rival that learned from less would flatter the model."""
    hashes = identity_hashes(dataset)
    used = np.isin(hashes[:, 1], bundle.trained_on) & dataset.informative
    if np.isin(bundle.trained_on, hashes[used]).mean() < NEARLY_ALL:
        return None
    return training_sample(Recipe.of_spec(bundle.spec, load_registry()), dataset[used])
