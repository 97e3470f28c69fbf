"""The distribution of a case's worst grade. Names are those of docs/mathematics.md.

    u_ik = softplus(z_ik),   T_k = (sum_i u_ik^a)^(1/a),   P(case is not above k) = exp(-T_k)

Everything is carried in logs, as u underflows for findings that are far below a threshold. The
precision is that of the logits: single is several times quicker, and enough for fitting.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from molcore._data.scale import in_order
from molcore._data.segments import Segments

TINY = -30.0
"""Below this, log softplus(z) is z to double precision."""
LOWEST = -1e30
"""log T of a case with no finding."""


def log_softplus(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """log u, and u."""
    u = np.log1p(np.exp(-np.abs(z)))
    u += np.maximum(z, 0.0)
    return _log(u, z), u


def logit_of(log_u: np.ndarray) -> np.ndarray:
    """The inverse of `log_softplus`."""
    u = np.exp(log_u)
    return u + _log(-np.expm1(-u), log_u)


def _log(value: np.ndarray, if_tiny: np.ndarray) -> np.ndarray:
    log = np.log(np.maximum(value, np.finfo(value.dtype).tiny))
    np.copyto(log, if_tiny, where=if_tiny < TINY)
    return log


class Pooled:
    """The findings' logits, pooled case by case.

    Parameters
    ----------
    logits : per view, ndarray of shape (n_findings, K-1)
    shape : (n_cases, K-1)
    held : log T of any other findings, of that shape; -inf where a case has none.
    """

    def __init__(
        self,
        logits: dict[str, np.ndarray],
        segments: dict[str, Segments],
        shape: tuple[int, ...],
        a: float,
        held: np.ndarray | None = None,
    ) -> None:
        self.logits, self.segments, self.a = logits, segments, a
        self.log_u, self._u = {}, {}
        top = np.full(
            shape, LOWEST, np.result_type(np.float32, *{z.dtype for z in logits.values()})
        )
        if held is not None:
            held = held.astype(top.dtype)
            np.maximum(top, held, out=top)
        for view, z in logits.items():
            self.log_u[view], self._u[view] = log_softplus(z)
            segments[view].merge_into(top, np.maximum, self.log_u[view])
        total = np.zeros_like(top) if held is None else np.exp(a * (held - top))
        for view, log_u in self.log_u.items():
            share = np.exp(a * (log_u - segments[view].spread(top)))
            segments[view].merge_into(total, np.add, share)
        self.log_T = top + np.log(np.maximum(total, 1.0)) / a
        self.T = np.exp(self.log_T)

    def following(self, log_T: np.ndarray) -> dict[str, np.ndarray]:
        """The findings' logits once their cases have moved to another log T.

        Each log u_ik takes its share of the move, and never exceeds the new log T_k. To move all
        findings in full would wreck those of large cases, whose T_k is vast.
        """
        logits = {}
        for view, log_u in self.log_u.items():
            old, new = map(self.segments[view].spread, (self.log_T, log_T))
            moved = log_u + np.exp(self.a * (log_u - old)) * (new - old)
            logits[view] = in_order(logit_of(np.minimum(moved, new)))
        return logits

    @cached_property
    def above(self) -> np.ndarray:
        """P(case is above k)."""
        return -np.expm1(-self.T)

    @cached_property
    def log_above(self) -> np.ndarray:
        return _log(self.above, self.log_T)

    @cached_property
    def share(self) -> dict[str, np.ndarray]:
        """J_ik / T_k, the derivative of log T_k in z_ik. It never exceeds 1."""
        shares = {}
        for view, z in self.logits.items():
            log_u, log_T = self.log_u[view], self.segments[view].spread(self.log_T)
            log_sigmoid = z - self._u[view]
            shares[view] = np.exp(self.a * (log_u - log_T) + log_sigmoid - log_u)
        return shares

    @cached_property
    def T_over_expm1(self) -> np.ndarray:
        return np.exp(self.log_T - self.T - self.log_above)
