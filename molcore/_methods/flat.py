"""The rival that ignores the max rule: gradient boosting on one row per case."""

from typing import Any

import lightgbm as lgb
import numpy as np

from molcore._assessment import Capabilities
from molcore._data.cases import Cases
from molcore._data.knowledge import Knowledge
from molcore._data.segments import Segments
from molcore._data.splits import group_folds, sample
from molcore._methods.base import CaseEstimator, Verdicts
from molcore._stored import stored
from molcore._threads import boosting_threads
from molcore.metrics._loss import Loss

LEAVES = (4, 12, 36)
TUNING_CASES = 20_000
MAX_ROUNDS = 1_000


@stored("flat")
class FlatModel(CaseEstimator):
    """Multiclass LightGBM on all views side by side. It cannot grade findings.

    Several findings of a view become their count and each feature's minimum, mean and maximum.
    The size and number of trees are tuned by three-fold cross-validation that respects groups.
    The prediction is the grade of least expected loss.

    `scale`, `loss` and `random_state` are as in `JointMOL`.
    """

    def __init__(
        self, *, scale: Any = None, loss: str | Loss = "mae", random_state: Any = None
    ) -> None:
        self.scale = scale
        self.loss = loss
        self.random_state = random_state

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(weights=True)

    def _fit(self, cases: Cases, knowledge: Knowledge, rng: np.random.Generator) -> None:
        units = knowledge.exact_cases("FlatModel")
        self.summarised_ = [view for view, s in units.segments.items() if not s.single]
        X = self._side_by_side(cases[units.positions(cases)])
        params = {
            "objective": "multiclass",
            "num_class": units.n_grades,
            "learning_rate": 0.1,
            "min_data_in_leaf": int(np.clip(len(X) // 20, 1, 20)),
            "lambda_l2": 1.0,
            "feature_fraction": 0.8,
            "feature_pre_filter": False,
            "deterministic": True,
            "force_col_wise": True,
            "seed": int(rng.integers(2**31 - 1)),
            "verbose": -1,
        }
        rows = sample(len(X), TUNING_CASES, rng)
        data = lgb.Dataset(X[rows], units.low[rows], weight=units.weight[rows])
        params["num_leaves"], rounds = _tune(params, data, group_folds(units.group[rows], 3, rng))
        params["num_threads"] = boosting_threads(len(X))
        data = lgb.Dataset(X, units.low, weight=units.weight)
        self.booster_ = lgb.train(params, data, rounds).model_to_string()

    def _assess_chunk(self, cases: Cases, with_findings: bool) -> Verdicts:
        X = self._side_by_side(cases)
        proba = np.empty((0, len(self.classes_)))
        if len(X):
            booster = lgb.Booster(model_str=self.booster_)
            proba = np.asarray(booster.predict(X, num_threads=boosting_threads(20 * len(X))))
        return self._least_expected_loss(proba), proba, {}

    def _side_by_side(self, cases: Cases) -> np.ndarray:
        blocks = []
        for view, encoder in self.encoders_.items():
            segments = Segments(cases.case_index(view))
            count = np.bincount(segments.owner, minlength=len(cases)).astype(np.float32)
            summaries = [np.add, np.minimum, np.maximum] if view in self.summarised_ else [np.add]
            block = np.full((len(cases), len(summaries) * encoder.width), np.nan, dtype=np.float32)
            if len(segments.owner):
                X = encoder.transform(cases.findings(view), np.float32)
                block[segments.owners] = np.hstack([segments.reduce(op, X) for op in summaries])
                block[:, : encoder.width] /= np.maximum(count, 1)[:, None]
            blocks += [count[:, None], block]
        return np.hstack(blocks)


def _tune(params: dict[str, Any], data: lgb.Dataset, folds: list[Any]) -> tuple[int, int]:
    """Leaves and rounds. Trees grow larger for as long as that lowers the held-out loss."""
    best = np.inf, LEAVES[0], 50
    for leaves in LEAVES if folds else ():
        trial = params | {"num_leaves": leaves, "num_threads": 1}
        stop = lgb.early_stopping(15, verbose=False, min_delta=1e-4)
        curve: Any = lgb.cv(trial, data, MAX_ROUNDS, folds=folds, callbacks=[stop])
        losses = curve["valid multi_logloss-mean"]
        if losses[-1] >= best[0]:
            break
        best = losses[-1], leaves, len(losses)
    return best[1:]
