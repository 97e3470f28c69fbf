"""Whether the grades so far are enough to fit a model, and what to tell a user if they are not."""

from __future__ import annotations

import numpy as np

from molcore.errors import Notice
from molcore.internal import UNKNOWN, finding_ranks
from molcore_schemas import Dataset


def can_learn(examples: Dataset) -> bool:
    """Whether some case, finding or piece is known to be more severe than another."""
    examples = examples[examples.informative]
    if not len(examples):
        return False
    cases = examples.training_cases
    of_pieces = [examples.scale.index(grade) for grade in cases.piece_grades()["grade"].unique()]
    of_findings = finding_ranks(cases, np.array(examples.scale, dtype=object)).values()
    of_parts = np.concatenate([of_pieces, *of_findings])
    of_parts = of_parts[of_parts != UNKNOWN]
    low, high = examples.bounds
    return bool(of_parts.max(initial=low.max()) > of_parts.min(initial=high.min()))


def too_few_grades(dataset: Dataset, examples: Dataset) -> Notice | None:
    """Why no model can be fitted to `examples`, which are some or all of the dataset's cases."""
    if can_learn(examples):
        return None
    n_known = int(examples.informative.sum())
    if not dataset.informative.any():
        fault = "No case with a finding is graded yet"
    elif not n_known:
        fault = "No graded case with a finding lies outside the holdout"
    elif n_known == 1:
        fault = "Only one training case is graded, and a model needs two different grades"
    else:
        fault = f"The {n_known:,} graded training cases do not show two different grades"
    return Notice(
        f"{fault}. Run `mol review` on this spec: its page asks for grades, and trains a first "
        "model. If your files hold the grades, check `label` or the views' `grade`.",
        "too-few-grades",
    )
