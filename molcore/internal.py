"""What maxordinal's other packages need of this one. It is free to change in any release."""

from molcore._assessment import case_columns, finding_columns
from molcore._data.cases import Findings, sorted_findings
from molcore._data.knowledge import finding_ranks
from molcore._data.reshaping import describe, single_findings, with_encoders, with_features
from molcore._data.scale import UNKNOWN, grade_probabilities, resolve_scale, to_grades, to_ranks
from molcore._data.segments import Segments
from molcore._data.splits import group_codes, group_folds, group_split, sample
from molcore._errors import Notice, collected_warnings, did_you_mean, issue, listed, warn
from molcore._evaluation.agreement import Agreement, fault_of_batch
from molcore._evaluation.drift import drift, profile
from molcore._evaluation.importance import feature_importance
from molcore._evaluation.pushes import pushes
from molcore._evaluation.scores import (
    all_scores,
    calibration,
    catch_curve,
    chances_above,
    expected_ranks,
    ranked_probability_scores,
)
from molcore._lazy import lazily
from molcore._limits import (
    MAX_CATEGORIES,
    MAX_COLUMNS,
    MAX_FINDINGS_PER_CASE,
    MAX_GRADES,
    MAX_VIEWS,
    check_gram_fits,
)
from molcore._statistics import Estimate, share_interval, upper_bound
from molcore._stored import all_kinds, kind_named, kind_of, stored
from molcore.decisions import _DECISIONS as DECISIONS
from molcore.decisions._base import Promise, check_decision, decided, decision_scores, promises
from molcore.decisions._cross_fitting import cross_fitted
from molcore.decisions._unusual import unusual_among
from molcore.metrics._loss import confusion_of_ranks
from molcore.metrics._standard import LOSSES, resolve_loss

# These need scikit-learn, which takes seconds to import.
__getattr__ = lazily(
    __name__,
    CRITERIA="molcore.active._criteria",
    ENCODERS="molcore._encoding.embedding",
    ViewEncoder="molcore._encoding.view",
    cache_folder="molcore._encoding.cache",
    open_picture="molcore._encoding.pictures",
    is_pretrained="molcore._encoding.embedding",
    SCORERS="molcore.joint._estimator",
    ThresholdClassifier="molcore.ordinal._base",
    adapt="molcore._methods.adapted",
    check_bases="molcore._methods.max_of_views",
)
