"""How good a model is on cases that it has not seen, and warnings of where it is weak."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from molcore._assessment import Assessment
from molcore._data.cases import Cases
from molcore._data.knowledge import finding_ranks
from molcore._data.scale import UNKNOWN, ranked_probability_scores
from molcore._data.splits import sample
from molcore._evaluation import breakdowns, severe
from molcore._evaluation.drivers import driver_agreement
from molcore._evaluation.misses import worst_misses
from molcore._evaluation.scores import ScoredCases, all_scores
from molcore._evaluation.severe import budget
from molcore._evaluation.totals import against_records, calibration_doubt
from molcore._evaluation.weak_spots import weak_spots
from molcore._evaluation.wrong_grades import wrong_grades
from molcore._monitoring.measures import Fitted
from molcore._monitoring.unusual import unusual_among
from molcore._out_of_fold import Assessor
from molcore._statistics import Estimate
from molcore.decisions._base import decision_scores, unlike_training
from molcore.errors import Notice, collected_warnings, listed, shareable
from molcore.inspection._calibration import calibration
from molcore.inspection._context import context_effects
from molcore.inspection._effects import COLUMNS, MOST_FEATURES, feature_effects
from molcore.inspection._values import columns_of
from molcore.metrics import Loss, confusion_of_ranks

TRAINING_CASES = 20_000
SEARCHED_FEATURES = 60
CONTEXT_FACTS = 12


@dataclass(frozen=True)
class Evaluation:
    """Every figure about a model on graded cases.

    Attributes
    ----------
    details : the report's tables, as JSON values. They hold nothing of a single case.
    records : further tables, which do. They take the place of those of the same name.
    effects : the table of `feature_effects`.
    calibration : what `expected_totals` needs to know of the model.
    tested : the cases, beside what the model says of them.
    """

    metrics: dict[str, float]
    details: dict[str, Any]
    records: dict[str, Any]
    effects: pd.DataFrame
    calibration: dict[str, Any]
    warnings: list[Notice]
    tested: ScoredCases

    def shown(self, records: bool) -> dict[str, Any]:
        """The tables and warnings for a report, with or without what they say of single cases."""
        warnings = self.warnings if records else shareable(self.warnings)
        return self.details | (self.records if records else {}) | {"warnings": warnings}

    def summary(self) -> dict[str, Any]:
        """What commands and flows return."""
        keys = (
            "promises",
            "weak_spots",
            "weak_spot_search",
            "totals",
            "drivers",
            "wrong_grades",
            "context_advice",
        )
        tables = {key: self.details[key] for key in keys}
        if self.details["budget"]:
            tables["budget"] = self.details["budget"]
        return {"metrics": self.metrics, **tables, "warnings": self.warnings}


class Model(Assessor, Fitted, Protocol):
    """A fitted model that assesses cases, and has an encoder for each view."""


def evaluate(
    model: Model,
    test: tuple[Cases, np.ndarray],
    train: tuple[Cases, np.ndarray] | None,
    *,
    rivals: Mapping[str, Assessment],
    by: Mapping[str, Sequence[pd.Series]],
    loss: Loss,
    seed: int,
    habits: pd.DataFrame | None = None,
) -> Evaluation:
    """Score a model on the `test` cases, whose ranks are given with them.

    Parameters
    ----------
    train : the cases that the model learned from, if they are at hand, with their ranks.
    rivals : other models' assessments of the test cases, by name.
    by : for each table of scores by value, its columns as `by_values` takes them.
    habits : for a forecast, what `budget` needs of the test cases.
    """
    cases, truth = test
    rng = np.random.default_rng(seed)
    with collected_warnings() as among:
        result = model.assess(cases)
    tested = ScoredCases.of(model, result, truth)
    unusual = unlike_training(model, result)
    doubt = {}
    with collected_warnings():
        trained = _scored_sample(tested, *train, rng) if train else None
        effects = _effects(trained or tested, seed)
        search = weak_spots(trained, tested, _strongest(cases, effects))
        if trained:
            if unusual is None:
                unusual = unusual_among(cases, model, trained.result.subject, rng)
            doubt = calibration_doubt(trained, tested) | {"severe_rank": tested.severe_rank}
    baselines = {"median": _ignoring_findings(trained.truth, result)} if trained else {}

    def tables_by_value(records: bool) -> dict[str, list[dict[str, Any]]]:
        return {name: breakdowns.by_values(tested, by[name], records=records) for name in by}

    group_name, worst_group = breakdowns.worst_group(tested)
    confusion = confusion_of_ranks(truth, result.ranks, len(result.scale))
    details = {
        "cases": len(truth),
        "confusion": confusion.tolist(),
        "seldom_given": _seldom_given(confusion),
        "calibration": calibration(result.proba, truth),
        "totals": against_records(tested),
        "errors": _beside_rivals(tested, {**baselines, **rivals}),
        "severe": severe.catching(tested, rivals),
        "budget": None if habits is None else budget(tested, habits),
        "weak_spot_search": search.outline(),
        "weak_spots": search.spots,
        "promises": severe.kept_promises(tested, bool(search.spots)),
        "by": tables_by_value(records=False),
        "by_views": breakdowns.by_views(tested),
        "unusual": None if unusual is None else breakdowns.unusual_apart(tested, unusual),
        "worst_group": worst_group,
        "views": _views(result),
        "drivers": driver_agreement(result, trained.result if trained else None),
        "wrong_grades": wrong_grades(model, len(result.scale)),
        "context": _context(trained or tested),
        "context_advice": None,
    }
    records = {
        "by": tables_by_value(records=True),
        "worst_group_name": group_name,
        "worst": worst_misses(tested),
    }
    warnings = notices(tested, details, group_name)
    prefix = "Among the test cases: "
    warnings += [Notice(prefix + w, w.code, prefix + w.shareable) for w in among]
    metrics = _metrics(tested, details, loss)
    return Evaluation(metrics, details, records, effects, doubt, warnings, tested)


def _scored_sample(
    tested: ScoredCases, cases: Cases, truth: np.ndarray, rng: np.random.Generator
) -> ScoredCases | None:
    """Some of the training cases, scored by the same model and with the same idea of severe."""
    rows = sample(len(cases), TRAINING_CASES, rng)
    if not len(rows):
        return None
    return replace(tested, result=tested.model.assess(cases[rows]), truth=truth[rows])


def _effects(scored: ScoredCases, seed: int) -> pd.DataFrame:
    cases = scored.result.subject
    grade = scored.result.scale.tolist()[scored.severe_rank]
    if len(columns_of(cases)) > MOST_FEATURES:
        return pd.DataFrame(columns=COLUMNS)
    return feature_effects(scored.model, scored.result, grade, random_state=seed)


def _strongest(cases: Cases, effects: pd.DataFrame) -> list[Hashable]:
    """The features to search for weak spots. Where no effect is measured, they are the first."""
    strongest = set(effects["feature"].unique()[:SEARCHED_FEATURES])
    columns = [column for column in columns_of(cases) if str(column) in strongest]
    return columns or columns_of(cases)[:SEARCHED_FEATURES]


def _context(scored: ScoredCases) -> list[dict[str, Any]]:
    """The facts of context that move the grades of findings most; none if the model has none."""
    effects = context_effects(scored.model, scored.result.subject)
    return list(effects.head(CONTEXT_FACTS).to_dict("records"))


def _ignoring_findings(training_ranks: np.ndarray, result: Assessment) -> Assessment:
    """What a model would say that knows only how common each grade is."""
    n = len(result.ranks)
    ranks = np.sort(training_ranks)
    shares = np.bincount(ranks, minlength=len(result.scale)) / len(ranks)
    median = np.full(n, ranks[(len(ranks) - 1) // 2])
    return Assessment(result.subject, result.scale, median, np.tile(shares, (n, 1)), {})


def _metrics(test: ScoredCases, details: dict[str, Any], loss: Loss) -> dict[str, float]:
    metrics = all_scores(test.result, test.truth, loss)
    metrics |= decision_scores(test.model, test.result, test.truth)
    for name, errors in details["errors"].items():
        if name != "model":
            metrics |= {f"{name}_{score}": error["mean"] for score, error in errors.items()}
    graded = [view for view in details["views"] if view["graded"]]
    if graded:
        weights = [view["graded"] for view in graded]
        metrics["finding_mae"] = float(
            np.average([view["mae"] for view in graded], weights=weights)
        )
    if drivers := details["drivers"]:
        metrics["driver_agreement"] = drivers["agreement"]
        metrics["driver_doubt_share"] = drivers["in_doubt"] / drivers["cases"]
    if details["unusual"]:
        metrics["unusual_share"] = details["unusual"]["cases"] / len(test.truth)
    return metrics


def _beside_rivals(test: ScoredCases, rivals: Mapping[str, Assessment]) -> dict[str, Any]:
    """Each model's MAE and RPS. `lead` bounds how much lower ours is; None with only one group."""
    losses = {
        name: {
            "mae": np.abs(result.ranks - test.truth),
            "rps": ranked_probability_scores(result.proba, test.truth),
        }
        for name, result in {"model": test.result, **rivals}.items()
    }

    def summary(values: np.ndarray, ours: np.ndarray) -> dict[str, Any]:
        error = Estimate.of_cases(values, test.groups)
        lead = Estimate.of_cases(values - ours, test.groups)
        bounded = np.isfinite(error.error)
        return {
            "mean": error.mean,
            "interval": error.loss_interval if bounded else None,
            "lead": lead.interval if bounded else None,
        }

    return {
        name: {score: summary(values, losses["model"][score]) for score, values in scores.items()}
        for name, scores in losses.items()
    }


