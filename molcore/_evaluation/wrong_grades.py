"""How many recorded grades are wrong, and which.

With the chance s a recorded grade was drawn evenly from the K grades of the scale. Such a draw is
right by luck once in K times.
"""

import numpy as np
from scipy.optimize import minimize_scalar

LARGEST_SHARE = 0.5


def wrong_grades(model: object, n_grades: int) -> float:
    """The share of the records that the model takes to be wrong; 0 if its method does not look."""
    return float(getattr(model, "wrong_share_", 0.0)) * (n_grades - 1) / n_grades


def chances_of_wrong(of_recorded: np.ndarray, n_grades: int) -> np.ndarray:
    """The chance that each record is wrong, by Bayes' rule under the likeliest s.

    `of_recorded` has the probability of each recorded grade by a model that has not seen it. A
    model that does not allow for wrong grades has learned to hedge, and so these come out too low.
    """

    def likelihoods(share: float) -> np.ndarray:
        return share / n_grades + (1 - share) * of_recorded

    share = minimize_scalar(lambda s: -np.log(likelihoods(s)).sum(), bounds=(0, LARGEST_SHARE)).x
    return np.asarray(share / n_grades * (1 - of_recorded) / likelihoods(share))
