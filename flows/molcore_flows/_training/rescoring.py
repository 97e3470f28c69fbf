"""What `mol evaluate` does: score a stored model on its holdout, or on other graded files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from molcore import MolError
from molcore.errors import Notice
from molcore.evaluation import Evaluation
from molcore_flows._fitting.fitting import training_sample
from molcore_flows._fitting.holdout import score
from molcore_flows._fitting.recipe import Recipe
from molcore_flows._loading import load_graded, noting_skips
from molcore_flows._models.bundle import Bundle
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
    dataset = load_graded(spec.replace(**chosen_by), bundle.trained, also)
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
    seen = _seen(bundle, test, by_id=bool(spec.case)) & bool(spec.case or spec.group)
    notes = []
    if seen.all():
        fault = "every case has the id or the group of one that the model was trained on"
        refuse(spec, [Problem("--data", fault, "Its scores would flatter it.", code="seen-cases")])
    elif seen.any() and not spec.accepts("seen-cases"):
        words = f"{seen.sum():,} cases have the id or group of a training case, and are left out."
        notes.append(Notice(words, "seen-cases"))
        test = test[~seen]
    try:
        train = _training_cases(bundle, load_graded(spec, bundle.trained))
    except MolError:
        train = None
    return _scored(bundle, train, test, by, notes)


def _scored(
    bundle: Bundle, train: Dataset | None, test: Dataset, by: By, notes: Sequence[str]
) -> Evaluation:
    evaluation = score(bundle.scored, bundle.spec, train, test, by)
    warnings = [*test.warnings, *notes]
    if train is None:
        warnings.append(NO_RIVALS)
    return replace(evaluation, warnings=[*warnings, *evaluation.warnings])


def _not_features(spec: Spec, by: By) -> list[str]:
    named = dict.fromkeys(column for columns in by.values() for column in columns)
    return [column for column in named if column not in spec.feature_names]


def _read(bundle: Bundle, reading: Spec, also: Sequence[str]) -> Dataset:
    """Read graded files. They need no column for `split`, but one gives results by period."""
    reading = reading.replace(worksheets=[])
    try:
        return load_records(reading, bundle.trained, also=also)
    except DataError:
        if reading.split is None:
            raise
        return _read(bundle, reading.replace(split=None), also)


def _seen(bundle: Bundle, dataset: Dataset, by_id: bool = True) -> np.ndarray:
    """The cases whose group, or with `by_id` whose own id, the model has trained on."""
    hashes = identity_hashes(dataset)
    known = np.isin(hashes if by_id else hashes[:, :1], bundle.trained_on)
    # If a model has met some of its sample of these cases, it may have met any of the others.
    return np.asarray(known.any(axis=1) | (known.any() & ~bundle.can_tell(dataset)))


def _training_cases(bundle: Bundle, dataset: Dataset) -> Dataset | None:
    """The cases that the model was trained on, or None if many of them are gone.

    A rival that learned from less would flatter the model.
    """
    hashes = identity_hashes(dataset)
    used = np.isin(hashes[:, 1], bundle.trained_on) & dataset.informative
    if np.isin(bundle.trained_on, hashes[used]).mean() < NEARLY_ALL:
        return None
    return training_sample(Recipe.of_spec(bundle.spec), dataset[used])
