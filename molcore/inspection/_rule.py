"""A quick test of the rule that a finding's grade does not depend on its case's other findings.

A sparse linear score and small trees are fitted with and without context, and the better of each
pair meet on held-out groups. Context can help such quick models even where the rule holds: the
count of findings makes up for a wrong dependence, and differences from the others bend a finding's
own numbers. So it must also beat other dependences, a placebo that puts findings among
strangers, and a linear score whose penalties are tuned.
"""

from __future__ import annotations

import logging
from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from molcore._data.cases import Cases, require_cases
from molcore._data.findings import gather
from molcore._data.knowledge import Units, gather_knowledge
from molcore._data.scale import Scale, in_order, resolve_scale
from molcore._data.splits import Folds, group_folds, sample
from molcore._encoding.aspects import Measure
from molcore._encoding.context import Context, Features, encode_findings, shared_columns
from molcore._encoding.view import ViewEncoder
from molcore._monitoring.measures import Fitted
from molcore._threads import one_blas_thread
from molcore.errors import collected_warnings
from molcore.inspection._context import (
    ContextEffect,
    findings_in_context,
    strongest_effects,
)
from molcore.joint._candidates import Recipe
from molcore.joint._problem import Problem, with_relative_weights
from molcore.joint._scorer import ViewModels
from molcore.joint._sparse import TunedRidge
from molcore.joint._trees import Booster, TreeScorer

LOGITS = 20_000
FEWEST_SAMPLED = 300
"""The test takes a sample of so many findings times thresholds, but of at least so many cases."""
FEWEST_CASES = 60
N_FOLDS = 5
EXAMPLE_FINDINGS = 3_000

DEPENDENCE = 2.5
OTHER_DEPENDENCES = (1.0, 10.0)

LEAST_GAIN = 0.05
"""The share of the ranked probability score that context must save to be worth its price."""
LARGE_GAIN = 0.2
"""So much is no accident of a few groups, so it need only be beyond chance among the cases."""
CONFIDENCE = 0.99
GROUPS_TO_GIVE_UP = 30
FOLDS_TO_GIVE_UP = 2
"""A context that does harm on so many folds is given up, however few their groups are."""


class _UntunedRidge(TunedRidge):
    """Keeps its first penalties, as tuning them would take longer than the rest of the test."""

    def _update_penalties(self, designed: Problem) -> None:
        pass


SMALL_TREES: Recipe = partial(Booster, TreeScorer(learning_rate=0.4, max_rounds=30))
LEARNERS: tuple[Recipe, ...] = (_UntunedRidge, SMALL_TREES)


class ContextGain(NamedTuple):
    """What context gains on held-out groups.

    Attributes
    ----------
    gain : the share of the ranked probability score that it saves. It is negative for a loss.
    is_clear : whether that is 5% or more, and beyond chance.
    example : if so, a clause on what the context does, if one may be shown.
    """

    gain: float
    is_clear: bool
    example: str | None = None


def context_gain(
    cases: Cases,
    y: ArrayLike | None = None,
    *,
    scale: Scale | None = None,
    at_least: ArrayLike | None = None,
    at_most: ArrayLike | None = None,
    without: Collection[Hashable] = (),
    model: Fitted | None = None,
    random_state: int | None = 0,
) -> ContextGain | None:
    """Test quickly whether findings would be graded better in the light of their case's others.

    Parameters
    ----------
    cases, y, scale, at_least, at_most : as for `JointMOL` and its `fit`.
    without : columns to leave out of the context, as those with a declared direction are.
    model : a model of these cases, if there is one. It lends its encoders, which saves time.

    Returns
    -------
    The `gain`, whether it `is_clear`, and an `example` in words. It is None if there is nothing to
    test: no graded case has two findings, or the cases or their groups are too few.
    """
    require_cases(cases)
    given = [y, at_least, at_most, *(cases.finding_grades(view) for view in cases.views)]
    grades = resolve_scale(scale, *(each for each in given if each is not None))
    rng = np.random.default_rng(random_state)
    with collected_warnings(), one_blas_thread(), _without_progress():
        units = gather_knowledge(cases, grades, y, None, at_least, at_most).split
        graded = np.unique(units.positions(cases))
        sizes = cases.counts().sum(axis=1)[graded]
        if len(graded) < FEWEST_CASES or sizes.max() < 2:
            return None
        n_cases = max(int(LOGITS / sizes.mean() / (len(grades) - 1)), FEWEST_SAMPLED)
        chosen = graded[sample(len(graded), n_cases, rng)]
        some = cases[chosen]
        if model is None:
            encoders = {view: ViewEncoder.fit(some, view) for view in cases.views}
        else:
            encoders = dict(model.encoders_)
        return _Trial(some, _units_of(chosen, units, cases), encoders, without, rng).run()


