"""Turns the grades of cases into weighted examples of single findings, for a binary classifier."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from molcore.joint._pooling import Logits
from molcore.joint._problem import Problem


class Examples(NamedTuple):
    """Each finding's weight as an example of "above k", and as a counterexample.

    Both have the shape (n_findings, n_thresholds).
    """

    above: np.ndarray
    below: np.ndarray

    def of_rows(self, rows: np.ndarray) -> Examples:
        return Examples(self.above[rows], self.below[rows])

    def toward(self, logits: np.ndarray, share: float) -> Examples:
        """The examples with this share of each finding's weight divided as the logits say."""
        weight = self.above + self.below
        above = (1 - share) * self.above + share * weight * expit(logits)
        return Examples(above, weight - above)

    def less(self, offsets: np.ndarray, usual: np.ndarray) -> Examples:
        """Examples whose log odds are lower by the offsets, for a classifier that takes none.

        Each counts as far as it surprises a model of the offsets and the `usual` logits. This is
        the local case-control sampling of Fithian and Hastie (2014).
        """
        above = self.above * expit(-(usual + offsets)) / expit(-usual)
        below = self.below * expit(usual + offsets) / expit(usual)
        before, after = (self.above + self.below).sum(axis=0), (above + below).sum(axis=0)
        factor = np.divide(before, after, out=np.ones_like(after), where=after > 0)
        return Examples(factor * above, factor * below)


def posterior_examples(problem: Problem, logits: Logits) -> dict[str, Examples]:
    """Examples whose log loss has the gradient of the problem's objective at these logits.

    A finding weighs (u_ik / T_k)^(a-1) times its case, so under a high dependence only the worst
    ones count. Its chance of being above k is then 0 if its case is not, and sigmoid(z_ik) over the
    case's chance if it is. Under even credit, it also stands for a case of findings like itself.
    """
    gradients = problem.objective(logits).gradient
    pooled = problem.pool(logits)
    known = problem.sides.above + problem.sides.below
    a, even = problem.dependence, problem.assumptions.even_credit
    examples = {}
    for view, z in pooled.logits.items():
        segments = problem.units.segments[view]
        among_others = np.exp((a - 1) * (pooled.log_u[view] - segments.spread(pooled.log_T)))
        among_copies = segments.spread(problem.units.sizes)[:, None] ** (1 / a - 1)
        weight = segments.spread(known) * (among_others + even * among_copies)
        above = (weight * expit(z) - gradients[view]).clip(0, weight)
        examples[view] = Examples(above, weight - above)
    return examples


def training_examples(problem: Problem, logits: Logits, smoothing: float) -> dict[str, Examples]:
    """The posterior examples, moved back toward the logits, and less the problem's offsets."""
    with_offsets = problem.pool(logits).logits
    examples = {}
    for view, posterior in posterior_examples(problem, logits).items():
        examples[view] = posterior.toward(with_offsets[view], smoothing)
        if view in problem.offsets:
            examples[view] = examples[view].less(problem.offsets[view], problem.initial_logits())
    return examples
