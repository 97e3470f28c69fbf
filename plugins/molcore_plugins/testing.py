"""The conformance kit: the contract of each kind of plugin, as checks that anyone can run.

from molcore_plugins.testing import check_plugin

def test_conforms():
    check_plugin("forest")    # an installed name or package, or the object itself
"""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import cycle, islice, pairwise
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.model_selection import ParameterGrid

from molcore import Cases, CoordinateDescentMOL, JointMOL, LocalApproximationMOL, MolError
from molcore.active import Criterion, suggest
from molcore.columns import TYPES, open_picture
from molcore.datasets import Simulated, make_synthetic
from molcore.decisions import Costs, DecidingModel
from molcore.errors import did_you_mean
from molcore.internal import ViewEncoder, adapt, dump_estimator, load_estimator, single_findings
from molcore.metrics import Loss, mae
from molcore.ordinal import ThresholdClassifier
from molcore.pieces import Cutter
from molcore_plugins._hooks import BaseClassifier, Encoder, JointScorer, Method
from molcore_plugins._registry import Entry, Registry, load_registry, trusted_types

__all__ = ["check_plugin"]


def check_plugin(plugin: Any) -> None:
    """Raise AssertionError, naming every check that `plugin` fails."""
    failed = [f"{name}: {error}" for name, error in run_checks(plugin) if error]
    if failed:
        raise AssertionError("\n".join(failed))


Learner = Method | BaseClassifier | JointScorer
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
    elif isinstance(offer, Cutter):
        yield "gives pieces at valid places, repeatably", partial(_cuts, offer)
        yield "has pieces that can be encoded, the same after being stored", partial(_serves, offer)
    elif isinstance(offer, Encoder):
        yield "builds a new transformer that can be cloned", partial(_builds, offer)
        yield "encodes a column of some type, the same after being stored", partial(_encodes, offer)
    elif isinstance(offer, Learner):
        yield "builds a new estimator that can be cloned", partial(_builds, offer)
        if isinstance(offer, BaseClassifier):
            yield "has a search space of its own parameters", partial(_searchable, offer)
        fitted = cache(partial(_fitted, offer))
        yield "learns a simple problem", lambda: _learns(fitted())
        yield "gives the same model for the same seed", lambda: _repeats(fitted(), _fitted(offer))
        yield "copes with two grades, an unseen grade and weights", partial(_copes, offer)
        if isinstance(offer, Method):
            yield "grades a case the same in any company", lambda: _is_case_by_case(*fitted())
            yield "does what it declares", lambda: _keeps_its_word(*fitted())
        yield "predicts the same after being stored", lambda: _survives_storage(offer, fitted())
    else:
        raise MolError(f"{offer!r} is none of the things that a hook returns.")


