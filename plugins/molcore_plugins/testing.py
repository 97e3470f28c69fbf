"""The conformance kit: the contract of each kind of plugin, as checks that anyone can run.

from molcore_plugins.testing import check_plugin

def test_conforms():
    check_plugin("forest")    # an installed name or package, or the object itself
"""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import cycle, islice, pairwise
from typing import TypeVar

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.model_selection import ParameterGrid

from molcore import (
    BlendedMOL,
    Cases,
    CoordinateDescentMOL,
    JointMOL,
    LocalApproximationMOL,
    MolError,
)
from molcore.active import Criterion, suggest
from molcore.columns import open_picture, type_named
from molcore.datasets import Simulated, make_synthetic
from molcore.decisions import Costs, DecidingModel
from molcore.errors import collected_warnings, did_you_mean
from molcore.internal import (
    Entry,
    Registry,
    ViewEncoder,
    adapt,
    dump_estimator,
    load_estimator,
    single_findings,
)
from molcore.metrics import Loss, mae
from molcore.ordinal import ThresholdClassifier
from molcore.pieces import Cutter
from molcore_plugins._hooks import BaseClassifier, Encoder, JointScorer, Method
from molcore_plugins._registry import load_registry, trusted_types

__all__ = ["check_plugin"]

Learner = Method | BaseClassifier | JointScorer
Offer = Learner | Encoder | Cutter | Loss | Criterion
_Check = tuple[str, Callable[[], None]]
_Fitted = TypeVar("_Fitted")

_N_TRAINING = 300
_N_FEW = 120
_N_CELLS = 60
_N_WORDS = 400
_LEAST_ACCURACY = 0.7


def check_plugin(plugin: str | Offer) -> None:
    """Raise AssertionError, naming every check that `plugin` fails."""
    failed = [f"{name}: {error}" for name, error in run_checks(plugin) if error]
    if failed:
        raise AssertionError("\n".join(failed))


def run_checks(plugin: str | Offer) -> Iterator[tuple[str, str | None]]:
    """Each check's name, and its error if it failed. A text names an offer or a package."""
    if not isinstance(plugin, str):
        yield from _run(plugin)
        return

    registry = load_registry()
    failures = [each for each in registry.failures if plugin in (each.package, each.entry_point)]
    for failure in failures:
        yield f"{failure.entry_point} loads", failure.error
    entries = [entry for entry in registry.entries if plugin in (entry.name, entry.package)]
    if not entries and not failures:
        names = [name for entry in registry.entries for name in (entry.name, entry.package)]
        raise MolError(f"No plugin or package is named {plugin!r}.{did_you_mean(plugin, names)}")
    # `get` refuses a name that two packages offer.
    offers = [registry.get(entry.kind, entry.name) for entry in entries]
    for offer in offers:
        yield from _run(offer)


def _run(offer: Offer) -> Iterator[tuple[str, str | None]]:
    for name, check in _checks(offer):
        try:
            check()
        except Exception as error:
            yield f"{offer.name} {name}", f"{type(error).__name__}: {error}"
        else:
            yield f"{offer.name} {name}", None


def _checks(offer: Offer) -> Iterator[_Check]:
    if isinstance(offer, Loss):
        yield "gives valid costs", partial(_has_valid_costs, offer)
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
        yield from _checks_of_learner(offer)
    else:
        raise MolError(f"{offer!r} is none of the things that a hook returns.")


def _checks_of_learner(offer: Learner) -> Iterator[_Check]:
    fitted = cache(partial(_fitted, offer))
    yield "builds a new estimator that can be cloned", partial(_builds, offer)
    if isinstance(offer, BaseClassifier):
        yield "has a search space of its own parameters", partial(_is_searchable, offer)
    yield "learns a simple problem", lambda: _learns(fitted())
    yield "gives the same model for the same seed", lambda: _repeats(fitted(), _fitted(offer))
    yield "copes with two grades, an unseen grade and weights", partial(_copes, offer)
    if isinstance(offer, Method):
        yield "grades a case the same in any company", lambda: _is_case_by_case(fitted()[0])
        yield "does what it declares", lambda: _has_its_capabilities(fitted()[0])
    yield "predicts the same after being stored", lambda: _survives_storage(offer, fitted())
    if isinstance(offer, BaseClassifier):
        yield "learns under joint", partial(_learns_jointly, offer)
        yield "copes with text, bounds and a rare grade under blend", partial(_blends, offer)


