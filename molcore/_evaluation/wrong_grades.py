"""What a model's learned share of randomly drawn grades says of the records.

With the chance s a recorded grade was drawn evenly from the K grades, so it is right by luck once
in K times.
"""

import numpy as np


def random_share(model: object) -> float:
    """The share s. It is 0 if the model found no such grades, or its method does not look."""
    return float(getattr(model, "wrong_share_", 0.0))


def wrong_grades(model: object, n_grades: int) -> float:
    """The share of the recorded grades that differ from the true ones."""
    return random_share(model) * (n_grades - 1) / n_grades


def chances_of_wrong(of_recorded: np.ndarray, share: float, n_grades: int) -> np.ndarray:
    """The chance that each record is wrong, by Bayes' rule.

    `of_recorded` has the chance that the recorded grade is the true one, before it is known, and
    `share` is s, which must be above 0.
    """
    by_draw = share / n_grades
    return by_draw * (1 - of_recorded) / (by_draw + (1 - share) * of_recorded)
