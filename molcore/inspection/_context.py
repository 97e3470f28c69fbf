"""What its context does to a finding's grade, found by taking away one fact at a time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from molcore._data.cases import Cases, require_cases
from molcore._data.splits import group_codes, sample
from molcore._encoding.aspects import ContextColumn, Measure
from molcore._encoding.context import Context, encode_findings
from molcore._encoding.view import ViewEncoder
from molcore._methods.joint import JointMOL
from molcore._methods.pieces import PieceModel
from molcore._nouns import plural
from molcore._out_of_fold import Assessor
from molcore._privacy import is_common
from molcore.columns import words
from molcore.columns._encoded import Encoded
from molcore.columns._history import History
from molcore.errors import collected_warnings
from molcore.inspection._context_words import Wording, case_noun
from molcore.joint._scorer import ViewModels, input_for

COLUMNS = ["view", "words", "steps", "cases"]
LEAST_STEPS = 0.02
"""A smaller effect on the expected grade is not worth a sentence."""
MARKED = 0.75
"""In standard deviations, how far from the usual a number must lie to count as high or low."""
DESCRIBED_FINDINGS = 10_000
DESCRIBED_CUT_CASES = 150
MOST_TAGS = 60
TRIED_FINDINGS = 20_000
"""For all facts together."""
FEWEST_TRIED, MOST_TRIED = 30, 300
"""For one fact."""

Scoring = Callable[[Encoded, np.ndarray], np.ndarray]
"""Gives the logits of some findings, from their features and their rows among all."""


class ContextAttribution(NamedTuple):
    """A fact about a finding's context, and by how many steps it raises the expected grade."""

    words: str
    steps: float


class ContextEffect(NamedTuple):
    """The mean of those steps over the findings of which the fact is true, in so many cases."""

    view: str
    words: str
    steps: float
    cases: int
    measure: Measure

    @property
    def strength(self) -> float:
        return float(abs(self.steps) * np.sqrt(self.cases))


def context_attributions(
    model: Assessor, case: Cases, view: str, row: int
) -> list[ContextAttribution]:
    """For the finding at `row` of one case's view, the facts of its context that move its grade.

    Each is set against a usual context. The strongest comes first, and a model without context has
    none. A finding that is cut also gets the facts of its most severe piece.
    """
    joint = _with_context(model)
    if joint is None:
        return []
    found = []
    with collected_warnings():
        for findings in _findings_of(joint, case, "this"):
            if findings.view == view:
                found += findings.attributions(row)
    return sorted(found, key=lambda each: -abs(each.steps))


def context_effects(model: Assessor, cases: Cases) -> pd.DataFrame:
    """The facts of context that move the grades of findings most, in words.

    Parameters
    ----------
    model : any fitted estimator on `Cases`
    cases : Cases
        The effects are averaged over a sample of these.

    Returns
    -------
    A row for each fact, the strongest first; none for a model without context. `steps` is how far
    it raises the expected grade of the findings of `view` of which it is true, and `cases` counts
    their cases in the sample. A fact of under 10 cases or 3 groups is left out.
    """
    require_cases(cases)
    joint = _with_context(model)
    effects = []
    if joint is not None and len(cases):
        n_cases = len(cases) * DESCRIBED_FINDINGS // max(cases.counts().sum(), 1)
        if joint.pieces_ is not None:
            n_cases = min(n_cases, DESCRIBED_CUT_CASES)
        cases = cases[sample(len(cases), max(n_cases, FEWEST_TRIED), np.random.default_rng(0))]
        with collected_warnings():
            effects = strongest_effects(_findings_of(joint, cases, "its"), cases)
    return pd.DataFrame(effects, columns=ContextEffect._fields)[COLUMNS]


def strongest_effects(all_findings: Iterable[InContext], cases: Cases) -> list[ContextEffect]:
    """The effects on these findings of `cases` that may be shown, the strongest first."""
    groups = group_codes(cases.groups, len(cases))
    effects = [effect for findings in all_findings for effect in findings.effects(groups)]
    return sorted(effects, key=lambda effect: -effect.strength)


class _Fact(NamedTuple):
    """The columns of context that one clause describes: the first, and the places of all."""

    column: ContextColumn
    places: list[int]