def _require(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _reloaded(fitted: _Fitted, offer: Offer) -> _Fitted:
    """Stored, and loaded where no other plugin vouches for any type."""
    entry = Entry(kind="", name=offer.name, offer=offer, package="", version="")
    alone = Registry(entries=[entry], failures=[])
    return load_estimator(dump_estimator(fitted), partial(trusted_types, alone))


# Methods, bases and scorers


@cache
def _data() -> Simulated:
    """Simulated, and close enough to linear for any classifier."""
    return make_synthetic("C2,5H3,5", 400, single_view=0.6, circle="literal", random_state=0)


def _first(n_cases: int) -> tuple[Cases, np.ndarray]:
    return _data().cases[:n_cases], _data().y[:n_cases]


def _models(offer: Learner, scale: list[int] | None = None) -> list[BaseEstimator]:
    """An unfitted model for each way in which the offer can be used."""
    built = offer.build()
    if isinstance(offer, Method):
        return [adapt(built, scale=scale or _data().scale, loss="mae", random_state=0)]
    if isinstance(offer, JointScorer):
        return [JointMOL(built, dependence=1, scale=scale, random_state=0)]
    methods: list[type[BaseEstimator]] = [LocalApproximationMOL]
    if isinstance(built, ThresholdClassifier):
        methods.append(CoordinateDescentMOL)
    return [method(built, max_iter=2, scale=scale, random_state=0) for method in methods]


def _fitted(offer: Learner) -> list[BaseEstimator]:
    return [model.fit(*_first(_N_TRAINING)) for model in _models(offer)]


def _builds(offer: Learner | Encoder) -> None:
    first = offer.build()
    _require(first is not offer.build(), "build must return a new object each time")
    clone(first)


def _is_searchable(offer: BaseClassifier) -> None:
    for params in ParameterGrid(offer.search):
        offer.build().set_params(**params)


def _learns(models: list[BaseEstimator]) -> None:
    cases, y = _first(_N_TRAINING)
    loss_of_median = mae(y, np.full(len(y), int(np.median(y))), _data().scale)
    for model in models:
        _require(-model.score(cases, y) < loss_of_median, "it is no better than always the median")


def _repeats(models: list[BaseEstimator], again: list[BaseEstimator]) -> None:
    cases = _data().cases
    for first, second in zip(models, again, strict=True):
        _require(
            np.allclose(first.predict_proba(cases), second.predict_proba(cases)),
            "two fits differ; draw randomness from a `random_state` parameter",
        )


def _copes(offer: Learner) -> None:
    cases, y = _first(_N_FEW)
    two_grades = np.where(y > 3, 7, 3)
    for model in _models(offer, scale=[3, 5, 7]):
        weight = 1 + np.arange(len(y)) % 3 if model.capabilities.weights else None
        proba = model.fit(cases, two_grades, weight).predict_proba(cases)
        _require(
            proba.shape == (len(y), 3) and (proba >= 0).all() and np.allclose(proba.sum(axis=1), 1),
            "its probabilities are not a distribution over the scale",
        )


def _is_case_by_case(model: BaseEstimator) -> None:
    some = np.arange(60)[::-3]
    alone = model.assess(_data().cases[some]).proba
    among_all = model.assess(_data().cases).proba[some]
    _require(np.allclose(alone, among_all, atol=1e-5), "other cases change its grade")


def _has_its_capabilities(model: BaseEstimator) -> None:
    cases, y = _first(_N_FEW)
    declared = model.capabilities
    result = model.assess(cases)
    if declared.findings:
        _require(len(result.findings) == cases.counts().sum(), "it does not grade every finding")
    if declared.monotone:
        singles, origin = single_findings(cases)
        finding_not_above = model.assess(singles).proba.cumsum(axis=1)
        case_not_above = result.proba.cumsum(axis=1)[origin["position"]]
        _require(
            (case_not_above <= finding_not_above + 1e-6).all(),
            "a case is less severe than one of its findings is alone",
        )
    if declared.posterior:
        gain = model.information_gain(cases)
        _require(gain.shape == (len(y),) and (gain >= 0).all(), "it lacks a gain for each case")
    if declared.bounds:
        partly_graded = np.where(np.arange(len(y)) % 4 == 0, np.nan, y)
        clone(model).fit(cases, partly_graded, at_least=y)


def _survives_storage(offer: Learner, models: list[BaseEstimator]) -> None:
    cases = _data().cases
    for model in models:
        loaded = _reloaded(model, offer)
        _require(
            np.array_equal(model.predict_proba(cases), loaded.predict_proba(cases)),
            "the loaded model predicts differently",
        )


def _bags() -> tuple[pd.DataFrame, np.ndarray]:
    """Simulated: two findings for each case, which is severe if either is deep."""
    rng = np.random.default_rng(0)
    depth = rng.normal(size=(_N_FEW, 2))
    table = pd.DataFrame({"case": np.arange(depth.size) // 2, "depth": depth.ravel()})
    return table, (depth.max(axis=1) > 0.5).astype(int)


def _learns_jointly(offer: BaseClassifier) -> None:
    table, y = _bags()
    cases = Cases.from_findings({"v": table}, "case")
    model = JointMOL(offer.build(), dependence=1, random_state=0).fit(cases, y)
    _require(np.mean(model.predict(cases) == y) > _LEAST_ACCURACY, "it misses a plain threshold")


def _blends(offer: BaseClassifier) -> None:
    """A text of many words makes the matrix sparse, if the classifier's tags allow that."""
    table, y = _bags()
    words = np.random.default_rng(0).integers(_N_WORDS, size=(len(table), 6))
    table["note"] = [" ".join(f"word{number}" for number in row) for row in words]
    cases = Cases.from_findings({"v": table}, "case", types={"note": "text"})
    y[0] = 2
    position = np.arange(len(y))
    model = BlendedMOL(offer.build(), dependence=1, random_state=0)
    model.fit(cases, np.where(position % 5 == 4, np.nan, y), 1 + position % 3, at_least=y)
    proba = model.predict_proba(cases)
    _require(np.allclose(proba.sum(axis=1), 1), "its probabilities are not a distribution")
    loaded = _reloaded(model, offer)
    _require(np.array_equal(proba, loaded.predict_proba(cases)), "the loaded model differs")


# Encoders and cutters


@cache
def _columns() -> dict[str, Iterable[object]]:
    """Simulated cells of several types."""
    rng = np.random.default_rng(0)
    words = rng.choice(["deep", "wide", "rusty", "crack", "dent", "leak"], (_N_CELLS, 3))
    return {
        "text": [" ".join(three) for three in words],
        "number": rng.normal(size=_N_CELLS),
        "tags": words.tolist(),
        "date": pd.date_range("2020-01-01", periods=_N_CELLS),
        "image": [_picture(rng) for _ in range(_N_CELLS)],
    }


def _picture(rng: np.random.Generator) -> bytes:
    file = io.BytesIO()
    Image.fromarray(rng.integers(256, size=(32, 32), dtype=np.uint8)).save(file, "PNG")
    return file.getvalue()


def _encodes(offer: Encoder) -> None:
    """An encoder does not say which type it is for, so it must take one of them."""
    errors = []
    for type_name, cells in _columns().items():
        table = pd.DataFrame({"x": cells})
        types = {"x": {"type": type_name, "encoder": offer.build()}}
        cases = Cases.from_wide(table, {"v": ["x"]}, types=types)
        try:
            encoder = ViewEncoder.fit(cases, "v", slice(40))
        except Exception as error:
            errors.append(f"as {type_name}: {error}")
            continue
        stored_and_alone = _reloaded(encoder, offer).transform(table[::-2])
        _require(
            np.allclose(stored_and_alone, encoder.transform(table)[::-2], atol=1e-4),
            "a value is encoded differently once stored, or in other company",
        )
        return
    raise AssertionError("; ".join(errors))


def _cells_for(cutter: Cutter) -> list[object]:
    """Cells to cut: the cutter's own examples, or else some of its first type."""
    type_name = cutter.types[0]
    cells: Iterable[object]
    if cutter.examples:
        cells = cutter.examples
    elif type_name == "text":
        pairs = pairwise(_columns()["text"])
        cells = [f"Über 😀 {a}. Then {b}!\n\n {a}\nand {b} 管道。" for a, b in pairs]
    else:
        cells = _columns().get(type_name, [type_named(type_name).example])
    return list(islice(cycle(cells), _N_CELLS))


def _cuts(offer: Cutter) -> None:
    cells = np.fromiter(_cells_for(offer), object)
    cutter = offer.fit(cells)
    n_axes, is_odd = divmod(len(offer.place), 2)
    _require(n_axes and not is_odd, "place must name lower, then upper bounds")
    for cell in cells:
        cutter.check(cell)
        first = [place for place, _ in cutter.cut(cell)]
        second = [place for place, _ in cutter.cut(cell)]
        _require(first, "a filled cell has no piece")
        _require(np.array_equal(first, second), "two cuts of one cell differ")

        places = np.array(first)
        _require(
            places.shape[1:] == (len(offer.place),) and places.dtype.kind in "iu",
            f"a place must be the whole numbers {', '.join(offer.place)}",
        )
        _require(
            (places >= 0).all() and (places[:, :n_axes] < places[:, n_axes:]).all(),
            "each upper bound must lie above its lower one, and that at 0 or above",
        )
        if isinstance(cell, str) and offer.place == ("start", "end"):
            _require(places.max() <= len(cell), "a piece ends after its text")


def _serves(offer: Cutter) -> None:
    column: dict[str, object] = {"type": offer.types[0], "pieces": offer}
    if column["type"] == "image":  # the default encoder would need a download
        column["encoder"] = _Brightness()
    table = pd.DataFrame({"x": pd.Series([*_cells_for(offer), None], dtype=object), "z": 1.0})
    cases = Cases.from_wide(table, {"v": ["x", "z"]}, types={"x": column})
    model = JointMOL("sparse-linear", random_state=0).fit(cases, np.arange(len(table)) % 2)
    loaded = _reloaded(model, Encoder("brightness", _Brightness))
    with collected_warnings():  # the one empty cell is doubted
        before, after = (each.assess(cases).pieces for each in (model, loaded))
    _require(after.equals(before), "its pieces differ")


class _Brightness(TransformerMixin, BaseEstimator):
    """Encodes a picture as its mean level."""

    def fit(self, pictures: np.ndarray, y: object = None) -> _Brightness:
        return self

    def transform(self, pictures: np.ndarray) -> np.ndarray:
        levels = [np.asarray(open_picture(cell)).mean() if cell else np.nan for cell in pictures]
        return np.array([[level] for level in levels])


# Losses and criteria


def _has_valid_costs(loss: Loss) -> None:
    for n_grades in (2, 5):
        step_up = np.diff(loss.matrix(np.ones(n_grades)), axis=1)
        is_below_truth = np.tri(n_grades, n_grades - 1, k=-1, dtype=bool)
        step_away = np.where(is_below_truth, -step_up, step_up)
        _require((step_away >= 0).all(), "a grade further from the truth must not cost less")
        grades = list(range(n_grades))
        _require(
            loss(grades, grades[::-1], scale=grades) > loss(grades, grades, scale=grades),
            "wrong grades must score worse than right ones",
        )


def _drives_training(loss: Loss) -> None:
    cases, y = _first(150)
    for model in (JointMOL("kernel", loss=loss), CoordinateDescentMOL(loss=loss)):
        score = model.set_params(random_state=0).fit(cases, y).score(cases, y)
        _require(np.isfinite(score), "the loss of a fitted model is not finite")


def _scores_candidates(criterion: Criterion) -> None:
    graded, y = _first(100)
    pool = _data().cases[100:]
    model = DecidingModel(JointMOL("kernel", random_state=0), [Costs(under=2)]).fit(graded, y)
    for query in ("case", "finding"):
        pick = partial(
            suggest,
            model,
            pool,
            5,
            graded=graded,
            criteria=[criterion],
            query=query,
            random_state=0,
        )
        first, second = pick(), pick()
        _require(len(first) == 5 and first.equals(second), "two runs pick differently")
