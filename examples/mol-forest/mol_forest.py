from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer

from molcore.ordinal import FrankHall
from molcore_plugins import BaseClassifier, Cutter, Encoder, Loss, Method, hookimpl


class CaseForest(BaseEstimator):
    """A forest on the largest value of each numeric feature among a case's findings."""

    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, cases, y):
        self.columns_ = {v: list(cases.findings(v).select_dtypes("number")) for v in cases.views}
        forest = RandomForestClassifier(30, min_samples_leaf=3, random_state=self.random_state)
        self.forest_ = forest.fit(self._largest(cases), y)
        self.classes_ = self.forest_.classes_
        return self

    def predict_proba(self, cases):
        return self.forest_.predict_proba(self._largest(cases))

    def _largest(self, cases):
        tables = (
            cases.findings(view)[columns].groupby(cases.case_index(view)).max()
            for view, columns in self.columns_.items()
        )
        return np.hstack([table.reindex(range(len(cases))) for table in tables])


@dataclass(frozen=True)
class Windows(Cutter):
    """Overlapping stretches of a text that has no sentences, such as a gene or a log."""

    name = "windows"
    width: int = 40

    def cut(self, cell):
        for start in range(0, max(len(cell) - self.width // 2, 1), self.width // 2):
            end = min(start + self.width, len(cell))
            yield (start, end), cell[start:end]


def build() -> FrankHall:
    return FrankHall(RandomForestClassifier(n_estimators=30, min_samples_leaf=3))


def cautious(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """A step too low costs three times a step too high."""
    return np.where(predicted < truth, 3 * (truth - predicted), predicted - truth)


@hookimpl
def molcore_methods() -> list[Method]:
    return [Method(name="case-forest", build=CaseForest)]


@hookimpl
def molcore_encoders() -> list[Encoder]:
    return [
        Encoder(
            name="trigrams", build=lambda: TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3))
        )
    ]


@hookimpl
def molcore_cutters() -> list[Cutter]:
    return [Windows()]


@hookimpl
def molcore_base_classifiers() -> list[BaseClassifier]:
    return [BaseClassifier(name="forest", build=build, search={"estimator__max_depth": [4, 8]})]


@hookimpl
def molcore_losses() -> list[Loss]:
    return [Loss(name="cautious", cost=cautious)]
