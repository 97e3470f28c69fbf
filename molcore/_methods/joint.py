"""The joint learner."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from molcore._assessment import Capabilities
from molcore._data.cases import Cases
from molcore._data.knowledge import Knowledge, Units
from molcore._data.scale import grade_probabilities, in_order
from molcore._data.segments import shares_within_cases
from molcore._data.splits import sample
from molcore._errors import MolError, did_you_mean
from molcore._methods.base import chunks
from molcore._methods.per_finding import FindingScores, PerFindingEstimator
from molcore._methods.piece_model import PieceModel, graded_pieces
from molcore._methods.piece_training import fit_pieces
from molcore._methods.posterior import information_gain, sensitivities
from molcore._storage import stored
from molcore._threads import one_blas_thread
from molcore.columns._encoded import Encoded
from molcore.joint._auto import SCORERS
from molcore.joint._problem import JointProblem, Pooled, log_softplus
from molcore.joint._scorer import (
    DEPENDENCES,
    HELD_OUT_CASES,
    FoldModels,
    Scorer,
    ScorerFit,
    held_out_logits,
    input_for,
    logits_of,
)
from molcore.metrics import Loss

LARGEST_LOGIT = 1e6


@stored("joint", without=("base",))
class JointMOL(PerFindingEstimator):
    """Learns all views at once, from the closed-form distribution of a case's worst grade.

    Parameters
    ----------
    base : {"auto", "kernel", "sparse-linear", "trees"}, Scorer, or dict of one per view
    scale : sequence, optional
        The grades from least to most severe. Text grades need it.
    loss : {"mae", "mse", "amae", "oci"} or Loss
        The prediction is the grade of least expected loss.
    dependence : "auto" or float
        From 1, where the findings of a case are independent, to 100. At high values only the
        worst finding counts.
    random_state : int, optional

    Attributes
    ----------
    classes_ : ndarray of shape (n_grades,)
    dependence_ : float
    scorers_ : dict
        For each view, what was chosen, in words.
    n_iter_ : int
    loss_curve_ : list of n_iter_ + 1 floats
        The log loss per case at each step of the last optimisation.
    stop_reason_ : {"converged", "max_iter"}

    Examples
    --------
    >>> from molcore.datasets import make_synthetic
    >>> data = make_synthetic("H2,5H2,5", random_state=0)
    >>> model = JointMOL(random_state=0).fit(data.cases[:500], data.y[:500])
    >>> model.score(data.cases[500:], data.y[500:]) > -0.2
    True
    """

    pieces_: PieceModel | None = None

    def __init__(
        self,
        base: Any = "auto",
        *,
        scale: Any = None,
        loss: str | Loss = "mae",
        dependence: float | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.base = base
        self.scale = scale
        self.loss = loss
        self.dependence = dependence
        self.random_state = random_state

    @property
    def capabilities(self) -> Capabilities:
        doubtful = all(
            hasattr(model, "variance") for model in getattr(self, "models_", {}).values()
        )
        return replace(super().capabilities, posterior=doubtful)

    def summary(self) -> dict[str, Any]:
        scorers = {f"scorer {view}": words for view, words in self.scorers_.items()}
        pieces = {"pieces": str(self.pieces_)} if self.pieces_ else {}
        return scorers | pieces | {"dependence": self.dependence_} | super().summary()

    def information_gain(self, cases: Cases) -> np.ndarray:
        """For each case, how much its grade would tell the model, in nats."""
        return np.concatenate([information_gain(self, chunk) for _, chunk in chunks(cases)])

    def sensitivities(self, cases: Cases, graded: Cases | None = None) -> np.ndarray | None:
        """How each case's logits move with the weights, once the grades of `graded` are known.

        The result G has shape (n_cases, n_grades - 1, r), and G G' is the posterior covariance of
        the cases' logits, each scaled by the root of its Fisher information. It is None for a
        model that has no weights, such as trees alone.
        """
        return sensitivities(self, cases, graded)

    def _fit(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None:
        self._fit_jointly(cases, knowledge, rng)

    def _fit_jointly(
        self,
        cases: Cases,
        knowledge: Knowledge,
        rng: np.random.Generator,
    ) -> Iterable[FoldModels]:
        """Also returns models without some groups, which are fitted only if they are read."""
        auto = self.dependence == "auto"
        if not auto and (isinstance(self.dependence, str) or not 1 <= self.dependence <= 100):
            raise MolError(f"dependence must be 'auto' or from 1 to 100, not {self.dependence!r}.")
        dependence = self._given.get("dependence", 1.0 if auto else float(self.dependence))
        problem = _problem(knowledge.features, knowledge.split)._at(dependence)
        given = self._per_view(self._given.get("base", self.base))
        bases = {view: base for view, base in given.items() if view in problem.features}
        choose = auto and not self._given and knowledge.split.sizes.max() > 1
        fit = _fit_scorers(bases, problem, rng, choose)
        alike = len(set(map(repr, bases.values()))) == 1
        self._choices |= {"dependence": fit.dependence, "base": fit.again if alike else self.base}
        self.models_, self.dependence_ = fit.models, fit.dependence
        if auto and knowledge.has_finding_grades:
            self.dependence_ = self._dependence_of_whole_cases(cases, knowledge.whole, rng)
        self.scorers_ = {view: _in_words(model) for view, model in self.models_.items()}
        some = problem._at(fit.dependence)._sample(2_000, rng)
        self.loss_curve_ = fit.losses or [some.evaluate(self._logits(some)).loss / len(some)]
        self.n_iter_ = len(self.loss_curve_) - 1
        self.stop_reason_ = "converged" if fit.converged else "max_iter"
        problem, self.pieces_ = problem._at(fit.dependence), None
        fold_models = fit.fold_models or _fold_models(
            dict.fromkeys(bases, fit.again) if alike else bases, problem, rng
        )
        if cases.pieces:
            self._fit_pieces(knowledge.split.as_cases(cases), problem, fold_models, rng)
        return fold_models

    def _fit_pieces(
        self,
        cases: Cases,
        problem: JointProblem,
        fold_models: Iterable[FoldModels],
        rng: np.random.Generator,
    ) -> None:
        held_out, given = partial(held_out_logits, fold_models), self._given.get("pieces")
        with one_blas_thread():
            found = fit_pieces(cases, problem, self.encoders_, self.models_, held_out, rng, given)
        self.pieces_, self._choices["pieces"] = found or (None, None)

    def _grade_findings(self, cases: Cases, features: dict[str, Encoded]) -> FindingScores:
        graded = super()._grade_findings(cases, features)
        if self.pieces_ is None:
            return graded
        scored = self.pieces_.score(cases)
        logits = self.pieces_.combined(graded.logits, self.pieces_.pooled(scored, graded.logits))
        return replace(self._with_logits(graded, logits), pieces=scored)

    def _with_logits(self, graded: FindingScores, logits: dict[str, np.ndarray]) -> FindingScores:
        ranks = {view: self._ranks_of(z) for view, z in logits.items()}
        return replace(graded, ranks=ranks, logits=logits)

    def _by_piece(self, graded: FindingScores, ranks: np.ndarray) -> dict[str, pd.DataFrame]:
        if self.pieces_ is None:
            return {}
        tables, cuts = {}, self.pieces_.cutting.cuts
        for view in self.pieces_.cutting.views:
            scored = [(cut, graded.pieces[key]) for key, cut in cuts.items() if cut.view == view]
            threshold = np.maximum(ranks - 1, 0)[graded.segments[view].owner]
            tables[view] = graded_pieces(scored, graded.logits[view], threshold, self._ranks_of)
        return tables

    def _logits(self, problem: JointProblem) -> dict[str, np.ndarray]:
        features = {view: X for view, X in problem.features.items() if view in self.models_}
        return logits_of(self.models_, features, problem.n_thresholds)

    def _dependence_of_whole_cases(
        self, cases: Cases, units: Units, rng: np.random.Generator
    ) -> float:
        """Graded findings are learned one by one, which says nothing of how they combine."""
        several = np.flatnonzero(units.sizes > 1)
        if not len(several):
            return self.dependence_
        units = units.take(several[sample(len(several), HELD_OUT_CASES, rng)])
        problem = _problem(self._encode(cases, units), units)
        logits = self._logits(problem)
        return min(DEPENDENCES, key=lambda a: problem._at(a).evaluate(logits).loss)

    def _grade_view(self, view: str, X: Encoded) -> tuple[np.ndarray, np.ndarray]:
        raw = np.asarray(self.models_[view].logits(input_for(self.models_[view], X)), dtype=float)
        logits = in_order(raw.clip(-LARGEST_LOGIT, LARGEST_LOGIT))
        return self._ranks_of(logits), logits

    def _ranks_of(self, logits: np.ndarray) -> np.ndarray:
        return self._least_expected_loss(grade_probabilities(expit(logits)))

    def _pooled(self, graded: FindingScores) -> Pooled:
        shape = graded.n_cases, len(self.classes_) - 1
        return Pooled(graded.logits, graded.segments, shape, self.dependence_)

    def _pool(self, graded: FindingScores) -> tuple[np.ndarray, np.ndarray]:
        proba = grade_probabilities(self._pooled(graded).above)
        return self._least_expected_loss(proba), proba

    def _responsibilities(self, graded: FindingScores, ranks: np.ndarray) -> dict[str, np.ndarray]:
        """u_ik^a / sum_j u_jk^a, at the threshold just under the case's grade."""
        k, log_weight = np.maximum(ranks - 1, 0), {}
        for view, z in graded.logits.items():
            log_u, _ = log_softplus(z[np.arange(len(z)), k[graded.segments[view].owner]])
            log_weight[view] = self.dependence_ * log_u
        return shares_within_cases(log_weight, graded.segments, graded.n_cases)