@contextmanager
def _without_progress() -> Iterator[None]:
    """The scorers tell of each fit, which here would be a dozen lines for one short step."""
    logger = logging.getLogger("molcore.joint")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)


def _units_of(chosen: np.ndarray, units: Units, cases: Cases) -> Units:
    """The units of the cases at these positions, as units of `cases[chosen]`."""
    units = units.take(np.flatnonzero(np.isin(units.positions(cases), chosen)))
    rows = {
        view: np.searchsorted(gather(cases.case_index(view), chosen)[0], among_all)
        for view, among_all in units.rows.items()
    }
    return with_relative_weights(replace(units, rows=rows))


class _Contestant:
    """One learner on one problem, with the held-out errors of the folds that it has had.

    Attributes
    ----------
    errors : each unit's ranked probability score; NaN until its fold is done.
    models : those of the latest fold.
    """

    def __init__(self, learner: Recipe, problem: Problem, folds: Folds) -> None:
        self.learner = learner
        self.errors = np.full(len(problem), np.nan)
        self.models: ViewModels = {}
        self._problem = problem
        self._waiting = list(folds)
        first_train, _ = folds[0]
        self._candidate = learner(problem.take(first_train), np.random.default_rng(0))

    def do_next_fold(self) -> None:
        train_units, test_units = self._waiting.pop(0)
        test = self._problem.take(test_units)
        self.models, logits = self._candidate.attempt(self._problem.take(train_units), test)
        above = test.pool({view: in_order(z) for view, z in logits.items()}).above
        squares = test.sides.above * (1 - above) ** 2 + test.sides.below * above**2
        self.errors[test_units] = squares.sum(axis=1)


def _best(contestants: list[_Contestant]) -> _Contestant:
    return min(contestants, key=lambda contestant: np.nansum(contestant.errors))


class _Comparison:
    """How much of a rival's error a contestant saves. `group` has a code for each unit."""

    def __init__(self, contestant: _Contestant, rival: _Contestant, group: np.ndarray) -> None:
        tested = ~np.isnan(contestant.errors + rival.errors)
        _, self._group = np.unique(group[tested], return_inverse=True)
        self._of_rival = rival.errors[tested]
        self._saved = self._of_rival - contestant.errors[tested]
        self.gain = float(self._saved.sum() / (self._of_rival.sum() or 1))

    @property
    def is_hopeless(self) -> bool:
        """Whether more folds would hardly bring the gain up to LEAST_GAIN."""
        shortfall = np.bincount(self._group, LEAST_GAIN * self._of_rival - self._saved)
        return len(shortfall) >= GROUPS_TO_GIVE_UP and _is_positive(shortfall, confidence=0.9)

    @property
    def is_settled(self) -> bool:
        """Whether more folds would hardly bring the gain down to LEAST_GAIN."""
        return _is_positive(self._saved - LEAST_GAIN * self._of_rival)

    @property
    def is_clear(self) -> bool:
        if self.gain >= LARGE_GAIN and _is_positive(self._saved):
            return True
        return self.gain >= LEAST_GAIN and _is_positive(np.bincount(self._group, self._saved))


def _is_positive(values: np.ndarray, confidence: float = CONFIDENCE) -> bool:
    """Whether their mean is above 0, by a one-sided t-test."""
    if len(values) < 2:
        return False
    standard_error = values.std(ddof=1) / np.sqrt(len(values))
    return bool(values.mean() > stdtrit(len(values) - 1, confidence) * standard_error)


