"""What maxordinal's other packages need of this one. It is free to change in any release."""

import lazy_loader

from molcore._assessment import case_columns, finding_columns, piece_columns
from molcore._data.cases import Findings, sorted_findings
from molcore._data.grading import chances_above, expected_ranks
from molcore._data.knowledge import finding_bounds, finding_ranks
from molcore._data.reshaping import (
    describe,
    single_findings,
    with_encoders,
    with_features,
    with_findings,
)
from molcore._data.scale import UNKNOWN, grade_probabilities, resolve_scale, to_grades, to_ranks
from molcore._data.segments import Segments
from molcore._data.splits import group_codes, group_folds, group_split, sample
from molcore._dates import (
    date_parts,
    needs_an_order,
    parse_date,
    parse_offset,
    parse_time,
    proven_order,
)
from molcore._errors import Notice, collected_warnings, did_you_mean, issue, listed, shareable, warn
from molcore._evaluation.expectations import FEWEST_CASES, Surprise, expectations, surprises
from molcore._limits import (
    MAX_CATEGORIES,
    MAX_COLUMNS,
    MAX_FINDINGS_PER_CASE,
    MAX_GRADES,
    MAX_VIEWS,
    check_gram_fits,
)
from molcore._pictures import common_levels, open_picture
from molcore._spelling import category_key, words
from molcore._statistics import Estimate, share_interval, upper_bound
from molcore._storage.kinds import all_kinds
from molcore._storage.values import dump_estimator, load_estimator
from molcore.columns._registry import type_named
from molcore.decisions._base import Promise, decided, decision_scores, promises
from molcore.decisions._cross_fitting import cross_fitted
from molcore.decisions._unusual import unusual_among
from molcore.metrics._loss import confusion_of_ranks
from molcore.metrics._standard import LOSSES, resolve_loss

# These need scikit-learn, which takes seconds to import.
__getattr__, _, _ = lazy_loader.attach(
    "molcore",
    submod_attrs={
        "_encoding.cache": ["cache_folder"],
        "_encoding.embedding": ["ENCODERS"],
        "_encoding.hub": ["is_pretrained"],
        "_encoding.view": ["ViewEncoder"],
        "_evaluation.agreement": ["Agreement", "fault_of_batch"],
        "_evaluation.comparison": ["MEASURES", "Contest", "Entrant", "GateResult"],
        "_evaluation.drift": ["drift", "profile"],
        "_evaluation.evaluation": ["Evaluation", "evaluate"],
        "_evaluation.misses": ["findings_of"],
        "_evaluation.scores": ["all_scores", "ranked_probability_scores"],
        "_evaluation.totals": ["expected_totals"],
        "_methods.adapted": ["adapt"],
        "_methods.joint": ["SCORERS"],
        "_methods.max_of_views": ["check_bases"],
        "active._criteria": ["CRITERIA"],
        "ordinal._base": ["ThresholdClassifier"],
    },
)