def _problem(features: dict[str, Encoded], units: Units) -> JointProblem:
    # Only relative weights count: their sum would otherwise pass for the amount of data.
    units = replace(units, weight=units.weight / units.weight.mean())
    return JointProblem({view: X for view, X in features.items() if len(X)}, units)


def _fit_scorers(
    bases: dict[str, Any], problem: JointProblem, rng: np.random.Generator, choose: bool
) -> ScorerFit:
    """The first scorer fits all views. If there are others, each refits its own, the rest held."""
    distinct = list({repr(base): base for base in bases.values()}.values())
    fit = _resolve(distinct[0])._fit(problem, rng, choose)
    problem, models = problem._at(fit.dependence), dict(fit.models)
    for base in [*distinct[1:], distinct[0]] if len(distinct) > 1 else []:
        others = {v: X for v, X in problem.features.items() if repr(bases[v]) != repr(base)}
        held = problem._holding(logits_of(models, others, problem.n_thresholds))
        models |= _resolve(base)._fit(held, rng, choose=False).models
    return replace(fit, models=models, fold_models=fit.fold_models if len(distinct) == 1 else None)


def _fold_models(
    bases: dict[str, Any], problem: JointProblem, rng: np.random.Generator
) -> Iterator[FoldModels]:
    for train, _ in problem._sample(HELD_OUT_CASES, rng).folds(3, rng):
        yield FoldModels(
            np.unique(train._units.group), _fit_scorers(bases, train, rng, False).models
        )


def _resolve(base: Any) -> Scorer:
    if isinstance(base, Scorer):
        return base
    if not isinstance(base, str) or base not in SCORERS:
        raise MolError(
            f"JointMOL has no scorer {base!r}.{did_you_mean(base, SCORERS)} "
            f"Use one of {', '.join(SCORERS)}, or a molcore.joint.Scorer."
        )
    return SCORERS[base]()


def _in_words(model: Any) -> str:
    return type(model).__name__ if type(model).__str__ is object.__str__ else str(model)