def _with_words_in_their_categories(facts: list[_Fact]) -> list[_Fact]:
    """A category is encoded by the words of its name too. They are no facts of their own."""
    categories: dict[tuple[str, Hashable], list[tuple[_Fact, list[str]]]] = {}
    kept = []
    for fact in facts:
        source = fact.column.source
        if source is None or fact.column.measure is not Measure.TAG:
            kept.append(fact)
            continue
        of_column = categories.setdefault((fact.column.view, source.column), [])
        if source.unit == "word" and of_column:
            for category, in_name in of_column:
                if source.value in in_name:
                    category.places.extend(fact.places)
            continue
        if source.unit == "category":
            of_column.append((fact, words(source.value.replace("_", " "))))
        kept.append(fact)
    return kept


@dataclass(frozen=True, eq=False)
class InContext:
    """One view's findings, or their pieces, as a model with context sees them.

    Attributes
    ----------
    added : what the last columns of each part of `X` stand for.
    spread : the standard deviation of the numbers among them.
    case, finding : for each row of `X`, the position of its case and the row of its finding.
    """

    view: str
    X: Encoded
    added: list[ContextColumn]
    spread: float
    scoring: Scoring
    wording: Wording
    case: np.ndarray
    finding: np.ndarray

    def attributions(self, finding: int) -> list[ContextAttribution]:
        """Those of one finding, or of its most severe piece."""
        rows = np.flatnonzero(self.finding == finding)
        row = rows[[np.argmax(self._severity(self.X[rows], rows))]]
        found = []
        for fact in self._facts:
            (amount,) = self._amounts(fact)[row]
            steps = self._steps(fact, row)[0] if abs(amount) > 0 else 0.0
            if abs(steps) >= LEAST_STEPS:
                clause = self.wording.clause(fact.column, is_high=bool(amount > 0))
                found.append(ContextAttribution(clause, float(steps)))
        return found

    def effects(self, groups: np.ndarray) -> Iterator[ContextEffect]:
        """The effect of each fact that is true in enough cases. `groups` has a code for each."""
        rng = np.random.default_rng(0)
        holding = list(self._holding())
        n_tried = int(np.clip(TRIED_FINDINGS // max(len(holding), 1), FEWEST_TRIED, MOST_TRIED))
        for fact, is_high, rows in holding:
            steps = float(self._steps(fact, rows[sample(len(rows), n_tried, rng)]).mean())
            cases = np.unique(self.case[rows])
            if abs(steps) >= LEAST_STEPS and is_common(cases, groups):
                clause = self.wording.clause(fact.column, is_high)
                yield ContextEffect(self.view, clause, steps, len(cases), fact.column.measure)

    def _holding(self) -> Iterator[tuple[_Fact, bool, np.ndarray]]:
        """The rows where each fact is high, and where it is low. Rare tags are left out."""
        tags = []
        for fact in self._facts:
            amounts = self._amounts(fact)
            if fact.column.measure is Measure.TAG:
                tags.append((fact, True, np.flatnonzero(amounts)))
                continue
            for is_high, is_true in ((True, amounts >= MARKED), (False, amounts <= -MARKED)):
                if is_true.any():
                    yield fact, is_high, np.flatnonzero(is_true)
        tags.sort(key=lambda tag: -len(tag[2]))
        yield from (tag for tag in tags[:MOST_TAGS] if len(tag[2]))

    @cached_property
    def _facts(self) -> list[_Fact]:
        """A fact for each tag, and one for each other measure of each of the user's columns."""
        facts: dict[tuple[object, ...], _Fact] = {}
        for part, width in self.X.widths.items():
            columns = [column for column in self.added if column.part == part]
            for place, column in enumerate(columns, start=width - len(columns)):
                source = column.source
                origin = place if part == "indicators" else source and (source.column, source.unit)
                key = (part, column.measure, column.view, origin)
                facts.setdefault(key, _Fact(column, [])).places.append(place)
        return _with_words_in_their_categories(list(facts.values()))

    def _amounts(self, fact: _Fact) -> np.ndarray:
        """How far each row lies above a usual context. A fact that has no order is 0 or 1."""
        if fact.column.part == "indicators":
            tag = self._indicators_by_column[:, fact.places[:1]]
            return np.asarray(tag.toarray()[:, 0] > 0, float)
        values = np.nan_to_num(getattr(self.X, fact.column.part)[:, fact.places])
        if self.wording.has_order(fact.column):
            return np.asarray(values.mean(axis=1) / self.spread)
        return np.asarray(values.any(axis=1), float)

    @cached_property
    def _indicators_by_column(self) -> sparse.csc_array:
        return sparse.csc_array(self.X.indicators)

    def _steps(self, fact: _Fact, rows: np.ndarray) -> np.ndarray:
        """By how much the expected grade of each of these rows falls without the fact."""
        X = self.X[rows]
        if fact.column.part == "indicators":
            indicators = X.indicators.copy()
            indicators.data[np.isin(indicators.indices, fact.places)] = 0
            indicators.eliminate_zeros()
            without = replace(X, indicators=indicators)
        else:
            values = getattr(X, fact.column.part).copy()
            values[:, fact.places] *= 0  # which is the usual value, and an empty cell stays empty
            without = replace(X, **{fact.column.part: values})
        return np.asarray(self._severity(X, rows) - self._severity(without, rows))

    def _severity(self, X: Encoded, rows: np.ndarray) -> np.ndarray:
        return np.asarray(expit(self.scoring(X, rows)).sum(axis=1))


def findings_in_context(
    cases: Cases,
    encoders: Mapping[str, ViewEncoder],
    context: Context,
    models: ViewModels,
    determiner: str,
) -> Iterator[InContext]:
    """The findings of each view that has a context. A case is "this" or "its" case in words."""
    features = encode_findings(cases, encoders, context)
    whole = f"{determiner} {case_noun(cases.ids.name)}"
    grades = {
        column
        for encoder in encoders.values()
        for column, kind in encoder.types.items()
        if isinstance(kind, History) and kind.grades
    }
    for view, of_view in context.by_view.items():
        if view in models and len(features[view]):
            yield InContext(
                view,
                features[view],
                added=of_view.columns(encoders),
                spread=of_view.weight,
                scoring=partial(_logits, models[view]),
                wording=Wording(view, plural(view), whole, cases.plain_names, grades),
                case=cases.case_index(view),
                finding=np.arange(len(features[view])),
            )


def _with_context(model: Assessor) -> JointMOL | None:
    """The model within any decisions, if it has a context."""
    estimator = getattr(model, "estimator_", model)
    return estimator if isinstance(estimator, JointMOL) and estimator.context_ else None


def _findings_of(model: JointMOL, cases: Cases, determiner: str) -> Iterator[InContext]:
    context = cast(Context, model.context_)
    whole = findings_in_context(cases, model.encoders_, context, model.models_, determiner)
    if model.pieces_ is None:
        yield from whole
        return
    n_thresholds = len(model.classes_) - 1
    shaped = {view: np.empty((len(cases.case_index(view)), n_thresholds)) for view in cases.views}
    by_pieces = model.pieces_.pooled(model.pieces_.score(cases), whole=shaped)
    for findings in whole:
        if findings.view in by_pieces:
            held = by_pieces[findings.view]
            scoring = partial(_with_pieces, findings.scoring, model.pieces_, held)
            findings = replace(findings, scoring=scoring)
        yield findings
    yield from _pieces_in_context(model.pieces_, cases, determiner)


def _pieces_in_context(model: PieceModel, cases: Cases, determiner: str) -> Iterator[InContext]:
    for key, pieces in model.cutting(cases).by_view.items():
        cut = model.cutting.cuts[key]
        of_pieces = model.contexts[key].by_view.get(key)
        if of_pieces is not None and len(pieces.case):
            yield InContext(
                cut.view,
                model.encode(key, pieces),
                added=of_pieces.columns(model.encoders),
                spread=of_pieces.weight,
                scoring=partial(_logits, model.models[key]),
                wording=Wording(key, cut.cutter.name, f"{determiner} {cut.column}"),
                case=pieces.case,
                finding=np.asarray(pieces.parent),
            )


def _logits(model: object, X: Encoded, rows: np.ndarray) -> np.ndarray:
    return np.asarray(model.logits(input_for(model, X)))  # type: ignore[attr-defined]


def _with_pieces(
    of_whole: Scoring, pieces: PieceModel, by_pieces: np.ndarray, X: Encoded, rows: np.ndarray
) -> np.ndarray:
    """The logits of findings that are cut, whose pieces stay as they are."""
    return pieces.combined({"view": of_whole(X, rows)}, {"view": by_pieces[rows]})["view"]