def _views(result: Assessment) -> list[dict[str, Any]]:
    """How often each view decides, and the error on those of its findings that have a grade."""
    if not result.by_view:
        return []
    cases = result.subject
    views = []
    for view, known in finding_ranks(cases, result.scale).items():
        errors = np.abs(result.by_view[view].ranks - known)[known != UNKNOWN]
        is_decided_here = result.drivers[0] == view
        marks = result.driver_in_doubt
        views.append(
            {
                "name": view,
                "present": len(np.unique(cases.case_index(view))),
                "decides": int(is_decided_here.sum()),
                "in_doubt": None if marks is None else int(marks[is_decided_here].sum()),
                "graded": len(errors),
                "mae": float(errors.mean()) if len(errors) else None,
            }
        )
    return views


RARELY = 0.02
FEWEST_TO_JUDGE = 20
FEWEST_OF_A_GRADE = 10
ALMOST_NEVER = 0.15
"""A grade is almost never given if that happens this many times as often as it is recorded."""
MANY_UNUSUAL = 0.05


def notices(test: ScoredCases, details: dict[str, Any], worst_group: str) -> list[Notice]:
    """Warnings that say where a sound model is weak, the gravest first."""
    return [
        *_broken_promises(details["promises"]),
        *_hidden_grades(test, np.array(details["confusion"])),
        *_uneven(details, worst_group),
        *_idle_views(details["views"]),
    ]


