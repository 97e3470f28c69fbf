"""Judging a model: its scores, expected totals, drift, and a champion against a challenger."""

import lazy_loader

# Most of these need scikit-learn, which takes seconds to import.
__getattr__, __dir__, __all__ = lazy_loader.attach(
    "molcore",
    submod_attrs={
        "_monitoring.agreement": [
            "Agreement",
            "GradeFault",
            "NewGrades",
            "Predicted",
            "UsualCases",
            "fault_of_batch",
        ],
        "_evaluation.comparison": ["MEASURES", "Contest", "Entrant", "GateResult"],
        "_monitoring.drift": ["drift", "profile"],
        "_evaluation.evaluation": ["Evaluation", "evaluate"],
        "_monitoring.measures": ["Key", "Measured"],
        "_monitoring": ["FEWEST_CASES"],
        "_monitoring.reference": ["Reference"],
        "_monitoring.suspicions": ["Suspicion"],
        "_evaluation.misses": ["findings_of"],
        "_evaluation.scores": [
            "all_scores",
            "score_sums",
            "scores_of",
        ],
        "_evaluation.totals": ["expected_totals", "total_sums", "totals_of"],
        "_evaluation.trial": ["Trial", "base_rates"],
        "_evaluation.wrong_grades": ["chances_of_wrong"],
        "_data.scale": ["ranked_probability_scores"],
        "_statistics": ["Estimate"],
    },
)
