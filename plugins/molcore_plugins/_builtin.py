"""What maxordinal itself offers, through the same hooks as any plugin."""

from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import molcore
from molcore.active import CRITERIA
from molcore.internal import ENCODERS
from molcore.joint import SCORERS
from molcore.metrics import LOSSES
from molcore.ordinal import KDLOR, DataReplication, FrankHall
from molcore.pieces import Lines, Paragraphs, Patches, Sentences
from molcore_plugins import (
    BaseClassifier,
    Criterion,
    Cutter,
    Encoder,
    JointScorer,
    Loss,
    Method,
    hookimpl,
)


@hookimpl
def molcore_methods() -> list[Method]:
    return [
        Method("joint", molcore.JointMOL, base="auto"),
        Method("blend", molcore.BlendedMOL, base="auto"),
        Method("points", molcore.PointsMOL),
        Method("la", molcore.LocalApproximationMOL, base="frank-hall"),
        Method("cd", molcore.CoordinateDescentMOL, base="frank-hall"),
        Method("single-binary", molcore.SingleBinaryMOL),
        Method("standard", molcore.StandardModel, base="frank-hall"),
        Method("tri-training", molcore.TriTraining, base="frank-hall"),
        Method("flat", molcore.FlatModel),
    ]


# A wider kernel needs a larger C to bend as far, so pairs are listed and not a full grid.
C_AND_GAMMA = ((1, "scale"), (10, "scale"), (30, 0.35), (100, 0.2), (100, 0.05))
U_AND_GAMMA = ((10, "scale"), (0.001, "scale"), (0.1, 0.5), (0.01, 0.35), (0.1, 0.05))


def _svm_search(prefix: str = "") -> list[dict[str, list[object]]]:
    return [{f"{prefix}C": [C], f"{prefix}gamma": [gamma]} for C, gamma in C_AND_GAMMA]


def _kdlor_search() -> list[dict[str, list[object]]]:
    return [{"u": [u], "gamma": [gamma]} for u, gamma in U_AND_GAMMA]


@hookimpl
def molcore_base_classifiers() -> list[BaseClassifier]:
    return [
        BaseClassifier("frank-hall", lambda: FrankHall(SVC(C=10)), _svm_search("estimator__")),
        BaseClassifier("data-replication", lambda: DataReplication(C=10), _svm_search()),
        BaseClassifier("kdlor", KDLOR, _kdlor_search()),
        BaseClassifier("svm", lambda: SVC(C=10), _svm_search()),
        BaseClassifier(
            "frank-hall-logistic",
            lambda: FrankHall(LogisticRegression(max_iter=1000)),
            {"estimator__C": [0.1, 1, 100]},
        ),
        BaseClassifier(
            "frank-hall-boosting",
            lambda: FrankHall(LGBMClassifier(deterministic=True, n_jobs=1, verbose=-1)),
            {"estimator__num_leaves": [4, 12, 31]},
        ),
    ]


@hookimpl
def molcore_scorers() -> list[JointScorer]:
    return [JointScorer(name, build) for name, build in SCORERS.items()]


@hookimpl
def molcore_cutters() -> list[Cutter]:
    return [Sentences(), Paragraphs(), Lines(), Patches()]


@hookimpl
def molcore_encoders() -> list[Encoder]:
    return [Encoder(name, build) for name, build in ENCODERS.items()]


@hookimpl
def molcore_losses() -> list[Loss]:
    return list(LOSSES.values())


@hookimpl
def molcore_criteria() -> list[Criterion]:
    return list(CRITERIA.values())