def _broken_promises(promises: list[dict[str, Any]]) -> Iterator[Notice]:
    for promise in promises:
        if promise["verdict"] != "broken" or not promise["binding"] or promise["part"]:
            continue
        allowed = promise["allowed"]
        by_chance = ", as a few groups may by chance" if promise["interval"][0] < allowed else ""
        yield Notice(
            f"The promise of decide.{promise['decision']} did not hold: the share of "
            f"{promise['words']} is {promise['failures'] / promise['among']:.1%}, not at most "
            f"{100 * allowed:g}%. These cases differ from those of training{by_chance}.",
            "promise-broken",
        )


def _seldom_given(confusion: np.ndarray) -> list[int]:
    """The ranks that the records have, and that the model gives to no case or to hardly any."""
    recorded = confusion.sum(axis=1)
    given = confusion.sum(axis=0)
    is_seldom = np.where(recorded >= FEWEST_OF_A_GRADE, given < ALMOST_NEVER * recorded, given == 0)
    return list(np.flatnonzero(is_seldom & (recorded > 0)).tolist())


def _hidden_grades(test: ScoredCases, confusion: np.ndarray) -> Iterator[Notice]:
    recorded = confusion.sum(axis=1)
    given = confusion.sum(axis=0)
    hidden = np.intersect1d(_seldom_given(confusion), np.flatnonzero(recorded >= FEWEST_OF_A_GRADE))
    if not len(hidden):
        return
    grades = test.result.scale
    grave = hidden[hidden > given.argmax()]
    remedy = "`model: {loss: amae}` makes every grade count alike."
    if len(grave) and test.flagging and test.severe_rank <= grave[0]:
        remedy = "Go by the column `flag`, or raise `under` in `decide.costs`."
    elif len(grave):
        grade = grades.tolist()[grave[0]]  # quoted below, as YAML would misread "4: Fatal"
        remedy = (
            f"To catch such cases, add `decide: {{flag: {{at_least: {grade!r}, "
            "miss_rate: 0.1}}`, or make under-grading dearer with `decide.costs`."
        )
    yield Notice(
        f"The model almost never gives the {'grades' if len(hidden) > 1 else 'grade'} "
        f"{listed(grades[hidden].tolist())}: to {given[hidden].sum():,} test cases, where the "
        f"records have {recorded[hidden].sum():,}. {remedy}",
        "grade-rarely-given",
    )


def _uneven(details: dict[str, Any], name: str) -> Iterator[Notice]:
    if group := details["worst_group"]:
        shares = (
            f"holds {group['error_share']:.0%} of the error, with {group['case_share']:.0%} of the "
            "test cases."
        )
        yield Notice(f"The group {name!r} {shares}", "uneven-groups", f"One group {shares}")
    unusual = details["unusual"]
    many = max(MANY_UNUSUAL * details["cases"], FEWEST_OF_A_GRADE)
    if unusual and unusual["cases"] >= many:
        yield Notice(
            f"{unusual['cases']:,} of the {details['cases']:,} test cases are unlike those of "
            f"training, most often in {unusual['features'][0][0]!r}. They hold "
            f"{unusual['error_share']:.0%} of the error. `decide.unusual` marks such cases.",
            "many-unusual",
        )


def _idle_views(views: list[dict[str, Any]]) -> Iterator[Notice]:
    for view in views:
        if view["present"] >= FEWEST_TO_JUDGE and view["decides"] < RARELY * view["present"]:
            yield Notice(
                f"View {view['name']!r} decides only {view['decides']} of the {view['present']:,} "
                "test cases that have it. Little can be learned about such a view, so distrust "
                "its grades.",
                "idle-view",
            )
