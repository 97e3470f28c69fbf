"""The distribution of a case's worst grade, from the logits of its findings.

The names are those of docs/mathematics.md, with `a` for the dependence:

    u_ik = softplus(z_ik),   T_k = (sum_i u_ik^a)^(1/a),   P(case is not above k) = exp(-T_k)

Everything is carried in logs, as u underflows for findings that are far below a threshold. The
precision is that of the logits: single is several times quicker, and enough for fitting.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from molcore._data.findings import Segments
from molcore._data.scale import in_order

Logits = dict[str, np.ndarray]
"""For each view, an array of shape (n_findings, n_thresholds)."""

TINY = -30.0
"""Below this, log softplus(z) is z to double precision."""
LOWEST = -1e30
"""log T of a case with no finding."""


class Pooled:
    """The distribution of each case's worst grade, from the logits of its findings.

    Parameters
    ----------
    logits : per view, ndarray of shape (n_findings, K-1)
    segments : per view, the case of each finding.
    shape : (n_cases, K-1)
    a : the dependence.
    held : log T of any other findings, of that shape; -inf where a case has none.
    """

    def __init__(
        self,
        logits: Logits,
        segments: dict[str, Segments],
        shape: tuple[int, ...],
        a: float,
        held: np.ndarray | None = None,
    ) -> None:
        self.logits = logits
        self.segments = segments
        self.a = a
        self.log_u: Logits = {}
        self._u: Logits = {}

        # The sum is taken relative to each case's largest term, so that it cannot underflow.
        dtype = np.result_type(np.float32, *{z.dtype for z in logits.values()})
        largest = np.full(shape, LOWEST, dtype)
        if held is not None:
            held = held.astype(dtype)
            np.maximum(largest, held, out=largest)
        for view, z in logits.items():
            self.log_u[view], self._u[view] = log_softplus(z)
            segments[view].merge_into(largest, np.maximum, self.log_u[view])

        total = np.zeros_like(largest) if held is None else np.exp(a * (held - largest))
        for view, log_u in self.log_u.items():
            terms = np.exp(a * (log_u - segments[view].spread(largest)))
            segments[view].merge_into(total, np.add, terms)
        self.log_T = largest + np.log(np.maximum(total, 1.0)) / a
        self.T = np.exp(self.log_T)

    def following(self, log_T: np.ndarray) -> Logits:
        """The findings' logits once their cases have moved to another log T.

        Each log u_ik takes its share of the move, and never exceeds the new log T_k. To move all
        findings in full would wreck those of large cases, whose T_k is vast.
        """
        logits = {}
        for view, log_u in self.log_u.items():
            old = self.segments[view].spread(self.log_T)
            new = self.segments[view].spread(log_T)
            moved = log_u + np.exp(self.a * (log_u - old)) * (new - old)
            logits[view] = in_order(logit_of(np.minimum(moved, new)))
        return logits

    @cached_property
    def above(self) -> np.ndarray:
        """P(case is above k)."""
        half = np.tanh(self.T / 2)  # as exact as `expm1`, and on most processors far quicker
        return 2 * half / (1 + half)

    @cached_property
    def log_above(self) -> np.ndarray:
        return _log(self.above, if_tiny=self.log_T)

    @cached_property
    def share(self) -> Logits:
        """J_ik / T_k, the derivative of log T_k in z_ik. It never exceeds 1."""
        shares = {}
        for view, z in self.logits.items():
            log_u = self.log_u[view]
            log_T = self.segments[view].spread(self.log_T)
            log_sigmoid = z - self._u[view]
            shares[view] = np.exp(self.a * (log_u - log_T) + log_sigmoid - log_u)
        return shares

    @cached_property
    def T_over_expm1(self) -> np.ndarray:
        return np.exp(self.log_T - self.T - self.log_above)


class Copies(Pooled):
    """For each finding of one view, a case that consists of so many copies of it."""

    def __init__(self, pooled: Pooled, view: str, n_copies: np.ndarray) -> None:
        self._log_u = pooled.log_u[view]
        self._view = view
        self.logits = {view: pooled.logits[view]}
        self.segments = {view: Segments(np.arange(len(n_copies)))}
        self.log_T = self._log_u + np.log(n_copies) / pooled.a
        self.T = np.exp(self.log_T)

    @cached_property
    def share(self) -> Logits:
        log_sigmoid = self.logits[self._view] - np.exp(self._log_u)
        return {self._view: np.exp(log_sigmoid - self._log_u)}


def log_softplus(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """log u, and u."""
    u = _log1p(np.exp(-np.abs(z)))
    u += np.maximum(z, 0.0)
    return _log(u, if_tiny=z), u


def logit_of(log_u: np.ndarray) -> np.ndarray:
    """The inverse of `log_softplus`."""
    u = np.exp(log_u)
    return u + _log(-np.expm1(-u), if_tiny=log_u)


def _log1p(x: np.ndarray) -> np.ndarray:
    """For x from 0 to 1. NumPy's own is vectorised on few processors, and its `log` is on most."""
    rounded = 1 + x
    return np.log(rounded) + (x - (rounded - 1)) / rounded


def _log(value: np.ndarray, if_tiny: np.ndarray) -> np.ndarray:
    """The log of `value`, or `if_tiny` where that is so low that `value` may have underflowed."""
    log = np.log(np.maximum(value, np.finfo(value.dtype).tiny))
    np.copyto(log, if_tiny, where=if_tiny < TINY)
    return log
