"""The method `joint`, which learns all views at once."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.special import expit

from molcore._assessment import Capabilities, ViewGrades
from molcore._data.cases import Cases
from molcore._data.findings import shares_within_cases
from molcore._data.knowledge import Knowledge, Units
from molcore._data.scale import Scale, grade_probabilities, in_order
from molcore._data.splits import sample
from molcore._encoding.context import Context, fit_context
from molcore._encoding.directions import SIGNS, Directions, checked_directions
from molcore._methods import posterior
from molcore._methods.base import Choices, chunks
from molcore._methods.per_finding import FindingScores, PerFindingEstimator, per_view
from molcore._methods.piece_doubts import piece_doubts
from molcore._methods.piece_fitting import fit_pieces
from molcore._methods.piece_posterior import sensitivities_through_pieces
from molcore._methods.pieces import PieceModel, graded_pieces
from molcore._methods.plain_scores import fit_plain_scores
from molcore._methods.refits import Refits, sampled_positions
from molcore._out_of_fold import FittedFolds, is_fitting_a_fold
from molcore._statistics import Seed
from molcore._storage import stored
from molcore._threads import one_blas_thread
from molcore.columns._encoded import Encoded
from molcore.errors import MolError
from molcore.joint._assumptions import DEPENDENCES, Assumptions, mean_dependence, plausibilities
from molcore.joint._bases import (
    Base,
    Bases,
    fit_bases,
    has_full_folds,
    has_one_scorer,
    search_bases,
)
from molcore.joint._pooling import Logits, Pooled, log_softplus
from molcore.joint._problem import Problem, with_relative_weights
from molcore.joint._rare_grades import Tie, cases_too_few, tied
from molcore.joint._scorer import (
    HELD_OUT_CASES,
    FoldModels,
    ScorerFit,
    ViewModels,
    held_out_logits,
    in_words,
    input_for,
    logits_of,
    with_unseen_cases,
)
from molcore.metrics import Loss

JointBase: TypeAlias = Base | Bases

LARGEST_LOGIT = 1e6
LARGEST_DEPENDENCE = 100
LOSS_CASES = 2_000
"""The sample on which the loss is given, if the scorer has kept no curve of it."""


@stored("joint", without=("base",))
class JointMOL(PerFindingEstimator):
    """Learns all views at once, from the closed-form distribution of a case's worst grade.

    Parameters
    ----------
    base : {"auto", "kernel", "sparse-linear", "trees"}, classifier, Scorer, or dict of one per view
        Any scikit-learn classifier or Pipeline will do; see `molcore.joint.ClassifierScorer`.
    scale : sequence, optional
        The grades from least to most severe. Text grades need it.
    loss : {"mae", "mse", "amae", "oci"} or Loss
        The prediction is the grade of least expected loss.
    dependence : "auto" or float
        From 1, where the findings of a case are independent, to 100. At high values only the
        worst finding counts.
    context : bool
        Grade each finding in the light of the other findings of its case. A further finding can
        then lower a case's grade.
    directions : dict, optional
        For some numbers: "up" if more is never milder, "down" if it is never worse, or "none" to
        leave the effect free. The directions of the others are learned.
    random_state : int, optional

    Attributes
    ----------
    classes_ : ndarray of shape (n_grades,)
    dependence_ : float
    wrong_share_ : float
        The share of recorded grades that seem to be drawn at random from the scale. It is 0 unless
        held-out cases clearly show some. Probabilities are those of the true grade.
    directions_ : dict
        For each view, the numbers whose effect keeps one direction, each with "up" or "down".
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

    context_: Context | None
    pieces_: PieceModel | None
    ties_: list[Tie]
    refits_: Refits | None
    _learns_from_pieces = True

    def __init__(
        self,
        base: JointBase = "auto",
        *,
        scale: Scale | None = None,
        loss: str | Loss = "mae",
        dependence: float | str = "auto",
        context: bool = False,
        directions: Directions | None = None,
        random_state: Seed = None,
    ) -> None:
        self.base = base
        self.scale = scale
        self.loss = loss
        self.dependence = dependence
        self.context = context
        self.directions = directions
        self.random_state = random_state

    @property
    def capabilities(self) -> Capabilities:
        models = getattr(self, "models_", {})
        has_variances = all(hasattr(model, "variance") for model in models.values())
        has_context = self._context is not None if models else bool(self.context)
        return replace(
            super().capabilities,
            posterior=has_variances,
            monotone=not has_context,
            context=has_context,
            refits=getattr(self, "refits_", None) is not None,
        )

    def summary(self) -> dict[str, object]:
        summary: dict[str, object] = {}
        for view, words in self.scorers_.items():
            summary[f"scorer {view}"] = words
        if self.pieces_ is not None:
            summary["pieces"] = str(self.pieces_)
        if self.context_ is not None:
            summary["context"] = True
        summary["dependence"] = self.dependence_
        summary["wrong share"] = self.wrong_share_
        return summary | super().summary()

    def information_gain(self, cases: Cases) -> np.ndarray:
        """For each case, how much its grade would tell the model, in nats."""
        gains = []
        for _, chunk in chunks(cases):
            features = self._encode_all(chunk)
            pooled = self._pooled(self._grade_findings(chunk, features))
            gains.append(posterior.information_gain(self.models_, features, pooled))
        return np.concatenate(gains)

    def sensitivities(self, cases: Cases, graded: Cases | None = None) -> np.ndarray | None:
        """How each case's logits move with the weights, once the grades of `graded` are known.

        The result G has shape (n_cases, n_grades - 1, r), and G G' is the posterior covariance of
        the cases' logits, each scaled by the root of its Fisher information. It is None for a
        model that has no weights, such as trees alone. Those of the model of pieces come last.
        """
        if self.pieces_ is None and not posterior.has_weights(self.models_):
            return None
        under_prior = self._prior_sensitivities(cases)
        if graded is None or not len(graded):
            return under_prior
        return posterior.given_grades(under_prior, posterior.in_parts(self, graded))

    def _prior_sensitivities(self, cases: Cases) -> np.ndarray:
        features = self._encode_all(cases)
        scores = self._grade_findings(cases, features)
        pooled = self._pooled(scores)
        of_whole = partial(posterior.prior_sensitivities, self.models_, self.encoders_, cases)
        if self.pieces_ is None:
            return of_whole(features, pooled, weights={})
        weights = dict.fromkeys(self.pieces_.cutting.views, self.pieces_.weights[0])
        of_pieces = sensitivities_through_pieces(self.pieces_, cases, scores.pieces, pooled)
        return np.concatenate([of_whole(features, pooled, weights), of_pieces], axis=2)

    @property
    def _context(self) -> Context | None:
        return self.context_

    @property
    def _trained_views(self) -> list[str]:
        return [*self.models_, *(self.pieces_.cutting.views if self.pieces_ else ())]

    def _fit(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None:
        if not isinstance(self.context, bool | np.bool_):
            raise MolError(f"context must be True or False, not {self.context!r}.")
        self.context_ = None
        if self.context and len(knowledge.split):
            alone = _problem(knowledge.features, knowledge.split).assuming(self._assumptions())
            self.context_, features = fit_context(
                cases,
                self.encoders_,
                knowledge.split.rows,
                knowledge.features,
                fit_scores=partial(fit_plain_scores, alone, rng),
                without=[column for column, sign in alone.assumptions.declared.items() if sign],
            )
            knowledge = replace(knowledge, features=features)
        super()._fit(cases, knowledge, rng)
        has_rivals = len(self.encoders_) > 1 or knowledge.whole.sizes.max(initial=0) > 1
        needs_refits = has_rivals and len(knowledge.split) and not is_fitting_a_fold()
        self.refits_ = self._fit_refits(cases, knowledge, rng) if needs_refits else None

    def _fit_refits(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> Refits:
        assert self.choices is not None
        assert self.choices.assumptions is not None
        problem = _problem(knowledge.features, knowledge.split).assuming(self.choices.assumptions)
        positions = sampled_positions(problem, rng, is_cut=self.pieces_ is not None)
        some = problem.take(positions).with_dependence(self.dependence_)
        some_cases = knowledge.split.take(positions).as_cases(cases)
        return Refits.fit(some, self._grade_findings(some_cases, some.features).logits, rng)

    def _fit_models(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None:
        fold_models = self._fit_jointly(cases, knowledge, rng)
        # A context and a model of pieces learn from all grades, so no fold is blind to them.
        if self.kept_folds is None or self.context_ is not None or cases.pieces:
            return
        problem = _problem(knowledge.features, knowledge.split)
        if has_full_folds(problem):
            self.kept_folds.append(self._on_folds(fold_models, problem, cases))

    def _on_folds(
        self, fold_models: Iterable[FoldModels], problem: Problem, cases: Cases
    ) -> FittedFolds:
        """This model with each fold's scorers in place of its own."""
        with one_blas_thread():
            fold_models = list(fold_models)
        for models, unseen in with_unseen_cases(fold_models, problem):
            of_fold = copy(self)
            of_fold.models_, of_fold.refits_ = models, None
            yield np.unique(problem.units.positions(cases)[unseen]), of_fold

    def _fit_jointly(
        self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator
    ) -> Iterable[FoldModels]:
        """Fit the model. Returns the same fit on folds, which are fitted only if they are read."""
        if not len(knowledge.split):
            self._fit_pieces_alone(cases, knowledge, rng)
            return ()
        problem = _problem(knowledge.features, knowledge.split).assuming(self._assumptions())
        given = per_view(self.repeated.base if self.repeated else self.base, self.encoders_)
        bases = {view: base for view, base in given.items() if view in problem.features}
        is_auto = self.dependence == "auto"
        if self.repeated:
            is_rare = cases_too_few(problem) > 0
            ties = [tie for tie in self.repeated.ties if is_rare[tie.threshold]]
            fit = replace(fit_bases(bases, problem, rng), ties=ties)
        else:
            choose_dependence = is_auto and bool(knowledge.split.sizes.max() > 1)
            fit = search_bases(bases, problem, rng, choose_dependence=choose_dependence)

        problem = problem.assuming(fit.assumptions)
        self.models_ = fit.models
        self.ties_ = fit.ties
        self.scorers_ = scorers_in_words(fit.models)
        self.wrong_share_ = fit.assumptions.wrong_share
        self.directions_ = self._kept_directions(problem)
        self.dependence_ = fit.assumptions.dependence
        if is_auto and knowledge.has_finding_grades:
            self.dependence_ = self._dependence_of_whole_cases(cases, knowledge, rng)
        self._record_progress(fit, problem.sample(LOSS_CASES, rng))
        again = fit.again if has_one_scorer(bases) else self.base
        self.choices = Choices(again, fit.assumptions, fit.ties)
        fold_models = fit.fold_models or ()
        self._fit_pieces(cases, knowledge, problem, fold_models, rng)
        return fold_models

    def _fit_pieces_alone(
        self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator
    ) -> None:
        """With no graded case or finding, there is no model of whole findings."""
        assumptions = self._assumptions()
        self.models_, self.scorers_, self.directions_ = {}, {}, {}
        self.ties_ = []
        self.wrong_share_ = 0.0
        self.dependence_ = assumptions.dependence
        self.loss_curve_, self.n_iter_, self.stop_reason_ = [0.0], 0, "converged"
        self.choices = Choices(self.base)
        self._fit_pieces(cases, knowledge, Problem({}, knowledge.split, assumptions), (), rng)

    def _fit_pieces(
        self,
        cases: Cases,
        knowledge: Knowledge,
        findings: Problem,
        fold_models: Iterable[FoldModels],
        rng: np.random.Generator,
    ) -> None:
        self.pieces_ = None
        if not cases.pieces:
            return
        pieces = knowledge.pieces
        usual_weight = (knowledge.split or pieces).weight.mean()
        with one_blas_thread():
            found = fit_pieces(
                knowledge.split.as_cases(cases),
                findings,
                partly_graded=cases[np.unique(pieces.positions(cases))],
                graded_pieces=replace(pieces, weight=pieces.weight / usual_weight),
                encoders=self.encoders_,
                models=self.models_,
                held_out=partial(held_out_logits, fold_models),
                with_context=self.context_ is not None,
                rng=rng,
                repeated=self.repeated.pieces if self.repeated else None,
            )
        if found is not None:
            assert self.choices is not None
            self.pieces_, piece_choices = found
            self.choices = replace(self.choices, pieces=piece_choices)

    def _assumptions(self) -> Assumptions:
        """What the parameters say, or what the fit that is repeated has found."""
        declared = checked_directions(self.directions, self.encoders_)
        if self.dependence == "auto":
            dependence = DEPENDENCES[0]
        elif not isinstance(self.dependence, str) and 1 <= self.dependence <= LARGEST_DEPENDENCE:
            dependence = float(self.dependence)
        else:
            raise MolError(
                f"dependence must be 'auto' or from 1 to {LARGEST_DEPENDENCE}, "
                f"not {self.dependence!r}."
            )
        if self.repeated and self.repeated.assumptions:
            return self.repeated.assumptions
        return Assumptions(dependence, declared=declared)

    def _kept_directions(self, problem: Problem) -> dict[str, dict[Hashable, str]]:
        """`directions_`. Under a context, a number also acts through the columns that this adds."""
        assumptions = problem.assumptions
        if self.context_ is not None:
            assumptions = assumptions.with_only_declared()
        words = {sign: word for word, sign in SIGNS.items()}
        return {
            view: {X.measured[at]: words[sign] for at, sign in assumptions.signs(view, X).items()}
            for view, X in problem.features.items()
        }

    def _record_progress(self, fit: ScorerFit, some: Problem) -> None:
        self.loss_curve_ = fit.losses or [some.evaluate(self._logits(some)).loss / len(some)]
        self.n_iter_ = len(self.loss_curve_) - 1
        self.stop_reason_ = "converged" if fit.converged else "max_iter"

    def _dependence_of_whole_cases(
        self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator
    ) -> float:
        """Graded findings are learned one by one, which says nothing of how they combine."""
        several = np.flatnonzero(knowledge.whole.sizes > 1)
        if not len(several):
            return self.dependence_
        units = knowledge.whole.take(several[sample(len(several), HELD_OUT_CASES, rng)])
        problem = _problem(self._encode_units(cases, units, knowledge), units)
        problem = problem.assuming(Assumptions(wrong_share=self.wrong_share_))
        logits = self._logits(problem)
        return mean_dependence(
            lambda a: problem.with_dependence(a).evaluate(logits).by_case,
            partial(plausibilities, groups=units.group),
        )

    def _logits(self, problem: Problem) -> Logits:
        features = {view: X for view, X in problem.features.items() if view in self.models_}
        return logits_of(self.models_, features, problem.n_thresholds)

    def _grade_view(self, view: str, X: Encoded) -> tuple[np.ndarray, np.ndarray]:
        model = self.models_[view]
        raw = np.asarray(model.logits(input_for(model, X)), dtype=float)
        logits = in_order(tied(raw.clip(-LARGEST_LOGIT, LARGEST_LOGIT), self.ties_))
        return self._ranks_of(logits), logits

    def _grade_findings(self, cases: Cases, features: dict[str, Encoded]) -> FindingScores:
        graded = super()._grade_findings(cases, features)
        if self.pieces_ is None:
            return graded
        scored = self.pieces_.score(cases)
        by_pieces = self.pieces_.pooled(scored, graded.logits)
        logits = self.pieces_.combined(graded.logits, by_pieces)
        return replace(self._with_logits(graded, logits), pieces=scored)

    def _with_logits(self, graded: FindingScores, logits: Logits) -> FindingScores:
        ranks = {view: self._ranks_of(z) for view, z in logits.items()}
        return replace(graded, ranks=ranks, logits=logits)

    def _ranks_of(self, logits: np.ndarray) -> np.ndarray:
        return self._least_expected_loss(grade_probabilities(expit(logits)))

    def _pooled(self, graded: FindingScores) -> Pooled:
        shape = (graded.n_cases, len(self.classes_) - 1)
        return Pooled(graded.logits, graded.segments, shape, self.dependence_)

    def _pool(self, graded: FindingScores) -> tuple[np.ndarray, np.ndarray]:
        proba = grade_probabilities(self._pooled(graded).above)
        return self._least_expected_loss(proba), proba

    def _responsibilities(
        self, graded: FindingScores, case_ranks: np.ndarray
    ) -> dict[str, np.ndarray]:
        """u_ik^a / sum_j u_jk^a, at the threshold k just under the case's grade."""
        k = np.maximum(case_ranks - 1, 0)
        log_weight = {}
        for view, z in graded.logits.items():
            log_u, _ = log_softplus(z[np.arange(len(z)), k[graded.segments[view].owner]])
            log_weight[view] = self.dependence_ * log_u
        return shares_within_cases(log_weight, graded.segments, graded.n_cases)

    def _by_view(self, graded: FindingScores, case_ranks: np.ndarray) -> dict[str, ViewGrades]:
        by_view = super()._by_view(graded, case_ranks)
        if self.refits_ is None:
            return by_view
        return self.refits_.with_votes(by_view, graded, case_ranks)

    def _doubts_of_pieces(
        self, cases: Cases, by_piece: Mapping[str, pd.DataFrame]
    ) -> dict[str, np.ndarray]:
        return {} if self.pieces_ is None else piece_doubts(self.pieces_, cases, by_piece)

    def _by_piece(self, graded: FindingScores, case_ranks: np.ndarray) -> dict[str, pd.DataFrame]:
        if self.pieces_ is None:
            return {}
        cuts = self.pieces_.cutting.cuts
        k = np.maximum(case_ranks - 1, 0)
        return {
            view: graded_pieces(
                cuts={key: cut for key, cut in cuts.items() if cut.view == view},
                scored=graded.pieces,
                dependence=self.pieces_.dependence,
                finding_logits=graded.logits[view],
                threshold=k[graded.segments[view].owner],
                ranks_of=self._ranks_of,
            )
            for view in self.pieces_.cutting.views
        }


def scorers_in_words(models: ViewModels) -> dict[str, str]:
    """Each view's model as it describes itself, or else by the name of its class."""
    return {view: in_words(model) for view, model in models.items()}


def _problem(features: dict[str, Encoded], units: Units) -> Problem:
    with_findings = {view: X for view, X in features.items() if len(X)}
    return Problem(with_findings, with_relative_weights(units))
