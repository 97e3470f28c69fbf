"""From a joint model of a sample to the model of all cases, which lie in partitions."""

from __future__ import annotations

from copy import copy
from itertools import compress
from typing import Any, NamedTuple, cast

import numpy as np

from molcore._data.cases import Cases
from molcore._data.knowledge import gather_knowledge
from molcore._data.scale import to_grades
from molcore._errors import collected_warnings
from molcore._methods.joint import JointMOL, _in_words
from molcore._threads import one_blas_thread
from molcore.joint._auto import AutoScorer
from molcore.joint._mixture import best_shares, mixed
from molcore.joint._passes import LinearModels, Pass, fit_to_all
from molcore.joint._problem import JointProblem
from molcore.joint._scorer import Chosen, ViewModels, logits_of
from molcore.joint._selection import COSTLY_GAIN
from molcore.joint._sparse import SparseLinearModel, SparseLinearScorer

CHUNK_FINDINGS, STEERING_FINDINGS = 16_000, 200_000
Graded = tuple[Cases, tuple[np.ndarray, np.ndarray]]
"""Cases, with the lowest and highest rank that each may have."""


class Carried(NamedTuple):
    """The model of all cases.

    Attributes
    ----------
    unseen : the same, had it not seen the cases that it was checked on.
    on_sample : in words, the scorers in it that have learned from the sample alone.
    """

    model: JointMOL
    unseen: JointMOL
    on_sample: list[str]


def problem_of(model: JointMOL, graded: Graded) -> JointProblem:
    """The cases as the model's scorers see them."""
    cases, scale = graded[0], model.classes_
    with collected_warnings():
        bounds = (to_grades(ranks, scale) for ranks in graded[1])
        units = gather_knowledge(cases, scale, None, None, *bounds).split
    features = {
        view: model.encoders_[view].encode(cases.findings(view).iloc[units.rows[view]], np.float32)
        for view in model.models_
    }
    return JointProblem(features, units, model._choices["dependence"])


def problem_chunks(model: JointMOL, graded: Graded) -> list[JointProblem]:
    """A partition, encoded once for all passes. Small chunks stay in the processor's cache."""
    if not len(graded[0]):
        return []
    problem = problem_of(model, graded)
    ends = np.flatnonzero(np.diff(problem._units.sizes.cumsum() // CHUNK_FINDINGS)) + 1
    return [problem._take(run) for run in np.split(np.arange(len(problem)), ends)]


def carried_to_all(
    model: JointMOL, sample: Graded, one_pass: Pass, check: Graded | None
) -> Carried:
    """`model` was fitted to `sample`. The cases of `check` are among all, and not in the sample.

    On those the scorers' shares are chosen again, as some scorers now know far more than others.
    """
    rng, parts = np.random.default_rng(0), _parts(model)
    problem, tests = problem_of(model, sample), [problem_of(model, check)] if check else []
    bases = model._per_view(model.base).values()
    free = not model._given and all(b == "auto" or isinstance(b, AutoScorer) for b in bases)
    kinds = {type(own) for part in parts for own in part.models.values()}
    if tests and free and SparseLinearModel not in kinds:
        # It gains most from more cases, so the sample's verdict on it does not hold.
        fit = SparseLinearScorer()._fit(problem, rng, choose=False)
        parts.insert(0, _Part(fit.models, 0.0, cast(Chosen, fit.again).recipes[0]))
    steering = problem._within(STEERING_FINDINGS * problem.n_thresholds, rng)
    with one_blas_thread():
        fits = [
            fit_to_all(own, steering, one_pass, tests) if LinearModels.suits(own) else (own, own)
            for own, _, _ in parts
        ]
    shares = [part.share for part in parts]
    if tests and len(parts) > 1:
        logits = [[logits_of(own, tests[0].features, problem.n_thresholds)] for _, own in fits]
        shares = best_shares(tests, logits, COSTLY_GAIN).tolist()
    kept, recipes = list(compress(fits, shares)), [p.recipe for p in compress(parts, shares)]
    shares = list(filter(None, shares))
    final, unseen = (
        _with_models(model, mixed(list(own), shares)) for own in zip(*kept, strict=True)
    )
    if all(recipes):  # so that a refit leaves out the scorers that have lost their share
        final._choices = model._choices | {"base": Chosen(recipes, shares)}
    behind = {_in_words(m) for own, _ in kept if not LinearModels.suits(own) for m in own.values()}
    return Carried(final, unseen, sorted(behind))


class _Part(NamedTuple):
    """One scorer's models and share, and the `Recipe` that fits it again, if it has one."""

    models: ViewModels
    share: float
    recipe: Any


def _parts(model: JointMOL) -> list[_Part]:
    """A plugin's scorer, or a scorer for each view, makes one part."""
    models, chosen = model.models_, model._choices["base"]
    if not isinstance(chosen, Chosen):
        return [_Part(models, 1.0, None)]
    if len(chosen.shares) == 1:
        return [_Part(models, 1.0, chosen.recipes[0])]
    return [
        _Part({view: own.parts[place] for view, own in models.items()}, share, recipe)
        for place, (share, recipe) in enumerate(zip(chosen.shares, chosen.recipes, strict=True))
    ]


def _with_models(model: JointMOL, models: ViewModels) -> JointMOL:
    other = copy(model)
    other.models_, other.scorers_ = models, {view: _in_words(m) for view, m in models.items()}
    return other
