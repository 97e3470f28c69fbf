"""What `mol evaluate` does: score a stored model on its holdout, or on other graded files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from molcore import MolError
from molcore.errors import Notice
from molcore.evaluation import Evaluation
from molcore_flows._fitting.fitting import training_sample
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._fitting.scoring import score
from molcore_flows._loading import noting_skips, validated
from molcore_flows._models.bundle import Bundle
from molcore_plugins import load_registry
from molcore_schemas import DataError, Dataset, Spec
from molcore_schemas.internal import Problem, identity_hashes, load_records, refuse, sides

By = Mapping[str, Sequence[str]]
"""The columns of each table of results by value."""
NEARLY_ALL = 0.95
NO_RIVALS = Notice(
    "The spec's data no longer holds the cases that the model was trained on, so there is no flat "
    "model to set beside it, and no search for weak spots.",
    "no-rivals",
)


def on_holdout(bundle: Bundle, spec: Spec, by: By) -> Evaluation:
    """The holdout is chosen as it was at training, among the spec's cases as they are now."""
    chosen_by = {key: getattr(bundle.spec, key) for key in ("holdout", "seed", "split")}
    also = _not_features(spec, by)
    dataset = validated(spec.replace(**chosen_by), also=also, **bundle.reading)
    side = sides(dataset)
    test = dataset[side.test & dataset.scorable & ~_seen(bundle, dataset)]
    if not len(test):
        raise MolError(
            "The holdout has no graded case that the model has not seen. Name a graded file with "
            "--data, or pick holdout cases to grade with `mol suggest --holdout`."
        )
    return _scored(bundle, _training_cases(bundle, dataset), test, by, side.notes)


def on_files(bundle: Bundle, spec: Spec, reading: Spec, by: By) -> Evaluation:
    """Every graded case of the files that `reading` names. `spec` has the training cases."""
    dataset = noting_skips(_read(bundle, reading, _not_features(spec, by)), "not-scored")
    test = dataset[dataset.scorable]
    if not len(test):
        raise MolError("No case in these files has both a grade and a finding, so none is scored.")
    # Without id columns a case is known by its row's number, which says nothing in another file.
    seen, notes = _seen(bundle, test, bool(spec.case)) & bool(spec.case or spec.group), []
    if seen.all():
        fault = "every case has the id or the group of one that the model was trained on"
        refuse(spec, [Problem("--data", fault, "Its scores would flatter it.", code="seen-cases")])
    elif seen.any() and not spec.accepts("seen-cases"):
        words = f"{seen.sum():,} cases have the id or group of a training case, and are left out."
        test, notes = test[~seen], [Notice(words, "seen-cases")]
    try:
        train = _training_cases(bundle, validated(spec, **bundle.reading))
    except MolError:
        train = None
    return _scored(bundle, train, test, by, notes)


def _scored(
    bundle: Bundle, train: Dataset | None, test: Dataset, by: By, notes: Sequence[str]
) -> Evaluation:
    evaluation = score(bundle.scored, bundle.spec, train, test, by)
    notes = [*test.warnings, *notes, *[NO_RIVALS] * (train is None)]
    return replace(evaluation, warnings=[*notes, *evaluation.warnings])


def _not_features(spec: Spec, by: By) -> list[str]:
    named = dict.fromkeys(column for columns in by.values() for column in columns)
    return [column for column in named if column not in spec.feature_names]


def _read(bundle: Bundle, reading: Spec, also: Sequence[str]) -> Dataset:
    """The column of `split` gives results by period if it is sound, and is not needed."""
    reading = reading.replace(worksheets=[])
    try:
        return load_records(reading, also=also, **bundle.reading)
    except DataError:
        if reading.split is None:
            raise
        return _read(bundle, reading.replace(split=None), also)


def _seen(bundle: Bundle, dataset: Dataset, by_id: bool = True) -> np.ndarray:
    known = np.isin(identity_hashes(dataset)[:, : 1 + by_id], bundle.trained_on)
    # If a model has met some of its sample of these cases, it may have met any of the others.
    return np.asarray(known.any(axis=1) | (known.any() & ~bundle.can_tell(dataset)))


def _training_cases(bundle: Bundle, dataset: Dataset) -> Dataset | None:
    """None if many of them are gone: a rival that learned from less would flatter the model."""
    hashes = identity_hashes(dataset)
    used = np.isin(hashes[:, 1], bundle.trained_on) & dataset.informative
    if np.isin(bundle.trained_on, hashes[used]).mean() < NEARLY_ALL:
        return None
    return training_sample(Recipe.of_spec(bundle.spec, load_registry()), dataset[used])
