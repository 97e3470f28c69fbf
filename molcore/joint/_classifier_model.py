"""One view's model under a classifier: what the classifier reads, and its calibration."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, minimize
from sklearn.utils.metaestimators import available_if

from molcore._storage import stored
from molcore.columns._encoded import as_encoded
from molcore.joint._classifier_copies import ThresholdClassifiers
from molcore.joint._pooling import Logits
from molcore.joint._problem import Problem
from molcore.joint._scorer import Features
from molcore.ordinal._classifiers import Matrix

DENSE_INDICATORS = 300
DENSE_CELLS = 30_000_000
"""A dense matrix gains at most so many further indicators, with at most so many cells."""
SPARSE_INDICATORS = 2_000
"""A sparse one gains at most so many."""

TRUSTED_MARGIN = 3.5
"""A margin's part beyond this has a slope of its own, as a forest's 0 and 1 are far from sure."""
LEAST_SPREAD = 1e-6
N_TERMS = 4
USUAL_SLOPE = 0.5
SLOPE_PENALTY = 0.25
OFFSET_PENALTY = 0.05
"""The precisions of a calibration's normal prior. Slopes are per standard deviation."""


@stored("classifier-inputs")
@dataclass(frozen=True, eq=False)
class ClassifierInputs:
    """Turns a view's findings into one matrix: their dense form, and further indicators.

    Attributes
    ----------
    indicators : some of those that have no column in the dense form, such as the words of a text
        or of a category's name.
    is_sparse : whether the matrix is.
    """

    indicators: np.ndarray
    is_sparse: bool

    @classmethod
    def learn(cls, features: Features, may_be_sparse: bool) -> ClassifierInputs:
        """The commonest further indicators, and more of them if the matrix may be sparse."""
        X = as_encoded(features)
        if X.indicators is None or X.compaction is None:
            return cls(np.empty(0, dtype=np.int64), is_sparse=False)
        counts = np.bincount(X.indicators.indices, minlength=X.indicators.shape[1])
        has_column = np.diff(X.compaction.indicators.indptr) == 1
        further = np.flatnonzero(~has_column & (counts > 1))

        most_dense = min(DENSE_INDICATORS, DENSE_CELLS // max(len(X), 1))
        is_sparse = len(further) > most_dense and may_be_sparse
        commonest_first = further[np.argsort(-counts[further], kind="stable")]
        most = SPARSE_INDICATORS if is_sparse else most_dense
        return cls(np.sort(commonest_first[:most]), is_sparse)

    def __call__(self, features: Features) -> Matrix:
        dense = np.asarray(features, dtype=float)
        if not len(self.indicators):
            return dense
        further = as_encoded(features).indicators[:, self.indicators]
        if not self.is_sparse:
            return np.hstack([dense, further.toarray()])
        joined = sparse.hstack([sparse.csr_array(dense), further], format="csr")
        # Many classifiers refuse 64-bit indices, and LightGBM warns of SciPy's newer arrays.
        joined.indices, joined.indptr = sparse.safely_cast_index_arrays(joined)
        return sparse.csr_matrix(joined)


@stored("calibration")
@dataclass(frozen=True, eq=False)
class Calibration:
    """Turns a view's margins into logits, which never fall as a margin rises.

    A logit also follows the mean margin of all thresholds, so a rare grade borrows from the others.

    Attributes
    ----------
    low, high, spread : of the held-out margins at each threshold. No margin counts for more than
        those that were tried.
    centre, slopes : ndarray of shape (n_thresholds, 4), for the `terms`.
    offsets : ndarray of shape (n_thresholds,)
    """

    low: np.ndarray
    high: np.ndarray
    spread: np.ndarray
    centre: np.ndarray
    slopes: np.ndarray
    offsets: np.ndarray

    @classmethod
    def prior(cls, margins: np.ndarray, offsets: np.ndarray) -> Calibration:
        """The calibration of these held-out margins before any grade is looked at."""
        if not len(margins):
            margins = np.zeros((1, len(offsets)))
        shape = (len(offsets), N_TERMS)
        uncentred = cls(
            low=margins.min(axis=0),
            high=margins.max(axis=0),
            spread=np.maximum(margins.std(axis=0), LEAST_SPREAD),
            centre=np.zeros(shape),
            slopes=np.full(shape, USUAL_SLOPE),
            offsets=offsets,
        )
        return replace(uncentred, centre=uncentred.terms(margins).mean(axis=0))

    def terms(self, margins: np.ndarray) -> np.ndarray:
        """A margin's trusted part, its rest, and the means of both over the thresholds."""
        margins = margins.clip(self.low, self.high)
        trusted = margins.clip(-TRUSTED_MARGIN, TRUSTED_MARGIN)
        parts = np.stack([trusted, margins - trusted], axis=2) / self.spread[:, None]
        means = np.broadcast_to(parts.mean(axis=1, keepdims=True), parts.shape)
        return np.concatenate([parts, means], axis=2) - self.centre

    def __call__(self, margins: np.ndarray) -> np.ndarray:
        return np.asarray((self.terms(margins) * self.slopes).sum(axis=2) + self.offsets)


def calibrations(held_out: Problem, margins: Mapping[str, np.ndarray]) -> dict[str, Calibration]:
    """For each view, the calibration of least joint loss on cases that no classifier has seen."""
    start = held_out.initial_logits()
    priors = {view: Calibration.prior(of_view, start) for view, of_view in margins.items()}
    terms = {view: prior.terms(margins[view]) for view, prior in priors.items()}

    # The parameters have a row for each view and threshold: the slopes, and then the offset.
    usual = np.array([np.column_stack([prior.slopes, prior.offsets]) for prior in priors.values()])
    penalties = np.append(np.full(N_TERMS, SLOPE_PENALTY), OFFSET_PENALTY)
    least = np.broadcast_to(np.append(np.zeros(N_TERMS), -np.inf), usual.shape)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        parameters = flat.reshape(usual.shape)
        logits: Logits = {
            view: np.einsum("nkt,kt->nk", terms[view], of_view[:, :-1]) + of_view[:, -1]
            for view, of_view in zip(terms, parameters, strict=True)
        }
        at = held_out.evaluate(logits)
        slope = penalties * (parameters - usual)
        loss = at.loss + np.vdot(slope, parameters - usual) / 2
        for of_view, view in zip(slope, terms, strict=True):
            of_view[:, :-1] += np.einsum("nk,nkt->kt", at.gradient[view], terms[view])
            of_view[:, -1] += at.gradient[view].sum(axis=0)
        return loss / len(held_out), slope.ravel() / len(held_out)

    bounds = Bounds(least.ravel(), np.inf)
    found = minimize(objective, usual.ravel(), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6)
    return {
        view: replace(prior, slopes=of_view[:, :-1], offsets=of_view[:, -1])
        for (view, prior), of_view in zip(priors.items(), found.x.reshape(usual.shape), strict=True)
    }


@stored("classifier-model")
@dataclass(frozen=True, eq=False)
class ClassifierModel:
    """One view's score under a classifier as the base: the mean of its members' calibrated margins.

    There is a member for each fold, or one that was fitted to all cases.
    """

    name: str
    inputs: ClassifierInputs
    members: list[ThresholdClassifiers]
    calibration: Calibration

    @classmethod
    def mean(cls, models: list[ClassifierModel]) -> ClassifierModel:
        """Of models that differ only in their members."""
        return replace(models[0], members=[member for model in models for member in model.members])

    def logits(self, X: Features) -> np.ndarray:
        return np.asarray(np.mean(self._by_member(X), axis=0))

    @available_if(lambda self: len(self.members) > 1)
    def variance(self, X: Features) -> np.ndarray:
        """The jackknife's estimate, from how much the folds disagree."""
        return np.asarray((len(self.members) - 1) * np.var(self._by_member(X), axis=0))

    def _by_member(self, X: Features) -> list[np.ndarray]:
        rows = self.inputs(X)
        return [self.calibration(member(rows)) for member in self.members]

    def __str__(self) -> str:
        if any(member.has_stand_ins for member in self.members):
            return f"{self.name}, with a logistic regression where it had too few findings"
        return self.name
