"""How many recorded grades are wrong, and which.

With the chance s a recorded grade was drawn evenly from the K grades of the scale. Such a draw is
right by luck once in K times.
"""

import numpy as np
from scipy.special import softmax

SHARES = np.geomspace(1e-5, 0.5, 150)
"""The values of s that are weighed. The prior is even over their range."""


def wrong_grades(model: object, n_grades: int) -> float:
    """The share of the records that the model takes to be wrong; 0 if its method does not look."""
    return float(getattr(model, "wrong_share_", 0.0)) * (n_grades - 1) / n_grades


def chances_of_wrong(of_recorded: np.ndarray, n_grades: int) -> np.ndarray:
    """The chance that each record is wrong, by Bayes' rule at the posterior mean of s.

    `of_recorded` has the probability of each recorded grade by a model that has not seen it. A
    model that does not allow for wrong grades has learned to hedge, and so these come out too low.
    """

    def likelihoods(share: float) -> np.ndarray:
        return share / n_grades + (1 - share) * of_recorded

    log_likelihoods = [np.log(likelihoods(share)).sum() for share in SHARES]
    share = SHARES @ softmax(log_likelihoods + np.log(np.gradient(SHARES)))
    return np.asarray(share / n_grades * (1 - of_recorded) / likelihoods(share))