class _Trial:
    """The test, on cases that are few enough."""

    def __init__(
        self,
        cases: Cases,
        units: Units,
        encoders: Mapping[str, ViewEncoder],
        without: Collection[Hashable],
        rng: np.random.Generator,
    ) -> None:
        self._cases = cases
        self._units = units
        self._encoders = encoders
        self._rng = rng
        self._owners = {view: cases.case_index(view) for view in cases.views}
        self._alone = encode_findings(cases, encoders, context=None)
        # Which finding is blamed does not matter here, so each is told of all the others.
        self._context = Context.fit(
            self._alone,
            self._owners,
            self._encoders,
            fit_scores=dict,
            shared=shared_columns(cases),
            without=without,
        )

    def run(self) -> ContextGain | None:
        group = self._units.group
        folds = group_folds(group, N_FOLDS, self._rng, self._units.in_time)
        if not folds or not self._context.by_view:
            return None
        with_context = self._problem(self._context.extended(self._alone, self._owners))
        without = self._problem(self._alone)
        told = [_Contestant(learner, with_context, folds) for learner in LEARNERS]
        plain = [_Contestant(learner, without, folds) for learner in LEARNERS]
        for n_done, _ in enumerate(folds, start=1):
            for contestant in told + plain:
                contestant.do_next_fold()
            found = _Comparison(_best(told), _best(plain), group)
            if found.is_hopeless or (n_done >= FOLDS_TO_GIVE_UP and found.gain < 0):
                break
        if not found.is_clear:
            return ContextGain(found.gain, is_clear=False)

        winner = _best(told)
        gain = found.gain
        for learner, problem in self._rivals(without, _best(plain).learner, winner.learner):
            rival = _Contestant(learner, problem, folds)
            for _ in folds:
                rival.do_next_fold()
                found = _Comparison(winner, rival, group)
                if found.is_settled:
                    break
            else:  # only a gain over all folds can be set beside the first
                gain = min(gain, found.gain)
            if gain < LEAST_GAIN:
                return ContextGain(gain, is_clear=False)
        return ContextGain(gain, is_clear=True, example=self._example(winner.models))

    def _rivals(
        self, without: Problem, best_without: Recipe, best_with: Recipe
    ) -> Iterator[tuple[Recipe, Problem]]:
        """The other ways to gain what context has gained, which keep to the rule."""
        for dependence in OTHER_DEPENDENCES:
            yield best_without, without.with_dependence(dependence)
        yield best_with, self._problem(self._among_strangers())
        yield TunedRidge, without

    def _problem(self, features: Features) -> Problem:
        rows = self._units.rows
        of_units = {view: X[rows[view]] for view, X in features.items() if len(rows[view])}
        return Problem(of_units, self._units).with_dependence(DEPENDENCE)

    def _among_strangers(self) -> Features:
        """The findings, each with the context that it has once all are dealt out at random."""
        places = {view: self._rng.permutation(len(X)) for view, X in self._alone.items()}
        dealt = {view: X[np.argsort(places[view])] for view, X in self._alone.items()}
        extended = self._context.extended(dealt, self._owners)
        return {view: X[places[view]] for view, X in extended.items()}

    def _example(self, models: ViewModels) -> str | None:
        n_cases = len(self._cases) * EXAMPLE_FINDINGS // self._cases.counts().sum()
        some = self._cases[sample(len(self._cases), max(n_cases, FEWEST_CASES), self._rng)]
        findings = findings_in_context(some, self._encoders, self._context, models, "its")
        effects = strongest_effects(findings, some)
        if not effects:
            return None
        effect = next(filter(_is_telling, effects), effects[0])
        way = "higher" if effect.steps > 0 else "lower"
        of_view = f" of the view {effect.view!r}" if len(some.views) > 1 else ""
        return f"a finding{of_view} is graded {way} when {effect.words}"


def _is_telling(effect: ContextEffect) -> bool:
    """Whether it names a column, and could not be so under the rule.

    A finding that seems worse beside a severe one may only be taking that one's blame.
    """
    is_milder_beside = effect.measure in (Measure.TAG, Measure.LEVEL) and effect.steps < 0
    return effect.measure is Measure.DIFFERENCE or is_milder_beside
