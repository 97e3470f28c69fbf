"""The contract of each kind of plugin, as checks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from molcore import CoordinateDescentMOL, JointMOL, LocalApproximationMOL, MolError
from molcore.active import Criterion, suggest
from molcore.datasets import Simulated, make_synthetic
from molcore.internal import ThresholdClassifier, did_you_mean
from molcore.metrics import Loss, mae
from molcore_plugins._offers import BaseClassifier, JointScorer
from molcore_plugins._registry import Entry, Registry, load_registry
from molcore_plugins._storage import dump_estimator, load_estimator

_Check = tuple[str, Callable[[], None]]


def run_checks(plugin: Any) -> Iterator[tuple[str, str | None]]:
    """Each check's name, and its error if it failed."""
    registry = load_registry()
    offers = [plugin]
    if isinstance(plugin, str):
        failures = [f for f in registry.failures if plugin in (f.package, f.entry_point)]
        yield from ((f"{failure.entry_point} loads", failure.error) for failure in failures)
        entries = [entry for entry in registry.entries if plugin in (entry.name, entry.package)]
        offers = [registry.get(entry.kind, entry.name) for entry in entries]
        if not offers and not failures:
            names = [name for entry in registry.entries for name in (entry.name, entry.package)]
            raise MolError(
                f"No plugin or package is named {plugin!r}.{did_you_mean(plugin, names)}"
            )
    for offer in offers:
        for name, check in _checks(offer):
            try:
                check()
            except Exception as error:
                yield f"{offer.name} {name}", f"{type(error).__name__}: {error}"
            else:
                yield f"{offer.name} {name}", None


def _checks(offer: Any) -> Iterator[_Check]:
    if isinstance(offer, Loss):
        yield "gives valid costs", partial(_valid_costs, offer)
        yield "drives training", partial(_drives_training, offer)
    elif isinstance(offer, Criterion):
        yield "scores every candidate, repeatably", partial(_scores_candidates, offer)
    elif isinstance(offer, BaseClassifier | JointScorer):
        yield "builds a new estimator that can be cloned", partial(_builds, offer)
        if isinstance(offer, BaseClassifier):
            yield "has a search space of its own parameters", partial(_searchable, offer)
        fitted = cache(partial(_fitted, offer))
        yield "learns a simple problem", lambda: _learns(fitted())
        yield "gives the same model for the same seed", lambda: _repeats(fitted(), _fitted(offer))
        yield "copes with two grades, an unseen grade and weights", partial(_copes, offer)
        yield "predicts the same after being stored", lambda: _survives_storage(offer, fitted())
    else:
        raise MolError(f"{offer!r} is not a BaseClassifier, JointScorer, Loss or Criterion.")


def _require(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


@cache
def _data() -> Simulated:
    """Simulated, and close enough to linear for any classifier."""
    return make_synthetic("C2,5H3,5", 400, single_view=0.6, circle="literal", random_state=0)


def _models(offer: BaseClassifier | JointScorer, **settings: Any) -> list[Any]:
    built, settings = offer.build(), {"random_state": 0, **settings}
    if isinstance(offer, JointScorer):
        return [JointMOL(built, dependence=1, **settings)]
    methods = [
        LocalApproximationMOL,
        *[CoordinateDescentMOL] * isinstance(built, ThresholdClassifier),
    ]
    return [method(built, max_iter=2, **settings) for method in methods]


def _fitted(offer: BaseClassifier | JointScorer) -> list[Any]:
    return [model.fit(_data().cases[:300], _data().y[:300]) for model in _models(offer)]


def _builds(offer: BaseClassifier | JointScorer) -> None:
    first = offer.build()
    _require(first is not offer.build(), "build must return a new object each time")
    clone(first)


def _searchable(offer: BaseClassifier) -> None:
    for params in ParameterGrid(offer.search):
        offer.build().set_params(**params)


def _learns(models: list[Any]) -> None:
    cases, y = _data().cases[:300], _data().y[:300]
    constant = mae(y, np.full(len(y), int(np.median(y))), _data().scale)
    for model in models:
        _require(-model.score(cases, y) < constant, "it is no better than always the median")


def _repeats(models: list[Any], again: list[Any]) -> None:
    for first, second in zip(models, again, strict=True):
        same = np.allclose(*(model.predict_proba(_data().cases) for model in (first, second)))
        _require(same, "two fits differ; draw randomness from a `random_state` parameter")


def _copes(offer: BaseClassifier | JointScorer) -> None:
    cases, y = _data().cases[:120], np.where(_data().y[:120] > 3, 7, 3)
    for model in _models(offer, scale=[3, 5, 7]):
        proba = model.fit(cases, y, sample_weight=1 + np.arange(120) % 3).predict_proba(cases)
        valid = proba.shape == (120, 3) and (proba >= 0).all() and np.allclose(proba.sum(1), 1)
        _require(valid, "its probabilities are not a distribution over the scale")


def _survives_storage(offer: BaseClassifier | JointScorer, models: list[Any]) -> None:
    kind = "base" if isinstance(offer, BaseClassifier) else "scorer"
    installed = Registry([Entry(kind, offer.name, offer, "", "")], [])
    for model in models:
        loaded = load_estimator(dump_estimator(model), installed)
        same = np.array_equal(*(m.predict_proba(_data().cases) for m in (model, loaded)))
        _require(same, "the loaded model predicts differently")


def _valid_costs(loss: Loss) -> None:
    for n_grades in (2, 5):
        costs = loss.matrix(np.ones(n_grades))
        outward = np.diff(costs, axis=1) * np.where(np.tri(n_grades, n_grades - 1, -1), -1, 1)
        _require((outward >= 0).all(), "a grade further from the truth must not cost less")
        grades = list(range(n_grades))
        worse = loss(grades, grades[::-1], grades) > loss(grades, grades, grades)
        _require(worse, "wrong grades must score worse than right ones")


def _drives_training(loss: Loss) -> None:
    cases, y = _data().cases[:150], _data().y[:150]
    for model in (JointMOL("kernel", loss=loss), CoordinateDescentMOL(loss=loss)):
        score = model.set_params(random_state=0).fit(cases, y).score(cases, y)
        _require(np.isfinite(score), "the loss of a fitted model is not finite")


def _scores_candidates(criterion: Criterion) -> None:
    graded, pool = _data().cases[:100], _data().cases[100:]
    model = JointMOL("kernel", random_state=0).fit(graded, _data().y[:100])
    for query in ("case", "finding"):
        first, second = (
            suggest(
                model, pool, 5, graded=graded, criteria=[criterion], query=query, random_state=0
            )
            for _ in range(2)
        )
        _require(len(first) == 5 and first.equals(second), "two runs pick differently")