def _require(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


@cache
def _data() -> Simulated:
    """Simulated, and close enough to linear for any classifier."""
    return make_synthetic("C2,5H3,5", 400, single_view=0.6, circle="literal", random_state=0)


def _models(offer: Learner, **settings: Any) -> list[Any]:
    built, settings = offer.build(), {"random_state": 0, **settings}
    if isinstance(offer, Method):
        return [adapt(built, **{"scale": _data().scale, "loss": "mae", **settings})]
    if isinstance(offer, JointScorer):
        return [JointMOL(built, dependence=1, **settings)]
    methods = [
        LocalApproximationMOL,
        *[CoordinateDescentMOL] * isinstance(built, ThresholdClassifier),
    ]
    return [method(built, max_iter=2, **settings) for method in methods]


def _fitted(offer: Learner) -> list[Any]:
    return [model.fit(_data().cases[:300], _data().y[:300]) for model in _models(offer)]


def _builds(offer: Learner | Encoder) -> None:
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


def _copes(offer: Learner) -> None:
    cases, y = _data().cases[:120], np.where(_data().y[:120] > 3, 7, 3)
    for model in _models(offer, scale=[3, 5, 7]):
        weight = 1 + np.arange(120) % 3 if model.capabilities.weights else None
        proba = model.fit(cases, y, weight).predict_proba(cases)
        valid = proba.shape == (120, 3) and (proba >= 0).all() and np.allclose(proba.sum(1), 1)
        _require(valid, "its probabilities are not a distribution over the scale")


def _is_case_by_case(model: Any) -> None:
    some = np.arange(60)[::-3]
    alone, among = model.assess(_data().cases[some]), model.assess(_data().cases)
    _require(np.allclose(alone.proba, among.proba[some], atol=1e-5), "other cases change its grade")


def _keeps_its_word(model: Any) -> None:
    cases, y, can = _data().cases[:120], _data().y[:120], model.capabilities
    result = model.assess(cases)
    if can.findings:
        _require(len(result.findings) == cases.counts().sum(), "it does not grade every finding")
    if can.monotone:
        singles, origin = single_findings(cases)
        not_above = model.assess(singles).proba.cumsum(axis=1)
        never_lower = result.proba.cumsum(axis=1)[origin["position"]] <= not_above + 1e-6
        _require(never_lower.all(), "a case is less severe than one of its findings is alone")
    if can.posterior:
        gain = model.information_gain(cases)
        _require(gain.shape == (120,) and (gain >= 0).all(), "it lacks a gain for each case")
    if can.bounds:
        clone(model).fit(cases, np.where(np.arange(120) % 4, y, np.nan), at_least=y)


def _survives_storage(offer: Learner, models: list[Any]) -> None:
    for model in models:
        loaded = _reloaded(model, offer)
        same = np.array_equal(*(m.predict_proba(_data().cases) for m in (model, loaded)))
        _require(same, "the loaded model predicts differently")


@cache
def _columns() -> dict[str, Any]:
    """Sixty simulated cells of several types."""
    rng = np.random.default_rng(0)
    words = rng.choice(["deep", "wide", "rusty", "crack", "dent", "leak"], (60, 3))
    return {
        "text": list(map(" ".join, words)),
        "number": rng.normal(size=60),
        "tags": words.tolist(),
        "date": pd.date_range("2020-01-01", periods=60),
        "image": [_picture(rng) for _ in range(60)],
    }


def _cells_for(cutter: Cutter) -> list[Any]:
    """Sixty cells to cut: the cutter's own examples, or else some of its first type."""
    own = list(cutter.examples) or _columns().get(cutter.types[0], [TYPES[cutter.types[0]].example])
    if not cutter.examples and cutter.types[0] == "text":
        own = [f"Über 😀 {a}. Then {b}!\n\n {a}\nand {b} 管道。" for a, b in pairwise(own)]
    return list(islice(cycle(own), 60))


def _cuts(offer: Cutter) -> None:
    cells = np.fromiter(_cells_for(offer), object)
    cutter, half = offer.fit(cells), len(offer.place) // 2
    _require(half and len(offer.place) == 2 * half, "place must name lower, then upper bounds")
    for cell in cells:
        cutter.check(cell)
        first, second = ([place for place, _ in cutter.cut(cell)] for _ in range(2))
        _require(first, "a filled cell has no piece")
        _require(np.array_equal(first, second), "two cuts of one cell differ")
        places = np.array(first)
        shaped = places.shape[1:] == (2 * half,) and places.dtype.kind in "iu"
        _require(shaped, f"a place must be the whole numbers {', '.join(offer.place)}")
        rising = (places >= 0).all() and (places[:, :half] < places[:, half:]).all()
        _require(rising, "each upper bound must lie above its lower one, and that at 0 or above")
        if isinstance(cell, str) and offer.place == ("start", "end"):
            _require(places.max() <= len(cell), "a piece ends after its text")


def _serves(offer: Cutter) -> None:
    column = {"type": offer.types[0], "pieces": offer}
    if column["type"] == "image":  # the default encoder would need a download
        column["encoder"] = _Brightness()
    table = pd.DataFrame({"x": pd.Series([*_cells_for(offer), None], dtype=object), "z": 1.0})
    cases = Cases.from_wide(table, {"v": ["x", "z"]}, types={"x": column})
    model = JointMOL("sparse-linear", random_state=0).fit(cases, np.arange(61) % 2)
    loaded = _reloaded(model, Encoder("brightness", _Brightness))
    _require(loaded.assess(cases).pieces.equals(model.assess(cases).pieces), "its pieces differ")


class _Brightness(TransformerMixin, BaseEstimator):
    def fit(self, pictures: Any, y: Any = None) -> _Brightness:
        return self

    def transform(self, pictures: Any) -> np.ndarray:
        return np.array([[np.asarray(open_picture(p)).mean() if p else np.nan] for p in pictures])


def _encodes(offer: Encoder) -> None:
    """An encoder does not say which type it is for, so it must take one of them."""
    errors = []
    for name, values in _columns().items():
        table, types = pd.DataFrame({"x": values}), {"x": {"type": name, "encoder": offer.build()}}
        cases = Cases.from_wide(table, {"v": ["x"]}, types=types)
        try:
            encoder = ViewEncoder.fit(cases, "v", slice(40))
        except Exception as error:
            errors.append(f"as {name}: {error}")
            continue
        loaded = _reloaded(encoder, offer)
        same = np.allclose(loaded.transform(table[::-2]), encoder.transform(table)[::-2], atol=1e-4)
        return _require(same, "a value is encoded differently once stored, or in other company")
    raise AssertionError("; ".join(errors))


def _picture(rng: np.random.Generator) -> bytes:
    Image.fromarray(rng.integers(256, size=(32, 32), dtype=np.uint8)).save(
        file := io.BytesIO(), "PNG"
    )
    return file.getvalue()


def _reloaded(fitted: Any, offer: Any) -> Any:
    """Stored, and loaded where no other plugin vouches for any type."""
    alone = Registry([Entry("", offer.name, offer, "", "")], [])
    return load_estimator(dump_estimator(fitted), partial(trusted_types, alone))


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
    model = DecidingModel(JointMOL("kernel", random_state=0), [Costs(under=2)])
    model.fit(graded, _data().y[:100])
    for query in ("case", "finding"):
        first, second = (
            suggest(
                model, pool, 5, graded=graded, criteria=[criterion], query=query, random_state=0
            )
            for _ in range(2)
        )
        _require(len(first) == 5 and first.equals(second), "two runs pick differently")
